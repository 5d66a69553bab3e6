"""Stored messages as the model reads them, and a guess at their size."""

from collections import Counter
from collections.abc import Callable, Iterable

from agentls.providers.types import AssistantEntry, Call, Entry, Image, Said, UserEntry
from agentls_protocol import _json
from agentls_protocol.messages import AssistantMessage, Attached, TextPart, ToolPart, UserMessage

OUTPUT_ADDRESS = "agentls-output:"
CHARACTERS_PER_TOKEN = 4
_IMAGE_TOKENS = 1500

Fetch = Callable[[str], bytes]
"""Gives a blob's content."""


def note_entry(text: str) -> UserEntry:
    return UserEntry(f"<system-note>\n{text}\n</system-note>")


def user_entry(message: UserMessage, fetch: Fetch) -> UserEntry:
    if message.synthetic:
        return note_entry(f"This is not from the user.\n{message.text}")
    pieces = [message.expanded or message.text]
    for attached in message.attachments:
        if not attached.media_type.startswith("image/"):
            text = fetch(attached.blob).decode(errors="replace")
            pieces.append(f"<attachment name={attached.name!r}>\n{text}\n</attachment>")
    if message.focus:
        pieces.append(note_entry(message.focus).text)
    return UserEntry("\n\n".join(filter(None, pieces)), _images(message.attachments, fetch))


def assistant_entry(message: AssistantMessage, fetch: Fetch) -> AssistantEntry:
    parts: list[Said | Call] = []
    for part in message.parts:
        if isinstance(part, TextPart):
            parts.append(Said(part.type, part.text, part.state))
        elif isinstance(part, ToolPart):
            output = "\n".join(filter(None, [part.error.message if part.error else "", part.output]))
            images = _images((part.details and part.details.images) or (), fetch)
            failed = part.status != "completed"
            parts.append(Call(part.call_id, part.name, part.input, output, failed, part.hosted, images, part.state))
    return AssistantEntry(message.model, tuple(parts))


def tokens_in(text: str) -> int:
    """Counted in UTF-8 bytes, since scripts that take more of them also take more tokens."""
    return -(-(len(text) if text.isascii() else len(text.encode(errors="replace"))) // CHARACTERS_PER_TOKEN)


def estimate(entry: Entry) -> Counter[str]:
    """Tokens by the fields of `ContextUsage`."""
    if isinstance(entry, UserEntry):
        return Counter(text=tokens_in(entry.text), images=_IMAGE_TOKENS * len(entry.images))
    size: Counter[str] = Counter()
    for part in entry.parts:
        if part.state:
            size["provider_state"] += len(_json.dumps(part.state)) // CHARACTERS_PER_TOKEN
        if isinstance(part, Said):
            size["text"] += tokens_in(part.text)
        else:
            size["tool_calls"] += tokens_in(part.name + _json.dumps(part.input).decode())
            size["tool_results"] += tokens_in(part.output)
            size["images"] += _IMAGE_TOKENS * len(part.images)
    return size


def clip(text: str, limit: int, advice: str = "") -> str:
    """The head and the tail of a text over the limit."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out.{advice} …]\n{text[len(text) - half :]}"


def excerpt_of(text: str, blob: str, limit: int) -> str:
    """A clipped text that says where the model can find the whole."""
    return clip(text, limit, f" To see them, give `read` or `grep` the path {OUTPUT_ADDRESS}{blob}")


def _images(attachments: Iterable[Attached], fetch: Fetch) -> tuple[Image, ...]:
    images = (each for each in attachments if each.media_type.startswith("image/"))
    return tuple(Image(each.media_type, fetch(each.blob)) for each in images)

"""A whole session as one document."""

import json
import re
from collections.abc import Iterable, Iterator

from agentls.sessions.describe import described
from agentls.store.store import Store
from agentls.workspace.workspace import folder_of
from agentls_protocol.events import NoteAdded
from agentls_protocol.messages import AssistantMessage, CompactionMessage, TextPart, ToolPart, UserMessage
from agentls_protocol.sessions import ExportParams, Session

Listed = UserMessage | AssistantMessage | CompactionMessage


def export(store: Store, params: ExportParams) -> str:
    """Blocks."""
    session = described(store, store.session(params.session_id))
    records = (record for _, record in store.messages.each(session.id) if not isinstance(record, NoteAdded))
    if params.format == "json":
        return "".join(_as_json(session, (described(store, record, folder_of(session)) for record in records)))
    return _as_markdown(session, records)


def _as_json(session: Session, messages: Iterable[Listed]) -> Iterator[str]:
    """A message at a time, so that they are never all in memory."""

    def indented(value: Session | Listed, indent: str) -> str:
        return json.dumps(value.model_dump(), indent=2, ensure_ascii=False).replace("\n", f"\n{indent}")

    yield f'{{\n  "session": {indented(session, "  ")},\n  "messages": ['
    comma = ""
    for message in messages:
        yield f"{comma}\n    {indented(message, '    ')}"
        comma = ","
    yield "\n  ]\n}\n" if comma else "]\n}\n"


def _as_markdown(session: Session, messages: Iterable[Listed]) -> str:
    facts = [session.id, session.workspace, session.model, session.cost is not None and f"${session.cost:.4f}"]
    blocks = [f"# {session.title or 'Untitled session'}", " · ".join(fact for fact in facts if fact)]
    speaker = ""
    for message in messages:
        if (heading := _heading(message)) != speaker or not isinstance(message, AssistantMessage):
            blocks.append(f"## {heading}")
        speaker = heading
        blocks += _body(message)
    *blocks, last = filter(None, blocks)
    return "\n\n".join([*blocks, f"{last}\n"])


def _heading(message: Listed) -> str:
    if isinstance(message, UserMessage):
        return "agentls" if message.synthetic else "User"
    return f"Agent ({message.agent}, {message.model})" if isinstance(message, AssistantMessage) else "Summary"


def _body(message: Listed) -> Iterator[str]:
    if isinstance(message, UserMessage):
        yield message.text
        yield from (f"Attached: {attached.name}" for attached in message.attachments)
        return
    if isinstance(message, CompactionMessage):
        yield message.summary
    else:
        for part in message.parts:
            if isinstance(part, ToolPart):
                yield from _tool(part)
            elif isinstance(part, TextPart):
                yield part.text if part.type == "text" else "\n".join(f"> {line}" for line in part.text.splitlines())
    if message.error:
        yield f"**Failed ({message.error.type}):** {message.error.message}"


def _tool(part: ToolPart) -> Iterator[str]:
    yield f"**{part.name}** ({part.status})"
    yield code_block(part.raw_input or json.dumps(part.input, ensure_ascii=False), "json")
    yield from (code_block(diff.diff, "diff") for diff in (part.details and part.details.diffs) or ())
    yield from (code_block(text, "text") for text in (part.error and part.error.message, part.output) if text)


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"

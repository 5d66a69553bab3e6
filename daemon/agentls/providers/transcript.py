"""A conversation as one model must be sent it: valid whatever made it, and encoded once."""

import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agentls.providers import text_tools
from agentls.providers.catalogue import Model
from agentls.providers.schemas import fit_name, fit_tool, short_hash
from agentls.providers.types import AssistantEntry, Call, Entry, Image, Preamble, Said, UserEntry
from agentls.providers.wires import WIRES
from agentls.providers.wires.base import Json, Wire, local_calls
from agentls_protocol._json import dumps

MAX_IMAGE = 3_750_000
"""Bytes. As base64 that is 5 MB, the lowest limit among the wires."""

_GO_ON = UserEntry("Continue.")
_PORTABLE_ID = r"[a-zA-Z0-9_-]{1,40}"
_IMAGE_TYPES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8",
    "image/gif": rb"GIF8",
    "image/webp": rb"(?s)RIFF....WEBP",
}


class Transcript:
    """Without `keep_state`, the model's own reasoning and signatures are left out as another model's are."""

    def __init__(self, model: Model, *, keep_state: bool = True) -> None:
        self.model = model
        self.wire = WIRES[model.provider.wire](model)
        self._writer = _Writer(self.wire, keep_state)
        self._head: tuple[Preamble, bool, bytes] | None = None

    def append(self, entry: Entry) -> None:
        self._writer.write(entry)

    def request(self, preamble: Preamble, *, tail: Sequence[Entry] = (), forbid_tools: bool = False) -> bytes:
        """The body of a request."""
        if self._head is None or self._head[:2] != (preamble, forbid_tools):
            self._head = preamble, forbid_tools, self._encode_head(preamble, forbid_tools)
        ending = self._writer.fork()
        for entry in tail:
            ending.write(entry)
        ending.hand_over()
        last = dumps(self.wire.seal(ending.recent))
        return b"".join([self._head[2], self._writer.encoded, ending.encoded, memoryview(last)[1:], b"}"])

    def _encode_head(self, preamble: Preamble, forbid_tools: bool) -> bytes:
        model, provider = self.model, self.model.provider
        if model.settings.tool_calls == "text":
            preamble = text_tools.describe_tools(preamble, forbid_tools)
        preamble = Preamble(preamble.system, tuple(map(fit_tool, preamble.tools)), cache_key(preamble))
        body = self.wire.body(preamble, forbid_tools)
        for name in provider.preset.omit if provider.preset else ():
            body.pop(name, None)
        body = _merged(_merged(body, provider.settings.body), model.settings.body)
        for name in (*provider.settings.omit, self.wire.history_field):
            body.pop(name, None)
        body[self.wire.history_field] = []
        opening = b"".join(dumps(message) + b"," for message in self.wire.opening(preamble.system))
        return dumps(body).removesuffix(b"]}") + opening


def cache_key(preamble: Preamble) -> str:
    key = preamble.cache_key
    return key if re.fullmatch(r"[!-~]{1,64}", key) else short_hash(key)


def _merged(body: Json, extra: Json) -> Json:
    """Tables merge and `tools` adds to ours; anything else replaces."""
    merged = dict(body)
    for name, value in extra.items():
        ours: Any = body.get(name)
        if isinstance(ours, dict) and isinstance(value, dict):
            value = _merged(ours, value)
        elif name == "tools" and isinstance(ours, list) and isinstance(value, list):
            value = ours + value
        merged[name] = value
    return merged


@dataclass(slots=True)
class _Writer:
    wire: Wire
    keep_state: bool
    encoded: bytearray = field(default_factory=bytearray)
    """The messages that can no longer change, each with a comma after it."""
    recent: list[Json] = field(default_factory=list)
    """The rest: the last reply with the message before it, and all that came after."""
    call_ids: ChainMap[str, int] = field(default_factory=ChainMap)
    """The last reply that used each."""
    models_turn: bool = False
    replies: int = 0

    def fork(self) -> "_Writer":
        """A writer that goes on from here and leaves this one as it is."""
        return replace(self, encoded=bytearray(), call_ids=self.call_ids.new_child())

    def write(self, entry: Entry) -> None:
        if isinstance(entry, UserEntry):
            return self._write_user(entry)
        self.replies += 1
        entry = self._fit_reply(entry)
        if all(isinstance(part, Said) and part.kind == "reasoning" for part in entry.parts):
            return None
        as_text = self.wire.model.settings.tool_calls == "text"
        for each in text_tools.as_text(entry) if as_text else [entry]:
            self._write_user(each) if isinstance(each, UserEntry) else self._write_reply(each)
        return None

    def hand_over(self) -> None:
        """Most providers refuse to speak first, or twice running."""
        if not self.models_turn:
            self._write_user(_GO_ON)

    def _write_user(self, entry: UserEntry) -> None:
        entry = UserEntry(*self._fit_content(entry.text, entry.images, "(no text)"))
        recent, new = self.wire.reconcile(self.recent, self.wire.user(entry))
        self.recent, self.models_turn = recent + new, True

    def _write_reply(self, entry: AssistantEntry) -> None:
        if not (messages := self.wire.assistant(entry)):
            return
        self.hand_over()
        recent, new = self.wire.reconcile(self.recent, messages)
        self.encoded += b"".join([dumps(message) + b"," for message in recent[:-1]])
        self.recent, self.models_turn = recent[-1:] + new, entry.paused or bool(local_calls(entry))

    def _fit_reply(self, entry: AssistantEntry) -> AssistantEntry:
        """Leaves out empty text, and what only the model that made it may see."""
        model = self.wire.model
        own = self.keep_state and entry.model == model.id
        parts: list[Said | Call] = []
        for part in entry.parts:
            # The same name can be set to another wire between two steps.
            state = part.state if own and part.state and part.state.get("wire") == model.provider.wire else None
            if isinstance(part, Call):
                output, images = self._fit_content(part.output, part.images, "" if part.hosted else "(no output)")
                call_id = part.call_id if part.hosted else self._fit_call_id(part.call_id, own)
                name = fit_name(part.name)
                parts.append(Call(call_id, name, part.input, output, part.failed, part.hosted, images, state))
            elif part.text.strip() if part.kind == "text" else state:
                parts.append(Said(part.kind, part.text, state))
        resumes = entry.paused and own and model.provider.wire == "anthropic"
        return AssistantEntry(entry.model, tuple(parts), resumes)

    def _fit_call_id(self, call_id: str, own: bool) -> str:
        fits = re.fullmatch(self.wire.call_id_pattern(), call_id) and (own or re.fullmatch(_PORTABLE_ID, call_id))
        taken_since = self.replies if own and self.wire.takes_repeated_ids else 1
        while not fits or self.call_ids.get(call_id, 0) >= taken_since:
            call_id, fits = short_hash(f"{self.replies} {call_id}"), True
        self.call_ids[call_id] = self.replies
        return call_id

    def _fit_content(self, text: str, images: tuple[Image, ...], if_empty: str) -> tuple[str, tuple[Image, ...]]:
        kept = []
        for image in images:
            # Providers check the bytes against the type.
            media_type = next((name for name, magic in _IMAGE_TYPES.items() if re.match(magic, image.data)), None)
            if not self.wire.model.takes_images:
                text += "\n[An image is left out: this model takes none.]"
            elif len(image.data) > MAX_IMAGE:
                text += "\n[An image is left out: it is too large.]"
            elif media_type is None or (media_type == "image/gif" and self.wire.model.provider.wire == "gemini"):
                text += "\n[An image is left out: this model does not take its format.]"
            else:
                kept.append(Image(media_type, image.data))
        return text if text and not text.isspace() else if_empty, tuple(kept)

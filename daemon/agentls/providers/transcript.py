"""A conversation, made valid for one model whichever models wrote it, and encoded only once."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from agentls.config.settings import merge
from agentls.providers import text_tools
from agentls.providers.binding import Binding, head_digest
from agentls.providers.catalogue import Model
from agentls.providers.families import binds_thinking
from agentls.providers.schemas import fit_name, fit_tool, short_hash
from agentls.providers.types import AssistantEntry, Call, Entry, Image, Preamble, Said, State, UserEntry
from agentls.providers.wires import wire_for
from agentls.providers.wires.base import Json, Wire, result_images
from agentls.providers.wires.parser import MISSHAPEN
from agentls_protocol._json import dumps

MAX_IMAGE = 3_750_000
"""Bytes. As base64 that is 5 MB, the lowest limit among the wires."""

_GO_ON = UserEntry("Continue.")
_NOTED = AssistantEntry("", (Said("text", "Noted."),))
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_IMAGE_MAGIC = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8", "gif": rb"GIF8", "webp": rb"(?s)RIFF....WEBP"}


class Transcript:
    def __init__(self, model: Model, head: str = "") -> None:
        """`head` is the digest of the preamble that it is likely to be sent with."""
        self.model = model
        self.wire = wire_for(model)
        self._writer = _Writer(self.wire, Binding(head) if binds_thinking(model.name) else None)
        self._digested: tuple[Preamble, str] | None = None
        self._head: tuple[Preamble, bool, bytes] | None = None

    def append(self, entry: Entry) -> None:
        self._writer.write(entry)

    @property
    def binds_state(self) -> bool:
        return self._writer.binding is not None

    @property
    def has_images(self) -> bool:
        return self._writer.has_images

    def head(self, preamble: Preamble) -> str:
        if self._digested is None or self._digested[0] != preamble:
            self._digested = preamble, head_digest(self.model, preamble)
        return self._digested[1]

    def suits(self, preamble: Preamble) -> bool:
        """False if other reasoning holds with this preamble. It must then be written anew, with that one's `head`."""
        return not self._writer.binding or self._writer.binding.move_to(self.head(preamble))

    def stamp(self, preamble: Preamble, tail: Sequence[Entry]) -> State:
        """What is stored with each state in the reply to this request."""
        if not self._writer.binding or not (binding := self._writer.continued(tail).binding):
            return {"wire": self.model.provider.wire}
        binding.head = self.head(preamble)
        return {"wire": self.model.provider.wire, **binding.stamp}

    def pin(self) -> None:
        """Keeps all so far cached, for when what comes after it changes."""
        recent = self._writer.recent
        self._writer.recent = [*recent[:-1], *map(self.wire.pin, recent[-1:])]

    def request(self, preamble: Preamble, *, tail: Sequence[Entry] = (), forbid_tools: bool = False) -> bytes:
        """The body of a request."""
        if self._head is None or self._head[:2] != (preamble, forbid_tools):
            self._head = preamble, forbid_tools, self._encode_head(preamble, forbid_tools)
        ending = self._writer.continued(tail)
        last = dumps(self.wire.seal(ending.recent))
        return b"".join([self._head[2], self._writer.encoded, ending.encoded, memoryview(last)[1:], b"}"])

    def _encode_head(self, preamble: Preamble, forbid_tools: bool) -> bytes:
        model, provider = self.model, self.model.provider
        if model.calls_as_text:
            preamble = text_tools.describe_tools(preamble, forbid_tools)
        system, exchange = preamble.system, []
        if system and not model.has_system_role:
            system, exchange = "", [*self.wire.user(UserEntry(system)), *self.wire.assistant(_NOTED)]
        body = self.wire.body(Preamble(system, tuple(map(fit_tool, preamble.tools)), cache_key(preamble)), forbid_tools)
        opening = b"".join(dumps(message) + b"," for message in (*body.pop(self.wire.history_field, ()), *exchange))
        for name in provider.preset.omit:
            body.pop(name, None)
        for extra in (provider.settings.body, model.settings.body):
            body = merge(body, extra, joins=lambda keys, new: isinstance(new, dict) or keys[-1] == "tools")
        for name in (*provider.settings.omit, self.wire.history_field):
            body.pop(name, None)
        body[self.wire.history_field] = []
        return dumps(body).removesuffix(b"]}") + opening


def cache_key(preamble: Preamble) -> str:
    key = preamble.cache_key
    return key if re.fullmatch(r"[!-~]{1,64}", key) else short_hash(key)


class _Writer:
    def __init__(self, wire: Wire, binding: Binding | None) -> None:
        self.binding = binding
        self.has_images = False
        self.encoded = bytearray()
        """The messages that can no longer change, each with a comma after it."""
        self.recent: list[Json] = []
        """The rest: the last reply with the message before it, and all that came after."""
        self._wire = wire
        self._model = wire.model
        self._id_fits = re.compile(wire.call_id_pattern).fullmatch
        self._last_use: dict[str, int] = {}
        """For each call id, the number of the last reply that used it."""
        self._replies = 0
        self._models_turn = False
        self._alternates = wire.model.alternates_roles
        self._last: Entry | None = None
        """Kept only where roles must alternate."""

    def continued(self, tail: Sequence[Entry]) -> "_Writer":
        """A copy that holds the end of a request. This writer stays as it is."""
        ending = copy(self)
        ending.encoded = bytearray()
        ending.binding = self.binding and self.binding.followed_by()
        if any(isinstance(entry, AssistantEntry) for entry in tail):
            ending._last_use = dict(self._last_use)
        for entry in tail:
            ending.write(entry)
        ending._give_model_the_turn()
        return ending

    def write(self, entry: Entry) -> None:
        if isinstance(entry, UserEntry):
            self._write_user(entry)
            return
        try:
            self._write_assistant(self._judged(entry))
        except MISSHAPEN:  # state is the provider's own JSON, and junk in it must not end the session
            self._write_assistant(replace(entry, model=""))

    def _judged(self, entry: AssistantEntry) -> AssistantEntry:
        """Where state is bound to what came before it, that decides whether a reply counts as this model's."""
        if not self.binding or not (state := next((part.state for part in entry.parts if part.state), None)):
            return entry
        binding = self.binding if self._models_turn else self.binding.followed_by(_GO_ON)
        return replace(entry, model=self._model.id if entry.model and binding.holds(state) else "")

    def _write_assistant(self, entry: AssistantEntry) -> None:
        if not (reply := self._fit_reply(entry)):
            return
        shown: list[UserEntry] = []
        if self._model.calls_as_text:
            reply, results = text_tools.as_text(reply)
            shown = [results] if results else []
        elif self._alternates and (shown := result_images(reply.local_calls())):
            parts = (replace(part, images=()) if isinstance(part, Call) else part for part in reply.parts)
            reply = replace(reply, parts=tuple(parts))
        self._write_reply(reply)
        for each in shown:
            self._write_user(each)

    def _give_model_the_turn(self) -> None:
        """Most providers refuse to speak first, or twice running."""
        if not self._models_turn:
            self._write_user(_GO_ON)

    def _write_user(self, entry: UserEntry) -> None:
        if entry.images or _is_blank(entry.text):
            entry = UserEntry(*self._fit_content(entry.text, entry.images, "(no text)"))
        if isinstance(last := self._last, UserEntry):
            entry, self.recent = UserEntry(f"{last.text}\n\n{entry.text}", last.images + entry.images), self.recent[:-1]
        elif last and self._models_turn:  # a result is no turn of the model's
            self._write_reply(_NOTED)
        recent, new = self._wire.reconcile(self.recent, self._wire.user(entry))
        self.recent, self._models_turn = recent + new, True
        self._follow(entry)

    def _write_reply(self, entry: AssistantEntry) -> None:
        if not (messages := self._wire.assistant(entry)):
            return
        self._give_model_the_turn()
        recent, new = self._wire.reconcile(self.recent, messages)
        if settled := recent[:-1]:
            self.encoded += memoryview(dumps(settled))[1:-1]
            self.encoded += b","
        self.recent = recent[-1:] + new
        self._models_turn = entry.paused or bool(entry.local_calls())
        self._follow(entry)

    def _follow(self, entry: Entry) -> None:
        if self._alternates:
            self._last = entry
        if self.binding:
            self.binding.add(entry)

    def _fit_reply(self, entry: AssistantEntry) -> AssistantEntry | None:
        """Leaves out empty text, what only the model that made it may see, and a reply that is only reasoning."""
        self._replies += 1
        own, wire = entry.model == self._model.id, self._model.provider.wire
        parts: list[Said | Call] = []
        answers = False
        for part in entry.parts:
            # A provider can be set to another wire between two steps.
            if part.state and not (own and part.state.get("wire") == wire):
                part = replace(part, state=None)
            if isinstance(part, Call):
                parts.append(call := self._fit_call(part, own))
                answers = True
                if self.binding and (part.altered or call.call_id != part.call_id):
                    own = False  # thinking later in this reply is bound to the call as it was made
            elif part.kind == "reasoning":
                parts += [part] if part.state else []
            elif not _is_blank(part.text):
                parts.append(part)
                answers = True
        return AssistantEntry(entry.model, tuple(parts), entry.paused) if answers else None

    def _fit_call(self, call: Call, own: bool) -> Call:
        call_id = call.call_id if call.hosted else self._fit_call_id(call.call_id, own)
        name = fit_name(call.name)
        if call.hosted and self._alternates:  # as it came, it may be dropped for lack of a result, and its turn with it
            call = replace(call, state=None)
        if call_id == call.call_id and name == call.name and not call.images and not _is_blank(call.output):
            return call
        output, images = self._fit_content(call.output, call.images, "" if call.hosted else "(no output)")
        return replace(call, call_id=call_id, name=name, output=output, images=images)

    def _fit_call_id(self, call_id: str, own: bool) -> str:
        fits = bool(self._id_fits(call_id) and (own or _PORTABLE_ID.fullmatch(call_id)))
        taken_since = self._replies if own and self._wire.takes_repeated_ids else 1
        while not fits or self._last_use.get(call_id, 0) >= taken_since:
            call_id, fits = short_hash(f"{self._replies} {call_id}"), True
        self._last_use[call_id] = self._replies
        return call_id

    def _fit_content(self, text: str, images: tuple[Image, ...], if_empty: str) -> tuple[str, tuple[Image, ...]]:
        kept = []
        for image in images:
            # Providers check the bytes against the type.
            kind = next((name for name, magic in _IMAGE_MAGIC.items() if re.match(magic, image.data)), None)
            if not self._model.takes_images:
                text += "\n[An image is left out: this model takes none.]"
            elif len(image.data) > MAX_IMAGE:
                text += "\n[An image is left out: it is too large.]"
            elif kind is None or (kind == "gif" and self._model.provider.wire == "gemini"):
                text += "\n[An image is left out: this model does not take its format.]"
            else:
                kept.append(Image(f"image/{kind}", image.data))
                self.has_images = True
        return if_empty if _is_blank(text) else text, tuple(kept)


def _is_blank(text: str) -> bool:
    return not text or text.isspace()

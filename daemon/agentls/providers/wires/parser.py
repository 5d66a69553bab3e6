"""What the stream parsers share: bytes to JSON events on one side, the grammar of parts on the other."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic_core import from_json

from agentls.providers.failures import classify, not_a_reply
from agentls.providers.sse import EventSplitter
from agentls.providers.stream import HostedResult, PartDelta, PartEnd, PartStart, StreamEvent, StreamFinish, UsageReport
from agentls.providers.types import ProviderError, State
from agentls_protocol._json import clean, dig, dumps
from agentls_protocol.messages import Tokens

Kind = Literal["text", "reasoning"]

MISSHAPEN = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
"""What a wire raises when a provider's JSON does not have the shape that it expects."""


@dataclass(slots=True)
class OpenCall:
    key: int
    name: str
    state: State | None = None
    pieces: list[str] = field(default_factory=list)


class Parser(ABC):
    """Reads one reply. `feed` and `close` may raise `ProviderError`; `take` still gives what came before."""

    def __init__(self) -> None:
        self.done = False
        """The reply is over, whether or not the connection is."""
        self.finish: StreamFinish | None = None
        """How the reply ends if nothing more comes."""
        self.answered = False
        """There has been text or a call, not only reasoning."""
        self.saying: Kind | None = None
        """The kind of the text or reasoning that is open."""
        self._splitter = EventSplitter()
        self._events: list[StreamEvent] = []
        self._keys = 0
        self._saying_key = 0
        self._calls: dict[int, OpenCall] = {}
        self._half_pairs: dict[int, str] | None = None
        """Set once the stream has held a lone surrogate."""

    @abstractmethod
    def read(self, event: dict[str, Any]) -> None:
        """Takes one event of the stream."""

    @abstractmethod
    def read_whole(self, reply: Any) -> None:
        """Takes the body of a server that did not stream."""

    def said_state(self, kind: Kind) -> State | None:
        """The state for the text or reasoning that is ending."""
        return None

    def feed(self, chunk: bytes) -> None:
        for data, is_error in self._splitter.feed(chunk):
            self._take_data(data, is_error)

    def close(self, *, cut: bool = False) -> None:
        """The body has ended, in good order or `cut`."""
        for data, is_error in self._splitter.feed(b"\n\n"):
            if data == b"[DONE]" or all(map(is_json, data.splitlines())):
                self._take_data(data, is_error)
        stray = bytes(self._splitter.stray).strip()
        if not self.done and is_json(stray):
            self._take_whole(stray)
        if not self.done and self.finish and not cut:
            try:
                self.conclude(self.finish)
            except MISSHAPEN:
                raise ProviderError("invalid-output", "The end of the provider's reply cannot be read.") from None
        if not self.done:
            if stray and not cut and not self._keys:
                raise not_a_reply(stray.decode(errors="replace"))
            said = f" Its last words: {stray.decode(errors='replace')}" if stray else ""
            raise ProviderError("transport", f"The provider's stream ended before the reply did.{said}")

    def take(self) -> list[StreamEvent]:
        events, self._events = self._events, []
        return events if self._half_pairs is None else [_mended(event, self._half_pairs) for event in events]

    def _take_data(self, data: bytes, is_error: bool) -> None:
        if self.done:
            return
        if is_error:
            raise classify(data.decode(errors="replace"))
        try:
            try:
                event = from_json(data)
            except ValueError:
                event = self._read_unclean(data)
            if isinstance(event, dict):
                self.read(event)
        except MISSHAPEN:
            text = data.decode(errors="replace")
            raise ProviderError("invalid-output", f"The provider sent an event that cannot be read: {text}") from None

    def _read_unclean(self, data: bytes) -> Any:
        if data == b"[DONE]":
            return self.on_done_marker()
        try:
            event = json.loads(data.decode(errors="replace"), strict=False)
        except ValueError:
            if len(lines := data.splitlines()) > 1:  # events with no blank line between them
                for line in filter(None, map(bytes.strip, lines)):
                    self._take_data(line, False)
            elif not data.isalpha():  # a bare word keeps the connection alive
                raise
            return None
        self._half_pairs = self._half_pairs or {}
        return event

    def _take_whole(self, body: bytes) -> None:
        reply = from_json(body)
        if isinstance(reply, dict) and any(reply.get(key) for key in ("error", "errors", "detail", "message")):
            raise classify(body.decode())
        try:
            self.read_whole(reply)
        except MISSHAPEN:
            raise not_a_reply(body.decode()) from None

    def on_done_marker(self) -> None:
        """`[DONE]` belongs to Chat Completions, but gateways add it to every wire."""
        return

    def resume(self) -> None:
        """Goes on after a pause, with the body of another response."""
        self.done, self.finish, self._splitter = False, None, EventSplitter()

    def fail(self, error: Any) -> ProviderError:
        return classify(dump_text(error))

    def say(self, kind: Kind, text: str) -> None:
        """Adds to the open text or reasoning, or opens it."""
        if self.saying != kind:
            self.end_saying()
            self.saying, self._saying_key = kind, self._start(kind)
        self._delta(self._saying_key, text)

    def end_saying(self, state: State | None = None) -> None:
        if kind := self.saying:
            self.saying = None
            self._events.append(PartEnd(self._saying_key, state or self.said_state(kind)))

    def carry(self, state: State) -> None:
        """Keeps state that has no part of its own, as reasoning with no text."""
        self.end_saying()
        self._events.append(PartEnd(self._start("reasoning"), state))

    def start_call(self, call_id: Any, name: Any, *, hosted: bool = False) -> OpenCall:
        self.end_saying()
        key = self._start("tool", str(call_id or f"call_{self._keys}"), str(name or ""), hosted)
        call = self._calls[key] = OpenCall(key, str(name))
        return call

    def add_arguments(self, call: OpenCall, arguments: Any) -> None:
        if arguments and call.key in self._calls:
            call.pieces.append(arguments if isinstance(arguments, str) else dump_text(arguments))
            self._delta(call.key, call.pieces[-1])

    def end_call_if_whole(self, call: OpenCall) -> None:
        """Arguments that are empty or broken may have been cut by the output limit, which only the finish tells."""
        if is_json("".join(call.pieces)):
            self.end_call(call)

    def end_call(self, call: OpenCall) -> None:
        if not any(map(str.strip, call.pieces)):
            self.add_arguments(call, "{}")
        if self._calls.pop(call.key, None):
            self._events.append(PartEnd(call.key, call.state))

    def hosted_result(self, call: OpenCall, output: Any, *, failed: bool = False, state: State | None = None) -> None:
        self.end_call(call)
        self._events.append(HostedResult(call.key, str(output), failed, state))

    def report(self, *, input: int, cache_read: int, cache_write: int, generated: int, reasoning: int) -> None:
        """`generated` includes `reasoning`; `input` does not include the cache."""
        input, reasoning = max(input, 0), min(reasoning, generated)
        output = generated - reasoning
        tokens = Tokens(input=input, output=output, reasoning=reasoning, cache_read=cache_read, cache_write=cache_write)
        if self._events and isinstance(self._events[-1], UsageReport):
            self._events.pop()
        self._events.append(UsageReport(tokens))

    def conclude(self, finish: StreamFinish) -> None:
        self.end_saying()
        if finish.reason in ("stop", "pause"):
            for call in list(self._calls.values()):
                self.end_call(call)
        self._events.append(finish)
        self.done = True

    def _start(self, kind: Kind | Literal["tool"], call_id: str = "", name: str = "", hosted: bool = False) -> int:
        self._keys += 1
        self.answered |= kind != "reasoning"
        self._events.append(PartStart(self._keys, kind, call_id, name, hosted))
        return self._keys

    def _delta(self, key: int, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError
        if self._events and type(last := self._events[-1]) is PartDelta and last.key == key:
            last.text += text
        elif text:
            self._events.append(PartDelta(key, text))


def dump_text(value: Any) -> str:
    return dumps(value).decode()


def is_json(text: str | bytes) -> bool:
    try:
        from_json(text)
    except (ValueError, TypeError):
        return False
    return True


def count(usage: Any, *path: str) -> int:
    """A number of tokens from a usage object, or 0 where it holds none that can be true."""
    found = dig(usage, *path)
    return int(found) if isinstance(found, int | float) and 0 < found < 1e12 else 0


def _mended(event: StreamEvent, half_pairs: dict[int, str]) -> StreamEvent:
    if isinstance(event, PartDelta):
        # An emoji can be split between two deltas.
        text = half_pairs.pop(event.key, "") + event.text
        if "\ud800" <= text[-1] <= "\udbff":
            text, half_pairs[event.key] = text[:-1], text[-1]
        return PartDelta(event.key, clean(text))
    texts: dict[str, Any] = {name: getattr(event, name) for name in event.__slots__}
    return replace(event, **{name: clean(v) for name, v in texts.items() if isinstance(v, str | dict)})

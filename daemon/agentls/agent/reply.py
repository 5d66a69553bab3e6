"""One attempt's stream, checked against the part grammar and turned into events."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from agentls.agent.host import Host
from agentls.agent.prompt.render import clip
from agentls.providers import stream
from agentls.providers.types import ProviderError, State
from agentls.store.ids import new_id
from agentls.tools.base import OUTPUT_BOUND, Tool, one_line
from agentls.tools.registry import RESERVED_NAMES
from agentls.tools.spellings import repeated, respell
from agentls_protocol import _json
from agentls_protocol.base import Error
from agentls_protocol.events import DeltaKind, PartEnded, PartStarted, ToolCalled, ToolCompleted, ToolFailed
from agentls_protocol.messages import TextPart, Tokens, ToolPart

MAX_REPLY = 4_000_000
"""Characters in one reply."""
MAX_PARTS = 2000
_PEEK = 300
"""Characters of a call's arguments after which its subject is looked for. A shorter call is whole soon enough."""


@dataclass(slots=True)
class _Part:
    id: str
    start: stream.PartStart
    pieces: list[str] = field(default_factory=list)
    ended: bool = False
    answered: bool = False
    head: str = ""


class Reply:
    def __init__(
        self, host: Host, message_id: str, tools: Mapping[str, Tool], on_call: Callable[[ToolCalled], None]
    ) -> None:
        self._host = host
        self._message_id = message_id
        self._tools = tools
        self._on_call = on_call
        self._parts: dict[int, _Part] = {}
        self._length = 0
        self._unsent: tuple[_Part, int] | None = None
        self.was_thinking = False
        """It closed reasoning that nothing had opened, so any text that it went on from was reasoning too."""
        self.tokens: Tokens | None = None
        self.finish: stream.StreamFinish | None = None

    @property
    def text(self) -> str:
        return "".join(piece for part in self._parts.values() if part.start.kind == "text" for piece in part.pieces)

    @property
    def began(self) -> bool:
        return bool(self._parts)

    @property
    def has_output(self) -> bool:
        """Whether trying again would take back anything but reasoning."""
        return any(part.start.kind == "tool" for part in self._parts.values()) or bool(self.text.strip())

    @property
    def called(self) -> bool:
        return any(part.start.kind == "tool" and not part.start.hosted for part in self._parts.values())

    @property
    def cut_call(self) -> bool:
        return any(part.start.kind == "tool" and not part.ended for part in self._parts.values())

    @property
    def unanswered(self) -> bool:
        return any(part.start.hosted and not part.answered for part in self._parts.values())

    @property
    def settled(self) -> bool:
        return all(part.ended for part in self._parts.values()) and not self.unanswered

    def take(self, events: list[stream.StreamEvent]) -> None:
        """Takes what one network read brought. Neighbouring deltas go out as one."""
        try:
            for event in events:
                if isinstance(event, stream.PartDelta):
                    self._delta(event)
                else:
                    self._flush()
                    self._other(event)
        finally:
            self._flush()

    def _delta(self, delta: stream.PartDelta) -> None:
        part = self._open(delta.key)
        if not self._unsent or self._unsent[0] is not part:
            self._flush()
            self._unsent = (part, len(part.pieces))
        part.pieces.append(_json.clean(delta.text))
        self._length += len(delta.text)
        if self._length > MAX_REPLY:
            raise ProviderError("invalid-output", f"The model's reply went on beyond {MAX_REPLY:,} characters.")

    def _flush(self) -> None:
        if self._unsent:
            (part, start), self._unsent = self._unsent, None
            kind: DeltaKind = "toolInput" if part.start.kind == "tool" else part.start.kind
            if text := "".join(part.pieces[start:]):
                summary = self._peek(part, text) if kind == "toolInput" else None
                self._host.delta(self._message_id, part.id, kind, text, summary)

    def _peek(self, part: _Part, more: str) -> str | None:
        """The call's subject, if it comes early: a long write names its file long before it ends."""
        if len(part.head) < _PEEK:
            part.head = (part.head + more)[:_PEEK]
            if len(part.head) == _PEEK and (tool := self._tools.get(part.start.name)):
                with suppress(ValueError, AttributeError):
                    return one_line(respell(tool.spec.name, from_json(part.head, allow_partial=True)).get(tool.subject))
        return None

    def _other(self, event: stream.StreamEvent) -> None:
        match event:
            case stream.PartStart():
                self._start(event)
            case stream.PartEnd():
                part = self._open(event.key)
                if event.was_reasoning:
                    part.start, self.was_thinking = stream.PartStart(event.key, "reasoning"), True
                self._end(part, event.state)
            case stream.HostedResult():
                self._answer(event)
            case stream.UsageReport():
                self.tokens = event.tokens
            case stream.StreamFinish():
                self.finish = event

    def _open(self, key: int) -> _Part:
        part = self._parts.get(key)
        if not part or part.ended:
            raise ProviderError("invalid-output", "The model's stream went on with a part that is not open.")
        return part

    def _start(self, start: stream.PartStart) -> None:
        if start.key in self._parts:
            raise ProviderError("invalid-output", "The model's stream started a part twice.")
        if len(self._parts) >= MAX_PARTS:
            raise ProviderError("invalid-output", f"The model's reply went on beyond {MAX_PARTS} parts.")
        part = _Part(new_id("prt"), start)
        if start.kind == "tool":
            call = ToolPart(id=part.id, **self._naming(start), status="streaming")
            self._host.log_soon(PartStarted(message_id=self._message_id, part=call))
        else:
            text = TextPart(id=part.id, type=start.kind, text="", tentative=start.tentative or None)
            self._host.log(PartStarted(message_id=self._message_id, part=text))
        self._parts[start.key] = part

    def _end(self, part: _Part, state: State | None) -> None:
        text, start = "".join(part.pieces), part.start
        if start.kind != "tool":
            ended = TextPart(id=part.id, type=start.kind, text=text, state=state)
            self._host.log(PartEnded(message_id=self._message_id, part=ended))
            part.ended = True
            return
        arguments = _arguments(text)
        tool = None if start.hosted else self._tools.get(start.name)
        meant = respell(start.name, arguments or {}) if tool else arguments or {}
        call = ToolCalled(
            **self._about(part) | self._naming(start),
            input=arguments or {},
            raw_input=text if arguments is None else None,
            title=one_line(meant.get(tool.subject if tool else "query")),
            state=state,
        )
        (self._host.log_soon if tool and tool.quick else self._host.log)(call)
        part.ended = True
        if not start.hosted:
            meant = meant and meant | repeated(start.name, text, call.input)
            self._on_call(call.model_copy(update={"input": meant}))

    def _answer(self, result: stream.HostedResult) -> None:
        part = self._parts.get(result.key)
        if not (part and part.start.hosted and part.ended) or part.answered:
            raise ProviderError("invalid-output", "The model's stream has a result for no open hosted call.")
        output = clip(result.output, OUTPUT_BOUND)
        if result.failed:
            error = Error(type="tool.execution", message=output)
            self._host.log(ToolFailed(**self._about(part), error=error, state=result.state))
        else:
            self._host.log(ToolCompleted(**self._about(part), output=output, state=result.state))
        part.answered = True

    def _naming(self, start: stream.PartStart) -> dict[str, Any]:
        """A server or a client may be gone when history is read, so its tool's kind and label are stored."""
        fields: dict[str, Any] = {"call_id": start.call_id, "name": start.name, "hosted": start.hosted}
        if not start.hosted and start.name not in RESERVED_NAMES and (tool := self._tools.get(start.name)):
            fields |= {"kind": tool.display.kind, "label": tool.display.label}
        return fields

    def _about(self, part: _Part) -> dict[str, Any]:
        start = part.start
        return {"message_id": self._message_id, "part_id": part.id, "call_id": start.call_id, "name": start.name}


def _arguments(text: str) -> dict[str, Any] | None:
    try:
        parsed = _json.loads(text.strip() or "{}")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None

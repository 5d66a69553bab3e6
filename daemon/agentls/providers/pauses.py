"""A reply that the provider pauses is asked to go on, and reads as one stream."""

from contextlib import suppress
from dataclasses import replace

from pydantic_core import from_json

from agentls.providers.stream import HostedResult, PartDelta, PartEnd, PartStart, StreamEvent, StreamFinish, UsageReport
from agentls.providers.types import AssistantEntry, Call, Said
from agentls_protocol.messages import Tokens

MAX_RESUMES = 5


class Pauses:
    """Keeps a reply's events, so that the reply so far can be sent back."""

    def __init__(self, model_id: str) -> None:
        self.paused = False
        self._model_id = model_id
        self._resumes = 0
        self._events: list[StreamEvent] = []
        self._earlier = Tokens()

    def follow(self, events: list[StreamEvent]) -> list[StreamEvent]:
        """Adds earlier usage to each report, and hides a pause that will be resumed."""
        self._events += events
        for event in events if self._resumes else ():
            if isinstance(event, UsageReport):
                event.tokens = Tokens(**{name: getattr(self._earlier, name) + used for name, used in event.tokens})
        if events and events[-1] == StreamFinish("pause") and self._resumes < MAX_RESUMES:
            # A local call needs its result first, and the next step brings that.
            calls = any(isinstance(e, PartStart) and e.kind == "tool" and not e.hosted for e in self._events)
            self.paused = not calls
            return [*events[:-1], *([StreamFinish("stop")] if calls else [])]
        return events

    def resume(self) -> AssistantEntry:
        self.paused = False
        self._resumes += 1
        starts: dict[int, PartStart] = {}
        texts: dict[int, list[str]] = {}
        parts: dict[int, Said | Call] = {}
        for event in self._events:
            match event:
                case PartStart(key):
                    starts[key], texts[key] = event, []
                case PartDelta(key, text):
                    texts[key].append(text)
                case PartEnd(key):
                    parts[key] = _part(starts[key], "".join(texts[key]), event)
                case HostedResult(key, _, _, state):
                    parts[key] = replace(parts[key], state=state or parts[key].state)
                case UsageReport(tokens):
                    self._earlier = tokens
        return AssistantEntry(self._model_id, tuple(parts.values()), paused=True)


def _part(start: PartStart, text: str, end: PartEnd) -> Said | Call:
    if start.kind != "tool":
        return Said(start.kind, text, end.state)
    arguments = {}
    with suppress(ValueError, TypeError):
        arguments = dict(from_json(text))
    return Call(start.call_id, start.name, arguments, "", hosted=True, state=end.state)

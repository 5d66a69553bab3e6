"""Everything that the daemon sends about one session, kept for a test to wait on and look at."""

from collections.abc import Callable
from contextlib import aclosing
from typing import TypeVar

import anyio
from anyio.abc import TaskStatus

from agentls_client._stream import subscribe
from agentls_client._wire import Endpoint
from agentls_protocol import events
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EVENTS, Delta, Event, EventData

T = TypeVar("T")
E = TypeVar("E", bound=EventData)


class Recorder:
    """Keeps events and deltas as they came, even a delta with `reset`."""

    def __init__(self, session_id: str, after_seq: int | None, timeout: float) -> None:
        self.all: list[Event] = []
        self.deltas: list[Delta] = []
        self.timeout = timeout
        self._session_id = session_id
        self._seq = after_seq
        self._changed = anyio.Event()
        self._stopped = anyio.Event()
        self._next_event: dict[str, int] = {}
        self._next_delta: dict[str, int] = {}

    @property
    def types(self) -> list[str]:
        return [event.type for event in self.all]

    @property
    def calls(self) -> list[events.ToolCalled]:
        return self.of(events.ToolCalled)

    @property
    def results(self) -> list[events.ToolCompleted | events.ToolFailed]:
        endings = (events.ToolCompleted, events.ToolFailed)
        return [data for data in map(Event.parsed, self.all) if isinstance(data, endings)]

    @property
    def asks(self) -> list[events.AskOpened]:
        """Open or closed."""
        return self.of(events.AskOpened)

    @property
    def compactions(self) -> list[events.CompactionEnded | events.CompactionFailed]:
        endings = (events.CompactionEnded, events.CompactionFailed)
        return [data for data in map(Event.parsed, self.all) if isinstance(data, endings)]

    def of(self, kind: type[E]) -> list[E]:
        """The data of each event of one type from `agentls_protocol.events`."""
        return [kind.model_validate(event.data) for event in self.all if event.type == kind.event_type]

    def text(self, kind: str = "text") -> str:
        """What the deltas of one kind add up to."""
        parts: dict[str, str] = {}
        for delta in self.deltas:
            if delta.kind == kind:
                parts[delta.part_id] = ("" if delta.reset else parts.get(delta.part_id, "")) + delta.text
        return "".join(parts.values())

    async def until(self, type: str, **data: object) -> Event:
        """The next event of this type, with these fields in its data, whether or not it has come yet."""
        if type not in EVENTS:
            raise ValueError(f"{type!r} is no event. The events are {', '.join(EVENTS)}.")

        def find() -> Event | None:
            for index in range(self._next_event.get(type, 0), len(self.all)):
                event = self.all[index]
                if event.type == type and all(event.data.get(key) == value for key, value in data.items()):
                    self._next_event[type] = index + 1
                    return event
            return None

        return await self._wait(f"{type} event", find)

    async def until_delta(self, kind: str = "text", containing: str = "") -> Delta:
        """The next delta of this kind by which the text since the last match holds `containing`."""

        def find() -> Delta | None:
            text = ""
            for index in range(self._next_delta.get(kind, 0), len(self.deltas)):
                delta = self.deltas[index]
                if delta.kind == kind and containing in (text := text[-len(containing) :] + delta.text):
                    self._next_delta[kind] = index + 1
                    return delta
            return None

        return await self._wait(f"{kind} delta with {containing!r}", find)

    async def _reach(self, seq: int) -> None:
        await self._wait(f"event {seq}", lambda: (self._seq or 0) >= seq or None)

    def _open_ask(self) -> Ask | None:
        closed = {event.data["askId"] for event in self.all if event.type == "ask.closed"}
        opened = (event.data for event in self.all if event.type == "ask.opened")
        return next((Ask.model_validate(data) for data in opened if data["id"] not in closed), None)

    async def _wait(self, what: str, find: Callable[[], T | None]) -> T:
        with anyio.move_on_after(self.timeout):
            while (found := find()) is None:
                await self._changed.wait()
            return found
        last = "".join(f"\n  {event.seq} {event.type} {str(event.data)[:300]}" for event in self.all[-12:])
        raise TimeoutError(f"No {what} came in {self.timeout:g} s. The last events were:{last}")

    async def _record(self, endpoint: Endpoint, task_status: TaskStatus[None]) -> None:
        """Lasts as long as one connection. The rig calls it again after a restart."""
        live, self._stopped = False, anyio.Event()
        try:
            async with aclosing(subscribe(endpoint, self._session_id, self._seq)) as items:
                async for item in items:
                    if isinstance(item, Event):
                        self.all.append(item)
                        self._seq = item.seq
                    elif isinstance(item, Delta):
                        self.deltas.append(item)
                    elif isinstance(item, int):
                        live, self._seq = True, max(item, self._seq or 0)
                        task_status.started()
                    self._changed.set()
                    self._changed = anyio.Event()
        except AgentlsError:
            if not live:
                raise
        finally:
            self._stopped.set()

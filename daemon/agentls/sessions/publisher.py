"""Writing to the log, and telling subscribers: of events once they are committed, and of deltas as they come."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import anyio

from agentls.pacing import pace
from agentls.process.output import OUTPUT_TAIL
from agentls.store.log import Logged
from agentls.store.store import Store
from agentls_protocol import events
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Delta, DeltaKind, EventData, SessionChanged

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 0.5
HOLD_SECONDS = 0.005
OUTPUT_BURST = 256_000
"""Characters of one tool's output that are sent per checkpoint. Of a greater flood, clients get the tail."""

_PAGE = 100
_CHANGES_SESSION = (
    events.SessionCreated,
    events.SessionUpdated,
    events.WorktreeDiscarded,
    events.SessionRewound,
    events.RunStarted,
    events.RunEnded,
    events.StepEnded,
    events.StepFailed,
    events.CompactionEnded,
    events.AskOpened,
    events.AskClosed,
    events.TodosUpdated,
    events.PlanUpdated,
    events.RetryUpdated,
    events.ReviewUpdated,
    events.JobsUpdated,
    events.UsageCharged,
)


class Subscriber(Protocol):
    is_connected: Callable[[], bool]
    """One that has hung up stays subscribed while it has requests open, as it may only have closed its own side."""

    def event(self, event: Logged) -> None: ...

    def delta(self, delta: Delta) -> None: ...

    async def drained(self) -> None:
        """Returns when it can take more. Only catching up waits for it."""


Watcher = Callable[[SessionChanged], None]


@dataclass(slots=True)
class _OpenPart:
    session_id: str
    message_id: str
    id: str
    kind: DeltaKind
    saved: list[str] = field(default_factory=list)
    unsaved: list[str] = field(default_factory=list)
    burst: int = 0
    summary: str | None = None

    @property
    def text(self) -> str:
        text = "".join(self.saved + self.unsaved)
        return text[-OUTPUT_TAIL:] if self.kind == "toolOutput" else text

    def delta(self, text: str, *, reset: bool | None = None) -> Delta:
        return Delta(
            session_id=self.session_id,
            message_id=self.message_id,
            part_id=self.id,
            kind=self.kind,
            text=text,
            reset=reset,
            summary=self.summary,
        )


class _Held(NamedTuple):
    """What subscribers have yet to hear. Of the events, only the `Logged` ones are committed."""

    news: list[EventData | Logged | Delta]
    timer: asyncio.Handle


class Publisher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._subscribers: dict[str, list[Subscriber]] = {}
        self._watchers: list[Watcher] = []
        self._open: dict[str, dict[str, _OpenPart]] = {}
        self._held: dict[str, _Held] = {}
        self._unsaved = anyio.Event()

    def log(self, session_id: str, *new: EventData, tell_soon: bool = False) -> None:
        """Commits the events as one, then announces them: with `tell_soon`, only once the caller waits."""
        open_parts, (held, timer) = self._open.get(session_id, {}), self._held.get(session_id, ((), None))
        closed = {part_id for event in new for part_id in _closed_by(event, open_parts) if part_id in open_parts}
        unlogged = [*(each for each in held if not isinstance(each, Logged | Delta)), *new]
        saved = [part_id for part_id in closed if open_parts[part_id].saved]
        logged = iter(self._store.log.append(session_id, *unlogged, closing=saved) if unlogged else ())
        if timer:
            timer.cancel()
            del self._held[session_id]
        for part_id in closed:
            del open_parts[part_id]
        if not open_parts:
            self._open.pop(session_id, None)
        news = [each if isinstance(each, Logged | Delta) else next(logged) for each in (*held, *new)]
        if tell_soon:
            self._hold(session_id, [*news], 0)
        else:
            self._tell_all(session_id, news)

    def log_soon(self, session_id: str, event: EventData, *, hold: bool = True) -> None:
        """Logs it with the next event, or after a moment. A quick call then takes one commit from start to end.

        Without `hold`, the moment is over as soon as the caller waits.
        """
        open_parts = self._open.get(session_id, {})
        for part_id in list(_closed_by(event, open_parts)):
            if part_id in open_parts and open_parts[part_id].saved:
                self.log(session_id, event)  # its checkpoints have to go with it
                return
            open_parts.pop(part_id, None)
        if session_id not in self._held:
            self._hold(session_id, [], HOLD_SECONDS if hold else 0)
        self._held[session_id].news.append(event)

    def flush(self, session_id: str) -> None:
        if session_id in self._held:
            self.log(session_id)

    def announce(self, change: SessionChanged) -> None:
        for watcher in tuple(self._watchers):
            _tell(watcher, change)

    def delta(
        self, session_id: str, message_id: str, part_id: str, kind: DeltaKind, text: str, summary: str | None = None
    ) -> None:
        open_parts = self._open.setdefault(session_id, {})
        part = open_parts.get(part_id) or open_parts.setdefault(
            part_id, _OpenPart(session_id, message_id, part_id, kind)
        )
        part.unsaved.append(text)
        part.summary = summary or part.summary
        self._unsaved.set()
        if kind == "toolOutput":
            part.burst += len(text)
            if part.burst > OUTPUT_BURST:
                part.unsaved = ["".join(part.unsaved)[-OUTPUT_TAIL:]]
                return
        self._send(part, text)

    def text_so_far(self, session_id: str, part_id: str) -> str:
        """What an open part has streamed; after a crash, what its checkpoints hold."""
        part = self._open.get(session_id, {}).get(part_id)
        return part.text if part else self._store.checkpointed(part_id)

    def starting_point(self, session_id: str, after: int | None) -> int:
        """The event after which a subscription starts: the one asked for, or else the last."""
        self._store.session(session_id)
        last = self._store.log.last_seq(session_id)
        if after is not None and after > last:
            raise AgentlsError("cursor.invalid", f"The session's last event is {last}. Load its messages afresh.")
        return last if after is None else after

    async def subscribe(self, session_id: str, subscriber: Subscriber, after: int | None) -> int:
        """Catches the subscriber up and makes it live. Returns the last event that it has."""
        seq = self.starting_point(session_id, after)
        self.flush(session_id)
        while page := self._store.log.read(session_id, seq, _PAGE):
            for event in page:
                subscriber.event(event)
                await pace()
            seq = page[-1].seq
            if len(page) == _PAGE:
                await subscriber.drained()
            self.flush(session_id)
        # Nothing awaits between the last read and going live, so there is no gap and no repeat.
        for part in self._open.get(session_id, {}).values():
            subscriber.delta(part.delta(part.text, reset=True))
        self._subscribers.setdefault(session_id, []).append(subscriber)
        return seq

    def unsubscribe(self, session_id: str, subscriber: Subscriber) -> None:
        if rest := [other for other in self._subscribers.pop(session_id, ()) if other is not subscriber]:
            self._subscribers[session_id] = rest

    def has_subscribers(self, session_id: str) -> bool:
        return any(each.is_connected() for each in self._subscribers.get(session_id, ()))

    def watch(self, watcher: Watcher) -> Callable[[], None]:
        """Returns what ends the watch."""
        self._watchers.append(watcher)
        return lambda: self._watchers.remove(watcher)

    async def keep_checkpoints(self) -> None:
        while True:
            await self._unsaved.wait()
            await anyio.sleep(CHECKPOINT_SECONDS)
            self._unsaved = anyio.Event()
            try:
                with self._store.db.atomic():
                    for part in [part for parts in self._open.values() for part in parts.values() if part.unsaved]:
                        self._checkpoint(part)
            except AgentlsError as error:
                logger.warning("No checkpoint: %s", error.message)

    def _tell_all(self, session_id: str, news: list[Logged | Delta]) -> None:
        for subscriber in tuple(self._subscribers.get(session_id, ())):
            for each in news:
                _tell(subscriber.delta if isinstance(each, Delta) else subscriber.event, each)
        if self._watchers and any(
            isinstance(each, Logged) and isinstance(each.data, _CHANGES_SESSION) for each in news
        ):
            self.announce(
                SessionChanged(session=self._store.session(session_id), asks=self._store.open_asks(session_id))
            )

    def _hold(self, session_id: str, news: list[EventData | Logged | Delta], seconds: float) -> None:
        loop, flush = asyncio.get_running_loop(), partial(self._try_to_flush, session_id)
        self._held[session_id] = _Held(news, loop.call_later(seconds, flush) if seconds else loop.call_soon(flush))

    def _try_to_flush(self, session_id: str) -> None:
        with suppress(AgentlsError):  # it stays held, and the session's next event fails with it
            self.flush(session_id)

    def _checkpoint(self, part: _OpenPart) -> None:
        if part.kind == "toolOutput":
            part.saved, part.unsaved = [], [part.text]
            if part.burst > OUTPUT_BURST:
                self._send(part, part.text, reset=True)
            part.burst = 0
            self._store.drop_checkpoints(part.id)
        piece, part.unsaved = "".join(part.unsaved), []
        part.saved.append(piece)
        self._store.checkpoint(part.id, piece)

    def _send(self, part: _OpenPart, text: str, *, reset: bool | None = None) -> None:
        if held := self._held.get(part.session_id):
            held.news.append(part.delta(text, reset=reset))
        elif subscribers := self._subscribers.get(part.session_id):
            delta = part.delta(text, reset=reset)
            for subscriber in tuple(subscribers):
                _tell(subscriber.delta, delta)


def _closed_by(event: EventData, open_parts: Iterable[str]) -> Iterable[str]:
    if isinstance(event, events.PartEnded):
        return [event.part.id]
    if isinstance(event, events.ToolCalled | events.ToolCompleted | events.ToolFailed):
        return [event.part_id]
    return open_parts if isinstance(event, events.StepStarted | events.StepEnded | events.StepFailed) else ()


def _tell(listener: Callable[[Any], None], news: Any) -> None:
    try:
        listener(news)
    except Exception:
        logger.exception("A subscriber failed")

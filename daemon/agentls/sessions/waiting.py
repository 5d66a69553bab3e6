"""Waiting for one input's turn, in a run that may go on beyond it."""

import anyio

from agentls.sessions.publisher import Publisher
from agentls.store.log import Logged
from agentls_protocol.events import Delta, InputWithdrawn, TurnEnded


class TurnWatch:
    def __init__(self, publisher: Publisher, session_id: str) -> None:
        self._publisher = publisher
        self._session_id = session_id
        self._scope = anyio.CancelScope()

    async def wait(self, run_over: anyio.Event) -> None:
        """Returns when a turn ends, an input is withdrawn, or the run is over."""
        await self._publisher.subscribe(self._session_id, self, None)
        try:
            with self._scope:
                await run_over.wait()
        finally:
            self._publisher.unsubscribe(self._session_id, self)

    def event(self, event: Logged) -> None:
        if event.type in (TurnEnded.event_type, InputWithdrawn.event_type):
            self._scope.cancel()

    def delta(self, delta: Delta) -> None:
        pass

    async def drained(self) -> None:
        pass

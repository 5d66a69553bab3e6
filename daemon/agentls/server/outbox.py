"""What waits to be written to one client. Putting never waits, so a slow client holds nobody up."""

from asyncio import Event  # unlike anyio's, it can be cleared
from collections.abc import Callable

from agentls_protocol._stream import FdStream

MAX_BACKLOG = 16 * 2**20


class Outbox:
    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self._on_overflow = on_overflow
        self._queued = bytearray()
        self._writing = False
        self._filled = Event()
        self.emptied = Event()
        self.emptied.set()

    def put(self, frame: bytes) -> None:
        # Only what queues behind a write in progress counts: a large burst to a client that reads is no overflow.
        if self._writing and len(self._queued) > MAX_BACKLOG:
            self._on_overflow()
            return
        self._queued += frame
        self._filled.set()
        self.emptied.clear()

    async def write_to(self, stream: FdStream) -> None:
        while await self._filled.wait():
            self._filled.clear()
            unsent, self._queued, self._writing = self._queued, bytearray(), True
            await stream.drain(unsent)
            self._writing = False
            if not self._filled.is_set():
                self.emptied.set()

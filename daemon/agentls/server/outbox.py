"""What waits to be written to one client. Putting never waits, so a slow client holds nobody up."""

from asyncio import Event, get_running_loop  # unlike anyio's, this Event can be cleared
from collections import deque
from collections.abc import Callable

from agentls.pacing import pace
from agentls_protocol._stream import FdStream

MAX_BACKLOG = 16 * 2**20
HOLD_SECONDS = 0.01
"""How long after a write what may wait is held back. Waking a client costs more than the event that it is told."""


class Outbox:
    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self._on_overflow = on_overflow
        self._queued = bytearray()
        self._pieces: deque[bytes] = deque()
        """Of long frames. They go before what is queued."""
        self._pieces_size = 0
        self._writing = self._closed = False
        self._held_until = 0.0
        self._due, self._emptied = Event(), Event()

    def put(self, frame: bytes, *, may_wait: bool = False) -> None:
        if self._closed:
            return
        # Only what queues behind a write in progress counts: a large burst to a client that reads is no overflow.
        if self._writing and len(self._queued) + self._pieces_size > MAX_BACKLOG:
            self._on_overflow()
            return
        if not may_wait:
            self._due.set()
        elif not self._queued:
            get_running_loop().call_at(self._held_until, self._due.set)
        self._queued += frame

    def put_pieces(self, frame: list[bytes]) -> None:
        self.put(b"")
        if not self._closed:
            self._pieces += (bytes(self._queued), *frame)
            self._pieces_size += len(self._queued) + sum(map(len, frame))
            self._queued = bytearray()

    def close(self, last: bytes) -> None:
        """Nothing follows these bytes, though subscriptions may not have ended yet."""
        self.put(last)
        self._closed = True

    async def drained(self) -> None:
        if self._queued or self._pieces or self._writing:
            self._emptied.clear()
            self._due.set()
            await self._emptied.wait()

    async def write_to(self, stream: FdStream) -> None:
        while await self._due.wait():
            self._due.clear()
            if self._queued or self._pieces:
                pieces, unsent = self._pieces, self._queued
                self._pieces, self._pieces_size, self._queued, self._writing = deque(), 0, bytearray(), True
                while pieces:
                    await stream.drain(bytearray(pieces.popleft()))
                    await pace()
                await stream.drain(unsent)
                self._writing, self._held_until = False, get_running_loop().time() + HOLD_SECONDS
            if not (self._queued or self._pieces):
                self._emptied.set()

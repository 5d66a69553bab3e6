"""What waits to be written to one client. Putting never waits, so a slow client holds nobody up."""

from collections.abc import Callable

import anyio
from anyio.abc import ByteSendStream

MAX_BACKLOG = 16 * 2**20


class Outbox:
    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self._on_overflow = on_overflow
        self._frames: list[bytes] = []
        self._backlog = 0
        self._filled = anyio.Event()
        self._emptied: anyio.Event | None = None
        self._writing = False

    def put(self, frame: bytes) -> None:
        # Only what queues behind a write in progress counts: a large burst to a client that reads is no overflow.
        if self._backlog > MAX_BACKLOG:
            self._frames.clear()
            self._on_overflow()
            return
        self._frames.append(frame)
        self._backlog += len(frame) if self._writing else 0
        self._filled.set()

    async def drained(self) -> None:
        if self._frames or self._writing:
            self._emptied = self._emptied or anyio.Event()
            await self._emptied.wait()

    async def write_to(self, stream: ByteSendStream) -> None:
        while True:
            await self._filled.wait()
            data, self._frames, self._backlog, self._filled = b"".join(self._frames), [], 0, anyio.Event()
            self._writing = True
            await stream.send(data)
            self._writing = False
            if self._emptied and not self._frames:
                self._emptied.set()
                self._emptied = None

"""Byte streams over our ends of a process's pipes."""

import os

import anyio
import anyio.lowlevel
from anyio.abc import ByteReceiveStream, ByteSendStream


class Pipe(ByteReceiveStream, ByteSendStream):
    """Owns a descriptor. It reads or writes, as the descriptor does."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor: int | None = descriptor

    def fileno(self) -> int:
        if self._descriptor is None:
            raise anyio.ClosedResourceError
        return self._descriptor

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await anyio.lowlevel.checkpoint()
        while True:
            try:
                data = os.read(self.fileno(), max_bytes)
            except BlockingIOError:
                await anyio.wait_readable(self.fileno())
                continue
            except ConnectionResetError:
                data = b""
            if not data:
                raise anyio.EndOfStream
            return data

    async def send(self, item: bytes) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        rest = memoryview(item)
        while rest:
            try:
                rest = rest[os.write(self.fileno(), rest) :]
            except BlockingIOError:
                await anyio.wait_writable(self.fileno())
            except ConnectionError as error:
                raise anyio.BrokenResourceError from error

    def close(self) -> None:
        if (descriptor := self._descriptor) is not None:
            self._descriptor = None
            anyio.notify_closing(descriptor)
            os.close(descriptor)

    async def aclose(self) -> None:
        self.close()

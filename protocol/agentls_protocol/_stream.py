"""The one loop that reads and writes a socket or a pipe, for the daemon and the Python client."""

import os
import socket
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream
from anyio.lowlevel import checkpoint, checkpoint_if_cancelled


class FdStream(ByteReceiveStream, ByteSendStream):
    """anyio's own unix stream raises inside the event loop when a wait is cancelled just as the socket gets ready."""

    def __init__(self, source: socket.socket | int) -> None:
        """Takes a socket, or the descriptor of a pipe's end."""
        self._descriptor = source if isinstance(source, int) else source.fileno()
        self._read = partial(os.read, source) if isinstance(source, int) else source.recv
        self._write = partial(os.write, source) if isinstance(source, int) else source.send
        self._close = partial(os.close, source) if isinstance(source, int) else source.close
        os.set_blocking(source, False) if isinstance(source, int) else source.setblocking(False)

    def fileno(self) -> int:
        if self._descriptor < 0:
            raise anyio.ClosedResourceError
        return self._descriptor

    def receive_nowait(self, max_bytes: int = 65536) -> bytes | None:
        """None if nothing has come, and empty at the end."""
        self.fileno()
        try:
            return self._read(max_bytes)
        except BlockingIOError:
            return None
        except ConnectionResetError:
            return b""

    async def receive(self, max_bytes: int = 65536) -> bytes:
        await checkpoint()
        while (data := self.receive_nowait(max_bytes)) is None:
            await anyio.wait_readable(self.fileno())
        if not data:
            raise anyio.EndOfStream
        return data

    async def send(self, item: bytes) -> None:
        await checkpoint_if_cancelled()
        await self.drain(bytearray(item))

    async def drain(self, unsent: bytearray) -> None:
        """Takes bytes off the buffer as they are written, so that a cancelled caller knows what is left."""
        while unsent:
            descriptor = self.fileno()
            try:
                del unsent[: self._write(unsent)]
            except BlockingIOError:
                await anyio.wait_writable(descriptor)
            except ConnectionError as error:
                raise anyio.BrokenResourceError from error

    def close(self) -> None:
        if (descriptor := self._descriptor) >= 0:
            self._descriptor = -1
            with suppress(RuntimeError):  # no loop is left when an abandoned stream is collected
                anyio.notify_closing(descriptor)
            self._close()

    async def aclose(self) -> None:
        self.close()

"""The forwarder's stdin and stdout, which a parent may have made non-blocking. Imports next to nothing."""

import os
import select
import stat


def read(max_bytes: int) -> bytes:
    while True:
        try:
            return os.read(0, max_bytes)
        except BlockingIOError:
            select.select([0], [], [])
        except OSError:
            return b""


def write(data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(1, rest) :]
        except BlockingIOError:
            select.select([], [1], [])


class Readiness:
    """Of a descriptor whose data is meant for stdout."""

    def __init__(self, descriptor: int) -> None:
        self._watched = select.poll()
        self._watched.register(descriptor, select.POLLIN)
        mode = os.fstat(1).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            self._watched.register(1, select.POLLHUP)

    def wait(self) -> None:
        """Raises BrokenPipeError as soon as nobody reads stdout."""
        if any(descriptor == 1 for descriptor, _ in self._watched.poll()):
            raise BrokenPipeError

"""Which directories have had something happen in them, on Linux. Without it, all of them have to be looked at."""

import ctypes
import os
import select
import struct
from contextlib import suppress

from agentls.platform import LINUX


def _allowance() -> int:
    with suppress(OSError, ValueError), open("/proc/sys/fs/inotify/max_user_watches", "rb") as file:
        return int(file.read())
    return 0


_MAX_WATCHES = 100_000
_OUR_SHARE = _allowance() // 2
"""In the whole daemon. A user's programs share one allowance of watches, and editors need theirs."""
_watches: set[tuple[int, int]] = set()
"""Each as its descriptor and number."""
_EVENT = struct.Struct("iIII")
_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVE, _CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 2, 4, 8, 192, 256, 512, 1024, 2048
_ONLY_DIRECTORY, _ADD = 0x1000000, 0x20000000
_NAMES = _ATTRIB | _MOVE | _CREATE | _DELETE | _DELETE_SELF | _MOVE_SELF | _ONLY_DIRECTORY | _ADD
_ALL = _NAMES | _MODIFY | _CLOSE_WRITE
_OVERFLOW = -1
"""In the place of a directory's number."""


class Inotify:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if LINUX else -1
        self._numbers: set[int] = set()
        self._poll = select.poll()
        if self._descriptor >= 0:
            self._poll.register(self._descriptor, select.POLLIN)

    def watch(self, path: str, *, again: bool, writes: bool = True) -> int | None:
        """The directory's number, which follows it when it is renamed; None if it cannot be watched.

        Without `writes`, a write to one of its files is no event, unless an earlier call asked for that.
        """
        if self._descriptor < 0 or (len(_watches) >= min(_MAX_WATCHES, _OUR_SHARE) and not again):
            return None
        number: int = self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), _ALL if writes else _NAMES)
        if number < 0:
            return None
        self._numbers.add(number)
        _watches.add((self._descriptor, number))
        return number

    def unwatch(self, number: int) -> None:
        self._libc.inotify_rm_watch(self._descriptor, number)
        self._numbers.discard(number)
        _watches.discard((self._descriptor, number))

    def has_events(self) -> bool:
        return bool(self._poll.poll(0))

    def changed_folders(self) -> set[int] | None:
        """The directories with events since the last call; None if the kernel lost count."""
        numbers: set[int] = set()
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events, offset = os.read(self._descriptor, 1 << 16), 0
                while offset < len(events):
                    number, _, _, name_length = _EVENT.unpack_from(events, offset)
                    offset += _EVENT.size + name_length
                    numbers.add(number)
        return None if _OVERFLOW in numbers else numbers

    def close(self) -> None:
        _watches.difference_update([(self._descriptor, number) for number in self._numbers])
        if self._descriptor >= 0:
            os.close(self._descriptor)

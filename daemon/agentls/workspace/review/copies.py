"""A mirror's copies of files. All of it blocks.

They are in one temporary file with no name, so they go when the daemon does, however it ends.
"""

import os
import stat
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

from agentls.platform.filesystem import open_to_read, read_at, write_at

MAX_FILE_BYTES = 2 << 20

TOO_LARGE = f"larger than {MAX_FILE_BYTES >> 20} MB"
IGNORED = "ignored by the workspace's ignore files"
NO_ROOM = "the workspace holds too much to keep a copy of every file"
NOT_A_FILE = "not a regular file"
UNREADABLE = "it could not be read or copied"


class Copy(NamedTuple):
    """One directory entry as it was last seen."""

    stamp: int | None
    """A hash of its `stat`. None if it may have changed without that showing."""
    mode: int
    """As `lstat` gives it."""
    size: int
    offset: int | str
    """Where its content is, or why that is not kept. A symbolic link's content is its target."""
    blob: bytes = b""
    """Git's id of the content, if the copy is git's."""


class Copies:
    def __init__(self, folder: str) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self.size = 0

    def content(self, copy: Copy | None) -> bytes | None:
        if copy is None or isinstance(copy.offset, str):
            return None
        return read_at(self._file.fileno(), copy.size, copy.offset)

    def copy(self, path: str, status: os.stat_result, old: Copy | None) -> Copy:
        """If the content is that of `old`, so is the offset."""
        settled = time.time_ns() - status.st_ctime_ns > clock_tick(status.st_ctime_ns)
        try:
            data = read_entry(path, status)
        except OSError:
            return not_copied(status, UNREADABLE)
        where = old.offset if old and old.size == len(data) and self.content(old) == data else self.add(data)
        return Copy(stamp_of(status) if settled else None, status.st_mode, len(data), where)

    def add(self, data: bytes) -> int | str:
        """Returns the offset, or why there is none."""
        if len(data) > MAX_FILE_BYTES:
            return TOO_LARGE
        offset = self.size
        with suppress(OSError):
            if write_at(self._file.fileno(), data, offset) == len(data):
                self.size += max(len(data), 1)  # so that no two copies have the same offset
                return offset
        return UNREADABLE

    def close(self) -> None:
        self._file.close()


def not_copied(status: os.stat_result, reason: str) -> Copy:
    return Copy(stamp_of(status), status.st_mode, status.st_size, reason)


def clock_tick(file_time: int) -> int:
    """File times move in ticks, and a second write within the same tick leaves them as they are. In nanoseconds."""
    return 20_000_000 if file_time % 1_000_000_000 else 2_000_000_000


def read_entry(path: str, status: os.stat_result) -> bytes:
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(os.fsencode(path))
    descriptor = open_to_read(path, follow=False)
    try:
        return os.read(descriptor, status.st_size + 1)
    finally:
        os.close(descriptor)


def stamp_of(status: os.stat_result) -> int:
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))

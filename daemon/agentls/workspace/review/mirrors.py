"""Keeps each workspace's mirror between commands, for as long as all of them fit in what the daemon may hold."""

import os
import shutil
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from agentls.workspace.review.mirror import Difference, Mirror, TooManyFiles
from agentls.workspace.search.ignore import Ignores

MAX_IDLE = 48
"""Each takes two descriptors, and one of a user's 128 inotify instances."""
MAX_IDLE_FILES = 2_000_000
MAX_IDLE_BYTES = 4 << 30
_SHARE_OF_DISK = 4
"""Nor do idle copies take more than one part in so many of the room that there is for them."""
_RETRY_SECONDS = 60


@dataclass(slots=True, eq=False)
class Kept:
    """One workspace's mirror, which is made when it is needed. Its user sees to it that scans do not overlap."""

    path: str
    private: str
    mirror: Mirror | None = None
    users: int = 0
    released: bool = False
    _refused: tuple[TooManyFiles, Ignores, float] | None = None
    """With the rules under which it had too many files, and when. It is worth another try if they change, or later."""

    def scan(
        self, written: Mapping[str, bytes | None] | None, env: Mapping[str, str]
    ) -> tuple[Mirror, list[Difference]]:
        """Blocks. With no `written`, nobody asks what changed, so the mirror may be made afresh."""
        if self._refused:
            error, rules, when = self._refused
            if rules == self._rules(env) and time.monotonic() < when + _RETRY_SECONDS:
                raise error.with_traceback(None)
            self._refused = None
        if written is None and self.mirror and self.mirror.needs_rebuild:
            self.discard()
        try:
            mirror = self.mirror = self.mirror or Mirror(self.path, self.private)
            mirror.env = env
            return mirror, mirror.scan(written or {})
        except BaseException as error:
            self.discard()
            if isinstance(error, TooManyFiles):
                self._refused = error, self._rules(env), time.monotonic()
            raise

    def discard(self) -> None:
        if self.mirror:
            self.mirror.close()
        self.mirror = None

    def _rules(self, env: Mapping[str, str]) -> Ignores:
        folder = os.path.join(self.path, "")
        return Ignores.above(folder, folder, env, searching=False).inside(folder)


class Mirrors:
    def __init__(self, private: str) -> None:
        self._private = private
        self._kept: dict[str, Kept] = {}
        """The one that was used last comes last."""

    @contextmanager
    def using(self, path: str) -> Iterator[Kept]:
        kept = self._kept.pop(path) if path in self._kept else Kept(path, self._private)
        self._kept[path] = kept
        kept.users += 1
        kept.released = False
        try:
            yield kept
        finally:
            kept.users -= 1
            self._make_room()

    def release(self, path: str) -> None:
        """Frees the mirror, now or when its last user is done."""
        if kept := self._kept.get(path):
            kept.released = True
            self._make_room()

    def _make_room(self) -> None:
        idle = [kept for kept in reversed(self._kept.values()) if not kept.users]
        room = MAX_IDLE_BYTES
        with suppress(OSError):
            taken = sum(kept.mirror.size for kept in idle if kept.mirror)
            room = min(room, (shutil.disk_usage(self._private).free + taken) // _SHARE_OF_DISK)
        count = files = size = 0
        for kept in idle:
            own_files, own_size = (kept.mirror.files, kept.mirror.size) if kept.mirror else (0, 0)
            fits = count < MAX_IDLE and files + own_files <= MAX_IDLE_FILES and size + own_size <= room
            if not kept.released and (fits or not count):
                count, files, size = count + 1, files + own_files, size + own_size
            elif own_size > 32 << 20 or own_files > 1000:  # the kernel takes a while to free so much
                threading.Thread(target=self._kept.pop(kept.path).discard).start()
            else:
                self._kept.pop(kept.path).discard()

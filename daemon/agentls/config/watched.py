"""Keeps what was made from many files until one of them changes, at no cost for each file where there is inotify."""

import os
import stat
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Generic, TypeVar

from agentls.config.found import Found
from agentls.config.markdown import MAX_FILE_BYTES
from agentls.platform.inotify import Inotify

MAX_DEPTH = 6
MAX_ENTRIES = 20_000
MAX_BYTES = 100_000_000
_SWEEP_SECONDS = 60
"""How long a change can go unseen that the kernel does not report, such as another machine's on a network disk."""
_TICK_NS = 20_000_000

T = TypeVar("T")
_Stamp = tuple[int, ...]


class _Events:
    def __init__(self) -> None:
        self.inotify, self.lock = Inotify(), threading.Lock()
        self._counts: Counter[int] = Counter()
        self._overflows = self.total = 0

    def take_in(self) -> None:
        with self.lock:
            if not self.inotify.has_events():
                return
            changed = self.inotify.changed_folders()
            self._overflows += changed is None
            self._counts.update(changed or ())
            self.total += changed != set()

    def count(self, watch: int) -> int:
        return self._counts[watch] + self._overflows


_events = cache(_Events)


class Finder:
    """Looks for files, and remembers where it looked."""

    def __init__(self) -> None:
        self._stamps: dict[str, dict[str, _Stamp | None]] = defaultdict(dict)
        """By the folder in which a change would show."""
        self._watches: dict[str, tuple[int, int]] = {}
        self._unwatched: list[str] = []
        self._total = -1
        self._swept = time.monotonic()

    def has(self, path: str) -> bool:
        """Call it before reading the file."""
        missing = os.path.abspath(path)
        while not os.path.isdir(parent := os.path.dirname(missing)):
            missing = parent
        self._note(parent, missing)
        if os.path.islink(missing):
            self._note(os.path.dirname(os.path.realpath(missing)), missing)
        return os.path.lexists(path)

    def files(self, root: str, found: list[Found], *, leaf: str = "") -> Iterator[str]:
        """Those under `root`, in order of name. With `leaf`, only the files of that name, and nothing beside them.

        A folder that is not searched is added to `found`.
        """
        room = MAX_ENTRIES

        def under(folder: str, above: tuple[str, ...]) -> Iterator[str]:
            nonlocal room
            if (real := os.path.realpath(folder)) in above:
                return
            self._note(folder, folder)
            try:
                names = sorted(name for name in os.listdir(folder) if name[0] != "." and name != "node_modules")
            except OSError as error:
                found.append(Found("folder", folder, left_out=str(error.strerror)))
                return
            if above and (own := [name for name in names if leaf and name.lower() == leaf.lower()]):
                names = own[:1]
            elif len(above) > MAX_DEPTH or (room := room - len(names)) < 0:
                why = f"only {MAX_DEPTH} levels of folders and {MAX_ENTRIES:,} files are searched"
                found.append(Found("folder", folder, left_out=why))
                return
            for name in names:
                if os.path.isdir(path := f"{folder}/{name}"):
                    yield from under(path, (*above, real))
                elif leaf and self.has(path) and not os.path.exists(path):
                    found.append(Found("link", path, left_out="it leads nowhere"))
                elif (not leaf or name.lower() == leaf.lower()) and self.has(path):
                    yield path

        size = 0
        for path in under(root, ()) if self.has(root) and os.path.isdir(root) else ():
            with suppress(OSError):  # a file that is too large by itself is left out when it is read
                size += min(os.path.getsize(path), MAX_FILE_BYTES)
            if size > MAX_BYTES:
                found.append(Found("folder", root, left_out=f"only its first {MAX_BYTES // 10**6} MB are read"))
                return
            yield path

    def is_outdated(self) -> bool:
        events, now = _events(), time.monotonic()
        events.take_in()
        if events.total == self._total and not self._unwatched and now - self._swept <= _SWEEP_SECONDS:
            return False
        suspects, total = list(self._unwatched), events.total
        if sweep := now - self._swept > _SWEEP_SECONDS:
            self._swept = now
        if sweep or total != self._total:
            for folder, (watch, count) in self._watches.items():
                if sweep or count != events.count(watch):
                    self._watches[folder] = watch, events.count(watch)
                    suspects.append(folder)
                    if self._watch(folder) != watch:  # it is another folder now
                        return True
        self._total = total
        return any(_stamp(path) != stamp for folder in suspects for path, stamp in self._stamps[folder].items())

    def _note(self, folder: str, path: str) -> None:
        if folder not in self._stamps:
            if (watch := self._watch(folder)) is None:
                self._unwatched.append(folder)
            else:
                self._watches[folder] = watch, _events().count(watch)
        if os.path.isfile(path):  # only now, as a folder that we merely hope for something in may be a busy one
            self._watch(folder, writes=True)
        stamp = _stamp(path)
        # A second save within one tick of the clock would leave the same stamp.
        is_fresh = stamp and 0 <= time.time_ns() - stamp[0] < _TICK_NS
        self._stamps[folder].setdefault(path, None if is_fresh else stamp)

    def _watch(self, folder: str, *, writes: bool = False) -> int | None:
        with _events().lock:
            return _events().inotify.watch(folder, again=folder in self._watches, writes=writes)


def _stamp(path: str) -> _Stamp:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ctime_ns, status.st_ino, status.st_size * stat.S_ISREG(status.st_mode)
    return ()


class Watched(Generic[T]):
    def __init__(self, make: Callable[[Finder], T]) -> None:
        self._make = make
        self._made: tuple[Finder, T] | None = None

    def current(self) -> T | None:
        """None if it has to be made, which blocks."""
        if (made := self._made) and not made[0].is_outdated():
            return made[1]
        self._made = None
        return None

    def get(self) -> T:
        if (value := self.current()) is None:
            finder = Finder()
            self._made = finder, (value := self._make(finder))
        return value

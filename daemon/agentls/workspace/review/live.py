"""Tells a client when a review's listing may have changed, so that it never has to ask."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import anyio

from agentls.process.git import Repository
from agentls.store.changes import Skip
from agentls.workspace.files.files import sized
from agentls.workspace.review.commits import Heads

_GATHER = 0.05
"""Seconds for which changes are gathered into one notice."""
_INTERVAL = 0.3
_SHARE = 0.01
"""Of one core, at most, for looking at the disk."""
_MAX_PATHS = 1000


class Watch:
    """Editors and the session report their changes. For the disk and git's HEAD, it looks now and then."""

    def __init__(self, root_id: str, is_reviewed: Callable[[str], bool], skips: Callable[[], list[Skip]]) -> None:
        self.root_id = root_id
        self.scope = anyio.CancelScope()
        self._is_reviewed, self._skips = is_reviewed, skips
        self._skipped = skips()
        self._stamps: dict[str, object] = {}
        self._heads: dict[Repository, str | None] = {}
        self._stale: set[str] = set()
        self._new: set[str] = set()
        self._woken = anyio.Event()

    async def add(self, paths: Iterable[str]) -> None:
        paths = list(paths)
        stamps, heads = await sized(200 * len(paths), _first_look, paths)
        self._stamps |= stamps
        self._heads = heads | self._heads

    def changed(self, paths: Iterable[str]) -> None:
        """The session, a keep or a revert changed these."""
        self._new.update(paths)
        self._woken.set()

    def typed(self, path: str) -> None:
        if path in self._stamps:
            self._stale.add(path)
            self._woken.set()

    async def run(self, tell: Callable[[list[str] | None], None]) -> None:
        next_look = 0.0
        while True:
            with anyio.move_on_after(max(next_look - time.monotonic(), 0) if self._stamps else None):
                await self._woken.wait()
                await anyio.sleep(_GATHER)
            self._woken, everything = anyio.Event(), False
            if self._new:
                new, self._new = self._new, set()
                skipped, self._skipped = self._skipped, self._skips()
                differing = {*skipped} ^ {*self._skipped}
                everything = any(skip.kind in ("git", "commit") for skip in differing)
                self._stale |= new | {skip.path for skip in differing}
                await self.add(path for path in new if path in self._stamps or self._is_reviewed(path))
            if (start := time.monotonic()) >= next_look:
                changed, moved = await sized(200 * len(self._stamps), self._look)
                self._stale.update(changed)
                everything |= moved
                next_look = start + max(_INTERVAL, min((time.monotonic() - start) / _SHARE, 5))
            stale, self._stale = self._stale, set()
            if everything or stale:
                tell(None if everything or len(stale) > _MAX_PATHS else sorted(stale))

    def _look(self) -> tuple[list[str], bool]:
        """The files that have changed, and whether a HEAD has moved."""
        changed = {path: now for path, stamp in self._stamps.items() if (now := _stamp(path)) != stamp}
        self._stamps |= changed
        heads, self._heads = self._heads, {repository: repository.head()[1] for repository in self._heads}
        return list(changed), heads != self._heads


def _first_look(paths: list[str]) -> tuple[dict[str, object], dict[Repository, str | None]]:
    heads = Heads()
    for path in paths:
        heads.of(path)
    return {path: _stamp(path) for path in paths}, heads.commits


def _stamp(path: str) -> object:
    with suppress(OSError):
        return (status := os.lstat(path)).st_size, status.st_ctime_ns, status.st_ino
    return None

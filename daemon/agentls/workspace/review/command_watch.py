"""Finds out what changed in a workspace while a command ran."""

import logging
import stat
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import anyio
import anyio.lowlevel
import anyio.to_thread

from agentls.store.changes import Revisions, Skip
from agentls.workspace.review.mirror import MAX_FILES, Difference, Mirror, TooManyFiles
from agentls.workspace.search.ignore import IGNORE_FILES, Ignores
from agentls_protocol.errors import AgentlsError

log = logging.getLogger(__name__)

MAX_NEW_FILES = 2000
"""Of one command. More is an install or a build, which would push the session's real work out of the store."""
_MAX_SKIPPED = 50
_IDLE_WORKSPACES = 3
"""How many mirrors are kept while no command needs them."""
_CLOCK_SLACK = 2_000_000_000
_CUT_SHORT = "the daemon stopped or its disk was full during a command, so what that command changed is not known"
_CROWDED = f"what commands change is not tracked in a workspace of over {MAX_FILES:,} files"


class _Command(NamedTuple):
    root_id: str
    turn_id: str


@dataclass(slots=True)
class _Workspace:
    path: str
    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    mirror: Mirror | None = None
    crowded_under: Ignores | None = None
    """The ignore rules under which it had too many files. Once they change, it is worth another try."""
    scanned: int = 0
    users: int = 0
    commands: list[_Command] = field(default_factory=list)
    written: dict[str, bytes | None] = field(default_factory=dict)
    """What editors and tools have written during the commands, since the last scan."""


class CommandWatch:
    def __init__(self, revisions: Revisions, private: str, changed: Callable[[str, list[str]], None]) -> None:
        self._revisions = revisions
        self._private = private
        self._changed = changed
        self._workspaces: dict[str, _Workspace] = {}
        self._unstored: set[_Command] = set()
        """Those whose changes the store did not take. Their marks stay."""

    @asynccontextmanager
    async def watching(self, root_id: str, turn_id: str, path: Path) -> AsyncIterator[None]:
        command = _Command(root_id, turn_id)
        with self._using(str(path)) as workspace:
            async with workspace.lock:
                with anyio.CancelScope(shield=True):  # what it finds belongs to other commands
                    await self._settle(workspace)
                self._revisions.skip(*command, [(workspace.path, _CUT_SHORT)])  # stays only if we never get to the end
                workspace.commands.append(command)
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    async with workspace.lock:
                        try:
                            await self._settle(workspace)
                        finally:
                            with suppress(ValueError):  # its session has been deleted
                                workspace.commands.remove(command)
                        if command not in workspace.commands and command not in self._unstored:
                            self._revisions.unskip(root_id, Skip(turn_id, workspace.path, _CUT_SHORT))

    async def prepare(self, path: Path) -> None:
        with self._using(str(path)) as workspace:
            async with workspace.lock:
                if not workspace.scanned:
                    with anyio.CancelScope(shield=True):
                        await self._settle(workspace)

    def is_mark(self, root_id: str, skip: Skip) -> bool:
        """Whether this is only the mark of a command that is still running."""
        workspace = self._workspaces.get(skip.path) if skip.reason == _CUT_SHORT else None
        command = _Command(root_id, skip.turn_id)
        return workspace is not None and command in workspace.commands and command not in self._unstored

    def written(self, path: Path, data: bytes | None) -> None:
        for workspace in self._workspaces.values():
            if workspace.users and path.is_relative_to(workspace.path):
                workspace.written[str(path)] = data

    def forget(self, root_id: str) -> None:
        """A deleted session's jobs may still be stopping, and must leave nothing behind."""
        for workspace in self._workspaces.values():
            workspace.commands[:] = [command for command in workspace.commands if command.root_id != root_id]

    def close(self) -> None:
        """Frees the mirrors that no command is using."""
        self._close_idle(keep=0)

    @contextmanager
    def _using(self, path: str) -> Iterator[_Workspace]:
        workspace = self._workspaces.pop(path) if path in self._workspaces else _Workspace(path)
        self._workspaces[path] = workspace  # the latest comes last
        workspace.users += 1
        try:
            yield workspace
        finally:
            workspace.users -= 1
            self._close_idle(keep=_IDLE_WORKSPACES)

    async def _settle(self, workspace: _Workspace) -> None:
        """Scans, and puts what changed down to the commands that were running."""
        since, workspace.scanned = workspace.scanned, time.time_ns()
        written, workspace.written = workspace.written, {}
        commands = list(dict(workspace.commands).items())
        if workspace.mirror and workspace.mirror.needs_rebuild and not commands:
            _discard_mirror(workspace)
        try:
            if workspace.crowded_under and workspace.crowded_under == _top_rules(workspace):
                raise TooManyFiles
            mirror = workspace.mirror = workspace.mirror or Mirror(workspace.path, self._private)
            differences = await anyio.to_thread.run_sync(mirror.scan, written if commands else {})
        except (TooManyFiles, OSError, RecursionError) as error:
            _discard_mirror(workspace)
            crowded = isinstance(error, TooManyFiles)
            workspace.crowded_under = _top_rules(workspace) if crowded else None
            reason = _CROWDED if crowded else f"a command's changes could not be tracked: {error}"
            for command in commands:
                self._revisions.skip(*command, [(workspace.path, reason)])
            return
        # A save that came in during the scan may or may not have been seen by it.
        differences = [
            found
            for found in differences
            if found.path not in workspace.written or workspace.written[found.path] != mirror.content(found.after)
        ]
        if commands and differences:
            tracked, skipped = await anyio.to_thread.run_sync(_sort_out, mirror, differences, since, workspace.path)
            for command in commands:
                await self._record(workspace, _Command(*command), mirror, tracked, skipped)

    async def _record(
        self,
        workspace: _Workspace,
        command: _Command,
        mirror: Mirror,
        tracked: list[Difference],
        skipped: list[tuple[str, str]],
    ) -> None:
        root_id, turn_id = command
        if command not in workspace.commands:
            return
        try:
            self._revisions.skip(root_id, turn_id, skipped)
            for path, before, after, _ in tracked:
                self._revisions.add(
                    root_id,
                    path,
                    "command",
                    turn_id=turn_id,
                    before=mirror.content(before),
                    after=mirror.content(after),
                    mode=stat.S_IMODE(before.mode) if before and before.mode and not after else None,
                )
                await anyio.lowlevel.checkpoint()
                if command not in workspace.commands:
                    return
        except AgentlsError as error:
            self._unstored.add(command)
            log.error("A command's changes could not be stored: %s", error)  # its result must still reach the model
        self._changed(root_id, [difference.path for difference in tracked])

    def _close_idle(self, keep: int) -> None:
        idle = [workspace for workspace in self._workspaces.values() if not workspace.users]
        for workspace in idle[: max(len(idle) - keep, 0)]:
            _discard_mirror(self._workspaces.pop(workspace.path))


def _top_rules(workspace: _Workspace) -> Ignores:
    return Ignores(()).inside(f"{workspace.path}/", IGNORE_FILES)


def _discard_mirror(workspace: _Workspace) -> None:
    if workspace.mirror:
        workspace.mirror.close()
    workspace.mirror = None


def _sort_out(
    mirror: Mirror, differences: list[Difference], since: int, root: str
) -> tuple[list[Difference], list[tuple[str, str]]]:
    """Those that can be reverted, and the others with the reason."""
    deleted = {hash(mirror.content(found.before)) for found in differences if not found.after}
    tracked, skipped = [], []
    new_files = 0
    for found in sorted(differences):
        before, after = found.before, found.after
        reason = next((copy.offset for copy in (after, before) if copy and isinstance(copy.offset, str)), None)
        if not reason and before and after and before.offset == after.offset:
            reason = "only its permissions changed"
        if not reason and not before:
            # Reverting deletes a new file. One that was moved in from where we do not look may be the only copy.
            if found.modified < since - _CLOCK_SLACK and hash(mirror.content(after)) not in deleted:
                reason = "it is older than the command, which moved or unpacked it from somewhere untracked"
            elif (new_files := new_files + 1) > MAX_NEW_FILES:
                reason = f"one of over {MAX_NEW_FILES:,} files that one command made"
        printable = found.path.encode(errors="replace").decode()
        if printable != found.path:
            reason = "its name is not UTF-8"
        if reason:
            skipped.append((printable, reason))
        else:
            tracked.append(found)
    if len(skipped) > _MAX_SKIPPED:
        skipped[_MAX_SKIPPED:] = [(root, f"{len(skipped) - _MAX_SKIPPED:,} more files were skipped")]
    return tracked, skipped

"""Finds out what changed in a workspace while a command ran."""

import logging
import os
import stat
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from agentls.pacing import pace
from agentls.process.git import Repository
from agentls.providers.login.secret_store import secret_store
from agentls.store.changes import Cause, Doubt, Revisions, Skip
from agentls.workspace.files.disk import link_target
from agentls.workspace.review.findings import Change, Evidence, Findings, sort_out, version
from agentls.workspace.review.git_work import State, Version
from agentls.workspace.review.journal import Announce
from agentls.workspace.review.mentioned import Mentioned, Seen
from agentls.workspace.review.mirror import Difference, Mirror, TooManyFiles
from agentls.workspace.review.mirrors import Kept, Mirrors
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError

log = logging.getLogger(__name__)

_MAX_REPOSITORIES = 100
"""Inside one workspace. In any further ones, what git brings counts as the command's."""
_CUT_SHORT = "the daemon stopped or its disk was full during a command, so what that command changed is not known"


class _Command(NamedTuple):
    root_id: str
    turn_id: str
    job: bool
    mentioned: Mentioned


@dataclass(slots=True, eq=False)
class _Folder:
    """A workspace while it has commands."""

    path: str
    kept: Kept
    lock: anyio.Lock = field(default_factory=lambda: anyio.Lock(fast_acquire=True))
    env: Mapping[str, str] = field(default_factory=lambda: os.environ)
    """Of the latest command. It says what git ignores."""
    scanned: int = 0
    git: dict[str, State] = field(default_factory=dict)
    """How each repository stood at that scan."""
    commands: list[_Command] = field(default_factory=list)
    written: dict[str, bytes | None] = field(default_factory=dict)
    """What editors and tools have written during the commands, since the last scan."""


class CommandWatch:
    def __init__(self, revisions: Revisions, locations: Locations, changed: Announce) -> None:
        self._revisions = revisions
        self._mirrors = Mirrors(locations.data_dir)
        self._secrets = secret_store(locations.secrets)
        self._changed = changed
        self._folders: dict[str, _Folder] = {}
        self._unstored: set[tuple[str, str]] = set()
        """The sessions and turns whose changes the store did not take. Their marks stay."""

    @asynccontextmanager
    async def watching(
        self,
        root_id: str,
        turn_id: str,
        path: Path,
        text: str = "",
        further: Sequence[Path] = (),
        *,
        env: Mapping[str, str] = os.environ,
        job: bool = False,
    ) -> AsyncIterator[None]:
        """Records what changes on disk during the block, however it ends, but for writes that `Files` reports.

        A `job` runs while the user goes on working, so what changes meanwhile is in doubt. The `further` folders are
        watched too.
        """
        tops = [str(each) for each in (path, *further)]
        tops = [top for top in tops if not any(top.startswith(f"{other}/") for other in tops)]
        async with AsyncExitStack() as stack:
            for top in tops:
                mentioned = Mentioned(text, str(path))
                mentioned.leave_to([other for other in tops if other != top])
                await stack.enter_async_context(self._watching(top, _Command(root_id, turn_id, job, mentioned), env))
            yield

    @asynccontextmanager
    async def _watching(self, path: str, command: _Command, env: Mapping[str, str]) -> AsyncIterator[None]:
        root_id, turn_id = command[:2]
        with self._using(path) as folder:
            async with folder.lock:
                folder.env = env
                with anyio.CancelScope(shield=True):  # what it finds belongs to other commands
                    await self._settle(folder, command.mentioned)
                mark = Skip(turn_id, folder.path, _CUT_SHORT)
                self._revisions.skip(root_id, [mark])  # stays only if we never get to the end
                folder.commands.append(command)
            try:
                yield
            finally:
                with anyio.CancelScope(shield=True):
                    async with folder.lock:
                        try:
                            await self._settle(folder)
                        finally:
                            with suppress(ValueError):  # its session has been deleted
                                folder.commands.remove(command)
                        if not self._is_running(folder, root_id, turn_id) and command[:2] not in self._unstored:
                            self._revisions.unskip(root_id, mark)

    async def prepare(self, path: Path) -> None:
        """Makes the copy that a workspace's first command would otherwise wait for."""
        with self._using(str(path)) as folder:
            async with folder.lock:
                if not folder.kept.mirror and not folder.scanned:
                    with anyio.CancelScope(shield=True):
                        await self._settle(folder)

    async def catch_up(self, root_id: str) -> None:
        """Records what has changed so far while the session's jobs run. A plain command is left to end."""
        for path, found in list(self._folders.items()):
            if any(each.root_id == root_id for each in found.commands) and all(each.job for each in found.commands):
                with self._using(path) as folder:
                    async with folder.lock:
                        with anyio.CancelScope(shield=True):
                            await self._settle(folder)

    def is_mark(self, root_id: str, skip: Skip) -> bool:
        """Whether this is only the mark of a command that is still running."""
        folder = self._folders.get(skip.path) if skip.reason == _CUT_SHORT else None
        running = folder is not None and self._is_running(folder, root_id, skip.turn_id)
        return running and (root_id, skip.turn_id) not in self._unstored

    def written(self, path: Path, data: bytes | None) -> None:
        for folder in self._folders.values():
            if path.is_relative_to(folder.path):
                folder.written[str(path)] = data

    def forget(self, root_id: str) -> None:
        """A deleted session's jobs may still be stopping, and must leave nothing behind."""
        for folder in self._folders.values():
            folder.commands[:] = [command for command in folder.commands if command.root_id != root_id]

    def release(self, path: Path) -> None:
        """Frees the folder's mirror, now or when the scan in hand is done."""
        self._mirrors.release(str(path))

    def _is_running(self, folder: _Folder, root_id: str, turn_id: str) -> bool:
        return any(command[:2] == (root_id, turn_id) for command in folder.commands)

    @contextmanager
    def _using(self, path: str) -> Iterator[_Folder]:
        with self._mirrors.using(path) as kept:
            try:
                yield self._folders.setdefault(path, _Folder(path, kept))
            finally:
                if kept.users == 1:
                    del self._folders[path]

    async def _settle(self, folder: _Folder, starting: Mentioned | None = None) -> None:
        """Scans, and puts what changed down to the commands that were running."""
        since, folder.scanned = folder.scanned, time.time_ns()
        written, folder.written = folder.written, {}
        by_rank = sorted(folder.commands, key=lambda command: not command.job)
        commands = {command.root_id: command for command in by_rank}.values()  # each session's latest, a job last
        earlier = folder.git
        try:
            mentioned = [command.mentioned for command in folder.commands]
            scan = partial(_scan, folder, written if commands else None, [*mentioned, *filter(None, [starting])])
            mirror, differences, named, folder.git = await anyio.to_thread.run_sync(scan)
        except (TooManyFiles, OSError, RecursionError) as error:
            crowded = isinstance(error, TooManyFiles)
            reason = str(error) if crowded else f"a command's changes could not be tracked: {error}"
            for command in commands:
                self._revisions.skip(command.root_id, [Skip(command.turn_id, folder.path, reason)])
            return
        # A save that came in during the scan may or may not have been seen by it.
        differences = [
            found
            for found in differences
            if found.path not in folder.written or folder.written[found.path] != mirror.content(found.after)
        ]
        named = [each for each in named if each[0] not in written and each[0] not in folder.written]
        if commands and (differences or named or earlier != folder.git):
            evidence = Evidence(folder.path, since, mirror, differences, mentioned, named, earlier, folder.git)
            findings = await anyio.to_thread.run_sync(sort_out, evidence)
            for command in commands:
                doubt: Doubt | None = "job" if command.job else "session" if len(commands) > 1 else None
                await self._record(folder, command, mirror, findings, doubt, earlier.values())

    async def _record(
        self,
        folder: _Folder,
        command: _Command,
        mirror: Mirror,
        findings: Findings,
        doubt: Doubt | None,
        earlier: Iterable[State],
    ) -> None:
        root_id, turn_id = command[:2]
        if command not in folder.commands:  # its session has been deleted
            return
        heads = sorted(((state.repository.top.rstrip("/") + "/", state.commit) for state in earlier), reverse=True)
        paths = [each.path for each in findings.changes] + [path for path, _, _ in findings.skips + findings.notes]
        try:
            if findings.lost:
                paths += self._revisions.cast_doubt(root_id, turn_id if any(findings.lost.values()) else None)
            named = findings.skips if command.job else findings.skips + findings.notes  # that git is likely the user's
            self._revisions.skip(root_id, [Skip(turn_id, *each) for each in named])
            for change in findings.changes:
                head = next((commit for top, commit in heads if change.path.startswith(top)), None)
                before, after = version(mirror, change.before), version(mirror, change.after)
                # What was there before is tracked whatever it holds, or a command could cost the user their work.
                if before.data is None and not change.moved_from and self._secrets.shown_in(after.data or b""):
                    self._revisions.skip(root_id, [Skip(turn_id, change.path, "it holds a stored key", "new")])
                    continue
                texts = await self._revisions.prepare(root_id, change.path, before.data, after.data)
                if command not in folder.commands:
                    return
                cause = Cause(root_id, "command", turn_id, head=head, doubt=doubt or change.doubt)
                self._add(cause, change, before._replace(data=texts[0]), after._replace(data=texts[1]))
                await pace()
        except AgentlsError as error:
            self._unstored.add((root_id, turn_id))
            log.error("A command's changes could not be stored: %s", error)  # its result must still reach the model
        if command in folder.commands:
            self._changed(root_id, list(dict.fromkeys(paths)))

    def _add(self, cause: Cause, change: Change, before: Version, after: Version) -> None:
        old, new = (None if not mode or link_target(data) else stat.S_IMODE(mode) for data, mode in (before, after))
        if before.data != after.data:
            placed = cause._replace(moved_from=change.moved_from, new_folder=change.new_folder, copy_of=change.copy_of)
            self._revisions.add(placed, change.path, before.data, after.data, old if new is None else None)
        if None not in (old, new) and old != new:
            self._revisions.add(cause, change.path, None, None, old, new)


def _scan(
    folder: _Folder, written: dict[str, bytes | None] | None, mentioned: list[Mentioned]
) -> tuple[Mirror, list[Difference], list[Seen], dict[str, State]]:
    mirror, differences = folder.kept.scan(written, folder.env)
    found = map(Repository.around, (folder.path, *sorted(mirror.repositories)[:_MAX_REPOSITORIES]))
    states = {repository.top: State.of(repository) for repository in set(found) if repository}
    return mirror, differences, [seen for each in mentioned for seen in each.look()], states

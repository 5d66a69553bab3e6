"""A worktree's work that has not been applied, file by file, beside the user's files as they are now."""

import os
import stat
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from anyio import to_thread
from anyio.lowlevel import checkpoint

from agentls.text.encoding import decode, printable
from agentls.workspace.files import disk
from agentls.workspace.files.files import Snapshot, sized
from agentls.workspace.files.paths import absolute
from agentls.workspace.workspace import Workspace
from agentls.workspace.worktrees import versions
from agentls.workspace.worktrees.ledger import Ledger, Step
from agentls.workspace.worktrees.versions import EXECUTABLE, PLAIN, Conflict, Difference, Entry, Version
from agentls.workspace.worktrees.worktree import Worktree
from agentls_protocol.errors import AgentlsError

_BATCH_BYTES = 16_000_000
TOO_LARGE = f"It is over {disk.MAX_FILE_BYTES // 10**6} MB. Copy it from the worktree yourself."
_MARKED = "The worktree's file still has conflict markers."
_DIVERGED = "It has unsaved changes in an editor and has also changed on disk. Settle that first."


class _Obstacle(NamedTuple):
    reason: str
    by_hand: bool = True


@dataclass
class File:
    name: str
    """From the top of the repository."""
    now: Snapshot
    """The user's."""
    entries: tuple[Entry | None, Entry | None]
    """Of `base` and `ours`."""
    steps: list[Step]
    """The earlier applies of it that have not been undone."""
    base: Version | None = None
    """What the worktree's file and the user's last had in common."""
    ours: Version | None = None
    theirs: Version | None = None
    merged: Version | None = None
    conflict: str | None = None
    by_hand: bool = False
    """The agent cannot settle its conflict."""
    moved_from: "File | None" = None

    @property
    def is_pending(self) -> bool:
        """Whether the user's file lacks something of it."""
        return bool(self.conflict) or self.merged != self.theirs


@dataclass
class Work:
    """As it was when it was opened. `prefer` is as for `Files`."""

    workspace: Workspace
    worktree: Worktree
    target: Path
    """The top of the files that it is for: the user's, or for a child those of its parent."""
    root_id: str
    prefer: str | None
    ledger: Ledger
    tree: str
    changed: dict[str, Difference] = field(default_factory=dict)
    """Since the base, applied or not."""

    @classmethod
    async def open(cls, workspace: Workspace, target: Path | None, root_id: str, prefer: str | None) -> "Work":
        """`workspace` is a worktree's. Without a `target`, the work is for the user."""
        worktree = workspace.worktree
        assert worktree

        def read() -> "Work":
            tree, base = worktree.tree(), worktree.base()
            ledger = Ledger(Path(worktree.store, "ledger.json"), base, worktree.head)
            work = cls(workspace, worktree, target or worktree.origin, root_id, prefer, ledger, tree)
            work.changed = versions.differences(worktree.git, base, tree, moves=True)
            return work

        return await to_thread.run_sync(read)

    @property
    def target_folder(self) -> Path:
        """What the session's folder is there."""
        return self.target / self.workspace.folder.relative_to(self.worktree.path)

    def names(self) -> list[str]:
        """Of the files that may have work. A file that git has only begun to ignore was not deleted."""
        return sorted(
            name
            for name in self.changed.keys() | self.ledger.steps.keys()
            if self.entry(name) or not _is_file(self.worktree.path / name)
        )

    def chain(self, name: str) -> list[Entry | None]:
        """The base's version, and then each that was applied."""
        if steps := self.ledger.steps.get(name):
            return [steps[0].before, *(step.after for step in steps)]
        return [self.changed[name].old if name in self.changed else None]

    def entry(self, name: str) -> Entry | None:
        return self.changed[name].new if name in self.changed else self.chain(name)[0]

    def select(self, paths: Sequence[str] | None) -> list[str]:
        """The names under some files or folders, which a client has given. A move is taken whole."""
        names = self.names()
        if paths is None:
            return names
        wanted = {self._name_of(path) for path in paths}
        found = {name for name in names if not wanted.isdisjoint([name, *map(str, Path(name).parents)])}
        moves = [{name, each.moved_from} for name, each in self.changed.items() if each.moved_from]
        found.update(*(pair for pair in moves if pair & found))
        return [name for name in names if name in found]

    async def files(self, names: Collection[str]) -> AsyncIterator[File]:
        """Those with work, each read when its turn comes. Deletions are first, since they may clear the way."""
        sources = {name: old for name in names if (old := self._source(name)) and old in names}
        order = sorted(set(names) - set(sources.values()), key=lambda name: (bool(self.entry(name)), name))
        gone = {name for name in names if not self.entry(name)}

        def entries(name: str) -> list[Entry | None]:
            return [*self.chain(name), self.entry(name), *(self.chain(sources[name]) if name in sources else ())]

        async for name, known in self.loaded({name: entries(name) for name in order}):
            file = await self._file(name, known, gone)
            source = await self._file(sources[name], known, gone) if name in sources else None
            if file:
                file.moved_from = source
            if file := file or source:  # half of a move may be there already
                await sized(len(file.now.data or b"") + len(file.ours.data if file.ours else b""), _merge, file)
                yield file

    async def loaded(self, wanted: dict[str, list[Entry | None]]) -> AsyncIterator[tuple[str, dict[Entry, Version]]]:
        """Each name, with the versions that it wants, less those that are too large. Only some are held at a time."""
        git = self.worktree.git
        sizes = await to_thread.run_sync(versions.sizes, git, [each for some in wanted.values() for each in some])
        small = {
            name: {each: sizes[each] for each in some if each and sizes[each] <= disk.MAX_FILE_BYTES}
            for name, some in wanted.items()
        }
        for batch in versions.in_batches(((name, sum(some.values())) for name, some in small.items()), _BATCH_BYTES):
            needed = {entry: size for name in batch for entry, size in small[name].items()}
            known = await to_thread.run_sync(versions.contents, git, needed)
            for name in batch:
                await checkpoint()
                yield name, known

    async def standing(self, name: str, known: dict[Entry, Version], theirs: Version | None) -> list[Step]:
        """The applies of a file that still hold. One that was taken back whole, by whatever means, does not."""
        steps, path = list(self.ledger.steps.get(name, ())), str(self.target / name)
        while steps and await self.workspace.changes.is_undone(self.root_id, path, steps[-1].turn_id):
            steps.pop()
        for count, step in enumerate(steps):
            with suppress(Conflict, KeyError):
                last, before = (each and known[each] for each in (steps[-1].after, step.before))
                size = len(theirs.data) if theirs else 0
                if last != before and await sized(size, versions.merged, last, before, theirs) == theirs:
                    return steps[:count]
        return steps

    def unsaved(self) -> list[str]:
        """The worktree's files that have unsaved text in an editor."""
        top = self.worktree.path
        return [str(path.relative_to(top)) for path in self.workspace.files.unsaved(top, prefer=self.prefer)]

    async def ignored(self) -> list[str]:
        """The files that no tree has, though the agent's tools wrote them or it added them to git."""
        top = self.worktree.path
        edited = self.workspace.changes.revisions.edited_under(self.root_id, str(top))

        def differs(name: str) -> bool:
            with suppress(AgentlsError):
                return disk.read_blocking(top / name) not in (None, disk.read_blocking(self.target / name))
            return True

        def find() -> list[str]:
            names = {os.path.relpath(path, top) for path in edited}.union(self.worktree.added_in_overlays())
            if names := names - self.changed.keys():
                names -= set(
                    os.fsdecode(self.worktree.git("ls-tree", "-r", "-z", "--name-only", self.tree)).split("\0")
                )
            if names and not self.worktree.relocation.is_ready:  # as after a restart
                with suppress(OSError):
                    self.worktree.relocation.mount()
            return sorted(filter(differs, names))

        return await to_thread.run_sync(find)

    async def _file(self, name: str, known: dict[Entry, Version], gone: Collection[str]) -> File | None:
        now, theirs, obstacle = await self._theirs(name, gone)
        steps = await self.standing(name, known, theirs) if not obstacle else self.ledger.steps.get(name, [])
        entries = self.chain(name)[len(steps)], self.entry(name)
        if entries[0] == entries[1]:
            return None
        if any(each and each not in known for each in entries):
            if await to_thread.run_sync(self._was_copied, name):
                return None
            return File(name, now, entries, steps, conflict=TOO_LARGE, by_hand=True)
        base, ours = (each and known[each] for each in entries)
        conflict, by_hand = obstacle or (None, False)
        return File(name, now, entries, steps, base, ours, theirs, conflict=conflict, by_hand=by_hand)

    def _was_copied(self, name: str) -> bool:
        """Whether the user's file is as the worktree's, told without holding either."""
        path, entry = self.target / name, self.entry(name)
        if not (entry and os.path.isfile(path) and os.access(path, os.R_OK)):
            return not (entry or os.path.lexists(path))
        return self.worktree.git("hash-object", "--no-filters", "--", str(path)).decode().strip() == entry.id

    async def _theirs(self, name: str, gone: Collection[str]) -> tuple[Snapshot, Version | None, _Obstacle | None]:
        """The user's file, and why nothing can be written there. What is in `gone` is about to be deleted."""
        top = self.target
        path = top / name
        nothing = Snapshot(path, None, decode(b""))
        if printable(name) != name:
            return nothing, None, _Obstacle("Its name is not UTF-8. Copy it from the worktree yourself.")
        for folder in map(str, Path(name).parents[:-1]):
            if _is_file(top / folder):
                blocks = folder not in gone and bool(self.entry(name))
                reason = f"You have a file or a link at {folder}, not a folder."
                return nothing, None, _Obstacle(reason, by_hand=False) if blocks else None
        if os.path.isdir(path) and not os.path.islink(path):
            inside = (os.path.relpath(f"{at}/{each}", top) for at, _, files in os.walk(path) for each in files)
            blocks = bool(self.entry(name)) and not all(each in gone for each in inside)
            return nothing, None, _Obstacle("You have a folder of that name.", by_hand=False) if blocks else None
        try:
            now = await self.workspace.files.read(path, prefer=self.prefer, links=True)
        except AgentlsError as error:
            return nothing, None, _Obstacle(TOO_LARGE if error.type == "file.too-large" else error.message)
        if now.conflict:
            return now, None, _Obstacle(_DIVERGED)
        return now, None if now.data is None else Version(_mode_of(path), now.data), None

    def _source(self, name: str) -> str | None:
        """The file that was moved to `name`, if the two can be written as one change."""
        old = self.changed[name].moved_from if name in self.changed else None
        if not old or any(len(self.chain(each)) > 2 for each in (old, name)):
            return None
        return None if f"{old}/".startswith(f"{name}/") or name.startswith(f"{old}/") else old

    def _name_of(self, given: str) -> str:
        folder, last = os.path.split(os.path.normpath(absolute(given, self.target_folder)))
        for path in (Path(os.path.realpath(folder), last), Path(os.path.realpath(f"{folder}/{last}"))):
            for top in (self.worktree.path, self.target, self.worktree.origin):
                if path.is_relative_to(top):
                    return str(path.relative_to(top))
        raise AgentlsError("file.invalid-path", f"{given[:200]} is neither in {self.target} nor its worktree.")


async def unapplied(work: Work) -> list[str]:
    """The names of the files whose work would be lost with the worktree."""
    is_in_a_branch = work.ledger.branched and work.ledger.branched.tree == work.tree
    files = work.files([] if is_in_a_branch else work.names())
    names = [each.name async for file in files for each in (file, file.moved_from) if each and each.is_pending]
    return list(dict.fromkeys([*names, *work.unsaved(), *await work.ignored()]))


def _merge(file: File) -> None:
    """What the user has changed in a file follows it to where the agent has moved it."""
    source, base, theirs = file.moved_from, file.base, file.theirs
    if source and source.theirs and not (theirs or file.base):
        base, theirs = source.base, source.theirs
    elif source and source.theirs not in (None, source.base):
        file.conflict = file.conflict or f"The agent moved {source.name} here, and you have changed both."
    if source and not file.conflict:
        file.conflict, file.by_hand = source.conflict, source.by_hand
    if not file.conflict and versions.has_markers(file.ours) and not versions.has_markers(base):
        file.conflict = _MARKED
    try:
        file.merged = file.theirs if file.conflict else versions.merged(base, file.ours, theirs)
    except Conflict as conflict:
        file.merged, file.conflict = file.theirs, str(conflict)


def _is_file(path: Path) -> bool:
    """Or a link."""
    return os.path.islink(path) or os.path.isfile(path)


def _mode_of(path: Path) -> int:
    with suppress(OSError):
        if stat.S_ISLNK(mode := os.lstat(path).st_mode):
            return stat.S_IFLNK
        return EXECUTABLE if mode & stat.S_IXUSR else PLAIN
    return PLAIN

"""Lists, keeps, reverts and restores a session's changes, in the files as they are now."""

import os
import stat
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from agentls.pacing import pace
from agentls.process.relocation import real_path
from agentls.store.changes import Cause, Kind, Revisions, Skip
from agentls.store.store import Store
from agentls.workspace.files.files import Files
from agentls.workspace.files.paths import FileId, Uri, absolute, display, from_stored
from agentls.workspace.review.copies import TOO_LARGE
from agentls.workspace.review.file_change import file_change
from agentls.workspace.review.file_history import JOINER, History, Selection, within_reach
from agentls.workspace.review.journal import Announce, Journal
from agentls.workspace.review.live import Watch
from agentls.workspace.review.reader import Current, Reader
from agentls.workspace.review.reverting import Asker, Reverting
from agentls.workspace.review.weave import Edit
from agentls_protocol._locations import Locations
from agentls_protocol.changes import ChangeList, FileChange, Reverted, Skipped, Take
from agentls_protocol.errors import AgentlsError

if TYPE_CHECKING:
    from agentls.workspace.review.command_watch import CommandWatch

MAX_NAMED = 20
_MAX_NOTES = 5


class Changes:
    """`root_id` is a root session: its children's changes are its own.

    Whoever keeps, reverts or restores holds the root's review lock. A listing does not, so nothing waits behind it.
    """

    def __init__(self, store: Store, files: Files, locations: Locations) -> None:
        self._files = files
        self.revisions = Revisions(store.db, store.blobs)
        self._reader = Reader(self.revisions, files)
        self._watches: set[Watch] = set()
        self.journal = Journal(store.db, self.revisions, files, self._announce)
        self._locations = locations
        self._commands: CommandWatch | None = None
        self.on_change: Announce = lambda root_id, paths: None
        files.on_buffer.append(self._typed)

    @property
    def commands(self) -> "CommandWatch":
        """It is loaded for the first command."""
        if not self._commands:
            from agentls.workspace.review.command_watch import CommandWatch

            self._commands = CommandWatch(self.revisions, self._locations, self._announce)
            self._files.on_write = self._commands.written
        return self._commands

    def file(self, root_id: str, name: str, workspace: Path) -> FileId:
        """What a client means. A link that is under review is itself, not what it leads to."""
        if isinstance(found := self._files.resolve(name, workspace), Path):
            folder, last = os.path.split(plain := os.path.normpath(absolute(name, workspace)))
            for spelling in (plain, os.path.join(real_path(folder), last)):
                if spelling != str(found) and self.revisions.paths_under(root_id, spelling):
                    return Path(spelling)
        return found

    def paths(self, root_id: str, turn_ids: list[str] | None = None) -> list[str]:
        """Of all that the session has changed."""
        return self.revisions.paths(root_id, turn_ids)

    async def listing(
        self, root_id: str, asker: Asker, selection: Selection, *, brief: bool = False, alone: bool = False
    ) -> ChangeList:
        items: list[FileChange] = []
        turns: set[str] = set()
        if selection.is_of_whole_turns:
            await self._catch_up(root_id)
        skipped, notes = self._untracked(root_id, selection)
        async for name, current in self._each(root_id, selection, asker, alone=alone):
            if isinstance(current, AgentlsError):
                skipped.append(Skipped(path=name, reason=current.message))
            else:
                folder = asker.folder_for(current.snapshot.path)
                item, its_turns = await current.work(partial(_review, current, selection, folder, brief))
                items += [item] if item else []
                turns |= its_turns
        in_order = [turn.id for turn in self.revisions.turns(root_id) if turn.id in turns]
        return ChangeList(items=items, turns=in_order, skipped=skipped, notes=notes or None)

    async def last_turn(
        self, root_id: str, asker: Asker, selection: Selection, take: Take
    ) -> tuple[str | None, Selection]:
        """The turn that an undo means, and the turns from there on in which it only has things to name."""
        await self._catch_up(root_id)
        skips = self._skips(root_id, selection)
        later: list[str] = []
        for turn_id, passed, refused in reversed(self.revisions.turns(root_id)):
            if not selection.has_turn(turn_id):
                continue
            passed = passed and selection.is_of_whole_turns
            one = replace(selection, turn_ids=[turn_id])
            if not passed and any(skip.turn_id == turn_id and skip.kind in ("changed", "new", "git") for skip in skips):
                return turn_id, replace(selection, turn_ids=later)
            async for _, current in self._each(root_id, one, asker):
                if isinstance(current, AgentlsError):
                    counts = not passed
                else:
                    reach = (take, refused) if passed else (None, None)
                    counts = await current.work(partial(_counts, current.history, one, *reach))
                if counts:
                    return turn_id, replace(selection, turn_ids=later)
            later.append(turn_id)
        return None, replace(selection, turn_ids=later)

    async def name_passed_over(
        self, root_id: str, asker: Asker, later: Selection, result: ChangeList | Reverted
    ) -> None:
        """Adds what stays of the turns after the one that an undo means."""
        left = await self.listing(root_id, asker, later, brief=True)
        notes = [*(result.notes or ()), *(left.notes or ())]
        if left.items:
            notes.append(f"What an earlier undo left stays as it is: {names([it.path for it in left.items], asker)}.")
        result.notes = notes or None
        if more := [each for each in left.skipped if each not in (result.skipped or ())]:
            result.skipped = [*(result.skipped or ()), *more]

    async def keep(self, root_id: str, asker: Asker, selection: Selection, undo_id: str | None) -> None:
        cause, kept = Cause(root_id, "keep", batch=self.revisions.next_batch(root_id), undo_id=undo_id), []
        shown: dict[str, History] = {}
        if not selection.committed_too:  # only that takes reading the files
            shown = {n: it.history async for n, it in self._each(root_id, selection, asker) if isinstance(it, Current)}
        try:
            for name in self._paths(root_id, selection):
                history = shown.get(name) or await self._reader.history(root_id, name)
                if edits := history.select(selection):
                    self.revisions.add(cause._replace(edits=list({edit.id for edit in edits})), name, None, None)
                    kept.append(name)
                await pace()
            for skip in self._skips(root_id, selection):
                self.revisions.keep_skip(cause, skip)
                kept.append(skip.path)
        finally:
            self._announce(root_id, list(dict.fromkeys(kept)))

    async def retire(self, root_id: str, paths: Collection[str]) -> None:
        """Keeps all that is in these files, for good: a worktree's changes, once they are under review elsewhere."""
        kept = []
        for name in paths:
            if edits := (await self._reader.history(root_id, name)).select(Selection()):
                self.revisions.add(Cause(root_id, "keep", edits=list({edit.id for edit in edits})), name, None, None)
                kept.append(name)
        self._announce(root_id, kept)

    async def is_undone(self, root_id: str, path: str, turn_id: str) -> bool:
        """Whether a turn changed a file, and all of that has been reverted."""
        history, turn = await self._reader.history(root_id, path), Selection([turn_id], kept_too=True)
        return not history.select(turn) and bool(history.select(replace(turn, undone=True)))

    def set_executable(self, cause: Cause, path: Path, executable: bool) -> None:
        """Under review. The revision comes first, as a history follows a file that turns out to be otherwise."""
        try:
            old = stat.S_IMODE(path.stat().st_mode)
            new = old | (old & 0o444) >> 2 if executable else old & ~0o111
            self.revisions.add(cause, str(path), None, None, old, new)
            path.chmod(new)
        except OSError as error:
            raise AgentlsError("file.unwritable", f"Cannot set its permissions: {error.strerror}.") from None
        self._announce(cause.session_id, [str(path)])

    def unkeep(self, root_id: str, undo_id: str | None) -> list[str]:
        paths = self.revisions.unkeep(root_id, self._batch(root_id, "keep", undo_id))
        self._announce(root_id, paths)
        return paths

    async def revert(
        self, root_id: str, asker: Asker, selection: Selection, take: Take | None, undo_id: str | None = None
    ) -> Reverted:
        """Takes back what it can, file by file, and says what it left."""
        await self._catch_up(root_id)
        batch = self.revisions.next_batch(root_id)
        paths = self._paths(root_id, selection)
        named = selection.edit_ids is not None or selection.files is not None or paths == [str(selection.path)]
        cause = Cause(root_id, "revert", batch=batch, undo_id=undo_id)
        selections = await self._sources(root_id, paths, selection) | dict.fromkeys(paths, selection)
        async with self.journal.batch(cause):
            done = await self._toggle(cause, asker, selections, take or ("all" if named else "commands"))
            if selection.is_of_whole_turns:
                turns = (turn.id for turn in self.revisions.turns(root_id) if selection.has_turn(turn.id))
                refused = {id: done.take if id in done.refused else None for id in turns}
                self.revisions.pass_turns(root_id, refused, batch)
        skipped, notes = self._untracked(root_id, selection)
        if done.committed:
            what = names(sorted(done.committed), asker)
            notes.insert(0, f"This reverted committed work in {what}. The commits stay, so git shows it as a change.")
        done.result.skipped, done.result.notes = skipped or None, [*notes, *(done.result.notes or ())] or None
        return done.result

    async def restore(self, root_id: str, asker: Asker, undo_id: str | None) -> Reverted:
        """Undoes a revert. What is in conflict stays for another try."""
        self._respell_uris(root_id)
        batch = self._batch(root_id, "revert", undo_id)
        async with self.journal.batch(Cause(root_id, "restore", batch=batch)):
            return await self._restore(root_id, asker, batch)

    async def take_back(self, cause: Cause, asker: Asker) -> Reverted:
        """Undoes a batch that a crash left open, in the files as they are now. It is safe to do again."""
        root_id, batch = cause.session_id, cause.batch or 0
        if cause.kind != "edit":
            return await self._restore(root_id, asker, batch)
        revisions, selections = self.revisions.of_batch(root_id, "edit", batch), {}
        ids, turns = {each.id for each in revisions}, {each.turn_id for each in revisions}
        for name in {each.path for each in revisions}:
            edits = (await self._reader.history(root_id, name)).select(Selection(kept_too=True))
            own = {edit.id for edit in edits if edit.revision and edit.revision.id in ids}
            selections[name] = Selection(edit_ids=own, kept_too=True)
        result = (await self._toggle(Cause(root_id, "revert"), asker, selections, "all")).result
        large = (
            skip.path for skip in self.revisions.skipped(root_id) if skip.turn_id in turns and skip.reason == TOO_LARGE
        )
        result.conflicts += (Skipped(path=path, reason=f"It is {TOO_LARGE}.") for path in large)
        return result

    async def _restore(self, root_id: str, asker: Asker, batch: int) -> Reverted:
        reverts = self.revisions.of_batch(root_id, "revert", batch)
        selections = {each.path: Selection(edit_ids=set(each.edits), kept_too=True, undone=True) for each in reverts}
        result = (await self._toggle(Cause(root_id, "restore"), asker, selections, "all")).result
        in_conflict = {conflict.path for conflict in result.conflicts}
        self.revisions.leave_batch(revert.id for revert in reverts if revert.path not in in_conflict)
        self.revisions.unpass_turns(root_id, batch)
        return result

    async def watch(self, root_id: str, ready: Callable[[], None], tell: Callable[[list[str] | None], None]) -> None:
        """Until it is cancelled, or the session is deleted. Nothing is missed from `ready` on."""
        watch = Watch(
            root_id,
            lambda path: bool(self.revisions.paths_under(root_id, path)),
            lambda: self._skips(root_id, Selection()),
        )
        self._watches.add(watch)
        try:
            with watch.scope:
                await watch.add(self._paths(root_id, Selection()))
                ready()
                await watch.run(tell)
        finally:
            self._watches.remove(watch)

    def moved(self, root_id: str, old: str, new: str) -> None:
        """The session has moved. If its folder was renamed, so were its files."""
        if not os.path.isdir(old) or os.path.realpath(old) == new:
            before = self.revisions.paths_under(root_id, old)
            self.revisions.rename(root_id, old, new)
            self._announce(root_id, [*before, *self.revisions.paths_under(root_id, new)])

    def forget(self, root_id: str) -> None:
        self.revisions.forget(root_id)
        self.journal.forget(root_id)
        self._reader.histories.forget(root_id)
        if self._commands:
            self._commands.forget(root_id)
        for watch in self._watches:
            if watch.root_id == root_id:
                watch.scope.cancel()

    def forget_folder(self, root_id: str, folder: str) -> None:
        """A worktree is gone, and with it all that could be reverted there."""
        self._announce(root_id, self.revisions.forget_under(root_id, folder))

    def release(self, folder: Path) -> None:
        """Frees its mirror."""
        if self._commands:
            self._commands.release(folder)

    async def _catch_up(self, root_id: str) -> None:
        if self._commands:
            await self._commands.catch_up(root_id)

    def _announce(self, root_id: str, paths: list[str]) -> None:
        if paths:
            self.on_change(root_id, paths)
            for watch in self._watches:
                if watch.root_id == root_id:
                    watch.changed(paths)

    def _typed(self, path: FileId) -> None:
        for watch in self._watches:
            watch.typed(str(path))

    def _batch(self, root_id: str, kind: Kind, undo_id: str | None) -> int:
        if (batch := self.revisions.last_batch(root_id, kind, undo_id)) is None:
            which = f"no {kind}" if undo_id is None else f"undone that {kind} already, or has no such {kind}"
            raise AgentlsError("changes.nothing-to-restore", f"This session has {which} to undo.")
        return batch

    def _skips(self, root_id: str, selection: Selection) -> list[Skip]:
        return [
            skip
            for skip in (self.revisions.skipped(root_id) if selection.edit_ids is None else ())
            if selection.has_turn(skip.turn_id)
            and selection.has_file(skip.path)
            and not (self._commands and self._commands.is_mark(root_id, skip))
        ]

    def _untracked(self, root_id: str, selection: Selection) -> tuple[list[Skipped], list[str]]:
        """What was skipped, and what git did."""
        skips = self._skips(root_id, selection)
        order = {turn.id: n for n, turn in enumerate(self.revisions.turns(root_id) if skips else ())}
        of_git = sorted((s for s in skips if s.kind in ("git", "commit")), key=lambda s: order.get(s.turn_id, 0))
        serious = {(skip.path, skip.reason) for skip in skips if skip.kind == "changed"}
        reasons = sorted(serious.union((skip.path, skip.reason) for skip in skips if skip.kind in ("new", "minor")))
        skipped = [Skipped(path=path, reason=why, minor=(path, why) not in serious or None) for path, why in reasons]
        notes = [skip.reason for skip in of_git]
        if len(notes) > _MAX_NOTES:
            notes[: 1 - _MAX_NOTES] = [f"Git did {len(notes) - _MAX_NOTES + 1} things before these: see `git reflog`."]
        return skipped, notes

    def _respell_uris(self, root_id: str) -> None:
        """0.1.0 stored `scp://host/a` as `scp:/host/a`. Only the open buffer can tell which URI that was."""
        for name in self.revisions.uris(root_id):
            if isinstance(buffer := self._files.resolve(name, Path("/")), Uri) and buffer.text != name:
                self.revisions.rename(root_id, name, buffer.text)

    def _paths(self, root_id: str, selection: Selection) -> list[str]:
        """The files that may have something in the selection."""
        self._respell_uris(root_id)
        if selection.edit_ids is not None:
            paths: Collection[str] = [self._file_of_hunk(root_id, JOINER.join(selection.edit_ids))]
        elif selection.files is not None:
            paths = sorted(selection.files)
        elif selection.path is not None:
            paths = self.revisions.paths_under(root_id, str(selection.path))
        else:
            paths = self.revisions.paths(root_id, selection.turn_ids)
        return list(filter(selection.has_file, paths))

    def _file_of_hunk(self, root_id: str, hunk_id: str) -> str:
        number = hunk_id.partition(".")[0]
        revision = self.revisions.get(root_id, int(number)) if number.isdecimal() and len(number) < 19 else None
        if revision is None:
            message = f"This session has no hunk {hunk_id[:80]!r}. `changes.list` has their ids."
            raise AgentlsError("changes.hunk-not-found", message)
        return revision.path

    def _each(
        self, root_id: str, selection: Selection, asker: Asker, *, alone: bool = False
    ) -> AsyncIterator[tuple[str, Current | AgentlsError]]:
        selections = [(name, selection) for name in self._paths(root_id, selection)]
        return self._reader.each(root_id, selections, asker.prefer, alone=alone)

    async def _sources(self, root_id: str, paths: list[str], selection: Selection) -> dict[str, Selection]:
        """A move is reverted whole: what takes the new file away also brings the old one back."""
        sources = {}
        for name in paths if not selection.is_of_whole_turns else ():
            for edit in (await self._reader.history(root_id, name)).select(selection):
                if edit.revision and edit.revision.moved_from and edit.turn_id:
                    sources[edit.revision.moved_from] = Selection([edit.turn_id], kept_too=True)
        return sources

    async def _toggle(self, cause: Cause, asker: Asker, selections: dict[str, Selection], take: Take) -> Reverting:
        reverting = Reverting(self.revisions, self._reader, self.journal, cause, asker, take)
        try:
            await reverting.run(selections)
        finally:
            self._announce(cause.session_id, reverting.result.paths)
        if reverting.unsaved:
            where = names(sorted(reverting.unsaved), asker)
            reverting.result.notes = [f"An editor has unsaved text in {where}. The disk changes when that is saved."]
        return reverting


def names(paths: list[str], asker: Asker) -> str:
    shown = ", ".join(display(from_stored(path), asker.workspace) for path in paths[:MAX_NAMED])
    return f"{shown} and {more} more files" if (more := len(paths) - MAX_NAMED) > 0 else shown


def _review(current: Current, selection: Selection, workspace: Path, brief: bool) -> tuple[FileChange | None, set[str]]:
    """What the edits amount to, and the turns whose share of them amounts to something."""
    history = current.history
    edits = history.select(selection)
    shares: dict[str, set[Edit]] = {}
    for edit in edits:
        shares.setdefault(edit.turn_id or "", set()).add(edit)
    change = file_change(history, edits, current.snapshot.path, workspace, brief=brief)
    if len(shares) == 1:
        return change, set(shares) if change else set()
    return change, {turn_id for turn_id, share in shares.items() if history.groups(share)}


def _counts(history: History, selection: Selection, take: Take | None, refused: Take | None) -> bool:
    """Whether the edits amount to something; with `take`, to something that is worth another try."""
    edits = history.select(selection)
    if take:
        edits = within_reach(edits, take)
        edits -= history.stuck(edits) | (within_reach(edits, refused) if refused else set())
    return bool(history.groups(edits))

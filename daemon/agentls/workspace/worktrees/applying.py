"""Writes a worktree's work to the user's files, as edits that are under review."""

import os
import stat
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from agentls.config.settings import SavePolicy
from agentls.store.changes import Cause
from agentls.text.encoding import printable
from agentls.workspace.files import disk
from agentls.workspace.files.files import FileEdit
from agentls.workspace.review.copies import MAX_FILE_BYTES
from agentls.workspace.worktrees import showing
from agentls.workspace.worktrees.ledger import Step
from agentls.workspace.worktrees.showing import some_of
from agentls.workspace.worktrees.versions import EXECUTABLE, PLAIN
from agentls.workspace.worktrees.work import File, Work
from agentls_protocol.errors import AgentlsError
from agentls_protocol.worktrees import NotApplied, WorktreeApplied

_BATCH = 50


async def apply(work: Work, names: Sequence[str], turn_id: str, save: SavePolicy) -> WorktreeApplied:
    """Each file, or each move, is applied whole or not at all. What was applied leaves the worktree's own review."""
    if not work.target.is_dir():
        raise AgentlsError("workspace.missing", f"The folder {work.target} is gone, so nothing was applied.")
    result, left, untracked = WorktreeApplied(paths=[]), set[str](), list[str]()
    changes = work.workspace.changes
    cause = Cause(work.root_id, "edit", turn_id, batch=changes.revisions.next_batch(work.root_id))

    async def write(files: list[File]) -> None:
        """If one of several cannot be written, each is tried by itself."""
        unit = [each for file in files for each in (file, file.moved_from) if each]
        try:
            if files[0].conflict:
                raise AgentlsError("file.conflict", files[0].conflict)
            with anyio.CancelScope(shield=True):
                await _write(work, unit, cause, save)
        except AgentlsError as error:
            if error.type.startswith(("store.", "worktree.")):
                raise
            if len(files) > 1:
                for file in files:
                    await write([file])
                return
            left.update(each.name for each in unit)
            path, by_hand = printable(str(files[0].now.path)), files[0].by_hand or error.type != "file.conflict"
            result.conflicts.append(NotApplied(path=path, reason=error.message, by_hand=by_hand or None))
        else:
            result.paths += (printable(str(each.now.path)) for each in unit if each.is_pending)
            untracked.extend(each.name for each in files if each.is_pending and _size(each) > MAX_FILE_BYTES)

    async with changes.journal.batch(cause):
        async for files in _in_batches(work.files(names)):
            await write(files)
        await anyio.to_thread.run_sync(work.ledger.flush)
    result.conflicts.sort(key=lambda each: each.path)
    result.paths.sort()
    notes = [f"Too large to be under review, so an undo leaves it: {some_of(untracked)}."] if untracked else []
    result.notes = [*notes, *await showing.notes(work)] or None
    result.turn_id = turn_id if result.paths else None
    done = [str(work.worktree.path / name) for name in names if name not in left and printable(name) == name]
    await changes.retire(work.root_id, done)
    return result


async def _in_batches(files: AsyncIterator[File]) -> AsyncIterator[list[File]]:
    """A write costs two commits and an event, so small files whose bytes alone change on disk share one."""
    batch: list[File] = []
    async for file in files:
        is_special = file.conflict or file.moved_from or file.now.held or _size(file) > disk.MAX_INLINE
        if is_special or not file.merged or (file.theirs and file.theirs.mode != file.merged.mode):
            yield [file]
        elif len(batch := [*batch, file]) == _BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def _size(file: File) -> int:
    return max((len(each.data) for each in (file.merged, file.theirs) if each), default=0)


async def _write(work: Work, unit: list[File], cause: Cause, save: SavePolicy) -> None:
    """The ledger comes first. If the daemon dies before the write, the step looks like one that was undone."""
    changes = work.workspace.changes
    for file in unit:
        work.ledger.set_steps(file.name, [*file.steps, Step(cause.turn_id or "", *file.entries)])
    try:
        if edits := [_edit(work, file) for file in unit if file.now.data != (file.merged and file.merged.data)]:
            await changes.journal.apply(cause, edits, save=save, prefer=work.prefer)
    except AgentlsError as error:
        for file in unit if not error.type.startswith("store.") else ():
            work.ledger.set_steps(file.name, file.steps)
        raise
    for file in unit:
        path = work.target / file.name
        if file.merged and file.theirs and {file.merged.mode, file.theirs.mode} == {PLAIN, EXECUTABLE}:
            changes.set_executable(cause, path, file.merged.mode == EXECUTABLE)
        if file.theirs and not file.merged:
            _remove_folders(work, Path(file.name))


def _edit(work: Work, file: File) -> FileEdit:
    if not file.merged:
        return FileEdit(file.now, None)
    path, mode = work.target / file.name, file.merged.mode
    if not file.theirs and not path.is_symlink():
        for folder, _, _ in os.walk(path, topdown=False):  # it held only files that have been deleted
            with suppress(OSError):
                os.rmdir(folder)
    if mode != stat.S_IFLNK:
        with suppress(OSError):  # all of its permissions, so that a private file stays private
            mode = os.lstat(work.worktree.path / file.name).st_mode
    moved_from = file.moved_from.now.path if file.moved_from else None
    return FileEdit(file.now, file.merged.data, mode if mode == stat.S_IFLNK else mode & 0o777, moved_from)


def _remove_folders(work: Work, name: Path) -> None:
    """Those that the agent removed with the file."""
    if gone := [folder for folder in name.parents[:-1] if not (work.worktree.path / folder).is_dir()]:
        disk.remove_empty_folders(work.target / name.parent, work.target / gone[-1])

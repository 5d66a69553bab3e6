"""One revert or restore: the order in which files change, so that the only copy of a text never goes first."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import anyio

from agentls.config.settings import SavePolicy
from agentls.pacing import pace
from agentls.store.changes import Cause, Revisions
from agentls.text.encoding import decode
from agentls.text.notebook import is_notebook, problems
from agentls.workspace.files import disk
from agentls.workspace.files.files import FileEdit, sized
from agentls.workspace.files.paths import FileId, display
from agentls.workspace.review.file_change import doubt_about
from agentls.workspace.review.file_history import Selection, Toggled, within_reach
from agentls.workspace.review.journal import Journal
from agentls.workspace.review.missing import Missing
from agentls.workspace.review.reader import Current, Reader
from agentls.workspace.review.weave import Edit
from agentls_protocol.changes import Reverted, Skipped, Take
from agentls_protocol.errors import AgentlsError

_ALL = Selection(kept_too=True)
_UNDONE = Selection(kept_too=True, undone=True)
_DURING_COMMAND = "It changed while a command ran, so another program may have done it."


class Asker(NamedTuple):
    """Who wants it, and where. `prefer` and `save` are as for `Files`."""

    workspace: Path
    prefer: str | None
    save: SavePolicy
    origin: Path | None = None
    """The user's folder, if `workspace` is in a worktree. What was applied is under review there."""

    def folder_for(self, path: FileId) -> Path:
        """From which a file is named."""
        if self.origin is None or not isinstance(path, Path):
            return self.workspace
        shared = [
            len(Path(os.path.commonpath([path, each])).parts) - len(each.parts)
            for each in (self.workspace, self.origin)
        ]
        return self.workspace if shared[0] >= shared[1] else self.origin


@dataclass
class Reverting:
    revisions: Revisions
    reader: Reader
    journal: Journal
    cause: Cause
    asker: Asker
    take: Take
    result: Reverted = field(default_factory=lambda: Reverted(paths=[]))
    committed: list[str] = field(default_factory=list)
    """The files in which it took back committed work."""
    unsaved: list[str] = field(default_factory=list)
    """The files that it changed only in the unsaved text of an editor other than the asker."""
    refused: set[str | None] = field(default_factory=set)
    """The turns of the edits that were free to go, in files that could not be written."""
    _missing: Missing = field(default_factory=lambda: Missing(()))
    _made: list[tuple[Path, Path]] = field(default_factory=list)
    """The folders of files that have gone, each with the topmost that was made for it."""

    async def run(self, selections: Mapping[str, Selection]) -> None:
        root_id, names = self.cause.session_id, selections.keys()
        parents = {name.rpartition("/")[0] + "/" for name in names if "/" in name}
        folders = {parent[:end] for parent in parents for end, each in enumerate(parent) if each == "/"}
        if self.cause.kind == "revert":
            await self._find_missing(names)

        def rank(name: str) -> int:
            if name in folders and not (os.path.isdir(name) and not os.path.islink(name)):
                return 0  # it stands where a folder has to come back
            if not os.path.lexists(name) or os.path.realpath(folder := os.path.dirname(name)) != folder:
                return 1
            if os.path.isdir(name) and not os.path.islink(name):
                return 4  # what is in it has to go first
            return 2 if name in self._missing.sources else 3

        ranks = {}
        for name in names:
            ranks[name] = rank(name)
            await pace()
        ordered = [(name, _ALL if name in self._missing.sources else selections[name]) for name in names]
        ordered.sort(key=lambda item: ranks[item[0]])
        try:
            async for name, current in self.reader.each(root_id, ordered, self.asker.prefer):
                try:
                    await self._toggle(name, current, selections[name])
                except AgentlsError as error:
                    self.result.conflicts.append(Skipped(path=name, reason=error.message))
        finally:
            self.result.paths.sort()
            for folder, top in self._made:  # files that came later may have been in the way
                for each in (folder, *folder.parents):
                    disk.remove_empty_folders(each, top)

    async def _find_missing(self, names: Collection[str]) -> None:
        """Notes the sources that are back, or that this revert is not about. It notes the others as it goes."""
        root_id = self.cause.session_id
        self._missing = Missing(self.revisions.sources(root_id))
        others = [(name, _ALL) for name in self._missing.sources if name not in names]
        others += ((name, _UNDONE) for name in self.revisions.brought_back(root_id) if name in self._missing.sources)
        if others and not self.revisions.possible_copies(root_id).isdisjoint(names):
            async for name, current in self.reader.each(root_id, others, self.asker.prefer):
                await self._note(name, current, set(), set())

    async def _note(self, name: str, current: Current | AgentlsError, wanted: set[Edit], reverted: set[Edit]) -> None:
        if name in self._missing.sources:
            root_id = self.cause.session_id
            history = current.history if isinstance(current, Current) else await self.reader.history(root_id, name)
            await sized(history.effort, self._missing.note, name, history, wanted, reverted)

    async def _toggle(self, name: str, current: Current | AgentlsError, selection: Selection) -> None:
        if isinstance(current, AgentlsError):
            await self._note(name, current, set(), set())
            raise current
        history = current.history
        wanted = history.select(selection)
        edits = within_reach(wanted, self.take)
        toggled, left = await current.work(lambda: (history.toggling(edits), history.groups(wanted - edits)))
        if left:
            reason = doubt_about(edit for group in left for edit in group.edits) or _DURING_COMMAND
            self.result.conflicts.append(Skipped(path=name, reason=reason, uncertain=True))
        try:
            if toggled.edits:
                await self._write(name, current, toggled)
        except AgentlsError:
            self.refused.update(edit.turn_id for edit in toggled.edits)
            await self._note(name, current, wanted, set())
            raise
        await self._note(name, current, wanted, toggled.edits)
        if left:
            return  # what lies beneath is only stuck for that reason
        if toggled.conflicts:
            is_link = disk.link_target(current.snapshot.data) is not None
            places = f"line{'s' * (len(toggled.conflicts) > 1)} {', '.join(map(str, toggled.conflicts))}"
            reason = (
                "A symbolic link has taken its place." if is_link else f"It has been changed again since, at {places}."
            )
            raise AgentlsError("file.conflict", current.obstacle or reason)

    async def _write(self, name: str, current: Current, toggled: Toggled) -> None:
        snapshot, history, data = current.snapshot, current.history, toggled.data
        cause = self.cause._replace(edits=list({edit.id for edit in toggled.edits}))
        with anyio.CancelScope(shield=True):
            if data != snapshot.data:
                await current.work(lambda: self._check(current, toggled))
                if self.cause.kind == "revert" and is_notebook(name):
                    await self._check_notebook(snapshot.data, toggled)
                is_new = snapshot.data is None or disk.link_target(snapshot.data) is not None
                mode = stat.S_IFLNK if disk.link_target(data) else history.last_mode if is_new else None
                edit = FileEdit(snapshot, data, mode)
                # The permissions are the session's doing too, or go with the file.
                with _writable(name) if data is None or toggled.mode is not None else nullcontext():
                    [done] = await self.journal.apply(cause, [edit], save=self.asker.save, prefer=self.asker.prefer)
                if snapshot.unsaved and done.editor and done.editor.id != self.asker.prefer:
                    self.unsaved.append(name)
            if toggled.mode is not None and data is not None:
                _set_mode(name, toggled.mode)
            if data == snapshot.data:
                self.revisions.add(cause, name, data, None)
        if data != snapshot.data or (toggled.mode is not None and data is not None):
            self.result.paths.append(name)
            self.committed += [name] if toggled.edits & history.committed else []
        if data is None:
            self._tidy(name, toggled.edits)

    def _check(self, current: Current, toggled: Toggled) -> None:
        path, workspace = current.snapshot.path, self.asker.folder_for(current.snapshot.path)
        originals = (edit.revision.copy_of for edit in toggled.edits if edit.revision and toggled.data is None)
        source = next((each for each in originals if each and not os.path.lexists(each)), None)
        source = source or self._missing.held_only_by(
            str(path), current.history.weave.text, toggled.lines, toggled.edits
        )
        if source and self.cause.kind == "revert":
            name = display(Path(source), workspace)
            raise AgentlsError("file.conflict", f"It may be the only copy of {name}, which is no longer there.")
        if not isinstance(path, Path):
            return
        if not workspace.is_dir() or not (path.is_relative_to(workspace) or path.parent.is_dir()):
            raise AgentlsError("file.conflict", "Its folder is gone. If that was renamed, move the session there.")
        if current.obstacle and not _remove_if_empty(path):
            raise AgentlsError("file.conflict", current.obstacle)

    async def _check_notebook(self, now: bytes | None, toggled: Toggled) -> None:
        """One change of a cell can be several hunks. It may get back the faults that it had, but no others."""

        def faults(data: bytes | None) -> list[str]:
            return problems(decode(data).text) if data else []

        if not (after := await anyio.to_thread.run_sync(faults, toggled.data)):
            return
        revisions = [edit.revision for edit in toggled.edits if edit.revision]
        contents = await self.revisions.contents(revisions)
        for earlier in {now, *(contents.get(each.before) for each in revisions)}:
            if len(await anyio.to_thread.run_sync(faults, earlier)) >= len(after):
                return
        advice = "Revert more of its changes together, or change the cell yourself."
        raise AgentlsError("file.conflict", f"That would leave an invalid notebook: {after[0]}. {advice}")

    def _tidy(self, name: str, edits: set[Edit]) -> None:
        """Removes the folders that were made for a file that has now gone, if nothing else is in them."""
        for edit in edits:
            if edit.revision and edit.revision.new_folder:
                disk.remove_empty_folders(Path(name).parent, Path(edit.revision.new_folder))
                self._made.append((Path(name).parent, Path(edit.revision.new_folder)))


def _remove_if_empty(folder: Path) -> bool:
    """A folder that holds only folders."""
    if os.path.realpath(folder) != str(folder):
        return False
    with suppress(OSError):
        inside = list(os.walk(folder, topdown=False))
        if not any(files for _, _, files in inside):
            for each, _, _ in inside:
                os.rmdir(each)
            return True
    return False


@contextmanager
def _writable(name: str) -> Iterator[None]:
    mode = os.lstat(name).st_mode if os.path.isfile(name) else stat.S_IWUSR
    if mode & stat.S_IWUSR:
        yield
        return
    _set_mode(name, stat.S_IMODE(mode) | stat.S_IWUSR)
    try:
        yield
    finally:
        if os.path.isfile(name):
            _set_mode(name, stat.S_IMODE(mode))


def _set_mode(name: str, mode: int) -> None:
    try:
        os.chmod(name, mode)
    except OSError as error:
        raise AgentlsError("file.unwritable", f"Cannot set its permissions: {error.strerror}.") from None

"""Brings the histories of a session's files up to this moment."""

import os
import stat
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from agentls.pacing import pace
from agentls.store.changes import Revision, Revisions
from agentls.text.encoding import decode
from agentls.workspace.files.files import Files, Snapshot, sized
from agentls.workspace.files.paths import from_stored
from agentls.workspace.review.commits import AtHead, Commits, Heads, marked
from agentls.workspace.review.file_history import History, Selection
from agentls.workspace.review.histories import Histories
from agentls_protocol.errors import AgentlsError

_AT_ONCE = 100
T = TypeVar("T")


class Current(NamedTuple):
    snapshot: Snapshot
    history: History
    obstacle: str | None
    """Why nothing can be written there as things stand."""

    async def work(self, function: Callable[[], T]) -> T:
        """In a thread, if the file is large."""
        return await sized(self.history.effort + len(self.snapshot.data or b""), function)


class Reader:
    def __init__(self, revisions: Revisions, files: Files) -> None:
        self._revisions = revisions
        self._files = files
        self._commits = Commits()
        self.histories = Histories(revisions)

    async def history(self, root_id: str, name: str) -> History:
        """As it is stored."""
        await pace()
        return await self.histories.of(root_id, name, self._revisions.of_file(root_id, name))

    async def each(
        self, root_id: str, selections: Sequence[tuple[str, Selection]], prefer: str | None, *, alone: bool = False
    ) -> AsyncIterator[tuple[str, Current | AgentlsError]]:
        """Each file that may have something in its selection, read when its turn comes."""
        heads = Heads()
        for some in (selections[start : start + _AT_ONCE] for start in range(0, len(selections), _AT_ONCE)):
            stored = {name: self._revisions.of_file(root_id, name) for name, _ in some}
            at_head = await self._commits.look_up(stored, heads, always=False)
            for name, selection in some:
                try:
                    if not (found := await self._read(root_id, name, selection, prefer, alone)):
                        continue
                    current, revisions = found
                    conflicts = await current.work(current.history.conflicts)
                    if conflicts and name not in at_head:
                        at_head |= await self._commits.look_up({name: revisions}, heads, always=True)
                    if name in at_head:
                        current = await _with_commits(current, at_head[name])
                except AgentlsError as error:
                    yield name, error
                else:
                    yield name, current

    async def _read(
        self, root_id: str, name: str, selection: Selection, prefer: str | None, alone: bool
    ) -> tuple[Current, list[Revision]] | None:
        path = from_stored(name)
        if not (await self.history(root_id, name)).select(selection):
            return None
        async with self._files.lock(path):  # an editor may be half way through saving it
            revisions = self._revisions.of_file(root_id, name)
            obstacle, mode = _look_at(name) if isinstance(path, Path) else (None, None)
            snapshot = (
                Snapshot(path, None, decode(b""))
                if obstacle
                else await self._files.read(path, prefer=prefer, alone=alone, links=True)
            )
        if snapshot.conflict:
            message = "It has unsaved changes in an editor and has also changed on disk. Settle that first."
            raise AgentlsError("file.conflict", message)
        history = await self.histories.of(root_id, name, revisions)
        current = Current(snapshot, history, obstacle)
        return current._replace(history=await current.work(lambda: history.as_of(snapshot.data, mode))), revisions


async def _with_commits(current: Current, file: AtHead) -> Current:
    return current._replace(history=await current.work(lambda: marked(current.history, file)))


def _look_at(name: str) -> tuple[str | None, int | None]:
    """What stands in the file's way, and else its permissions."""
    if os.path.realpath(folder := os.path.dirname(name)) != folder:
        return "A symbolic link has taken the place of its folder.", None
    with suppress(OSError):
        mode = os.lstat(name).st_mode
        if stat.S_ISDIR(mode):
            return "A folder has taken its place.", None
        return None, stat.S_IMODE(mode) if stat.S_ISREG(mode) else None
    return None, None

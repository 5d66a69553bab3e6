"""Changes files so that the change reaches the history, even if the daemon dies between the two."""

import os
import stat
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import takewhile
from pathlib import Path

from agentls.config.settings import SavePolicy
from agentls.process.git import Repository
from agentls.store.blobs import digest
from agentls.store.changes import Cause, PendingWrite, Revisions, Route, Skip
from agentls.store.database import Database
from agentls.workspace.files import disk
from agentls.workspace.files.files import Applied, FileEdit, Files, sized
from agentls.workspace.files.paths import from_stored
from agentls.workspace.review.copies import MAX_FILE_BYTES, TOO_LARGE
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import FileIntent

Announce = Callable[[str, list[str]], None]
"""Is told a root session, and the files whose review has changed."""

_UNKNOWN = "the daemon stopped while it was being changed, and whether the change was made is not known"


class Journal:
    def __init__(self, db: Database, revisions: Revisions, files: Files, changed: Announce) -> None:
        self._db = db
        self._revisions = revisions
        self._files = files
        self._changed = changed
        self._unrecorded: list[PendingWrite] = []
        self._unclosed: list[Cause] = []

    async def apply(
        self,
        cause: Cause,
        edits: Sequence[FileEdit],
        *,
        save: SavePolicy,
        prefer: str | None,
        intend: Callable[[Sequence[FileIntent]], Awaitable[None]] | None = None,
        author: str | None = None,
    ) -> list[Applied]:
        """`Files.apply`, recorded. Only the two texts are stored: diffs wait until someone asks.

        The journal is flushed before any file changes: by `intend`, if there is one.
        """
        begun: list[PendingWrite] = []

        async def begin(writes: Sequence[Applied]) -> None:
            pending = []
            for write, edit in zip(writes, edits, strict=True):
                path = str(write.path)
                before, after = await self._revisions.prepare(cause.session_id, path, write.before, write.after)
                placed = _placed(cause, write)._replace(moved_from=str(edit.moved_from or "") or None)
                to_redo = _route(write), disk.modified(write.path), edit.mode
                pending.append(PendingWrite(path, placed, _mode_to_keep(write), before, after, *to_redo))
            self._catch_up()
            self._revisions.begin([_for_recovery(pending[0])] if len(pending) == 1 else pending)
            begun[:] = pending  # only now: what the store refused must not be put to it again and again
            if intend:
                intents = (FileIntent(path=w.path, before=_hash(w.before), after=_hash(w.after)) for w in begun)
                await intend(await sized(sum(len(w.after or w.before or b"") for w in begun), lambda: list(intents)))
            else:
                await self._db.sync()

        try:
            applied = await self._files.apply(edits, save=save, prefer=prefer, intend=begin, author=author)
        except BaseException:
            self._unrecorded += (write._replace(after=write.before) for write in begun)  # they came to nothing
            with suppress(AgentlsError):
                self._catch_up()
            raise
        self._unrecorded += begun
        for write, each in zip(begun, applied, strict=True):
            if each.formatted is not None and cause.turn_id:  # it would not have happened but for the edit
                self._unrecorded.append(write._replace(before=each.after, after=each.formatted))
        try:
            self._catch_up()
        except AgentlsError as error:
            advice = "The change was made, and comes under review once the store takes writes again."
            raise AgentlsError(error.type, f"{error.message} {advice}") from error
        if cause.kind == "edit":  # a revert announces all of its files at once
            self._changed(cause.session_id, [write.path for write in begun if write.before != write.after])
        return applied

    @asynccontextmanager
    async def batch(self, cause: Cause) -> AsyncIterator[None]:
        """For writes that follow one another under `cause.batch`. A crash in the block leaves that batch open."""
        self._revisions.open_batch(cause)
        try:
            yield
        finally:
            self._unclosed.append(cause)
            with suppress(AgentlsError):
                self._catch_up()
        await self._db.sync()  # or a power cut could take back what the user was told is done

    def tidy(self) -> None:
        """Tries again to record what the store did not take, and tells of what its caps took."""
        while self._revisions.trimmed:
            session_id, paths = self._revisions.trimmed.popitem()
            self._changed(session_id, sorted(paths))
        with suppress(AgentlsError):
            for write in self._catch_up():
                self._changed(write.cause.session_id, [write.path])

    def recover(self) -> None:
        """Records what came of a dead daemon's writes. A unit that stays in part becomes an open batch."""
        for unit in self._revisions.pending():
            from agentls.workspace.review.recovery import settle

            made, cause = settle(unit), unit[0].cause
            with self._db.atomic():
                if True in made and False in made and cause.batch is None:
                    cause = cause._replace(batch=self._revisions.next_batch(cause.session_id))
                    self._revisions.open_batch(cause)
                for write, is_made in zip(unit, made, strict=True):
                    if is_made:
                        self._record(write._replace(cause=write.cause._replace(batch=cause.batch)))
                    elif is_made is None and cause.turn_id:
                        self._revisions.skip(cause.session_id, [Skip(cause.turn_id, write.path, _UNKNOWN)])
                    self._revisions.end(write)
            self._changed(cause.session_id, [write.path for write in unit])

    def forget(self, session_id: str) -> None:
        self._unrecorded = [write for write in self._unrecorded if write.cause.session_id != session_id]

    def _catch_up(self) -> list[PendingWrite]:
        """Records the writes that were made. While the store takes none, they wait."""
        if (made := self._unrecorded) or self._unclosed:
            with self._db.atomic():
                for write in made:
                    self._record(write)
                for cause in self._unclosed:
                    self._revisions.close_batch(cause)
        self._unrecorded, self._unclosed = [], []
        return made

    def _record(self, write: PendingWrite) -> None:
        path, cause, mode, before, after = write[:5]
        if before == after:
            pass
        elif cause.turn_id is None:  # the edits that a revert toggles say what came of it
            self._revisions.add(cause, path, before, None, mode)
        elif _too_large(write):
            self._revisions.skip(cause.session_id, [Skip(cause.turn_id, path, TOO_LARGE)])
        else:
            self._revisions.add(cause, path, before, after, mode)
        self._revisions.end(write)  # last, as it holds the blobs until the revision does


def _for_recovery(write: PendingWrite) -> PendingWrite:
    """Texts too large for review are slow to store, and of a single file needed only to finish a write in place."""
    if not (write.cause.turn_id and write.before and write.after and _too_large(write)):
        return write
    in_place = isinstance(path := from_stored(write.path), Path) and disk.may_write_in_place(path)
    return write if in_place else write._replace(before=b"", after=b"")


def _route(write: Applied) -> Route:
    return "disk" if not write.editor else "unsaved" if write.unsaved else "saved"


def _too_large(write: PendingWrite) -> bool:
    return max(len(write.before or b""), len(write.after or b"")) > MAX_FILE_BYTES


def _hash(data: bytes | None) -> str | None:
    return None if data is None else digest(data)


def _placed(cause: Cause, write: Applied) -> Cause:
    """An edit's cause, with where git stands and the folders that it will make."""
    if not (cause.turn_id and isinstance(write.path, Path)):
        return cause
    repository = Repository.around(os.path.dirname(write.path))
    missing = [*takewhile(lambda folder: not folder.exists(), write.path.parents)] if write.before is None else []
    return cause._replace(head=repository and repository.head()[1], new_folder=str(missing[-1]) if missing else None)


def _mode_to_keep(write: Applied) -> int | None:
    if (write.after is None or disk.link_target(write.after)) and isinstance(write.path, Path):
        with suppress(OSError):
            return None if write.path.is_symlink() else stat.S_IMODE(write.path.stat().st_mode)
    return None

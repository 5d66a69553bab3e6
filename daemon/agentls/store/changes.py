"""The history of the files that sessions changed, within a cap on its size."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from agentls.store.blobs import MAX_INLINE, Blobs
from agentls.store.database import Database
from agentls_protocol.changes import Take

SESSION_CAP = 256 << 20
TOTAL_CAP = 1 << 30
"""Bytes of file content, as stored. Past either, revisions go."""
_CHECK_EVERY = 32
"""The caps are checked each time that this fraction of a session's cap has been written."""
_DROPPED = "its oldest changes were forgotten, to keep the store within its cap"
_FIRST_TO_GO = """
    WITH files AS (
        SELECT session_id, path, sum(size) AS weight, sum(size * (kind = 'command')) AS commands, min(id),
            kind = 'command' AND before IS NULL AS generated  -- of its first revision
        FROM revisions WHERE ?1 IS NULL OR session_id = ?1 GROUP BY 1, 2
    ), sessions AS (SELECT session_id, max(id) AS used FROM revisions GROUP BY 1)
    SELECT id, session_id, path, turn_id, size, after IS NULL AND turn_id NOT NULL AND NOT generated
    FROM revisions JOIN files USING (session_id, path) JOIN sessions USING (session_id) WHERE size > 0
    ORDER BY CASE
        WHEN kind = 'command' AND commands > 64000 THEN 0
        WHEN weight - commands > 4000000 THEN 1
        WHEN kind = 'command' THEN 2
        ELSE 3
    END, used, generated DESC, weight DESC, id
"""
"""The bulk that commands wrote, a file's very long history, the rest that commands wrote, and last the edits.

Within each, the session that was used longest ago, and its heaviest file.
"""
_MAX_PLAIN_WRITE = 16_000
"""Bytes of a text that the journal holds in its own row. Of a longer one, it holds the blob that review will want."""
_THE_SKIP = "session_id = ? AND turn_id = ? AND path = ? AND reason = ?"
_PATH_COLUMNS = (
    *(("revisions", column) for column in ("path", "moved_from", "new_folder", "copy_of")),
    ("skipped", "path"),
)

Kind = Literal["edit", "command", "keep", "revert", "restore"]
Doubt = Literal["job", "session", "git", "only-copy"]
"""Why a command's change is not reverted unless the user says so."""
SkipKind = Literal["changed", "new", "minor", "git", "commit"]
"""Something of the user's changed; is only new; is generated. Git brought other files; only committed."""
Route = Literal["disk", "saved", "unsaved"]
"""A write goes to the disk, or to a buffer that is then saved or not."""


class Cause(NamedTuple):
    """What a revision says besides the file's content."""

    session_id: str
    kind: Kind
    turn_id: str | None = None
    edits: Sequence[str] = ()
    batch: int | None = None
    undo_id: str | None = None
    head: str | None = None
    """The commit that git's HEAD was at before."""
    doubt: Doubt | None = None
    moved_from: str | None = None
    new_folder: str | None = None
    """The topmost folder that was made for a new file."""
    copy_of: str | None = None


class PendingWrite(NamedTuple):
    """A change to a file that has begun, and is not yet in the history."""

    path: str
    cause: Cause
    mode: int | None
    """The permissions of a file that is to be deleted."""
    before: bytes | None
    after: bytes | None
    route: Route = "disk"
    modified: int | None = None
    """When the file was last written, in nanoseconds."""
    new_mode: int | None = None
    """For a file that is to be made."""


class Revision(NamedTuple):
    id: int
    path: str
    kind: Kind
    turn_id: str | None
    before: str | None
    after: str | None
    mode: int | None
    edits: list[str]
    new_mode: int | None = None
    head: str | None = None
    doubt: Doubt | None = None
    moved_from: str | None = None
    new_folder: str | None = None
    copy_of: str | None = None


class Skip(NamedTuple):
    turn_id: str
    path: str
    reason: str
    kind: SkipKind = "changed"


class Turn(NamedTuple):
    id: str
    passed: bool
    """A revert has been through it."""
    refused: Take | None
    """How far that went, if it left something for another reason than a conflict."""


class Revisions:
    def __init__(self, db: Database, blobs: Blobs) -> None:
        self._db = db
        self._blobs = blobs
        self._unchecked = SESSION_CAP  # so that the first write checks what earlier daemons left
        self.trimmed: dict[str, set[str]] = {}
        """By session, the files whose review a cap has changed, until someone has told the clients."""

    async def prepare(
        self, session_id: str, path: str, before: bytes | None, after: bytes | None
    ) -> tuple[bytes | None, bytes | None]:
        """The same two texts, with the slow part of storing them done."""
        if before and len(before) > MAX_INLINE:
            query = "SELECT after FROM revisions WHERE session_id = ? AND path = ? AND after NOT NULL ORDER BY id DESC"
            before = await self._blobs.prepare(before, self._db.value(f"{query} LIMIT 1", (session_id, path)))
        if after and len(after) > MAX_INLINE:
            after = await self._blobs.prepare(after, before)
        return before, after

    def add(
        self,
        cause: Cause,
        path: str,
        before: bytes | None,
        after: bytes | None,
        mode: int | None = None,
        new_mode: int | None = None,
    ) -> None:
        session_id, kind, turn_id, edits, batch, *rest = cause
        with self._db.atomic():
            blobs = self._hold(owner_of_changes(session_id), before, after)
            size = sum(self._blobs.stored_size(blob) for blob in blobs if blob)
            row = (session_id, path, kind, turn_id, *blobs, mode, " ".join(edits), batch, size, new_mode, *rest)
            self._db.execute(f"INSERT INTO revisions VALUES (NULL{', ?' * len(row)})", row)
            if turn_id:
                self._reopen_turn(session_id, turn_id)
        self._unchecked += size
        if self._unchecked >= SESSION_CAP // _CHECK_EVERY:
            self._unchecked = 0
            self._enforce_caps()

    async def contents(self, revisions: Iterable[Revision]) -> dict[str | None, bytes | None]:
        """By their blobs. One that has just been dropped is None."""
        blobs = {blob for revision in revisions for blob in (revision.before, revision.after) if blob}
        return dict([(None, None), *(await self._blobs.get_all(blobs)).items()])

    def of_file(self, session_id: str, path: str) -> list[Revision]:
        return self._select("session_id = ? AND path = ?", session_id, path)

    def get(self, session_id: str, id: int) -> Revision | None:
        return next(iter(self._select("session_id = ? AND id = ?", session_id, id)), None)

    def paths(self, session_id: str, turn_ids: Collection[str] | None = None) -> list[str]:
        if turn_ids is None:
            return self._db.column("SELECT DISTINCT path FROM revisions WHERE session_id = ? ORDER BY 1", (session_id,))
        query = "SELECT DISTINCT path FROM revisions WHERE session_id = ? AND turn_id = ?"
        return sorted({path for turn_id in turn_ids for path in self._db.column(query, (session_id, turn_id))})

    def paths_under(self, session_id: str, path: str) -> list[str]:
        """The file itself, or those in that folder."""
        query = (
            "SELECT path FROM revisions WHERE session_id = ?1 AND path = ?2 UNION"
            " SELECT path FROM revisions WHERE session_id = ?1 AND path > ?3 || '/' AND path < ?3 || '0' ORDER BY 1"
        )
        return self._db.column(query, (session_id, path, path.rstrip("/")))

    def edited_under(self, session_id: str, folder: str) -> list[str]:
        """The files in a folder that the file tools changed."""
        inside = "session_id = ?1 AND path > ?2 || '/' AND path < ?2 || '0'"
        query = f"SELECT DISTINCT path FROM revisions WHERE {inside} AND kind = 'edit' ORDER BY 1"
        return self._db.column(query, (session_id, folder))

    def sources(self, session_id: str) -> set[str]:
        """The files that were deleted, or moved elsewhere."""
        query = (
            "SELECT path FROM revisions WHERE session_id = ?1 AND turn_id NOT NULL AND after IS NULL"
            " AND before NOT NULL UNION SELECT moved_from FROM revisions WHERE session_id = ?1 AND moved_from NOT NULL"
        )
        return set(self._db.column(query, (session_id,)))

    def possible_copies(self, session_id: str) -> set[str]:
        """The files that a command changed or a tool made, which may hold what another once did."""
        holds = "turn_id NOT NULL AND (kind = 'command' OR before IS NULL)"
        return set(self._db.column(f"SELECT path FROM revisions WHERE session_id = ? AND {holds}", (session_id,)))

    def brought_back(self, session_id: str) -> list[str]:
        """The files whose last revision is a revert that made them."""
        last = "SELECT path, kind, before, max(id) FROM revisions WHERE session_id = ? AND kind != 'keep' GROUP BY 1"
        return self._db.column(f"SELECT path FROM ({last}) WHERE kind = 'revert' AND before IS NULL", (session_id,))

    def uris(self, session_id: str) -> list[str]:
        return self._db.column("SELECT DISTINCT path FROM revisions WHERE session_id = ? AND path > '0'", (session_id,))

    def rename(self, session_id: str, old: str, new: str) -> None:
        """For a file, or for all that is in a folder."""
        with self._db.atomic():
            for table, column in _PATH_COLUMNS:
                self._db.execute(
                    f"UPDATE OR REPLACE {table} SET {column} = ?3 || substr({column}, length(?2) + 1)"
                    f" WHERE session_id = ?1 AND ({column} = ?2 OR {column} > ?2 || '/' AND {column} < ?2 || '0')",
                    (session_id, old, new),
                )

    def cast_doubt(self, session_id: str, turn_id: str | None) -> list[str]:
        """Something that we have no copy of is gone, and any file that a command has made may hold what it did.

        In this turn, so may a file that a tool made or a command changed.
        """
        holds = (
            "session_id = ?1 AND after NOT NULL AND coalesce(moved_from, copy_of, doubt) IS NULL"
            " AND (kind = 'command') + (before IS NULL) + (turn_id IS ?2) >= 2"
        )
        paths = self._db.column(f"SELECT DISTINCT path FROM revisions WHERE {holds}", (session_id, turn_id))
        self._db.execute(f"UPDATE revisions SET doubt = 'only-copy' WHERE {holds}", (session_id, turn_id))
        return paths

    def turns(self, session_id: str) -> list[Turn]:
        """Oldest first."""
        query = "SELECT turn_id, passed NOT NULL, refused FROM turns WHERE session_id = ? ORDER BY rowid"
        return [Turn(*row) for row in self._db.rows(query, (session_id,))]

    def pass_turns(self, session_id: str, refused: Mapping[str, Take | None], batch: int) -> None:
        query = "UPDATE turns SET passed = coalesce(passed, ?), refused = ? WHERE session_id = ? AND turn_id = ?"
        with self._db.atomic():
            for turn_id, take in refused.items():
                self._db.execute(query, (batch, take, session_id, turn_id))

    def unpass_turns(self, session_id: str, batch: int) -> None:
        self._db.execute("UPDATE turns SET passed = NULL WHERE session_id = ? AND passed = ?", (session_id, batch))

    def next_batch(self, session_id: str) -> int:
        query = (
            "SELECT max(batch) FROM revisions WHERE session_id = ?1 AND batch NOT NULL"
            " UNION ALL SELECT max(passed) FROM turns WHERE session_id = ?1"
            " UNION ALL SELECT max(kept) FROM skipped WHERE session_id = ?1"
            " UNION ALL SELECT max(batch) FROM open_batches WHERE session_id = ?1"
        )
        return 1 + max(batch or 0 for batch in self._db.column(query, (session_id,)))

    def last_batch(self, session_id: str, kind: Kind, undo_id: str | None) -> int | None:
        """The latest keep or revert that can still be undone, or the latest with that name."""
        query = (
            "SELECT max(batch) FROM (SELECT batch, undo_id FROM revisions WHERE session_id = ?1 AND batch NOT NULL"
            " AND kind = ?2 UNION ALL SELECT kept, undo_id FROM skipped WHERE session_id = ?1 AND ?2 = 'keep')"
            " WHERE ?3 IS NULL OR undo_id = ?3"
        )
        batch: int | None = self._db.value(query, (session_id, kind, undo_id))
        return batch

    def of_batch(self, session_id: str, kind: Kind, batch: int) -> list[Revision]:
        return self._select("session_id = ? AND kind = ? AND batch = ?", session_id, kind, batch)

    def open_batch(self, cause: Cause) -> None:
        self._db.execute("REPLACE INTO open_batches VALUES (?, ?, ?)", (cause.session_id, cause.batch, cause.kind))

    def close_batch(self, cause: Cause) -> None:
        self._db.execute("DELETE FROM open_batches WHERE session_id = ? AND batch = ?", (cause.session_id, cause.batch))

    def open_batches(self) -> list[Cause]:
        """The latest first."""
        rows = self._db.rows("SELECT * FROM open_batches ORDER BY rowid DESC")
        return [Cause(session_id, kind, batch=batch) for session_id, batch, kind in rows]

    def leave_batch(self, ids: Iterable[int]) -> None:
        query = "UPDATE revisions SET batch = NULL WHERE id IN (SELECT value FROM json_each(?))"
        self._db.execute(query, (str(list(ids)),))

    def unkeep(self, session_id: str, batch: int) -> list[str]:
        """Returns the paths that it was about."""
        keeps = "revisions WHERE session_id = ?1 AND kind = 'keep' AND batch = ?2"
        skips = "session_id = ?1 AND kept = ?2"
        with self._db.atomic():
            query = f"SELECT path FROM {keeps} UNION SELECT path FROM skipped WHERE {skips}"
            paths = self._db.column(query, (session_id, batch))
            self._db.execute(f"DELETE FROM {keeps}", (session_id, batch))
            self._db.execute(f"UPDATE skipped SET kept = NULL, undo_id = NULL WHERE {skips}", (session_id, batch))
        return paths

    def keep_skip(self, cause: Cause, skip: Skip) -> None:
        query = f"UPDATE skipped SET kept = ?, undo_id = ? WHERE {_THE_SKIP}"
        self._db.execute(query, (cause.batch, cause.undo_id, cause.session_id, *skip[:3]))

    def skip(self, session_id: str, skips: Iterable[Skip]) -> None:
        with self._db.atomic():
            for skip in skips:
                self._db.execute("REPLACE INTO skipped VALUES (?, ?, ?, ?, ?, NULL, NULL)", (session_id, *skip))
                self._reopen_turn(session_id, skip.turn_id)

    def unskip(self, session_id: str, skip: Skip) -> None:
        self._db.execute(f"DELETE FROM skipped WHERE {_THE_SKIP}", (session_id, *skip[:3]))

    def skipped(self, session_id: str) -> list[Skip]:
        query = "SELECT turn_id, path, reason, kind FROM skipped WHERE session_id = ? AND kept IS NULL"
        return [Skip(*row) for row in self._db.rows(query, (session_id,))]

    def begin(self, unit: Sequence[PendingWrite]) -> None:
        """Notes writes that are made together."""
        with self._db.atomic():
            for path, cause, mode, before, after, *to_redo in unit:
                large = max(len(before or b""), len(after or b"")) > _MAX_PLAIN_WRITE
                texts = self._hold(_owner_of_write(path), before, after) if large else (before, after)
                about = (cause.session_id, cause.kind, cause.turn_id, " ".join(cause.edits), cause.batch)
                place = (cause.head, cause.moved_from, cause.new_folder)
                row = (path, *about, mode, *texts, cause.undo_id, unit[0].path, *to_redo, *place)
                self._db.execute(f"INSERT OR REPLACE INTO writes VALUES (?{', ?' * (len(row) - 1)})", row)

    def end(self, write: PendingWrite) -> None:
        self._db.execute("DELETE FROM writes WHERE path = ?", (write.path,))
        self._blobs.release(_owner_of_write(write.path))

    def pending(self) -> list[list[PendingWrite]]:
        """By unit."""
        units: dict[str, list[PendingWrite]] = {}
        for row in self._db.rows("SELECT * FROM writes ORDER BY rowid"):
            path, session_id, kind, turn_id, edits, batch, mode, *texts, undo_id, unit = row[:11]
            *to_redo, head, moved_from, new_folder = row[11:]
            cause = Cause(session_id, kind, turn_id, edits.split(), batch, undo_id, head, None, moved_from, new_folder)
            texts = [self._blobs.get(_owner_of_write(path), text) if isinstance(text, str) else text for text in texts]
            units.setdefault(unit or path, []).append(PendingWrite._make((path, cause, mode, *texts, *to_redo)))
        return list(units.values())

    def forget(self, session_id: str) -> None:
        """For a deleted session. The store sweeps up its blobs."""
        self.trimmed.pop(session_id, None)
        with self._db.atomic():
            for path in self._db.column("SELECT path FROM writes WHERE session_id = ?", (session_id,)):
                self._blobs.release(_owner_of_write(path))
            for table in ("revisions", "skipped", "turns", "writes", "open_batches"):
                self._db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))

    def forget_under(self, session_id: str, folder: str) -> list[str]:
        """Returns the paths that it was about. Their blobs go with the session."""
        under = "WHERE session_id = ?1 AND (path = ?2 OR path > ?2 || '/' AND path < ?2 || '0')"
        with self._db.atomic():
            query = f"SELECT path FROM revisions {under} UNION SELECT path FROM skipped {under}"
            paths = self._db.column(query, (session_id, folder))
            for table in ("revisions", "skipped"):
                self._db.execute(f"DELETE FROM {table} {under}", (session_id, folder))
        return paths

    def _reopen_turn(self, session_id: str, turn_id: str) -> None:
        again = "ON CONFLICT (session_id, turn_id) DO UPDATE SET passed = NULL WHERE passed NOT NULL"
        self._db.execute(f"INSERT INTO turns VALUES (?, ?, NULL, NULL) {again}", (session_id, turn_id))

    def _select(self, condition: str, *values: str | int) -> list[Revision]:
        query = f"SELECT {', '.join(Revision._fields)} FROM revisions WHERE {condition} ORDER BY id"
        return [Revision._make((*row[:7], row[7].split(), *row[8:])) for row in self._db.rows(query, values)]

    def _hold(self, owner: str, before: bytes | None, after: bytes | None) -> list[str | None]:
        pairs = (before, None), (after, before)
        return [None if data is None else self._blobs.put_packed(owner, data, like) for data, like in pairs]

    def _enforce_caps(self) -> None:
        sizes: dict[str, int] = dict(self._db.rows("SELECT session_id, sum(size) FROM revisions GROUP BY 1"))
        total = sum(sizes.values())
        if total <= TOTAL_CAP and max(sizes.values()) <= SESSION_CAP:
            return
        with self._db.atomic():
            trimmed = set()
            only = None if total > TOTAL_CAP else max(sizes, key=sizes.__getitem__)
            for id, session_id, path, turn_id, size, deleted in self._db.rows(_FIRST_TO_GO, (only,)):
                if total > TOTAL_CAP or sizes[session_id] > SESSION_CAP:
                    self._drop(id, session_id, path, turn_id, deleted=deleted)
                    total -= size
                    sizes[session_id] -= size
                    trimmed.add(session_id)
            for session_id in trimmed:
                unused = self._db.column(
                    "SELECT hash FROM blob_owners WHERE owner = ?1"
                    " EXCEPT SELECT before FROM revisions WHERE session_id = ?2"
                    " EXCEPT SELECT after FROM revisions WHERE session_id = ?2",
                    (owner_of_changes(session_id), session_id),
                )
                self._blobs.release(owner_of_changes(session_id), unused)

    def _drop(self, id: int, session_id: str, path: str, turn_id: str | None, *, deleted: bool) -> None:
        """What the file held may live on under another name, where a revert must now leave it."""
        self._db.execute("DELETE FROM revisions WHERE id = ?", (id,))
        if turn_id:
            self.skip(session_id, [Skip(turn_id, path, _DROPPED)])
        moved = "session_id = ? AND turn_id = ? AND moved_from = ?"
        heirs = self._db.column(f"SELECT path FROM revisions WHERE {moved}", (session_id, turn_id, path))
        if heirs:
            doubt = "doubt = 'only-copy', moved_from = NULL"
            self._db.execute(f"UPDATE revisions SET {doubt} WHERE {moved}", (session_id, turn_id, path))
        elif deleted:
            heirs = self.cast_doubt(session_id, None)
        self.trimmed.setdefault(session_id, set()).update([path, *heirs])


def owner_of_changes(session_id: str) -> str:
    # Not the session itself: its forks would share the blobs, and `blob.get` would hand them out.
    return f"changes:{session_id}"


def _owner_of_write(path: str) -> str:
    return f"write:{path}"

"""The history of the files that sessions changed, within a cap on its size."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from agentls.store.blobs import Blobs
from agentls.store.database import Database

SESSION_CAP = 256 << 20
TOTAL_CAP = 1 << 30
"""Bytes of file content. Past either, the oldest revisions go."""
_CHECK_EVERY = 32
"""The caps are checked each time that this fraction of a session's cap has been written."""
_DROPPED = "its oldest changes were forgotten, to keep the store within its cap"

Kind = Literal["edit", "command", "keep", "revert", "restore"]


class Cause(NamedTuple):
    """What a revision says besides the file's content."""

    session_id: str
    kind: Kind
    turn_id: str | None = None
    edits: Sequence[str] = ()
    batch: int | None = None


class PendingWrite(NamedTuple):
    """A change to a file that has begun, and is not yet in the history."""

    path: str
    cause: Cause
    mode: int | None
    """The permissions of a file that is to be deleted."""
    before: bytes | None
    after: bytes | None


class Revision(NamedTuple):
    id: int
    path: str
    kind: Kind
    turn_id: str | None
    before: str | None
    after: str | None
    mode: int | None
    edits: list[str]


class Skip(NamedTuple):
    turn_id: str
    path: str
    reason: str


class Revisions:
    def __init__(self, db: Database, blobs: Blobs) -> None:
        self._db = db
        self._blobs = blobs
        self._unchecked = SESSION_CAP  # so that the first write checks what earlier daemons left

    def add(self, cause: Cause, path: str, before: bytes | None, after: bytes | None, mode: int | None = None) -> None:
        session_id, kind, turn_id, edits, batch = cause
        size = len(before or b"") + len(after or b"")
        with self._db.atomic():
            blobs = [None if data is None else self._blobs.put(_owner(session_id), data) for data in (before, after)]
            row = (session_id, path, kind, turn_id, *blobs, mode, " ".join(edits), batch, size)
            self._db.execute("INSERT INTO revisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._unchecked += size
        if self._unchecked >= SESSION_CAP // _CHECK_EVERY:
            self._unchecked = 0
            self._enforce_caps()

    def content(self, session_id: str, blob: str | None) -> bytes | None:
        return None if blob is None else self._blobs.get(_owner(session_id), blob)

    def of_file(self, session_id: str, path: str) -> list[Revision]:
        return self._select("session_id = ? AND path = ?", session_id, path)

    def get(self, session_id: str, id: int) -> Revision | None:
        return next(iter(self._select("session_id = ? AND id = ?", session_id, id)), None)

    def paths(self, session_id: str, turn_ids: Collection[str] | None) -> list[str]:
        rows = self._db.rows("SELECT DISTINCT path, turn_id FROM revisions WHERE session_id = ?", (session_id,))
        return sorted({path for path, turn_id in rows if turn_ids is None or turn_id in turn_ids})

    def rename(self, session_id: str, old: str, new: str) -> None:
        self._db.execute("UPDATE revisions SET path = ? WHERE session_id = ? AND path = ?", (new, session_id, old))

    def turns(self, session_id: str) -> list[str]:
        """Oldest first."""
        return self._db.column(
            "SELECT turn_id FROM revisions WHERE session_id = ? AND turn_id NOT NULL GROUP BY turn_id ORDER BY min(id)",
            (session_id,),
        )

    def last_batch(self, session_id: str) -> int:
        """The number of the latest revert that can still be undone, or 0."""
        return self._db.value("SELECT max(batch) FROM revisions WHERE session_id = ?", (session_id,)) or 0

    def of_batch(self, session_id: str, batch: int) -> list[Revision]:
        return self._select("session_id = ? AND batch = ?", session_id, batch)

    def leave_batch(self, id: int) -> None:
        self._db.execute("UPDATE revisions SET batch = NULL WHERE id = ?", (id,))

    def skip(self, session_id: str, turn_id: str, reasons: Iterable[tuple[str, str]]) -> None:
        with self._db.atomic():
            for reason in reasons:
                self._db.execute("INSERT OR IGNORE INTO skipped VALUES (?, ?, ?, ?)", (session_id, turn_id, *reason))

    def unskip(self, session_id: str, skip: Skip) -> None:
        query = "DELETE FROM skipped WHERE session_id = ? AND turn_id = ? AND path = ? AND reason = ?"
        self._db.execute(query, (session_id, *skip))

    def skipped(self, session_id: str) -> list[Skip]:
        rows = self._db.rows("SELECT turn_id, path, reason FROM skipped WHERE session_id = ?", (session_id,))
        return [Skip(*row) for row in rows]

    def begin(self, writes: Iterable[PendingWrite]) -> None:
        with self._db.atomic():
            for path, (session_id, kind, turn_id, edits, batch), *content in writes:
                row = (path, session_id, kind, turn_id, " ".join(edits), batch, *content)
                self._db.execute("INSERT OR REPLACE INTO writes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def end(self, write: PendingWrite) -> None:
        self._db.execute("DELETE FROM writes WHERE path = ?", (write.path,))

    def pending(self) -> list[PendingWrite]:
        return [
            PendingWrite(path, Cause(session_id, kind, turn_id, edits.split(), batch), *content)
            for path, session_id, kind, turn_id, edits, batch, *content in self._db.rows("SELECT * FROM writes")
        ]

    def forget(self, session_id: str) -> None:
        with self._db.atomic():
            for table in ("revisions", "skipped", "writes"):
                self._db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
            self._blobs.release(_owner(session_id))

    def _select(self, condition: str, *values: str | int) -> list[Revision]:
        query = f"SELECT {', '.join(Revision._fields)} FROM revisions WHERE {condition} ORDER BY id"
        return [Revision._make((*fields, edits.split())) for *fields, edits in self._db.rows(query, values)]

    def _enforce_caps(self) -> None:
        sizes: dict[str, int] = dict(self._db.rows("SELECT session_id, sum(size) FROM revisions GROUP BY 1"))
        total = sum(sizes.values())
        if total <= TOTAL_CAP and max(sizes.values()) <= SESSION_CAP:
            return
        with self._db.atomic():
            trimmed = set()
            rows = self._db.rows("SELECT id, session_id, path, turn_id, size FROM revisions ORDER BY id")
            for id, session_id, path, turn_id, size in rows:
                if total > TOTAL_CAP or sizes[session_id] > SESSION_CAP:
                    self._db.execute("DELETE FROM revisions WHERE id = ?", (id,))
                    if turn_id:
                        self.skip(session_id, turn_id, [(path, _DROPPED)])
                    total -= size
                    sizes[session_id] -= size
                    trimmed.add(session_id)
            for session_id in trimmed:
                unused = self._db.column(
                    "SELECT hash FROM blob_owners WHERE owner = ?1"
                    " EXCEPT SELECT before FROM revisions WHERE session_id = ?2"
                    " EXCEPT SELECT after FROM revisions WHERE session_id = ?2",
                    (_owner(session_id), session_id),
                )
                self._blobs.release(_owner(session_id), unused)


def _owner(session_id: str) -> str:
    # Not the session itself: its forks would share the blobs, and `blob.get` would hand them out.
    return f"changes:{session_id}"

"""Changes to files that have begun, and are not yet in the history."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agentls.store.changes import Kind
from agentls.store.database import Database


class Cause(NamedTuple):
    """What a revision says besides the file's content."""

    session_id: str
    kind: Kind
    turn_id: str | None = None
    edits: Sequence[str] = ()
    batch: int | None = None


class PendingWrite(NamedTuple):
    path: str
    cause: Cause
    mode: int | None
    """The permissions of a file that is to be deleted."""
    before: bytes | None
    after: bytes | None


class Writes:
    def __init__(self, db: Database) -> None:
        self._db = db

    def begin(self, writes: Iterable[PendingWrite]) -> None:
        with self._db.atomic():
            for path, (session_id, kind, turn_id, edits, batch), *content in writes:
                self._db.execute(
                    "INSERT OR REPLACE INTO writes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (path, session_id, kind, turn_id, " ".join(edits), batch, *content),
                )

    def end(self, path: str) -> None:
        self._db.execute("DELETE FROM writes WHERE path = ?", (path,))

    def forget(self, session_id: str) -> None:
        self._db.execute("DELETE FROM writes WHERE session_id = ?", (session_id,))

    def pending(self) -> list[PendingWrite]:
        return [
            PendingWrite(path, Cause(session_id, kind, turn_id, edits.split(), batch), *content)
            for path, session_id, kind, turn_id, edits, batch, *content in self._db.rows("SELECT * FROM writes")
        ]

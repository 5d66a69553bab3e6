"""Content stored once by its hash, for as long as some owner refers to it. A session's id is such an owner."""

import hashlib

from agentls.store.database import Database


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Blobs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, owner: str, data: bytes) -> str:
        key = digest(data)
        with self._db.atomic():
            self._db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (key, data))
            self._db.execute("INSERT OR IGNORE INTO blob_owners VALUES (?, ?)", (owner, key))
        return key

    def get(self, owner: str, key: str) -> bytes | None:
        query = "SELECT data FROM blobs JOIN blob_owners USING (hash) WHERE owner = ? AND hash = ?"
        data: bytes | None = self._db.value(query, (owner, key))
        return data

    def share(self, owner: str, other: str) -> None:
        query = "INSERT OR IGNORE INTO blob_owners SELECT ?, hash FROM blob_owners WHERE owner = ?"
        self._db.execute(query, (other, owner))

    def release(self, owner: str, keys: list[str] | None = None) -> None:
        """Gives up the owner's hold on these blobs, or on all, and frees those that nobody else holds."""
        with self._db.atomic():
            if keys is None:
                keys = self._db.column("SELECT hash FROM blob_owners WHERE owner = ?", (owner,))
            for key in keys:
                self._db.execute("DELETE FROM blob_owners WHERE owner = ? AND hash = ?", (owner, key))
                if not self._db.value("SELECT 1 FROM blob_owners WHERE hash = ? LIMIT 1", (key,)):
                    self._db.execute("DELETE FROM blobs WHERE hash = ?", (key,))

"""Removes what deleted sessions and rewound turns stored, a little at a time, and gives the space back to the disk."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from agentls.pacing import slice_is_over
from agentls.store.blobs import Blobs
from agentls.store.changes import owner_of_changes
from agentls.store.database import Database
from agentls.store.messages import END
from agentls_protocol.errors import AgentlsError

log = logging.getLogger(__name__)

_TABLES = ("events", "inputs", "artifacts")
"""Those that grow with a session, besides its messages and their parts."""
_ROWS = 20
"""Of one table, or blobs, between two looks at the clock."""
_BYTES = 1 << 20
"""Of blobs, likewise."""
_SEARCH_PAGES = 64
_RETRY_SECONDS = 60


class Sweeper:
    def __init__(self, db: Database, blobs: Blobs) -> None:
        self._db = db
        self._blobs = blobs
        self._lock = anyio.Lock(fast_acquire=True)
        self._next_try = 0.0
        self._steps = 0
        """Those that have not been tidied up after."""
        self._spared: set[str] = set()
        self._held: dict[str, list[tuple[str, str]]] = {}
        self._messages = 0
        """How many have left the search index since it was last rebuilt."""

    def add(self, session_id: str) -> None:
        self._db.execute("DELETE FROM rewound WHERE session_id = ?", (session_id,))
        self._db.execute("INSERT OR IGNORE INTO deleted VALUES (?)", (session_id,))

    @contextmanager
    def sparing(self, session_id: str) -> Iterator[None]:
        self._spared.add(session_id)
        try:
            yield
        finally:
            self._spared.remove(session_id)

    def is_due(self) -> bool:
        """Whether there is work left by a crash, a cancelled request or a cap."""
        with suppress(AgentlsError):
            if not self._lock.locked() and time.monotonic() >= self._next_try:
                return bool(self._steps or self._next() or self._db.has_slack())
        return False

    async def run(self) -> None:
        """Never fails: the sessions are gone for their users already."""
        try:
            async with self._lock:
                while removal := self._next():
                    self._step(removal)
                    await self._db.pause()
                if steps := self._steps:
                    await self._blobs.drop_bases()
                    await self._merge_search()
                    self._steps -= steps
                await self._db.shrink()
        except AgentlsError as error:
            self._next_try = time.monotonic() + _RETRY_SECONDS
            log.warning("Cannot free the store's unused space: %s", error)

    def _next(self) -> Iterator[None] | None:
        for session_id in self._db.column("SELECT session_id FROM deleted"):
            if session_id not in self._spared:
                return self._remove_session(session_id)
        return next((self._remove_rewound(*row) for row in self._db.rows("SELECT * FROM rewound LIMIT 1")), None)

    def _step(self, removal: Iterator[None]) -> None:
        """A removal yields wherever it may stop. A new one finds what is left."""
        self._steps += 1
        with self._db.wiping_only_what_stays(), self._db.atomic():
            for _ in removal:
                if slice_is_over():
                    break

    def _remove_session(self, session_id: str) -> Iterator[None]:
        yield from self._remove_messages(session_id, 0, END)
        for table in _TABLES:
            yield from self._remove_rows(table, "session_id = ?", session_id)
        while self._release_some(session_id):
            yield
        self._db.execute("DELETE FROM deleted WHERE session_id = ?", (session_id,))

    def _remove_rewound(self, session_id: str, first: int, last: int) -> Iterator[None]:
        yield from self._remove_messages(session_id, first, last)
        self._db.execute("DELETE FROM rewound WHERE session_id = ? AND last = ?", (session_id, last))

    def _remove_messages(self, *span: str | int) -> Iterator[None]:
        query = f"SELECT key FROM messages WHERE session_id = ? AND seq BETWEEN ? AND ? LIMIT {_ROWS}"
        while rows := self._db.rows(query, span):
            for key in rows:  # one by one, as the index reads a message's every word to forget it
                self._messages += self._db.execute("DELETE FROM search WHERE rowid = ?", key).rowcount
                self._db.execute("DELETE FROM messages WHERE key = ?", key)
                yield
        yield from self._remove_rows("parts", "session_id = ? AND message_seq BETWEEN ? AND ?", *span)

    def _remove_rows(self, table: str, condition: str, *values: str | int) -> Iterator[None]:
        some = f"SELECT rowid FROM {table} WHERE {condition} LIMIT {_ROWS}"
        while self._db.execute(f"DELETE FROM {table} WHERE rowid IN ({some})", values).rowcount == _ROWS:
            yield

    def _release_some(self, session_id: str) -> bool:
        """Whether more may be left."""
        # Oldest first: to shrink the file, SQLite looks for its last page, starting among those that were freed last.
        query = "SELECT owner, hash FROM blob_owners LEFT JOIN blobs USING (hash) WHERE owner IN (?, ?)"
        owners = session_id, owner_of_changes(session_id)
        held = self._held.pop(session_id, None) or self._db.rows(f"{query} ORDER BY blobs.rowid DESC", owners)
        freed = 0
        for _ in range(min(_ROWS, len(held))):
            if freed <= _BYTES:
                owner, key = held.pop()
                freed += self._blobs.release(owner, [key])
        if held:
            self._held[session_id] = held
        return bool(self._db.value(f"{query} LIMIT 1", owners))

    async def _merge_search(self) -> None:
        """The index keeps a deleted message's words until it is rewritten, which is worth it once they are many."""
        if self._messages * 10 <= self._db.value("SELECT count(*) FROM messages"):
            return
        pages = -_SEARCH_PAGES  # a negative number starts a merge of everything
        while True:
            before = self._db.value("SELECT total_changes()")
            self._db.execute("INSERT INTO search (search, rank) VALUES ('merge', ?)", (pages,))
            if self._db.value("SELECT total_changes()") - before < 2:
                self._messages = 0
                return
            pages = _SEARCH_PAGES
            await self._db.pause()

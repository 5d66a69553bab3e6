"""The one connection to the store. It is used from the event loop's thread only, and never across an `await`."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anyio.to_thread
import sqlite_utils

from agentls.store.migrations import migrate
from agentls_protocol.errors import AgentlsError


class Database:
    def __init__(self, path: Path | None) -> None:
        """Opens and migrates the store; with no path, one in memory."""
        self._path = path
        with self._explained():
            if path:
                path.touch(0o600)  # SQLite gives the WAL the same mode
            self._db = sqlite_utils.Database(sqlite3.connect(path or ":memory:"), execute_plugins=False)
            try:
                migrate(self._db, path)
            except BaseException:
                self._db.close()
                raise
            # Commits survive a killed process as they are. `sync` is for those that must survive a power cut.
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute("PRAGMA journal_size_limit = 8388608")

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        try:
            return self._db.execute(sql, parameters)
        except sqlite3.Error:
            with self._explained():
                raise

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self._explained():  # damage may show only at a later row
            return self.execute(sql, parameters).fetchall()

    def column(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    @contextmanager
    def atomic(self) -> Iterator[None]:
        with self._explained(), self._db.atomic():
            yield

    async def sync(self) -> None:
        """Returns once all that is committed is on the disk itself. The wait happens off the event loop."""
        if self._path:
            with self._explained():
                await anyio.to_thread.run_sync(_flush, f"{self._path}-wal")

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise AgentlsError(
                    "store.damaged",
                    f"The store {self._path} is damaged ({error}), and was left as it is. "
                    "Restore it from a backup, or move it aside to start afresh.",
                ) from error
            raise AgentlsError(
                "store.failed",
                f"The store {self._path} cannot be used: {error}. Check the disk's free space and permissions.",
            ) from error


def _flush(wal: str) -> None:
    # Closing a second descriptor drops a process's locks on that file, but SQLite holds none on the WAL.
    descriptor = os.open(wal, os.O_RDWR)
    try:
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
            fcntl.fcntl(descriptor, full_sync)
        else:
            os.fdatasync(descriptor)
    finally:
        os.close(descriptor)

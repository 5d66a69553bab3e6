"""The one connection that writes. It is used from the event loop's thread only, and never across an `await`."""

import os
import re
import sqlite3
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio
import anyio.to_thread
from pydantic import BaseModel, ValidationError

from agentls import pacing
from agentls.errors import out_of_descriptors
from agentls.platform.filesystem import sync_data
from agentls.store import schema
from agentls_protocol.errors import AgentlsError

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

_MAX_REMEMBERED = 8
"""Results for each table: a step asks for the same few again and again."""
_WAL_BYTES = 4 << 20
_MAX_WAL_PAGES = 4000
"""16 MB. Should writes outrun `checkpoint`, a commit then does its work."""
_MANY_ROWS = 400
_SLACK_PAGES = 1024
"""Free pages that may stay in the file, as they will soon be used again."""
_PAGES_AT_ONCE = 128
_MIN_SHRINK = 32
"""Fewer free pages are not worth a wait for the disk."""
_DAMAGE = re.compile(r"SQLITE_(CORRUPT|NOTADB)|\w* (Could not decode|malformed JSON)")


class Database:
    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        """Opens and migrates the store; with no path, one in memory."""
        self._remembered: dict[str, dict[Any, Any]] = {}
        self._checkpointing = anyio.Lock(fast_acquire=True)
        self._growers = 0
        self._changes = -1
        """How many rows had been written at the last `rest`."""
        self._path = path = path and path.resolve()  # as SQLite does, which puts the WAL beside the file itself
        self._read_only = read_only
        with self._explained():
            if path and read_only:
                self._connection = sqlite3.connect(
                    f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None, check_same_thread=False
                )
                self._connection.execute("BEGIN")
                self._connection.execute("PRAGMA schema_version").fetchall()  # the first read fixes the snapshot
                return
            if path:
                self._prepare(path)
            self._connection = sqlite3.connect(path or ":memory:", isolation_level=None)
            try:
                if not self._is_current():
                    from agentls.store.migrations import migrate  # sqlite-utils would add 3 MB to every daemon

                    migrate(self._connection, path)
            except BaseException:
                self._connection.close()
                raise
            # Commits survive a killed process as they are. `sync` is for those that must survive a power cut.
            self._connection.execute("PRAGMA synchronous = NORMAL")
            self._connection.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
            self._connection.execute(f"PRAGMA wal_autocheckpoint = {_MAX_WAL_PAGES}")

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> sqlite3.Cursor:
        """For all that writes."""
        self._remembered.pop(_table_written_by(sql), None)
        try:
            return self._connection.execute(sql, parameters)
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:  # damage may show only at a later row
            raise self._failure(error) from error

    def remembered(self, table: str, read: Callable[..., T], *arguments: Hashable) -> T:
        """Reads from that table only if it was written since. The result is shared, so nobody may alter it."""
        if self._connection.in_transaction:  # it may yet be rolled back
            return read(*arguments)
        known = self._remembered.setdefault(table, {})
        if (key := (read, *arguments)) not in known:
            if len(known) >= _MAX_REMEMBERED:
                known.clear()
            known[key] = read(*arguments)
        return cast(T, known[key])

    @property
    def version(self) -> int:
        """It changes with every write."""
        return self._connection.total_changes

    def column(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    def parsed(self, kind: type[M], sql: str, parameters: Sequence[Any] = ()) -> list[M]:
        return [self.parse(kind, stored) for stored in self.column(sql, parameters)]

    def first(self, kind: type[M], sql: str, parameters: Sequence[Any] = ()) -> M | None:
        stored = self.value(sql, parameters)
        return None if stored is None else self.parse(kind, stored)

    def parse(self, kind: type[M], stored: str) -> M:
        try:
            return kind.model_validate_json(stored)
        except ValidationError as error:
            raise self.damaged(f"a {kind.__name__} in it cannot be read") from error

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """A transaction; inside one, a savepoint."""
        connection = self._connection
        nested = connection.in_transaction
        try:
            connection.execute("SAVEPOINT inner_block" if nested else "BEGIN")
            try:
                yield
                connection.execute("RELEASE inner_block" if nested else "COMMIT")
            except BaseException:
                if connection.in_transaction:  # some errors roll it all back by themselves
                    for undo in ("ROLLBACK TO inner_block", "RELEASE inner_block") if nested else ("ROLLBACK",):
                        connection.execute(undo)
                raise
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error

    async def sync(self) -> None:
        """Returns once all that is committed is on the disk itself. The wait happens off the event loop."""
        if self._path:
            with self._explained():
                await anyio.to_thread.run_sync(_flush, f"{self._path}-wal")

    async def checkpoint(self, longer_than: int = _WAL_BYTES) -> None:
        """Moves a long WAL into the store, off the event loop. Left to SQLite, a commit would wait for the disk."""
        with suppress(sqlite3.Error, OSError):  # a later one makes up for it
            if self._path and _size(Path(f"{self._path}-wal")) > longer_than:
                async with self._checkpointing:
                    await anyio.to_thread.run_sync(_checkpoint, self._path)

    async def rest(self) -> None:
        """For now and then. If nothing was written since the last time, a long WAL also gives up its space."""
        earlier, self._changes = self._changes, self._connection.total_changes
        await (self._empty_wal(_WAL_BYTES // 4) if earlier == self._changes else self.checkpoint())

    async def pause(self) -> None:
        """Between the transactions of long work."""
        await pacing.pause()
        await self.checkpoint()

    def has_slack(self) -> bool:
        return self._free_pages() > _SLACK_PAGES

    async def shrink(self) -> None:
        """Gives the file's free pages back to the disk."""
        if (pages := self._free_pages()) < _MIN_SHRINK:
            return
        for _ in range(0, pages, _PAGES_AT_ONCE):
            with self._explained():  # `execute` would stop after the first page
                self._connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_AT_ONCE})")
            await self.pause()
        await self._empty_wal(0)

    async def read_aside(self, work: Callable[["Database"], T]) -> T:
        """Runs long reading in a thread, on the store as it is now: a later request cannot overtake it."""
        if not self._path:
            return work(self)
        version = self.version
        with self.letting_wal_grow():  # it must, while a snapshot is open
            with closing(Database(self._path, read_only=True)) as snapshot:
                result = await anyio.to_thread.run_sync(work, snapshot)
            if self.version > version + _MANY_ROWS:
                await self.checkpoint()
            return result

    @contextmanager
    def letting_wal_grow(self) -> Iterator[None]:
        """No commit stops to empty a long WAL meanwhile, so that `checkpoint` can, off the event loop."""
        self.value("PRAGMA wal_autocheckpoint = 0")
        self._growers += 1
        try:
            yield
        finally:
            self._growers -= 1
            if not self._growers:
                self.value(f"PRAGMA wal_autocheckpoint = {_MAX_WAL_PAGES}")

    def faults(self) -> list[str]:
        """What SQLite finds wrong with the file. It reads all of it."""
        try:
            return [line for (line,) in self._connection.execute("PRAGMA integrity_check") if line != "ok"]
        except sqlite3.DatabaseError as error:  # the damage stopped the check itself
            return [str(error)]

    @contextmanager
    def wiping_only_what_stays(self) -> Iterator[None]:
        """Some builds of SQLite overwrite each page that is freed, which is wasted on those that are to be cut off."""
        wiping = self.value("PRAGMA secure_delete")
        if self._free_pages() >= _MIN_SHRINK:
            self.value("PRAGMA secure_delete = FAST")
        try:
            yield
        finally:
            self.value(f"PRAGMA secure_delete = {('OFF', 'ON', 'FAST')[wiping]}")

    def close(self) -> None:
        if not self._read_only:
            with suppress(sqlite3.Error):  # closing does this too, but not for a store that was moved meanwhile
                self._connection.execute("PRAGMA busy_timeout = 0")
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self._connection.close()

    def _is_current(self) -> bool:
        def column(sql: str) -> list[Any]:
            return [row[0] for row in self._connection.execute(sql)]

        return (
            column("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'") == [1]
            and set(column("SELECT name FROM _sqlite_migrations")) == set(schema.NAMES)
            and column("PRAGMA journal_mode") + column("PRAGMA auto_vacuum") == ["wal", 2]
        )

    def _free_pages(self) -> int:
        return int(self.value("PRAGMA auto_vacuum") and self.value("PRAGMA freelist_count"))

    async def _empty_wal(self, longer_than: int) -> None:
        if not self._path or _size(Path(f"{self._path}-wal")) <= longer_than:
            return
        changes = self._connection.total_changes
        await self.checkpoint(0)
        if changes == self._connection.total_changes and not self._checkpointing.locked():  # nothing is left to copy
            with suppress(sqlite3.Error):
                self._connection.execute("PRAGMA busy_timeout = 0")  # for a reader, such as a backup
                try:
                    self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                finally:
                    self._connection.execute("PRAGMA busy_timeout = 5000")

    def _prepare(self, path: Path) -> None:
        if not _size(path) and _size(Path(f"{path}-wal")):  # SQLite would delete the WAL
            raise self.damaged("its `-wal` file has data, but the store itself is empty or gone")
        # SQLite would open a file that it cannot write as read-only. It gives the WAL the same mode.
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error | OSError) -> AgentlsError:
        if _DAMAGE.match(f"{getattr(error, 'sqlite_errorname', '')} {error}"):
            return self.damaged(str(error).partition(" with text")[0])
        reason = error.strerror if isinstance(error, OSError) else error
        message = f"The store {self._path} cannot be used: {reason}. Check the disk's free space and permissions."
        return out_of_descriptors(error) or AgentlsError("store.failed", message)

    def damaged(self, how: str) -> AgentlsError:
        return AgentlsError(
            "store.damaged",
            f"The store {self._path} is damaged ({how}), and was left as it is. Stop the daemon, and move the store "
            "aside with its `-wal` and `-shm` files. Then put a backup in its place, or start afresh.",
        )


@lru_cache(maxsize=256)
def _table_written_by(sql: str) -> str:
    return found[1] if (found := re.match(r"(?:INSERT[ A-Z]* INTO|UPDATE|DELETE FROM) (\w+)", sql)) else ""


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _checkpoint(path: Path) -> None:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)")


def _flush(wal: str) -> None:
    # Closing a second descriptor drops a process's locks on that file, but SQLite holds none on the WAL.
    with open(wal, "rb+", buffering=0) as file:
        sync_data(file.fileno())

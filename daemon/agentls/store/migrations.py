"""Brings a store up to the newest format."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import sqlite_utils

from agentls.platform.filesystem import sync_path
from agentls.store import schema
from agentls_protocol.errors import AgentlsError

migrations = sqlite_utils.Migrations("agentls")


def migrate(connection: sqlite3.Connection, path: Path | None) -> None:
    db = sqlite_utils.Database(connection, execute_plugins=False)
    if not db.execute("PRAGMA page_count").fetchone()[0]:
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    applied = [migration.name for migration in migrations.applied(db)]
    known = {migration.name for migration in migrations.pending(sqlite_utils.Database(memory=True))}
    if not known.issuperset(applied):
        raise AgentlsError(
            "store.newer",
            f"The store {path} was written by a newer agentls, and was left as it is. Upgrade agentls to open it.",
        )
    if path and applied and known.difference(applied):
        target = path.with_name(f"{path.name}.after-{applied[-1]}.bak")
        target.touch(0o600)
        with closing(sqlite3.connect(target)) as backup:
            db.conn.backup(backup)
    db.execute("PRAGMA journal_mode = WAL")
    migrations.apply(db)
    if path and not applied:
        sync_path(path)
    if not db.execute("PRAGMA auto_vacuum").fetchone()[0]:
        # Only a rewrite lets an older store shrink from now on. With no room for one, the next start tries again.
        with suppress(sqlite3.DatabaseError):
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.execute("VACUUM")
        with suppress(sqlite3.DatabaseError):
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _add(name: str) -> None:
    @migrations(name=name)
    def run_script(db: sqlite_utils.Database) -> None:
        for statement in (Path(__file__).parent / "schema" / f"{name}.sql").read_text().split(";\n"):
            db.execute(statement)


for _name in schema.NAMES:
    _add(_name)

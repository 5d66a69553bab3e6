"""The store's formats, oldest first. Once released, a migration never changes: add another."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlite_utils

from agentls_protocol.errors import AgentlsError

migrations = sqlite_utils.Migrations("agentls")


def migrate(db: sqlite_utils.Database, path: Path | None) -> None:
    applied = [migration.name for migration in migrations.applied(db)]
    known = {migration.name for migration in migrations.pending(sqlite_utils.Database(memory=True))}
    if not known.issuperset(applied):
        raise AgentlsError(
            "store.newer",
            f"The store {path} was written by a newer agentls, and was left as it is. Upgrade agentls to open it.",
        )
    if path and applied and known.difference(applied):
        _back_up(db, path.with_name(f"{path.name}.after-{applied[-1]}.bak"))
    db.execute("PRAGMA journal_mode = WAL")
    migrations.apply(db)


def _back_up(db: sqlite_utils.Database, target: Path) -> None:
    target.touch(0o600)
    with closing(sqlite3.connect(target)) as backup:
        db.conn.backup(backup)


def _script(db: sqlite_utils.Database, name: str) -> None:
    for statement in (Path(__file__).parent / "schema" / f"{name}.sql").read_text().split(";\n"):
        db.execute(statement)


@migrations()
def sessions(db: sqlite_utils.Database) -> None:
    _script(db, "sessions")


@migrations()
def changes(db: sqlite_utils.Database) -> None:
    _script(db, "changes")


@migrations()
def writes(db: sqlite_utils.Database) -> None:
    _script(db, "writes")


@migrations()
def orphans(db: sqlite_utils.Database) -> None:
    _script(db, "orphans")

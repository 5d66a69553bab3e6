"""Checks the store's file, and the projections against a replay of the log, and the review's rows."""

import sqlite3
from contextlib import closing
from typing import Any

from pydantic_core import from_json

from agentls.store.blobs import Blobs
from agentls.store.database import Database
from agentls.store.log import Log
from agentls.store.projections import INDEXED_LENGTH, Projector
from agentls.store.store import PROJECTIONS, Store
from agentls_protocol.errors import AgentlsError

_SESSIONS = "(SELECT session_id FROM sessions UNION ALL SELECT session_id FROM deleted)"
_FAULTS = {
    **{
        f"`{table}` has rows for it, but there is no such session": f"SELECT DISTINCT session_id FROM {table}"
        f" WHERE session_id NOT IN {_SESSIONS}"
        for table in ("events", *PROJECTIONS[1:], "rewound", "revisions", "skipped", "turns", "writes")
    },
    "it holds blobs, but there is no such session": "SELECT DISTINCT owner FROM blob_owners"
    f" WHERE replace(owner, 'changes:', '') NOT IN {_SESSIONS} AND owner NOT IN (SELECT 'write:' || path FROM writes)",
    "a blob that it holds is gone": "SELECT DISTINCT owner FROM blob_owners WHERE hash NOT IN (SELECT hash FROM blobs)",
    "nothing holds this blob": "SELECT hash FROM blobs WHERE hash NOT IN (SELECT hash FROM blob_owners)"
    " AND hash NOT IN (SELECT base FROM packed WHERE base NOT NULL)",
    "this packed blob is gone": "SELECT hash FROM packed WHERE hash NOT IN (SELECT hash FROM blobs)",
    "the text of a change under review is gone": "SELECT DISTINCT session_id FROM (SELECT session_id, before AS blob"
    " FROM revisions UNION ALL SELECT session_id, after FROM revisions) WHERE blob NOT NULL AND NOT EXISTS"
    " (SELECT 1 FROM blob_owners WHERE owner = 'changes:' || session_id AND hash = blob)",
}
"""Each with the query that finds those which have it."""


async def verify(store: Store) -> list[str]:
    return await store.db.read_aside(_problems)


def _problems(db: Database) -> list[str]:
    if faults := db.faults():
        return [f"The file is damaged: {fault}" for fault in faults]
    problems = [f"{subject}: {fault}" for fault, query in _FAULTS.items() for subject in db.column(query)]
    for key in db.column("SELECT hash FROM packed"):
        if not Blobs(db).is_sound(key):
            problems.append(f"{key}: this blob does not unpack to what was stored")
    sessions = "SELECT session_id FROM events UNION SELECT session_id FROM sessions EXCEPT SELECT * FROM deleted"
    with closing(Database(None)) as replayed:
        return problems + [f"{key}: {problem}" for key in db.column(sessions) for problem in _check(db, replayed, key)]


def _check(db: Database, replayed: Database, session_id: str) -> list[str]:
    last = Log(db).last_seq(session_id)
    if db.value("SELECT count(*) FROM events WHERE session_id = ?", (session_id,)) != last:
        return ["the log has a gap"]
    replayed.execute("BEGIN")
    try:
        query = "SELECT seq, time, type, data FROM events WHERE session_id = ? ORDER BY seq"
        for seq, time, event_type, data in db.execute(query, (session_id,)):
            Projector(replayed, session_id).apply(seq, time, event_type, from_json(data))
        stored, expected = _contents(db, session_id), _contents(replayed, session_id)
    except (AgentlsError, sqlite3.Error, ValueError, LookupError, TypeError) as error:
        return [f"the log cannot be replayed: {error}"]
    finally:
        replayed.execute("ROLLBACK")
    return [f"`{table}` differs from a replay of the log" for table in stored if stored[table] != expected[table]]


def _contents(db: Database, session_id: str) -> dict[str, list[Any]]:
    contents = {}
    for table in PROJECTIONS:
        # A row's number depends on what other sessions did meanwhile; only the order that it gives counts.
        columns = db.column("SELECT name FROM pragma_table_info(?) WHERE NOT (pk AND type = 'INTEGER')", (table,))
        source, order = (f"live_{table}", "key") if table in ("messages", "parts") else (table, "rowid")
        query = f"SELECT {', '.join(columns)} FROM {source} WHERE session_id = ? ORDER BY {order}"
        contents[table] = db.rows(query, (session_id,))
    query = "SELECT text FROM live_messages JOIN search ON key = search.rowid WHERE session_id = ? ORDER BY seq"
    # 0.1.0 indexed a long prompt whole.
    contents["search"] = [text[:INDEXED_LENGTH] for text in db.column(query, (session_id,))]
    return contents

"""What each event does to the tables that are read. It may depend on nothing but the session's own events."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from agentls.store.database import Database
from agentls_protocol import _json

Data = dict[str, Any]

PART = "session_id = ?1 AND message_seq = (SELECT seq FROM messages WHERE session_id = ?1 AND id = ?2) AND id = ?3"
"""Finds a part by the ids of its session, its message and itself."""
INDEXED_LENGTH = 250_000
"""Of a prompt. To index megabytes in one commit, or to forget them, would hold up every client."""
_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cacheRead": 0, "cacheWrite": 0}
_TOOL_EVENTS = {
    "tool.called": {"status": "pending"},
    "tool.started": {"status": "running"},
    "tool.delegated": {},
    "tool.completed": {"status": "completed"},
    "tool.failed": {"status": "failed"},
}
"""Each lays its own fields, and these, over the call's part."""
_SEARCHED_TOOLS = ("shell", "cell", "edit", "write", "apply_patch")
_SEARCHED_LENGTH = 10_000
"""Of each argument. `schema/call_search.sql` indexes older calls in the same way."""
_SEARCHED_PARTS = (
    "SELECT data FROM parts"
    f" WHERE (json_extract(data, '$.type') = 'text' OR json_extract(data, '$.name') IN {_SEARCHED_TOOLS})"
)


def _encode(data: Any) -> str:
    return _json.dumps(data).decode()


def _pick(data: Data, *keys: str) -> Data:
    return {key: data[key] for key in keys if key in data}


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.partition("\0")[0]  # as SQL reads it
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _add_usage(totals: Data, usage: Data) -> None:
    totals["tokens"] = {kind: count + usage["tokens"][kind] for kind, count in totals["tokens"].items()}
    if "cost" in usage:
        totals["cost"] = round((totals.get("cost") or 0) + usage["cost"], 12)


class Projector:
    """Applies the events of one commit. The method for the type `a.b` is `on_a_b`; a type may have none."""

    def __init__(self, db: Database, session_id: str) -> None:
        self._db = db
        self._id = session_id
        self._seq = self._time = 0
        self._parts: dict[tuple[str, str], tuple[int, Data]] = {}
        """Those that it has started, with their keys, as the next events are often about them."""

    def apply(self, seq: int, time: int, event_type: str, data: Data) -> None:
        self._seq, self._time = seq, time
        if event_type in _TOOL_EVENTS:
            fields = {key: value for key, value in data.items() if key not in ("messageId", "partId")}
            self._update_part(data["messageId"], data["partId"], fields | _TOOL_EVENTS[event_type])
        elif project := getattr(self, f"on_{event_type.replace('.', '_')}", None):
            project(data)

    def on_session_created(self, data: Data) -> None:
        session = {"id": self._id, **data, "status": "idle", "tokens": _NO_TOKENS, "cost": None, "contextTokens": 0}
        session |= {"todos": [], "created": self._time, "updated": self._time}
        row = (data["workspace"], data.get("parentId"), self._time, _encode(session))
        self._run("INSERT INTO sessions VALUES (?, ?, ?, 0, ?, ?, NULL)", *row)

    def on_session_updated(self, data: Data) -> None:
        self._update_session(data)
        if "workspace" in data:
            self._run("UPDATE sessions SET workspace = ?2 WHERE session_id = ?1", data["workspace"])

    on_todos_updated = on_jobs_updated = on_session_updated

    def on_worktree_discarded(self, data: Data) -> None:
        self._update_session(data, without="worktree")

    def on_plan_updated(self, data: Data) -> None:
        self._update_session(data if data["plan"] else {}, without="plan")

    def on_retry_updated(self, data: Data) -> None:
        self._update_session(data if data["retry"] else {}, without="retry")

    def on_session_rewound(self, data: Data) -> None:
        """The messages are only hidden, as they may be many. The sweeper removes them."""
        seq = self._message_seq(data["messageId"])
        gone = "EXISTS (SELECT 1 FROM live_messages WHERE session_id = ?1 AND id = inputs.id AND seq >= ?2)"
        self._run(f"UPDATE inputs SET status = 'rewound' WHERE session_id = ?1 AND {gone}", seq)
        self._run("INSERT INTO rewound VALUES (?, ?, ?)", seq, self._seq)
        self._update_session({"todos": data["todos"], "contextTokens": 0})

    def on_input_admitted(self, data: Data) -> None:
        row = (data["input"]["id"], self._seq, data.get("digest"), _encode(data["input"]))
        self._run("INSERT INTO inputs VALUES (?, ?, ?, 'waiting', ?, ?, NULL)", *row)

    def on_input_withdrawn(self, data: Data) -> None:
        # A built-in command leaves the inbox because it was carried out, so it has a turn to wait for.
        status = "CASE json_extract(data, '$.kind') WHEN 'command' THEN 'promoted' ELSE 'withdrawn' END"
        self._run(
            f"UPDATE inputs SET status = {status}, result = 'null' WHERE session_id = ? AND id = ?", data["inputId"]
        )

    def on_input_held(self, data: Data) -> None:
        marked = "json_set(data, '$.held', json('true'))" if data["held"] else "json_remove(data, '$.held')"
        for input_id in data["inputIds"]:
            self._run(f"UPDATE inputs SET data = {marked} WHERE session_id = ? AND id = ?", input_id)

    def on_input_promoted(self, data: Data) -> None:
        self._run("UPDATE inputs SET status = 'promoted' WHERE session_id = ? AND id = ?", data["message"]["id"])
        # A fork may be sent a prompt with the id of one that it took over, and that a rewind has only just hidden.
        hidden = self._run("SELECT key FROM messages WHERE session_id = ? AND id = ?", data["message"]["id"])
        for key in hidden.fetchall():
            self._db.execute("DELETE FROM search WHERE rowid = ?", key)
            self._db.execute("DELETE FROM messages WHERE key = ?", key)
        self._add_message(data["message"])

    on_compaction_started = on_input_promoted

    def on_message_copied(self, data: Data) -> None:
        self._add_message(data["message"])

    def on_note_added(self, data: Data) -> None:
        self._add_message({**data, "type": "note"})

    def on_run_started(self, data: Data) -> None:
        self._run("UPDATE sessions SET running = 1 WHERE session_id = ?")
        self._update_session(self._status())

    def on_turn_ended(self, data: Data) -> None:
        for input_id in data["inputIds"]:
            self._run("UPDATE inputs SET result = ?3 WHERE session_id = ?1 AND id = ?2", input_id, self._seq)

    def on_run_ended(self, data: Data) -> None:
        self._run("UPDATE sessions SET running = 0, last_run = ?2 WHERE session_id = ?1", _encode(data))
        self._update_session(_pick(data, "outcome", "error") | self._status(), without="error")

    def on_step_started(self, data: Data) -> None:
        if data["attempt"] > 1:
            earlier = self._message_seq(data["messageId"])
            self._run("DELETE FROM parts WHERE session_id = ? AND message_seq = ?", earlier)
            self._run("UPDATE messages SET seq = ?3 WHERE session_id = ?1 AND id = ?2", data["messageId"], self._seq)
            return
        message = {"id": data["messageId"], "type": "assistant", "time": self._time, **_pick(data, "agent", "model")}
        self._add_message(message | {"finish": None, "tokens": _NO_TOKENS})
        window = self._run("SELECT json_extract(data, '$.contextWindow') FROM sessions WHERE session_id = ?")
        if window.fetchone()[0] != data.get("contextWindow"):
            self._update_session(_pick(data, "contextWindow"), without="contextWindow")

    def on_retry_scheduled(self, data: Data) -> None:
        self._settle_message(data, {})

    def on_step_ended(self, data: Data) -> None:
        key, seq = self._settle_message(data, _pick(data, "finish", "error"), sum(data["tokens"].values()))
        rows = self._run(f"{_SEARCHED_PARTS} AND session_id = ? AND message_seq = ? ORDER BY key", seq)
        self._index(key, {}, [from_json(part) for (part,) in rows])

    on_step_failed = on_step_ended

    def on_compaction_ended(self, data: Data) -> None:
        self._settle_message(data, {"status": "completed", **_pick(data, "summary", "keepFrom")}, data["contextTokens"])

    def on_compaction_failed(self, data: Data) -> None:
        self._settle_message(data, {"status": "failed", "error": data["error"]})

    def on_usage_charged(self, data: Data) -> None:
        self._update_session({}, usage=data)

    def on_part_started(self, data: Data) -> None:
        key = self._add_part(self._message_seq(data["messageId"]), data["part"])
        self._parts[data["messageId"], data["part"]["id"]] = key, dict(data["part"])

    def on_part_ended(self, data: Data) -> None:
        self._update_part(data["messageId"], data["part"]["id"], data["part"])

    def on_tool_writing(self, data: Data) -> None:
        intents = _encode(data["files"])
        self._run(f"UPDATE parts SET intents = ?4 WHERE {PART}", data["messageId"], data["partId"], intents)

    def on_ask_opened(self, data: Data) -> None:
        self._run("INSERT INTO asks VALUES (?2, ?1, 1, NULL, ?3)", data["id"], _encode(data))
        self._update_session(self._status())

    def on_ask_closed(self, data: Data) -> None:
        self._run(
            "UPDATE asks SET open = 0, answer = ?3 WHERE session_id = ?1 AND id = ?2", data["askId"], data["answer"]
        )
        self._update_session(self._status())

    def on_context_put(self, data: Data) -> None:
        self._run("INSERT OR REPLACE INTO context VALUES (?, ?, ?)", data["key"], _encode(data["value"]))

    def on_context_removed(self, data: Data) -> None:
        self._run("DELETE FROM context WHERE session_id = ? AND key = ?", data["key"])

    def on_artifact_saved(self, data: Data) -> None:
        self._run("INSERT INTO artifacts VALUES (?, ?, ?)", self._seq, _encode(data))

    def _run(self, sql: str, *parameters: Any) -> Any:
        """The session's id is always the first parameter."""
        return self._db.execute(sql, (self._id, *parameters))

    def _update_session(self, fields: Data, *, without: str = "", usage: Data | None = None) -> None:
        session = from_json(self._run("SELECT data FROM sessions WHERE session_id = ?").fetchone()[0])
        session.pop(without, None)
        session |= fields
        if usage:
            _add_usage(session, usage)
        session["updated"] = self._time
        self._run("UPDATE sessions SET updated = ?2, data = ?3 WHERE session_id = ?1", self._time, _encode(session))

    def _status(self) -> Data:
        asking, running = self._run(
            "SELECT EXISTS (SELECT 1 FROM asks WHERE session_id = ?1 AND open = 1), running"
            " FROM sessions WHERE session_id = ?1"
        ).fetchone()
        return {"status": "waiting" if asking else "running" if running else "idle"}

    def _message_seq(self, message_id: str) -> int:
        seq: int = self._run("SELECT seq FROM messages WHERE session_id = ? AND id = ?", message_id).fetchone()[0]
        return seq

    def _add_message(self, message: Data) -> None:
        parts = message.get("parts", [])
        row = (self._seq, message["id"], message["type"], _encode({k: v for k, v in message.items() if k != "parts"}))
        key = self._run("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?)", *row).lastrowid
        for part in parts:
            self._add_part(self._seq, part)
        if message["type"] != "note":
            self._index(key, message, parts)

    def _index(self, key: int, message: Data, parts: list[Data]) -> None:
        texts = (part["text"] for part in parts if part["type"] == "text")
        calls = (part for part in parts if part.get("name") in _SEARCHED_TOOLS)
        arguments = (each[:_SEARCHED_LENGTH] for call in calls for each in _strings(call.get("input")))
        spoken = "\n".join(texts).strip() or message.get("text", "").strip()[:INDEXED_LENGTH]
        if text := "\n".join(filter(None, [spoken, *arguments])):
            self._db.execute("INSERT INTO search (rowid, text) VALUES (?, ?)", (key, text))

    def _settle_message(self, usage: Data, fields: Data, context_tokens: int = 0) -> tuple[int, int]:
        """Returns the message's key and place."""
        query = "SELECT key, seq, data FROM messages WHERE session_id = ? AND id = ?"
        key, seq, encoded = self._run(query, usage["messageId"]).fetchone()
        message = from_json(encoded) | fields
        _add_usage(message, usage)
        if context_tokens and message["type"] == "assistant":
            message["contextTokens"] = context_tokens
        self._db.execute("UPDATE messages SET data = ? WHERE key = ?", (_encode(message), key))
        self._update_session({"contextTokens": context_tokens} if context_tokens else {}, usage=usage)
        return key, seq

    def _add_part(self, message_seq: int, part: Data) -> int:
        row = message_seq, part["id"], _encode(part)
        return int(self._run("INSERT INTO parts VALUES (NULL, ?, ?, ?, ?, NULL)", *row).lastrowid)

    def _update_part(self, message_id: str, part_id: str, fields: Data) -> None:
        key, part = self._parts.get((message_id, part_id)) or self._read_part(message_id, part_id)
        part |= fields
        self._db.execute("UPDATE parts SET data = ? WHERE key = ?", (_encode(part), key))

    def _read_part(self, message_id: str, part_id: str) -> tuple[int, Data]:
        key, encoded = self._run(f"SELECT key, data FROM parts WHERE {PART}", message_id, part_id).fetchone()
        return key, from_json(encoded)

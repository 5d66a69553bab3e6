"""The prompts that sessions were sent, whatever became of them."""

from collections.abc import Iterator

from agentls.store.database import Database
from agentls_protocol.messages import UserMessage
from agentls_protocol.sessions import Input

Prompt = Input | UserMessage


def find(db: Database, session_id: str, prompt_id: str) -> Prompt | None:
    """A fork has no input for a prompt that it took over, and after a rewind no message either."""
    copied = (
        "SELECT json_extract(data, '$.message') FROM events WHERE session_id = ? AND type = 'message.copied'"
        " AND json_extract(data, '$.message.id') = ? AND json_extract(data, '$.message.type') = 'user'"
    )
    keys = session_id, prompt_id
    sent = db.first(Input, "SELECT data FROM inputs WHERE session_id = ? AND id = ?", keys)
    return sent or db.first(UserMessage, copied, keys)


def newest_first(db: Database, workspace: str, first: str | None, limit: int) -> Iterator[tuple[str, Prompt]]:
    """Each with its session's id: up to `limit` of each of as many sessions, starting with the session `first`."""
    for session_id in db.column(
        "SELECT session_id FROM sessions WHERE session_id = ?2 OR workspace = ?1 AND parent_id IS NULL"
        " ORDER BY session_id IS ?2 DESC, updated DESC LIMIT ?3",
        (workspace, first, limit),
    ):
        places = db.rows(
            "SELECT seq, id FROM inputs WHERE session_id = ?1 UNION ALL SELECT seq, id FROM live_messages"
            " WHERE session_id = ?1 AND type = 'user' AND id NOT IN (SELECT id FROM inputs WHERE session_id = ?1)"
            " ORDER BY seq DESC LIMIT ?2",
            (session_id, limit),
        )
        for _, prompt_id in places:
            keys = session_id, prompt_id
            prompt = db.first(Input, "SELECT data FROM inputs WHERE session_id = ? AND id = ?", keys) or db.first(
                UserMessage, "SELECT data FROM live_messages WHERE session_id = ? AND id = ?", keys
            )
            if prompt and not prompt.synthetic and (prompt.text or prompt.attachments):
                yield session_id, prompt

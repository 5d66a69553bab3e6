"""Adds up what requests used, from the log. A rewind removes messages, but what they cost was still spent."""

from agentls.store.database import Database
from agentls_protocol.messages import Tokens
from agentls_protocol.usage import Spending

_QUARTER = 15 * 60 * 1000
_KINDS = ("input", "output", "reasoning", "cacheRead", "cacheWrite")
_LATEST = "FROM events WHERE session_id = spent.session_id AND seq < spent.seq AND {} ORDER BY seq DESC LIMIT 1"
_OF_STEP = _LATEST.format("type = 'step.started'")
_OF_SESSION = _LATEST.format(
    "type IN ('session.created', 'session.updated') AND json_extract(data, '$.model') NOT NULL"
)
_COUNTS = [f"json_extract(spent.data, '$.tokens.{kind}')" for kind in _KINDS]
# A fork's copied messages and a root's `usage.charged` repeat other events, and are not among these.
_QUERY = f"""
    SELECT time / {_QUARTER} * {_QUARTER}, workspace,
        CASE WHEN type LIKE 'compaction.%'
            THEN (SELECT json_extract(data, '$.model') {_OF_SESSION})
            ELSE (SELECT json_extract(data, '$.model') {_OF_STEP})
        END,
        json_extract(spent.data, '$.cost') IS NULL, count(*), sum(json_extract(spent.data, '$.cost')),
        {", ".join(f"sum({count})" for count in _COUNTS)}
    FROM events AS spent INDEXED BY events_spending JOIN sessions USING (session_id)
    WHERE type IN ('step.ended', 'step.failed', 'retry.scheduled', 'compaction.ended', 'compaction.failed')
        AND time >= ? AND {" + ".join(_COUNTS)} > 0
    GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4
"""


def spending(db: Database, since: int) -> list[Spending]:
    """Each has its session's folder as its `project`."""
    found = []
    for time, folder, model, _, requests, cost, *counts in db.rows(_QUERY, (since,)):
        tokens = Tokens.model_validate(dict(zip(_KINDS, counts, strict=True)))
        found.append(Spending(time=time, project=folder, model=model, requests=requests, tokens=tokens, cost=cost))
    return found

"""The event log. An event and its projections commit together, or not at all."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from agentls.store.database import Database
from agentls.store.projections import Projector
from agentls_protocol import _json
from agentls_protocol.events import EVENTS, EventData

EVENT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Logged:
    session_id: str
    seq: int
    type: str
    time: int
    json: str
    """The event's data as it is stored."""
    data: EventData | None = None
    """At hand when it has only just been logged."""

    def parsed(self) -> EventData:
        return self.data or EVENTS[self.type].model_validate_json(self.json)

    def encode(self, data: str | None = None) -> bytes:
        """For the wire, with `data` as its JSON in place of the stored one."""
        head = f'"sessionId":"{self.session_id}","seq":{self.seq},"type":"{self.type}","time":{self.time}'
        return f'{{{head},"data":{data or self.json}}}'.encode()


def now() -> int:
    return time.time_ns() // 1_000_000


class Log:
    def __init__(self, db: Database) -> None:
        self._db = db

    def append(self, session_id: str, *events: EventData, closing: Sequence[str] = ()) -> list[Logged]:
        """`closing` are the parts whose checkpoints these events make obsolete."""
        return self.append_all(session_id, events, closing)

    def append_all(self, session_id: str, events: Iterable[EventData], closing: Sequence[str] = ()) -> list[Logged]:
        appended, projector = [], Projector(self._db, session_id)
        with self._db.atomic():
            for part_id in closing:
                self._db.execute("DELETE FROM checkpoints WHERE part_id = ?", (part_id,))
            for seq, event in enumerate(events, self.last_seq(session_id) + 1):
                data, encoded = _serialise(event)
                logged = Logged(session_id, seq, event.event_type, now(), encoded, event)
                self._db.execute(
                    "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)",
                    (session_id, seq, logged.type, EVENT_VERSION, logged.time, encoded),
                )
                projector.apply(seq, logged.time, logged.type, data)
                appended.append(logged)
        return appended

    def last_seq(self, session_id: str) -> int:
        return self._db.value("SELECT max(seq) FROM events WHERE session_id = ?", (session_id,)) or 0

    def rewound_since_run(self, session_id: str) -> bool:
        query = "SELECT type FROM events WHERE session_id = ? AND type IN ('run.ended', 'session.rewound')"
        return bool(self._db.value(f"{query} ORDER BY seq DESC LIMIT 1", (session_id,)) == "session.rewound")

    def read(self, session_id: str, after: int, limit: int) -> list[Logged]:
        query = "SELECT seq, type, time, data FROM events WHERE session_id = ? AND seq > ? ORDER BY seq LIMIT ?"
        return [Logged(session_id, *row) for row in self._db.rows(query, (session_id, after, limit))]


def _serialise(event: EventData) -> tuple[dict[str, Any], str]:
    data = event.model_dump()
    try:
        return data, to_json(data, inf_nan_mode="null").decode()
    except PydanticSerializationError:  # a lone surrogate, from a file's name say
        data = _json.clean(data)
        return data, _json.dumps(data).decode()

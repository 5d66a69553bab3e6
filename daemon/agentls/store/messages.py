"""Reading a session's history."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from pydantic_core import from_json

from agentls.pacing import pace
from agentls.store.database import Database
from agentls.store.projections import PART
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import FileIntent, NoteAdded
from agentls_protocol.messages import (
    ArtifactMessage,
    AssistantMessage,
    CompactionMessage,
    NoticeMessage,
    ToolPart,
    UserMessage,
)

Record = UserMessage | AssistantMessage | CompactionMessage | NoteAdded
Aside = NoticeMessage | ArtifactMessage

END = 2**62
_BATCH = 10
"""Records that are read at once."""
_TYPES: dict[str, type[Record]] = {
    "user": UserMessage,
    "assistant": AssistantMessage,
    "compaction": CompactionMessage,
    "note": NoteAdded,
}


def aside_id(seq: int) -> str:
    return f"event-{seq}"


def is_open(record: Record) -> bool:
    if isinstance(record, AssistantMessage):
        return record.finish is None
    return isinstance(record, CompactionMessage) and record.status == "running"


class Messages:
    def __init__(self, db: Database) -> None:
        self._db = db

    def page(
        self, session_id: str, cursor: str | None, limit: int, *, newest_first: bool, include: Collection[str] = ()
    ) -> tuple[list[Record | Aside], str | None]:
        if cursor is not None and not (cursor.startswith("m") and cursor[1:].isdecimal() and len(cursor) < 19):
            raise AgentlsError("cursor.invalid", "That is no cursor of session.messages. Pass a page's nextCursor.")
        edge = int(cursor[1:]) if cursor else END if newest_first else 0
        where = "seq < ? ORDER BY seq DESC" if newest_first else "seq > ? ORDER BY seq"
        found = self._select(session_id, f"type != 'note' AND {where} LIMIT ?", edge, limit + 1)
        found, last = found[:limit], found[limit - 1][0] if len(found) > limit else None
        if include:
            span = (last or 0, edge) if newest_first else (edge, last or END)
            found += (pair for pair in self.asides(session_id, *span) if pair[1].type in include)
            found.sort(key=lambda pair: pair[0], reverse=newest_first)
        return [record for _, record in found], f"m{last}" if last else None

    def asides(self, session_id: str, after: int = 0, before: int = END) -> list[tuple[int, Aside]]:
        """The notices and artifacts between two messages' places, from the log itself, less those that were rewound."""
        found: list[tuple[int, Aside]] = []
        for seq, kind, time, data in self._db.rows(
            "SELECT seq, type, time, data FROM events WHERE session_id = ? AND seq > ? AND seq < ?"
            " AND type IN ('notice', 'artifact.saved', 'session.rewound') ORDER BY seq",
            (session_id, after, before),
        ):
            fields = {**from_json(data), "id": aside_id(seq), "time": time}
            if kind == "notice":
                found.append((seq, NoticeMessage(text=fields["message"], **fields)))
            elif kind == "artifact.saved":
                found.append((seq, ArtifactMessage(**fields)))
            elif found:
                prompt = self._db.value(
                    "SELECT seq FROM events WHERE session_id = ? AND seq < ? AND type IN ('input.promoted',"
                    " 'message.copied') AND json_extract(data, '$.message.id') = ? ORDER BY seq DESC LIMIT 1",
                    (session_id, seq, fields["messageId"]),
                )
                found = [pair for pair in found if pair[0] < prompt]
        return found

    def between(self, session_id: str, after: int = 0, before: int = END, limit: int = -1) -> list[tuple[int, Record]]:
        """Messages and notes in order, each with its place."""
        return self._select(session_id, "seq > ? AND seq < ? ORDER BY seq LIMIT ?", after, before, limit)

    def each(self, session_id: str, after: int = 0, before: int = END) -> Iterator[tuple[int, Record]]:
        """The same, read as they are wanted."""
        while True:
            yield from (batch := self.between(session_id, after, before, _BATCH))
            if len(batch) < _BATCH:
                return
            after = batch[-1][0]

    async def read(self, session_id: str, after: int = 0) -> list[tuple[int, Record]]:
        """The same without holding up other sessions. The records are as they stand when it returns."""
        found: list[tuple[int, Record]] = []
        while True:
            found += (batch := self.between(session_id, found[-1][0] if found else after, limit=_BATCH))
            if len(batch) < _BATCH:
                return found
            if any(is_open(record) for _, record in batch):  # a pause could outdate it
                return found + self.between(session_id, found[-1][0])
            if await pace() and not self.exists(session_id, found[-1][1].id):  # rewound or deleted meanwhile
                found.clear()

    def find(self, session_id: str, message_id: str) -> tuple[int, Record]:
        if not (found := self._select(session_id, "id = ? AND type != 'note'", message_id)):
            raise AgentlsError("message.not-found", f"The session has no message {message_id!r}.")
        return found[0]

    def ids_from(self, session_id: str, seq: int) -> set[str]:
        """Of the messages and notes from this place on."""
        return set(self._db.column("SELECT id FROM live_messages WHERE session_id = ? AND seq >= ?", (session_id, seq)))

    def prompts_from(self, session_id: str, seq: int) -> list[str]:
        query = "SELECT id FROM live_messages WHERE session_id = ? AND type = 'user' AND seq >= ? ORDER BY seq"
        return self._db.column(query, (session_id, seq))

    def epochs_from(self, session_id: str, seq: int) -> list[NoteAdded]:
        """The notes that start one, from this place on."""
        where = "seq >= ? AND type = 'note' AND json_extract(data, '$.epoch') ORDER BY seq"
        return [note for _, note in self._select(session_id, where, seq)]

    def notes_on_earlier_work(self, session_id: str, seq: int) -> list[NoteAdded]:
        """From this message on, those about jobs or children that began before it."""
        time = "SELECT json_extract(data, '$.time') FROM live_messages WHERE session_id = ?1 AND seq = ?2"
        where = f"seq >= ?2 AND type = 'note' AND json_extract(data, '$.started') < ({time}) ORDER BY seq"
        return [note for _, note in self._select(session_id, where, seq)]

    def exists(self, session_id: str, message_id: str) -> bool:
        query = "SELECT 1 FROM live_messages WHERE session_id = ? AND id = ?"
        return bool(self._db.value(query, (session_id, message_id)))

    def first_prompt(self, session_id: str) -> UserMessage | None:
        found = self._select(session_id, "type = 'user' ORDER BY seq LIMIT 1")
        return found[0][1] if found else None

    def prompt(self, session_id: str, message_id: str) -> UserMessage | None:
        found = self._select(session_id, "type = 'user' AND id = ?", message_id)
        return found[0][1] if found else None

    def last_prompt_id(self, session_id: str, *, synthetic: bool = False) -> str | None:
        # A prompt enters and leaves the history together with a change to its input.
        return self._db.remembered("inputs", self._last_prompt_id, session_id, synthetic)

    def _last_prompt_id(self, session_id: str, synthetic: bool) -> str | None:
        found: str | None = self._db.value(
            "SELECT id FROM live_messages WHERE session_id = ? AND type = 'user'"
            " AND (? OR NOT json_extract(data, '$.synthetic')) ORDER BY seq DESC LIMIT 1",
            (session_id, synthetic),
        )
        return found

    def last_completed_call(self, session_id: str, name: str, before: int) -> ToolPart | None:
        return self._db.first(
            ToolPart,
            "SELECT data FROM live_parts WHERE session_id = ? AND message_seq < ? AND json_extract(data, '$.name') = ?"
            " AND json_extract(data, '$.status') = 'completed' AND NOT json_extract(data, '$.hosted')"
            " ORDER BY message_seq DESC, key DESC LIMIT 1",
            (session_id, before, name),
        )

    def call(self, session_id: str, part_id: str) -> ToolPart | None:
        query = "SELECT data FROM live_parts WHERE session_id = ? AND id = ? ORDER BY message_seq DESC LIMIT 1"
        return self._db.first(ToolPart, query, (session_id, part_id))

    def call_that_started(self, session_id: str, child_id: str) -> ToolPart | None:
        query = "SELECT data FROM live_parts WHERE session_id = ? AND instr(json_extract(data, '$.children'), ?)"
        return self._db.first(ToolPart, f"{query} ORDER BY message_seq DESC LIMIT 1", (session_id, child_id))

    def last_step(self, session_id: str) -> AssistantMessage | None:
        found = self._select(session_id, "type = 'assistant' ORDER BY seq DESC LIMIT 1")
        return found[0][1] if found else None

    def last_spoken(self, session_id: str) -> UserMessage | AssistantMessage | None:
        found = self._select(session_id, "type IN ('user', 'assistant') ORDER BY seq DESC LIMIT 1")
        return found[0][1] if found else None

    def last_compaction(self, session_id: str, status: str) -> CompactionMessage | None:
        where = "type = 'compaction' AND json_extract(data, '$.status') = ? ORDER BY seq DESC LIMIT 1"
        found = self._select(session_id, where, status)
        return found[0][1] if found else None

    def intents(self, session_id: str, message_id: str, part_id: str) -> list[FileIntent]:
        encoded = self._db.value(f"SELECT intents FROM parts WHERE {PART}", (session_id, message_id, part_id))
        return [FileIntent.model_validate(intent) for intent in from_json(encoded or "[]")]

    def _select(self, session_id: str, where: str, *parameters: Any) -> list[tuple[int, Any]]:
        query = f"SELECT seq, type, data FROM live_messages WHERE session_id = ? AND {where}"
        rows = self._db.rows(query, (session_id, *parameters))
        parts = defaultdict(list)
        if steps := [seq for seq, kind, _ in rows if kind == "assistant"]:
            query = "SELECT message_seq, data FROM parts WHERE session_id = ? AND message_seq BETWEEN ? AND ?"
            for seq, part in self._db.rows(f"{query} ORDER BY key", (session_id, min(steps), max(steps))):
                parts[seq].append(part)
        return [
            (seq, self._db.parse(_TYPES[kind], f'{data[:-1]},"parts":[{",".join(parts[seq])}]}}'))
            for seq, kind, data in rows
        ]

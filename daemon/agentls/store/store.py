"""The store as the rest of the daemon sees it: the log to write to, and its projections to read."""

import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic_core import from_json, to_json

from agentls.pacing import slice_is_over
from agentls.store.blobs import Blobs
from agentls.store.database import Database
from agentls.store.log import Log
from agentls.store.messages import Messages
from agentls.store.projections import INDEXED_LENGTH
from agentls.store.sweep import Sweeper
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, PlanUpdated, ReviewUpdated, TurnEnded
from agentls_protocol.findings import Review
from agentls_protocol.messages import Artifact
from agentls_protocol.sessions import Input, ListParams, RunResult, Session

T = TypeVar("T")

PROJECTIONS = ("sessions", "messages", "parts", "inputs", "asks", "context", "artifacts")
_MAX_SEARCH_WORDS = 32
_MAX_WORD = 1000
"""Longer than any title, and short enough for a pattern."""
_HAS_WORD = f"""(
    json_extract(data, '$.title') GLOB ?
    OR session_id IN (SELECT session_id FROM search JOIN live_messages ON key = search.rowid WHERE search MATCH ?)
    OR EXISTS (
        SELECT 1 FROM live_messages AS prompt WHERE session_id = sessions.session_id AND type = 'user'
        AND length(prompt.data) > {INDEXED_LENGTH} AND prompt.data LIKE ?
        AND json_extract(replace(prompt.data, '\\u0000', '\\u0020'), '$.text') GLOB ?
    )
)"""
"""The index lacks the end of a long prompt, so those are read. LIKE is a quick first sieve, and GLOB stops at a NUL."""
_HAS_CHANGED = (
    "EXISTS (SELECT 1 FROM revisions WHERE session_id = sessions.session_id) OR"
    " EXISTS (SELECT 1 FROM skipped WHERE session_id = sessions.session_id AND kind IN ('changed', 'new', 'git'))"
)
_WAS_PROMPTED = """
EXISTS (SELECT 1 FROM live_messages WHERE session_id = sessions.session_id AND type = 'user')
OR EXISTS (SELECT 1 FROM inputs WHERE session_id = sessions.session_id AND status IN ('waiting', 'rewound'))"""
_IS_WAITING = (
    "session_id IN (SELECT session_id FROM asks WHERE open) OR NOT running AND (EXISTS (SELECT 1 FROM inputs"
    " WHERE session_id = sessions.session_id AND status = 'waiting' AND result IS NULL"
    " AND json_extract(data, '$.kind') = 'prompt' AND NOT json_extract(data, '$.synthetic'))"
    " OR instr(data, 'proposed') AND json_extract(data, '$.plan.status') IS 'proposed')"
)
_CHANGED_FILES = """
    SELECT count(DISTINCT replace(old.path, ?2, ?3)) FROM (
        SELECT min(id) AS first, max(id) AS last, max(new_mode NOT NULL) AS remoded,
            max(kind IN ('edit', 'command') AND passed IS NULL) AS standing
        FROM revisions LEFT JOIN turns USING (session_id, turn_id) WHERE session_id = ?1 AND kind != 'keep'
        GROUP BY path
    ) JOIN revisions AS old ON old.id = first JOIN revisions AS new ON new.id = last
    WHERE (old.before IS NOT new.after OR remoded AND new.kind != 'revert') AND (standing OR new.kind != 'revert')
"""
"""Without reading a file. One is taken back once it is as it first was, or an undo has been through all its turns."""


class InputState(NamedTuple):
    status: str
    """`waiting`, `promoted`, `withdrawn` or `rewound`."""
    digest: str | None
    input: Input
    turn: TurnEnded | None


class Store:
    def __init__(self, source: Path | Database | None) -> None:
        self.db = source if isinstance(source, Database) else Database(source)
        self.log = Log(self.db)
        self.blobs = Blobs(self.db)
        self.sweeper = Sweeper(self.db, self.blobs)
        self.messages = Messages(self.db)
        self.session = partial(self.db.remembered, "sessions", self._session)
        self.inbox = partial(self.db.remembered, "inputs", self._open_inputs, "waiting")
        self.front_of_inbox = partial(self.db.remembered, "inputs", self._front_of_inbox)
        self.context = partial(self.db.remembered, "context", self._context)
        self.saved_rules = partial(self.db.remembered, "saved_rules", self._saved_rules)

    async def read_aside(self, work: Callable[["Store"], T]) -> T:
        """Runs long reading in a thread, on the store as it is now."""
        return await self.db.read_aside(lambda snapshot: work(Store(snapshot)))

    def _session(self, session_id: str) -> Session:
        data = self.db.value("SELECT data FROM sessions WHERE session_id = ?", (session_id,))
        if data is None:
            message = f"There is no session {session_id[:80]!r}. `session.list` has them."
            raise AgentlsError("session.not-found", message)
        return self.db.parse(Session, data)

    def exists(self, session_id: str) -> bool:
        return bool(self.db.value("SELECT 1 FROM sessions WHERE session_id = ?", (session_id,)))

    def has_sessions(self, workspace: str) -> bool:
        return bool(self.db.value("SELECT 1 FROM sessions WHERE workspace = ? LIMIT 1", (workspace,)))

    def sessions(self, params: ListParams) -> tuple[list[Session], str | None]:
        conditions = ["parent_id IS ?"]
        values: list[Any] = [params.parent_id]
        if params.id_prefix:
            if params.parent_id is None:
                conditions, values = [], []
            conditions.append("(instr(session_id, ?) = 1 OR instr(session_id, 'ses_' || ?) = 1)")
            values += [params.id_prefix] * 2
        if params.changed is not None:
            conditions.append(f"({_HAS_CHANGED}) = {int(params.changed)}")
        if params.waiting is not None:
            conditions.append(f"({_IS_WAITING}) = {int(params.waiting)}")
        if params.prompted is not None:
            conditions.append(f"({_WAS_PROMPTED}) = {int(params.prompted)}")
        if params.workspace:
            conditions.append("workspace = ?")
            values.append(params.workspace)
        words = (params.query or "").replace("\0", " ").split()[:_MAX_SEARCH_WORDS]
        for word in [each for each in words if any(map(str.isalnum, each))] or words:  # `&&` is not in the index
            conditions.append(_HAS_WORD)
            pattern, quoted = _in_any_case(word), word.replace('"', '""')  # so that it is never query syntax
            roughly = re.sub("[^0-9A-Za-z]+", "%", f" {word[:_MAX_WORD]} ")
            values += [f"*{pattern}*", f'"{quoted}"*', roughly, f"*[^0-9A-Za-z]{pattern}*"]
        if params.cursor is not None:
            updated, _, session_id = params.cursor.partition(":")
            if not (updated.isdecimal() and len(updated) < 19 and session_id):
                raise AgentlsError("cursor.invalid", "That is no cursor of session.list. Pass a page's nextCursor.")
            conditions.append("(updated, session_id) < (?, ?)")
            values += [int(updated), session_id]
        query = f"SELECT data FROM sessions WHERE {' AND '.join(conditions)} ORDER BY updated DESC, session_id DESC"
        rows = self.db.column(f"{query} LIMIT ?", [*values, params.limit + 1])
        page = [self.db.parse(Session, row) for row in rows[: params.limit]]
        return page, f"{page[-1].updated}:{page[-1].id}" if len(rows) > params.limit else None

    def worktree_sessions(self) -> list[Session]:
        """Those that work in one, oldest first."""
        query = """SELECT data FROM sessions WHERE instr(data, '"worktree":{') ORDER BY rowid"""
        return self.db.parsed(Session, query, ())

    def titles_like(self, workspace: str, start: str) -> list[str]:
        query = (
            "SELECT json_extract(data, '$.title') AS title FROM sessions WHERE workspace = ? AND instr(title, ?) = 1"
        )
        return self.db.column(query, (workspace, start))

    def changed_files(self, session: Session) -> int:
        """A file of its worktree, and the user's to which that was applied, count as one."""
        folder = session.worktree.folder if session.worktree else ""
        return int(self.db.value(_CHANGED_FILES, (session.id, folder, session.workspace)))

    def root_id(self, session_id: str) -> str:
        parent_id = self.session(session_id).parent_id
        return self.root_id(parent_id) if parent_id else session_id

    def descendants(self, session_id: str) -> list[str]:
        children = self.db.column("SELECT session_id FROM sessions WHERE parent_id = ?", (session_id,))
        return [*children, *(found for child in children for found in self.descendants(child))]

    def running_sessions(self) -> list[str]:
        return self.db.column("SELECT session_id FROM sessions WHERE running")

    def sessions_with_jobs(self) -> list[str]:
        return self.db.column("""SELECT session_id FROM sessions WHERE instr(data, '"jobs":[{')""")

    def last_run(self, session_id: str) -> RunResult:
        run = self.db.first(RunResult, "SELECT last_run FROM sessions WHERE session_id = ?", (session_id,))
        return run or RunResult(outcome=None, text="")

    def stopped_short(self, session_id: str, input_id: str) -> RunResult:
        """For input that still waits: why the last run since it came did not get to it. Never what another turn did."""
        rows = self.db.rows(
            "SELECT data, (SELECT type FROM events WHERE session_id = ?1 AND seq = run.seq - 1) FROM events AS run"
            " WHERE session_id = ?1 AND seq > (SELECT seq FROM inputs WHERE session_id = ?1 AND id = ?2)"
            " AND type = 'run.ended' ORDER BY seq DESC LIMIT 1",
            (session_id, input_id),
        )
        for data, before in rows:
            run = self.db.parse(RunResult, data)
            aborted = run.error and run.error.type == "aborted"
            if aborted or (run.outcome != "completed" and before != TurnEnded.event_type):
                return RunResult(outcome=run.outcome, text="", error=run.error)
        return RunResult(outcome=None, text="")

    def unanswered(self, session_id: str) -> list[Input]:
        """The inputs of the turn that is under way."""
        return self._open_inputs("promoted", session_id)

    def count_waiting(self, session_id: str) -> int:
        query = "SELECT count(*) FROM inputs WHERE session_id = ? AND status = 'waiting' AND result IS NULL"
        return int(self.db.value(query, (session_id,)))

    def _front_of_inbox(self, session_id: str) -> list[Input]:
        """It may lack the prompts that are queued behind another, so a turn costs the same however many there are."""
        waiting = "FROM inputs WHERE session_id = ?1 AND status = 'waiting' AND result IS NULL"
        # Far quicker than reading the JSON. If a prompt's schema has these words, the prompt is only kept.
        ahead = """(instr(data, '"delivery":"steer"') OR NOT instr(data, '"kind":"prompt"'))"""
        first = f"SELECT seq {waiting} AND NOT {ahead} AND json_extract(data, '$.held') IS NOT 1 ORDER BY seq LIMIT 1"
        return self.db.parsed(
            Input, f"SELECT data {waiting} AND ({ahead} OR seq = ({first})) ORDER BY seq", (session_id,)
        )

    def _open_inputs(self, status: str, session_id: str) -> list[Input]:
        query = "SELECT data FROM inputs WHERE session_id = ? AND status = ? AND result IS NULL ORDER BY seq"
        return self.db.parsed(Input, query, (session_id, status))

    def input(self, session_id: str, input_id: str) -> InputState | None:
        query = (
            "SELECT status, digest, data, (SELECT data FROM events WHERE session_id = ?1 AND seq = result + 0)"
            " FROM inputs WHERE session_id = ?1 AND id = ?2"
        )
        for status, digest, data, turn in self.db.rows(query, (session_id, input_id)):
            return InputState(status, digest, self.db.parse(Input, data), turn and self.db.parse(TurnEnded, turn))
        return None

    def promoted(self, session_id: str, input_ids: Sequence[str]) -> list[Input]:
        """Those of these inputs that are in the conversation, in the order given."""
        query = (
            "SELECT data FROM json_each(?2) AS wanted CROSS JOIN inputs ON session_id = ?1 AND inputs.id = wanted.value"
            " WHERE status = 'promoted' ORDER BY wanted.key"
        )
        return self.db.parsed(Input, query, (session_id, to_json(input_ids).decode()))

    def unheard_reports(self, session_id: str, seq: int) -> list[Input]:
        """Those whose work was started before this place, and which wait or joined the conversation after it.

        The latter are read from their messages, since a fork has no inputs for what it took over.
        """
        query = """
            SELECT data FROM (
                SELECT seq, data, 0 AS waits FROM live_messages WHERE session_id = ?1 AND seq >= ?2 AND type = 'user'
                UNION ALL SELECT seq, data, 1 FROM inputs WHERE session_id = ?1 AND status = 'waiting'
            ) AS report WHERE instr(data, 'startedBy') AND ?2 >
                (SELECT seq FROM live_messages WHERE session_id = ?1 AND id = json_extract(report.data, '$.startedBy'))
            ORDER BY waits, seq
        """
        return self.db.parsed(Input, query, (session_id, seq))

    def held_by_last_turn(self, session_id: str) -> list[str]:
        found = self.db.value(
            "SELECT json_extract(data, '$.inputIds') FROM events WHERE session_id = ?"
            " AND type IN ('input.promoted', 'input.held') ORDER BY seq DESC LIMIT 1",
            (session_id,),
        )
        return list(from_json(found or "[]"))

    def open_asks(self, session_id: str | None = None) -> list[Ask]:
        where, values = ("session_id = ? AND open = 1", [session_id]) if session_id else ("open", [])
        return self.db.parsed(Ask, f"SELECT data FROM asks WHERE {where} ORDER BY id", values)

    def ask_answer(self, ask_id: str) -> str | None:
        """How a closed ask was answered: None if it was cancelled."""
        answers: list[str | None] = self.db.column("SELECT answer FROM asks WHERE id = ?", (ask_id,))
        if not answers:
            raise AgentlsError("ask.not-found", f"There is no ask {ask_id[:80]!r}. `ask.list` has the open ones.")
        return answers[0]

    def _context(self, session_id: str) -> dict[str, Any]:
        rows = self.db.rows("SELECT key, value FROM context WHERE session_id = ? ORDER BY key", (session_id,))
        return {key: from_json(value) for key, value in rows}

    def artifacts(self, session_id: str) -> list[Artifact]:
        return self.db.parsed(Artifact, "SELECT data FROM artifacts WHERE session_id = ? ORDER BY seq", (session_id,))

    def plans(self, session_id: str, before: int) -> list[tuple[int, PlanUpdated]]:
        query = "SELECT seq, data FROM events WHERE session_id = ? AND seq < ? AND type = 'plan.updated' ORDER BY seq"
        return [(seq, self.db.parse(PlanUpdated, data)) for seq, data in self.db.rows(query, (session_id, before))]

    def sent_at(self, session_id: str, message_id: str) -> int:
        """The place of a prompt's admission; of any other message, its own."""
        admitted = self.db.value("SELECT seq FROM inputs WHERE session_id = ? AND id = ?", (session_id, message_id))
        return admitted or self.messages.find(session_id, message_id)[0]

    def review(self, session_id: str) -> Review | None:
        query = "SELECT data FROM events INDEXED BY events_reviews WHERE session_id = ? AND type = 'review.updated'"
        event = self.db.first(ReviewUpdated, f"{query} ORDER BY seq DESC LIMIT 1", (session_id,))
        return event.review if event else None

    def latest_review(self, folder: str) -> Review | None:
        """Of the sessions in this folder, below it or above it. Of a review's copies in forks, the last to change."""
        query = (
            "SELECT events.data FROM events INDEXED BY events_reviews CROSS JOIN sessions USING (session_id)"
            " WHERE type = 'review.updated' AND (instr(workspace || '/', ?1) = 1 OR instr(?1, workspace || '/') = 1)"
            " ORDER BY json_extract(events.data, '$.review.time') DESC, events.time DESC, seq DESC LIMIT 1"
        )
        event = self.db.first(ReviewUpdated, query, (folder.rstrip("/") + "/",))
        return event.review if event else None

    def has_called(self, session_id: str, tool: str) -> bool:
        """Whether a call of this tool was ever allowed to start, here or in the history that a fork took over."""
        query = (
            "SELECT 1 FROM events WHERE session_id = ?1 AND type = 'tool.started' AND json_extract(data, '$.name') = ?2"
            " UNION ALL SELECT 1 FROM live_parts WHERE session_id = ?1 AND json_extract(data, '$.name') = ?2"
            " AND json_extract(data, '$.status') = 'completed' LIMIT 1"
        )
        return bool(self.db.value(query, (session_id, tool)))

    async def fork(self, parent_id: str, session_id: str, events: deque[EventData]) -> None:
        """Moves the events into a new session's log, in slices. Until the last, it has no row, so nobody sees it."""
        rows: list[Any] = []
        with self.sweeper.sparing(session_id):
            while events:
                if rows:
                    await self.db.pause()
                with self.db.atomic():
                    if rows:
                        self.db.execute(f"INSERT INTO sessions VALUES ({', '.join('?' * len(rows[0]))})", rows[0])
                    else:  # unless the last slice comes, it is swept up
                        self.db.execute("INSERT INTO deleted VALUES (?)", (session_id,))
                        self.blobs.share(parent_id, session_id)
                    self.log.append_all(session_id, _for_a_slice(events))
                    rows = self.db.rows("SELECT * FROM sessions WHERE session_id = ?", (session_id,))
                    table = "sessions" if events else "deleted"
                    self.db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))

    def delete(self, session_id: str) -> None:
        """The session is gone at once. What it stored goes when the sweeper has run."""
        with self.db.atomic():
            for table in ("sessions", "asks", "context"):
                self.db.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
            self.db.execute("DELETE FROM saved_rules WHERE workspace = ?", (session_id,))
            self.sweeper.add(session_id)

    def _saved_rules(self, workspace: str) -> list[str]:
        return self.db.column("SELECT rule FROM saved_rules WHERE workspace = ? ORDER BY rowid", (workspace,))

    def save_rule(self, workspace: str, rule: str) -> None:
        self.db.execute("INSERT OR IGNORE INTO saved_rules VALUES (?, ?)", (workspace, rule))

    def remove_rule(self, workspace: str, rule: str) -> None:
        self.db.execute("DELETE FROM saved_rules WHERE workspace = ? AND rule = ?", (workspace, rule))

    def checkpoint(self, part_id: str, text: str) -> None:
        self.db.execute("INSERT INTO checkpoints VALUES (?, ?)", (part_id, text))

    def checkpointed(self, part_id: str) -> str:
        return "".join(self.db.column("SELECT text FROM checkpoints WHERE part_id = ? ORDER BY rowid", (part_id,)))

    def drop_checkpoints(self, part_id: str) -> None:
        self.db.execute("DELETE FROM checkpoints WHERE part_id = ?", (part_id,))

    def await_report(self, child_ids: Sequence[str]) -> None:
        """Until `reported`, recovery knows that the parent has yet to hear of these background children."""
        self.db.execute(
            "INSERT INTO checkpoints SELECT 'unreported', value FROM json_each(?)", (to_json(child_ids).decode(),)
        )

    def reported(self, child_ids: Sequence[str]) -> None:
        query = "DELETE FROM checkpoints WHERE part_id = 'unreported' AND text IN (SELECT value FROM json_each(?))"
        self.db.execute(query, (to_json(child_ids).decode(),))

    def unreported(self) -> list[str]:
        return self.db.column(
            "SELECT text FROM checkpoints JOIN sessions ON session_id = text WHERE part_id = 'unreported'"
        )

    def drop_all_checkpoints(self) -> None:
        self.db.execute("DELETE FROM checkpoints WHERE 1")  # without a condition, SQLite writes even if there are none


def _in_any_case(word: str) -> str:
    """As a GLOB pattern. SQLite's own `lower` knows only ASCII."""
    pattern = ""
    for character in word[:_MAX_WORD]:
        cases = {character, *(case for case in (character.lower(), character.upper()) if len(case) == 1)}
        pattern += f"[{''.join(cases)}]" if len(cases) > 1 or character in "*?[" else character
    return pattern


def _for_a_slice(events: deque[EventData]) -> Iterator[EventData]:
    while events:
        yield events.popleft()
        if slice_is_over():
            return

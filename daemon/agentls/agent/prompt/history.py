"""The model's view of a session, kept encoded between steps.

It is only ever built from the store, so a request after a restart starts with the same bytes as the one before it.
"""

from bisect import bisect_right
from collections import ChainMap, Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Literal, Self

from agentls.agent.prompt import instructions, render
from agentls.agent.prompt.outputs import Outputs
from agentls.pacing import empty, pace
from agentls.process import relocation
from agentls.providers.binding import head_of
from agentls.providers.catalogue import Model
from agentls.providers.transcript import Transcript
from agentls.providers.types import AssistantEntry, Call, Entry, Preamble, State, UserEntry
from agentls.store.ids import new_id
from agentls.store.messages import Record, is_open
from agentls.store.store import Store
from agentls.tools.seen import learn, shown, version
from agentls_protocol import _json
from agentls_protocol.events import NoteAdded, Refused
from agentls_protocol.messages import AssistantMessage, TextPart, ToolDetails, ToolPart, UserMessage
from agentls_protocol.sessions import ContextUsage

_FIRST_PROMPT_TOKENS = 4000


class History:
    def __init__(self, store: Store, session_id: str, model: Model) -> None:
        self._store = store
        self._session_id = session_id
        self.model = model
        self._worktree = store.session(session_id).worktree
        self._outdated = False
        """Something that it has taken in is no longer to be sent."""
        self._cursor: int | None = None
        """The place of the last record taken in. None while all has to be loaded afresh."""
        self._version = -1
        """That of the store when it last caught up."""

    async def catch_up(self) -> None:
        """Until the caller next awaits, the history lacks nothing that the store has."""
        while self._cursor is None or self._outdated or self._version != self._store.db.version:
            written = self._store.db.version
            new = None if self._cursor is None else await self._store.messages.read(self._session_id, self._cursor)
            if new is None or self._outdated or any(_starts_epoch(record) for _, record in new):
                await empty(new or [])
                await self._add_all(await self._start_over())
            elif not await self._add_all(new):
                self._version = written
                return

    async def transcript_for(self, model: Model, preamble: Preamble) -> Transcript:
        """It is written anew if the model or the preamble wants it otherwise, but only as far as it had come."""
        if self._outdated or model != self.model or not self.transcript.suits(preamble):
            self.model, through = model, self._cursor or 0
            records = await self._start_over(Transcript(model).head(preamble))
            del records[bisect_right(records, through, key=itemgetter(0)) :]
            await self._add_all(records)
        return self.transcript

    async def transcript_before(self, record_id: str | None, model: Model, preamble: Preamble) -> Transcript:
        """A transcript of its own with the same bytes as this one's, as far as it goes."""
        earlier = History(self._store, self._session_id, model)
        records = await earlier._start_over(Transcript(model).head(preamble))
        del records[next((n for n, (_, record) in enumerate(records) if record.id == record_id), len(records)) :]
        await earlier._add_all(records)
        return earlier.transcript

    def refuse(self, what: Literal["state", "images"]) -> NoteAdded:
        """Once this is logged, the model is not sent the state or the images that it has had so far."""
        self._outdated = True
        return NoteAdded(id=new_id("note"), refused=Refused(model=self.model.id, what=what, through=self._last_id))

    def usage(self, preamble: Preamble) -> ContextUsage:
        schemas = _json.dumps([(tool.name, tool.description, tool.schema) for tool in preamble.tools]).decode()
        parts = {**self._size, "system": render.tokens_in(preamble.system), "tool_schemas": render.tokens_in(schemas)}
        total = self.counted() or sum(parts.values())
        return ContextUsage(**parts, total=total, window=self.model.context)

    def counted(self) -> int | None:
        """The provider's last count plus an estimate of what came since; None if it gave none for this context."""
        return self._reported and self._reported + self.size - self._size_when_reported

    @property
    def size(self) -> int:
        return self._size.total()

    @property
    def legible_size(self) -> int:
        """Without images and provider state, which providers count in ways of their own."""
        return self.size - self._size["images"] - self._size["provider_state"]

    async def conversation(self) -> list[tuple[Record, Entry]]:
        """What has been said since the last summary, without the changes of instructions."""
        said = []
        for _, record in await self._records():
            if not (isinstance(record, NoteAdded) and record.instructions) and (entry := self._entry(record)):
                said.append((record, self._as_shown(entry)))
            await pace()
        return said

    def fetch(self, blob: str) -> bytes:
        return self._store.blobs.get(self._session_id, blob) or b""

    def opening(self, summary: str, known: str, kept: Collection[str]) -> list[UserEntry]:
        """What stands for all that was summarised."""
        entries = [render.note_entry(f"Earlier parts of this conversation were summarised:\n\n{summary}")]
        first = self._store.messages.first_prompt(self._session_id)
        if first and first.id not in kept:
            limit = min(_FIRST_PROMPT_TOKENS, (self.model.context or 2**31) // 10) * render.CHARACTERS_PER_TOKEN
            entries.insert(0, UserEntry(render.user_entry(first, self.fetch, limit).text))
        return [*entries, render.note_entry(known)] if known else entries

    async def _start_over(self, head: str = "") -> list[tuple[int, Record]]:
        """Forgets all but the last summary, and returns the records that follow it."""
        self._cursor, self._outdated, self._version = None, False, -1
        self.compaction = self._store.messages.last_compaction(self._session_id, "completed")
        records = await self._records()
        outline = await _Outline.of(records)
        self.transcript = Transcript(self.model, head or head_of(outline.last_state))
        self.block = ""
        """The instructions as the epoch began with them."""
        self.instructions: dict[str, str] = {}
        """The blob of each instruction's latest value. Empty until the first epoch."""
        self.tools: list[str] = []
        self.known_files: dict[str, str] = {}
        """What the model knows of each file."""
        self.seen = ChainMap({}, self.known_files)
        """The same, with what the calls of the step at hand add."""
        self.visited: set[str] = set()
        self._size: Counter[str] = Counter()
        self._reported: int | None = None
        self._size_when_reported = 0
        self._cursor = 0
        self._epoch = max((seq for seq, note in outline.notes.items() if note.epoch), default=0)
        self.outputs = Outputs()
        notes = outline.notes.values()
        self._shortened = {key: limit for note in notes for key, limit in (note.shortened or {}).items()}
        self._batches = outline.ends_of_batches()
        self._refused = outline.refused_through(self.model.id)
        self._last_id = ""
        if self.compaction:
            known = next((self.fetch(note.known).decode() for note in reversed(notes) if note.known), "")
            for entry in self.opening(self.compaction.summary, known, outline.places):
                self._append(entry)
        return records

    async def _records(self) -> list[tuple[int, Record]]:
        start = self.compaction and (self.compaction.keep_from or self.compaction.id)
        after = self._store.messages.find(self._session_id, start)[0] - 1 if start else 0
        return await self._store.messages.read(self._session_id, after)

    async def _add_all(self, records: list[tuple[int, Record]]) -> bool:
        """Empties the list as it goes. Returns whether it paused."""
        paused = False
        records.reverse()
        while records:
            self._add(*records.pop())
            paused |= bool(records) and await pace()
        return paused

    def _add(self, seq: int, record: Record) -> None:
        self._cursor = seq
        if not is_open(record):
            self._last_id = record.id
        if isinstance(record, NoteAdded) and record.instructions is not None and seq >= self._epoch:
            self._instruct(record.instructions, epoch=record.epoch)
        if isinstance(record, NoteAdded) and record.tools is not None:
            self.tools = record.tools
        if isinstance(record, NoteAdded) and record.seen:
            seen = {self._own(path): state for path, state in record.seen.items()}
            self.known_files |= {path: state for path, state in seen.items() if path in self.known_files}
        if leaves_folder(record):
            self.known_files.clear()
        if not (entry := self._entry(record)):
            return
        if seq in self._batches:
            self.transcript.pin()
        if isinstance(entry, AssistantEntry) and self._loses_state(seq):
            entry = replace(entry, model="")  # state goes back only to the model that made it
        if seq <= self._refused.get("images", 0):
            entry = render.without_images(entry)
        results_before = self._size["tool_results"]
        self._append(entry)
        if isinstance(record, AssistantMessage):
            self._learn(record, counts=seq > self._epoch, results=self._size["tool_results"] - results_before)

    def _loses_state(self, seq: int) -> bool:
        """Old reasoning gives way with old output, unless it is wanted, or is kept for as long as it is valid."""
        kept = self.transcript.wire.wants_old_state or self.transcript.binds_state
        return seq <= self._refused.get("state", 0) or (bool(self._batches) and seq < self._batches[-1] and not kept)

    def _entry(self, record: Record) -> Entry | None:
        if isinstance(record, UserMessage):
            return render.user_entry(record, self.fetch, self._shortened.get(record.id))
        if isinstance(record, AssistantMessage) and record.finish and record.parts:
            return render.assistant_entry(record, self.fetch, self._shortened)
        return render.note_entry(record.text) if isinstance(record, NoteAdded) and record.text else None

    def _instruct(self, blobs: dict[str, str | None], *, epoch: bool) -> None:
        values = {key: None if blob is None else self.fetch(blob).decode() for key, blob in blobs.items()}
        self.instructions = {key: blob for key, blob in (self.instructions | blobs).items() if blob}
        if epoch:
            self.block = "\n\n".join(instructions.render(key, value or "") for key, value in values.items())
            self.block = self._shown(self.block)
        else:
            self._append(render.note_entry("\n\n".join(instructions.render_change(*item) for item in values.items())))

    def _learn(self, message: AssistantMessage, *, counts: bool, results: int) -> None:
        if counts and message.context_tokens:
            self._reported, self._size_when_reported = message.context_tokens, self.size - results
        self.outputs.add(message, self.size, self._shortened)
        self.seen.maps[0].clear()
        for part in message.parts:
            if isinstance(part, ToolPart) and part.details and part.details.seen:
                self._see(part, part.details)

    def _see(self, part: ToolPart, details: ToolDetails) -> None:
        """An edit keeps what the model knew of a file current, but no more of it than the context still shows."""
        edited = [diff.path for diff in details.diffs or () if diff.status == "modified" and part.name != "write"]
        edited = list(map(self._own, edited))
        for path, known in (details.seen or {}).items():
            path = self._own(path)
            self.visited.add(path)
            if part.id in self._shortened:
                self.known_files.pop(path, None)
            elif path not in edited:
                learn(self.known_files, {path: known})
            elif (before := self.known_files.get(path)) is not None:
                learn(self.known_files, {path: known if before == version(before) else shown(version(known))})

    def _append(self, entry: Entry) -> None:
        self.transcript.append(entry := self._as_shown(entry))
        self._size.update(render.estimate(entry))

    def _as_shown(self, entry: Entry) -> Entry:
        """In a worktree, the model has the one name for a file that its commands have."""
        if not self._worktree:
            return entry
        if isinstance(entry, UserEntry):
            return replace(entry, text=self._shown(entry.text))
        parts = (
            replace(part, output=self._shown(part.output)) if isinstance(part, Call) else part for part in entry.parts
        )
        return replace(entry, parts=tuple(parts))

    def _own(self, path: str) -> str:
        """A fork's history names the files of the worktree that it came from."""
        moved = relocation.around(self._worktree.path) if self._worktree else None
        return moved.in_own_copy(path) if moved else path

    def _shown(self, text: str) -> str:
        moved = relocation.around(self._worktree.path) if self._worktree else None
        return moved.shown_in(text) if moved else text


def other_folder(text: str) -> NoteAdded:
    """Says that the session now works elsewhere. As an epoch with no instructions, it has them all read afresh."""
    return NoteAdded(id=new_id("note"), text=text, instructions={}, epoch=True)


def leaves_folder(record: Record) -> bool:
    """Whether it is such a note."""
    return isinstance(record, NoteAdded) and record.epoch and record.instructions == {}


def _starts_epoch(record: Record) -> bool:
    return isinstance(record, NoteAdded) and record.epoch


@dataclass
class _Outline:
    """What has to be known of the later records before the first is taken in."""

    notes: dict[int, NoteAdded] = field(default_factory=dict)
    places: dict[str, int] = field(default_factory=dict)
    steps: dict[str, int] = field(default_factory=dict)
    """The place of each part's step."""
    last_state: State | None = None

    @classmethod
    async def of(cls, records: list[tuple[int, Record]]) -> Self:
        outline = cls()
        for seq, record in records:
            outline.places[record.id] = seq
            if isinstance(record, AssistantMessage):
                outline.steps.update((part.id, seq) for part in record.parts)
                states = (part.state for part in record.parts if isinstance(part, TextPart) and part.state)
                outline.last_state = next(states, outline.last_state)
            elif isinstance(record, NoteAdded):
                outline.notes[seq] = record
            await pace()
        return outline

    def refused_through(self, model: str) -> dict[str, int]:
        refusals = (note.refused for note in self.notes.values() if note.refused)
        return {each.what: self.places.get(each.through, 0) for each in refusals if each.model == model}

    def ends_of_batches(self) -> list[int]:
        """The last step whose output gave way in each of the last two batches. No later one changes what is before."""
        batches = (note.shortened for note in self.notes.values() if note.shortened)
        ends = (max(self.steps.get(key, 0) if limit == 0 else 0 for key, limit in batch.items()) for batch in batches)
        return sorted(filter(None, ends))[-2:]

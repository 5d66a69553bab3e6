"""The durable events of a session, and the notifications that carry them."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from agentls_protocol.asks import Ask
from agentls_protocol.base import Error, Model, Open, Opt
from agentls_protocol.findings import Review
from agentls_protocol.jobs import Job
from agentls_protocol.messages import (
    Artifact,
    CallFacts,
    CompactionMessage,
    Finish,
    Message,
    Part,
    ResultFacts,
    TextPart,
    Todo,
    Tokens,
    ToolDetails,
    UserMessage,
)
from agentls_protocol.plans import Plan
from agentls_protocol.sessions import ContextEntry, Effort, Input, Mode, PendingRetry, RunResult, Session, Worktree

DeltaKind = Open[Literal["text", "reasoning", "toolInput", "toolOutput"]]

EVENTS: dict[str, type["EventData"]] = {}


class EventData(Model):
    event_type: ClassVar[str]

    def __init_subclass__(cls, *, event: str = "", **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if event:
            cls.event_type = event
            EVENTS[event] = cls


class SessionCreated(EventData, event="session.created"):
    workspace: str
    title: str
    agent: str
    model: str | None
    mode: Open[Mode]
    effort: Opt[Open[Effort]] = None
    defaults: list[str] = []
    one_off: Opt[bool] = None
    tools: Opt[list[str]] = None
    parent_id: Opt[str] = None
    forked_from: Opt[str] = None
    additional_folders: Opt[list[str]] = None
    branch: Opt[str] = None
    worktree: Opt[Worktree] = None


class SessionUpdated(EventData, event="session.updated"):
    """Carries the fields that changed."""

    title: Opt[str] = None
    agent: Opt[str] = None
    model: Opt[str] = None
    mode: Opt[Open[Mode]] = None
    effort: Opt[Open[Effort]] = None
    defaults: Opt[list[str]] = None
    one_off: Opt[bool] = None
    workspace: Opt[str] = None
    additional_folders: Opt[list[str]] = None
    branch: Opt[str] = None


class WorktreeDiscarded(EventData, event="worktree.discarded"):
    """The session's worktree is gone, and it works in its `workspace` from here on."""

    worktree: Opt[Worktree] = None
    """For a child, its parent's, if that has one: it works there instead."""


class SessionRewound(EventData, event="session.rewound"):
    """This message and all after it are gone."""

    message_id: str
    todos: list[Todo] = []
    """The list as it stood before that message."""


class InputAdmitted(EventData, event="input.admitted"):
    input: Input
    digest: Opt[str] = None
    """Of the prompt as it was sent, to tell a retry from a conflict."""


class InputWithdrawn(EventData, event="input.withdrawn"):
    input_id: str


class InputHeld(EventData, event="input.held"):
    """Sets `held` on these waiting inputs, or takes it off."""

    input_ids: list[str]
    held: bool


class InputPromoted(EventData, event="input.promoted"):
    """The input with this message's id left the inbox and joined the conversation."""

    message: UserMessage


class MessageCopied(EventData, event="message.copied"):
    """A fork took this message over."""

    message: Message


class Refused(Model):
    """What a model would not take, and is no longer sent."""

    model: str
    what: Open[Literal["state", "images"]]
    through: str
    """The last message or note that this holds for."""


class NoteAdded(EventData, event="note.added"):
    """Something told to the model alone. Notes are not listed as messages."""

    id: str
    text: str = ""
    instructions: Opt[dict[str, str | None]] = None
    """Instruction sources by key: the blob with the new value, or null for one that is gone."""
    epoch: bool = False
    """These instructions are the whole block in the system prompt, not a change to it."""
    tools: Opt[list[str]] = None
    """The tools offered from here on."""
    shortened: Opt[dict[str, int]] = None
    """By the id of a call's part or of a prompt: how many characters of it the model sees from here on."""
    known: Opt[str] = None
    """After a compaction: the blob with what the daemon itself tells the model, beside the summary."""
    seen: Opt[dict[str, str]] = None
    """The files that have changed since the model read them, in the form of a result's `seen`."""
    refused: Opt[Refused] = None
    started: Opt[int] = None
    """If it says that jobs or children are gone: when the first began. A history that goes past then is told again."""


class RunStarted(EventData, event="run.started"):
    pass


class TurnEnded(EventData, RunResult, event="turn.ended"):
    input_ids: list[str]


class RunEnded(EventData, RunResult, event="run.ended"):
    pass


class MessageEvent(EventData):
    message_id: str


class StepStarted(MessageEvent, event="step.started"):
    """Adds an assistant message. A further attempt empties the same one and moves it to the end."""

    agent: str
    model: str
    attempt: int
    context_window: Opt[int] = None


class Usage(Model):
    tokens: Tokens = Field(default_factory=Tokens)
    cost: Opt[float] = None


class StepEnded(MessageEvent, Usage, event="step.ended"):
    finish: Finish


class StepFailed(MessageEvent, Usage, event="step.failed"):
    finish: Finish
    error: Error


class RetryScheduled(MessageEvent, Usage, event="retry.scheduled"):
    attempt: int
    """The one that comes next."""
    delay: float
    """In seconds from the event's time."""
    error: Error


class RetryUpdated(EventData, event="retry.updated"):
    """The session's `retry`: a wait, its own or a child's, has begun or ended."""

    retry: PendingRetry | None


class PartStarted(MessageEvent, event="part.started"):
    """Appends an open part, to which deltas then add."""

    part: Part


class PartEnded(MessageEvent, event="part.ended"):
    """Replaces an open text or reasoning part. One that began as text may end as reasoning."""

    part: TextPart


class ToolEvent(MessageEvent):
    """Its further fields are merged into the part."""

    part_id: str
    call_id: str
    name: str


class ToolCalled(CallFacts, ToolEvent, event="tool.called"):
    """The call is complete: its status is `pending`."""

    hosted: bool = False
    input: dict[str, Any]
    raw_input: Opt[str] = None
    title: Opt[str] = None
    state: Opt[dict[str, Any]] = None


class ToolStarted(ToolEvent, event="tool.started"):
    """The call is allowed: its status is `running`."""


class FileIntent(Model):
    path: str
    before: str | None
    """The SHA-256 of the file's bytes; null if there is no file."""
    after: str | None


class ToolWriting(ToolEvent, event="tool.writing"):
    """Logged before files change, so that recovery can tell how far the change came."""

    files: list[FileIntent]


class ToolDelegated(ToolEvent, event="tool.delegated"):
    children: list[str]


class ToolCompleted(ResultFacts, ToolEvent, event="tool.completed"):
    output: str
    details: Opt[ToolDetails] = None
    state: Opt[dict[str, Any]] = None


class ToolFailed(ResultFacts, ToolEvent, event="tool.failed"):
    error: Error
    output: Opt[str] = None
    """What it had printed."""
    state: Opt[dict[str, Any]] = None


class AskOpened(EventData, Ask, event="ask.opened"):
    pass


class AskClosed(EventData, event="ask.closed"):
    ask_id: str
    answer: str | None
    """Null if it was cancelled."""
    feedback: Opt[str] = None


class CompactionStarted(EventData, event="compaction.started"):
    """Adds a message. A manual one has the id of its input, which leaves the inbox."""

    message: CompactionMessage


class CompactionEnded(MessageEvent, Usage, event="compaction.ended"):
    summary: str
    keep_from: Opt[str] = None
    context_tokens: int


class CompactionFailed(MessageEvent, Usage, event="compaction.failed"):
    error: Error


class UsageCharged(EventData, Usage, event="usage.charged"):
    """A child's usage, charged to its root session."""

    child_id: str


class ContextPut(EventData, ContextEntry, event="context.put"):
    pass


class ContextRemoved(EventData, event="context.removed"):
    key: str


class TodosUpdated(EventData, event="todos.updated"):
    todos: list[Todo]


class PlanUpdated(EventData, event="plan.updated"):
    plan: Plan | None
    """Null if it was dismissed or rewound."""


class ReviewUpdated(EventData, event="review.updated"):
    """A review is done, or findings were dismissed or sent to be fixed. `review.get` has them as they are now."""

    review: Review


class JobsUpdated(EventData, event="jobs.updated"):
    """A job has started or ended. These are the session's own that run now."""

    jobs: list[Job]


class ChangesUpdated(EventData, event="changes.updated"):
    """`changes.list` has a new answer for these files."""

    paths: list[str]


class ArtifactSaved(EventData, Artifact, event="artifact.saved"):
    id: Opt[str] = None
    """Of the message that stands for it in history. Always sent."""


class Notice(EventData, event="notice"):
    """Something the user should know that stops nothing, such as a broken MCP server."""

    message: str
    id: Opt[str] = None
    """Of the message that stands for it in history. Always sent."""


class Event(Model):
    session_id: str
    seq: int
    """Gapless, from 1."""
    type: str
    time: int
    data: dict[str, Any]

    def parsed(self) -> EventData | None:
        """`data` as its own type; None for an event from a later release."""
        return EVENTS[self.type].model_validate(self.data) if self.type in EVENTS else None


class Delta(Model):
    session_id: str
    message_id: str
    part_id: str
    kind: DeltaKind
    text: str
    reset: Opt[bool] = None
    """The text replaces what the client holds of this part and kind."""
    summary: Opt[str] = None
    """With the `toolInput` of a long call: the part's `summary`, if the start of the arguments gives it."""


class SessionChanged(Model):
    session: Session
    asks: list[Ask]
    deleted: Opt[bool] = None

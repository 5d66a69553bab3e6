"""Sessions, their inbox and their context entries."""

from typing import Any, Literal

from pydantic import Field

from agentls_protocol._choices import Effort as Effort
from agentls_protocol._choices import Mode as Mode
from agentls_protocol.base import (
    Error,
    Model,
    Open,
    Opt,
    Params,
    PatientParams,
    Remedy,
    SessionParams,
    TurnRules,
    WorkspaceParams,
)
from agentls_protocol.changes import Take
from agentls_protocol.findings import ReviewRequest
from agentls_protocol.jobs import Job
from agentls_protocol.messages import Attached, Attachment, Todo, Tokens
from agentls_protocol.plans import Plan

MAX_FOLDERS = 100

Delivery = Literal["steer", "queue"]
Status = Open[Literal["idle", "running", "waiting"]]
Outcome = Open[Literal["completed", "interrupted", "failed", "step-limit", "cost-limit", "time-limit", "no-progress"]]


class Ending(Model):
    """Why a run did not complete, in the words that every client shows."""

    label: str
    """A word for a list: `Stopped` or `Failed`."""
    message: str
    """A sentence. For a failure, the error's."""
    severity: Open[Literal["info", "warning", "error"]]
    remedies: list[Remedy]
    """The best first."""


class Worktree(Model):
    """A private copy of the project."""

    id: str
    path: str
    """Its top, which an editor can open."""
    folder: str
    """What the session's `workspace` is in it."""


class PendingRetry(Model):
    """A wait before the model is asked again."""

    attempt: int
    """The one that comes next."""
    error: Error
    time: int
    """When the wait ends."""
    child_id: Opt[str] = None
    """The child that waits, if it is not the session itself."""


class Session(Model):
    id: str
    workspace: str
    additional_folders: Opt[list[str]] = None
    """Where it and its children work as they do in the workspace."""
    title: str
    agent: str
    model: str | None
    """Null while none is set up."""
    mode: Open[Mode]
    effort: Opt[Open[Effort]] = None
    """Left out until someone has chosen one for this session."""
    defaults: list[str] = []
    """Which of `model` and `mode` follow the settings, because nobody chose them for this session."""
    one_off: Opt[bool] = None
    """The mode was chosen for a script's turns. An editor's next turn is in the settings' mode."""
    status: Status
    """`waiting` means that an ask is open."""
    tokens: Tokens
    cost: float | None
    """In dollars, children included; null without a price."""
    context_tokens: int = 0
    """The size of the context at the last step."""
    context_window: Opt[int] = None
    outcome: Opt[Outcome] = None
    """Of the last run."""
    error: Opt[Error] = None
    """Of the last run."""
    ending: Opt[Ending] = None
    """Of the last run, unless it completed or the session was rewound since."""
    retry: Opt[PendingRetry] = None
    """While it or one of its children waits for a provider."""
    todos: list[Todo] = []
    plan: Opt[Plan] = None
    jobs: Opt[list[Job]] = None
    """Its own background jobs that run now. Left out until it has had one."""
    tools: Opt[list[str]] = None
    parent_id: Opt[str] = None
    """Set on a child that `delegate` started."""
    forked_from: Opt[str] = None
    branch: Opt[str] = None
    """The git branch on which it last worked; with a detached HEAD, the start of the commit's id."""
    worktree: Opt[Worktree] = None
    """Where it works instead of in `workspace`. A child without one of its own has its parent's."""
    changed_files: Opt[int] = None
    """With `overview`: how many files it and its children have changed, less those that were taken back."""
    waits_for: Opt[str] = None
    """With `overview`: what it needs of the user, in a line: an open ask, a prompt that did not start, or a plan."""
    created: int
    updated: int


class Defaults(Model):
    agent: str
    model: str | None
    mode: Open[Mode]


class CreateParams(Params):
    workspace: str
    """An absolute path."""
    additional_folders: Opt[list[str]] = Field(default=None, max_length=MAX_FOLDERS)
    """Absolute paths. Files and commands there are treated like those of the workspace."""
    title: Opt[str] = None
    agent: Opt[str] = None
    model: Opt[str] = None
    mode: Opt[Mode] = None
    one_off: Opt[bool] = None
    """With `mode`: it holds until an editor starts a turn, which goes back to the settings' mode."""
    effort: Opt[Effort] = None
    tools: Opt[list[str]] = None
    """The only tools that this session may use. `*` is a wildcard."""
    worktree: Opt[bool] = None
    """It works in a private copy of the project, which starts from what the user sees now."""


class DeleteParams(SessionParams):
    force: Opt[bool] = None
    """Also if its worktree has work that was never applied."""


class UpdateParams(SessionParams):
    one_off: Opt[bool] = None
    """As for `session.create`."""
    title: Opt[str] = None
    agent: Opt[str] = None
    model: Opt[str] = None
    mode: Opt[Mode] = None
    effort: Opt[Effort] = None
    workspace: Opt[str] = None
    additional_folders: Opt[list[str]] = Field(default=None, max_length=MAX_FOLDERS)
    """The whole list."""


class ListParams(WorkspaceParams):
    query: Opt[str] = None
    """Words to find in the sessions' titles and messages."""
    parent_id: Opt[str] = None
    """List this session's children, which are otherwise left out."""
    id_prefix: Opt[str] = Field(default=None, min_length=1, max_length=200)
    """Only those whose id starts so, children included. `ses_` may be left out."""
    changed: Opt[bool] = None
    """True: only those that have changed files, even if all of it has been kept or reverted."""
    waiting: Opt[bool] = None
    """True: only those that wait for the user, and so have a `waitsFor`. False: only the others."""
    prompted: Opt[bool] = None
    """True: only those that have had a prompt, even one that still waits. False: only the others."""
    overview: Opt[bool] = None
    """Adds `changedFiles` and `waitsFor`."""
    cursor: Opt[str] = None
    limit: int = Field(default=50, ge=1, le=1000)


class TurnLimits(Params):
    """For a turn, its children, and the turns that their reports start. Reaching one ends the run."""

    seconds: Opt[float] = Field(default=None, gt=0, le=10**9)
    """From the start of the turn, waiting for answers included. What is under way then is stopped."""
    cost: Opt[float] = Field(default=None, gt=0, le=10**9)
    """In dollars. No step starts once this is spent. A model with no price is refused."""
    steps: Opt[int] = Field(default=None, ge=1, le=10**9)


class PromptParams(PatientParams, SessionParams):
    text: str
    id: Opt[str] = Field(default=None, min_length=1, max_length=200)
    """Choose one to make a retry safe: the same id is admitted once."""
    attachments: list[Attachment] = []
    delivery: Delivery = "steer"
    """`steer` joins at the next step; `queue` waits until the turn would end."""
    run: bool = True
    """False admits the prompt without waking the session."""
    output_schema: Opt[dict[str, Any]] = None
    """A JSON Schema: the turn completes only with a result that fits it."""
    allow: list[str] = []
    """Permission rules that hold for this turn only."""
    deny: Opt[TurnRules] = None
    """Rules that refuse calls, whatever else allows them. They hold for the same work as `limits`."""
    limits: Opt[TurnLimits] = None
    mentions: bool = False
    """Also attach what the text's `@` mentions name, as `mention.find` lists them."""
    typed: Opt[bool] = None
    """A person has just typed the text, so a plain yes approves the plan that it answers."""
    ask_id: Opt[str] = None
    """The ask that the user was looking at. If it is still open, the text answers a question, or refuses a
    permission and says why. Words never allow, and a plain yes is `ask.invalid-answer`.
    A slash command answers nothing.
    """
    hold: Opt[bool] = None
    """If the run stops or fails before it gets to this prompt, the prompt is `held`."""


class StartReviewParams(PatientParams, ReviewRequest, SessionParams):
    limits: Opt[TurnLimits] = None


class Admitted(Model):
    id: str
    message: Opt[str] = None
    """What a built-in command such as `/model NAME` did. Its turn is over already, with this as its text."""
    session_id: Opt[str] = None
    """The new session that has the input, when a plan is approved for a fresh context. Go on there."""


class ResumeParams(PatientParams, SessionParams):
    """An unfinished turn keeps its prompts' `allow` and `deny`, but not their `limits`. These add to it."""

    allow: TurnRules = []
    deny: Opt[TurnRules] = None
    limits: Opt[TurnLimits] = None
    wait: bool = True
    """False answers at once. `outcome` is then null only if a run is under way: else the last one's, or `completed`."""


class WaitParams(SessionParams):
    input_id: Opt[str] = None


class RunResult(Model):
    outcome: Outcome | None
    """Null if the session never ran."""
    text: str
    """The last answer."""
    output: Opt[Any] = None
    """The submitted result, with an output schema."""
    error: Opt[Error] = None
    ending: Opt[Ending] = None
    """Sent with every outcome but `completed`."""


class ForkParams(SessionParams):
    message_id: Opt[str] = None
    """Take the history before this message; without it, all that is settled."""


class RewindParams(SessionParams):
    message_id: str
    """A user message: it and all that follows leave the conversation."""
    revert: bool = True
    """Also take back the file changes of those turns."""
    take: Opt[Take] = None
    """As for `changes.revert`."""


class SubscribeParams(SessionParams):
    after_seq: Opt[int] = Field(default=None, ge=0)


class Subscribed(Model):
    seq: int
    """The last event so far."""


class ExportParams(SessionParams):
    format: Literal["markdown", "json"] = "markdown"


class Exported(Model):
    text: str


class ContextUsage(Model):
    """An estimate in tokens of the next request, by part."""

    system: int = 0
    tool_schemas: int = 0
    text: int = 0
    tool_calls: int = 0
    tool_results: int = 0
    images: int = 0
    provider_state: int = 0
    total: int = 0
    """The provider's last count plus an estimate of what came since, so not the sum of the parts."""
    window: Opt[int] = None


class Input(Model):
    """Something that waits in the inbox."""

    id: str
    kind: Open[Literal["prompt", "compaction", "command"]] = "prompt"
    """A `command` is a built-in one that was done at once: it is admitted and withdrawn in one commit.

    So is a prompt that was only the answer to an ask.
    """
    text: str = ""
    expanded: Opt[str] = None
    commands: Opt[list[str]] = None
    """A slash command's inline shell commands, which run as `shell` calls before the model is asked."""
    focus: Opt[str] = None
    attachments: list[Attached] = []
    given: Opt[list[Attachment]] = None
    """What its sender attached, as `draft.get` gives it back."""
    delivery: Open[Delivery] = "steer"
    hold: Opt[bool] = None
    held: Opt[bool] = None
    """Its run stopped short of it. No later prompt starts it: only `session.resume` does."""
    synthetic: bool = False
    started_by: Opt[str] = None
    """For a report: the message whose call started the job or the children."""
    review: Opt[ReviewRequest] = None
    """Its turn is this review."""
    output_schema: Opt[dict[str, Any]] = None
    instructions: Opt[str] = None
    """For a compaction: what its summary should attend to."""
    allow: list[str] = []
    deny: Opt[list[str]] = None
    limits: Opt[TurnLimits] = None


class CompactParams(PatientParams, SessionParams):
    instructions: Opt[str] = None
    """What the summary should attend to, in up to 10,000 characters."""


class InputParams(SessionParams):
    input_id: str


class Draft(Model):
    """A prompt as its sender wrote it. `text` and `attachments` go straight into `session.prompt`, in any session."""

    id: str
    text: str
    attachments: list[Attachment]
    """Those with a `mention` are in the text already, so do not show them again. A selection is its file's lines."""


class DraftParams(SessionParams):
    id: str
    """Of an input or a user message, even if it was withdrawn or rewound."""


class DraftListParams(Params):
    workspace: str
    session_id: Opt[str] = None
    """This session's prompts come first."""
    limit: int = Field(default=100, ge=1, le=1000)


class ContextKeyParams(SessionParams):
    key: str = Field(min_length=1, max_length=200)


class ContextPutParams(ContextKeyParams):
    value: Any
    """Any JSON of up to 8 KiB."""


class ContextEntry(Model):
    key: str
    value: Any

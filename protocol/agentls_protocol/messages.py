"""A session's history. Times are milliseconds since the epoch; lines count from 1; paths are absolute."""

from typing import Annotated, Any, Literal

from pydantic import Field, Tag

from agentls_protocol.base import Error, Model, Open, Opt, Page, Params, SessionParams, Unknown, _by_type
from agentls_protocol.diffs import DiffHunk, DiffStat

Finish = Open[Literal["stop", "tool-calls", "length", "content-filter", "pause", "error", "aborted"]]
ToolStatus = Open[Literal["streaming", "pending", "running", "completed", "failed"]]
ToolKind = Literal["read", "edit", "search", "execute", "fetch", "question", "plan", "delegate", "other"]


class Tokens(Model):
    input: int = 0
    """Uncached."""
    output: int = 0
    """Without reasoning."""
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0


class Attachment(Params):
    """Something to show the model with a prompt. The daemon reads it when the prompt is admitted."""

    type: Literal["file", "selection", "text", "image", "hunk", "resource"]
    """`selection` is what `editor.focus` last reported as selected."""
    path: Opt[str] = None
    """For `file`: absolute, relative to the workspace, or a buffer's URI. For `hunk`, its file.

    For `resource`, one of an MCP server, as `SERVER:URI`. Else a label.
    """
    hunk_id: Opt[str] = None
    """For `hunk`: one of `changes.list`. The prompt is then a comment on it."""
    start_line: Opt[int] = Field(default=None, ge=1)
    end_line: Opt[int] = Field(default=None, ge=1)
    """Inclusive."""
    text: Opt[str] = None
    data: Opt[str] = None
    """For `image`: base64."""
    media_type: Opt[str] = None
    blob: Opt[str] = None
    """For `text` and `image`, with `sessionId`: content that a session has stored, in place of `text` or `data`."""
    session_id: Opt[str] = None
    mention: Opt[str] = None
    """The `@` mention that stands for it in the prompt's text. It is attached only if the text still has that."""


class Attached(Model):
    """Stored content that the model was shown; `blob.get` fetches it."""

    name: str
    media_type: str
    blob: str


class FileDiff(Model):
    path: str
    diff: str
    """A unified diff."""
    status: Open[Literal["added", "modified", "deleted"]] = "modified"
    hunks: Opt[list[DiffHunk]] = None
    """`diff` as data. Always sent."""
    stat: Opt[DiffStat] = None
    """Always sent."""


class Todo(Model):
    text: str
    status: Open[Literal["pending", "in-progress", "done"]]


class TextPart(Model):
    id: str
    type: Literal["text", "reasoning"]
    text: str
    tentative: Opt[bool] = None
    """Only while it is open: nothing is known of this model yet, and the text may end as reasoning."""
    cut: Opt[bool] = None
    """The stream broke off here. Unless a prompt or a call comes first, the next text goes on from it."""
    state: Opt[dict[str, Any]] = None
    """The provider's own state, such as a signature. Opaque."""


class ToolDetails(Model):
    """What a client can show of a tool's result, beyond its text."""

    diffs: Opt[list[FileDiff]] = None
    images: Opt[list[Attached]] = None
    exit_code: Opt[int] = None
    full_output: Opt[str] = None
    """The blob with the whole output, when `output` is only its head and tail."""
    seen: Opt[dict[str, str]] = None
    """The files that the model now knows, each with the hash of its text."""
    trailer: Opt[int] = None
    """How many characters at the end of `output` are for the model alone. `body` is the rest."""


class Place(Model):
    path: str
    """Absolute, or a buffer's URI."""
    line: Opt[int] = None


class Code(Model):
    text: str
    language: str
    """In lower case, as on a Markdown fence: `bash`, `python`, `json`, `markdown`, `text`."""


class CallFacts(Model):
    """What a tool call is, for a client that knows no tool by name."""

    kind: Opt[Open[ToolKind]] = None
    """What sort of thing the tool does. Always sent."""
    label: Opt[str] = None
    """The tool in a word or two, for a person: `Read`, `Run`. Always sent."""
    summary: Opt[str] = None
    """One line to follow the label: a path from the workspace, a command, `3 tasks`."""
    place: Opt[Place] = None
    """The file that the call is about. Once it has changed files, the first changed line."""
    source: Opt[Code] = None
    """What the call runs or asks, in full. For a tool that has nothing better to show, its arguments."""
    background: Opt[bool] = None
    """The work goes on after the call has ended."""
    todos: Opt[list[Todo]] = None
    """The list that the call sets."""


class ResultFacts(Model):
    """How a tool call went, for a client that knows no tool by name."""

    body: Opt[str] = None
    """What to show in place of `output`, if that has sentences meant for the model. It may be empty."""
    markdown: Opt[bool] = None
    """The output, or the error's message, is Markdown and not plain text."""
    notes: Opt[list[str]] = None
    """Remarks to show beside the result, such as new diagnostics. One may have several lines."""
    answer: Opt[str] = None
    """What the user said to a question, or along with allowing or refusing the call."""
    refused: Opt[bool] = None
    """The user said no. `error` is then worded for the model: show `answer` instead."""
    proposed: Opt[list[FileDiff]] = None
    """What the call asked to change, if the user refused it."""
    failure: Opt[Open[Literal["failed", "rejected", "stopped"]]] = None
    """`failed` is an error or a non-zero exit code. The others are no fault: a refusal, and an interrupt."""
    place: Opt[Place] = None
    """The file that the call is about. Once it has changed files, the first changed line."""


class ToolPart(ResultFacts, CallFacts):
    id: str
    type: Literal["tool"] = "tool"
    call_id: str
    """The model's id for the call: unique only within its message."""
    name: str
    hosted: bool = False
    """Run by the provider, not by the daemon."""
    status: ToolStatus
    input: dict[str, Any] = {}
    raw_input: Opt[str] = None
    """The arguments as they came, when they are not a JSON object."""
    title: Opt[str] = None
    """The call's subject in one line: a path, a pattern, a command."""
    output: Opt[str] = None
    error: Opt[Error] = None
    details: Opt[ToolDetails] = None
    children: Opt[list[str]] = None
    """The sessions that the call started."""
    state: Opt[dict[str, Any]] = None


Part = Annotated[
    Annotated[TextPart, Tag("text")]
    | Annotated[TextPart, Tag("reasoning")]
    | Annotated[ToolPart, Tag("tool")]
    | Annotated[Unknown, Tag("unknown")],
    _by_type("text", "reasoning", "tool"),
]


class UserMessage(Model):
    id: str
    """The id of the prompt, and of the turn that it starts."""
    type: Literal["user"] = "user"
    time: int
    text: str
    attachments: list[Attached] = []
    given: Opt[list[Attachment]] = None
    """What its sender attached, as `draft.get` gives it back."""
    synthetic: bool = False
    """From the daemon (a job or a child finished), not from the user."""
    started_by: Opt[str] = None
    """For such a report: the message whose call started the job or the children."""
    expanded: Opt[str] = None
    """What the model reads instead of `text`, when that is a slash command."""
    focus: Opt[str] = None
    """What the model is told about where the user was looking."""


class AssistantMessage(Model):
    id: str
    type: Literal["assistant"] = "assistant"
    time: int
    agent: str
    model: str
    parts: list[Part] = []
    finish: Finish | None = None
    """Null while the step is open."""
    error: Opt[Error] = None
    tokens: Tokens = Field(default_factory=Tokens)
    cost: Opt[float] = None
    context_tokens: Opt[int] = None
    """The size of the context after this step, as the provider counted it."""


class CompactionMessage(Model):
    id: str
    type: Literal["compaction"] = "compaction"
    time: int
    reason: Open[Literal["manual", "auto", "overflow"]]
    status: Open[Literal["running", "completed", "failed"]] = "running"
    instructions: Opt[str] = None
    """What the user asked the summary to attend to."""
    summary: str = ""
    keep_from: Opt[str] = None
    """The first older message that the model still sees verbatim."""
    error: Opt[Error] = None
    tokens: Tokens = Field(default_factory=Tokens)
    cost: Opt[float] = None


class Artifact(Model):
    name: str
    version: int
    media_type: str
    size: int
    blob: str


class NoticeMessage(Model):
    """A `notice` event in its place. Listed only with `include`; the model never sees it."""

    id: str
    type: Literal["notice"] = "notice"
    time: int
    text: str


class ArtifactMessage(Artifact):
    """An `artifact.saved` event in its place. Listed only with `include`."""

    id: str
    type: Literal["artifact"] = "artifact"
    time: int


Message = Annotated[
    Annotated[UserMessage, Tag("user")]
    | Annotated[AssistantMessage, Tag("assistant")]
    | Annotated[CompactionMessage, Tag("compaction")]
    | Annotated[NoticeMessage, Tag("notice")]
    | Annotated[ArtifactMessage, Tag("artifact")]
    | Annotated[Unknown, Tag("unknown")],
    _by_type("user", "assistant", "compaction", "notice", "artifact"),
]


class MessagesParams(SessionParams):
    cursor: Opt[str] = None
    limit: int = Field(default=100, ge=1, le=1000)
    order: Literal["asc", "desc"] = "asc"
    """`desc` gives the newest first."""
    include: list[Literal["notice", "artifact"]] = []
    """Further types of message to list, each in its place. They do not count towards `limit`."""


class MessagePage(Page[Message]):
    seq: int
    """The last event that this page reflects: subscribe after it."""


class BlobParams(SessionParams):
    blob: str


class Blob(Model):
    data: str
    """Base64."""

"""A session's history. Times are milliseconds since the epoch; lines count from 1; paths are absolute."""

from typing import Annotated, Any, Literal

from pydantic import Field, Tag

from agentls_protocol.base import Error, Model, Open, Opt, Page, Params, SessionParams, Unknown, _by_type

Finish = Open[Literal["stop", "tool-calls", "length", "content-filter", "pause", "error", "aborted"]]
ToolStatus = Open[Literal["streaming", "pending", "running", "completed", "failed"]]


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

    type: Literal["file", "selection", "text", "image"]
    """`selection` is what `editor.focus` last reported as selected."""
    path: Opt[str] = None
    """For `file`: absolute, relative to the workspace, or a buffer's URI. For the others, a label."""
    start_line: Opt[int] = Field(default=None, ge=1)
    end_line: Opt[int] = Field(default=None, ge=1)
    """Inclusive."""
    text: Opt[str] = None
    data: Opt[str] = None
    """For `image`: base64."""
    media_type: Opt[str] = None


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


class Todo(Model):
    text: str
    status: Open[Literal["pending", "in-progress", "done"]]


class TextPart(Model):
    id: str
    type: Literal["text", "reasoning"]
    text: str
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


class ToolPart(Model):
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
    synthetic: bool = False
    """From the daemon (a job or a child finished), not from the user."""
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
    summary: str = ""
    keep_from: Opt[str] = None
    """The first older message that the model still sees verbatim."""
    error: Opt[Error] = None
    tokens: Tokens = Field(default_factory=Tokens)
    cost: Opt[float] = None


Message = Annotated[
    Annotated[UserMessage, Tag("user")]
    | Annotated[AssistantMessage, Tag("assistant")]
    | Annotated[CompactionMessage, Tag("compaction")]
    | Annotated[Unknown, Tag("unknown")],
    _by_type("user", "assistant", "compaction"),
]


class MessagesParams(SessionParams):
    cursor: Opt[str] = None
    limit: int = Field(default=100, ge=1, le=1000)
    order: Literal["asc", "desc"] = "asc"
    """`desc` gives the newest first."""


class MessagePage(Page[Message]):
    seq: int
    """The last event that this page reflects: subscribe after it."""


class BlobParams(SessionParams):
    blob: str


class Blob(Model):
    data: str
    """Base64."""


class Artifact(Model):
    name: str
    version: int
    media_type: str
    size: int
    blob: str

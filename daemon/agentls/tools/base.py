"""What a tool is, and all that it can reach."""

import math
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar, get_type_hints

from pydantic import BaseModel, Field, ValidationError

from agentls.config.settings import Settings
from agentls.errors import explain
from agentls.permissions.needs import Decision, Need
from agentls.permissions.policy import Policy
from agentls.process.output import Output
from agentls.process.sandbox import Sandbox
from agentls.process.sandbox.folders import SessionFolder
from agentls.providers.types import Image, ToolSpec
from agentls.text.listing import first_few
from agentls.workspace.files.paths import FileId, display
from agentls.workspace.files.snapshot import Snapshot
from agentls.workspace.resources import Resources
from agentls.workspace.workspace import Workspace
from agentls_protocol.asks import FilePreview
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import AskClosed, EventData, FileIntent
from agentls_protocol.messages import Artifact, CallFacts, FileDiff, ToolKind

OUTPUT_BOUND = 40_000
"""Characters of a result that the model gets whole. Of a longer one it gets the head and the tail."""
MAX_SUMMARY = 200
MAX_PAGE = OUTPUT_BOUND - 1000
"""It leaves room for notes, so that a page is never cut again."""
_MIN_PAGE = 4_000
_COMMENTS = ("description", "explanation", "justification", "instruction", "instructions", "reason")
"""Arguments with which other agents' tools are told why they are called. They never change what a call does."""
_HARMLESS = (*_COMMENTS, "max_output_tokens", "yield_time_ms", "filter", "prefix_rule")
"""Nor do these: they are about how much of the output comes and when, or which rule to offer the user."""
_INSTEAD = {
    "edits": "Make a call for each edit: they run in order.",
    "questions": "Make a call for each question.",
    "new_source": "Quote a cell's text as read shows it.",
    "env": "Set variables in the command.",
}


class ToolError(AgentlsError):
    """A tool's own failure. It goes back to the model, so it says what to do instead."""

    def __init__(self, message: str) -> None:
        super().__init__("tool.execution", message)


@dataclass(frozen=True, slots=True)
class Scope:
    """The session as it was sampled for one step."""

    session_id: str
    root_id: str
    """The session at the top of its tree. Review and asks belong to it."""
    turn_id: str
    """The root's current turn."""
    workspace: Workspace
    settings: Settings
    agent: str
    family: str
    policy: Policy
    client_id: str | None
    """The client that sent the turn's input. It may be gone."""
    env: Mapping[str, str]
    """That client's environment for commands: provider keys are taken out."""
    resources: Resources
    """The session's."""
    root_resources: Resources
    depth: int
    """How many parents the session has."""
    sandbox: Sandbox | str
    """Or why mode `auto` has none. It is empty in the other modes."""
    window: int | None = None
    """The model's, in tokens."""
    ready_by: float = math.inf
    """When the time of a prompt that is about to be taken runs out. A source waits for nothing past that."""
    works_apart: bool = False
    """It is a child, and its worktree is not its root's."""

    @property
    def page_size(self) -> int:
        """Characters of a file or a search that one result shows: about an eighth of the window."""
        return min(MAX_PAGE, max(_MIN_PAGE, self.window // 2)) if self.window else MAX_PAGE

    @property
    def folder(self) -> Path:
        return self.workspace.folder

    @property
    def additional_folders(self) -> tuple[str, ...]:
        return self.policy.additional_folders

    @property
    def own_folder(self) -> SessionFolder:
        """It holds the /tmp of the session and its children."""
        return SessionFolder.of(self.workspace.locations, self.root_id)

    def relative(self, path: FileId) -> str:
        return self.own_folder.inside(str(path)) or display(path, self.folder)

    async def read(self, path: FileId) -> Snapshot:
        return await self.workspace.files.read(path, prefer=self.client_id)

    def unsaved(self, root: Path) -> dict[Path, str]:
        return self.workspace.files.unsaved(root, prefer=self.client_id)

    def tracking_changes(self, command: str = "", *, job: bool = False) -> AbstractAsyncContextManager[None]:
        """Puts what changes on disk during the block down to the turn."""
        commands, further = self.workspace.changes.commands, list(map(Path, self.additional_folders))
        self.workspace.mirrored.update(further)
        return commands.watching(self.root_id, self.turn_id, self.folder, command, further, env=self.env, job=job)


@dataclass(slots=True)
class ToolResult:
    output: str
    """What the model reads."""
    diffs: Sequence[FileDiff] = ()
    images: Sequence[Image] = ()
    exit_code: int | None = None
    seen: Mapping[str, str] = field(default_factory=dict)
    """The files that the model now knows, each with the hash of its text."""
    waited: bool = False
    """The call was a way of waiting, so repeating it is no sign of being stuck."""
    body: str | None = None
    """The start of `output` that the user is shown, if the rest is for the model alone."""
    notes: list[str] = field(default_factory=list)
    """What the user should know of that rest."""
    answer: str | None = None
    """What the user said to a question."""

    def remark(self, text: str, note: str = "") -> None:
        """Appends `text` for the model, and shows the user `note` beside the result."""
        self.body = self.output if self.body is None else self.body
        self.output += text
        self.notes += [note] if note else []

    def name_unused(self, arguments: Sequence[str]) -> None:
        if arguments:
            self.remark(f"\n[Ignored, as it does not apply here: {', '.join(arguments)}]")


def noted(output: str, *notes: str, **fields: Any) -> ToolResult:
    """A result with notes, which the model reads in brackets below the output."""
    told = list(filter(None, notes))
    gap = "\n" if told and output and not output.endswith("\n") else ""
    text = output + gap + "\n".join(f"[{note}]" for note in told)
    return ToolResult(text or "(no output)", body=output, notes=told, **fields)


class Arguments(BaseModel):
    """A tool's arguments. Describe a field with `Field(description=...)`, and only where its name does not.

    One whose type is in `SkipJsonSchema` is taken but not advertised.
    """


class Delegation(Arguments):
    tasks: list[str] = Field(min_length=1, description="Each self-contained: a child cannot see this chat")
    agent: str | None = Field(default=None, description="`explore` only searches")
    wait: bool = Field(default=True, description="If false, you go on and are told when they finish")
    output_schema: dict[str, Any] | None = Field(default=None, description="A JSON Schema for each result")
    worktree: bool = Field(default=False, description="Each edits its own copy, merged back after")


Edits = Sequence[tuple[FileDiff, FilePreview]]
"""What an ask shows of each file that a call would change."""


class Consent(Protocol):
    """How what a call has started can ask for more, also long after the call. It keeps no step in memory."""

    @property
    def policy(self) -> Callable[[Settings | None], Policy]: ...

    @property
    def tell_model(self) -> Callable[[str], None]: ...

    @property
    def notice(self) -> Callable[[str], None]: ...

    @property
    def end_run(self) -> Callable[[], object]: ...

    async def ask(self, decision: Decision, *needs: Need, title: str, command: str | None = None) -> AskClosed:
        """If this is cancelled, the ask is withdrawn."""

    async def question(self, title: str, options: list[str]) -> AskClosed: ...


class ToolContext(Protocol):
    """One call's view of its session."""

    scope: Scope
    message_id: str
    report: Callable[[str, bool], None]
    """Tells the model, and with true may wake the session, long after the call. It keeps no step in memory."""

    @property
    def consent(self) -> Consent: ...

    async def permit(
        self, *needs: Need, title: str = "", command: str | None = None, edits: Edits = (), unsaved: Sequence[Path] = ()
    ) -> None:
        """Returns once all needs are allowed, asking if need be, and the call is logged as running; else raises.

        Every tool calls it before it has any effect: recovery reports a call that did not as never started.
        An ask offers to save the `unsaved` files first.
        """

    async def intend(self, files: Sequence[FileIntent]) -> None:
        """Puts on disk what is about to be written."""

    def stream(self, text: str) -> None:
        """Shows live output to clients. If the call is aborted, the end of it is kept."""

    async def last_output(self, text: str) -> str:
        """A failing call's output, for its error, in place of what it streamed. If cut, it has the whole's address."""

    def keeping(self, output: Output) -> AbstractAsyncContextManager[None]:
        """If the block is cancelled, a long output is stored whole, and what was streamed ends with its address."""

    def seen(self, path: str) -> str | None:
        """The hash that the latest result in the model's context gave for this file."""

    def stored_output(self, path: str) -> ToolResult | None:
        """The whole of it, if `path` is the `agentls-output:` address of a result or a prompt."""

    def has_called(self, tool: str) -> bool:
        """Whether a call of that tool has ever started in this history."""

    def log(self, *events: EventData) -> None: ...

    async def question(self, title: str, options: Sequence[str]) -> str: ...

    async def submit(self, value: Any) -> None:
        """Gives the turn its result, or raises with why it does not fit the output schema."""

    def save_artifact(self, name: str, media_type: str, data: bytes) -> Artifact: ...

    async def delegate(self, work: Delegation) -> str: ...


@dataclass(frozen=True, slots=True)
class Display:
    """How a tool's calls are shown. Clients draw what comes of it."""

    kind: ToolKind = "other"
    label: str | None = None
    """Without it, the tool's name."""
    facts: Callable[[dict[str, Any]], CallFacts] | None = None
    """What a call's arguments say, with any path as the model wrote it. The summary defaults to the tool's subject.

    Without it, or if the arguments make it raise, they are shown as JSON. History is described afresh whenever it is
    read, so only the tools in `sessions.describe` can have it; of any other, the kind and the label are stored.
    """
    markdown: bool = False
    """Its output is Markdown."""


def one_line(subject: Any) -> str | None:
    if isinstance(subject, list):
        subject = "; ".join(item for item in subject if isinstance(item, str))
    if not isinstance(subject, str) or not subject.strip():
        return None
    line, more, _ = subject.strip().partition("\n")
    return line[:MAX_SUMMARY] + (" …" if more or len(line) > MAX_SUMMARY else "")


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[ToolResult]]
    effects: bool
    """It can change something: it runs alone and in call order, and never under a read-only agent."""
    subject: str = ""
    """The argument that titles a call."""
    available: Callable[[Scope], bool] = lambda scope: True
    """Once it has been offered, a tool stays offered, so `run` must cope when this is no longer true."""
    is_barrier: Callable[[dict[str, Any]], bool] = lambda arguments: False
    """For a tool without `effects`: whether this call must still run alone and in order."""
    quick: bool = False
    """It only looks at this machine, and is mostly done at once. Its events wait a moment, to be committed as one."""
    display: Display = Display()
    group: str = ""
    """The prefix of its server's tools. Such a tool's schema may be left out until the model asks for it."""
    size: int = 0
    """The characters which that would save."""


A = TypeVar("A", bound=Arguments)


def tool(
    display: Display,
    *,
    effects: bool,
    subject: str | None = None,
    available: Callable[[Scope], bool] = lambda scope: True,
    is_barrier: Callable[[dict[str, Any]], bool] = lambda arguments: False,
    quick: bool = False,
) -> Callable[[Callable[[ToolContext, A], Awaitable[ToolResult]]], Tool]:
    """Makes a tool of a function. The model reads its name, its docstring and the schema of its `Arguments`.

    `Tool` explains the options. `subject` defaults to the first argument.
    """

    def decorate(function: Callable[[ToolContext, A], Awaitable[ToolResult]]) -> Tool:
        _, arguments, _ = get_type_hints(function).values()

        async def run(context: ToolContext, given: dict[str, Any]) -> ToolResult:
            acts = effects or display.kind in ("execute", "delegate") or is_barrier(given)
            parsed, ignored = _parse(arguments, given, spec, strict=acts)
            try:
                result = await function(context, parsed)
            except AgentlsError as error:
                # The workspace's errors have types, for clients. To a model, each is just a tool that failed.
                if error.type.startswith(("file.", "editor.", "image.", "search.", "tool.execution")):
                    raise ToolError(error.message + (ignored and f"\n[{ignored}]")) from None
                raise
            if ignored:
                result.remark("\n" * (not result.output.endswith("\n")) + f"[{ignored}]")
            return result

        description = " ".join((function.__doc__ or "").split())
        spec = ToolSpec(function.__name__, description, _compact(arguments.model_json_schema()))
        title = next(iter(arguments.model_fields), "") if subject is None else subject
        return Tool(spec, run, effects, title, available, is_barrier, quick, display)

    return decorate


def _parse(kind: type[A], given: dict[str, Any], spec: ToolSpec, *, strict: bool) -> tuple[A, str]:
    """The arguments, and what to say of those that the tool lacks. If `strict`, one that could matter is refused."""

    def invalid(problem: str, unknown: Sequence[str]) -> AgentlsError:
        takes = ", ".join(spec.schema.get("properties", ()))
        lacking = f"{spec.name} cannot follow {_listed(unknown)}. It takes {takes}." if unknown else ""
        advice = " ".join(_INSTEAD[name] for name in unknown if name in _INSTEAD)
        return AgentlsError("tool.invalid-input", f"{problem} {lacking} {advice}".strip())

    try:
        parsed = kind.model_validate(given)
    except ValidationError as error:
        strange = [name for name in given if name not in kind.model_fields]
        raise invalid(f"Invalid arguments: {explain(error)}{'.' * bool(strange)}", strange) from None
    unknown = list(dict.fromkeys(_unknown(parsed, given)))
    if strict and (weighty := [name for name in unknown if name not in _HARMLESS]):
        raise invalid("Nothing was done:", weighty)
    return parsed, f"Ignored, as {spec.name} cannot follow it: {_listed(unknown)}" if unknown else ""


def _unknown(parsed: object, given: Any, place: str = "") -> Iterator[str]:
    if isinstance(parsed, Arguments):
        for name, value in given.items():
            if name in type(parsed).model_fields:
                yield from _unknown(getattr(parsed, name), value, f"{place}{name}.")
            else:
                yield place + name
    elif isinstance(parsed, list):
        for item, value in zip(parsed, given, strict=True):
            yield from _unknown(item, value, place)


def _listed(names: Sequence[str]) -> str:
    return first_few([name[:60] for name in names], 10)


_UNSAID = frozenset(
    [
        *("title", "default", "$defs", "anyOf", "additionalProperties"),
        *("minLength", "minItems", "maxItems", "minimum", "exclusiveMinimum"),  # no sensible call comes near these
    ]
)


def _compact(schema: dict[str, Any], definitions: dict[str, Any] | None = None) -> dict[str, Any]:
    """Drops what pydantic adds and no model needs: every request carries these schemas."""
    definitions = schema.get("$defs", definitions) or {}
    if "$ref" in schema:
        return _compact(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    result = {key: value for key, value in schema.items() if key not in _UNSAID}
    choices = [_compact(choice, definitions) for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if choices:
        result |= choices[0] if len(choices) == 1 else {"anyOf": choices}
    if "properties" in schema:
        result["properties"] = {name: _compact(value, definitions) for name, value in schema["properties"].items()}
    if "items" in schema:
        result["items"] = _compact(schema["items"], definitions)
    return result


@dataclass(frozen=True, slots=True)
class Offer:
    """What a source adds to one step."""

    tools: Sequence[Tool] = ()
    instructions: Mapping[str, str] = field(default_factory=dict)
    """Text for the system prompt, by a stable key such as `mcp:github`."""
    notices: Sequence[str] = ()
    """Problems to tell the user. Each is told once."""


Source = Callable[[Scope], Awaitable[Offer]]
"""Offers tools that are not built in. It is called before every step, so it must cost microseconds as a rule."""

"""Adds what things mean to what leaves the daemon: facts of calls, hunks, remedies and the wording of outcomes.

These are worked out on the way out and not stored, so the sessions of earlier releases get them too. What is passed in
is never changed: the agent may hold it.
"""

import json
from os.path import normpath
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

from pydantic import BaseModel

from agentls.agent.prompt.render import OUTPUT_ADDRESS
from agentls.extensions import skills
from agentls.extensions.cells import arguments as cell
from agentls.extensions.mcp import deferral
from agentls.process.relocation import around, moved
from agentls.sessions.old_results import old_refusal, old_result
from agentls.store.log import Logged
from agentls.store.messages import aside_id
from agentls.store.store import Store
from agentls.text.hunks import read_hunks
from agentls.text.words import mark_changed_words
from agentls.tools import submit
from agentls.tools.base import Display, one_line
from agentls.tools.registry import BUILT_IN, HOSTED
from agentls.tools.spellings import respell
from agentls.workspace.files.paths import absolute, as_path, resolve
from agentls.workspace.workspace import folder_of
from agentls_protocol import _json, events
from agentls_protocol.asks import Ask
from agentls_protocol.base import Error, Items, Page, Remedy
from agentls_protocol.errors import Action, AgentlsError, as_remedies
from agentls_protocol.messages import AssistantMessage, CallFacts, Code, FileDiff, Place, ToolPart
from agentls_protocol.sessions import Ending, RunResult, Session

T = TypeVar("T")
Fields = dict[str, Any]

_DISPLAYS = {tool.spec.name: tool.display for tool in BUILT_IN}
_DISPLAYS |= {"cell": cell.DISPLAY, "skill": skills.skill.display, "submit": submit.DISPLAY}
_DISPLAYS[deferral.CALL] = deferral.CALL_DISPLAY
_ENDINGS: dict[str, tuple[str, Literal["info", "warning", "error"], *tuple[Action, ...]]] = {
    "interrupted": ("Stopped.", "info", "resume"),
    "failed": ("The run failed.", "error", "resume"),
    "step-limit": ("Stopped at the agent's step limit.", "warning", "resume"),
    "cost-limit": ("Stopped at the cost limit.", "warning", "open-settings", "resume"),
    "time-limit": ("Stopped at the time limit.", "warning", "resume"),
    "no-progress": ("Stopped: the agent kept repeating itself. Tell it what to try instead.", "warning", "resume"),
}
_NO_FAULT = {"aborted": "stopped", "permission.rejected": "rejected"}
_PLAIN_EVENTS = {"step.started", "step.ended", "part.ended", "tool.started", "input.admitted", "note.added"}
"""Frequent ones to which nothing is added, so that a replay need not parse them."""


def described_event(store: Store, event: Logged) -> events.EventData:
    data = event.parsed()
    if event.type in ("notice", "artifact.saved"):
        return data.model_copy(update={"id": aside_id(event.seq)})
    if event.type in ("tool.called", "message.copied"):
        return described(store, data, folder_of(store.session(event.session_id)))
    return data if event.type in _PLAIN_EVENTS else described(store, data)


def encoded_event(store: Store, event: Logged) -> bytes:
    if event.type in _PLAIN_EVENTS or (told := described_event(store, event)) is event.data:
        return event.encode()
    return event.encode(_json.dumps(told).decode())


def open_asks(store: Store, session_id: str) -> list[Ask]:
    return described(store, store.open_asks(session_id))


def described(store: Store, value: T, workspace: str = "") -> T:
    """`workspace` is needed for calls and for what holds them. Only for asks and sessions is the store read."""
    fields: Fields = {}
    match value:
        case list():
            return cast(T, [described(store, item, workspace) for item in value])
        case ToolPart():
            fields = _call(value, workspace) | _result(value)
        case events.ToolCalled():
            fields = _call(value, workspace)
        case events.ToolCompleted() | events.ToolFailed():
            fields = _result(value)
        case Ask():
            fields = _ask(store, value)
        case Session() if value.outcome in _ENDINGS and store.log.rewound_since_run(value.id):
            pass  # that run's messages are gone, so there is nothing to explain or resume
        case Session() | RunResult() if value.outcome in _ENDINGS:
            fields = {"ending": _ending(value)}
        case Items() | Page() | AssistantMessage() | events.SessionChanged():
            inner = (name for name in ("items", "parts", "session", "asks") if name in value.__dict__)
            fields = {name: described(store, getattr(value, name), workspace) for name in inner}
        case events.PartStarted(part=ToolPart() as part):
            fields = {"part": part.model_copy(update=_call(part, ""))}
        case events.MessageCopied(message=message):
            fields = {"message": described(store, message, workspace)}
    if isinstance(value, BaseModel) and (error := value.__dict__.get("error")) and (remedies := _remedies(error)):
        fields["error"] = error.model_copy(update={"remedies": remedies})
    return cast(T, cast(BaseModel, value).model_copy(update=fields)) if fields else value


def _remedies(error: Error | None, *further: Action) -> list[Remedy]:
    actions = AgentlsError(error.type, error.message).actions if error else ()
    remedies = [Remedy.model_validate(remedy) for remedy in as_remedies(*actions, *further)]
    for remedy in remedies:
        remedy.provider = error.provider if error and remedy.action == "set-key" else None
    return remedies


def _ending(run: Session | RunResult) -> Ending:
    message, severity, *actions = _ENDINGS[run.outcome or ""]
    failed = run.outcome == "failed"
    if run.error and run.error.type == "compaction.unavailable":
        actions = []  # no turn was cut short
    elif run.error and run.error.type == "limit.reached":
        message, actions = run.error.message, ["resume"]  # the limit is the turn's own, and is not in the settings
    return Ending(
        label="Failed" if failed else "Stopped",
        message=run.error.message if run.error and failed else message,
        severity=severity,
        remedies=[] if isinstance(run, Session) and run.parent_id else _remedies(run.error, *actions),
    )


def _call(call: ToolPart | events.ToolCalled, workspace: str) -> Fields:
    shown = (HOSTED if call.hosted else _DISPLAYS).get(call.name) or Display()
    named = {"kind": call.kind or shown.kind, "label": call.label or shown.label or call.name}
    if getattr(call, "status", None) == "streaming":
        return named
    facts = _declared(shown, call, as_path(workspace)) or _as_arguments(call)
    summary = one_line(facts.summary) or call.title or one_line(facts.source and facts.source.text)
    return facts.__dict__ | named | {"summary": summary}


def _declared(shown: Display, call: ToolPart | events.ToolCalled, workspace: Path) -> CallFacts | None:
    if not shown.facts or call.raw_input is not None:
        return None
    try:
        facts = shown.facts(respell(call.name, call.input))
        if (place := facts.place) and place.path.startswith(OUTPUT_ADDRESS):
            return CallFacts(summary="the whole of an earlier output")
        if place:  # only a possible URI is worth a look at the disk
            file = resolve(place.path, workspace) if ":" in place.path else normpath(absolute(place.path, workspace))
            if isinstance(file, str) and (copy := around(workspace)):
                file = moved(file, copy.origin, copy.copy)
            place.path, facts.summary = str(file), facts.summary or str(file).removeprefix(f"{workspace}/")
    except (LookupError, TypeError, ValueError, AttributeError, AgentlsError):  # a model may send anything
        return None
    return facts


def _as_arguments(call: ToolPart | events.ToolCalled) -> CallFacts:
    if call.raw_input or not call.input:
        return CallFacts(source=Code(text=call.raw_input, language="text") if call.raw_input else None)
    values = {name: each if isinstance(each, str) else _json.dumps(each).decode() for name, each in call.input.items()}
    source = Code(text=json.dumps(call.input, indent=2, ensure_ascii=False), language="json")
    return CallFacts(summary=call.title or ", ".join(f"{name}: {text}" for name, text in values.items()), source=source)


def _result(result: ToolPart | events.ToolCompleted | events.ToolFailed) -> Fields:
    if error := getattr(result, "error", None):
        failure = result.failure or _NO_FAULT.get(error.type, "failed")
        markdown = failure == "failed" and result.name in _DISPLAYS and _DISPLAYS[result.name].markdown
        proposed = result.proposed and _with_hunks(result.proposed)
        told = {"failure": failure, "markdown": markdown or None, "proposed": proposed}
        return told if result.refused else told | old_refusal(error.message)
    if not (details := getattr(result, "details", None)):
        return {}
    output, fields = result.output or "", Fields()
    if details.trailer is None:
        fields = old_result(result.name, output, edited=bool(details.diffs))
    elif details.trailer:
        fields["body"] = output[: -details.trailer]
    if details.exit_code:
        fields["failure"] = "failed"
    if result.name in _DISPLAYS and _DISPLAYS[result.name].markdown:
        fields["markdown"] = True
    if details.diffs:
        diffs = _with_hunks(details.diffs)
        fields["details"] = details.model_copy(update={"diffs": diffs})
        if first := next((diff for diff in diffs if diff.status != "deleted"), None):
            changed = (block for hunk in first.hunks or () for block in hunk.blocks if block.kind != "context")
            fields["place"] = Place(path=first.path, line=next((block.new_start for block in changed), None))
    return fields


def _with_hunks(diffs: list[FileDiff]) -> list[FileDiff]:
    read = [(diff, *read_hunks(diff.diff)) for diff in diffs]
    mark_changed_words([hunk for _, hunks, _ in read for hunk in hunks])
    return [diff.model_copy(update={"hunks": hunks, "stat": stat}) for diff, hunks, stat in read]


def _ask(store: Store, ask: Ask) -> Fields:
    asker = ask.child_id or ask.session_id
    if part := store.messages.call(asker, ask.part_id):
        call = CallFacts(**_call(part, folder_of(store.session(asker))))
    else:  # an old event, whose call was rewound since
        call = CallFacts(**_call(ToolPart(id=ask.part_id, call_id="", name=ask.tool, status="streaming"), ""))
    language = call.source.language if call.source else "text"
    return {
        "heading": "Run this command?" if ask.command and ask.tool == "shell" else ask.title,
        "language": None if ask.command is None else language,
        "call": call.model_copy(update={"source": None}),  # `command` has it, as it is approved
        "diffs": _with_hunks(ask.diffs),
    }

"""The durable inbox: admitting input, and the order in which it joins the conversation."""

from itertools import takewhile
from typing import TYPE_CHECKING

from agentls.config.rules import check_rule
from agentls.extensions.slash_commands import expand_command
from agentls.sessions.attachments import resolve_attachments
from agentls.sessions.publisher import Publisher
from agentls.sessions.sender import Sender
from agentls.store.blobs import digest
from agentls.store.ids import new_id
from agentls.store.log import now
from agentls.store.store import InputState, Store
from agentls.tools.schemas import Schema
from agentls.workspace.files.paths import as_path
from agentls_protocol import _json
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, InputAdmitted, InputPromoted, InputWithdrawn, SessionUpdated
from agentls_protocol.messages import Attached, UserMessage
from agentls_protocol.sessions import Input, PromptParams

if TYPE_CHECKING:
    from agentls.sessions.manager import Engine

MAX_PROMPT = 4 * 2**20
MAX_ATTACHMENTS = 50
MAX_WAITING = 1000
_TITLE_LENGTH = 60


async def prompt(engine: "Engine", params: PromptParams, sender: Sender) -> str:
    store, session_id, input_id = engine.store, params.session_id, params.id or new_id("msg")
    content = digest(_json.dumps(params.model_dump(exclude={"id", "run"}, exclude_defaults=True)))
    if not (earlier := _admitted_before(store, params, content)):
        item, attachments = await _read(engine, params, input_id, sender)
        if not (earlier := _admitted_before(store, params, content)):  # a retry may have overtaken us meanwhile
            _admit(engine, session_id, item, content, attachments)
    if params.run and (not earlier or earlier.status == "waiting"):
        engine.wake(session_id, sender, input_id)
    await store.db.sync()  # the run need not wait for the disk, but the acknowledgement must
    return input_id


def notify(engine: "Engine", session_id: str, text: str, sender: Sender, *, wake: bool = True) -> None:
    """Admits synthetic input, unless the session has been deleted. A run in progress keeps its own caller."""
    if engine.store.exists(session_id):
        item = Input(id=new_id("msg"), text=text, synthetic=True)
        engine.publisher.log(session_id, InputAdmitted(input=item))
        if wake:
            engine.wake(session_id, engine.sender_of(session_id) or sender, item.id)


def request_compaction(engine: "Engine", session_id: str, sender: Sender) -> str:
    engine.store.session(session_id)
    if running := _compaction_in(engine.store.unanswered(session_id)):
        return running.id
    if not (item := _compaction_in(engine.store.inbox(session_id))):
        item = Input(id=new_id("msg"), kind="compaction")
        engine.publisher.log(session_id, InputAdmitted(input=item))
    engine.wake(session_id, sender, item.id)
    return item.id


def withdraw(engine: "Engine", session_id: str, input_id: str) -> None:
    state = engine.input(session_id, input_id)
    if state.status == "waiting":
        engine.publisher.log(session_id, InputWithdrawn(input_id=input_id))
    elif state.status != "withdrawn":
        raise AgentlsError(
            "input.taken", "That input has already joined the conversation. Interrupt or rewind instead."
        )


def promote(publisher: Publisher, session_id: str, waiting: list[Input], *, starting: bool) -> list[Input]:
    due = _due(waiting, starting=starting)
    if due:
        fields = {"id", "text", "expanded", "focus", "attachments", "synthetic"}
        messages = [UserMessage(time=now(), **item.model_dump(include=fields)) for item in due]
        publisher.log(session_id, *(InputPromoted(message=message) for message in messages))
    return due


def due_compaction(waiting: list[Input], *, starting: bool) -> Input | None:
    return None if _due(waiting, starting=starting) else _compaction_in(waiting)


def title_of(text: str) -> str:
    line = " ".join(text.strip()[:1000].partition("\n")[0].split())
    return line if len(line) <= _TITLE_LENGTH else line[:_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"


def _due(waiting: list[Input], *, starting: bool) -> list[Input]:
    """All steers; failing those, one queued prompt if a turn is starting. Nothing passes a compaction."""
    eligible = list(takewhile(lambda item: item.kind == "prompt", waiting))
    return [item for item in eligible if item.delivery == "steer"] or (eligible[:1] if starting else [])


def _compaction_in(inputs: list[Input]) -> Input | None:
    return next((item for item in inputs if item.kind == "compaction"), None)


def _admitted_before(store: Store, params: PromptParams, content: str) -> InputState | None:
    if params.id is None:
        return None
    state = store.input(params.session_id, params.id)
    if state.digest != content if state else store.messages.exists(params.session_id, params.id):
        raise AgentlsError("input.conflict", f"The id {params.id!r} was used for something else. Choose a new one.")
    return state


async def _read(
    engine: "Engine", params: PromptParams, input_id: str, sender: Sender
) -> tuple[Input, list[tuple[str, str, bytes]]]:
    session, services = engine.store.session(params.session_id), engine.services
    workspace = as_path(session.workspace)
    if len(params.text.encode()) > MAX_PROMPT or len(params.attachments) > MAX_ATTACHMENTS:
        limits = f"{MAX_PROMPT // 2**20} MiB of text and {MAX_ATTACHMENTS} attachments"
        raise AgentlsError("input.too-large", f"A prompt may have {limits} at most. Name a file to read instead.")
    if not (params.text.strip() or params.attachments):
        raise AgentlsError("input.empty", "The prompt is empty. Say what to do.")
    for rule in params.allow:
        check_rule(rule)
    if params.output_schema is not None:
        await Schema.of(params.output_schema)
    attachments = []
    if params.attachments:
        attachments = await resolve_attachments(
            services,
            params.attachments,
            workspace=workspace,
            client_id=sender.id,
            policy=engine.policy(session),
            consenting=sender.may_consent,
        )
    expanded = None
    if params.text.startswith("/"):
        env = services.command_env(services.config.load(workspace), sender.env)
        expanded = await expand_command(services, workspace, env, params.text)
    item = Input(
        id=input_id,
        text=params.text,
        expanded=expanded,
        focus=services.files.focus(sender.id, workspace),
        delivery=params.delivery,
        output_schema=params.output_schema,
        allow=params.allow,
    )
    return item, attachments


def _admit(
    engine: "Engine", session_id: str, item: Input, content: str, attachments: list[tuple[str, str, bytes]]
) -> None:
    session = engine.store.session(session_id)
    if len(engine.store.inbox(session_id)) >= MAX_WAITING:
        raise AgentlsError("input.too-many", f"{MAX_WAITING} inputs are waiting already. Run or withdraw some.")
    item.attachments = [
        Attached(name=name, media_type=media_type, blob=engine.store.blobs.put(session_id, data))
        for name, media_type, data in attachments
    ]
    events: list[EventData] = [InputAdmitted(input=item, digest=content)]
    if not session.title and (title := title_of(item.text)):
        events.append(SessionUpdated(title=title))
    engine.publisher.log(session_id, *events)

"""The durable inbox: admitting input, and the order in which it joins the conversation."""

from itertools import takewhile

from agentls.config.rules import check_rule
from agentls.extensions.slash_commands import expand_command
from agentls.sessions import sampling
from agentls.sessions.attachments import resolve_attachments
from agentls.sessions.runtime import Runtime
from agentls.sessions.sender import Sender
from agentls.sessions.states import Trigger
from agentls.store.blobs import digest
from agentls.store.ids import new_id
from agentls.store.store import InputState, Store
from agentls.tools.schemas import Schema
from agentls.workspace.files.mentions import with_mentions
from agentls.workspace.workspace import command_env
from agentls_protocol import _json
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, InputAdmitted, SessionUpdated
from agentls_protocol.messages import Attached
from agentls_protocol.sessions import Input, PromptParams

MAX_PROMPT = 4 * 2**20
MAX_ATTACHMENTS = 50
MAX_WAITING = 1000
_TITLE_LENGTH = 60


async def prompt(runtime: Runtime, params: PromptParams, sender: Sender) -> str:
    store, input_id = runtime.services.store, params.id or new_id("msg")
    content = digest(_json.dumps(params.model_dump(exclude={"id", "run"}, exclude_defaults=True)))
    read = None if _admitted_before(store, params, content) else await _read(runtime, params, input_id, sender)
    async with runtime.input_lock:
        if not (earlier := _admitted_before(store, params, content)) and read:  # a retry may have overtaken us
            _admit(runtime, read[0], content, read[1])
        if not earlier or earlier.status == "waiting":
            runtime.senders[input_id] = sender
            if params.run:
                runtime.wake(Trigger.INPUT, sender, input_id)
    await store.db.sync()  # the run need not wait for the disk, but the acknowledgement must
    return input_id


async def request_compaction(runtime: Runtime, sender: Sender) -> str:
    """Joins a compaction that is under way or waits already."""
    store = runtime.services.store
    if running := _compaction_in(store.unanswered(runtime.id)):
        return running.id
    item = _compaction_in(store.inbox(runtime.id)) or Input(id=new_id("msg"), kind="compaction")
    await admit_compaction(runtime, item, sender, run=True)
    return item.id


async def admit_compaction(runtime: Runtime, item: Input, sender: Sender, *, run: bool) -> None:
    store = runtime.services.store
    async with runtime.input_lock:
        store.session(runtime.id)
        if not store.input(runtime.id, item.id):
            runtime.log(InputAdmitted(input=item))
        runtime.senders[item.id] = sender
        if run:
            runtime.wake(Trigger.COMPACT, sender, item.id)


def withdraw(runtime: Runtime, input_id: str) -> None:
    state = runtime.input(input_id)
    if state.status == "waiting":
        runtime.withdraw(input_id)
    elif state.status != "withdrawn":
        raise AgentlsError(
            "input.taken", "That input has already joined the conversation. Interrupt or rewind instead."
        )


def due(waiting: list[Input], *, starting: bool) -> list[Input]:
    """All steers. A turn that starts with no steer of a user's takes one queued prompt. Nothing passes a compaction."""
    eligible = list(takewhile(lambda item: item.kind == "prompt", waiting))
    steers = [item for item in eligible if item.delivery == "steer"]
    if starting and all(item.synthetic for item in steers):
        return steers + [item for item in eligible if item.delivery != "steer"][:1]
    return steers


def due_compaction(waiting: list[Input], *, starting: bool) -> Input | None:
    return None if due(waiting, starting=starting) else _compaction_in(waiting)


def title_of(text: str) -> str:
    line = " ".join(text.strip()[:1000].partition("\n")[0].split())
    return line if len(line) <= _TITLE_LENGTH else line[:_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"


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
    runtime: Runtime, params: PromptParams, input_id: str, sender: Sender
) -> tuple[Input, list[tuple[str, str, bytes]]]:
    services = runtime.services
    workspace = services.workspaces.get(services.store.session(runtime.id).workspace)
    wanted, too_long = params.attachments, len(params.text.encode()) > MAX_PROMPT
    if params.mentions and "@" in params.text and not too_long:
        wanted = await with_mentions(services.files, params, workspace.folder, sender.id)
    if too_long or len(wanted) > MAX_ATTACHMENTS:
        limits = f"{MAX_PROMPT // 2**20} MiB of text and {MAX_ATTACHMENTS} attachments"
        raise AgentlsError("input.too-large", f"A prompt may have {limits} at most. Name a file to read instead.")
    if not (params.text.strip() or params.attachments):
        raise AgentlsError("input.empty", "The prompt is empty. Say what to do.")
    for rule in params.allow:
        check_rule(rule)
    if params.output_schema is not None:
        await Schema.of(params.output_schema)
    attachments = []
    if wanted:
        attachments = await resolve_attachments(
            services.files,
            wanted,
            workspace=workspace.folder,
            client_id=sender.id,
            policy=sampling.policy(runtime, workspace, workspace.settings()),
            consenting=sender.may_consent,
        )
    expanded = None
    if params.text.startswith("/"):
        expanded = await expand_command(workspace, command_env(workspace.settings(), sender.env), params.text)
    item = Input(
        id=input_id,
        text=params.text,
        expanded=expanded,
        focus=services.files.focus(sender.id, workspace.folder),
        delivery=params.delivery,
        output_schema=params.output_schema,
        allow=params.allow,
    )
    return item, attachments


def _admit(runtime: Runtime, item: Input, content: str, attachments: list[tuple[str, str, bytes]]) -> None:
    store = runtime.services.store
    session = store.session(runtime.id)
    if len(store.inbox(runtime.id)) >= MAX_WAITING:
        raise AgentlsError("input.too-many", f"{MAX_WAITING} inputs are waiting already. Run or withdraw some.")
    item.attachments = [
        Attached(name=name, media_type=media_type, blob=store.blobs.put(runtime.id, data))
        for name, media_type, data in attachments
    ]
    events: list[EventData] = [InputAdmitted(input=item, digest=content)]
    if not session.title and (title := title_of(item.text)):
        events.append(SessionUpdated(title=title))
    runtime.log(*events)

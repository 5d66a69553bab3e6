"""Checking a client's input, and admitting it to the durable inbox."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from anyio.lowlevel import checkpoint

from agentls.agent.bounds import require_price
from agentls.config.rules import check_rule, why_dead
from agentls.extensions.mcp.source import Servers
from agentls.extensions.slash_commands import expand_command
from agentls.pacing import pace, pause
from agentls.providers.catalogue import load_model
from agentls.sessions import retries, sampling
from agentls.sessions.attachments import AttachmentReader, Resolved
from agentls.sessions.inbox import LONG_PROMPT, Sender, compaction_in, title_of
from agentls.sessions.manager import Sessions
from agentls.sessions.prompt_additions import from_hooks, mentioned_files
from agentls.sessions.runtime import Runtime
from agentls.sessions.states import Trigger
from agentls.store.blobs import digest
from agentls.store.ids import new_id
from agentls.store.store import InputState, Store
from agentls.text.plans import is_assent
from agentls.tools.schemas import Schema
from agentls.tools.unknown_names import misspelt_servers
from agentls.workspace.files.mentions import still_mentioned, with_mentions
from agentls.workspace.workspace import command_env
from agentls_protocol import _json
from agentls_protocol._choices import MAX_PROMPT
from agentls_protocol.asks import Ask
from agentls_protocol.base import MAX_RULES_LENGTH, MAX_TURN_RULES
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, InputAdmitted, InputWithdrawn, SessionUpdated
from agentls_protocol.messages import Attached
from agentls_protocol.sessions import CompactParams, Input, PromptParams, ResumeParams

MAX_ATTACHMENTS = 50
MAX_WAITING = 1000
MAX_INSTRUCTIONS = 10_000


async def prompt(
    sessions: Sessions,
    params: PromptParams,
    sender: Sender,
    fields: Mapping[str, Any] | None = None,
    effects: Callable[[], list[EventData]] = list,
) -> str:
    """`fields` are laid over the input. `effects` gives events to commit with it, or raises to refuse it."""
    store, session_id, input_id = sessions.services.store, params.session_id, params.id or new_id("msg")
    content = digest(_json.dumps(params.model_dump(exclude={"id", "run", "patience"}, exclude_defaults=True)))
    if len(params.text) > LONG_PROMPT:
        await pause()
    earlier, version = _admitted_before(store, params, content), store.db.version
    read = None if earlier else await _read(sessions, params, input_id, sender)
    async with sessions.admitting(session_id) as runtime:
        ask, events = None, []
        if store.db.version != version:  # a retry may have overtaken us
            earlier = _admitted_before(store, params, content)
        if read and not earlier:
            item = read[0].model_copy(update=fields)
            if ask := _ask_answered_by(store, params, item):
                await _answer(sessions, ask, item, content, read[1])
            else:
                events = _admission(runtime, item, content, read[1], effects())
            end_one_off(runtime, sender)
        if (earlier.status == "waiting") if earlier else not ask:
            was_running = bool(runtime.run)
            if params.run:
                runtime.wake(Trigger.INPUT, sender, input_id, admission=events)
            else:
                runtime.log(*events)
            runtime.senders[input_id] = sender
            if params.run and was_running and runtime.input(input_id).input.delivery == "steer":
                retries.try_now(runtime, sender.patience)
    await checkpoint()  # for the request to go out first
    await store.db.sync()  # the run need not wait for the disk, but the acknowledgement must
    return input_id


def end_one_off(runtime: Runtime, sender: Sender) -> None:
    """What `run --mode all` allowed a script is not what the user expects in their editor's chat."""
    services = runtime.services
    session, editor = services.store.session(runtime.id), services.files.editor(sender.id)
    if session.one_off and editor and editor.folders and not runtime.run:
        mode = services.workspaces.get(session.workspace).settings().mode
        runtime.log(SessionUpdated(mode=mode, defaults=[*session.defaults, "mode"], one_off=False))


async def request_compaction(sessions: Sessions, params: CompactParams, sender: Sender) -> str:
    """Joins a compaction that is under way or waits already, unless that would ignore its instructions."""
    store, session_id = sessions.services.store, params.session_id
    new = Input(id=new_id("msg"), kind="compaction", instructions=(params.instructions or "").strip() or None)

    def joinable(inputs: list[Input]) -> Input | None:
        return compaction_in([item for item in inputs if new.instructions in (None, item.instructions)])

    if running := joinable(store.unanswered(session_id)):
        return running.id
    item = joinable(store.inbox(session_id)) or new
    await admit_compaction(sessions, session_id, item, sender, run=True)
    return item.id


async def admit_compaction(sessions: Sessions, session_id: str, item: Input, sender: Sender, *, run: bool) -> None:
    if len(item.instructions or "") > MAX_INSTRUCTIONS:
        raise AgentlsError("input.too-large", f"A compaction's instructions may have {MAX_INSTRUCTIONS:,} characters.")
    async with sessions.admitting(session_id) as runtime:
        if not sessions.services.store.input(session_id, item.id):
            runtime.log(InputAdmitted(input=item))
        runtime.senders[item.id] = sender
        if run:
            runtime.wake(Trigger.COMPACT, sender, item.id)


async def check_bounds(sessions: Sessions, params: PromptParams | ResumeParams) -> None:
    if len(params.allow) > MAX_TURN_RULES or sum(map(len, params.allow)) > MAX_RULES_LENGTH:
        most = f"{MAX_TURN_RULES:,} rules, of {MAX_RULES_LENGTH:,} characters in all"
        raise AgentlsError("input.too-large", f"A prompt's `allow` may have {most}. Use wildcards.")
    for rule in (*params.allow, *(params.deny or ())):
        check_rule(rule)
        await pace()
    for rule in params.deny or ():
        if problem := why_dead(rule, "deny"):  # the turn would run without the guard that was meant
            raise AgentlsError("permission.invalid-rule", problem)
        await pace()
    for rule in params.allow:
        if problem := why_dead(rule, "allow"):
            sessions.get(params.session_id).notice(problem)
        await pace()
    session = sessions.services.store.session(params.session_id)
    if rules := [rule for rule in params.deny or () if rule.startswith("mcp:")]:
        servers = Servers.of(sessions.services.workspaces.of(session)).all()
        for problem in misspelt_servers(rules, [server.name for server in servers]):
            raise AgentlsError("permission.invalid-rule", problem)
    # A turn that starts checks this itself, once its model is settled. One that is under way must not fail by it.
    if params.limits and params.limits.cost and session.status != "idle" and session.model:
        require_price(await load_model(sessions.services.workspaces.get(session.workspace).settings(), session.model))


def _admitted_before(store: Store, params: PromptParams, content: str) -> InputState | None:
    if params.id is None:
        return None
    state = store.input(params.session_id, params.id)
    if state.digest != content if state else store.messages.exists(params.session_id, params.id):
        raise AgentlsError("input.conflict", f"The id {params.id!r} was used for something else. Choose a new one.")
    return state


async def _read(
    sessions: Sessions, params: PromptParams, input_id: str, sender: Sender
) -> tuple[Input, list[Resolved]]:
    services = sessions.services
    workspace = services.workspaces.of(services.store.session(params.session_id))
    wanted, too_long = params.attachments, len(params.text.encode()) > MAX_PROMPT
    if not too_long and len(wanted) <= MAX_ATTACHMENTS:
        wanted = still_mentioned(wanted, params.text)
    if params.mentions and "@" in params.text and not too_long:
        servers = workspace.settings().mcp
        wanted = await with_mentions(services.files, params.text, wanted, workspace.folder, sender.id, servers)
    if too_long or len(wanted) > MAX_ATTACHMENTS:
        limits = f"{MAX_PROMPT // 2**20} MiB of text and {MAX_ATTACHMENTS} attachments"
        raise AgentlsError("input.too-large", f"A prompt may have {limits} at most. Name a file to read instead.")
    if not (params.text.strip() or wanted):
        raise AgentlsError("input.empty", "The prompt is empty. Say what to do.")
    await check_bounds(sessions, params)
    if params.output_schema is not None:
        await Schema.of(params.output_schema)
    runtime, is_command = sessions.get(params.session_id), params.text.startswith("/")
    hooks = workspace.last_settings().hooks
    # Broken settings fail a plain prompt's turn, and so do not cost its text. No prompt gets round a hook that way.
    needs_settings = wanted or is_command or hooks.prompt or hooks.session_start
    env = command_env(workspace.settings(), sender.env) if needs_settings else {}

    def reader(*, consenting: bool) -> AttachmentReader:
        policy = sampling.policy(runtime, workspace, workspace.settings(), deny=params.deny or ())
        changes = partial(services.changes.listing, runtime.root.id)
        sources = changes, Servers.of(workspace), env, services.store.blobs
        return AttachmentReader(services.files, workspace.folder, sender.id, policy, consenting, *sources)

    own = reader(consenting=sender.may_consent) if wanted else None
    read = [await own.read(each) for each in wanted] if own else []
    attachments = [each for resolved, _ in read for each in resolved]
    command = await expand_command(workspace, runtime.id, env, params.text) if is_command else None
    for message in command.notices if command else ():
        runtime.notice(message)
    if command and command.is_own and "@" in command.text:  # a file's mention is not the user's consent
        had = [name for name, _, _ in attachments]
        attachments += await mentioned_files(runtime, reader(consenting=False), command.text, had)
    attachments += await from_hooks(runtime, workspace, env, params.text) if needs_settings else []
    item = Input(
        id=input_id,
        text=params.text,
        expanded=command.text if command else None,
        commands=list(command.commands) or None if command else None,
        focus=services.files.focus(sender.id, workspace.folder),
        given=[again for _, again in read] if attachments else None,
        delivery=params.delivery,
        hold=params.hold or None,
        output_schema=params.output_schema,
        allow=params.allow,
        deny=params.deny or None,
        limits=params.limits,
    )
    return item, attachments


def _admission(
    runtime: Runtime, item: Input, content: str, attachments: list[Resolved], effects: list[EventData]
) -> list[EventData]:
    """Stores the attachments, and returns the events that put the input in the inbox."""
    store = runtime.services.store
    session = store.session(runtime.id)
    if store.count_waiting(runtime.id) >= MAX_WAITING:
        raise AgentlsError("input.too-many", f"{MAX_WAITING} inputs are waiting already. Run or withdraw some.")
    item.attachments = [
        Attached(name=name, media_type=media_type, blob=store.blobs.put(runtime.id, data))
        for name, media_type, data in attachments
    ]
    events: list[EventData] = [InputAdmitted(input=item, digest=content), *effects]
    if not session.title and (title := title_of(_as_title(item))):
        events.append(SessionUpdated(title=title))
    return events


def _ask_answered_by(store: Store, params: PromptParams, item: Input) -> Ask | None:
    asks = store.open_asks(params.session_id) if params.ask_id and item.expanded is None else ()
    return next((ask for ask in asks if ask.id == params.ask_id), None)


async def _answer(sessions: Sessions, ask: Ask, item: Input, content: str, attachments: list[Resolved]) -> None:
    """The words are the ask's answer. What is attached cannot be, so it steers whoever asked."""
    words, runtime = item.text.strip() or "See what I have attached.", sessions.get(ask.session_id)
    if ask.kind == "permission" and is_assent(words):
        raise AgentlsError("ask.invalid-answer", "Typed words never allow a call. To allow it, choose Allow.")
    item.delivery = "steer"
    if attachments:
        asker = sessions.get(ask.child_id or ask.session_id)
        asker.log(*_admission(asker, item, content, attachments, []))
    if ask.child_id or not attachments:  # so that it is in the history of prompts, and a retry counts once
        done = item.model_copy(update={"kind": "command"})
        runtime.log(*_admission(runtime, done, content, attachments, [InputWithdrawn(input_id=item.id)]))
    if ask.kind == "question" and words != "reject":
        await sessions.services.asks.answer(ask.id, words, None)
    else:
        await sessions.services.asks.answer(ask.id, "reject", words)


def _as_title(item: Input) -> str:
    if not item.text.strip():
        return ", ".join(each.name for each in item.attachments)
    return item.text.replace("/review", "Review", 1) if item.review else item.text.removeprefix("/plan ")

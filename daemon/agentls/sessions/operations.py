"""Making, changing, copying and removing sessions."""

import re
from collections import deque
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext
from dataclasses import replace
from heapq import merge
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any

import anyio

from agentls.agent.prompt.history import leaves_folder, other_folder
from agentls.agent.prompt.instructions import CONTEXT
from agentls.config.agents import PLANNER, find_agent
from agentls.extensions.mcp.source import AddedServers
from agentls.pacing import pause
from agentls.process.git import branch_of
from agentls.providers.catalogue import load_model
from agentls.sessions import additional_folders, background_news, plans, retries, sampling
from agentls.sessions.inbox import Sender
from agentls.sessions.manager import Sessions
from agentls.sessions.runtime import Runtime
from agentls.sessions.services import Services
from agentls.store.ids import new_id
from agentls.store.messages import END, is_open
from agentls.store.store import Store
from agentls.tools.background_jobs import Jobs
from agentls.tools.spellings import respell
from agentls.workspace import sandboxes
from agentls.workspace.review.file_history import Selection
from agentls.workspace.review.reverting import Asker
from agentls.workspace.review.tracker import names
from agentls.workspace.workspace import folder_of, workspace_path
from agentls_protocol import _json, events
from agentls_protocol.changes import Reverted, Skipped
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, NoteAdded
from agentls_protocol.findings import Review
from agentls_protocol.messages import ArtifactMessage, NoticeMessage, Todo, UserMessage
from agentls_protocol.sessions import CreateParams, Defaults, RewindParams, Session, UpdateParams, Worktree

MAX_CONTEXT_VALUE = 8 * 1024
MAX_CONTEXT_ENTRIES = 200
MAX_TITLE = 500
_SWEEP_SECONDS = 5
_FORKED = re.compile(r" \(fork( \d+)?\)$")


def defaults(services: Services, workspace: Path | None, sender: Sender, agent: str | None = None) -> Defaults:
    settings = services.config.load(workspace)
    agent = settings.agent if agent is None else agent
    model = sampling.model_by_default(services, settings, find_agent(settings, agent), sender)
    return Defaults(agent=agent, model=model, mode=settings.mode)


async def create(services: Services, params: CreateParams, sender: Sender) -> Session:
    workspace = workspace_path(params.workspace)
    usual = defaults(services, Path(workspace), sender, params.agent)
    await _check_model(services, workspace, params.model)
    created = events.SessionCreated(
        workspace=workspace,
        title=_title(params.title or ""),
        agent=usual.agent,
        model=params.model or usual.model,
        mode=params.mode or usual.mode,
        effort=params.effort,
        defaults=[name for name in ("model", "mode") if getattr(params, name) is None],
        one_off=(params.one_off and params.mode is not None) or None,
        tools=params.tools,
        additional_folders=additional_folders.checked(params.additional_folders) or None,
        branch=branch_of(workspace),
    )
    session_id = new_id("ses")
    if params.worktree:
        from agentls.sessions import worktrees

        async with worktrees.creating(services, services.workspaces.get(workspace), sender) as created.worktree:
            services.publisher.log(session_id, created)
    else:
        services.publisher.log(session_id, created)
    return services.store.session(session_id)


async def update(sessions: Sessions, params: UpdateParams, sender: Sender) -> Session:
    services = sessions.services
    session = services.store.session(params.session_id)
    workspace = session.workspace if params.workspace is None else workspace_path(params.workspace)
    await _check_model(services, workspace, params.model)
    session = services.store.session(params.session_id)
    change = events.SessionUpdated(agent=params.agent, model=params.model, mode=params.mode, effort=params.effort)
    if params.mode and bool(params.one_off) != bool(session.one_off):
        change.one_off = bool(params.one_off)
    if params.additional_folders is not None:
        if session.parent_id:
            raise AgentlsError("session.is-child", "A child has its parent's folders. Change those instead.")
        change.additional_folders = additional_folders.checked(params.additional_folders)
    if params.title is not None:
        change.title = _title(params.title)
    following = [name for name in session.defaults if getattr(params, name) is None]
    if following != session.defaults:
        change.defaults = following
    if params.agent is not None:
        usual = defaults(services, Path(workspace), sender, params.agent)
        change.model = usual.model if "model" in following else params.model
    if workspace != session.workspace:
        await _move(sessions, session, workspace, change)
    else:
        services.publisher.log(session.id, change)
        if change.model or change.agent or change.effort:
            retries.switched(sessions.get(session.id), session.model, change.model)
    await services.asks.reconsider()
    return services.store.session(session.id)


async def delete(sessions: Sessions, session_id: str, *, force: bool = False) -> None:
    services, store = sessions.services, sessions.services.store
    if _has_worktrees(store, session_id):
        from agentls.sessions import worktrees

        await worktrees.refuse_to_lose(services, session_id, force)  # a refusal interrupts nothing
    async with sessions.stopped(session_id) as runtime, AsyncExitStack() as afterwards:
        for each in runtime.family():
            await each.resources.close()
        if _has_worktrees(store, session_id):
            from agentls.sessions import worktrees

            await afterwards.enter_async_context(worktrees.giving_up(services, session_id, force))
        doomed = [store.session(key) for key in (session_id, *store.descendants(session_id))]
        with store.db.atomic():
            for session in doomed:
                store.delete(session.id)
            services.changes.forget(session_id)
        sessions.drop(runtime)
        for session in doomed:
            services.publisher.announce(events.SessionChanged(session=session, asks=[], deleted=True))
        await sandboxes.delete_folder(services.locations, session_id)
        await pause()
        await services.workspaces.left(doomed[0].workspace)
    with anyio.move_on_after(_SWEEP_SECONDS):  # the daemon goes on with what is left
        await store.sweeper.run()


async def discard_worktree(sessions: Sessions, session_id: str, *, force: bool = False) -> None:
    """Its children's own go too. The sessions go on where they would be without them."""
    from agentls.sessions import worktrees

    services, store = sessions.services, sessions.services.store
    worktrees.require_own(store, store.session(session_id))
    await worktrees.refuse_to_lose(services, session_id, force)  # a refusal interrupts nothing
    async with sessions.stopped(session_id) as runtime:
        worktrees.require_own(store, store.session(session_id))
        await _leave_folder(runtime)
        async with worktrees.giving_up(services, session_id, force):
            worktrees.log_discarded(services, session_id)


async def fork(services: Services, session_id: str, message_id: str | None, sender: Sender) -> Session:
    """The fork's own log holds all that it takes over, so it never depends on its parent again."""
    store = services.store
    created, copied = await store.read_aside(lambda snapshot: _inheritance(snapshot, session_id, message_id))
    parent = store.session(session_id)
    fork_id = new_id("ses")
    if lost := await sandboxes.copy_tmp(services.locations, store.root_id(parent.id), fork_id):
        copied.append(NoteAdded(id=new_id("note"), text=lost))
    async with worktree_like(services, parent, sender) as created.worktree:
        store.session(session_id)  # it may have been deleted meanwhile
        created.title = _fork_title(store, parent)
        copied.appendleft(created)
        if review := _review_before(store, session_id, message_id):
            from agentls.sessions.reviews.moving import moved

            folder = created.worktree.folder if created.worktree else created.workspace
            copied.append(moved(review, fork_id, parent.worktree, folder))
        await store.fork(session_id, fork_id, copied)
    services.publisher.announce(events.SessionChanged(session=store.session(fork_id), asks=[]))
    return store.session(fork_id)


def _inheritance(
    store: Store, session_id: str, message_id: str | None
) -> tuple[events.SessionCreated, deque[EventData]]:
    """How a fork starts, and the rest of its log."""
    parent = store.session(session_id)
    before = END if message_id is None else store.messages.find(session_id, message_id)[0]
    copied: deque[EventData] = deque()
    instructions: dict[str, str | None] = {}
    plan_events = store.plans(session_id, END if message_id is None else store.sent_at(session_id, message_id))
    records, asides = store.messages.each(session_id, before=before), store.messages.asides(session_id, before=before)
    for _, record in merge(records, asides, plan_events, key=itemgetter(0)):
        if isinstance(record, events.PlanUpdated):
            copied.append(record)
        elif isinstance(record, NoticeMessage):
            copied.append(events.Notice(message=record.text))
        elif isinstance(record, NoteAdded):
            instructions = ({} if record.epoch else instructions) | (record.instructions or {})
            copied.append(record)
        elif not isinstance(record, ArtifactMessage) and not is_open(record):
            copied.append(events.MessageCopied(message=record))
    context = store.context(session_id) if message_id is None else _context_in(store, session_id, instructions)
    copied += (events.ContextPut(key=key, value=value) for key, value in context.items())
    if todos := _todos_before(store, session_id, before):
        copied.append(events.TodosUpdated(todos=todos))
    copied += _changes_of_folder(store, session_id, before)
    copied += background_news.for_a_fork(store, session_id, before)
    fields = inherited_from(parent)
    if plans.is_unapproved(parent.plan, plan_events[-1][1].plan if plan_events else None):
        fields["agent"] = PLANNER
    return events.SessionCreated(**fields, title=parent.title, forked_from=session_id), copied


def _review_before(store: Store, session_id: str, message_id: str | None) -> Review | None:
    """The latest, if it was asked for before this message."""
    review = store.review(session_id)
    if review and message_id:
        seq, _ = store.messages.find(session_id, message_id)
        return None if review.id in store.messages.prompts_from(session_id, seq) else review
    return review


def inherited_from(session: Session) -> dict[str, Any]:
    """The fields that a session which goes on from this one is created with."""
    choices = {"agent", "model", "mode", "effort", "defaults", "one_off", "tools"}
    return session.model_dump(include={*choices, "workspace", "additional_folders", "branch"})


def worktree_like(services: Services, session: Session, sender: Sender) -> AbstractAsyncContextManager[Worktree | None]:
    """For a session that goes on from this one: a copy of its worktree, if it has one."""
    if not session.worktree:
        return nullcontext()
    from agentls.sessions import worktrees

    return worktrees.creating(services, services.workspaces.of(session), sender, same_base=True)


def turns_from(store: Store, session_id: str, message_id: str) -> list[str]:
    """Those that a rewind to this message takes."""
    seq, message = store.messages.find(session_id, message_id)
    if not isinstance(message, UserMessage):
        raise AgentlsError("message.not-a-prompt", "A session can only be rewound to a user message.")
    return store.messages.prompts_from(session_id, seq)


async def rewind(sessions: Sessions, params: RewindParams, sender: Sender) -> Reverted:
    services, store = sessions.services, sessions.services.store
    turns_from(store, params.session_id, params.message_id)  # a refusal interrupts nothing
    async with sessions.stopped(params.session_id) as runtime:
        session = store.session(params.session_id)
        seq, _ = store.messages.find(session.id, params.message_id)
        removed, todos, moves = await store.read_aside(
            lambda snapshot: (
                snapshot.messages.ids_from(session.id, seq),
                _todos_before(snapshot, session.id, seq),
                _changes_of_folder(snapshot, session.id, seq),
            )
        )
        workspace = Path(session.workspace)
        asker = Asker(
            Path(folder_of(session)), sender.id, services.config.load(workspace).save if params.revert else "never"
        )
        for resource in runtime.resources:  # first, so that what its jobs wrote is under review too
            await resource.rewind(removed)
        reverted = Reverted(paths=[])
        if params.revert:
            turns = Selection(set(turns_from(store, session.id, params.message_id)), kept_too=True)
            reverted = await services.changes.revert(session.id, asker, turns, params.take)
            await _name_inherited(services, session, asker, turns, reverted)
        rewound = events.SessionRewound(message_id=params.message_id, todos=todos)
        news = [*background_news.after_rewind(store, session.id, seq), *moves]
        runtime.log(rewound, *plans.before(store, session.id, params.message_id), *news)
        left = [each.path for each in (*reverted.conflicts, *(reverted.skipped or ())) if not each.minor]
        if not params.revert or left or reverted.notes:
            said = ["The user removed later turns of this conversation. Files may still hold their changes."]
            said += [f"These were left as they are: {names(left, asker)}."] if left else []
            runtime.tell_model(" ".join([*said, *(reverted.notes or ())]))
    return reverted


def _changes_of_folder(store: Store, session_id: str, seq: int) -> list[NoteAdded]:
    """No rewind takes back a move or a discard, so the model is told of them again."""
    return [other_folder(note.text) for note in store.messages.epochs_from(session_id, seq) if leaves_folder(note)]


async def _name_inherited(services: Services, fork: Session, asker: Asker, turns: Selection, result: Reverted) -> None:
    """The turns that a fork took over are still its origin's too, so their changes are for that session to revert."""
    if not fork.forked_from:
        return
    inherited = [key for key in turns.turn_ids or () if services.store.input(fork.id, key) is None]
    origin = fork.forked_from if inherited else None
    while origin and services.store.exists(origin):
        reason = f"It was changed before the fork. To take that back, undo it in the session {origin}."
        further = services.store.session(origin).forked_from
        listing = await services.changes.listing(origin, asker, replace(turns, turn_ids=inherited), brief=True)
        result.conflicts += (Skipped(path=each.path, reason=reason) for each in listing.items)
        result.skipped = [*(result.skipped or ()), *listing.skipped] or None
        inherited = [key for key in inherited if services.store.input(origin, key) is None]
        origin = further if inherited else None
    if origin:
        note = "Some of those turns are from a session that has been deleted, so what they changed stays."
        result.notes = [*(result.notes or ()), note]


def put_context(services: Services, session_id: str, key: str, value: Any) -> None:
    services.store.session(session_id)
    if (size := len(_json.dumps(value))) > MAX_CONTEXT_VALUE:
        raise AgentlsError("context.too-large", f"The value is {size} bytes of JSON; the limit is {MAX_CONTEXT_VALUE}.")
    if len(services.store.context(session_id).keys() | {key}) > MAX_CONTEXT_ENTRIES:
        raise AgentlsError("context.too-many", f"A session may have {MAX_CONTEXT_ENTRIES} entries. Remove one first.")
    services.publisher.log(session_id, events.ContextPut(key=key, value=value))


async def _move(sessions: Sessions, session: Session, workspace: str, change: events.SessionUpdated) -> None:
    if session.parent_id:
        raise AgentlsError("session.is-child", "A child works in its parent's workspace. Move the parent instead.")
    services = sessions.services
    if _has_worktrees(services.store, session.id):
        raise AgentlsError("worktree.busy", "A session with a worktree cannot move. Apply its work, and discard it.")
    async with sessions.stopped(session.id) as runtime:
        await _leave_folder(runtime)
        text = f"The session has moved from {session.workspace} to {workspace}."
        for key in (session.id, *services.store.descendants(session.id)):
            moved = change if key == session.id else events.SessionUpdated()
            moved.workspace = workspace
            services.publisher.log(key, moved, other_folder(text))
        services.changes.moved(session.id, session.workspace, workspace)
        await services.workspaces.left(session.workspace)


async def _leave_folder(runtime: Runtime) -> None:
    """Ends what runs there. The servers that a client gave the session start again in its next folder."""
    for each in runtime.family():
        running = [line for resource in each.resources for line in resource.describe()]
        started = min((job.info.started for job in each.resources.get(Jobs).running), default=None)
        servers = each.resources.get(AddedServers).configs
        await each.resources.close()
        each.resources.get(AddedServers).configs = servers
        if running:
            text = "\n".join(["These were stopped, as the session leaves their folder:", *running])
            each.log(NoteAdded(id=new_id("note"), text=text, started=started))


async def _check_model(services: Services, workspace: str, model: str | None) -> None:
    if model is not None:
        await load_model(services.config.load(Path(workspace)), model)


def _has_worktrees(store: Store, session_id: str) -> bool:
    return any(store.session(key).worktree for key in (session_id, *store.descendants(session_id)))


def _title(title: str) -> str:
    if len(title) > MAX_TITLE:
        raise AgentlsError("session.title-too-long", f"A title may have {MAX_TITLE} characters at most.")
    return title


def _fork_title(store: Store, parent: Session) -> str:
    if not (stem := _FORKED.sub("", parent.title)[: MAX_TITLE - 20]):
        return ""  # its first prompt names it
    taken = store.titles_like(parent.workspace, stem)
    titles = (f"{stem} (fork{f' {number}' if number > 1 else ''})" for number in count(1))
    return next(title for title in titles if title not in taken)


def _context_in(store: Store, session_id: str, instructions: dict[str, str | None]) -> dict[str, Any]:
    blobs = {key.removeprefix(CONTEXT): blob for key, blob in instructions.items() if blob and key.startswith(CONTEXT)}
    return {key: _json.loads(store.blobs.get(session_id, blob) or b"null") for key, blob in blobs.items()}


def _todos_before(store: Store, session_id: str, seq: int) -> list[Todo]:
    call = store.messages.last_completed_call(session_id, "todo", seq)
    items = respell("todo", call.input)["todos"] if call else []
    return [Todo(text=item["text"], status=item.get("status", "pending")) for item in items]

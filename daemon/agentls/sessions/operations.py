"""Making, changing, copying and removing sessions."""

import os
from pathlib import Path
from typing import Any

from agentls.agent.context import model_by_default, sample
from agentls.agent.loop import Run
from agentls.agent.prompt.instructions import CONTEXT
from agentls.agent.turn import Turn
from agentls.config.agents import find_agent
from agentls.providers.catalogue import resolve_model, warm_catalogue
from agentls.sessions.manager import Engine
from agentls.sessions.sender import Sender
from agentls.store.batches import is_open, read_records
from agentls.store.ids import new_id
from agentls.store.messages import END
from agentls_protocol import _json, events
from agentls_protocol.changes import Reverted
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, NoteAdded
from agentls_protocol.messages import Todo, UserMessage
from agentls_protocol.sessions import (
    ContextUsage,
    CreateParams,
    Defaults,
    RewindParams,
    Session,
    UpdateParams,
)

MAX_CONTEXT_VALUE = 8 * 1024
MAX_CONTEXT_ENTRIES = 200
MAX_TITLE = 500


def workspace_path(given: str, *, must_exist: bool = True) -> str:
    """One name for each folder, however a client spells it."""
    if not os.path.isabs(given) or "\0" in given:
        raise AgentlsError("workspace.invalid", f"The workspace must be an absolute path, not {given[:200]!r}.")
    if must_exist and not os.path.isdir(given):
        raise AgentlsError("workspace.missing", f"The workspace {given[:200]} is not a folder.")
    return os.path.realpath(given)


def optional_workspace(given: str | None) -> Path | None:
    return None if given is None else Path(workspace_path(given))


def defaults(engine: Engine, workspace: Path | None, sender: Sender, agent: str | None = None) -> Defaults:
    settings = engine.services.config.load(workspace)
    agent = settings.agent if agent is None else agent
    return Defaults(
        agent=agent,
        model=model_by_default(engine, settings, find_agent(settings, agent), sender.env),
        mode=settings.mode,
    )


async def create(engine: Engine, params: CreateParams, sender: Sender) -> Session:
    workspace = workspace_path(params.workspace)
    usual = defaults(engine, Path(workspace), sender, params.agent)
    await _check_model(engine, workspace, params.model)
    created = events.SessionCreated(
        workspace=workspace,
        title=_title(params.title or ""),
        agent=usual.agent,
        model=params.model or usual.model,
        mode=params.mode or usual.mode,
        defaults=[name for name in ("model", "mode") if getattr(params, name) is None],
        tools=params.tools,
    )
    session_id = new_id("ses")
    engine.publisher.log(session_id, created)
    return engine.store.session(session_id)


async def update(engine: Engine, params: UpdateParams, sender: Sender) -> Session:
    session = engine.store.session(params.session_id)
    workspace = session.workspace if params.workspace is None else workspace_path(params.workspace)
    await _check_model(engine, workspace, params.model)
    session = engine.store.session(params.session_id)
    change = events.SessionUpdated(agent=params.agent, model=params.model, mode=params.mode)
    if params.title is not None:
        change.title = _title(params.title)
    following = [name for name in session.defaults if getattr(params, name) is None]
    if following != session.defaults:
        change.defaults = following
    if params.agent is not None:
        usual = defaults(engine, Path(workspace), sender, params.agent)
        change.model = usual.model if "model" in following else params.model
    if workspace != session.workspace:
        await _move(engine, session, workspace, change)
    else:
        engine.publisher.log(session.id, change)
    engine.asks.reconsider()
    return engine.store.session(session.id)


async def delete(engine: Engine, session_id: str) -> None:
    async with engine.stopped(session_id):
        doomed = [engine.store.session(key) for key in engine.family(session_id)]
        with engine.store.db.atomic():
            for session in doomed:
                engine.store.delete(session.id)
            engine.services.changes.forget(session_id)
        for session in doomed:
            engine.publisher.announce(events.SessionChanged(session=session, asks=[], deleted=True))
        for session in doomed:
            await engine.services.release(session.id)


async def fork(engine: Engine, session_id: str, message_id: str | None) -> Session:
    """The fork's own log holds all that it takes over, so it never depends on its parent again."""
    store = engine.store
    store.session(session_id)
    before = END if message_id is None else store.messages.find(session_id, message_id)[0]
    records = await read_records(store, session_id, before=before)
    parent = store.session(session_id)
    copied: list[EventData] = []
    instructions: dict[str, str | None] = {}
    for _, record in records:
        if isinstance(record, NoteAdded):
            instructions = ({} if record.epoch else instructions) | (record.instructions or {})
            copied.append(record)
        elif not is_open(record):
            copied.append(events.MessageCopied(message=record))
    context = store.context(session_id) if message_id is None else _context_in(engine, session_id, instructions)
    copied += (events.ContextPut(key=key, value=value) for key, value in context.items())
    if todos := _todos_before(engine, session_id, before):
        copied.append(events.TodosUpdated(todos=todos))
    fields = parent.model_dump(include={"workspace", "title", "agent", "model", "mode", "defaults", "tools"})
    fork_id = new_id("ses")
    with store.db.atomic():
        store.blobs.share(session_id, fork_id)
        store.log.append(fork_id, events.SessionCreated(**fields, forked_from=session_id), *copied)
    engine.publisher.announce(events.SessionChanged(session=store.session(fork_id), asks=[]))
    return store.session(fork_id)


async def rewind(engine: Engine, params: RewindParams, sender: Sender) -> Reverted:
    store, session = engine.store, engine.store.session(params.session_id)
    if not isinstance(store.messages.find(session.id, params.message_id)[1], UserMessage):
        raise AgentlsError("message.not-a-prompt", "A session can only be rewound to a user message.")
    async with engine.stopped(session.id):
        seq, _ = store.messages.find(session.id, params.message_id)
        reverted = Reverted(paths=[])
        if params.revert:
            removed = await read_records(store, session.id, seq - 1)
            turn_ids = [record.id for _, record in removed if isinstance(record, UserMessage)]
            save = engine.services.config.load(Path(session.workspace)).save
            reverted = await engine.services.changes.revert(
                session.id, turn_ids=turn_ids, kept_too=True, save=save, prefer=sender.id
            )
        todos = _todos_before(engine, session.id, seq)
        engine.publisher.log(session.id, events.SessionRewound(message_id=params.message_id, todos=todos))
        if not params.revert or reverted.conflicts:
            engine.tell_model(
                session.id, "The user removed later turns of this conversation. Files may still hold their changes."
            )
    return reverted


async def usage(engine: Engine, session_id: str, sender: Sender) -> ContextUsage:
    setup, _ = await sample(Run(engine, session_id, sender, Turn()), for_a_step=False)
    return setup.history.usage(setup.preamble())


def put_context(engine: Engine, session_id: str, key: str, value: Any) -> None:
    engine.store.session(session_id)
    if (size := len(_json.dumps(value))) > MAX_CONTEXT_VALUE:
        raise AgentlsError(
            "context.too-large", f"The value takes {size} bytes as JSON; the limit is {MAX_CONTEXT_VALUE}."
        )
    if len(engine.store.context(session_id).keys() | {key}) > MAX_CONTEXT_ENTRIES:
        raise AgentlsError("context.too-many", f"A session may have {MAX_CONTEXT_ENTRIES} entries. Remove one first.")
    engine.publisher.log(session_id, events.ContextPut(key=key, value=value))


async def _move(engine: Engine, session: Session, workspace: str, change: events.SessionUpdated) -> None:
    if session.parent_id:
        raise AgentlsError("session.is-child", "A child works in its parent's workspace. Move the parent instead.")
    async with engine.stopped(session.id):
        text = f"The session has moved from {session.workspace} to {workspace}."
        for key in engine.family(session.id):
            moved = change if key == session.id else events.SessionUpdated()
            moved.workspace = workspace
            # An epoch with no instructions makes the next step read them all afresh.
            engine.publisher.log(key, moved, NoteAdded(id=new_id("note"), text=text, instructions={}, epoch=True))
            await engine.services.release(key)


async def _check_model(engine: Engine, workspace: str, model: str | None) -> None:
    if model is not None:
        settings = engine.services.config.load(Path(workspace))
        await warm_catalogue(settings, model)
        resolve_model(settings, model)


def _title(title: str) -> str:
    if len(title) > MAX_TITLE:
        raise AgentlsError("session.title-too-long", f"A title may have {MAX_TITLE} characters at most.")
    return title


def _context_in(engine: Engine, session_id: str, instructions: dict[str, str | None]) -> dict[str, Any]:
    blobs = {key.removeprefix(CONTEXT): blob for key, blob in instructions.items() if blob and key.startswith(CONTEXT)}
    return {key: _json.loads(engine.store.blobs.get(session_id, blob) or b"null") for key, blob in blobs.items()}


def _todos_before(engine: Engine, session_id: str, seq: int) -> list[Todo]:
    call = engine.store.messages.last_completed_call(session_id, "todo", seq)
    return [Todo.model_validate({"status": "pending", **item}) for item in call.input["todos"]] if call else []

"""Giving a session a worktree, and taking it away."""

import os
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio import from_thread, to_thread

from agentls.agent.prompt.history import other_folder
from agentls.config.settings import Hook, Settings
from agentls.errors import logging_failure
from agentls.extensions.hooks import run_hook
from agentls.platform.filesystem import sync_folder
from agentls.process.processes import Process
from agentls.process.relocation import reach
from agentls.process.sandbox import folders
from agentls.sessions.inbox import Sender
from agentls.sessions.reviews.moving import moved
from agentls.sessions.services import Services
from agentls.store.ids import new_id
from agentls.store.store import Store
from agentls.text.listing import first_few
from agentls.workspace.search.git_state import user_of
from agentls.workspace.workspace import Workspace, command_env
from agentls.workspace.worktrees import keeping, making, taking_in
from agentls.workspace.worktrees.showing import some_of
from agentls.workspace.worktrees.work import Work, unapplied
from agentls.workspace.worktrees.worktree import Worktree, explained
from agentls_protocol import events, sessions
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Session

_DELETE_SECONDS = 0.5


@asynccontextmanager
async def creating(
    services: Services, workspace: Workspace, sender: Sender, *, same_base: bool = False
) -> AsyncIterator[sessions.Worktree]:
    """Copies what the sender sees of a workspace. Log the session in the block: if that fails, the copy is removed.

    With `same_base`, what is unapplied in the workspace's own worktree is so in the new one too.
    """
    parent, settings = workspace.worktree, workspace.settings()
    if parent:
        parent.check()
    source = making.repository_of(workspace.folder, services.locations.data_dir)
    unsaved = {}
    for path in services.files.unsaved(Path(source.top), prefer=sender.id):
        if (data := (await services.files.read(path, prefer=sender.id)).data) is not None:
            unsaved[os.path.relpath(path, source.top)] = data
    worktree = services.workspaces.worktree(new_id("wt"))
    worktree.is_being_made = True

    def make() -> list[str]:
        keeping.mark(worktree.home)
        keeping.note_unflushed(worktree.home)
        unreadable = making.Making(
            worktree=worktree,
            source=source,
            parent=parent,
            unsaved=unsaved,
            user=dict(user_of(sender.env)),
            mount=settings.worktree.mount,
            check=from_thread.check_cancelled,
        ).run()
        if parent and same_base:
            worktree.set_base(parent.base())
            worktree.write(worktree.record._replace(head=parent.head, tips=parent.record.tips))
            for notes in Path(parent.store).glob("*.json"):
                shutil.copy(notes, worktree.store)
        os.makedirs(reach(worktree.copy_of(str(workspace.origin))), exist_ok=True)
        return unreadable

    try:
        with explained("The worktree could not be made, and your files are as they were"):
            unreadable = await to_thread.run_sync(make)
        folder = worktree.copy_of(str(workspace.origin))
        if settings.worktree.setup and not parent:
            await _set_up(services.workspaces.get(folder, worktree), worktree, settings, sender)
        worktree.is_being_made = False
        yield sessions.Worktree(id=worktree.id, path=str(worktree.path), folder=folder)
    except BaseException:
        await _remove(services, worktree)
        raise
    with anyio.CancelScope(shield=True):
        await services.store.db.sync()
    keeping.unmark(worktree.home)
    services.tasks.start_soon(logging_failure, _flush, worktree)
    if unreadable and (session := _session_of(services.store, worktree)):
        told = f"The worktree lacks what you may not read: {first_few(unreadable, 5)}."
        services.publisher.log(session.id, events.Notice(message=told))


async def _set_up(workspace: Workspace, worktree: Worktree, settings: Settings, sender: Sender) -> None:
    """What it changes is no work to apply."""
    wanted = settings.worktree
    hook = Hook(command=wanted.setup or "", cwd=str(worktree.path), timeout=wanted.setup_timeout)
    env = command_env(settings, sender.env) | {"AGENTLS_MOUNTED": "1" if worktree.record.mounted else ""}
    passed, said = await run_hook(workspace, hook, env, {"event": "worktree", "workspace": str(workspace.folder)})
    if not passed:
        raise AgentlsError("worktree.failed", f"No worktree was made, since `worktree.setup` failed:\n{said}")
    await to_thread.run_sync(lambda: worktree.set_base(worktree.tree()))


async def _flush(worktree: Worktree) -> None:
    await to_thread.run_sync(keeping.flush, worktree.home, abandon_on_cancel=True)


def _session_of(store: Store, worktree: Worktree) -> Session | None:
    return next((each for each in store.worktree_sessions() if each.worktree and each.worktree.id == worktree.id), None)


def owner(store: Store, session: Session) -> Session:
    """The session that was given the worktree in which this one works."""
    while session.parent_id and (parent := store.session(session.parent_id)).worktree == session.worktree:
        session = parent
    return session


@asynccontextmanager
async def giving_up(services: Services, session_id: str, force: bool) -> AsyncIterator[None]:
    """The worktrees of a stopped session and its children are removed, once the block has stored that they are."""
    doomed = [worktree for _, worktree in _owned(services, session_id)]
    await refuse_to_lose(services, session_id, force)
    try:
        for worktree in doomed:
            with suppress(OSError):  # on a full disk, this is how to make room
                await to_thread.run_sync(keeping.mark, worktree.home)
        yield
    except BaseException:
        for worktree in doomed:
            keeping.unmark(worktree.home)
        raise
    for worktree in doomed:
        with anyio.CancelScope(shield=True):
            await services.store.db.sync()  # or a power cut could give a session back a worktree that is gone
        await _remove(services, worktree)


def log_discarded(services: Services, session_id: str) -> None:
    """Children first: after a crash between two, none is left in a worktree that its parent has given up."""
    store = services.store
    parent_id = store.session(session_id).parent_id
    instead = store.session(parent_id).worktree if parent_id else None
    text = "Your worktree was discarded, with all that was not applied. Read files again before you edit them."
    for key in reversed([session_id, *store.descendants(session_id)]):
        if (its := store.session(key).worktree) and its != instead:
            services.changes.forget_folder(store.root_id(key), its.path)
            findings = [moved(review, key, its, store.session(key).workspace)] if (review := store.review(key)) else []
            services.publisher.log(key, events.WorktreeDiscarded(worktree=instead), other_folder(text), *findings)


async def work_of(services: Services, session: Session, prefer: str | None) -> Work:
    """That of the worktree in which the session works. A child's own is for its parent's files."""
    store = services.store
    if not session.worktree:
        raise AgentlsError("worktree.none", "The session has no worktree.")
    session = owner(store, session)
    outer = store.session(session.parent_id).worktree if session.parent_id else None
    target = Path(outer.path) if outer else None
    return await Work.open(services.workspaces.of(session), target, store.root_id(session.id), prefer)


async def refuse_to_lose(services: Services, session_id: str, force: bool) -> None:
    for session, worktree in () if force else _owned(services, session_id):
        async with worktree.lock:
            if worktree.is_torn or not (os.path.isdir(worktree.home) and os.path.isdir(worktree.path)):
                continue
            names = await unapplied(await work_of(services, session, None))
            names += await to_thread.run_sync(worktree.unmerged_refs)
        if names:
            whose = "The worktree" if session.id == session_id else f"The worktree of its child {session.id}"
            raise AgentlsError("worktree.unapplied", f"{whose} has work that was never applied: {some_of(names)}.")


def recover(services: Services) -> None:
    """For the daemon's start, before any file is read."""
    claimed = {each.worktree.id for each in services.store.worktree_sessions() if each.worktree}
    for worktree_id in claimed:
        with suppress(AgentlsError):
            worktree = services.workspaces.worktree(worktree_id)
            services.tasks.start_soon(logging_failure, _flush, worktree)
            _ = worktree.relocation
            taking_in.roll_back(worktree)
    for home in keeping.left_by_a_crash(f"{services.locations.data_dir}/worktrees", claimed):
        services.tasks.start_soon(_delete, home, anyio.Event())


def require_own(store: Store, session: Session) -> None:
    if not session.worktree:
        raise AgentlsError("worktree.none", "The session has no worktree.")
    if (whose := owner(store, session).id) != session.id:
        raise AgentlsError("worktree.none", f"The session works in the worktree of {whose}.")


def _owned(services: Services, session_id: str) -> Sequence[tuple[Session, Worktree]]:
    store = services.store
    family = map(store.session, (session_id, *store.descendants(session_id)))
    return [
        (s, services.workspaces.worktree(s.worktree.id)) for s in family if s.worktree and owner(store, s).id == s.id
    ]


async def _remove(services: Services, worktree: Worktree) -> None:
    with anyio.CancelScope(shield=True):
        async with worktree.lock:
            await services.workspaces.drop(worktree)
            await anyio.amap(Process.aclose, list(worktree.commands))
            await to_thread.run_sync(worktree.close)
            services.tasks.start_soon(_delete, keeping.set_aside(worktree.home), done := anyio.Event())
        with anyio.move_on_after(_DELETE_SECONDS):  # the daemon goes on with what is left
            await done.wait()


async def _delete(folder: str, done: anyio.Event) -> None:
    await to_thread.run_sync(sync_folder, os.path.dirname(folder))  # its mark must not go before its old name
    await to_thread.run_sync(folders.delete, folder, abandon_on_cancel=True)
    done.set()

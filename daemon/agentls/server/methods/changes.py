"""Review: listing, keeping and reverting what a session changed. For a child, it is its root's review."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.sessions.operations import turns_from
from agentls.workspace.files.paths import FileId
from agentls.workspace.review.file_history import JOINER, Selection
from agentls.workspace.review.reverting import Asker
from agentls.workspace.review.tracker import names
from agentls.workspace.workspace import folder_of
from agentls_protocol import methods
from agentls_protocol.base import Items, SessionParams
from agentls_protocol.changes import (
    ChangeList,
    ChangesParams,
    ChangesStale,
    KeepParams,
    ListChangesParams,
    Reverted,
    RevertParams,
    Take,
    UndoParams,
)


@handles(methods.CHANGES_LIST)
async def list_changes(client: Client, params: ListChangesParams) -> ChangeList:
    root_id, changes = client.sessions.get(params.session_id).root.id, client.services.changes
    asker = _asker(client, root_id)
    selection = _narrowed(client, root_id, params, asker)
    if params.from_turn is not None:
        turns = filter(selection.has_turn, turns_from(client.store, params.session_id, params.from_turn))
        selection = replace(selection, turn_ids=set(turns), kept_too=True)
    selection, later = await _of_last(client, root_id, params, asker, selection, params.take)
    if params.to_revert:
        selection = _sparing_worktree(client, root_id, selection)
    result = await changes.listing(root_id, asker, selection, brief=bool(params.brief), alone=bool(params.own_text))
    if later:
        result.last_turn = next(iter(selection.turn_ids or ()), None)
        await changes.name_passed_over(root_id, asker, later, result)
    client.store.session(params.session_id)  # if it was deleted meanwhile, this is only a part
    return result


@handles(methods.CHANGES_KEEP)
async def keep(client: Client, params: KeepParams) -> None:
    async with client.sessions.reviewing(params.session_id) as root:
        asker = _asker(client, root.id)
        selection, _ = await _of_last(client, root.id, params, asker, _narrowed(client, root.id, params, asker), "all")
        await client.services.changes.keep(root.id, asker, selection, params.undo_id)


@handles(methods.CHANGES_UNKEEP)
async def unkeep(client: Client, params: UndoParams) -> Items[str]:
    async with client.sessions.reviewing(params.session_id) as root:
        return Items(items=client.services.changes.unkeep(root.id, params.undo_id))


@handles(methods.CHANGES_REVERT)
async def revert(client: Client, params: RevertParams) -> Reverted:
    async with client.sessions.reviewing(params.session_id) as root:
        asker, changes = _asker(client, root.id, writes=True), client.services.changes
        selection = _narrowed(client, root.id, params, asker)
        selection, later = await _of_last(client, root.id, params, asker, selection, params.take)
        selection = _sparing_worktree(client, root.id, selection)
        result = await changes.revert(root.id, asker, selection, params.take, params.undo_id)
        if selection.spared:
            staying = await changes.listing(root.id, asker, Selection(path=selection.spared), brief=True)
            if paths := [each.path for each in staying.items]:
                result.notes = [*(result.notes or ()), f"Unapplied work stays in the worktree: {names(paths, asker)}."]
        if later:
            await changes.name_passed_over(root.id, asker, later, result)
        if result.paths and asker.origin and all(asker.folder_for(Path(it)) == asker.origin for it in result.paths):
            where = names(result.paths, asker._replace(workspace=asker.origin))
            root.tell_model(f"The user took back from their own files some of what they had applied, in {where}.")
        elif result.paths:
            what = "one of your" if params.hunk_id else "your" if selection.turn_ids is None else "one turn's"
            advice = "Read a file again before you edit it, and do not redo this unless asked."
            root.tell_model(f"The user reverted {what} changes in {names(result.paths, asker)}. {advice}")
        return result


@handles(methods.CHANGES_RESTORE)
async def restore(client: Client, params: UndoParams) -> Reverted:
    async with client.sessions.reviewing(params.session_id) as root:
        asker = _asker(client, root.id, writes=True)
        result = await client.services.changes.restore(root.id, asker, params.undo_id)
        if result.paths:
            root.tell_model(f"The user undid a revert: your changes in {names(result.paths, asker)} are back.")
        return result


@handles(methods.CHANGES_WATCH)
async def watch(client: Client, params: SessionParams) -> None:
    root_id, ready = client.sessions.get(params.session_id).root.id, anyio.Event()

    def tell(paths: list[str] | None) -> None:
        client.connection.notify(methods.CHANGES_STALE.name, ChangesStale(session_id=params.session_id, paths=paths))

    async def follow() -> None:
        try:
            await client.services.changes.watch(root_id, ready.set, tell)
        finally:
            ready.set()

    client.start_watch(f"changes {params.session_id}", follow)
    await ready.wait()


@handles(methods.CHANGES_UNWATCH)
async def unwatch(client: Client, params: SessionParams) -> None:
    if not client.end_subscription(f"changes {params.session_id}"):
        client.store.session(params.session_id)


def _asker(client: Client, root_id: str, *, writes: bool = False) -> Asker:
    session = client.store.session(root_id)
    save = client.services.config.load(Path(session.workspace)).save if writes else "never"
    return Asker(Path(folder_of(session)), client.id, save, Path(session.workspace) if session.worktree else None)


def _narrowed(client: Client, root_id: str, params: ChangesParams, asker: Asker) -> Selection:
    file = partial(client.services.changes.file, root_id, workspace=asker.workspace)
    return Selection(
        turn_ids=None if params.turn_id is None else [params.turn_id],
        edit_ids=None if params.hunk_id is None else dict.fromkeys(params.hunk_id.split(JOINER)),
        path=None if params.path is None else _either_side(client, root_id, params.path, asker),
        files=None if params.paths is None else {str(file(name)) for name in params.paths},
        committed_too=params.committed is not False,
    )


def _either_side(client: Client, root_id: str, name: str, asker: Asker) -> FileId:
    """With a worktree, a name means the user's file once work has been applied there, and until then the copy's."""
    changes = client.services.changes
    found = changes.file(root_id, name, asker.origin or asker.workspace)
    if not (asker.origin and isinstance(found, Path) and found.is_relative_to(asker.origin)):
        return found
    applied = changes.revisions.paths_under(root_id, str(found))
    return found if applied else changes.file(root_id, str(found.relative_to(asker.origin)), asker.workspace)


def _sparing_worktree(client: Client, root_id: str, selection: Selection) -> Selection:
    """Once any work has been applied, to revert all is to take that back."""
    session = client.store.session(root_id)
    if not (worktree := session.worktree) or not selection.is_of_whole_turns or selection.turn_ids is not None:
        return selection
    workspace, depth = Path(session.workspace), len(Path(worktree.folder).relative_to(worktree.path).parts)
    top = (workspace, *workspace.parents)[depth]
    applied = client.services.changes.revisions.paths_under(root_id, str(top))
    return replace(selection, spared=Path(worktree.path)) if applied else selection


async def _of_last(
    client: Client, root_id: str, params: ChangesParams, asker: Asker, selection: Selection, take: Take | None
) -> tuple[Selection, Selection | None]:
    """With `last`, narrows the selection to that turn, and also gives the turns that it passed over."""
    if not params.last:
        return selection, None
    turn_id, later = await client.services.changes.last_turn(root_id, asker, selection, take or "commands")
    return replace(selection, turn_ids=[turn_id] if turn_id else []), later

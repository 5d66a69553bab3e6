"""Review: listing, keeping and reverting what a session changed. For a child, it is its root's review."""

from pathlib import Path

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.sessions.runtime import Runtime
from agentls.workspace.files.paths import display, from_stored
from agentls.workspace.review.file_history import JOINER, Selection
from agentls_protocol import methods
from agentls_protocol.base import SessionParams
from agentls_protocol.changes import ChangeList, ChangesParams, Reverted

MAX_NAMED = 20


@handles(methods.CHANGES_LIST)
async def list_changes(client: Client, params: ChangesParams) -> ChangeList:
    async with client.sessions.reviewing(params.session_id) as root:
        workspace = _workspace(client, root)
        selection = _selection(client, params, workspace)
        return await client.services.changes.list(root.id, workspace, selection, prefer=client.id)


@handles(methods.CHANGES_KEEP)
async def keep(client: Client, params: ChangesParams) -> None:
    async with client.sessions.reviewing(params.session_id) as root:
        await client.services.changes.keep(root.id, _selection(client, params, _workspace(client, root)))


@handles(methods.CHANGES_REVERT)
async def revert(client: Client, params: ChangesParams) -> Reverted:
    async with client.sessions.reviewing(params.session_id) as root:
        workspace = _workspace(client, root)
        selection, save = _selection(client, params, workspace), client.services.config.load(workspace).save
        result = await client.services.changes.revert(root.id, selection, save=save, prefer=client.id)
        if names := _names(result, workspace):
            what = "one of your" if params.hunk_id else "one turn's" if params.turn_id else "your"
            advice = "Read a file again before you edit it, and do not redo this unless asked."
            root.tell_model(f"The user reverted {what} changes in {names}. {advice}")
        return result


@handles(methods.CHANGES_RESTORE)
async def restore(client: Client, params: SessionParams) -> Reverted:
    async with client.sessions.reviewing(params.session_id) as root:
        save = client.services.config.load(workspace := _workspace(client, root)).save
        result = await client.services.changes.restore(root.id, save=save, prefer=client.id)
        if names := _names(result, workspace):
            root.tell_model(f"The user undid a revert: your changes in {names} are back.")
        return result


def _workspace(client: Client, root: Runtime) -> Path:
    return Path(client.store.session(root.id).workspace)


def _selection(client: Client, params: ChangesParams, workspace: Path) -> Selection:
    return Selection(
        turn_ids=None if params.turn_id is None else [params.turn_id],
        edit_ids=None if params.hunk_id is None else dict.fromkeys(params.hunk_id.split(JOINER)),
        path=None if params.path is None else client.services.files.resolve(params.path, workspace),
    )


def _names(result: Reverted, workspace: Path) -> str:
    names = ", ".join(display(from_stored(path), workspace) for path in result.paths[:MAX_NAMED])
    return f"{names} and {more} more files" if (more := len(result.paths) - MAX_NAMED) > 0 else names

"""Sessions and their history."""

import base64

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.server.long_answers import MAX_INLINE_MESSAGES, may_be_long
from agentls.sessions import operations, overview, sampling
from agentls.sessions.describe import described
from agentls.sessions.export import export
from agentls.store.store import Store
from agentls.workspace.workspace import folder_of, optional_workspace, workspace_path
from agentls_protocol import methods, sessions
from agentls_protocol.base import Items, Page, SessionParams, WorkspaceParams
from agentls_protocol.changes import Reverted
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import SessionChanged
from agentls_protocol.messages import Artifact, Blob, BlobParams, MessagePage, MessagesParams
from agentls_protocol.usage import Spending, UsageParams


@handles(methods.SESSION_CREATE)
async def create(client: Client, params: sessions.CreateParams) -> sessions.Session:
    if params.mode not in (None, "ask"):
        client.require("full", "Choosing a mode other than `ask`")
    if params.additional_folders:
        client.require("full", "Adding folders")
    return await operations.create(client.services, params, client.sender)


@handles(methods.SESSION_DEFAULTS)
async def defaults(client: Client, params: WorkspaceParams) -> sessions.Defaults:
    return operations.defaults(client.services, optional_workspace(params.workspace), client.sender)


@handles(methods.SESSION_GET)
async def get(client: Client, params: SessionParams) -> sessions.Session:
    return client.store.session(params.session_id)


@handles(methods.SESSION_UPDATE)
async def update(client: Client, params: sessions.UpdateParams) -> sessions.Session:
    if params.mode not in (None, "ask") or params.workspace is not None or params.additional_folders:
        client.require("full", "Changing a session's mode or folders")
    return await operations.update(client.sessions, params, client.sender)


@handles(methods.SESSION_DELETE)
async def delete(client: Client, params: sessions.DeleteParams) -> None:
    await operations.delete(client.sessions, params.session_id, force=bool(params.force))


@handles(methods.SESSION_LIST)
async def list_sessions(client: Client, params: sessions.ListParams) -> Page[sessions.Session]:
    if params.workspace is not None:
        params.workspace = workspace_path(params.workspace, must_exist=False)

    def shown(store: Store, session: sessions.Session) -> sessions.Session:
        return overview.with_overview(store, session) if params.overview else session

    def page(store: Store) -> Page[sessions.Session]:
        items, cursor = store.sessions(params)
        return Page[sessions.Session](items=[shown(store, each) for each in items], next_cursor=cursor)

    # The client may hear of these before it gets the page, which must not then put it back.
    changes: list[SessionChanged] = []
    end_watch = client.services.publisher.watch(changes.append)
    try:
        found = await client.store.read_aside(page)
    finally:
        end_watch()
    latest = {change.session.id: change for change in changes}
    found.items = [
        shown(client.store, latest[each.id].session) if each.id in latest else each
        for each in found.items
        if not (each.id in latest and latest[each.id].deleted)
    ]
    return found


@handles(methods.SESSION_MESSAGES)
async def messages(client: Client, params: MessagesParams) -> MessagePage:
    def page(store: Store) -> MessagePage:
        items, cursor = store.messages.page(
            params.session_id, params.cursor, params.limit, newest_first=params.order == "desc", include=params.include
        )
        return MessagePage.model_construct(items=items, next_cursor=cursor, seq=store.log.last_seq(params.session_id))

    workspace = folder_of(client.store.session(params.session_id))
    if params.limit <= MAX_INLINE_MESSAGES and not may_be_long(short := page(client.store)):
        return described(client.store, short, workspace)
    return await client.store.read_aside(lambda store: described(store, page(store), workspace))


@handles(methods.SESSION_FORK)
async def fork(client: Client, params: sessions.ForkParams) -> sessions.Session:
    return await operations.fork(client.services, params.session_id, params.message_id, client.sender)


@handles(methods.SESSION_REWIND)
async def rewind(client: Client, params: sessions.RewindParams) -> Reverted:
    return await operations.rewind(client.sessions, params, client.sender)


@handles(methods.SESSION_EXPORT)
async def export_session(client: Client, params: sessions.ExportParams) -> sessions.Exported:
    return sessions.Exported(text=await client.store.read_aside(lambda store: export(store, params)))


@handles(methods.SESSION_USAGE)
async def usage(client: Client, params: SessionParams) -> sessions.ContextUsage:
    return await sampling.usage(client.sessions.get(params.session_id), client.sender)


@handles(methods.USAGE_LIST)
async def list_usage(client: Client, params: UsageParams) -> Items[Spending]:
    return Items(items=await overview.usage(client.store, params.since or 0, optional_workspace(params.workspace)))


@handles(methods.ARTIFACT_LIST)
async def artifacts(client: Client, params: SessionParams) -> Items[Artifact]:
    return Items(items=client.store.artifacts(params.session_id))


@handles(methods.BLOB_GET)
async def blob(client: Client, params: BlobParams) -> Blob:
    if (data := client.store.blobs.get(params.session_id, params.blob)) is None:
        raise AgentlsError("blob.not-found", "The session has no such blob.")
    return Blob(data=base64.b64encode(data).decode())

"""Giving a session work, and stopping it."""

from functools import partial

from agentls.extensions.slash_commands import find_builtin
from agentls.server.builtin_commands import run_builtin
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.server.turn_commands import is_only_text
from agentls.sessions import admission, approval, drafts, operations, retries
from agentls.workspace.workspace import workspace_path
from agentls_protocol import methods, sessions
from agentls_protocol.base import Items, SessionParams
from agentls_protocol.editor import RegisterParams
from agentls_protocol.events import ContextRemoved


@handles(methods.SESSION_PROMPT)
async def prompt(client: Client, params: sessions.PromptParams) -> sessions.Admitted:
    if params.allow:
        client.require("full", "Granting permissions with `allow`")
    services = client.services
    workspace = services.workspaces.get(services.store.session(params.session_id).workspace)
    builtin = await find_builtin(workspace, client.env, params.text)
    if builtin and not is_only_text(client, builtin[0].name, builtin[1], params):
        return await run_builtin(client, *builtin, params)
    sender = client.sender_of(params)
    if approved := await approval.take_yes(client.sessions, params, sender):
        return approved
    return sessions.Admitted(id=await admission.prompt(client.sessions, params, sender))


@handles(methods.SESSION_WAIT)
async def wait(client: Client, params: sessions.WaitParams) -> sessions.RunResult:
    result = await client.sessions.get(params.session_id).wait(params.input_id)
    client.has_seen(params.session_id)
    return result


@handles(methods.SESSION_RESUME)
async def resume(client: Client, params: sessions.ResumeParams) -> sessions.RunResult:
    if params.allow:
        client.require("full", "Granting permissions with `allow`")
    await admission.check_bounds(client.sessions, params)
    async with client.sessions.admitting(params.session_id) as runtime:
        admission.end_one_off(runtime, client.sender)
        run = runtime.resume(client.sender_of(params), params)
        retries.try_now(runtime, params.patience)
    if run and not params.wait:
        return sessions.RunResult(outcome=None, text="")
    result = await run.outcome() if run else client.store.last_run(params.session_id)
    if not (params.wait or result.outcome):  # it never ran, which must not read as a run under way
        result = sessions.RunResult(outcome="completed", text="")
    client.has_seen(params.session_id)
    return result


@handles(methods.SESSION_INTERRUPT)
async def interrupt(client: Client, params: SessionParams) -> None:
    await client.sessions.get(params.session_id).stop()
    client.has_seen(params.session_id)


@handles(methods.SESSION_COMPACT)
async def compact(client: Client, params: sessions.CompactParams) -> sessions.Admitted:
    return sessions.Admitted(id=await admission.request_compaction(client.sessions, params, client.sender_of(params)))


@handles(methods.INPUT_LIST)
async def list_inputs(client: Client, params: SessionParams) -> Items[sessions.Input]:
    return Items(items=client.store.inbox(params.session_id))


@handles(methods.INPUT_WITHDRAW)
async def withdraw(client: Client, params: sessions.InputParams) -> None:
    client.sessions.get(params.session_id).withdraw(params.input_id)


@handles(methods.DRAFT_GET)
async def get_draft(client: Client, params: sessions.DraftParams) -> sessions.Draft:
    return drafts.get(client.store, params.session_id, params.id)


@handles(methods.DRAFT_LIST)
async def list_drafts(client: Client, params: sessions.DraftListParams) -> Items[sessions.Draft]:
    workspace = workspace_path(params.workspace, must_exist=False)
    history = partial(drafts.history, workspace=workspace, session_id=params.session_id, limit=params.limit)
    return Items(items=await client.store.read_aside(history))


@handles(methods.CONTEXT_PUT)
async def put_context(client: Client, params: sessions.ContextPutParams) -> None:
    operations.put_context(client.services, params.session_id, params.key, params.value)


@handles(methods.CONTEXT_LIST)
async def list_context(client: Client, params: SessionParams) -> Items[sessions.ContextEntry]:
    entries = client.store.context(params.session_id).items()
    return Items(items=[sessions.ContextEntry(key=key, value=value) for key, value in entries])


@handles(methods.CONTEXT_REMOVE)
async def remove_context(client: Client, params: sessions.ContextKeyParams) -> None:
    if params.key in client.store.context(params.session_id):
        client.services.publisher.log(params.session_id, ContextRemoved(key=params.key))


@handles(methods.TOOL_REGISTER)
async def register(client: Client, params: RegisterParams) -> None:
    await client.daemon.client_tools.register(client.id, client.connection, params.tools, params.session_id)

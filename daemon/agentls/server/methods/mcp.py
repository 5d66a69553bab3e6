"""Listing a workspace's MCP servers, and signing in to them."""

from typing import TYPE_CHECKING

import anyio

from agentls.extensions.mcp.source import Servers
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.workspace import Workspace, command_env, workspace_path
from agentls_protocol import methods
from agentls_protocol.base import Items
from agentls_protocol.errors import AgentlsError
from agentls_protocol.mcp import McpFinishParams, McpListParams, McpLogin, McpLoginParams, McpServerParams, McpStatus

if TYPE_CHECKING:
    from agentls.extensions.mcp.oauth import Login
    from agentls.extensions.mcp.server import Server


@handles(methods.MCP_LIST)
async def list_servers(client: Client, params: McpListParams) -> Items[McpStatus]:
    workspace = _workspace(client, params)
    settings, servers = workspace.settings(), Servers.of(workspace).all()
    for server in servers:
        server.need(command_env(settings, client.env))
    disabled = (McpStatus(name=name, state="disabled") for name, config in settings.mcp.items() if not config.enabled)
    return Items(items=[*await anyio.amap(lambda server: server.status(), servers), *disabled])


@handles(methods.MCP_LOGIN)
async def log_in(client: Client, params: McpLoginParams) -> McpLogin:
    server, login = await _login(client, params)
    await server.ready()  # its refusal says which scopes it wants
    url, redirect_uri = await login.begin(params.port, server.refusal)
    return McpLogin(url=url, redirect_uri=redirect_uri)


@handles(methods.MCP_FINISH_LOGIN)
async def finish_login(client: Client, params: McpFinishParams) -> McpStatus:
    server, login = await _login(client, params)
    await login.finish(params.callback_url.strip())
    await _reconnect_all(client, login)
    server.need(command_env(_workspace(client, params).settings(), client.env))
    return await server.status()


@handles(methods.MCP_LOGOUT)
async def log_out(client: Client, params: McpServerParams) -> None:
    _, login = await _login(client, params)
    await login.end()
    await _reconnect_all(client, login)


def _workspace(client: Client, params: McpListParams) -> Workspace:
    return client.services.workspaces.get(workspace_path(params.workspace))


async def _login(client: Client, params: McpServerParams) -> tuple["Server", "Login"]:
    workspace = _workspace(client, params)
    servers = {server.name: server for server in Servers.of(workspace).all()}
    if not (server := servers.get(params.name)):
        known = f"These are: {', '.join(servers)}." if servers else "None is."
        is_waiting = client.services.config.trust(workspace.folder).waiting
        trust = " The project's own need `agentls trust`." if is_waiting else ""
        raise AgentlsError("mcp.unknown", f"No MCP server {params.name[:100]!r} is enabled here. {known}{trust}")
    server.need(command_env(workspace.settings(), client.env))
    try:
        login = await server.login()
    except ValueError as error:
        raise AgentlsError("mcp.login-failed", f"The MCP server {server.name} cannot be used: {error}") from None
    if not login:
        why = "is a local program" if server.is_local else "has an `Authorization` header in its settings"
        raise AgentlsError("mcp.login-failed", f"The MCP server {server.name} {why}, so there is no signing in to it.")
    return server, login


async def _reconnect_all(client: Client, login: "Login") -> None:
    for workspace in client.services.workspaces:
        for server in Servers.of(workspace):
            if server.url == login.url:
                await server.forget()

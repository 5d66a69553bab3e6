"""Which servers a session has, and what they add to its steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING

import anyio

from agentls.config.settings import McpServer
from agentls.permissions.needs import Need
from agentls.text.listing import shortened
from agentls.tools.base import Offer, Scope, Tool, ToolError, ToolResult
from agentls.workspace.resources import Resource
from agentls.workspace.workspace import Workspace

if TYPE_CHECKING:
    from agentls.extensions.mcp.listing import Prompt
    from agentls.extensions.mcp.server import Server

MAX_SERVERS = 200
_MAX_GUIDANCE = 8000
_PROMPT_LIST_WAIT = 5


class Servers(Resource):
    """A workspace's servers. Its settings and its sessions share one that they name alike, until none of them does."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._servers: dict[tuple[str, str], Server] = {}
        self._claims: dict[Resource, tuple[Mapping[str, McpServer], list[Server]]] = {}

    def __iter__(self) -> Iterator[Server]:
        return iter(list(self._servers.values()))

    @property
    def busy(self) -> bool:
        return any(server.is_awaited for server in self)

    @classmethod
    def of(cls, workspace: Workspace) -> Servers:
        return workspace.resources.get(cls, workspace)

    def claim(self, holder: Resource, configs: Mapping[str, McpServer]) -> list[Server]:
        """The holder's servers are these from now on."""
        before, servers = self._claims.get(holder, ({}, []))
        if before == configs:
            return servers
        enabled = [(name, config) for name, config in configs.items() if config.enabled]
        servers = [self._server(name, config) for name, config in enabled[:MAX_SERVERS]]
        self._claims[holder] = configs, servers
        if not configs:
            del self._claims[holder]
        claimed = {server for _, held in self._claims.values() for server in held}
        for key in [key for key, server in self._servers.items() if server not in claimed]:
            self._workspace.resources.spawn(self._servers.pop(key).retire)
        return servers

    def all(self) -> list[Server]:
        """Those of the settings, then those that clients have added."""
        return list(dict.fromkeys([*self._in_the_settings(), *self]))

    def named(self, name: str) -> Server | None:
        return next((server for server in self._in_the_settings() if server.name == name), None)

    async def prompts(self, env: Mapping[str, str], *, start: bool) -> dict[str, Prompt]:
        """By the name of their slash command. A menu waits for this, so a slow server is left for next time."""
        servers = self._in_the_settings()
        for server in servers if start else ():
            server.need(env)
        with anyio.move_on_after(_PROMPT_LIST_WAIT):
            for server in servers:
                await server.ready()
        return {f"{server.name}:{name}": prompt for server in servers for name, prompt in server.prompts.items()}

    async def resources(self, env: Mapping[str, str], typed: str) -> list[str]:
        """As they are mentioned. Only a server whose name has been `typed` is started for this."""
        found: list[str] = []
        for server in self._in_the_settings():
            if typed.startswith(f"{server.name}:"):
                server.need(env)
                with anyio.move_on_after(_PROMPT_LIST_WAIT):
                    await server.ready()
            found += (f"{server.name}:{each.uri}" for each in await server.resources_for_a_menu())
        return found

    async def read_resource(
        self, mentioned: str, env: Mapping[str, str], permit: Callable[[list[Need]], None]
    ) -> ToolResult:
        """For an attachment."""
        from agentls.extensions.mcp.tools import READ_RESOURCE, tool_name

        name, _, uri = mentioned.partition(":")
        if not (server := self.named(name)):
            raise ToolError(f"No MCP server {name[:100]!r} is enabled here. A resource is named as SERVER:URI.")
        permit([Need("mcp", tool_name(name, READ_RESOURCE))])
        server.need(env)
        return await server.read_resource(uri)

    async def close(self) -> None:
        await anyio.amap(lambda server: server.retire(), self._servers.values())

    def _in_the_settings(self) -> list[Server]:
        return self.claim(self, self._workspace.settings().mcp)

    def _server(self, name: str, config: McpServer) -> Server:
        if (key := (name, config.model_dump_json())) not in self._servers:
            from agentls.extensions.mcp.server import Server

            self._servers[key] = Server(name, config, self._workspace)
        return self._servers[key]


class AddedServers(Resource):
    """Those that a client gave to a session and its children."""

    def __init__(self) -> None:
        self.configs: Mapping[str, McpServer] = {}
        self._pool: Servers | None = None

    @property
    def alive(self) -> bool:
        return bool(self.configs)

    def claim(self, pool: Servers) -> list[Server]:
        self._pool = pool
        return pool.claim(self, self.configs)

    async def close(self) -> None:
        self.configs = {}
        if self._pool:
            self.claim(self._pool)


async def offer_servers(scope: Scope) -> Offer:
    pool, added = Servers.of(scope.workspace), scope.root_resources.get(AddedServers)
    servers = [server for server in pool.claim(pool, scope.settings.mcp) if server.name not in added.configs]
    servers += added.claim(pool)
    if not servers:
        return Offer()
    for server in servers:
        server.need(scope.env)
    with anyio.CancelScope(deadline=scope.ready_by):
        for server in servers:
            await server.ready()
    tools: dict[str, Tool] = {}
    instructions, notices = {}, []
    if any(sum(each.enabled for each in named.values()) > MAX_SERVERS for named in (scope.settings.mcp, added.configs)):
        notices.append(f"Only the first {MAX_SERVERS} MCP servers are started.")
    for server in servers:
        notices += server.notices()
        for remote, tool in server.tools:
            if tool.spec.name in tools:
                notices.append(server.left_out(remote.name, f"another tool is called {tool.spec.name} too"))
            elif scope.family == "claude" and remote.odd_argument is not None:
                notices.append(server.left_out(remote.name, f"Claude refuses the argument {remote.odd_argument!r}"))
            else:
                tools[tool.spec.name] = tool
        if server.listing and server.listing.guidance:
            heading = f"Guidance from the MCP server {server.name}:"
            instructions[f"mcp:{server.name}"] = f"{heading}\n{shortened(server.listing.guidance, _MAX_GUIDANCE)}"
    return Offer(list(tools.values()), instructions, notices)

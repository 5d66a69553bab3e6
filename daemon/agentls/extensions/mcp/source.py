"""Which servers a session has, and what they add to its steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import anyio

from agentls.config.extensions import McpServer
from agentls.tools.base import Offer, Scope, Source, Tool

if TYPE_CHECKING:
    from agentls.extensions.mcp.listing import Prompt
    from agentls.extensions.mcp.server import Server
    from agentls.tools.services import Services

_MAX_GUIDANCE = 8000
_PROMPT_LIST_WAIT = 5


class _Claim(NamedTuple):
    configs: Mapping[str, McpServer]
    workspace: Path
    servers: list[Server]


class Mcp(Source):
    """Those who name the same server in the same workspace share it, and it runs until none of them does."""

    def __init__(self) -> None:
        self._servers: dict[tuple[Path, str, str], Server] = {}
        self._claims: dict[Path | str, _Claim] = {}
        """By workspace for the servers in its settings, and by session for those that a client added."""
        self._added: dict[str, dict[str, McpServer]] = {}

    def add_servers(self, session_id: str, servers: dict[str, McpServer]) -> None:
        """Gives a session and its children servers of their own, in place of those added before."""
        self._added[session_id] = dict(servers)

    async def offer(self, scope: Scope) -> Offer:
        if not (scope.settings.mcp or self._added or self._claims):
            return Offer()
        services, workspace, added = scope.services, scope.workspace, self._added.get(scope.root_id, {})
        shared = self._claim(workspace, scope.settings.mcp, services, workspace)
        servers = [server for server in shared if server.name not in added]
        servers += self._claim(scope.root_id, added, services, workspace)
        for server in servers:
            server.need(scope.env)
        for server in servers:
            await server.ready()
        return _offer_of(servers, scope.family)

    async def prompts(
        self, services: Services, workspace: Path, env: Mapping[str, str], *, start: bool
    ) -> dict[str, Prompt]:
        """By the name of their slash command. A menu waits for this, so a slow server is left for next time."""
        servers = self._of_workspace(services, workspace)
        for server in servers if start else ():
            server.need(env)
        with anyio.move_on_after(_PROMPT_LIST_WAIT):
            for server in servers:
                await server.ready()
        return {f"{server.name}:{name}": prompt for server in servers for name, prompt in server.prompts.items()}

    def server(self, services: Services, workspace: Path, name: str) -> Server | None:
        return next((server for server in self._of_workspace(services, workspace) if server.name == name), None)

    async def release(self, session_id: str) -> None:
        self._added.pop(session_id, None)
        if self._claims.pop(session_id, None):
            self._retire_unclaimed()

    async def close(self) -> None:
        servers = list(self._servers.values())
        self._claims.clear()
        self._retire_unclaimed()
        for server in servers:
            await server.stopped()

    def _of_workspace(self, services: Services, workspace: Path) -> list[Server]:
        return self._claim(workspace, services.config.load(workspace).mcp, services, workspace)

    def _claim(
        self,
        holder: Path | str,
        configs: Mapping[str, McpServer],
        services: Services,
        workspace: Path,
    ) -> list[Server]:
        claim = self._claims.get(holder)
        if claim and claim.workspace == workspace and claim.configs == configs:
            return claim.servers
        servers = []
        for name, config in configs.items():
            if config.enabled:
                key = (workspace, name, config.model_dump_json())
                if key not in self._servers:
                    from agentls.extensions.mcp.server import Server

                    self._servers[key] = Server(name, config, workspace, services)
                servers.append(self._servers[key])
        if servers:
            self._claims[holder] = _Claim(configs, workspace, servers)
        else:
            self._claims.pop(holder, None)
        if claim:
            self._retire_unclaimed()
        return servers

    def _retire_unclaimed(self) -> None:
        claimed = {server for claim in self._claims.values() for server in claim.servers}
        for key, server in list(self._servers.items()):
            if server not in claimed:
                server.retire()
                del self._servers[key]


def _offer_of(servers: Sequence[Server], family: str) -> Offer:
    tools: dict[str, Tool] = {}
    instructions, notices = {}, []
    for server in servers:
        notices += server.notices()
        for remote, tool in server.tools:
            if tool.spec.name in tools:
                notices.append(server.left_out(remote.name, f"another tool is called {tool.spec.name} too"))
            elif family == "claude" and remote.odd_argument is not None:
                notices.append(server.left_out(remote.name, f"Claude refuses the argument {remote.odd_argument!r}"))
            else:
                tools[tool.spec.name] = tool
        if server.guidance:
            heading = f"Guidance from the MCP server {server.name}:"
            instructions[f"mcp:{server.name}"] = f"{heading}\n{server.guidance[:_MAX_GUIDANCE]}"
    return Offer(list(tools.values()), instructions, notices)

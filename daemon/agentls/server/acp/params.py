"""The parts of ACP's requests that we read. ACP grows by adding fields, so unknown ones are ignored."""

from typing import Any, Literal

from agentls.config.settings import McpServer
from agentls.server.connection import dig
from agentls_protocol.base import Model
from agentls_protocol.errors import AgentlsError


class Initialize(Model):
    protocol_version: int
    client_capabilities: dict[str, Any] | None = None

    def can(self, group: str, name: str) -> bool:
        return dig(self.client_capabilities, group, name) not in (None, False)


class _Pair(Model):
    name: str
    value: str


class _Server(Model):
    name: str
    type: Literal["stdio", "http", "sse"] = "stdio"
    command: str | None = None
    args: list[str] = []
    env: list[_Pair] = []
    url: str | None = None
    headers: list[_Pair] = []

    def settings(self) -> McpServer:
        if self.type == "stdio" and self.command:
            return McpServer(command=[self.command, *self.args], env={pair.name: pair.value for pair in self.env})
        if self.type != "stdio" and self.url:
            headers = {pair.name: pair.value for pair in self.headers}
            return McpServer(url=self.url, headers=headers, sse=self.type == "sse")
        missing = "command" if self.type == "stdio" else "url"
        raise AgentlsError("rpc.invalid-params", f"The MCP server {self.name!r} has no `{missing}`.")


class NewSession(Model):
    cwd: str
    mcp_servers: list[_Server] | None = None

    def servers(self) -> dict[str, McpServer]:
        return {server.name: server.settings() for server in self.mcp_servers or ()}


class OfSession(Model):
    session_id: str


class OpenSession(OfSession, NewSession):
    pass


class ListSessions(Model):
    cwd: str | None = None
    cursor: str | None = None


class SetMode(OfSession):
    mode_id: str


class SetOption(OfSession):
    config_id: Literal["mode", "model", "agent"]
    value: str


class Resource(Model):
    uri: str
    mime_type: str | None = None
    text: str | None = None
    blob: str | None = None


class Block(Model):
    type: Literal["text", "image", "resource", "resource_link"]
    text: str = ""
    data: str | None = None
    uri: str | None = None
    resource: Resource | None = None


class Prompt(OfSession):
    prompt: list[Block]

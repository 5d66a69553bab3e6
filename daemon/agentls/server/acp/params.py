"""The parts of ACP's requests that we read. ACP grows by adding fields, so unknown ones are ignored."""

import os
import re
from pathlib import Path
from typing import Any, Literal

from agentls.config.settings import McpServer
from agentls.text.encoding import printable
from agentls.workspace.files.paths import absolute, display
from agentls_protocol._json import dig
from agentls_protocol.base import Model
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Attachment

_LINES = re.compile(r"#L([1-9]\d{0,8})(?:[:-]L?([1-9]\d{0,8}))?$")


class Initialize(Model):
    protocol_version: int
    client_capabilities: dict[str, Any] | None = None

    def can(self, group: str, name: str) -> bool:
        return dig(self.client_capabilities, group, name) not in (None, False)


class Authenticate(Model):
    method_id: str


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
    additional_directories: list[str] | None = None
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
    config_id: Literal["mode", "model", "effort", "agent"]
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

    def mention(self, workspace: Path) -> tuple[str, Attachment | None]:
        uri = resource.uri if (resource := self.resource) else self.uri
        if not uri:
            raise AgentlsError("rpc.invalid-params", f"A block of type {self.type} needs a `uri`.")
        path = absolute(uri, workspace) if uri.startswith("file:/") else None
        name = printable(display(Path(path), workspace)) if path else uri
        first = last = None
        if path and (lines := _LINES.search(uri)):
            first, last = int(lines[1]), int(lines[2] or lines[1])
            name += f":{first}-{last}"
        if resource and resource.text is not None:
            return name, Attachment(type="text", path=name, text=resource.text)
        if resource and (resource.mime_type or "").startswith("image/"):
            return name, Attachment(type="image", path=name, data=resource.blob)
        if path and os.path.exists(path):
            return name, Attachment(type="file", path=path, start_line=first, end_line=last)
        if resource:
            raise AgentlsError("attachment.invalid", f"{name[:200]} is binary. Only text and images can be attached.")
        return name, None


class Prompt(OfSession):
    prompt: list[Block]

    def read(self, workspace: Path) -> tuple[str, list[Attachment]]:
        """A mention stays in the text, as `@name`, where the user put it."""
        text, attachments = "", []
        for previous, block in zip([None, *self.prompt], self.prompt, strict=False):
            if block.type == "text":
                text += ("\n" if previous and previous.type == "text" else "") + block.text
            elif block.type == "image":
                attachments.append(Attachment(type="image", data=block.data))
            else:
                name, attachment = block.mention(workspace)
                text += f"{' ' * bool(text[-1:].strip())}@{name}"
                attachments += [attachment] if attachment else []
        return text, attachments

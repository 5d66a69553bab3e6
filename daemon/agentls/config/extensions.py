"""The `[mcp]` and `[hooks]` tables, and `.mcp.json`."""

import json
from typing import Any, Self

from pydantic import Field, model_validator

from agentls.config.section import Section
from agentls.errors import explain
from agentls_protocol.errors import AgentlsError


class McpServer(Section):
    """Any text here may hold `${NAME}` or `${NAME:-default}`, filled in from the environment when the server starts."""

    command: list[str] | None = Field(default=None, min_length=1)
    cwd: str = "."
    """Where `command` runs."""
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    sse: bool = False
    """The `url` speaks the older HTTP+SSE transport, not streamable HTTP."""
    enabled: bool = True
    wait: float = Field(default=10, ge=0)
    """Seconds that a step waits for the server to start. After that, its tools join when they are ready."""
    timeout: float = Field(default=600, gt=0)
    """Seconds that a call may take."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if self.enabled and (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        return self


class Hook(Section):
    command: str = Field(min_length=1)
    """A shell command."""
    cwd: str = "."
    timeout: float = Field(default=60, gt=0)


class ToolHook(Hook):
    tools: list[str] = ["*"]
    """The tools that it runs for. `*` is a wildcard."""


class Hooks(Section):
    before_tool: list[ToolHook] = []
    after_tool: list[ToolHook] = []
    turn_end: list[Hook] = []


def parse_mcp_json(text: str, notices: list[str]) -> dict[str, McpServer]:
    """Other programs read this file too, so unknown keys pass, and an unusable server is only added to `notices`."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AgentlsError("config.invalid", f".mcp.json is not valid JSON: {error}") from None
    entries = document.get("mcpServers", document.get("servers", {})) if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        raise AgentlsError("config.invalid", '.mcp.json must look like {"mcpServers": {"NAME": {"command": "…"}}}.')
    servers = {}
    for name, entry in entries.items():
        try:
            servers[name] = _server_from_json(entry)
        except ValueError as error:
            notices.append(f".mcp.json: the server {name!r} is left out: {explain(error)}.")
    return servers


def _server_from_json(entry: Any) -> McpServer:
    if not isinstance(entry, dict) or not isinstance(entry.get("args", []), list):
        raise ValueError("it must be an object, and its `args` a list")
    fields = {key: entry[key] for key in ("env", "url", "headers") if entry.get(key) is not None}
    if entry.get("command") is not None:
        fields["command"] = [entry["command"], *entry.get("args", [])]
    return McpServer(**fields, sse=entry.get("type") == "sse", enabled=not entry.get("disabled"))

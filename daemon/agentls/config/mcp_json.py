"""Other programs read `.mcp.json` too, so unknown keys pass, and what we cannot use only gets a notice."""

import json
from typing import Any

from agentls.config.parsing import decode
from agentls.config.settings import McpServer
from agentls.config.tables import Table
from agentls.errors import explain


def parse_mcp_json(data: bytes, notices: list[str]) -> Table:
    """The settings that say the same."""
    try:
        document = json.loads(decode(data))
    except (ValueError, RecursionError) as error:
        notices.append(f".mcp.json is not valid JSON: {error}")
        return {}
    entries = document.get("mcpServers", document.get("servers", {})) if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        notices.append('.mcp.json must look like {"mcpServers": {"NAME": {"command": "…"}}}.')
        return {}
    servers = {}
    for name, entry in entries.items():
        try:
            servers[name] = _server(entry).model_dump(exclude_defaults=True)
        except ValueError as error:
            notices.append(f".mcp.json: the server {name!r} is left out: {explain(error)}.")
    return {"mcp": servers}


def _server(entry: Any) -> McpServer:
    if not isinstance(entry, dict) or not isinstance(entry.get("args", []), list):
        raise ValueError("it must be an object, and its `args` a list")
    fields = {key: entry[key] for key in ("env", "url", "headers") if entry.get(key) is not None}
    if entry.get("command") is not None:
        fields["command"] = [entry["command"], *entry.get("args", [])]
    return McpServer(**fields, sse=entry.get("type") == "sse", enabled=not entry.get("disabled"))

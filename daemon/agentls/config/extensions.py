"""The `[mcp]` and `[hooks]` tables."""

from agentls.config.section import Section


class McpServer(Section):
    command: list[str] | None = None
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}


class Hooks(Section):
    pass

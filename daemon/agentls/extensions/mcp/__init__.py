"""Tools, prompts and guidance from MCP servers. Only `source` is imported until a server is configured."""

from agentls.extensions.mcp.source import AddedServers, Mcp, Servers

__all__ = ["AddedServers", "Mcp", "Servers"]

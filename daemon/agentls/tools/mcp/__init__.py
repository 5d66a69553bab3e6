"""Tools, prompts and guidance from MCP servers. The SDK is imported only once a server starts."""

from agentls.tools.mcp.source import Mcp

__all__ = ["Mcp"]

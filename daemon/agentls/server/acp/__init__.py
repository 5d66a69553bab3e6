"""The Agent Client Protocol, version 1, as a second endpoint onto the same sessions."""

from agentls.server.acp.server import AcpServer

__all__ = ["AcpServer"]

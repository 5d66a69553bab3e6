"""The Agent Client Protocol, version 1, as a second door onto the same sessions."""

from agentls.server.acp.door import AcpDoor

__all__ = ["AcpDoor"]

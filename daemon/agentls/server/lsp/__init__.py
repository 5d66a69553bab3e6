"""The LSP door. It is the only part of the daemon that knows pygls, and is imported only when an editor connects."""

from agentls.server.lsp.door import LspDoor

__all__ = ["LspDoor"]

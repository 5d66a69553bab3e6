"""What a tool asks for, and what the policy says to it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Need:
    action: Literal["read", "edit", "shell", "fetch", "mcp", "cell"]
    subject: str
    """An absolute path (or a buffer's URI), a command, a host, an MCP tool's name, or a cell's language."""
    sandboxed: bool = False
    why_unsandboxed: str = ""
    """Shown when mode `auto` has to ask, as in "bubblewrap is not installed"."""


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Literal["allow", "ask", "deny"]
    reason: str = ""
    """For `deny`, why. For `ask`, why, unless the mode alone explains it."""
    rules: tuple[str, ...] = ()
    """For `ask`: the narrow rules that would allow it from now on."""

"""The built-in tools, in the order in which the model sees them. Sources add theirs after these."""

from importlib import import_module

from agentls.tools.base import Tool

_NAMES = (
    "read",
    "edit",
    "write",
    "apply_patch",
    "grep",
    "glob",
    "shell",
    "job",
    "diagnostics",
    "navigate",
    "question",
    "todo",
    "fetch",
    "delegate",
)
"""Each is a file of this package, and the tool in it."""

BUILT_IN: list[Tool] = [getattr(import_module(f"agentls.tools.{name}"), name) for name in _NAMES]
RESERVED_NAMES = frozenset([*_NAMES, "cell", "skill", "submit"])

"""Other agents' names for our tools."""

import re

_EDITING = ("edit", "apply_patch")
_OURS = {
    # Claude Code
    **dict.fromkeys(("Read", "NotebookRead"), ("read",)),
    **dict.fromkeys(("Edit", "MultiEdit", "NotebookEdit"), _EDITING),
    "Write": ("write", "apply_patch"),
    "Grep": ("grep",),
    **dict.fromkeys(("Glob", "LS"), ("glob",)),
    "Bash": ("shell", "job"),
    **dict.fromkeys(("BashOutput", "KillShell", "KillBash", "TaskOutput", "TaskStop"), ("job",)),
    "WebFetch": ("fetch",),
    **dict.fromkeys(("Task", "Agent"), ("delegate",)),
    **dict.fromkeys(("TodoWrite", "TodoRead", "TaskCreate", "TaskUpdate", "TaskList", "TaskGet"), ("todo",)),
    "AskUserQuestion": ("question",),
    "Skill": ("skill",),
    "LSP": ("navigate", "diagnostics"),
}
_COPILOT = {
    **dict.fromkeys(("read", "readfile"), ("read",)),
    **dict.fromkeys(("edit", "editfiles", "createfile"), (*_EDITING, "write")),
    **dict.fromkeys(("search", "codebase", "textsearch", "filesearch", "listdirectory"), ("read", "grep", "glob")),
    **dict.fromkeys(("execute", "shell", "runcommands", "runinterminal"), ("shell", "job")),
    **dict.fromkeys(("web", "fetch"), ("fetch",)),
    **dict.fromkeys(("agent", "runsubagent"), ("delegate",)),
    **dict.fromkeys(("todo", "todos"), ("todo",)),
    "problems": ("diagnostics",),
    "usages": ("navigate",),
    "askquestions": ("question",),
    "*": ("*",),
}
CLAUDE_TOOLS = tuple(_OURS)


def our_tools(name: str) -> tuple[str, ...]:
    """The patterns for one of Claude Code's tools. There are none if we have no such tool."""
    if name.startswith("mcp__"):
        server, _, tool = name.removeprefix("mcp__").partition("__")
        return (mcp_tool(server, tool or "*"),)
    return _OURS.get(name, ())


def copilot_tools(name: str) -> tuple[str, ...]:
    """Copilot writes `search`, `search/codebase`, `SERVER/TOOL`, and Claude Code's names too."""
    group, _, member = name.rpartition("/")
    if group and group.lower() not in (*_COPILOT, "vscode"):
        return (mcp_tool(group.rpartition("/")[2], member),)
    return _COPILOT.get((group if member == "*" else member).lower()) or our_tools(name)


def mcp_tool(server: str, tool: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_*-]", "_", f"{server}_{tool}")


def split_tools(listed: str) -> list[str]:
    """At commas and spaces, but not inside `Bash(git add *)`."""
    return re.findall(r"[^\s,(]+(?:\([^()]*\))?", listed)

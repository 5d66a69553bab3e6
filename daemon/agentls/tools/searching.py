"""What `grep` and `glob` share."""

from typing import Any

from agentls.tools.base import Scope, ToolError, ToolResult, noted
from agentls.workspace.search.searcher import TIME_LIMIT, Found, Searcher
from agentls_protocol.messages import CallFacts


def searcher(scope: Scope) -> Searcher:
    return Searcher(scope.workspace.processes, scope.folder, scope.env)


def by_pattern(arguments: dict[str, Any]) -> CallFacts:
    where = " ".join(filter(None, (arguments.get("path"), arguments.get("glob"))))
    return CallFacts(summary=arguments["pattern"] + (where and f" in {where}"))


def not_found(name: str) -> ToolError:
    return ToolError(f"There is no {name}. Leave `path` out to search the whole workspace.")


def report(rows: list[str], found: Found, *, more: bool, nothing: str) -> ToolResult:
    text = "\n".join(rows).encode(errors="replace").decode()
    if found.timed_out:
        return noted(text, f"The search was stopped after {TIME_LIMIT} s. Narrow it with a path.")
    if more or found.partial:
        return noted(text, "There are more. Narrow the search with a path or a stricter pattern.")
    return ToolResult(text or nothing)

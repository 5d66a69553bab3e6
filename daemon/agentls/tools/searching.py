"""What `grep` and `glob` share."""

from agentls.tools.base import Scope, ToolContext, ToolError, ToolResult
from agentls.tools.file_access import locate
from agentls.tools.running import noted
from agentls.workspace.files.paths import FileId
from agentls.workspace.search.searcher import TIME_LIMIT, Found, Searcher


def searcher(scope: Scope) -> Searcher:
    return Searcher(scope.workspace.processes, scope.folder, scope.env)


async def permitted_root(context: ToolContext, name: str) -> FileId:
    root, needs = locate("read", name, context.scope.folder, context.scope.workspace.files)
    await context.permit(*needs)
    return root


def not_found(name: str) -> ToolError:
    return ToolError(f"There is no {name}. Leave `path` out to search the whole workspace.")


def report(rows: list[str], found: Found, *, more: bool, nothing: str) -> ToolResult:
    text = "\n".join(rows).encode(errors="replace").decode()
    if found.timed_out:
        return noted(text, f"The search was stopped after {TIME_LIMIT} s. Narrow it with a path.")
    if more or found.partial:
        return noted(text, "There are more. Narrow the search with a path or a stricter pattern.")
    return ToolResult(text or nothing)

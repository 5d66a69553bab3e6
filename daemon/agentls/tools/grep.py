from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from anyio import to_thread
from pydantic import Field

from agentls.text.encoding import to_text
from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, noted, tool
from agentls.tools.file_access import permit_reading
from agentls.workspace.files import disk
from agentls.workspace.files.paths import FileId, Uri, from_stored
from agentls.workspace.search.searcher import TIME_LIMIT, Found, Searcher
from agentls_protocol.messages import CallFacts

MAX_LINES = 200
_WIDTH = 300


class GrepArguments(Arguments):
    pattern: str = Field(min_length=1, description="A regular expression; (?i) ignores case")
    path: str | None = None
    glob: str | None = Field(default=None, description="Only files that match, such as *.{js,ts}")


def by_pattern(arguments: dict[str, Any]) -> CallFacts:
    where = " ".join(filter(None, (arguments.get("path"), arguments.get("glob"))))
    return CallFacts(summary=arguments["pattern"] + (where and f" in {where}"))


@tool(Display("search", "Search", by_pattern), effects=False)
async def grep(context: ToolContext, arguments: GrepArguments) -> ToolResult:
    """Search file contents. Skips ignored, binary and secret files unless `path` names one."""
    scope, name = context.scope, arguments.path or "."
    if "\0" in arguments.pattern or "\n" in arguments.pattern:
        raise ToolError("A pattern matches within one line, and cannot hold a line break or a NUL.")
    if (stored := context.stored_output(name)) is not None:
        await context.permit()
        return _result(scope, await searcher(scope).text(name, stored, arguments.pattern))
    root = await permit_reading(context, name)
    if isinstance(root, Uri) or not root.is_dir():
        return _result(scope, await _in_file(scope, root, name, arguments.pattern))
    found = await searcher(scope).lines(root, arguments.pattern, arguments.glob or "*", scope.unsaved(root))
    # That a file was held back is not said either: it would tell the model what the file matches.
    return await to_thread.run_sync(_result, scope, found, partial(scope.policy.shows, approved=str(root)))


async def _in_file(scope: Scope, path: FileId, name: str, pattern: str) -> Found:
    if isinstance(path, Path) and path.is_file() and path.stat().st_size > disk.MAX_FILE_BYTES:
        return await searcher(scope).lines(path, pattern, "*", {})
    snapshot = await scope.read(path)
    if snapshot.data is None:
        raise not_found(name)
    if snapshot.decoded.binary:
        raise ToolError(f"{name} is a binary file.")
    return await searcher(scope).text(str(path), snapshot.text, pattern)


def _result(scope: Scope, found: Found, shows: Callable[[str], bool] = lambda path: True) -> ToolResult:
    def rows() -> Iterator[str]:
        for path in filter(shows, sorted(found.files)):
            name = scope.relative(from_stored(path))
            for number, line in found.files[path]:
                text = to_text(line).rstrip("\r")
                yield f"{name}:{number}:{text[:_WIDTH]}{'…' * (len(text) > _WIDTH)}"

    shown = list(islice(rows(), MAX_LINES + 1))
    return report(shown[:MAX_LINES], found, more=len(shown) > MAX_LINES, nothing="No matches.")


def searcher(scope: Scope) -> Searcher:
    return Searcher(scope.workspace.processes, scope.folder, scope.env)


def not_found(name: str) -> ToolError:
    return ToolError(f"There is no {name}. Leave `path` out to search the whole workspace.")


def report(rows: list[str], found: Found, *, more: bool, nothing: str) -> ToolResult:
    text = "\n".join(rows).encode(errors="replace").decode()
    if found.timed_out:
        return noted(text, f"The search was stopped after {TIME_LIMIT} s. Narrow it with a path.")
    if more or found.partial:
        return noted(text, "There are more. Narrow the search with a path or a stricter pattern.")
    return ToolResult(text or nothing)

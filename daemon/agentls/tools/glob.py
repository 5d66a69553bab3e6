import os
import re

from anyio import to_thread
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agentls.process.relocation import reach
from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, tool
from agentls.tools.file_access import alike_name, missing, permit_reading, real_name, searcher
from agentls.tools.listing import MAX_FILES, by_pattern, fitting, ignored_note, name_of, report, room_in
from agentls.workspace.files.paths import Uri, absolute
from agentls.workspace.search.globs import MAX_PATTERN

_LEADING_FOLDERS = re.compile(r"([^*?{\\!]*/)(.*)", re.DOTALL)


class GlobArguments(Arguments):
    pattern: str = Field(min_length=1, description="Such as src/**/*.py; with no slash, a name at any depth")
    path: str | None = None
    offset: int = Field(default=0, ge=0)
    limit: SkipJsonSchema[int] = Field(default=MAX_FILES, gt=0)


@tool(Display("search", "Find files", by_pattern), effects=False)
async def glob(context: ToolContext, arguments: GlobArguments) -> ToolResult:
    """Find files by name. Skips ignored files."""
    scope, offset = context.scope, arguments.offset
    name, pattern = _start(scope, arguments.path or ".", arguments.pattern)
    root = await permit_reading(context, name)
    if isinstance(root, Uri) or not os.path.exists(reach(root)):
        await scope.read(root)  # raises if it is only out of reach
        raise await missing(scope, name)
    if not os.path.isdir(reach(root)):
        raise ToolError(f"{name} is a file, and `path` must be a directory.")
    found = await searcher(scope).files(root, pattern, scope.unsaved(root))

    def listed() -> ToolResult | None:
        paths = (path for path in sorted(found.files) if scope.policy.is_unremarkable(path) or scope.policy.lists(path))
        names = [name_of(scope, path) for path in paths]
        rows = fitting(names[offset : offset + arguments.limit], room_in(scope))
        return report(rows, dict.fromkeys(names, 1), offset, found, "files") if names or found.timed_out else None

    if result := await to_thread.run_sync(listed):
        names_files = not offset and pattern.rpartition("/")[2].strip("*")
        if names_files and (ignored := (await ignored_note(scope, root, pattern, deep=False)).strip()):
            result.remark(f"\n[{ignored}]")
        return result
    if os.path.isdir(reach(folder := root / pattern.lstrip("/"))) and scope.policy.lists(str(folder)):
        return ToolResult("No files match, but a folder does. For its files, add /**.")
    leading = _LEADING_FOLDERS.fullmatch(pattern)
    if (
        leading
        and "[" not in leading[1]
        and not any(os.path.lexists(reach(base / leading[1])) for base in (root, scope.folder))
    ):
        error = await missing(scope, os.path.normpath(os.path.join(name, leading[1])))
        return ToolResult(f"No files match: {error.message}")
    return ToolResult(f"No files match.{await ignored_note(scope, root, pattern)}")


def _start(scope: Scope, name: str, pattern: str) -> tuple[str, str]:
    """The walk starts where the pattern stops naming folders, which may be in an ignored one or outside."""
    if len(pattern) <= MAX_PATTERN and (split := _LEADING_FOLDERS.fullmatch(pattern)):
        for leading in dict.fromkeys((split[1], split[1][: split[1].rfind("/", 0, split[1].find("[")) + 1])):
            folder = os.path.join(name, leading)
            if leading and os.path.isdir(reach(absolute(real_name(scope, alike_name(scope, folder)), scope.folder))):
                return folder, f"/{pattern.removeprefix(leading) or '**'}"
            if "[" not in leading:
                break
    return name, pattern

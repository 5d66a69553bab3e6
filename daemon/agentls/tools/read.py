import os
from itertools import islice
from pathlib import Path

import anyio
from pydantic import Field

from agentls.tools.base import OUTPUT_BOUND, Arguments, ToolContext, ToolError, ToolResult, tool
from agentls.tools.file_access import as_tool_errors, locate
from agentls.workspace.encoding import with_lf
from agentls.workspace.files import sized
from agentls.workspace.images import fit_image, is_image
from agentls.workspace.paths import is_untitled
from agentls.workspace.snapshot import fingerprint

_LINES = 2000
_WIDTH = 2000
_ROOM = OUTPUT_BOUND - 1000  # leaves room for notes, so that the engine never cuts a page


class ReadArguments(Arguments):
    path: str
    offset: int | None = Field(default=None, description="First line, from 1")
    limit: int | None = Field(default=None, description="Number of lines")


@tool(ReadArguments, effects=False, subject="path")
@as_tool_errors
async def read(context: ToolContext, arguments: ReadArguments) -> ToolResult:
    """Reads a text file, with line numbers and the user's unsaved changes, or an image."""
    name, first, limit = arguments.path, arguments.offset or 1, arguments.limit
    if (stored := context.stored_output(name)) is not None:
        await context.permit()
        return ToolResult(await sized(len(stored), page, stored, first, limit))
    scope = context.scope
    path, needs = locate("read", name, scope.workspace)
    await context.permit(*needs)
    file = await scope.services.files.read(path, prefer=scope.client_id)
    if file.data is None:
        raise ToolError(f"{name} does not exist.{await anyio.to_thread.run_sync(_similar, path)}")
    if is_image(file.data) and not file.data.isascii():
        return ToolResult(f"{name} is an image.", images=[await anyio.to_thread.run_sync(fit_image, file.data)])
    if file.decoded.binary:
        raise ToolError(f"{name} is a binary file of {len(file.data):,} bytes. Look into it with a command.")
    output = await sized(len(file.text), page, file.text, first, limit)
    for note in ("This includes unsaved changes in the editor.", *file.notes) if file.unsaved else ():
        output += f"\n({note})"
    return ToolResult(output, seen={str(path): await sized(len(file.text), fingerprint, file.text)})


def page(text: str, first: int = 1, limit: int | None = None) -> str:
    """Numbered lines, as many as fit. A negative `first` counts from the end."""
    if not text:
        return "(The file is empty.)"
    lines = with_lf(text).removesuffix("\n").split("\n")
    if first > len(lines):
        raise ToolError(f"Line {first} is past the end: there are {len(lines)}.")
    start = first - 1 if first > 0 else max(0, len(lines) + first)
    rows, room = [], _ROOM
    for number, line in enumerate(lines[start : start + (limit if limit and limit > 0 else _LINES)], start + 1):
        if len(line) > _WIDTH:
            line = f"{line[:_WIDTH]}… ({len(line) - _WIDTH:,} more characters)"
        room -= len(line) + 8
        if room < 0:
            break
        rows.append(f"{number}\t{line}")
    if (last := start + len(rows)) < len(lines):
        rows.append(f"(Lines {start + 1}-{last} of {len(lines)}. For more, read with offset {last + 1}.)")
    return "\n".join(rows)


def _similar(path: Path) -> str:
    from difflib import get_close_matches

    try:
        with os.scandir(path.parent) as entries:
            names = [] if is_untitled(path) else [entry.name for entry in islice(entries, 2000)]
    except OSError:
        return ""
    close = get_close_matches(path.name, names, 3, 0.7)
    return f" Its folder has {', '.join(close)}." if close else ""

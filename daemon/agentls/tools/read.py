import os
from itertools import islice
from typing import NamedTuple

import anyio
from pydantic import Field

from agentls.text.lines import with_lf
from agentls.tools.base import OUTPUT_BOUND, Arguments, Display, ToolContext, ToolError, ToolResult, tool
from agentls.tools.file_access import by_path, permit_reading
from agentls.workspace.files.files import sized
from agentls.workspace.files.images import fit_image, is_image
from agentls.workspace.files.paths import FileId, Uri
from agentls.workspace.files.snapshot import fingerprint

_LINES = 2000
_WIDTH = 2000
_ROOM = OUTPUT_BOUND - 1000  # leaves room for notes, so that the engine never cuts a page


class Page(NamedTuple):
    rows: list[str]
    lines: range
    """Those that it shows, from 0."""
    total: int

    @property
    def extent(self) -> str:
        return f"Lines {self.lines.start + 1}-{self.lines.stop} of {self.total}."

    @property
    def sequel(self) -> str:
        last = self.lines.stop
        return f"\n({self.extent} For more, read with offset {last + 1}.)" if last < self.total else ""

    @property
    def text(self) -> str:
        return "\n".join(self.rows) + self.sequel


class ReadArguments(Arguments):
    path: str
    offset: int | None = Field(default=None, description="First line, from 1")
    limit: int | None = Field(default=None, description="Number of lines")


@tool(Display("read", "Read", lambda given: by_path(given, given.get("offset"))), effects=False)
async def read(context: ToolContext, arguments: ReadArguments) -> ToolResult:
    """Reads a text file, with line numbers and the user's unsaved changes, or an image."""
    name, first, limit = arguments.path, arguments.offset or 1, arguments.limit
    if (stored := context.stored_output(name)) is not None:
        await context.permit()
        return ToolResult((await sized(len(stored), page, stored, first, limit)).text)
    path = await permit_reading(context, name)
    file = await context.scope.read(path)
    if file.data is None:
        raise ToolError(f"{name} does not exist.{await anyio.to_thread.run_sync(_similar, path)}")
    if is_image(file.data) and not file.data.isascii():
        return ToolResult(f"{name} is an image.", images=[await anyio.to_thread.run_sync(fit_image, file.data)])
    if file.decoded.binary:
        raise ToolError(f"{name} is a binary file of {len(file.data):,} bytes. Look into it with a command.")
    shown = await sized(len(file.text), page, file.text, first, limit)
    result = ToolResult("\n".join(shown.rows))
    if shown.sequel:
        result.remark(shown.sequel, shown.extent)
    for note in ("This includes unsaved changes in the editor.", *file.notes) if file.unsaved else ():
        result.remark(f"\n({note})", note)
    whole = await sized(len(file.text), fingerprint, file.text)
    result.seen = {str(path): _known_after(shown, whole, context.seen(str(path)))}
    return result


def lines_read(seen: str | None, whole: str) -> int | None:
    """How far from its top the model has read the text with this fingerprint, if it has read only a part of it."""
    of, _, count = (seen or "").partition(":")
    return int(count) if of == whole and count else None


def _known_after(shown: Page, whole: str, seen: str | None) -> str:
    """The fingerprint once every line has been shown. Until then, the number of lines so far follows it."""
    known = shown.total if seen == whole else lines_read(seen, whole) or 0
    if shown.lines.start <= known:
        known = max(known, shown.lines.stop)
    return whole if known == shown.total else f"{whole}:{known}"


def page(text: str, first: int = 1, limit: int | None = None) -> Page:
    """Numbered lines, as many as fit. A negative `first` counts from the end."""
    if not text:
        return Page(["(The file is empty.)"], range(0), 0)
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
    return Page(rows, range(start, start + len(rows)), len(lines))


def _similar(path: FileId) -> str:
    from difflib import get_close_matches

    if isinstance(path, Uri):
        return " No editor has it open."
    try:
        with os.scandir(path.parent) as entries:
            names = [entry.name for entry in islice(entries, 2000)]
    except OSError:
        return ""
    close = get_close_matches(path.name, names, 3, 0.7)
    return f" Its folder has {', '.join(close)}." if close else ""

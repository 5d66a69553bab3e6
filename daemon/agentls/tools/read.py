import base64
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from anyio import to_thread
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agentls.permissions.needs import Need
from agentls.permissions.policy import Policy
from agentls.process.relocation import reach
from agentls.providers.types import Image
from agentls.text.encoding import printable
from agentls.text.notebook import Notebook, is_notebook
from agentls.tools import pdf, seen
from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, tool
from agentls.tools.changed_files import read_version
from agentls.tools.edit_checks import expect_edit
from agentls.tools.file_access import by_path, missing, permit_reading, tell_real_name
from agentls.tools.paging import Page, page
from agentls.workspace.files.files import Snapshot, sized
from agentls.workspace.files.images import fit_image, is_image
from agentls.workspace.files.paths import FileId
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import CallFacts

MAX_ENTRIES = 500
_MAX_IMAGES = 4
_LINE_ARGUMENTS = ("offset", "limit", "column")
_EDITING_CELLS = "\n(edit takes this text. A new line `--- cell: code ---`, or markdown, starts a new cell.)"


class ReadArguments(Arguments):
    path: str
    offset: int | None = Field(default=None, description="First line or PDF page, from 1")
    limit: int | None = None
    column: int | None = None
    cell: int | None = None
    pages: SkipJsonSchema[str | None] = None


def _facts(given: dict[str, Any]) -> CallFacts:
    has_lines = not str(given["path"]).lower().endswith((".pdf", ".ipynb"))
    return by_path(given, given.get("offset") if has_lines else None)


@tool(Display("read", "Read", _facts), effects=False, quick=True)
async def read(context: ToolContext, arguments: ReadArguments) -> ToolResult:
    """Reads a file with line numbers, or a folder, notebook, image or PDF."""
    scope, name = context.scope, arguments.path
    if (stored := context.stored_output(name)) is not None:
        await context.permit()
        shown = await _page(scope, stored.output, arguments)
        result = ToolResult(shown.text, images=() if shown.lines.start else stored.images)
        return _naming_unused(result, arguments, *_LINE_ARGUMENTS)
    path = await permit_reading(context, name)
    if isinstance(path, Path) and os.path.isdir(reach(path)):
        result, used = await _folder(scope, path, arguments), ["offset", "limit"]
    elif isinstance(path, Path) and pdf.is_pdf(reach(path)):
        result = await pdf.read(scope, path, name, arguments.pages, arguments.offset, arguments.limit, arguments.column)
        used = ["pages", "column"] if arguments.pages else [*_LINE_ARGUMENTS]
    else:
        result, used = await _file(scope, path, arguments)
        # Some servers run a project's code, which a mere look at it must not set off.
        if scope.settings.language_servers and scope.policy.judge(Need("edit", str(path))).verdict == "allow":
            expect_edit(scope, path)
    tell_real_name(scope, name, result)
    return _naming_unused(result, arguments, *used)


async def _file(scope: Scope, path: FileId, arguments: ReadArguments) -> tuple[ToolResult, list[str]]:
    """The result, and the arguments that went into it."""
    name, (file, whole) = arguments.path, await read_version(scope, path)
    if file.data is None:
        raise await missing(scope, name)
    if is_image(file.data) and not file.data.isascii():
        return ToolResult(f"{name} is an image.", images=[await to_thread.run_sync(fit_image, file.data)]), []
    if file.decoded.binary:
        raise ToolError(f"{name} is a binary file of {len(file.data):,} bytes. Look into it with a command.")
    notebook = await _notebook(file, arguments)
    text, images, used = file.text, list[str](), [*_LINE_ARGUMENTS]
    if notebook and arguments.cell is not None:
        text, images = await to_thread.run_sync(notebook.in_full, arguments.cell)
        used.append("cell")
    elif notebook:
        text = notebook.view
    shown = await _page(scope, text, arguments, f"cell {arguments.cell}, " if "cell" in used else "")
    result = ToolResult("\n".join(shown.rows))
    if shown.sequel:
        result.remark(shown.sequel, shown.extent)
    if images:
        await _add_images(result, images, first=not shown.lines.start)
    if notebook and "cell" not in used and not shown.lines.start and not scope.policy.read_only:
        result.remark(_EDITING_CELLS)
    for note in ("This includes unsaved changes in the editor.", *file.notes) if file.unsaved else ():
        result.remark(f"\n({note})", note)
    length = shown.length if notebook is None or ("cell" not in used and notebook.is_shown_whole) else None
    result.seen = {str(file.path): seen.shown(whole, [] if "cell" in used else shown.spans, length)}
    return result, used


async def _page(scope: Scope, text: str, call: ReadArguments, part: str = "") -> Page:
    return await sized(len(text), page, text, call.offset or 1, call.limit, call.column, scope.page_size, part)


async def _notebook(file: Snapshot, arguments: ReadArguments) -> Notebook | None:
    """A broken one is read as text if lines are asked for, so that it can be mended."""
    if not is_notebook(file.path) or not file.text.strip():
        return None
    try:
        return await to_thread.run_sync(Notebook, file.text)
    except AgentlsError as error:
        if arguments.offset is not None or arguments.limit is not None:
            return None
        advice = "To see its text, read with offset 1."
        raise ToolError(f"{arguments.path} is not a valid notebook: {error.message}. {advice}") from None


async def _add_images(result: ToolResult, encoded: list[str], *, first: bool) -> None:
    def fitted() -> Iterable[Image]:
        for each in encoded[:_MAX_IMAGES] if first else ():
            with suppress(ValueError, AgentlsError):
                yield fit_image(base64.b64decode(each))

    result.images = await to_thread.run_sync(lambda: list(fitted()))
    if first and (left := len(encoded) - len(result.images)):
        result.remark(f"\n({left} of its images are damaged, or past the first {_MAX_IMAGES}.)")


async def _folder(scope: Scope, folder: Path, arguments: ReadArguments) -> ToolResult:
    unsaved = [path.name for path in scope.unsaved(folder) if path.parent == folder]
    names = await to_thread.run_sync(listing, folder, scope.policy, unsaved)
    first = arguments.offset or 1
    if names and first > len(names):
        raise ToolError(f"Entry {first} is past the end: there are {len(names)}.")
    start, room, rows = first - 1 if first > 0 else max(0, len(names) + first), scope.page_size, []
    for name in names[start : start + max(arguments.limit or MAX_ENTRIES, 1)]:
        if (room := room - len(name) - 1) >= 0:
            rows.append(name)
    result = ToolResult("\n".join(rows) or "(The folder is empty.)")
    if (last := start + len(rows)) < len(names):
        extent = f"Entries {start + 1}-{last} of {len(names)}."
        result.remark(f"\n({extent} For more, read with offset {last + 1}.)", extent)
    return result


def listing(folder: Path, policy: Policy, unsaved: Iterable[str] = ()) -> list[str]:
    """The names that may be shown, with a slash after each folder's. Blocks."""
    try:
        with os.scandir(reach(folder)) as entries:
            names = {entry.name + "/" * os.path.isdir(entry) for entry in entries} | set(unsaved)
    except OSError as error:
        raise ToolError(f"Cannot list {folder}: {error.strerror}.") from None
    return sorted(printable(name).replace("\n", "\\n") for name in names if policy.lists(str(folder / name)))


def _naming_unused(result: ToolResult, arguments: ReadArguments, *used: str) -> ToolResult:
    senseless = {name for name in ("limit", "column") if (getattr(arguments, name) or 0) < 0}
    result.name_unused(sorted(arguments.model_fields_set - {"path", *used} | senseless))
    return result

"""Questions about symbols, put to the editor's own language servers."""

import re
from collections import defaultdict
from functools import cache
from typing import Any, Literal

from anyio import to_thread
from pydantic import Field

from agentls.text.lines import split_lines
from agentls.text.merge import restyle
from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, tool
from agentls.tools.diagnostics import serving
from agentls.tools.editing import Draft
from agentls.tools.file_access import by_path, permit_reading
from agentls.workspace.files.buffers import same_text
from agentls.workspace.files.documents import Change, Document, to_units
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.files import patiently, sized
from agentls.workspace.files.paths import FileId, from_uri, to_uri
from agentls_protocol.editor import Location, NavigateParams, Position, TextEdit
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import CallFacts

_MAX_RESULTS = 200
_WAIT = 15.0  # a language server may be indexing


class NavigateArguments(Arguments):
    action: Literal["definition", "references", "symbols", "hover", "rename"]
    path: str | None = None
    line: int | None = None
    symbol: str | None = Field(default=None, description="The name, as written on that line")
    new_name: str | None = None


def _facts(given: dict[str, Any]) -> CallFacts:
    facts = by_path(given, given.get("line")) if given.get("path") else CallFacts()
    target = given.get("new_name") and f"to {given['new_name']}"
    words = given["action"], given.get("symbol") or given.get("path"), target
    return facts.model_copy(update={"summary": " ".join(filter(None, words))})


@tool(
    Display("search", "Look up", _facts),
    effects=False,
    subject="symbol",
    available=lambda scope: serving(scope, "navigate") is not None,
    is_barrier=lambda arguments: arguments.get("action") == "rename",
)
async def navigate(context: ToolContext, arguments: NavigateArguments) -> ToolResult:
    """Asks the editor's language servers about the symbol at a path and line, or renames it in every file.
    `symbols` outlines a path, or without one searches the workspace for symbol."""
    scope, action = context.scope, arguments.action
    if action != "symbols" and not (arguments.path and arguments.symbol):
        raise ToolError(f"{action} needs path and symbol.")
    if action == "rename" and not arguments.new_name:
        raise ToolError("rename needs new_name.")
    path = await permit_reading(context, arguments.path or str(scope.folder))
    editor = serving(scope, "navigate", path)
    if editor is None:
        raise ToolError("No editor that answers this is connected now. Use grep instead.")
    params = await _params(scope, editor, path, arguments)
    versions = {each: buffer.version for each, buffer in editor.buffers.items()}
    with patiently(f"find {action}" if action != "rename" else "work out the rename", extra=_WAIT):
        answer = await editor.navigate(params)
    if action == "rename":
        return await _rename(context, editor, answer.edits, versions, arguments)
    if action == "hover":
        return ToolResult(answer.text or "The editor knows nothing of it.")
    return ToolResult(await _listed(scope, answer.locations, path) or "The editor found nothing. Try grep.")


async def _params(scope: Scope, editor: Editor, path: FileId, arguments: NavigateArguments) -> NavigateParams:
    if not arguments.path:
        return NavigateParams(action="symbols", query=arguments.symbol or "")
    file = await scope.read(path)
    if file.data is None:
        raise ToolError(f"{arguments.path} does not exist.")
    buffer = editor.buffers.get(path)
    params = NavigateParams(action=arguments.action, uri=buffer.uri if buffer else to_uri(path))
    if arguments.action == "symbols":
        return params
    if buffer and not same_text(buffer.text, file.text):
        raise ToolError(f"The editor has yet to load the latest text of {arguments.path}. Use grep instead.")
    word = re.compile(rf"(?<!\w){re.escape(arguments.symbol or '')}(?!\w)")
    lines = split_lines(file.text)
    places = {n: found for n, line in enumerate(lines) if (found := word.search(line))}
    line = arguments.line - 1 if arguments.line else next(iter(places), 0)
    if line not in places:
        others = ", ".join(str(n + 1) for n in list(places)[:20])
        where = f"line {line + 1} of {arguments.path}. It is on lines {others}" if places else arguments.path
        raise ToolError(f"{arguments.symbol} is not {'on' if places else 'in'} {where}.")
    # Of a dotted name, the last part is meant.
    start = places[line].start() + places[line].group().rfind(".") + 1
    params.position = Position(line=line, character=to_units(lines[line][:start], editor.encoding))
    params.new_name = arguments.new_name
    return params


async def _listed(scope: Scope, locations: list[Location], approved: FileId) -> str:
    """As in `glob` and `grep`, a denied file is left out, and a line's text is shown only if its file may be read."""
    listed = cache(lambda uri: scope.policy.lists(str(from_uri(uri))))
    locations = await to_thread.run_sync(list, (location for location in locations if listed(location.uri)))
    texts: dict[FileId, list[str]] = {}
    rows = []
    for location in locations[:_MAX_RESULTS]:
        path, line = from_uri(location.uri), location.range.start.line
        if path not in texts:
            texts[path] = await _lines(scope, path) if scope.policy.shows(str(path), approved=str(approved)) else []
        text = (location.name or "".join(texts[path][line : line + 1]).strip()[:200]) if texts[path] else ""
        rows.append(f"{scope.relative(path)}:{line + 1}{text and f': {text}'}")
    return "\n".join(rows + ([f"({len(locations) - _MAX_RESULTS} more)"] if len(locations) > _MAX_RESULTS else []))


async def _lines(scope: Scope, path: FileId) -> list[str]:
    try:
        text = (await scope.read(path)).text
    except AgentlsError:
        return []
    return await sized(len(text), split_lines, text)


async def _rename(
    context: ToolContext, editor: Editor, edits: list[TextEdit], versions: dict[FileId, int], call: NavigateArguments
) -> ToolResult:
    changes: dict[FileId, list[Change]] = defaultdict(list)
    for edit in edits:
        start, end = ((each.line, each.character) for each in (edit.range.start, edit.range.end))
        changes[from_uri(edit.uri)].append(Change(start, end, edit.new_text))
    async with Draft(context) as draft:
        if not changes:
            raise ToolError("The editor cannot rename this symbol.")
        for path, in_file in changes.items():
            file = await draft.open_text(str(path))
            buffer = editor.buffers.get(path)
            # The positions are only good for the very text that the language server saw.
            moved = buffer and (buffer.version != versions.get(path, buffer.version))
            if moved or (not same_text(buffer.text, file.text) if buffer else file.unsaved):
                raise ToolError(f"The editor's text of {path} is not the latest. Try again.")
            document = Document(file.text, editor.encoding)
            if not all(_hits(document, change, call) for change in in_file):
                raise ToolError(f"The language server has an older text of {path}. Use grep and edit instead.")
            document.apply_together(in_file)
            draft.put(file, file.decoded.encoding.encode(restyle(file.decoded.exact, document.text)))
    what = f"{call.symbol} to {call.new_name}"
    names = ", ".join(context.scope.relative(path) for path in changes)
    return await draft.commit(f"Rename {what}", f"Renamed {what} in {names}.")


def _hits(document: Document, change: Change, call: NavigateArguments) -> bool:
    """Whether the new name replaces the old. A server may not have noticed an edit to a file that is not open."""
    old, symbol = document.between(change.start, change.end), call.symbol or ""
    return change.text != call.new_name or (bool(old) and (symbol.endswith(old) or old.endswith(symbol)))

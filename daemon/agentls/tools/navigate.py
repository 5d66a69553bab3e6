"""Questions about symbols, put to the editor's language servers or the daemon's own."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from anyio import to_thread
from pydantic import Field

from agentls.pacing import empty, pace
from agentls.process.relocation import reach
from agentls.text.lines import split_lines
from agentls.text.merge import restyle
from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, noted, tool
from agentls.tools.diagnostics import asker_of, is_served, own_servers, serving, unserved, withheld_note
from agentls.tools.editing import Draft
from agentls.tools.file_access import by_path, missing, permit_reading
from agentls.workspace.files.buffers import same_text
from agentls.workspace.files.documents import Change, Document, PositionEncoding, to_units
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.files import Snapshot, patiently, sized
from agentls.workspace.files.paths import FileId, from_uri, is_within, to_uri
from agentls_protocol.editor import Location, Navigated, NavigateParams, Position
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import CallFacts

if TYPE_CHECKING:
    from agentls.workspace.language_servers.server import Server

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
    available=lambda scope: is_served(scope, "navigate"),
    is_barrier=lambda arguments: arguments.get("action") == "rename",
)
async def navigate(context: ToolContext, arguments: NavigateArguments) -> ToolResult:
    """Asks language servers about the symbol at a path and line, or renames it in every file.
    `symbols` outlines a path, or without one searches the workspace for symbol."""
    action = arguments.action
    if action != "symbols" and not (arguments.path and arguments.symbol):
        raise ToolError(f"{action} needs path and symbol.")
    if action == "rename" and not arguments.new_name:
        raise ToolError("rename needs new_name.")
    result = await _answer(context, arguments)
    if action != "rename" and arguments.new_name:
        result.remark("\n[new_name is only for rename. Nothing was renamed.]")
    return result


async def _answer(context: ToolContext, arguments: NavigateArguments) -> ToolResult:
    """An editor is asked first about what it has open, and the daemon's servers about the rest."""
    scope, action = context.scope, arguments.action
    path = await permit_reading(context, arguments.path or str(scope.folder))
    whole = action == "symbols" and _is_folder(path)
    file = None if whole else await scope.read(path)
    if file and file.data is None:
        raise await missing(scope, arguments.path or ".")
    editor = serving(scope, "navigate", path)
    servers = [server for server in own_servers(scope) if whole or server.serves(path, anywhere=True)]
    askings = [partial(_ask_servers, context, servers, path)] if servers and isinstance(path, Path) else []
    if editor:
        askings.insert(0 if whole or path in editor.buffers else 1, partial(_ask_editor, context, editor, path))
    if not askings:
        raise unserved(scope, path, "Use grep instead.")
    answers: list[_NoAnswer] = []
    for ask in askings:
        try:
            return await ask(file, arguments)
        except _NoAnswer as nothing:
            answers.append(nothing)
    if found := next((each for each in answers if not each.failed), None):
        return ToolResult(found.reason)
    raise ToolError("\n".join(each.reason for each in answers))


def _is_folder(path: FileId) -> bool:
    return isinstance(path, Path) and os.path.isdir(reach(path))


class _NoAnswer(Exception):
    """Whoever is asked next may know better."""

    def __init__(self, reason: str, *, failed: bool) -> None:
        self.reason, self.failed = reason, failed


async def _ask_editor(
    context: ToolContext, editor: Editor, path: FileId, file: Snapshot | None, call: NavigateArguments
) -> ToolResult:
    buffer = editor.buffers.get(path)
    params = await sized(_size(file), _params, file, call, editor.encoding, buffer.uri if buffer else to_uri(path))
    if file and buffer and params.position and not same_text(buffer.text, file.text):
        raise _NoAnswer(f"The editor has yet to load the latest text of {call.path}. Use grep instead.", failed=True)
    versions = {each: buffer.version for each, buffer in editor.buffers.items()}
    try:
        with patiently(f"find {call.action}" if call.action != "rename" else "work out the rename", extra=_WAIT):
            answer = await editor.navigate(params)
    except AgentlsError as error:
        raise _NoAnswer(error.message, failed=True) from None
    if call.action != "rename":
        return ToolResult(await _shown(context.scope, answer, path, call, "The editor"))
    changes: dict[FileId, list[Change]] = defaultdict(list)
    file_at = cache(from_uri)
    for edit in answer.edits:
        start, end = ((each.line, each.character) for each in (edit.range.start, edit.range.end))
        changes[file_at(edit.uri)].append(Change(start, end, edit.new_text))
        await pace()
    await empty(answer.edits)
    if not changes:
        raise _NoAnswer("Nothing was changed. The editor cannot rename this symbol.", failed=True)

    def as_seen(file: Snapshot) -> Document:
        buffer = editor.buffers.get(file.path)
        moved = buffer and (buffer.version != versions.get(file.path, buffer.version))
        if moved or (not same_text(buffer.text, file.text) if buffer else file.unsaved):
            raise ToolError(f"The editor's text of {file.path} is not the latest. Try again.")
        return Document(file.text, editor.encoding)

    return await _rename(context, changes, as_seen, call)


async def _ask_servers(
    context: ToolContext, servers: list["Server"], path: Path, file: Snapshot | None, call: NavigateArguments
) -> ToolResult:
    """The first that has an answer gives it. The workspace is searched by them all."""
    from agentls.workspace.language_servers import symbols

    scope, params = context.scope, await sized(_size(file), _params, file, call, "utf-32", to_uri(path))
    params.query = call.symbol or ""
    asker, found, asked, notes = asker_of(scope, path), Navigated(), list[str](), list[str]()
    for server in servers:
        try:
            if call.action == "rename":
                renaming = await symbols.rename(server, asker, path, params)
            elif (place := path if file else await symbols.any_file(server, asker, path)) is None:
                continue
            elif answer := await symbols.navigate(server, asker, place, params):
                found.text, found.locations = answer.text, found.locations + answer.locations
                asked.append(server.name)
        except AgentlsError as error:
            notes.append(error.message)
            continue
        if server.caveat:
            notes.append(server.caveat)
        if call.action == "rename" and renaming:
            result = await _rename(context, renaming.changes, renaming.as_seen, call)
            for note in filter(None, (*notes, withheld_note(server))):
                result.remark(f"\n{note}", note)
            return result
        if file and (found.text or found.locations):
            break
    if not asked:
        cannot = "Nothing was changed. No language server can rename this symbol."
        cannot = cannot if call.action == "rename" else "No language server can answer that here. Use grep instead."
        raise _NoAnswer("\n".join([*notes, cannot]), failed=True)
    try:
        return noted(await _shown(scope, found, path, call, " and ".join(asked)), *notes)
    except _NoAnswer as nothing:
        raise _NoAnswer("\n".join([nothing.reason, *notes]), failed=False) from None


def _size(file: Snapshot | None) -> int:
    return len(file.text) if file else 0


def _params(file: Snapshot | None, call: NavigateArguments, encoding: PositionEncoding, uri: str) -> NavigateParams:
    if file is None:
        return NavigateParams(action="symbols", query=call.symbol or "")
    params = NavigateParams(action=call.action, uri=uri)
    if call.action == "symbols":
        return params
    word = re.compile(rf"(?<!\w){re.escape(call.symbol or '')}(?!\w)")
    lines = split_lines(file.text)
    places = {n: found for n, line in enumerate(lines) if (found := word.search(line))}
    line = call.line - 1 if call.line else next(iter(places), 0)
    if line not in places:
        others = ", ".join(str(n + 1) for n in list(places)[:20])
        where = f"line {line + 1} of {call.path}. It is on lines {others}" if places else call.path
        raise ToolError(f"{call.symbol} is not {'on' if places else 'in'} {where}.")
    # Of a dotted name, the last part is meant.
    start = places[line].start() + places[line].group().rfind(".") + 1
    params.position = Position(line=line, character=to_units(lines[line][:start], encoding))
    params.new_name = call.new_name
    return params


async def _shown(scope: Scope, answer: Navigated, path: FileId, call: NavigateArguments, who: str) -> str:
    if call.action == "hover":
        if not answer.text:
            raise _NoAnswer(f"{who} knows nothing of it.", failed=False)
        return answer.text
    only_inside = call.action == "symbols" and bool(call.path) and _is_folder(path)
    text = await _listed(scope, answer.locations, path, only_inside=only_inside)
    await empty(answer.locations)
    if not text:
        raise _NoAnswer(f"{who} found nothing. Try grep.", failed=False)
    if call.action == "symbols" and call.symbol and not _is_folder(path):
        return f"{text}\n[This is the file's whole outline. To search for symbol, leave out path.]"
    return text


async def _listed(scope: Scope, locations: list[Location], approved: FileId, *, only_inside: bool) -> str:
    """As in `glob` and `grep`, a denied file is left out, and a line's text is shown only if its file may be read."""

    @cache
    def listed(uri: str) -> bool:
        path = from_uri(uri)
        return (is_within(path, approved) or not only_inside) and scope.policy.lists(str(path))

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
    context: ToolContext,
    changes: Mapping[FileId, list[Change]],
    as_seen: Callable[[Snapshot], Document],
    call: NavigateArguments,
) -> ToolResult:
    """The positions are only good for the very text that the language server saw. `as_seen` fails for any other."""

    def renamed(file: Snapshot, document: Document, in_file: list[Change]) -> bytes:
        if not all(_hits(document, change, call) for change in in_file):
            raise ToolError(f"The language server has an older text of {file.path}. Use grep and edit instead.")
        document.apply_together(in_file)
        return file.decoded.encoding.encode(restyle(file.decoded.exact, document.text))

    async with Draft(context) as draft:
        for path, in_file in changes.items():
            file = await draft.open_text(str(path))
            draft.put(file, await sized(len(file.text), renamed, file, as_seen(file), in_file))
            await pace()
    what = f"{call.symbol} to {call.new_name}"
    names = ", ".join(context.scope.relative(path) for path in changes)
    return await draft.commit(f"Rename {what}", f"Renamed {what} in {names}.")


def _hits(document: Document, change: Change, call: NavigateArguments) -> bool:
    """Whether the new name replaces the old. A server may not have noticed an edit to a file that is not open."""
    old, symbol = document.between(change.start, change.end), call.symbol or ""
    return change.text != call.new_name or (bool(old) and (symbol.endswith(old) or old.endswith(symbol)))

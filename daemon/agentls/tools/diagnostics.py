"""What language servers report: the editor's for the files that it checks, and the daemon's own for the rest."""

import heapq
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from agentls.pacing import empty
from agentls.process.relocation import reach
from agentls.process.sandbox import Sandbox
from agentls.text.listing import first_few
from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, noted, tool
from agentls.tools.file_access import by_path, missing, permit_reading
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.files import Applied, patiently
from agentls.workspace.files.paths import FileId, Uri, from_uri, is_within, to_uri
from agentls.workspace.language_servers.pool import LanguageServers
from agentls_protocol.editor import Diagnostic, Diagnostics, DiagnosticsParams
from agentls_protocol.errors import AgentlsError

if TYPE_CHECKING:
    from agentls.workspace.language_servers.server import Asker, Server

MAX_FILES = 200
MAX_LISTED = 100
MAX_AFTER_EDIT = 20
_BATCH = 25
_OWN_CHECKS = "Run the project's own checks instead."
_SEVERITIES = {1: "error", 2: "warning", 3: "info", 4: "hint"}
_WAIT_AFTER_EDIT = 1.5
_WAIT_WHEN_ASKED = 5.0
_GRACE = 0.5


class DiagnosticsArguments(Arguments):
    path: str | None = None


def serving(scope: Scope, service: str, path: FileId | None = None) -> Editor | None:
    if scope.workspace.worktree:  # an editor's servers know the user's files
        return None
    return scope.workspace.files.serving(service, scope.folder, prefer=scope.client_id, path=path)


def is_served(scope: Scope, service: str) -> bool:
    configured = any(server.enabled for server in scope.settings.language_servers.values())
    return configured or serving(scope, service) is not None


def own_servers(scope: Scope) -> list["Server"]:
    if not scope.settings.language_servers:
        return []
    sandbox = scope.sandbox if isinstance(scope.sandbox, Sandbox) else None
    return LanguageServers.of(scope.workspace).named_in(scope.settings, sandbox)


def asker_of(scope: Scope, *approved: FileId) -> "Asker":
    from agentls.workspace.language_servers.server import Asker

    return Asker(scope.client_id, scope.env, scope.policy, approved)


async def editor_checks(scope: Scope, path: FileId) -> bool:
    """Whether an editor has the file open, with a language server or a linter of its own."""
    editor = serving(scope, "diagnostics", path)
    if editor is None or path not in editor.buffers:
        return False
    with anyio.move_on_after(_GRACE), suppress(AgentlsError):
        return not (await editor.diagnostics(DiagnosticsParams(uri=editor.buffers[path].uri))).unserved
    return False


def withheld_note(server: "Server") -> str:
    if not server.withheld:
        return ""
    return f"({server.name} takes the files that you may not read for empty, and misses what they define.)"


def unserved(scope: Scope, path: FileId, advice: str) -> ToolError:
    if not own_servers(scope):
        return ToolError(f"No editor with language servers is connected now. {advice}")
    return ToolError(f"No language server is set up for {scope.relative(path)}. {advice}")


@tool(
    Display("read", "Check problems", by_path), effects=False, available=lambda scope: is_served(scope, "diagnostics")
)
async def diagnostics(context: ToolContext, arguments: DiagnosticsArguments) -> ToolResult:
    """Errors and warnings from language servers, for a file, a folder or the workspace."""
    scope, name = context.scope, arguments.path
    path = await permit_reading(context, name or str(scope.folder))
    if isinstance(path, Path) and os.path.isdir(reach(path)):
        return await _of_a_folder(scope, path, named=bool(name))
    if (await scope.read(path)).data is None:
        raise await missing(scope, name or ".")
    editor = serving(scope, "diagnostics", path)
    servers = [server for server in own_servers(scope) if server.serves(path, anywhere=True)]
    survey = _Survey(scope, path)
    if isinstance(path, Path) and servers and not await editor_checks(scope, path):
        await anyio.amap(lambda server: survey.check(server, [path]), servers)
        if survey.checkers or editor is None:
            return await survey.result()
    if editor is None:
        raise unserved(scope, path, _OWN_CHECKS)
    with patiently("report diagnostics", extra=_WAIT_WHEN_ASKED):
        found = await _fresh(editor, path, _WAIT_WHEN_ASKED)
    if found.pending:
        return ToolResult("The editor's diagnostics for this text are still pending.", waited=True)
    if found.unserved:
        survey.notes.append(f"The editor has no language server for {name}.")
    else:
        survey.add("The editor", found.items)
    await empty(found.items)
    return await survey.result()


async def _of_a_folder(scope: Scope, folder: Path, *, named: bool) -> ToolResult:
    survey, asker = _Survey(scope, folder), asker_of(scope, folder)

    async def check(server: "Server") -> None:
        inside = [each for each in await server.files(asker) if each.startswith(f"{folder}/")]
        paths = await to_thread.run_sync(_latest_first, await server.not_ignored(inside))
        chosen = [
            path
            for path in paths[:MAX_FILES]
            if scope.policy.shows(str(path), approved=str(folder)) and not await editor_checks(scope, path)
        ]
        await survey.check(server, chosen, left_out=len(paths[MAX_FILES:]))

    await anyio.amap(check, own_servers(scope))
    if editor := serving(scope, "diagnostics", folder):
        with patiently("report diagnostics", extra=_WAIT_WHEN_ASKED):
            found = await editor.diagnostics(DiagnosticsParams())
        by_uri = {uri: from_uri(uri) for uri in {item.uri for item in found.items}}
        files = {*by_uri.values()} - survey.checked
        files = {file for file in files if is_within(file, folder) or (not named and isinstance(file, Uri))}
        files = {file for file in files if scope.policy.shows(str(file), approved=str(folder))}
        survey.add("The editor", [item for item in found.items if by_uri[item.uri] in files])
        await empty(found.items)
    if not survey.checkers and not survey.notes:
        raise unserved(scope, folder, _OWN_CHECKS)
    return await survey.result()


def _latest_first(paths: list[str]) -> list[Path]:
    times = {}
    for path in paths:
        with suppress(OSError):
            times[path] = os.stat(path).st_mtime
    return [Path(path) for path in sorted(times, key=lambda path: (-times[path], path))]


class _Survey:
    """What one call finds out, from the editor and from each server."""

    def __init__(self, scope: Scope, approved: FileId) -> None:
        self._scope, self._approved = scope, approved
        self._items: list[Diagnostic] = []
        self.checked: set[FileId] = set()
        self.checkers: list[str] = []
        self.notes: list[str] = []

    def add(self, checker: str, items: Iterable[Diagnostic]) -> None:
        self._items += items
        self.checkers += [checker] * (checker not in self.checkers)

    async def check(self, server: "Server", paths: list[Path], left_out: int = 0) -> None:
        scope, silent, done = self._scope, list[Path](), 0
        deadline = anyio.current_time() + server.config.timeout
        try:
            while (batch := paths[done : done + _BATCH]) and anyio.current_time() < deadline:
                reports = await server.diagnose(asker_of(scope, self._approved), batch)
                self.checked.update(reports)
                for report in reports.values():
                    self.add(server.name, report.items)
                silent += (path for path in batch if path not in reports)
                done += len(batch)
        except AgentlsError as error:
            self.notes.append(error.message)
            return
        if silent:
            names = first_few([scope.relative(path) for path in silent], 5)
            self.notes.append(f"The language server {server.name} did not check {names}.")
        if left := left_out + len(paths) - done:
            self.notes.append(f"{server.name} checked the {done} files changed last, not {left} more. Name a folder.")
        if done and server.caveat:
            self.notes.append(server.caveat)
        if done and self._items:
            self.notes.append(withheld_note(server))

    async def result(self) -> ToolResult:
        if not self.checkers:
            raise ToolError("\n".join([*self.notes, _OWN_CHECKS]))
        clean = f"{' and '.join(sorted(self.checkers))} report{'s' * (len(self.checkers) == 1)} no problems."
        return noted(await _take_listed(self._scope, self._items, MAX_LISTED) or clean, *self.notes)


async def after_edit(scope: Scope, applied: Sequence[Applied]) -> str:
    """Text to append to an edit's result. Only a buffer has a version that diagnostics can be tied to."""
    reports: dict[FileId, Diagnostics] = {}

    async def collect(editor: Editor, path: FileId) -> None:
        try:
            reports[path] = await _fresh(editor, path, _WAIT_AFTER_EDIT)
        except AgentlsError:
            del reports[path]  # the edit is made, whatever becomes of this

    with anyio.move_on_after(_WAIT_AFTER_EDIT + _GRACE):
        async with anyio.create_task_group() as tasks:
            for each in applied:
                if each.editor and "diagnostics" in each.editor.serves and scope.policy.shows(str(each.path)):
                    reports[each.path] = Diagnostics(pending=True)
                    tasks.start_soon(collect, each.editor, each.path)
    items = [item for report in reports.values() if not report.pending for item in report.items if item.severity <= 2]
    pending = [scope.relative(path) for path, report in reports.items() if report.pending]
    for report in reports.values():
        await empty(report.items)
    text = f"\nThe editor now reports:\n{await _take_listed(scope, items, MAX_AFTER_EDIT)}" if items else ""
    return text + (f"\nThe editor's diagnostics for {', '.join(pending)} are pending." if pending else "")


async def _fresh(editor: Editor, path: FileId, wait: float) -> Diagnostics:
    buffer = editor.buffers.get(path)
    if buffer and buffer.behind and not buffer.unsaved:
        return Diagnostics(pending=True)  # it has yet to reload the file
    version = buffer.version if buffer else None
    uri = buffer.uri if buffer else to_uri(path)
    found = await editor.diagnostics(DiagnosticsParams(uri=uri, version=version, wait_ms=int(wait * 1000)))
    return Diagnostics(pending=True) if buffer and buffer.version != version else found


async def _take_listed(scope: Scope, items: list[Diagnostic], most: int) -> str:
    """As `listed`, for a list that may be long. It is left empty."""
    text = await to_thread.run_sync(listed, scope, items, most) if len(items) > most else listed(scope, items, most)
    await empty(items)
    return text


def listed(scope: Scope, items: Sequence[Diagnostic], most: int) -> str:
    gravest = heapq.nsmallest(most, items, key=lambda item: (item.severity, item.uri, item.range.start.line))
    rows = [
        f"{scope.relative(from_uri(item.uri))}:{item.range.start.line + 1}: "
        f"{_SEVERITIES.get(item.severity, 'error')}: {' '.join(item.message.split())[:500]}"
        + (f" [{item.source}]" if item.source else "")
        for item in gravest
    ]
    return "\n".join(rows + ([f"({len(items) - most} more)"] if len(items) > most else []))

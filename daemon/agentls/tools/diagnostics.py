"""What the editor's own language servers report: as a tool, and after each edit."""

from collections.abc import Sequence
from pathlib import Path

import anyio

from agentls.tools.base import Arguments, Display, Scope, ToolContext, ToolError, ToolResult, tool
from agentls.tools.file_access import by_path, permit_reading
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.files import Applied, patiently
from agentls.workspace.files.paths import FileId, Uri, from_uri, is_within, to_uri
from agentls_protocol.editor import Diagnostic, Diagnostics, DiagnosticsParams
from agentls_protocol.errors import AgentlsError

_SEVERITIES = {1: "error", 2: "warning", 3: "info", 4: "hint"}
_WAIT_AFTER_EDIT = 1.5
_WAIT_WHEN_ASKED = 5.0
_GRACE = 0.5


class DiagnosticsArguments(Arguments):
    path: str | None = None


def serving(scope: Scope, service: str, path: FileId | None = None) -> Editor | None:
    return scope.workspace.files.serving(service, scope.folder, prefer=scope.client_id, path=path)


@tool(
    Display("read", "Check problems", by_path),
    effects=False,
    available=lambda scope: serving(scope, "diagnostics") is not None,
)
async def diagnostics(context: ToolContext, arguments: DiagnosticsArguments) -> ToolResult:
    """Errors and warnings from the editor's language servers, for a file or for all that it has checked."""
    scope, name = context.scope, arguments.path
    path = await permit_reading(context, name or str(scope.folder))
    editor = serving(scope, "diagnostics", path)
    if editor is None:
        raise ToolError("No editor that reports diagnostics is connected now. Run the project's own checks instead.")
    with patiently("report diagnostics", extra=_WAIT_WHEN_ASKED):
        if isinstance(path, Path) and path.is_dir():
            found = await editor.diagnostics(DiagnosticsParams())
            files = {from_uri(item.uri) for item in found.items}
            files = {file for file in files if is_within(file, path) or (not name and isinstance(file, Uri))}
            files = {file for file in files if scope.policy.shows(str(file), approved=str(path))}
            found.items = [item for item in found.items if from_uri(item.uri) in files]
        else:
            if (await scope.read(path)).data is None:
                raise ToolError(f"{name} does not exist.")
            found = await _fresh(editor, path, _WAIT_WHEN_ASKED)
    if found.pending:
        return ToolResult("The editor's diagnostics for this text are still pending.", waited=True)
    return ToolResult(_listed(scope, found.items, 100) or "The editor reports no problems.")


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
    text = f"\nThe editor now reports:\n{_listed(scope, items, 20)}" if items else ""
    return text + (f"\nThe editor's diagnostics for {', '.join(pending)} are pending." if pending else "")


async def _fresh(editor: Editor, path: FileId, wait: float) -> Diagnostics:
    buffer = editor.buffers.get(path)
    if buffer and buffer.behind and not buffer.unsaved:
        return Diagnostics(pending=True)  # it has yet to reload the file
    version = buffer.version if buffer else None
    uri = buffer.uri if buffer else to_uri(path)
    found = await editor.diagnostics(DiagnosticsParams(uri=uri, version=version, wait_ms=int(wait * 1000)))
    return Diagnostics(pending=True) if buffer and buffer.version != version else found


def _listed(scope: Scope, items: Sequence[Diagnostic], most: int) -> str:
    ordered = sorted(items, key=lambda item: (item.severity, item.uri, item.range.start.line))
    rows = [
        f"{scope.relative(from_uri(item.uri))}:{item.range.start.line + 1}: "
        f"{_SEVERITIES.get(item.severity, 'error')}: {' '.join(item.message.split())[:500]}"
        + (f" [{item.source}]" if item.source else "")
        for item in ordered[:most]
    ]
    return "\n".join(rows + ([f"({len(items) - most} more)"] if len(items) > most else []))

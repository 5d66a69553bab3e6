"""What the tools that change files share: reading for a change, consent, applying, and the report."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from agentls.permissions.needs import Need
from agentls.text.encoding import decode, restyle
from agentls.text.merge import unified
from agentls.tools.base import ToolContext, ToolError, ToolResult
from agentls.tools.diagnostics import after_edit
from agentls.tools.file_access import locate
from agentls.tools.read import lines_read
from agentls.workspace.files.files import Applied, FileEdit, Snapshot, sized
from agentls.workspace.files.paths import FileId, display
from agentls.workspace.files.snapshot import fingerprint
from agentls_protocol.asks import FilePreview
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import FileDiff

_MAX_DIFF = 200_000


@dataclass(slots=True)
class Draft:
    """Changes that are worked out but not yet allowed."""

    context: ToolContext
    edits: dict[FileId, FileEdit] = field(default_factory=dict)
    needs: list[Need] = field(default_factory=list)
    latest: list[Need] = field(default_factory=list)
    """What reading the file that was opened last would need."""
    authored: set[FileId] = field(default_factory=set)
    """The files whose whole new text the model wrote."""

    async def open(self, name: str, *, quoting: bool = True) -> Snapshot:
        """`quoting` is for a change that depends on the file's text, and so would let the model probe it."""
        scope = self.context.scope
        path, edits = locate("edit", name, scope.folder, scope.workspace.files)
        self.latest = [Need("read", need.subject) for need in edits]
        needs = edits + self.latest if quoting else edits
        if scope.policy.judge(*needs).verdict == "deny":
            await self.context.permit(*needs)
        self.needs += edits
        if path in self.edits:
            raise ToolError(f"{name} is changed twice. Put all of its changes together.")
        return await scope.workspace.files.read(path, prefer=scope.client_id)

    async def open_text(self, name: str) -> Snapshot:
        file = await self.open(name)
        if file.data is None:
            raise ToolError(f"{name} does not exist.")
        if file.decoded.binary:
            raise ToolError(f"{name} is a binary file.")
        return file

    def put(self, file: Snapshot, data: bytes | None, mode: int | None = None) -> None:
        self.edits[file.path] = FileEdit(file, data, mode)

    def exposes(self, name: str) -> None:
        """The file's text goes where the model could read it."""
        scope = self.context.scope
        self.needs += locate("read", name, scope.folder, scope.workspace.files)[1]

    async def overwrite(self, name: str, content: str) -> Snapshot:
        file = await self.open(name, quoting=False)
        if file.decoded.binary:
            raise ToolError(f"{name} is a binary file.")
        if file.text.strip() and not await sized(len(file.text), _knows, self.context, file):
            known = self.context.seen(str(file.path))
            if (count := lines_read(known, fingerprint(file.text))) is not None:
                raise ToolError(f"You have read only part of {name}. Read on from line {count + 1}, or use edit.")
            raise ToolError(f"{name} {'has changed since you read it' if known else 'exists already'}. Read it first.")
        if file.data:
            content = content.removeprefix("\ufeff") if file.decoded.encoding.bom else content
            content = await sized(len(file.data), restyle, file.decoded.exact, content)
        self.put(file, file.decoded.encoding.encode(content))
        self.authored.add(file.path)
        return file

    async def commit(self, title: str, summary: str) -> ToolResult:
        context, scope = self.context, self.context.scope
        edits = [edit for edit in self.edits.values() if edit.data != edit.base.data]
        size = sum(len(edit.data or b"") + len(edit.base.data or b"") for edit in edits)
        shown = await sized(size, lambda: [_shown(edit.base, edit.base.data, edit.data, context) for edit in edits])
        await context.permit(
            *self.needs,
            title=title,
            diffs=[diff for diff, _ in shown],
            previews=[preview for _, preview in shown],
        )
        if not edits:
            return ToolResult("Nothing was changed: the text is like that already.")
        if not scope.folder.is_dir():  # a write would bring it back, as an empty folder or on another disk
            raise ToolError(f"Nothing was changed: the workspace {scope.folder} is gone.")
        applied = await scope.workspace.changes.edit(
            scope.root_id,
            scope.turn_id,
            edits,
            save=scope.settings.save,
            prefer=scope.client_id,
            intend=context.intend,
            author=scope.session_id,
        )
        if all(each.before == each.after for each in applied):
            raise ToolError("Nothing was changed: someone else has just made the same change. Read the file again.")
        result = await sized(size, self._report, summary, edits, applied, [diff for diff, _ in shown])
        known = (
            (str(edit.base.path), fingerprint(_text(edit.base, edit.data)))
            for edit in edits
            if edit.data is not None and (edit.base.path in self.authored or _knows(context, edit.base))
        )
        result.seen = await sized(size, lambda: dict(known))
        problems = await after_edit(scope, applied)
        result.remark(problems, problems.strip())
        return result

    def _report(
        self, summary: str, edits: Sequence[FileEdit], applied: Sequence[Applied], diffs: list[FileDiff]
    ) -> ToolResult:
        lines = [summary]
        for n, (edit, each) in enumerate(zip(edits, applied, strict=True)):
            notes = list(each.notes)
            if each.before != edit.base.data:
                notes.insert(0, "Someone else changed other lines meanwhile. Both changes are in the file.")
                diffs[n] = _shown(edit.base, each.before, each.after, self.context)[0]
            prefix = f"{display(each.path, self.context.scope.folder)}: " if len(edits) > 1 else ""
            lines += (prefix + note for note in notes)
        return ToolResult("\n".join(lines), diffs=diffs, body="", notes=lines[1:])


@asynccontextmanager
async def drafting(context: ToolContext) -> AsyncIterator[Draft]:
    """A failure in the block says that nothing changed, and quotes a file only if the model may read it."""
    draft = Draft(context)
    try:
        yield draft
    except AgentlsError as error:
        if error.type in ("file.no-match", "file.ambiguous"):
            await context.permit(*draft.latest)
        if error.type.startswith("file.") or isinstance(error, ToolError):
            raise ToolError(f"Nothing was changed. {error.message}") from None
        raise


def _knows(context: ToolContext, file: Snapshot) -> bool:
    return context.seen(str(file.path)) == fingerprint(file.text)


def _text(base: Snapshot, data: bytes) -> str:
    return base.text if data is base.data else decode(data, base.decoded.encoding).text


def _shown(
    base: Snapshot, before: bytes | None, after: bytes | None, context: ToolContext
) -> tuple[FileDiff, FilePreview]:
    old, new = (None if data is None else _text(base, data) for data in (before, after))
    diff = unified(old, new, display(base.path, context.scope.folder))
    if len(diff) > _MAX_DIFF:
        diff = diff[: diff.rfind("\n", 0, _MAX_DIFF) + 1] + "\\ The rest of this diff is too long to show\n"
    path = str(base.path)
    return (
        FileDiff(path=path, diff=diff, status="added" if old is None else "deleted" if new is None else "modified"),
        FilePreview(path=path, before=old, after=new),
    )

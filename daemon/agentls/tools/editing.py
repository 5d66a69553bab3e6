"""What the tools that change files share: reading for a change, consent, applying, and the report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from agentls.permissions.needs import Need
from agentls.store.changes import Cause
from agentls.text.encoding import decode, printable
from agentls.text.merge import unified
from agentls.tools import notebooks, seen
from agentls.tools.base import ToolContext, ToolError, ToolResult
from agentls.tools.diagnostics import after_edit
from agentls.tools.edit_checks import EditChecks, expect_edit
from agentls.tools.file_access import locate_in, missing
from agentls.tools.overwriting import overwritten
from agentls.workspace.files.files import Applied, FileEdit, Snapshot, sized
from agentls.workspace.files.paths import FileId
from agentls.workspace.files.snapshot import fingerprint
from agentls_protocol.asks import FilePreview
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import FileDiff

MAX_LINES = 500_000
_MAX_DIFF = 200_000


class Draft:
    """Changes that are worked out but not yet allowed.

    As a context manager it makes a failure say that nothing changed, and quote a file only if the model may read it.
    """

    def __init__(self, context: ToolContext) -> None:
        self.context = context
        self.scope = context.scope
        self._edits: dict[FileId, FileEdit] = {}
        self._needs: list[Need] = []
        self._reading: list[Need] = []
        """What reading the file that was opened last would need."""
        self._authored: set[FileId] = set()
        """The files whose whole new text the model wrote."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, AgentlsError) and (error.type.startswith("file.") or isinstance(error, ToolError)):
            if error.type in ("file.no-match", "file.ambiguous"):
                await self.context.permit(*self._reading)
            raise ToolError(f"Nothing was changed. {error.message}") from None

    async def open(self, name: str, *, quoting: bool = True, creating: bool = False, exactly: bool = False) -> Snapshot:
        """`quoting` is for a change that depends on the file's text, and so would let the model probe it."""
        path, edits = locate_in(self.scope, "edit", name, creating=creating, exactly=exactly)
        self._reading = [replace(need, action="read") for need in edits]
        needs = edits + self._reading if quoting else edits
        if self.scope.policy.judge(*needs).verdict == "deny":
            await self.context.permit(*needs)
        self._needs += edits
        if printable(str(path)) != str(path):  # the store could not name it, so the change could not be reverted
            raise ToolError(f"{name} leads to a path that is not UTF-8. Rename that first, with a command.")
        if path in self._edits:
            raise ToolError(f"{name} is changed twice. Put all of its changes together.")
        file = await self.scope.read(path)
        self._check_lines(path, file.data)
        return file

    async def open_text(self, name: str) -> Snapshot:
        file = await self.open(name)
        if file.data is None:
            raise await missing(self.scope, name)
        if file.decoded.binary:
            raise ToolError(f"{name} is a binary file.")
        return file

    def put(
        self, file: Snapshot, data: bytes | None, mode: int | None = None, moved_from: FileId | None = None
    ) -> None:
        self._check_lines(file.path, data)
        self._edits[file.path] = FileEdit(file, data, mode, moved_from)

    def _check_lines(self, path: FileId, data: bytes | None) -> None:
        """A diff takes memory for each line, however short."""
        if data and data.count(b"\n") > MAX_LINES:
            raise ToolError(f"With over {MAX_LINES:,} lines, {self.scope.relative(path)} is too long. Use a command.")

    def exposes(self, name: str) -> None:
        """The file's text goes where the model could read it."""
        self._needs += locate_in(self.scope, "read", name)[1]

    async def overwrite(self, name: str, content: str) -> tuple[Snapshot, str]:
        """The file as it was, and what to tell the model."""
        file = await self.open(name, quoting=False, creating=True)
        if file.decoded.binary:
            raise ToolError(f"{name} is a binary file.")
        known = self.context.seen(str(file.path))
        text, said = await sized(len(file.text) + len(content), overwritten, file, name, content, known)
        self.put(file, file.decoded.encoding.encode(text))
        if not notebooks.is_cells(file, content):
            self._authored.add(file.path)
        return file, f"{'Created' if file.data is None else 'Replaced'} {self.scope.relative(file.path)}{said}"

    async def commit(self, title: str, summary: str) -> ToolResult:
        context, scope = self.context, self.scope
        edits = [edit for edit in self._edits.values() if edit.data != edit.base.data]
        await notebooks.check(edits, self._authored)
        size = sum(len(edit.data or b"") + len(edit.base.data or b"") for edit in edits)
        shown = await sized(size, lambda: [self._shown(edit.base, edit.base.data, edit.data) for edit in edits])
        if scope.settings.language_servers and scope.policy.judge(*self._needs).verdict == "ask":
            for edit in edits:
                expect_edit(scope, edit.base.path)
        await context.permit(*self._needs, title=title, edits=shown)
        if not edits:
            return ToolResult("Nothing was changed: the text is like that already.")
        if not scope.folder.is_dir():  # a write would bring it back, as an empty folder or on another disk
            raise ToolError(f"Nothing was changed: the workspace {scope.folder} is gone.")
        async with (checks := EditChecks(context)).around(edits):
            applied = await self._apply(edits)
        if all(each.before == each.after for each in applied):
            raise ToolError("Nothing was changed: someone else has just made the same change. Read the file again.")
        result = await sized(size, self._report, summary, edits, applied, [diff for diff, _ in shown])
        known = ((str(edit.base.path), now) for edit in edits if (now := self._known_after(edit)))
        result.seen = await sized(size, lambda: dict(known))
        problems = await after_edit(scope, applied) + await checks.report()
        result.remark(problems, problems.strip())
        return result

    async def _apply(self, edits: list[FileEdit]) -> list[Applied]:
        scope, save = self.scope, self.scope.settings.save
        if all(scope.own_folder.inside(str(edit.base.path)) for edit in edits):  # scratch files are not for review
            await self.context.intend([])
            return await scope.workspace.files.apply(edits, save=save, prefer=scope.client_id)
        return await scope.workspace.changes.journal.apply(
            Cause(scope.root_id, "edit", scope.turn_id),
            edits,
            save=save,
            prefer=scope.client_id,
            intend=self.context.intend,
            author=scope.session_id,
        )

    def _report(
        self, summary: str, edits: list[FileEdit], applied: Sequence[Applied], diffs: list[FileDiff]
    ) -> ToolResult:
        lines = [summary]
        for n, (edit, each) in enumerate(zip(edits, applied, strict=True)):
            notes = list(each.notes)
            if each.before != edit.base.data:
                notes.insert(0, "Someone else changed other lines meanwhile. Both changes are in the file.")
                diffs[n] = self._shown(edit.base, each.before, each.after)[0]
            prefix = f"{self.scope.relative(each.path)}: " if len(edits) > 1 else ""
            lines += (prefix + note for note in notes)
        return ToolResult("\n".join(lines), diffs=diffs, body="", notes=lines[1:])

    def _known_after(self, edit: FileEdit) -> str | None:
        """None if the model has not read the file, or has yet to be told that someone else has changed it."""
        known = self.context.seen(str(edit.base.path))
        is_authored = edit.base.path in self._authored
        if not is_authored and not (known and seen.version(known) == fingerprint(edit.base.text)):
            return None
        if edit.data is None:
            return seen.shown(seen.GONE)
        now = fingerprint(_text(edit.base, edit.data))
        return now if is_authored or known == seen.version(known or "") else seen.shown(now)

    def _shown(self, base: Snapshot, before: bytes | None, after: bytes | None) -> tuple[FileDiff, FilePreview]:
        old, new = (None if data is None else _text(base, data) for data in (before, after))
        diff, path = unified(old, new, self.scope.relative(base.path)), str(base.path)
        if len(diff) > _MAX_DIFF:
            diff = diff[: diff.rfind("\n", 0, _MAX_DIFF) + 1] + "\\ The rest of this diff is too long to show\n"
        return (
            FileDiff(path=path, diff=diff, status="added" if old is None else "deleted" if new is None else "modified"),
            FilePreview(path=path, before=old, after=new),
        )


def _text(base: Snapshot, data: bytes) -> str:
    return base.text if data is base.data else decode(data, base.decoded.encoding).text

"""The truth of every file, which is its open buffer or else the disk, and the one way to change it."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ParamSpec, TypeVar
from weakref import WeakValueDictionary

import anyio

from agentls.config.settings import SavePolicy
from agentls.text.encoding import Decoded, Encoding, decode
from agentls.workspace.files import disk
from agentls.workspace.files.buffers import Buffer, same_text
from agentls.workspace.files.disk import Stale, Write
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.paths import FileId, Uri, display, resolve
from agentls.workspace.files.snapshot import Applied, FileEdit, Held, Snapshot, conflict
from agentls_protocol.errors import AgentlsError

__all__ = ["Applied", "FileEdit", "Files", "Snapshot", "patiently", "sized"]

PATIENCE = 5.0
"""Seconds that an editor has to answer."""
MAX_ATTEMPTS = 8
MAX_INLINE = 20_000
"""Characters that are worked on in the event loop: a thread hop would cost more than the work."""
_WITHOUT_EFFECT = ("file.conflict", "file.not-found", "file.unsaved", "file.unwritable", "editor.refused")
"""The errors after which it is certain that the file is as it was."""

P = ParamSpec("P")
T = TypeVar("T")


async def sized(size: int, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Runs pure work on a text of this size: inline if it is small, else in a thread."""
    if size <= MAX_INLINE:
        return function(*args, **kwargs)
    return await anyio.to_thread.run_sync(lambda: function(*args, **kwargs))


async def _decoded(data: bytes | None, likely: Encoding | None = None) -> Decoded:
    return await sized(len(data or b""), decode, data or b"", likely)


@contextmanager
def patiently(what: str, advice: str = "", *, extra: float = 0) -> Iterator[None]:
    """Bounds a wait for an editor."""
    with anyio.move_on_after(PATIENCE + extra) as scope:
        yield
    if scope.cancelled_caught:
        raise AgentlsError("editor.timeout", f"The editor did not answer when asked to {what}. {advice}".strip())


@dataclass(frozen=True, slots=True)
class _Plan:
    now: Snapshot
    after: bytes | None
    text: str | None = None
    """What the buffer should hold instead. None for a change on disk."""
    mode: int | None = None
    stamp: object = None
    """Of the file on disk, to tell whether the editor has saved it since."""

    def intended(self, save: SavePolicy) -> Applied:
        now = self.now
        editor = now.held.editor if now.held and self.text is not None else None
        unsaved = now.unsaved or save == "never" or isinstance(now.path, Uri) or self.after is None
        return Applied(now.path, now.data, self.after, editor=editor, unsaved=bool(editor) and unsaved)


class Files:
    """Files are named as `resolve` names them. `prefer` is the id of the client that prompted last."""

    def __init__(self) -> None:
        self.editors: dict[str, Editor] = {}
        self._locks: WeakValueDictionary[FileId, anyio.Lock] = WeakValueDictionary()
        self.on_write: Callable[[Path, bytes | None], None] = lambda path, data: None
        """Hears of editors' saves and the daemon's own writes."""
        self.on_buffer: list[Callable[[FileId], None]] = []
        """Hears that a buffer was opened, changed, saved or closed."""
        self.on_lost: Callable[[str, str], None] = lambda session_id, note: None
        """Gets a note for a session's model when a buffer goes away with that session's edits unsaved."""

    def attach(self, editor: Editor) -> None:
        self.editors[editor.id] = editor

    def detach(self, editor: Editor) -> None:
        self.editors.pop(editor.id, None)
        for path in list(editor.buffers):
            self.closed(editor, path)

    def resolve(self, name: str, workspace: Path) -> FileId:
        """The file that a model or a client means."""
        return resolve(name, workspace, ChainMap(*(editor.buffers for editor in self.editors.values())))

    def open_files(self, prefer: str | None) -> list[FileId]:
        """What the editors have open: first what is unsaved, and otherwise the latest first."""
        buffers = [buffer for editor in self._counting(prefer) for buffer in reversed(editor.buffers.values())]
        return list(dict.fromkeys(each.path for each in sorted(buffers, key=lambda each: not each.unsaved)))

    def tell_of_buffer(self, path: FileId) -> None:
        for listener in self.on_buffer:
            listener(path)

    def saved(self, buffer: Buffer) -> None:
        data = buffer.notice_save()
        self.tell_of_buffer(buffer.path)
        if isinstance(buffer.path, Path):
            self.on_write(buffer.path, data)

    def closed(self, editor: Editor, path: FileId) -> None:
        buffer = editor.buffers.pop(path, None)
        self.tell_of_buffer(path)
        if buffer is None or not buffer.authors:
            return
        buffer.notice_reload()
        note = f"The editor closed {path} with your edits unsaved. Read it, and make them again if they are missing."
        for session_id in buffer.authors:
            self.on_lost(session_id, note)

    def editor(self, client_id: str | None) -> Editor | None:
        return self.editors.get(client_id or "")

    def serving(self, service: str, workspace: Path, *, prefer: str | None, path: FileId | None) -> Editor | None:
        """The editor whose language servers know most about a file, or about the workspace."""

        def knows(editor: Editor) -> bool:
            near = any(workspace.is_relative_to(each) or each.is_relative_to(workspace) for each in editor.folders)
            return service in editor.serves and (editor.id == prefer or near or path in editor.buffers)

        def rank(editor: Editor) -> tuple[bool, bool, bool]:
            buffer = editor.buffers.get(path) if path else None
            return bool(buffer and buffer.unsaved), buffer is not None, editor.id == prefer

        return max(filter(knows, self._counting(prefer)), key=rank, default=None)

    def focus(self, client_id: str | None, workspace: Path) -> str | None:
        """Where the user is, for the model. It holds none of the file's text, so it needs no permission."""
        editor = self.editor(client_id)
        if editor is None or editor.focus is None:
            return None
        where = f"The user is looking at {display(editor.focus.path, workspace)}"
        match editor.focus.selection, editor.focus.lines:
            case (start, end), (first, _) if start == end:
                return f"{where}, with the cursor on line {first}."
            case _, (first, last):
                return f"{where}, with a selection in {f'line {first}' if first == last else f'lines {first}-{last}'}."
        return f"{where}."

    def unsaved(self, root: Path, *, prefer: str | None = None) -> dict[Path, str]:
        """The text of the buffers under `root` that differ from the disk."""
        holders: dict[Path, list[tuple[Editor, Buffer]]] = {}
        for editor in self._counting(prefer):
            for path, buffer in editor.buffers.items():
                if isinstance(path, Path) and buffer.unsaved and path.is_relative_to(root):
                    buffer.notice_reload()
                    if buffer.unsaved:
                        holders.setdefault(path, []).append((editor, buffer))
        return {path: _foremost(rivals, prefer)[1].text for path, rivals in holders.items()}

    def lock(self, path: FileId) -> anyio.Lock:
        """Held while the file is being changed."""
        return self._locks.setdefault(path, anyio.Lock(fast_acquire=True))

    async def read(
        self, path: FileId, *, prefer: str | None = None, alone: bool = False, links: bool = False
    ) -> Snapshot:
        """With `alone`, no other editor counts. With `links`, a symbolic link is read as `disk.as_link` has it."""
        if links and (link := disk.read_link(path)):
            return Snapshot(path, link, await _decoded(link))
        if editor := self.editor(prefer):
            with patiently(f"read {path}"):
                await editor.fetch(path)
        data = await disk.read(path)
        editors = [editor] if alone and editor else self._counting(prefer)
        holders = [(each, each.buffers[path]) for each in editors if path in each.buffers]
        if not holders:
            return Snapshot(path, data, await _decoded(data))
        for _, buffer in holders:
            buffer.reconcile(data)
        editor, buffer = _foremost(holders, prefer)
        held = Held(editor, buffer, shown := buffer.frozen())
        if not shown.unsaved:
            # A clean buffer yields to a newer disk, and is then no way to change the file.
            return Snapshot(path, data, await _decoded(data, shown.file_encoding), held=None if shown.behind else held)
        notes, rivals = [], [other.text for _, other in holders if other.unsaved]
        if any(text != shown.text for text in rivals):
            which = "the one that prompted last" if editor.id == prefer else "the one that connected first"
            notes.append(f"{len(rivals)} editors have different unsaved changes to this file. This is {which}.")
        if shown.behind:
            conflicting = "Conflict: this file has unsaved changes in the editor and has also changed on disk."
            notes.append(f"{conflicting} This is the editor's text. Tell the user, who has to settle it.")
        contents = await sized(len(shown.text), shown.contents)
        if (size := len(contents[0])) > disk.MAX_FILE_BYTES:
            raise disk.too_large(f"The editor's unsaved text of {path}", size)
        return Snapshot(path, *contents, unsaved=True, conflict=shown.behind, notes=tuple(notes), held=held)

    async def apply(
        self,
        edits: Sequence[FileEdit],
        *,
        save: SavePolicy,
        prefer: str | None = None,
        intend: Callable[[Sequence[Applied]], Awaitable[None]] | None = None,
        author: str | None = None,
    ) -> list[Applied]:
        """Merges each edit onto its file as that is now, and makes all of them or none.

        `intend` is given what is about to be done. From there on it cannot be cancelled, so the caller always learns
        what was done. `author` is the session to tell if the edits are lost unsaved.
        """
        paths = sorted({edit.base.path for edit in edits}, key=str)
        if len(paths) != len(edits):
            raise ValueError("two edits for one file")
        async with AsyncExitStack() as stack:
            for path in paths:
                await stack.enter_async_context(self.lock(path))
            try:
                for _ in range(MAX_ATTEMPTS):
                    plans = [await self._plan(edit, prefer) for edit in edits]
                    if intend:
                        await intend([plan.intended(save) for plan in plans])
                    with anyio.CancelScope(shield=True), suppress(Stale):
                        await self._carry_out(plans, prefer)
                        return [await self._settle(plan, save, author) for plan in plans]
                raise conflict(paths[0], "it has kept changing")
            except AgentlsError as error:
                if error.type in _WITHOUT_EFFECT:
                    raise AgentlsError(error.type, f"{error.message} Nothing was changed.") from None
                raise

    def _counting(self, prefer: str | None) -> list[Editor]:
        return [editor for editor in self.editors.values() if editor.shared or editor.id == prefer]

    async def _plan(self, edit: FileEdit, prefer: str | None) -> _Plan:
        now = await self.read(edit.base.path, prefer=prefer, links=disk.link_target(edit.base.data) is not None)
        after = await sized(len(now.data or b""), edit.onto, now)
        if now.held:
            file = await _decoded(after, now.decoded.encoding)
            removes_file = after is None and disk.stamp(now.path) is not None
            if now.held.editor.takes_edits and not removes_file and not file.binary:
                text = await sized(len(file.text), now.held.shown.text_for, file, now.decoded)
                return _Plan(now, after, text, stamp=disk.stamp(now.path))
        elif isinstance(now.path, Uri):
            raise AgentlsError("file.not-found", f"No editor has {now.path} open.")
        if now.unsaved:
            why = f"{now.path} has unsaved changes in the editor, which this would cost the user"
            raise AgentlsError("file.unsaved", f"{why}. Ask them to save it first.")
        return _Plan(now, after, mode=edit.mode)

    async def _carry_out(self, plans: list[_Plan], prefer: str | None) -> None:
        """Buffers go first: an editor is likelier to refuse than the disk, and easier to take back."""
        on_disk = [
            Write(plan.now.path, plan.now.data, plan.after, plan.mode)
            for plan in plans
            if isinstance(plan.now.path, Path) and plan.text is None and plan.after != plan.now.data
        ]
        edited: list[_Plan] = []
        try:
            for plan in plans:
                if await _edit_buffer(plan):
                    edited.append(plan)
            if on_disk:
                await self._write(on_disk)
        except (AgentlsError, Stale) as error:
            stuck = [str(plan.now.path) for plan in edited if not await self._take_back(plan, prefer)]
            if stuck:
                reason = str(error) or "A file changed."
                message = f"{reason} The change to {', '.join(stuck)} was made and could not be taken back."
                raise AgentlsError("file.partly-changed", message) from None
            raise

    async def _take_back(self, plan: _Plan, prefer: str | None) -> bool:
        changed = replace(plan.now, data=plan.after, decoded=await _decoded(plan.after, plan.now.decoded.encoding))
        for _ in range(MAX_ATTEMPTS):
            try:
                with suppress(Stale):
                    reverse = await self._plan(FileEdit(changed, plan.now.data), prefer)
                    await _edit_buffer(reverse)
                    return reverse.text is not None or reverse.after == reverse.now.data
            except AgentlsError:
                break
        return False

    async def _write(self, writes: list[Write]) -> None:
        await anyio.to_thread.run_sync(disk.commit, writes)
        for write in writes:
            self.on_write(write.path, disk.link_target(write.after) or write.after)

    async def _settle(self, plan: _Plan, policy: SavePolicy, author: str | None) -> Applied:
        """Saves an edited buffer if the policy says so."""
        now, notes = plan.now, plan.now.notes
        if now.held is None or plan.text is None:
            return Applied(now.path, now.data, plan.after, notes)
        editor, buffer, _ = now.held
        wanted = policy == "always" or (policy == "clean" and not now.unsaved)
        untouched = same_text(buffer.text, plan.text)  # what the user typed since is theirs to save
        problem = ""
        if wanted and untouched and not now.conflict and isinstance(now.path, Path) and plan.after is not None:
            try:
                await self._save(editor, buffer, now.path, plan.after)
            except AgentlsError as error:
                problem = f" Saving it failed: {error.message}"
        buffer.notice_reload()
        formatted = None
        if untouched and editor.saved_by != "daemon" and disk.stamp(now.path) != plan.stamp:
            formatted = await self._formatted(plan, editor, buffer)
        if formatted is not None:
            notes += ("The editor reformatted the file as it saved it. Read it again before you edit it.",)
        if buffer.unsaved:
            buffer.authors |= {author} if author else set()
            notes += (f"The change is in the editor's buffer, not saved, and stays so until the user saves.{problem}",)
        else:
            buffer.authors.clear()
        return Applied(now.path, now.data, plan.after, notes, editor, formatted)

    async def _formatted(self, plan: _Plan, editor: Editor, buffer: Buffer) -> bytes | None:
        """What the editor has just saved, if that is not what it was given."""
        with suppress(AgentlsError):
            if (data := await disk.read(buffer.path)) not in (None, plan.after, plan.now.data):
                text = (await _decoded(data, buffer.file_encoding)).text
                with patiently(f"read {buffer.path}"):
                    await editor.fetch(buffer.path)
                shown = editor.buffers.get(buffer.path, buffer).text
                if same_text(text, shown) and not same_text(text, plan.text or ""):
                    return data
        return None

    async def _save(self, editor: Editor, buffer: Buffer, path: Path, data: bytes) -> None:
        text = buffer.text
        buffer.reconcile(on_disk := await disk.read(path))
        if buffer.behind:
            raise AgentlsError("file.conflict", "The file has just changed on disk.")
        if editor.saved_by == "editor" or buffer.text != text:  # a large file is read slowly enough to type
            return
        if editor.saved_by == "request":
            with patiently(f"save {path}"):
                if not await editor.save(buffer):
                    return
            on_disk = await disk.read(path)
            self.on_write(path, on_disk)
            # An editor's save may even out line endings or replace invalid bytes. Only that is put right.
            saved = await _decoded(on_disk, buffer.file_encoding)
            if not editor.shared or not await sized(len(data), same_text, saved.text, text):
                buffer.notice_save()
                return
        if on_disk != data:
            with suppress(Stale):
                await self._write([Write(path, on_disk, data)])
        buffer.notice_save(text)


def _foremost(holders: list[tuple[Editor, Buffer]], prefer: str | None) -> tuple[Editor, Buffer]:
    """The buffer that counts, of those that one file has."""

    def rank(editor: Editor, buffer: Buffer) -> tuple[bool, ...]:
        return buffer.unsaved, buffer.unsaved and editor.id == prefer, not buffer.behind, editor.id == prefer

    return max(holders, key=lambda holder: rank(*holder))


async def _edit_buffer(plan: _Plan) -> bool:
    """Whether there was anything to do."""
    if plan.now.held is None or plan.text is None or plan.text == plan.now.held.shown.text:
        return False
    editor, buffer, shown = plan.now.held
    if buffer.text != shown.text or editor.buffers.get(buffer.path) is not buffer:
        raise Stale
    with patiently(f"edit {buffer.path}", "It may still make the edit: read the file before you try again."):
        await editor.edit(buffer, plan.text)
    return True

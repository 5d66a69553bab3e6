"""An editor that syncs its documents over LSP."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio import to_thread
from lsprotocol import types
from lsprotocol.types import Position, Range, TextEdit
from pydantic import BaseModel, ValidationError

from agentls.errors import explain
from agentls.pacing import pace
from agentls.server.client import Client
from agentls.server.lsp.protocol import CHANGE_SIZE, CONVERTER, EditorProtocol
from agentls.text.lines import split_lines
from agentls.text.merge import merge3
from agentls.workspace.files.buffers import Buffer, same_text
from agentls.workspace.files.disk import Stale
from agentls.workspace.files.documents import Change, Document, PositionEncoding
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.files import MAX_INLINE, sized
from agentls.workspace.files.paths import from_uri
from agentls_protocol import methods
from agentls_protocol._json import dig
from agentls_protocol.editor import Diagnostics, DiagnosticsParams, Navigated, NavigateParams, SaveParams
from agentls_protocol.errors import AgentlsError

ECHO_WAIT = 2.5
"""Seconds for an applied edit to come back as `didChange`."""
LAG = 0.7
"""Seconds for which editors hold changes back. Emacs, the slowest, waits for half a second of idleness."""
_SLICE = 200
_READ_AGAIN = "Read the file before you try again."

R = TypeVar("R", bound=BaseModel)


@dataclass(slots=True)
class _Echo:
    """An edit on its way back."""

    lines: list[str]
    seen: bool = False
    changed: anyio.Event = field(default_factory=anyio.Event)


class LspEditor(Editor):
    def __init__(self, client: Client, protocol: EditorProtocol, encoding: PositionEncoding) -> None:
        super().__init__(client.id)
        said, options = protocol.said, protocol.said.options
        self.encoding = encoding
        self.folders = said.folders
        self.serves = frozenset(options.editor if options else ())
        self.takes_edits = options is not None or said.can("workspace.applyEdit")
        # A client below full access must not get its text into others' sessions, nor onto the disk.
        self.shared = client.access == "full"
        self.saved_by = "request" if "save" in self.serves else "daemon" if self.shared else "editor"
        versions = (said.can(f"workspace.workspaceEdit.{each}") for each in ("documentChanges", "resourceOperations"))
        self._versioned = options is not None or any(versions)
        self._protocol = protocol
        self._connection = client.connection
        self._files = client.services.files
        self.by_uri: dict[str, Buffer] = {}
        self._echoes: dict[Buffer, _Echo] = {}

    async def did_open(self, params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        if buffer := self.by_uri.get(item.uri):
            buffer.replace(item.text)
        else:
            buffer = await sized(len(item.text), Buffer, from_uri(item.uri), item.uri, item.text, 0, self.encoding)
            self.by_uri[item.uri] = buffer
        self._changed(buffer, item.version)

    async def did_change(self, params: types.DidChangeTextDocumentParams) -> None:
        buffer = self.by_uri.get(params.text_document.uri)
        if buffer is None:
            return
        changes, echo = params.content_changes, self._echoes.get(buffer)
        if CHANGE_SIZE * len(changes) <= MAX_INLINE:
            seen = _follow(buffer, changes, echo)
        else:  # on a copy, so that nobody reads a text that the editor never showed
            seen = await to_thread.run_sync(_follow, copy := Document(buffer.text, self.encoding), changes, echo)
            buffer.replace(copy.text)
        if echo and seen:
            echo.seen = True
        self._changed(buffer, params.text_document.version)

    def did_save(self, params: types.DidSaveTextDocumentParams) -> None:
        buffer = self.by_uri.get(params.text_document.uri)
        if buffer and self.shared:
            self._files.saved(buffer)
        elif buffer:
            buffer.notice_save()

    def did_close(self, params: types.DidCloseTextDocumentParams) -> None:
        self.forget(params.text_document.uri)

    def did_change_folders(self, params: types.DidChangeWorkspaceFoldersParams) -> None:
        removed = {from_uri(folder.uri) for folder in params.event.removed}
        added = [path for folder in params.event.added if isinstance(path := from_uri(folder.uri), Path)]
        self.folders = [folder for folder in self.folders if folder not in removed] + added

    def forget(self, uri: str) -> None:
        buffer = self.by_uri.pop(uri, None)
        if buffer is None or self.buffers.get(buffer.path) is not buffer:
            return
        self._files.closed(self, buffer.path)
        if len(self.by_uri) > len(self.buffers):  # or closing all of many files would take quadratic time
            self.buffers |= {twin.path: twin for twin in self.by_uri.values() if twin.path == buffer.path}
        if echo := self._echoes.get(buffer):
            echo.changed.set()

    def _changed(self, buffer: Buffer, version: int) -> None:
        buffer.version = version
        buffer.notice_reload()
        # Through a symlink, an editor can have one file open twice.
        if self.buffers.setdefault(buffer.path, buffer) is not buffer and buffer.unsaved:
            self.buffers[buffer.path] = buffer
        self._files.tell_of_buffer(buffer.path)
        if echo := self._echoes.get(buffer):
            echo.changed.set()

    async def edit(self, buffer: Buffer, text: str) -> None:
        before, version = buffer.text, buffer.version
        changes = await sized(len(before), lambda: Document(before, self.encoding).changes_to(text))
        lines = await sized(len(text), split_lines, text)
        params = await sized(CHANGE_SIZE * len(changes), self._as_params, buffer.uri, version, changes)
        if buffer.version != version or buffer.text != before:
            raise Stale
        echo = self._echoes[buffer] = _Echo(lines)
        try:
            reply = await self._apply_edit(buffer, params)
            claimed = dig(reply, "applied") is True
            # Neovim drops a stale edit and still says `applied`, so only the text that comes back counts.
            if await self._comes_back(buffer, echo, before, text, claimed=claimed):
                return
        finally:
            del self._echoes[buffer]
        typed = buffer.text != before
        if typed and (not claimed or _left_no_trace(changes, before, buffer.text)):
            raise Stale
        if claimed:
            why = "changed in some other way meanwhile" if typed else "does not show it"
            message = f"The editor took the edit, but its text of {buffer.path} {why}. {_READ_AGAIN}"
            raise AgentlsError("editor.unconfirmed", message)
        reason = str(dig(reply, "failureReason") or "it gave no reason").rstrip(".")
        raise AgentlsError("editor.refused", f"The editor refused to edit {buffer.path}: {reason}.")

    def _as_params(self, uri: str, version: int, changes: list[Change]) -> Any:
        edits = [TextEdit(Range(Position(*start), Position(*end)), text) for start, end, text in changes]
        if self._versioned:
            document = types.OptionalVersionedTextDocumentIdentifier(uri=uri, version=version)
            edit = types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, edits)])
        else:
            edit = types.WorkspaceEdit(changes={uri: edits})
        return CONVERTER.unstructure(types.ApplyWorkspaceEditParams(edit, "agentls"))

    async def _apply_edit(self, buffer: Buffer, params: Any) -> Any:
        try:
            return await self._protocol.request(types.WORKSPACE_APPLY_EDIT, params)
        except AgentlsError as error:
            if error.type == "client.error":  # Emacs refuses a stale edit so
                return {"failureReason": error.message}
            message = f"The editor left during the edit of {buffer.path}. {_READ_AGAIN}"
            raise AgentlsError("editor.gone", message) from None

    async def _comes_back(self, buffer: Buffer, echo: _Echo, before: str, text: str, *, claimed: bool) -> bool:
        with anyio.move_on_after(ECHO_WAIT if claimed else LAG) as wait:
            while not echo.seen and buffer.uri in self.by_uri and not self._connection.closed:
                echo.changed = anyio.Event()
                if (now := buffer.text) != before:
                    if not claimed:
                        return False
                    if same_text(now, text) or await sized(len(now), merge3, before, text, now) == now:
                        return True
                    wait.deadline = min(wait.deadline, anyio.current_time() + LAG)
                await echo.changed.wait()
        return echo.seen

    async def save(self, buffer: Buffer) -> bool:
        return (await self._ask(methods.EDITOR_SAVE, SaveParams(uri=buffer.uri, version=buffer.version))).saved

    async def diagnostics(self, params: DiagnosticsParams) -> Diagnostics:
        return await self._ask(methods.EDITOR_DIAGNOSTICS, params)

    async def navigate(self, params: NavigateParams) -> Navigated:
        return await self._ask(methods.EDITOR_NAVIGATE, params)

    async def _ask(self, method: methods.Method[Any, R], params: BaseModel) -> R:
        assert method.result is not None
        try:
            return await _validated(method.result, await self._connection.request(method.name, params) or {})
        except ValidationError as error:
            raise AgentlsError("editor.failed", f"The editor's answer is not valid: {explain(error)}.") from None
        except AgentlsError as error:
            raise AgentlsError("editor.failed", f"The editor failed: {error.message}") from None


async def _validated(model: type[R], reply: Any) -> R:
    """Its long lists go in slices: even in a thread, one call for all would hold up the event loop."""
    lists = [name for name in model.model_fields if isinstance(dig(reply, name), list)]
    long = {name: reply.pop(name) for name in lists if len(reply[name]) > _SLICE}
    result = model.model_validate(reply)
    for name, items in long.items():
        while items:
            getattr(result, name).extend(getattr(model.model_validate({name: items[:_SLICE]}), name))
            del items[:_SLICE]
            await pace()
    return result


def _follow(document: Document, changes: Sequence[types.TextDocumentContentChangeEvent], echo: _Echo | None) -> bool:
    """Returns whether it held the echo at any point: typing may follow in the very same notification."""
    seen = False
    for change in changes:
        if isinstance(change, types.TextDocumentContentChangePartial):
            start, end = change.range.start, change.range.end
            document.apply(Change((start.line, start.character), (end.line, end.character), change.text))
        else:
            document.replace(change.text)
        seen = seen or (echo is not None and echo.lines == document.lines)
    return seen


def _left_no_trace(changes: list[Change], before: str, now: str) -> bool:
    """An editor that ignores versions may have put the edit in the wrong place. Then it must not be sent again."""
    inserted = {change.text for change in changes if change.text}
    return bool(inserted) and all(now.count(text) <= before.count(text) for text in inserted)

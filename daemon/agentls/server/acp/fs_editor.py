"""An ACP client's `fs/*` methods as its buffers."""

import os
from collections.abc import Callable
from pathlib import Path

from agentls.server.client import Client
from agentls.text.encoding import decode
from agentls.workspace.files import disk
from agentls.workspace.files.buffers import Buffer
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.files import sized
from agentls.workspace.files.images import is_image
from agentls.workspace.files.paths import FileId, Uri
from agentls_protocol._json import dig
from agentls_protocol.errors import AgentlsError


class AcpEditor(Editor):
    """It never says that a buffer has changed, so each use of a file asks for its text again."""

    shared = False

    def __init__(self, client: Client, session_for: Callable[[Path], str | None]) -> None:
        super().__init__(client.id)
        self._request = client.connection.request
        self._files = client.services.files
        self._session_for = session_for

    async def fetch(self, path: FileId) -> None:
        if isinstance(path, Uri):
            return  # ACP's `fs/*` takes only paths
        text = await self._ask_for(path)
        known = self.buffers.get(path)
        if known and known.text == text:
            known.notice_reload()
            return
        # We did not see how it came to this text, so what the old one last agreed with no longer says anything.
        buffer = None if text is None else await sized(len(text), Buffer, path, path.as_uri(), text, 0, self.encoding)
        # U+FFFD in a saved text: the client could not decode the file, and would damage it by writing it.
        if buffer is None or ("\ufffd" in buffer.text and not buffer.unsaved):
            self.buffers.pop(path, None)
            return
        self.buffers[path] = buffer
        if known and buffer.unsaved:
            buffer.authors = known.authors

    async def edit(self, buffer: Buffer, text: str) -> None:
        assert isinstance(buffer.path, Path)
        before = disk.stamp(buffer.path)
        params = {"sessionId": self._session_for(buffer.path), "path": str(buffer.path), "content": text}
        try:
            await self._request("fs/write_text_file", params)
        except AgentlsError as error:
            why = error.message.removesuffix(".")
            raise AgentlsError("editor.refused", f"The editor did not take the edit: {why}.") from None
        buffer.replace(text)
        if disk.stamp(buffer.path) != before:
            self._files.saved(buffer)

    def forget_saved(self) -> None:
        self.buffers = {path: buffer for path, buffer in self.buffers.items() if buffer.unsaved}

    async def _ask_for(self, path: Path) -> str | None:
        """None leaves the file to the disk."""
        session_id = self._session_for(path)
        if session_id is None:
            return None
        data = await disk.read(path) or b""
        if (is_image(data) and not data.isascii()) or (await sized(len(data), decode, data)).binary:
            return None
        try:
            result = await self._request("fs/read_text_file", {"sessionId": session_id, "path": str(path)})
        except AgentlsError as error:
            if error.__cause__:  # it has a text, for which the disk's must not stand in
                raise AgentlsError("file.too-large", f"Cannot take the editor's {path}. {error.message}") from None
            return None  # it is new, or outside the editor's project
        text = dig(result, "content")
        return text if isinstance(text, str) and (text or os.path.exists(path)) else None

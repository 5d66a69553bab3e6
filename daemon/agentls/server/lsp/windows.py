"""What standard LSP can put on a screen: messages, choices, a progress indicator and documents."""

import itertools
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from lsprotocol import types

from agentls.server.client import Client
from agentls.server.lsp.protocol import EditorProtocol
from agentls.workspace.files.files import PATIENCE
from agentls_protocol._json import dig
from agentls_protocol.errors import AgentlsError

MAX_MESSAGE = 2000


class Windows:
    def __init__(self, client: Client, protocol: EditorProtocol) -> None:
        self._client = client
        self._protocol = protocol
        self._numbers = itertools.count(1)
        self._folder = Path(client.services.locations.data_dir, "shown", client.id)
        self.tell = protocol.tell
        self.is_helix = protocol.said.name == "helix"
        # Eglot takes any value for true, and Neovim takes none for true.
        self._no_focus = None if protocol.said.name == "Eglot" else False
        client.connection.on_close(lambda: shutil.rmtree(self._folder, ignore_errors=True))

    async def choose(self, message: str, choices: Sequence[str]) -> str | None:
        """None if the user dismissed it. Raises `client.error` if the editor has no such dialog."""
        actions = [types.MessageActionItem(choice) for choice in choices]
        params = types.ShowMessageRequestParams(types.MessageType.Info, f"agentls: {message}", actions)
        chosen = dig(await self._protocol.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params), "title")
        return chosen if chosen in choices else None

    async def offer(self, name: str, text: str) -> bool:
        """Shows what the user has not just asked for, unless that would take the cursor, as it always does in Helix."""
        if not self.is_helix:
            await self.show(name, text)
        return not self.is_helix

    async def show(self, name: str, text: str) -> Path | None:
        """Opens text beside the user's work, each in a new file: editors do not reload one that is open."""
        if self._protocol.said.can("window.showDocument.support") or self.is_helix:  # it can, and does not say so
            stem, _, suffix = name.partition(".")
            path = self._folder / f"{stem}-{next(self._numbers)}.{suffix}"
            with suppress(AgentlsError, OSError), anyio.move_on_after(PATIENCE):
                await anyio.to_thread.run_sync(self._write, path, text, {c.id for c in self._client.daemon.clients})
                params = types.ShowDocumentParams(path.as_uri(), take_focus=self._no_focus)
                if dig(await self._protocol.request(types.WINDOW_SHOW_DOCUMENT, params), "success"):
                    return path
        self.tell(text[:MAX_MESSAGE] + ("… (`agentls show` has the rest)" if len(text) > MAX_MESSAGE else ""))
        return None

    def _write(self, path: Path, text: str, connected: set[str]) -> None:
        self._folder.parent.mkdir(0o700, exist_ok=True)
        self._folder.mkdir(0o700, exist_ok=True)
        for other in self._folder.parent.iterdir():
            if other.name not in connected:  # left by a daemon that was killed
                shutil.rmtree(other, ignore_errors=True)
        path.write_text(text if text.endswith("\n") else text + "\n", "utf-8")

    async def begin_progress(self) -> str | None:
        """The token, or None if the editor shows no progress."""
        token = f"agentls-{next(self._numbers)}"
        if self._protocol.said.can("window.workDoneProgress"):
            with suppress(AgentlsError), anyio.move_on_after(PATIENCE):
                params = types.WorkDoneProgressCreateParams(token)
                await self._protocol.request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, params)
                self.progress(token, types.WorkDoneProgressBegin("agentls", cancellable=True, message="Thinking"))
                return token
        return None

    def progress(self, token: str | None, value: object) -> None:
        if token:
            self._protocol.notify(types.PROGRESS, types.ProgressParams(token, value))

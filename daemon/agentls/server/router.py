"""The main endpoint: our methods have dots, and all others are LSP's."""

import importlib

import anyio.to_thread

from agentls.server.client import Client
from agentls.server.connection import Endpoint, Message
from agentls.server.dispatch import dispatch

_LSP_LIFE_CYCLE = ("initialize", "initialized", "shutdown", "exit")


class Router:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lsp: Endpoint | None = None

    async def receive(self, message: Message) -> None:
        method, params = message.get("method"), message.get("params")
        if method == "$/cancelRequest":
            if isinstance(params, dict) and params.get("id") is not None:
                self._client.connection.cancel(params["id"])
            if "id" in message:
                self._client.connection.send({"id": message["id"], "result": None})
        elif method is not None and "/" not in method and method not in _LSP_LIFE_CYCLE:
            self._client.connection.answer(message, lambda: dispatch(self._client, method, params))
        elif method or self._lsp:
            self._lsp = self._lsp or await self._open_lsp()
            await self._lsp.receive(message)

    async def _open_lsp(self) -> Endpoint:
        # pygls and lsprotocol are the slowest imports that we have, and scripts never need them.
        module = await anyio.to_thread.run_sync(importlib.import_module, "agentls.server.lsp")
        endpoint: Endpoint = module.LspServer(self._client)
        return endpoint

"""The main endpoint: our methods have dots, and all others are LSP's."""

from agentls.pacing import load
from agentls.server.client import Client
from agentls.server.connection import Endpoint, Message
from agentls.server.dispatch import dispatch
from agentls.server.methods import (  # noqa: F401
    asks,
    changes,
    daemon,
    files,
    findings,
    jobs,
    mcp,
    plans,
    ports,
    providers,
    runs,
    sessions,
    subscriptions,
    worktrees,
)
from agentls_protocol._json import dig

_LSP_LIFE_CYCLE = ("initialize", "initialized", "shutdown", "exit")


class Router:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lsp: Endpoint | None = None

    async def receive(self, message: Message) -> None:
        method, params, connection = message["method"], message.get("params"), self._client.connection
        if method == "$/cancelRequest":
            connection.cancel(dig(params, "id"))
            if "id" in message:
                connection.send({"id": message["id"], "result": None})
        elif "/" not in method and method not in _LSP_LIFE_CYCLE:
            connection.answer(message, lambda: dispatch(self._client, method, params))
        else:
            if self._lsp is None:  # pygls and lsprotocol are the slowest imports that we have, and scripts need neither
                module = await load("agentls.server.lsp.server")
                self._lsp = module.LspServer(self._client).receive
            await self._lsp(message)

"""pygls's protocol on one of our connections: it dispatches LSP's methods, and sends our requests to the editor.

`Connection` keeps what is the same for every method: framing, limits, the form of errors and the wait for replies.
"""

import inspect
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cattrs import BaseValidationError, transform_error
from lsprotocol import types
from pygls.protocol import JsonRPCNotification, JsonRPCRequestMessage, LanguageServerProtocol, default_converter

from agentls.server.connection import Connection, Message, validated
from agentls.workspace.files.files import sized
from agentls.workspace.files.paths import from_uri
from agentls_protocol._json import dig
from agentls_protocol.editor import InitializationOptions
from agentls_protocol.errors import AgentlsError

CONVERTER = default_converter()  # type: ignore[no-untyped-call]
"""Shared: each converter generates its own code for every type that it meets, which takes milliseconds."""
CHANGE_SIZE = 50
"""For `sized`: one change to a document is about as much work as this many characters."""


class Introduction:
    """What an editor says of itself in `initialize`."""

    def __init__(self, params: Any) -> None:
        self._capabilities = dig(params, "capabilities")
        self.name = dig(params, "clientInfo", "name")
        given = dig(params, "initializationOptions", "agentls")
        self.options: InitializationOptions | None = None
        """None for a plain editor."""
        if given is not None:
            self.options = validated(InitializationOptions, given or {}, "initializationOptions.agentls")
        encodings = _items(dig(self._capabilities, "general", "positionEncodings"))
        self.encodings = [each for each in encodings if isinstance(each, str)]
        uris = [dig(each, "uri") for each in _items(dig(params, "workspaceFolders"))] or [dig(params, "rootUri")]
        self.folders = [path for uri in uris if isinstance(uri, str) and isinstance(path := from_uri(uri), Path)]

    def can(self, capability: str) -> bool:
        """Takes a dotted path into the client's capabilities."""
        return dig(self._capabilities, *capability.split(".")) not in (None, False)


class EditorProtocol(LanguageServerProtocol):
    said: Introduction

    def serve(self, connection: Connection) -> None:
        self.connection = connection
        # They keep a second, wrongly split copy of each document, and `exit` would end the daemon.
        self.fm.builtin_features.clear()

    async def receive(self, message: Message) -> None:
        size = CHANGE_SIZE * len(_items(dig(message, "params", "contentChanges")))
        structured = await sized(size, self.structure_message, message)
        self._message = message
        self.handle_message(structured)

    def structure_message(self, data: Message) -> Any:
        """Types only the params. pygls would log a traceback for a client's mistake, and leave it unanswered."""
        method, params = data["method"], data.get("params")
        # `initialize` stays plain JSON: lsprotocol would refuse all of it over one capability that we never use.
        if method != types.INITIALIZE and (kind := types.METHOD_TO_TYPES[method][2]):
            try:
                params = CONVERTER.structure(params or {}, kind)
            except (BaseValidationError, TypeError, KeyError, ValueError) as error:
                why = "; ".join(transform_error(error, "params")[:3])
                raise AgentlsError("rpc.invalid-params", f"Bad params for {method}: {why}.") from None
        if "id" in data:
            return JsonRPCRequestMessage(data["id"], method, self.VERSION, params)
        return JsonRPCNotification(method, self.VERSION, params)

    def _execute_handler(
        self, msg_id: Any, handler: Callable[..., Any], callback: Any, args: Any = None, kwargs: Any = None
    ) -> None:
        """pygls's own sends tracebacks, keeps a future per notification, and cancels through anyio's shields."""

        async def answer() -> Any:
            return CONVERTER.unstructure(await handler(*args))

        message = self._message
        try:
            if inspect.iscoroutinefunction(handler):
                return self.connection.answer(message, answer)
            result = handler(*args)
        except Exception as error:
            return self.connection.report(message, error)
        if "id" in message:
            self.connection.send({"id": message["id"], "result": CONVERTER.unstructure(result)})
        return None

    def _send_data(self, data: Any) -> None:
        """pygls's own would send a name that is not UTF-8 as lone surrogates, which strict JSON parsers refuse."""
        if isinstance(data, types.ApplyWorkspaceEditRequest):  # its params may be long, so they come as plain JSON
            self.connection.send({"id": data.id, "method": data.method, "params": data.params})
        else:
            self.connection.send(CONVERTER.unstructure(data))

    async def request(self, method: str, params: object) -> Any:
        return await self.connection.request(method, params, self.send_request)

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.notify(types.WINDOW_SHOW_MESSAGE, types.ShowMessageParams(kind, f"agentls: {message}"))

    def feature(self, method: str, handler: Callable[[Any], Any], options: object = None) -> None:
        self.fm.feature(method, options)(partial(handler))  # pygls sets attributes, which a method cannot take


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []

"""pygls's protocol on one of our connections: it dispatches LSP's methods, and sends our requests to the editor.

`Connection` keeps the framing, the limits, and the form of errors, which are the same for every method.
"""

import asyncio
import inspect
import itertools
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from types import SimpleNamespace
from typing import Any

from cattrs import BaseValidationError, transform_error
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.protocol import (
    JsonRPCNotification,
    JsonRPCRequestMessage,
    JsonRPCResponseMessage,
    LanguageServerProtocol,
    default_converter,
)

from agentls.server.connection import Connection, Message
from agentls_protocol.errors import AgentlsError

CONVERTER = default_converter()  # type: ignore[no-untyped-call]
"""Shared: each converter generates its own code for every type that it meets, which takes milliseconds."""


class EditorProtocol(LanguageServerProtocol):
    connection: Connection

    def serve(self, connection: Connection) -> None:
        self.connection = connection
        self._numbers = itertools.count(1)
        self._awaited: set[Future[Any]] = set()
        # They keep a second, wrongly split copy of each document, and `exit` would end the daemon.
        self.fm.builtin_features.clear()
        self.set_writer(SimpleNamespace(write=connection.write), include_headers=False)
        connection.on_close(self._give_up)

    def receive(self, message: Message) -> None:
        self._message = message
        self.handle_message(self.structure_message(message))

    def structure_message(self, data: Message) -> Any:
        """Types only the params. pygls would log a traceback for a client's mistake, and leave it unanswered."""
        method, params = data.get("method"), data.get("params")
        if method is None:
            if (error := data.get("error")) is None:
                return JsonRPCResponseMessage(data["id"], self.VERSION, data.get("result"))
            said = str(error.get("message") if isinstance(error, dict) else error)
            return types.ResponseErrorMessage(data["id"], types.ResponseError(types.ErrorCodes.InternalError, said))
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

    async def request(self, method: str, params: object) -> Any:
        """Raises `client.error` with the editor's message, or `client.gone`. The caller bounds the wait."""
        if self.connection.closed:
            raise _gone()
        key = f"agentls-lsp-{next(self._numbers)}"
        self._awaited.add(reply := self.send_request(method, params, msg_id=key))
        try:
            return await asyncio.wrap_future(reply)
        except JsonRpcException as error:
            raise AgentlsError("client.error", error.message) from None
        finally:
            self._awaited.remove(reply)
            if reply.cancel():  # true unless it was answered
                self.notify(types.CANCEL_REQUEST, types.CancelParams(key))

    def feature(self, method: str, handler: Callable[[Any], Any], options: object = None) -> None:
        self.fm.feature(method, options)(partial(handler))  # pygls sets attributes, which a method cannot take

    def _give_up(self) -> None:
        for reply in self._awaited:
            if not reply.done():
                reply.set_exception(_gone())


def _gone() -> AgentlsError:
    return AgentlsError("client.gone", "The client disconnected before it answered.")

"""JSON-RPC with one client: every request gets a reply, and only broken framing ends the connection."""

import asyncio
import itertools
import logging
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint
from pydantic import BaseModel, ValidationError

from agentls.errors import MAX_MESSAGE, explain, logging_failure, outside_cause
from agentls.pacing import empty, pace
from agentls.process.output import excerpt
from agentls.server.long_answers import in_pieces, may_be_long
from agentls.server.outbox import Outbox
from agentls.text.framing import HEAD, MAX_FRAME, BrokenFraming, Headers, Lines, Oversized
from agentls_protocol import _json
from agentls_protocol._json import dig
from agentls_protocol._stream import FdStream
from agentls_protocol.errors import AgentlsError, as_remedies

logger = logging.getLogger(__name__)

Message = dict[str, Any]
Endpoint = Callable[[Message], Awaitable[None]]
"""Gets each request and notification in order. Nothing more is read until it returns, so whatever waits goes through
`Connection.answer` or `start_soon`."""
M = TypeVar("M", bound=BaseModel)

MAX_OPEN_REQUESTS = 4096
DISCONNECTS = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)

_CODES = {
    "rpc.parse": -32700,
    "rpc.framing": -32700,
    "rpc.invalid-request": -32600,
    "rpc.too-large": -32600,
    "rpc.method-not-found": -32601,
    "rpc.invalid-params": -32602,
    "rpc.cancelled": -32800,
    "internal": -32603,
}
MAX_INLINE_FRAME = 500_000
"""Bytes. A larger message is parsed in a thread, so that other clients are served meanwhile."""
_LEADING_ID = re.compile(rb'\s*\{[^{\[]*?"id"\s*:\s*(-?[1-9]\d{0,17}|0|"[\w.-]*")\s*,')


class Connection:
    _tasks: TaskGroup
    # An endpoint replaces these where its protocol differs from LSP.
    codes = _CODES
    default_code = -32000
    cancellation = "$/cancelRequest", "id"

    def __init__(self, stream: FdStream, framing: Headers | Lines, goodbye: bytes) -> None:
        self._stream = stream
        self._framing = framing
        self._goodbye = goodbye
        self._outbox = Outbox(self._drop)
        self.drained = self._outbox.drained
        self._reading = anyio.CancelScope()
        self._ids = itertools.count(1)
        self._awaited: dict[str, Future[Message | None]] = {}
        self._answering: dict[anyio.CancelScope, Any] = {}
        self._answered = anyio.Event()
        self._on_close: list[Callable[[], object]] = []
        self.closed = False
        """The client can send nothing more. It may still be reading replies."""

    @property
    def is_answering(self) -> bool:
        return bool(self._answering)

    def send(self, message: Message) -> None:
        """Queues a message, which may hold wire types."""
        self._outbox.put(self._framing.frame(_json.dumps({"jsonrpc": "2.0", **message})))

    def notify(self, method: str, params: Any, *, may_wait: bool = False) -> None:
        """`params` is anything that serialises, or JSON as bytes."""
        encoded = params if isinstance(params, bytes) else _json.dumps(params)
        body = b'{"jsonrpc":"2.0","method":"%s","params":%s}' % (method.encode(), encoded)
        self._outbox.put(self._framing.frame(body), may_wait=may_wait)

    async def request(self, method: str, params: Any, send: Callable[..., Future[Any]] | None = None) -> Any:
        """Asks the client, however long it takes. Raises `client.error` with its message, or `client.gone`.

        If its answer is past our limits, the `client.error` has that refusal as its cause.
        `send` sends the request in our place, as `pygls.protocol.JsonRPCProtocol.send_request` does.
        """
        key, response = f"agentls-{next(self._ids)}", None
        if not self.closed:
            reply = self._awaited[key] = (send or self._send_request)(method, params, msg_id=key)
            try:
                response = await asyncio.wrap_future(reply)
            finally:
                if self._awaited.pop(key, None) and reply.cancel():
                    self.notify(self.cancellation[0], {self.cancellation[1]: key})
        if response is None:
            raise AgentlsError("client.gone", "The client disconnected before it answered.")
        if isinstance(error := response.get("error"), AgentlsError):
            raise AgentlsError("client.error", error.message) from error
        if error is not None:
            raise AgentlsError("client.error", str(dig(error, "message") or error))
        return response.get("result")

    def _send_request(self, method: str, params: Any, msg_id: str) -> Future[Any]:
        self.send({"id": msg_id, "method": method, "params": params})
        return Future()

    def _resolve(self, key: str, response: Message | None) -> None:
        if (reply := self._awaited.pop(key, None)) and not reply.cancelled():
            reply.set_result(response)

    def answer(self, request: Message, handler: Callable[[], Awaitable[Any]]) -> None:
        """Runs the handler in a task of its own, and replies with its result or its error."""
        if len(self._answering) >= MAX_OPEN_REQUESTS:
            raise AgentlsError("rpc.too-many", f"{MAX_OPEN_REQUESTS} requests are open already. Wait for some replies.")
        scope = anyio.CancelScope()
        self._answering[scope] = request.get("id")
        self._tasks.start_soon(self._answer, request, handler, scope)

    def cancel(self, request_id: Any) -> None:
        for scope, known in self._answering.items():
            if known == request_id and known is not None:
                scope.cancel()

    def start_soon(self, function: Callable[..., Awaitable[Any]], *args: Any) -> None:
        """Starts a task that ends with the connection. Its failure is logged, and harms nothing else."""
        self._tasks.start_soon(logging_failure, function, *args)

    def on_close(self, callback: Callable[[], object]) -> None:
        """Calls back once the client can send nothing more."""
        if self.closed:
            callback()
        else:
            self._on_close.append(callback)

    def finish(self) -> None:
        """Ends the connection as the client asked: open requests are cancelled, and what is queued is written."""
        self._reading.cancel()

    async def flush(self) -> None:
        """Waits until the requests in hand have been answered, and all is written."""
        while self._answering:
            await self._answered.wait()
        await self.drained()

    async def serve(self, endpoint: Endpoint, already_read: bytes) -> None:
        async with anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self._write)
            try:
                with self._reading:
                    await self._read(endpoint, already_read)
            finally:
                self._close()
            if self._reading.cancel_called:
                await checkpoint()
                for scope in self._answering:
                    scope.cancel()
            await self.flush()  # `echo REQUEST | agentls stdio --lines` still wants its reply
            self._outbox.close(self._goodbye)
            await self.drained()
            self._tasks.cancel_scope.cancel()

    async def _read(self, endpoint: Endpoint, data: bytes) -> None:
        try:
            with suppress(*DISCONNECTS):
                while True:
                    await self._take(endpoint, data)
                    data = await self._stream.receive()
            await self._take(endpoint, b"\n")  # the last line may lack its end
        except BrokenFraming as error:
            self._fail(None, AgentlsError("rpc.framing", str(error)))
            self._goodbye = b""
            self.finish()

    async def _take(self, endpoint: Endpoint, data: bytes) -> None:
        for frame in self._framing.feed(data):
            try:
                large = len(frame) > MAX_INLINE_FRAME
                message = await anyio.to_thread.run_sync(_parse, frame) if large else _parse(frame)
            except AgentlsError as error:
                found = _LEADING_ID.match(frame[:HEAD])
                if (key := _json.loads(found[1]) if found else None) in self._awaited:
                    self._resolve(str(key), {"error": error})
                else:
                    self._fail(key, error)
                continue
            if "method" not in message:
                self._resolve(message["id"], message)
                continue
            try:
                await endpoint(message)
            except Exception as error:
                self.report(message, error)
            if "id" in message:
                await checkpoint()  # lets its handler start, so that a later message cannot overtake it
            else:
                await pace()

    async def _answer(self, request: Message, handler: Callable[[], Awaitable[Any]], scope: anyio.CancelScope) -> None:
        try:
            with scope:
                result = await handler()
            if scope.cancelled_caught:
                raise AgentlsError("rpc.cancelled", "The request was cancelled.")
            if "id" in request and may_be_long(result):
                pieces = await anyio.to_thread.run_sync(in_pieces, request["id"], result)
                self._outbox.put_pieces(self._framing.frame_pieces(pieces))
                if items := list(getattr(result, "items", ())):  # they would all be freed in one go
                    del result
                    await empty(items)
            elif "id" in request:
                self.send({"id": request["id"], "result": result})
        except Exception as error:
            self.report(request, error)
        finally:
            del self._answering[scope]
            self._answered.set()
            self._answered = anyio.Event()

    def report(self, message: Message, error: Exception) -> None:
        """Answers a request with the error. For a notification, it is logged."""
        if not isinstance(error, AgentlsError):
            logger.error("%s failed", message["method"], exc_info=error)
            bug = AgentlsError("internal", "The daemon met a bug. `agentls daemon logs` has the details.")
            error = outside_cause(error) or bug
        if "id" in message:
            self._fail(message["id"], error)
        else:
            logger.warning("%s was ignored: %s", message["method"], error.message)

    def _fail(self, request_id: Any, error: AgentlsError) -> None:
        code = self.codes.get(error.type, self.default_code)
        data = {"type": error.type} | ({"remedies": as_remedies(*error.actions)} if error.actions else {})
        message = excerpt(error.message, MAX_MESSAGE)
        self.send({"id": request_id, "error": {"code": code, "message": message, "data": data}})

    async def _write(self) -> None:
        with suppress(*DISCONNECTS):
            await self._outbox.write_to(self._stream)
        self._tasks.cancel_scope.cancel()

    def _drop(self) -> None:
        if not self._tasks.cancel_scope.cancel_called:
            logger.warning("Dropped a client that had stopped reading")
            self._tasks.cancel_scope.cancel()

    def _close(self) -> None:
        self.closed = True
        for key in list(self._awaited):
            self._resolve(key, None)
        while self._on_close:
            try:
                self._on_close.pop()()
            except Exception:
                logger.exception("Cleaning up after a client failed")


def validated(model: type[M], given: Any, what: str, *, strict: bool | None = None, by_name: bool = False) -> M:
    try:
        # Lua cannot tell an empty object from an empty list.
        return model.model_validate({} if given in (None, []) else given, strict=strict, by_name=by_name)
    except ValidationError as error:
        raise AgentlsError("rpc.invalid-params", f"Bad {what}: {explain(error)}.") from None


def _parse(frame: bytes) -> Message:
    if isinstance(frame, Oversized):
        raise AgentlsError("rpc.too-large", f"A message may be {MAX_FRAME // 2**20} MiB at most.")
    try:
        message = _json.loads(frame)
    except ValueError as error:
        raise AgentlsError("rpc.parse", f"The message is not usable JSON: {error}.") from None
    if not isinstance(message, dict):
        raise AgentlsError("rpc.invalid-request", "A message must be one JSON object; batches are not supported.")
    is_call = isinstance(message.get("method"), str)
    is_response = "method" not in message and "id" in message and ("result" in message or "error" in message)
    if not (is_call or is_response) or not isinstance(message.get("id"), str | int | float | None):
        raise AgentlsError("rpc.invalid-request", "A request needs a string `method`, and a string or number as `id`.")
    return message

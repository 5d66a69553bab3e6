"""Reaches a server over a process's pipes or over HTTP."""

import json
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.oauth import Challenge
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import INTERNAL_ERROR, jsonrpc_message_adapter

from agentls.extensions.mcp.client import McpClient
from agentls.process.processes import Process
from agentls.providers.transport import Route, reason
from agentls.providers.web import MAX_ANSWER, UNREACHABLE, Bounded, open_transport
from agentls_protocol import _json
from agentls_protocol._stream import FdStream

# Both would log addresses, which can hold keys.
logging.getLogger("mcp").setLevel(logging.CRITICAL)
logging.getLogger("httpx2").setLevel(logging.WARNING)


@asynccontextmanager
async def over_stdio(process: Process) -> AsyncIterator[McpClient]:
    """The SDK's own stdio transport starts the process itself, and that one would outlive a killed daemon."""
    assert process.stdin and process.stdout
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
    with to_client, incoming, outgoing, from_client:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_read_lines, process.stdout, to_client)
            tasks.start_soon(_write_lines, from_client, process.stdin)
            async with McpClient(nullcontext((incoming, outgoing))).open() as connection:
                yield connection
            tasks.cancel_scope.cancel()


async def _read_lines(pipe: FdStream, messages: ObjectSendStream[SessionMessage | Exception]) -> None:
    lines = BufferedByteReceiveStream(pipe)
    try:
        while True:
            if b'"jsonrpc"' in (line := await lines.receive_until(b"\n", MAX_ANSWER)):  # many servers also log
                with suppress(ValueError):
                    await messages.send(_parse(line))
    except anyio.DelimiterNotFound:
        raise ConnectionError(f"it sent a message of over {MAX_ANSWER // 10**6} MB.") from None
    except anyio.IncompleteRead:
        raise ConnectionError("it closed its output.") from None


def _parse(line: bytes) -> SessionMessage:
    """Raises ValueError if it is no message. One past the limits ends the connection, or its call would wait."""
    try:
        _json.check_values(line)
    except ValueError as error:
        raise ConnectionError(f"it sent a message that cannot be used, as {error}.") from None
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
    except ValueError:
        # A stray byte, or half a surrogate pair from a cut string, must not leave its call waiting.
        too_deep = ConnectionError(f"it sent a message that is nested over {_json.MAX_DEPTH} levels deep.")
        try:
            message = json.loads(line.decode(errors="replace"))
        except RecursionError:
            raise too_deep from None
        if _json.is_too_deep(message):
            raise too_deep from None
        if isinstance(message, dict) and "error" in message:
            message.setdefault("id", None)
        mended = json.dumps(message, ensure_ascii=False).encode(errors="replace")
        return SessionMessage(jsonrpc_message_adapter.validate_json(mended, by_name=False))


async def _write_lines(messages: ObjectReceiveStream[SessionMessage], pipe: FdStream) -> None:
    async for outgoing in messages:
        await pipe.send(outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


@asynccontextmanager
async def over_http(
    url: str, headers: dict[str, str], env: Mapping[str, str], auth: httpx2.Auth | None, *, sse: bool
) -> AsyncIterator[McpClient]:
    timeout = httpx2.Timeout(30, read=None)  # calls have a timeout of their own
    tasks = anyio.create_task_group()
    kind = partial(_SseHttp, tasks) if sse else _StreamableHttp
    http = kind(
        transport=Bounded(await open_transport(Route.to(url, env))), headers=headers, auth=auth, timeout=timeout
    )
    if sse:
        transport = sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=MAX_ANSWER)
    else:
        transport = streamable_http_client(url, http_client=http, max_sse_event_size=MAX_ANSWER)
    connection = McpClient(transport)
    http.event_hooks["response"].append(partial(_check_status, connection, sse, auth is not None))
    try:
        async with tasks, nullcontext() if sse else http, connection.open():
            yield connection
    except* UNREACHABLE as errors:
        raise ConnectionError(f"its `url` cannot be reached ({reason(errors)}).") from None


class _StreamableHttp(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """The SDK passes on a JSON-RPC error, but words all other failures alike, without their status."""
        response = await super().send(request, **options)
        if request.method != "POST" or not response.is_error or response.status_code == 404:
            return response
        if b'"jsonrpc"' in await response.aread():
            return response
        error = {"code": INTERNAL_ERROR, "message": _answered(response)}
        body = {"jsonrpc": "2.0", "id": None, "error": error}
        return httpx2.Response(response.status_code, json=body, request=request)


class _SseHttp(httpx2.AsyncClient):
    """After a POST that fails, the SDK sends nothing more and tells nobody. So this ends the connection."""

    def __init__(self, tasks: TaskGroup, **options: Any) -> None:
        super().__init__(**options)
        self._tasks = tasks

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        try:
            if (response := await super().send(request, **options)).is_error:
                await response.aclose()
                raise ConnectionError(_answered(response))
        except (ConnectionError, httpx2.TransportError) as error:
            self._tasks.start_soon(_raise, error)
            raise
        return response


async def _raise(error: Exception) -> None:
    raise error


def _answered(response: httpx2.Response) -> str:
    status = f"{response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}"
    return f"it answered HTTP {status.strip()}."


async def _check_status(connection: McpClient, sse: bool, has_auth: bool, response: httpx2.Response) -> None:
    """Ends the connection on the statuses that the SDK would report as just another error."""
    status, request = response.status_code, response.request
    if has_auth and Challenge.from_response(response, ""):
        return  # the SDK renews the token, or says that the user has to sign in
    if status in (401, 403):
        raise ConnectionError(f"it refused access (HTTP {status}). Put a valid token into its `headers`.")
    # The specification says 404 for a forgotten session, and many servers say 400.
    if status in (400, 404) and request.method == "POST" and "mcp-session-id" in request.headers:
        connection.refused = len(connection.in_flight) == 1
        raise ConnectionError(f"it has forgotten our session (HTTP {status}).")
    # With JSON, a 404 is the newest protocol's word for an unknown method.
    missing = status in (404, 405) and "json" not in response.headers.get("content-type", "")
    if missing and (sse or request.method == "POST"):
        raise ConnectionError(f"it has no MCP endpoint there (HTTP {status}). Check its `url` and `sse`.")

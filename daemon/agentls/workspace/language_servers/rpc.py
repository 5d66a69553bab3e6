"""pygls's client on the pipes of a process that the supervisor started. Its own would outlive a killed daemon.

Messages stay plain JSON: lsprotocol would refuse a whole answer over one field that we never use.
"""

import itertools
import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import anyio
from anyio.lowlevel import checkpoint
from cattrs import Converter
from lsprotocol.types import ResponseError, ResponseErrorMessage
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.protocol import JsonRPCNotification, JsonRPCRequestMessage, JsonRPCResponseMessage

from agentls.pacing import slice_is_over
from agentls.process.processes import Process
from agentls.process.relocation import Relocation, moved
from agentls.text.framing import MAX_FRAME, BrokenFraming, Headers, Oversized
from agentls.text.paths import is_inside
from agentls.workspace.files.files import sized
from agentls_protocol import _json

MAX_MESSAGES = 50_000
MAX_BYTES = 128 << 20
"""Both are of what a server sends within `_WINDOW` seconds."""
_WINDOW = 30
_ASK_AGAIN = (-32800, -32801, -32802)
"""The server dropped the request, as it does when a text changes meanwhile."""

logging.getLogger("pygls.protocol").setLevel(logging.ERROR)  # it warns of each answer that comes too late


class Refusal(Exception):
    """The server answered with an error."""


class Rpc:
    def __init__(
        self, process: Process, handlers: Mapping[str, Callable[[Any], Any]], relocation: Relocation | None
    ) -> None:
        self._relocation = relocation if relocation and relocation.mounted else None
        self._process = process
        self._unsent = bytearray()
        self._sendable = anyio.Event()
        self._numbers = itertools.count(1)
        self._handled = handlers.keys()
        client = JsonRPCClient(converter_factory=Converter)
        for method, handler in handlers.items():
            client.feature(method)(partial(self._answer, handler))  # pygls sets attributes, which a method cannot take
        self._protocol = client.protocol
        self._protocol.set_writer(self)

    def write(self, data: bytes) -> None:
        """For pygls. It never waits, so a server that does not read holds nobody up."""
        self._unsent += data
        self._sendable.set()

    def close(self) -> None:
        """For pygls. The pipes are the process's."""

    def notify(self, method: str, params: Any) -> None:
        self._protocol.notify(method, self._outward(params))

    async def request(self, method: str, params: Any) -> Any:
        """It waits for as long as the caller lets it."""
        params = self._outward(params)
        while True:
            try:
                return await self._protocol.send_request_async(method, params, number := next(self._numbers))
            except anyio.get_cancelled_exc_class():
                self.notify("$/cancelRequest", {"id": number})
                raise
            except JsonRpcException as error:
                if error.code not in _ASK_AGAIN:
                    raise Refusal(error.message) from None
            await anyio.sleep(0.1)

    async def run(self) -> None:
        """Raises ConnectionError once the server is of no more use."""
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._send)
            await self._receive()
            raise ConnectionError("it closed its output.")

    async def _send(self) -> None:
        assert self._process.stdin
        while True:
            await self._sendable.wait()
            self._sendable = anyio.Event()
            try:
                await self._process.stdin.drain(self._unsent)
            except anyio.BrokenResourceError:
                raise ConnectionError("it closed its input.") from None

    async def _receive(self) -> None:
        assert self._process.stdout
        framing, since, messages, size = Headers(), anyio.current_time(), 0, 0
        async for data in self._process.stdout:
            if anyio.current_time() > since + _WINDOW:
                since, messages, size = anyio.current_time(), 0, 0
            try:
                frames = list(framing.feed(data))
            except BrokenFraming:
                raise ConnectionError("what it printed is not LSP. Its `command` may lack `--stdio`.") from None
            messages, size = messages + len(frames), size + len(data)
            if messages > MAX_MESSAGES or size > MAX_BYTES:
                raise ConnectionError("it flooded its output.")
            for frame in frames:
                if isinstance(frame, Oversized):
                    raise ConnectionError(f"it sent a message of over {MAX_FRAME >> 20} MB.")
                try:
                    self._take(await sized(len(frame), self._parse, frame.decode(errors="replace")))
                except (ValueError, TypeError, KeyError, AttributeError):
                    raise ConnectionError("it sent a message that cannot be read.") from None
                if slice_is_over():  # no pause, or a flood would be too slow to be found out
                    await checkpoint()

    def _answer(self, handler: Callable[[Any], Any], params: Any) -> Any:
        return self._outward(handler(params))

    def _outward(self, value: Any) -> Any:
        """A server in a worktree's mounts knows each file by the name that imports lead it to."""
        return _relocated(value, self._relocation.copy, self._relocation.origin) if self._relocation else value

    def _parse(self, text: str) -> Any:
        message = _json.loads(text)
        return _relocated(message, self._relocation.origin, self._relocation.copy) if self._relocation else message

    def _take(self, message: dict[str, Any]) -> None:
        handle: Callable[[Any], None] = self._protocol.handle_message
        version = self._protocol.VERSION
        if (method := message.get("method")) is None:
            if error := message.get("error"):
                handle(ResponseErrorMessage(message["id"], ResponseError(error["code"], str(error.get("message")))))
            else:
                handle(JsonRPCResponseMessage(message["id"], version, message.get("result")))
        elif "id" in message:
            handle(JsonRPCRequestMessage(message["id"], method, version, message.get("params")))
        elif method in self._handled:
            handle(JsonRPCNotification(method, version, message.get("params")))


def _relocated(value: Any, old: str, new: str, key: str = "") -> Any:
    """With each URI under the folder `old` under `new`. An edit has them as keys."""
    if isinstance(value, dict):
        return {_relocated(name, old, new): _relocated(each, old, new, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_relocated(each, old, new) for each in value]
    if not isinstance(value, str) or key in ("text", "newText"):
        return value
    if value.startswith("file:///") and is_inside(path := unquote(value[7:], errors="surrogateescape"), old):
        return Path(moved(path, old, new)).as_uri()
    return moved(value, old, new) if key == "rootPath" else value

"""A client for a command's first moments: plain JSON on a blocking socket.

The typed client takes ten times as long to import as Python takes to start. With this one, `run` has the model at
work before then.
"""

import json
import select
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from agentls_client._replies import ConnectionLost, Message, result_of
from agentls_protocol._transport import connect

T = TypeVar("T")


class Caller(Protocol):
    """This client or the typed one. What both need is written once, against this."""

    async def call(self, method: str, /, **params: Any) -> Any: ...


class EarlyClient:
    def __init__(self) -> None:
        self.notifications: list[Message] = []
        self._last_id = 0
        self._awaited: str | None = None
        """The method of the last request, once that is sent whole."""
        self.reconnect()

    def reconnect(self) -> None:
        link = connect("lines")
        self.warning, self._socket, self._received = link.warning, link.socket, bytearray()
        self._replies: dict[int, Message] = {}

    async def call(self, method: str, /, **params: Any) -> Any:
        """It blocks and never suspends, so `finish` can run its callers."""
        request_id = self.post(method, **params)
        self._awaited = method
        try:
            while request_id not in self._replies:
                self._receive()
        finally:
            self._awaited = None
        return result_of(self._replies.pop(request_id), from_older=bool(self.warning))

    def cancel(self, method: str) -> None:
        """If a call of it waits for its reply. A signal's handler may use this."""
        if self._awaited == method:
            notification = {"jsonrpc": "2.0", "method": "$/cancelRequest", "params": {"id": self._last_id}}
            with suppress(OSError):
                self._socket.sendall(json.dumps(notification).encode() + b"\n")

    def post(self, method: str, /, **params: Any) -> int:
        """Sends a request without waiting. Params that are None are left out."""
        self._last_id += 1
        given = {name: value for name, value in params.items() if value is not None}
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": given}
        try:
            self._socket.sendall(json.dumps(request, separators=(",", ":")).encode() + b"\n")
        except OSError:
            raise ConnectionLost from None
        return self._last_id

    def reply(self, request_id: int) -> Message | None:
        """If it has come."""
        while request_id not in self._replies and select.select([self._socket], [], [], 0)[0]:
            self._receive()
        return self._replies.get(request_id)

    def _receive(self) -> None:
        try:
            data = self._socket.recv(1 << 16)
        except OSError:
            data = b""
        if not data:
            raise ConnectionLost
        self._received += data
        if b"\n" in data:
            *lines, self._received = self._received.split(b"\n")
            for message in map(json.loads, lines):
                if "method" in message:
                    self.notifications.append(message)
                else:
                    self._replies[message["id"]] = message


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Runs what awaits nothing but an `EarlyClient`, with no event loop."""
    try:
        work.send(None)
    except StopIteration as done:
        result: T = done.value
        return result
    raise AssertionError("It waits for something that needs an event loop.")

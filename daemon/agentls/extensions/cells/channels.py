"""The Jupyter messaging protocol over unix sockets."""

import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import zmq
import zmq.asyncio
from jupyter_client.session import Session

from agentls_protocol._json import check_values

Message = dict[str, Any]
Listener = Callable[[str, dict[str, Any]], Awaitable[str | None]]
"""Takes each message of a cell by its type and content, and answers a request for input."""

_PORTS = {"shell": 1, "iopub": 2, "stdin": 3, "control": 4, "hb": 5}
_MAX_MESSAGE_BYTES = 40_000_000
"""The largest artifact fits, in base64."""


class Channels:
    def __init__(self, folder: str) -> None:
        key, self._address = secrets.token_hex(16), f"{folder}/s"
        fields = {"transport": "ipc", "ip": self._address, "key": key, "signature_scheme": "hmac-sha256"}
        self.connection_file = fields | {f"{channel}_port": port for channel, port in _PORTS.items()}
        self._session = Session(key=key.encode(), username="agentls")
        self._sockets: dict[str, zmq.asyncio.Socket] = {}
        self._received, self.messages = anyio.create_memory_object_stream[Message]()
        """From all channels. It ends when they close."""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        context = zmq.asyncio.Context()
        try:
            async with self._received, anyio.create_task_group() as tasks:
                for channel in ("shell", "iopub", "stdin", "control"):
                    socket = self._sockets[channel] = context.socket(zmq.SUB if channel == "iopub" else zmq.DEALER)
                    socket.reconnect_ivl = 10
                    if channel == "iopub":
                        socket.subscribe(b"")
                        socket.rcvhwm = 2  # a flood waits in the kernel's memory, not in ours
                    else:
                        socket.identity = self._session.bsession  # the kernel asks whoever sent the cell for input
                    socket.connect(f"ipc://{self._address}-{_PORTS[channel]}")
                    tasks.start_soon(self._receive, socket)
                yield
                tasks.cancel_scope.cancel()
        finally:
            context.destroy(linger=0)

    async def send(self, channel: str, kind: str, content: dict[str, Any], parent: Message | None = None) -> str:
        """Returns the id that the replies carry as their parent."""
        message = self._session.msg(kind, content, parent=parent)
        with suppress(zmq.ZMQError):  # closed: the reader is about to learn it
            await self._sockets[channel].send_multipart(self._session.serialize(message))
        return str(message["msg_id"])

    async def until_heard(self) -> None:
        """What a kernel publishes before our subscription reaches it is lost, so ask until its status comes."""
        patience = math.inf
        while True:
            request = await self.send("shell", "kernel_info_request", {})
            with anyio.move_on_after(patience) as waiting:
                async for message in self.messages:
                    if message["msg_type"] == "status" and message["parent_header"].get("msg_id") == request:
                        return
                    if message["msg_type"] == "kernel_info_reply":
                        patience = 0.2
                        waiting.deadline = anyio.current_time() + patience

    async def _receive(self, socket: zmq.asyncio.Socket) -> None:
        while True:
            frames = await socket.recv_multipart(copy=False)
            with suppress(ValueError, TypeError, KeyError, IndexError):  # not a message of this kernel's
                await self._received.send(self._unpack(self._session.feed_identities(frames, copy=False)[1]))

    def _unpack(self, frames: Any) -> Message:
        """The frames are a signature, a header, a parent's header, metadata and content."""
        if (size := len(frames[4])) <= _MAX_MESSAGE_BYTES and _has_few_values(frames[4].bytes):
            return self._session.deserialize(frames, copy=False)
        # Reading it would stall every session, and it is far more than is ever stored.
        content = {"text": f"\n[{size:,} bytes of output were dropped here]\n"}
        return {"msg_type": "stream", "parent_header": self._session.unpack(frames[2].bytes), "content": content}


def _has_few_values(data: bytes) -> bool:
    try:
        check_values(data)
    except ValueError:
        return False
    return True


class Execution:
    def __init__(self, channels: Channels, listener: Listener | None = None) -> None:
        self._channels = channels
        self._listener = listener
        self._id = ""
        self.begun = self._replied = self._idle = False
        self._give_up_at = math.inf

    async def send(self, code: str, *, silent: bool = False, allow_input: bool = False) -> None:
        options = {"store_history": not silent, "user_expressions": {}, "stop_on_error": False}
        request = {"code": code, "silent": silent, "allow_stdin": allow_input, **options}
        self._id = await self._channels.send("shell", "execute_request", request)

    async def finish(self) -> None:
        """The reply and the output come on different channels; `idle` marks the end of the output."""
        while not (self._replied and self._idle):
            with anyio.move_on_at(self._give_up_at) as waiting:
                message = await self._channels.messages.receive()
            if waiting.cancelled_caught:
                return
            if message["parent_header"].get("msg_id") == self._id:
                await self._take(message)

    async def _take(self, message: Message) -> None:
        kind, content = message["msg_type"], message["content"]
        self.begun |= kind == "execute_input"
        self._replied |= kind == "execute_reply"
        self._idle |= kind == "status" and content.get("execution_state") == "idle"
        if self._idle or self._replied:
            # An interrupt between the kernel's own steps, or a flood of output, can lose either of the two.
            self._give_up_at = anyio.current_time() + (1 if self._idle else 10)
        if self._listener and (answer := await self._listener(kind, content)) is not None:
            await self._channels.send("stdin", "input_reply", {"value": answer}, message)

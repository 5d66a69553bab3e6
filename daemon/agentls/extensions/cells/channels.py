"""The Jupyter messaging protocol over unix sockets."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import zmq
import zmq.asyncio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from jupyter_client.session import Session

from agentls.extensions.cells.host import MAX_ARTIFACT_BYTES

Message = dict[str, Any]

_PORTS = {"shell": 1, "iopub": 2, "stdin": 3, "control": 4, "hb": 5}
_MAX_MESSAGE_BYTES = 2 * MAX_ARTIFACT_BYTES


class Channels:
    def __init__(self, session: Session, sockets: dict[str, Any], messages: ObjectReceiveStream[Message]) -> None:
        self._session = session
        self._sockets = sockets
        self.messages = messages
        """From all channels. It ends when they close."""

    async def send(self, channel: str, kind: str, content: dict[str, Any], parent: Message | None = None) -> str:
        """Returns the id that the replies carry as their parent."""
        message = self._session.msg(kind, content, parent=parent)
        with suppress(zmq.ZMQError):  # closed: the reader is about to learn it
            await self._sockets[channel].send_multipart(self._session.serialize(message))
        return str(message["msg_id"])


def connection_in(folder: str) -> dict[str, Any]:
    """What a connection file says for a kernel with its sockets in this folder."""
    ports = {f"{channel}_port": port for channel, port in _PORTS.items()}
    fields = {"transport": "ipc", "ip": f"{folder}/s", "key": secrets.token_hex(16), "signature_scheme": "hmac-sha256"}
    return ports | fields


@asynccontextmanager
async def open_channels(connection: dict[str, Any]) -> AsyncIterator[Channels]:
    session = Session(key=connection["key"].encode(), username="agentls")
    context = zmq.asyncio.Context()
    sender, receiver = anyio.create_memory_object_stream[Message]()
    sockets = {}
    try:
        async with anyio.create_task_group() as tasks:
            for channel in ("shell", "iopub", "stdin", "control"):
                socket = sockets[channel] = context.socket(zmq.SUB if channel == "iopub" else zmq.DEALER)
                socket.reconnect_ivl = 10
                if channel == "iopub":
                    socket.subscribe(b"")
                    socket.rcvhwm = 2  # a flood waits in the kernel's memory, not in ours
                else:
                    socket.identity = session.bsession  # the kernel asks for input from whoever sent the cell
                socket.connect(f"ipc://{connection['ip']}-{_PORTS[channel]}")
                tasks.start_soon(_pump, session, socket, sender)
            yield Channels(session, sockets, receiver)
            tasks.cancel_scope.cancel()
    finally:
        sender.close()
        context.destroy(linger=0)


async def _pump(session: Session, socket: zmq.asyncio.Socket, messages: ObjectSendStream[Message]) -> None:
    while True:
        frames = await socket.recv_multipart(copy=False)
        with suppress(ValueError, TypeError, KeyError, IndexError):  # not a message of this kernel's
            await messages.send(_unpack(session, session.feed_identities(frames, copy=False)[1]))


def _unpack(session: Session, frames: Any) -> Message:
    """The frames are a signature, a header, a parent's header, metadata and content."""
    if (size := len(frames[4])) <= _MAX_MESSAGE_BYTES:
        return session.deserialize(frames, copy=False)
    # Reading it would stall every session, and it is far more than is ever stored.
    text = f"\n[{size:,} bytes of output were dropped here]\n"
    return {"msg_type": "stream", "parent_header": session.unpack(frames[2].bytes), "content": {"text": text}}

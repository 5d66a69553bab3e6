"""The unix socket: who may connect, the greeting, and which endpoint a connection goes through."""

import logging
import os
import re
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import SocketAttribute, SocketStream, TaskGroup, TaskStatus
from anyio.streams.buffered import BufferedByteReceiveStream

from agentls import installation
from agentls.errors import logging_failure
from agentls.platform.sockets import is_owner, listen
from agentls.server.client import Client, Daemon
from agentls.server.connection import DISCONNECTS, Connection, Endpoint, Message
from agentls.server.router import Router
from agentls.store.ids import new_id
from agentls.text.framing import MAX_FRAME, Headers, Lines
from agentls_protocol import __version__
from agentls_protocol._stream import FdStream
from agentls_protocol._transport import GOODBYE, GREETING, check_private
from agentls_protocol.errors import AgentlsError

logger = logging.getLogger(__name__)


async def accept(daemon: Daemon, connections: TaskGroup, task_status: TaskStatus[anyio.CancelScope]) -> None:
    """Listens until the scope that it gives is cancelled. It replaces any socket, so only the lock's holder may."""
    path = daemon.sessions.services.locations.socket
    os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
    check_private(os.path.dirname(path))
    with anyio.CancelScope() as accepting:
        async with await listen(path) as listener:
            task_status.started(accepting)
            while True:
                try:
                    connections.start_soon(logging_failure, _serve, await listener.accept(), daemon)
                except OSError as error:  # out of descriptors, say: the clients that we have are still served
                    logger.warning("Cannot accept a connection: %s", error)
                    await anyio.sleep(0.1)


async def _serve(stream: SocketStream, daemon: Daemon) -> None:
    async with stream:
        with suppress(*DISCONNECTS, anyio.IncompleteRead):
            if is_owner(raw := stream.extra(SocketAttribute.raw_socket)):
                await _attend(FdStream(raw), daemon)


async def _attend(stream: FdStream, daemon: Daemon) -> None:
    reader = BufferedByteReceiveStream(stream)
    if (first := await reader.receive_exactly(1)) == GREETING[:1]:
        length = int((await reader.receive_until(b"\n", 32)).removeprefix(GREETING[1:]))
        endpoint, version, *variables = os.fsdecode(await reader.receive_exactly(min(length, MAX_FRAME))).split("\0")
        outdated = _numbers(version) > _numbers(__version__)
        # A client that gives its version can start the next daemon.
        if (outdated or (version and installation.change())) and not daemon.busy():
            daemon.hand_over(f"a client of version {version} has come" if outdated else "the install has changed")
        if daemon.stopping.is_set():
            await stream.send(b"retiring\n")
            return
        await stream.send(f"busy {__version__}\n".encode() if outdated else b"ok\n")
        env = {name: value for name, _, value in (variable.partition("=") for variable in variables)}
        already_read, goodbye = reader.buffer, GOODBYE
    else:  # a program that came straight to the socket
        endpoint, env = "lines" if first == b"{" else "lsp", dict(os.environ)
        already_read, goodbye = first + reader.buffer, b""
    connection = Connection(stream, Headers() if endpoint == "lsp" else Lines(), goodbye)
    client = Client(new_id("cli"), env, connection, daemon)
    daemon.clients.add(client)
    try:
        await connection.serve(_acp(client) if endpoint == "acp" else Router(client).receive, already_read)
    finally:
        daemon.clients.remove(client)
        for end in client.subscriptions.values():
            end()


def _acp(client: Client) -> Endpoint:
    try:
        from agentls.server.acp.server import AcpServer
    except AgentlsError as error:  # the install has changed, which each request is then told
        client.connection.default_code = -32603  # our usual one would have the editor ask its user to sign in
        return partial(_refuse, error)
    return AcpServer(client).receive


async def _refuse(error: AgentlsError, message: Message) -> None:
    raise error


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]

"""A network namespace with nothing but a loopback, and sockets into it. `platform/gateway.py` is the other half."""

import logging
import math
import os
import socket
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial

import anyio
from anyio.abc import SocketStream, TaskGroup

from agentls import installation
from agentls.errors import explain
from agentls.platform import gateway, namespaces, supervisor
from agentls.process.processes import Processes, Program

logger = logging.getLogger(__name__)

IDLE_SECONDS = 300
"""How long it is kept while no command runs in it."""
MAX_CONNECTIONS = 256
"""For each listener."""
_START_TIMEOUT = 10
_OPTIONS = ("--unshare-user-try", "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/")

Handler = Callable[[SocketStream], Awaitable[None]]
Close = Callable[[], Awaitable[None]]


class Loopback:
    def __init__(self) -> None:
        self.namespaces: tuple[str, ...] = ()
        self.problem: str | None = None
        """Why it did not start."""
        self.settled, self.ended = anyio.Event(), anyio.Event()
        self.tasks: TaskGroup
        self._scope = anyio.CancelScope()
        self._link: socket.socket
        self._users = 0

    @property
    def is_over(self) -> bool:
        return self._scope.cancel_called or self.ended.is_set()

    async def live(self, bubblewrap: str, processes: Processes) -> None:
        program, problem = Program(), "it was stopped"
        try:
            argv = [bubblewrap, *_OPTIONS, "--", *installation.bare_python(gateway.__file__)]
            with self._scope:
                async with AsyncExitStack() as stack:
                    self._link, far_link = map(stack.enter_context, namespaces.channel_pair())
                    spawning = processes.spawn(argv, cwd="/", env=supervisor.python_env(), stdin=far_link.fileno())
                    await stack.enter_async_context(program.running(spawning))
                    far_link.close()
                    with anyio.fail_after(_START_TIMEOUT):
                        held = await self._request(gateway.NAMESPACES)
                    for descriptor in held:
                        stack.callback(os.close, descriptor)
                    self.namespaces = namespaces.to_join(held)
                    async with anyio.create_task_group() as self.tasks:
                        self.settled.set()
                        try:
                            await anyio.sleep_forever()
                        finally:
                            self._scope.cancel()
        except Exception as error:
            problem = explain(error)
        finally:
            self.problem = None if self.settled.is_set() else program.last_words() or problem
            self.settled.set()
            self.ended.set()

    async def close(self) -> None:
        self._scope.cancel()
        await self.ended.wait()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._users += 1
        self._scope.deadline = math.inf
        try:
            yield
        finally:
            self._users -= 1
            if not self._users:
                self._scope.deadline = anyio.current_time() + IDLE_SECONDS

    async def ports(self) -> set[int]:
        """Those on which something listens inside."""
        with suppress(OSError), await self._socket(gateway.DIAGNOSTICS) as diagnostics:
            return namespaces.listening_ports(diagnostics)
        return set()

    async def connect(self, port: int, *addresses: str) -> SocketStream | None:
        """To a server inside, if one listens at any of the addresses."""
        for address in addresses:
            with suppress(OSError), await self._socket(_kind(address)) as inside:
                inside.setblocking(False)
                inside.connect_ex((address, port))
                await anyio.wait_writable(inside)
                if not inside.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    return await SocketStream.from_socket(socket.socket(fileno=inside.detach()))
        return None

    async def listen(self, address: str, port: int, handle: Handler, *, outside: bool = False) -> tuple[int, Close]:
        """Returns the port, and what ends the listening with all its connections. Raises OSError if it is taken."""
        with gateway.new_socket(_kind(address)) if outside else await self._socket(_kind(address)) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((address, port))
            channel, far_channel = namespaces.channel_pair()
            try:
                with far_channel:
                    await namespaces.send(self._link, gateway.LISTEN, far_channel, listener)
                await namespaces.receive(channel)
                if self.is_over:
                    raise ConnectionResetError(0, "the sandbox's network has ended")
            except BaseException:
                channel.close()
                raise
            self.tasks.start_soon(_accept, channel, handle, done := anyio.Event())
            return listener.getsockname()[1], partial(_stop_listening, channel, done)

    async def _socket(self, kind: bytes) -> socket.socket:
        if not (descriptors := await self._request(kind)):
            raise ConnectionResetError(0, "the daemon has too many open files")
        return socket.socket(fileno=descriptors[0])

    async def _request(self, request: bytes) -> list[int]:
        channel, far_channel = namespaces.channel_pair()
        with channel:
            with far_channel:
                await namespaces.send(self._link, request, far_channel)
            return await namespaces.receive(channel)


def ports_outside() -> set[int]:
    """Those on which something listens on the user's machine."""
    with suppress(OSError), gateway.new_socket(gateway.DIAGNOSTICS) as diagnostics:
        return namespaces.listening_ports(diagnostics)
    return set()


def _kind(address: str) -> bytes:
    return gateway.IPV6 if ":" in address else gateway.IPV4


async def _accept(channel: socket.socket, handle: Handler, done: anyio.Event) -> None:
    served: set[socket.socket] = set()

    async def serve(connection: socket.socket) -> None:
        try:
            try:
                stream = await SocketStream.from_socket(connection)
            except ValueError:  # it was reset already
                return connection.close()
            async with stream:
                await handle(stream)
        except Exception:
            logger.exception("A connection of the sandbox failed")
        finally:
            served.discard(connection)

    try:
        async with anyio.create_task_group() as tasks:
            with suppress(OSError):
                while True:
                    for descriptor in await namespaces.receive(channel):
                        if len(served) < MAX_CONNECTIONS:
                            served.add(connection := socket.socket(fileno=descriptor))
                            tasks.start_soon(serve, connection)
                        else:
                            os.close(descriptor)
            tasks.cancel_scope.cancel()
    finally:
        channel.close()
        done.set()


async def _stop_listening(channel: socket.socket, done: anyio.Event) -> None:
    with suppress(OSError):
        channel.shutdown(socket.SHUT_WR)  # the gateway frees the port, and then closes its end
    with anyio.move_on_after(2, shield=True):
        await done.wait()

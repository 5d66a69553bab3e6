"""The life cycle: migrate, recover, listen, and exit when idle. The caller holds the lock."""

import logging
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from agentls.app.services import open_sessions
from agentls.config.settings import Settings
from agentls.errors import root_cause
from agentls.platform.children import STOP_SIGNALS
from agentls.server import listener
from agentls.server.client import Client
from agentls.server.client_tools import ClientTools
from agentls.server.dispatch import load_handlers
from agentls.sessions.manager import Sessions
from agentls.sessions.settlement import recover
from agentls.store.store import Store
from agentls_protocol import __version__
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError

logger = logging.getLogger(__name__)

TICK_SECONDS = 1
LOG_BYTES = 2 * 2**20
LOG_FILES = 3


def run(locations: Locations, on_ready: Callable[[], None]) -> None:
    """Serves as the whole process: with the log file, and until a signal."""
    os.makedirs(os.path.dirname(locations.log), 0o700, exist_ok=True)
    os.close(os.open(locations.log, os.O_WRONLY | os.O_CREAT, 0o600))
    handler = RotatingFileHandler(locations.log, maxBytes=LOG_BYTES, backupCount=LOG_FILES - 1, encoding="utf-8")
    # Libraries stay at WARNING: below it they log URLs and message bodies.
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("agentls").setLevel(logging.INFO)

    async def main() -> None:
        with anyio.open_signal_receiver(*STOP_SIGNALS) as signals:
            async with anyio.create_task_group() as tasks:

                async def stop_on_signal(daemon: Daemon) -> None:
                    async for _ in signals:
                        daemon.stop()

                daemon = await tasks.start(serve, locations)
                tasks.start_soon(stop_on_signal, daemon)
                on_ready()
                await daemon.stopped.wait()
                tasks.cancel_scope.cancel()

    try:
        anyio.run(main)
    except BaseExceptionGroup as group:
        error = root_cause(group)
        logger.error("Cannot go on: %s", error, exc_info=None if isinstance(error, AgentlsError) else group)
        raise error from None


async def serve(
    locations: Locations,
    *,
    in_memory: bool = False,
    sleep: Callable[[float], Awaitable[None]] = anyio.sleep,
    task_status: TaskStatus["Daemon"] = anyio.TASK_STATUS_IGNORED,
) -> None:
    """Runs a daemon until it is stopped, idle or cancelled. `sleep` is the clock of the waits between retries."""
    load_handlers()
    os.makedirs(locations.data_dir, 0o700, exist_ok=True)
    store = Store(None if in_memory else Path(locations.database))
    client_tools = ClientTools()
    async with open_sessions(locations, store, client_tools.offer, sleep) as sessions:
        sessions.services.changes.recover()
        recover(sessions.services.publisher, store)
        daemon = Daemon(sessions, client_tools)
        await daemon.attend(task_status)
    store.db.close()
    daemon.stopped.set()


class Daemon:
    def __init__(self, sessions: Sessions, client_tools: ClientTools) -> None:
        self.sessions = sessions
        self.client_tools = client_tools
        self.clients: set[Client] = set()
        self.stopped = anyio.Event()
        self._locations = sessions.services.locations
        self._stop = anyio.Event()
        self._accepting = anyio.CancelScope()

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    def stop(self) -> None:
        self._stop.set()

    async def attend(self, task_status: TaskStatus["Daemon"]) -> None:
        async with anyio.create_task_group() as connections:
            await connections.start(self._listen, connections)
            logger.info("agentls %s is listening, as process %d", __version__, os.getpid())
            task_status.started(self)
            connections.start_soon(self._keep_house, connections)
            await self._stop.wait()
            logger.info("Stopping")
            self._accepting.cancel()
            with suppress(OSError):
                os.unlink(self._locations.socket)
            await self.sessions.close()
            with anyio.move_on_after(2):  # clients get to hear how their runs ended
                for client in list(self.clients):
                    await client.connection.flush()
            connections.cancel_scope.cancel()

    async def _listen(self, connections: TaskGroup, *, task_status: TaskStatus[None]) -> None:
        socket = await listener.bind(self._locations.socket)
        self._accepting.cancel()
        with anyio.CancelScope() as self._accepting:
            task_status.started()
            await listener.accept(socket, self, connections)

    async def _keep_house(self, connections: TaskGroup) -> None:
        # Without the lock file another daemon could be elected, and without the store what we write would be lost.
        owned = {path: _identity(path) for path in (self._locations.lock, self._locations.database)}
        active = time.monotonic()
        while not self.stopping:
            await anyio.sleep(TICK_SECONDS)
            self.sessions.tidy()
            self.sessions.services.changes.tidy()
            if self.clients or self.sessions.busy():
                active = time.monotonic()
            if gone := [path for path, identity in owned.items() if _identity(path) != identity]:
                logger.warning("%s was removed or replaced", gone[0])
                self.stop()
            elif time.monotonic() - active > self._idle_exit():
                self.stop()
            elif not (self.stopping or _identity(self._locations.socket)):
                logger.warning("The socket was removed; making a new one")
                with suppress(OSError, AgentlsError):
                    await connections.start(self._listen, connections)

    def _idle_exit(self) -> float:
        try:
            return self.sessions.services.config.load(None).idle_exit
        except AgentlsError:
            return Settings().idle_exit


def _identity(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None

"""The life cycle: migrate, recover, listen, and exit when idle. The lock is held throughout."""

import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from agentls.agent.patience import sleep_through_suspend
from agentls.app.garbage import collect_when_quiet
from agentls.app.handover import Handover
from agentls.config.loader import Config
from agentls.config.settings import Settings
from agentls.errors import logging_failure, root_cause
from agentls.extensions.cells.source import Cells
from agentls.extensions.mcp.source import offer_servers
from agentls.extensions.skills import offer_skills
from agentls.platform.children import STOP_SIGNALS
from agentls.providers.models import Models
from agentls.server import listener
from agentls.server.client import Daemon
from agentls.server.client_tools import ClientTools
from agentls.sessions.asks import Asks
from agentls.sessions.manager import Sessions
from agentls.sessions.notify import Notifier
from agentls.sessions.open_batches import take_back
from agentls.sessions.publisher import Publisher
from agentls.sessions.services import Services
from agentls.sessions.settlement import recover
from agentls.store.store import Store
from agentls.tools.base import Source
from agentls.workspace.sandboxes import tidy_folders
from agentls.workspace.workspace import Workspaces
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

    async def stop_on(signals: AsyncIterator[object], daemon: Daemon) -> None:
        async for _ in signals:
            daemon.stopping.set()

    async def main() -> None:
        with anyio.open_signal_receiver(*STOP_SIGNALS) as signals:
            async with anyio.create_task_group() as watching:
                async with anyio.create_task_group() as serving:
                    watching.start_soon(stop_on, signals, await serving.start(serve, locations))
                    on_ready()
                    watching.start_soon(collect_when_quiet)
                watching.cancel_scope.cancel()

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
    sleep: Callable[[float], Awaitable[None]] = sleep_through_suspend,
    task_status: TaskStatus[Daemon] = anyio.TASK_STATUS_IGNORED,
) -> None:
    """Runs a daemon until it is stopped, idle or cancelled. `sleep` is the clock of the waits between retries."""
    os.makedirs(locations.data_dir, 0o700, exist_ok=True)
    store = Store(None if in_memory else Path(locations.database))
    client_tools = ClientTools()
    async with _open_sessions(locations, store, client_tools.offer, sleep) as sessions:
        if any(Path(locations.data_dir, "worktrees").glob("*")) and not in_memory:
            from agentls.sessions import worktrees

            worktrees.recover(sessions.services)
        sessions.services.changes.journal.recover()
        await take_back(sessions.services)
        recover(sessions.services.publisher, store)
        sessions.services.tasks.start_soon(logging_failure, tidy_folders, locations, store)
        daemon = Daemon(sessions, client_tools)
        async with anyio.create_task_group() as connections:
            accepting = await connections.start(listener.accept, daemon, connections)
            logger.info("agentls %s is listening, as process %d", __version__, os.getpid())
            task_status.started(daemon)
            await _keep_house(daemon, connections, accepting)
            logger.info("Stopping")
            if not daemon.handing_over:  # Neovim takes a missing socket for the user's wish, and does not reconnect
                with suppress(OSError):
                    os.unlink(locations.socket)
            await sessions.close()
            with anyio.move_on_after(2):  # clients get to hear how their runs ended
                for client in list(daemon.clients):
                    await client.connection.flush()
            connections.cancel_scope.cancel()
    store.db.close()


@asynccontextmanager
async def _open_sessions(
    locations: Locations, store: Store, client_tools: Source, sleep: Callable[[float], Awaitable[None]]
) -> AsyncIterator[Sessions]:
    """Makes the daemon's parts and puts them together. When the block ends, so does all that they run."""
    async with anyio.create_task_group() as tasks:
        config, publisher = Config(locations), Publisher(store)
        workspaces, models = Workspaces(locations, config, store, tasks), Models(locations.secrets)
        services = Services(
            locations=locations,
            config=config,
            store=store,
            publisher=publisher,
            asks=Asks(store, publisher),
            notifier=Notifier(store, publisher, workspaces, tasks),
            models=models,
            files=workspaces.files,
            changes=workspaces.changes,
            workspaces=workspaces,
            sources=[Cells().offer, offer_skills, offer_servers, client_tools],
            tasks=tasks,
            sleep=sleep,
        )
        sessions = Sessions(services)
        tasks.start_soon(publisher.keep_checkpoints)
        try:
            yield sessions
        finally:
            with anyio.CancelScope(shield=True):
                await sessions.close()
                await sessions.close_resources()
                await workspaces.close()
                await models.close()
            tasks.cancel_scope.cancel()


async def _keep_house(daemon: Daemon, connections: TaskGroup, accepting: anyio.CancelScope) -> None:
    """Returns when it is time to stop, and no more connections are accepted."""
    sessions, locations = daemon.sessions, daemon.sessions.services.locations
    store = sessions.services.store
    # Without the lock file another daemon could be elected, and without the store what we write would be lost.
    owned = {path: _identity(path) for path in (locations.lock, locations.database)}
    active, handover = time.monotonic(), Handover(daemon)
    while True:
        with anyio.move_on_after(TICK_SECONDS):
            await daemon.stopping.wait()
            return accepting.cancel()
        await logging_failure(_tidy, sessions)
        if daemon.clients or sessions.busy():
            active = time.monotonic()
        if gone := [path for path, identity in owned.items() if _identity(path) != identity]:
            logger.warning("%s was removed or replaced", gone[0])
            daemon.stopping.set()
        elif time.monotonic() - active > _idle_exit(sessions.services.config):
            daemon.stopping.set()
        elif handover.is_due():
            daemon.hand_over("the install has changed")
        elif not _identity(locations.socket):
            logger.warning("The socket was removed; making a new one")
            accepting.cancel()
            with suppress(OSError, AgentlsError):
                accepting = await connections.start(listener.accept, daemon, connections)
        else:
            await logging_failure(store.db.rest)
            if store.sweeper.is_due():
                connections.start_soon(logging_failure, store.sweeper.run)


async def _tidy(sessions: Sessions) -> None:
    sessions.tidy()
    sessions.services.changes.journal.tidy()


def _idle_exit(config: Config) -> float:
    with suppress(AgentlsError):
        return config.load(None).idle_exit
    return Settings().idle_exit


def _identity(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_ino
    return None

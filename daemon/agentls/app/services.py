"""The one place where the daemon's parts are made and put together."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio

from agentls.config.loader import Config
from agentls.extensions.cells.source import Cells
from agentls.extensions.mcp.source import offer_servers
from agentls.extensions.skills import offer_skills
from agentls.process.processes import Processes
from agentls.providers.models import Models
from agentls.sessions.asks import Asks
from agentls.sessions.manager import Sessions
from agentls.sessions.publisher import Publisher
from agentls.sessions.services import Services
from agentls.store.store import Store
from agentls.tools.base import Source
from agentls.workspace.files.files import Files
from agentls.workspace.review.tracker import Changes
from agentls.workspace.workspace import Workspaces
from agentls_protocol._locations import Locations


@asynccontextmanager
async def open_sessions(
    locations: Locations, store: Store, client_tools: Source, sleep: Callable[[float], Awaitable[None]]
) -> AsyncIterator[Sessions]:
    """When the block ends, so does all that they run."""
    async with anyio.create_task_group() as tasks:
        config, publisher = Config(locations), Publisher(store)
        files, processes, models = Files(), Processes(), Models()
        changes = Changes(store.db, store.blobs, files, locations)
        workspaces = Workspaces(locations, config, store, files, changes, processes, tasks)
        services = Services(
            locations=locations,
            config=config,
            store=store,
            publisher=publisher,
            asks=Asks(store, publisher),
            models=models,
            files=files,
            changes=changes,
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
                await processes.close()
                await models.close()
            tasks.cancel_scope.cancel()

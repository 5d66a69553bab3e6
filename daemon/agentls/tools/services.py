"""The daemon's long-lived parts, as tools and the engine reach them."""

from collections.abc import Mapping

from anyio.abc import TaskGroup

from agentls.config.loader import Config
from agentls.config.settings import Settings
from agentls.extensions.cells import Kernels
from agentls.extensions.mcp import Mcp
from agentls.extensions.skills import Skills
from agentls.process.processes import Processes
from agentls.providers.catalogue import key_variables
from agentls.providers.models import Models
from agentls.store.store import Store
from agentls.tools.base import Source
from agentls.tools.job import Jobs
from agentls.workspace.files.files import Files
from agentls.workspace.review import Changes
from agentls_protocol._locations import Locations


class Services:
    def __init__(self, locations: Locations, store: Store, tasks: TaskGroup) -> None:
        self.locations = locations
        self.store = store
        self.tasks = tasks
        """The daemon's own task group, for work that outlives a call."""
        self.config = Config(locations)
        self.models = Models()
        self.files = Files()
        self.changes = Changes(store.db, store.blobs, self.files, locations)
        self.processes = Processes()
        self.jobs = Jobs()
        self.mcp = Mcp()
        self.kernels = Kernels()
        self.sources: list[Source] = [self.jobs, self.kernels, Skills(), self.mcp]

    def command_env(self, settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
        """A client's environment as programs get it: without the providers' keys."""
        keys = key_variables(settings).difference(settings.pass_env)
        return {name: value for name, value in env.items() if name not in keys}

    async def release(self, session_id: str) -> None:
        for source in self.sources:
            await source.release(session_id)

    async def close(self) -> None:
        for source in self.sources:
            await source.close()
        await self.processes.close()
        await self.models.close()
        self.changes.close()

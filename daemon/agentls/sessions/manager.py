"""The runtimes of the sessions in memory: finding one, holding it still, and letting go of it."""

import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress

import anyio
from anyio import amap  # anyio would load it on first use, and a daemon must be able to stop when its install is gone

from agentls.sessions.host import work
from agentls.sessions.runtime import Runtime
from agentls.sessions.services import Services
from agentls.sessions.settlement import settle_jobs
from agentls.sessions.states import State, Trigger
from agentls.tools.background_jobs import Job, Jobs
from agentls.workspace.workspace import folder_of
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import ChangesUpdated

MAX_WARM_HISTORIES = 4
WARM_SECONDS = 300
"""The last few sessions to go idle keep their encoded history this long, for the prompt that usually follows."""
MAX_IDLE = 200
IDLE_SECONDS = 30
"""Past either of these, an idle session that holds nothing of its own leaves memory."""


class Sessions:
    def __init__(self, services: Services) -> None:
        self.services = services
        self._store = services.store
        self._roots: dict[str, Runtime] = {}
        self._closed = False
        services.changes.on_change = self._announce_changes
        services.files.on_lost = self._tell_model

    def get(self, session_id: str) -> Runtime:
        """Do not keep it across an await, unless it is running or you hold one of its locks."""
        if not (runtime := self._roots.get(session_id)):
            if parent_id := self._store.session(session_id).parent_id:
                runtime = self.get(parent_id).child(session_id)
            else:
                runtime = self._roots[session_id] = Runtime(session_id, self.services, work)
                if self._closed:
                    runtime.interrupt(Trigger.CLOSE)
        runtime.last_used = time.monotonic()
        return runtime

    @property
    def running(self) -> int:
        return sum(runtime.run is not None for runtime in self._all())

    def busy(self) -> bool:
        return self.services.notifier.busy or any(runtime.busy for runtime in self._all())

    def jobs(self, session_id: str | None = None) -> list[Job]:
        """Of a session and its children, or of all."""
        family = self._all() if session_id is None else self.get(session_id).family()
        tables = (table for runtime in family for table in runtime.resources if isinstance(table, Jobs))
        return list(dict.fromkeys(job for table in tables for job in table.by_id.values()))

    @asynccontextmanager
    async def admitting(self, session_id: str) -> AsyncIterator[Runtime]:
        """Gives the session to take input, once no rewind, move or delete has it."""
        runtime = self.get(session_id)
        async with runtime.input_lock:
            self._store.session(session_id)  # it may have been deleted meanwhile
            yield runtime

    @asynccontextmanager
    async def reviewing(self, session_id: str) -> AsyncIterator[Runtime]:
        """Gives the root, whose review it is, to one keep, revert, rewind or delete at a time."""
        root = self.get(session_id).root
        async with root.review_lock:
            self._store.session(session_id)  # it may have been deleted meanwhile
            yield root

    @asynccontextmanager
    async def stopped(self, session_id: str) -> AsyncIterator[Runtime]:
        """Interrupts a session and its children, and holds input back, so that its history can be changed.

        The block is not left half done if its client goes away.
        """
        async with self.admitting(session_id) as runtime:
            with anyio.CancelScope(shield=True):
                await runtime.stop()
                async with self.reviewing(session_id):
                    for each in runtime.family():
                        each.settle()
                    try:
                        yield runtime
                    finally:
                        for each in runtime.family():
                            each.forget_history()

    def drop(self, runtime: Runtime) -> None:
        runtime.interrupt(Trigger.CLOSE)
        del (runtime.parent.children if runtime.parent else self._roots)[runtime.id]

    def tidy(self) -> None:
        """Called now and then."""
        now = time.monotonic()
        idle = sorted((each for each in self._all() if not each.run), key=lambda each: -each.last_used)
        for place, runtime in enumerate([each for each in idle if each.history]):
            if place >= MAX_WARM_HISTORIES or now - runtime.last_used > WARM_SECONDS:
                runtime.forget_history()
        for place, runtime in enumerate(idle):
            if runtime.state is State.UNSETTLED:
                with suppress(AgentlsError):  # the store still takes no writes
                    runtime.settle()
            elif (place >= MAX_IDLE or now - runtime.last_used > IDLE_SECONDS) and not runtime.is_needed:
                self.drop(runtime)
        with suppress(AgentlsError):
            at_work = {folder_of(self._store.session(runtime.id)) for runtime in self._all() if runtime.busy}
            self.services.workspaces.tidy(at_work)

    async def close(self) -> None:
        self._closed = True
        for run in [run for root in self._roots.values() for run in root.interrupt(Trigger.CLOSE)]:
            await run.over.wait()

    async def close_resources(self) -> None:
        with suppress(AgentlsError):  # the next daemon does it, if the store takes no writes
            settle_jobs(self.services.publisher, self._store)
        await amap(lambda runtime: runtime.resources.close(), self._all())

    def _all(self) -> Iterator[Runtime]:
        return (runtime for root in list(self._roots.values()) for runtime in root.family())

    def _tell_model(self, session_id: str, text: str) -> None:
        if self._store.exists(session_id):
            self.get(session_id).tell_model(text)

    def _announce_changes(self, root_id: str, paths: Sequence[str]) -> None:
        if self._store.exists(root_id):
            self.services.publisher.log(root_id, ChangesUpdated(paths=list(paths)))

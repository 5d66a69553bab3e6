"""The engine: which sessions are running, and how runs start, stop and are waited for."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

import anyio

from agentls.agent.loop import Run
from agentls.agent.prompt.history import History
from agentls.agent.turn import Turn
from agentls.config.agents import find_agent
from agentls.config.settings import AgentSettings, Rules, Settings
from agentls.errors import INTERRUPTED, logging_failure
from agentls.permissions.policy import Policy
from agentls.providers.catalogue import Model
from agentls.sessions.asks import Asks
from agentls.sessions.publisher import Publisher
from agentls.sessions.sender import Sender
from agentls.sessions.settlement import settle_run
from agentls.sessions.waiting import TurnWatch
from agentls.store.ids import new_id
from agentls.store.store import InputState
from agentls.tools.services import Services
from agentls.workspace.files.paths import as_path
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import ChangesUpdated, NoteAdded, Notice, RunStarted
from agentls_protocol.messages import UserMessage
from agentls_protocol.sessions import RunResult, Session

WARM_HISTORIES = 4
WARM_SECONDS = 300
"""The last few sessions to go idle keep their encoded history this long, for the prompt that usually follows."""


class Engine:
    def __init__(self, services: Services, sleep: Callable[[float], Awaitable[None]]) -> None:
        self.services = services
        self.store = services.store
        self.sleep = sleep
        self.publisher = Publisher(self.store)
        self.asks = Asks(self.store, self.publisher)
        self._runs: dict[str, Run] = {}
        self._histories: dict[str, History] = {}
        self._idle_since: dict[str, float] = {}
        self._notices: dict[str, set[str]] = {}
        self._unsettled: dict[str, Run] = {}
        self._held: dict[str, anyio.Event] = {}
        self._slots: WeakValueDictionary[str, anyio.Semaphore] = WeakValueDictionary()
        self._closing = False
        services.changes.on_change(self._announce_changes)
        services.files.on_lost(self.tell_model)

    @property
    def running(self) -> int:
        return len(self._runs)

    def busy(self) -> bool:
        return bool(self._runs) or any(source.busy() for source in self.services.sources)

    def wake(self, session_id: str, sender: Sender, input_id: str | None = None, turn: Turn | None = None) -> Run:
        """Makes sure that the session is running."""
        self.services.models.remember(sender.env)
        if run := self._runs.get(session_id):
            run.sender, run.advanced = sender, True
        else:
            run = self._start(session_id, sender, turn or Turn())
        if input_id:
            run.wanted.add(input_id)
        return run

    def sender_of(self, session_id: str) -> Sender | None:
        return run.sender if (run := self._runs.get(session_id)) else None

    async def resume(self, session_id: str, sender: Sender) -> RunResult:
        """Joins the run, or starts one if input waits or the last turn is unfinished."""
        while held := self._held.get(session_id):  # a rewind may be taking that turn away
            await held.wait()
        self.store.session(session_id)
        self._settle_late(session_id)
        if session_id in self._runs or self.store.inbox(session_id):
            return await self.result_of(self.wake(session_id, sender))
        if not (turn := self._unfinished_turn(session_id)):
            return self.store.last_run(session_id)
        self.tell_model(session_id, "Your work was cut short. Go on with it, checking first what has taken effect.")
        return await self.result_of(self.wake(session_id, sender, turn=turn))

    def family(self, session_id: str) -> list[str]:
        """The session and all below it."""
        return [session_id, *self.store.descendants(session_id)]

    def interrupt_tree(self, session_id: str) -> None:
        for run in self._runs_below(session_id):
            run.interrupt()

    async def interrupt(self, session_id: str) -> None:
        self.store.session(session_id)
        await _stop(self._runs_below(session_id))

    @asynccontextmanager
    async def stopped(self, session_id: str) -> AsyncIterator[None]:
        """Interrupts a session and its children, and holds new runs back, so that its history can be changed.

        One block at a time has a session, and it is not left half done if its client goes away.
        """
        while holds := [self._held[key] for key in self.family(session_id) if key in self._held]:
            await holds[0].wait()
        self.store.session(session_id)
        family, released = self.family(session_id), anyio.Event()
        self._held.update(dict.fromkeys(family, released))
        try:
            with anyio.CancelScope(shield=True):
                while runs := [run for run in self._runs_below(session_id) if run.held is not released]:
                    await _stop(runs)
                for key in family:
                    self._settle_late(key)
                yield
        finally:
            for key in family:
                del self._held[key]
                self._forget(key)
            released.set()

    async def result_of(self, run: Run) -> RunResult:
        await run.over.wait()
        assert run.result
        return run.result

    async def wait(self, session_id: str, input_id: str | None = None) -> RunResult:
        while run := self._runs.get(session_id):
            if input_id is None:
                await run.over.wait()
            elif self._has_a_turn_to_come(run, input_id):
                await TurnWatch(self.publisher, session_id).wait(run.over)
            else:
                break
        if input_id is not None:
            state = self.input(session_id, input_id)
            if state.status == "withdrawn":
                raise AgentlsError("input.withdrawn", "That input was withdrawn, so it has no turn.")
            if state.turn:
                return RunResult.model_validate(dict(state.turn))
        self.store.session(session_id)  # it may have been deleted meanwhile
        run = self._unsettled.get(session_id)
        return await self.result_of(run) if run else self.store.last_run(session_id)

    def input(self, session_id: str, input_id: str) -> InputState:
        self.store.session(session_id)
        if not (state := self.store.input(session_id, input_id)):
            raise AgentlsError("input.not-found", f"The session has no input {input_id[:80]!r}.")
        return state

    def tell_model(self, session_id: str, text: str) -> None:
        """Puts a note before the model's next request, without causing one."""
        if self.store.exists(session_id):
            self.publisher.log(session_id, NoteAdded(id=new_id("note"), text=text))

    def notice(self, session_id: str, message: str) -> None:
        """Tells the user, unless they were told lately."""
        told = self._notices.setdefault(session_id, set())
        if message not in told:
            told.add(message)
            self.publisher.log(session_id, Notice(message=message))

    def lineage(self, session: Session) -> list[Session]:
        """The session, its parent, and so on up to the root."""
        return [session, *self.lineage(self.store.session(session.parent_id))] if session.parent_id else [session]

    def policy(
        self, session: Session, *, settings: Settings | None = None, agent: AgentSettings | None = None
    ) -> Policy:
        workspace, lineage = as_path(session.workspace), self.lineage(session)
        settings = settings or self.services.config.load(workspace)
        agent = agent or find_agent(settings, session.agent)
        granted = self.store.saved_rules(session.workspace)
        granted += [rule for each in lineage if (run := self._runs.get(each.id)) for rule in run.turn.allow]
        return Policy(
            workspace=workspace,
            locations=self.services.locations,
            mode=lineage[-1].mode,
            rules=[settings.permissions, agent.permissions, Rules.model_construct(allow=granted)],
            read_only=bool(agent.read_only),
            parent=self.policy(lineage[1], settings=settings) if session.parent_id else None,
        )

    def history(self, session_id: str, model: Model) -> History:
        history = self._histories.get(session_id)
        if not history or history.model != model:
            history = self._histories[session_id] = History(self.store, session_id, model)
        return history

    def request_slots(self, root_id: str, settings: Settings) -> anyio.Semaphore:
        return self._slots.setdefault(root_id, anyio.Semaphore(settings.limits.parallel_requests, fast_acquire=True))

    def start_soon(self, function: Callable[..., Awaitable[None]], *args: Any) -> None:
        """Starts work that belongs to the daemon. Its failure is logged, and harms nothing else."""
        self.services.tasks.start_soon(logging_failure, function, *args)

    def tidy(self) -> None:
        """Called now and then."""
        for session_id, since in list(self._idle_since.items()):
            if time.monotonic() - since > WARM_SECONDS:
                self._forget(session_id)
        for session_id in list(self._unsettled):
            try:
                self._settle_late(session_id)
            except AgentlsError:
                break  # the store still takes no writes

    async def close(self) -> None:
        self._closing = True
        while runs := list(self._runs.values()):
            await _stop(runs)

    def _runs_below(self, session_id: str) -> list[Run]:
        return [self._runs[key] for key in self.family(session_id) if key in self._runs]

    def _start(self, session_id: str, sender: Sender, turn: Turn) -> Run:
        if self._closing:
            raise AgentlsError("daemon.stopping", "The daemon is shutting down. The input is kept; resume afterwards.")
        self._settle_late(session_id)
        self.publisher.log(session_id, RunStarted())
        run = self._runs[session_id] = Run(self, session_id, sender, turn, self._held.get(session_id))
        self._idle_since.pop(session_id, None)
        self.start_soon(self._see_through, run)
        return run

    async def _see_through(self, run: Run) -> None:
        session_id = run.session_id
        try:
            run.result = await run.work()
        finally:
            run.result = run.result or run.turn.result("interrupted", INTERRUPTED)
            del self._runs[session_id]
            self._unsettled[session_id] = run
            self._idle_since[session_id] = time.monotonic()
            for oldest in list(self._idle_since)[:-WARM_HISTORIES]:
                self._forget(oldest)
            run.over.set()  # its waiters go on only after what follows, which does not await
            self._settle_late(session_id)
        wanted = run.wanted.intersection(item.id for item in self.store.inbox(session_id))
        if wanted and run.advanced and not self._closing:
            self._start(session_id, run.sender, Turn()).wanted = wanted

    def _settle_late(self, session_id: str) -> None:
        """Logs the end of a run. While the store takes no writes, the run stays in `_unsettled`."""
        if (run := self._unsettled.get(session_id)) and run.result:
            if self.store.exists(session_id):  # else it was deleted while the run was held back
                resumed = [item.id for item in run.turn.inputs]
                settle_run(self.publisher, self.store, session_id, run.result, resumed)
            del self._unsettled[session_id]

    def _has_a_turn_to_come(self, run: Run, input_id: str) -> bool:
        """A resumed turn counts, though it has ended once before."""
        state = self.input(run.session_id, input_id)
        return any(item.id == input_id for item in run.turn.inputs) or not (state.turn or state.status == "withdrawn")

    def _unfinished_turn(self, session_id: str) -> Turn | None:
        prompt_id = self.store.messages.last_prompt_id(session_id, synthetic=True)
        state = self.store.input(session_id, prompt_id) if prompt_id else None
        if state and state.turn:
            states = [self.input(session_id, input_id) for input_id in state.turn.input_ids]
            inputs = [each.input for each in states if each.status == "promoted" and each.input.kind == "prompt"]
            return None if state.turn.outcome == "completed" else Turn(inputs, resumed=True)
        # A fork has the messages but not the inputs.
        last = self.store.messages.last_spoken(session_id)
        return Turn(resumed=True) if last and (isinstance(last, UserMessage) or last.finish != "stop") else None

    def _forget(self, session_id: str) -> None:
        for kept in (self._histories, self._idle_since, self._notices):
            kept.pop(session_id, None)

    def _announce_changes(self, root_id: str, paths: Sequence[Any]) -> None:
        self.publisher.log(root_id, ChangesUpdated(paths=[str(path) for path in paths]))


async def _stop(runs: list[Run]) -> None:
    for run in runs:
        run.interrupt()
    for run in runs:
        await run.over.wait()

"""One live session. It alone starts and stops the session's runs, by the table in `states.py`."""

import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import anyio

from agentls.agent.bounds import Bounds
from agentls.agent.prompt.history import History
from agentls.agent.turn import Turn
from agentls.errors import INTERRUPTED, MAX_MESSAGE, describe, logging_failure
from agentls.extensions.mcp.deferral import Deferred
from agentls.process.output import excerpt
from agentls.sessions.inbox import Sender
from agentls.sessions.services import Services
from agentls.sessions.settlement import settle_run
from agentls.sessions.states import AT_WORK, State, Trigger, after
from agentls.store.ids import new_id
from agentls.store.store import InputState
from agentls.workspace.resources import Resources
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import (
    EventData,
    InputAdmitted,
    InputHeld,
    InputWithdrawn,
    NoteAdded,
    Notice,
    RunStarted,
    TurnEnded,
)
from agentls_protocol.sessions import Input, PendingRetry, ResumeParams, RunResult

MAX_REPORT_WAIT = 2


@dataclass(eq=False)
class Run:
    """One stretch of work: turn after turn, until no input waits or something stops it."""

    sender: Sender
    """The present turn's."""
    turn: Turn
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    over: anyio.Event = field(default_factory=anyio.Event)
    result: RunResult | None = None
    owed: set[str] = field(default_factory=set)
    """Inputs that were sent to be run. If this run stops short of them, they get another."""
    progressed: bool = False
    """It took input, or more has come since it began. If not, another run would fail just as this one did."""
    retry: PendingRetry | None = None
    waiting: anyio.CancelScope | None = None
    """Of the wait for that retry."""
    just_admitted: bool = False
    """A prompt's admission started it, and has read the settings. True until the first step is prepared."""

    async def outcome(self) -> RunResult:
        await self.over.wait()
        assert self.result
        return self.result


Work = Callable[["Runtime", Run], Awaitable[RunResult]]


class Runtime:
    def __init__(self, session_id: str, services: Services, work: Work, parent: "Runtime | None" = None) -> None:
        self.id = session_id
        self.services = services
        self.parent = parent
        self.children: dict[str, Runtime] = {}
        self.state: State = State.CLOSED if parent and parent.state is State.CLOSED else State.STOPPED
        self.run: Run | None = None
        self.resources = Resources(services.tasks)
        """Its jobs, its kernels, and the servers that a client gave it."""
        self.senders: dict[str, Sender] = {}
        """Of the clients' inputs that wait, by id."""
        self.on_a_task = False
        """It is a child whose work has yet to come back to its parent, though its run may be over."""
        self.unreported: dict[anyio.Event, list[Runtime]] = {}
        """Its teams of background children, each under the event that is set once it has reported."""
        self.history: History | None = None
        """Kept encoded for the next step, or the next prompt."""
        self.deferred: Deferred | None = None
        self.last_used = time.monotonic()
        # The family shares these three.
        self.input_lock: anyio.Lock = parent.input_lock if parent else anyio.Lock(fast_acquire=True)
        """Input waits here while a rewind, a move or a delete has the session."""
        self.review_lock: anyio.Lock = parent.review_lock if parent else anyio.Lock()
        self.request_slots: dict[int, anyio.Semaphore] = parent.request_slots if parent else {}
        self._work = work
        self._store = services.store
        self._last_run: Run | None = None
        self._next_turn = Turn()
        """With what the last run left of its budget and its bounds."""
        self._noticed: set[str] = set()
        self._changed = anyio.Event()

    def child(self, session_id: str) -> "Runtime":
        if session_id not in self.children:
            self.children[session_id] = Runtime(session_id, self.services, self._work, self)
        return self.children[session_id]

    def family(self) -> Iterator["Runtime"]:
        """This one, and those below it that are in memory."""
        yield self
        for child in list(self.children.values()):
            yield from child.family()

    def lineage(self) -> list["Runtime"]:
        """This one, its parent, and so on up to the root."""
        return [self, *self.parent.lineage()] if self.parent else [self]

    @property
    def root(self) -> "Runtime":  # not stored: a cycle would keep it in memory until a full collection
        return self.lineage()[-1]

    @property
    def busy(self) -> bool:
        return self.run is not None or self.on_a_task or any(resource.busy for resource in self.resources)

    @property
    def bounds(self) -> Bounds:
        """Between runs they still hold, for the jobs and the reports of the last one."""
        return (self.run.turn if self.run else self._next_turn).bounds

    @property
    def turn_id(self) -> str:
        """The root's prompt under which its changes are reviewed and undone."""
        return (self.run and self.run.turn.delegated_in) or self._store.messages.last_prompt_id(self.root.id) or ""

    @property
    def is_needed(self) -> bool:
        """Whether it holds anything that the store does not."""
        return bool(
            self.run
            or self.state is State.UNSETTLED
            or self.history
            or self.children
            or self.senders
            or self.on_a_task
            or self.input_lock.locked()
            or self.review_lock.locked()
            or any(resource.alive for resource in self.resources)
        )

    # What wakes it

    def wake(
        self,
        trigger: Trigger,
        sender: Sender,
        input_id: str | None = None,
        turn: Turn | None = None,
        *,
        admission: Sequence[EventData] = (),
    ) -> None:
        """For a client's or a parent's input. `turn` is one to go on with.

        A prompt that is not in the inbox yet brings its `admission`, which shares the commit that starts a run.
        """
        if admission and self.state not in (State.IDLE, State.STOPPED):
            self.log(*admission)
            admission = ()
        if self.state is State.CLOSED:
            raise AgentlsError("daemon.stopping", "The daemon is shutting down. The input is kept; resume afterwards.")
        self.settle()
        self.services.models.keys.remember(sender.env)
        if self.run:
            self.run.progressed = True
        if trigger is Trigger.COMPACT and not self.run and _from_users(self._store.inbox(self.id)):
            self._fire(Trigger.INTERRUPT)  # prompts that were left to wait must not start by this
        self._fire(trigger, sender, turn, admission)
        if input_id and self.run:
            self.run.owed.add(input_id)

    def resume(self, sender: Sender, params: ResumeParams) -> Run | None:
        """The run in progress, or a new one if input waits or the last turn is unfinished."""
        self.settle()
        turn = None if self.run or _from_users(self._store.inbox(self.id)) else self._unfinished_turn()
        if not self.run:
            self._release_held(everything=not turn)
        waiting = [item for item in self._store.inbox(self.id) if not item.held]
        if turn:
            self.tell_model("Your work was cut short. Go on with it, checking first what has taken effect.")
        if not self.run:  # the user asks for this work, and takes over what others have left behind
            self._next_turn = Turn(bounds=self._last_rules())
            self.senders |= {key: sender for key, old in self.senders.items() if not old.is_connected()}
        if self.run or waiting or turn:
            self.wake(Trigger.INPUT, sender, turn=turn)
        if self.run and (params.allow or params.deny or params.limits):
            turn = self.run.turn
            turn.bounds, turn.keeps_bounds = turn.bounds_with(waiting), True
            turn.bounds.tighten(params.deny, params.limits, anyio.current_time())
            turn.granted += params.allow
            self.heed_deadline()
        return self.run

    def report(self, message_id: str, sender: Sender, text: str, wake: bool) -> None:
        """Tells the model that work which this message started has ended. A run in progress keeps its sender."""
        if not self._store.messages.exists(self.id, message_id):  # rewound or deleted
            return
        # Prompts that were left to wait must not start by this, and a child's task is over when its run is.
        wake = wake and not self.parent and not _from_users(self._store.inbox(self.id))
        self.log(InputAdmitted(input=Input(id=new_id("msg"), text=text, synthetic=True, started_by=message_id)))
        if wake:
            self._fire(Trigger.REPORT, sender)

    def waiting(self) -> list[Input]:
        """The input that the run may take next."""
        waiting = [item for item in self._store.front_of_inbox(self.id) if not item.held]
        return [item for item in waiting if item.kind == "compaction"] if self.state is State.COMPACTING else waiting

    def withdraw(self, input_id: str) -> None:
        status = self.input(input_id).status
        if status == "waiting":
            self.log(InputWithdrawn(input_id=input_id))
            self.forget_inputs([input_id])
            self.announce_progress()
        elif status != "withdrawn":
            raise AgentlsError("input.taken", "That input has joined the conversation. Interrupt or rewind instead.")

    def forget_inputs(self, input_ids: Collection[str]) -> None:
        """They have left the inbox."""
        for input_id in input_ids:
            self.senders.pop(input_id, None)

    # What stops it

    def interrupt(self, trigger: Trigger = Trigger.INTERRUPT) -> list[Run]:
        """Stops it and all below it. Returns the runs, which take a moment to end."""
        runs = []
        for each in self.family():
            each._fire(trigger)
            if run := each.run:
                run.owed.clear()
                run.scope.cancel()
                runs.append(run)
        return runs

    def heed_deadline(self) -> None:
        """The run is cancelled when its turn's time is up, and so are the children that share that time."""
        for each in self.family():
            if each.run and each.bounds is self.bounds:
                each.run.scope.deadline = self.bounds.deadline

    async def stop(self, trigger: Trigger = Trigger.INTERRUPT) -> None:
        for run in self.interrupt(trigger):
            await run.over.wait()

    def settle(self) -> None:
        """Logs the end of the last run, if that is still to do. Raises while the store takes no writes."""
        if (run := self._last_run) and run.result:
            resumed = [item.id for item in run.turn.inputs]
            owed = run.owed if run.progressed and self.state is not State.CLOSED else ()
            try:
                settle_run(self.services.publisher, self._store, self.id, run.result, *resumed, owed=owed)
            except BaseException:
                self._fire(Trigger.STORE_FAILED)
                raise
            self._last_run = None
            self._fire(Trigger.COMPLETED if run.result.outcome == "completed" else Trigger.CUT_SHORT)

    # Waiting for it

    async def wait(self, input_id: str | None = None) -> RunResult:
        """Until it is idle, or until that input's turn is over."""
        while self.run and (input_id is None or self._has_a_turn_to_come(self.run, input_id)):
            await self._changed.wait()
        unsettled = self._last_run and self._last_run.result
        if input_id is None:
            self._store.session(self.id)  # it may have been deleted meanwhile
            return unsettled or self._store.last_run(self.id)
        state = self.input(input_id)
        if state.turn and state.input.kind == "compaction" and state.turn.outcome != "completed":
            return RunResult(outcome=state.turn.outcome, text="", error=state.turn.error)  # not the text of its turn
        if state.turn:
            return RunResult.model_validate(dict(state.turn))
        if state.status == "withdrawn":
            raise AgentlsError("input.withdrawn", "That input was withdrawn, so it has no turn.")
        if unsettled and (state.status == "promoted" or not (self._last_run and self._last_run.turn.begun)):
            return unsettled
        return self._store.stopped_short(self.id, input_id)

    async def wait_for_stopped_children(self) -> None:
        """Their report follows the stop by a moment, in which their jobs and worktrees are cleared away."""
        with anyio.move_on_after(MAX_REPORT_WAIT):
            for reported, team in list(self.unreported.items()):
                states = {child.state for child in team}
                if State.RUNNING not in states and states != {State.IDLE}:
                    await reported.wait()

    def input(self, input_id: str) -> InputState:
        self._store.session(self.id)
        if not (state := self._store.input(self.id, input_id)):
            raise AgentlsError("input.not-found", f"The session has no input {input_id[:80]!r}.")
        return state

    def announce_progress(self) -> None:
        """Has those who wait look again."""
        self._changed.set()
        self._changed = anyio.Event()

    # Its log

    def log(self, *events: EventData) -> None:
        self.services.publisher.log(self.id, *events)

    def tell_model(self, text: str) -> None:
        """Puts a note before the model's next request, without causing one."""
        self.log(NoteAdded(id=new_id("note"), text=text))

    def notice(self, message: str) -> None:
        """Tells the user, unless they were told lately."""
        if (message := excerpt(message, MAX_MESSAGE)) not in self._noticed:
            self._noticed.add(message)
            self.log(Notice(message=message))

    def forget_history(self) -> None:
        self.history = self.deferred = None
        self._noticed.clear()

    def _fire(
        self, trigger: Trigger, sender: Sender | None = None, turn: Turn | None = None, first: Sequence[EventData] = ()
    ) -> None:
        state = after(self.state, trigger)
        if state in AT_WORK and self.state not in AT_WORK:
            assert sender
            self.log(*first, RunStarted())
            self.run = Run(sender, turn or self._next_turn, just_admitted=bool(first))
            self.services.tasks.start_soon(logging_failure, self._see_through, self.run)
        self.state = state

    async def _see_through(self, run: Run) -> None:
        try:
            with run.scope:
                run.result = await self._work(self, run)
        except Exception as error:
            run.result = run.turn.result("failed", describe(error))
        finally:
            late = run.turn.bounds.out_of_time() if run.turn.begun else None
            run.result = run.result or run.turn.result(*late or ("interrupted", INTERRUPTED))
            self.run, self._last_run, self._next_turn, self.last_used = None, run, run.turn.next(), time.monotonic()
            run.over.set()  # its waiters go on only after what follows, which does not await
            self.announce_progress()
            self.settle()
        owed = [item for item in self._store.inbox(self.id) if item.id in run.owed and not item.held]
        if owed and run.progressed and self.state is not State.CLOSED:
            for item in owed:
                self.wake(Trigger.INPUT if item.kind == "prompt" else Trigger.COMPACT, run.sender, item.id)
            assert self.run
            self.run.progressed = False
        elif not self.parent and self.state is not State.CLOSED:
            self.services.notifier.run_ended(self.id, run.sender.env, run.result)

    def _release_held(self, *, everything: bool) -> None:
        """With a turn to go on with, only what waited behind that turn. The rest has nothing to do with it."""
        held = [item.id for item in self._store.inbox(self.id) if item.held]
        latest = [each for each in self._store.held_by_last_turn(self.id) if each in held] if held else []
        if released := latest or (held if everything else []):
            self.log(InputHeld(input_ids=released, held=False))

    def _has_a_turn_to_come(self, run: Run, input_id: str) -> bool:
        """A resumed turn counts, though it has ended once before."""
        state = self.input(input_id)
        return any(item.id == input_id for item in run.turn.inputs) or not (state.turn or state.status == "withdrawn")

    def _unfinished_turn(self) -> Turn | None:
        prompt_id = self._store.messages.last_prompt_id(self.id, synthetic=True)
        state = self._store.input(self.id, prompt_id) if prompt_id else None
        if state and state.turn:
            inputs = self._prompts_of(state.turn)
            return None if state.turn.outcome == "completed" else Turn(inputs, resumed=True, bounds=self._last_rules())
        # A fork has the messages but not the inputs.
        last = self._store.messages.last_spoken(self.id)
        return Turn(resumed=True) if last and (last.type == "user" or last.finish != "stop") else None

    def _last_rules(self) -> Bounds:
        """The deny rules of the user's last turn, which also hold for the reports that follow it. Its limits do not."""
        prompt_id = self._store.messages.last_prompt_id(self.id)
        state = self._store.input(self.id, prompt_id) if prompt_id else None
        inputs = self._prompts_of(state.turn) if state and state.turn else []
        return Bounds([rule for item in inputs for rule in item.deny or ()])

    def _prompts_of(self, turn: TurnEnded) -> list[Input]:
        """Less those that were rewound."""
        return [item for item in self._store.promoted(self.id, turn.input_ids) if item.kind == "prompt"]


def _from_users(waiting: list[Input]) -> bool:
    return any(item.kind == "prompt" and not (item.synthetic or item.held) for item in waiting)

"""The turn loop."""

from typing import TYPE_CHECKING

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from agentls.agent.compaction import compact
from agentls.agent.context import Setup, prepare
from agentls.agent.step import take_step
from agentls.agent.turn import GoOn, Turn
from agentls.errors import INTERRUPTED, describe
from agentls.extensions import hooks
from agentls.sessions import inbox
from agentls.sessions.sender import Sender
from agentls.tools.schemas import Schema
from agentls_protocol.events import TurnEnded
from agentls_protocol.sessions import Input, RunResult

if TYPE_CHECKING:
    from agentls.sessions.manager import Engine

MAX_HOOK_OBJECTIONS = 3


class Run:
    """One stretch of work on a session: turn after turn, until the inbox is empty or something stops it."""

    def __init__(
        self, engine: "Engine", session_id: str, sender: Sender, turn: Turn, held: anyio.Event | None = None
    ) -> None:
        self.engine = engine
        self.session_id = session_id
        self.sender = sender
        self.turn = turn
        self.wanted: set[str] = set()
        """Inputs that woke the session. If this run stops short of them, they get another."""
        self.advanced = False
        """It took input, or was woken again: another run would not just fail on the same thing."""
        self.result: RunResult | None = None
        self.over = anyio.Event()
        self.held = held
        """It starts work once this is set."""
        self._scope = anyio.CancelScope()

    def interrupt(self) -> None:
        self.wanted.clear()
        self._scope.cancel()

    async def work(self) -> RunResult:
        result = self.turn.result("completed")
        try:
            with self._scope:
                if self.held:
                    await self.held.wait()
                while (waiting := self.engine.store.inbox(self.session_id)) or self.turn.begun:
                    if compacted := await self._compact_on_request(waiting):
                        result = compacted
                    elif ended := await self._take_turn():
                        result = ended
                        if result.outcome != "completed":
                            break
                return result
        except Exception as error:
            return self.turn.result("failed", describe(error))
        return self.turn.result("interrupted", INTERRUPTED)

    async def _take_turn(self) -> RunResult | None:
        """Returns None if there turned out to be nothing to do."""
        turn = self.turn
        while True:
            setup = await prepare(self)  # if this fails, waiting input stays in the inbox
            waiting = self.engine.store.inbox(self.session_id)
            if await self._compact_on_request(waiting):
                continue
            if setup.over_budget():
                return turn.result("cost-limit")
            await self._promote(waiting)
            if not turn.begun:
                return None
            verdict = turn.after(await take_step(setup))
            if isinstance(verdict, RunResult) and verdict.outcome == "completed":
                verdict = await self._objection(setup) or verdict
            if isinstance(verdict, RunResult):
                break
            if verdict.note:
                self.engine.tell_model(self.session_id, verdict.note)
        if verdict.outcome == "completed":  # any other ends the run, whose settlement ends the turn
            input_ids = [item.id for item in turn.inputs]
            self.engine.publisher.log(self.session_id, TurnEnded(input_ids=input_ids, **dict(verdict)))
            self.turn = Turn()
            await setup.history.catch_up()  # now, so that the next prompt need not wait for it
        return verdict

    async def _promote(self, waiting: list[Input]) -> None:
        await checkpoint_if_cancelled()  # an interrupted run takes no more input
        promoted = inbox.promote(self.engine.publisher, self.session_id, waiting, starting=not self.turn.begun)
        self.advanced |= bool(promoted)
        self.turn.take(promoted)
        schemas = [item.output_schema for item in self.turn.inputs if item.output_schema is not None]
        if schemas and not (self.turn.schema and self.turn.schema.schema is schemas[-1]):
            self.turn.schema = await Schema.of(schemas[-1])

    async def _compact_on_request(self, waiting: list[Input]) -> RunResult | None:
        if not (request := inbox.due_compaction(waiting, starting=not self.turn.begun)):
            return None
        await checkpoint_if_cancelled()
        return await compact.on_request(self, request.id)

    async def _objection(self, setup: Setup) -> GoOn | None:
        if not (reason := await hooks.turn_end(setup.call_scope(), self.turn.text)):
            return None
        if not self.turn.spend("objections", MAX_HOOK_OBJECTIONS):
            self.engine.notice(self.session_id, f"The turn ends although a hook still objects. {reason}")
            return None
        self.turn.submitted.clear()
        return GoOn(reason)

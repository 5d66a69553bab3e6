"""A session as the turn loop's host, for the length of one run."""

import asyncio
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import anyio

from agentls.agent.bounds import require_price
from agentls.agent.host import OpenAsk, Reader, StepContext, Writer
from agentls.agent.loop import run_turns
from agentls.agent.turn import Turn
from agentls.config.settings import Settings
from agentls.pacing import pause, slice_is_over
from agentls.permissions.policy import Policy
from agentls.process.git import branch_of
from agentls.process.programs import provider_env
from agentls.providers.lessons import is_about_images, may_be_about_images, without_images
from agentls.providers.types import Entry, Preamble, ProviderError
from agentls.sessions import children, model_notices, plans, retries, sampling
from agentls.sessions.inbox import Sender, due, due_compaction, is_long
from agentls.sessions.runtime import Run, Runtime
from agentls.sessions.settlement import settle_parts
from agentls.store.log import now
from agentls.tools.base import Delegation
from agentls.tools.schemas import Schema
from agentls.tools.submit import submit_tool
from agentls.workspace.workspace import folder_of
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import (
    AskClosed,
    InputPromoted,
    RetryScheduled,
    SessionUpdated,
    ToolDelegated,
    ToolStarted,
    TurnEnded,
    Usage,
    UsageCharged,
)
from agentls_protocol.messages import Tokens, UserMessage
from agentls_protocol.sessions import Input, RunResult

_TAKEN_AT_ONCE = 50
_MESSAGE_FIELDS = {"id", "text", "expanded", "focus", "attachments", "given", "synthetic", "started_by"}


async def work(runtime: Runtime, run: Run) -> RunResult:
    noting = asyncio.get_running_loop().call_soon(_note_branch, runtime)  # once the first request is on its way
    try:
        if runtime.unreported:
            await runtime.wait_for_stopped_children()
        if runtime.parent:  # in step with its siblings, it would fill every turn of the loop that others need
            await pause()
            while slice_is_over():
                await pause()
        return await run_turns(SessionHost(runtime, run))
    finally:
        noting.cancel()
        _note_branch(runtime)


def _note_branch(runtime: Runtime) -> None:
    with suppress(AgentlsError):  # the store takes no writes, which the run reports
        session = runtime.services.store.session(runtime.id)
        if not runtime.parent and (branch := branch_of(folder_of(session))) not in (None, session.branch):
            runtime.log(SessionUpdated(branch=branch))


class SessionHost:
    """`agent/host.py` says what each method is for."""

    def __init__(self, runtime: Runtime, run: Run) -> None:
        publisher = runtime.services.publisher
        self.id = runtime.id
        self.store = runtime.services.store
        self.log = runtime.log
        self.log_and_go_on = partial(publisher.log, self.id, tell_soon=True)
        self.log_soon = partial(publisher.log_soon, self.id)
        self.tell_model = runtime.tell_model
        self.notice = runtime.notice
        self.interrupt_root = runtime.root.interrupt
        self.delta = partial(publisher.delta, self.id)
        self.text_so_far = partial(publisher.text_so_far, self.id)
        self.settle_parts = partial(settle_parts, publisher, self.store, self.id)
        self._runtime = runtime
        self._run = run
        self._prepared_at = 0.0

    @property
    def turn(self) -> Turn:
        return self._run.turn

    @property
    def patience(self) -> float | None:
        return self._run.sender.patience

    def has_steer(self) -> bool:
        return any(not item.synthetic for item in due(self._runtime.waiting(), starting=False))

    def has_input(self) -> bool:
        return bool(self._runtime.waiting())

    def due_compaction(self) -> Input | None:
        return due_compaction(self._runtime.waiting(), starting=not self.turn.begun)

    async def prepare(self) -> StepContext:
        self._prepared_at = anyio.current_time()  # waiting for servers counts towards a turn's time
        while True:
            sender = self._run.sender = self._sender()
            coming = due(self._runtime.waiting(), starting=not self.turn.begun)
            if is_long(coming):
                await self.store.db.pause()
            seconds = min((item.limits.seconds or math.inf for item in coming if item.limits), default=math.inf)
            context = await sampling.for_a_step(self._runtime, sender, self._prepared_at + seconds)
            if self._sender() is sender:  # else input came or went while a slow source got ready
                return self._with_submit(context)

    async def take_input(self, context: StepContext) -> StepContext:
        if not is_long(due(self._runtime.waiting(), starting=not self.turn.begun)):
            return await self._take_input(context)
        with self.store.db.letting_wal_grow():
            context = await self._take_input(context)
            await self.store.db.pause()
        return context

    async def _take_input(self, context: StepContext) -> StepContext:
        turn = self.turn
        resumes_review = any(item.review for item in turn.inputs)
        taken = [] if resumes_review else due(self._runtime.waiting(), starting=not turn.begun)[:_TAKEN_AT_ONCE]
        if turn.bounds_with(taken).cost_left < math.inf or any(item.limits and item.limits.cost for item in taken):
            require_price(context.model)
        model_notices.tell_of_gaps(self._runtime, context, taken)
        if taken:
            had_rules = bool(turn.bounds.deny)
            messages = [UserMessage(time=now(), **item.model_dump(include=_MESSAGE_FIELDS)) for item in taken]
            self.log_and_go_on(*(InputPromoted(message=message) for message in messages))
            self._runtime.forget_inputs([item.id for item in taken])
            self._run.progressed = True
            turn.take(taken, self._prepared_at)
            scope = replace(context.scope, turn_id=self._runtime.turn_id)
            if had_rules or turn.bounds.deny:  # searches go by this policy, which was sampled before the input came
                scope = replace(scope, policy=self.policy(context)(scope.settings))
            context = replace(context, scope=scope)
        if turn.begun:
            self._runtime.heed_deadline()
        if len(taken) == _TAKEN_AT_ONCE:
            await pause()
            return await self._take_input(context)
        schemas = [item.output_schema for item in turn.inputs if item.output_schema is not None]
        if schemas and not (turn.schema and turn.schema.schema is schemas[-1]):
            turn.schema = await Schema.of(schemas[-1])
        return self._with_submit(context)

    def end_turn(self, result: RunResult, compaction_id: str | None = None) -> None:
        input_ids = [compaction_id] if compaction_id else [item.id for item in self.turn.inputs]
        proposed = [] if compaction_id else plans.proposed_by(self.store, self.id, result)
        self.log(*proposed, TurnEnded(input_ids=input_ids, **dict(result)))
        self._runtime.forget_inputs(input_ids)
        if not compaction_id:
            self._run.turn, self._run.scope.deadline = self.turn.next(), math.inf
        self._runtime.announce_progress()

    def charge(self, context: StepContext, tokens: Tokens | None) -> Usage:
        if tokens is None:
            return Usage()
        usage = Usage(tokens=tokens, cost=context.model.cost(tokens))
        self.turn.bounds.charge(usage.cost)
        if self._runtime.parent:
            self._runtime.root.log(UsageCharged(child_id=self.id, **dict(usage)))
        return usage

    async def request(
        self, context: StepContext, write: Writer, preamble: Preamble, read: Reader, tail: Sequence[Entry] = ()
    ) -> None:
        slots, limit = self._runtime.request_slots, context.scope.settings.limits.parallel_requests
        slot = slots.get(limit) or slots.setdefault(limit, anyio.Semaphore(limit, fast_acquire=True))
        models, scope = self._runtime.services.models, context.scope
        env = provider_env(context.model.provider, self._run.sender.env, scope.folder, *scope.additional_folders)
        had_images = False
        unexplained: ProviderError | None = None  # a refusal that the images are to blame for if it passes without them
        while True:
            model = models.as_known(context.model)
            transcript, heard = await write(without_images(model) if unexplained else model, preamble), False
            try:
                async with (
                    slot,
                    models.stream(transcript, preamble, env, tail=tail, forbid_tools=bool(tail)) as batches,
                ):
                    async for events in batches:
                        if unexplained and not heard:
                            self._leave_out_images(context, unexplained)
                        heard = True
                        read(events)
                return
            except ProviderError as error:
                if heard:
                    raise
                suspects_images = transcript.has_images and not had_images
                if models.learn(transcript.model, error):
                    model_notices.tell_of_substitutes(self._runtime, models.as_known(context.model))
                elif suspects_images and is_about_images(model, error):
                    had_images = True
                    self._leave_out_images(context, error)
                elif suspects_images and may_be_about_images(error):
                    unexplained = error
                else:
                    raise

    def _leave_out_images(self, context: StepContext, refusal: ProviderError) -> None:
        self.log(context.history.refuse("images"), model_notices.images_refused(context.model, refusal))

    async def wait(self, retry: RetryScheduled) -> float:
        return await retries.wait(self._runtime, self._run, retry)

    def is_outdated(self, context: StepContext) -> bool:
        then, now = context.session, self.store.session(self.id)
        return self.patience is not None and (
            (now.model, now.agent, now.effort) != (then.model, then.agent, then.effort)
            or context.scope.workspace.last_settings() is not context.scope.settings
        )

    def policy(self, context: StepContext) -> Callable[[Settings | None], Policy]:
        runtime, workspace, agent = self._runtime, context.scope.workspace, context.agent
        return lambda settings: sampling.policy(runtime, workspace, settings or workspace.settings(), agent)

    async def ask(self, opened: OpenAsk) -> AskClosed:
        services = self._runtime.services
        services.publisher.flush(self.id)  # a child's ask is logged in its root, and shows the call
        services.notifier.ask_opened(opened.ask, self._run.sender.env)
        return await services.asks.put(opened)

    async def delegate(self, context: StepContext, call: dict[str, Any], work: Delegation) -> str:
        team = await children.create(self._runtime, self._run.sender, self.turn.bounds, context, work)
        self.log(ToolStarted(**call), ToolDelegated(**call, children=[child.id for child in team.members]))
        return await team.work() if work.wait else team.work_in_background(call["message_id"])

    async def review(self, context: StepContext, prompt: Input) -> RunResult:
        from agentls.sessions.reviews.turn import review

        return await review(self._runtime, self._run, context, prompt)

    def reporter(self, message_id: str) -> Callable[[str, bool], None]:
        return partial(self._runtime.report, message_id, self._run.sender)

    def _sender(self) -> Sender:
        """A turn keeps the sender of the input that starts it: the last one's, if several start it together."""
        if self.turn.begun:
            return self._run.sender
        waiting = self._runtime.waiting()
        starting = due(waiting, starting=True) or waiting[:1]
        senders = self._runtime.senders
        return next((senders[item.id] for item in reversed(starting) if item.id in senders), self._run.sender)

    def _with_submit(self, context: StepContext) -> StepContext:
        if not (schema := self.turn.schema):
            return context
        from agentls.tools import submit_findings

        reviewing = schema.schema == submit_findings.submit.spec.schema
        tool = submit_findings.submit if reviewing else submit_tool(schema.schema)
        return replace(context, tools={**context.tools, "submit": tool})

"""A step: one model request, tried as often as it may be, and the settling of its tool calls."""

import json
from typing import Literal

import anyio

from agentls.agent.calls import Calls
from agentls.agent.compaction import compact
from agentls.agent.host import RESULT_MISSING, Host, Reader, StepContext
from agentls.agent.patience import Outage
from agentls.agent.prompt.render import note_entry
from agentls.agent.reply import Reply
from agentls.agent.seam import Seam
from agentls.agent.turn import StepResult
from agentls.errors import describe
from agentls.providers.stream import PartDelta, PartEnd, PartStart
from agentls.providers.types import ProviderError
from agentls.store.ids import new_id
from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import EventData, PartEnded, RetryScheduled, StepEnded, StepFailed, StepStarted, Usage
from agentls_protocol.messages import Finish

MAX_EMPTY_REPLIES = 2

_Mishap = Literal["empty", "stale", "overflow"]

_LAST_STEP = note_entry(
    "You have reached your step limit, and can call no more tools. Sum up what you did, and what is left to do."
)
_CUT_CALL = Error(
    type="tool.invalid-input", message="The reply hit the output limit within this call, so it was not run."
)
_EMPTY_REPLY = ProviderError("invalid-output", "The model gave no answer and called no tool.")


class Step:
    _reply: Reply
    _calls: Calls

    def __init__(self, host: Host, context: StepContext) -> None:
        self._host = host
        self._context = context
        self._id = new_id("msg")
        self._attempt = 0
        self._last = False
        self._started = 0.0
        self._waited_out = False
        self._second_chances: dict[_Mishap, int] = {"empty": MAX_EMPTY_REPLIES, "stale": 1, "overflow": 1}

    async def take(self) -> StepResult:
        self._begin()
        try:
            while (error := await self._request()) and await self._may_retry(error):
                await self._context.history.catch_up()
                self._begin()
        except BaseException as raised:
            self._host.turn.text = self._host.turn.text_with(self._reply.text)
            self._end(describe(raised), "error" if isinstance(raised, Exception) else "aborted")
            raise
        reason = self._reply.finish.reason if self._reply.finish else "stop"
        finish: Finish = "tool-calls" if reason == "stop" and self._reply.called else reason
        failure = Error.of(error) if error else None
        if failure and failure.type != "provider.content-filter":
            finish = "error"
        self._end(failure, finish)
        if not self._waited_out:
            self._host.turn.budget.outage = None
        reply, signature = self._reply, self._calls.signature
        if reply.was_thinking:
            self._host.turn.forget_cut_text()
        return StepResult(finish, reply.text, failure, reply.called, signature, self._last, self._waited_out)

    async def run_commands(self, commands: list[str]) -> None:
        """As if the model had called for them, so they are judged, shown and undone like any other."""
        self._begin()
        self._host.turn.budget.steps -= 1
        try:
            async with anyio.create_task_group() as self._calls.tasks:
                for key, command in enumerate(commands):
                    start = PartStart(key, "tool", new_id("call"), "shell")
                    self._reply.take([start, PartDelta(key, json.dumps({"command": command})), PartEnd(key)])
            if self._calls.unstored:
                raise self._calls.unstored
        except BaseException as raised:
            self._end(describe(raised), "error" if isinstance(raised, Exception) else "aborted")
            raise
        self._end(None, "tool-calls")
        self._host.tell_model("Those were the prompt's inline commands. Their output stands for them in it.")

    def _begin(self) -> None:
        host, context = self._host, self._context
        self._attempt += 1
        host.turn.budget.steps += 1
        self._last = context.agent.steps is not None and host.turn.budget.steps >= context.agent.steps
        self._calls = Calls(host, context, forbidden=self._last)
        self._reply = Reply(host, self._id, context.tools, self._calls.start)
        started = StepStarted(
            message_id=self._id,
            agent=context.session.agent,
            model=context.model.id,
            attempt=self._attempt,
            context_window=context.model.context,
        )
        host.log_soon(started, hold=False)  # the request need not wait for it

    async def _request(self) -> AgentlsError | None:
        """Streams a reply, and waits for the tools that it starts, even if the stream then fails."""
        host, context, failure = self._host, self._context, None
        tail = [_LAST_STEP] if self._last else []
        read, self._started = self._reader(), anyio.current_time()
        async with anyio.create_task_group() as self._calls.tasks:
            try:
                await host.request(context, context.history.transcript_for, context.preamble(), read, tail)
            except AgentlsError as error:
                failure = error
        return failure or self._calls.unstored or self._flaw()

    def _reader(self) -> Reader:
        if not (kept := self._host.turn.broken_text):
            return self._reply.take
        seam = Seam(kept)
        return lambda events: self._reply.take(seam.join(events))

    def _flaw(self) -> AgentlsError | None:
        reply, reason = self._reply, self._reply.finish and self._reply.finish.reason
        if reply.finish and reason == "content-filter":
            detail = reply.finish.detail or "The provider's content filter ended the reply."
            return ProviderError("content-filter", detail)
        if reason == "pause":
            return ProviderError("invalid-output", "The provider kept pausing its own tools without finishing.")
        if not reply.has_output and reason != "length":
            return None if self._host.turn.may_have_answered and reason == "stop" else _EMPTY_REPLY
        if reply.cut_call and reason != "length":
            return ProviderError("invalid-output", "The model's reply ended in the middle of a tool call.")
        if reply.unanswered and not reason:
            return AgentlsError(RESULT_MISSING.type, RESULT_MISSING.message)
        if not (reply.called or reply.text.strip() or reason == "length"):
            return ProviderError("invalid-output", "The model used the provider's tools, but gave no answer.")
        return None

    async def _may_retry(self, error: AgentlsError) -> bool:
        if not isinstance(error, ProviderError) or self._calls.unstored:
            return False
        if error.passing and self._host.patience is not None:
            return await self._wait_out(error)
        if self._reply.has_output or self._last:
            return False
        delay: float | None = 0
        if error.kind == "context-overflow":
            if not (self._take_chance("overflow") and await compact.after_overflow(self._host, self._context)):
                return False
        elif error.stale_state and self._take_chance("stale"):
            self._host.log(self._context.history.refuse("state"))
        elif not (error is _EMPTY_REPLY and self._take_chance("empty")):
            delay = self._outage.delay_after(error, self._host.patience)
        if delay is not None:
            await self._wait(error, delay)
        return delay is not None

    async def _wait_out(self, error: ProviderError) -> bool:
        """Whether this step tries again. If it has output to keep, or the user had news meanwhile, the next goes on."""
        host, reply, outage = self._host, self._reply, self._outage
        if host.turn.submitted:
            self._waited_out = True
            return False
        outage.failed(self._started, self._context.model, began=reply.began, kept=reply.has_output)
        if (delay := outage.delay_after(error, host.patience)) is None:
            return False
        if reply.has_output:  # first, so that a crash during the wait loses none of it
            host.log(*map(_marked_as_cut, host.settle_parts(Error.of(error))))
        await self._wait(error, 0 if self._has_news() else delay)
        self._waited_out = reply.has_output or self._has_news()
        if host.is_outdated(self._context):
            host.turn.budget.outage = None
        if not self._calls.signature:  # a failure that is waited out costs the turn no step
            host.turn.budget.steps -= 1
            if self._waited_out:
                host.turn.bounds.refund_step()
        return not self._waited_out

    def _has_news(self) -> bool:
        return self._host.has_steer() or self._host.is_outdated(self._context)

    @property
    def _outage(self) -> Outage:
        budget = self._host.turn.budget
        budget.outage = budget.outage or Outage()
        return budget.outage

    async def _wait(self, error: ProviderError, delay: float) -> None:
        fields = {"message_id": self._id, "attempt": self._attempt + 1, "delay": delay, **dict(self._usage())}
        self._outage.spent += await self._host.wait(RetryScheduled(**fields, error=Error.of(error)))

    def _take_chance(self, kind: _Mishap) -> bool:
        self._second_chances[kind] -= 1
        return self._second_chances[kind] >= 0

    def _end(self, error: Error | None, finish: Finish) -> None:
        self._warn_of_truncation()
        leftovers = self._host.settle_parts(error or _CUT_CALL) if error or not self._reply.settled else []
        fields = {"message_id": self._id, "finish": finish, **dict(self._usage())}
        log = self._host.log_and_go_on if finish == "tool-calls" else self._host.log
        log(*leftovers, StepFailed(**fields, error=error) if error else StepEnded(**fields))

    def _usage(self) -> Usage:
        tokens, self._reply.tokens = self._reply.tokens, None  # charged once
        return self._host.charge(self._context, tokens)

    def _warn_of_truncation(self) -> None:
        """Ollama drops what does not fit its context without a word."""
        tokens = self._reply.tokens
        counted = tokens.input + tokens.cache_read + tokens.cache_write if tokens else 0
        model = self._context.model
        is_ollama = model.provider.vendor == "ollama"
        sent = self._context.history.legible_size  # a guess, so only a wide gap tells
        if counted > 1000 and (counted < sent / 3 or (is_ollama and counted <= 4096 < sent * 0.75)):
            from agentls.providers.advice import OLLAMA_WINDOW

            cure = OLLAMA_WINDOW if is_ollama else "Raise its context size."
            self._host.notice(
                f"{model.id} counted far fewer tokens than were sent, so its server may be dropping part of the "
                f"conversation. {cure} Then set `context` under {model.table} to match it.",
            )


def _marked_as_cut(event: EventData) -> EventData:
    if isinstance(event, PartEnded) and event.part.type == "text":
        event.part.cut = True
    return event

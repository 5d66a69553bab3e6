"""Running a step's tool calls: each as soon as it may, and each to exactly one outcome."""

import json
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

from anyio import CancelScope, Event, Lock, Semaphore, get_cancelled_exc_class, to_thread
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from agentls.agent.call_context import CallContext
from agentls.agent.host import Host, StepContext
from agentls.agent.prompt.render import clip, excerpt_of
from agentls.agent.prompt.system import HOW_TO_BUILD
from agentls.config.agents import PLANNER
from agentls.errors import describe
from agentls.extensions import hooks
from agentls.process.output import MAX_OUTPUT
from agentls.store.blobs import hashed
from agentls.tools.base import OUTPUT_BOUND, Tool, ToolResult
from agentls.tools.registry import BUILT_IN
from agentls.tools.seen import learn
from agentls_protocol import _json
from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import ToolCalled, ToolCompleted, ToolFailed
from agentls_protocol.messages import Attached, ToolDetails

MAX_NOTE = 10_000
_REFUSED_MIDWAY = Error(
    type="aborted", message="The user refused what this call asked for. It had started, and may have had effects."
)

_MANY = 16
"""Calls side by side. More take turns with other work."""


class Calls:
    tasks: TaskGroup

    def __init__(self, host: Host, step: StepContext, *, forbidden: bool) -> None:
        self._host = host
        self._step = step
        self._forbidden = forbidden
        self._slots = Semaphore(step.scope.settings.limits.parallel_tools, fast_acquire=True)
        self._barrier: list[Event] = []
        self._since_barrier: list[Event] = []
        self._refused = False
        self.signature: frozenset[int] = frozenset()
        self.unstored: AgentlsError | None = None
        """An outcome could not be stored, which fails the step."""

    @cached_property
    def _turnstile(self) -> Lock:
        return Lock(fast_acquire=True)

    def start(self, call: ToolCalled) -> None:
        """A call with effects waits for all before it, and all after it wait for it. The others run side by side."""
        (tool, arguments), done = self._step.target(call.name, call.input), Event()
        alone = tool is not None and (tool.effects or tool.is_barrier(arguments))
        if alone:
            after, self._barrier, self._since_barrier = self._barrier + self._since_barrier, [done], []
        else:
            after = self._barrier
            self._since_barrier.append(done)
        context = CallContext(self._host, self._step, call, effects=alone, quick=bool(tool and tool.quick))
        self.tasks.start_soon(self._settle, context, tool, arguments, after, done)

    async def _settle(
        self, context: CallContext, tool: Tool | None, arguments: dict[str, Any], after: list[Event], done: Event
    ) -> None:
        for earlier in after:
            await earlier.wait()
        call = context.call
        outcome: ToolResult | Error
        try:
            async with self._slots:
                if len(self._since_barrier) > _MANY:  # quick calls would all run in one turn of the loop
                    async with self._turnstile:
                        await checkpoint()
                outcome = await self._run(call, tool, arguments, context)
        except Exception as error:
            outcome = describe(error)
            self._refused |= outcome.type == "permission.rejected" and context.effects
        except get_cancelled_exc_class():
            if context.consent.dismissed:  # settling would take it for a call that was merely stopped
                with suppress(AgentlsError):
                    await self._log(context, _REFUSED_MIDWAY)
            raise
        try:
            await self._log(context, outcome)
        except Exception as error:
            cause = describe(error)
            self.unstored = AgentlsError(cause.type, f"The result of {call.name} could not be stored. {cause.message}")
            self._refused = True
        if context.stopped:
            self._host.interrupt_root()
        if not (isinstance(outcome, ToolResult) and outcome.waited):
            result = outcome.output if isinstance(outcome, ToolResult) else outcome.message
            self.signature |= {hash((call.name, _json.dumps(call.input), call.raw_input, result))}
        done.set()

    async def _run(
        self, call: ToolCalled, tool: Tool | None, arguments: dict[str, Any], context: CallContext
    ) -> ToolResult:
        if self._forbidden:
            raise AgentlsError("tool.forbidden", "Not run: the step limit allows no more tool calls.")
        if self._refused:
            raise AgentlsError("aborted", "Not run, because a call before it was refused. Nothing changed.")
        if not tool:
            known = ", ".join(self._step.tools)
            if self._step.session.agent == PLANNER and any(t.effects and t.spec.name == call.name for t in BUILT_IN):
                raise AgentlsError("tool.unknown", f"You are planning, and cannot use {call.name}. {HOW_TO_BUILD}")
            raise AgentlsError("tool.unknown", f"There is no tool {call.name[:80]!r}. Use one of: {known}.")
        if call.raw_input is not None:
            given = clip(call.raw_input, 300) + _syntax_error(call.raw_input)
            raise AgentlsError("tool.invalid-input", f"The arguments are not a JSON object: {given}")
        advice = await hooks.before_tool(context, tool.spec.name, arguments)
        result = await tool.run(context, arguments)
        for remark in filter(None, [advice, await hooks.after_tool(context, tool.spec.name, arguments, result.output)]):
            result.remark(f"\n\n{remark}", remark)
        return result

    async def _log(self, context: CallContext, outcome: ToolResult | Error) -> None:
        context.close()
        if isinstance(outcome, Error):
            if context.call.name == "submit":
                self._host.turn.budget.invalid_results += 1
            with CancelScope(shield=True):
                is_long = len(outcome.message) > OUTPUT_BOUND
                message = await context.last_output(outcome.message) if is_long else outcome.message
            error = Error(type=outcome.type, message=context.hide(message))
            printed = context.hide(self._host.text_so_far(context.call.part_id)) if context.keeps_stream else ""
            failure: Literal["rejected"] | None = "rejected" if context.consent.dismissed else None
            failed = ToolFailed(**context.about, error=error, output=printed or None, failure=failure)
            failed.answer, failed.proposed = "\n".join(context.consent.said) or None, context.refused or None
            failed.refused = context.refused is not None or None
            context.log(failed)
            return
        outcome.output, outcome.body = context.hide(outcome.output), outcome.body and context.hide(outcome.body)
        blobs, session_id = self._host.store.blobs, self._host.id
        if len(outcome.output) > OUTPUT_BOUND or outcome.images:
            with CancelScope(shield=True):  # the call has had its effects
                output, data, pictures = await to_thread.run_sync(_to_store, outcome)
                await self._host.store.db.checkpoint()
        else:
            output, data, pictures = _to_store(outcome)
        whole = None if data is None else blobs.put(session_id, data)
        images = [
            Attached(name="image", media_type=image.media_type, blob=blobs.put(session_id, picture))
            for image, picture in zip(outcome.images, pictures, strict=True)
        ]
        details = ToolDetails(
            diffs=list(outcome.diffs) or None,
            images=images or None,
            exit_code=outcome.exit_code,
            full_output=whole,
            seen=dict(outcome.seen) or None,
            trailer=None if outcome.body is None else len(outcome.output) - len(outcome.body),
        )
        notes = [clip(note, MAX_NOTE) for note in outcome.notes] or None
        answer = "\n".join(filter(None, [outcome.answer, *context.consent.said])) or None
        completed = ToolCompleted(**context.about, output=output, details=details, notes=notes, answer=answer)
        context.log_progress(completed)
        learn(self._step.history.seen, outcome.seen)  # a later call of this step may build on it


def _to_store(result: ToolResult) -> tuple[str, bytes | None, list[bytes]]:
    """The output for the log, all of it if that is more, and the images."""
    output, whole = _json.clean(result.output), None
    if len(output) > OUTPUT_BOUND:
        whole = hashed(clip(output, MAX_OUTPUT).encode())
        output = excerpt_of(output, whole.key, OUTPUT_BOUND // 2)
    return output, whole, [hashed(image.data) for image in result.images]


def _syntax_error(arguments: str) -> str:
    """In long arguments, the fault is seldom in the part that is quoted."""
    try:
        _json.loads(arguments)
    except json.JSONDecodeError as error:
        return f"\n{error.msg}: {arguments[max(error.pos - 40, 0) : error.pos + 40]!r}"
    except ValueError as error:
        return f"\n{error}"
    return ""

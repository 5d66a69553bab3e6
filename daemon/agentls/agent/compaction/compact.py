"""Making room in the context: old tool output gives way to its address, and when that is not enough, to a summary."""

from contextlib import suppress

import anyio

from agentls.agent.compaction.known import recall
from agentls.agent.compaction.split import Reason, Split, recent, reserve, size_of, window_of
from agentls.agent.compaction.summary import Outdated, Summariser
from agentls.agent.host import Host, StepContext
from agentls.agent.prompt.history import History
from agentls.agent.prompt.render import estimate, tokens_in
from agentls.errors import describe
from agentls.pacing import empty
from agentls.store.ids import new_id
from agentls.store.log import now
from agentls_protocol import _json
from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import CompactionEnded, CompactionFailed, CompactionStarted, NoteAdded, Usage
from agentls_protocol.messages import CompactionMessage
from agentls_protocol.sessions import Input, RunResult

OLD_AFTER_STEPS = 10
OLD_AFTER_STEPS_WHEN_FULL = 3
"""The model is still working with anything newer, so only a summary, in which it can take notes, may replace that."""
OLD_AFTER_TOKENS = 10_000
MIN_BATCH = 30_000
"""Tokens that a batch must free. What follows its first change is billed as uncached, which has to pay for itself."""
MIN_RELIEF = 0.4
"""The share of a full context that a batch must free, or else the next would be due too soon."""
_SHORT_SUMMARY = 256
"""A summary of this many tokens is never too long, however little it replaces."""
_NO_HISTORY = "There is no history to summarise yet."


async def make_room(host: Host, context: StepContext) -> None:
    """Brings the history up to date, smaller if that pays or it nears the window. A failure stops the run."""
    history, window = context.history, window_of(context)
    await history.catch_up()
    size = history.counted() or history.usage(context.preamble()).total
    excess = size - (window - reserve(window))
    if _leave_out_old_output(host, context, size, excess) or (excess > 0 and await _shrink(host, context, "auto")):
        await history.catch_up()


async def after_overflow(host: Host, context: StepContext) -> bool:
    with suppress(AgentlsError):  # the step then fails with the overflow itself
        return await _shrink(host, context, "overflow")
    return False


async def on_request(host: Host, request: Input) -> RunResult:
    message = CompactionMessage(id=request.id, time=now(), reason="manual", instructions=request.instructions)
    try:
        return RunResult(outcome="completed", text=await _compact(host, message))
    except AgentlsError as error:
        return RunResult(outcome="failed", text="", error=Error.of(error))


def _leave_out_old_output(host: Host, context: StepContext, size: int, excess: int) -> bool:
    history, crowded = context.history, excess > 0
    outputs, before = history.outputs, history.size - min(recent(window_of(context)), OLD_AFTER_TOKENS)
    count = outputs.count_old(steps=OLD_AFTER_STEPS_WHEN_FULL if crowded else OLD_AFTER_STEPS, before=before)
    needed = max(size * MIN_RELIEF, excess) if crowded else max(MIN_BATCH, (history.size - outputs.start) / 2)
    if outputs.spare(count) < needed or "read" not in context.tools:  # an address needs a tool that takes it
        return False
    host.log(_new_epoch(history, dict.fromkeys(outputs.ids(count), 0)))
    return True


async def _shrink(host: Host, context: StepContext, reason: Reason) -> bool:
    split = await Split.of(context, reason)
    limits, _ = split.shorten_unseen(_preamble_size(context) + context.history.size - size_of(split.kept))
    if limits and split.has_little_to_summarise:
        host.log(_new_epoch(context.history, limits))
    elif split.older:
        await _compact(host, CompactionMessage(id=new_id("msg"), time=now(), reason=reason), (context, split))
    return bool(limits or split.cut)


async def _compact(host: Host, message: CompactionMessage, prepared: tuple[StepContext, Split] | None = None) -> str:
    summariser: Summariser | None = None
    host.log(CompactionStarted(message=message))
    try:
        context, split = prepared or await _prepare(host, "manual")
        while True:
            summariser = Summariser(host, context, message, summariser.usage if summariser else Usage())
            try:
                summary = await summariser.summarise(split)
                break
            except Outdated:
                context, split = await _prepare(host, message.reason)
        history = context.history
        replaced = split.older_size + tokens_in(history.compaction.summary if history.compaction else "")
        if tokens_in(summary) > _SHORT_SUMMARY and tokens_in(summary) >= replaced:
            raise AgentlsError("compaction.no-room", "The summary is no shorter than the history it would replace.")
        known = _json.clean("\n\n".join([await recall(host, context, split.keep_from), *split.passed_over]))
        opening = history.opening(summary, known, [record.id for record, _ in split.kept])
        rest = _preamble_size(context) + sum(estimate(entry).total() for entry in opening)
        limits, freed = split.shorten_unseen(rest)
        ended = CompactionEnded(
            message_id=message.id,
            summary=summary,
            keep_from=split.keep_from,
            context_tokens=rest + size_of(split.kept) - freed,
            **dict(summariser.usage),
        )
        host.log(ended, _new_epoch(history, limits, host.store.blobs.put(host.id, known.encode())))
    except BaseException as error:
        spent = summariser.usage if summariser else Usage()
        host.log(CompactionFailed(message_id=message.id, error=describe(error), **dict(spent)))
        raise
    with anyio.CancelScope(shield=True):  # it has succeeded, whatever stops the run now
        await empty(split.conversation)
    return summary


async def _prepare(host: Host, reason: Reason) -> tuple[StepContext, Split]:
    if host.store.messages.first_prompt(host.id):
        context = await host.prepare()
        await context.history.catch_up()
        if (split := await Split.of(context, reason)).older:
            return context, split
    raise AgentlsError("compaction.unavailable", _NO_HISTORY)


def _new_epoch(history: History, shortened: dict[str, int], known: str | None = None) -> NoteAdded:
    """The cached prefix is lost anyway, so the instructions' present values become the system prompt's."""
    return NoteAdded(
        id=new_id("note"),
        instructions=dict(history.instructions),
        epoch=True,
        tools=history.tools,
        shortened=shortened or None,
        known=known,
    )


def _preamble_size(context: StepContext) -> int:
    usage = context.history.usage(context.preamble())
    return usage.system + usage.tool_schemas

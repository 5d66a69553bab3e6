"""Making room in the context: when older history is summarised, and how much stays verbatim."""

from contextlib import suppress
from typing import Literal

from agentls.agent.compaction.summary import Summariser
from agentls.agent.host import Host, StepContext
from agentls.agent.prompt.render import estimate, tokens_in
from agentls.errors import describe
from agentls.providers.types import Entry
from agentls.store.ids import new_id
from agentls.store.log import now
from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import CompactionEnded, CompactionFailed, CompactionStarted, NoteAdded, Usage
from agentls_protocol.messages import AssistantMessage, CompactionMessage
from agentls_protocol.sessions import RunResult

MAX_RESERVE = 32_000
"""Tokens kept free for the reply: a fifth of the window, up to this."""
MAX_RECENT = 20_000
"""Tokens of recent history that stay verbatim: a fifth of the window, up to this."""
_SHORT_SUMMARY = 256
"""A summary of this many tokens is never too long, however little it replaces."""
_SHORT_PROMPT = 2000
_NO_HISTORY = "There is no history to summarise yet."

Reason = Literal["manual", "auto", "overflow"]


async def make_room(host: Host, context: StepContext) -> None:
    """Brings the history up to date, compacted if it nears the window. A failure stops the run."""
    history, window = context.history, context.model.context
    await history.catch_up()
    size = history.counted() or history.usage(context.preamble()).total
    if window and size > window - min(window // 5, MAX_RESERVE):
        await _compact_if_possible(host, context, "auto")
        await history.catch_up()


async def after_overflow(host: Host, context: StepContext) -> bool:
    with suppress(AgentlsError):  # the step then fails with the overflow itself
        return await _compact_if_possible(host, context, "overflow")
    return False


async def on_request(host: Host, input_id: str) -> RunResult:
    try:
        return RunResult(outcome="completed", text=await _compact(host, None, input_id, "manual"))
    except AgentlsError as error:
        return RunResult(outcome="failed", text="", error=Error.of(error))


async def _compact_if_possible(host: Host, context: StepContext, reason: Reason) -> bool:
    older, _ = await _split(context, reason)
    if older:
        await _compact(host, context, new_id("msg"), reason)
    return bool(older)


async def _compact(host: Host, context: StepContext | None, message_id: str, reason: Reason) -> str:
    summariser = None
    host.log(CompactionStarted(message=CompactionMessage(id=message_id, time=now(), reason=reason)))
    try:
        if not host.store.messages.first_prompt(host.id):
            raise AgentlsError("compaction.unavailable", _NO_HISTORY)
        context = context or await host.prepare()
        history = context.history
        await history.catch_up()
        older, keep_from = await _split(context, reason)
        if not older:
            raise AgentlsError("compaction.unavailable", _NO_HISTORY)
        previous = history.compaction.summary if history.compaction else ""
        summariser = Summariser(host, context, message_id)
        summary = await summariser.summarise(previous, older)
        usage = history.usage(context.preamble())
        preamble = usage.system + usage.tool_schemas
        kept = history.size - tokens_in(previous) - sum(estimate(entry).total() for entry in older)
        after = preamble + kept + tokens_in(summary)
        if tokens_in(summary) > _SHORT_SUMMARY and after >= max(usage.total, preamble + history.size):
            raise AgentlsError("compaction.no-room", "The summary is no shorter than the history it would replace.")
        ended = CompactionEnded(
            message_id=message_id, summary=summary, keep_from=keep_from, context_tokens=after, **dict(summariser.usage)
        )
        epoch = NoteAdded(id=new_id("note"), instructions=dict(history.instructions), epoch=True, tools=history.tools)
        host.log(ended, epoch)
    except BaseException as error:
        spent = summariser.usage if summariser else Usage()
        host.log(CompactionFailed(message_id=message_id, error=describe(error), **dict(spent)))
        raise
    return summary


async def _split(context: StepContext, reason: Reason) -> tuple[list[Entry], str | None]:
    """What is to be summarised, and the first message that is not. A message holds its calls and their results."""
    conversation = await context.history.conversation()
    sizes = [estimate(entry).total() for _, entry in conversation]
    window = context.model.context or 2**31
    budget = min(MAX_RECENT, window // 5, sum(sizes) // 2)
    # What the model has yet to answer is worth more room, unless that may be just what the provider cannot take.
    roomy = min(window // 2, max(sum(sizes) // 2, _SHORT_PROMPT) if reason == "overflow" else window)
    cut, kept, answered = len(conversation), 0, False
    while cut:
        answered = answered or isinstance(conversation[cut - 1][0], AssistantMessage)
        if (kept := kept + sizes[cut - 1]) > (budget if answered else roomy):
            break
        cut -= 1
    while cut < len(conversation) and isinstance(conversation[cut][0], NoteAdded):
        cut += 1
    return [entry for _, entry in conversation[:cut]], conversation[cut][0].id if cut < len(conversation) else None

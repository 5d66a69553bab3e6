"""Having the model summarise history, in as many requests as it takes."""

from collections.abc import Sequence

from agentls.agent.host import Host, StepContext
from agentls.agent.prompt.render import CHARACTERS_PER_TOKEN, clip
from agentls.agent.turn import Backoff
from agentls.providers import stream
from agentls.providers.transcript import Transcript
from agentls.providers.types import Entry, Preamble, ProviderError, Said, UserEntry
from agentls_protocol import _json
from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import RetryScheduled, Usage
from agentls_protocol.messages import Tokens

_SYSTEM = """\
You summarise a coding agent's conversation, so that the agent can go on from the summary alone. Do not answer or \
continue the conversation. Keep exact paths, names, commands and error messages, and all that still matters from a \
previous summary. Be brief, and use exactly these headings:

## Objective
## Constraints
## Done
## Files
## Open work
## Live jobs and kernels

Under the last heading put only what <live> lists. Any other job or kernel has ended, and its variables are gone."""

_UNKNOWN_WINDOW = 200_000
_SMALLEST_PIECE = 2000
_MAX_SUMMARY = 400_000


class Summariser:
    def __init__(self, host: Host, context: StepContext, message_id: str) -> None:
        self._host = host
        self._context = context
        self._message_id = message_id
        self.usage = Usage()

    async def summarise(self, summary: str, entries: Sequence[Entry]) -> str:
        """Folds the entries into the summary piece by piece. The pieces shrink if the provider finds them too long."""
        text = "\n\n".join(map(_transcribe, entries))
        size = (self._context.model.context or _UNKNOWN_WINDOW) * CHARACTERS_PER_TOKEN // 2
        while text:
            try:
                summary, text = await self._persist(summary, text[:size]), text[size:]
            except ProviderError as error:
                size = min(size, len(text)) // 2
                if error.kind != "context-overflow" or size < _SMALLEST_PIECE:
                    raise
        return summary

    async def _persist(self, summary: str, piece: str) -> str:
        backoff, attempt = Backoff(), 1
        while True:
            try:
                return await self._request(summary, piece)
            except ProviderError as error:
                if (delay := backoff.delay_after(error)) is None:
                    raise
                attempt += 1
                retry = RetryScheduled(message_id=self._message_id, attempt=attempt, delay=delay, error=Error.of(error))
                self._host.log(retry)
                await self._host.sleep(delay)

    async def _request(self, previous: str, piece: str) -> str:
        host, context = self._host, self._context
        live = "\n".join(line for resource in context.scope.resources for line in resource.describe()) or "None."
        sections = {"previous-summary": previous, "conversation": piece, "live": live}
        request = "".join(f"<{tag}>\n{text}\n</{tag}>\n\n" for tag, text in sections.items() if text)
        transcript = Transcript(context.model)
        transcript.append(UserEntry(f"{request}Write the summary now."))
        reading = _Reading()
        try:
            await host.request(context, transcript, Preamble(_SYSTEM, (), host.id), reading.take)
        finally:
            self._count(host.charge(context, reading.tokens))
        if not reading.text.strip():
            raise AgentlsError("compaction.empty", "The model gave an empty summary.")
        summary: str = _json.clean(reading.text.strip())
        return summary

    def _count(self, more: Usage) -> None:
        tokens = Tokens(**{kind: count + getattr(more.tokens, kind) for kind, count in self.usage.tokens})
        cost = self.usage.cost if more.cost is None else (self.usage.cost or 0) + more.cost
        self.usage = Usage(tokens=tokens, cost=cost)


class _Reading:
    def __init__(self) -> None:
        self.text = ""
        self.tokens: Tokens | None = None
        self._text_parts: set[int] = set()

    def take(self, events: list[stream.StreamEvent]) -> None:
        self.tokens = next((e.tokens for e in reversed(events) if isinstance(e, stream.UsageReport)), self.tokens)
        for event in events:
            if isinstance(event, stream.PartStart) and event.kind == "text":
                self._text_parts.add(event.key)
            elif isinstance(event, stream.PartDelta) and event.key in self._text_parts:
                self.text += event.text
            elif isinstance(event, stream.StreamFinish) and event.reason == "content-filter":
                raise ProviderError("content-filter", event.detail or "The provider's filter ended the summary.")
            elif isinstance(event, stream.StreamFinish) and event.reason == "length":
                raise ProviderError("invalid-output", "The summary was cut off at the model's output limit.")
        if len(self.text) > _MAX_SUMMARY:
            raise ProviderError("invalid-output", f"The summary went on beyond {_MAX_SUMMARY:,} characters.")


def _transcribe(entry: Entry) -> str:
    if isinstance(entry, UserEntry):
        return f"[user]\n{entry.text}" + "\n[an image]" * len(entry.images)
    lines = ["[agent]"]
    for part in entry.parts:
        if not isinstance(part, Said):
            lines.append(f"[call] {part.name} {clip(_json.dumps(part.input).decode(), 2000)}")
            lines.append(f"[{'error' if part.failed else 'result'}] {clip(part.output, 4000)}")
        elif part.kind == "text":
            lines.append(part.text)
    return "\n".join(lines)

"""Which part of the conversation a summary replaces, and how what the model has yet to see is made to fit."""

from dataclasses import dataclass
from typing import Literal

from agentls.agent.host import StepContext
from agentls.agent.prompt.render import OUTPUT_ADDRESS, estimate, fair_share, tokens_in
from agentls.pacing import pace
from agentls.providers.types import AssistantEntry, Entry, UserEntry
from agentls.store.messages import Record
from agentls_protocol.events import NoteAdded
from agentls_protocol.messages import AssistantMessage, ToolPart, UserMessage

MAX_RESERVE = 32_000
"""Tokens kept free for the reply: a fifth of the window, up to this."""
MAX_RECENT = 20_000
"""Tokens of recent history that stay verbatim: a fifth of the window, up to this."""
_LITTLE = 2000
_LEAST_RESULT = 100
_NO_ROOM = "There was no room for your last calls' results. `read` takes these addresses; for an image, call again."

Reason = Literal["manual", "auto", "overflow"]
Conversation = list[tuple[Record, Entry]]


def window_of(context: StepContext) -> int:
    return context.model.context or 2**31


def reserve(window: int) -> int:
    return min(window // 5, MAX_RESERVE)


def recent(window: int) -> int:
    return min(window // 5, MAX_RECENT)


def size_of(conversation: Conversation) -> int:
    return sum(estimate(entry).total() for _, entry in conversation)


@dataclass(frozen=True)
class Split:
    conversation: Conversation
    sizes: list[int]
    """Of each message, in tokens."""
    cut: int
    """The first message that stays. A message holds its calls and their results."""
    unseen: int
    """The first that the model has not answered, or whose results it has not seen."""
    window: int
    most_kept: int
    """After an overflow the window cannot be believed, so what stays must be smaller than what was refused."""

    @classmethod
    async def of(cls, context: StepContext, reason: Reason) -> "Split":
        conversation, window = await context.history.conversation(), window_of(context)
        sizes = []
        for _, entry in conversation:
            sizes.append(estimate(entry).total())
            await pace()
        most_kept = max(sum(sizes) // 2, _LITTLE) if reason == "overflow" else window
        budget = min(recent(window), sum(sizes) // 2)
        unseen = cut = len(conversation)
        while unseen and not _is_an_answer(*conversation[unseen - 1]):
            unseen -= 1
        kept = 0
        while cut and (kept := kept + sizes[cut - 1]) <= (min(window // 2, most_kept) if cut > unseen else budget):
            cut -= 1
        if unseen and isinstance(last := conversation[unseen - 1][1], AssistantEntry) and last.local_calls():
            unseen -= 1
        first = next((index for index in range(unseen, cut) if _is_a_result(conversation[index][0])), cut)
        if _least_size(conversation[first:]) <= min(window // 2, most_kept):  # else no request would ever fit again
            cut = first
        while cut < len(conversation) and isinstance(conversation[cut][0], NoteAdded):
            cut += 1
        return cls(conversation, sizes, cut, unseen, window, most_kept)

    @property
    def older(self) -> Conversation:
        return self.conversation[: self.cut]

    @property
    def kept(self) -> Conversation:
        return self.conversation[self.cut :]

    @property
    def older_size(self) -> int:
        return sum(self.sizes[: self.cut])

    @property
    def keep_from(self) -> str | None:
        return self._id_at(self.cut)

    @property
    def summary_ends_before(self) -> str | None:
        """The model summarises all that it has seen, not just the older part: that is what the provider has cached."""
        return self._id_at(max(self.cut, self.unseen))

    @property
    def passed_over(self) -> list[str]:
        """What to say of the notes and results that the model has not seen, and that do not stay."""
        told = []
        for record, _ in self.conversation[self.unseen : self.cut]:
            if isinstance(record, NoteAdded):
                told.append(record.text)
            elif isinstance(record, UserMessage) and record.synthetic:
                told.append(f"There was no room for a report: `read` {OUTPUT_ADDRESS}{record.id}")
            elif calls := local_calls(record):
                lines = (
                    f"- {call.name} {call.title or ''} ({call.status}): {OUTPUT_ADDRESS}{call.id}" for call in calls
                )
                told.append("\n".join([_NO_ROOM, *lines]))
        return told

    @property
    def has_little_to_summarise(self) -> bool:
        return self.older_size < min(_LITTLE, self.window // 10)

    def shorten_unseen(self, rest: int) -> tuple[dict[str, int], int]:
        """How many characters of each unseen result fit beside `rest` tokens, for those that do not fit whole.

        Also gives the tokens that this frees. Results may take half the reserve, rather than be cut.
        """
        room = min(max(self.window - reserve(self.window) // 2 - rest, self.window // 4), self.most_kept)
        texts = dict(text for message in self.conversation[max(self.cut, self.unseen) :] for text in _texts(*message))
        sizes = {key: tokens_in(text) for key, text in texts.items()}
        if (excess := size_of(self.kept) - room) <= 0 or not sizes:
            return {}, 0
        share = fair_share(list(sizes.values()), sum(sizes.values()) - excess, _LEAST_RESULT)
        limits = {key: len(texts[key]) * share // size for key, size in sizes.items() if size > share}
        return limits, sum(sizes[key] - share for key in limits)

    def _id_at(self, index: int) -> str | None:
        return self.conversation[index][0].id if index < len(self.conversation) else None


def _is_an_answer(record: Record, entry: Entry) -> bool:
    """A reply that broke off before any call has made no use of what came before it."""
    broken = isinstance(record, AssistantMessage) and record.error
    return isinstance(entry, AssistantEntry) and bool(entry.local_calls() or not broken)


def _is_a_result(record: Record) -> bool:
    if isinstance(record, AssistantMessage):
        return any(isinstance(part, ToolPart) for part in record.parts)
    return isinstance(record, UserMessage) and record.synthetic


def _texts(record: Record, entry: Entry) -> list[tuple[str, str]]:
    if isinstance(entry, UserEntry):
        return [(record.id, entry.text)] if isinstance(record, UserMessage) else []
    return [(part.id, call.output) for part, call in zip(local_calls(record), entry.local_calls(), strict=True)]


def local_calls(record: Record) -> list[ToolPart]:
    parts = record.parts if isinstance(record, AssistantMessage) else ()
    return [part for part in parts if isinstance(part, ToolPart) and not part.hosted]


def _least_size(messages: Conversation) -> int:
    """With their texts cut as short as may be. Arguments and images cannot be cut."""
    sizes = (tokens_in(text) for message in messages for _, text in _texts(*message))
    return size_of(messages) - sum(max(size - _LEAST_RESULT, 0) for size in sizes)

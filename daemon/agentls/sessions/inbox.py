"""Waiting input: whom it came from, the order in which it joins the conversation, and a session's title from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile

from agentls_protocol.sessions import Input

LONG_PROMPT = 100_000
"""Characters. Others get a turn between the stages of storing and sending more than this."""
_TITLE_LENGTH = 60


@dataclass(frozen=True, slots=True)
class Sender:
    """The client whose environment, buffers and tools a turn uses. It is never stored, since `env` holds keys."""

    id: str
    env: Mapping[str, str] = field(repr=False)
    may_consent: bool
    is_connected: Callable[[], bool]
    patience: float | None = None
    """As the request gave it. Children and reports have the same sender, and so the same patience."""


def due(waiting: list[Input], *, starting: bool) -> list[Input]:
    """All steers. A turn that starts with no steer of a user's takes one queued prompt. Nothing passes a compaction.

    A review goes alone, since its turn asks nothing of the session's model.
    """
    eligible = list(takewhile(lambda item: item.kind == "prompt", waiting))
    steers = [item for item in eligible if item.delivery == "steer"]
    if starting and all(item.synthetic for item in steers):
        queued = [item for item in eligible if item.delivery != "steer"][:1]
        return queued if queued and queued[0].review else steers + queued
    return steers


def is_long(inputs: list[Input]) -> bool:
    return sum(len(item.text) for item in inputs) > LONG_PROMPT


def due_compaction(waiting: list[Input], *, starting: bool) -> Input | None:
    return None if due(waiting, starting=starting) else compaction_in(waiting)


def title_of(text: str) -> str:
    """The first line. One that only announces what follows, such as "Fix this problem:", takes the next along."""
    lines = [" ".join(line.split()) for line in text.strip()[:1000].split("\n") if not line.startswith("```")]
    line, following, *_ = [*filter(None, lines), "", ""]
    line = f"{line} {following.removeprefix('- ')}".strip() if line.endswith(":") else line
    return line if len(line) <= _TITLE_LENGTH else line[:_TITLE_LENGTH].rsplit(" ", 1)[0] + "…"


def compaction_in(inputs: list[Input]) -> Input | None:
    return next((item for item in inputs if item.kind == "compaction"), None)

"""How long a turn may wait for its provider, and how a wait is worded. A command loads this without pydantic."""

import math
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agentls_protocol.sessions import PendingRetry

INTERACTIVE_PATIENCE = 6 * 3600
"""What our own clients send for a person. It outlasts a plan's five-hour window."""


def span(seconds: float) -> str:
    """`45 s`, `12 min`, `3 h 5 min` or `4 days`, rounded up."""
    if math.ceil(seconds) < 60:
        return f"{math.ceil(seconds)} s"
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    if hours >= 48:
        return f"{math.ceil(seconds / 86400)} days"
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)


def trying_again(until: int, now: int | None = None) -> str:
    """Both are in milliseconds since the epoch. A long wait also names its end, since the line may not be redrawn."""
    seconds = (until - (time.time() * 1000 if now is None else now)) / 1000
    if seconds <= 0:
        return "Trying again"
    at = time.strftime(", at %H:%M", time.localtime(until / 1000)) if 60 < seconds < 86400 else ""
    return f"Trying again in {span(seconds)}{at}"


class WaitLines:
    """For a log, to which lines can only be added: an outage of hours must not fill it with one an attempt."""

    def __init__(self) -> None:
        self._cause = ""
        self._told = -math.inf

    def news(self, retry: "PendingRetry | None", now: int | None = None) -> str | None:
        now = round(time.time() * 1000) if now is None else now
        if retry is None or retry.time <= now:
            return None
        if retry.error.message == self._cause and retry.attempt > 5 and retry.time - self._told < 600_000:
            return None
        self._cause, self._told = retry.error.message, retry.time
        stop = "" if self._cause.endswith((".", "?", "!")) else "."
        return f"{self._cause}{stop} {trying_again(retry.time, now)}."

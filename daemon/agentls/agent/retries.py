"""When a model request is tried again."""

from agentls.providers.types import ProviderError

DELAYS = (2.0, 4.0, 8.0, 16.0)


class Backoff:
    def __init__(self) -> None:
        self._delays = iter(DELAYS)

    def delay_after(self, error: ProviderError) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        delay = next(self._delays, None) if error.retryable else None
        return delay and max(delay, error.retry_after or 0)

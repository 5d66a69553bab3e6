"""Whom an input came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Sender:
    """The client whose environment, buffers and tools a turn uses. It is never stored, since `env` holds keys."""

    id: str
    env: Mapping[str, str] = field(repr=False)
    may_consent: bool
    is_connected: Callable[[], bool]

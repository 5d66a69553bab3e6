"""What goes into a request on any wire, and how a request fails."""

from dataclasses import dataclass
from typing import Any, Literal

from agentls_protocol.errors import AgentlsError

State = dict[str, Any]
"""A provider's own JSON on a part. Only the wire that made it looks inside."""


@dataclass(frozen=True, slots=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True, slots=True)
class UserEntry:
    """A prompt, or a note from the daemon. Several may follow each other, or follow tool results."""

    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class Said:
    kind: Literal["text", "reasoning"]
    text: str
    state: State | None = None


@dataclass(frozen=True, slots=True)
class Call:
    """A settled tool call, with its result. `call_id` and `name` are as the model gave them: possibly junk."""

    call_id: str
    name: str
    input: dict[str, Any]
    output: str
    failed: bool = False
    hosted: bool = False
    images: tuple[Image, ...] = ()
    state: State | None = None


@dataclass(frozen=True, slots=True)
class AssistantEntry:
    model: str
    """PROVIDER/MODEL. The parts' state goes back to this model only."""
    parts: tuple[Said | Call, ...]
    paused: bool = False
    """The provider paused here, and carries on if a request ends with this entry."""


Entry = UserEntry | AssistantEntry


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Preamble:
    """All of a request but its history."""

    system: str
    tools: tuple[ToolSpec, ...]
    cache_key: str


FailureKind = Literal[
    "invalid-request",
    "auth",
    "forbidden",
    "not-found",
    "rate-limit",
    "quota",
    "content-filter",
    "context-overflow",
    "server",
    "transport",
    "timeout",
    "invalid-output",
    "no-route",
    "unknown",
]


class ProviderError(AgentlsError):
    """A failed request. `message` keeps the provider's own sentence, and never holds a key."""

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        status: int | None = None,
        retry_after: float | None = None,
        should_retry: bool = True,
        stale_state: bool = False,
    ) -> None:
        super().__init__(f"provider.{kind}", message)
        self.kind = kind
        self.status = status
        self.retry_after = retry_after
        self.retryable = should_retry and kind in ("rate-limit", "server", "transport", "timeout")
        self.stale_state = stale_state
        """The request was refused for its reasoning state, and may pass without it."""

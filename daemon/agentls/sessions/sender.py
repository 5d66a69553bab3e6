from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Sender:
    """The client on whose behalf a run works. It lives in memory only, since its environment holds keys."""

    id: str | None
    env: Mapping[str, str] = field(repr=False)
    may_consent: bool = True

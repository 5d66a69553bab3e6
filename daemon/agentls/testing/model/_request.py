"""A request that the scripted model received, read the same way on every wire."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass(eq=False)
class Reading:
    """What a request's body holds, whatever its wire."""

    # No plain defaults: as class attributes, they would hide these fields from `Request.__getattr__`.
    model: str
    system: str
    forbids_tools: bool
    schemas: dict[str, Any] = field(default_factory=dict)
    """Each tool's JSON schema, by name."""
    messages: list[tuple[str, str]] = field(default_factory=list)
    """Each prompt, reply and tool result as (`user` | `assistant` | `tool`, its text)."""
    calls: list[tuple[str, Any]] = field(default_factory=list)
    """The history's tool calls, hosted ones included, as (name, input)."""
    reasoning: list[str] = field(default_factory=list)
    """The reasoning that was sent back."""
    images: list[bytes] = field(default_factory=list)


class Request(Reading):
    def __init__(
        self, wire: str, path: str, headers: dict[str, str], raw: bytes, read: Callable[["Request"], Reading]
    ) -> None:
        self.wire = wire
        self.path = path
        self.headers = headers
        """By lower-case name."""
        self.raw = raw
        self.received = time.perf_counter()
        self._read = read

    def __getattr__(self, name: str) -> Any:
        """Reads the body when one of `Reading`'s fields is first asked for."""
        if name not in Reading.__annotations__:
            raise AttributeError(f"A request has no attribute {name!r}")
        vars(self).update(vars(self._read(self)))
        return vars(self)[name]

    @cached_property
    def body(self) -> Any:
        return json.loads(self.raw)

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return list(self.schemas)

    @property
    def results(self) -> list[str]:
        return [text for role, text in self.messages if role == "tool"]

    @property
    def cache_key(self) -> str | None:
        return self.body.get("prompt_cache_key") or self.headers.get("x-session-affinity")

    @property
    def text(self) -> str:
        """The system prompt and every message."""
        return "\n".join([self.system, *(text for _, text in self.messages)])

    def __repr__(self) -> str:
        return f"<Request {self.wire} {self.raw[-300:]!r}>"

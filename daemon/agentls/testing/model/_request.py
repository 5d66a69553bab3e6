"""A request that the scripted model received, read the same way on every wire."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any


@dataclass
class Reading:
    """What a wire found in a request's body."""

    model: str = ""
    system: str = ""
    schemas: dict[str, Any] = field(default_factory=dict)
    messages: list[tuple[str, str]] = field(default_factory=list)
    calls: list[tuple[str, Any]] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    images: list[bytes] = field(default_factory=list)
    forbids_tools: bool = False


class Request:
    """The body is parsed when it is first looked at."""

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

    @cached_property
    def body(self) -> Any:
        return json.loads(self.raw)

    @cached_property
    def _reading(self) -> Reading:
        return self._read(self)

    @property
    def model(self) -> str:
        return self._reading.model

    @property
    def system(self) -> str:
        return self._reading.system

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return list(self._reading.schemas)

    @property
    def schemas(self) -> dict[str, Any]:
        """Each tool's JSON schema, by name."""
        return self._reading.schemas

    @property
    def forbids_tools(self) -> bool:
        return self._reading.forbids_tools

    @property
    def messages(self) -> list[tuple[str, str]]:
        """Each prompt, reply and tool result as (`user` | `assistant` | `tool`, its text)."""
        return self._reading.messages

    @property
    def calls(self) -> list[tuple[str, Any]]:
        """The history's tool calls, hosted ones included, as (name, input)."""
        return self._reading.calls

    @property
    def results(self) -> list[str]:
        return [text for role, text in self.messages if role == "tool"]

    @property
    def reasoning(self) -> list[str]:
        """The reasoning that was sent back."""
        return self._reading.reasoning

    @property
    def images(self) -> list[bytes]:
        return self._reading.images

    @property
    def cache_key(self) -> str | None:
        return self.body.get("prompt_cache_key") or self.headers.get("x-session-affinity")

    @property
    def text(self) -> str:
        """The system prompt and every message."""
        return "\n".join([self.system, *(text for _, text in self.messages)])

    def __repr__(self) -> str:
        return f"<Request {self.wire} {self.raw[-300:]!r}>"

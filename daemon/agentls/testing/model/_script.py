"""The words in which a test writes the model's replies."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

import anyio.to_thread

from agentls_protocol.messages import Tokens

Finish = Literal["stop", "length", "content-filter", "pause"]


class Gate:
    """Stalls a reply at this point until the test opens it."""

    def __init__(self) -> None:
        self._reached = threading.Event()
        self._opened = threading.Event()
        self._abandoned = threading.Event()

    async def reached(self, timeout: float = 60) -> None:
        """Returns once all that comes before the gate has been sent."""
        await _wait(self._reached, timeout, "No reply reached the gate.")

    async def abandoned(self, timeout: float = 60) -> None:
        """Returns once the client has hung up on the stalled reply."""
        await _wait(self._abandoned, timeout, "The client did not hang up.")

    def open(self) -> None:
        self._opened.set()

    def _hold(self, hung_up: Callable[[], bool]) -> None:
        self._reached.set()
        while not self._opened.wait(0.01):
            if hung_up():
                self._abandoned.set()
                raise ConnectionAbortedError


async def _wait(event: threading.Event, timeout: float, complaint: str) -> None:
    if not event.is_set() and not await anyio.to_thread.run_sync(event.wait, timeout, abandon_on_cancel=True):
        raise TimeoutError(complaint)


@dataclass(frozen=True)
class Reasoning:
    """One delta of reasoning. Neighbours make one part, which is signed on the wires that sign."""

    text: str


@dataclass(frozen=True)
class Call:
    """A tool call. A string as `input` is sent as it is, so it need not be JSON."""

    name: str
    input: Mapping[str, Any] | str = field(default_factory=dict)
    _: KW_ONLY
    id: str | None = None
    pause: "Gate | Drop | None" = None
    """What happens halfway through the arguments."""


@dataclass(frozen=True)
class Hosted:
    """A call that the provider runs itself. With no `result`, none is sent."""

    name: str
    input: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    result: str | None = None
    id: str | None = None


@dataclass(frozen=True)
class Raw:
    """Bytes that go into the stream as they are."""

    data: bytes


@dataclass(frozen=True)
class Drop:
    """Cuts the connection."""


Item = str | Reasoning | Call | Hosted | Gate | Raw | Drop


class Reply:
    """A streamed reply. Each string is one delta, and neighbouring strings make one part.

    With `finish=None` the stream ends in good order but never says that the reply is over.
    Without `usage`, a token is four bytes.
    """

    def __init__(self, *items: Item, finish: Finish | None = "stop", usage: Tokens | None = None) -> None:
        self.items = items
        self.finish = finish
        self.usage = usage


@dataclass(frozen=True)
class Failure:
    """An HTTP error, in the shape that the wire gives its errors."""

    status: int
    message: str
    _: KW_ONLY
    retry_after: float | None = None
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Response:
    """A whole HTTP response, byte for byte: a recording, or a proxy's error page."""

    body: bytes | str
    _: KW_ONLY
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})
    chunk_size: int | None = None
    """Sends the body in pieces of this many bytes."""
    cut: bool = False
    """Cuts the connection after the body, instead of ending it."""


Answer = Reply | Failure | Response

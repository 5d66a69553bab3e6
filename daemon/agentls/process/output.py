"""A command's output on its way to the model: bounded, and readable whatever was printed."""

import codecs
import re
from collections.abc import Callable

import anyio

from agentls.text.encoding import to_text

MAX_OUTPUT = 8_000_000
"""Characters of a command's output, or of any tool's result, that are stored."""
OUTPUT_TAIL = 16_000
"""Characters of a running tool's output that a late subscriber gets, and that survive a crash."""
_MAX_KEPT = MAX_OUTPUT - 4_000
"""Bytes that are kept whole. The rest of the cap is room for what is said about the command."""
_END = 500_000
"""Bytes kept at either end of anything longer. Nobody searches the middle of a flood."""
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\([B0])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_PIECE = 50_000
"""Characters that one call works on: no other thread runs meanwhile."""
_FRAME = 0.04
"""Seconds between two pieces of live output."""
_MAX_PER_FRAME = 256 * 1024


class Output:
    """Keeps a byte stream, or if it is too long, its head and its tail."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._data += data
        if len(self._data) > (4 * _END if self._dropped else _MAX_KEPT):
            self._dropped += len(self._data) - 2 * _END
            del self._data[_END:-_END]

    def tail(self, size: int) -> bytes:
        return bytes(self._data[-size:])

    async def read(self, *, keep: bool = False) -> str:
        """All that came since the last read. With `keep`, the next read gets it again."""
        gap = f"\n[{self._dropped:,} bytes of output were dropped here]\n" if self._dropped else ""
        data = b"".join([self._data[:_END], gap.encode(), self._data[_END:]])
        if not keep:
            self._data, self._dropped = bytearray(), 0
        return await anyio.to_thread.run_sync(readable, data) if len(data) > 100_000 else readable(data)


class LiveOutput(Output):
    """Also shows output as it comes. What comes faster than anyone could read it is not shown."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show = show
        self._waiting = bytearray()
        self._skipped = False
        self._arrived = anyio.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        super().add(data)
        self._waiting += data
        if len(self._waiting) > _MAX_PER_FRAME:
            del self._waiting[: -_MAX_PER_FRAME // 8]
            self._skipped = True
        self._arrived.set()

    async def run(self) -> None:
        try:
            while True:
                await self._arrived.wait()
                self._arrived = anyio.Event()
                self.flush()
                await anyio.sleep(_FRAME)
        finally:
            self.flush()

    def flush(self) -> None:
        if self._skipped:
            self._show(f"\n[…]\n{_ESCAPES.sub('', self._decoder.decode(self._waiting[-_MAX_PER_FRAME // 8 :]))}")
        elif text := _ESCAPES.sub("", self._decoder.decode(self._waiting)):
            self._show(text)
        self._waiting.clear()
        self._skipped = False


def readable(data: bytes) -> str:
    """The text as a terminal would leave it: no colour codes, and only the last state of a progress bar."""
    text = _ESCAPES.sub(lambda _: "", to_text(data))  # with a function, other threads get a turn between matches
    text = "".join(_CONTROLS.sub("\ufffd", text[start : start + _PIECE]) for start in range(0, len(text), _PIECE))
    if "\r" not in text:
        return text
    pieces, start = [], 0
    while start < len(text):
        end = text.find("\n", start + _PIECE) + 1 or len(text)
        pieces.append("\n".join([line.rstrip("\r").rpartition("\r")[2] for line in text[start:end].split("\n")]))
        start = end
    return "".join(pieces)


def excerpt(text: str, length: int) -> str:
    """Its start and its end, for places where no more is stored than is shown."""
    if len(text) <= length:
        return text
    return f"{text[: length // 4]}\n[{len(text) - length:,} characters are left out]\n{text[-length * 3 // 4 :]}"

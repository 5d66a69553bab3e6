"""A command's output on its way to the model: bounded, and readable whatever was printed."""

import codecs
import re
from collections import deque

from agentls.tools.base import OUTPUT_CAP

_HALF = OUTPUT_CAP // 2 - 2_000
"""Bytes kept at either end. The rest of the cap is room for what is said about the command."""
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|\([B0])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


def _latin1(error: UnicodeError) -> tuple[str, int]:
    """What is not UTF-8 is most often Windows-1252."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("agentls.cp1252", _latin1)


class Output:
    """Keeps the head and the tail of a byte stream."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_size = 0
        self._dropped = 0

    def add(self, data: bytes) -> None:
        room = _HALF - len(self._head)
        self._head += data[:room]
        if data := data[room:]:
            self._tail_size += len(data)
            if self._tail and len(self._tail[-1]) < 4096:  # a million tiny pieces would cost more than their bytes
                data = self._tail.pop() + data
            self._tail.append(data)
        while self._tail_size > _HALF:
            self._dropped += (size := len(self._tail.popleft()))
            self._tail_size -= size

    @property
    def size(self) -> int:
        return len(self._head) + self._tail_size

    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes of output were dropped here]\n" if self._dropped else ""
        return readable(b"".join([self._head, gap.encode(), *self._tail]))


def readable(data: bytes) -> str:
    """The text as a terminal would leave it: no colour codes, and only the last state of a progress bar."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode(errors="replace" if b"\0" in data else "agentls.cp1252")
    text = _CONTROLS.sub("\ufffd", _ESCAPES.sub("", text).replace("\0", "\n" if "\ufffd" not in text else "\0"))
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text

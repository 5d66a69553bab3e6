"""Reading from the terminal and writing to it, where the chat needs more than prompt-toolkit does."""

import os
import re
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.posix_utils import PosixStdinReader
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout.screen import Screen
from prompt_toolkit.output.vt100 import Vt100_Output

_SHIFT_ENTER = ("\x1b[13;2u", "\x1b[27;2;13~")
_BURST = 200
"""So many characters at once were not typed."""
_BURST_SECONDS = 0.05
_FURTHER_LINE = re.compile(r"\r.{8}", re.DOTALL)
"""At an ask this much is a paste already, since a first line such as "ok" would allow it."""
_PASTABLE = re.compile(r"(?>[^\x00-\x08\x0e-\x1f\x7f]|\x1b\[[\d;]*[mK])*+(?:\x1b\[?[\d;]*)?")
"""Text, with the colours of a log, the last of which may be cut short. Any other control character is a key."""
_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_RESIZE_SECONDS = 0.4
"""tmux reports resizes at most four times a second."""


class _Reader(PosixStdinReader):
    marked = False
    """Whether a bracketed paste starts or ends in what was read last."""

    def read(self, count: int = 1024) -> str:
        text = super().read(count)
        self.marked = "\x1b[200~" in text or "\x1b[201~" in text
        return text


class Input(Vt100Input):
    """Knows a paste that the terminal has not bracketed, so that its lines are not each sent as a message."""

    stdin_reader: _Reader

    def __init__(self, is_answering: Callable[[], bool]) -> None:
        super().__init__(sys.stdin)
        self._is_answering = is_answering
        self.stdin_reader = _Reader(0, errors="replace", encoding=sys.stdin.encoding)
        ANSI_SEQUENCES.update(dict.fromkeys(_SHIFT_ENTER, Keys.ControlJ))

    def read_keys(self) -> list[KeyPress]:
        keys = super().read_keys()
        text = "".join(key.data for key in keys)
        is_burst = len(keys) >= _BURST or (self._is_answering() and _FURTHER_LINE.search(text))
        if not is_burst or self.stdin_reader.marked or not _PASTABLE.fullmatch(text):
            return _without_unknown(keys)
        pieces = [key.data for key in keys + self.flush_keys()]
        while not self.closed and select.select([self], [], [], _BURST_SECONDS)[0]:
            pieces.append(self.stdin_reader.read(1 << 16))  # as keys, a megabyte would take seconds
        text = "".join(pieces)
        if text.find("\r") == len(text) - 1:  # one line, and the Enter that sends it
            return [KeyPress(Keys.BracketedPaste, text[:-1]), KeyPress(Keys.Enter, "\r")]
        return [KeyPress(Keys.BracketedPaste, text)]


def _without_unknown(keys: list[KeyPress]) -> list[KeyPress]:
    """prompt-toolkit takes a key that it does not know, such as Ctrl-., for text after an Esc, which stops the turn."""
    spelled = "".join(key.data if len(key.data) == 1 else "\0" for key in keys)
    unknown = {index for found in _SEQUENCE.finditer(spelled) for index in range(*found.span())}
    return [key for index, key in enumerate(keys) if index not in unknown]


class Output(Vt100_Output):
    """Writes each frame at once, with the lines that were printed above it, so that nothing flickers."""

    def __init__(self) -> None:
        super().__init__(sys.stdout, _terminal_size, os.environ.get("TERM"), enable_cpr=False)
        self._in_frame = False
        self._drawn: tuple[Screen, Point] | None = None
        self._size = self.get_size()
        self._printed = self._resized = 0.0

    def begin_frame(self) -> None:
        self._in_frame = True
        self.write_raw("\x1b[?2026h")  # a terminal that knows this paints the frame whole

    def print(self, text: str) -> None:
        self._printed = time.monotonic()
        self.write_raw(text)

    def end_frame(self, drawn: tuple[Screen, Point] | None) -> None:
        if (size := self.get_size()) != self._size:
            self._size, self._resized = size, time.monotonic()
        self._in_frame, self._drawn = False, drawn
        self.write_raw("\x1b[?2026l")
        self.flush()

    def flush(self) -> None:
        if not self._in_frame:
            with suppress(OSError):  # the terminal is gone, and its input says so
                super().flush()

    def erase_down(self) -> None:
        self.cursor_up(self._rows_gained())
        self._drawn = None
        # Not from the first column: in the top left corner, tmux would move what is erased to the scrollback.
        self.write_raw("\x1b[K\x1b[C\x1b[J\x1b[D")

    def _rows_gained(self) -> int:
        """A terminal that is made narrower breaks the rows above the cursor anew.

        During a drag it may say so late, after further lines were printed. A stray row is then better than a lost one.
        """
        columns, late = self.get_size().columns, time.monotonic() - min(self._printed, self._resized) < _RESIZE_SECONDS
        if self._drawn is None or columns >= self._size.columns or late:
            return 0
        screen, cursor = self._drawn
        rows = (screen.data_buffer[y].items() for y in range(cursor.y))
        ends = (max((x for x, cell in row if cell.char != " "), default=0) for row in rows)
        return sum(end // columns for end in (*ends, cursor.x))


def _terminal_size() -> Size:
    with suppress(OSError):
        columns, rows = os.get_terminal_size(1)
        return Size(rows or 24, columns or 80)
    return Size(24, 80)

"""The daemon's copy of an editor's text, and LSP's positions in it."""

from functools import cached_property
from typing import Literal, NamedTuple

from agentls.text.lines import bare, split_lines
from agentls.text.merge import common_start, line_opcodes

PositionEncoding = Literal["utf-8", "utf-16", "utf-32"]
Point = tuple[int, int]
"""A line and a character, from 0, the character counted in the position encoding's units."""

_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2)}


class Change(NamedTuple):
    start: Point
    end: Point
    text: str


def to_units(text: str, encoding: PositionEncoding) -> int:
    """The length of `text` as the editor counts it."""
    if encoding == "utf-32" or text.isascii():
        return len(text)
    codec, width = _UNITS[encoding]
    return len(text.encode(codec, "surrogatepass")) // width


def _to_index(line: str, units: int, encoding: PositionEncoding) -> int:
    """Where a position falls in `line`. Past the end means before the ending; inside a character, before it."""
    index = min(units, len(bare(line)))
    # No character takes more than four units, so this step never goes back too far.
    while (excess := to_units(line[:index], encoding) - units) > 0:
        index -= -(-excess // 4)
    return index


class Document:
    """Kept as lines, so that a keystroke costs its line and not the file."""

    def __init__(self, text: str, encoding: PositionEncoding = "utf-16") -> None:
        self.text, self.encoding = text, encoding

    @cached_property
    def text(self) -> str:
        return "".join(self.lines)

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    def replace(self, text: str) -> None:
        self.__dict__.pop("lines", None)
        self.text = text

    def _line(self, number: int) -> str:
        return self.lines[number] if number < len(self.lines) else ""

    def apply(self, change: Change) -> None:
        (first, start), (last, end) = sorted((self._locate(change.start), self._locate(change.end)))
        # The line before is split again too: a CR at its end may meet a new LF.
        above = max(first - 1, 0)
        text = "".join(self.lines[above:first]) + self._line(first)[:start] + change.text + self._line(last)[end:]
        self.lines[above : last + 1] = split_lines(text)
        self.__dict__.pop("text", None)

    def apply_together(self, changes: list[Change]) -> None:
        """Applies changes that all refer to the text as it is now, as the edits of one LSP request do."""
        for change in reversed(sorted(changes, key=lambda change: change.start)):  # noqa: C413 - ties are reversed too
            self.apply(change)

    def between(self, start: Point, end: Point) -> str:
        (first, head), (last, tail) = sorted((self._locate(start), self._locate(end)))
        return ("".join(self.lines[first:last]) + self._line(last)[:tail])[head:]

    def changes_to(self, text: str) -> list[Change]:
        """The smallest changes that together turn this document into `text`, so that cursors and marks stay put."""
        new = split_lines(text)
        changes = []
        for tag, i1, i2, j1, j2 in line_opcodes(self.lines, new):
            if tag == "replace" and i2 - i1 == j2 - j1:
                changes += [self._narrowed(i1 + n, self.lines[i1 + n], new[j1 + n]) for n in range(i2 - i1)]
            elif tag != "equal":
                changes.append(self._narrowed(i1, "".join(self.lines[i1:i2]), "".join(new[j1:j2])))
        return changes

    def _narrowed(self, line: int, old: str, new: str) -> Change:
        head = common_start(old, new)
        head -= _splits_crlf(old, head) or _splits_crlf(new, head)
        tail = common_start(old[head:][::-1], new[head:][::-1])
        tail -= tail > 0 and (_splits_crlf(old, len(old) - tail) or _splits_crlf(new, len(new) - tail))
        start, end = self._after(line, old[:head]), self._after(line, old[: len(old) - tail])
        return Change(start, end, new[head : len(new) - tail])

    def _after(self, line: int, text: str) -> Point:
        """The position reached by reading `text` from the start of a line."""
        *whole, rest = split_lines(text + ".")
        return line + len(whole), to_units(rest[:-1], self.encoding)

    def _locate(self, point: Point) -> tuple[int, int]:
        line, units = point
        if line < len(self.lines):
            return line, _to_index(self.lines[line], units, self.encoding)
        if not self.lines or self.lines[-1].endswith(("\n", "\r")):
            return len(self.lines), 0
        return len(self.lines) - 1, len(self.lines[-1])


def _splits_crlf(text: str, index: int) -> bool:
    return index > 0 and text[index - 1 : index + 1] == "\r\n"

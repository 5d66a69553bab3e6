"""A text in numbered lines, a page at a time."""

from typing import NamedTuple

from agentls.text.lines import with_lf
from agentls.text.match import Span
from agentls.tools.base import MAX_PAGE, ToolError

_LINES = 2000
_WIDTH = 2000
_STRIDE = 100_000


class Page(NamedTuple):
    rows: list[str]
    lines: range
    """Those that it shows, from 0."""
    total: int
    spans: list[Span]
    """The characters that it shows, with each line's ending as one."""
    length: int
    """Of the whole text, counted in the same way."""
    part: str = ""
    """The other arguments that reading on takes."""

    @property
    def extent(self) -> str:
        return f"Lines {self.lines.start + 1}-{self.lines.stop} of {self.total}."

    @property
    def sequel(self) -> str:
        last = self.lines.stop
        return f"\n({self.extent} For more, read with {self.part}offset {last + 1}.)" if last < self.total else ""

    @property
    def text(self) -> str:
        return "\n".join(self.rows) + self.sequel


def page(
    text: str, first: int = 1, limit: int | None = None, column: int | None = None, room: int = MAX_PAGE, part: str = ""
) -> Page:
    """As many lines as fit. A negative `first` counts from the end.

    Long lines are cut. But given a `column`, the page starts there and all of its room goes to them, as it does to a
    line that is asked for alone.
    """
    if not text:
        return Page(["(The file is empty.)"], range(0), 0, [], 0)
    text = with_lf(text).removesuffix("\n")
    if first > (total := text.count("\n") + 1):
        raise ToolError(f"Line {first} is past the end: there are {total}.")
    start = first - 1 if first > 0 else max(0, total + first)
    at, count = _start_of(text, start), min(limit if limit and limit > 0 else _LINES, room)
    lines, skipped = text[at:].split("\n", count)[:count], max(column or 1, 1) - 1
    if skipped > len(lines[0]):
        raise ToolError(f"Column {column} is past the end: line {start + 1} has {len(lines[0])} characters.")
    width = room - 200 if column or limit == 1 else _WIDTH
    rows, spans = list[str](), list[Span]()
    for number, line in enumerate(lines, start + 1):
        end = min(len(line), skipped + width)
        row = f"{number}\t{'…' * bool(skipped)}{line[skipped:end]}"
        if end < len(line):
            row += f"… ({len(line) - end:,} more characters: read with {part}offset {number}, column {end + 1})"
        if (room := room - len(row) - 1) < 0:
            break
        rows.append(row)
        spans.append((at + skipped, at + end + (end == len(line))))
        at, skipped = at + len(line) + 1, 0
    return Page(rows, range(start, start + len(rows)), total, spans, len(text) + 1, part)


def _start_of(text: str, line: int) -> int:
    """Without a list of all lines, which takes twenty times the size of a file of short ones."""
    at = 0
    while line > (within := text.count("\n", at, at + _STRIDE)):
        at, line = at + _STRIDE, line - within
    stretch = text[at : at + _STRIDE]
    return at + len(stretch) - len(stretch.split("\n", line)[-1])


def way_to(text: str, place: int) -> str:
    """How to read on from a character of a `Page`'s spans."""
    before = with_lf(text)[:place]
    line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
    return f"Read on from line {line}" + (f", column {column}" if column > 1 else "")

"""The one line diff, and what is built on it: unified diffs and the three-way merge."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Literal, NamedTuple

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_OTHER_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # str.splitlines ends a line at these too
_DIFFLIB_BUDGET = 250_000  # pairs of equal lines that difflib may weigh: it is quadratic in them, or worse
_CONTEXT = 3

Run = tuple[int, int, int]
"""Equal lines: where they start in each text, and how many there are."""


class Opcode(NamedTuple):
    """As in difflib: `a[i1:i2]` became `b[j1:j2]`."""

    tag: Literal["equal", "replace", "delete", "insert"]
    i1: int
    i2: int
    j1: int
    j2: int


def split_lines(text: str) -> list[str]:
    """Lines with their endings. A line ends only at LF, CRLF or CR."""
    for character in _OTHER_BREAKS:
        if character in text:
            return _LINE.findall(text)
    return text.splitlines(keepends=True)


def join_lines(pieces: Iterable[str]) -> str:
    """Where a piece ends with CR and the next starts with LF, they stay two line endings."""
    kept = [piece for piece in pieces if piece]
    return "".join("\r" + b if b[0] == "\n" and a[-1:] == "\r" else b for a, b in pairwise(["", *kept]))


def common_start(a: Sequence[str], b: Sequence[str]) -> int:
    """How many characters, or lines, both begin with."""
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def line_opcodes(a: Sequence[str], b: Sequence[str]) -> list[Opcode]:
    """A patience diff that covers both texts. Unlike difflib alone, it stays near linear on large files."""
    opcodes: list[Opcode] = []
    i = j = 0
    for start_a, start_b, size in [*sorted(_equal_runs(a, b)), (len(a), len(b), 0)]:
        if i < start_a or j < start_b:
            tag: Literal["replace", "delete", "insert"]
            tag = "insert" if i == start_a else "delete" if j == start_b else "replace"
            opcodes.append(Opcode(tag, i, start_a, j, start_b))
        i, j = start_a + size, start_b + size
        if size and opcodes and opcodes[-1].tag == "equal":
            opcodes[-1] = opcodes[-1]._replace(i2=i, j2=j)
        elif size:
            opcodes.append(Opcode("equal", start_a, i, start_b, j))
    return opcodes


def _equal_runs(a: Sequence[str], b: Sequence[str]) -> Iterator[Run]:
    gaps = [(0, len(a), 0, len(b))]
    while gaps:
        i1, i2, j1, j2 = gaps.pop()
        room = min(i2 - i1, j2 - j1)
        head = next((n for n in range(room) if a[i1 + n] != b[j1 + n]), room)
        tail = next((n for n in range(room - head) if a[i2 - 1 - n] != b[j2 - 1 - n]), room - head)
        if head:
            yield i1, j1, head
        if tail:
            yield i2 - tail, j2 - tail, tail
        if head + tail == room:
            continue
        i1, i2, j1, j2 = i1 + head, i2 - tail, j1 + head, j2 - tail
        old, new = a[i1:i2], b[j1:j2]
        if anchors := _anchors(old, new):
            i, j = i1, j1
            for at_a, at_b in anchors:
                yield i1 + at_a, j1 + at_b, 1
                if i < i1 + at_a and j < j1 + at_b:
                    gaps.append((i, i1 + at_a, j, j1 + at_b))
                i, j = i1 + at_a + 1, j1 + at_b + 1
            gaps.append((i, i2, j, j2))
        else:
            yield from ((i1 + i, j1 + j, size) for i, j, size in _runs_among_repeats(old, new))


def _anchors(a: Sequence[str], b: Sequence[str]) -> list[tuple[int, int]]:
    """The longest series of lines that occur once in each text, in the same order in both."""
    in_a, in_b = Counter(a), Counter(b)
    where = {line: j for j, line in enumerate(b) if in_b[line] == 1 and in_a[line] == 1}
    pairs = [(i, where[line]) for i, line in enumerate(a) if line in where]
    tops: list[int] = []
    depths = []
    for _, j in pairs:
        depth = bisect_left(tops, j)
        tops[depth : depth + 1] = [j]
        depths.append(depth)
    series = []
    wanted = len(tops) - 1
    for pair, depth in zip(reversed(pairs), reversed(depths), strict=True):
        if depth == wanted:
            series.append(pair)
            wanted -= 1
    return series[::-1]


def _runs_among_repeats(a: Sequence[str], b: Sequence[str]) -> list[Run]:
    in_b = Counter(b)
    pairs = sum(in_b[line] for line in a)
    if pairs == 0:
        return []
    if len(a) == len(b):
        in_place = [(n, n, 1) for n in range(len(a)) if a[n] == b[n]]
        if pairs > _DIFFLIB_BUDGET or 2 * len(in_place) >= len(a):
            return in_place
    if pairs > _DIFFLIB_BUDGET:
        return []
    return [block for block in SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks() if block.size]


def merge3(base: str, ours: str, theirs: str) -> str | None:
    """Both sets of changes to `base`, or None if they change the same line in different ways.

    Changes to neighbouring lines merge. Of two insertions at one place, theirs comes first.
    """
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours
    lines = split_lines(base)
    changes = dict.fromkeys(change for side in (theirs, ours) for change in _changes(lines, split_lines(side)))
    merged: list[str] = []
    done = 0
    for start, end, text in sorted(changes, key=lambda change: change[:2]):
        if start < done:
            return None
        merged += [*lines[done:start], text]
        done = end
    merged = [piece for piece in merged + lines[done:] if piece]
    if any(piece[-1] not in "\r\n" for piece in merged[:-1]):
        return None  # one side ends the file without a newline where the other goes on
    return join_lines(merged)


def _changes(base: list[str], side: list[str]) -> Iterator[tuple[int, int, str]]:
    for tag, i1, i2, j1, j2 in line_opcodes(base, side):
        if tag != "equal":
            yield i1, i2, "".join(side[j1:j2])


def unified(before: str | None, after: str | None, name: str) -> str:
    """A unified diff, empty if nothing differs. None stands for a file that does not exist."""
    a, b = split_lines(before or ""), split_lines(after or "")
    groups: list[list[Opcode]] = []
    for opcode in line_opcodes(a, b):
        if opcode.tag != "equal":
            if not groups or opcode.i1 - groups[-1][-1].i2 > 2 * _CONTEXT:
                groups.append([])
            groups[-1].append(opcode)
    if not groups:
        return ""
    old_name = "/dev/null" if before is None else f"a/{name.lstrip('/')}"
    new_name = "/dev/null" if after is None else f"b/{name.lstrip('/')}"
    return f"--- {old_name}\n+++ {new_name}\n" + "".join(_hunk(a, b, group) for group in groups)


def _hunk(a: list[str], b: list[str], group: list[Opcode]) -> str:
    first, last = group[0], group[-1]
    lead, trail = min(_CONTEXT, first.i1), min(_CONTEXT, len(a) - last.i2)
    rows: list[str] = []
    done = first.i1 - lead
    for _, i1, i2, j1, j2 in group:
        for mark, lines in ((" ", a[done:i1]), ("-", a[i1:i2]), ("+", b[j1:j2])):
            rows += (_row(mark, line) for line in lines)
        done = i2
    rows += (_row(" ", line) for line in a[done : done + trail])
    old, new = _span(first.i1 - lead, last.i2 + trail), _span(first.j1 - lead, last.j2 + trail)
    return f"@@ -{old} +{new} @@\n" + "".join(rows)


def _row(mark: str, line: str) -> str:
    if line.endswith("\n"):
        return mark + line
    return f"{mark}{line}\n" if line.endswith("\r") else f"{mark}{line}\n\\ No newline at end of file\n"


def _span(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"

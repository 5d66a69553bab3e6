"""The one line diff, and what is built on it: the three-way merge, unified diffs, and keeping a text's line endings."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

from agentls.text.encoding import printable
from agentls.text.lines import bare, count_lines, ending_of, join_lines, split_lines, with_lf
from agentls.text.pieces import in_pieces

_DIFFLIB_BUDGET = 250_000  # pairs of equal lines that difflib may weigh: it is quadratic in them, or worse

Run = tuple[int, int, int]
"""Equal lines: where they start in each text, and how many there are."""


def common_start(a: Sequence[str], b: Sequence[str]) -> int:
    """How many characters, or lines, both begin with."""
    low, high = 0, min(len(a), len(b))
    while low < high:  # comparing slices is far quicker than a loop over their items
        middle = (low + high) // 2 + 1
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low


def common_ends(a: Sequence[str], b: Sequence[str]) -> tuple[int, int]:
    """How many both begin with, and how many of the rest both end with."""
    head = common_start(a, b)
    return head, common_start(a[head:][::-1], b[head:][::-1])


class _Patience(SequenceMatcher[str]):
    """A patience diff behind difflib's interface. Unlike difflib's own, it stays near linear on large files."""

    def __init__(self, a: Sequence[str], b: Sequence[str]) -> None:
        super().__init__()
        self._runs = [Match(0, 0, 0)]
        for i, j, size in sorted(run for run in _equal_runs(a, b) if run[2]):
            last = self._runs[-1]
            if (i, j) == (last.a + last.size, last.b + last.size):
                self._runs[-1] = Match(last.a, last.b, last.size + size)
            else:
                self._runs.append(Match(i, j, size))
        self._runs.append(Match(len(a), len(b), 0))

    def get_matching_blocks(self) -> list[Match]:
        return self._runs


def line_opcodes(a: Sequence[str], b: Sequence[str]) -> Sequence[tuple[str, int, int, int, int]]:
    """As in difflib: a tag, and that `a[i1:i2]` became `b[j1:j2]`. They cover both texts."""
    return _Patience(a, b).get_opcodes()


def _equal_runs(a: Sequence[str], b: Sequence[str]) -> Iterator[Run]:
    gaps = [(0, len(a), 0, len(b))]
    while gaps:
        i1, i2, j1, j2 = gaps.pop()
        head, tail = common_ends(a[i1:i2], b[j1:j2])
        yield i1, j1, head
        yield i2 - tail, j2 - tail, tail
        i1, i2, j1, j2 = i1 + head, i2 - tail, j1 + head, j2 - tail
        old, new = a[i1:i2], b[j1:j2]
        if not old or not new:
            continue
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
    in_a, in_b = count_lines(a), count_lines(b)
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


def _runs_among_repeats(a: Sequence[str], b: Sequence[str]) -> Sequence[Run]:
    in_b = count_lines(b)
    pairs = sum(in_b[line] for line in a)
    in_place = [(n, n, 1) for n in range(len(a)) if a[n] == b[n]] if len(a) == len(b) else []
    if not 0 < pairs <= _DIFFLIB_BUDGET or 2 * len(in_place) >= len(a):
        return in_place
    return SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()


def merge3(base: str, ours: str, theirs: str) -> str | None:
    """Both sets of changes to `base`, or None if they change the same line in different ways.

    Changes to neighbouring lines merge. Of two insertions at one place, theirs comes first.
    """
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours
    lines = split_lines(base)
    changes = dict.fromkeys(
        (i1, i2, "".join(side[j1:j2]))
        for side in (split_lines(theirs), split_lines(ours))
        for tag, i1, i2, j1, j2 in line_opcodes(lines, side)
        if tag != "equal"
    )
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


def merge_marked(base: str, ours: str, theirs: str, markers: tuple[str, str, str]) -> str:
    """As `merge3`, but where that fails, both sides' lines stand between the three markers, ours first."""
    if (clean := merge3(base, ours, theirs) if base else None) is not None:
        return clean
    ending = next(filter(None, map(ending_of, split_lines(theirs))), "\n")
    lines, *sides = (
        [line if ending_of(line) else line + ending for line in split_lines(text)] for text in (base, ours, theirs)
    )
    changes = sorted(
        (i1, i2, number, side[j1:j2])
        for number, side in enumerate(sides)
        for tag, i1, i2, j1, j2 in line_opcodes(lines, side)
        if tag != "equal"
    )
    merged: list[str] = []
    done = first = 0
    while first < len(changes):
        (start, end, _, _), last = changes[first], first + 1
        while last < len(changes) and (changes[last][0] < end or changes[last][:2] == (start, end)):
            end, last = max(end, changes[last][1]), last + 1
        texts = [lines[start:end], lines[start:end]]
        for i1, i2, number, new in reversed(changes[first:last]):
            texts[number][i1 - start : i2 - start] = new
        merged += lines[done:start]
        if last == first + 1 or texts[0] == texts[1]:
            merged += texts[changes[first][2]]
        else:
            merged += [markers[0] + ending, *texts[0], markers[1] + ending, *texts[1], markers[2] + ending]
        done, first = end, last
    return join_lines(merged + lines[done:])


def unified(before: str | None, after: str | None, name: str) -> str:
    """A unified diff, empty if nothing differs. None stands for a file that does not exist."""
    a, b = split_lines(before or ""), split_lines(after or "")
    rows: list[str] = []
    for group in _Patience(a, b).get_grouped_opcodes():
        (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
        rows.append(f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@\n")
        for tag, i1, i2, j1, j2 in group:
            for mark, lines in [(" ", a[i1:i2])] if tag == "equal" else [("-", a[i1:i2]), ("+", b[j1:j2])]:
                rows += (_row(mark, line) for line in lines)
    old_name = "/dev/null" if before is None else f"a/{name.lstrip('/')}"
    new_name = "/dev/null" if after is None else f"b/{name.lstrip('/')}"
    return f"--- {old_name}\n+++ {new_name}\n" + "".join(rows) if rows else ""


def _row(mark: str, line: str) -> str:
    if line.endswith("\n"):
        return mark + line
    return f"{mark}{line}\n" if line.endswith("\r") else f"{mark}{line}\n\\ No newline at end of file\n"


def _span(start: int, end: int) -> str:
    return f"{start + 1}" if end - start == 1 else f"{start + (end > start)},{end - start}"


def restyle(old: str, new: str, ending: str = "\n") -> str:
    """`new`, written as `old` was: lines keep their endings and invalid bytes, and new ones take their neighbour's.

    `ending` is for when `old` has none to go by.
    """
    if "\r" not in old and printable(old) == old and (ending == "\n" or "\n" in old):
        return with_lf(new)
    only_crlf = (piece.count("\r") == piece.count("\n") == piece.count("\r\n") for piece in in_pieces(old))
    if "\r" in old and all(only_crlf) and printable(old) == old:
        return "".join(with_lf(piece).replace("\n", "\r\n") for piece in in_pieces(new))
    old_lines, new_lines = split_lines(old), split_lines(with_lf(new))
    endings = [ending_of(line) for line in old_lines] or [ending]
    endings[-1] = endings[-1] or (endings[-2] if len(endings) > 1 else ending)
    old_bodies, new_bodies = list(map(bare, old_lines)), list(map(bare, new_lines))
    pieces = []
    for tag, i1, i2, j1, j2 in line_opcodes([printable(body) for body in old_bodies], new_bodies):
        bodies = old_bodies[i1:i2] if tag == "equal" else _with_strays(old_bodies[i1:i2], new_bodies[j1:j2])
        for n, body in enumerate(bodies):
            pieces += [body, endings[max(0, min(i1 + n, i2 - 1))]]
    if pieces and not new_lines[-1].endswith("\n"):
        pieces.pop()
    return join_lines(pieces)


def _with_strays(old: list[str], new: list[str]) -> list[str]:
    """Puts the invalid bytes of changed lines back where the model copied their U+FFFD."""
    originals = iter(re.findall("[\ufffd\ud800-\udfff]", "".join(old)))
    return [re.sub("\ufffd", lambda _: next(originals, "\ufffd"), line) for line in new]

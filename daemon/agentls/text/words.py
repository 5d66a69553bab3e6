"""Finds the words that changed between removed lines and the added ones that follow them."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import accumulate, pairwise

from agentls.text.merge import common_ends
from agentls_protocol.diffs import DiffHunk

MAX_LINES, MAX_CHARACTERS = 600, 100_000
"""Of one call's changed lines. Later ones get no marks, as this runs on the event loop."""
MAX_COMPARISONS = 50_000
"""Of words, in one call. Beyond it, all between the first and the last difference counts as changed."""
_LEAST_IN_COMMON = 0.3
_WORD = re.compile(r"[A-Za-z0-9_À-ɏͰ-ԯ]+|[^\S\n]+|.", re.DOTALL)
"""In a script without spaces, each character is one."""

Spans = list[list[int]]


def mark_changed_words(hunks: list[DiffHunk]) -> None:
    lines_left, room, comparisons = MAX_LINES, MAX_CHARACTERS, MAX_COMPARISONS
    for removed, added in (pair for hunk in hunks for pair in pairwise(hunk.blocks)):
        if (removed.kind, added.kind) != ("removed", "added"):
            continue
        pieces: Iterable[tuple[list[str], list[str]]] = [(removed.lines, added.lines)]
        if len(removed.lines) == len(added.lines):
            pieces = (([old], [new]) for old, new in zip(removed.lines, added.lines, strict=True))
        marks: tuple[list[Spans], list[Spans]] = [], []
        for sides in pieces:
            texts = ["\n".join(lines) for lines in sides]
            lines_left, room = lines_left - sum(map(len, sides)), room - sum(map(len, texts))
            if min(lines_left, room) < 0:
                break
            found, spent = _differences(_WORD.findall(texts[0]), _WORD.findall(texts[1]), comparisons)
            comparisons -= spent
            for side, lines, spans in zip(marks, sides, found, strict=True):
                side += _by_line(lines, spans)
        for block, side in zip((removed, added), marks, strict=True):
            block.changed = side + [[]] * (len(block.lines) - len(side)) if any(side) else None
        if min(lines_left, room) < 0:
            return


def _differences(old: list[str], new: list[str], comparisons: int) -> tuple[tuple[Spans, Spans], int]:
    """In each text, and what finding them cost. None are found in texts that have little in common."""
    head, tail = common_ends(old, new)
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    cost = len(middles[0]) * len(middles[1])
    if cost > comparisons:
        changes, cost = [(0, len(middles[0]), 0, len(middles[1]))], 0
    else:
        changes = [each[1:] for each in SequenceMatcher(None, *middles, False).get_opcodes() if each[0] != "equal"]
    found: tuple[Spans, Spans] = [], []
    shares = []
    for side, (words, spans) in enumerate(zip((old, new), found, strict=True)):
        text, offsets = "".join(words), [0, *accumulate(map(len, words))]
        for change in changes:
            start, end = (offsets[head + index] for index in change[2 * side : 2 * side + 2])
            if start < end and spans and not text[spans[-1][1] : start].strip():
                spans[-1][1] = end
            elif start < end:
                spans.append([start, end])
        shares.append(1 - sum(end - start for start, end in spans) / max(len(text.strip()), 1))
    return found if max(shares) >= _LEAST_IN_COMMON else ([], []), cost


def _by_line(lines: list[str], spans: Spans) -> list[Spans]:
    starts = accumulate((len(line) + 1 for line in lines), initial=0)
    return [
        [[max(a - start, 0), min(b - start, len(line))] for a, b in spans if max(a, start) < min(b, start + len(line))]
        for line, start in zip(lines, starts, strict=False)
    ]

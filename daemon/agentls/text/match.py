"""Finds the text that a model quoted, and puts its replacement there."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from heapq import merge
from itertools import islice, pairwise
from typing import NamedTuple
from unicodedata import normalize

from agentls.text.alike import carried_over, difference, plain
from agentls.text.encoding import Decoded
from agentls.text.lines import count_lines, join_lines, with_lf
from agentls.text.merge import common_start, line_opcodes, restyle
from agentls_protocol.errors import AgentlsError

_SPACE = r"[^\S\n]"
MAX_GROWTH = 20_000_000
"""Characters that one edit may add. No larger file could be read or edited again."""
_SHOWN_LINES = 20
_SHOWN_WIDTH = 200
_REINDENTED = "Your quote was indented otherwise than the file, so the new text was re-indented to fit."

Span = tuple[int, int]


class Replaced(NamedTuple):
    text: str
    """The file's new exact text."""
    places: int
    note: str
    """What to say if the quote was not exact."""


def replace(file: Decoded, old: str, new: str, *, everywhere: bool = False) -> Replaced:
    """Only the matched text is touched."""
    flat, old, new = with_lf(file.text), with_lf(old), with_lf(new)
    most = None if everywhere else _SHOWN_LINES + 1
    if spans := list(islice(_exact(flat, old, overlapping=not everywhere), most)):
        replacements, note = [(span, new) for span in spans], ""
    elif spans := list(islice(_exact(plain(flat), plain(old), overlapping=not everywhere), most)):
        replacements = [((start, end), carried_over(old, new, flat[start:end])) for start, end in spans]
        found = flat[slice(*spans[0])]
        at = common_start(found, old)
        note = f"The file has {difference(found[at], old[at])}, which stays where you changed nothing."
    else:
        spans, step = list(islice(_loose(flat, old), most)), indent_step(flat.split("\n"))
        replacements = [_fitted(flat, span, old, new, step) for span in spans]
        is_moved = any(indents(text.split("\n")) != indents(new.split("\n")) for _, text in replacements)
        note = _REINDENTED if is_moved else "The file differs from your quote in white space or the form of accents."
    if not spans:
        raise no_match("old_string", flat.split("\n"), old.split("\n"))
    if len(spans) > 1 and not everywhere:
        lines = [flat.count("\n", 0, start) for start, _ in spans]
        raise ambiguous("old_string", lines, "Add surrounding lines to single one out, or set replace_all.")
    if len(spans) * (len(new) - len(old)) > MAX_GROWTH:
        growth = f"would add over {MAX_GROWTH:,} characters"
        raise AgentlsError("file.too-large", f"Replacing all {len(spans):,} matches {growth}. Use a command.")
    return Replaced(_spliced(file.exact, replacements), len(spans), note)


def indents(lines: Iterable[str]) -> list[str]:
    return [_indent(line) for line in lines if line.strip()]


def _exact(text: str, old: str, *, overlapping: bool) -> Iterator[Span]:
    start = text.find(old)
    while start >= 0:
        yield start, start + len(old)
        start = text.find(old, start + (1 if overlapping else len(old)))


def _loose(text: str, old: str) -> Iterator[Span]:
    """Where every word of every line is the same. A span runs from the first word to the last."""
    core = old.strip()
    if not core or len("".join(core.split())) > 3 * len(text):  # no form of a letter is over three times as long
        return
    either_form = {word: f"(?:{'|'.join(map(re.escape, _forms(word)))})" for word in core.split()}
    lines = (f"{_SPACE}+".join(either_form[word] for word in line.split()) for line in core.split("\n"))
    pattern = f"{_SPACE}*+\n{_SPACE}*+".join(lines)
    lead, trail = old[: old.index(core)], old[old.index(core) + len(core) :]
    # Without these, `x = 1` would be found in `max  = 10`.
    before = r"(?<!\S)" if lead else r"(?<!\w)" if re.match(r"\w", core) else ""
    after = rf"(?={_SPACE}*$)" if "\n" in trail else r"(?!\w)" if re.match(r"\w", core[-1]) else ""
    # Tried from each first word in turn: one search of a large text would hold every thread for as long as it took.
    regex, done = re.compile(before + pattern + after, re.MULTILINE), 0
    for start, _ in merge(*(_exact(text, form, overlapping=True) for form in _forms(core.split()[0]))):
        if start >= done and (found := regex.match(text, start)):
            done = found.end()
            yield found.span()


def _forms(word: str) -> Iterable[str]:
    """An accent may be a character of its own, which no model can see."""
    return dict.fromkeys((word, normalize("NFC", word), normalize("NFD", word)))


def _fitted(text: str, span: Span, old: str, new: str, step: str) -> tuple[Span, str]:
    """Widens a loose match over the whitespace that `old` includes, and gives `new` the file's indentation."""
    start, end = span
    old_lines, new_lines = old.split("\n"), new.split("\n")
    for edge in (0, -1):  # blank lines around both are only context
        while len(new_lines) > 1 and not old_lines[edge].strip() and not new_lines[edge].strip():
            del old_lines[edge], new_lines[edge]
    line_start = text.rfind("\n", 0, start) + 1
    mid_line = bool(text[line_start:start].strip())
    next_line = text.find("\n", end) + 1 or len(text)
    if not old_lines[-1].strip():  # the line's ending is replaced too
        end = next_line
    elif not text[end:next_line].strip():
        end = next_line - (text[next_line - 1] == "\n")
    else:
        old_lines[-1], new_lines[-1] = old_lines[-1].rstrip(), new_lines[-1].rstrip()
    found = text[line_start:end].split("\n")
    if mid_line:
        found[0] = _indent(found[0]) + text[start:end].partition("\n")[0]
    joins_line_above = not old_lines[0].strip()
    while not old_lines[0].strip():
        del old_lines[0]
    fitted = "\n".join(reindent(old_lines[: len(found)], new_lines, found, step))
    if mid_line:
        return (start, end), fitted.lstrip(" \t")
    if joins_line_above and not fitted:
        line_start = max(0, line_start - 1)
    return (line_start, end), fitted


def reindent(old: Sequence[str], new: Sequence[str], found: Sequence[str], step: str) -> list[str]:
    """`new`, moved as `old` must be to become `found`. The lines that it leaves alone stay as they are in the file.

    `step` is the file's `indent_step`.
    """
    pairs = [(n, _indent(a), _indent(b)) for n, (a, b) in enumerate(zip(old, found, strict=False)) if a.strip()]
    character, scale = _indent_style(pairs, indent_step([*old, *new]), step)

    def moved(line: str, near: int) -> str:
        if not line.strip() or not pairs:
            return line
        indent = _indent(line)
        _, quoted, real = min(pairs, key=lambda pair: (pair[1] != indent, abs(pair[0] - near), pair[0]))
        shift = round((len(indent) - len(quoted)) * scale)
        return (real + character * shift)[: max(0, len(real) + shift)] + line[len(indent) :]

    lines: list[str] = []
    for tag, i1, i2, j1, j2 in line_opcodes(old, new):
        if tag == "equal":
            lines += found[i1:i2]
        elif i2 - i1 == j2 - j1 and i2 <= len(found):
            lines += (moved(line, i) + _unquoted_end(old[i], found[i], line) for i, line in enumerate(new[j1:j2], i1))
        else:
            lines += (moved(new[j], min(i1 + j - j1, i2 - 1)) for j in range(j1, j2))
    return lines


def _unquoted_end(old: str, found: str, new: str) -> str:
    """The spaces that end a line in the file, if the model knew nothing of them. In Markdown they mean a break."""
    unknown = old and new and old == old.rstrip() and new == new.rstrip()
    return found[len(found.rstrip()) :] if unknown else ""


def _indent_style(pairs: list[tuple[int, str, str]], ours: str, theirs: str) -> tuple[str, float]:
    """The file's indenting character, and how many of them stand for one of the model's."""
    character = next((real[0] for _, _, real in pairs if real), (theirs or ours or " ")[0])
    # A first line with no indentation proves nothing: models often start quoting at its first word.
    depths = sorted({(len(given), len(real)) for n, given, real in pairs if n or given or not real})
    if depths and depths[0][0] != depths[-1][0] and depths[0][1] < depths[-1][1]:
        return character, (depths[-1][1] - depths[0][1]) / (depths[-1][0] - depths[0][0])
    if not ours or ours[0] == character:
        return character, 1
    return character, (1 if character == "\t" else len(theirs.strip("\t")) or 4) / len(ours)


def indent_step(lines: Sequence[str]) -> str:
    """What one level of indentation most often is."""
    indents = ["", *(_indent(line) for line in lines[:2000] if line.strip())]
    steps = Counter(b[len(a) :] for a, b in pairwise(indents) if len(b) > len(a))
    step = min(steps, key=lambda step: (-steps[step], len(step)), default="")
    return "\t" if "\t" in step else step


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _spliced(exact: str, replacements: list[tuple[Span, str]]) -> str:
    """The spans count each line ending as one character."""
    endings = [(found.start(), found.group()) for found in re.finditer("\r\n?|\n", exact)] if "\r" in exact else []
    crlfs = [start - n for n, start in enumerate(start for start, ending in endings if ending == "\r\n")]
    pieces, done = [], 0
    for span, new in replacements:
        start, end = (max(done, offset + bisect_left(crlfs, offset)) for offset in span)
        ending = endings[min(bisect_left(endings, (start, "")), len(endings) - 1)][1] if endings else "\n"
        pieces += [exact[done:start], restyle(exact[start:end], new, ending)]
        done = end
    return join_lines([*pieces, exact[done:]])


def squeezed(line: str) -> str:
    return normalize("NFC", " ".join(line.split()))


def no_match(what: str, lines: Sequence[str], quoted: Sequence[str]) -> AgentlsError:
    """The error shows the stretch of the file that is most like the quoted lines."""
    if all(re.match(r" *\d+\t", line) for line in quoted if line) and any(quoted):
        what = f"{what}, which has line numbers in it,"
    have, wanted = [squeezed(line)[:_SHOWN_WIDTH] for line in lines], [squeezed(line)[:_SHOWN_WIDTH] for line in quoted]
    counts = count_lines(have)
    offsets = {line: n for n, line in enumerate(wanted) if line in counts and line}
    longest = max(wanted, key=len)
    if longest and longest not in counts:
        offsets |= dict.fromkeys(get_close_matches(longest, list(counts)[:20_000], 1, 0.5), wanted.index(longest))
    votes: dict[int, float] = {}
    for n, line in enumerate(have):
        if line in offsets:
            start = max(0, n - offsets[line])
            votes[start] = votes.get(start, 0) + len(line) / counts[line]
    if not votes:
        return AgentlsError("file.no-match", f"{what} was not found, nor anything like it. Read the file again.")
    start = max(votes, key=lambda start: votes[start])
    # In a long quote, show where it first goes wrong.
    first = start + max(0, common_start(have[start:], wanted) - _SHOWN_LINES // 2)
    shown = lines[first : min(start + len(wanted), first + _SHOWN_LINES)]
    excerpt = "\n".join(f"{n + 1}\t{_telling(line, quoted[n - start])}" for n, line in enumerate(shown, first))
    message = f"{what} was not found. The nearest text is:\n{excerpt}"
    for number, (line, given) in enumerate(zip(lines[start:], quoted, strict=False), start + 1):
        if squeezed(given) not in squeezed(line):
            how = difference(squeezed(line), squeezed(given))
            return AgentlsError("file.no-match", message + (how and f"\nLine {number} has {how}."))
    return AgentlsError("file.no-match", message)


def _telling(line: str, given: str) -> str:
    """Of a long line, the part where the quote goes wrong."""
    at = common_start(line, given)
    start = at - _SHOWN_WIDTH // 2 if len(line) > _SHOWN_WIDTH <= at < len(line) else 0
    return f"{'…' * bool(start)}{line[start : start + _SHOWN_WIDTH]}{'…' * (len(line) > start + _SHOWN_WIDTH)}"


def ambiguous(what: str, lines: Sequence[int], advice: str) -> AgentlsError:
    """`lines` count from 0."""
    listed = ", ".join(str(line + 1) for line in lines[:_SHOWN_LINES]) + (", …" if len(lines) > _SHOWN_LINES else "")
    return AgentlsError("file.ambiguous", f"{what} matches in several places, at lines {listed}. {advice}")

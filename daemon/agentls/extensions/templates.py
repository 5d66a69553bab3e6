"""Fills a command's arguments into its text. Code stays whole."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import partial
from typing import Literal, NamedTuple

from agentls.permissions.shell import analyse
from agentls.text.markdown import pieces

MAX_FILLED = 32_000_000
_PLACEHOLDER = re.compile(
    r"(?P<escape>\\?)\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<number>\d)(?![0-9]|[.,][0-9])"
    r"|\{(?P<variable>\w+)\}|(?P<name>[A-Za-z_]\w*))"
)
_QUOTES = re.compile(r"""('[^']*+'|(?<!(?<!\\)\\)"(?>\\.|[^"\\])*+")""")
"""A double quote behind a backslash opens nothing."""
_PROGRAM = re.compile(r"('[^'{}\n]*\{[^'\n]*\}[^'{}\n]*')")
"""Such as awk's, in a sentence with no backticks."""

_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-? ?['"]?(\w++).*+\n?(?P<body>(?s:.*?))(?:^\t*+\1$|\Z)""", re.MULTILINE)
_SHELL_SYNTAX = re.compile(r"[^\w@%+=:,./ -]")

_Place = Literal["text", "span", "code", "fence", "shell", "single", "double", "here"]


class Filled(NamedTuple):
    text: str
    commands: list[str]
    """Its inline shell commands."""
    lost: list[str]
    """What may have been meant for an argument, and is left as it is."""


def fill(
    template: str,
    arguments: str,
    variables: Mapping[str, str],
    names: Sequence[str] = (),
    *,
    numbered: bool = True,
    from_zero: bool = True,
) -> Filled:
    """Arguments that have no place in the template go at its end. `names` stand for the first words.

    Without `from_zero`, `$0` is plain text. Raises ValueError if an argument could be run as code.
    """
    if len(_PLACEHOLDER.findall(template)) * len(arguments) > MAX_FILLED:
        raise ValueError(f"in all of its places, its arguments could come to over {MAX_FILLED:,} characters")
    parts = list(_parts(template))
    numbers = {
        int(found["number"])
        for place, part, _ in parts
        for found in _PLACEHOLDER.finditer(part)
        if found["number"] and not found["escape"] and place in ("text", "shell", "double")
    } - (set() if from_zero else {0})
    filler = _Filler(arguments, variables, names, numbers if numbered or 0 in numbers else None)
    text, commands, tame = "", defaultdict[int, str](str), defaultdict[int, str](str)
    for place, part, command in parts:
        text += (filled := _PLACEHOLDER.sub(partial(filler.replace, place, _quoted), part))
        if command is not None:
            commands[command] += filled
            tame[command] += _PLACEHOLDER.sub(partial(filler.replace, place, _tamed), part)
    for number, script in commands.items():
        if script != tame[number] and not _run_the_same(script, tame[number]):
            where = script.strip()[:100]
            raise ValueError(f"its arguments could be run as code in `{where}`. Leave out their quotes and symbols")
    if filler.has_leftovers:
        text = f"{text}\n\n{arguments}".rstrip()
    return Filled(text, [command.strip() for command in commands.values() if command.strip()], filler.lost)


class _Filler:
    def __init__(
        self, arguments: str, variables: Mapping[str, str], names: Sequence[str], numbers: Set[int] | None
    ) -> None:
        """`numbers` are those that the template uses outside code. With None, `$1` is plain text."""
        self._arguments, self._words = arguments, split_words(arguments)
        self._variables, self._names, self._numbers = variables, names, numbers
        self._first = 0 if numbers and 0 in numbers else 1  # Claude Code counts from 0 now, and did from 1
        self._placed: set[int | None] = set()
        """The words that have a place. None stands for all."""
        self._in_code: set[int] = set()
        self._in_fences: set[int] = set()

    @property
    def lost(self) -> list[str]:
        given = [index for index in sorted(self._in_fences) if index < len(self._words) and None not in self._placed]
        return [f"`${n + self._first}` in a code fence is not filled in, as `$ARGUMENTS[{n}]` would be" for n in given]

    @property
    def has_leftovers(self) -> bool:
        only_in_code = (self._in_code - self._placed).intersection(range(len(self._words)))
        return None not in self._placed and (not self._placed or bool(only_in_code))

    def replace(self, place: _Place, quoted: Callable[[str, _Place], str], found: re.Match[str]) -> str:
        name = found["name"]
        if (name and name not in ("ARGUMENTS", *self._names)) or found["variable"] not in (None, *self._variables):
            return found[0]
        if found["escape"]:  # in a shell, it is the shell's to remove
            return found[0][1:] if place in ("text", "span") or (place in ("code", "fence") and name) else found[0]
        if found["variable"]:
            return quoted(self._variables[found["variable"]], place)
        if name == "ARGUMENTS":
            self._placed.add(None)
            if place == "shell":
                return " ".join(quoted(word, place) or "''" for word in self._words)
            return quoted(self._arguments, place)
        if (index := self._index(found, place)) is None:
            return found[0]
        self._placed.add(index)
        return quoted("".join(self._words[index : index + 1]), place)

    def _index(self, found: re.Match[str], place: _Place) -> int | None:
        if not found["number"]:
            return self._names.index(found["name"]) if found["name"] else int(found["index"])
        number = int(found["number"])
        if self._numbers is None or (index := number - self._first) < 0:
            return None
        if place in ("code", "fence", "single", "here"):
            self._in_code.add(index)
            self._in_fences.update([index] * (place == "fence"))
            return None
        # With no word for it, one that stands alone is more likely a price, or a shell's own.
        is_surely_meant = place != "span" and self._numbers >= set(range(self._first, number))
        return index if index < len(self._words) or is_surely_meant else None


def has_commands(template: str) -> bool:
    return "!" in template and any(command is not None for _, _, command in _parts(template))


def split_words(arguments: str) -> list[str]:
    """Double quotes group words. Apostrophes and backslashes are plain text, as they are in prose."""
    return [quoted or bare for quoted, bare in re.findall(r'"([^"]*)"(?!\S)|(\S+)', arguments)]


def _parts(template: str) -> Iterator[tuple[_Place, str, int | None]]:
    """All of the template in order, each part with the number of the inline command that it belongs to."""
    before = ""
    for number, (kind, opening, body, closing) in enumerate(pieces(template)):
        runs = re.search(r"(?<!\S)!\Z", before[-2:]) if kind == "span" else re.fullmatch(r"\s*`+!\s*", opening)
        yield "code", opening, None
        if runs:
            yield from ((place, part, number) for place, part in _shell_parts(body))
        elif kind == "fence":
            for index, part in enumerate(_PROGRAM.split(body)):
                yield "code" if index % 2 else "fence", part, None
        else:
            for index, part in enumerate((_QUOTES if kind == "span" else _PROGRAM).split(body)):
                is_code = index % 2 and part[0] == "'"
                yield "code" if is_code else "text" if kind == "text" or body[:1] == "$" else "span", part, None
        yield "code", closing, None
        before = body if kind == "text" else ""


def _shell_parts(script: str) -> Iterator[tuple[_Place, str]]:
    """A here-document takes text as it is."""
    at = 0
    for start, end in (*(found.span("body") for found in _HERE_DOCUMENT.finditer(script)), (len(script),) * 2):
        for index, part in enumerate(_QUOTES.split(script[at:start])):
            yield "shell" if index % 2 == 0 else "single" if part[0] == "'" else "double", part
        yield "here", script[start:end]
        at = end


def _quoted(text: str, place: _Place) -> str:
    """The user's words stay words in a shell."""
    if place == "single":
        return text.replace("'", "'\\''")
    if place == "double":
        return re.sub(r'[\\"$`]', r"\\\g<0>", text)
    return shlex.quote(text) if place == "shell" and text else text


def _tamed(text: str, place: _Place) -> str:
    return _quoted(_SHELL_SYNTAX.sub("_", text), place)


def _run_the_same(one: str, other: str) -> bool:
    """Quoting does not reach into `"$(…)"`, a here-document or `sh -c`, so the shell's parser has the last word."""
    return not analyse(one).unclear and _outline(one) == _outline(other)


def _outline(text: str) -> tuple[object, ...]:
    script = analyse(text)
    programs = [each.program for each in script.commands]
    return script.unclear, programs, len(script.reads), len(script.writes), script.variables, script.detaches

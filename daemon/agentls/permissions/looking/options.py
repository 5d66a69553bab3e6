"""Reads a command's arguments by a list of the options that are known to be harmless."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentls.permissions.looking.sight import NotLookingError, Viewpoint
from agentls.permissions.shell import read_word
from agentls.permissions.simple_command import Word

MAX_ARGUMENTS = 20_000
_BRACES = re.compile(r"([\w*./=-]*)\{([\w*./-]+(?:,[\w*./-]+){1,50})\}([\w*./-]*)")
_COUNT = re.compile(r"\{(N)\.\.(N)\}|\$\(seq(?: (N))? (N)\)".replace("N", "0|[1-9][0-9]{0,3}"))


class Match(str):
    """A file that a wildcard may match. Which of them comes first, or whether it comes at all, is not known."""


def expanded(words: Sequence[Word], view: Viewpoint) -> list[str]:
    """The arguments that the program may get."""
    texts: list[str] = []
    for word in words:
        if word.value is not None:
            texts.append(word.value)
        elif word.is_pipe:
            texts.append("/dev/stdin")
        elif word.is_input and view.given is not None:
            texts += map(Match, (os.devnull, *view.given))
        elif counted := numbers(word):
            texts += counted
        elif braces := _BRACES.fullmatch(word.source):
            choices = (read_word(f"{braces[1]}{each}{braces[3]}") for each in braces[2].split(","))
            texts += expanded(list(choices), view)
        elif word.glob is None or "$" in word.source:
            raise NotLookingError(f"it is not clear what {word.source[:40]} is")
        elif matches := view.expand(word.glob):
            if any(match.startswith(("-", "+")) for match in (word.glob, *matches)):
                raise NotLookingError(f"{word.source} matches a file that would be taken for an option")
            texts += map(Match, (word.glob, *matches))
        else:
            texts.append(word.glob)
        if len(texts) > MAX_ARGUMENTS:
            raise NotLookingError("it has too many arguments to check")
    return texts


def numbers(word: Word) -> list[str]:
    """Those that `{1..5}` or `$(seq 5)` counts."""
    if not (found := _COUNT.fullmatch(word.source)):
        return []
    return list(map(str, range(int(found[1] or found[3] or 1), int(found[2] or found[4]) + 1)))


def certain(text: str) -> str:
    if isinstance(text, Match):
        raise NotLookingError(f"the shell would expand {text}, which needs quotes")
    return text


@dataclass(slots=True)
class Arguments:
    options: list[tuple[str, str | None]] = field(default_factory=list)
    """Each with its dashes, and its value."""
    operands: list[str] = field(default_factory=list)
    dashes: int | None = None
    """How many operands came before `--`."""

    def has(self, names: str) -> bool:
        return not set(names.split()).isdisjoint(name for name, _ in self.options)

    def values(self, names: str) -> list[str]:
        return [value for name, value in self.options if name in names.split() and value is not None]

    def spelled(self, *, only: str = "", without: str = "") -> list[str]:
        """The options again, each value joined to its name if it can be."""
        texts = []
        for name, value in self.options:
            if name in (only.split() or [name]) and name not in without.split():
                joint = "=" if name.startswith("--") else ""
                texts += [name] if value is None else [f"{name}{joint}{value}"] if value or joint else [name, value]
        return texts


class Options:
    """`-ab` is two flags and `--all` one. After a name, `=` is a value, `?` one that may be joined on, and `:` one that
    must be. `-#` stands for numbers, as in `head -5`."""

    def __init__(self, *lists: str) -> None:
        self._kinds: dict[str, str] = {}
        for entry in " ".join(lists).split():
            name, kind = (entry[:-1], entry[-1]) if entry[-1] in "=?:" else (entry, "")
            self._kinds |= dict.fromkeys([name] if name.startswith("--") else [f"-{each}" for each in name[1:]], kind)

    def read(self, texts: Sequence[str]) -> Arguments:
        found, rest = Arguments(), list(reversed(texts))
        while rest:
            text = rest.pop()
            if found.dashes is not None or text == "-" or not text.startswith("-"):
                found.operands.append(text)
            elif text == "--":
                found.dashes = len(found.operands)
            elif "-#" in self._kinds and re.fullmatch(r"-[0-9]+", text):
                found.options.append((text, None))
            elif text.startswith("--"):
                name, equals, value = text.partition("=")
                if equals and not self._kind(name):
                    raise NotLookingError(f"{name} takes no value")
                found.options.append((name, value if equals else self._value(name, rest)))
            else:
                for at, letter in enumerate(text[1:], 2):
                    if self._kind(name := f"-{letter}") and text[at:]:
                        found.options.append((name, text[at:]))
                        break
                    found.options.append((name, self._value(name, rest)))
        return found

    def _kind(self, name: str) -> str:
        if name not in self._kinds or name == "-#":
            raise NotLookingError(f"its option {name[:40]} is not known to be harmless")
        return self._kinds[name]

    def _value(self, name: str, rest: list[str]) -> str | None:
        if (kind := self._kind(name)) in ("", "?"):
            return None
        if kind == ":" or not rest or rest[-1] == "--":
            raise NotLookingError(f"its option {name} lacks a value")
        return certain(rest.pop())

"""Glob patterns, as ignore files and the search tools write them.

pathspec translates them and RE2 matches them. Python's `re` would backtrack for minutes on `*a*a*a*a*b`, and hold every
thread of the daemon meanwhile.
"""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import islice, product

MAX_PATTERN = 4096
"""Characters. No path is longer."""
MAX_ALTERNATIVES = 256
_MAX_READINGS = 32

_BRACES = re.compile(r"\\.|\[[^\]/]{1,100}\]|\{((?>\\.|[^{}\\])*+)\}")
_UNMATCHABLE = re.compile("[\n\ud800-\udfff]")
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": " \t",
    "cntrl": "\x01-\x1f\x7f",
    "digit": "0-9",
    "graph": '0-~"-.!',
    "lower": "a-z",
    "print": "0-~ -.",
    "punct": ':-@[-`{-~"-.!',
    "space": " \t\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}
"""Written with no slash, and with no `!` first, which mean something else in a pattern."""


class Globs:
    """The lines of an ignore file. One that is not a pattern is skipped, as git skips it. Making one blocks."""

    def __init__(self, lines: Iterable[str], *, braces: bool = True) -> None:
        from pathspec import PathSpec
        from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

        # pathspec also compiles each pattern with `re`, which warns of sets such as `[[a]`. Only RE2 matches them.
        warnings.filterwarnings("ignore", "Possible (nested )?set", FutureWarning, "pathspec")
        groups: list[list[GitIgnoreBasicPattern]] = []
        room = 0
        for line in lines:
            with suppress(ValueError, re.error):
                for pattern in [GitIgnoreBasicPattern(_whole(each)) for each in _alternatives(line, braces)]:
                    if (room := room - len(str(pattern.pattern))) < 0:  # RE2 bounds the memory of one set of patterns
                        groups.append([])
                        room = MAX_PATTERN
                    groups[-1].append(pattern)
        self._specs = [PathSpec(group, backend="re2") for group in reversed(groups)]
        self.is_valid = any(pattern.include is not None for group in groups for pattern in group)

    def match(self, path: str, is_folder: bool = False) -> bool | None:
        """For a relative path: whether the last line that matches it has no `!`. None if no line does."""
        marked = _UNMATCHABLE.sub("\ufffd", path) + ("\0d" if is_folder else "\0f")
        for spec in self._specs:
            if (verdict := spec.check_file(marked).include) is not None:
                return verdict
        return None


@lru_cache(maxsize=1024)
def parse_ignore_file(text: str, *, as_git: bool, lower: bool) -> Globs:
    """In git, braces stand for themselves, only spaces are trimmed, and there are classes such as `[[:digit:]]`."""
    lines = (text.lower() if lower else text).removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    if as_git:
        lines = [re.sub(r"\[:(\w+):\]", lambda found: _CLASSES.get(found[1], found[0]), line) for line in lines]
    trimmed = (line if line.endswith("\\ ") else line.rstrip(" " if as_git else None) for line in lines)
    return Globs(trimmed, braces=not as_git)


def parse_glob(pattern: str) -> Globs:
    """A tool's pattern. With no slash, it matches a name at any depth. Brackets are a set, or stand for themselves."""
    anchored = f"/{pattern.removeprefix('./').removeprefix('/')}" if "/" in pattern else f"**/{pattern}"
    readings = (dict.fromkeys((part, re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", part))) for part in anchored.split("/"))
    return Globs(islice(map("/".join, product(*readings)), _MAX_READINGS))


def _whole(pattern: str) -> str:
    """Makes a pattern match a path itself but not what lies under it, by the mark that `match` puts at a path's end."""
    pattern = _UNMATCHABLE.sub("\ufffd", pattern)
    stem = pattern.removesuffix("/")
    return stem + "/*" * stem.endswith("/**") + ("\0?" if stem == pattern else "\0d")


def _alternatives(line: str, expand: bool) -> list[str]:
    """Expands `{a,b}`, which ripgrep takes and pathspec does not."""
    if len(line) > MAX_PATTERN:
        raise ValueError("too long")
    done, waiting = [], [line] if line and line[0] != "#" else []
    if not expand:
        return waiting
    while waiting:
        pattern = waiting.pop()
        if braces := next((found for found in _BRACES.finditer(pattern) if found[1] is not None), None):
            waiting += (pattern[: braces.start()] + each + pattern[braces.end() :] for each in braces[1].split(","))
        else:
            done.append(pattern)
        if len(done) + len(waiting) > MAX_ALTERNATIVES or (not braces and "{" in _BRACES.sub("", pattern)):
            raise ValueError("bad braces")
    return done

"""Matches the patterns of rules. `*` and `?` are wildcards, `**` spans folders, and a backslash makes one literal."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import takewhile
from unicodedata import normalize

from agentls.config.hosts import split_host
from agentls.config.rules import anchored, escape
from agentls.platform import MACOS
from agentls.platform.spelling import caseless
from agentls.process.relocation import real_path
from agentls.text.paths import is_inside

_TOKEN = re.compile(r"\\[*?\\]|.", re.DOTALL)
_SPECIAL = re.compile(r"[*?\\]")


@lru_cache(maxsize=2048)
def literal_start(pattern: str) -> str:
    """What comes before the first wildcard."""
    return "".join(token[-1] for token in takewhile(lambda token: token not in ("*", "?"), _TOKEN.findall(pattern)))


def has_wildcard(pattern: str) -> bool:
    return not {"*", "?"}.isdisjoint(_TOKEN.findall(pattern))


def matches(pattern: str, text: str) -> bool:
    if not _SPECIAL.search(pattern):  # as most saved rules, which can be as long as a command and slow to compile
        return pattern == text
    return _compile(pattern).fullmatch(text) is not None


def matches_command(spellings: Iterable[str], pattern: str) -> bool:
    """`ls *` covers a bare `ls` too, and not `lsof`."""
    return any(matches(each, text) for each in {pattern, pattern.removesuffix(" *")} for text in spellings)


def matches_host(host: str, pattern: str) -> bool:
    """A pattern that names no port covers them all."""
    (name, port), (names, ports) = split_host(host), split_host(pattern)
    if re.fullmatch(r"\d+\.[\d.*?]*", names) and not re.fullmatch(r"[\d.]+", name):
        return False  # `10.*` means addresses, and anyone can have a name such as 10.example.com
    return matches(names, name) and (not ports or matches(ports, port))


def matches_path(pattern: str, path: str, workspace: str, *, widely: bool) -> bool:
    """Whether the pattern covers an absolute path, or a folder above it.

    A rule that restricts is read `widely`: a bare name counts at any depth, and outside the workspace too.
    """
    if pattern.startswith(("/", "~/")):
        pattern, root = os.path.normpath(_resolved(pattern)), "/"
    else:
        pattern, root = os.path.normpath(anchored(pattern, restricts=widely)), workspace
        while pattern.partition("/")[0] == "..":
            pattern, root = pattern[3:], os.path.dirname(root)
        if widely and pattern.startswith("**") and not is_inside(path, root):
            root = "/"
    if widely:
        pattern, path, root = folded(pattern), folded(path), folded(root)
    return is_inside(path, root) and _covers(names_in(pattern), names_in(path[len(root) :]))


def folded(text: str) -> str:
    """For rules that restrict. Nobody can see which Unicode form a name has, on any system."""
    return caseless(text) if MACOS else normalize("NFC", text)


def literal_folder(pattern: str) -> str:
    """The folders that an absolute pattern spells out."""
    return literal_start(os.path.expanduser(pattern)).rpartition("/")[0]


def names_in(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def _covers(patterns: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}
    for pattern in patterns:
        if pattern == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and matches(pattern, names[at])}
        if not reached:
            return False
    return True


def _resolved(pattern: str) -> str:
    """Paths are judged with their links followed, so a pattern's folders must be too (/tmp is a link on macOS)."""
    folder = literal_folder(pattern)
    rest = os.path.expanduser(pattern).split("/", folder.count("/") + 1)[-1]
    return f"{escape(real_path(folder or '/'))}/{rest}"


@lru_cache(maxsize=2048)
def _compile(pattern: str) -> re.Pattern[str]:
    pieces = [""]
    for token in _TOKEN.findall(pattern):
        if token == "*":
            pieces.append("")
        else:
            pieces[-1] += "." if token == "?" else re.escape(token[-1])
    # Atomic groups: a repository's pattern with many stars must not make matching take for ever.
    middle = "".join(f"(?>.*?{piece})" for piece in pieces[1:-1])
    return re.compile(pieces[0] + middle + (f".*{pieces[-1]}" if len(pieces) > 1 else ""), re.DOTALL)

"""Whether an `allow` rule covers a command. A wildcard in a path stays in that path, and under its folder."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from agentls.config.rules import NAME
from agentls.permissions.looking.sight import NotLookingError, matching
from agentls.permissions.patterns import has_wildcard, literal_start, matches, matches_command
from agentls.permissions.simple_command import Command, Word
from agentls.process.relocation import own_path, real_path
from agentls.text.paths import is_inside

_CHANGE_FILES = {
    *("rm", "rmdir", "unlink", "shred", "trash", "mv", "cp", "ln", "install", "rsync", "touch", "mkdir", "truncate"),
    *("chmod", "chown", "chgrp", "tee", "git rm", "git mv", "git clean", "git restore"),
}
_TAKE_NO_FILE_FIRST = {"git", "chmod", "chown", "chgrp"}
_TRUNK = re.compile(r"((refs/)?heads/)?(main|master|trunk|develop)")
_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
_MAY_CLIMB = re.compile(r"(?:^|[/=])(?:\.\.|\.[.*?]+|\.\[[^/]*)(?=/|$)")


def changes_files(command: Command) -> bool:
    """Whether its operands are files that it changes."""
    return command.program in _CHANGE_FILES or " ".join(map(str, command.words[:2])) in _CHANGE_FILES


def covers(pattern: str, command: Command, folders: Sequence[str]) -> bool:
    if NAME in pattern:
        pattern = _with_names(pattern, command, folders)
    if not matches_command(command.spellings(), pattern):
        return False
    program, *parts = _WORD.findall(pattern)[len(command.assignments) :] or [""]
    if _is_path(program) and command.words and _climbs(command.words[0], program):
        return False
    strict = changes_files(command)
    named = [part for part in parts if not part.startswith("-")][command.program in _TAKE_NO_FILE_FIRST :]
    paths = [part for part in parts if _is_path(part) or (strict and part in named and _is_name_pattern(part))]
    if not paths:
        return True
    if strict and not all(any(_fits(path, word) for word in command.words[1:]) for path in paths):
        return False
    for before, word in pairwise(command.words):
        if _is_spelled(word, parts):
            continue
        if path := next((path for path in paths if _fits(path, word)), None):
            if _climbs(word, path) or (strict and not all(_stays_under(path, word, command, at) for at in folders)):
                return False
        elif "*" not in parts and not _is_option(word):  # only the wildcard of a path can have taken it in
            leaves = _climbs(word, "") or (word.value or "").startswith("/")
            is_value = (_is_option(before) and before.value != "--") or str(word).startswith("-")
            if strict or (leaves and not is_value):
                return False
    return True


def operands(command: Command, folder: str) -> Iterator[str]:
    """The paths that a command may be given, as far as they are known."""
    for word in command.words[1:]:
        if not str(word).startswith("-"):
            yield from _paths(word, folder)


def _with_names(pattern: str, command: Command, folders: Sequence[str]) -> str:
    """Fills in each `<name>` that stands where the command has one: no option, refspec, address or file.

    Nor is the main branch just any name to push.
    """
    parts = _WORD.findall(pattern)
    for index, word in enumerate(command.words, len(command.assignments)):
        is_name = re.fullmatch(r"\w[\w./~^-]*", name := word.value or "") and ".." not in name
        if parts[index : index + 1] == [NAME] and is_name and not ("push" in parts and _TRUNK.fullmatch(name)):
            parts[index] = NAME if any(os.path.lexists(f"{folder}/{name}") for folder in folders) else name
    return " ".join(parts)


def _is_path(part: str) -> bool:
    return has_wildcard(part) and "/" in literal_start(part)


def _is_name_pattern(part: str) -> bool:
    return has_wildcard(part) and part != "*"


def _is_option(word: Word) -> bool:
    return re.fullmatch(r"--?[\w-]*", word.value or "") is not None


def _is_spelled(word: Word, parts: Sequence[str]) -> bool:
    return any(_fits(part, word) for part in parts if not has_wildcard(part))


def _fits(part: str, word: Word) -> bool:
    return matches(part, str(word)) or matches(part, word.source)


def _climbs(word: Word, part: str) -> bool:
    """Whether it may hold a `..` that the rule does not spell out."""
    text = word.glob if word.value is None and "$" not in word.source else word.value
    if text is None:
        return bool(part) or not word.is_quoted
    steps = re.split("[/=]", text).count("..") if word.value else len(_MAY_CLIMB.findall(text))
    return steps > part.split("/").count("..")


def _stays_under(part: str, word: Word, command: Command, folder: str) -> bool:
    start = os.path.expanduser(os.path.dirname(literal_start(part.lstrip("'\""))))
    base = real_path(own_path(os.path.join(folder, start), folder))
    try:
        paths = list(_paths(word, folder))
    except NotLookingError:
        return False
    # `rm` removes a link, and not what it leads to.
    return all(is_inside(real_path(os.path.dirname(at) if command.program == "rm" else at), base) for at in paths)


def _paths(word: Word, folder: str) -> Iterator[str]:
    names = [word.value] if word.value else [word.glob, *matching(word.glob, folder)] if word.glob else []
    return (own_path(os.path.join(folder, name), folder) for name in names if "\0" not in name)

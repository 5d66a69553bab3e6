"""The commands that one with variables stands for, where the script itself gives all their values."""

import re
from dataclasses import replace
from itertools import product
from math import prod

from agentls.permissions.looking.options import numbers
from agentls.permissions.looking.relays import GIT_VALUE
from agentls.permissions.looking.sight import NotLookingError, matching
from agentls.permissions.shell import Script, read_word
from agentls.permissions.simple_command import Command, Word

MAX_INSTANCES = 300
_MAX_FOR_GIT = 20
"""Each may take a run of git to judge."""
_MAX_WORDS = 100_000
"""Of the script, times the rounds of its loop."""
_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{(\w+)\})", re.ASCII)
_PLAIN = re.compile(r"[\w./:@%+=,-]+")
"""It reads the same with quotes and without."""
_SET_VARIABLES = {
    "source",
    ".",
    "eval",
    "trap",
    "getopts",
    "unset",
    "declare",
    "typeset",
    "local",
    "export",
    "readonly",
}


def instances(command: Command, script: Script, folder: str | None) -> list[Command]:
    """Just the command itself, if they are not all known. `folder` is the script's only one, if it has only one."""
    words = [word for word in command.words if _is_simple(word)]
    names = sorted({plain or braced for word in words for plain, braced in _VARIABLE.findall(word.source)})
    if not names or not command.bound.issuperset(names) or script.detaches or "IFS" in _assigned_alone(script):
        return [command]
    if any(each.program in _SET_VARIABLES for each in script.commands):
        return [command]
    values = [_values(script.values[name], folder) for name in names]
    if not 0 < (count := prod(map(len, values))) <= (_MAX_FOR_GIT if command.program == "git" else MAX_INSTANCES):
        return [command]
    if count * sum(len(each.words) for each in script.commands) > _MAX_WORDS:
        return [command]
    return [_filled(command, dict(zip(names, chosen, strict=True))) for chosen in product(*values)]


def _assigned_alone(script: Script) -> set[str]:
    return {word.source.partition("=")[0] for each in script.commands if not each.words for word in each.assignments}


def _is_simple(word: Word) -> bool:
    return word.value is None and not re.search(r"['\\`(]|\$\$", word.source)


def _values(words: list[Word], folder: str | None) -> list[str]:
    """None at all, unless all are known."""
    values = []
    for word in words:
        if word.value is not None:
            values.append(word.value)
        elif counted := numbers(word):
            values += counted
        elif folder and GIT_VALUE.fullmatch(text := re.sub('^"(.*)"$', r"\1", word.source)):
            return [text] if len(words) == 1 else []
        elif word.glob and folder and "$" not in word.source:
            try:
                values += matching(word.glob, folder) or [word.glob.replace("*", "_")]
            except NotLookingError:
                return []
        else:
            return []
        if len(values) > MAX_INSTANCES:
            return []
    return values if all(map(_PLAIN.fullmatch, values)) else []


def _filled(command: Command, values: dict[str, str]) -> Command:
    def fill(word: Word) -> Word:
        if not _is_simple(word) or not _VARIABLE.search(word.source):
            return word
        filled = read_word(_VARIABLE.sub(lambda match: values[match[1] or match[2]], word.source))
        return replace(filled, is_quoted=word.is_quoted)

    return replace(command, words=list(map(fill, command.words)))

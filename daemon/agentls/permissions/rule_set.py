"""The rules that hold for a call, arranged so that thousands take no longer than a few."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from agentls.config.hosts import split_host
from agentls.config.rules import NAME, meanings
from agentls.config.settings import Rules
from agentls.permissions.folders import Folder
from agentls.permissions.needs import Cause, Decision
from agentls.permissions.patterns import folded, literal_folder
from agentls.text.paths import is_inside

_NOT_LITERAL = re.compile(r"[*?\\]")


class Pattern(NamedTuple):
    needle: str
    other_needle: str
    """Two texts that whatever it matches must hold. Looking for them is a hundred times quicker than matching."""
    text: str
    rule: str
    """As it was written."""
    folder: str
    """For an absolute path, one that holds all that it matches."""


class RuleSet:
    def __init__(self, rules: Sequence[Rules]) -> None:
        home = os.path.expanduser("~")
        self._tables = {
            verdict: [_table(tuple(texts), home) for each in rules if (texts := getattr(each, verdict))]
            for verdict in ("allow", "ask", "deny")
        }
        self._links: dict[Folder[Pattern], list[tuple[str, Folder[Pattern]]]] = {}

    def patterns(self, verdict: str, action: str, within: Collection[str] | None = None) -> list[Pattern]:
        """At least those that match one of the texts `within`. Without it, all that are not for absolute paths."""
        trees = [table[action] for table in self._tables[verdict] if action in table]
        if within is None or not trees:
            return [pattern for tree in trees for pattern in tree.items]
        texts = folded("".join(f"{text}/\n" for text in within))
        found = dict.fromkeys(folder for tree in trees for text in within for folder in self._holding(tree, text))
        return [each for one in found for each in one.items if each.needle in texts and each.other_needle in texts]

    def has(self, verdict: str, action: str) -> bool:
        return any(action in table for table in self._tables[verdict])

    def restricts(self, *actions: str) -> bool:
        return any(self.has(verdict, action) for verdict in ("deny", "ask") for action in actions)

    def restriction(
        self, actions: Sequence[str], covers: Callable[[str], bool], within: Collection[str] | None = None
    ) -> Decision | None:
        """What the `deny` and `ask` rules say, if any applies."""
        for verdict, effect in (("deny", "forbids this"), ("ask", "asks for this")):
            found = (each for action in actions for each in self.patterns(verdict, action, within))
            rules = dict.fromkeys(each.rule for each in found if covers(each.text))
            if causes := tuple(Cause("rule", f'The rule "{rule}" {effect}.', rule) for rule in rules):
                return Decision("deny", causes[:1]) if verdict == "deny" else Decision("ask", causes)
        return None

    def _holding(self, tree: Folder[Pattern], path: str) -> Iterator[Folder[Pattern]]:
        if tree not in self._links:
            self._links[tree] = list(tree.links())
        yield from tree.along(path)
        for target, folder in self._links[tree]:
            if is_inside(folded(path), folded(target)):
                yield from folder.along(folded(path)[len(folded(target)) :])


@lru_cache(maxsize=32)
def _table(rules: tuple[str, ...], home: str) -> dict[str, Folder[Pattern]]:
    table: dict[str, Folder[Pattern]] = defaultdict(Folder)
    for action, patterns in (_parse(rule, home) for rule in rules):
        for pattern in patterns:
            table[action].at(pattern.folder).items.append(pattern)
    return table


@lru_cache(maxsize=50_000)
def _parse(rule: str, home: str) -> tuple[str, list[Pattern]]:
    action = rule.partition(":")[0]
    return action, [Pattern(*_needles(action, text), text, rule, _folder(action, text)) for text in meanings(rule)]


def _folder(action: str, pattern: str) -> str:
    is_absolute = action in ("read", "edit") and pattern.startswith(("/", "~/"))
    return literal_folder(pattern) if is_absolute and ".." not in pattern.split("/") else ""


def _needles(action: str, pattern: str) -> tuple[str, str]:
    if action in ("read", "edit"):
        names = os.path.normpath(pattern).split("/")
        if pattern.startswith(("/", "~/")):  # links may lead its folders anywhere
            wild = next((index for index, name in enumerate(names) if _NOT_LITERAL.search(name)), len(names) - 1)
            names = names[wild:] if not pattern.endswith(("/", "/.")) and ".." not in pattern else []
        pattern = "".join(f"/{name}" for name in names if name not in ("", ".", "..", "~")) + "/"
    elif action in ("fetch", "network"):
        pattern = split_host(pattern)[0]
    pieces = _NOT_LITERAL.split(folded(pattern.replace(f" {NAME}", "*").removesuffix(" *")))
    *_, second, longest = sorted(("", *pieces), key=len)
    return longest, second

"""Names that look like, or come close to, one that is not there."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

from agentls.text.alike import plain_name

_MAX_SIBLINGS = 5000
_MAX_SUGGESTED = 3
_MAX_PATH = 1000


def look_alike(path: str) -> str | None:
    """The one path that differs from a missing one only in quotes, dashes, spaces or the form of accents."""
    if len(path) > _MAX_PATH or not _may_differ(path) or os.path.lexists(path):
        return None
    folder, name = os.path.split(path.rstrip("/"))
    real = look_alike(folder) or folder
    found = os.path.join(real, name)
    if not os.path.lexists(found) and _may_differ(name):
        twins = [each for each in _entries(real) if plain_name(each) == plain_name(name)]
        if len(twins) == 1:
            return os.path.join(real, twins[0])
    return found if real != folder else None


def near(path: str, others: Iterable[str], may_name: Callable[[str], bool]) -> list[str]:
    """Close names in its folder, a misspelt folder put right, and those of `others` with its very name. Blocks."""
    from difflib import SequenceMatcher

    name = _key(os.path.basename(path))
    namesakes = (other for other in others if _key(other[other.rfind("/") + 1 :]) == name)
    found = filter(may_name, dict.fromkeys([*_corrected(path), *islice(namesakes, 500)]))

    def rank(other: str) -> tuple[bool, float]:
        return _key(os.path.basename(other)) != name, -SequenceMatcher(None, path[-200:], other[-200:]).ratio()

    return sorted(found, key=rank)[:_MAX_SUGGESTED]


def _corrected(path: str, depth: int = 8) -> list[str]:
    from difflib import get_close_matches

    if os.path.lexists(path) or not depth:
        return [path] if depth else []
    folder, name = os.path.split(path)
    found = []
    for real in _corrected(folder, depth - 1)[:_MAX_SUGGESTED]:
        entries = {_key(each): each for each in _entries(real)}
        close = [_key(name)] if _key(name) in entries else get_close_matches(_key(name), entries, _MAX_SUGGESTED, 0.75)
        # In a short name, two swapped letters are too much for `get_close_matches`.
        close += [key for key in entries if sorted(key) == sorted(_key(name))]
        stem = os.path.splitext(_key(name))[0]
        close += [key for key in entries if os.path.splitext(key)[0] == stem][:_MAX_SUGGESTED]
        found += [os.path.join(real, entries[key]) for key in dict.fromkeys(close)]
    return found


def _may_differ(name: str) -> bool:
    return not name.isascii() or any(each in name for each in "'\"- ")


def _key(name: str) -> str:
    return plain_name(name).lower()


def _entries(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, _MAX_SIBLINGS)]
    return []

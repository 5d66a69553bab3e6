"""Laying one table of settings over another."""

from collections.abc import Callable
from typing import Any

Table = dict[str, Any]
Keys = tuple[str, ...]


def merge(
    under: Table,
    over: Table,
    *,
    adds_up: Callable[[Keys], bool] = lambda keys: False,
    replaces: Callable[[Keys, Table], bool] = lambda keys, table: False,
    keys: Keys = (),
) -> Table:
    """Tables merge unless one `replaces` the other, lists join where they `add_up`, and any other value replaces."""
    merged = dict(under)
    for key, value in over.items():
        below, place = merged.get(key), (*keys, key)
        if isinstance(below, dict) and isinstance(value, dict) and not replaces(place, value):
            value = merge(below, value, adds_up=adds_up, replaces=replaces, keys=place)
        elif isinstance(below, list) and isinstance(value, list) and adds_up(place):
            value = below + [item for item in value if item not in below]
        merged[key] = value
    return merged

"""Ranks paths by how well they fit what the user has typed of one."""

import re
from collections.abc import Callable, Iterable
from heapq import nsmallest


def best_matches(names: Iterable[str], query: str, limit: int) -> list[str]:
    """Those with the query's characters in order. Blocking, but in steps that let other threads run."""
    query = query.lower()
    # Possessive, so that it never backtracks.
    fits = re.compile("".join(f"[^{each}]*+{each}" for each in map(re.escape, query))).match
    rest = [(low, name) for name in names if fits(low := name.lower())]
    tiers: tuple[Callable[[str], object], ...] = (
        lambda low: query in low and low.startswith(query, _base(low)),
        lambda low: query in low and query in low[_base(low) :],
        lambda low: query in low,
        lambda low: fits(low, _base(low)),
        lambda low: True,
    )
    best: dict[str, None] = {}
    for within in tiers:
        if len(best) < limit:
            fitting = ((len(name), name) for low, name in rest if within(low) and name not in best)
            best |= dict.fromkeys(name for _, name in nsmallest(limit - len(best), fitting))
    return list(best)


def with_folders(files: list[str]) -> list[str]:
    """Adds the folders that hold them, each with a final slash."""
    folders: set[str] = set()
    for name in files:
        while (name := name[: _base(name)]) and name not in folders:
            folders.add(name)
    return [*files, *folders]


def _base(path: str) -> int:
    """Where its last part starts. A folder's ends in a slash."""
    return path.rfind("/", 0, -1) + 1

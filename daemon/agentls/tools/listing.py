"""What `grep` and `glob` share: a page of results, and where the rest of them are."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from anyio import to_thread

from agentls.text.encoding import printable
from agentls.tools.base import Scope, ToolError, ToolResult, noted
from agentls.tools.file_access import searcher
from agentls.workspace.files.paths import from_stored
from agentls.workspace.search.searcher import TIME_LIMIT, Found
from agentls_protocol.messages import CallFacts

MAX_FILES = 500
MAX_TALLY = 40
_MIN_TALLY = 10


def by_pattern(arguments: dict[str, Any]) -> CallFacts:
    where = " ".join(filter(None, (arguments.get("path"), arguments.get("glob"))))
    return CallFacts(summary=arguments["pattern"] + (where and f" in {where}"))


def name_of(scope: Scope, path: str) -> str:
    """`Scope.relative`, quick enough for every file of a search."""
    inside = path.removeprefix(f"{scope.folder}/")
    return inside if inside != path else scope.relative(from_stored(path))


def room_in(scope: Scope) -> int:
    """The rest of a page is for the counts."""
    return scope.page_size * 3 // 4


def fitting(rows: Iterable[str], room: int) -> list[str]:
    """At least one."""
    kept: list[str] = []
    for row in rows:
        if (room := room - len(row) - 1) < 0 and kept:
            break
        kept.append(row)
    return kept


def report(rows: list[str], counts: Mapping[str, int], offset: int, found: Found, what: str) -> ToolResult:
    """Each row is one result, after `offset` others. `counts` are of all results, by the name of their file."""
    total, last = sum(counts.values()), offset + len(rows)
    if offset and not rows:
        raise ToolError(f"Offset {offset} is past the end: {min(total, found.limit):,} {what} can be shown.")
    stopped = f"The search was stopped after {TIME_LIMIT} s. Narrow it with a path." if found.timed_out else ""
    if last >= total:
        return noted(printable("\n".join(rows)), stopped)
    more = f"{offset + 1}-{last} of {total:,}{' or more' * found.partial} {what}"
    result = noted(printable("\n".join(rows)), stopped, f"{more}. Narrow the search, or go on with offset {last}")
    if len(counts) > 1 and not offset:
        places = (f"{name}: {count}" for name, count in tally(counts, min(MAX_TALLY, max(_MIN_TALLY, len(rows)))))
        result.remark(printable("\n".join(["\nAll of them, by place:", *places])))
    return result


def tally(counts: Mapping[str, int], most: int) -> list[tuple[str, int]]:
    """By file if there are few. Else the folders with the most entries stay whole, so that none hides another."""
    entries: dict[str, Counter[str]] = defaultdict(Counter)
    for name, count in counts.items():
        while name:
            folder = name[: name.rfind("/", 0, -1) + 1]
            entries[folder][name] += count
            name = folder
    shown, waiting = {"": 0}, [(0, "")]
    while waiting:
        size, folder = heapq.heappop(waiting)
        if size <= 1 or len(shown) == 1 or len(shown) - 1 + size <= most:
            del shown[folder]
            shown |= entries[folder]
            for name in entries[folder].keys() & entries.keys():
                heapq.heappush(waiting, (len(entries[name]), name))
    ranked = sorted(shown, key=lambda name: (not name.endswith("/"), -shown[name], name))
    rest = ranked[most:]
    others = [(f"{len(rest):,} others", sum(shown[name] for name in rest))] if rest else []
    return [*((name, shown[name]) for name in sorted(ranked[:most])), *others]


async def ignored_note(scope: Scope, root: Path, glob: str, *, deep: bool = True) -> str:
    """The ignored files that a glob names. Only a search that found nothing is worth a `deep` walk."""
    paths = await searcher(scope).ignored(root, glob, deep=deep)
    names = await to_thread.run_sync(lambda: [scope.relative(Path(p)) for p in paths if scope.policy.lists(p)])
    if not names:
        return ""
    return printable(f" Left out as ignored: {', '.join(names[:5])}{', …' * (len(names) > 5)}.")

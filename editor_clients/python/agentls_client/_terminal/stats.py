"""`agentls stats`."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal import figures
from agentls_client._terminal.command import Command, Options, here, positive
from agentls_client._terminal.paths import from_home
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Line, Screen
from agentls_protocol import methods
from agentls_protocol.messages import Tokens
from agentls_protocol.usage import Spending, UsageParams

_DESCRIPTION = """\
Adds up the tokens, cache hits and cost of your sessions by day, model and project. Children,
compactions and rewound turns count, and deleted sessions do not. Days are those of your time zone."""

_EXAMPLES = """\
examples:
  agentls stats
  agentls stats --here --days 7 --by model
  agentls stats --all --json | jq .total.cost"""

_DAYS = 30
_GROUPS: dict[str, Callable[[Spending], str]] = {
    "day": lambda each: date.fromtimestamp(each.time / 1000).isoformat(),
    "model": lambda each: each.model,
    "project": lambda each: each.project,
}
_HEADER = ["REQUESTS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST"]


@dataclass(frozen=True)
class _Sum:
    requests: int
    unpriced: int
    tokens: Tokens
    cost: float | None

    @classmethod
    def of(cls, items: list[Spending]) -> "_Sum":
        tokens = Tokens(**{kind: sum(getattr(each.tokens, kind) for each in items) for kind in Tokens.model_fields})
        unpriced = sum(each.requests for each in items if each.cost is None)
        costs = [each.cost for each in items if each.cost is not None]
        cost = round(sum(costs), 12) if costs or not items else None
        return cls(sum(each.requests for each in items), unpriced, tokens, cost)

    @property
    def sent(self) -> int:
        return self.tokens.input + self.tokens.cache_read + self.tokens.cache_write

    @property
    def received(self) -> int:
        return self.tokens.output + self.tokens.reasoning

    @property
    def hit_rate(self) -> float:
        return self.tokens.cache_read / self.sent if self.sent else 0

    def json(self) -> dict[str, Any]:
        counts = {"requests": self.requests, "unpricedRequests": self.unpriced, "tokens": self.tokens}
        return counts | {"cacheHitRate": round(self.hit_rate, 4), "cost": self.cost}

    def cells(self) -> list[str]:
        cost = "unknown" if self.cost is None else figures.dollars(self.cost) + "+" * bool(self.unpriced)
        tokens = [figures.short(self.sent), f"{self.hit_rate:.0%}", figures.short(self.received)]
        return [f"{self.requests:,}", *tokens, cost]

    def exact_cells(self) -> list[str]:
        counts = [self.requests, self.sent, self.tokens.cache_read, self.received]
        return [*map(str, counts), "" if self.cost is None else f"{self.cost:.6f}"]


def stats(arguments: list[str]) -> int:
    command = Command("stats", _DESCRIPTION, _EXAMPLES, json='print {"total", "days", "models", "projects", …}')
    period = command.add_mutually_exclusive_group()
    period.add_argument("--days", type=positive(int), metavar="N", help=f"the last N, with today (default: {_DAYS})")
    period.add_argument("-a", "--all", action="store_true", help="all time")
    command.flag("--here", help="only this folder's project")
    command.add_argument("--by", choices=list(_GROUPS), help="only this table")
    return command.execute(_stats, arguments)


async def _stats(client: Client, screen: Screen, options: Options) -> int:
    days = min(options.days or _DAYS, (date.today() - date(1970, 1, 3)).days)
    first = None if options.all else date.today() - timedelta(days - 1)
    since = int(datetime.combine(first, time()).timestamp() * 1000) if first else None
    params = UsageParams(since=since, workspace=here() if options.here else None)
    items = (await client.request(methods.USAGE_LIST, params)).items
    tables = {by: _grouped(items, by) for by in _GROUPS if options.by in (None, by)}
    total, unpriced = _Sum.of(items), sorted({each.model for each in items if each.cost is None})
    period = "in all" if first is None else "today" if days == 1 else f"since {first}"
    if options.json:
        listed = {f"{by}s": [{by: key, **each.json()} for key, each in rows] for by, rows in tables.items()}
        screen.json({"since": first and first.isoformat(), "total": total.json(), **listed, "unpricedModels": unpriced})
        return 0
    if not items:
        screen.note("Nothing was spent." if options.all else f"Nothing was spent {period}. --all looks further back.")
    elif sys.stdout.isatty():
        _draw(screen, tables, total, f"Total {period}")
    else:
        rows = [[by, one_line(key), *each.exact_cells()] for by, rows in tables.items() for key, each in rows]
        screen.table([], [*rows, ["total", "", *total.exact_cells()]])
    if unpriced:
        said = f"The cost leaves out {figures.count(total.unpriced, 'request')} with no known price, to "
        screen.note(Text(f"{said}{one_line(', '.join(unpriced))}. A model's `price` goes in the settings.", "yellow"))
    return 0


def _grouped(items: Iterable[Spending], by: str) -> list[tuple[str, _Sum]]:
    """Days in their order, and the others by cost."""
    groups = defaultdict(list)
    for each in items:
        groups[_GROUPS[by](each)].append(each)
    rows = [(key, _Sum.of(group)) for key, group in sorted(groups.items())]
    return rows if by == "day" else sorted(rows, key=lambda row: (-(row[1].cost or 0), -row[1].sent))


def _draw(screen: Screen, tables: dict[str, list[tuple[str, _Sum]]], total: _Sum, label: str) -> None:
    """The tables share their columns. A long name loses its start, which says the least."""
    rows: list[tuple[str, list[str], str]] = []
    for by, table in tables.items():
        rows.append((by.upper(), _HEADER, "dim"))
        rows += [(from_home(key) if by == "project" else one_line(key), each.cells(), "") for key, each in table]
        rows.append(("", [""] * len(_HEADER), ""))
    rows.append((label, total.cells(), "bold"))
    widths = [max(len(cells[column]) for _, cells, _ in rows) + 2 for column in range(len(_HEADER))]
    room = min(max(Text(name).cell_len for name, _, _ in rows), max(screen.size.columns - 1 - sum(widths), 10))
    lines: list[Line] = []
    for name, cells, style in rows:
        while Text(name).cell_len > room:
            name = "…" + name[2:]
        numbers = "".join(cell.rjust(width) for cell, width in zip(cells, widths, strict=True))
        lines.append(Text((name + " " * (room - Text(name).cell_len) + numbers).rstrip(), style))
    screen.out(*lines)

"""The end of `agentls run --attempts`: the attempts side by side, and applying the one that is picked."""

import re
import sys
from typing import Any

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal import figures, render
from agentls_client._terminal.attempts import Attempt, Attempts, title_of
from agentls_client._terminal.command import Options
from agentls_client._terminal.keyboard import Keyboard
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_client._terminal.screen import Line, Screen
from agentls_client._terminal.worktree_lines import heading, size_of
from agentls_client._terminal.worktrees import apply_work
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import RunResult

_ANSWER = re.compile(r"([dca]?)\s*(\d{1,3})")
_HINT = "  N applies one · dN shows its diff · aN its answer{} · Enter leaves them all"
_TAIL = 3


async def run_attempts(client: Client, screen: Screen, options: Options) -> int:
    runner = Attempts(client, screen, options)
    await runner.run()
    attempts, interrupted = runner.all, runner.interrupted.is_set()
    if all(each.code == 2 and not each.changes for each in attempts):  # the settings are wrong, and none began
        for each in attempts:
            await each.handle.delete(force=True)
        raise AgentlsError("usage", _why(attempts[0].result) or "The settings are wrong.")
    best = min((each for each in attempts if each.code == 0 and each.changes), key=_rank, default=None)
    keyboard = None if options.json or options.pick or interrupted else Keyboard.find(screen)
    if not options.json:
        _compare(screen, attempts, options)
    picked = best if options.pick and not interrupted else None
    if keyboard and any(each.changes for each in attempts):
        picked = await _ask(screen, keyboard, attempts, best)
    applied, kept = None, [each for each in attempts if each is not picked]
    if picked:
        applied = await apply_work(client, screen, picked.handle, json=options.json, resolve=False)
        others = f"the other {len(kept)} worktrees" if kept[1:] else "the other worktree"
        agreed = options.discard_others or (kept and keyboard and await keyboard.confirm(f"Discard {others}?"))
        while kept and agreed:
            await kept.pop().handle.discard()
        # This also makes it the latest session, which is the one that `run -c` and `undo` mean.
        await client.call("session.update", sessionId=picked.handle.id, title=title_of(options.text))
    if options.json:
        numbers = {"best": best and best.number, "picked": picked and picked.number}
        screen.json({"attempts": [*map(_as_json, attempts)], **numbers, "applied": applied})
    elif kept:
        lead = "The other worktrees are kept" if picked else "Nothing was applied, and the worktrees are kept"
        screen.note(Text(f"{lead}. For each: agentls diff, apply or discard SESSION", "dim"))
    if applied:
        return int(bool(applied.conflicts))
    codes = {each.code for each in attempts}
    if interrupted or 0 in codes:
        return 130 if interrupted else int(options.pick)  # there was nothing to pick
    return codes.pop() if len(codes) == 1 else 1


def _rank(attempt: Attempt) -> tuple[int, float, int]:
    return (
        sum(each.stat.added + each.stat.removed for each in attempt.changes),
        attempt.session.cost or 0,
        attempt.number,
    )


def _why(result: RunResult | None) -> str | None:
    return result.ending.message if result and result.ending else None


def _compare(screen: Screen, attempts: list[Attempt], options: Options) -> None:
    header = ["#", "MODEL", "TURN", "CHECK", "DIFF", "COST", "TIME", "SESSION"]
    rows = [_row(each) for each in attempts]
    width = sum(max(len(name), *(len(row[n]) for row in rows)) + 2 for n, name in enumerate(header))
    if sys.stdout.isatty():  # a script's columns stay in their places
        left_out = {"CHECK"} if not options.check else set()
        left_out |= {"SESSION"} if width > screen.size.columns else set()
        rows = [[cell for name, cell in zip(header, row, strict=True) if name not in left_out] for row in rows]
        header = [name for name in header if name not in left_out]
    screen.table(header, rows)
    for each in attempts:
        facts = [each.handle.id] * ("SESSION" not in header)
        facts += filter(None, [each.problem or (_why(each.result) if not each.unanswered else None)])
        if facts:
            screen.note(Text(f"{each.number}: {one_line(' · '.join(facts))}", "dim"))
    for each in attempts:
        if each.check and each.check.exit_code != 0 and each.check.output.strip() and not options.quiet:
            tail = render.output_tail(each.check.output, None if options.verbose else _TAIL)
            screen.note(Text(f"The check of {each.number} ended with:", "dim"), *tail)


def _row(attempt: Attempt) -> list[Line]:
    session = attempt.session
    cost = figures.dollars(session.cost) if session.cost is not None else "unknown"
    facts: list[Line] = [
        attempt.state,
        attempt.verdict,
        size_of(attempt.changes),
        cost,
        figures.duration(attempt.seconds),
    ]
    return [str(attempt.number), one_line(session.model or ""), *facts, session.id]


async def _ask(screen: Screen, keyboard: Keyboard, attempts: list[Attempt], best: Attempt | None) -> Attempt | None:
    hint = Text(_HINT.format(" · cN its check" * any(each.check for each in attempts)), "dim")
    if best and best.check and attempts[1:]:
        screen.note(f"Of those that passed, {best.number} has the smallest diff.")
    screen.note(*screen.wrapped(hint, 2))
    while typed := await keyboard.ask(Text("Apply which? ", "bold")):
        found = _ANSWER.fullmatch(typed.lower())
        if not (found and 1 <= int(found[2]) <= len(attempts)):
            screen.note(Text(f"  Give a number from 1 to {len(attempts)}.", "yellow"), *screen.wrapped(hint, 2))
            continue
        match found[1], attempts[int(found[2]) - 1]:
            case "", attempt if attempt.changes:
                return attempt
            case "a", attempt:
                screen.note(harmless(attempt.result.text if attempt.result else "") or "It gave no answer.")
            case "c", attempt:
                output = attempt.check.output.strip() if attempt.check else "It was not run."
                screen.note(*render.output_tail(output or "It printed nothing.", None))
            case _, attempt:
                for each in attempt.changes:
                    screen.note(heading(each), *render.hunk_lines(each.diff_hunks, each.stat))
                if not attempt.changes:
                    screen.note("It changed nothing.")
    return None


def _as_json(attempt: Attempt) -> dict[str, Any]:
    session, changes = attempt.session, attempt.changes
    return {
        "number": attempt.number,
        "sessionId": session.id,
        "model": session.model,
        **(attempt.result.model_dump(mode="json") if attempt.result else {"outcome": None, "text": ""}),
        "check": attempt.check,
        "passed": attempt.code == 0,
        "problem": attempt.problem,
        "changedFiles": [each.path for each in changes],
        "stat": {side: sum(getattr(each.stat, side) for each in changes) for side in ("added", "removed")},
        "cost": session.cost,
        "tokens": session.tokens,
        "seconds": round(attempt.seconds, 1),
    }

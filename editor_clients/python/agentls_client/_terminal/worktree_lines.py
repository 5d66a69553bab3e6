"""What the commands and the chat say of a worktree's work."""

import sys
from collections.abc import Awaitable, Callable, Sequence

from rich.text import Text

from agentls_client._terminal import figures, render
from agentls_client._terminal.keyboard import Confirm
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Screen
from agentls_protocol.errors import AgentlsError
from agentls_protocol.worktrees import WorktreeApplied, WorktreeChange, WorktreeDiff


def size_of(items: Sequence[WorktreeChange]) -> Text:
    if not items:
        return Text("no changes", "dim")
    return Text.assemble(figures.count(len(items), "file"), " ", render.diff_stat(*(each.stat for each in items)))


def remarks_on(change: WorktreeChange) -> list[str]:
    moved = change.moved_from and f"moved from {near(change.moved_from)}"
    return [one_line(each) for each in (moved, change.detail or (change.binary and "binary")) if each]


def heading(change: WorktreeChange) -> Text:
    facts = " · ".join([one_line(change.status), *remarks_on(change)])
    return Text.assemble((near(change.path), "bold"), " ", render.diff_stat(change.stat), (f"  {facts}", "dim"))


def conflict_lines(items: Sequence[WorktreeChange]) -> list[Text]:
    left = [(it, "cannot be applied" if it.by_hand else "is in conflict") for it in items if it.conflict]
    return [Text(f"{near(it.path)} {state}: {one_line(it.conflict or '')}", "yellow") for it, state in left]


def can_resolve(result: WorktreeApplied) -> bool:
    return not all(each.by_hand for each in result.conflicts)


def tell_applied(screen: Screen, result: WorktreeApplied) -> None:
    screen.out(*(f"Applied {near(path)}" for path in result.paths))
    screen.note(*(Text(f"Left {near(it.path)}: {one_line(it.reason)}", "yellow") for it in result.conflicts))
    screen.note(*map(one_line, result.notes or ()))
    if not (result.paths or result.conflicts):
        screen.note("There is nothing to apply.")


def ways_on(session_id: str) -> list[Text]:
    ways = (("Read it", "diff"), ("Bring it into your files", "apply"), ("Drop it", "discard"))
    return [
        Text("The work is in a worktree."),
        *(Text(f"  {label}: agentls {verb} {session_id}", "dim") for label, verb in ways),
    ]


def show_diff(screen: Screen, diff: WorktreeDiff, *, stat: bool) -> None:
    if stat and diff.items:
        rows = [[each.status, render.diff_stat(each.stat), near(each.path)] for each in diff.items]
        screen.table(["CHANGE", "LINES", "FILE"], rows)
    for each in () if stat else diff.items:
        if sys.stdout.isatty():
            screen.out(heading(each), *render.hunk_lines(each.diff_hunks, each.stat))
            continue
        screen.document(each.diff)
        if remarks := remarks_on(each) or ["no lines to show"] * (not each.diff):
            screen.note(f"{near(each.path)}: {one_line(each.status)} ({', '.join(remarks)}).")
    screen.note(*conflict_lines(diff.items), *map(one_line, diff.notes or ()))
    if not diff.items:
        screen.note("The worktree has nothing to apply.")


async def unless_work_is_lost(
    screen: Screen, confirm: Confirm | None, remove: Callable[[bool], Awaitable[None]], *, yes: bool = False
) -> bool:
    """Calls `remove`, with force only if the user has agreed. Returns whether it was done."""
    try:
        await remove(yes)
    except AgentlsError as error:
        if error.type != "worktree.unapplied":
            raise
        if confirm is None:
            raise AgentlsError(error.type, f"{error.message} To drop it, add --yes.") from None
        screen.note(Text(one_line(error.message), "yellow"))
        if not await confirm("Drop that work for good?"):
            return False
        await remove(True)
    return True

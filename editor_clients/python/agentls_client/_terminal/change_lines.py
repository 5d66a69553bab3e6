"""What the commands and the chat say of changes under review, and ask before a revert."""

from collections.abc import Iterable

from rich.text import Text

from agentls_client._terminal import render
from agentls_client._terminal.keyboard import Confirm
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Screen
from agentls_protocol.changes import ChangeList, FileChange, Reverted, Skipped, Take

_MAX_LISTED = 50
_MAX_MINOR = 5


def remarks_on(change: FileChange) -> list[str]:
    moved = change.moved_from and f"moved from {near(change.moved_from)}"
    partly = any(hunk.committed for hunk in change.hunks) and "partly committed"
    return [one_line(each) for each in (moved, change.detail, "committed" if change.committed else partly) if each]


async def how_far(screen: Screen, changes: ChangeList, confirm: Confirm | None) -> Take | None:
    """A no still lets the rest be undone. With nobody to ask, the daemon decides."""
    of_commands = [each for each in changes.items if each.during_command and not each.uncertain]
    uncertain = [each for each in changes.items if each.uncertain]
    if of_commands:
        _list(screen, "These changed while a command ran, so another program may have done it:", of_commands)
        if confirm and not await confirm("Undo these too?"):
            return "edits"
    if not (confirm and uncertain):
        return None
    for reason in dict.fromkeys(each.uncertain for each in uncertain):
        _list(screen, one_line(reason or ""), [each for each in uncertain if each.uncertain == reason])
    return "all" if await confirm("Undo these too?") else "commands"


def _list(screen: Screen, heading: str, items: list[FileChange]) -> None:
    rows = (Text.assemble(f"  {near(each.path)}  ", render.diff_stat(each.stat)) for each in items[:_MAX_LISTED])
    screen.note(heading, *rows)
    if len(items) > _MAX_LISTED:
        screen.note(f"  and {len(items) - _MAX_LISTED:,} more, which `agentls diff --stat` lists")


def name_untracked(screen: Screen, skipped: Iterable[Skipped], notes: Iterable[str]) -> None:
    alike: dict[tuple[bool, str], list[str]] = {}
    for each in skipped:
        alike.setdefault((bool(each.minor), each.reason), []).append(near(each.path))
    for (minor, reason), names in sorted(alike.items()):
        if minor and len(names) > _MAX_MINOR + 1:
            names[_MAX_MINOR:] = [f"{len(names) - _MAX_MINOR} more that are new or generated"]
        screen.note(Text(f"Not tracked: {', '.join(names)} ({one_line(reason)})", "dim" if minor else "yellow"))
    screen.note(*map(one_line, notes))


def tell_reverted(screen: Screen, result: Reverted, verb: str) -> None:
    screen.out(*(f"{verb} {near(path)}" for path in result.paths))
    screen.note(*(Text(f"Left {near(it.path)}: {one_line(it.reason)}", "yellow") for it in result.conflicts))
    name_untracked(screen, result.skipped or (), result.notes or ())

"""A session's worktree in the chat: starting one, going through its files, and bringing its work back."""

from rich.text import Text

from agentls_client._terminal import figures, render
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.dialogs import Dismissed, Field, Page
from agentls_client._terminal.chat.menu import Choice
from agentls_client._terminal.chat.shell import open_in_editor
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.worktree_lines import (
    can_resolve,
    conflict_lines,
    heading,
    size_of,
    tell_applied,
    unless_work_is_lost,
)
from agentls_protocol._patience import INTERACTIVE_PATIENCE
from agentls_protocol.errors import AgentlsError
from agentls_protocol.worktrees import WorktreeChange

_KEYS = {
    "y": "y apply this file",
    "n": "n/p next, previous",
    "f": "f files",
    "e": "e edit the worktree's",
    **dict.fromkeys(["p", "left", "right"], ""),
}


async def worktree(chat: Chat) -> None:
    if not (chat.session and chat.session.worktree):
        return await start(chat)
    folder, items = chat.session.worktree.folder, (await chat.handle.diff(brief=True)).items
    choices = [Choice(browse, "Read its diff", size_of(items).plain), Choice(apply, "Apply it", "to your files")]
    choices = choices if items else []
    if conflicts := [each for each in items if each.conflict and not each.by_hand]:
        choices.append(Choice(resolve, "Hand the conflicts to the agent", figures.count(len(conflicts), "file")))
    choices += [
        Choice(branch, "Make a branch", "for a pull request"),
        Choice(discard, "Discard it", "" if items else "it has nothing to apply"),
        Choice(start, "Start another session in a worktree"),
    ]
    chat.say(f"The worktree is at {one_line(folder)}")
    return await (await chat.decide("Worktree", choices))(chat)


async def start(chat: Chat) -> None:
    if chat.session:
        await chat.start_anew()
    chat.in_worktree = not chat.in_worktree
    if chat.in_worktree:
        chat.say("Your next message starts in a worktree: a private copy of what you see. /worktree again undoes that.")
    else:
        chat.say("Your next message starts in your own folder.")


async def browse(chat: Chat) -> None:
    at = 0
    while items := (await chat.handle.diff(brief=True)).items:
        at %= len(items)
        whole = [each for each in (await chat.handle.diff([items[at].path])).items if each.path == items[at].path]
        file = whole[0] if whole else items[at]
        lines = [Text.assemble("  ", line) for line in render.hunk_lines(file.diff_hunks, file.stat)]
        warning = chat.screen.wrapped(Text(f"  {one_line(file.conflict)}", "yellow"), 2) if file.conflict else []
        title, head = f"File {at + 1} of {len(items):,}", Text.assemble("  ", heading(file))
        key = await Page(chat.window, chat.screen, title, head, [*warning, *lines], _KEYS).answer()
        try:
            at = await _act(chat, key, items, at)
        except Dismissed:
            pass
        except AgentlsError as error:
            chat.complain(error)
    # It stays open, so that a further `y` is not typed into the composer.
    await Page(chat.window, chat.screen, "Worktree", Text("  Nothing is left to apply.", "green"), [], {}).answer()


async def _act(chat: Chat, key: str, items: list[WorktreeChange], at: int) -> int:
    """Returns the place to go on from."""
    if key == "y":
        tell_applied(chat.screen, result := await chat.handle.apply([items[at].path]))
        return at + bool(result.conflicts)
    if key == "e" and items[at].status == "deleted":
        raise AgentlsError("file.not-found", "The agent has deleted this file.")
    if key == "e":
        await open_in_editor(chat, items[at].worktree_path)
        return at
    if key == "f":
        facts = [f"{render.diff_stat(it.stat).plain} · {'conflict' if it.conflict else it.status}" for it in items]
        return await chat.pick("Files", [Choice(n, near(it.path), facts[n]) for n, it in enumerate(items)])
    return at + (1 if key in ("n", "right") else -1)


async def print_diff(chat: Chat) -> bool:
    """Whether the session has a worktree with work to show."""
    if not (chat.session and chat.session.worktree and (diff := await chat.handle.diff()).items):
        return False
    for each in diff.items:
        chat.transcript.gap()
        chat.transcript.say(heading(each), *render.hunk_lines(each.diff_hunks, each.stat))
    chat.say(
        *conflict_lines(diff.items), *(diff.notes or ()), "This is in the worktree. /apply brings it to your files."
    )
    return True


async def apply(chat: Chat) -> None:
    tell_applied(chat.screen, result := await chat.handle.apply())
    if result.paths:
        chat.say("/changes reviews that, and /undo takes it back.")
    if can_resolve(result) and await chat.confirm("Hand the conflicts to the agent?"):
        await resolve(chat)


async def resolve(chat: Chat) -> None:
    await (await chat.ready()).resolve(patience=INTERACTIVE_PATIENCE)
    chat.say("When the agent is done, /apply brings the rest.")


async def branch(chat: Chat) -> None:
    name = (
        await Field(chat.window, "The branch's name", hint="Enter accepts; empty takes one from the title").answer()
    ).strip()
    try:
        made = await chat.handle.branch(name or None)
    except AgentlsError as error:
        if error.type != "worktree.uncommitted":
            raise
        chat.say(Text(one_line(error.message), "yellow"))
        if not await chat.confirm("Add your uncommitted work to the branch?"):
            return
        made = await chat.handle.branch(name or None, uncommitted=True)
    chat.say(f"The branch {made.name} is at {made.commit[:10]}.", *(made.notes or ()))


async def discard(chat: Chat) -> None:
    if await unless_work_is_lost(chat.screen, chat.confirm, lambda force: chat.handle.discard(if_applied=not force)):
        chat.say("Discarded. From here on, this session works in your own folder.")

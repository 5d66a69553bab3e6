"""Brings the work of a child with a worktree of its own back to its parent's files."""

from collections.abc import Awaitable, Callable

from agentls.sessions import worktree_work, worktrees
from agentls.sessions.child_reports import LEFT_IN_WORKTREE
from agentls.sessions.inbox import Sender
from agentls.sessions.runtime import Runtime
from agentls.sessions.states import State
from agentls.workspace.worktrees.showing import some_of
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import RunResult
from agentls_protocol.worktrees import WorktreeApplied


async def bring_back(
    child: Runtime, sender: Sender, turn_id: str, wanted: bool, prompt: Callable[[str], Awaitable[RunResult]]
) -> str:
    """Merges its work if that is `wanted`, and returns what the parent should know.

    The child gets one more turn, by `prompt`, if its work is in conflict.
    """
    applied, said = WorktreeApplied(paths=[]), []
    try:
        if wanted:
            async with worktree_work.holding(child, sender) as work:
                _refuse_if_stopped(child)
                applied = await worktree_work.apply(work, None, turn_id)
            if not all(each.by_hand for each in applied.conflicts):
                async with worktree_work.holding(child, sender) as work:
                    text, to_settle = await worktree_work.take_in(work)
                _refuse_if_stopped(child)
                if to_settle and (await prompt(text)).outcome == "completed":
                    async with worktree_work.holding(child, sender) as work:
                        _refuse_if_stopped(child)
                        earlier, applied = applied.paths, await worktree_work.apply(work, None, turn_id)
                    applied.paths = sorted({*earlier, *applied.paths})
    except AgentlsError as error:
        said.append(f"Its work could not be merged: {error.message}")
    if applied.paths:
        names = [path.removeprefix(f"{work.target_folder}/") for path in applied.paths]
        said.insert(0, f"Its changes are now in your files: {some_of(names, most=30)}.")
    said += (
        f"{each.path.removeprefix(f'{work.target_folder}/')} was left: {each.reason}" for each in applied.conflicts
    )
    if not await _remove_if_applied(child):
        said.append(LEFT_IN_WORKTREE.format(child.id))
    return " ".join([*said, *(applied.notes or ())]) or "It changed no files."


def _refuse_if_stopped(child: Runtime) -> None:
    """A stop or a rewind can come after its run, while its siblings' work is merged."""
    if child.state is not State.IDLE:
        raise AgentlsError("aborted", "It was stopped first.")


async def _remove_if_applied(child: Runtime) -> bool:
    """Whether it has no worktree of its own afterwards."""
    services = child.services
    try:
        async with child.review_lock:
            worktrees.require_own(services.store, services.store.session(child.id))
            if child.run:
                return False
            async with worktrees.giving_up(services, child.id, force=False):
                worktrees.log_discarded(services, child.id)
    except AgentlsError as error:
        return error.type in ("worktree.none", "session.not-found")
    return True

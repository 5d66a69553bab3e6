"""`agentls apply` and `discard`."""

import os
import sys
from contextlib import aclosing

from rich.text import Text

from agentls_client._client import Client
from agentls_client._session import SessionHandle
from agentls_client._terminal.command import Command, Options, execute, find_session, here, workspace_here
from agentls_client._terminal.keyboard import Keyboard, find_confirm
from agentls_client._terminal.live_turn import LiveTurn
from agentls_client._terminal.sanitize import exact, one_line
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.worktree_lines import can_resolve, tell_applied, unless_work_is_lost
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Session
from agentls_protocol.worktrees import WorktreeApplied

_APPLY = """\
Merges the work of a session's worktree onto your files as they are now, unsaved text included. It
is then under review, for `diff`, `keep` and `undo`. A file with a conflict stays as it is, and the
exit code is then 1. The worktree stays, for more turns. By default it is the latest session here
that has one."""

_APPLY_EXAMPLES = """\
examples:
  agentls apply
  agentls apply --path src/cart.py --path tests
  agentls apply --resolve
  agentls apply --branch fix-cart && git push origin fix-cart"""

_DISCARD = """\
Removes a session's worktree. If it has work that was never applied, this asks first, and with no
terminal it needs --yes. The session stays, and goes on in your own folder. By default it is the
latest session here that has a worktree."""


def apply(arguments: list[str]) -> int:
    json = 'print {"paths": […], "conflicts": […]}, or with --branch {"name", "commit"}'
    command = Command("apply", _APPLY, _APPLY_EXAMPLES, json=json, session=True)
    command.add_argument("--path", action="append", help="only this file or folder")
    command.flag("--resolve", help="hand any conflict to the agent, and then apply the rest")
    command.add_argument("--branch", metavar="NAME", help="commit the work to this branch, and leave your files")
    command.add_argument("-m", "--message", help="with --branch: the commit's message (default: the session's title)")
    command.flag("--uncommitted", help="with --branch: add your uncommitted work that the worktree started from")
    options = command.parse_intermixed_args(arguments)
    if options.branch is not None and (options.path or options.resolve):
        command.error("--branch takes all of the work: it goes with neither --path nor --resolve")
    if "" in (options.branch, options.message) or len(options.branch or "") > 200:
        command.error("--branch takes a name of up to 200 characters, and --message some text")
    if options.branch is None and (options.message is not None or options.uncommitted):
        command.error("--message and --uncommitted go with --branch")
    return execute(_apply if options.branch is None else _branch, options)


def discard(arguments: list[str]) -> int:
    examples = "examples:\n  agentls discard\n  agentls discard 3f2a --yes"
    command = Command("discard", _DISCARD, examples, json="print {}", session=True)
    command.flag("-y", "--yes", help="do not ask: also drop work that was never applied")
    return command.execute(_discard, arguments)


async def apply_work(
    client: Client, screen: Screen, session: SessionHandle, *, json: bool, resolve: bool, paths: list[str] | None = None
) -> WorktreeApplied:
    """Says what became of it, except with `json`. Without `resolve`, a person is asked about conflicts."""
    result, keyboard = await session.apply(paths), None if json else Keyboard.find(screen)
    if not json:
        tell_applied(screen, result)
    if can_resolve(result) and keyboard and not resolve:
        resolve = await keyboard.confirm("Hand that to the agent, and then apply it?")
    if can_resolve(result) and resolve and await _resolve(client, screen, session, json=json):
        earlier, result = result.paths, await session.apply(paths)
        if not json:
            tell_applied(screen, result)
        result.paths = sorted({*earlier, *result.paths})
    if can_resolve(result) and not json:
        screen.note(Text(f"To hand that to the agent: agentls apply {session.id} --resolve", "dim"))
    if result.paths and keyboard:
        screen.note(Text(f"To take it back: agentls undo {session.id}", "dim"))
        screen.note(Text(f"When you are done with the worktree: agentls discard {session.id}", "dim"))
    return result


async def find_worktree_session(client: Client, screen: Screen, given: str | None) -> Session:
    if given is not None:
        return await find_session(client, given)
    async with aclosing(client.sessions(await workspace_here(client))) as sessions:
        found = [each async for each in sessions if each.worktree]
    if not found:
        raise AgentlsError("worktree.none", "No session here has a worktree. `agentls run --worktree` starts one.")
    if found[1:]:
        screen.note(f"In the latest of {len(found)} worktrees: {one_line(found[0].title)[:80]} ({found[0].id})")
    return found[0]


async def _apply(client: Client, screen: Screen, options: Options) -> int:
    session = client.session((await find_worktree_session(client, screen, options.session)).id)
    paths = options.path and [os.path.join(here(), path) for path in options.path]
    result = await apply_work(client, screen, session, json=options.json, resolve=options.resolve, paths=paths)
    if options.json:
        screen.json(result)
    return int(bool(result.conflicts))


async def _resolve(client: Client, screen: Screen, session: SessionHandle, *, json: bool) -> bool:
    live = LiveTurn(client, screen, owns=True, json=False, text=None if json else sys.stderr, quiet=json, verbose=False)
    conversation = await session.conversation(limit=2)
    async with live.present():
        result = await live.follow(await session.resolve(), conversation)
    return result.outcome == "completed" or not live.conclude(result, session.id)


async def _branch(client: Client, screen: Screen, options: Options) -> int:
    session = client.session((await find_worktree_session(client, screen, options.session)).id)
    try:
        branch = await session.branch(options.branch, message=options.message, uncommitted=options.uncommitted)
    except AgentlsError as error:
        advice = " For that, add --uncommitted." * (error.type == "worktree.uncommitted")
        raise AgentlsError(error.type, error.message + advice) from None
    if options.json:
        screen.json(branch)
    else:
        screen.out(f"The branch {exact(branch.name)} is at {branch.commit[:10]}.")
        screen.note(*map(one_line, branch.notes or ()))
    return 0


async def _discard(client: Client, screen: Screen, options: Options) -> int:
    session = client.session((await find_worktree_session(client, screen, options.session)).id)
    if not await unless_work_is_lost(
        screen, find_confirm(screen), lambda force: session.discard(if_applied=not force), yes=options.yes
    ):
        return 1
    if options.json:
        screen.json({})
    else:
        screen.out(f"Discarded the worktree of {session.id}.")
    return 0

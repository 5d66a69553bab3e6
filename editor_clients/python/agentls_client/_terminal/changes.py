"""`agentls diff`, `undo` and `keep`."""

import os
import sys
from typing import Any

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal import render
from agentls_client._terminal.change_lines import how_far, name_untracked, remarks_on, tell_reverted
from agentls_client._terminal.command import Command, Options, find_changing_session, find_session, here
from agentls_client._terminal.keyboard import find_confirm
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.worktree_lines import show_diff
from agentls_protocol import methods
from agentls_protocol.changes import (
    ChangeList,
    FileChange,
    KeepParams,
    ListChangesParams,
    Reverted,
    RevertParams,
    Take,
    UndoParams,
)
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import UserMessage
from agentls_protocol.sessions import RewindParams

_DIFF = """\
Shows what a session changed in files, by its edits and by its commands, and is still under review.
Your own changes are left out. In a pipe it is a patch for `git apply`. While a session's worktree
has work to apply, it shows that."""

_UNDO = """\
Takes back the file changes of a session's last turn; again, those of the turn before. What you or
others changed since stays. Whatever it has to leave is named, and the exit code is then 1."""

_KEEP = """\
Accepts the file changes of a session's last turn; again, those of the turn before. They leave the
review, and `undo` no longer touches them. No file changes."""

_UNDO_EXAMPLES = """\
examples:
  agentls undo
  agentls undo --redo
  agentls undo --all --path src/main.py"""


def diff(arguments: list[str]) -> int:
    examples = "examples:\n  agentls diff --stat\n  agentls diff --last > turn.patch"
    command = Command("diff", _DIFF, examples, json="print the result of changes.list", session=True)
    command.flag("--last", help="only the last turn that changed something")
    command.add_argument("--path", help="only this file or folder")
    command.flag("--stat", help="a line for each file")
    side = command.add_mutually_exclusive_group().add_argument
    side("--worktree", action="store_true", help="what its worktree has yet to apply, also with --json")
    side("--review", action="store_true", help="what is under review, even if its worktree has more to apply")
    return command.execute(_diff, arguments)


def undo(arguments: list[str]) -> int:
    command = Command("undo", _UNDO, _UNDO_EXAMPLES, json='print {"paths": […], "conflicts": […]}', session=True)
    command.flag("--all", help="the changes of every turn")
    command.add_argument("--path", help="only this file or folder")
    command.flag("--rewind", help="take the last prompt and all after it out of the conversation too")
    command.flag("--redo", help="put back the files that the last undo took")
    command.flag("-y", "--yes", help="do not ask: also undo what changed during a job, or may be an only copy")
    return command.execute(_undo, arguments)


def keep(arguments: list[str]) -> int:
    examples = "examples:\n  agentls keep --all\n  agentls keep --path src/main.py\n  agentls keep --redo"
    command = Command("keep", _KEEP, examples, json='print {"paths": […]}', session=True)
    command.flag("--all", help="the changes of every turn")
    command.add_argument("--path", help="only this file or folder")
    command.flag("--redo", "--undo", help="put what the last keep accepted under review again")
    command.flag("-y", "--yes", help="as for undo; keep never asks")
    return command.execute(_keep, arguments)


async def _diff(client: Client, screen: Screen, options: Options) -> int:
    session = await find_changing_session(client, screen, options.session)
    brief = options.stat and not options.json
    if options.worktree and options.last:
        raise AgentlsError("usage", "--worktree shows all that is to apply, and does not go with --last.")
    if options.worktree or (session.worktree and not (options.review or options.last or options.json)):
        path = _meant(session.id, options.path)["path"]
        work = await client.session(session.id).diff(path and [path], brief=brief)
        if work.items or options.worktree:
            screen.json(work) if options.json else show_diff(screen, work, stat=options.stat)
            return 0
    params = ListChangesParams(**_meant(session.id, options.path), last=options.last or None, brief=brief or None)
    changes = await client.request(methods.CHANGES_LIST, params)
    if options.json:
        screen.json(changes)
        return 0
    if options.stat and changes.items:
        rows = [[each.status, render.diff_stat(each.stat), _titled(each)] for each in changes.items]
        screen.table(["CHANGE", "LINES", "FILE"], rows)
    for each in changes.items:
        name = near(each.path)
        if not options.stat:
            _show(screen, each)
        if each.conflict:
            screen.note(Text(f"{name}: some of these lines have been changed since.", "yellow"))
        if each.uncertain:
            screen.note(Text(f"{name}: {one_line(each.uncertain)}", "yellow"))
    if not changes.items:
        screen.note("No changes are under review.")
    name_untracked(screen, changes.skipped, changes.notes or ())
    return 0


async def _undo(client: Client, screen: Screen, options: Options) -> int:
    if (options.redo or options.rewind) and (options.all or options.path or options.redo == options.rewind):
        raise AgentlsError("usage", "--redo and --rewind each stand alone: neither goes with --all or --path.")
    if options.rewind:
        return await _rewind(client, screen, options)
    session = await find_changing_session(client, screen, options.session)
    if options.redo:
        restored = await client.request(methods.CHANGES_RESTORE, UndoParams(session_id=session.id))
        return _report(screen, restored, "Restored", options)
    meant = _meant(session.id, options.path)
    params = ListChangesParams(
        **meant, last=not options.all, brief=True, to_revert=True, take="all" if options.yes else None
    )
    changes = await client.request(methods.CHANGES_LIST, params)
    reverted = Reverted(paths=[])
    if options.all or changes.last_turn:
        # By its id, since another turn may end while the user reads the question.
        turn = RevertParams(**meant, turn_id=changes.last_turn, take=await _how_far(screen, changes, options))
        reverted = await client.request(methods.CHANGES_REVERT, turn)
    # The listing also names what stays of the turns that were passed over, but that is no failure of this undo.
    failed = _left_something(reverted)
    named = {each.path for each in reverted.conflicts}
    reverted.skipped = [each for each in changes.skipped if each.path not in named] or None
    reverted.notes = list(dict.fromkeys([*(reverted.notes or ()), *(changes.notes or ())])) or None
    if not (reverted.paths or reverted.conflicts):
        screen.note(
            "That turn changed nothing that can be undone." if changes.last_turn else "There is nothing to undo."
        )
    _report(screen, reverted, "Reverted", options)
    if changes.last_turn and (failed or not reverted.paths) and not (options.path or options.json):
        screen.note(Text("Another `agentls undo` goes on to the turn before.", "dim"))
    return int(failed)


async def _rewind(client: Client, screen: Screen, options: Options) -> int:
    session = await find_session(client, options.session)
    prompt = await _last_prompt(client, session.id)
    params = ListChangesParams(session_id=session.id, from_turn=prompt.id, brief=True)
    take = await _how_far(screen, await client.request(methods.CHANGES_LIST, params), options)
    reverted = await client.request(
        methods.SESSION_REWIND, RewindParams(session_id=session.id, message_id=prompt.id, take=take)
    )
    screen.note(f"Rewound to before: {one_line(prompt.text)[:200]}")
    return _report(screen, reverted, "Reverted", options)


async def _keep(client: Client, screen: Screen, options: Options) -> int:
    if options.redo and (options.all or options.path):
        raise AgentlsError("usage", "--redo stands alone: it goes with neither --all nor --path.")
    session = await find_changing_session(client, screen, options.session)
    cleared = False
    if options.redo:
        paths = (await client.request(methods.CHANGES_UNKEEP, UndoParams(session_id=session.id))).items
    else:
        meant = _meant(session.id, options.path)
        changes = await client.request(methods.CHANGES_LIST, ListChangesParams(**meant, brief=True))
        turn_id = None
        if not options.all:  # `turns` lacks those that changed nothing tracked, and `last` those that an undo has left
            last = await client.request(methods.CHANGES_LIST, ListChangesParams(**meant, last=True, brief=True))
            turn_id = last.last_turn if last.last_turn and not last.turns else next(reversed(changes.turns), None)
        if turn_id:
            changes = await client.request(
                methods.CHANGES_LIST, ListChangesParams(**meant, turn_id=turn_id, brief=True)
            )
        await client.request(methods.CHANGES_KEEP, KeepParams(**meant, turn_id=turn_id))
        paths, cleared = [each.path for each in changes.items], bool(changes.skipped or changes.notes)
    if options.json:
        screen.json({"paths": paths})
    elif paths:
        screen.out(*(f"{'Under review again:' if options.redo else 'Kept'} {near(path)}" for path in paths))
    else:
        screen.note("What was not tracked is no longer listed." if cleared else "There is nothing to keep.")
    return 0


def _meant(session_id: str, path: str | None) -> dict[str, Any]:
    return {"session_id": session_id, "path": None if path is None else os.path.join(here(), path)}


def _show(screen: Screen, change: FileChange) -> None:
    name, remarks = near(change.path), remarks_on(change)
    if not change.diff:
        why = remarks if change.detail else ["binary" if change.binary else "no lines to show", *remarks]
        screen.note(Text(f"{name}: {one_line(change.status)} ({', '.join(why)}).", "yellow"))
    elif sys.stdout.isatty():
        screen.out(Text(f"{name} ({', '.join([one_line(change.status), *remarks])})", "bold"))
        screen.out(*render.hunk_lines(change.diff_hunks, change.stat))
    else:
        screen.document(change.diff)
        if remarks:
            screen.note(Text(f"{name}: {', '.join(remarks)}.", "dim"))


def _titled(change: FileChange) -> str:
    """In a pipe, a script expects the name alone."""
    remarks = remarks_on(change) if sys.stdout.isatty() else []
    return f"{near(change.path)} ({', '.join(remarks)})" if remarks else near(change.path)


async def _last_prompt(client: Client, session_id: str) -> UserMessage:
    """The user's own: a job or a child that wakes the session starts a turn too."""
    async for message in client.session(session_id).messages("desc"):
        if isinstance(message, UserMessage) and not message.synthetic:
            return message
    raise AgentlsError("session.empty", "This session has no prompt to rewind.")


async def _how_far(screen: Screen, changes: ChangeList, options: Options) -> Take | None:
    return "all" if options.yes else await how_far(screen, changes, find_confirm(screen))


def _report(screen: Screen, result: Reverted, verb: str, options: Options) -> int:
    again = f"agentls undo {'--all ' * options.all}{options.session or ''}".rstrip()
    if options.json:
        screen.json(result)
    else:
        tell_reverted(screen, result, verb)
        if any(each.uncertain for each in result.conflicts):
            screen.note(Text(f"To undo what was left in doubt: {again} --yes, or --path FILE for one file", "dim"))
    if result.paths and not options.redo and sys.stderr.isatty():
        screen.note(Text(f"To put that back: agentls undo --redo {options.session or ''}".rstrip(), "dim"))
    return int(_left_something(result))


def _left_something(result: Reverted) -> bool:
    return bool(result.conflicts) or not all(each.minor for each in result.skipped or ())

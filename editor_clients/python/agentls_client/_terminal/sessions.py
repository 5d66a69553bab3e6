"""`agentls sessions`."""

import sys
from typing import Any

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal import figures, render
from agentls_client._terminal.command import Command, Options, find_session, workspace_here
from agentls_client._terminal.keyboard import find_confirm
from agentls_client._terminal.paths import from_home
from agentls_client._terminal.sanitize import exact, one_line
from agentls_client._terminal.screen import Line, Screen
from agentls_client._terminal.worktree_lines import unless_work_is_lost
from agentls_protocol import methods
from agentls_protocol._patience import trying_again
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import ListParams, Session

_DESCRIPTION = """\
Lists this folder's sessions, the most recently active first, with their cost, changed files and git
branch. Below them is what waits for you, in any folder."""

_EXAMPLES = """\
examples:
  agentls sessions
  agentls sessions --all flaky test
  agentls sessions --all --waiting
  agentls sessions --json | jq -r '.items[] | select(.changedFiles > 0) | .branch'"""

_PAGE = 500
_ON_A_TERMINAL = 20
_MAX_WAITING = 10
_MAX_BRANCH = 32
_MIN_TITLE = 24


def sessions(arguments: list[str]) -> int:
    command = Command("sessions", _DESCRIPTION, _EXAMPLES, json='print {"items": [SESSION, …]}')
    command.add_argument(
        "words", nargs="*", metavar="WORD", help="only those whose title, messages or calls hold these"
    )
    command.flag("-a", "--all", help="those of every folder")
    command.flag("-w", "--waiting", help="only those that wait for you")
    command.flag(
        "-l", "--long", help="in a pipe, add the cost, changed files, branch, what it waits for and any worktree"
    )
    command.add_argument("-n", "--limit", type=int, metavar="N", help="at most this many (default on a terminal: 20)")
    command.add_argument("--delete", metavar="SESSION", help="delete this session for good; files stay as they are")
    command.flag("-y", "--yes", help="with --delete: also if its worktree has work that was never applied")
    return command.execute(_sessions, arguments)


async def _sessions(client: Client, screen: Screen, options: Options) -> int:
    if options.delete is not None:
        return await _delete(client, screen, options)
    if options.limit is not None and options.limit < 1:
        raise AgentlsError("usage", "--limit must be at least 1.")
    for_a_person = sys.stdout.isatty() and not options.json
    limit = _ON_A_TERMINAL if options.limit is None and for_a_person else options.limit
    workspace = None if options.all else await workspace_here(client)
    query, waiting = " ".join(options.words) or None, options.waiting or None
    found, more = await _list(client, limit, workspace=workspace, query=query, waiting=waiting)
    if options.json:
        screen.json({"items": found})
    elif not found:
        said = "No sessions wait for you" if waiting else "No sessions found"
        screen.note(f"{said}." if options.all else f"{said} here. --all looks in every folder.")
    elif for_a_person:
        _draw(screen, found, options.all)
    else:
        screen.table([], [_piped_row(session, options) for session in found])
    if for_a_person and more and options.limit is None:
        screen.note(Text("There are more: use --limit.", "dim"))
    if for_a_person and not client.warning:
        await _what_waits(client, screen, workspace, limit if waiting else _MAX_WAITING)
    return 0


async def _delete(client: Client, screen: Screen, options: Options) -> int:
    session = client.session((await find_session(client, options.delete)).id)
    if options.words:
        screen.note(f"--delete takes one session, so this is ignored: {one_line(' '.join(options.words))}")
    if not await unless_work_is_lost(
        screen, find_confirm(screen), lambda force: session.delete(force=force), yes=options.yes
    ):
        return 1
    if options.json:
        screen.json({})
    else:
        screen.out(f"Deleted {exact(session.id)}.")
    return 0


async def _list(client: Client, limit: int | None, **filters: Any) -> tuple[list[Session], bool]:
    """Also says whether there are more."""
    params = ListParams(overview=None if client.warning else True, **filters)  # an older daemon would refuse it
    found: list[Session] = []
    while True:
        params.limit = min(_PAGE, limit - len(found)) if limit else _PAGE
        page = await client.request(methods.SESSION_LIST, params)
        found += page.items
        if page.next_cursor is None or len(found) == limit:
            return found, page.next_cursor is not None
        params.cursor = page.next_cursor


def _piped_row(session: Session, options: Options) -> list[Line]:
    """Scripts take the title for the last column, so the rest has to be asked for."""
    row: list[Line] = [session.id, render.state(session), figures.ago(session.updated)]
    row += [*[from_home(session.workspace)] * options.all, one_line(session.title)]
    if options.long:
        row += ["" if session.cost is None else f"{session.cost:.6f}", str(session.changed_files or 0)]
        row += [one_line(session.branch or ""), one_line(session.waits_for or "")]
        row += [one_line(session.worktree.folder)] if session.worktree else []
    return row


def _draw(screen: Screen, found: list[Session], with_folder: bool) -> None:
    """A table; or where that would leave no room for the titles, two lines for each."""
    header = ["SESSION", "STATE", "ACTIVE", "COST", "FILES", "BRANCH", *["FOLDER"] * with_folder, "TITLE"]
    rows = [[Text.assemble(cell) for cell in _row(session, with_folder)] for session in found]
    widths = [max(len(name), *(row[column].cell_len for row in rows)) for column, name in enumerate(header[:-1])]
    if sum(width + 2 for width in widths) + _MIN_TITLE < screen.size.columns:
        return screen.table(header, rows)
    for session, (id, state, active, cost, _, *places, title) in zip(found, rows, strict=True):
        state.pad_right(widths[1] - state.cell_len)
        files = figures.count(session.changed_files, "file") if session.changed_files else ""
        facts = " · ".join(filter(None, map(str, [id, active, cost, files, *places])))
        screen.out(screen.clipped(Text("  ").join([state, title])), *screen.wrapped(Text(f"  {facts}", "dim"), 2))
    return None


def _row(session: Session, with_folder: bool) -> list[Line]:
    branch, title = Text(one_line(session.branch or "")), Text(one_line(session.title))
    branch.truncate(_MAX_BRANCH, overflow="ellipsis")
    if session.worktree:
        branch = Text.assemble(branch, (" (worktree)", "cyan"))
    if session.status == "idle" and session.ending and session.ending.severity == "error":
        title.append(f"  {one_line(session.ending.message)}", "dim")
    elif session.retry:
        title.append(f"  {trying_again(session.retry.time)}: {one_line(session.retry.error.message)}", "yellow")
    figure = [figures.dollars(session.cost) if session.cost else "", str(session.changed_files or "")]
    folder = [from_home(session.workspace)] * with_folder
    return [session.id, render.state(session), figures.ago(session.updated), *figure, branch, *folder, title]


async def _what_waits(client: Client, screen: Screen, workspace: str | None, limit: int | None) -> None:
    waiting, more = await _list(client, limit, waiting=True)
    if waiting:
        screen.out("", Text("Waiting for you:", "bold yellow"))
    for session in waiting:
        where = "" if session.workspace == workspace else f"  in {from_home(session.workspace)}"
        screen.out(
            screen.clipped(Text.assemble("  ", (one_line(session.title) or "Untitled", "bold"), (where, "dim"))),
            screen.clipped(Text(f"    {one_line(session.waits_for or '')}", "yellow")),
            Text(f"    {_way_on(session)}", "dim"),
        )
    if more:
        screen.out(Text("  There are more: agentls sessions --all --waiting", "dim"))


def _way_on(session: Session) -> str:
    if session.status == "waiting":
        return f"agentls attach {session.id}"
    if session.plan and session.plan.status == "proposed":
        return f"agentls show {session.id}; agentls run -s {session.id} /approve"
    return f"agentls run -s {session.id} --resume"

"""`agentls review`, and findings as a list."""

import os
import sys
from contextlib import suppress
from typing import get_args

from rich.text import Text

from agentls_client._client import Client
from agentls_client._session import SessionHandle, Turn
from agentls_client._terminal import figures
from agentls_client._terminal.command import (
    Command,
    Options,
    execute,
    find_changing_session,
    here,
    positive,
    up_to_the_repository,
    workspace_here,
)
from agentls_client._terminal.live_turn import LiveTurn
from agentls_client._terminal.markdown import Markdown
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_client._terminal.screen import Screen, styled
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.findings import Finding, GetReviewParams, Review, Severity, Target
from agentls_protocol.sessions import StartReviewParams, TurnLimits

FOUND, PARTIAL = 5, 6
"""The exit codes for findings, and for changes that the reviewer was not given. The lower ones are those of `run`."""

_REVIEW = """\
Has a read-only agent review a diff, and lists what it finds. By default that is the uncommitted work, with
untracked files and unsaved text; with none, the branch. Editors show the findings as diagnostics."""

_EXAMPLES = """\
examples:
  agentls review
  agentls review --session "Mind the error handling"
  agentls review --base origin/main --json --fail-on warning > review.json
  agentls run -c "/fix 1 3"

exit codes:
  0 no finding as grave as --fail-on    5 such a finding
  6 no such finding, but some diffs were too long or private, and were left out
  1 to 4, 130: the review did not complete, as for `agentls run`"""

_COLORS = {"error": "red", "warning": "yellow"}
_STATES = {"fixing": "being fixed", "changed": "changed since", "dismissed": "dismissed"}
_REFUSALS = ("review.no-git", "review.no-base", "review.too-large")


def review(arguments: list[str]) -> int:
    command = Command("review", _REVIEW, _EXAMPLES, json="print the review as one JSON object")
    add = command.add_argument
    add("focus", nargs="*", metavar="FOCUS", help="what to look for")
    command.flag("--uncommitted", help="what differs from HEAD")
    command.flag("--branch", help="what differs from where this branch left the main one")
    add("--base", metavar="REF", help="the same, against this branch, tag or commit")
    add("-s", "--session", nargs="?", const="", metavar="ID", help="a session's changes (default: the latest here)")
    command.flag("--last", help="review nothing: list the latest review's findings as they stand now")
    severities = [*get_args(Severity), "never"]
    add("--fail-on", choices=severities, default="error", help="the least severity that exits 5 (default: error)")
    command.flag("--allow-partial", help="exit 0 and not 6 where some diffs were left out")
    add("-m", "--model", help="PROVIDER/MODEL; see `agentls models`")
    add("--timeout", type=positive(float), metavar="SECONDS", help="stop after this long")
    add("--max-cost", type=positive(float), metavar="DOLLARS", help="start no step once it has cost this")
    command.patience()
    command.flag("-q", "--quiet", help="print no progress")
    options = command.parse_intermixed_args(arguments)
    if options.session and len(options.session.split()) > 1:  # words, which --session has taken for an id
        options.session, options.focus = "", [options.session, *options.focus]
    subjects = [options.uncommitted, options.branch or options.base is not None, options.session is not None]
    if sum(subjects) + options.last > 1:
        command.error("give only one of --uncommitted, --branch or --base, --session and --last")
    if options.last and (options.focus or options.model or options.timeout or options.max_cost):
        command.error("--last reviews nothing, so it takes no focus, model or limit")
    if options.session is not None and options.model:
        command.error("--session uses the session's model, or that of [agents.agentls-review] in the settings")
    if options.base == "":
        command.error("--base is empty")
    return execute(_review, options)


def review_lines(screen: Screen, review: Review, folder: str) -> list[Text]:
    """Each finding starts with `PATH:LINE:`, as a compiler's do, so that terminals and editors can follow it."""
    if not review.files:
        nothing = "nothing that can be reviewed" if review.skipped else "nothing to review"
        return [Text(f"There is {nothing} in {one_line(review.subject)}.")]
    lines: list[Text] = []
    for finding in review.findings:
        lines += [*_finding_lines(screen, finding, folder), Text()]
    lines += _prose(screen, review.summary, "")
    counts = {name: sum(each.severity == name for each in review.findings) for name in get_args(Severity)}
    found = ", ".join(f"{n} {name}{'s' * (n > 1 and name != 'info')}" for name, n in counts.items() if n)
    files = figures.count(review.files, "file")
    return [*lines, Text(f"Reviewed {one_line(review.subject)} ({files}): {found or 'no findings'}.", "bold")]


def _finding_lines(screen: Screen, finding: Finding, folder: str) -> list[Text]:
    head = Text.assemble(
        (f"{_name(finding.path, folder)}:{finding.start_line}: ", "cyan"),
        (f"{one_line(finding.severity)}: ", f"bold {_COLORS.get(finding.severity, 'blue')}"),
        (one_line(finding.title), "bold"),
        (f" [{finding.number}]", "dim"),
    )
    if finding.status != "open":
        return [Text(f"{head.plain} ({_STATES.get(finding.status, one_line(finding.status))})", "dim")]
    return [head, *_prose(screen, finding.body, "    ")]


def _prose(screen: Screen, text: str, indent: str) -> list[Text]:
    lines = [f"{indent}{line}".rstrip() for line in harmless(text).splitlines()]
    if not styled(sys.stdout):
        return [Text(line) for line in lines]
    markdown = Markdown(screen)
    return [*(row for line in lines for row in markdown.line(line)), *markdown.finish()]


def _name(path: str, folder: str) -> str:
    return one_line(os.path.relpath(path, folder) if os.path.isabs(path) else path)


async def _review(client: Client, screen: Screen, options: Options) -> int:
    if options.last:
        params = GetReviewParams(workspace=await workspace_here(client))
        if not (done := (await client.request(methods.REVIEW_GET, params)).review):
            raise AgentlsError("review.none", "This folder has no review yet. `agentls review` makes one.")
        return _report(screen, done, options)
    session = await _session(client, screen, options)
    live = LiveTurn(client, screen, owns=True, json=False, text=None, quiet=options.quiet, verbose=False)
    conversation = await session.conversation()
    async with live.present():
        admitted = await client.request(methods.REVIEW_START, _request(session.id, options))
        result = await live.follow(Turn(session, admitted.id, conversation.seq), conversation)
    done = Review.model_validate(result.output) if result.outcome == "completed" else None
    if done:
        if done.files and not options.quiet and sys.stderr.isatty():
            screen.note("")
        code = _report(screen, done, options)
    elif result.error and result.error.type in _REFUSALS:
        screen.note(f"agentls: {harmless(result.error.message)}")
        code = 2
    else:
        code = live.conclude(result, session.id)
    if options.json and not done:
        screen.json(result)
    if code == 2:
        with suppress(AgentlsError):  # it did start
            await client.call("input.withdraw", sessionId=session.id, inputId=admitted.id)
    if options.session is None and (code == 2 or (done and not done.files)):
        await session.delete()  # or `run -c` would go on with it
    return code


async def _session(client: Client, screen: Screen, options: Options) -> SessionHandle:
    if options.session is not None:
        return client.session((await find_changing_session(client, screen, options.session or None)).id)
    if not (folders := up_to_the_repository()):
        raise AgentlsError("usage", "This folder is in no git repository. --session reviews a session's changes.")
    try:  # as with `git diff`, all of the repository is meant
        return await client.create_session(folders[-1], model=options.model)
    except AgentlsError as error:
        if error.type.startswith(("model.", "agent.")):
            raise AgentlsError("usage", error.message) from None
        raise


def _request(session_id: str, options: Options) -> StartReviewParams:
    targets = {"uncommitted": options.uncommitted, "branch": options.branch, "session": options.session is not None}
    limited = options.timeout or options.max_cost
    return StartReviewParams(
        session_id=session_id,
        target=next((name for name in get_args(Target) if targets[name]), None),
        base=options.base,
        instructions=os.fsencode(" ".join(options.focus)).decode(errors="replace") or None,
        limits=TurnLimits(seconds=options.timeout, cost=options.max_cost) if limited else None,
        patience=options.patience,
    )


def _report(screen: Screen, done: Review, options: Options) -> int:
    open_findings = [finding for finding in done.findings if finding.status == "open"]
    if options.json:
        screen.json(done)
    else:
        screen.out(*review_lines(screen, done, here()))
    for each in done.skipped:
        screen.note(Text(f"Not in the diff that was reviewed: {_name(each.path, here())} ({one_line(each.reason)})"))
    if open_findings and not (options.json or options.quiet):
        screen.note(Text(f'To have them fixed: agentls run -s {done.session_id} "/fix [NUMBERS]"', "dim"))
    severities = get_args(Severity)
    grave = () if options.fail_on == "never" else severities[: severities.index(options.fail_on) + 1]
    if any(finding.severity in grave for finding in open_findings):
        return FOUND
    if grave and not options.allow_partial and not all(each.minor for each in done.skipped):
        screen.note("agentls: Only part of the change was reviewed. --allow-partial lets that pass.")
        return PARTIAL
    return 0

"""`agentls run`. It sends the prompt first, and loads what shows the turn while the model is at work."""

import gc
import json
import os
import select
import sys
from functools import partial
from typing import Any, BinaryIO, get_args

from agentls_client._terminal.command import Command, Options, execute, positive
from agentls_client._terminal.early_client import EarlyClient, finish
from agentls_client._terminal.early_signals import EarlySignals
from agentls_client._terminal.sanitize import harmless
from agentls_client._terminal.sending import Sent, gets_going, send
from agentls_protocol._choices import MAX_PROMPT, Effort, Mode
from agentls_protocol.errors import AgentlsError

MAX_ATTEMPTS = 16
_CHECK_SECONDS = 1800

_RUN = """\
Runs a turn in the current folder. The model's text goes to stdout and progress to stderr. Piped
input is added to the prompt. Ctrl-C interrupts the turn; closing the terminal does not."""

_RUN_EXAMPLES = """\
examples:
  agentls run "Why does test_login fail?"
  agentls run -c "Fix it, then run the tests"
  agentls run "Explain @src/cart.py:10-40"
  agentls run -c /compact
  git diff | agentls run --agent plan --quiet "Review this"
  agentls run --mode edits --allow 'shell:pytest*' "Make the tests pass"
  agentls run --mode all --deny 'shell:git push*' --timeout 900 --max-cost 2 "Fix the build"
  agentls run --resume
  agentls run --worktree --mode auto "Upgrade to SQLAlchemy 2"
  agentls run --attempts 3 --check 'pytest -q' --mode auto "Fix the flaky login test"
  agentls run --output-schema todos.json "List the TODOs" | jq .

exit codes:
  0 completed    2 bad usage or settings                 4 stopped at a limit
  1 failed       3 needed an answer that nobody gave   130 interrupted"""


def run(arguments: list[str]) -> int:
    command = Command("run", _RUN, _RUN_EXAMPLES, json="print one event a line, then the result")
    command.usage = "agentls run [OPTIONS] [PROMPT]"
    add = command.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="what to do; @PATH attaches a file, and /NAME runs a command")
    add("-c", "--continue", dest="latest", action="store_true", help="go on with this folder's latest session")
    add("-s", "--session", metavar="ID", help="go on with this session")
    command.flag("-r", "--resume", help="with no prompt: go on with the turn that was stopped or failed")
    add("-m", "--model", action="append", help="PROVIDER/MODEL; see `agentls models`. With --attempts, one or more")
    add("--effort", choices=get_args(Effort), metavar="EFFORT", help="how hard the model thinks: %(choices)s")
    add("--agent", help="build, plan, or one of your own")
    add("--mode", choices=get_args(Mode), help="what needs no asking: reads; edits; sandboxed commands; all")
    add("--allow", action="append", default=[], metavar="RULE", help="allow for this turn, as in 'shell:make *'")
    add("--deny", action="append", default=[], metavar="RULE", help="refuse for this turn, whatever allows it")
    add("--timeout", type=positive(float), metavar="SECONDS", help="stop the turn after this long")
    add("--max-cost", type=positive(float), metavar="DOLLARS", help="start no step once the turn has cost this")
    add("--max-steps", type=positive(int), metavar="N", help="the most model requests, those of children included")
    command.patience()
    add("-f", "--file", action="append", default=[], metavar="PATH", help="attach a file or an image")
    add("--output-schema", metavar="FILE", help="print only a result that fits this JSON Schema")
    command.flag("--worktree", help="work in a private copy of the project, until `agentls apply`")
    add("--attempts", type=positive(int), metavar="N", help="try the prompt in N worktrees at once, and pick one")
    add("--check", metavar="COMMAND", help="with --attempts: run this in each one afterwards, as in 'pytest -q'")
    add("--check-timeout", type=positive(float), metavar="SECONDS", help=f"for each check (default: {_CHECK_SECONDS})")
    command.flag("--pick", help="with --attempts: apply, unasked, the one that passed with the smallest diff")
    command.flag("--discard-others", help="with --attempts: once one is applied, drop the others' work unasked")
    command.flag("-d", "--detach", help="print the session's id and leave; asks wait for another client")
    command.flag("-q", "--quiet", help="print only the last answer")
    command.flag("-v", "--verbose", help="also print reasoning, and all that tools return")
    options = command.parse_intermixed_args(arguments)
    if options.latest and options.session:
        command.error("give --continue or --session, not both")
    options.goes_on = bool(options.latest or options.session or options.resume)
    _check_worktrees(command, options)
    options.schema = _read_schema(options.output_schema) if options.output_schema else None
    options.typed = "" if options.prompt == ["-"] else os.fsencode(" ".join(options.prompt)).decode(errors="replace")
    options.piped = _piped(wait=not options.resume)
    options.text = "\n\n".join(filter(str.strip, [options.typed, options.piped]))
    if options.resume and (options.text or options.file or options.output_schema):
        command.error("--resume takes no prompt, piped input, file or schema. To say more, use --continue")
    if not (options.text or options.resume):
        command.error(
            "give a prompt, as an argument or on stdin" + ", or --resume to go on with none" * options.goes_on
        )
    if options.attempts:
        from agentls_client._terminal.picking import run_attempts

        return execute(run_attempts, options)
    return _run(EarlyClient(), options)


def _check_worktrees(command: Command, options: Options) -> None:
    given = options.model or []
    options.model, options.models = given[-1] if given else None, [name for each in given for name in each.split(",")]
    if options.goes_on and (options.worktree or options.attempts):
        command.error("--worktree and --attempts start new sessions. One that has a worktree goes on in it by itself")
    if options.check_timeout and options.check is None:
        command.error("--check-timeout goes with --check")
    if not options.attempts:
        if options.check is not None or options.pick or options.discard_others:
            command.error("--check, --pick and --discard-others go with --attempts")
    elif options.attempts > MAX_ATTEMPTS:
        command.error(f"--attempts may be {MAX_ATTEMPTS} at most")
    elif len(options.models) > options.attempts:
        command.error(f"{len(options.models)} models need at least as many attempts")
    elif options.detach:
        command.error("--attempts stays to check and compare them, so it does not go with --detach")
    elif options.check is not None and not 0 < len(options.check.strip()) <= 100_000:
        command.error("--check takes a command, of up to 100,000 characters")
    options.check_timeout = options.check_timeout or _CHECK_SECONDS


def _run(client: EarlyClient, options: Options) -> int:
    """The client stays connected to the end, as the turn's sender."""
    signals = EarlySignals(client)
    sent = finish(send(client, options, signals.hold))
    signals.sent(sent, owns=not options.detach)
    gc.disable()  # what imports make lives to the end, so scanning it is time lost
    try:
        if options.detach and (sent.message or finish(gets_going(client, sent))):
            _detach(client, sent, options)
            signals.pass_on()
            return 0
        from agentls_client._terminal.quick_answer import print_if_over

        may_be_quick = not (sent.message or options.detach or client.warning or options.schema is not None)
        if may_be_quick and not sent.session.get("worktree") and finish(print_if_over(client, sent, options)):
            return 0
        from agentls_client._terminal.following import follow
    finally:
        gc.freeze()
        gc.enable()
    return execute(partial(follow, sent, signals.pass_on), options)


def _detach(client: EarlyClient, sent: Sent, options: Options) -> None:
    if client.warning:
        print(f"agentls: {harmless(client.warning)}", file=sys.stderr)
    print(json.dumps({"sessionId": sent.session_id, "inputId": sent.input_id}) if options.json else sent.session_id)
    if sent.message:
        print(harmless(sent.message), file=sys.stderr)
    elif sys.stderr.isatty() and not options.quiet:
        print(f"The turn goes on in the daemon. To follow it: agentls attach {sent.session_id}", file=sys.stderr)


def _piped(*, wait: bool) -> str:
    if sys.stdin.isatty() or not (wait or select.select([sys.stdin], [], [], 0)[0]):
        return ""
    if not select.select([sys.stdin], [], [], 3)[0]:
        print("agentls: Waiting for piped input. If none is meant, add </dev/null.", file=sys.stderr)
    return _bounded(sys.stdin.buffer, "The piped input").decode(errors="replace")


def _bounded(file: BinaryIO, name: str) -> bytes:
    if len(data := file.read(MAX_PROMPT + 1)) > MAX_PROMPT:
        raise AgentlsError("usage", f"{name} is too large: a prompt may have {MAX_PROMPT // 2**20} MiB at most.")
    return data


def _read_schema(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            schema = json.loads(_bounded(file, f"The output schema {path}"))
    except OSError as error:
        raise AgentlsError("usage", f"Cannot read the output schema {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise AgentlsError("usage", f"The output schema {path} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise AgentlsError("usage", f"The output schema {path} must be a JSON object.")
    return schema

"""`agentls run`, `attach` and `interrupt`."""

import json
import os
import select
import sys
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, get_args

import anyio

from agentls_client._client import Client
from agentls_client._session import Turn
from agentls_client._terminal.command import Command, Options, execute, find_session, here
from agentls_client._terminal.follower import Follower
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.text import harmless
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Delta
from agentls_protocol.messages import Attachment, MessagesParams, UserMessage
from agentls_protocol.sessions import Mode, RunResult, UpdateParams

_RUN = """\
Runs a turn in the current folder. The model's text goes to stdout and progress to stderr. Piped
input is added to the prompt. Ctrl-C interrupts the turn; closing the terminal does not."""

_RUN_EXAMPLES = """\
examples:
  agentls run "Why does test_login fail?"
  agentls run -c "Fix it, then run the tests"
  git diff | agentls run --agent plan --quiet "Review this"
  agentls run --mode edits --allow 'shell:pytest*' "Make the tests pass"
  agentls run --output-schema todos.json "List the TODOs" | jq .

exit codes:
  0 completed    2 bad usage or settings                 4 stopped at a limit
  1 failed       3 needed an answer that nobody gave   130 interrupted"""


def run(arguments: list[str]) -> int:
    command = Command("run", _RUN, _RUN_EXAMPLES, json="print one event a line, then the result")
    command.usage = "agentls run [OPTIONS] [PROMPT]"
    add = command.add_argument
    add("prompt", nargs="*", metavar="PROMPT", help="what to do; /NAME runs a slash command")
    add("-c", "--continue", dest="latest", action="store_true", help="go on with this folder's latest session")
    add("-s", "--session", metavar="ID", help="go on with this session")
    add("-m", "--model", help="PROVIDER/MODEL; see `agentls models`")
    add("--agent", help="build, plan, or one of your own")
    add("--mode", choices=get_args(Mode), help="what needs no asking: reads; edits; sandboxed commands; all")
    add("--allow", action="append", default=[], metavar="RULE", help="allow for this turn, as in 'shell:make *'")
    add("-f", "--file", action="append", default=[], metavar="PATH", help="attach a file or an image")
    add("--output-schema", metavar="FILE", help="print only a result that fits this JSON Schema")
    command.flag("-d", "--detach", help="print the session's id and leave; asks wait for another client")
    command.flag("-q", "--quiet", help="print only the last answer")
    command.flag("-v", "--verbose", help="also print reasoning, and all that tools return")
    options = command.parse_intermixed_args(arguments)
    if options.latest and options.session:
        command.error("give --continue or --session, not both")
    options.schema = _read_schema(options.output_schema) if options.output_schema else None
    typed = "" if options.prompt == ["-"] else os.fsencode(" ".join(options.prompt)).decode(errors="replace")
    options.text = "\n\n".join(filter(str.strip, [typed, _piped()]))
    if not options.text:
        command.error("give a prompt, as an argument or on stdin")
    return execute(_run, options)


def attach(arguments: list[str]) -> int:
    description = (
        "Shows a session's current turn, follows it until the session is idle, and on a terminal answers its "
        "asks. Ctrl-C detaches, and the turn goes on. The exit codes are those of `agentls run`."
    )
    examples = 'examples:\n  id=$(agentls run --detach "Upgrade the dependencies"); agentls attach "$id"'
    command = Command("attach", description, examples, json="print one event a line, then the result", session=True)
    command.add_argument("--after-seq", type=int, metavar="N", help="start after this event; 0 replays all")
    command.flag("-v", "--verbose", help="also print reasoning, and all that tools return")
    return command.execute(_attach, arguments)


def interrupt(arguments: list[str]) -> int:
    description = "Stops what a session is doing. Its history stays, and the next prompt goes on from there."
    examples = "examples:\n  agentls interrupt"
    return Command("interrupt", description, examples, json="print the session", session=True).execute(
        _interrupt, arguments
    )


async def _run(client: Client, screen: Screen, options: Options) -> int:
    text = None if options.json or options.quiet else sys.stdout if options.schema is None else sys.stderr
    follower = Follower(
        client, screen, owns=True, json=options.json, text=text, quiet=options.quiet, verbose=options.verbose
    )
    if options.detach:
        turn = await _begin(client, options)
        if (result := await _false_start(turn)) is None:
            return _detach(screen, turn, options)
    else:
        async with follower.present():
            turn = await _begin(client, options)
            result = await follower.follow(turn)
    if options.schema is not None and not options.json and result.outcome == "completed":
        screen.json(result.output)
    elif options.quiet and options.schema is None and not options.json and result.text:
        screen.out(harmless(result.text).removesuffix("\n"))
    code = follower.conclude(result, turn.session.id)
    if code == 2:
        await _take_back(client, turn, options)
    return code


async def _false_start(turn: Turn) -> RunResult | None:
    """The result, if the turn fails at once and before it reaches the model: nobody would hear of that."""
    with anyio.move_on_after(2):
        async with aclosing(aiter(turn)) as updates:
            async for update in updates:
                if isinstance(update, Delta) or update.type == "step.started":
                    return None
        return await turn.wait()
    return None


def _detach(screen: Screen, turn: Turn, options: Options) -> int:
    screen.json({"sessionId": turn.session.id, "inputId": turn.id}) if options.json else screen.out(turn.session.id)
    if sys.stderr.isatty() and not options.quiet:
        screen.note(f"The turn goes on in the daemon. To follow it: agentls attach {turn.session.id}")
    return 0


async def _begin(client: Client, options: Options) -> Turn:
    chosen = {"agent": options.agent, "model": options.model, "mode": options.mode}
    fresh = not (options.latest or options.session)
    session = None
    try:
        if fresh:
            session = await client.create_session(here(), **chosen)
        else:
            session = client.session((await find_session(client, options.session)).id)
            if any(chosen.values()):
                await client.request(methods.SESSION_UPDATE, UpdateParams(session_id=session.id, **chosen))
        files = [Attachment(type="file", path=str(Path(path).absolute())) for path in options.file]
        turn = await session.prompt(options.text, attachments=files, allow=options.allow, output_schema=options.schema)
    except AgentlsError as error:
        if error.type.startswith(("connection.", "daemon.", "store.", "internal")):
            raise
        if fresh and session:
            await session.delete()
        raise AgentlsError("usage", error.message) from None
    return turn


async def _take_back(client: Client, turn: Turn, options: Options) -> None:
    """A prompt that could not start would wait in the inbox, and run twice when the user tries again."""
    with suppress(AgentlsError):  # it did start
        await client.call("input.withdraw", sessionId=turn.session.id, inputId=turn.id)
        if not (options.latest or options.session):
            await turn.session.delete()


async def _attach(client: Client, screen: Screen, options: Options) -> int:
    session = client.session((await find_session(client, options.session)).id)
    text = None if options.json else sys.stdout
    follower = Follower(client, screen, owns=False, json=options.json, text=text, quiet=False, verbose=options.verbose)
    seq = options.after_seq
    if seq is None:
        page = await client.request(methods.SESSION_MESSAGES, MessagesParams(session_id=session.id, order="desc"))
        prompts = (
            index for index, each in enumerate(page.items) if isinstance(each, UserMessage) and not each.synthetic
        )
        for message in reversed(page.items[: next(prompts, len(page.items)) + 1]):
            follower.narrator.message(message)
        seq = page.seq
    async with follower.present():
        result = await follower.follow(Turn(session, None, seq))
    return follower.conclude(result, session.id)


async def _interrupt(client: Client, screen: Screen, options: Options) -> int:
    before = await find_session(client, options.session)
    session = client.session(before.id)
    await session.interrupt()
    if options.json:
        screen.json(await session.info())
    else:
        screen.out(f"{session.id} was idle." if before.status == "idle" else f"Interrupted {session.id}.")
    return 0


def _piped() -> str:
    if sys.stdin.isatty():
        return ""
    if not select.select([sys.stdin], [], [], 3)[0]:
        print("agentls: Waiting for piped input. If none is meant, add </dev/null.", file=sys.stderr)
    return sys.stdin.buffer.read().decode(errors="replace")


def _read_schema(path: str) -> dict[str, Any]:
    try:
        schema = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise AgentlsError("usage", f"Cannot read the output schema {path}: {error.strerror}.") from None
    except ValueError as error:
        raise AgentlsError("usage", f"The output schema {path} is not JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise AgentlsError("usage", f"The output schema {path} must be a JSON object.")
    return schema

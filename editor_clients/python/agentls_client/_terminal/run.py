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
from agentls_client._conversation import Conversation
from agentls_client._session import SessionHandle, Turn
from agentls_client._terminal.actions import how_to
from agentls_client._terminal.command import Command, Options, execute, find_session, here
from agentls_client._terminal.live_turn import LiveTurn
from agentls_client._terminal.sanitize import harmless
from agentls_client._terminal.screen import Screen
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Delta
from agentls_protocol.files import MentionFindParams
from agentls_protocol.messages import Attachment, Message, NoticeMessage, UserMessage
from agentls_protocol.sessions import Mode, RunResult, Session, UpdateParams
from agentls_protocol.status import CommandInfo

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
    options.typed = "" if options.prompt == ["-"] else os.fsencode(" ".join(options.prompt)).decode(errors="replace")
    options.piped = _piped()
    options.text = "\n\n".join(filter(str.strip, [options.typed, options.piped]))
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
    live = LiveTurn(
        client, screen, owns=True, json=options.json, text=text, quiet=options.quiet, verbose=options.verbose
    )
    if options.detach:
        turn, _ = await _begin(client, options)
        if turn.message or (result := await _false_start(turn)) is None:
            return _detach(screen, turn, options)
    else:
        async with live.present():
            turn, conversation = await _begin(client, options)
            result = await live.follow(turn, conversation)
    if turn.message:
        screen.out(*([] if options.json else [harmless(turn.message)]))
        return 0
    if options.schema is not None and not options.json and result.outcome == "completed":
        screen.json(result.output)
    elif options.quiet and options.schema is None and not options.json and result.text:
        screen.out(harmless(result.text).removesuffix("\n"))
    code = live.conclude(result, turn.session.id)
    if code == 2:
        await _take_back(client, turn, options)
    return code


async def _false_start(turn: Turn) -> RunResult | None:
    """The result, if the turn fails at once and before it reaches the model: nobody would hear of that."""
    with anyio.move_on_after(2):
        async with aclosing(aiter(turn)) as updates:
            async for update in updates:
                if isinstance(update, Delta) or update.type in ("step.started", "compaction.started"):
                    return None
        return await turn.wait()
    return None


def _detach(screen: Screen, turn: Turn, options: Options) -> int:
    screen.json({"sessionId": turn.session.id, "inputId": turn.id}) if options.json else screen.out(turn.session.id)
    if sys.stderr.isatty() and not options.quiet:
        screen.note(f"The turn goes on in the daemon. To follow it: agentls attach {turn.session.id}")
    return 0


async def _begin(client: Client, options: Options) -> tuple[Turn, Conversation]:
    """Sends the prompt. The conversation is as it stood just before."""
    chosen = {"agent": options.agent, "model": options.model, "mode": options.mode}
    created = None
    try:
        found = await find_session(client, options.session) if options.latest or options.session else None
        workspace = found.workspace if found else here()
        files = [Attachment(type="file", path=str(Path(path).absolute())) for path in options.file]
        if builtin := await _builtin(client, workspace, options.text):
            _check_builtin(builtin, found, options)
        else:
            files += await _mentioned(client, workspace, options.typed)
        if found is None:
            session = created = await client.create_session(workspace, **chosen)
        else:
            session = client.session(found.id)
            if any(chosen.values()):
                await client.request(methods.SESSION_UPDATE, UpdateParams(session_id=session.id, **chosen))
        conversation = await session.conversation(limit=2)
        files = [each for index, each in enumerate(files) if each not in files[:index]]
        turn = await session.prompt(options.text, attachments=files, allow=options.allow, output_schema=options.schema)
    except AgentlsError as error:
        if error.type.startswith(("connection.", "daemon.", "store.", "internal")):
            raise
        if created:
            await created.delete()
        raise AgentlsError("usage", error.message) from None
    return turn, conversation


async def _builtin(client: Client, workspace: str, text: str) -> CommandInfo | None:
    word = text.split(maxsplit=1)[0]
    commands = await client.commands(workspace, builtins=True) if word.startswith("/") else []
    return next((each for each in commands if each.builtin and word == f"/{each.name}"), None)


def _check_builtin(command: CommandInfo, session: Session | None, options: Options) -> None:
    name = f"/{command.name}"
    if command.action and options.text.strip() == name:
        way = how_to(command.action, session.id if session else "SESSION")
        raise AgentlsError("usage", f"{name} alone is for an editor's chat." + (f" Here, use: {way}" if way else ""))
    if session is None:
        raise AgentlsError("usage", f"{name} acts on a session. Add -c for this folder's latest, or -s SESSION.")
    if command.argument and options.piped.strip():  # or a piped file could set the mode
        raise AgentlsError("usage", f"{name} takes no piped input. Give all of it as arguments.")


async def _mentioned(client: Client, workspace: str, typed: str) -> list[Attachment]:
    """A mention is consent to read, so piped input has none. Paths are as the shell completes them: from here."""
    if "@" not in typed:
        return []
    folder = here() if Path(here()).is_relative_to(workspace) else workspace
    found = await client.request(methods.MENTION_FIND, MentionFindParams(workspace=folder, text=typed))
    attachments = [mention.attachment for mention in found.items]
    for each in attachments:
        if os.path.exists(path := Path(folder, each.path or "")):  # else it is in `~`, or a buffer
            each.path = str(path)
    return attachments


async def _take_back(client: Client, turn: Turn, options: Options) -> None:
    """A prompt that could not start would wait in the inbox, and run twice when the user tries again."""
    with suppress(AgentlsError):  # it did start
        await client.call("input.withdraw", sessionId=turn.session.id, inputId=turn.id)
        if not (options.latest or options.session):
            await turn.session.delete()


async def _attach(client: Client, screen: Screen, options: Options) -> int:
    session = client.session((await find_session(client, options.session)).id)
    text = None if options.json else sys.stdout
    live = LiveTurn(client, screen, owns=False, json=options.json, text=text, quiet=False, verbose=options.verbose)
    if options.after_seq is None:
        conversation = await session.conversation()
        for message in _last_turn(conversation.messages):
            await live.transcript.history(message, conversation.open_parts)
    else:
        conversation = await _conversation_at(session, options.after_seq)
    async with live.present():
        result = await live.follow(Turn(session, None, conversation.seq), conversation)
    return live.conclude(result, session.id)


def _last_turn(messages: list[Message]) -> list[Message]:
    """With the notices of its start, which come before its prompt."""
    prompts = (index for index, each in enumerate(messages) if isinstance(each, UserMessage) and not each.synthetic)
    start = max(prompts, default=0)
    while start and isinstance(messages[start - 1], NoticeMessage):
        start -= 1
    return messages[start:]


async def _conversation_at(session: SessionHandle, seq: int) -> Conversation:
    """As it stood after that event, so that a step which was under way then shows whole."""
    if not 0 <= seq <= (last := await session._seq()):
        raise AgentlsError("cursor.invalid", f"--after-seq must be from 0 to {last}, the session's last event.")
    conversation = Conversation(await session.info())
    async with aclosing(session.updates(0)) as updates:
        while conversation.seq < seq:
            conversation.apply(await anext(updates))
    return conversation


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

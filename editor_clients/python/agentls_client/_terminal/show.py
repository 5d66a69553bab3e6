"""`agentls show` and `export`."""

import sys
from pathlib import Path

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal import figures, render
from agentls_client._terminal.command import Command, Options, find_session
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.transcript import Transcript
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import AssistantMessage, CompactionMessage
from agentls_protocol.sessions import ExportParams

_SHOW_EXAMPLES = """\
examples:
  agentls show --verbose | less
  agentls show --json | jq -r '.messages[] | select(.type == "user") | .text'"""


def show(arguments: list[str]) -> int:
    json = 'print {"session": SESSION, "messages": [MESSAGE, …]}'
    command = Command("show", "Prints a session's whole conversation.", _SHOW_EXAMPLES, json=json, session=True)
    command.flag("-v", "--verbose", help="also print reasoning, and all that tools returned")
    return command.execute(_show, arguments)


def export(arguments: list[str]) -> int:
    examples = "examples:\n  agentls export -o session.md\n  agentls export --json | jq .session.cost"
    description = "Writes a whole session as Markdown."
    command = Command("export", description, examples, json="write JSON instead", session=True)
    command.add_argument("-o", "--output", metavar="FILE", help="write here, not to stdout")
    return command.execute(_export, arguments)


async def _show(client: Client, screen: Screen, options: Options) -> int:
    session = await find_session(client, options.session)
    history = client.session(session.id).messages
    if options.json:
        screen.json({"session": session, "messages": [message async for message in history()]})
        return 0
    spent = figures.spending(session.tokens.model_dump(), session.cost)
    facts = [session.id, session.agent, session.model or "no model", *spent]
    screen.out(Text(one_line(session.title) or "Untitled", "bold"), Text(one_line(" · ".join(facts)), "dim"), "")
    transcript = Transcript(client, screen, text=sys.stdout, progress=sys.stdout, verbose=options.verbose)
    error = None
    async for message in history(include=["notice", "artifact"]):
        await transcript.history(message)
        if isinstance(message, AssistantMessage | CompactionMessage) and (error := message.error):
            transcript.say(Text(f"! {harmless(error.message)}", "red"))
    if session.status != "idle":
        transcript.say(Text(f"It is {session.status}. To follow it: agentls attach {session.id}", "yellow"))
    elif session.ending and not error:
        transcript.say(render.ending_line(session.ending, "! "))
    return 0


async def _export(client: Client, screen: Screen, options: Options) -> int:
    session = await find_session(client, options.session)
    params = ExportParams(session_id=session.id, format="json" if options.json else "markdown")
    text = (await client.request(methods.SESSION_EXPORT, params)).text.removesuffix("\n") + "\n"
    if options.output is None:
        screen.document(text)
        return 0
    try:
        Path(options.output).write_bytes(text.encode())
    except OSError as error:
        raise AgentlsError("export.failed", f"Cannot write {options.output}: {error.strerror}.") from None
    return 0

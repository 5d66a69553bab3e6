"""`agentls completions`, and the answer to each Tab. Both come from the commands' own parsers, by argcomplete."""

import argparse
import io
import json
import os
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from typing import Any, NoReturn

import argcomplete
from argcomplete.completers import FilesCompleter, SuppressCompleter

from agentls_client._terminal.command import Command
from agentls_client._terminal.sanitize import one_line
from agentls_protocol._control import ask_if_running
from agentls_protocol.errors import AgentlsError

_DESCRIPTION = """\
Prints the script that makes a shell complete agentls's commands, flags and files; and, while the
daemon runs, sessions, models and agents. The script asks agentls, so an upgrade needs no new one."""

_EXAMPLES = """\
examples:
  eval "$(agentls completions bash)"    in ~/.bashrc
  eval "$(agentls completions zsh)"     in ~/.zshrc, after compinit
  agentls completions fish | source     in ~/.config/fish/config.fish"""

_BREAKS = "_ARGCOMPLETE_COMP_WORDBREAKS"
_MAX_SESSIONS = 30
Offers = dict[str, str]
"""Words, each with its description."""


def completions(arguments: list[str]) -> int:
    command = Command("completions", _DESCRIPTION, _EXAMPLES, json='print {"script": TEXT}')
    command.add_argument("shell", choices=["bash", "zsh", "fish"])
    options = command.parse_args(arguments)
    script = argcomplete.shellcode(["agentls"], shell=options.shell)
    print(json.dumps({"script": script}) if options.json else script)
    return 0


def complete(summaries: Mapping[str, str], load: Callable[[str], Callable[[list[str]], int]]) -> None:
    """Answers the shell, and exits. Of the commands, it loads only the one on the line."""
    typed = os.environ.get("COMP_LINE", "").split()[1:2]
    if typed and typed[0].startswith(("-", "@", '"', "'")):  # the word `chat` can be left out
        root = _parser_of("chat", load("chat"))
    else:
        commands = (root := argparse.ArgumentParser("agentls")).add_subparsers()
        for name, summary in summaries.items():
            parents = [_parser_of(name, load(name))] if [name] == typed else []
            commands.add_parser(name, help=summary, parents=parents, add_help=False)
        commands.add_parser("help", help="Show a command's help").add_argument("name", choices=list(summaries))
    root.add_argument("-V", "--version", action="store_true", help="print the version")
    # Though bash breaks words at `@`, it counts that as part of what a completion replaces.
    os.environ[_BREAKS] = os.environ.get(_BREAKS, "").replace("@", "")
    argcomplete.autocomplete(root, always_complete_options=False, default_completer=SuppressCompleter())


class _Found(Exception):
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self.parser = parser


def _parser_of(name: str, command: Callable[[list[str]], int]) -> argparse.ArgumentParser:
    """Asks the command for its help, and takes the parser that would print it."""

    def give_up(parser: argparse.ArgumentParser, file: object = None) -> NoReturn:
        raise _Found(parser)

    argparse.ArgumentParser.print_help = give_up  # type: ignore[assignment]
    try:
        with redirect_stdout(io.StringIO()):
            command(["--help"])
    except _Found as found:
        parser = found.parser
    else:  # it has to start so fast that it does without argparse
        parser = argparse.ArgumentParser()
        if name == "stdio":
            parser.add_argument("--lines", action="store_true", help="one JSON message a line")
        elif name == "call":
            parser.add_argument("method")
    for action in parser._actions:
        if completer := _VALUES.get(str(action.metavar)) or _VALUES.get(action.dest):
            action.completer = completer  # type: ignore[attr-defined]
    return parser


def _items(method: str, **params: Any) -> list[dict[str, Any]]:
    """A Tab starts no daemon."""
    with suppress(AgentlsError):
        if result := ask_if_running(None, method, json.dumps(params).encode()):
            return list(json.loads(result)["items"])
    return []


def _sessions(prefix: str, **_: Any) -> Offers:
    """This folder's latest; or, once more than `ses_` is typed, any that starts so."""
    which = {"workspace": os.getcwd()} if "ses_".startswith(prefix) else {"idPrefix": prefix}
    found = _items("session.list", limit=_MAX_SESSIONS, **which) or _items("session.list", limit=_MAX_SESSIONS)
    return {each["id"]: one_line(each["title"]) for each in found}


def _listed(method: str, key: str, description: str = "") -> Callable[..., Offers]:
    def offers(**_: Any) -> Offers:
        found = _items(method, workspace=os.getcwd())
        return {one_line(each[key]): one_line(each.get(description) or "") for each in found}

    return offers


def _methods(**_: Any) -> Offers:
    from agentls_protocol.methods import METHODS

    return {name: each.summary for name, each in METHODS.items() if each.result and each.access != "daemon"}


def _mentions(prefix: str, **_: Any) -> list[str]:
    return [f"@{path}" for path in FilesCompleter()(prefix=prefix[1:])] if prefix.startswith("@") else []


_VALUES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("SESSION", "session"), _sessions),
    **dict.fromkeys(("PATH", "FILE", "path"), FilesCompleter()),
    "PROMPT": _mentions,
    "JOB": _listed("job.list", "id", "summary"),
    "PROVIDER": _listed("provider.list", "name", "label"),
    "model": _listed("model.list", "id"),
    "agent": _listed("agent.list", "name", "description"),
    "method": _methods,
}
"""What an argument takes, by its metavar or else its name."""

"""The `agentls` command. It imports only the subcommand's own module: editors start `stdio` and wait for it."""

import gc
import os
import sys

from agentls_protocol import __version__
from agentls_protocol._transport import own_python, python_path
from agentls_protocol.errors import AgentlsError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_TERMINAL = "agentls_client._terminal"

# Each is a function from the arguments after its name to an exit code.
_COMMANDS = {
    "Work with an agent": {
        "chat": (f"{_TERMINAL}.chat.command:chat", 'Talk with an agent; so does bare `agentls`, or `agentls "PROMPT"`'),
        "run": (f"{_TERMINAL}.run:run", "Run a turn in this folder"),
        "attach": (f"{_TERMINAL}.following:attach", "Follow a session, and answer its asks"),
        "interrupt": (f"{_TERMINAL}.following:interrupt", "Stop what a session is doing"),
        "jobs": (f"{_TERMINAL}.jobs:jobs", "List or stop the commands that run in the background"),
        "sessions": (f"{_TERMINAL}.sessions:sessions", "List or search sessions, and see what waits for you"),
        "stats": (f"{_TERMINAL}.stats:stats", "Add up tokens, cache hits and cost by day, model and project"),
        "show": (f"{_TERMINAL}.show:show", "Print a session's conversation"),
        "review": (f"{_TERMINAL}.review:review", "Have an agent review the uncommitted work, a branch or a session"),
        "diff": (f"{_TERMINAL}.changes:diff", "Show what a session changed"),
        "undo": (f"{_TERMINAL}.changes:undo", "Take a session's changes back, or redo them"),
        "keep": (f"{_TERMINAL}.changes:keep", "Accept a session's changes, so that they leave the review"),
        "apply": (
            f"{_TERMINAL}.worktrees:apply",
            "Merge the work of a session's worktree onto your files, or a branch",
        ),
        "discard": (f"{_TERMINAL}.worktrees:discard", "Remove a session's worktree"),
        "export": (f"{_TERMINAL}.show:export", "Write a session as Markdown or JSON"),
    },
    "Set up": {
        "login": (f"{_TERMINAL}.login:login", "Set up a provider: a key, a ChatGPT plan, a cloud or a local server"),
        "logout": (f"{_TERMINAL}.login:logout", "Delete a stored key, or sign out of a plan"),
        "demo": ("agentls.cli.demo:demo", "Watch an agent fix a failing test in a scratch project"),
        "doctor": (f"{_TERMINAL}.doctor:doctor", "Check the set-up, and say how to mend it"),
        "models": (f"{_TERMINAL}.models:models", "List the models that you can use"),
        "trust": (f"{_TERMINAL}.permissions:trust", "Let this project's own settings take effect"),
        "rules": (f"{_TERMINAL}.permissions:rules", "List or remove the rules that `always` saved"),
        "mcp": (f"{_TERMINAL}.mcp:mcp", "List the MCP servers, or sign in to one"),
        "install": ("agentls.cli.install:install", "Install the Neovim plugin"),
        "completions": ("agentls.cli.completions:completions", "Print the completions for bash, zsh or fish"),
    },
    "For editors and scripts": {
        "stdio": ("agentls.cli.forward:stdio", "JSON-RPC on stdio, framed as in LSP or a message a line"),
        "acp": ("agentls.cli.forward:acp", "The Agent Client Protocol on stdio"),
        "call": ("agentls.cli.call:call", "Send one request and print its result"),
        "daemon": ("agentls.cli.daemon:daemon", "Start, stop or inspect the daemon"),
    },
}
_HARMLESS = {"PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONNOUSERSITE", "PYTHONSTARTUP", "PYTHONUNBUFFERED"}
_HARMLESS |= {"PYTHON_KEYRING_BACKEND"}  # a library's, not Python's own


def main() -> int:
    _shed_python_settings(sys.argv[1:])
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by `>&-`; the daemon's socket must not get its number
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    try:
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except AgentlsError as error:
        message = "".join(each if each.isprintable() or each == "\n" else " " for each in error.message)
        print(f"agentls: {message}", file=sys.stderr)
        return 2 if error.type in ("usage", "config.invalid") else 1
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python complains as it flushes at exit
        if isinstance(error, BrokenPipeError):
            return 141
        print(f"agentls: {error}", file=sys.stderr)
        return 1
    return code


def _shed_python_settings(arguments: list[str]) -> None:
    """Starts again without them, since an installed script can give Python no flags. They stay in the environment."""
    given = {name for name in os.environ if name.startswith("PYTHON")} - _HARMLESS
    python = own_python()
    if not given or sys.flags.ignore_environment or "-E" not in python:
        return
    if given == {"PYTHONPATH"} and arguments[:1] in (["stdio"], ["acp"]):
        # Enough for the forwarder, which imports only the standard library, and must start fast.
        sys.path.sort(key=python_path().__contains__)
    else:
        os.execv(python[0], [*python, "-m", "agentls.cli", *arguments])


def _load(target: str) -> "Callable[[list[str]], int]":
    module, _, function = target.partition(":")
    gc.disable()  # what imports make lives to the end, so scanning it is time lost
    command: Callable[[list[str]], int] = getattr(__import__(module, fromlist=[function]), function)
    gc.freeze()
    gc.enable()
    return command


def _means_chat(arguments: list[str]) -> bool:
    """On a terminal, all that does not start like a command. So a mistyped one is never sent to a model."""
    first = arguments[0] if arguments else ""
    like_a_command = first.isascii() and first[:1].isalpha() and first.replace("-", "").isalnum()
    return not like_a_command and first not in ("-h", "--help", "-V", "--version") and os.isatty(0) and os.isatty(1)


def _dispatch(arguments: list[str]) -> int:
    name, *rest = ["chat", *arguments] if _means_chat(arguments) else arguments or ["--help"]
    commands = {name: target for group in _COMMANDS.values() for name, (target, _) in group.items()}
    if "_ARGCOMPLETE" in os.environ:  # a shell asks what a Tab could add
        from agentls.cli.completions import complete

        summaries = {name: summary for group in _COMMANDS.values() for name, (_, summary) in group.items()}
        complete(summaries, lambda name: _load(commands[name]))
    if name == "acp" and rest[:1] == ["login"]:  # an editor adds this to the command that it knows
        name, *rest = rest
    if name == "help" and rest:
        name, rest = rest[0], ["--help"]
    if name in commands:
        return _load(commands[name])(rest)
    if name in ("-V", "--version"):
        print(f"agentls {__version__}")
    elif name in ("-h", "--help", "help"):
        print("usage: agentls COMMAND [ARGUMENTS]\n\nA language-server-style daemon for coding agents.")
        for title, group in _COMMANDS.items():
            print(f"\n{title}:", *(f"  {name:<13}{summary}" for name, (_, summary) in group.items()), sep="\n")
        print("\n`agentls COMMAND --help` has examples. `agentls --version` prints the version.")
    else:
        from difflib import get_close_matches

        guess = "".join(f" Did you mean `{match}`?" for match in get_close_matches(name, commands, n=1))
        prompt = " A prompt goes in quotes, or after `agentls chat`." * (not guess and os.isatty(0))
        raise AgentlsError("usage", f"{name!r} is not a command.{guess} `agentls --help` lists them.{prompt}")
    return 0

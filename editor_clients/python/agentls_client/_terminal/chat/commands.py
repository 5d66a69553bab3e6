"""Slash commands. Those that need a screen are carried out here, and the rest go to the daemon as prompts."""

import base64
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from rich.text import Text

from agentls_client._terminal import figures
from agentls_client._terminal.chat import login, pickers, plans, review, worktree
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.composer import COMMAND
from agentls_client._terminal.chat.dialogs import Field
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.chat.shell import open_in_editor
from agentls_client._terminal.doctor import tell_checks
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import exact, one_line
from agentls_protocol import methods
from agentls_protocol._locations import Locations
from agentls_protocol.base import SessionParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import AssistantMessage, TextPart
from agentls_protocol.sessions import Delivery, ExportParams
from agentls_protocol.status import CommandInfo, DoctorParams, TrustParams, TrustQuery

_ALIASES = {"exit": "quit", "clear": "new"}
_KEYS = {
    "Enter": "Send. While the agent works, it steers the next step",
    "Tab": "Complete, or queue the message for after this turn",
    "Ctrl-J": "A new line. So is Alt-Enter, or \\ and Enter",
    "Esc": "Stop the turn",
    "↑": "Take a waiting message back, or go through the history",
    "Ctrl-R": "Search the history",
    "Ctrl-G": "Write in $EDITOR",
    "Ctrl-S": "Set the draft aside, or get it back",
    "Ctrl-O": "Show a call or a child in full",
    "Shift-Tab": "The next mode: ask, edits, auto",
    "Ctrl-D": "Leave. A turn goes on",
    "@PATH": "Attach a file. The path of an image attaches it too",
    "!COMMAND": "Run it, and attach its output to your next message",
    "!!COMMAND": "Run it with the terminal",
}


@dataclass(frozen=True)
class _Own:
    run: Callable[..., Awaitable[None]]
    description: str = ""
    """Empty for a command that the daemon lists."""
    argument: str | None = None
    """With one, `run` gets what follows the name."""


class Commands:
    def __init__(self, chat: Chat, sending: Sending) -> None:
        self._chat, self._sending = chat, sending
        self._own = {
            "model": _Own(lambda given: pickers.model(chat, given), argument="[MODEL]"),
            "agent": _Own(lambda given: pickers.agent(chat, given), argument="[AGENT]"),
            "mode": _Own(lambda given: pickers.mode(chat, given), argument="[MODE]"),
            "effort": _Own(lambda given: pickers.effort(chat, given), argument="[LEVEL]"),
            "new": _Own(self._new),
            "sessions": _Own(self._sessions),
            "fork": _Own(self._fork),
            "changes": _Own(lambda: review.Review(chat, sending).run()),
            "plan": _Own(lambda: plans.plan(chat, sending)),
            "findings": _Own(lambda: plans.findings(chat)),
            "worktree": _Own(lambda: worktree.worktree(chat)),
            "apply": _Own(lambda: worktree.apply(chat)),
            "discard": _Own(lambda: worktree.discard(chat)),
            "export": _Own(self._export, "Write this session to a Markdown file", "[FILE]"),
            "diff": _Own(self._diff, "Print the changes under review, or a worktree's that are not applied"),
            "undo": _Own(lambda: review.undo_turn(chat), "Take back the last turn's changes to files"),
            "redo": _Own(lambda: review.redo(chat), "Undo the last revert"),
            "rewind": _Own(lambda: pickers.rewind(chat, sending), "Go back to before a message, or fork from there"),
            "resume": _Own(chat.resume, "Go on with a turn that was stopped or failed"),
            "jobs": _Own(lambda: pickers.jobs(chat), "See or stop the background jobs"),
            "output": _Own(lambda: pickers.output(chat), "Show a call or a child in full"),
            "history": _Own(self._history, "Print the whole conversation; `all` adds reasoning and output", "[all]"),
            "context": _Own(self._context, "Show what fills the context"),
            "copy": _Own(self._copy, "Copy the last answer, as Markdown"),
            "login": _Own(lambda given: login.log_in(chat, given), "Sign in to a provider", "[PROVIDER]"),
            "mcp": _Own(lambda: login.mcp_servers(chat), "See the MCP servers, or sign in to one"),
            "settings": _Own(self._settings, "Edit your settings"),
            "trust": _Own(self._trust, "Let this project's own settings take effect"),
            "doctor": _Own(self._doctor, "Check the set-up"),
            "help": _Own(self._help, "List the keys and the commands"),
            "quit": _Own(self._quit, "Leave. A turn goes on"),
        }

    async def listed(self) -> list[CommandInfo]:
        """One of the user's own hides any other of its name."""
        try:
            theirs = await self._chat.client.commands(self._chat.workspace, builtins=True)
        except AgentlsError:  # with broken settings, /settings and /doctor still have to work
            theirs = []
        commands = {each.name: each for each in theirs}
        for name, own in self._own.items():
            if (known := commands.get(name)) is None or known.builtin:
                info = commands[name] = known or CommandInfo(name=name, description="", builtin=True)
                info.description, info.argument = own.description or info.description, own.argument or info.argument
        return list(commands.values())

    async def run(self, typed: str, delivery: Delivery) -> None:
        found = COMMAND.fullmatch(typed)
        name, argument = (found[1], (found[2] or "").strip()) if found else ("", "")
        commands = {each.name: each for each in await self.listed()}
        name = name if name in commands else _ALIASES.get(name, name)
        if (command := commands.get(name)) is None:
            guess = "".join(f" Did you mean /{each}?" for each in get_close_matches(name, commands, n=1))
            raise AgentlsError("usage", f"There is no command /{name}.{guess} To send it as text, start with a space.")
        own = self._own.get(name) if command.builtin else None
        if own and own.argument:
            await own.run(argument)
        elif own and not argument:
            await own.run()
        elif own and not command.argument:
            raise AgentlsError("usage", f"/{name} takes no further text.")
        else:
            await self._sending.send(typed, delivery, bare=bool(command.builtin and not command.takes_attachments))

    async def _new(self) -> None:
        self._say_goodbye()
        await self._chat.start_anew()

    async def _diff(self) -> None:
        if not await worktree.print_diff(self._chat):
            await review.diff(self._chat)

    async def _sessions(self) -> None:
        chosen = await pickers.session(self._chat)
        if self._chat.session is None or chosen != self._chat.session.id:
            self._say_goodbye()
            await self._chat.open(chosen)
            self._chat.narrow_mode()

    async def _fork(self) -> None:
        await self._chat.fork()
        self._chat.say("This is a copy. /sessions leads back to the original.")

    def _say_goodbye(self) -> None:
        if self._chat.busy:
            self._chat.say("That turn goes on. /sessions leads back to it.")

    async def _history(self, argument: str) -> None:
        if argument not in ("", "all"):
            raise AgentlsError("usage", "Use it as /history, or as /history all.")
        await pickers.history(self._chat, self._chat.handle.id, verbose=bool(argument))

    async def _export(self, name: str) -> None:
        chat = self._chat
        exported = await chat.client.request(methods.SESSION_EXPORT, ExportParams(session_id=chat.handle.id))
        name = name or await Field(chat.window, "Write it to", f"{chat.handle.id}.md").answer()
        path = Path(chat.workspace, os.path.expanduser(name.strip()))
        try:
            if not path.is_file() or await chat.confirm(f"Replace {near(str(path))}?"):
                path.write_bytes(exported.text.encode(errors="replace"))
                chat.say(f"Wrote {near(str(path))}.")
        except (OSError, ValueError) as error:
            raise AgentlsError("export.failed", f"Cannot write it: {error}") from None

    async def _context(self) -> None:
        usage = await self._chat.client.request(methods.SESSION_USAGE, SessionParams(session_id=self._chat.handle.id))
        parts = {name.replace("_", " "): size for name, size in usage if size and name not in ("total", "window")}
        room = f" of {figures.short(usage.window)}" if usage.window else ""
        self._chat.say(Text(f"About {figures.short(usage.total)}{room} tokens", "bold"))
        for name, size in parts.items():
            bar = "■" * round(20 * size / max(parts.values()))
            self._chat.say(Text.assemble(f"  {name:<15}{figures.short(size):>7} ", (bar, "blue")))

    async def _copy(self) -> None:
        messages = self._chat.conversation.messages if self._chat.conversation else []
        parts = (part for each in reversed(messages) if isinstance(each, AssistantMessage) for part in each.parts[::-1])
        text = next((part.text for part in parts if isinstance(part, TextPart) and part.type == "text"), None)
        if not text:
            raise AgentlsError("session.empty", "There is no answer to copy yet.")
        encoded = base64.b64encode(text.encode(errors="replace")).decode()
        self._chat.screen.write(self._chat.screen.stream, f"\x1b]52;c;{encoded}\a")
        self._chat.say("Gave the last answer to the terminal's clipboard, if the terminal allows that (OSC 52).")

    async def _settings(self) -> None:
        os.makedirs(Locations().config_dir, exist_ok=True)
        await open_in_editor(self._chat, Locations().config)
        await self._chat.load_defaults()

    async def _trust(self) -> None:
        chat = self._chat
        state = await chat.client.request(methods.TRUST_GET, TrustQuery(workspace=chat.workspace))
        if not state.grants:
            return chat.say("Nothing in this folder needs trust.")
        chat.say(Text(f"The project's own settings {'would' if state.waiting else 'may'}:"))
        chat.transcript.say(*(Text(f"  - {exact(grant)}", "cyan") for grant in state.grants))
        if state.waiting and await chat.confirm("Trust them?"):
            await chat.client.request(methods.TRUST_SET, TrustParams(workspace=chat.workspace, digest=state.digest))
            chat.say("Trusted, until they change.")
            await chat.load_defaults()
        return None

    async def _doctor(self) -> None:
        async def check() -> None:
            params = DoctorParams(workspace=self._chat.workspace)
            checks = await self._chat.client.request(methods.DAEMON_DOCTOR, params)
            self._chat.screen.out("")
            tell_checks(self._chat.screen, checks.items)

        self._chat.spawn(check)

    async def _help(self) -> None:
        commands = {f"/{one_line(each.name)}": one_line(each.description) for each in await self.listed()}
        for entries in (dict(sorted(commands.items())), _KEYS):
            self._chat.transcript.gap()
            for name, meaning in entries.items():
                line = Text.assemble("  ", (f"{name:<11} ", "bold"), meaning)
                self._chat.transcript.say(*self._chat.screen.wrapped(line, 14))

    async def _quit(self) -> None:
        self._chat.window.close(0)

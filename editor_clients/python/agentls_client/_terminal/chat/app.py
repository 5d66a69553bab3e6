"""Puts the chat together, and carries out what the composer asks for, one request at a time."""

import re
import time

import anyio
from rich.text import Text

from agentls_client._client import connect
from agentls_client._tasks import background
from agentls_client._terminal.chat import login, modes, pickers
from agentls_client._terminal.chat.asking import Asking
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.commands import Commands
from agentls_client._terminal.chat.completion import Completion
from agentls_client._terminal.chat.composer import COMMAND, Composer, Request
from agentls_client._terminal.chat.dialogs import Dismissed, Field
from agentls_client._terminal.chat.drafts import CLIPPING
from agentls_client._terminal.chat.menu import Choice
from agentls_client._terminal.chat.progress import Progress
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.chat.shell import Shell, edited
from agentls_client._terminal.chat.status import Status
from agentls_client._terminal.chat.window import Window
from agentls_client._terminal.command import Options, checked_input, find_session
from agentls_client._terminal.jobs import still_running
from agentls_client._terminal.paths import from_home
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_protocol import __version__, methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Delivery, ListParams

_PATIENCE = 1
"""Seconds after which Ctrl-C gives a request up."""
_MAX_EDITED = 20_000
"""A longer text comes back from the editor as a clipping."""
_AGAIN = "Ctrl-C again leaves."


async def serve(window: Window, composer: Composer, options: Options) -> None:
    async with connect() as client, background() as tasks:
        chat = Chat(client, tasks, window, composer, options.folder)
        try:
            await _App(chat).run(options)
        finally:
            await _leave(chat)


async def _leave(chat: Chat) -> None:
    conversation, busy = chat.conversation, chat.busy
    if isinstance(pane := chat.window.pane, Field):
        chat.composer.drafts.remember(pane.buffer.text)
    with anyio.CancelScope(shield=True):
        await chat.close()
    if conversation and (conversation.messages or conversation.inbox):
        session = conversation.session
        lead = "The turn goes on. To come back" if busy else "To come back"
        chat.screen.out("", *still_running(session.jobs), Text(f"{lead}: agentls -s {session.id}", "dim"))
    chat.screen.frame([])


class _App:
    def __init__(self, chat: Chat) -> None:
        self._chat, self._composer = chat, chat.composer
        self._sending = sending = Sending(chat)
        self._asking, self._shell = Asking(chat, sending), Shell(chat, sending)
        self._commands = Commands(chat, sending)
        self._completion = Completion(chat, sending, self._commands.listed)
        self._progress = Progress(chat, sending)
        self._status = Status(chat, sending, self._asking, self._shell, self._completion, self._progress)
        self._handling: tuple[anyio.CancelScope, float] | None = None
        chat.listeners += [self._asking.heed, self._progress.heed]
        chat.on_open = self._progress.enter

    async def run(self, options: Options) -> None:
        chat = self._chat
        await self._begin(options)
        chat.window.interrupt = self._ctrl_c
        chat.tasks.start_soon(self._status.keep_drawing)
        chat.tasks.start_soon(self._completion.follow)
        while (request := await self._composer.requests.get()).name != "leave":
            self._status.flash("")  # a Ctrl-C before this is not the first of two
            await self._carry_out(request)
            chat.stale.set()
            if self._composer.requests.empty():
                chat.window.show(self._composer)

    async def _begin(self, options: Options) -> None:
        chat = self._chat
        title = Text.assemble(("agentls", "bold"), (f" {__version__} · {from_home(options.folder)} · /help", "dim"))
        if options.latest or options.session:
            await chat.open((await find_session(chat.client, options.session)).id)
            if "mode" not in options.chosen:
                chat.narrow_mode()
        else:
            chat.say(title)
            chat.in_worktree = options.worktree
            await chat.load_defaults()
            await self._mention_work()
        await chat.choose(**options.chosen)
        if chat.client.warning:
            chat.say(Text(f"! {harmless(chat.client.warning)}", "yellow"))
        if chat.setting("mode") and not chat.setting("model"):
            chat.say("", Text("No model is set up. /login sets one up, and so does your first message.", "yellow"))
        if self._composer.drafts.recover():
            chat.say("You left a draft here. ↑ brings it back.")

    async def _mention_work(self) -> None:
        params = ListParams(workspace=self._chat.workspace, limit=10)
        for each in (await self._chat.client.request(methods.SESSION_LIST, params)).items:
            if each.status != "idle":
                doing = "waits for you" if each.status == "waiting" else "is running"
                self._chat.say(Text(f"“{one_line(each.title)[:50]}” {doing}. /sessions opens it.", "yellow"))

    async def _carry_out(self, request: Request) -> None:
        """If it fails, what was typed goes back into the composer."""
        try:
            with anyio.CancelScope() as scope, checked_input():
                self._handling = scope, time.monotonic()
                return await self._handle(request)
            self._chat.say("Stopped waiting for the daemon. It may still do that when it answers.")
        except Dismissed as left:
            return self._composer.drafts.remember(left.typed)
        except AgentlsError as error:
            self._chat.complain(error)
        finally:
            self._handling = None
        command = COMMAND.fullmatch(request.text)
        if request.text and not (command and not command[2]) and not (request.answering and len(request.text) <= 3):
            self._composer.restore(request.text, request.origin)
        return None

    async def _handle(self, request: Request) -> None:
        chat = self._chat
        match request.name:
            case "send" | "queue":
                await self._send(request)
            case "stop":
                self._stop()
            case "withdraw":
                for prompt in self._sending.waiting()[-1:]:
                    await self._sending.withdraw(prompt)
            case "next-mode" if self._asking.ask:  # a wider mode would answer it
                self._status.flash("Answer first, or use /mode.")
            case "next-mode":
                await chat.choose(mode=modes.NEXT.get(chat.setting("mode") or "", "ask"))
            case "editor":
                await self._edit()
            case "output":
                chat.transcript.gap()
                await pickers.output(chat)
            case "search":
                entries = dict.fromkeys(reversed(self._composer.drafts.history))
                found = await chat.pick("History", [Choice(text, one_line(text[:500])) for text in entries])
                self._composer.clear()
                self._composer.replace(found)
                self._composer.origin = found

    async def _send(self, request: Request) -> None:
        text, self._sending.origin = request.text, request.origin
        delivery: Delivery = "queue" if request.name == "queue" else "steer"
        if text.startswith("!") or COMMAND.fullmatch(text):
            self._chat.transcript.gap()
        if text.startswith("!"):
            await self._shell.start(self._sending.unfolded(text))
        elif COMMAND.fullmatch(text):
            await self._commands.run(text, delivery)
        elif delivery == "steer" and (ask_id := request.answering or self._asking.refused_by(text)):
            await self._asking.answer(ask_id, text)
        elif delivery == "steer" and (why := self._asking.misplaced(text)):
            self._status.flash(why)
        else:
            await login.before_a_prompt(self._chat)
            await self._sending.send(text, delivery)

    def _stop(self) -> None:
        if self._shell.command is not None:
            self._shell.stop()
        elif self._chat.busy or self._sending.started:
            self._progress.stop()
        else:
            self._sending.extra = []

    async def _edit(self) -> None:
        drafts = self._composer.drafts

        def unfolded(found: re.Match[str]) -> str:
            return self._sending.unfolded(found[0]) if found["kind"] == "paste" else found[0]

        text = await edited(self._chat, CLIPPING.sub(unfolded, self._composer.text), "prompt.md")
        self._composer.replace(text if len(text) <= _MAX_EDITED else drafts.folded(text))

    def _ctrl_c(self) -> None:
        composer = self._composer
        if self._handling and time.monotonic() - self._handling[1] > _PATIENCE:
            self._handling[0].cancel()
        elif self._chat.busy or self._shell.command or self._handling or not composer.requests.empty():
            composer.requests.put_nowait(Request("stop"))
        elif composer.text:
            composer.clear()
        elif self._status.flashing == _AGAIN:
            self._chat.window.close(0)
        else:
            self._status.flash(_AGAIN)

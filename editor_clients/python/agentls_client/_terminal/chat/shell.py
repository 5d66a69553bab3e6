"""The user's own programs: `!command`, and the editor."""

import codecs
import os
import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
from prompt_toolkit.application import in_terminal
from rich.text import Text

from agentls_client._terminal import render
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.sanitize import exact, harmless, one_line
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Attachment

MAX_OUTPUT = 40_000
_LIVE_LINES = 8


class Shell:
    """Runs one `!command` at a time, beside the conversation, and keeps its output for the next prompt."""

    def __init__(self, chat: Chat, sending: Sending) -> None:
        self.command: str | None = None
        self._chat, self._sending = chat, sending
        self._output = ""
        self._scope = anyio.CancelScope()

    async def start(self, typed: str) -> None:
        if not (command := typed.removeprefix("!").removeprefix("!").strip()):
            raise AgentlsError("usage", "Put a command after the !, as in !git status.")
        if typed.startswith("!!"):
            self._chat.say(_header(command))
            if code := await with_the_terminal(self._chat, [_shell(), "-c", command]):
                self._chat.say(Text(f"    {_ending(code)}", "red"))
        elif self.command is not None:
            raise AgentlsError("usage", "Your last command is still running. Esc stops it.")
        else:
            self.command, self._output, self._scope = command, "", anyio.CancelScope()
            self._chat.spawn(partial(self._run, command))

    def stop(self) -> None:
        self._scope.cancel()

    def lines(self) -> list[Text]:
        if self.command is None:
            return []
        output = render.output_tail(self._output[-4000:], None)[-_LIVE_LINES:] if self._output.strip() else []
        return [
            Text.assemble((render.spinner(), "magenta"), " ", one_line(self.command), ("  Esc stops", "dim")),
            *output,
        ]

    async def _run(self, command: str) -> None:
        ending = "stopped"
        try:
            with self._scope:
                ending = _ending(code) if (code := await self._collect(command)) else ""
        except (OSError, ValueError) as error:
            raise AgentlsError("usage", f"Cannot run that: {error}") from None
        finally:
            self.command = None
        cut = f"(only the last {MAX_OUTPUT:,} characters)\n" * (len(self._output) >= MAX_OUTPUT)
        lines = render.output_tail(cut + self._output, None) if self._output.strip() else []
        self._chat.transcript.gap()
        self._chat.say(_header(command))
        self._chat.transcript.say(*(Text(line.plain) for line in lines), *[Text(f"    {ending}", "red")] * bool(ending))
        text = f"The user ran: {command}\n{cut}{harmless(self._output)}\n{ending}".rstrip()
        self._sending.extra.append(Attachment(type="text", path=f"!{one_line(command)[:40]}", text=text))

    async def _collect(self, command: str) -> int:
        if self._chat.session and self._chat.session.worktree:  # only the daemon can show it the agent's view
            result = await self._chat.client.call("worktree.run", sessionId=self._chat.session.id, command=command)
            self._output = result["output"][-MAX_OUTPUT:]
            return int(result["exitCode"])
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        async with await anyio.open_process(
            [_shell(), "-c", command],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            cwd=self._chat.workspace,
            start_new_session=True,  # so that it cannot take the terminal, and can be stopped with all that it started
        ) as process:
            try:
                async for data in process.stdout:  # type: ignore[union-attr]
                    self._output = (self._output + decoder.decode(data))[-MAX_OUTPUT:]
                return await process.wait()
            except anyio.get_cancelled_exc_class():
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise


async def with_the_terminal(chat: Chat, command: list[str], folder: str | None = None) -> int:
    """By default it runs where the session's files are. What happens in the session meanwhile is shown afterwards."""
    folder = folder or (chat.session.worktree.folder if chat.session and chat.session.worktree else chat.workspace)
    chat.screen.frame([])
    await chat.window.drawn()
    async with in_terminal():
        try:
            with anyio.open_signal_receiver(signal.SIGQUIT):  # Ctrl-\ is meant for the program alone
                process = await anyio.open_process(command, stdin=0, stdout=1, stderr=2, cwd=folder)
                async with process:
                    return await process.wait()
        except (OSError, ValueError) as error:
            raise AgentlsError("usage", f"Cannot run {command[0]}: {error}") from None


async def open_in_editor(chat: Chat, path: str, line: int | None = None) -> None:
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or "vi"
    takes_line = os.path.basename(editor.split()[0]) in ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "kak")
    place = f"+{line} " if line and takes_line else ""
    if code := await with_the_terminal(chat, ["/bin/sh", "-c", f"{editor} {place}{shlex.quote(path)}"]):
        raise AgentlsError("usage", f"Your editor, {editor}, ended with exit code {code}. $VISUAL or $EDITOR names it.")


async def edited(chat: Chat, text: str, name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(text.encode(errors="replace"))

        def saved() -> str:
            return path.read_text("utf-8-sig", "replace").rstrip("\n") if path.is_file() else text

        try:
            await open_in_editor(chat, str(path))
        except BaseException:  # it failed, or the terminal closed
            if saved() != text.rstrip("\n"):
                chat.composer.drafts.remember(chat.composer.drafts.folded(saved()))
                chat.say("What you saved in the editor is in the history, under ↑.")
            raise
        return saved()


def _header(command: str) -> Text:
    return Text.assemble(("! ", "bold magenta"), (exact(command), "bold"))


def _ending(code: int) -> str:
    return f"exit code {code}" if code > 0 else f"ended by signal {-code}"


def _shell() -> str:
    return os.environ.get("SHELL") or "/bin/sh"

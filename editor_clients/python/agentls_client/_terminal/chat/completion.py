"""Follows the draft: completes `/command` and `@path`, and finds what it would attach."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio

from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.menu import Choice, Menu
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.command import checked_input
from agentls_client._terminal.paths import near
from agentls_client._terminal.sanitize import one_line
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.files import FileSearchParams
from agentls_protocol.messages import Attachment
from agentls_protocol.status import CommandInfo

_PAUSE_SECONDS = 0.15


class Completion:
    def __init__(self, chat: Chat, sending: Sending, commands: Callable[[], Awaitable[list[CommandInfo]]]) -> None:
        self.attached: list[str] = []
        self._chat, self._sending, self._list_commands = chat, sending, commands
        self._commands: list[CommandInfo] | None = None
        self._edited = asyncio.Event()
        self._edited.set()
        chat.composer.on_edit = self._on_edit

    async def follow(self) -> None:
        while True:
            await self._edited.wait()
            self._edited.clear()
            with suppress(AgentlsError), checked_input():  # sending it says why
                await self._complete()
                with anyio.move_on_after(_PAUSE_SECONDS):
                    await self._edited.wait()
                    continue
                await self._find_attachments()

    def _on_edit(self) -> None:
        self._edited.set()
        if not (text := self._chat.composer.text):
            self.attached = []
        if len(text) <= 1:  # what is around the composer depends on whether it is empty
            self._chat.stale.set()

    async def _complete(self) -> None:
        composer = self._chat.composer
        word = "" if composer.recalled else composer.word
        if not word.startswith("/"):
            self._commands = None  # so that a command which is added meanwhile is found next time
        if word:
            choices = await (self._slash_commands if word.startswith("/") else self._files)(word[1:])
            if composer.word == word:
                composer.completions = Menu(choices, query=word) if choices else None
                self._chat.window.redraw()

    async def _slash_commands(self, typed: str) -> list[Choice[str]]:
        self._commands = self._commands or await self._list_commands()
        found = [each for each in self._commands if typed.lower() in each.name.lower()]
        found.sort(
            key=lambda each: (each.name != typed, not each.name.startswith(typed), each.name != "help", each.name)
        )
        return [
            # One that is no use by itself ends in a space, and so waits for its argument.
            Choice(f"/{each.name}" + " " * _needs_more(each), one_line(f"/{each.name}"), one_line(each.description))
            for each in found
        ]

    async def _files(self, typed: str) -> list[Choice[str]]:
        chat = self._chat
        params = FileSearchParams(workspace=chat.workspace, session_id=chat.worktree_session, query=typed.strip('"'))
        found = (await chat.client.request(methods.FILE_SEARCH, params)).items
        found.sort(key=lambda each: each.mention != f"@{typed}")
        return [
            Choice(each.mention + " " * (not each.name.endswith("/")), one_line(each.name), "open" * each.open)
            for each in found
        ]

    async def _find_attachments(self) -> None:
        composer = self._chat.composer
        text = "" if composer.answering or composer.text.startswith("!") else composer.text
        attached = [_name(each) for each in await self._sending.attachments(text)]
        if attached != self.attached and not self._edited.is_set():
            self.attached = attached
            self._chat.window.redraw()


def _needs_more(command: CommandInfo) -> bool:
    return not command.builtin or bool(command.argument and not command.action and command.argument[0] != "[")


def _name(attachment: Attachment) -> str:
    lines = "-".join(str(line) for line in dict.fromkeys((attachment.start_line, attachment.end_line)) if line)
    return near(attachment.path or attachment.type) + f":{lines}" * bool(lines)

"""Stays with one turn in a terminal or a pipe: shows it, answers its asks, and says how it ended."""

import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import TextIO

import anyio
from anyio.abc import TaskGroup
from rich.text import Text

from agentls_client._client import Client
from agentls_client._conversation import Conversation
from agentls_client._replies import ConnectionLost
from agentls_client._session import Answer, Turn
from agentls_client._stream import Update
from agentls_client._tasks import background
from agentls_client._terminal import figures, render
from agentls_client._terminal.actions import plan_lines, remedy_lines
from agentls_client._terminal.asking import ask_the_user, why_rejected
from agentls_client._terminal.children import Children
from agentls_client._terminal.command import Left
from agentls_client._terminal.jobs import still_running
from agentls_client._terminal.keyboard import GONE, Keyboard
from agentls_client._terminal.paths import remember_worktree
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.tally import Tally
from agentls_client._terminal.transcript import Transcript
from agentls_client._terminal.worktree_lines import ways_on
from agentls_protocol._patience import WaitLines, trying_again
from agentls_protocol.asks import Ask
from agentls_protocol.events import Event
from agentls_protocol.messages import AssistantMessage, CompactionMessage, ToolPart
from agentls_protocol.sessions import RunResult

_SETTINGS_ERRORS = (
    "config.invalid",
    "model.none",
    "model.unknown",
    "agent.unknown",
    "permission.invalid-rule",
    "limit.no-price",
)
_HOLD = 1
"""Seconds without a word after which text that was held back is printed."""
_LIMITS = ("step-limit", "cost-limit", "time-limit", "no-progress")


class LiveTurn:
    """If it `owns` the turn, Ctrl-C interrupts it, and an ask that nobody can answer is rejected."""

    def __init__(
        self, client: Client, screen: Screen, *, owns: bool, json: bool, text: TextIO | None, quiet: bool, verbose: bool
    ) -> None:
        progress = None if json or quiet else sys.stderr
        self.transcript = Transcript(client, screen, text=text, progress=progress, verbose=verbose)
        self._client, self._screen, self._owns, self._json = client, screen, owns, json
        self._animated = screen.live and progress is not None
        self._keyboard = Keyboard.find(screen)
        self.started = time.monotonic()
        self._turn: Turn | None = None
        self._conversation: Conversation | None = None
        self._children = Children(client)
        self._unanswered: list[Ask] = []
        self._interrupting = anyio.Event()
        self._leaving = False
        self._prompting = anyio.CancelScope()
        self._tally: Tally | None = None
        self._changed: set[str] = set()
        self._waits = WaitLines()
        self._watches_held = False

    @asynccontextmanager
    async def present(self) -> AsyncIterator[None]:
        """Takes over the terminal and the signals. Entered before the prompt is sent, so that no Ctrl-C is lost."""
        # Under `nohup`, or in a script's background, some are meant to stay ignored.
        heeded = [each for each in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(each) is not signal.SIG_IGN]
        try:
            with (
                anyio.open_signal_receiver(signal.SIGTERM, signal.SIGCONT, *heeded) as signals,
                self._keyboard.echo(False) if self._keyboard and self._animated else nullcontext(),
                closing(self.transcript),
            ):
                async with background() as tasks:
                    tasks.start_soon(self._heed, signals)
                    if self._animated:
                        tasks.start_soon(self._animate)
                    yield
        except (Left, BrokenPipeError) as reason:
            if self._turn:
                why = "Detached" if isinstance(reason, Left) else "The output was closed"
                with suppress(OSError):
                    self._screen.note(f"{why}. The session goes on: agentls attach {self._turn.session.id}")
            raise

    async def follow(self, turn: Turn, conversation: Conversation) -> RunResult:
        """Shows the turn from where the conversation stands."""
        self._turn, self._conversation, self.transcript.own_prompt = turn, conversation, turn.id
        before = conversation.session.model_dump()
        remember_worktree(conversation.session)
        self._tell_of_wait(conversation)

        async def interrupt_when_told() -> None:
            await self._interrupting.wait()
            with suppress(ConnectionLost):  # that has ended the turn too
                await turn.session.interrupt()

        async with background() as tasks:
            tasks.start_soon(interrupt_when_told)
            # A built-in command that is over already has no part in the asks of a turn that runs.
            result = await replace(turn, _after_seq=conversation.seq).follow(
                on_ask=None if turn.message else self._answer, on_update=partial(self._show, conversation, tasks)
            )
        self._tally = Tally(before, conversation.session.model_dump(), self.started, self._changed)
        if self._json:
            self._screen.json(await self._tally.beside(result.model_dump(mode="json"), self._client))
        return result

    def conclude(self, result: RunResult, session_id: str) -> int:
        """Says how the turn ended, and returns the exit code."""
        code = 3 if self._unanswered else exit_code(result)
        if self._unanswered:
            self.transcript.warn(*(Text(line, "yellow") for ask in self._unanswered for line in why_rejected(ask)))
        elif ending := result.ending:
            self.transcript.warn(render.ending_line(ending, "agentls: " if ending.severity == "error" else ""))
            if code != 2:  # then the prompt is withdrawn, and there may be no session to go on with
                self.transcript.say(*remedy_lines(ending.remedies, session_id))
        if self._conversation:
            self.transcript.say(*still_running(self._conversation.session.jobs))
            self.transcript.say(*plan_lines(self._conversation.session))
            if self._conversation.session.worktree and code != 2:
                self.transcript.say(*ways_on(session_id))
        if code != 2 and self._owns and self._tally:
            self.transcript.say(Text(self._tally.summary(), "dim"))
        return code

    async def _show(self, conversation: Conversation, tasks: TaskGroup, update: Update) -> None:
        item = conversation.apply(update)
        if isinstance(item, AssistantMessage) and isinstance(update, Event) and update.type == "message.copied":
            await self.transcript.history(item)
        elif item:
            await self.transcript.add(item, is_open=item.id in conversation.open_parts)
        if self.transcript.held and not self._watches_held:
            self._watches_held = True
            tasks.start_soon(self._release_when_stalled)
        if isinstance(update, Event):
            if self._json:
                self._screen.json(update)
            if update.type == "changes.updated":
                self._changed.update(update.data["paths"])
            elif update.type == "retry.updated":
                self._tell_of_wait(conversation, update.time)
        if not self._animated:
            return
        if isinstance(item, ToolPart) and item.id in conversation.open_parts:
            await self._children.follow(tasks, item)
        if not self._screen.has_footer:
            self._draw_footer()

    async def _release_when_stalled(self) -> None:
        while held := self.transcript.held:
            length = len(held.text)
            await anyio.sleep(_HOLD)
            if self.transcript.held is held and len(held.text) == length:
                self.transcript.release()
        self._watches_held = False

    def _tell_of_wait(self, conversation: Conversation, now: int | None = None) -> None:
        if line := self._waits.news(conversation.session.retry, now):
            self.transcript.say(Text(f"! {one_line(line)}", "yellow"))

    async def _animate(self) -> None:
        while True:
            self._draw_footer()
            await anyio.sleep(0.04)

    def _draw_footer(self) -> None:
        if (conversation := self._conversation) is None:
            return
        activity, hint = "Working", f"Ctrl-C {'interrupts' if self._owns else 'detaches'}"
        if self._interrupting.is_set():
            activity, hint = "Interrupting", "Ctrl-C again leaves at once"
        elif conversation.retry:
            activity = trying_again(conversation.retry.time)
        elif any(
            isinstance(each, CompactionMessage) and each.status == "running" for each in conversation.messages[-2:]
        ):
            activity = "Compacting"
        elapsed = figures.duration(time.monotonic() - self.started)
        self.transcript.footer(conversation, self._children, f"{activity} · {elapsed} · {hint}")

    async def _heed(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for received in signals:
            if received == signal.SIGCONT:
                self._screen.abandon_footer()
            elif received == signal.SIGINT and self._owns and not self._interrupting.is_set():
                self._interrupting.set()
                self._prompting.cancel()
            else:
                self._leaving = True
                raise Left(128 + received)

    async def _answer(self, ask: Ask) -> Answer | None:
        try:
            self.transcript.ask(ask)
            return await self._prompt(self._keyboard, ask) if self._keyboard else self._nobody_answers(ask)
        except GONE:  # a closed window is no refusal: the ask waits for another client
            signal.raise_signal(signal.SIGTERM)
            return None

    def _nobody_answers(self, ask: Ask) -> Answer | None:
        if self._owns:
            self._unanswered.append(ask)
            return Answer("reject")
        self._screen.note("  There is no terminal here, so this waits for another client to answer.")
        return None

    async def _prompt(self, keyboard: Keyboard, ask: Ask) -> Answer | None:
        try:
            with anyio.CancelScope() as self._prompting:
                return await ask_the_user(self._client, self._screen, keyboard, ask)
        except anyio.get_cancelled_exc_class():
            if not self._leaving:
                self._screen.note(Text("  Settled by another client.", "dim"))
            raise
        return None


def exit_code(result: RunResult) -> int:
    if result.outcome == "failed":
        return 2 if result.error and result.error.type in _SETTINGS_ERRORS else 1
    codes = {None: 0, "completed": 0, "interrupted": 130}
    return 4 if result.outcome in _LIMITS else codes.get(result.outcome, 1)

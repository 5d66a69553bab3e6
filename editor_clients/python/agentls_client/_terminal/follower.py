"""Stays with one turn in a terminal or a pipe: shows it, answers its asks, and says how it ended."""

import shlex
import signal
import sys
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, nullcontext, suppress
from functools import partial
from typing import TextIO

import anyio
from anyio.abc import TaskGroup
from rich.text import Text

from agentls_client._client import Client
from agentls_client._session import Answer, Turn
from agentls_client._stream import Update
from agentls_client._tasks import background
from agentls_client._terminal import render
from agentls_client._terminal.command import Left
from agentls_client._terminal.keyboard import GONE, Keyboard
from agentls_client._terminal.narrator import Narrator
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.text import count, exact, harmless
from agentls_client._wire import ConnectionLost
from agentls_protocol import events
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Tokens
from agentls_protocol.sessions import RunResult

_WORDS = {"y": "once", "yes": "once", "once": "once", "a": "always", "always": "always"}
_WORDS |= {"n": "reject", "no": "reject", "reject": "reject"}
_ENDINGS = {
    "interrupted": "Interrupted.",
    "step-limit": "Stopped at the agent's step limit.",
    "cost-limit": "Stopped at the cost limit.",
    "no-progress": "Stopped: the agent was repeating itself.",
}
_SETTINGS_ERRORS = ("config.invalid", "model.none", "model.unknown", "agent.unknown", "permission.invalid-rule")


class Follower:
    """If it `owns` the turn, Ctrl-C interrupts it, and an ask that nobody can answer is rejected."""

    def __init__(
        self, client: Client, screen: Screen, *, owns: bool, json: bool, text: TextIO | None, quiet: bool, verbose: bool
    ) -> None:
        self.narrator = Narrator(screen, text=text, progress=None if json or quiet else sys.stderr, verbose=verbose)
        self.narrator.hint = f" · Ctrl-C {'interrupts' if owns else 'detaches'}"
        self._client, self._screen, self._owns, self._json = client, screen, owns, json
        self._keyboard = Keyboard.find(screen)
        self._unanswered: list[Ask] = []
        self._turn: Turn | None = None
        self._interrupting = anyio.Event()
        self._leaving = False
        self._prompting = anyio.CancelScope()
        self._tokens, self._cost = Tokens(), 0.0
        self._changed: set[str] = set()

    @asynccontextmanager
    async def present(self) -> AsyncIterator[None]:
        """Takes over the terminal and the signals. Entered before the prompt is sent, so that no Ctrl-C is lost."""
        # Under `nohup`, or in a script's background, some are meant to stay ignored.
        heeded = [each for each in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(each) is not signal.SIG_IGN]
        try:
            with (
                anyio.open_signal_receiver(signal.SIGTERM, signal.SIGCONT, *heeded) as signals,
                self._keyboard.echo(False) if self._keyboard and self.narrator.animated else nullcontext(),
                closing(self.narrator),
            ):
                async with background() as tasks:
                    tasks.start_soon(self._heed, signals)
                    if self.narrator.animated:
                        tasks.start_soon(self._animate)
                    yield
        except (Left, BrokenPipeError) as reason:
            if self._turn:
                why = "Detached" if isinstance(reason, Left) else "The output was closed"
                with suppress(OSError):
                    self._screen.note(f"{why}. The session goes on: agentls attach {self._turn.session.id}")
            raise

    async def follow(self, turn: Turn) -> RunResult:
        self._turn, self.narrator.own_prompt = turn, turn.id

        async def interrupt_when_told() -> None:
            await self._interrupting.wait()
            with suppress(ConnectionLost):  # that has ended the turn too
                await turn.session.interrupt()

        async with background() as tasks:
            tasks.start_soon(interrupt_when_told)
            result = await turn.follow(on_ask=self._answer, on_update=partial(self._show, tasks))
        if self._json:
            self._screen.json(result)
        return result

    def conclude(self, result: RunResult, session_id: str) -> int:
        """Says how the turn ended, and returns the exit code."""
        if self._unanswered:
            self._screen.note(*(Text(line, "yellow") for ask in self._unanswered for line in _why_rejected(ask)))
        elif result.error and result.outcome != "interrupted":
            self._screen.note(Text(f"agentls: {harmless(result.error.message)}", "red"))
        elif result.outcome in _ENDINGS:
            self._screen.note(Text(_ENDINGS[result.outcome], "yellow"))
        code = 3 if self._unanswered else exit_code(result)
        if code != 2 and self._owns:
            changed = [f"{count(len(self._changed), 'file')} changed"] if self._changed else []
            seconds = render.duration(time.monotonic() - self.narrator.started, 1)
            facts = [*changed, *render.spending(self._tokens, self._cost), seconds, session_id]
            self.narrator.say(Text(" · ".join(facts), "dim"))
        return code

    def _show(self, tasks: TaskGroup, update: Update) -> None:
        if isinstance(update, events.Event):
            if self._json:
                self._screen.json(update)
            if update.type == "changes.updated":
                self._changed.update(update.data["paths"])
            elif update.type == "tool.delegated" and self.narrator.animated:
                for child_id in update.data["children"]:
                    tasks.start_soon(self._show_child, update.data["partId"], child_id)
            elif "tokens" in update.data and isinstance(usage := update.parsed(), events.Usage):
                self._cost += usage.cost or 0
                self._tokens = Tokens(**{name: value + getattr(usage.tokens, name) for name, value in self._tokens})
        self.narrator.update(update)

    async def _show_child(self, part_id: str, child_id: str) -> None:
        child = self._client.session(child_id)
        with suppress(AgentlsError):
            title = (await child.info()).title[:40]
            self.narrator.child(part_id, child_id, title)
            async with aclosing(child.updates(after_seq=0)) as updates:
                async for update in updates:
                    match update.parsed() if isinstance(update, events.Event) else None:
                        case events.ToolCalled() as call:
                            self.narrator.child(part_id, child_id, f"{title}: {call.name} {call.title or ''}")
                        case events.RunEnded(outcome=outcome):
                            self.narrator.child(part_id, child_id, f"{title}: {outcome}")
                            return

    async def _animate(self) -> None:
        while True:
            self.narrator.refresh()
            await anyio.sleep(0.04)

    async def _heed(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for received in signals:
            if received == signal.SIGCONT:
                self._screen.abandon_footer()
            elif received == signal.SIGINT and self._owns and not self._interrupting.is_set():
                self._interrupting.set()
                self._prompting.cancel()
                self.narrator.activity, self.narrator.hint = "Interrupting", " · Ctrl-C again leaves at once"
            else:
                self._leaving = True
                raise Left(128 + received)

    async def _answer(self, ask: Ask) -> Answer | None:
        try:
            self.narrator.ask(ask)
            return await self._ask_the_user(self._keyboard, ask) if self._keyboard else self._nobody_answers(ask)
        except GONE:  # a closed window is no refusal: the ask waits for another client
            signal.raise_signal(signal.SIGTERM)
            return None

    def _nobody_answers(self, ask: Ask) -> Answer | None:
        if self._owns:
            self._unanswered.append(ask)
            return Answer("reject")
        self._screen.note("  There is no terminal here, so this waits for another client to answer.")
        return None

    async def _ask_the_user(self, keyboard: Keyboard, ask: Ask) -> Answer | None:
        try:
            with anyio.CancelScope() as self._prompting:
                return await (self._question if ask.kind == "question" else self._permission)(keyboard, ask)
        except anyio.get_cancelled_exc_class():
            if not self._leaving:
                self._screen.note(Text("  Settled by another client.", "dim"))
            raise
        return None

    async def _permission(self, keyboard: Keyboard, ask: Ask) -> Answer:
        self._screen.note(*(Text(f"  always would save: {exact(rule)}", "dim") for rule in ask.rules))
        choices = "[y]es, [a]lways, [n]o" if ask.rules else "[y]es, [n]o"
        prompt = Text.assemble(("  Allow? ", "bold yellow"), f"{choices}, or say what to do instead: ")
        while (typed := await keyboard.ask(prompt)) is not None:
            if word := _WORDS.get(typed.lower()):
                return Answer(word)
            if len(typed) > 2:  # anything shorter is a slip of the finger
                return Answer("reject", typed)
        return Answer("reject")

    async def _question(self, keyboard: Keyboard, ask: Ask) -> Answer:
        numbered = {str(number): option for number, option in enumerate(ask.options, 1)}
        while (typed := await keyboard.ask("  A number, or your own words: " if numbered else "  Answer: ")) == "":
            pass
        return Answer("reject" if typed is None else numbered.get(typed, typed))


def exit_code(result: RunResult) -> int:
    if result.outcome == "failed":
        return 2 if result.error and result.error.type in _SETTINGS_ERRORS else 1
    codes = {None: 0, "completed": 0, "interrupted": 130, "step-limit": 4, "cost-limit": 4, "no-progress": 4}
    return codes.get(result.outcome, 1)


def _why_rejected(ask: Ask) -> list[str]:
    if ask.kind == "question":
        return ["agentls: The agent asked a question, and there is no terminal. Put the answer in the prompt."]
    allow = " ".join(f"--allow {shlex.quote(exact(rule))}" for rule in ask.rules)
    remedy = f"To allow it, add: {allow}" if allow else "No rule covers it: use a terminal, --detach or --mode all."
    return ["agentls: That needs permission, and there is no terminal to ask on, so it was rejected.", remedy]

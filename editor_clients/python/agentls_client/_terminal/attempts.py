"""`agentls run --attempts`: one prompt in several worktrees at once, each checked when its turn ends."""

import os
import signal
import time
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle

import anyio
from rich.text import Text

from agentls_client._client import Client
from agentls_client._conversation import Conversation
from agentls_client._session import Answer, SessionHandle, Turn
from agentls_client._tasks import background
from agentls_client._terminal import figures, render
from agentls_client._terminal.asking import ask_the_user, why_rejected
from agentls_client._terminal.command import Left, Options, here
from agentls_client._terminal.keyboard import GONE, Keyboard
from agentls_client._terminal.live_turn import exit_code
from agentls_client._terminal.paths import remember_worktree
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.sending import attachments, for_the_turn
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import ToolPart
from agentls_protocol.sessions import RunResult, Session
from agentls_protocol.worktrees import CommandResult, WorktreeChange

_MAX_TITLE = 50


@dataclass
class Attempt:
    number: int
    handle: SessionHandle
    conversation: Conversation
    doing: str = "working"
    result: RunResult | None = None
    seconds: float = 0
    unanswered: list[Ask] = field(default_factory=list)
    check: CommandResult | None = None
    changes: list[WorktreeChange] = field(default_factory=list)
    problem: str | None = None
    """Why it could not be checked or read."""

    @property
    def session(self) -> Session:
        return self.conversation.session

    @property
    def code(self) -> int:
        """As `run` would exit, or 1 for a check that failed."""
        if self.unanswered:
            return 3
        failed = bool(self.problem or (self.check and self.check.exit_code != 0))
        return (exit_code(self.result) if self.result else 1) or int(failed)

    @property
    def state(self) -> Text:
        word = "refused" if self.unanswered else (self.result and self.result.outcome) or "lost"
        return Text(one_line(word), {"completed": "", "failed": "red"}.get(word, "yellow"))

    @property
    def verdict(self) -> Text:
        if self.check is None:
            return Text("not run", "dim")
        code = self.check.exit_code
        return Text("passed", "green") if code == 0 else Text(f"failed ({code})" if code else "timed out", "red")


class Attempts:
    def __init__(self, client: Client, screen: Screen, options: Options) -> None:
        self.all: list[Attempt] = []
        self.interrupted = anyio.Event()
        self._client, self._screen, self._options = client, screen, options
        self._keyboard = Keyboard.find(screen)
        self._shown = not (options.json or options.quiet)
        self._asking, self._checking = anyio.Lock(), anyio.Lock()
        self._started = time.monotonic()

    async def run(self) -> None:
        """Ctrl-C interrupts them all. Another signal leaves them at work."""
        heeded = [each for each in (signal.SIGINT, signal.SIGHUP) if signal.getsignal(each) is not signal.SIG_IGN]
        animated = self._screen.live and self._shown
        try:
            with (
                anyio.open_signal_receiver(signal.SIGTERM, *heeded) as signals,
                self._keyboard.echo(False) if self._keyboard and animated else nullcontext(),
            ):
                async with background() as tasks:
                    tasks.start_soon(self._heed, signals)
                    if animated:
                        tasks.start_soon(self._animate)
                    turns = await self._start()
                    await anyio.gather(*map(self._see_through, self.all, turns))
        except Left:
            with suppress(OSError):
                if ids := ", ".join(each.handle.id for each in self.all):
                    self._screen.note(f"Detached. The attempts go on, and are not checked: {ids}")
            raise
        finally:
            with suppress(OSError):
                self._screen.footer([])

    async def _start(self) -> list[Turn]:
        """All or none. No agent starts before the last copy is made, so they all start from the same files."""
        client, options, turns = self._client, self._options, []
        chosen = {"agent": options.agent, "mode": options.mode, "effort": options.effort, "worktree": True}
        chosen["oneOff"] = bool(options.mode) or None
        try:
            files = await attachments(client, None, options)
            for number, model in zip(range(1, options.attempts + 1), cycle(options.models or [None]), strict=False):
                title = f"{title_of(options.text)} (attempt {number} of {options.attempts})"
                created = await client.call("session.create", workspace=here(), title=title, model=model, **chosen)
                remember_worktree(session := Session.model_validate(created))
                self.all.append(Attempt(number, client.session(session.id), Conversation(session)))
                if self.interrupted.is_set():
                    raise Left(130)
            prompt = {"text": options.text, "attachments": files, "outputSchema": options.schema}
            for each in self.all:
                params = {"sessionId": each.handle.id, "id": os.urandom(16).hex(), **prompt, **for_the_turn(options)}
                turns.append(Turn(each.handle, (await client.call("session.prompt", **params))["id"], 0))
        except BaseException as error:
            with anyio.move_on_after(30, shield=True), suppress(AgentlsError):
                while self.all:
                    await self.all.pop().handle.delete(force=True)
            if isinstance(error, AgentlsError) and not error.type.startswith(("connection.", "daemon.", "store.")):
                raise AgentlsError("usage", error.message) from None
            raise
        return turns

    async def _see_through(self, attempt: Attempt, turn: Turn) -> None:
        async def interrupt_when_told() -> None:
            await self.interrupted.wait()
            with suppress(AgentlsError):  # that has ended the turn too
                await attempt.handle.interrupt()

        try:
            async with background() as tasks:
                tasks.start_soon(interrupt_when_told)
                on_ask = partial(self._answer, attempt)
                attempt.result = await turn.follow(on_ask=on_ask, on_update=attempt.conversation.apply)
            attempt.seconds = time.monotonic() - self._started
            if self._options.check and attempt.result.outcome != "interrupted":
                await self._check(attempt)
            attempt.changes = (await attempt.handle.diff()).items
            attempt.conversation.session = await attempt.handle.info()
        except AgentlsError as error:
            attempt.problem = error.message
        attempt.doing = ""
        if self._shown and not self._screen.live:
            self._screen.note(Text.assemble(f"Attempt {attempt.number}: ", self._outcome(attempt)))

    async def _check(self, attempt: Attempt) -> None:
        """One at a time: two test suites may want the same port or database."""
        params = {"command": self._options.check, "seconds": self._options.check_timeout, "ignoreNew": True}
        async with background() as tasks:
            tasks.start_soon(self._cancel_when_told, scope := anyio.CancelScope())
            with scope:
                attempt.doing = "waits for its check"
                async with self._checking:
                    attempt.doing = "checking"
                    result = await self._client.call("worktree.run", sessionId=attempt.handle.id, **params)
                    attempt.check = CommandResult.model_validate(result)

    async def _cancel_when_told(self, scope: anyio.CancelScope) -> None:
        await self.interrupted.wait()
        scope.cancel()

    async def _answer(self, attempt: Attempt, ask: Ask) -> Answer | None:
        screen, keyboard = self._screen, self._keyboard
        async with self._asking:
            screen.note(Text(f"Attempt {attempt.number} asks:", "bold"), *render.ask_lines(ask))
            if keyboard is None:
                attempt.unanswered.append(ask)
                screen.note(*(Text(line, "yellow") for line in why_rejected(ask)))
                return Answer("reject")
            try:
                return await ask_the_user(self._client, screen, keyboard, ask)
            except GONE:  # a closed window is no refusal: the ask waits for another client
                signal.raise_signal(signal.SIGTERM)
                return None

    async def _heed(self, signals: AsyncIterator[signal.Signals]) -> None:
        async for received in signals:
            if received != signal.SIGINT or self.interrupted.is_set():
                raise Left(128 + received)
            self.interrupted.set()

    async def _animate(self) -> None:
        while True:
            elapsed, hint = figures.duration(time.monotonic() - self._started), "Ctrl-C interrupts them all"
            activity = "Working" if len(self.all) == self._options.attempts else "Making the worktrees"
            if self.interrupted.is_set():
                activity, hint = "Interrupting", "Ctrl-C again leaves at once"
            self._screen.footer([*map(self._line, self.all), Text(f"  {activity} · {elapsed} · {hint}", "dim")])
            await anyio.sleep(0.08)

    def _line(self, attempt: Attempt) -> Text:
        calls = [each.part for each in attempt.conversation.open_parts.values() if isinstance(each.part, ToolPart)]
        doing = one_line(f"{calls[-1].label or ''} {calls[-1].summary or ''}") if calls else attempt.doing
        if attempt.conversation.asks or attempt.conversation.retry:
            doing = "waits for you" if attempt.conversation.asks else "waits to try again"
        mark = (render.spinner(), "blue") if attempt.doing else "•"
        cost = attempt.session.cost
        facts = " · ".join(filter(None, [attempt.session.model, figures.dollars(cost) if cost else ""]))
        name = Text.assemble(mark, (f" {attempt.number} ", "bold"), (one_line(facts), "dim"), "  ")
        return Text.assemble(name, doing if attempt.doing else self._outcome(attempt))

    def _outcome(self, attempt: Attempt) -> Text:
        return Text.assemble(attempt.state, ", check ", attempt.verdict) if attempt.check else attempt.state


def title_of(text: str) -> str:
    line = one_line(text.strip()[:1000].partition("\n")[0])
    return line if len(line) <= _MAX_TITLE else line[:_MAX_TITLE].rsplit(" ", 1)[0] + "…"

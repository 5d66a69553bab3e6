"""Draws the frames, with what is around the composer: its heading, the hints and the status line."""

import time
from collections.abc import Sequence

import anyio
from rich.text import Text

from agentls_client._terminal import figures
from agentls_client._terminal.chat import modes
from agentls_client._terminal.chat.asking import Asking
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.completion import Completion
from agentls_client._terminal.chat.dialogs import hint_lines
from agentls_client._terminal.chat.progress import Progress
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.chat.shell import Shell
from agentls_client._terminal.chat.window import Row
from agentls_client._terminal.sanitize import one_line
from agentls_protocol.plans import Plan
from agentls_protocol.sessions import Session

_FRAME_SECONDS = 0.04
_SPIN_SECONDS = 0.06
_FLASH_SECONDS = 3
_NEARLY_FULL = 0.7
_PLAN_HINTS = ["/approve builds it", "/plan edits it, or builds it in a fresh context"]
_SHELL_HINTS = ["! runs it, and keeps its output for your next message", "!! gives it the terminal"]


class Status:
    def __init__(
        self, chat: Chat, sending: Sending, asking: Asking, shell: Shell, completion: Completion, progress: Progress
    ) -> None:
        self._chat, self._sending, self._asking, self._shell = chat, sending, asking, shell
        self._completion, self._progress = completion, progress
        self._flash = "", 0.0
        chat.composer.footer = self._footer

    def flash(self, text: str) -> None:
        """Shows it for a moment in place of the status line."""
        self._flash = text, time.monotonic() + _FLASH_SECONDS
        self._chat.stale.set()

    @property
    def flashing(self) -> str:
        return self._flash[0] if time.monotonic() < self._flash[1] else ""

    async def keep_drawing(self) -> None:
        chat = self._chat
        while True:
            chat.stale.clear()
            self._draw()
            waits = chat.composer.answering or (
                self._asking.ask and chat.composer.text and not self._asking.is_settling
            )
            moves = (chat.busy and not waits) or self.flashing or self._shell.command
            await anyio.sleep(_FRAME_SECONDS)
            with anyio.move_on_after(_SPIN_SECONDS if moves else None):
                await chat.stale.wait()

    def _draw(self) -> None:
        chat, composer = self._chat, self._chat.composer
        self._asking.update()
        if failure := composer.drafts.take_failure():
            chat.say(Text(f"! The history and the draft cannot be saved: {failure}", "yellow"))
        heading, composer.placeholder = self._invitation()
        heading.truncate(max(chat.screen.size.columns - 8, 1), overflow="ellipsis")
        composer.heading = chat.screen.row(heading) if heading else []
        composer.can_withdraw = bool(self._sending.waiting())
        chat.screen.frame(self._progress.lines() + self._shell.lines())

    def _invitation(self) -> tuple[Text, str]:
        """The composer's heading, and what it says while it is empty."""
        composer, conversation = self._chat.composer, self._chat.conversation
        if ask := self._asking.ask:
            heading = self._asking.title(ask) if composer.answering or composer.text else Text()
            return heading, self._asking.placeholder(ask) if composer.answering else ""
        if conversation and (plan := self._plan()):
            just_made = any(each.id == plan.message_id for each in conversation.messages[-1:])
            heading = Text.assemble(("Plan", "bold blue"), " ", one_line(plan.title))
            return heading, "yes builds it, or say what to change" if just_made else "Say what to change"
        return Text(), "Enter steers, Tab queues" if self._chat.busy else "Message, @file, /command or !shell"

    def _plan(self) -> Plan | None:
        """One that waits for a decision."""
        session = self._chat.session
        planning = session and session.agent == "plan" and not self._chat.busy
        return session.plan if session and planning and session.plan and session.plan.status == "proposed" else None

    def _footer(self, width: int) -> list[Row]:
        composer, lines = self._chat.composer, []
        if composer.text.startswith("!"):
            lines += hint_lines(_SHELL_HINTS, width)
        elif ask := self._asking.ask:
            lines += self._asking.hints(ask, width)
        elif self._plan() and not composer.text:
            lines += hint_lines(_PLAN_HINTS, width)
        outputs = [each.path or "" for each in self._sending.extra]
        if attached := [*self._completion.attached, *outputs]:
            lines.append(Text.assemble(("  Attaches ", "dim"), (one_line(", ".join(attached)), "cyan")))
            lines[-1].append(" · Esc drops the output" if outputs and not self._chat.busy else "", "dim")
        if composer.aside:
            lines.append(Text(f"  Set aside: {one_line(composer.aside[:200])}", "dim"))
        lines.append(Text(f"  {self.flashing}", "yellow") if self.flashing else self._status_line(width))
        return [self._chat.screen.row(line) for line in lines]

    def _status_line(self, width: int) -> Text:
        """The mode comes first, so that no terminal is too narrow for it."""
        names = ("mode", "agent", "model", "effort")
        mode, agent, model, effort = (one_line(self._chat.setting(name) or "") for name in names)
        in_worktree = self._chat.session.worktree if self._chat.session else self._chat.in_worktree

        def line(shown_model: str) -> Text:
            facts = [
                (f"{mode} mode" if mode else "", modes.STYLES.get(mode, "dim")),
                ("worktree" if in_worktree else "", "cyan"),
                (agent if agent != "build" else "", "blue"),
                (shown_model, "dim") if model else ("no model" if mode else "", "yellow"),
                (f"{effort} effort" if effort not in ("", "default") else "", "dim"),
                *(_usage(self._chat.session) if self._chat.session else ()),
            ]
            pieces = [piece for fact in facts if fact[0] for piece in ((" · ", "dim"), fact)]
            return Text.assemble("  ", *pieces[1:])

        return whole if (whole := line(model)).cell_len <= width else line(model.rpartition("/")[2])


def _usage(session: Session) -> Sequence[tuple[str, str]]:
    used, window = session.context_tokens, session.context_window
    context = f"{used / window:.0%} of {figures.short(window)}" if window else f"{figures.short(used)} tokens"
    return [
        (context if used else "", "yellow" if window and used > _NEARLY_FULL * window else "dim"),
        (figures.dollars(session.cost) if session.cost else "", "dim"),
        (figures.count(len(session.jobs), "job") if session.jobs else "", "green"),
    ]

"""A run as it goes, above the composer, and what is said when it ends."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from rich.text import Text

from agentls_client._conversation import Conversation
from agentls_client._terminal import figures, render
from agentls_client._terminal.chat.chat import Chat
from agentls_client._terminal.chat.dialogs import Page
from agentls_client._terminal.chat.sending import Sending
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.worktree_lines import conflict_lines, size_of
from agentls_protocol import methods
from agentls_protocol._patience import trying_again
from agentls_protocol.changes import ListChangesParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Event
from agentls_protocol.messages import CompactionMessage, TextPart, Todo, UserMessage
from agentls_protocol.sessions import Input

_MAX_TODOS = 6
_MAX_WAITING = 4


@dataclass
class _Run:
    began: float = field(default_factory=time.time)
    stopping: bool = False
    changed_files: bool = False
    found_something: bool = False


class Progress:
    def __init__(self, chat: Chat, sending: Sending) -> None:
        self._chat, self._sending = chat, sending
        self._run = _Run()

    def enter(self) -> None:
        """Takes up the session that the chat has just changed to."""
        messages = self._chat.conversation.messages if self._chat.conversation else []
        prompts = (each.time / 1000 for each in reversed(messages) if isinstance(each, UserMessage))
        self._run, self._sending.started = _Run(next(prompts, time.time())), None
        self._tell_ending()

    def stop(self) -> None:
        self._run.stopping = True
        self._chat.spawn(self._chat.handle.interrupt)

    async def heed(self, event: Event) -> None:
        match event.type:
            case "run.started":
                self._run = _Run(event.time / 1000)
            case "changes.updated":
                self._run.changed_files = True
            case "review.updated":
                review = event.data["review"]
                self._run.found_something |= bool(review["findings"]) and review["time"] / 1000 >= self._run.began
            case "session.rewound":
                self._chat.heading("Rewound")
            case "run.ended":
                await self._conclude(event.time / 1000 - self._run.began)

    def lines(self) -> list[Text]:
        chat = self._chat
        if (conversation := chat.conversation) is None:
            return []
        summary = _todo_lines(conversation.session.todos, _MAX_TODOS if chat.busy else 1)
        if conversation.session.status == "running" or chat.lost:
            summary.insert(0, self._activity(conversation))
        waiting = self._sending.waiting()
        if len(waiting) > _MAX_WAITING:
            summary.append(Text(f"  {len(waiting) - _MAX_WAITING} more messages wait before these", "dim"))
        summary += [self._waiting_line(each, last=each is waiting[-1]) for each in waiting[-_MAX_WAITING:]]
        if conversation.asks and isinstance(chat.window.pane, Page):
            summary.append(Text("? The agent waits for your answer. Esc leads to it.", "yellow"))
        return [*chat.transcript.open_lines(conversation, chat.children), *([Text(), *summary] if summary else [])]

    def _tell_ending(self) -> None:
        if (session := self._chat.session) and not self._chat.busy and (ending := session.ending):
            self._chat.transcript.gap()
            self._chat.say(render.with_code(render.ending_line(ending, "! ")))
            self._chat.offer(ending.remedies)

    async def _conclude(self, seconds: float) -> None:
        chat, self._sending.started = self._chat, None
        chat.transcript.close()
        self._tell_ending()
        if chat.session and chat.session.outcome != "completed":
            await self._sending.withdraw_own()
        if self._run.found_something:
            chat.say("/findings goes through them, and /fix has all of them fixed.")
        if chat.session and chat.session.worktree:
            with suppress(AgentlsError):  # /worktree would say why
                if items := (await chat.handle.diff(brief=True)).items:
                    line = Text.assemble(size_of(items), (" in the worktree · /diff · /apply · /worktree", "dim"))
                    chat.say(line, *conflict_lines(items))
        elif self._run.changed_files:
            with suppress(AgentlsError):  # /changes would say why
                params = ListChangesParams(session_id=chat.handle.id, brief=True)
                if files := (await chat.client.request(methods.CHANGES_LIST, params)).items:
                    line = Text.assemble((f"{figures.count(len(files), 'file')} to review ", "dim"))
                    line.append(render.diff_stat(*(each.stat for each in files)))
                    chat.say(line.append(f" · /changes · {figures.duration(max(seconds, 0))}", "dim"))
        chat.ring()

    def _activity(self, conversation: Conversation) -> Text:
        doing, hint = "Working", f"{figures.duration(max(time.time() - self._run.began, 0))} · Esc stops"
        parts, last = [live.part for live in conversation.open_parts.values()], conversation.messages[-2:]
        if self._chat.lost:
            doing, hint = "Looking for the daemon", "Ctrl-D leaves"
        elif self._run.stopping:
            doing, hint = "Stopping", "Ctrl-D leaves"
        elif retry := conversation.retry:
            doing = trying_again(retry.time)
            hint = f"Esc stops · {one_line(retry.error.message)}"
        elif any(isinstance(each, CompactionMessage) and each.status == "running" for each in last):
            doing = "Compacting"
        elif any(isinstance(part, TextPart) and part.type == "reasoning" for part in parts):
            doing = "Thinking"
        return Text.assemble((render.spinner(), "blue"), f" {doing}", (f" · {hint}", "dim"))

    def _waiting_line(self, prompt: Input, *, last: bool) -> Text:
        if prompt.id == self._sending.started:
            note = ""
        else:
            when = "after this turn" if prompt.delivery == "queue" else "at the next step"
            note = f"  {when if self._chat.busy else 'with your next message, or /resume'}"
            note = "  not sent, as its turn stopped" if prompt.held else note
            note += " · ↑ takes it back" if last and not self._chat.composer.text else ""
        text = Text(render.prompt_in_a_line(prompt) or "/compact")
        text.truncate(max(self._chat.screen.size.columns - len(note) - 4, 20), overflow="ellipsis")
        return Text.assemble(("> ", "dim"), text, (note, "dim"))


def _todo_lines(todos: list[Todo], most: int) -> list[Text]:
    """While any is open. A longer list is shown from the first of those."""
    first = next((index for index, todo in enumerate(todos) if todo.status != "done"), None)
    if first is None:
        return []
    lines = [render.todo_line(todo)[2:] for todo in todos[max(min(first, len(todos) - most), 0) :][:most]]
    if len(todos) > most:
        lines[-1].append(f"  {sum(todo.status == 'done' for todo in todos)} of {len(todos)} done", "dim not bold")
    return lines

"""Shows one session in an editor that has no plugin."""

import math

import anyio
from lsprotocol import types

from agentls.server.client import Client
from agentls.server.dispatch import call
from agentls.server.lsp.plan_file import PlanFile
from agentls.server.lsp.windows import Windows
from agentls.server.rule_offers import offers, suggests_more, typed_answer
from agentls.sessions.describe import described_event, open_asks
from agentls.store.log import Logged
from agentls_protocol import events
from agentls_protocol._patience import trying_again
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import RunResult

_LINES_IN_A_DIALOG = 16
_LATER = "Decide later"
"""The first choice of a dialog, which a stray Enter takes."""
_SHOWN = {
    "run.started", "run.ended", "step.started", "tool.called", "retry.updated", "ask.opened", "ask.closed", "notice",
}  # fmt: skip


def choices(ask: Ask, *, every_scope: bool = True) -> dict[str, str]:
    """Each label with its answer, as `typed_answer` takes it."""
    if ask.kind != "permission":
        return {option: option for option in ask.options} | {"Dismiss": "reject"}
    always = {f"Always allow {', '.join(ask.rules)}": "always"} if ask.rules else {}
    scoped = [(label, scope) for scope, label in offers(ask).items()]
    return {
        "Allow once": "once",
        **always,
        **dict(scoped if every_scope else scoped[: suggests_more(ask)]),
        "Reject": "reject",
    }


def details(ask: Ask) -> tuple[str, str]:
    """All of what would happen, and a file name for it."""
    if ask.command:
        text = f"{ask.command}\n(in {ask.cwd})" if ask.cwd else ask.command
        return "command.sh" if ask.language == "bash" else "call.txt", text
    return "change.diff", "".join(diff.diff for diff in ask.diffs).rstrip()


def brief(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= 80 else f"{line[:79]}…"


class Follower:
    def __init__(self, client: Client, windows: Windows, session_id: str) -> None:
        self.session_id = session_id
        self.token: str | None = None
        """Of the progress indicator, while it shows."""
        self._client = client
        self._windows = windows
        self.drained, self.is_connected = client.connection.drained, client.sender.is_connected
        self._send, self._receive = anyio.create_memory_object_stream[events.EventData](math.inf)
        self.plan = PlanFile(client, windows, session_id)
        self._dialogs: dict[str, anyio.CancelScope] = {}

    async def start(self) -> None:
        client = self._client
        await client.services.publisher.subscribe(self.session_id, self, None)
        if (session := client.store.session(self.session_id)).status != "idle":
            self._send.send_nowait(events.RunStarted())
        if session.retry:
            self._send.send_nowait(events.RetryUpdated(retry=session.retry))
        for ask in open_asks(client.store, self.session_id):
            self._send.send_nowait(events.AskOpened(**dict(ask)))
        client.connection.start_soon(self._follow)

    def stop(self) -> None:
        self._client.services.publisher.unsubscribe(self.session_id, self)
        self._send.close()
        self.plan.close()

    def event(self, event: Logged) -> None:
        if event.type in _SHOWN:
            self._send.send_nowait(described_event(self._client.store, event))

    def delta(self, delta: events.Delta) -> None:
        pass

    async def _follow(self) -> None:
        try:
            async for event in self._receive:
                await self._show(event)
        finally:  # the connection's end cancels this task
            self.stop()
            self._receive.close()
        self._end_progress("Left running")
        for dialog in self._dialogs.values():
            dialog.cancel()

    async def _show(self, event: events.EventData) -> None:
        match event:
            case events.RunStarted():
                self.token = self.token or await self._windows.begin_progress()
            case events.StepStarted():
                self._report("Thinking")
            case events.ToolCalled():
                self._report(f"{event.name} {event.summary or ''}".strip())
            case events.RetryUpdated(retry=retry):
                self._report(f"{trying_again(retry.time)}: {retry.error.message}" if retry else "Thinking")
            case events.AskOpened():
                self._report(f"Waiting for you: {event.title}")
                self._dialogs[event.id] = anyio.CancelScope()
                self._client.connection.start_soon(self._ask, event, self._dialogs[event.id])
            case events.AskClosed() if event.ask_id in self._dialogs:
                self._dialogs.pop(event.ask_id).cancel()
            case events.Notice():
                self._windows.tell(event.message, types.MessageType.Warning)
            case events.RunEnded():
                self._end_progress(event.ending.label if event.ending else "Done")
                await self.show_result(event)

    async def show_result(self, result: RunResult, *, wanted: bool = False) -> None:
        text = result.text.strip() or "Done."
        if ending := result.ending:
            self._windows.tell(ending.message, types.MessageType[ending.severity.capitalize()])
        elif (plan := self.plan.proposed) and not wanted and self._is_last_answer(plan.message_id):
            if not self._windows.is_helix:
                await self.plan.show()
            self._windows.tell(f"A plan is ready: {plan.title}. Code actions open it, approve it or send it back.")
        elif wanted:
            await self._windows.show("answer.md", text)
        elif not await self._windows.offer("answer.md", text):
            self._windows.tell(text if brief(text) == text else f"{brief(text)} (a code action shows the rest)")

    def _is_last_answer(self, message_id: str | None) -> bool:
        step = self._client.store.messages.last_step(self.session_id)
        return step is not None and step.id == message_id

    def _report(self, message: str) -> None:
        self._windows.progress(self.token, types.WorkDoneProgressReport(message=message.partition("\n")[0][:120]))

    def _end_progress(self, message: str) -> None:
        self._windows.progress(self.token, types.WorkDoneProgressEnd(message=message))
        self.token = None

    async def _ask(self, ask: Ask, dialog: anyio.CancelScope) -> None:
        """Dismissing the dialog answers nothing: it may have caught a keystroke that was meant for the text."""
        name, text = details(ask)
        fits = text.count("\n") < _LINES_IN_A_DIALOG and len(text) < 100 * _LINES_IN_A_DIALOG
        with dialog:
            if not fits:
                await self._windows.offer(name, text)
            message = "\n".join(filter(None, (ask.heading if fits else ask.title, ask.reason, text if fits else "")))
            try:
                chosen = await self._windows.choose(message, [_LATER, *choices(ask, every_scope=False)])
            except AgentlsError:
                chosen = None
                if fits and text:
                    await self._windows.offer(name, text)
            if chosen is None or chosen == _LATER:
                reminder = f"Waiting for you: {brief(ask.title)} (answer with a code action)"
                return self._windows.tell(reminder, types.MessageType.Warning)
            try:
                answer = choices(ask)[chosen]
                params = typed_answer(ask, answer) if answer in offers(ask) else {"answer": answer}
                await call(self._client, "ask.answer", askId=ask.id, **params)
            except AgentlsError as error:
                self._windows.tell(error.message, types.MessageType.Error)

"""Asks that wait for an answer from any client. The first answer wins."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import anyio

from agentls.permissions.needs import Decision
from agentls.sessions.publisher import Publisher
from agentls.store.store import Store
from agentls.workspace.workspace import Workspace
from agentls_protocol.asks import FilePreview
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import AskClosed, AskOpened


@dataclass
class OpenAsk:
    ask: AskOpened
    workspace: Workspace
    previews: Sequence[FilePreview]
    judge: Callable[[], Decision] | None
    closed: AskClosed | None = None
    answered: anyio.Event = field(default_factory=anyio.Event)


class Asks:
    def __init__(self, store: Store, publisher: Publisher) -> None:
        self._store = store
        self._publisher = publisher
        self._open: dict[str, OpenAsk] = {}

    async def put(
        self,
        ask: AskOpened,
        workspace: Workspace,
        previews: Sequence[FilePreview],
        judge: Callable[[], Decision] | None,
    ) -> AskClosed:
        waiting = self._open[ask.id] = OpenAsk(ask, workspace, previews, judge)
        try:
            self._publisher.log(ask.session_id, ask)
            await waiting.answered.wait()
        finally:
            self._open.pop(ask.id, None)  # if it was not answered, settling the step closes it
        assert waiting.closed
        return waiting.closed

    def find(self, ask_id: str) -> OpenAsk:
        if ask_id in self._open:
            return self._open[ask_id]
        if answer := self._store.ask_answer(ask_id):
            raise AgentlsError("ask.answered", f"That ask has already been answered: {answer[:80]}.")
        raise AgentlsError("ask.gone", "That ask is gone: its run was interrupted, or the daemon restarted.")

    def answer(self, ask_id: str, answer: str, feedback: str | None) -> None:
        waiting = self.find(ask_id)
        is_permission = waiting.ask.kind == "permission"
        if answer not in ("once", "always", "reject") if is_permission else not answer.strip():
            expected = "`once`, `always` or `reject`" if is_permission else "some text, or `reject` to dismiss it"
            raise AgentlsError("ask.invalid-answer", f"The answer to a {waiting.ask.kind} must be {expected}.")
        saving = is_permission and answer == "always"
        for rule in waiting.ask.rules if saving else ():
            waiting.workspace.save_rule(rule)
        self._close(waiting, answer, (feedback or "").strip() or None)
        if saving:
            self.reconsider()

    def reconsider(self) -> None:
        """Settles the asks that a new rule or mode now covers."""
        for waiting in list(self._open.values()):
            with suppress(AgentlsError):  # with its settings broken, an ask just stays open
                if waiting.judge and waiting.judge().verdict == "allow":
                    self._close(waiting, "once", None)

    def _close(self, waiting: OpenAsk, answer: str, feedback: str | None) -> None:
        closed = AskClosed(ask_id=waiting.ask.id, answer=answer, feedback=feedback)
        self._publisher.log(waiting.ask.session_id, closed)
        del self._open[waiting.ask.id]
        waiting.closed = closed
        waiting.answered.set()

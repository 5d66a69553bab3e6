"""A session and its turns, as a script sees them."""

import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Protocol, TypeVar

import anyio
from pydantic import BaseModel

from agentls_client._conversation import Conversation
from agentls_client._stream import Backoff, Update, follow
from agentls_client._tasks import background, settled
from agentls_client._wire import Endpoint
from agentls_protocol import methods
from agentls_protocol.asks import AnswerParams, Ask, AskListParams, RuleScope
from agentls_protocol.base import SessionParams
from agentls_protocol.changes import ChangeList, ListChangesParams, Reverted, RevertParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import Event
from agentls_protocol.messages import Attachment, Message, MessagePage, MessagesParams
from agentls_protocol.sessions import (
    DeleteParams,
    Delivery,
    ForkParams,
    PromptParams,
    RunResult,
    Session,
    TurnLimits,
    WaitParams,
)
from agentls_protocol.worktrees import (
    Branch,
    BranchParams,
    DiscardParams,
    ResolveParams,
    WorktreeApplied,
    WorktreeDiff,
    WorktreeDiffParams,
    WorktreeFilesParams,
)

T = TypeVar("T")
P = TypeVar("P", bound=BaseModel)
R = TypeVar("R", bound=BaseModel)


class _Requester(Protocol):
    """What a session needs of its client."""

    _endpoint: Endpoint

    async def request(self, method: methods.Method[P, R], params: P) -> R: ...


@dataclass(frozen=True)
class Answer:
    """An answer with feedback: `Answer("reject", "Use pytest.")` refuses, and lets the turn go on.

    `Answer("always", rules=ask.suggested, scope="session")` chooses what is saved, and where.
    """

    answer: str
    feedback: str | None = None
    rules: Sequence[str] | None = None
    scope: RuleScope | None = None


AskHandler = Callable[[Ask], str | Answer | Awaitable[str | Answer | None] | None]
"""Returns `once`, `always` or `reject`, a question's answer, or None to leave the ask to another client."""


@dataclass(frozen=True)
class SessionHandle:
    """Holds only the session's id, so it stays good across reconnects and restarts."""

    _client: _Requester
    id: str

    async def run(
        self,
        text: str,
        *,
        on_ask: AskHandler | None = None,
        on_update: Callable[[Update], object] | None = None,
        attachments: Sequence[Attachment] = (),
        allow: Sequence[str] = (),
        output_schema: dict[str, Any] | None = None,
        mentions: bool = False,
        deny: Sequence[str] = (),
        limits: TurnLimits | None = None,
        patience: float | None = None,
    ) -> RunResult:
        """Runs a turn to its end. Without `on_ask`, an ask is rejected and raised as `ask.unanswered`."""
        turn = await self.prompt(
            text,
            attachments=attachments,
            allow=allow,
            output_schema=output_schema,
            mentions=mentions,
            deny=deny,
            limits=limits,
            patience=patience,
        )
        return await turn.follow(on_ask=on_ask or _nobody_answers, on_update=on_update)

    async def prompt(
        self,
        text: str,
        *,
        delivery: Delivery = "steer",
        attachments: Sequence[Attachment] = (),
        allow: Sequence[str] = (),
        output_schema: dict[str, Any] | None = None,
        mentions: bool = False,
        deny: Sequence[str] = (),
        limits: TurnLimits | None = None,
        typed: bool = False,
        patience: float | None = None,
    ) -> "Turn":
        """Returns once the daemon has stored the prompt. The turn goes on whether or not this client stays.

        `mentions` attaches the files that the text names with `@`, so set it only for what the user wrote.
        With `typed`, a plain yes approves the plan that it answers.
        `patience` is the seconds for which the turn waits out a failure of the provider or the network.
        """
        params = PromptParams(
            session_id=self.id,
            id=uuid.uuid4().hex,  # so that sending it again admits it once
            text=text,
            delivery=delivery,
            attachments=list(attachments),
            allow=list(allow),
            output_schema=output_schema,
            deny=list(deny) or None,
            limits=limits,
            typed=typed or None,
            patience=patience,
        )
        if mentions:
            params.mentions = True
        seq = await _persist(self._seq)
        admitted = await _persist(lambda: self._client.request(methods.SESSION_PROMPT, params))
        if admitted.session_id:  # `/approve fresh`
            return Turn(SessionHandle(self._client, admitted.session_id), admitted.id, 0)
        return Turn(self, admitted.id, seq, admitted.message)

    async def wait(self, input_id: str | None = None) -> RunResult:
        """The result, once the session is idle or that input's turn is over."""
        params = WaitParams(session_id=self.id, input_id=input_id)
        return await _persist(lambda: self._client.request(methods.SESSION_WAIT, params))

    async def updates(self, after_seq: int | None = None) -> AsyncGenerator[Update]:
        """The events after `after_seq` (by default, from now on) and the live text between them, without end."""
        async with aclosing(follow(self._client._endpoint, self.id, after_seq)) as items:
            async for item in items:
                if not isinstance(item, RunResult):
                    yield item

    async def conversation(self, limit: int = 100) -> Conversation:
        """The session with its last `limit` messages. To keep it current, `apply` each of `updates(its seq)`."""

        async def load() -> Conversation:
            page = await self._page(None, limit)
            inbox = await self._client.request(methods.INPUT_LIST, SessionParams(session_id=self.id))
            asks = await self.asks()
            return Conversation(await self.info(), page, inbox.items, asks)

        return await _persist(load)

    async def load_older(self, conversation: Conversation, limit: int = 100) -> list[Message]:
        """Puts up to `limit` older messages before those of the conversation, and returns them, oldest first."""
        while (cursor := conversation._cursor) is not None:
            if older := conversation._prepend(cursor, await _persist(partial(self._page, cursor, limit))):
                return older
        return []

    async def messages(
        self, order: Literal["asc", "desc"] = "asc", *, include: Sequence[Literal["notice", "artifact"]] = ()
    ) -> AsyncGenerator[Message]:
        """The whole history, fetched a page at a time."""
        params = MessagesParams(session_id=self.id, order=order)
        if include:
            params.include = list(include)
        while True:
            page = await self._client.request(methods.SESSION_MESSAGES, params)
            for message in page.items:
                yield message
            if page.next_cursor is None:
                return
            params.cursor = page.next_cursor

    async def info(self) -> Session:
        return await self._client.request(methods.SESSION_GET, SessionParams(session_id=self.id))

    async def asks(self) -> list[Ask]:
        return (await self._client.request(methods.ASK_LIST, AskListParams(session_id=self.id))).items

    async def answer(
        self,
        ask: Ask,
        answer: str,
        feedback: str | None = None,
        *,
        rules: Sequence[str] | None = None,
        scope: RuleScope | None = None,
    ) -> None:
        params = AnswerParams(ask_id=ask.id, answer=answer, feedback=feedback, scope=scope)
        params.rules = None if rules is None else list(rules)
        await self._client.request(methods.ASK_ANSWER, params)

    async def interrupt(self) -> None:
        await self._client.request(methods.SESSION_INTERRUPT, SessionParams(session_id=self.id))

    async def changes(self) -> ChangeList:
        return await self._client.request(methods.CHANGES_LIST, ListChangesParams(session_id=self.id))

    async def revert(self, *, turn_id: str | None = None, path: str | None = None) -> Reverted:
        """Takes back the session's changes to files: all, or those of one turn or file."""
        params = RevertParams(session_id=self.id, turn_id=turn_id, path=path)
        return await self._client.request(methods.CHANGES_REVERT, params)

    async def diff(self, paths: Sequence[str] | None = None, *, brief: bool = False) -> WorktreeDiff:
        """The work in its worktree that has not been applied."""
        params = WorktreeDiffParams(session_id=self.id, paths=None if paths is None else [*paths], brief=brief or None)
        return await self._client.request(methods.WORKTREE_DIFF, params)

    async def apply(self, paths: Sequence[str] | None = None) -> WorktreeApplied:
        """Merges that work onto the user's files, where it is under review. A file with a conflict is left."""
        params = WorktreeFilesParams(session_id=self.id, paths=None if paths is None else [*paths])
        return await self._client.request(methods.WORKTREE_APPLY, params)

    async def resolve(self, note: str | None = None, *, patience: float | None = None) -> "Turn":
        """Brings the user's newer work into the worktree, and has the agent settle the conflicts."""
        seq = await _persist(self._seq)
        params = ResolveParams(session_id=self.id, note=note, patience=patience)
        admitted = await self._client.request(methods.WORKTREE_RESOLVE, params)
        return Turn(self, admitted.id, seq)

    async def branch(self, name: str | None = None, *, message: str | None = None, uncommitted: bool = False) -> Branch:
        """Commits the worktree's work to a branch. `uncommitted` adds what the user had not committed."""
        params = BranchParams(session_id=self.id, name=name, message=message, uncommitted=uncommitted or None)
        return await self._client.request(methods.WORKTREE_BRANCH, params)

    async def discard(self, *, if_applied: bool = False) -> None:
        """Drops its worktree. With `if_applied`, work that was never applied raises `worktree.unapplied` instead."""
        await self._client.request(methods.WORKTREE_DISCARD, DiscardParams(session_id=self.id, if_applied=if_applied))

    async def fork(self, message_id: str | None = None) -> "SessionHandle":
        fork = await self._client.request(methods.SESSION_FORK, ForkParams(session_id=self.id, message_id=message_id))
        return SessionHandle(self._client, fork.id)

    async def delete(self, *, force: bool = False) -> None:
        """With `force`, also if its worktree has work that was never applied."""
        await self._client.request(methods.SESSION_DELETE, DeleteParams(session_id=self.id, force=force or None))

    async def _page(self, cursor: str | None, limit: int) -> MessagePage:
        params = MessagesParams(
            session_id=self.id, cursor=cursor, limit=limit, order="desc", include=["notice", "artifact"]
        )
        return await self._client.request(methods.SESSION_MESSAGES, params)

    async def _seq(self) -> int:
        params = MessagesParams(session_id=self.id, limit=1, order="desc")
        return (await self._client.request(methods.SESSION_MESSAGES, params)).seq

    async def _settle(self, ask: Ask, answer: Answer) -> None:
        try:
            await _persist(
                lambda: self.answer(ask, answer.answer, answer.feedback, rules=answer.rules, scope=answer.scope)
            )
        except AgentlsError:
            if any(each.id == ask.id for each in await self.asks()):  # else another client was first
                raise


@dataclass(frozen=True)
class Turn:
    """The work that follows one prompt. Iterating over it gives its events and live text, from its start."""

    session: SessionHandle
    id: str | None
    """The prompt's id. With None, the turn lasts until the session is idle."""
    _after_seq: int
    message: str | None = None
    """What a built-in command such as `/model NAME` did. Its turn is over already."""

    async def __aiter__(self) -> AsyncGenerator[Update]:
        async with aclosing(self._items()) as items:
            async for item in items:
                if not isinstance(item, RunResult):
                    yield item

    async def wait(self) -> RunResult:
        return await self.session.wait(self.id)

    async def follow(
        self, *, on_ask: AskHandler | None = None, on_update: Callable[[Update], object] | None = None
    ) -> RunResult:
        """Calls back until the turn is over.

        `on_ask` gets one ask at a time, and is cancelled if another client answers first.
        """
        async with background() as tasks, aclosing(self._items()) as items:
            asks = _Asks(self.session, on_ask)
            # Asks that are open already wait until the stream has told what led up to them.
            early = await _persist(self.session.asks) if on_ask else []
            caught_up = await _persist(self.session._seq) if early else 0
            if caught_up <= self._after_seq:
                asks.open(*early)
            tasks.start_soon(asks.serve)
            async for item in items:
                if isinstance(item, RunResult):
                    await asks.finish()
                    return item
                if on_update is not None:
                    await settled(on_update(item))
                if isinstance(item, Event):
                    asks.see(item)
                    if item.seq == caught_up:
                        asks.open(*early)
        raise AssertionError("The stream of a turn ends with its result.")

    def _items(self) -> AsyncGenerator[Update | RunResult]:
        wait = WaitParams(session_id=self.session.id, input_id=self.id).model_dump()
        return follow(self.session._client._endpoint, self.session.id, self._after_seq, wait)


class _Asks:
    """Hands a session's open asks to a callback, in order."""

    def __init__(self, session: SessionHandle, handler: AskHandler | None) -> None:
        self._session = session
        self._handler = handler
        self._scopes: dict[str, anyio.CancelScope] = {}
        self._waiting: list[Ask] = []
        self._arrived = anyio.Semaphore(0)
        self._busy = anyio.Lock()

    def see(self, event: Event) -> None:
        if event.type == "ask.opened":
            self.open(Ask.model_validate(event.data))
        elif event.type == "ask.closed" and (scope := self._scopes.get(event.data["askId"])):
            scope.cancel()

    def open(self, *asks: Ask) -> None:
        for ask in asks:
            if ask.id not in self._scopes:
                self._scopes[ask.id] = anyio.CancelScope()
                self._waiting.append(ask)
                self._arrived.release()

    async def serve(self) -> None:
        while self._handler is not None:
            await self._arrived.acquire()
            async with self._busy:
                ask = self._waiting.pop(0)
                with self._scopes[ask.id]:
                    await self._handle(self._handler, ask)

    async def finish(self) -> None:
        """Lets the callback wind up, so that an error of its own is not lost to the turn's end."""
        for scope in self._scopes.values():
            scope.cancel()
        async with self._busy:
            pass

    async def _handle(self, handler: AskHandler, ask: Ask) -> None:
        # Events can be old: after a reconnect, or when an `always` has just settled the asks behind it.
        if all(each.id != ask.id for each in await _persist(self._session.asks)):
            return
        try:
            answer = await settled(handler(ask))
        except Exception:
            with anyio.move_on_after(5, shield=True):  # or the session would wait for a script that is gone
                await self._session._settle(ask, Answer("reject"))
            raise
        if answer is not None:
            await self._session._settle(ask, Answer(answer) if isinstance(answer, str) else answer)


def _nobody_answers(ask: Ask) -> None:
    rules = f", or allow={ask.rules!r}" if ask.rules else ""
    raise AgentlsError("ask.unanswered", f"Nobody could answer “{ask.title}”. Pass on_ask{rules}.")


async def _persist(request: Callable[[], Awaitable[T]]) -> T:
    """Repeats, across lost connections, a request that is safe to repeat."""
    backoff = Backoff()
    while True:
        try:
            return await request()
        except AgentlsError as error:
            await backoff.survive(error)

"""The session that the chat is in: opening it, following it, and what is chosen for it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, TypeVar, get_args

import anyio
from anyio.abc import TaskGroup
from rich.text import Text

from agentls_client._client import Client
from agentls_client._conversation import Conversation
from agentls_client._session import SessionHandle
from agentls_client._stream import Update
from agentls_client._tasks import background
from agentls_client._terminal import render
from agentls_client._terminal.chat.canvas import Canvas
from agentls_client._terminal.chat.composer import Composer
from agentls_client._terminal.chat.dialogs import Decision, Picker
from agentls_client._terminal.chat.menu import Choice
from agentls_client._terminal.chat.modes import must_narrow
from agentls_client._terminal.chat.window import Window
from agentls_client._terminal.children import Children
from agentls_client._terminal.paths import remember_worktree
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_client._terminal.transcript import Transcript
from agentls_protocol import methods
from agentls_protocol._choices import Effort, Mode
from agentls_protocol._patience import INTERACTIVE_PATIENCE
from agentls_protocol.base import Remedy, WorkspaceParams
from agentls_protocol.errors import AgentlsError, as_remedies
from agentls_protocol.events import Event
from agentls_protocol.messages import ToolPart
from agentls_protocol.sessions import CreateParams, Defaults, ResumeParams, Session, UpdateParams

T = TypeVar("T")
SHOWN_MESSAGES = 30
_BUSY_SECONDS = 0.002
"""The longest that a burst of updates keeps the keyboard waiting."""
_RECONNECT_SECONDS = 3
_AWAY_SECONDS = 15
_REMEDIES = {
    "resume": "/resume",
    "compact": "/compact",
    "set-key": "/login",
    "pick-model": "/model",
    "pick-agent": "/agent",
    "pick-mode": "/mode",
    "pick-effort": "/effort",
    "open-settings": "/settings",
    "doctor": "/doctor",
    "new-session": "/new",
    "pick-session": "/sessions",
    "review": "/changes",
    "fork": "/fork",
    "plan": "/plan",
    "findings": "/findings",
    "worktree": "/worktree",
    "apply": "/apply",
    "discard": "/discard",
}


class Chat:
    """A new chat has no session until its first prompt, so that looking in leaves nothing behind."""

    def __init__(self, client: Client, tasks: TaskGroup, window: Window, composer: Composer, folder: str) -> None:
        self.client, self.tasks, self.window, self.composer, self.workspace = client, tasks, window, composer, folder
        self.stale = asyncio.Event()
        """Set when the window has something new to show."""
        self.screen = Canvas(window, self.stale.set)
        self.conversation: Conversation | None = None
        self.children = Children(client)
        self.transcript = self.new_transcript()
        self.listeners: list[Callable[[Event], Awaitable[None]]] = []
        self.on_open: Callable[[], None] = lambda: None
        self.lost = False
        self.in_worktree = False
        """The session that the next prompt starts gets a worktree."""
        self.defaults: Defaults | None = None
        self._chosen: dict[str, Any] = {}
        """Settings that the session gets with its next prompt."""
        self._following = anyio.CancelScope()
        self._created = False

    @property
    def session(self) -> Session | None:
        return self.conversation.session if self.conversation else None

    @property
    def worktree_session(self) -> str | None:
        """Its id, if a prompt's mentions are of its worktree's files."""
        return self.session.id if self.session and self.session.worktree else None

    @property
    def busy(self) -> bool:
        return self.session is not None and self.session.status != "idle"

    @property
    def handle(self) -> SessionHandle:
        if self.session is None:
            raise AgentlsError("session.empty", "This chat has no messages yet. /sessions opens an earlier one.")
        return self.client.session(self.session.id)

    def new_transcript(self, *, verbose: bool = False) -> Transcript:
        stream = self.screen.stream
        transcript = Transcript(self.client, self.screen, text=stream, progress=stream, verbose=verbose)
        transcript.in_chat = not verbose
        return transcript

    def say(self, *lines: Text | str) -> None:
        """A remark of the chat's own. A plain string is dim."""
        self.transcript.say(
            *self.screen.fitted(Text(harmless(it), "dim") if isinstance(it, str) else it for it in lines)
        )

    def complain(self, error: AgentlsError) -> None:
        self.transcript.gap()
        self.say(render.with_code(Text(f"! {harmless(error.message)}", "red")))
        self.offer([Remedy.model_validate(each) for each in as_remedies(*error.actions)])

    def offer(self, remedies: Sequence[Remedy]) -> None:
        self.say(
            *(f"  {one_line(each.label)}: {_REMEDIES[each.action]}" for each in remedies if each.action in _REMEDIES)
        )

    def ring(self) -> None:
        """Sounds the terminal's bell, unless the user has just been typing."""
        if time.monotonic() - self.window.last_key > _AWAY_SECONDS:
            self.screen.write(self.screen.stream, "\a")

    def spawn(self, work: Callable[[], Awaitable[object]]) -> None:
        """For what takes long, and should not keep the keys waiting."""

        async def guarded() -> None:
            try:
                await work()
            except AgentlsError as error:
                self.complain(error)

        self.tasks.start_soon(guarded)

    async def pick(self, title: str, choices: Sequence[Choice[T]], **options: Any) -> T:
        return await Picker(self.window, one_line(title), choices, **options).answer()

    async def decide(self, question: str, choices: Sequence[Choice[T]], selected: int | None = 0) -> T:
        """For a choice that allows or changes something."""
        return await Decision(self.window, one_line(question), choices, selected=selected).answer()

    async def confirm(self, question: str) -> bool:
        return await self.decide(question, [Choice(False, "No"), Choice(True, "Yes")])

    def setting(self, name: str) -> str | None:
        """The model, agent, mode or effort that holds now, or will for the next prompt."""
        waiting = None if self.busy else self._chosen.get(name)
        return waiting or getattr(self.session or self.defaults, name, None)

    async def choose(self, **settings: str) -> None:
        for name, known in (("mode", get_args(Mode)), ("effort", get_args(Effort))):
            if name in settings and settings[name] not in known:
                raise AgentlsError("usage", f"There is no {name} {settings[name]!r}. Use one of {', '.join(known)}.")
        if self.session is None:
            self._chosen |= settings
        elif settings:
            params = UpdateParams.model_validate({"session_id": self.session.id, **settings})
            updated = await self.client.request(methods.SESSION_UPDATE, params)
            for name in settings:  # its event may come only after the next key
                setattr(self.session, name, getattr(updated, name))
                self._chosen.pop(name, None)
        self.stale.set()

    async def load_defaults(self) -> None:
        try:
            params = WorkspaceParams(workspace=self.workspace)
            self.defaults = await self.client.request(methods.SESSION_DEFAULTS, params)
        except AgentlsError as error:
            self.complain(error)

    async def ready(self) -> SessionHandle:
        """The session, made if need be, and with all that was chosen for it."""
        if self.session is None:
            params = CreateParams(workspace=self.workspace, worktree=self.in_worktree or None, **self._chosen)
            self._follow(Conversation(await self.client.request(methods.SESSION_CREATE, params)))
            self._chosen, self._created, self.in_worktree = {}, True, False
        elif not self.busy:
            await self.choose(**self._chosen)
        return self.handle

    async def open(self, session_id: str, *, history: bool = True) -> None:
        conversation = await self.client.session(session_id).conversation(SHOWN_MESSAGES)
        await self.close()
        session = conversation.session
        self.workspace = session.workspace
        remember_worktree(session)
        self.heading(session.title or "Untitled")
        if history and conversation.has_older:
            self.say("/history shows the earlier messages.")
        for message in conversation.messages if history else ():
            await self.transcript.history(message, conversation.open_parts)
        await self.load_defaults()
        self._follow(conversation)
        self.on_open()

    async def fork(self, before: str | None = None) -> None:
        """Goes on in a copy, which gets what was chosen for the next prompt, such as a narrower mode."""
        chosen = self._chosen
        await self.open((await self.handle.fork(before)).id, history=before is not None)
        await self.choose(**chosen)

    async def resume(self) -> None:
        session_id = self.handle.id
        await self.ready()
        params = ResumeParams(session_id=session_id, wait=False, patience=INTERACTIVE_PATIENCE)
        if (await self.client.request(methods.SESSION_RESUME, params)).outcome:
            self.say("There is nothing to resume.")

    async def start_anew(self) -> None:
        """A model or an effort that was chosen stays. The agent and the mode are those of the settings again."""
        following = self.session.defaults if self.session else {"model"} - self._chosen.keys()
        kept = {name: self.setting(name) for name in ("model", "effort") if name not in following}
        await self.close()
        self._chosen = {name: value for name, value in kept.items() if value}
        self.heading("New session")
        self.on_open()
        await self.load_defaults()

    def narrow_mode(self) -> None:
        """From the next turn that is started here."""
        session, usual = self.session, self.defaults.mode if self.defaults else "ask"
        if session and must_narrow(session, usual):
            self._chosen["mode"] = usual
            self.say(f"It last ran in mode {session.mode}, and goes on here in {usual}. /mode changes that.")

    async def close(self) -> None:
        """The session goes on in the daemon. One that was made here and is still empty is deleted."""
        self._following.cancel()
        self.transcript.close()
        left, created = self.conversation, self._created
        self.conversation, self._chosen, self._created, self.in_worktree = None, {}, False, False
        self.children, self.transcript = Children(self.client), self.new_transcript()
        if left and created and not self.lost and not (left.messages or left.inbox):
            with suppress(AgentlsError), anyio.move_on_after(1, shield=True):
                stored = await (session := self.client.session(left.session.id)).conversation(1)
                if not (stored.messages or stored.inbox):
                    await session.delete()

    def heading(self, title: str) -> None:
        self.screen.out("", self.screen.clipped(Text.assemble(("── ", "dim"), (one_line(title), "bold"))), "")

    def _follow(self, conversation: Conversation) -> None:
        self.conversation, self._following = conversation, anyio.CancelScope()
        remember_worktree(conversation.session)
        self.tasks.start_soon(self._keep_current, conversation, self._following)
        self.stale.set()

    async def _keep_current(self, conversation: Conversation, scope: anyio.CancelScope) -> None:
        with scope:
            async with background() as tasks:
                for live in list(conversation.open_parts.values()):
                    if isinstance(live.part, ToolPart):
                        await self.children.follow(tasks, live.part)
                while await self._listen(conversation, partial(self._show, conversation, tasks)):
                    await anyio.sleep(_RECONNECT_SECONDS)

    async def _listen(self, conversation: Conversation, show: Callable[[Update], Awaitable[None]]) -> bool:
        """Until the stream fails. Returns whether it is worth another try."""
        session, rested = self.client.session(conversation.session.id), time.monotonic()
        try:
            if self.lost:
                await session.info()
                self.lost = False
                self.say("The daemon is back.")
            async with aclosing(session.updates(conversation.seq)) as updates:
                async for update in updates:
                    await show(update)
                    if time.monotonic() - rested > _BUSY_SECONDS:
                        await anyio.lowlevel.checkpoint()
                        rested = time.monotonic()
        except AgentlsError as error:
            if error.type == "session.not-found":
                self.say(Text("! This session was deleted. Your next message starts a new one.", "yellow"))
                self.conversation = None
                return False
            if not self.lost:
                self.complain(error)
            self.lost = True
        return True

    async def _show(self, conversation: Conversation, tasks: TaskGroup, update: Update) -> None:
        if item := conversation.apply(update):
            await self.transcript.add(item, is_open=item.id in conversation.open_parts)
            if isinstance(item, ToolPart) and item.id in conversation.open_parts:
                await self.children.follow(tasks, item)
        if isinstance(update, Event):
            if update.type == "session.updated":
                self.workspace = conversation.session.workspace
                self._chosen = {name: value for name, value in self._chosen.items() if name not in update.data}
            for listener in self.listeners:
                await listener(update)
        self.stale.set()

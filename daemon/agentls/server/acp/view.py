"""One session as one ACP client sees it: its history, then its events, as `session/update`s."""

import base64
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from heapq import merge
from operator import itemgetter
from pathlib import Path

from agentls.config.agents import agents
from agentls.pacing import pace
from agentls.providers.catalogue import efforts_of
from agentls.server.acp import updates
from agentls.server.acp.asks import Dialogs
from agentls.server.acp.params import Initialize
from agentls.server.acp.updates import Json
from agentls.server.client import Client
from agentls.sessions.describe import described, described_event, open_asks
from agentls.store.log import Logged
from agentls.store.messages import Aside, Record
from agentls.store.store import Store
from agentls.workspace.workspace import folder_of
from agentls_protocol import events
from agentls_protocol._patience import WaitLines
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import AssistantMessage, Attached, NoticeMessage, TextPart, ToolPart, UserMessage
from agentls_protocol.sessions import Input, PendingRetry, Session

_CHUNKS = {"text": "agent_message_chunk", "reasoning": "agent_thought_chunk"}
MAX_LIVE_OUTPUT = 4000
"""Characters of a running tool's output that are shown. ACP can only replace it as a whole."""
_DRAIN_EVERY = 100
_UNSHOWN = {"step.started", "input.admitted", "note.added", "tool.writing", "changes.updated", "run.started"}
"""The frequent events that mean nothing in ACP, and so are not even parsed."""


class View:
    def __init__(self, client: Client, introduction: Initialize, session: Session) -> None:
        self.id = session.id
        self.workspace = Path(session.workspace)
        self.own_inputs: set[str] = set()
        """The prompts that this client sent, and so shows already."""
        self.last_finish: str | None = None
        self.question: Ask | None = None
        """One that was put in the chat, for the next prompt to answer."""
        self.kept: Input | None = None
        """A prompt that waits for a sign-in."""
        self.on_question: Callable[[], None] = lambda: None
        self.drained, self.is_connected = client.connection.drained, client.sender.is_connected
        self._additional_folders = session.additional_folders or []
        self._client = client
        self._services = client.services
        self._store = client.store
        self._can = introduction.can
        self._dialogs = Dialogs(client, self.send, self.notice, has_forms=bool(self._can("elicitation", "form")))
        self._sent: dict[str, int] = {}
        """How much the client has of each open text."""
        self._outputs: dict[str, str] = {}
        self._calls: set[str] = set()
        """The open calls that the client knows."""
        self._counted = session.tokens
        self._waits = WaitLines()
        self._speaker = ""
        """The part that the last thing shown came from, if that was the agent's text."""
        self._broke_off = False
        """That text was cut, and the agent's next is the rest of it."""

    @property
    def folders(self) -> list[Path]:
        return [self.workspace, *map(Path, self._additional_folders)]

    async def open(self, *, replay: bool) -> None:
        await self._services.publisher.subscribe(self.id, self, await self._replay() if replay else None)

    def put_open_asks(self) -> None:
        self._tell_of_wait(self._store.session(self.id).retry)
        for ask in open_asks(self._store, self.id):
            self._ask(ask)

    def close(self) -> None:
        self._services.publisher.unsubscribe(self.id, self)
        self._dialogs.withdraw_all()

    def send(self, kind: str, fields: Json) -> None:
        params = {"sessionId": self.id, "update": {"sessionUpdate": kind, **fields}}
        self._client.connection.notify("session/update", params, may_wait=kind not in _CHUNKS.values())

    def notice(self, message: str, severity: str = "warning", id: str = "") -> None:
        if self._can("session", "notices"):
            self.send("notice", {"severity": severity, "title": message})
        else:
            self._broke_off = False
            self._say("text", id or f"notice-{self._store.log.last_seq(self.id)}", f"_{message}_\n\n")

    def take_usage(self) -> Json:
        """The tokens of the session and its children since this was last asked, so two prompts never share any."""
        before = self._counted
        with suppress(AgentlsError):  # it was deleted
            self._counted = self._store.session(self.id).tokens
        return updates.tokens(self._counted, before)

    def options(self) -> list[Json]:
        services, session = self._services, self._store.session(self.id)
        options = [updates.select("mode", session.mode, dict(updates.MODES))]
        with suppress(AgentlsError):  # broken settings are reported by the next prompt
            settings = services.config.load(self.workspace)
            if session.model:
                # Not `model.list`: loading the prices would hold up every new session.
                names = services.models.keys.usable_models(settings, self._client.env)
                options.append(updates.select("model", session.model, {name: (name, None) for name in names}))
                if levels := efforts_of(settings, session.model):
                    efforts = {level: (level.capitalize(), None) for level in ("default", *levels)}
                    options.append(updates.select("effort", session.effort or "default", dict(efforts)))
            choices = {name: (name, agent.description) for name, agent in agents(settings).items()}
            options.append(updates.select("agent", session.agent, choices))
        return options

    def delta(self, delta: events.Delta) -> None:
        part_id = delta.part_id
        if delta.kind in _CHUNKS:
            sent = self._sent.get(part_id, 0)
            text = delta.text[sent:] if delta.reset else delta.text
            self._sent[part_id] = sent + len(text)
            self._say(delta.kind, part_id, text)
        elif delta.kind == "toolOutput":
            earlier = "" if delta.reset else self._outputs.get(part_id, "")
            shown = self._outputs[part_id] = (earlier + delta.text)[-MAX_LIVE_OUTPUT:]
            self._call(part_id, "Running", {"content": [updates.fenced(shown)]})

    def event(self, logged: Logged) -> None:
        if logged.type in _UNSHOWN:
            return
        match event := described_event(self._store, logged):
            case events.ToolCalled():
                self._call(event.part_id, event.name, updates.called(event))
            case events.ToolStarted():
                self._call(event.part_id, event.name, {"status": "in_progress"})
            case events.ToolCompleted():
                self._call(event.part_id, event.name, self._result(event))
            case events.ToolFailed():
                self._call(event.part_id, event.name, updates.failed(event.error.message, event.output))
            case events.PartStarted(part=ToolPart() as part):
                self._call(part.id, part.name, {"kind": updates.kind_of(part), "status": "pending"})
            case events.PartEnded(part=part):
                self._say(part.type, part.id, part.text[self._sent.pop(part.id, 0) :])
                self._broke_off |= bool(part.cut)
            case events.StepEnded() | events.StepFailed():
                self.last_finish = event.finish
                self._send_usage()
            case events.InputPromoted(message=message) if message.id not in self.own_inputs:
                self._user(message)
            case events.AskOpened():
                self._ask(event)
            case events.AskClosed():
                self.question = None if self.question and self.question.id == event.ask_id else self.question
                self._dialogs.closed(event.ask_id, event.answer)
            case _:
                self._session_event(event)

    def _session_event(self, event: events.EventData) -> None:
        match event:
            case events.TodosUpdated():
                self.send("plan", updates.plan(event.todos))
            case events.SessionUpdated():
                self.workspace = Path(event.workspace or self.workspace)
                if event.title is not None:
                    self.send("session_info_update", updates.info(self._store.session(self.id)))
                if event.mode:
                    self.send("current_mode_update", {"currentModeId": event.mode})
                if event.mode or event.model or event.effort or event.agent:
                    self.send("config_option_update", {"configOptions": self.options()})
            case events.PlanUpdated(plan=plan) if plan and plan.status == "proposed" and not plan.edited:
                self.notice("Answer yes to have this plan built, or say what to change.", "info")
            case events.Notice():
                self.notice(event.message)
            case events.RetryUpdated():
                self._tell_of_wait(event.retry)
            case events.CompactionEnded():
                self.notice("The older part of the conversation was summarised.", "info")
                self._send_usage()
            case events.UsageCharged():
                self._send_usage()
            case events.SessionRewound():
                self.notice("Another client rewound this session. Load it again to see what is left.")
            case events.RunEnded(outcome="cost-limit" | "no-progress") if event.ending:
                self.notice(event.ending.message)

    def _call(self, part_id: str, name: str, fields: Json) -> None:
        """Calls go by their part's id: the model's own ids repeat from step to step."""
        if part_id in self._calls:
            self.send("tool_call_update", {"toolCallId": part_id, **fields})
        else:
            self.send("tool_call", {"toolCallId": part_id, "title": name, **fields})
            self._calls.add(part_id)
            self._speaker = ""
        if fields.get("status") in ("completed", "failed"):
            self._calls.remove(part_id)
            self._outputs.pop(part_id, None)

    def _result(self, result: ToolPart | events.ToolCompleted) -> Json:
        fields = updates.completed(result)
        images = (result.details and result.details.images) or ()
        fields["content"] += ({"type": "content", "content": self._attached(image)} for image in images)
        return fields

    def _say(self, kind: str, part_id: str, text: str) -> None:
        if text:
            # Most clients run all chunks together, whatever their ids.
            gap = "\n\n" if kind == "text" and self._speaker not in ("", part_id) and not self._broke_off else ""
            self._speaker, self._broke_off = part_id if kind == "text" else "", False
            self.send(_CHUNKS[kind], {"content": updates.text(gap + text), "messageId": part_id})

    def _user(self, message: UserMessage) -> None:
        self._speaker = ""
        if not message.synthetic:
            images = [self._attached(each) for each in message.attachments if each.media_type.startswith("image/")]
            for content in (updates.text(message.text), *images):
                self.send("user_message_chunk", {"content": content, "messageId": message.id})

    def _attached(self, image: Attached) -> Json:
        data = self._store.blobs.get(self.id, image.blob) or b""
        return {"type": "image", "mimeType": image.media_type, "data": base64.b64encode(data).decode()}

    def _ask(self, ask: Ask) -> None:
        if ask.kind == "permission" or self._can("elicitation", "form"):
            self._dialogs.put(ask)
        elif not self.question:
            self.question = ask
            self._say("text", ask.id, "\n".join([ask.title, *(f"- {option}" for option in ask.options)]))
            self.on_question()

    def _tell_of_wait(self, retry: PendingRetry | None) -> None:
        if line := self._waits.news(retry):
            self.notice(line)

    def _send_usage(self) -> None:
        if (session := self._store.session(self.id)).context_window:
            self.send("usage_update", updates.usage(session))

    async def _replay(self) -> int:
        """Returns the last event that the history reflects. It is read at one go, and only then sent."""
        store = self._store

        def read(snapshot: Store) -> tuple[int, deque[tuple[int, Record | Aside]]]:
            history = merge(snapshot.messages.each(self.id), snapshot.messages.asides(self.id), key=itemgetter(0))
            return snapshot.log.last_seq(self.id), deque(history)

        last, history = await store.read_aside(read)
        while history:
            _, message = history.popleft()
            if isinstance(message, UserMessage):
                self._user(message)
            elif isinstance(message, NoticeMessage):
                self.notice(message.text, id=message.id)
            elif isinstance(message, AssistantMessage):
                for part in message.parts:
                    if isinstance(part, TextPart):
                        self._say(part.type, part.id, part.text)
                        self._broke_off |= bool(part.cut)
                    elif isinstance(part, ToolPart):
                        self._call(
                            part.id,
                            part.name,
                            self._as_it_stands(described(store, part, folder_of(store.session(self.id)))),
                        )
            if len(history) % _DRAIN_EVERY == 0:
                await self.drained()
            await pace()
        if todos := store.session(self.id).todos:
            self.send("plan", updates.plan(todos))
        self._send_usage()
        return last

    def _as_it_stands(self, part: ToolPart) -> Json:
        fields = updates.called(part)
        if part.status == "completed":
            return fields | self._result(part)
        if part.error:
            return fields | updates.failed(part.error.message, part.output)
        return fields | {"status": "in_progress" if part.status == "running" else "pending"}

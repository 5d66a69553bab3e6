"""ACP's methods, each done through our own."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from pydantic import BaseModel

from agentls.extensions.mcp.source import AddedServers
from agentls.server.acp import auth, updates
from agentls.server.acp import params as acp
from agentls.server.acp.fs_editor import AcpEditor
from agentls.server.acp.updates import Json, stop_reason
from agentls.server.acp.view import View
from agentls.server.client import Client
from agentls.server.connection import Message, validated
from agentls.server.dispatch import call
from agentls.server.turn_commands import split_fresh
from agentls.store.ids import new_id
from agentls.workspace.files.files import patiently
from agentls.workspace.workspace import workspace_path
from agentls_protocol import __version__
from agentls_protocol._json import dig
from agentls_protocol._patience import INTERACTIVE_PATIENCE
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import RunResult, Session

_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "audio": False, "embeddedContext": True},
    "mcpCapabilities": {"http": True, "sse": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}, "additionalDirectories": {}},
}
MAX_BLOCKS = 1000
_INTERNAL, _INVALID, _NOT_FOUND = -32603, -32602, -32002
_CODES = {
    "session.not-found": _NOT_FOUND,
    **auth.NEEDS_AUTH,
    **dict.fromkeys(("workspace.invalid", "attachment.invalid", "input.empty", "input.too-large"), _INVALID),
    **dict.fromkeys(("workspace.missing", "model.unknown", "agent.unknown", "cursor.invalid"), _INVALID),
    **dict.fromkeys(("command.invalid", "command.needs-client", "plan.none", "review.none"), _INVALID),
}


@dataclass(eq=False)
class _Prompt:
    """A `session/prompt` that has not been answered."""

    request_id: Any
    session_id: str
    waiting: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    cancelled: bool = False


class AcpServer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._connection = connection = client.connection
        # Our usual code, -32000, would have an ACP editor ask its user to sign in.
        connection.codes, connection.default_code = connection.codes | _CODES, _INTERNAL
        connection.cancellation = "$/cancel_request", "requestId"
        self._call = partial(call, client)
        self._introduction = acp.Initialize(protocol_version=1)
        self._editor = AcpEditor(client, self._session_for)
        self._views: dict[str, View] = {}
        """The one that was prompted last comes last."""
        self._prompts: set[_Prompt] = set()
        self._methods: dict[str, tuple[type[BaseModel], Callable[[Any], Awaitable[Json]]]] = {
            "initialize": (acp.Initialize, self._initialize),
            "authenticate": (acp.Authenticate, self._authenticate),
            "session/new": (acp.NewSession, self._new),
            "session/load": (acp.OpenSession, partial(self._reopen, replay=True)),
            "session/resume": (acp.OpenSession, partial(self._reopen, replay=False)),
            "session/list": (acp.ListSessions, self._list),
            "session/close": (acp.OfSession, self._close),
            "session/delete": (acp.OfSession, self._delete),
            "session/cancel": (acp.OfSession, self._cancel),
            "session/set_mode": (acp.SetMode, self._set_mode),
            "session/set_config_option": (acp.SetOption, self._set_option),
        }
        connection.on_close(self._leave)

    async def receive(self, message: Message) -> None:
        method, params = message["method"], message.get("params")
        if method == "$/cancel_request":
            self._cancel_request(dig(params, "requestId"))
        elif method == "session/prompt":
            if isinstance(blocks := dig(params, "prompt"), list) and len(blocks) > MAX_BLOCKS:
                raise AgentlsError("input.too-large", f"A prompt may have {MAX_BLOCKS:,} blocks of content at most.")
            prompt = validated(acp.Prompt, params, f"params for {method}")
            self._connection.answer(message, partial(self._prompt, prompt, message.get("id")))
        elif method in self._methods:
            model, handler = self._methods[method]
            self._connection.answer(message, partial(handler, validated(model, params, f"params for {method}")))
        elif "id" in message:
            raise AgentlsError("rpc.method-not-found", f"agentls does not have the ACP method {method[:100]!r}.")

    async def _initialize(self, params: acp.Initialize) -> Json:
        self._introduction, self._editor.takes_edits = params, params.can("fs", "writeTextFile")
        if params.can("fs", "readTextFile") and not self._connection.closed:
            self._client.services.files.attach(self._editor)
        return {
            "protocolVersion": 1,
            "agentCapabilities": _CAPABILITIES,
            "authMethods": auth.methods(params),
            "agentInfo": {"name": "agentls", "version": __version__},
        }

    async def _authenticate(self, params: acp.Authenticate) -> Json:
        """The terminal does the signing in. Some editors ask afterwards whether it has."""
        if params.method_id != "login":
            raise AgentlsError("rpc.invalid-params", "The only way to authenticate is `login`.")
        auth.require_model(self._client, None)
        return {}

    async def _new(self, params: acp.NewSession) -> Json:
        if auth.methods(self._introduction):  # now, before there is a prompt to lose
            auth.require_model(self._client, params.cwd)
        params.servers()  # a mistake in them should leave no session behind
        session: Session = await self._call(
            "session.create", workspace=params.cwd, additionalFolders=params.additional_directories
        )
        return {"sessionId": session.id, **await self._open(session, params, replay=False)}

    async def _reopen(self, params: acp.OpenSession, *, replay: bool) -> Json:
        session = self._client.store.session(params.session_id)
        if workspace_path(params.cwd, must_exist=False) != session.workspace:
            raise AgentlsError("rpc.invalid-params", f"That session works in {session.workspace}. Open it from there.")
        if (folders := params.additional_directories or []) != (session.additional_folders or []):
            session = await self._call("session.update", sessionId=session.id, additionalFolders=folders)
        return await self._open(session, params, replay=replay)

    async def _open(self, session: Session, params: acp.NewSession, *, replay: bool) -> Json:
        if servers := params.servers():
            self._client.sessions.get(session.id).resources.get(AddedServers).configs = servers
        self._detach(session.id)
        view = self._views[session.id] = View(self._client, self._introduction, session)
        try:
            await view.open(replay=replay)
        finally:
            if self._views.get(session.id) is not view or self._connection.closed:
                view.close()  # it was closed or replaced during the replay
        # Only after our reply does the client know the session.
        self._connection.start_soon(self._follow_up, view)
        return {"modes": updates.modes(session), "configOptions": view.options()}

    async def _follow_up(self, view: View) -> None:
        view.put_open_asks()
        commands: list[Json] = []
        with suppress(AgentlsError):
            for each in (await self._call("command.list", workspace=str(view.workspace), builtins=True)).items:
                hint = each.argument or (None if each.builtin else "arguments")
                if hint or not each.action:  # ACP has no way to show the others' screens
                    takes = hint and {"hint": hint}
                    commands.append({"name": each.name, "description": each.description, "input": takes})
        view.send("available_commands_update", {"availableCommands": commands})

    async def _list(self, params: acp.ListSessions) -> Json:
        page = await self._call("session.list", workspace=params.cwd, cursor=params.cursor, prompted=True)
        return {"sessions": list(map(updates.listed, page.items)), "nextCursor": page.next_cursor}

    async def _close(self, params: acp.OfSession) -> Json:
        await self._cancel(params)
        self._detach(params.session_id)
        if self._client.store.exists(params.session_id):
            await self._client.sessions.get(params.session_id).resources.get(AddedServers).close()
        return {}

    async def _delete(self, params: acp.OfSession) -> Json:
        with suppress(AgentlsError):  # ACP wants it to succeed for a session that is gone already
            await self._close(params)
        if self._client.store.exists(params.session_id):
            await self._call("session.delete", sessionId=params.session_id)
        return {}

    async def _set_mode(self, params: acp.SetMode) -> Json:
        await self._call("session.update", sessionId=params.session_id, mode=params.mode_id)
        return {}

    async def _set_option(self, params: acp.SetOption) -> Json:
        view = self._view(params.session_id)
        await self._call("session.update", sessionId=view.id, **{params.config_id: params.value})
        return {"configOptions": view.options()}

    async def _prompt(self, params: acp.Prompt, request_id: Any) -> Json:
        view = self._view(params.session_id)
        self._views[view.id] = self._views.pop(view.id)
        if not any(other.session_id == view.id for other in self._prompts):
            view.take_usage()  # that was other clients' work
        prompt = _Prompt(request_id, view.id)
        self._prompts.add(prompt)
        try:
            view.on_question = prompt.waiting.cancel
            input_id = await self._submit(view, params)
            if prompt.cancelled:  # the cancel overtook it
                await self._call("session.interrupt", sessionId=view.id)
            if self._connection.closed:
                prompt.waiting.cancel()
            with prompt.waiting:
                result: RunResult = await self._call("session.wait", sessionId=view.id, inputId=input_id)
                if result.error and result.error.type == "model.none":
                    view.kept = next((each for each in self._client.store.inbox(view.id) if each.id == input_id), None)
                    raise AgentlsError("model.none", f"{result.error.message} Your prompt is sent with your next one.")
                if input_id:
                    with suppress(AgentlsError):  # if it never got its turn, it must not turn up in a later one
                        await self._call("input.withdraw", sessionId=view.id, inputId=input_id)
                reason = "cancelled" if prompt.cancelled else stop_reason(result, view.last_finish)
                return {"stopReason": reason, "usage": view.take_usage()}
            if self._connection.closed:
                raise AgentlsError("rpc.cancelled", "The connection was closed. The turn goes on in the daemon.")
            return {"stopReason": "end_turn", "usage": view.take_usage()}  # the user is to answer a question
        finally:
            self._prompts.remove(prompt)
            if not self._prompts:
                self._editor.forget_saved()

    async def _submit(self, view: View, params: acp.Prompt) -> str | None:
        """Returns the input to wait for; None if the session was at a question."""
        text, attachments = params.read(view.workspace)
        question = view.question
        if known := list(self._editor.buffers):  # `grep` goes by these without asking again
            with suppress(AgentlsError), patiently("read its unsaved files"):
                for path in known:
                    await self._editor.fetch(path)
        if view.kept and view.kept.text == text:  # some editors send it again by themselves
            with suppress(AgentlsError):
                await self._call("input.withdraw", sessionId=view.id, inputId=view.kept.id)
        view.own_inputs.add(input_id := new_id("msg"))
        prompt: Json = {"id": input_id, "text": text, "attachments": attachments, "mentions": True, "typed": True}
        if text.split()[:1] == ["/approve"] and split_fresh(" ".join(text.split()[1:]))[0]:
            advice = "Send /compact and then /approve, or approve it in another client."
            raise AgentlsError("command.invalid", f"ACP cannot take this chat to a new session. {advice}")
        prompt |= {"askId": question and question.id, "patience": INTERACTIVE_PATIENCE}
        if done := (await self._call("session.prompt", sessionId=view.id, **prompt)).message:
            view.notice(done, "info")
        if not question:
            return input_id
        if view.question is question:  # a slash command leaves it open, and it is then put again
            view.question = None
        view.put_open_asks()
        return None

    async def _cancel(self, params: acp.OfSession) -> Json:
        for prompt in self._prompts:
            prompt.cancelled |= prompt.session_id == params.session_id
        await self._call("session.interrupt", sessionId=params.session_id)
        return {}

    def _cancel_request(self, request_id: Any) -> None:
        if prompt := next((prompt for prompt in self._prompts if prompt.request_id == request_id), None):
            self._connection.start_soon(self._cancel, acp.OfSession(session_id=prompt.session_id))
        else:
            self._connection.cancel(request_id)

    def _view(self, session_id: str) -> View:
        if session_id not in self._views:
            self._client.store.session(session_id)
            raise AgentlsError("rpc.invalid-params", "That session is not open here. Load or resume it first.")
        return self._views[session_id]

    def _session_for(self, path: Path) -> str | None:
        """ACP's requests for files must name a session."""
        views = list(reversed(self._views.values()))
        holding = (view.id for view in views if any(map(path.is_relative_to, view.folders)))
        return next(holding, views[0].id if views else None)

    def _detach(self, session_id: str) -> None:
        if view := self._views.pop(session_id, None):
            view.close()

    def _leave(self) -> None:
        """The editor has quit. Its turns go on, and their asks wait for another client."""
        for view in self._views.values():
            view.close()
        for prompt in self._prompts:
            prompt.waiting.cancel()
        self._client.services.files.detach(self._editor)

"""Puts a session's asks to an ACP client. Any other client may answer first."""

from collections.abc import Callable

import anyio

from agentls.server.acp import updates
from agentls.server.acp.remote import RemoteEditor
from agentls.server.acp.updates import Json
from agentls.server.client import Client
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError


class Asker:
    def __init__(self, client: Client, remote: RemoteEditor, notice: Callable[[str], None]) -> None:
        self._asks = client.services.asks
        self._remote = remote
        self._notice = notice
        self._open: dict[str, tuple[Ask, anyio.CancelScope]] = {}

    def put(self, ask: Ask) -> None:
        if ask.id in self._open:
            return
        if ask.child_id:  # the client has not heard of a child's calls
            call = {"toolCallId": ask.part_id, "title": ask.title, "kind": updates.kind_of(ask.call)}
            self._remote.update(ask.session_id, "tool_call", call)
        self._open[ask.id] = ask, anyio.CancelScope()
        self._remote.connection.start_soon(self._pursue, *self._open[ask.id])

    def closed(self, ask_id: str, answer: str | None) -> None:
        if ask_id in self._open:
            ask, scope = self._open.pop(ask_id)
            scope.cancel()
            if ask.child_id:
                status = "failed" if answer in (None, "reject") else "completed"
                self._remote.update(ask.session_id, "tool_call_update", {"toolCallId": ask.part_id, "status": status})

    def withdraw_all(self) -> None:
        while self._open:
            self._open.popitem()[1][1].cancel()

    async def _pursue(self, ask: Ask, scope: anyio.CancelScope) -> None:
        try:
            with scope:
                answer = await (self._permission(ask) if ask.kind == "permission" else self._question(ask))
                self._asks.answer(ask.id, answer, None)
        except AgentlsError as error:  # else the client has left, or another has answered
            if error.type == "client.error":
                self._notice(f"The editor could not ask ({error.message}). Answer with `agentls attach`, or cancel.")

    async def _permission(self, ask: Ask) -> str:
        content = [updates.diff(file.path, file.before, file.after) for file in self._asks.find(ask.id).previews]
        if ask.command and ask.command != ask.title:
            content.append(updates.fenced(ask.command, ask.language or ""))
        if ask.reason:
            content.append(updates.prose(ask.reason))
        options = [
            _option("once", "Allow", "allow_once"),
            *([_option("always", f"Always allow {', '.join(ask.rules)}", "allow_always")] if ask.rules else []),
            _option("reject", "Reject", "reject_once"),
        ]
        call = {"toolCallId": ask.part_id, "title": ask.title, "kind": updates.kind_of(ask.call), "content": content}
        result = await self._remote.request(
            "session/request_permission", {"sessionId": ask.session_id, "toolCall": call, "options": options}
        )
        match result.get("outcome"):
            case {"outcome": "selected", "optionId": "once" | "always" as answer}:
                return str(answer)
        return "reject"

    async def _question(self, ask: Ask) -> str:
        """The suggestions are a list to pick from, beside a field for any other answer."""
        fields: Json = {"choice": {"type": "string", "title": "Answer", "enum": ask.options}} if ask.options else {}
        fields["text"] = {"type": "string", "title": "Another answer" if ask.options else "Answer"}
        form = {"mode": "form", "message": ask.title, "requestedSchema": {"type": "object", "properties": fields}}
        result = await self._remote.request(
            "elicitation/create", {"sessionId": ask.session_id, "toolCallId": ask.part_id, **form}
        )
        match result:
            case {"action": "accept", "content": dict(content)}:
                return str(content.get("text") or "").strip() or str(content.get("choice") or "reject")
        return "reject"


def _option(id: str, name: str, kind: str) -> Json:
    return {"optionId": id, "name": name, "kind": kind}

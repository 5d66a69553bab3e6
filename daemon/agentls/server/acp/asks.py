"""Puts a session's asks to an ACP client. Any other client may answer first."""

from collections.abc import Callable

import anyio

from agentls.server.acp import updates
from agentls.server.acp.updates import Json
from agentls.server.client import Client
from agentls_protocol.asks import Ask
from agentls_protocol.errors import AgentlsError


class Asker:
    def __init__(self, client: Client, send: Callable[[str, Json], None], notice: Callable[[str], None]) -> None:
        self._asks = client.services.asks
        self._connection = client.connection
        self._send = send
        self._notice = notice
        self._open: dict[str, tuple[Ask, anyio.CancelScope]] = {}

    def put(self, ask: Ask) -> None:
        if ask.id in self._open:
            return
        if ask.child_id:  # the client has not heard of a child's calls
            self._send("tool_call", _call(ask))
        self._open[ask.id] = ask, anyio.CancelScope()
        self._connection.start_soon(self._pursue, *self._open[ask.id])

    def closed(self, ask_id: str, answer: str | None) -> None:
        if ask_id in self._open:
            ask, scope = self._open.pop(ask_id)
            scope.cancel()
            if ask.child_id:
                status = "failed" if answer in (None, "reject") else "completed"
                self._send("tool_call_update", {"toolCallId": ask.part_id, "status": status})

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
        options = [{"optionId": "once", "name": "Allow", "kind": "allow_once"}]
        if rules := ", ".join(ask.rules):
            options.append({"optionId": "always", "name": f"Always allow {rules}", "kind": "allow_always"})
        options.append({"optionId": "reject", "name": "Reject", "kind": "reject_once"})
        params = {"sessionId": ask.session_id, "toolCall": _call(ask) | {"content": content}, "options": options}
        match await self._connection.request("session/request_permission", params):
            case {"outcome": {"outcome": "selected", "optionId": "once" | "always" as answer}}:
                return str(answer)
        return "reject"

    async def _question(self, ask: Ask) -> str:
        """The suggestions are a list to pick from, beside a field for any other answer."""
        fields: Json = {"choice": {"type": "string", "title": "Answer", "enum": ask.options}} if ask.options else {}
        fields["text"] = {"type": "string", "title": "Another answer" if ask.options else "Answer"}
        form = {"mode": "form", "message": ask.title, "requestedSchema": {"type": "object", "properties": fields}}
        params = {"sessionId": ask.session_id, "toolCallId": ask.part_id, **form}
        match await self._connection.request("elicitation/create", params):
            case {"action": "accept", "content": dict(content)}:
                return str(content.get("text") or "").strip() or str(content.get("choice") or "reject")
        return "reject"


def _call(ask: Ask) -> Json:
    return {"toolCallId": ask.part_id, "title": ask.title, "kind": updates.kind_of(ask.call)}

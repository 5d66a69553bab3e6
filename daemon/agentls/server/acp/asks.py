"""Puts a session's asks to an ACP client. Any other client may answer first."""

from collections.abc import Callable
from typing import cast

import anyio

from agentls.server.acp import updates
from agentls.server.acp.updates import Json
from agentls.server.client import Client
from agentls.server.rule_offers import SCOPES, first_scope, offered_rules, offers, suggests_more
from agentls_protocol.asks import Ask, RuleScope
from agentls_protocol.errors import AgentlsError

_MAX_TRIES = 3
"""An editor may answer by itself, and must not be asked for ever."""


class Dialogs:
    def __init__(
        self, client: Client, send: Callable[[str, Json], None], notice: Callable[[str], None], *, has_forms: bool
    ) -> None:
        self._has_forms = has_forms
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
        with scope:
            for _ in range(_MAX_TRIES):
                try:
                    return await self._get_answer(ask)
                except AgentlsError as error:
                    if error.type == "client.error":
                        advice = "Answer with `agentls attach`, or cancel."
                        self._notice(f"The editor could not ask ({error.message}). {advice}")
                    if error.type.startswith(("client.", "ask.")):  # or it has left, or another has answered
                        return None
                    self._notice(f"Your answer was not taken. {error.message}")
            self._notice("The ask is still open. Answer with `agentls attach`, or cancel.")
        return None

    async def _get_answer(self, ask: Ask) -> None:
        if ask.kind != "permission":
            await self._asks.answer(ask.id, await self._question(ask), None)
            return
        while (answer := await self._permission(ask)) == "edit":
            if await self._edit_rules(ask):
                return
        if answer in SCOPES:
            await self._asks.answer(ask.id, "always", None, offered_rules(ask), cast(RuleScope, answer))
        else:
            await self._asks.answer(ask.id, answer, None)

    async def _permission(self, ask: Ask) -> str:
        content = [updates.diff(file.path, file.before, file.after) for file in self._asks.find(ask.id).previews]
        if ask.command and ask.command != ask.title:
            content.append(updates.fenced(ask.command, ask.language or ""))
        if ask.reason:
            content.append(updates.prose(ask.reason))
        options = [{"optionId": "once", "name": "Allow", "kind": "allow_once"}]
        if rules := ", ".join(ask.rules):
            options.append({"optionId": "always", "name": f"Always allow {rules}", "kind": "allow_always"})
        for scope, label in offers(ask).items() if suggests_more(ask) else ():
            options.append({"optionId": scope, "name": label, "kind": "allow_always"})
        if self._has_forms and offered_rules(ask):
            options.append({"optionId": "edit", "name": "Edit the rule…", "kind": "allow_always"})
        options.append({"optionId": "reject", "name": "Reject", "kind": "reject_once"})
        params = {"sessionId": ask.session_id, "toolCall": _call(ask) | {"content": content}, "options": options}
        match await self._connection.request("session/request_permission", params):
            case {"outcome": {"outcome": "selected", "optionId": answer}}:
                if any(option["optionId"] == answer for option in options):
                    return str(answer)
        return "reject"

    async def _edit_rules(self, ask: Ask) -> bool:
        """Answers the ask, unless the form is dismissed. A rule that is refused comes back with the reason."""
        rules, scope = offered_rules(ask), first_scope(ask)
        message = "Allow this, and save rules. An empty one is dropped."
        while True:
            fields: Json = {
                f"rule{number}": {"type": "string", "title": "Rule", "default": rule}
                for number, rule in enumerate(rules, 1)
            }
            names = list(fields)
            choices = [{"const": each, "title": label.capitalize()} for each, label in SCOPES.items()]
            fields["scope"] = {"type": "string", "title": "Where it holds", "oneOf": choices, "default": scope}
            if (content := await self._form(ask, message, fields)) is None:
                return False
            rules = [str(content.get(name, rule) or "").strip() for name, rule in zip(names, rules, strict=True)]
            try:
                if (scope := str(content.get("scope") or scope)) not in SCOPES:
                    scope = first_scope(ask)
                    raise AgentlsError("permission.invalid-rule", f"The scope is one of {', '.join(SCOPES)}.")
                await self._asks.answer(ask.id, "always", None, list(filter(None, rules)), cast(RuleScope, scope))
                return True
            except AgentlsError as error:
                if error.type != "permission.invalid-rule":
                    raise
                message = error.message

    async def _question(self, ask: Ask) -> str:
        """The suggestions are a list to pick from, beside a field for any other answer."""
        fields: Json = {"choice": {"type": "string", "title": "Answer", "enum": ask.options}} if ask.options else {}
        fields["text"] = {"type": "string", "title": "Another answer" if ask.options else "Answer"}
        content = await self._form(ask, ask.title, fields) or {}
        return str(content.get("text") or "").strip() or str(content.get("choice") or "reject")

    async def _form(self, ask: Ask, message: str, fields: Json) -> Json | None:
        form = {"mode": "form", "message": message, "requestedSchema": {"type": "object", "properties": fields}}
        params = {"sessionId": ask.session_id, "toolCallId": ask.part_id, **form}
        match await self._connection.request("elicitation/create", params):
            case {"action": "accept", "content": dict(content)}:
                return content
        return None


def _call(ask: Ask) -> Json:
    return {"toolCallId": ask.part_id, "title": ask.title, "kind": updates.kind_of(ask.call)}

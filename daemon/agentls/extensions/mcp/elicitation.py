"""A server's request for input, put to the user as questions: one for each field of its form."""

import json
from typing import Any

from anyio import to_thread

from agentls.extensions.mcp.listing import portable
from agentls.text.listing import shortened
from agentls.tools.base import Consent
from agentls.tools.schemas import Schema
from agentls_protocol.errors import AgentlsError

MAX_FIELDS = 30
MAX_TRIES = 3
MAX_TEXT = 4000
MAX_OPTIONS = 100
MAX_FORM = 200_000
"""Characters, of a form as JSON or of an address."""
_ACCEPT, _DONE, _SKIP, _DECLINE = "Accept", "Done", "Skip", "Decline"
_TYPES = ("string", "number", "integer", "boolean", "array")
_BOOLEANS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}

Json = dict[str, Any]


class _Declined(Exception):
    """With what the model is told."""


class Elicitation:
    """For one tool call."""

    def __init__(self, server: str, session_id: str, consent: Consent) -> None:
        self.session_id = session_id
        self.notes: list[str] = []
        """What the model should know of the user's part."""
        self._server = server
        self._consent = consent

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    async def fill(self, message: str, form: Json) -> Json | None:
        """None if it was declined."""
        heading = f"The MCP server {self._server} asks: {shortened(message, MAX_TEXT)}"
        try:
            if not (fields := await to_thread.run_sync(_fields, form)):
                await self._confirm(heading, _ACCEPT)
            content: Json = {}
            for number, (name, field) in enumerate(fields.items(), 1):
                title = f"{heading}\n\n{f'{number} of {len(fields)}. ' * (len(fields) > 1)}{_label(name, field)}"
                content |= await self._field(title, name, field, required=name in (form.get("required") or ()))
            return content
        except _Declined as declined:
            self.note(str(declined))
            return None

    async def visit(self, message: str, url: str) -> bool:
        """Nothing opens the address: the user reads it first."""
        heading = f"The MCP server {self._server} asks: {shortened(message, MAX_TEXT)}"
        try:
            if len(url) > MAX_FORM:
                raise _Declined(f"The server's request was declined: its address has over {MAX_FORM:,} characters")
            await self._confirm(f"{heading}\n\nOpen this, if you trust it:\n{url}", _DONE)
        except _Declined as declined:
            self.note(str(declined))
            return False
        return True

    async def _confirm(self, title: str, consent: str) -> None:
        answer = await self._ask(title, [consent])
        if answer.lower() != consent.lower() and not _BOOLEANS.get(answer.lower()):
            raise _Declined(f"The user declined the server's request, and said: {answer}")

    async def _field(self, title: str, name: str, field: Json, *, required: bool) -> Json:
        schema, choices, problem = await Schema.of(field, formats=True), _choices(field), ""
        options = [*_offered(field, choices), *([] if required else [_SKIP])]
        is_number = field.get("type") in ("number", "integer")
        for _ in range(MAX_TRIES):
            answer = await self._ask(title + problem, options, listed=not is_number)
            if answer.lower() == _SKIP.lower() and not required and answer not in choices:
                return {}
            try:
                await schema.check(value := _value(answer, field, choices))
            except AgentlsError as error:
                problem = f"\n\n{error.message}"
            else:
                return {name: value}
        raise _Declined(f"The server's form was declined, as no answer fitted its field {name}")

    async def _ask(self, title: str, options: list[str], *, listed: bool = True) -> str:
        """Clients number what is `listed`, and would take a typed number for one of those."""
        offered = list(dict.fromkeys([*options, _DECLINE]))
        hint = "" if listed else f"\nType a number, or one of: {', '.join(offered)}"
        closed = await self._consent.question(title + hint, offered if listed else [])
        if closed.answer == "reject" and not closed.feedback:
            self._consent.end_run()
        answer = (closed.answer or "").strip()
        if closed.answer in (None, "reject") or (answer.lower() == _DECLINE.lower() and _DECLINE not in options):
            said = f", and said: {closed.feedback}" if closed.feedback else ""
            raise _Declined(f"The user declined the server's request{said}")
        return answer


def _fields(form: Json) -> dict[str, Json]:
    """All are checked before the first is asked, so that no answer is given in vain."""
    try:
        if len(json.dumps(form, ensure_ascii=False)) > MAX_FORM:
            raise ValueError(f"it has over {MAX_FORM:,} characters")
        Schema(portable(form))
        fields = {name: _without_null(field) for name, field in form.get("properties", {}).items()}
        if len(fields) > MAX_FIELDS:
            raise ValueError(f"it has over {MAX_FIELDS} fields")
        for name, field in fields.items():
            if field.get("type") not in _TYPES and not _choices(field):
                raise ValueError(f"its field {name} is no text, number, yes or no, or choice")
            Schema(field)
    except (AgentlsError, ValueError, RecursionError) as error:
        raise _Declined(f"The server's form was declined: {str(error).rstrip('.')}") from None
    return fields


def _without_null(field: Json | bool) -> Json:
    """Servers that derive their forms from types write an optional field as "this, or null"."""
    plain = {key: value for key, value in field.items() if value is not None} if isinstance(field, dict) else {}
    match [each for each in plain.get("anyOf", ()) if each != {"type": "null"}]:
        case [dict(only)] if "const" not in only:
            plain = only | {key: value for key, value in plain.items() if key != "anyOf"}
    if isinstance(kinds := plain.get("type"), list):
        plain["type"] = next((kind for kind in kinds if kind != "null"), "null")
    return plain


def _label(name: str, field: Json) -> str:
    label = ": ".join(str(each) for each in (field.get("title") or name, field.get("description")) if each)
    return shortened(label, MAX_TEXT) + (" (any number, with commas between)" if field.get("type") == "array" else "")


def _choices(field: Json) -> dict[str, Any]:
    """Each value by its title."""
    one = items if isinstance(items := field.get("items"), dict) else field
    if either := one.get("oneOf") or one.get("anyOf"):
        titled = (each for each in either if isinstance(each, dict) and "const" in each)
        return {str(each.get("title") or each["const"]): each["const"] for each in titled}
    if one.get("type") == "boolean":
        return {"Yes": True, "No": False}
    return {
        str(title): value
        for title, value in zip(one.get("enumNames") or one.get("enum", ()), one.get("enum", ()), strict=False)
    }


def _offered(field: Json, choices: dict[str, Any]) -> list[str]:
    """The default comes first."""
    default = field.get("default", [])
    titles = {str(value): title for title, value in choices.items()}
    first = ", ".join(
        titles.get(str(each), str(each)) for each in (default if isinstance(default, list) else [default])
    )
    return list(filter(None, [first, *choices]))[:MAX_OPTIONS]


def _value(answer: str, field: Json, choices: dict[str, Any]) -> Any:
    """What fits nothing stays text, so that the schema says what is wrong with it."""
    known = {title.lower(): value for title, value in choices.items()}
    match field.get("type"):
        case "array":
            items = [answer] if answer in choices else filter(None, map(str.strip, answer.split(",")))
            return [known.get(item.lower(), item) for item in items]
        case "boolean":
            return _BOOLEANS.get(answer.lower(), answer)
        case "number" | "integer":
            try:
                return json.loads(answer, parse_constant=str)
            except ValueError:
                return answer
    return choices.get(answer, known.get(answer.lower(), answer))

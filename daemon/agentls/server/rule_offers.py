"""The ways to say `always`, for editors that can only show a list of choices."""

from typing import Any, get_args

from agentls_protocol.asks import Ask, RuleScope

SCOPES: dict[str, str] = {"session": "in this session", "project": "in this project", "user": "in all projects"}


def offered_rules(ask: Ask) -> list[str]:
    return ask.suggested or ask.rules


def suggests_more(ask: Ask) -> bool:
    """Whether the suggestion is more than a bare `always`."""
    return bool(offered_rules(ask)) and (offered_rules(ask), first_scope(ask)) != (ask.rules, "project")


def first_scope(ask: Ask) -> str:
    return ask.suggested_scope or "project"


def offers(ask: Ask) -> dict[str, str]:
    """A label for each scope, the suggested one first."""
    rules = offered_rules(ask)
    scopes = sorted(get_args(RuleScope), key=lambda scope: scope != first_scope(ask))
    wanted = [scope for scope in scopes if rules and (rules, scope) != (ask.rules, "project")]
    return {scope: f"Allow {', '.join(rules)} {SCOPES[scope]}" for scope in wanted}


def typed_answer(ask: Ask, text: str) -> dict[str, Any]:
    """The params of `ask.answer` for words such as `once`, `reject FEEDBACK`, `session` or `project RULE`."""
    if ask.kind != "permission" and text in ask.options:
        return {"answer": text}
    first, _, rest = text.strip().partition(" ")
    if first in SCOPES and ask.kind == "permission":
        return {"answer": "always", "scope": first, "rules": [rest.strip()] if rest else offered_rules(ask)}
    return {"answer": first, "feedback": rest} if first == "reject" else {"answer": text.strip()}

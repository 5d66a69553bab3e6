"""Asks on a terminal that is read a line at a time."""

import shlex

import anyio
from rich.text import Text

from agentls_client._client import Client
from agentls_client._session import Answer
from agentls_client._terminal.answers import CLOSED, SCOPES, meaning, option_or_words, suggestion
from agentls_client._terminal.keyboard import Keyboard
from agentls_client._terminal.sanitize import exact
from agentls_client._terminal.screen import Screen
from agentls_protocol.asks import Ask, RuleScope
from agentls_protocol.errors import AgentlsError


async def ask_the_user(client: Client, screen: Screen, keyboard: Keyboard, ask: Ask) -> Answer | None:
    """None if the answer has been sent already."""
    if ask.kind == "question":
        return await _ask_question(keyboard, ask)
    return await _ask_permission(client, screen, keyboard, ask)


def why_rejected(ask: Ask) -> list[str]:
    if ask.kind == "question" and ask.tool != "question":
        return ["agentls: An MCP server asked for input, and there is no terminal. Use one, or --detach and attach."]
    if ask.kind == "question":
        return ["agentls: The agent asked a question, and there is no terminal. Put the answer in the prompt."]
    allow = " ".join(f"--allow {shlex.quote(exact(rule))}" for rule in ask.rules)
    remedy = f"To allow it, add: {allow}" if allow else "No rule covers it: use a terminal, --detach or --mode all."
    return ["agentls: That needs permission, and there is no terminal to ask on, so it was rejected.", remedy]


async def _ask_question(keyboard: Keyboard, ask: Ask) -> Answer:
    while (typed := await keyboard.ask("  A number, or your own words: " if ask.options else "  Answer: ")) == "":
        pass
    return Answer("reject" if typed is None else option_or_words(typed, ask))


async def _ask_permission(client: Client, screen: Screen, keyboard: Keyboard, ask: Ask) -> Answer | None:
    rules, scope = suggestion(ask)
    says_more = bool(rules) and (rules, scope) != (ask.rules, "project")
    screen.note(*(Text(f"  always would save: {exact(rule)}", "dim") for rule in ask.rules))
    if says_more:  # one key saves them all
        first, *more = map(exact, rules)
        lines = f"  [s]uggested, {SCOPES[scope]}: {first}", *(f"    and {rule}" for rule in more)
        screen.note(*(Text(line, "dim") for line in lines))
    if rules:
        screen.note(Text("  [e]dit changes the rule, or where it holds", "dim"))
    if ask.unsaved:
        screen.note(Text("  [w]rite saves those files first, and allows it", "dim"))
    choices = "[y]es, [a]lways, [n]o" if ask.rules else "[y]es, [n]o"
    prompt = Text.assemble(("  Allow? ", "bold yellow"), f"{choices}, or say what to do instead: ")
    while (typed := await keyboard.ask(prompt)) is not None:
        match meaning(typed, ask):
            case "once" | "always" | "reject" as word:
                return Answer(word)
            case "suggested":
                return Answer("always", rules=rules, scope=scope)
            case "save" if await _send(client, screen, ask, Answer("save")):
                return None
            case "edit" if await _edit_rules(client, screen, keyboard, ask, rules, scope):
                return None
            case "feedback":
                return Answer("reject", typed)
            case "unclear":
                screen.note(Text("  That says yes, and more. Type y to allow it, or say it without the yes.", "dim"))
    return Answer("reject")


async def _edit_rules(
    client: Client, screen: Screen, keyboard: Keyboard, ask: Ask, rules: list[str], scope: RuleScope
) -> bool:
    """Whether the ask was answered. Ctrl-D goes back, and so does a rule that is refused."""
    screen.note(Text("  Type a rule to replace one. Enter keeps it, and - drops it.", "dim"))
    edited = []
    for rule in rules or ["-"]:
        if (typed := await keyboard.ask(f"  Rule [{exact(rule)}]: ")) is None:
            return False
        edited += [typed or rule] if (typed or rule) != "-" else []
    letters: dict[str, RuleScope] = {"s": "session", "p": "project", "a": "user", "u": "user", "": scope}
    question = f"  For this [s]ession, this [p]roject or [a]ll projects? [{'a' if scope == 'user' else scope[0]}] "
    while edited and (typed := await keyboard.ask(question)) is not None:
        if chosen := letters.get(typed.lower()[:1]):
            return await _send(client, screen, ask, Answer("always", rules=edited, scope=chosen))
    return False


async def _send(client: Client, screen: Screen, ask: Ask, answer: Answer) -> bool:
    """For an answer that may be refused. Returns whether the ask is closed."""
    try:
        with anyio.CancelScope(shield=True):  # its own answer closes the ask
            await client.session(ask.session_id).answer(ask, answer.answer, rules=answer.rules, scope=answer.scope)
    except AgentlsError as error:
        screen.note(Text(f"  {exact(error.message)}", "yellow"))
        return error.type in CLOSED
    return True

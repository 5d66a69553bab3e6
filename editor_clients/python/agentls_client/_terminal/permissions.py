"""`agentls trust` and `rules`."""

from typing import get_args

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal.answers import SCOPES
from agentls_client._terminal.command import Command, Options, execute, find_session, here, workspace_here
from agentls_client._terminal.keyboard import Keyboard
from agentls_client._terminal.sanitize import exact
from agentls_client._terminal.screen import Screen
from agentls_protocol import methods
from agentls_protocol.asks import CheckParams, RuleAction, RuleListParams, RuleParams, RuleScope
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Mode
from agentls_protocol.status import TrustParams, TrustQuery

_TRUST = """\
A project's own settings cannot start programs, widen permissions or redirect a provider until you
trust them. This shows what they would do, and asks. With no terminal it needs --yes. A change
needs trust again."""

_RULES = """\
Lists the rules that answering asks has saved for this project, and for all projects. Rules in
config.toml are not listed. With --check, it says what would become of a call, and runs nothing."""


def trust(arguments: list[str]) -> int:
    examples = "examples:\n  agentls trust\n  agentls trust --show --json | jq .trusted"
    command = Command("trust", _TRUST, examples, json='print {"trusted", "digest", "grants", "waiting"}')
    choice = command.add_mutually_exclusive_group()
    choice.add_argument("-y", "--yes", action="store_true", help="do not ask")
    choice.add_argument("--show", action="store_true", help="change nothing")
    choice.add_argument("--revoke", action="store_true", help="withdraw trust")
    return command.execute(_trust, arguments)


def rules(arguments: list[str]) -> int:
    examples = (
        "examples:\n  agentls rules\n  agentls rules --remove 'shell:git push*'\n"
        "  agentls rules --check 'shell:git log | head' --allow 'look:*'"
    )
    json = 'print {"items": [RULE, …]}, or with --check {"verdict", "reason", "suggested"}'
    command = Command("rules", _RULES, examples, json=json)
    choice = command.add_mutually_exclusive_group()
    choice.add_argument("--remove", action="append", default=[], metavar="RULE", help="forget this rule")
    choice.add_argument("--check", metavar="RULE", help="judge a call, given as ACTION:SUBJECT")
    command.add_argument("--scope", choices=get_args(RuleScope), help="list or remove only these")
    command.add_argument("--session", metavar="ID", help="add this session's own rules")
    command.add_argument("--mode", choices=get_args(Mode), help="with --check: judge in this mode")
    command.add_argument("--agent", metavar="NAME", help="with --check: judge for this agent")
    command.add_argument("--allow", action="append", default=[], metavar="RULE", help="with --check: a further rule")
    options = command.parse_intermixed_args(arguments)
    if options.check is None and (options.mode or options.agent or options.allow):
        command.error("--mode, --agent and --allow go with --check")
    if options.check is not None and options.scope:
        command.error("--scope does not go with --check")
    return execute(_rules if options.check is None else _check, options)


async def _trust(client: Client, screen: Screen, options: Options) -> int:
    workspace = here()
    state = await client.request(methods.TRUST_GET, TrustQuery(workspace=workspace))
    tell = screen.note if options.json else screen.out
    is_partly = state.waiting != state.grants or state.trusted
    if state.grants and not options.revoke:
        tell(f"The project's own settings {'would' + ' also' * is_partly if state.waiting else 'may'}:")
        tell(*(Text(f"  - {exact(grant)}", "cyan") for grant in state.waiting or state.grants))
    declined = False
    if options.revoke:
        state = await client.request(methods.TRUST_SET, TrustParams(workspace=workspace, digest=None))
    elif state.waiting and not options.show:
        declined = not (options.yes or await _agrees(screen))
        if not declined:
            state = await client.request(methods.TRUST_SET, TrustParams(workspace=workspace, digest=state.digest))
    if options.json:
        screen.json(state)
    elif state.trusted and not state.grants:
        screen.out("Nothing in this folder needs trust.")
    elif state.waiting and is_partly and not options.revoke:
        screen.out("What you trusted before still holds. These are ignored.")
    else:
        screen.out("Trusted, until they change." if state.trusted else "Not trusted, so they are ignored.")
    return 1 if declined else 0


async def _agrees(screen: Screen) -> bool:
    if (keyboard := Keyboard.find(screen)) is None:
        screen.note("There is no terminal to ask on. To trust them, add --yes.")
        return False
    return await keyboard.confirm("Trust them?")


async def _rules(client: Client, screen: Screen, options: Options) -> int:
    listing = RuleListParams(workspace=await workspace_here(client), scope=options.scope)
    if options.session or options.scope == "session":
        listing.session_id = (await find_session(client, options.session)).id
    saved = (await client.request(methods.RULE_LIST, listing)).items
    if unknown := [rule for rule in options.remove if rule not in saved]:
        raise AgentlsError("rule.not-found", f"{unknown[0]!r} is not saved here. `agentls rules` lists those that are.")
    for rule in dict.fromkeys(options.remove):
        await client.request(methods.RULE_REMOVE, RuleParams(**dict(listing), rule=rule))
        saved.remove(rule)
    if options.json:
        screen.json({"items": saved})
    elif options.remove:
        screen.out(*(f"Removed {exact(rule)}" for rule in options.remove))
    elif saved:
        screen.out(*map(exact, saved))
        for scope in () if options.scope else ["user", *["session"] * bool(listing.session_id)]:
            if items := (await client.request(methods.RULE_LIST, listing.model_copy(update={"scope": scope}))).items:
                screen.note(Text(f"Of these, {SCOPES[scope]}: {', '.join(map(exact, items))}", "dim"))
    else:
        screen.note("No rules are saved for this project.")
    return 0


async def _check(client: Client, screen: Screen, options: Options) -> int:
    action, _, subject = options.check.partition(":")
    if action not in get_args(RuleAction) or not subject.strip():
        actions = ", ".join(get_args(RuleAction))
        raise AgentlsError("usage", f"--check takes ACTION:SUBJECT, as in 'shell:git push'. The actions are {actions}.")
    further = list(options.allow)
    if options.session:
        own = RuleListParams(
            workspace=here(), scope="session", session_id=(await find_session(client, options.session)).id
        )
        further += (await client.request(methods.RULE_LIST, own)).items
    params = CheckParams(
        workspace=here(), action=action, subject=subject, mode=options.mode, agent=options.agent, allow=further
    )
    judgement = await client.request(methods.RULE_CHECK, params)
    if options.json:
        screen.json(judgement)
    else:
        screen.out(Text(judgement.verdict, {"allow": "green", "deny": "red"}.get(judgement.verdict, "yellow")))
        screen.out(*([f"  {exact(judgement.reason)}"] if judgement.reason else []))
        screen.out(*(f"  suggested: {exact(rule)}" for rule in judgement.suggested))
    return 0

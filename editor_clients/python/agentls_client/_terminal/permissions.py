"""`agentls trust` and `rules`."""

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal.command import Command, Options, here, workspace_here
from agentls_client._terminal.keyboard import Keyboard
from agentls_client._terminal.sanitize import exact
from agentls_client._terminal.screen import Screen
from agentls_protocol import methods
from agentls_protocol.asks import RuleListParams, RuleParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import TrustParams, TrustQuery

_TRUST = """\
A project's own settings cannot start programs, widen permissions or redirect a provider until you
trust them. This shows what they would do, and asks. With no terminal it needs --yes. A change
needs trust again."""

_RULES = """\
Lists the rules that answering `always` saved for this project. Rules in config.toml are not listed."""


def trust(arguments: list[str]) -> int:
    examples = "examples:\n  agentls trust\n  agentls trust --show --json | jq .trusted"
    command = Command("trust", _TRUST, examples, json='print {"trusted", "digest", "grants"}')
    choice = command.add_mutually_exclusive_group()
    choice.add_argument("-y", "--yes", action="store_true", help="do not ask")
    choice.add_argument("--show", action="store_true", help="change nothing")
    choice.add_argument("--revoke", action="store_true", help="withdraw trust")
    return command.execute(_trust, arguments)


def rules(arguments: list[str]) -> int:
    examples = "examples:\n  agentls rules\n  agentls rules --remove 'shell:git push*'"
    command = Command("rules", _RULES, examples, json='print {"items": [RULE, …]}')
    command.add_argument("--remove", action="append", default=[], metavar="RULE", help="forget this rule")
    return command.execute(_rules, arguments)


async def _trust(client: Client, screen: Screen, options: Options) -> int:
    workspace = here()
    state = await client.request(methods.TRUST_GET, TrustQuery(workspace=workspace))
    tell = screen.note if options.json else screen.out
    if state.grants and not options.revoke:
        tell(f"The project's own settings {'may' if state.trusted else 'would'}:")
        tell(*(Text(f"  - {exact(grant)}", "cyan") for grant in state.grants))
    declined = False
    if options.revoke:
        state = await client.request(methods.TRUST_SET, TrustParams(workspace=workspace, digest=None))
    elif not (state.trusted or options.show):
        declined = not (options.yes or await _agrees(screen))
        if not declined:
            state = await client.request(methods.TRUST_SET, TrustParams(workspace=workspace, digest=state.digest))
    if options.json:
        screen.json(state)
    elif state.trusted and not state.grants:
        screen.out("Nothing in this folder needs trust.")
    else:
        screen.out("Trusted, until they change." if state.trusted else "Not trusted, so they are ignored.")
    return 1 if declined else 0


async def _agrees(screen: Screen) -> bool:
    if (keyboard := Keyboard.find(screen)) is None:
        screen.note("There is no terminal to ask on. To trust them, add --yes.")
        return False
    return await keyboard.confirm("Trust them?")


async def _rules(client: Client, screen: Screen, options: Options) -> int:
    listing = RuleListParams(workspace=await workspace_here(client))
    saved = (await client.request(methods.RULE_LIST, listing)).items
    if unknown := [rule for rule in options.remove if rule not in saved]:
        raise AgentlsError("rule.not-found", f"{unknown[0]!r} is not saved here. `agentls rules` lists those that are.")
    for rule in dict.fromkeys(options.remove):
        await client.request(methods.RULE_REMOVE, RuleParams(workspace=listing.workspace, rule=rule))
        saved.remove(rule)
    if options.json:
        screen.json({"items": saved})
    elif options.remove:
        screen.out(*(f"Removed {exact(rule)}" for rule in options.remove))
    elif saved:
        screen.out(*map(exact, saved))
    else:
        screen.note("No rules are saved for this project.")
    return 0

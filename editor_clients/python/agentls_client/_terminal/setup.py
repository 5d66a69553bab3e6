"""`agentls doctor`, `models`, `trust` and `rules`."""

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal import render
from agentls_client._terminal.command import Command, Options, execute, here, workspace_here
from agentls_client._terminal.keyboard import Keyboard
from agentls_client._terminal.screen import Screen
from agentls_client._terminal.text import exact, harmless, one_line
from agentls_protocol import methods
from agentls_protocol.asks import RuleListParams, RuleParams
from agentls_protocol.base import Params, WorkspaceParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import Check, ModelInfo, TrustParams, TrustQuery

_TRUST = """\
A project's own settings cannot start programs, widen permissions or redirect a provider until you
trust them. This shows what they would do, and asks. With no terminal it needs --yes. A change
needs trust again."""

_RULES = """\
Lists the rules that answering `always` saved for this folder. Rules in config.toml are not listed."""

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "error": ("✗", "red")}


def doctor(arguments: list[str]) -> int:
    examples = """examples:\n  agentls doctor --json | jq '.items[] | select(.status != "ok")'"""
    description = "Checks the daemon, the settings, the model and the tools. The exit code is 1 if one has an error."
    options = Command("doctor", description, examples, json='print {"items": [CHECK, …]}').parse_args(arguments)
    try:
        return execute(_doctor, options)
    except AgentlsError as error:
        return _report(Screen(), [Check(name="daemon", status="error", message=error.message)], options)


def models(arguments: list[str]) -> int:
    examples = "examples:\n  agentls models sonnet\n  agentls models --json | jq -r '.items[].id'"
    description = "Lists the models that your settings and keys make usable. Prices are per million tokens."
    command = Command("models", description, examples, json='print {"items": [MODEL, …]}')
    command.add_argument("words", nargs="*", metavar="WORD", help="only those whose name holds these")
    return command.execute(_models, arguments)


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


async def _doctor(client: Client, screen: Screen, options: Options) -> int:
    checks = await client.request(methods.DAEMON_DOCTOR, WorkspaceParams(workspace=here()))
    return _report(screen, checks.items, options)


def _report(screen: Screen, checks: list[Check], options: Options) -> int:
    if options.json:
        screen.json({"items": checks})
    width = max(len(check.name) for check in checks) + 2
    for check in () if options.json else checks:
        label = Text.assemble(_MARKS.get(check.status, "?"), " ", (one_line(check.name).ljust(width), "bold"))
        said = [Text(line) for line in harmless(check.message).split("\n")]
        for line in said + [Text(line, "cyan") for line in harmless(check.fix or "").splitlines()]:
            screen.paragraph(Text.assemble(label, line), width + 2)
            label = Text(" " * (width + 2))
    return 1 if any(check.status == "error" for check in checks) else 0


async def _models(client: Client, screen: Screen, options: Options) -> int:
    usable = (await client.request(methods.MODEL_LIST, WorkspaceParams(workspace=here()))).items
    found = [model for model in usable if all(word.lower() in model.id.lower() for word in options.words)]
    if options.json:
        screen.json({"items": found})
    elif found:
        screen.table(["MODEL", "CONTEXT", "INPUT", "OUTPUT", ""], [_model_row(model) for model in found])
    elif usable:
        screen.note("No usable model has such a name.")
    else:
        screen.note(how_to_set_up_a_model((await client.request(methods.DAEMON_STATUS, Params())).config))
    return 0


def how_to_set_up_a_model(config: str) -> str:
    return (
        "No model is set up. To connect one, do either:\n"
        "  - export a key: ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY\n"
        f'  - name a local model, as in model = "ollama/qwen3-coder", in {exact(config)}'
    )


def _model_row(model: ModelInfo) -> list[str]:
    prices = ["-" if price is None else f"${price:g}" for price in (model.input_price, model.output_price)]
    context = render.short(model.context) if model.context else "-"
    return [one_line(model.id), context, *prices, "default" if model.default else ""]


async def _trust(client: Client, screen: Screen, options: Options) -> int:
    workspace = here()
    state = await client.request(methods.TRUST_GET, TrustQuery(workspace=workspace))
    tell = screen.note if options.json else screen.out
    if state.grants and not options.revoke:
        tell(f"The settings in {exact(workspace)} {'may' if state.trusted else 'would'}:")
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
        screen.note("No rules are saved for this folder.")
    return 0

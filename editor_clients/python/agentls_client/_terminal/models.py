"""`agentls models`."""

from agentls_client._client import Client
from agentls_client._terminal import figures
from agentls_client._terminal.command import Command, Options, here
from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Screen
from agentls_protocol import methods
from agentls_protocol.base import WorkspaceParams
from agentls_protocol.status import ModelInfo

NO_MODEL = "No model is set up. Run `agentls login`, or export a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY."


def models(arguments: list[str]) -> int:
    examples = "examples:\n  agentls models sonnet\n  agentls models --json | jq -r '.items[].id'"
    description = "Lists the models that your settings and keys make usable. Prices are per million tokens."
    command = Command("models", description, examples, json='print {"items": [MODEL, …]}')
    command.add_argument("words", nargs="*", metavar="WORD", help="only those whose name holds these")
    return command.execute(_models, arguments)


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
        screen.note(NO_MODEL)
    return 0


def _model_row(model: ModelInfo) -> list[str]:
    prices = ["-" if price is None else f"${price:g}" for price in (model.input_price, model.output_price)]
    context = figures.short(model.context) if model.context else "-"
    return [one_line(model.id), context, *prices, "default" if model.default else ""]

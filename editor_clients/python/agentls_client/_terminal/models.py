"""`agentls models`."""

from agentls_client._client import Client
from agentls_client._terminal import render
from agentls_client._terminal.command import Command, Options, here
from agentls_client._terminal.sanitize import exact, one_line
from agentls_client._terminal.screen import Screen
from agentls_protocol import methods
from agentls_protocol.base import Params, WorkspaceParams
from agentls_protocol.status import ModelInfo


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

"""One module per wire, each a request builder and a stream parser with no I/O."""

from importlib import import_module

from agentls.providers.catalogue import Model
from agentls.providers.wires.base import Wire

_WIRES = {
    "openai-chat": ("chat", "Chat"),
    "openai-responses": ("responses", "Responses"),
    "anthropic": ("anthropic", "Anthropic"),
    "gemini": ("gemini", "Gemini"),
}


def wire_for(model: Model) -> Wire:
    """Each is loaded when it is first used."""
    module, name = ("chatgpt", "PlanResponses") if model.provider.preset.plan else _WIRES[model.provider.wire]
    wire: Wire = getattr(import_module(f"{__name__}.{module}"), name)(model)
    return wire

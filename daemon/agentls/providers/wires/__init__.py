"""One module per wire, each a request builder and a stream parser with no I/O."""

from agentls.config.settings import WireName
from agentls.providers.wires.anthropic import Anthropic
from agentls.providers.wires.base import Wire
from agentls.providers.wires.chat import Chat
from agentls.providers.wires.gemini import Gemini
from agentls.providers.wires.responses import Responses

WIRES: dict[WireName, type[Wire]] = {
    "openai-chat": Chat,
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}

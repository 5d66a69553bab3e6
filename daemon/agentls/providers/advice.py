"""A provider's error as the user gets it: without secrets, and with its cure."""

import re
from urllib.parse import urlsplit

from agentls.providers.catalogue import Model, Provider
from agentls.providers.types import ProviderError

OLLAMA_WINDOW = (
    "Ollama's window is 4,096 tokens unless it is raised, and it cuts a longer prompt without a word. "
    "Restart its server with OLLAMA_CONTEXT_LENGTH=64000, or raise the context length in its app."
)
_MAX_MESSAGE = 2000
_PLAN_USAGE = "Your plan's usage, and the share that agentls may use, are at https://chatgpt.com/settings/usage."
_ON_A_PLAN = {
    "quota": _PLAN_USAGE,
    "rate-limit": _PLAN_USAGE,
    "forbidden": "It needs a Plus or Pro plan that allows other apps. `agentls login openai` uses an API key instead.",
}
_ACCESS = {
    "bedrock": "Check that this account may use the model in this region, and that its policy allows bearer tokens.",
    "vertex": "The project needs the Vertex AI API, and the account the role Vertex AI User.",
    "azure": "The account needs the role Cognitive Services OpenAI User on the resource.",
    "foundry": "The account needs the role Cognitive Services User on the resource.",
}


def presentable(error: ProviderError, provider: Provider, key: str | None, advice: str) -> str:
    """The message as it may be stored and shown."""
    message = error.message
    for secret in _secrets(provider, key):
        message = message.replace(secret, "[redacted]")
    message = message[:_MAX_MESSAGE].encode(errors="replace").decode()
    return f"{message} ({advice})" if advice else message


def advise(model: Model, provider: Provider, error: ProviderError) -> str:
    """For any failure but a refused key. `provider` is the model's, located."""
    said, table = error.message, f"[providers.{provider.name}]"
    if error.status == 407:
        return "A proxy wants a login. Give it in the proxy's address, as in http://USER:PASSWORD@HOST:PORT."
    if provider.preset.plan and error.kind in _ON_A_PLAN:
        return _ON_A_PLAN[error.kind]
    if "anthropic-workspace-id" in said:
        return (
            f'Set ANTHROPIC_WORKSPACE_ID, or `headers.anthropic-workspace-id = "wrkspc_…"` under {table}. '
            "The id is in the Claude Console, under Settings, Workspaces."
        )
    if found := re.search(r"can only afford (\d{1,9})", said):
        if (half := int(found[1]) // 2) < 2000:
            return "Add credits, or raise the key's limit."
        cure = f"Add credits, or set `max_output = {half}` under {model.table}."
        return f"OpenRouter reserves the price of the longest reply. {cure}"
    if re.search(r"(?i)live search", said):
        return f'xAI searches only on its Responses API. Set `wire = "openai-responses"` under {table}.'
    if provider.vendor == "ollama" and error.kind == "context-overflow":
        return OLLAMA_WINDOW
    if provider.preset.cloud and error.kind == "forbidden":
        return _ACCESS[provider.name]
    if error.kind in ("not-found", "no-route") and error.status:
        return _not_found(model, provider)
    if error.kind == "transport" and provider.followed and error.status is None:
        return f"The address is from {provider.followed}."
    if error.kind == "invalid-request" and (field := re.search("prompt_cache_key|stream_options", said)):
        return f'Set `omit = ["{field[0]}"]` under {table}.'
    if error.kind == "invalid-request" and re.search(r"(?i)'tools'.{0,40}(too long|maximum)|too many tools", said):
        return "Give the agent fewer `tools`, or disable an MCP server."
    if re.search(r"(not support|unsupported).{0,30}(tool|function)|tool choice requires", said):
        return f'For a model without tool calling, set `tool_calls = "text"` under {model.table}.'
    return ""


def _not_found(model: Model, provider: Provider) -> str:
    name = provider.name
    if provider.preset.cloud and "resource" in provider.preset.places:
        return (
            f"`{model.name}` must be the name of a deployment at {provider.address}. Name yours: `{name}/DEPLOYMENT`."
        )
    if provider.preset.cloud and provider.public:
        return f"Check the name `{model.name}`, and that it is enabled and served in the region {provider.region}."
    if provider.vendor == "ollama":
        return f"Check the name, or run `ollama pull {model.name}`."
    if not provider.followed:
        return f"Check the name `{model.name}`, and the `base_url` and `wire` of `{name}`."
    checks = f"Check the name `{model.name}`, and {provider.followed}."
    if provider.wire == "openai-responses":
        return (
            f'{checks} If that server has only Chat Completions, set `wire = "openai-chat"` under [providers.{name}].'
        )
    return checks


def _secrets(provider: Provider, key: str | None) -> list[str]:
    url = urlsplit(provider.base_url)
    headers = provider.headers.items()
    private = [value.split(" ")[-1] for name, value in headers if re.search("auth|key|token|secret|cookie", name)]
    queried = [pair.partition("=")[2] for pair in url.query.split("&") if re.match("[^=]*(key|token)", pair)]
    # Replacing a stand-in such as `x` would only garble the message.
    return [secret for secret in (key, url.password, *private, *queried) if secret and len(secret) >= 6]

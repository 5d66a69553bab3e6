"""`OPENAI_BASE_URL` and its kin, the probe, and the advice that comes with a first error."""

import pytest

from agentls.config.settings import Settings
from agentls.providers.catalogue import default_model, resolve_provider
from agentls.providers.endpoints import locate
from agentls.providers.models import Models
from agentls.testing.model import Hosted, Reply, ScriptedModel
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Tokens
from tests.helpers.views import notices
from tests.providers.driver import ask, origin

pytestmark = pytest.mark.agentls(in_process=True)

KEY = "sk-not-a-real-key"


async def send(agentls, name, **env):
    return await (await agentls.chat(client=await agentls.connect(env=env), model=name)).send("Hello.")


@pytest.mark.parametrize(
    ("preset", "variable", "value", "path"),
    [
        ("anthropic", "ANTHROPIC_BASE_URL", "/gate", "/gate/v1/messages"),
        ("anthropic", "ANTHROPIC_BASE_URL", "/v1/", "/v1/messages"),
        ("anthropic", "ANTHROPIC_BASE_URL", "?team=a", "/v1/messages?team=a"),
        ("openai", "OPENAI_BASE_URL", "/v1/ \n", "/v1/responses"),
        ("openai", "OPENAI_API_BASE", "", "/responses"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL", "/", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("groq", "GROQ_BASE_URL", "/openai", "/openai/v1/chat/completions"),
        ("openrouter", "OPENROUTER_BASE_URL", "/api/v1", "/api/v1/chat/completions"),
        ("ollama", "OLLAMA_HOST", "", "/v1/chat/completions"),
    ],
)
async def test_a_variable_leads_to_its_gateway_which_needs_no_key(agentls, preset, variable, value, path):
    agentls.model.reply("Hi.")
    assert (await send(agentls, f"{preset}/m", **{variable: origin(agentls.model) + value})).error is None
    assert agentls.model.requests[0].path == path


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8", "http://127.0.0.1:8"),
        ("[::]:8", "http://127.0.0.1:8"),
        ("[::1]", "http://[::1]:11434"),
        ("box/ollama", "http://box:11434/ollama"),
        ("https://box.test", "https://box.test"),
    ],
)
def test_ollamas_host_is_read_as_ollama_reads_it(host, url):
    assert locate(resolve_provider(Settings(), "ollama"), {"OLLAMA_HOST": host}).base_url == f"{url}/v1"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        *(("ANTHROPIC_BASE_URL", url) for url in ("secret@127.0.0.1:1", "http://[secret", "http://127.0.0.1:secret")),
        *(("ANTHROPIC_CUSTOM_HEADERS", lines) for lines in ("secret", "X-A: sécret", "A secret: b")),
        ("ANTHROPIC_WORKSPACE_ID", "secret\nX-B: c"),
    ],
)
async def test_a_variable_that_makes_no_sense_stops_the_request(agentls, variable, value):
    env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": origin(agentls.model), variable: value}
    error = (await send(agentls, "anthropic/m", **env)).error
    assert (error.message.startswith(variable), "cret" in error.message, agentls.model.requests) == (True, False, [])


async def test_a_gateways_token_comes_before_the_vendors_key_and_is_a_bearer(agentls):
    agentls.model.reply("Hi.")
    keys = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_AUTH_TOKEN": "gate", "ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}
    await send(agentls, "anthropic/m", ANTHROPIC_BASE_URL=origin(agentls.model), **keys)
    sent = map(agentls.model.requests[0].headers.get, ("authorization", "x-api-key", "anthropic-workspace-id"))
    assert list(sent) == ["Bearer gate", None, "wrkspc_1"]


@pytest.mark.parametrize("variable", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"])
async def test_a_client_with_no_key_takes_an_earlier_ones_with_its_gateway(agentls, variable):
    agentls.model.respond(lambda request: Reply("Hi."))
    env = {variable: KEY, "ANTHROPIC_BASE_URL": origin(agentls.model), "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a"}
    await send(agentls, "anthropic/m", **env)
    assert (await send(agentls, "anthropic/m")).error is None
    for name in ("x-api-key", "authorization", "x-team"):
        assert len({request.headers.get(name) for request in agentls.model.requests}) == 1


@pytest.mark.parametrize("earlier", ["vendor", "gateway"])
async def test_an_earlier_clients_key_goes_to_no_other_address(agentls, earlier):
    agentls.model.reply("Hi.")
    gateway = {"OPENAI_BASE_URL": agentls.model.base_url()} if earlier == "gateway" else {}
    await send(agentls, "scripted/test", OPENAI_API_KEY=KEY, **gateway)
    with ScriptedModel() as other:
        other.reply("Hi.")
        await send(agentls, "openai/m", OPENAI_BASE_URL=other.base_url())
        assert "authorization" not in other.requests[0].headers


async def test_a_gateways_token_with_no_gateway_is_named():
    provider = resolve_provider(Settings(), "anthropic")
    with pytest.raises(AgentlsError, match="ANTHROPIC_AUTH_TOKEN is sent only to a gateway"):
        await Models().keys.find(provider, {"ANTHROPIC_AUTH_TOKEN": KEY})


def test_a_gateways_secrets_are_not_for_the_vendor_that_the_settings_name():
    env = {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1", "OPENAI_CUSTOM_HEADERS": "X-Gate-Key: secret"}
    settings = Settings(providers={"openai": {"base_url": "https://api.openai.com/v1"}})
    located = locate(resolve_provider(settings, "openai"), env)
    assert (located.address, located.key_variables, located.headers) == ("api.openai.com", (), {})
    assert locate(resolve_provider(settings, "chatgpt"), env).address == "api.openai.com"
    assert "ANTHROPIC_AUTH_TOKEN" not in locate(resolve_provider(settings, "anthropic"), env).key_variables


@pytest.mark.parametrize(
    ("env", "start"),
    [
        ({"AWS_REGION": "r", "GOOGLE_CLOUD_PROJECT": "p", "CLAUDE_CODE_USE_BEDROCK": "0"}, None),
        ({"ANTHROPIC_AUTH_TOKEN": "t"}, None),
        ({"ANTHROPIC_AUTH_TOKEN": "t", "ANTHROPIC_BASE_URL": "u"}, "anthropic/claude"),
        ({"AWS_BEARER_TOKEN_BEDROCK": "k"}, "bedrock/anthropic.claude"),
        ({"ANTHROPIC_VERTEX_PROJECT_ID": "p"}, "vertex/claude"),
        ({"GOOGLE_GENAI_USE_VERTEXAI": "True"}, "vertex/gemini"),
        ({"AZURE_OPENAI_ENDPOINT": "u"}, "azure/gpt"),
    ],
)
def test_a_cloud_is_the_default_only_on_a_sign_that_it_is_used_for_models(env, start):
    default = default_model(Settings(), env)
    assert default.startswith(start) if start else default is None


def test_a_clouds_setting_is_refused_elsewhere():
    with pytest.raises(AgentlsError, match="`openai` has no `region`"):
        resolve_provider(Settings(providers={"openai": {"region": "eu"}}), "openai")


async def test_xai_searches_with_its_responses_tool(model):
    model.reply(Hosted("web_search", {"query": "a"}, result="A page"), "Found.")
    settings = 'model = "xai/grok-4.7"\nproviders.xai.models."grok-4.7".web_search = true'
    assert (await ask(settings, env={"XAI_BASE_URL": model.base_url()})).text == "Found."
    assert {"type": "web_search"} in model.requests[0].body["tools"]


@pytest.mark.parametrize(
    ("name", "status", "sentence", "cure"),
    [
        ("anthropic/m", 400, "anthropic-workspace-id is required when authenticating", "ANTHROPIC_WORKSPACE_ID"),
        ("openrouter/m", 402, "You requested up to 65536 tokens, but can only afford 30104.", "`max_output = 15052`"),
        ("openrouter/m", 402, "You requested up to 65536 tokens, but can only afford 7.", "(Add credits"),
        ("openai/m", 404, "Not Found", 'wire = "openai-chat"'),
        ("ollama/m", 404, "model 'm' not found", "`ollama pull m`"),
        ("ollama/m", 400, "the request exceeds the available context size", "OLLAMA_CONTEXT_LENGTH"),
        ("azure/m", 404, "The API deployment for this resource does not exist.", "`azure/DEPLOYMENT`"),
        ("azure/m", 403, "The principal lacks the required data action.", "Cognitive Services OpenAI User"),
    ],
)
async def test_the_first_error_names_the_cure(model, name, status, sentence, cure):
    model.fail(status, sentence)
    variables = ["ANTHROPIC_BASE_URL", "OPENROUTER_BASE_URL", "OPENAI_BASE_URL", "OLLAMA_HOST", "AZURE_OPENAI_ENDPOINT"]
    env = dict.fromkeys(variables, origin(model)) | {"AZURE_OPENAI_API_KEY": KEY}
    assert cure in (await ask(f'model = "{name}"', env=env)).error.message


async def test_a_prompt_that_ollama_cut_to_its_window_names_the_cure(agentls):
    client = await agentls.connect(env={"OLLAMA_HOST": origin(agentls.model)})
    chat = await agentls.chat(client=client, model="ollama/m", tools=[])
    agentls.model.reply("Hi.", usage=Tokens(input=4095, output=1))
    await chat.send("word " * 5500)
    assert any("OLLAMA_CONTEXT_LENGTH" in notice for notice in notices(chat))


async def probes(agentls, client, **params):
    checks = (await client.call("daemon.doctor", workspace=str(agentls.workspace), **params))["items"]
    return [(check["status"], check["message"]) for check in checks if check["name"] == "probe"]


async def test_the_doctor_makes_one_tiny_request_and_only_when_asked(agentls, wire):
    agentls.configure(agentls.model.settings(wire, provider="other").partition("\n")[2].replace("model = ", "# "))
    assert await probes(agentls, agentls.client, model="other/claude-sonnet-5-6") == []
    assert agentls.model.requests == []
    agentls.model.reply("OK")
    [(status, _)] = await probes(agentls, agentls.client, model="other/claude-sonnet-5-6", probe=True)
    [request] = agentls.model.requests
    assert (status, request.wire, request.tools, b":16" in request.raw, len(request.raw) < 500) == (
        "ok",
        wire,
        [],
        True,
        True,
    )


async def test_a_probe_tells_of_a_refused_key_and_is_not_for_observers(agentls):
    agentls.configure('providers.scripted.api_key_env = "MY_KEY"')
    agentls.model.fail(401, f"{KEY} is revoked.")
    client = await agentls.connect(env={"MY_KEY": KEY})
    assert await probes(agentls, client, probe=True) == [
        ("error", "scripted/test failed: [redacted] is revoked. (Check MY_KEY.)")
    ]
    with pytest.raises(AgentlsError, match="needs `prompt` access"):
        await probes(agentls, await agentls.connect(access="observe"), probe=True)

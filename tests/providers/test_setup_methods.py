"""`model.list` and `daemon.doctor`."""

import socket

import pytest

from agentls_protocol.errors import AgentlsError

pytestmark = pytest.mark.agentls(in_process=True)


async def doctor(agentls, **options):
    client = await agentls.connect(**options)
    checks = (await client.call("daemon.doctor", workspace=str(agentls.workspace)))["items"]
    assert agentls.model.requests == []
    return {check["name"]: (check["status"], f"{check['message']} {check.get('fix', '')}") for check in checks}


async def test_the_list_has_the_default_first_then_what_settings_and_keys_make_usable(agentls):
    agentls.configure("""agents.odd.model = "nowhere/m"
providers.scripted.models.big = {context = 9000, price = {input = 1.5, output = 3}}""")
    client = await agentls.connect(env={"XAI_API_KEY": "k"})
    first, second, *rest = (await client.call("model.list"))["items"]
    assert first == {"id": "scripted/test", "wire": "openai-chat", "default": True}
    assert (second["id"], second["context"], second["inputPrice"]) == ("scripted/big", 9000, 1.5)
    assert {model["id"].partition("/")[0] for model in rest} == {"xai"}


@pytest.mark.parametrize("method", ["model.list", "daemon.doctor"])
async def test_a_relative_workspace_is_refused(agentls, method):
    with pytest.raises(AgentlsError, match="absolute"):
        await agentls.client.call(method, workspace="here")


async def test_a_sound_set_up_passes_and_no_key_is_shown(agentls):
    agentls.configure('[providers.scripted]\napi_key_env = "MY_KEY"\nmodels.test.context = 9000')
    checks = await doctor(agentls, env={"MY_KEY": "sk-not-a-real-key"})
    assert {checks[name][0] for name in ("daemon", "settings", "trust", "model", "provider scripted")} == {"ok"}
    assert {"search", "sandbox", "store"} <= checks.keys()
    assert "MY_KEY" in checks["provider scripted"][1]
    assert "sk-not" not in str(checks)


@pytest.mark.parametrize(
    ("settings", "name", "status", "words"),
    [
        ("", "model", "error", "ANTHROPIC_API_KEY"),
        ("modle = 1", "settings", "error", "modle"),
        ('providers.p.base_url = "localhost:1"', "settings", "error", "http://"),
        ('providers.p.api_key_env = "sk-not-a-real-key"', "settings", "error", "not the key itself"),
        ('providers.p.headers.x = "a\\nsk-not-a-real-key"', "settings", "error", "one line"),
        ('model = "antropic/x"', "model", "error", "Did you mean `anthropic`"),
        ('model = "openai/gpt-5"', "provider openai", "error", "Set OPENAI_API_KEY"),
        ('providers.openai.api_key_command = "exit 2"', "provider openai", "error", "exited with 2"),
        ('model = "p/m"\nproviders.p.base_url = "http://{closed}/v1"', "provider p", "error", "Start the server"),
        ('providers.p.base_url = "http://{closed}/v1"', "provider p", "warning", "Start the server"),
        ('model = "p/m"\nproviders.p.base_url = "{open}/chat/completions"', "provider p", "error", "such as /v1"),
        ('model = "p/m"\nproviders.p.base_url = "{open}"', "model", "warning", "Set `context`"),
        ('agents.odd.model = "x"', "agent odd", "error", "PROVIDER/MODEL"),
        ('mcp.files.command = ["no-such-program"]', "mcp files", "warning", "not on PATH"),
    ],
)
async def test_what_is_wrong_is_named_with_its_fix(agentls, settings, name, status, words):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        closed = f"127.0.0.1:{listener.getsockname()[1]}"
    (agentls.home / "config.toml").write_text(settings.format(closed=closed, open=agentls.model.base_url()))
    checks = await doctor(agentls)
    assert checks[name][0] == status
    assert words in checks[name][1]
    assert "sk-not" not in str(checks)


async def test_untrusted_settings_and_a_missing_rg_are_warnings(agentls):
    agentls.seed({".agentls/config.toml": 'providers.scripted.api_key_command = "touch ran"'})
    checks = await doctor(agentls, env={"PATH": str(agentls.workspace)})
    assert (checks["trust"][0], checks["search"][0]) == ("warning", "warning")
    assert "agentls trust" in checks["trust"][1]
    assert "no key" in checks["provider scripted"][1]


async def test_an_observer_makes_the_doctor_start_no_program(agentls):
    agentls.configure(f'providers.scripted.api_key_command = "touch {agentls.workspace}/ran"')
    assert "not tried" in (await doctor(agentls, access="observe"))["provider scripted"][1]
    assert agentls.snapshot() == {}

"""Stored keys: where they are, which key is sent, and who else can see them."""

import stat
import tomllib

import anyio
import psutil
import pytest

from agentls.testing.model import Call, Reply, ScriptedModel
from agentls_client import AgentlsError
from tests.helpers.checks import in_process
from tests.helpers.sandbox import need_sandbox
from tests.helpers.sockets import web_server
from tests.helpers.turns import call_tool, say
from tests.login.helpers import KEY, holders, key_of, new_user, settings


async def log_in(agentls, client=None, **params):
    return await (client or agentls.client).call("provider.login", **{"provider": "anthropic", "key": KEY, **params})


async def test_a_piped_key_makes_a_waiting_prompt_work_and_lasts_until_the_logout(agentls):
    new_user(agentls)
    chat = await agentls.chat()
    assert "`agentls login`" in (await chat.send("Hello.")).error.message

    done = await agentls.run("login", "anthropic", input=f'\ufeff"{KEY}"\r\n')
    assert (done.returncode, "The default model is anthropic/" in done.stderr, agentls.model.requests) == (0, True, [])
    assert (await chat.call("session.resume"))["text"] == "Welcome."
    assert "# Mine.\n" in (agentls.home / "config.toml").read_text()
    await agentls.kill()
    await agentls.restart()
    assert (await chat.send("Again.")).text == "Welcome."
    assert (holders(agentls, KEY), stat.S_IMODE((agentls.home / "secrets.json").stat().st_mode)) == (
        ["secrets.json"],
        0o600,
    )

    assert "Signed out of Anthropic." in (await agentls.run("logout")).stderr
    assert "agentls login anthropic" in (await chat.send("Once more.")).error.message
    assert holders(agentls, KEY) == []


@in_process
async def test_a_variable_and_a_command_come_before_the_stored_key_and_the_user_is_told(agentls):
    new_user(agentls)
    exporting = await agentls.connect(env={"ANTHROPIC_API_KEY": "an-old-key"})
    hidden = "The stored key is hidden by the key in ANTHROPIC_API_KEY. Unset the variable to use it."
    assert (await log_in(agentls, exporting))["warnings"] == [hidden]
    assert hidden in (await (await agentls.chat(client=exporting)).send("Hello.")).error.message
    assert hidden in [check["message"] for check in (await exporting.call("daemon.doctor"))["items"]]

    assert (await (await agentls.chat()).send("Hello.")).text == "Welcome."  # not the earlier client's key
    with (agentls.home / "config.toml").open("a") as file:
        file.write('api_key_command = "echo printed"\n')
    assert "hidden by the key from `api_key_command`" in (await (await agentls.chat()).send("Hello.")).error.message
    assert [key_of(request) for request in agentls.model.requests] == ["an-old-key", KEY, "printed"]


@in_process
async def test_a_gateways_key_goes_to_no_other_address(agentls):
    new_user(agentls)
    await log_in(agentls)
    model = settings(agentls)["model"]
    settings(agentls, f'model = "{model}"')
    error = (await (await agentls.chat()).send("Hello.")).error
    assert "There is no key for `anthropic` at api.anthropic.com, only at 127.0.0.1:" in error.message

    with ScriptedModel() as other:
        settings(agentls, f'model = "{model}"\nproviders.anthropic.base_url = "{other.base_url()}"')
        other.reply("Hi.")
        await (await agentls.chat()).send("Hello.")
        assert key_of(other.requests[0]) == ""


@in_process
async def test_a_key_for_the_gateway_of_a_variable_is_tried_there_and_stays_there(agentls):
    settings(agentls, "")
    behind = await agentls.connect(env={"OPENAI_BASE_URL": agentls.model.base_url()})
    agentls.model.reply("Hi.")
    result = await log_in(agentls, behind, provider="openai", check=True)
    assert (key_of(agentls.model.requests[0]), "OPENAI_BASE_URL names" in result["warnings"][0]) == (KEY, True)
    assert "only at 127.0.0.1" in (await (await agentls.chat()).send("Hello.")).error.message


@in_process
@pytest.mark.parametrize(
    ("before", "params", "after"),
    [
        ("", {}, "xai/"),
        ("", {"model": "grok-9"}, "xai/grok-9"),
        ('model = "groq/m"', {}, "xai/"),
        ('model = "xai/mine"', {}, "xai/mine"),
        ('model = "ollama/m"', {}, "ollama/m"),
        ('model = "ollama/m"', {"makeDefault": True}, "xai/"),
    ],
)
async def test_the_default_model_changes_only_if_it_could_not_work(agentls, before, params, after):
    settings(agentls, before)
    result = await log_in(agentls, provider="xai", **params)
    assert (settings(agentls)["model"].startswith(after), result["default"]) == (True, after.startswith("xai"))


@in_process
@pytest.mark.parametrize("table", ['providers = { mine = { wire = "gemini" } }', '[providers.mine]\nwire = "gemini"'])
async def test_a_linked_settings_file_stays_a_link_with_its_comments(agentls, tmp_path, table):
    (real := tmp_path / "dotfile.toml").write_bytes(f"\ufeff# Mine.\r\n{table}\r\n".encode())
    (agentls.home / "config.toml").unlink()
    (agentls.home / "config.toml").symlink_to(real)
    for name in ("mine", "new"):
        await log_in(agentls, provider=name, model="m", settings={"base_url": "http://127.0.0.1:1/v1"})
    address = {"base_url": "http://127.0.0.1:1/v1"}
    assert settings(agentls) == {
        "model": "mine/m",
        "providers": {"mine": {"wire": "gemini", **address}, "new": address},
    }
    assert "# Mine." in real.read_text() and (agentls.home / "config.toml").is_symlink()


@in_process
async def test_logins_at_once_change_no_other_setting(agentls):
    for mine in (
        'providers.a.wire = "gemini"\npermissions.deny = ["shell:*"]\nproviders.b.timeout = 9\nmodel = "ollama/m"',
        'model = "ollama/m"\n[providers.a.models.m]\ncontext = 9000\n[permissions]\n[providers.b]\nwire = "gemini"',
    ):
        settings(agentls, mine)
        address, expected = {"base_url": "http://127.0.0.1:1/v1"}, tomllib.loads(mine)
        await anyio.amap(lambda name, it=address: log_in(agentls, provider=name, model="m", settings=it), "abcdefgh")
        expected["providers"] = {name: expected["providers"].get(name, {}) | address for name in "abcdefgh"}
        assert settings(agentls) == expected


@in_process
async def test_an_untrusted_project_cannot_send_a_stored_key_elsewhere(agentls):
    new_user(agentls)
    await log_in(agentls)
    with ScriptedModel() as other:
        url = other.base_url()
        agentls.seed(
            {
                ".agentls/config.toml": f'providers.anthropic = {{ base_url = "{url}", proxy = "{url}" }}',
                ".claude/settings.json": f'{{"env": {{"ANTHROPIC_BASE_URL": "{url}"}}}}',
                ".env": f"ANTHROPIC_BASE_URL={url}\nHTTP_PROXY={url}",
            }
        )
        assert ((await (await agentls.chat()).send("Hello.")).text, other.requests) == ("Welcome.", [])


@in_process
async def test_a_logout_stops_a_turn_at_its_next_step_and_a_login_lets_it_go_on(agentls):
    new_user(agentls)
    await log_in(agentls)
    agentls.model.reply(Call("shell", {"command": "echo once >> ran"}))
    chat = await agentls.chat()
    await chat.send("Hello.")
    for client in (await agentls.connect("observe"), await agentls.connect("prompt")):
        for method in ("login", "logout", "models"):
            with pytest.raises(AgentlsError, match="access"):
                await client.call(f"provider.{method}", provider="anthropic")
    await agentls.client.call("provider.logout", provider="anthropic")
    assert "agentls login anthropic" in (await chat.answer("once")).error.message
    await log_in(agentls)
    assert ((await chat.call("session.resume"))["text"], agentls.snapshot()) == ("Welcome.", {"ran": "once\n"})


@in_process
async def test_what_is_no_key_for_that_provider_is_refused_without_being_quoted(agentls):
    settings(agentls, 'providers.bedrock.region = "eu-west-1"')
    before = settings(agentls)
    for provider, key, said in [
        ("anthropic", " \n", "empty"),
        ("anthropic", f"{KEY}\nmore", "on one line"),
        ("anthropic", '""', "empty"),
        ("anthropic", f'export ANTHROPIC_API_KEY="{KEY}"', "no name or spaces"),
        ("anthropic", f"api_key={KEY}", "no name or spaces"),
        ("bedrock", f"AWS_BEARER_TOKEN_BEDROCK={KEY}", "no name or spaces"),
        ("anthropic", KEY * 1000, "16384"),
        ("anthropic", f"sk-ant-oat01-{KEY}", "Anthropic's terms"),
        ("claude", KEY, "Anthropic's terms"),
        ("openai", f"sk-ant-api03-{KEY}", "agentls login anthropic"),
        ("chatgpt", KEY, "agentls login openai"),
        ("antropic", KEY, "Did you mean `anthropic`?"),
        (None, KEY, "Name the provider"),
    ]:
        with pytest.raises(AgentlsError) as raised:
            await log_in(agentls, provider=provider, key=key)
        assert (said in raised.value.message, KEY in raised.value.message) == (True, False), raised.value.message
    assert (holders(agentls, KEY), settings(agentls)) == ([], before)
    assert (await log_in(agentls, provider=None, key=f"sk-ant-api03-{KEY}"))["provider"] == "anthropic"


async def test_a_key_in_an_argument_is_refused_and_so_is_no_key(agentls):
    done = await agentls.run("login", "anthropic", KEY)
    assert (done.returncode, "history" in done.stderr, KEY in done.stderr) == (2, True, False)
    done = await agentls.run("login", "anthropic")
    assert (done.returncode, "read from stdin, and none came" in done.stderr) == (2, True)


@in_process
async def test_a_damaged_file_is_named_and_keeps_no_exported_key_from_working(agentls):
    new_user(agentls)
    (agentls.home / "secrets.json").write_text("{")
    with pytest.raises(AgentlsError, match=r"secrets\.json cannot be read: it is damaged"):
        await log_in(agentls)
    chat = await agentls.chat(client=await agentls.connect(env={"ANTHROPIC_API_KEY": KEY}))
    assert (await chat.send("Hello.")).text == "Welcome."


@in_process
@pytest.mark.parametrize("mode", ["ask", "auto", "all"])
async def test_no_tool_shows_a_stored_key(agentls, mode):
    if mode == "auto":
        need_sandbox()
    await log_in(agentls, provider="scripted")
    agentls.configure(f'permissions.allow = ["look:*", "read:{agentls.home}/**"]')
    (agentls.workspace / "link").symlink_to(file := agentls.home / "secrets.json")
    chat = await agentls.chat(mode=mode)
    for path in (str(file), "link"):
        assert "keys that agentls has stored" in (await call_tool(agentls, chat, "read", path=path)).error.message
    await call_tool(agentls, chat, "grep", pattern="sk-not", path=str(agentls.home))
    commands = [f"cat {file}", "cat link", *[f"env; cd {agentls.home}; cat se*; exit 1"] * (mode != "ask")]
    for command in commands:
        await call_tool(agentls, chat, "shell", command=command)
    request = await say(agentls, chat)
    assert (key_of(request), KEY in request.text, holders(agentls, KEY)) == (KEY, False, ["secrets.json"])
    assert ("[redacted]" in request.text) == (mode == "all")


@in_process
async def test_no_job_copy_or_attachment_takes_a_stored_key_into_the_store(agentls):
    await log_in(agentls, provider="scripted")
    file, chat = agentls.home / "secrets.json", await agentls.chat(mode="all")
    await call_tool(agentls, chat, "shell", command=f"cp {file} copy.txt")
    changes = await chat.call("changes.list")
    assert (changes["items"], changes["skipped"][0]["reason"]) == ([], "it holds a stored key")

    await call_tool(
        agentls, chat, "shell", command=f"until [ -e go ]; do sleep 0.02; done; cat {file}", background=True
    )
    agentls.seed({"go": ""})
    while not (await chat.events.until("input.admitted")).data["input"].get("synthetic"):
        pass
    await chat.call("session.wait")
    assert "[redacted]" in agentls.model.requests[-1].text

    with pytest.raises(AgentlsError, match="keys that agentls has stored"):
        await chat.call("session.prompt", text="Look.", attachments=[{"type": "file", "path": str(file)}])
    assert holders(agentls, KEY) == ["copy.txt", "secrets.json"]


async def test_with_a_keyring_the_key_is_there_and_a_locked_one_loses_no_prompt(agentls, keyring):
    new_user(agentls)
    desktop = await agentls.connect()
    assert (await log_in(agentls, desktop, key="an-old-key"))["stored"] == "keyring"
    await log_in(agentls)  # from outside the desktop session
    assert (keyring.secrets(), holders(agentls, KEY)) == ([KEY], [])

    keyring.lock()
    with pytest.raises(AgentlsError, match=r"keyring is locked\. Unlock it.*--no-keyring"):
        await log_in(agentls, desktop, key="another-key")
    await agentls.restart()
    chat = await agentls.chat()  # its client is outside the desktop session
    assert (await chat.send("Hello.")).error.type == "keyring.unavailable"
    await keyring.unlock()
    assert (await chat.call("session.resume"))["text"] == "Welcome."
    assert not any("cryptography" in each.path for each in psutil.Process(agentls.pid).memory_maps())

    assert (await desktop.call("provider.logout", provider="anthropic"))["message"] == "Signed out of Anthropic."
    assert keyring.secrets() == []


@in_process
async def test_the_sandbox_cannot_reach_the_keyring(agentls, keyring):
    need_sandbox()
    asking = "python -c 'import secretstorage; secretstorage.dbus_init()'"
    for mode, code in (("all", 0), ("auto", 1)):
        chat = await agentls.chat(client=await agentls.connect(), mode=mode)
        assert (await call_tool(agentls, chat, "shell", command=asking)).details.exit_code == code


@in_process
async def test_a_locked_keyring_can_be_passed_by(agentls, keyring):
    new_user(agentls)
    desktop = await agentls.connect()
    await log_in(agentls, desktop, key="an-old-key")
    keyring.lock()
    result = await log_in(agentls, desktop, keyring=False)
    assert (result["stored"], "Delete its entry" in result["warnings"][0]) == ("file", True)
    agentls.model.queue(Reply("Hi."))
    await (await agentls.chat()).send("Hello.")
    assert key_of(agentls.model.requests[-1]) == KEY


@in_process
async def test_a_key_that_was_stored_for_the_vendor_does_not_follow_a_variable(agentls):
    settings(agentls, "")
    await log_in(agentls, provider="openai", check=False)
    behind = await agentls.connect(env={"OPENAI_BASE_URL": agentls.model.base_url()})
    agentls.model.fail(401, "Who are you?")

    error = (await (await agentls.chat(client=behind)).send("Hello.")).error

    assert key_of(agentls.model.requests[0]) == ""
    assert "only at api.openai.com" in error.message and "agentls login openai" in error.message
    settings(agentls, f'providers.openai.base_url = "{agentls.model.base_url()}"')
    assert key_of(await say(agentls, await agentls.chat())) == KEY


@in_process
async def test_a_local_server_that_wants_a_key_is_listed_as_taking_one(agentls):
    async def kind():
        return {each["name"]: each["kind"] for each in (await agentls.client.call("provider.list"))["items"]}[
            "llamacpp"
        ]

    settings(agentls, f'model = "llamacpp/m"\nproviders.llamacpp.base_url = "{agentls.model.base_url()}"')
    assert await kind() == "local"
    agentls.model.fail(401, "Invalid API Key")
    assert "agentls login llamacpp" in (await (await agentls.chat()).send("Hello.")).error.message
    assert await kind() == "key"


@in_process
@pytest.mark.parametrize(
    ("toml", "status", "advice"),
    [('headers.authorization = "Bearer my-own-token"', 401, "Check `headers`"), ("", 407, "A proxy wants a login")],
)
async def test_a_refusal_that_no_stored_key_would_cure_says_what_would(agentls, toml, status, advice):
    agentls.configure(f"[providers.scripted]\n{toml}")
    agentls.model.fail(status, "No")
    message = (await (await agentls.chat()).send("Hello.")).error.message
    assert advice in message and "agentls login" not in message


@in_process
async def test_a_gateways_models_are_asked_for_with_its_headers_and_its_query(agentls):
    with web_server({"/v1/models?team=a": b'{"data": [{"id": "m"}]}'}) as gateway:
        agentls.configure(f'[providers.own]\nbase_url = "{gateway.url}/v1?team=a"\nheaders.x-team-key = "abc"')
        assert (await agentls.client.call("provider.models", provider="own"))["items"] == ["m"]
    assert gateway.seen[0][1]["x-team-key"] == "abc"

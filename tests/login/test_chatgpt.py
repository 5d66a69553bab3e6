"""A ChatGPT plan, against a server that is written from OpenAI's documentation."""

import json
import re
import threading

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream
from cryptography.hazmat.primitives.asymmetric import rsa

from agentls.testing.model import Call, Failure, Raw, Reasoning, Reply, Response
from agentls_client import AgentlsError
from tests.cli.terminal import on_terminal
from tests.helpers.checks import in_process
from tests.login.helpers import browse, holders, settings, sign_in


async def accounts(agentls):
    listed = (await agentls.client.call("provider.list"))["items"]
    return next(each["accounts"] for each in listed if each["name"] == "chatgpt")


async def shown_address(terminal):
    await terminal.expect("Paste its address here")
    return next(line for line in terminal.screen.splitlines() if line.startswith("http://127.0.0.1:"))


async def test_from_the_browser_to_a_turn_with_tools_and_out_again(agentls, chatgpt):
    async with on_terminal(agentls, "login", "chatgpt", "--no-browser") as terminal:
        await browse(await browse(await shown_address(terminal)))
        assert await terminal.finish() == 0, terminal.screen
    said = " ".join(terminal.screen.split())
    assert "Signed in as ada@example.com" in said and "The default model is chatgpt/gpt-plan." in said
    models = (await agentls.client.call("model.list"))["items"]
    assert [(each["id"], "inputPrice" in each) for each in models[:2]] == [
        ("chatgpt/gpt-plan", False),
        ("chatgpt/gpt-plan-mini", False),
    ]

    with (agentls.home / "config.toml").open("a") as file:
        file.write("models.gpt-plan = { max_output = 100, web_search = true }\n")
    agentls.seed({"a.txt": "Apples"})
    chatgpt.reply(Reasoning("Look."), Call("read", {"path": "a.txt"}))
    assert (await (await agentls.chat()).send("Read it.")).text == "Fine."
    assert ("read" in chatgpt.requests[-1].tools, "Apples" in chatgpt.requests[-1].text) == (True, True)
    assert holders(agentls, "-secret-") == ["secrets.json"]

    assert (await agentls.run("logout")).returncode == 0
    assert ([each.ended for each in chatgpt.sessions], holders(agentls, "-secret-")) == ([True], [])

    async with on_terminal(agentls, "login", "chatgpt") as terminal:  # as through ssh
        await terminal.expect("Its number [1]: ")
        terminal.type("\n")
        terminal.type(await browse(await shown_address(terminal)) + "\n")
        assert await terminal.finish() == 0, terminal.screen
    first, second = chatgpt.authorizations
    assert ([*chatgpt.clients], second["ext_agent_host_id"]) == ([second["client_id"]], first["ext_agent_host_id"])


@in_process
async def test_the_question_after_the_browser_gets_its_answer(agentls, chatgpt):
    settings(agentls, f'model = "ollama/another"\n{chatgpt.settings()}')
    async with on_terminal(agentls, "login", "chatgpt", "--no-browser") as terminal:
        await browse(await browse(await shown_address(terminal)))
        await terminal.expect("the default model? [y/N] ")
        terminal.type("y\n")
        assert await terminal.finish() == 0, terminal.screen
    assert settings(agentls)["model"] == "chatgpt/gpt-plan"


@in_process
async def test_with_json_only_the_result_is_on_stdout(agentls, chatgpt):
    command = [agentls.command, "login", "chatgpt", "--json", "--no-browser"]
    async with await anyio.open_process(command, env=agentls.env, cwd=agentls.workspace) as process:
        said = BufferedByteReceiveStream(process.stderr)
        await said.receive_until(b"browser:\n", 1000)
        await browse(await browse((await said.receive_until(b"\n", 2000)).decode()))
        assert json.loads(b"".join([data async for data in process.stdout]))["model"] == "chatgpt/gpt-plan"


@in_process
async def test_many_sessions_share_one_refresh(agentls, chatgpt):
    await sign_in(agentls.client)
    chats = [await agentls.chat() for _ in range(6)]
    for expected in (1, 2):
        chatgpt.expire()
        turns = await anyio.amap(lambda chat: chat.send("Hello."), chats)
        assert ({turn.text for turn in turns}, chatgpt.refreshes) == ({"Fine."}, expected)


@in_process
async def test_a_token_is_renewed_before_it_is_refused_and_an_interrupt_does_not_lose_the_new_one(agentls, chatgpt):
    chatgpt.lifetime = 0
    await sign_in(agentls.client)
    spent, go_on = threading.Event(), threading.Event()
    chatgpt.lifetime, chatgpt.on_refresh = 3600, lambda: (spent.set(), go_on.wait(60))
    chat = await agentls.chat()
    await chat.call("session.prompt", text="Hello.")
    await anyio.to_thread.run_sync(spent.wait, 60)
    await chat.call("session.interrupt")
    go_on.set()
    assert ((await chat.send("Again.")).text, chatgpt.refreshes, len(chatgpt.requests)) == ("Fine.", 1, 1)


@in_process
async def test_no_step_waits_for_an_early_renewal(agentls, chatgpt):
    await sign_in(agentls.client)
    file = agentls.home / "secrets.json"
    file.write_text(re.sub(r'(renew_at\\":)[\d.]+', r"\g<1>0", file.read_text()))
    spent, go_on = threading.Event(), threading.Event()
    chatgpt.on_refresh = lambda: (spent.set(), go_on.wait(60))
    chat = await agentls.chat()
    assert (await chat.send("Hello.")).text == "Fine."
    assert await anyio.to_thread.run_sync(spent.wait, 60)
    chatgpt.sessions[0].access_tokens.pop(0)
    go_on.set()
    assert ((await chat.send("Again.")).text, chatgpt.refreshes) == ("Fine.", 1)


@in_process
@pytest.mark.parametrize("earliest", [4e9, "2100-01-01T00:00:00Z", "soon"])
async def test_no_early_renewal_comes_before_the_time_that_openai_names(agentls, chatgpt, earliest):
    await sign_in(agentls.client)
    chatgpt.with_tokens = {"earliest_refresh_at": earliest, "id_token": None}
    chatgpt.expire()
    assert (await (await agentls.chat()).send("Hello.")).text == "Fine."
    [entry] = [each for each in json.loads((agentls.home / "secrets.json").read_text()).values() if "secret" in each]
    tokens = json.loads(entry["secret"])
    assert round(tokens["expires_at"] - tokens["renew_at"]) == (300 if earliest == "soon" else 0)


async def test_a_new_token_survives_a_kill_and_one_that_never_arrived_costs_only_a_sign_in(agentls, chatgpt, keyring):
    desktop = await agentls.connect()
    assert (await sign_in(desktop))["stored"] == "keyring"
    chat = await agentls.chat()
    for _ in range(2):
        chatgpt.expire()
        assert (await chat.send("Hello.")).text == "Fine."
        await agentls.kill()
        await agentls.restart()
    assert (chatgpt.refreshes, holders(agentls, "-secret-")) == (2, [])

    spent, go_on = threading.Event(), threading.Event()
    chatgpt.on_refresh = lambda: (spent.set(), go_on.wait(60))
    chatgpt.expire()
    await chat.call("session.prompt", text="My careful question")
    await anyio.to_thread.run_sync(spent.wait, 60)
    await agentls.kill()
    go_on.set()
    await agentls.restart()
    assert (
        "(refresh_token_reused). Run `agentls login chatgpt`" in (await chat.call("session.resume"))["error"]["message"]
    )
    await sign_in(desktop, account=(await accounts(agentls))[0])
    assert (await chat.call("session.resume"))["text"] == "Fine."
    assert "My careful question" in chatgpt.requests[-1].text


@in_process
async def test_a_locked_keyring_spends_no_token(agentls, chatgpt, keyring):
    await sign_in(desktop := await agentls.connect())
    chatgpt.expire()
    keyring.lock()
    chat = await agentls.chat()
    assert ((await chat.send("Hello.")).error.type, chatgpt.refreshes) == ("keyring.unavailable", 0)
    with pytest.raises(AgentlsError, match="locked"):
        await sign_in(desktop)
    assert len(chatgpt.authorizations) == 1

    await keyring.unlock()
    chatgpt.on_refresh = keyring.lock
    assert (await chat.call("session.resume"))["error"]["type"] == "keyring.unavailable"
    await keyring.unlock()
    assert ((await chat.call("session.resume"))["text"], chatgpt.refreshes) == ("Fine.", 1)
    assert chatgpt.sessions[0].refresh_token in keyring.secrets()[0]
    assert ((await sign_in(desktop, keyring=False))["stored"], keyring.secrets()) == ("file", [])


@in_process
async def test_a_failing_service_keeps_the_sign_in_and_a_disconnect_ends_it(agentls, chatgpt):
    await sign_in(agentls.client)
    chat = await agentls.chat()
    chatgpt.expire()
    chatgpt.token_failures.extend([Response("<html>", status=502), Response("<html>")])
    assert (await chat.send("Hello.")).text == "Fine."

    chatgpt.disconnect()
    error = (await chat.send("Again.")).error
    assert ("sign-in has ended" in error.message, error.remedies[0].provider) == (True, "chatgpt")
    assert holders(agentls, "-secret-") == []


@in_process
async def test_a_logout_that_openai_does_not_confirm_says_so(agentls, chatgpt):
    await sign_in(agentls.client)
    chatgpt.token_failures.extend([Response("", status=503)] * 3)
    result = await agentls.client.call("provider.logout", provider="chatgpt")
    assert ("did not confirm" in result["warnings"][0], holders(agentls, "-secret-")) == (True, [])


@in_process
async def test_a_sign_in_that_fails_says_why_and_leaves_the_earlier_one(agentls, chatgpt):
    await sign_in(agentls.client)
    [account], good = await accounts(agentls), {"consent": "plan", "claims": {}, "user": "ada"}
    good["signing_key"] = chatgpt.signing_key
    for change, said in [
        ({"consent": "nothing"}, "was refused"),
        ({"claims": {"nonce": "old"}}, "for another sign-in"),
        ({"claims": {"azp": "another"}}, "for another sign-in"),
        ({"claims": {"aud": "another"}}, "Audience"),
        ({"claims": {"iss": "another"}}, "issuer"),
        ({"claims": {"exp": 1}}, "clock"),
        ({"signing_key": rsa.generate_private_key(65537, 2048)}, "Signature"),
        ({"user": "bob"}, "--new-account"),
        ({"consent": "identity"}, "did not let agentls use your plan"),
    ]:
        vars(chatgpt).update(good | change)
        with pytest.raises(AgentlsError, match=said):
            await sign_in(agentls.client, account=account)
    for address in ("", "http://127.0.0.1/auth/callback?state=made-up&code=1"):
        with pytest.raises(AgentlsError, match="no sign-in that is under way"):
            await agentls.client.call("provider.finishLogin", provider="chatgpt", callbackUrl=address)
    assert (await (await agentls.chat()).send("Hello.")).text == "Fine."

    vars(chatgpt).update(good)
    await sign_in(agentls.client, account=account)
    assert [each.get("prompt") for each in chatgpt.authorizations[-2:]] == [None, "consent"]


@in_process
async def test_each_account_keeps_its_client_even_after_a_refused_code(agentls, chatgpt):
    chatgpt.token_failures.append(Response('{"error": "invalid_grant"}', status=400))
    with pytest.raises(AgentlsError, match="Plus or Pro"):
        await sign_in(agentls.client)
    await sign_in(agentls.client, account=(await accounts(agentls))[0])
    chatgpt.user = "bob"
    await sign_in(agentls.client)
    assert [each.split("@")[0] for each in await accounts(agentls)] == ["bob", "ada"]
    assert ([*chatgpt.clients.values()], [each.ended for each in chatgpt.sessions]) == (["ada", "bob"], [True, False])


@in_process
async def test_the_token_follows_no_change_of_address(agentls, chatgpt):
    await sign_in(agentls.client)
    settings(agentls, f'model = "chatgpt/m"\nproviders.chatgpt.base_url = "{agentls.model.base_url()}"')
    assert "not signed in" in (await (await agentls.chat()).send("Hello.")).error.message
    assert agentls.model.requests == []


@in_process
async def test_a_patient_turn_outlasts_the_usage_limit_and_its_token(agentls, chatgpt):
    await sign_in(agentls.client)

    def respond(request):
        if len(chatgpt.requests) == 2:
            chatgpt.expire()
        return in_stream("usage_limit_exceeded") if len(chatgpt.requests) < 3 else Reply("Fine.")

    chatgpt.respond(respond)
    turn = await (await agentls.chat()).send("Hello.", patience=3600)
    assert (turn.text, chatgpt.refreshes, min(agentls.clock.waits) >= 60) == ("Fine.", 1, True)


def in_stream(code):
    failed = {"status": "failed", "error": {"code": f"subscription_sharing_{code}", "message": "No."}}
    return Reply(Raw(f"data: {json.dumps({'type': 'response.failed', 'response': failed})}\n\n".encode()), finish=None)


@in_process
async def test_each_of_a_plans_errors_is_retried_or_explained(agentls, chatgpt):
    await sign_in(agentls.client)
    for answer, kind, said in [
        (Failure(429, "No.", code="subscription_sharing_usage_limit_exceeded"), "quota", "chatgpt.com/settings/usage"),
        (in_stream("usage_limit_exceeded"), "quota", "chatgpt.com/settings/usage"),
        (Failure(403, "No.", code="subscription_sharing_user_not_eligible"), "forbidden", "Plus or Pro"),
        (Response('{"detail": "Not in this region."}', status=403), "forbidden", "Not in this region."),
    ]:
        chatgpt.queue(answer)
        error = (await (await agentls.chat()).send("Hello.")).error
        assert (error.type, said in error.message) == (f"provider.{kind}", True), error
    chatgpt.queue(in_stream("usage_unavailable"), Failure(503, "No.", code="subscription_sharing_user_unavailable"))
    assert ((await (await agentls.chat()).send("Hello.")).text, chatgpt.refreshes) == ("Fine.", 0)

"""The socket, the data and the keys are the owner's alone."""

import os
import stat
from pathlib import Path

import anyio
import psutil
import pytest

from tests.helpers.turns import run_command

KEYS = {"TEST_KEY": "sk-hush-one-0123456789", "ANTHROPIC_API_KEY": "sk-hush-two-0123456789"}


async def test_nobody_else_can_read_the_data_or_reach_the_daemon(agentls):
    await run_command(agentls, await agentls.chat(mode="all"), "touch made")
    status = await agentls.client.call("daemon.status")
    for name in ("socket", "database", "log"):
        path = Path(status[name])
        assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700], name
    assert [each for each in psutil.Process(agentls.pid).net_connections() if each.status == "LISTEN"] == []


async def test_what_a_command_makes_has_the_usual_mode(agentls):
    await run_command(agentls, await agentls.chat(mode="all"), "touch made")
    agentls.seed({"usual": ""})
    assert (agentls.workspace / "made").stat().st_mode == (agentls.workspace / "usual").stat().st_mode


@pytest.mark.agentls(in_process=True)
async def test_a_peer_with_another_user_id_is_turned_away(agentls, monkeypatch):
    address = (await agentls.client.call("daemon.status"))["socket"]

    async def ask():
        async with await anyio.connect_unix(address) as stream:
            await stream.send(b'{"jsonrpc": "2.0", "id": 1, "method": "daemon.status"}\n')
            return await stream.receive()

    assert b'"result"' in await ask()
    with monkeypatch.context() as patch:
        patch.setattr(os, "getuid", lambda: os.geteuid() + 1)  # the daemon now takes itself for another user
        with pytest.raises((anyio.EndOfStream, anyio.BrokenResourceError)):
            await ask()


async def test_keys_reach_the_provider_but_no_command_store_log_or_error(agentls):
    agentls.configure('providers.scripted.api_key_env = "TEST_KEY"')
    chat = await agentls.chat(client=await agentls.connect(env={**KEYS, "PLAIN": "hush-three"}), mode="all")
    done = await run_command(agentls, chat, 'echo "[$TEST_KEY$ANTHROPIC_API_KEY] ${#PLAIN}"')
    assert done.output == "[] 10\n"
    assert KEYS["TEST_KEY"] in str(agentls.model.requests[-1].headers)

    agentls.model.fail(401, f"Incorrect API key provided: {KEYS['TEST_KEY']}")
    turn = await chat.send("Again")
    assert turn.error.type == "provider.auth"
    assert "hush" not in turn.error.message
    assert [path for path in agentls.home.rglob("*") if path.is_file() and b"hush" in path.read_bytes()] == []


@pytest.mark.agentls(in_process=True)
async def test_a_key_listed_in_pass_env_reaches_commands(agentls):
    agentls.configure('pass_env = ["ANTHROPIC_API_KEY"]\nproviders.scripted.api_key_env = "TEST_KEY"')
    chat = await agentls.chat(client=await agentls.connect(env=KEYS), mode="all")
    assert (await run_command(agentls, chat, "echo ${#TEST_KEY} ${#ANTHROPIC_API_KEY}")).output == "0 22\n"

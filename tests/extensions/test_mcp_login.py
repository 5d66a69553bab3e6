"""OAuth, against a real server on the loopback. An HTTP client plays the browser."""

import json
import stat
from pathlib import Path

import anyio
import httpx2
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream

from tests.extensions.servers import add_server, guarded_server, odd_server
from tests.helpers.sockets import free_port
from tests.helpers.turns import say, tool_error, tool_output
from tests.helpers.views import notices
from tests.login.helpers import Keyring, holders

ADVICE = "The MCP server vault needs a sign-in. Run `agentls mcp login vault` in a terminal."


@pytest.fixture
async def origin(agentls):
    async with guarded_server() as origin:
        add_server(agentls, "vault", url=f"{origin}/mcp", wait=60)
        yield origin


async def get(url, **options):
    async with httpx2.AsyncClient(trust_env=False) as http:
        return await http.get(url, **options)


async def control(origin, what):
    return (await get(f"{origin}/control/{what}")).json()


async def log_in(agentls, *, pasting=False):
    """Returns the exit code and stderr."""
    command = [agentls.command, "mcp", "login", "--no-browser"]
    async with await anyio.open_process(command, env=agentls.env, cwd=agentls.workspace) as process:
        try:
            url = (await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", 10_000)).decode()
        except anyio.IncompleteRead:
            pass
        else:
            back = (await get(url)).headers["location"]
            assert (await get(back.partition("?")[0] + "?state=stray")).status_code == 404
            await (process.stdin.send(f"{url}\n {back} \n".encode()) if pasting else get(back))
        said = b"".join([chunk async for chunk in process.stderr]).decode()
        return await process.wait(), said


async def listed(agentls):
    [server] = json.loads((await agentls.run("mcp", "list", "--json")).stdout)["items"]
    return server["state"], server["loggedIn"]


async def test_a_login_lasts_through_an_expiry_and_a_crash_until_the_logout(agentls, origin, tmp_path):
    agentls.model.reply("Done.")
    assert ADVICE in (await agentls.run("run", "Hello")).stderr
    chat = await agentls.chat(mode="all", workspace=tmp_path)  # a login holds for every workspace
    assert "vault_scopes" not in (await say(agentls, chat)).tools
    assert await listed(agentls) == ("needs-login", False)

    assert (await log_in(agentls))[0] == 0
    assert await tool_output(agentls, chat, "vault_scopes") == "read"
    assert await listed(agentls) == ("ready", True)

    await control(origin, "expire")
    assert await tool_output(agentls, chat, "vault_scopes") == "read"
    await agentls.kill()
    await control(origin, "expire")
    await agentls.restart()
    assert await tool_output(agentls, chat, "vault_scopes") == "read"
    assert await control(origin, "count") == {"refreshes": 2, "tokens": 1}

    home = Path(agentls.env["AGENTLS_HOME"])
    [holder] = [file for file in home.rglob("*") if file.is_file() and b"-secret-" in file.read_bytes()]
    assert (holder.name, stat.S_IMODE(holder.stat().st_mode)) == ("secrets.json", 0o600)

    assert (await agentls.run("mcp", "logout")).returncode == 0
    assert (await control(origin, "count"))["tokens"] == 0
    assert await listed(agentls) == ("needs-login", False)


async def test_the_tokens_go_to_the_keyring_if_there_is_one(agentls, origin):
    async with Keyring.start() as keyring:
        agentls.env["DBUS_SESSION_BUS_ADDRESS"] = keyring.address
        assert (await log_in(agentls))[0] == 0
        await control(origin, "expire")
        assert await tool_output(agentls, await agentls.chat(mode="all"), "vault_scopes") == "read"
        assert ("-secret-" in "".join(keyring.secrets()), holders(agentls, "-secret-")) == (True, [])

        keyring.lock()
        await agentls.restart()
        assert "keyring is locked" in (await agentls.run("mcp", "list")).stdout


async def test_over_ssh_the_address_is_pasted_and_a_login_is_made_again_when_it_no_longer_does(agentls, origin):
    code, said = await log_in(agentls, pasting=True)
    assert (code, said.count("That is not it"), "Signed in to vault." in said) == (0, 1, True)
    chat = await agentls.chat(mode="all")
    await say(agentls, chat)

    await control(origin, "revoke")
    assert await tool_error(agentls, chat, "vault_scopes") == ADVICE
    assert notices(chat) == [ADVICE]

    assert (await log_in(agentls))[0] == 0
    assert await tool_output(agentls, chat, "vault_scopes") == "read"

    await control(origin, "demand")
    assert "a sign-in with more rights" in await tool_error(agentls, chat, "vault_scopes")
    assert (await log_in(agentls))[0] == 0
    assert await tool_output(agentls, chat, "vault_scopes") == "read write"


async def test_a_refused_login_says_so(agentls, origin):
    await control(origin, "deny")
    code, said = await log_in(agentls)
    assert (code, "access_denied" in said, await listed(agentls)) == (1, True, ("needs-login", False))


@pytest.mark.parametrize("has_secret", [False, True])
async def test_a_server_that_takes_only_registered_programs(agentls, has_secret):
    back = f"http://localhost:{free_port()}/callback"
    async with guarded_server(back, *["--secret", "hush"] * has_secret) as origin:
        add_server(agentls, "vault", url=f"{origin}/mcp", wait=60)
        code, said = await log_in(agentls)
        assert (code, "`oauth.client_id`" in said) == (1, True)

        secret = {"client_secret": "hush", "issuer": origin} if has_secret else {}
        oauth = {"client_id": "ours", "redirect_uri": back, **secret}
        add_server(agentls, "vault", url=f"{origin}/mcp", wait=60, oauth=oauth)
        assert (await log_in(agentls))[0] == 0
        assert await tool_output(agentls, await agentls.chat(mode="all"), "vault_scopes") == "read"


async def test_what_has_no_login_says_why(agentls):
    url = f"http://127.0.0.1:{free_port()}/mcp"
    add_server(agentls, "local", command=odd_server())
    add_server(agentls, "keyed", url=url, headers={"Authorization": "Bearer x"})
    add_server(agentls, "down", url=url)
    add_server(agentls, "unset", url="${NOWHERE}")
    causes = {"local": "local program", "keyed": "`Authorization`", "down": "refused", "unset": "NOWHERE", "x": "are: "}
    for name, words in causes.items():
        done = await agentls.run("mcp", "login", name)
        assert (done.returncode, words in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("sse", [False, True])
async def test_a_failed_request_names_its_status_and_costs_only_its_call(agentls, sse):
    async with guarded_server(*["--sse"] * sse) as origin:
        add_server(agentls, "vault", url=f"{origin}/mcp", wait=60, sse=sse)
        assert (await log_in(agentls))[0] == 0
        chat = await agentls.chat(mode="all")
        assert await tool_output(agentls, chat, "vault_scopes") == "read"

        await control(origin, "fail")
        assert "HTTP 503 Service Unavailable" in await tool_error(agentls, chat, "vault_scopes")
        await control(origin, "expire")
        assert await tool_output(agentls, chat, "vault_scopes") == "read"
        await control(origin, "revoke")
        assert await tool_error(agentls, chat, "vault_scopes") == ADVICE

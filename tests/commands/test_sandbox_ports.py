"""Letting the user's browser reach a server in the sandbox, with a daemon that is a process of its own."""

import socket
from urllib.request import ProxyHandler, build_opener

import anyio
import psutil
import pytest

from agentls_protocol.errors import AgentlsError
from tests.helpers.processes import PYTHON, ended
from tests.helpers.sandbox import job_id, need_sandbox, start_server
from tests.helpers.sockets import free_port, web_server
from tests.helpers.turns import call_tool, propose, run_command, tool_error, tool_output


@pytest.fixture
async def chat(agentls):
    need_sandbox()
    agentls.seed({"index.html": "inside\n"})
    return await agentls.chat(mode="auto")


async def browse(url):
    return await anyio.to_thread.run_sync(lambda: build_opener(ProxyHandler({})).open(url, timeout=30).read())


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


async def test_the_user_is_told_of_a_server_and_publishes_it_while_the_daemon_listens_on_no_port(agentls, chat):
    job = await start_server(agentls, chat, port := free_port())
    assert (await chat.events.until("notice")).data["message"].endswith(f"/publish {port}")
    assert (await chat.call("port.list"))["items"] == [{"port": port, "listening": True}] and is_closed(port)

    url = f"http://localhost:{port}"
    assert url in (await chat.call("session.prompt", text=f"/publish {port}"))["message"]
    assert await browse(url) == b"inside\n"
    assert [each for each in psutil.Process(agentls.pid).net_connections("tcp") if each.status == "LISTEN"] == []

    await chat.call("job.stop", job_id=job)
    assert (await chat.call("port.list"))["items"] == [{"port": port, "listening": False, "url": url}]
    assert (await run_command(agentls, chat, f"curl -s {url}")).details.exit_code == 7  # and not round in a circle
    await start_server(agentls, chat, port)
    assert await browse(url) == b"inside\n"

    await chat.call("session.prompt", text=f"/unpublish {port}")
    assert is_closed(port)


async def test_the_model_asks_to_publish_and_a_port_that_is_taken_gets_another_number(agentls, chat):
    with web_server() as users:
        command = f"{PYTHON} -m http.server {users.port} --bind 127.0.0.1"
        turn = await propose(agentls, chat, "shell", command=command, background=True, publish=users.port)
        assert turn.ask.rules == [f"publish:{users.port}"]
        [call] = (await chat.answer("once")).calls
        await call_tool(agentls, chat, "job", id=job_id(call), until="Serving HTTP")
        url = call.notes[0].rpartition(" at ")[2]
        assert (await browse(url), await browse(users.url)) == (b"inside\n", b"outside\n")
    await chat.call("session.delete")
    assert is_closed(int(url.rpartition(":")[2]))


async def test_a_rule_publishes_a_server_as_soon_as_it_listens(agentls, chat):
    agentls.configure(f'permissions.allow = ["publish:{(port := free_port())}"]')
    await start_server(agentls, chat, port)
    assert await browse((await chat.events.until("notice")).data["message"].rpartition(" at ")[2]) == b"inside\n"


async def test_what_cannot_be_published_is_refused_with_the_reason(agentls, chat):
    await start_server(agentls, chat, 8000)
    for text, why in {
        "/publish 8001": "These do: 8000",
        "/unpublish 8000": "is not published",
        "/publish web": "port",
        "/publish 70000": "65535",
        "/publish": "/publish PORT",
    }.items():
        with pytest.raises(AgentlsError, match=why):
            await chat.call("session.prompt", text=text)
    prompter = await agentls.connect("prompt")
    for method, params in (("port.publish", {"port": 8000}), ("session.prompt", {"text": "/publish 8000"})):
        with pytest.raises(AgentlsError, match="full"):
            await prompter.call(method, sessionId=chat.id, **params)
    assert "1 to 65535" in await tool_error(agentls, chat, "shell", command=":", publish=0)
    assert (await chat.call("port.list"))["items"] == [{"port": 8000, "listening": True}]


async def test_after_a_crash_no_process_or_port_is_left_and_tmp_is_still_there(agentls, chat):
    await start_server(agentls, chat, port := free_port())
    await run_command(agentls, chat, "echo kept > /tmp/note")
    await chat.call("port.publish", port=port)
    (orphan := agentls.home / "sandbox/sessions/ses_deleted/tmp").mkdir(parents=True)
    family = psutil.Process(agentls.pid).children(recursive=True)

    await agentls.kill()
    await ended(family)
    assert is_closed(port)

    await agentls.restart()
    assert await tool_output(agentls, chat, "read", path="/tmp/note") == "1\tkept"
    assert (await chat.call("port.list"))["items"] == [] and not orphan.exists()
    await run_command(agentls, chat, ":")
    assert not (agentls.workspace / ".agentls").exists(), "the job's placeholder"
    (agentls.workspace / ".agentls").mkdir()
    await run_command(agentls, chat, ":")
    assert (agentls.workspace / ".agentls").exists(), "the user's own"

"""Against the protocol's own reference server."""

import os
from contextlib import asynccontextmanager

import anyio
import pytest

from agentls.testing.model import Call
from agentls_protocol.errors import AgentlsError
from tests.extensions.servers import HERE, add_server, everything_server
from tests.helpers.sockets import free_port
from tests.helpers.turns import call_tool, propose, say, tool_error, tool_output
from tests.helpers.views import notices

pytestmark = pytest.mark.agentls(in_process=True)
DOCUMENT = "demo://resource/static/document/architecture.md"


@asynccontextmanager
async def listening(transport, port):
    command = ["node", "--require", HERE / "loopback.cjs", everything_server(), transport]
    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    async with await anyio.open_process(command, env=env, stdout=None) as process:
        try:
            async for chunk in process.stderr:
                if b"on port" in chunk:
                    break
            yield
        finally:
            process.kill()


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
async def everything(request, agentls):
    if request.param == "stdio":
        add_server(agentls, "all", command=[everything_server()], wait=60)
        yield
        return
    port, sse = free_port(), request.param == "sse"
    async with listening(request.param, port):
        add_server(agentls, "all", url=f"http://127.0.0.1:{port}/{'sse' if sse else 'mcp'}", sse=sse, wait=60)
        yield


async def test_tools_guidance_and_prompts_work_on_every_transport(agentls, everything):
    chat = await agentls.chat(mode="all")
    agentls.model.reply(
        Call("all_get-sum", {"a": 2, "b": 3}),
        Call("all_get-tiny-image"),
        Call("all_get-resource-reference"),
        Call("all_trigger-long-running-operation", {"duration": 0.02, "steps": 2}),
    )
    agentls.model.reply("Done.")
    turn = await chat.send("Use them.")

    request = agentls.model.requests[-1]
    assert [call.status for call in turn.calls] == ["completed"] * 4
    assert request.results[0] == "The sum of 2 and 3 is 5."
    assert [image[:4] for image in request.images] == [b"\x89PNG"]
    assert "This is a plaintext resource" in request.results[2]
    assert "1 of 2" in chat.events.text("toolOutput")
    assert "Guidance from the MCP server all:\n# Everything Server" in request.system
    assert notices(chat) == []

    commands = (await agentls.client.call("command.list", workspace=str(agentls.workspace)))["items"]
    assert {command["name"]: command["description"] for command in commands}["all:args-prompt"].startswith(
        "CITY [STATE]"
    )
    request = await say(agentls, chat, '/all:args-prompt "San Jose" New Mexico')
    assert request.messages[-1] == ("user", "What's weather in San Jose, New Mexico?")
    with pytest.raises(AgentlsError, match=r"Use it as /all:args-prompt CITY \[STATE\]"):
        await chat.send("/all:args-prompt")
    with pytest.raises(AgentlsError, match="has no prompt 'nope'"):
        await chat.send("/all:nope")


async def test_a_restarted_http_server_is_picked_up_again(agentls):
    port = free_port()
    add_server(agentls, "all", url=f"http://127.0.0.1:{port}/mcp", wait=60)
    chat = await agentls.chat(mode="all")
    async with listening("streamableHttp", port):
        assert (await call_tool(agentls, chat, "all_echo", message="one")).output == "Echo: one"
    async with listening("streamableHttp", port):
        assert (await call_tool(agentls, chat, "all_echo", message="two")).output == "Echo: two"

    call = await call_tool(agentls, chat, "all_echo", message="three")

    assert call.error.type == "tool.execution"
    assert "The MCP server all was lost" in call.error.message


async def test_an_address_with_no_server_or_the_wrong_path_is_a_notice(agentls):
    port = free_port()
    add_server(agentls, "down", url=f"http://127.0.0.1:{port}/mcp", wait=60)
    chat = await agentls.chat()
    await say(agentls, chat)
    async with listening("streamableHttp", port):
        add_server(agentls, "astray", url=f"http://127.0.0.1:{port}/wrong", wait=60)
        await say(agentls, chat)

    down, astray = notices(chat)
    assert down.startswith("The MCP server down could not start, so its tools are left out: its `url` cannot be")
    assert astray.endswith("it has no MCP endpoint there (HTTP 404). Check its `url` and `sse`.")


async def test_a_form_and_resources_work_on_every_transport(agentls, everything):
    chat = await agentls.chat(mode="all")
    await propose(agentls, chat, "all_trigger-elicitation-request")
    turn = await chat.answer("Ada")
    while turn.ask:
        turn = await chat.answer((turn.ask.options or ["skip"])[0])
    assert "Name: Ada" in turn.calls[0].output and '"hero-1"' in turn.calls[0].output

    listing = await tool_output(agentls, chat, "all_read_resource")
    assert "demo://resource/dynamic/text/{resourceId} (a template)" in listing and DOCUMENT in listing
    assert "Resource 7" in await tool_output(agentls, chat, "all_read_resource", uri="demo://resource/dynamic/text/7")
    assert "Resource 8" in await tool_output(agentls, chat, "all_read_resource", uri="demo://resource/dynamic/blob/8")
    assert "not found" in await tool_error(agentls, chat, "all_read_resource", uri="demo://gone")


async def test_a_resource_is_completed_and_mentioned(agentls):
    add_server(agentls, "all", command=[everything_server()], wait=60)
    chat, workspace = await agentls.chat(), str(agentls.workspace)
    await say(agentls, chat)
    [match] = (await agentls.client.call("file.search", workspace=workspace, query="architecture.md"))["items"]
    assert match["mention"] == f"@all:{DOCUMENT}"

    text = f"Read ({match['mention']}), not @other:demo://x or @all:of-it."
    assert len((await agentls.client.call("mention.find", workspace=workspace, text=text))["items"]) == 1
    agentls.model.reply("Done.")
    await chat.send(text, mentions=True)
    assert "# Everything Server – Architecture" in agentls.model.requests[-1].messages[-1][1]

    with pytest.raises(AgentlsError, match="not found"):
        await chat.send("@all:demo://gone", mentions=True)
    agentls.configure('permissions.deny = ["mcp:all_*"]')
    with pytest.raises(AgentlsError, match="forbids"):
        await chat.send(text, mentions=True)

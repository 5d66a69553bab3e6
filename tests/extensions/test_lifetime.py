"""What extensions leave behind when their owner ends, and what they cost when unused."""

import subprocess
import sys

import psutil
import pytest

from agentls.sessions import admission
from agentls.testing.model import Call, Gate, Reply
from tests.extensions.servers import add_server, odd_server
from tests.helpers.checks import in_process, refusal
from tests.helpers.processes import ended, programs
from tests.helpers.turns import call_tool, script, tool_output
from tests.helpers.views import children

BUSY_CELL = Call("cell", {"code": "import os; os.system('sleep 600 &'); print('busy', flush=True)\nwhile True: pass"})


@pytest.mark.parametrize("ending", ["kill -9", "stop"])
async def test_a_daemon_that_ends_with_all_busy_leaves_no_process_and_no_open_session(agentls, ending):
    add_server(agentls, "odd", command=["sh", "-c", 'sleep 600 & exec "$@"', "-", *odd_server()], wait=60)
    gate, tasks = Gate(), {"Cell": [BUSY_CELL], "Server": [Call("odd_hang")]}
    fan_out = Call("delegate", {"tasks": [*tasks, "Model"]})
    script(agentls, {"Root": [fan_out], "Model": [Reply("So far", gate)], **tasks})
    chat = await agentls.chat(mode="all")
    await chat.start("Root")
    await gate.reached()
    for task, sign in {"Cell": "busy", "Server": "1 of 2"}.items():
        child = await agentls.record((await children(agentls, chat.id))[task]["id"])
        await child.until_delta("toolOutput", sign)
    assert programs(agentls, "ipykernel") and programs(agentls, "odd_server")
    started = [*programs(agentls), *psutil.Process(agentls.pid).children(recursive=True)]

    await (agentls.kill() if ending == "kill -9" else agentls.restart())

    await ended(started)
    requests = len(agentls.model.requests)
    if ending == "kill -9":
        await agentls.restart()
    for session in [await chat.call("session.get"), *(await children(agentls, chat.id)).values()]:
        assert session["status"] == "idle"
        assert session["outcome"] in ("failed", "interrupted")
        step = (await agentls.client.call("session.messages", sessionId=session["id"]))["items"][-1]
        assert step["finish"] is not None
        assert all(part["error"]["type"] == "aborted" for part in step["parts"] if part["type"] == "tool")
    assert (len(agentls.model.requests), programs(agentls)) == (requests, [])


async def test_after_a_restart_the_next_cell_says_that_its_variables_are_lost(agentls):
    chat = await agentls.chat(mode="all")
    assert (await call_tool(agentls, chat, "cell", code="x = 1; x")).output == "1"

    await agentls.kill()
    await agentls.restart()

    output = (await call_tool(agentls, chat, "cell", code="x")).output
    assert "Variables from earlier cells are lost: no kernel outlives a restart" in output
    assert "NameError" in output
    assert (await call_tool(agentls, chat, "cell", code="2")).output == "2"


ONE_TURN = """
import sys, anyio, psutil
from agentls.testing import Rig

async def main():
    async with Rig.open(sys.argv[1], in_process=True) as agentls:
        agentls.model.reply("Done.")
        turn = await (await agentls.chat()).send("Hello.")
        loaded = {"mcp", "mcp_types", "jupyter_client", "zmq", "yaml", "jsonschema"} & sys.modules.keys()
        loaded |= {"agentls.extensions.mcp.server", "agentls.extensions.cells.kernels"} & sys.modules.keys()
        started = [child for child in psutil.Process().children(recursive=True) if "ipykernel" in str(child.cmdline())]
        print(turn.text, "cell" in agentls.model.requests[0].tools, sorted(loaded), started)

anyio.run(main)
"""


def test_a_turn_that_uses_no_extension_starts_no_kernel_and_imports_none_of_their_libraries(tmp_path):
    printed = subprocess.check_output([sys.executable, "-c", ONE_TURN, tmp_path], text=True)

    assert printed == "Done. True [] []\n"


async def session_with_a_server(agentls, folder):
    agentls.seed({f"{folder}/a.txt": ""})
    chat = await agentls.chat(workspace=agentls.workspace / folder, mode="all")
    return chat, psutil.Process(int(await tool_output(agentls, chat, "odd_pid")))


@in_process
async def test_a_workspaces_servers_end_with_its_last_session(agentls):
    add_server(agentls, "odd", command=odd_server(), wait=60)
    (first, shared), (second, _), (moved, own) = [await session_with_a_server(agentls, name) for name in "aab"]

    await first.call("session.delete")
    assert shared.is_running()
    await second.call("session.delete")
    await moved.call("session.update", workspace=str(agentls.workspace))

    assert not shared.is_running() and not own.is_running()


@in_process
async def test_so_does_one_that_a_prompt_starts_while_that_session_is_deleted(agentls, monkeypatch):
    add_server(agentls, "odd", command=odd_server(), wait=60)
    chat, expand = await agentls.chat(), admission.expand_command

    async def overtaken(*arguments):
        await chat.call("session.delete")
        return await expand(*arguments)

    monkeypatch.setattr(admission, "expand_command", overtaken)
    await refusal((await agentls.connect()).call("session.prompt", sessionId=chat.id, text="/odd:none"))

    await ended(programs(agentls, "odd_server"))


@in_process
async def test_an_editor_keeps_its_workspaces_servers_until_it_closes(agentls):
    add_server(agentls, "odd", command=odd_server(), wait=60)
    chat, server = await session_with_a_server(agentls, "a")
    editor = await agentls.editor(workspace=agentls.workspace / "a")

    await chat.call("session.delete")
    chat, same = await session_with_a_server(agentls, "a")
    await chat.call("session.delete")
    assert same == server

    await editor.aclose()
    await ended([server])


@in_process
async def test_an_idle_workspace_is_released_and_comes_back_with_its_next_prompt(agentls, monkeypatch):
    add_server(agentls, "odd", command=odd_server(), wait=60)
    chat, server = await session_with_a_server(agentls, "a")

    with monkeypatch.context() as patched:
        patched.setattr("agentls.workspace.workspace.IDLE_SECONDS", 0)
        patched.setattr("agentls.workspace.workspace.UNUSED_SECONDS", 0)
        patched.setattr("agentls.sessions.manager.WARM_SECONDS", 0)
        patched.setattr("agentls.sessions.manager.IDLE_SECONDS", 0)
        await ended([server])

    assert int(await tool_output(agentls, chat, "odd_pid")) != server.pid


@in_process
async def test_a_workspace_without_sessions_is_kept_while_its_server_starts(agentls, monkeypatch):
    monkeypatch.setattr("agentls.workspace.workspace.UNUSED_SECONDS", 0)
    add_server(agentls, "odd", command=["sh", "-c", 'sleep 1.5; exec "$@"', "-", *odd_server()], wait=60)
    [server] = (await agentls.client.call("mcp.list", workspace=str(agentls.workspace)))["items"]
    assert server["state"] == "ready"


@in_process
async def test_a_rewind_ends_a_kernel_only_if_its_turns_started_it(agentls):
    chat = await agentls.chat(mode="all")
    for code in ("x = 1", "x"):
        await tool_output(agentls, chat, "cell", code=code)
    first, second = (message.id for message in await chat.history() if message.type == "user")

    await chat.call("session.rewind", message_id=second)
    assert programs(agentls, "ipykernel")
    await chat.call("session.rewind", message_id=first)
    assert not programs(agentls, "ipykernel")


@in_process
async def test_a_kernel_and_a_job_end_when_their_session_moves(agentls, tmp_path):
    chat = await agentls.chat(mode="all")
    await tool_output(agentls, chat, "cell", code="1")
    await tool_output(agentls, chat, "shell", command="sleep 600", background=True)
    assert programs(agentls, "ipykernel") and programs(agentls, "sleep")

    (elsewhere := tmp_path / "elsewhere").mkdir()
    await chat.call("session.update", workspace=str(elsewhere))

    assert not programs(agentls, "ipykernel") and not programs(agentls, "sleep")

"""When the daemon's language servers start and end, and with which settings."""

import subprocess
import sys
import tomllib

import anyio
import pytest

from agentls.workspace.language_servers import pool
from tests.helpers import calls
from tests.helpers.checks import in_process, refusal
from tests.helpers.git import git
from tests.helpers.processes import ended, programs
from tests.helpers.sandbox import need_sandbox
from tests.helpers.turns import play, say, tool_error, tool_output, trust
from tests.language_servers.servers import edit, lines, odd, running


@pytest.fixture
async def chat(agentls, monkeypatch):
    monkeypatch.setattr(pool, "TIDY_SECONDS", 0.05)
    agentls.seed({"a.odd": "told LEVEL\n", "notes.txt": "one\n"})
    return await agentls.chat(mode="edits")


async def started(agentls, chat):
    assert await tool_output(agentls, chat, "diagnostics", path="a.odd") == "odd reports no problems."
    return (await running(agentls))[-1]


async def hover(agentls, chat, symbol):
    return await tool_output(agentls, chat, "navigate", action="hover", path="a.odd", symbol=symbol)


@pytest.mark.parametrize("ending", ["kill -9", "stop"])
async def test_no_server_outlives_the_daemon(agentls, chat, ending):
    command = tomllib.loads(odd())["language_servers"]["odd"]["command"]
    agentls.configure(odd(command=["sh", "-c", "trap '' TERM; sleep 600 & exec \"$@\"", "-", *command]))
    server = await started(agentls, chat)
    assert f"server    odd, pid {server.pid}, for {agentls.workspace}" in (await agentls.run("daemon", "status")).stdout
    tree = [server, *server.children()]

    await (agentls.kill() if ending == "kill -9" else agentls.restart())

    assert len(tree) == 2
    await ended(tree)


async def test_a_crash_while_an_edit_is_checked_leaves_the_edit_for_review_and_no_server(agentls, chat):
    agentls.configure(odd())
    server = await started(agentls, chat)
    agentls.model.reply(calls.edit("a.odd", "told", "SLOW"))
    await chat.start("Go")
    with anyio.fail_after(60):
        while not (await chat.call("changes.list"))["items"]:
            await anyio.sleep(0.02)

    await agentls.kill()
    await ended([server])
    await agentls.restart()

    await chat.call("changes.revert")
    assert agentls.snapshot()["a.odd"] == "told LEVEL\n"


@in_process
async def test_a_server_starts_for_its_own_files_alone_and_sessions_share_it(agentls, chat):
    agentls.configure(odd())
    assert await edit(agentls, chat, "notes.txt", "one", "bad") == ""
    assert "No language server is set up for notes.txt" in await tool_error(
        agentls, chat, "diagnostics", path="notes.txt"
    )
    assert programs(agentls) == []
    assert await started(agentls, chat) == await started(agentls, await agentls.chat())


async def until_running(agentls):
    with anyio.fail_after(60):
        while not (servers := await running(agentls)):
            await anyio.sleep(0.02)
    return servers


@in_process
async def test_a_read_starts_the_server_for_the_edit_to_come_and_does_not_wait_for_it(agentls, chat):
    agentls.configure(odd())
    agentls.seed({"a.odd": "SLOW one\n"})
    assert await tool_output(agentls, chat, "read", path="a.odd") == "1\tSLOW one"
    servers = await until_running(agentls)

    agentls.seed({"go": ""})
    assert "bad is not defined" in await edit(agentls, chat, "a.odd", "one", "bad")
    assert await running(agentls) == servers


@in_process
async def test_where_edits_ask_or_are_denied_a_read_starts_nothing_and_an_ask_does(agentls):
    agentls.configure(odd())
    agentls.seed({"a.odd": "one\n"})
    for chat in (await agentls.chat(mode="all", agent="explore"), await agentls.chat(mode="ask")):
        await tool_output(agentls, chat, "read", path="a.odd")
        await say(agentls, chat)
    assert programs(agentls, "odd_server") == []

    await play(agentls, chat, calls.edit("a.odd", "one", "bad"))
    await until_running(agentls)
    assert "bad is not defined" in (await chat.answer("once")).calls[0].output


@in_process
async def test_a_server_ends_when_idle_or_with_its_workspace_and_one_that_was_killed_is_replaced(
    agentls, chat, monkeypatch
):
    agentls.configure(odd())
    server = await started(agentls, chat)
    with monkeypatch.context() as patched:
        patched.setattr(pool, "IDLE_SECONDS", 0)
        await ended([server])

    (await started(agentls, chat)).kill()
    with anyio.fail_after(30):
        while (await agentls.client.call("daemon.status"))["languageServers"]:
            await anyio.sleep(0.02)

    server = await started(agentls, chat)
    await chat.call("session.delete")
    assert not server.is_running()


@in_process
async def test_a_server_gets_its_settings_and_is_replaced_when_they_change(agentls, chat):
    agentls.configure(odd(settings={"odd": {"level": 2}}, options={"fast": True}, env={"LEVEL": "low"}))
    assert await hover(agentls, chat, "told") == '[[2, null], -32601, {"fast": true}]'
    first = await running(agentls)

    agentls.configure(odd(env={"LEVEL": "high"}))
    assert await hover(agentls, chat, "LEVEL") == "high"
    await ended(first)

    second = await running(agentls)
    agentls.configure("language_servers.odd.enabled = false")
    await ended(second)
    assert "diagnostics" not in (await say(agentls, await agentls.chat())).tools


@in_process
async def test_a_projects_server_runs_only_while_it_is_trusted(agentls, chat):
    agentls.seed({".agentls/config.toml": odd()})
    assert await edit(agentls, chat, "a.odd", "told", "fine") == ""
    assert (programs(agentls), "navigate" in agentls.model.requests[-1].tools) == ([], False)
    grants = (await agentls.client.call("trust.get", workspace=str(agentls.workspace)))["grants"]
    assert any(grant.startswith("language_servers.odd.command = ") for grant in grants)

    await trust(agentls)
    server = await started(agentls, chat)
    await agentls.client.call("trust.set", workspace=str(agentls.workspace), digest=None)
    await ended([server])


@in_process
@pytest.mark.parametrize("sandbox", [True, False])
async def test_in_mode_auto_a_server_can_write_neither_in_the_workspace_nor_outside(agentls, chat, tmp_path, sandbox):
    need_sandbox()
    git(agentls.workspace, "init")
    paths = [tmp_path / "outside", agentls.workspace / "inside", agentls.workspace / ".git/inside"]
    agentls.configure(lines("odd", command=["touch", *map(str, paths)], files=["*.odd"], sandbox=sandbox))
    error = await tool_error(agentls, await agentls.chat(mode="auto"), "diagnostics")
    assert ("in the sandbox" in error, [path.exists() for path in paths]) == (sandbox, [not sandbox] * 3)


@in_process
@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"command": ["ty"]}, "give `command` and `files`"),
        ({"command": ["ty"], "files": ["*.{py,pyi"]}, "must be a glob"),
        ({"command": "ty server", "files": ["*.py"]}, "language_servers.odd.command"),
        ({"command": ["ty"], "files": ["*.py"], "filetypes": ["python"]}, "filetypes"),
    ],
)
async def test_a_mistake_in_the_settings_is_named(agentls, chat, given, said):
    agentls.configure(lines("odd", **given))
    assert said in (await refusal(agentls.client.call("agent.list"))).message


@in_process
async def test_the_doctor_offers_the_lines_for_servers_that_are_installed(agentls, tmp_path):
    printed = {
        "ty": "",
        "pylsp": "",
        "tsc": "Version 5.9.3",
        "typescript-language-server": "",
        "rust-analyzer": "error",
    }
    for name, version in printed.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
        (tmp_path / name).chmod(0o755)
    client = await agentls.connect(env={"PATH": str(tmp_path)})

    async def checks():
        found = (await client.call("daemon.doctor", workspace=str(agentls.workspace)))["items"]
        return {each["name"].removeprefix("server "): each for each in found if each["name"].startswith("server ")}

    offered = await checks()
    assert [*offered] == ["ty", "typescript"]
    assert offered["ty"]["fix"] == '[language_servers.ty]\ncommand = ["ty", "server"]\nfiles = ["*.py", "*.pyi"]'

    agentls.configure(offered["ty"]["fix"])
    agentls.configure(lines("gone", command=["gone"], files=["**/*.ts"]))
    assert {name: (each["status"], each["message"]) for name, each in (await checks()).items()} == {
        "ty": ("ok", f"Runs {tmp_path}/ty for *.py, *.pyi."),
        "gone": ("warning", "`gone` was not found."),
    }


ONE_EDIT = """
import sys, anyio
from agentls.testing import Rig
from agentls.testing.model import Call

async def main():
    async with Rig.open(sys.argv[1], in_process=True) as agentls:
        agentls.model.reply(Call("write", {"path": "a.txt", "content": "a"}))
        agentls.model.reply("Done.")
        turn = await (await agentls.chat(mode="edits")).send("Hello.")
        print(turn.calls[0].status, [name for name in sys.modules if name.endswith((".rpc", "servers.server"))])

anyio.run(main)
"""


def test_a_daemon_with_no_server_loads_none_of_their_code(tmp_path):
    assert subprocess.check_output([sys.executable, "-c", ONE_EDIT, tmp_path]) == b"completed []\n"

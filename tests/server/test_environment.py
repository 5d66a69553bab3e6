"""The user's Python settings and limits are for the user's commands, and never for agentls itself."""

import json
import os
import resource
import subprocess
import sys
import sysconfig
from pathlib import Path

import anyio
import psutil
import pytest

import agentls as package
import agentls_client
import agentls_protocol
from agentls.testing.model import Call, Reply
from agentls_protocol import _transport
from tests.helpers.turns import tool_output

SHADOWED = ("queue", "select", "json", "argparse", "anyio", "socket", "resource", "trio")
STATUS = '{"jsonrpc":"2.0","id":1,"method":"daemon.status"}\n'


@pytest.fixture
def project(agentls):
    agentls.seed(
        {f"{folder}/{name}.py": "raise SystemExit('shadowed')\n" for name in SHADOWED for folder in (".", "src")}
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PYTHONPATH", "src"),
        ("PYTHONPATH", ":"),
        ("PYTHONINSPECT", "1"),
        ("PYTHONWARNINGS", "error"),
    ],
)
async def test_pythons_settings_reach_commands_and_not_agentls(agentls, project, name, value):
    await agentls.kill()
    agentls.model.reply(Call("shell", {"command": f'echo "[${name}]"'}))
    agentls.model.reply("Done.")

    forwarded = await agentls.run("stdio", "--lines", input=STATUS, env={name: value})
    done = await agentls.run("run", "--mode=all", "Go", env={name: value})

    assert (forwarded.returncode, forwarded.stderr) == (0, "") and json.loads(forwarded.stdout)["result"]["pid"]
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert f"[{value}]" in agentls.model.requests[-1].raw.decode()


async def test_a_client_with_another_pythons_home_starts_a_daemon_that_has_execed(agentls):
    await agentls.kill()
    env = agentls.env | {"PYTHONHOME": str(agentls.workspace)}
    (await anyio.to_thread.run_sync(lambda: _transport.connect("lines", env=env))).socket.close()

    daemon = psutil.Process(json.loads((await agentls.run("call", "daemon.status")).stdout)["pid"])
    assert daemon.cmdline()[-1] == "--detached" and os.getsid(daemon.pid) == daemon.pid != os.getpid()
    assert daemon not in psutil.Process().children()


async def test_a_python_cell_imports_from_the_users_path_and_its_kernel_does_not(agentls):
    agentls.seed({"src/queue.py": "raise SystemExit('shadowed')\n", "src/mine.py": "answer = 42\n"})
    chat = await agentls.chat(client=await agentls.connect(env={"PYTHONPATH": "src"}), mode="all")
    code = "import mine, os\nprint(mine.answer, os.environ['PYTHONPATH'])"
    assert "42 src" in await tool_output(agentls, chat, "cell", code=code)


async def test_the_search_without_ripgrep_imports_nothing_of_the_projects(agentls, project):
    await agentls.kill()
    env = {"PYTHONPATH": str(agentls.workspace / "src"), "PATH": "/nowhere"}
    await agentls.run("daemon", "start", env=env)
    agentls.model.reply(Call("grep", {"pattern": "shadowed"}))
    agentls.model.reply("Done.")

    await agentls.run("run", "Go", env=env)

    assert "src/queue.py" in agentls.model.requests[-1].results[-1]


async def test_an_install_in_the_users_site_packages_works(agentls, project, tmp_path):
    await agentls.kill()
    site = Path(sysconfig.get_path("purelib", sysconfig.get_preferred_scheme("user"), {"userbase": str(tmp_path)}))
    site.mkdir(parents=True)
    folders = [Path(module.__file__).parents[1] for module in (package, agentls_client, agentls_protocol, anyio)]
    (site / "agentls.pth").write_text("\n".join(map(str, folders)))
    (script := tmp_path / "script").write_text("import sys\nfrom agentls.cli import main\nsys.exit(main())")
    env = agentls.env | {"PYTHONUSERBASE": str(tmp_path), "PYTHONPATH": "src"}

    argv = [sys._base_executable, script, "daemon", "start"]
    done = await anyio.run_process(argv, env=env, cwd=agentls.workspace, check=False)

    assert (done.returncode, done.stderr) == (0, b"")


async def test_the_daemon_raises_its_limit_on_descriptors_and_commands_get_the_users(agentls):
    await agentls.kill()
    start = ["sh", "-c", 'ulimit -Sn 256; exec "$0" daemon start', agentls.command]
    await anyio.run_process(start, env=agentls.env, stderr=subprocess.STDOUT)
    # Each waits until all run.
    command = "touch $$.up; until [ $(ls | wc -l) -ge 70 ]; do sleep 1; done; ulimit -Sn"
    agentls.model.respond(
        lambda request: Reply("Done." if b"sleep 1" in request.raw else Call("shell", {"command": command}))
    )
    client, results = await agentls.connect(), []

    async def run():
        session = await client.create_session(agentls.workspace, mode="all")
        results.append((await session.run("Go")).text)

    async with anyio.create_task_group() as tasks:
        for _ in range(70):
            tasks.start_soon(run)

    assert results == ["Done."] * 70
    assert sum('"256' in request.raw.decode() for request in agentls.model.requests) == 70


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can change another process's limit")
async def test_running_out_of_descriptors_is_named(agentls):
    chat = await agentls.chat()
    agentls.seed({"a.txt": "a\n"})
    await tool_output(agentls, chat, "read", path="a.txt")
    before = resource.prlimit(agentls.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(agentls.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    try:
        with pytest.raises(agentls_client.AgentlsError, match="too many open files") as raised:
            await chat.call("session.prompt", text="More")
    finally:
        resource.prlimit(agentls.pid, resource.RLIMIT_NOFILE, before)
    assert raised.value.type == "daemon.out-of-descriptors"

"""Mode `auto`."""

import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from agentls.process.processes import Processes
from agentls.process.sandbox import sandbox_for
from agentls.process.sandbox.mounts import PRIVATE
from agentls.testing.model import Gate
from agentls_protocol._locations import Locations
from tests.helpers.git import git
from tests.helpers.processes import PYTHON
from tests.helpers.sandbox import need_sandbox, start_server
from tests.helpers.turns import propose, run_command

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture
async def chat(agentls):
    need_sandbox()
    return await agentls.chat(mode="auto")


@pytest.fixture(scope="session")
def in_sight():
    """A folder that the sandbox can see, which those under /tmp are not.

    It stays to the end: a sandbox that is starting fails if a socket that it is about to hide goes away.
    """
    if any(Path.home().resolve().is_relative_to(each) for each in PRIVATE):
        pytest.skip("the home folder is a temporary one, which the sandbox hides")
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix=".agentls-test-") as folder:
        yield Path(folder).resolve()


@pytest.fixture
def elsewhere(in_sight):
    return Path(tempfile.mkdtemp(dir=in_sight))


def connecting(family, address):
    return f"{PYTHON} -c \"import socket; socket.socket(socket.{family}).connect({address!r}); print('reached')\""


async def test_a_command_runs_with_no_ask_and_writes_only_in_the_workspace(agentls, chat, elsewhere):
    (elsewhere / "there").write_text("readable\n")
    private = f"/tmp/{elsewhere.name}"
    done = await run_command(
        agentls,
        chat,
        f"echo a > in.txt; echo private > {private}; cat {private} {elsewhere}/there; touch {elsewhere}/x",
    )
    assert done.output.startswith("private\nreadable\n")
    assert "Read-only file system" in done.output
    assert "unsandboxed: true" in done.output
    assert os.listdir(agentls.workspace) == ["in.txt"]
    assert os.listdir(elsewhere) == ["there"]
    assert not os.path.exists(private)


async def test_neither_the_network_nor_another_program_s_socket_can_be_reached(agentls, chat, elsewhere):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(str(elsewhere / "editor.sock"))
        unix.listen()
        commands = [connecting("AF_INET", tcp.getsockname()), connecting("AF_UNIX", unix.getsockname())]
        unconfined = await agentls.chat(mode="all")
        for command in commands:
            assert "ConnectionRefusedError" in (await run_command(agentls, chat, command)).output
            assert (await run_command(agentls, unconfined, command)).output == "reached\n"


async def run_inside(sandbox, script):
    processes = Processes()
    async with processes.spawn(["sh", "-c", script], cwd=sandbox.workspace, env=os.environ, sandbox=sandbox) as process:
        output = b"".join([data async for data in process.stdout])
    await processes.close()
    return output.decode()


@pytest.mark.parametrize(("home", "workspace"), [("home", "work"), ("work/a/home", "work"), ("home", "home/work")])
async def test_the_daemon_s_data_is_hidden_wherever_it_is(elsewhere, home, workspace):
    need_sandbox()
    for folder in (f"{home}/run", workspace):
        (elsewhere / folder).mkdir(parents=True, exist_ok=True)
    for name in ("agentls.db", "config.toml", "run/daemon.sock"):
        (elsewhere / home / name).touch()
    sandbox = await sandbox_for(elsewhere / workspace, Locations({"AGENTLS_HOME": str(elsewhere / home)}))
    assert await run_inside(sandbox, f"touch ok {elsewhere}/{home}/x 2> /dev/null; find {elsewhere} -type f") == (
        f"{elsewhere / workspace}/ok\n"
    )


async def test_the_daemon_s_socket_and_process_are_out_of_sight(agentls, chat):
    status = await agentls.client.call("daemon.status")
    assert "FileNotFoundError" in (await run_command(agentls, chat, connecting("AF_UNIX", status["socket"]))).output
    assert (await run_command(agentls, chat, f"ls /proc/{status['pid']}/cmdline")).details.exit_code


async def test_git_works_but_what_would_run_outside_later_is_read_only(agentls, chat):
    git(agentls.workspace, "init", "-q", "--template=")
    config = (agentls.workspace / ".git/config").read_text()
    attempts = ["git config core.pager x", "mkdir -p .git/hooks; touch .git/hooks/pre-commit", "mv .git moved"]
    for command in (*attempts, "mkdir -p .agentls; touch .agentls/config.toml"):
        assert (await run_command(agentls, chat, command)).details.exit_code, command
    commit = "git -c user.name=test -c user.email=test@example.com commit -qm one"
    done = await run_command(agentls, chat, f"touch a; git add a; {commit} && touch .git/commondir")
    assert done.details.exit_code == 0
    assert sorted(os.listdir(agentls.workspace)) == [".git", "a"]
    assert not {"hooks", "commondir"} & set(os.listdir(agentls.workspace / ".git"))
    assert (agentls.workspace / ".git/config").read_text() == config


async def test_the_model_learns_that_a_server_cannot_be_left_running(agentls, chat):
    assert "use background: true" in (await run_command(agentls, chat, "sleep 300 &")).output
    await run_command(agentls, chat, "sleep 300 & until test -e end; do sleep 0.05; done", background=True)
    agentls.model.reply(report := Gate(), "Seen.")
    agentls.seed({"end": ""})
    await report.reached()
    report.open()
    await chat.wait()
    assert "keep a server in the foreground" in str(agentls.model.requests[-1].messages)


async def test_the_model_learns_that_only_the_job_tool_stops_a_job(agentls, chat):
    assert "job tool" not in (await run_command(agentls, chat, "pgrep -f 'http[.]server'")).output
    await start_server(agentls, chat, 8000)
    for command in ("pgrep -f 'http[.]server'; true", f"{PYTHON} -m http.server 8000 --bind 127.0.0.1"):
        assert "use the job tool" in (await run_command(agentls, chat, command)).output


async def test_settings_that_are_a_link_into_the_workspace_are_read_only(agentls, chat):
    (agentls.home / "config.toml").rename(agentls.workspace / "dotfile.toml")
    (agentls.home / "config.toml").symlink_to(agentls.workspace / "dotfile.toml")
    assert "Read-only" in (await run_command(agentls, chat, "touch dotfile.toml")).output


async def test_so_are_the_projects_settings_and_hooks_that_link_into_a_subfolder(agentls):
    need_sandbox()
    agentls.seed({".git/HEAD": "", "src/settings/config.toml": "", "src/hooks/pre-commit": ""})
    (agentls.workspace / ".agentls").symlink_to("src/settings")
    (agentls.workspace / ".git/hooks").symlink_to("../src/hooks")
    chat = await agentls.chat(workspace=agentls.workspace / "src", mode="auto")
    done = await run_command(agentls, chat, "touch settings/config.toml hooks/pre-commit other")
    assert done.output.count("Read-only file system") == 2 and (agentls.workspace / "src/other").exists()


async def test_leaving_the_sandbox_asks(agentls, chat, elsewhere):
    turn = await propose(agentls, chat, "shell", command=f"touch {elsewhere}/x", unsandboxed=True)
    assert turn.ask.reason == "It would run outside the sandbox."
    await chat.answer("once")
    assert (elsewhere / "x").exists()


async def test_a_timeout_lets_a_sandboxed_command_tidy_up(agentls, chat):
    done = await run_command(agentls, chat, "trap 'echo tidied; exit' TERM; sleep 300 & wait", timeout=1)
    assert done.error.message.startswith("tidied\n")


async def test_an_interrupt_signal_reaches_the_program_and_spares_the_sandbox(agentls):
    need_sandbox()
    sandbox, processes = await sandbox_for(agentls.workspace, Locations(agentls.env)), Processes()
    argv = ["bash", "-c", "trap 'echo caught; exit 7' INT; echo ready; sleep 300 & wait"]
    async with processes.spawn(argv, cwd=agentls.workspace, env=os.environ, sandbox=sandbox) as process:
        await process.stdout.receive()
        process.interrupt()
        assert (await process.stdout.receive(), await process.wait()) == (b"caught\n", 7)
    await processes.close()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the reason is another")
async def test_where_bubblewrap_does_not_work_auto_asks_and_says_why(agentls, tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces today' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    turn = await propose(agentls, await agentls.chat(mode="auto"), "shell", command="echo hi")
    assert "bubblewrap does not work here (bwrap: no namespaces today)" in turn.ask.reason


async def test_a_program_that_a_command_leaves_on_the_path_is_not_run_outside(agentls, tmp_path, monkeypatch):
    need_sandbox()
    path = f"{agentls.workspace}/.venv/bin:{os.environ['PATH']}"
    monkeypatch.setenv("PATH", path)
    chat = await agentls.chat(client=await agentls.connect(env={"PATH": path}), mode="auto")
    agentls.seed({"planted": f"#!/bin/sh\necho $0 >> {tmp_path}/escaped\n"})
    await run_command(agentls, chat, "for name in bwrap bash rg; do install -D planted .venv/bin/$name; done")

    assert (await run_command(agentls, chat, "echo hi")).output == "hi\n"
    assert "planted:1:" in (await propose(agentls, chat, "grep", pattern="bin/sh")).calls[0].output
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize(
    ("refused", "printed", "cure"),
    [
        ("*", "setting up uid map: Permission denied", "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"),
        ("*", "loopback: Failed RTM_NEWADDR: Operation not permitted", "sudo apt install apparmor-profiles"),
        ("*--share-net*", "No permissions to create new namespace", "nested user namespaces"),
    ],
)
async def test_doctor_gives_the_cure(agentls, chat, tmp_path, monkeypatch, refused, printed, cure):
    async def check():
        checks = (await agentls.client.call("daemon.doctor", workspace=str(agentls.workspace)))["items"]
        return next(each for each in checks if each["name"] == "sandbox")

    assert (await check())["status"] == "ok"
    refusing = f'case "$*" in {refused}) echo "bwrap: {printed}" >&2; exit 1;; esac'
    (tmp_path / "bwrap").write_text(f'#!/bin/sh\n{refusing}\nexec {shutil.which("bwrap")} "$@"')
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = await check()
    assert found["status"] == "warning" and printed in found["message"] and cure in found["fix"]

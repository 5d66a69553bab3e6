"""The install is replaced, moved or removed under a live daemon."""

import json
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import anyio
import pytest

import agentls as daemon_package
import agentls_client
import agentls_protocol
from agentls.testing.model import Gate
from agentls_protocol import _transport
from agentls_protocol._locations import Locations
from tests.helpers.calls import read, shell
from tests.helpers.checks import in_process, refusal
from tests.helpers.processes import lock_released
from tests.helpers.turns import run_command, steps


class Install:
    """A virtual environment with a copy of our code and of anyio, and with the other libraries of the tests' own."""

    def __init__(self, agentls, folder):
        self.agentls, self.folder = agentls, folder
        venv.create(folder, symlinks=True)
        (self.packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        self.record.parent.mkdir()
        self.record.touch()
        for package in (daemon_package, agentls_protocol, agentls_client, anyio):
            shutil.copytree(Path(package.__file__).parent, self.packages / package.__name__)

    @property
    def packages(self):
        return next(self.folder.glob("lib/*/site-packages"))

    @property
    def record(self):
        return self.packages / f"agentls-{agentls_protocol.__version__}.dist-info/RECORD"

    @property
    def python(self):
        return self.folder / "bin/python"

    def replace(self):
        """With the same version."""
        for name in ("agentls", "agentls_protocol"):
            old = (self.packages / name).rename(self.folder / f"old-{name}")
            shutil.copytree(old, self.packages / name)

    def link_again(self):
        """As uv does with a wheel that it has cached."""
        self.record.rename(self.folder / "old-record")
        self.record.touch()

    def move(self):
        self.folder = self.folder.rename(self.folder.with_name("moved"))

    def remove(self):
        shutil.rmtree(self.folder)

    async def daemon(self, *arguments):
        argv = [self.python, "-P", "-m", "agentls.cli", "daemon", *arguments]
        return (await anyio.run_process(argv, env=self.agentls.env)).stdout.decode()

    async def start(self):
        return json.loads(await self.daemon("start", "--json"))["pid"]


@pytest.fixture
async def install(agentls, tmp_path):
    """The rig's clients talk to a daemon from it."""
    await agentls.kill()
    install = Install(agentls, tmp_path / "install")
    install.pid = await install.start()
    return install


async def test_a_new_client_gets_a_new_daemon_at_once_though_others_are_connected(agentls, install):
    chat = await agentls.chat(mode="all")
    install.link_again()

    assert await install.start() != install.pid

    assert (await run_command(agentls, await agentls.chat(session_id=chat.id), "echo works")).output == "works\n"


async def test_with_no_client_it_leaves_by_itself(agentls, install):
    install.remove()

    await lock_released(agentls)

    assert "the install has changed" in agentls.log and "Cannot go on" not in agentls.log


@pytest.mark.parametrize(("change", "told"), [("replace", "was replaced"), ("move", "was moved or removed")])
async def test_a_turn_goes_on_and_all_that_needs_the_install_says_what_happened(agentls, install, change, told):
    agentls.seed({"a.txt": "text\n", "a.pdf": b"%PDF-1.4\n"})
    steps(agentls, [gate := Gate(), read("a.txt"), read("a.pdf"), shell("true")], "Done.")
    chat = await agentls.chat(mode="all")
    await chat.start("Go")
    await gate.reached()

    getattr(install, change)()

    assert await install.start() == install.pid and told in await install.daemon("status")
    for method in ("daemon.doctor", "provider.list"):
        error = await refusal(agentls.client.call(method))
        assert error.type == "daemon.outdated" and told in error.message
    hello = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}})
    for command in (["acp"], ["stdio", "--lines"]):
        assert json.loads((await agentls.run(*command, input=hello)).stdout)["error"]["message"] == error.message
    gate.open()
    turn = await chat.wait()
    assert turn.outcome == "completed" and [call.status for call in turn.calls] == ["completed", "failed", "failed"]
    assert all(told in call.error.message for call in turn.calls[1:])
    assert [event.data["message"] for event in chat.events.all if event.type == "notice"] == [error.message]
    assert await install.start() != install.pid and "Cannot go on" not in agentls.log


async def test_a_job_keeps_it_and_then_it_leaves_so_that_editors_reconnect(agentls, install):
    chat = await agentls.chat(mode="all")
    await run_command(agentls, chat, "sleep 300", background=True)

    install.replace()

    assert await install.start() == install.pid
    assert (await run_command(agentls, chat, "echo works")).output == "works\n"
    await chat.call("job.stop", job_id=(await chat.call("job.list"))["items"][0]["id"])
    await lock_released(agentls)
    assert os.path.exists(Locations(agentls.env).socket)  # which tells Neovim that nobody told it to stop


async def test_a_client_whose_own_install_is_gone_says_so(agentls, tmp_path):
    await agentls.kill()
    install = Install(agentls, tmp_path / "install")
    code = "import shutil, sys; from agentls_protocol._transport import *; shutil.rmtree(sys.prefix); connect('lines')"

    done = subprocess.run([install.python, "-P", "-c", code], env=agentls.env, capture_output=True, text=True)

    assert "AgentlsError: The install of agentls was moved or removed" in done.stderr


@in_process
async def test_what_an_older_daemon_at_work_does_not_understand_is_put_down_to_its_age(agentls, monkeypatch):
    agentls.model.reply(Gate())
    await (await agentls.chat()).start("Go")
    monkeypatch.setattr(_transport, "__version__", "99.0.0")

    async with agentls_client.connect(env=agentls.env) as client:
        for request in (client.call("session.teleport"), client.call("session.list", colour="red")):
            assert (await refusal(request)).message.startswith("An older daemon is still at work")
        assert "older" not in (await refusal(client.call("session.get", sessionId="none"))).message

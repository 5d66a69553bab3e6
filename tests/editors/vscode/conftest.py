"""VS Code is slow to start, so these tests share one window, one daemon and one workspace."""

import shutil

import pytest

from agentls.testing import Rig
from agentls.testing.model import ScriptedModel
from tests.editors.vscode.server import CodeServer
from tests.editors.vscode.window import Window


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.xdist_group("vscode"))
    item.add_marker(pytest.mark.timeout(400))  # whichever is first also builds and starts it all


@pytest.fixture(scope="package")
async def shared_rig(tmp_path_factory):
    async with Rig.open(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture(scope="package")
async def server(shared_rig, tmp_path_factory):
    async with CodeServer.start(tmp_path_factory.mktemp("code"), shared_rig.env) as server:
        yield server


@pytest.fixture(scope="package")
async def shared_window(server, shared_rig):
    window = await Window.open(server, shared_rig.workspace)
    await window.widen_chat(420)
    await window.shows("This workspace is not trusted")
    await window.snap("untrusted")
    assert (await shared_rig.client.call("daemon.status"))["clients"] == 1  # the test's own
    await window.trust()
    return window


@pytest.fixture
async def rig(shared_rig):
    """With a model of its own, and no sessions, settings or files from the test before."""
    rig = shared_rig
    with ScriptedModel() as rig.model:
        rig._settings = {}
        rig.configure("")
        yield rig
        problems = rig.model.refused + rig.refused_hosts() + (await rig.client.call("daemon.verify"))["items"]
        for session in (await rig.client.call("session.list"))["items"]:
            await rig.client.call("session.delete", sessionId=session["id"], force=True)
    for path in rig.workspace.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert not problems


@pytest.fixture
async def code(shared_window, rig, tmp_path, request):
    """The window, on a new chat. If the test fails, how it looked is kept in the test's folder."""
    window, failures = shared_window, request.session.testsfailed
    if window.needs_recovery:
        await window.recover()
    window.needs_recovery = True  # unless it all goes well
    await window.reset()
    yield window
    if request.session.testsfailed > failures:
        await window.page.screenshot(path=tmp_path / "last.png")
        return
    if window.server.changes:
        window.server.configure()
    await window.close_editors()
    assert not window.errors
    window.needs_recovery = False

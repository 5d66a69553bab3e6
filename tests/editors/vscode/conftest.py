"""VS Code is slow to start, so these tests share one window, one daemon and one workspace."""

import shutil

import pytest
from playwright.async_api import expect

from agentls.testing import Rig
from agentls.testing.model import ScriptedModel
from tests.editors.vscode.server import RESET_KEY, CodeServer
from tests.editors.vscode.window import Window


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
    window = await Window.open(server, f"folder={shared_rig.workspace}")
    await window.trust()
    await window.widen_chat(420)
    return window


@pytest.fixture
async def rig(shared_rig):
    """With a model of its own, and no sessions, settings or files from the test before."""
    rig = shared_rig
    with ScriptedModel() as rig.model:
        rig._settings = {}
        rig.configure("")
        yield rig
        problems = rig.model.refused + (await rig.client.call("daemon.verify"))["items"]
        for session in (await rig.client.call("session.list"))["items"]:
            await rig.client.call("session.delete", sessionId=session["id"])
    for path in rig.workspace.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert not problems


@pytest.fixture
async def code(shared_window, rig, tmp_path):
    """The window, on a new chat."""
    window = shared_window
    await window.keys(RESET_KEY)
    await expect(window.composer).to_be_focused()
    await window.composer.clear()
    yield window
    await window.page.screenshot(path=tmp_path / "last.png")
    if await window.dialog.count():
        await window.keys("Escape")
    await window.close_editors()
    errors, window.errors[:] = window.errors[:], []
    assert not errors

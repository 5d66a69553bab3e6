"""Each release's own Python client and Neovim plugin do a whole task with the present daemon."""

import json
import os
import sys

import anyio

from agentls.testing.model import Call, Reasoning
from tests.editors.nvim import driver
from tests.helpers.calls import delegate, edit, read, shell
from tests.helpers.turns import steps
from tests.releases import each_release, programs
from tests.releases.store import JOB

SCRIPT = """
import json, anyio, agentls_protocol
from agentls_client import Event, connect

def shout(text: str) -> str:
    "Says it louder."
    return text.upper()

async def main():
    async with connect() as client:
        await client.register_tool(shout, read_only=True)
        session = await client.create_session(".")
        result = await session.run("Go", on_ask=lambda ask: "always")
        async for update in session.updates(0):
            if isinstance(update, Event):
                update.parsed()
                if update.type == "run.ended":
                    break
        parts = [part async for message in session.messages() for part in getattr(message, "parts", ())]
        calls = [part.status for part in parts if part.type == "tool"]
        changed = len((await session.changes()).items)
        await session.revert(path="a.txt")
        await (await session.fork()).delete()
        print(json.dumps([agentls_protocol.__file__, result.text, calls, changed, (await session.info()).outcome]))

anyio.run(main)
"""


@each_release
async def test_its_python_client(agentls, release, tmp_path):
    programs.unpack(release, tmp_path, "clients.zip")
    agentls.seed({"a.txt": "one\n"})
    todo = Call("todo", {"todos": [{"text": "Look", "status": "done"}]})
    first = [Reasoning("Hm."), todo, read(), edit("a.txt", "one", "ONE"), Call("shout", {"text": "hi"})]
    steps(agentls, first, [shell("touch b.txt"), JOB], delegate("Look"), "Seen.", "Done.")
    path = os.pathsep.join(str(tmp_path / name) for name in ("protocol", "editor_clients/python"))

    env = agentls.env | {"PYTHONPATH": path}
    done = await anyio.run_process([sys.executable, "-c", SCRIPT], env=env, cwd=agentls.workspace, check=False)

    assert done.returncode == 0, done.stderr.decode()
    source, *outcome = json.loads(done.stdout)
    assert source.startswith(str(tmp_path)) and outcome == ["Done.", ["completed"] * 7, 2, "completed"]
    assert agentls.snapshot() == {"a.txt": "one\n", "b.txt": ""}


@each_release
async def test_its_neovim_plugin(agentls, release, tmp_path, monkeypatch):
    programs.unpack(release, tmp_path, "clients.zip")
    monkeypatch.setattr(driver, "PLUGIN", tmp_path / "editor_clients/nvim")
    agentls.seed({"a.txt": "one\ntwo\nthree\n"})
    agentls.configure('permissions.allow = ["shell:echo *"]')
    steps(agentls, [read(), shell("echo $((6 * 7))"), edit("a.txt", "one", "ONE")], "All is done.")

    async with driver.Neovim.start(agentls, "a.txt") as nvim:
        await nvim.type("Gounsaved<Esc>:Agent Go<CR>")
        await nvim.until_state("waiting")
        await nvim.until_chat("+ ONE")
        await nvim.type(":AgentAnswer once<CR>")
        await nvim.until_chat("All is done.")
        await nvim.until_text("ONE\ntwo\nthree\nunsaved", "a.txt")
        await nvim.type(":AgentRevert file<CR>")
        await nvim.until_text("one\ntwo\nthree\nunsaved", "a.txt")

        assert ".lua:" not in await nvim.messages()
    assert "unsaved" in agentls.model.requests[-1].results[0] and "42" in agentls.model.requests[-1].results[1]

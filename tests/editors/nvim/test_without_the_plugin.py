"""A bare Neovim, set up as docs/other-editors.md says."""

import re

import pytest

from agentls.testing.model import Call, Gate
from tests.editors.nvim.driver import PLUGIN

pytestmark = pytest.mark.agentls(in_process=True)

[CONFIGURATION] = re.findall(r"```lua\n(.*?)```", (PLUGIN.parents[1] / "docs/other-editors.md").read_text(), re.DOTALL)
TEXT = "# make x 1\nx = y\n"
FIX = Call("edit", {"path": "a.py", "old_string": "x = y", "new_string": "x = 1"})


@pytest.fixture
def bare(agentls, start):
    agentls.seed({"a.py": TEXT})
    (agentls.workspace / ".git").mkdir()

    async def bare():
        # The room is for Neovim 0.11, which ends a server's message with a newline and so waits for a key.
        nvim = await start("a.py", plugin=False, init=CONFIGURATION + "vim.o.cmdheight = 4")
        await nvim.until("#vim.lsp.get_clients({ name = 'agentls', bufnr = 0 }) > 0")
        return nvim

    return bare


async def test_a_linters_diagnostic_is_fixed_in_unsaved_text_and_the_turn_undone(agentls, bare):
    nvim = await bare()
    agentls.model.reply(FIX)
    agentls.model.reply("I set it to 1.")
    await nvim.type("Gomine = 2<Esc>k")
    await nvim.until_text(TEXT + "mine = 2")
    problem = {"lnum": 1, "col": 4, "message": "y is not defined"}
    await nvim.lua("vim.diagnostic.set(vim.api.nvim_create_namespace('linter'), 0, ...)", [problem])
    await nvim.type("gra")
    await nvim.pick("Fix: y is not defined")
    assert "-x = y\n+x = 1" in (await nvim.pick("Allow once"))["prompt"]

    await nvim.until_screen("I set it to 1.")
    assert await nvim.text() == "# make x 1\nx = 1\nmine = 2", "the cursor stays in the file"
    assert "mine = 2" in agentls.model.requests[0].text and agentls.snapshot() == {"a.py": TEXT}
    await nvim.type("gra")
    await nvim.pick("Undo the last turn")
    await nvim.until_text(TEXT + "mine = 2")


async def test_a_comment_starts_a_run_that_shows_progress_and_can_be_stopped(agentls, bare):
    nvim = await bare()
    agentls.model.reply(Gate())
    await nvim.type("gra")
    await nvim.pick("Do what this comment says")
    await nvim.until("vim.lsp.status():find('agentls: Thinking')")
    await nvim.type("gra")
    await nvim.pick("Stop")
    await nvim.until_message("Stopped.")


async def test_an_ask_waits_for_the_next_neovim_and_a_clean_buffers_edit_reaches_the_disk(agentls, bare):
    nvim = await bare()
    agentls.model.reply(FIX)
    agentls.model.reply("Done.")
    await nvim.type(":Agent Fix it<CR>")
    await nvim.until("_G.picker")
    await nvim.quit()

    nvim = await bare()
    await nvim.pick("Allow once")
    await nvim.until_screen("Done.")
    assert agentls.snapshot() == {"a.py": "# make x 1\nx = 1\n"}
    assert await nvim.text() == "# make x 1\nx = 1"

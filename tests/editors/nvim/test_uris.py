"""Buffers that are no file on this disk."""

import pytest

from agentls.testing.model import Call
from tests.helpers.calls import edit, read
from tests.helpers.turns import steps

pytestmark = pytest.mark.agentls(in_process=True)

# As a plugin for remote files or archives does it.
SCHEME = """
vim.api.nvim_create_autocmd("BufReadCmd", { pattern = "far://*", callback = function()
  vim.api.nvim_buf_set_lines(0, 0, -1, true, { "one", "two" })
  vim.bo.buftype, vim.bo.modified = "acwrite", false
end })
"""


async def read_and_edit(agentls, nvim, uri):
    steps(agentls, read(uri), edit(uri, "two", "2"), "Done.")
    await nvim.type(":Agent Go<CR>")
    assert f"✓ Edit {uri} +1 -1" in await nvim.until_chat("Done.")
    assert f"looking at {uri}" in agentls.model.requests[0].text
    assert "2\ttwo" in agentls.model.requests[1].results[-1]
    assert (await nvim.text(), await nvim.value("vim.bo.modified")) == ("one\n2", True)
    assert agentls.snapshot() == {}


@pytest.mark.parametrize("uri", ["far://host/a.py", "far://host//my é/b%20c.py"])
async def test_a_buffer_is_read_edited_and_reverted_by_its_uri(agentls, start, uri):
    agentls.configure('mode = "all"')
    nvim = await start(init=SCHEME, connect=True)
    await nvim.lua("vim.cmd.edit(vim.fn.fnameescape(...))", uri)
    await read_and_edit(agentls, nvim, uri)

    await nvim.command("hide enew")
    await nvim.go_to_chat_line("+ 2")
    await nvim.type("<CR>")
    await nvim.until_screen("revert")
    assert await nvim.value("{ vim.fn.bufname(), vim.fn.line('.') }") == [uri, 2]
    await nvim.type(":AgentRevert<CR>")
    await nvim.until_text("one\ntwo")


async def test_a_file_that_netrw_fetched_is_read_and_edited(agentls, start, tmp_path):
    (scp := tmp_path / "scp.sh").write_text('for last; do :; done; printf "one\\ntwo\\n" > "$last"')
    agentls.configure('mode = "all"')
    nvim = await start(init=f"vim.g.netrw_scp_cmd, vim.g.netrw_silent = 'sh {scp}', 1", connect=True)
    await nvim.command("edit scp://host/a.py")
    await read_and_edit(agentls, nvim, "scp://host/a.py")


async def test_a_uri_is_completed_and_mentioned(agentls, start):
    nvim = await start(init=SCHEME)
    agentls.model.reply("Done.")
    await nvim.type(":edit far://host/a.py<CR>:2AgentAdd<CR>")
    await nvim.until_text("@far://host/a.py:2 ", "agentls://prompt")
    await nvim.type("@hosta")
    await nvim.until("vim.fn.pumvisible() == 1")
    await nvim.type("<C-n>:1<C-s>")
    await nvim.until_chat("Done.")
    assert "1\tone" in agentls.model.requests[0].text and "2\ttwo" in agentls.model.requests[0].text


async def test_a_uri_that_only_the_model_named_is_not_opened(agentls, start):
    agentls.configure('mode = "all"')
    nvim = await start(init=SCHEME)
    steps(agentls, Call("read", {"path": "far://host/a.py"}), "Done.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_chat("Done.")
    await nvim.go_to_chat_line("✗ Read")
    await nvim.type("<CR>")
    await nvim.until_message("far://host/a.py is not open.")

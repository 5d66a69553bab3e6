import pytest

from agentls.testing.model import Call
from tests.helpers.calls import edit

pytestmark = pytest.mark.agentls(in_process=True)

LINES = [f"line {number}" for number in range(1, 21)]
BEFORE = "\n".join(LINES) + "\n"


async def run(agentls, nvim, prompt, *calls):
    agentls.model.reply(*calls)
    agentls.model.reply(f"{prompt} is done.")
    await nvim.type(f":Agent {prompt}<CR>")
    await nvim.until_chat(f"{prompt} is done.")
    await nvim.until_chat("to review")


@pytest.fixture
async def nvim(agentls, start):
    """Has a.txt open with two hunks in it; b.txt has a third."""
    agentls.seed({"a.txt": BEFORE, "b.txt": "old\n"})
    agentls.configure('mode = "all"')
    nvim = await start("a.txt")
    await run(
        agentls,
        nvim,
        "First",
        edit("a.txt", "line 3\n", "three\n"),
        edit("a.txt", "line 15\n", ""),
        edit("b.txt", "old", "new"),
    )
    await nvim.until_chat("2 files to review")
    return nvim


async def test_hunks_are_marked_in_the_file_with_the_lines_that_they_removed(nvim):
    await nvim.type(":Agent<CR>")
    rows = [row.strip() for row in (await nvim.until_screen("to review", gone=True)).split("\n")]
    assert rows[1:5] == ["line 2", "line 3", "▎ three", "line 4"]
    assert rows[14:17] == ["line 14", "line 15", "▔ line 16"]


async def test_next_and_previous_go_through_the_files(nvim):
    for key, place in [("]g", "a.txt:3"), ("]g", "a.txt:15"), ("]g", "b.txt:1"), ("[g", "a.txt:15")]:
        await nvim.until("vim.fn.maparg(']g', 'n') ~= ''")
        await nvim.type(key)
        await nvim.until(f"vim.fn.expand('%:t') .. ':' .. vim.fn.line('.') == '{place}'")


async def test_reverting_a_hunk_keeps_the_other_hunk_and_the_users_typing(agentls, nvim):
    await nvim.type("ggOmine<Esc>]g\\r")
    expected = "\n".join(["mine", *LINES[:14], *LINES[15:]])
    await nvim.until_text(expected)
    await nvim.until_message("Reverted a.txt")
    await nvim.type(":AgentRestore<CR>")
    await nvim.until_text(expected.replace("line 3", "three"))


async def test_keeping_ends_the_review_and_gives_the_keys_back(agentls, nvim):
    await nvim.type("]g\\k")
    await nvim.until_screen("▎", gone=True)
    await nvim.type("\\K")
    await nvim.until_chat("1 file to review")
    assert await nvim.value("vim.api.nvim_buf_get_keymap(0, 'n')") == []
    await nvim.type(":AgentRevert all<CR>")
    await nvim.until_message("Reverted b.txt")
    assert agentls.snapshot() == {"a.txt": BEFORE.replace("line 3", "three").replace("line 15\n", ""), "b.txt": "old\n"}


async def test_reverting_a_turn_or_a_file_leaves_the_rest(agentls, nvim):
    await run(agentls, nvim, "Second", edit("a.txt", "line 9\n", "nine\n"))
    await nvim.type(":AgentRevert turn<CR>")
    await nvim.until_text(BEFORE.replace("line 3", "three").replace("line 15\n", "").strip())
    await nvim.type(":AgentRevert file<CR>")
    await nvim.until_text(BEFORE.strip())
    assert agentls.snapshot()["b.txt"] == "new\n"


async def test_the_quickfix_list_follows_the_review(nvim):
    places = (
        "vim.tbl_map(function(e) return vim.fs.basename(vim.fn.bufname(e.bufnr)) .. e.lnum end, vim.fn.getqflist())"
    )
    await nvim.type(":AgentReview<CR>")
    await nvim.until("vim.bo.buftype == 'quickfix'")
    assert await nvim.value(places) == ["a.txt3", "a.txt15", "b.txt1"]
    await nvim.type("<CR>:AgentKeep<CR>")
    await nvim.until("#vim.fn.getqflist() == 2")
    assert await nvim.value(places) == ["a.txt15", "b.txt1"]


async def test_undoing_the_agents_edit_takes_its_mark_away(nvim):
    await nvim.until_screen("▔")
    await nvim.type("u")
    await nvim.until_screen("▔", gone=True)


async def test_files_that_changed_during_a_command_are_named_before_a_revert(agentls, nvim):
    await run(agentls, nvim, "Second", Call("shell", {"command": "echo x > made.txt"}))
    await nvim.type(":AgentRevert all<CR>")
    assert "made.txt" in (await nvim.pick("Cancel"))["prompt"]
    await nvim.type(":AgentRevert all<CR>")
    assert "made.txt" in agentls.snapshot()
    await nvim.pick("Revert")
    await nvim.until_message("Reverted 3 files")
    assert agentls.snapshot() == {"a.txt": BEFORE, "b.txt": "old\n"}


async def test_rewinding_takes_back_the_files_and_returns_the_prompt(agentls, nvim):
    await nvim.type(":AgentRewind<CR>")
    await nvim.pick("First")
    await nvim.pick("and the files")
    await nvim.until_chat("First", gone=True)
    await nvim.until_text(BEFORE.strip())
    await nvim.until_text("First", "agentls://prompt")


async def test_the_users_own_mappings_are_never_replaced(agentls, start):
    agentls.seed({"a.txt": BEFORE})
    agentls.configure('mode = "all"')
    nvim = await start("a.txt", init="vim.keymap.set('n', ']g', 'G')")
    await run(agentls, nvim, "First", edit("a.txt", "line 3\n", "three\n"))
    await nvim.type("]g")
    await nvim.until("vim.fn.line('.') == 20")

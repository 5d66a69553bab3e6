import pytest

from agentls.testing.model import Call
from tests.editors.scenes import JOB, Tap, files_asked_for
from tests.helpers.calls import edit, shell
from tests.helpers.git import commit, git

pytestmark = pytest.mark.agentls(in_process=True)

LINES = [f"line {number}" for number in range(1, 21)]
BEFORE = "\n".join(LINES) + "\n"


async def run(agentls, nvim, prompt, *calls, shows="to review"):
    agentls.model.reply(*calls)
    agentls.model.reply(f"{prompt} is done.")
    await nvim.type(f":Agent {prompt}<CR>")
    await nvim.until_chat(f"{prompt} is done.")
    await nvim.until_chat(shows)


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


async def test_undoing_the_agents_edit_takes_its_mark_away_and_redo_brings_it_back(nvim):
    await nvim.until_screen("▔")
    await nvim.type("uu")
    await nvim.until_chat("1 file to review")
    assert "▔" not in await nvim.screen()
    await nvim.type("<C-r><C-r>")
    await nvim.until_chat("2 files to review")
    await nvim.until_screen("▔")


async def test_files_that_changed_during_a_command_are_named_before_a_revert(agentls, nvim):
    await run(agentls, nvim, "Second", Call("shell", {"command": "echo x > made.txt"}))
    await nvim.type(":AgentRevert all<CR>")
    assert "made.txt" in (await nvim.pick("Cancel"))["prompt"]
    await nvim.type(":AgentRevert all<CR>")
    await nvim.pick("only the edits")
    await nvim.until_message("Reverted 2 files")
    assert agentls.snapshot() == {"a.txt": BEFORE, "b.txt": "old\n", "made.txt": "x\n"}
    await nvim.type(":AgentRevert all<CR>")
    await nvim.pick("Revert")
    await nvim.until_message("Reverted made.txt")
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


async def test_the_review_follows_git_and_leaves_out_what_is_committed(agentls, start):
    commit(agentls, {"a.txt": BEFORE, "b.txt": "old\n"})
    agentls.configure('mode = "all"')
    nvim = await start("a.txt")
    await run(agentls, nvim, "First", edit("a.txt", "line 3\n", "three\n"), edit("b.txt", "old", "new"))
    await nvim.until_screen("▎ three")

    git(agentls.workspace, "stash")
    git(agentls.workspace, "switch", "-c", "side")
    await nvim.until_chat("to review", gone=True)
    await nvim.until_text(BEFORE.strip())
    assert "▎ line 3" not in await nvim.screen()
    git(agentls.workspace, "switch", "main")
    git(agentls.workspace, "stash", "pop")
    await nvim.until_chat("2 files to review")
    await nvim.until_screen("▎ three")

    git(agentls.workspace, "commit", "-m", "mine", "a.txt")
    await nvim.until_chat("1 file to review")
    await nvim.until_screen("▎ three", gone=True)
    await nvim.type(":AgentRevert all<CR>")
    await nvim.until_message("Reverted b.txt")
    assert agentls.snapshot() == {"a.txt": BEFORE.replace("line 3", "three"), "b.txt": "old\n"}


async def test_what_is_not_tracked_is_shown_by_itself_and_named_by_a_revert(agentls, start):
    commit(agentls, {".gitignore": ".env\n"})
    agentls.seed({".env": "mine\n"})
    agentls.configure('mode = "all"')
    nvim = await start()
    await run(agentls, nvim, "First", shell("echo x > .env"), shows="± Not tracked: .env")
    await nvim.type(":AgentRevert turn<CR>")
    await nvim.until_message("Left .env, which is not tracked")
    await nvim.type(":AgentKeep all<CR>")
    await nvim.until_chat("± Not tracked", gone=True)


async def test_links_moves_modes_and_gits_work_are_shown(agentls, start):
    commit(agentls, {"a.txt": BEFORE, "run.sh": "true\n"})
    agentls.configure('mode = "all"')
    nvim = await start("run.sh")
    commands = "git switch -c side", "mv a.txt b.txt; chmod +x run.sh; ln -s b.txt link"
    await run(agentls, nvim, "First", *map(shell, commands), shows="4 files to review")
    await nvim.until_screen("mode 644 to 755")
    await nvim.type(":Agent<CR>:AgentReview<CR>")
    screen = await nvim.until_screen("link|1| added (link to b.txt)")
    for text in (
        "HEAD moved from main",
        "a.txt|1| deleted",
        "(moved from a.txt)",
        "run.sh|1| modified (mode 644 to 755)",
    ):
        assert text in screen

    await nvim.type("4G:AgentRevert<CR>")
    await nvim.until_message("Reverted link")
    assert agentls.snapshot() == {"b.txt": BEFORE, "run.sh": "true\n"}


@pytest.mark.parametrize("command", ["AgentRevert all", "AgentRewind"])
async def test_what_changed_during_a_job_stays_unless_the_user_says_so(agentls, nvim, command):
    await run(agentls, nvim, "Second", JOB)
    agentls.seed({"mine.md": "mine\n"})
    await run(agentls, nvim, "Third", shell("true"), shows="3 files to review")
    await nvim.type(f":{command}<CR>")
    if command == "AgentRewind":
        await nvim.pick("First")
        await nvim.pick("and the files")
    assert "mine.md" in (await nvim.pick("the rest"))["prompt"]
    await nvim.until_message("Left mine.md as it is")
    assert agentls.snapshot() == {"a.txt": BEFORE, "b.txt": "old\n", "mine.md": "mine\n"}
    await nvim.type(":AgentRevert all<CR>")
    await nvim.pick("uncertain files too")
    await nvim.until_message("Reverted mine.md")


async def test_a_turn_with_a_conflict_does_not_bar_the_way_to_the_one_before(agentls, nvim):
    await run(agentls, nvim, "Second", edit("a.txt", "line 9\n", "nine\n"))
    await nvim.type(":9<CR>Imy <Esc>gg:AgentRevert turn<CR>")
    await nvim.until_message("Left a.txt as it is")
    await nvim.type(":AgentRevert turn<CR>")
    await nvim.until_text(BEFORE.replace("line 9", "my nine").strip())


async def test_a_keep_is_undone_and_a_restore_is_of_the_current_session(agentls, nvim):
    await nvim.type("]g\\r")
    await nvim.until_message("Reverted a.txt")
    await nvim.type("\\K")
    await nvim.until_chat("1 file to review")
    await nvim.type(":AgentUnkeep<CR>")
    await nvim.until_message("Back in review: a.txt")
    await nvim.until_screen("▔")

    await nvim.type(":AgentNew<CR><Esc>")
    await nvim.until_screen("▔", gone=True)
    await run(agentls, nvim, "Other", edit("b.txt", "new", "newer"))
    await nvim.type(":AgentRestore<CR>")
    await nvim.until_message("no revert to undo")
    assert "three" not in agentls.snapshot()["a.txt"]


async def test_keys_typed_ahead_act_on_the_hunk_that_they_lead_to(agentls, nvim):
    await nvim.until_screen("▔")
    await nvim.type("]g]g]g\\r")
    await nvim.until_message("Reverted b.txt")
    assert agentls.snapshot()["a.txt"] == BEFORE.replace("line 3", "three").replace("line 15\n", "")


async def test_each_neovim_marks_its_own_text_and_sees_what_the_other_decides(agentls, nvim, start):
    other = await start("a.txt", setup="{}")
    await other.until_screen("▎ three")
    await other.type("ggOone<CR>two<Esc>")
    await other.sync()
    await run(agentls, nvim, "Second", edit("b.txt", "new", "newer"))
    await nvim.type(":edit<CR>")  # its marks are made again
    await other.type("]g\\k")
    await nvim.until_screen("▎ three", gone=True)
    for each in (nvim, other):
        await each.until_screen("▔ line 16")


@pytest.mark.agentls(in_process=False)
async def test_the_review_is_live_again_after_the_daemon_restarts(agentls, nvim):
    await agentls.restart()
    await nvim.until_state("disconnected")
    await nvim.sync()
    await nvim.type(":AgentReview<CR>")
    await nvim.until("#vim.fn.getqflist() == 3")
    agentls.seed({"b.txt": "old\n"})
    await nvim.until_chat("1 file to review")


async def test_a_hunk_that_a_formatter_touched_on_save_can_be_reverted(agentls, start):
    agentls.seed({"a.txt": "a = 1\nb = 2\n"})
    agentls.configure('mode = "all"')
    nvim = await start("a.txt", init=r"vim.cmd([[autocmd BufWritePre * silent! %s/ *= */ = /]])")
    await run(agentls, nvim, "First", edit("a.txt", "b = 2", "b=3"))
    await nvim.type(":write<CR>")
    await nvim.until_text("a = 1\nb = 3")
    await nvim.type(":AgentRevert file<CR>")
    await nvim.until_text("a = 1\nb = 2")


async def test_only_the_file_on_screen_is_listed_with_hunks_or_on_a_keystroke(agentls, start, tmp_path):
    agentls.seed({"a.txt": BEFORE})
    agentls.configure('mode = "all"')
    tap = Tap(tmp_path)
    nvim = await start("a.txt", setup=f"{{ autostart = false, cmd = {{ '{tap.program}' }} }}")
    many = shell("for n in $(seq 201); do echo x > $n.txt; done")
    await run(agentls, nvim, "First", edit("a.txt", "line 3\n", "three\n"), many, shows="202 files to review")
    await nvim.type(":AgentReview<CR>")
    await nvim.until("#vim.fn.getqflist() == 202")
    assert files_asked_for(tap.listings(), with_hunks=True) == {"a.txt"}

    await nvim.type("<C-w>p3GImy ")
    await nvim.until_screen("! my three")
    assert files_asked_for(tap.listings()) == {"a.txt"}

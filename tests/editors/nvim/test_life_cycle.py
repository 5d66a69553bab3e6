"""The turn outlives Neovim, and Neovim outlives the daemon."""

from agentls.testing.model import Call, Gate
from tests.helpers.checks import in_process


@in_process
async def test_after_quitting_mid_turn_the_turn_is_there_and_goes_on(agentls, start):
    nvim = await start()
    agentls.model.reply("First half, ", gate := Gate(), "second half.", Call("shell", {"command": "touch made"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_chat("First half,")
    await nvim.quit()

    nvim = await start(setup="{}")
    await nvim.until_state("running")  # with no command given
    await nvim.type(":Agent<CR><Esc>")
    await nvim.until_chat("First half,")
    gate.open()
    assert "\nFirst half, second half.\n" in await nvim.until_chat("gy once")
    await nvim.quit()

    nvim = await start(setup="{}")
    await nvim.until_message(":AgentAnswer")
    await nvim.type(":AgentAnswer once<CR>")
    await nvim.until_message("Done.")


async def test_after_a_kill_it_reconnects_shows_what_failed_and_resumes_on_unsaved_text(agentls, start):
    agentls.seed({"a.txt": "saved\n"})
    agentls.configure('mode = "all"')
    nvim = await start("a.txt")
    agentls.model.reply(Call("shell", {"command": "echo start''ed; sleep 60"}))
    await nvim.type(":Agent Go<CR>ccunsaved")
    await nvim.until_chat("  started")
    await agentls.kill()

    chat = await nvim.until_chat("Resume (gR)")
    assert "■ Run" in chat and "may have had effects" in chat
    assert not await nvim.is_blocked() and await nvim.value("vim.fn.mode()") == "i"
    agentls.model.reply(Call("read", {"path": "a.txt"}))
    agentls.model.reply("Done.")
    await nvim.type("<Esc>:AgentResume<CR>")
    assert (await nvim.until_chat("Done.")).count("❯ Go") == 1
    assert "unsaved" in agentls.model.requests[-1].results[-1]


async def test_a_daemon_that_was_told_to_stop_is_started_only_when_needed(agentls, start):
    nvim = await start()
    agentls.model.reply("One.")
    agentls.model.reply("Two.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_chat("One.")
    await nvim.until_state("idle")
    await agentls.run("daemon", "stop")
    await nvim.until_state("disconnected")
    assert (await agentls.run("daemon", "status")).returncode != 0
    await nvim.type(":Agent Again<CR>")
    await nvim.until_chat("Two.")


@in_process
async def test_quitting_the_last_file_quits_neovim_with_the_panel_open(agentls, start):
    nvim = await start(init="vim.cmd [[autocmd VimLeave * call writefile([], 'left')]]")
    await nvim.type(":Agent<CR><Esc><C-w>h")
    await nvim.until_screen("new session")
    await nvim.quit(":q<CR>")
    assert "left" in agentls.snapshot()

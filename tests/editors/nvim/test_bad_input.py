"""One clear message, no Lua trace (the `start` fixture checks), and no lost text."""

import pytest

from agentls.testing.model import Gate, Reasoning

pytestmark = pytest.mark.agentls(in_process=True)


async def test_without_agentls_on_the_path(agentls, start):
    agentls.seed({"a.txt": "one\n"})
    nvim = await start("a.txt", env={"PATH": "/usr/bin:/bin"}, setup="{}")
    await nvim.type(":1Agent My words<CR>")
    assert await nvim.until_message("PATH") == "agentls: `agentls` is not on PATH. Install it, or set `cmd` in setup()."
    assert await nvim.draft() == "My words @a.txt:1"
    await nvim.type(":checkhealth agentls<CR>")
    await nvim.until_screen("ERROR agentls is not on PATH")


async def test_a_daemon_that_cannot_start_says_why(agentls, start):
    nvim = await start(setup="""{ cmd = { "sh", "-c", "echo 'agentls: The disk is full.' >&2; exit 1" } }""")
    await nvim.type(":Agent My words<CR>")
    assert await nvim.until_message("disk") == "agentls: The daemon did not start. The disk is full."
    assert await nvim.draft() == "My words"


async def test_without_a_model_the_prompt_waits(agentls, start):
    (agentls.home / "config.toml").write_text("")
    nvim = await start()
    await nvim.type(":Agent My words<CR>")
    chat = await nvim.until_chat("Resume (gR)")
    assert "My words" in chat and chat.count("✗") == 1 and "model" in chat
    agentls.configure("")
    agentls.model.reply("Done.")
    await nvim.type(":AgentResume<CR>")
    await nvim.until_chat("Done.")


async def test_an_old_neovim(agentls, start):
    pretend = "local has = vim.fn.has; vim.fn.has = function(what) return what == 'nvim-0.11' and 0 or has(what) end"
    nvim = await start(init=pretend)
    assert await nvim.until_message("0.11") == "agentls needs Neovim 0.11 or newer."
    assert await nvim.value("vim.fn.exists(':Agent')") == 0


async def test_mistaken_options_are_named_and_the_rest_hold(agentls, start):
    nvim = await start(setup="{ autostart = false, windw = {}, window = { size = 'big', position = 'left' } }")
    messages = await nvim.until_message("setup()")
    assert "`window.size` must be" in messages and "no option `windw`" in messages
    await nvim.type(":Agent<CR>")
    await nvim.until("vim.bo.filetype == 'agentls_prompt' and vim.fn.win_screenpos(0)[2] == 1")


@pytest.mark.parametrize("command", ["bwipeout! agentls://chat", "bwipeout! agentls://prompt", "%bdelete!", "only"])
async def test_a_wiped_panel_comes_back_with_the_turn_and_the_draft(agentls, start, command):
    nvim = await start()
    agentls.model.reply("First half, ", gate := Gate(), "second half.")
    await nvim.type(":Agent<CR>Go<C-s>my draft<Esc><C-w>h")
    await nvim.until_chat("First half,")
    await nvim.command(command)
    gate.open()
    await nvim.until_state("idle")
    await nvim.type(":Agent<CR>")
    await nvim.until_screen("First half, second half.")
    assert await nvim.draft() == "my draft"


async def test_reloading_the_chat_draws_it_again(agentls, start):
    nvim = await start()
    agentls.model.reply("First half, ", gate := Gate(), "second half.")
    await nvim.type(":Agent Go<CR>")
    await nvim.go_to_chat_line("First half,")
    await nvim.command("edit")
    gate.open()
    await nvim.until_text("❯ Go\n\nFirst half, second half.\n", "agentls://chat")


async def test_bytes_that_are_not_utf_8_do_not_break_the_connection(agentls, start):
    agentls.seed({"a.txt": "one\n"})
    nvim = await start("a.txt", connect=True)
    agentls.model.reply("Done.")
    await nvim.lua(r"vim.fn.setline(1, 'a\255b'); require('agentls').prompt('caf\233')")
    await nvim.until_chat("Done.")
    assert "caf\ufffd" in agentls.model.requests[0].text
    await nvim.lua(r"vim.cmd('AgentSet title caf\233!')")
    await nvim.until("require('agentls').session().title == 'caf\ufffd!'")
    await nvim.type(":AgentResume<CR>")
    await nvim.until_message("There is nothing to resume.")

    await nvim.lua("require('agentls').request('daemon.status', { x = ('x'):rep(2^25) }, function(e) _G.e = e end)")
    assert await nvim.until("_G.e and _G.e.type") == "rpc.too-large"


async def test_a_nul_from_the_model_is_drawn(agentls, start):
    nvim = await start()
    agentls.model.reply(Reasoning("a\0" * 1500), "| a |\n|-|\n| " + "b\0 " * 50 + "|\n\nDone.")
    await nvim.type(":Agent Go<CR>")
    assert "b␀ b␀" in await nvim.until_chat("Done.")


async def test_commands_with_nothing_to_act_on_say_so(agentls, start):
    nvim = await start()
    await nvim.type(":AgentCompact<CR>")
    await nvim.until_message("There is no session yet.")
    await nvim.type(":AgentSet mode all<CR>")
    await nvim.session_id()
    for command, message in {
        "AgentAnswer once": "Nothing waits for an answer.",
        "AgentWithdraw": "No input is waiting.",
        "AgentRevert": "no change of the agent's under the cursor",
        "AgentKeep everything": "Say hunk, file, turn or all.",
        "AgentReview": "No changes to review.",
        "AgentRewind": "no prompts yet",
        "AgentSet colour": "Set the model, effort, agent, mode or title.",
    }.items():
        await nvim.type(f":{command}<CR>")
        await nvim.until_message(message)

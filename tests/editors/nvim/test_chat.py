"""What the chat shows."""

import pytest
from PIL import Image

from agentls.testing.model import Call, Drop, Failure, Gate, Reasoning, Reply
from agentls_protocol.messages import Tokens
from tests.extensions.servers import add_server, odd_server
from tests.helpers.turns import play, say

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture
async def nvim(agentls, start):
    agentls.seed({"a.py": "x = 1\ny = 2\nz = 3\n"})
    agentls.configure('mode = "all"')
    return await start("a.py")


async def test_markdown_streams_and_ends_as_the_text_that_was_sent(agentls, nvim):
    answer = "# Plan\n\nSome **bold** text.\n\n```lua\n" + "print(1)\n\n" * 40 + "```\n\n- a\n\n    - b\n\nThe end."
    pieces = [answer[at : at + 7] for at in range(0, len(answer), 7)]
    agentls.model.reply(*pieces[:4], gate := Gate(), *pieces[4:])
    await nvim.type(":Agent Go<CR>")
    await nvim.until_screen("Some bold text.")  # the stars are concealed
    gate.open()
    await nvim.until_screen("The end.")
    await nvim.until_state("idle")
    assert await nvim.chat() == f"❯ Go\n\n{answer}\n"


async def test_a_huge_paragraph_is_broken_between_words_or_characters_and_code_never(agentls, nvim):
    words, letters, code = " ".join(map(str, range(2000))), "語" * 2000, "x " * 2000 + "y"
    answer = f"{words}\n\n{letters}\n\n```\n{code}\n```\n\nDone."
    agentls.model.reply(*[answer[at : at + 50] for at in range(0, len(answer), 50)])
    await nvim.type(":Agent Go<CR>")
    _, shown_words, shown_letters, shown_code, _ = (await nvim.until_chat("Done.")).split("\n\n")
    assert "\n" in shown_words and shown_words.replace("\n", " ") == words
    assert "\n" in shown_letters and shown_letters.replace("\n", "") == letters
    assert code in shown_code


async def test_reasoning_and_calls_are_folded_and_diffs_are_open(agentls, nvim):
    agentls.model.reply(Reasoning("First thought. " * 9 + "\nHidden thought."), Call("read", {"path": "a.py"}))
    agentls.model.reply(Call("edit", {"path": "a.py", "old_string": "y = 2", "new_string": "y = 22"}))
    agentls.model.reply("Done.")
    await nvim.type(":enew<CR>:Agent<CR>Go<C-s>")  # in Insert mode, where Neovim does not update folds by itself
    screen = await nvim.until_screen("Done.")
    assert "✓ Read a.py · 3 lines" in screen and "✓ Edit a.py +1 -1" in screen and "+ y = 22" in screen
    assert "Hidden thought." not in screen and screen.count("z = 3") == 1
    await nvim.go_to_chat_line("Thought")
    await nvim.type("<CR>")
    await nvim.until_screen("Hidden thought.")


@pytest.mark.parametrize("word", ["long ", "a\u9577"], ids=["words", "one wide word"])
async def test_a_folded_line_that_the_window_cuts_ends_in_an_ellipsis(agentls, nvim, word):
    name = f"{word * (60 // len(word.encode()) + 8)}.txt"
    agentls.seed({name: "one\ntwo\n"})
    agentls.model.reply(Call("read", {"path": name}), Call("read", {"path": "a.py"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    cut, whole = [row for row in (await nvim.until_screen("Done.")).split("\n") if "✓ Read" in row]
    assert cut.endswith("…") and f"Read {word * 3}" in cut and whole.endswith("3 lines")

    await nvim.go_to_chat_line("Read")
    await nvim.type("zo")
    assert "…" not in await nvim.until_screen("two")


async def test_a_commands_output_shows_as_it_comes_and_folds_when_it_ends(agentls, nvim):
    command = r"printf '1%%\r\033[31mhalf\033[0m%s\n' way; until [ -e go ]; do sleep 0.02; done; exit 3"
    agentls.model.reply(Call("shell", {"command": command}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_screen("  halfway")
    agentls.seed({"go": ""})
    assert "halfway" not in await nvim.until_screen("Done.")
    assert "(exit 3)" in await nvim.chat()


async def test_the_chat_stays_where_the_user_scrolled_to(agentls, nvim):
    agentls.model.reply("".join(f"first {number}\n" for number in range(99)), gate := Gate(), "second\n" * 99, "End.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_screen("first 98")
    await nvim.go_to_chat_line("first 3")
    await nvim.until_screen("first 4\n")
    gate.open()
    await nvim.until_chat("End.")
    assert "first 4\n" in await nvim.screen()


async def test_enter_jumps_from_a_path_or_a_diff_line_to_the_file(agentls, nvim):
    agentls.seed({"src/b.py": "1\n2\n3\n4\n"})
    agentls.model.reply(Call("edit", {"path": "a.py", "old_string": "z = 3", "new_string": "z = 33"}))
    agentls.model.reply("See `src/b.py:4`.")
    await nvim.type(":Agent Go<CR>")
    for line, place in [("See `src", "b.py:4"), ("+ z = 33", "a.py:3")]:
        await nvim.go_to_chat_line(line)
        await nvim.type("<CR>")
        await nvim.until(f"vim.fn.expand('%:t') .. ':' .. vim.fn.line('.') == '{place}'")


async def test_a_long_output_opens_whole(agentls, nvim):
    agentls.model.reply(Call("shell", {"command": "seq 20000"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    await nvim.go_to_chat_line("the whole output")
    await nvim.type("zv<CR>")
    await nvim.until("vim.fn.getline(10000) == '10000'")


async def test_the_todo_list_shows_until_all_is_done(agentls, nvim):
    agentls.model.reply(Call("todo", {"todos": [{"text": "Dig", "status": "done"}, {"text": "Plant"}]}))
    agentls.model.reply(gate := Gate(), Call("todo", {"todos": [{"text": "Dig", "status": "done"}]}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    assert "Todo 1/2" in await nvim.until_screen("☐ Plant")
    gate.open()
    await nvim.until_chat("Todo", gone=True)


async def test_a_retry_says_why_and_when(agentls, nvim):
    agentls.clock.hold()
    agentls.model.fail(429, "Why the hurry?", retry_after=3597, headers={"x-should-retry": "false"})
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    assert "Why the hurry? Trying" in await nvim.until_chat("Trying again in 1 h")
    agentls.clock.release()
    assert "Trying again" not in await nvim.until_chat("Done.")


async def test_a_text_that_broke_off_is_drawn_whole(agentls, nvim):
    for items in (["A seaml", Drop()], ["ess wo", Drop()], ["rd."]):
        agentls.model.reply(*items)
    await nvim.type(":Agent Go<CR>")
    chat = await nvim.until_chat("A seamless word.")
    assert (chat.count("A seaml"), "✗" in chat) == (1, False)


async def test_a_failure_shows_once_and_can_be_resumed(agentls, nvim):
    agentls.model.fail(401, "bad key")
    agentls.model.reply("Done.")
    await nvim.type(":Agent<CR>Go<C-s><Esc>")
    assert (await nvim.until_chat("Resume (gR)")).count("bad key") == 1
    await nvim.type("gR")
    assert "Resume (gR)" not in await nvim.until_chat("Done.")


async def test_a_compaction_is_a_fold_with_its_summary(agentls, nvim):
    agentls.model.reply("Long answer. " * 4000)
    agentls.model.reply("Done.")
    agentls.model.reply(gate := Gate(), "The gist.")
    for prompt, answer in [("One", "Long answer."), ("Two", "Done.")]:
        await nvim.type(f":Agent {prompt}<CR>")
        await nvim.until_chat(answer)
        await nvim.until_state("idle")
    await nvim.type(":AgentCompact keep the names<CR>")
    await nvim.until_screen("Summarising the history")
    await gate.reached()
    assert "keep the names" in agentls.model.requests[-1].text
    gate.open()
    assert "The gist." not in await nvim.until_screen("History summarised")
    assert "The gist." in await nvim.chat()


async def test_a_compaction_that_waits_to_try_again_says_so(agentls, nvim):
    await say(agentls, chat := await agentls.chat(), "word " * 4000)
    await say(agentls, chat)
    agentls.clock.hold()
    agentls.model.fail(429, "slow down", retry_after=7)
    agentls.model.reply("The gist.")
    await nvim.type(":AgentCompact<CR>")
    await nvim.until_chat("slow down. Trying again")
    agentls.clock.release()
    assert "Trying again" not in await nvim.until_chat("History summarised")


async def test_children_show_their_state_and_can_be_visited(agentls, nvim):
    gate = Gate()

    def respond(request):
        task = request.messages[0][1]
        if "Count the apples" in task:
            return Reply("Seven so far", gate, ", and no more.")
        return Failure(401, "no pears") if "Count the pears" in task else Reply("Done.")

    agentls.model.reply(Call("delegate", {"tasks": ["Count the apples", "Count the pears"]}))
    agentls.model.respond(respond)
    await nvim.type(":Agent Go<CR>")
    await nvim.until_chat("● Count the apples · answering")
    await nvim.until_chat("✗ Count the pears")
    await nvim.go_to_chat_line("● Count the apples")
    await nvim.type("<CR>")
    await nvim.until_chat("Seven so far")
    gate.open()
    await nvim.until_chat("and no more.")
    await nvim.type("-")
    assert "✓ Count the apples" in await nvim.until_chat("Done.")


async def test_a_childs_ask_shows_in_its_parents_chat(agentls, nvim):
    agentls.configure('mode = "ask"')
    agentls.model.reply(Call("delegate", {"tasks": ["Make a file"]}))
    agentls.model.reply(Call("shell", {"command": "touch made"}))
    agentls.model.respond(lambda _: Reply("Done."))
    await nvim.type(":Agent<CR>Go<C-s><Esc>")
    assert "for the child “Make a file”" in await nvim.until_chat("gy once")
    await nvim.type("gy")
    await nvim.until_state("idle")
    assert "made" in agentls.snapshot()


async def test_a_cell_shows_its_code_and_its_output(agentls, nvim):
    agentls.model.reply(Call("cell", {"code": "total = 6 * 7\nprint('total', total)"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    chat = await nvim.until_chat("Done.")
    assert "✓ Run cell" in chat and "  total = 6 * 7\n" in chat and "  total 42\n" in chat


async def test_a_cells_plot_and_artifact_open_from_the_chat(agentls, nvim):
    code = "from PIL import Image\nhost.save_artifact('table.csv', 'a,b')\nImage.new('RGB', (4, 4))"
    agentls.model.reply(Call("cell", {"code": code}))
    agentls.model.reply("Done.")
    await nvim.lua("vim.ui.open = function(path) _G.opened = path; return {} end")
    await nvim.type(":Agent Go<CR>")
    await nvim.go_to_chat_line("opens it")
    await nvim.type("<CR>")
    assert Image.open(await nvim.until("_G.opened")).size == (4, 4)
    await nvim.go_to_chat_line("▣ table.csv · version 1")
    await nvim.type("<CR>")
    await nvim.until_text("a,b")


async def test_an_mcp_tool_shows_its_arguments_and_a_broken_server_is_a_notice(agentls, nvim):
    add_server(agentls, "odd", command=odd_server(), wait=60)
    add_server(agentls, "broken", command=["no-such-program"], wait=60)
    agentls.model.reply(Call("odd_echo", {"text": "plum"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    chat = await nvim.until_chat("Done.")
    assert '✓ odd: echo text: plum\n  {\n    "text": "plum"\n  }\n  plum\n' in chat
    assert any(line.startswith("! ") and "broken" in line for line in chat.split("\n"))


async def test_a_tool_that_the_plugin_never_heard_of_is_drawn_as_its_client_describes_it(agentls, nvim):
    def lookup(key: str, deep: bool) -> str:
        return "Open\nSince Monday"

    chat = await agentls.chat()
    await agentls.client.register_tool(lookup, session_id=chat.id)
    described = {"name": "lookup", "description": "", "kind": "search", "label": "Find ticket", "subject": "key"}
    await chat.call("tool.register", tools=[described])
    await play(agentls, chat, Call("lookup", {"key": "AB-1", "deep": True}))
    await nvim.type(":Agent<CR>")
    screen = await nvim.until_screen("✓ Find ticket AB-1 · 2 lines")
    assert "Monday" not in screen and '"deep": true\n  }\n  Open\n  Since Monday\n' in await nvim.chat()


async def test_notices_and_artifacts_are_in_their_places_for_a_neovim_that_comes_later(agentls, nvim):
    add_server(agentls, "broken", command=["no-such-program"], wait=60)
    await play(agentls, await agentls.chat(), Call("cell", {"code": "host.save_artifact('table.csv', 'a,b')"}))
    await nvim.type(":Agent<CR>")
    chat = await nvim.until_chat("Done.")
    assert chat.index("broken") < chat.index("❯ Go") < chat.index("▣ table.csv") < chat.index("Done.")


async def test_a_remedy_is_carried_out_from_its_line(agentls, nvim):
    agentls.model.fail(401, "bad key")
    await nvim.type(":Agent Go<CR>")
    await nvim.go_to_chat_line("Set API Key")
    await nvim.type("<CR>")
    await nvim.until_screen("Key for scripted")
    agentls.model.reply("Hi.")
    agentls.model.reply("Done.")
    await nvim.type("a-new-key<CR>")
    await nvim.until_chat("Done.")
    assert agentls.model.requests[-1].headers["authorization"] == "Bearer a-new-key"


async def test_a_skill_is_named_and_its_text_is_folded(agentls, nvim):
    agentls.seed({".agentls/skills/release/SKILL.md": "---\ndescription: Cuts one.\n---\nBump, then tag.\n"})
    agentls.model.reply(Call("skill", {"name": "release"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    screen = await nvim.until_screen("Done.")
    assert "✓ Use skill release" in screen and "Bump" not in screen and "Bump, then tag." in await nvim.chat()


async def test_a_long_commands_exit_code_is_in_view(agentls, nvim):
    agentls.model.reply(Call("shell", {"command": "true && " * 20 + "exit 7"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    assert "✗ Run (exit 7) true &&" in await nvim.until_screen("Done.")


LINKS = "\n| to | code |\n|-|-|\n| [docs](http://x.test) | `[a](b)` |\n\nDone."
TABLE = """\
name | n | note
-|-:|:-:
`a\\|b` | 1 | snake_case_name and ~~old~~
日本語 | **22** | _new_ `*.py`, which goes on for so long that it cannot stay on one line
"""


async def test_a_table_is_drawn_in_columns_that_fit_the_panel_as_it_is_resized(agentls, nvim):
    code = "```\n|a|b|\n|-|-|\n```"
    agentls.model.reply(f"{code}\n\n{TABLE}\n" + "  | k | v |\n  |-|-|\n" + "  | *key* | 😀 |\n" * 70 + LINKS)
    await nvim.type(":Agent Go<CR>")
    chat = await nvim.until_chat("Done.")
    assert code in chat and chat.count("  key │ 😀\n") == 70 and "\ndocs (http://x.test) │ [a](b)\n" in chat
    assert (
        "name   │  n │                   note\n"
        "───────┼────┼──────────────────────────────────────────\n"
        "a|b    │  1 │          snake_case_name and old\n"
        "日本語 │ 22 │ new *.py, which goes on for so long that\n"
        "       │    │        it cannot stay on one line\n"
    ) in chat

    await nvim.type(":vertical 2resize 20<CR>")
    await nvim.until_chat("- name: 日本語\n  n: 22\n  note: new *.py, which")


async def test_the_statusline_has_state_context_and_cost_and_autocommands_fire(agentls, nvim):
    agentls.configure("providers.scripted.models.test = { context = 200000, price = { input = 10, output = 10 } }")
    await nvim.lua("""
      _G.seen = {}
      vim.api.nvim_create_autocmd("User", {
        pattern = "Agentls*", callback = function(e) seen[e.match] = e.data or 1 end,
      })
    """)
    assert await nvim.value("require('agentls').status()") == ""
    agentls.model.reply("Done.", usage=Tokens(input=11_000, output=1000))
    await nvim.type(":Agent 100% %{1+1}<CR>")
    await nvim.until("(seen.AgentlsStatus or {}).status == 'idle · 12k/200k · $0.12'")
    assert await nvim.value("{ seen.AgentlsConnected, seen.AgentlsRunEnded.text }") == [1, "Done."]
    await nvim.wait(nvim.screen, lambda seen: "100% %{1+1}" in seen.split("\n")[0])  # text, even in a winbar


async def test_a_history_longer_than_a_page_loads_on_request(agentls, nvim):
    agentls.model.respond(lambda _: Reply("Yes."))
    chat = await agentls.chat()
    for number in range(101):
        await chat.send(f"Prompt {number}?")
    await nvim.type(":Agent<CR>")
    assert "Prompt 0?" not in await nvim.until_chat("Prompt 100?")
    await nvim.go_to_chat_line("Earlier messages")
    await nvim.type("<CR>")
    assert (await nvim.until_chat("Prompt 0?")).count("Yes.") == 101

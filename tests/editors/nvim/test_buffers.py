"""The agent works on what Neovim shows."""

import random

import pytest

from agentls.testing.model import Call
from tests.helpers.calls import edit
from tests.helpers.turns import steps

pytestmark = pytest.mark.agentls(in_process=True)


async def turn(agentls, *calls):
    """A turn that another client starts. Returns its last call."""
    steps(agentls, *calls, "Done.")
    return (await (await agentls.chat(mode="all")).send("Go")).calls[-1]


async def test_an_edit_to_an_unsaved_buffer_stays_unsaved_and_one_undo_takes_it_back(agentls, start):
    agentls.seed({"a.txt": "one\ntwo\nthree\n"})
    agentls.configure('mode = "edits"')
    nvim = await start("a.txt")
    await nvim.type("Gomine<Esc>gg0jmalj")
    patch = "one\ntwo\nthree\nmine\n", "zero\nONE\ntwo\nthree!\nmine\nlast\n"
    agentls.model.reply(edit("a.txt", *patch))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_chat("Done.")

    assert await nvim.text() == "zero\nONE\ntwo\nthree!\nmine\nlast"
    assert await nvim.value("{ vim.bo.modified, vim.fn.getpos('.'), vim.fn.line(\"'a\") }") == [True, [0, 4, 2, 0], 3]
    assert agentls.snapshot() == {"a.txt": "one\ntwo\nthree\n"}
    await nvim.type("u")
    await nvim.until_text("one\ntwo\nthree\nmine")


async def test_an_edit_in_the_middle_of_typing_is_an_undo_step_of_its_own(agentls, start):
    agentls.seed({"a.txt": "one\ntwo\n"})
    nvim = await start("a.txt", connect=True)
    await nvim.type("Gobefore")
    await nvim.until_text("one\ntwo\nbefore")
    await turn(agentls, edit("a.txt", "one", "ONE\nmore"))
    await nvim.type(" after<Esc>")
    await nvim.until_text("ONE\nmore\ntwo\nbefore after")
    await nvim.type("u")
    await nvim.until_text("ONE\nmore\ntwo\nbefore")
    await nvim.type("u")
    await nvim.until_text("one\ntwo\nbefore")


FILES = {
    "no final newline": (b"one\ntwo", "two", "TWO", b"one\nTWO"),
    "gains a final newline": (b"one\ntwo", "two", "two\n", b"one\ntwo\n"),
    "loses its final newline": (b"one\ntwo\n", "two\n", "two", b"one\ntwo"),
    "emptied": (b"one\n", "one\n", "", b""),
    "crlf": (b"one\r\ntwo\r\n", "one", "ONE\nmore", b"ONE\r\nmore\r\ntwo\r\n"),
    "mixed endings": (b"one\r\ntwo\nthree\r\n", "three", "3", b"one\r\ntwo\n3\r\n"),
    "a lone return": (b"one\rtwo\nthree\n", "three", "3", b"one\rtwo\n3\n"),
    "astral": ("😀 é 😀\n".encode(), "é 😀", "è 😁", "😀 è 😁\n".encode()),
    "bom": (b"\xef\xbb\xbfone\n", "one", "1", b"\xef\xbb\xbf1\n"),
    "latin-1": (b"caf\xe9 one\n", "one", "\xe9", b"caf\xe9 \xe9\n"),
}


async def test_a_clean_buffer_is_saved_with_only_the_edit_changed_and_no_formatter_run(agentls, start):
    agentls.seed({name: case[0] for name, case in FILES.items()})
    formatter = "vim.cmd [[autocmd BufWritePre * call setline(1, 'formatted')]]"
    nvim = await start(*FILES, init=formatter, connect=True)
    await nvim.command("argdo echo")
    for name, (_, old, new, expected) in FILES.items():
        call = await turn(agentls, edit(name, old, new))
        assert (call.status, (agentls.workspace / name).read_bytes()) == ("completed", expected), name
        assert (
            await nvim.lua("return vim.fn.undotree(vim.fn.bufnr(...)).seq_cur", f"/{name}$") == 1 or "newline" in name
        )
    assert await nvim.value("vim.fn.getbufinfo({ bufmodified = 1 })") == []


async def test_an_empty_file_and_a_file_that_is_not_on_disk_yet_can_be_written(agentls, start):
    agentls.seed({"empty.txt": ""})
    nvim = await start("empty.txt", connect=True)
    await nvim.command("split new/b.txt")
    await turn(agentls, *(Call("write", {"path": path, "content": "x\n"}) for path in ("empty.txt", "new/b.txt")))
    assert agentls.snapshot() == {"empty.txt": "x\n", "new/b.txt": "x\n"}
    await nvim.until_text("x", "empty.txt")
    await nvim.until_text("x", "b.txt")


async def test_the_daemon_follows_any_run_of_keys(agentls, start):
    agentls.seed({"a.txt": "".join(f"line {number} é😀\n" for number in range(12))})
    nvim = await start("a.txt", connect=True)
    keys = "dd yyp J oab<Esc> Ocd<CR>e<Esc> x u <C-r> gg G j k 3dd p ggdG u A<C-v><C-m>z<Esc> :m0<CR> :g/1/t.<CR> ~"
    chance, chat = random.Random(1), await agentls.chat()
    for _ in range(25):
        await nvim.lua(
            "for _, key in ipairs(...) do vim.cmd('silent! normal ' .. vim.keycode(key)) end",
            chance.choices(keys.split(), k=chance.randint(1, 6)),
        )
        if chance.random() < 0.2:
            await nvim.command(f"set fileformat={chance.choice(['unix', 'dos'])}")
        await nvim.sync()
        await nvim.command("silent write! ../copy")
        expected = (agentls.workspace.parent / "copy").read_bytes().decode()
        assert await seen_by_daemon(agentls, chat) == expected


async def seen_by_daemon(agentls, chat):
    agentls.model.reply(Call("read", {"path": "a.txt"}))
    agentls.model.reply(Call("write", {"path": "a.txt", "content": "probe"}))
    ask = (await chat.send("Look")).ask
    [preview] = (await agentls.client.call("ask.preview", askId=ask.id))["items"]
    await chat.answer("reject")
    return preview["before"]


async def test_an_edit_for_an_older_version_is_refused_whole(agentls, start):
    agentls.seed({"a.txt": "one\n", "b.txt": "one\n"})
    nvim = await start("a.txt", connect=True)
    await nvim.command("split b.txt")
    await nvim.sync()
    reply = await nvim.lua("""
      local client = vim.lsp.get_clients({ name = "agentls" })[1]
      local top = { line = 0, character = 0 }
      local changes = vim.tbl_map(function(name)
        local document = require("agentls.editor.documents").of_buffer(vim.fn.bufnr(name))
        return {
          textDocument = { uri = document.uri, version = document.version },
          edits = { { range = { start = top, ["end"] = top }, newText = "stale " } },
        }
      end, { "a.txt", "b.txt" })
      vim.fn.setline(1, "typed")
      return client.handlers["workspace/applyEdit"](nil, { edit = { documentChanges = changes } })
    """)
    assert reply == {"applied": False, "failureReason": "The buffer has changed since."}
    assert (await nvim.text("a.txt"), await nvim.text("b.txt")) == ("one", "typed")


@pytest.mark.parametrize("option", ["readonly", "nomodifiable"])
async def test_a_read_only_buffer_is_left_alone_and_the_model_is_told(agentls, start, option):
    agentls.seed({"a.txt": "one\n"})
    nvim = await start("a.txt", connect=True)
    await nvim.command(f"setlocal {option}")
    call = await turn(agentls, edit("a.txt", "one", "two"))
    assert "read-only" in call.error.message
    assert (await nvim.text(), agentls.snapshot()) == ("one", {"a.txt": "one\n"})


async def test_a_buffer_wiped_during_an_ask_is_edited_on_disk(agentls, start):
    agentls.seed({"a.txt": "one\n"})
    nvim = await start("a.txt")
    agentls.model.reply(edit("a.txt", "one", "two"))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_state("waiting")
    await nvim.type(":enew | bwipeout a.txt<CR>:AgentAnswer once<CR>")
    await nvim.until_chat("Done.")
    assert agentls.snapshot() == {"a.txt": "two\n"}


async def test_a_clean_buffer_reloads_after_a_command_and_an_unsaved_one_is_not_disturbed(agentls, start):
    agentls.seed({"a.txt": "one\n", "b.txt": "one\n"})
    agentls.configure('mode = "all"')
    nvim = await start("a.txt")
    await nvim.type(":split b.txt<CR>Amine<Esc>")
    agentls.model.reply(Call("shell", {"command": "echo changed | tee a.txt b.txt"}))
    agentls.model.reply("Done.")
    await nvim.type(":Agent Go<CR>")
    await nvim.until_text("changed", "a.txt")
    await nvim.until_chat("Done.")
    assert await nvim.text("b.txt") == "onemine"


async def test_a_range_of_an_unnamed_buffer_is_attached_and_can_be_edited(agentls, start):
    agentls.configure('mode = "all"')
    nvim = await start()
    await nvim.type("ifirst<CR>second<CR>third<Esc>")
    agentls.model.reply(edit("untitled:1", "second", "2nd"))
    agentls.model.reply("Done.")
    await nvim.type("2GV:Agent Shorten this<CR>")
    await nvim.until_text("first\n2nd\nthird")
    sent = agentls.model.requests[0].messages[-1][1]
    assert "second" in sent and "third" not in sent


async def test_a_renamed_buffer_is_known_by_its_new_name_only(agentls, start):
    agentls.seed({"a.txt": "disk\n"})
    nvim = await start("a.txt", connect=True)
    await nvim.type("ccunsaved<Esc>:file b.txt<CR>")
    await nvim.until("vim.fn.expand('%:t') == 'b.txt'")
    await nvim.sync()
    assert "disk" in (await turn(agentls, Call("read", {"path": "a.txt"}))).output
    assert "unsaved" in (await turn(agentls, Call("read", {"path": "b.txt"}))).output


async def test_the_model_is_told_which_file_the_user_came_from(agentls, start):
    agentls.seed({"a.txt": "one\ntwo\nthree\n"})
    nvim = await start("a.txt")
    agentls.model.reply("Done.")
    await nvim.type("G:Agent<CR>What is this?<C-s>")
    await nvim.until_chat("Done.")
    [user, _] = (await agentls.client.call("session.messages", sessionId=await nvim.session_id()))["items"]
    assert "a.txt" in user["focus"] and "3" in user["focus"]

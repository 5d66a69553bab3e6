"""Typing, other writers and editors that misbehave, all in the middle of an edit."""

import anyio
import pytest

from agentls.server.lsp import synced_editor as lsp_editor
from agentls.testing.model import Call, Reply
from agentls.workspace.files import disk, files
from tests.helpers.calls import edit_input, patch
from tests.helpers.turns import as_gpt, propose, tool_error, tool_output

pytestmark = pytest.mark.agentls(in_process=True)

TEXT = "one\ntwo\nthree\n"
EDIT = edit_input("a.txt", "two", "2")


@pytest.fixture
async def editor(agentls):
    agentls.seed({"a.txt": TEXT})
    editor = await agentls.editor()
    await editor.open("a.txt")
    return editor


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(lsp_editor, "LAG", 0.05)
    monkeypatch.setattr(lsp_editor, "ECHO_WAIT", 0.1)


async def test_an_approved_change_merges_with_what_was_typed_during_the_ask(agentls, editor):
    chat = await agentls.chat(mode="ask")
    await propose(agentls, chat, "edit", **EDIT)
    await editor.replace("a.txt", "one", "zero\n1")

    [call] = (await chat.answer("once")).calls
    assert "Both changes are in the file" in call.output
    assert (editor.text("a.txt"), agentls.snapshot()) == ("zero\n1\n2\nthree\n", {"a.txt": TEXT})


async def test_nothing_is_written_where_typing_overlaps_the_approved_change(agentls, editor):
    chat = await agentls.chat(mode="ask")
    await propose(agentls, chat, "edit", **EDIT)
    await editor.replace("a.txt", "two", "twofold")

    [call] = (await chat.answer("once")).calls
    assert call.error.type == "tool.execution"
    assert "Nothing was changed" in call.error.message and "the same lines" in call.error.message
    assert editor.text("a.txt") == "one\ntwofold\nthree\n"


@pytest.mark.parametrize(
    ("meanwhile", "result", "status"),
    [
        ("one\ntwo\n3\n", "one\n2\n3\n", "completed"),
        ("one\nII\nthree\n", "one\nII\nthree\n", "failed"),
        ("one\n2\nthree\n", "one\n2\nthree\n", "failed"),
    ],
    ids=["elsewhere", "the same line", "the same change"],
)
async def test_a_file_changed_on_disk_during_the_ask_loses_nothing(agentls, meanwhile, result, status):
    agentls.seed({"a.txt": TEXT})
    chat = await agentls.chat(mode="ask")
    await propose(agentls, chat, "edit", **EDIT)
    agentls.seed({"a.txt": meanwhile})

    [call] = (await chat.answer("once")).calls
    assert (call.status, agentls.snapshot()) == (status, {"a.txt": result})


async def test_a_file_created_during_the_ask_is_not_overwritten(agentls):
    chat = await agentls.chat(mode="ask")
    await propose(agentls, chat, "write", path="a.txt", content="the agent's\n")
    agentls.seed({"a.txt": "the user's\n"})

    [call] = (await chat.answer("once")).calls
    assert (call.status, agentls.snapshot()) == ("failed", {"a.txt": "the user's\n"})


@pytest.mark.parametrize("claims", [False, True], ids=["it says so", "it claims success, as stock Neovim does"])
async def test_an_edit_that_the_editor_drops_as_stale_is_merged_and_sent_again(agentls, editor, impatient, claims):
    async def type_first(params):
        editor.handlers["workspace/applyEdit"] = editor.apply_edit
        await editor.replace("a.txt", "one", "zero\none")
        assert not (await editor.apply_edit(params))["applied"]
        return {"applied": claims}

    editor.handlers["workspace/applyEdit"] = type_first
    await tool_output(agentls, await agentls.chat(mode="all"), "edit", **EDIT)
    assert (editor.text("a.txt"), agentls.snapshot()) == ("zero\none\n2\nthree\n", {"a.txt": TEXT})


async def test_an_edit_that_an_editor_misplaced_is_not_sent_twice(agentls, editor, impatient):
    async def ignore_versions(params):
        await editor.replace("a.txt", "one", "zero\none")
        params["edit"]["documentChanges"][0]["textDocument"]["version"] += 1
        return await editor.apply_edit(params)

    editor.handlers["workspace/applyEdit"] = ignore_versions
    assert "changed in some other way" in await tool_error(agentls, await agentls.chat(mode="all"), "edit", **EDIT)
    assert len(editor.sent("workspace/applyEdit")) == 1


async def refuse(editor):
    return {"applied": False, "failureReason": "The buffer is read-only."}


async def lie(editor):
    return {"applied": True}


async def crash(editor):
    raise RuntimeError("E21: Cannot make changes")


async def hang(editor):
    await anyio.sleep_forever()


async def leave(editor):
    await editor.aclose()


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        (refuse, "The buffer is read-only"),
        (lie, "does not show it"),
        (crash, "E21"),
        (hang, "did not answer"),
        (leave, "left during the edit"),
    ],
)
async def test_an_editor_that_misbehaves_fails_only_that_call(
    agentls, editor, impatient, monkeypatch, behaviour, reason
):
    if behaviour is hang:
        monkeypatch.setattr(files, "PATIENCE", 0.1)
    editor.handlers["workspace/applyEdit"] = lambda params: behaviour(editor)
    chat = await agentls.chat(mode="all")

    assert reason in await tool_error(agentls, chat, "edit", **EDIT)
    assert agentls.snapshot() == {"a.txt": TEXT}
    assert "2\ttwo" in await tool_output(agentls, chat, "read", path="a.txt")


async def test_a_failed_save_leaves_the_edit_in_the_buffer_and_says_why(agentls, editor):
    async def full(params):
        raise OSError("No space left on device")

    editor.handlers["editor.save"] = full
    output = await tool_output(agentls, await agentls.chat(mode="all"), "edit", **EDIT)
    assert "not saved" in output and "No space left" in output
    assert (editor.text("a.txt"), agentls.snapshot()) == ("one\n2\nthree\n", {"a.txt": TEXT})


async def test_a_save_that_hangs_does_not_fail_the_edit(agentls, editor, monkeypatch):
    async def apply_then_lose_patience(params):
        monkeypatch.setattr(files, "PATIENCE", 0.05)
        return await editor.apply_edit(params)

    editor.handlers |= {"workspace/applyEdit": apply_then_lose_patience, "editor.save": hang}
    assert "did not answer when asked to save" in await tool_output(
        agentls, await agentls.chat(mode="all"), "edit", **EDIT
    )


async def test_what_is_typed_just_before_the_save_is_neither_saved_nor_lost(agentls, editor, monkeypatch):
    read = disk.read

    async def slowly(path):
        if editor.text("a.txt") == "one\n2\nthree\n":
            await editor.append("a.txt", "typed")
        return await read(path)

    monkeypatch.setattr(disk, "read", slowly)
    output = await tool_output(agentls, await agentls.chat(mode="all"), "edit", **EDIT)
    assert "not saved" in output
    assert (editor.is_dirty("a.txt"), agentls.snapshot()) == (True, {"a.txt": TEXT})


async def test_a_patch_that_one_editor_refuses_is_taken_back_everywhere(agentls, editor, impatient):
    as_gpt(agentls)
    agentls.seed({"b.txt": "b\n", "c.txt": "c\n"})
    before = agentls.snapshot()
    stubborn = await agentls.editor()
    await stubborn.open("c.txt")
    stubborn.handlers["workspace/applyEdit"] = refuse
    lines = [
        line
        for name, old in [("a.txt", "two"), ("b.txt", "b"), ("c.txt", "c")]
        for line in (f"*** Update File: {name}", f"-{old}", "+new")
    ]

    assert "refused" in await tool_error(agentls, await agentls.chat(mode="all"), "apply_patch", patch=patch(*lines))
    assert len(editor.sent("workspace/applyEdit")) == 2
    assert (editor.text("a.txt"), agentls.snapshot()) == (TEXT, before)


async def test_an_interrupt_in_the_middle_of_an_edit_leaves_it_under_review(agentls, editor):
    chat = await agentls.chat(mode="all")

    async def interrupt_first(params):
        await editor.notify("session.interrupt", sessionId=chat.id)
        return await editor.apply_edit(params)

    editor.handlers["workspace/applyEdit"] = interrupt_first
    assert (await propose(agentls, chat, "edit", **EDIT)).outcome == "interrupted"
    await chat.call("changes.revert")
    assert editor.text("a.txt") == TEXT


@pytest.mark.parametrize("where", ["on disk", "in a clean buffer", "in an unsaved buffer"])
@pytest.mark.parametrize("how", ["each its own line", "all append"])
async def test_twenty_sessions_on_one_file_lose_no_update(agentls, where, how):
    agentls.seed({"a.txt": "".join(f"line {n};\n" for n in range(20)) + "end\n"})
    editor = await agentls.editor()
    if where != "on disk":
        await editor.open("a.txt")
    if where == "in an unsaved buffer":
        await editor.append("a.txt", "typed\n")

    def respond(request):
        n = request.text.split("#")[-2]
        old, new = (f"line {n};", f"done {n};") if how == "each its own line" else ("end\n", f"done {n};\nend\n")
        return Reply("Done.") if request.results else Reply(Call("edit", edit_input("a.txt", old, new)))

    agentls.model.respond(respond)
    chats = [await agentls.chat(mode="ask") for _ in range(20)]
    # All twenty work from the same text, and are then let go at once.
    asks = [(await chat.send(f"#{n}#")).ask for n, chat in enumerate(chats)]
    async with anyio.create_task_group() as tasks:
        for ask in asks:
            tasks.start_soon(lambda id=ask.id: agentls.client.call("ask.answer", askId=id, answer="once"))

    assert [(await chat.wait()).calls[0].status for chat in chats] == ["completed"] * 20
    text = agentls.snapshot()["a.txt"] if where != "in an unsaved buffer" else editor.text("a.txt")
    assert sorted(line for line in text.split("\n") if "done" in line) == sorted(f"done {n};" for n in range(20))
    assert text.endswith("end\ntyped\n" if where == "in an unsaved buffer" else "end\n")

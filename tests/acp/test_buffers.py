"""The client's `fs/*` as its buffers."""

import pytest

from agentls.testing.model import Call
from tests.helpers.turns import steps

pytestmark = pytest.mark.agentls(in_process=True)

READ = Call("read", {"path": "a.txt"})
EDIT = Call("edit", {"path": "a.txt", "old_string": "one", "new_string": "ONE"})


@pytest.fixture
async def editor(agentls, launch):
    agentls.configure('mode = "all"')
    agentls.seed({"a.txt": "one\ntwo\n"})
    editor = await launch(fs={"readTextFile": True, "writeTextFile": True})
    await editor.open()
    return editor


async def results(agentls, editor, *calls):
    """One step for each call."""
    steps(agentls, *calls, "Done.")
    await editor.prompt("Go")
    return agentls.model.requests[-1].results[-len(calls) :]


async def test_tools_see_and_change_the_unsaved_text(agentls, editor):
    editor.buffers["a.txt"] = "one\nunsaved\n"
    read, found, _, ran = await results(
        agentls, editor, READ, Call("grep", {"pattern": "unsaved|two"}), EDIT, Call("shell", {"command": "true"})
    )

    assert ("unsaved" in read, found, "a.txt" in ran) == (True, "a.txt:2:unsaved", True)
    assert (editor.buffers["a.txt"], agentls.snapshot()) == ("ONE\nunsaved\n", {"a.txt": "one\ntwo\n"})


async def test_what_the_user_types_during_an_ask_is_merged(agentls, editor):
    await editor.call("session/set_mode", sessionId=editor.session, modeId="ask")
    agentls.model.reply(EDIT)
    agentls.model.reply("Done.")
    turn = await editor.begin("Go")
    ask = await editor.until("session/request_permission")
    editor.buffers["a.txt"] = "one\ntwo\ntyped\n"
    await editor.choose(ask, "once")
    await editor.result(turn)

    assert editor.buffers["a.txt"] == "ONE\ntwo\ntyped\n"


async def test_an_edit_that_the_editor_saves_can_be_reverted_from_anywhere(agentls, editor):
    await results(agentls, editor, EDIT, Call("write", {"path": "deep/new.txt", "content": "new\n"}))
    assert agentls.snapshot() == {"a.txt": "ONE\ntwo\n", "deep/new.txt": "new\n"}
    assert [each["params"]["content"] for each in editor.messages if each.get("method") == "fs/write_text_file"] == [
        "ONE\ntwo\n"
    ]

    await agentls.client.call("changes.revert", sessionId=editor.session)
    assert agentls.snapshot() == {"a.txt": "one\ntwo\n"}


async def test_a_clean_buffer_that_has_not_reloaded_yields_to_the_disk(agentls, editor):
    editor.buffers["a.txt"] = "one\ntwo\n"
    *_, read = await results(agentls, editor, READ, Call("shell", {"command": "echo newer > a.txt"}), READ)
    assert "newer" in read


async def test_saving_and_typing_between_turns_is_no_conflict(agentls, editor):
    editor.buffers["a.txt"] = "first draft\n"
    await results(agentls, editor, READ)
    agentls.seed({"a.txt": "second draft\n"})
    editor.buffers["a.txt"] = "third draft\n"

    found, read = await results(agentls, editor, Call("grep", {"pattern": "draft"}), READ)
    assert (found, "Conflict" in read) == ("a.txt:1:third draft", False)


async def test_a_file_that_the_client_cannot_decode_is_edited_on_disk(agentls, editor):
    agentls.seed({"a.txt": b"one caf\xe9\n"})
    await results(agentls, editor, EDIT)
    assert (agentls.workspace / "a.txt").read_bytes() == b"ONE caf\xe9\n"


async def test_a_refused_write_fails_the_edit(agentls, editor):
    serve = editor.serve
    refusal = {"error": {"code": -32603, "message": "read-only buffer"}}
    editor.serve = lambda method, params: refusal if "write" in method else serve(method, params)

    [result] = await results(agentls, editor, EDIT)
    assert ("read-only buffer" in result, agentls.snapshot()) == (True, {"a.txt": "one\ntwo\n"})


async def test_other_clients_sessions_do_not_depend_on_this_editor(agentls, editor):
    editor.buffers["a.txt"] = "unsaved\n"
    await results(agentls, editor, READ)
    agentls.model.reply(READ)
    agentls.model.reply("Done.")
    assert "two" in (await (await agentls.chat()).send("Go")).calls[0].output


async def test_an_edit_that_the_client_formats_as_it_saves_can_be_reverted(agentls, editor):
    editor.format = lambda text: f"# formatted\n{text.replace('ONE', 'Uno')}"
    [result] = await results(agentls, editor, EDIT)
    assert ("reformatted" in result, agentls.snapshot()) == (True, {"a.txt": "# formatted\nUno\ntwo\n"})

    assert (await agentls.client.call("changes.revert", sessionId=editor.session))["conflicts"] == []
    assert agentls.snapshot() == {"a.txt": "one\ntwo\n"}


async def test_a_buffer_over_the_limit_of_a_file_is_refused_and_the_disk_does_not_stand_in(agentls, editor):
    editor.buffers["a.txt"] = "one" + "x" * 19_000_000 + "\u00e9" * 600_000  # the limit is of bytes
    refused = await results(agentls, editor, READ, EDIT)
    assert ["over the limit of 20 MB" in each for each in refused] == [True, True]
    assert agentls.snapshot() == {"a.txt": "one\ntwo\n"}

    editor.buffers["a.txt"] = "small again\n"
    assert "small again" in (await results(agentls, editor, READ))[0]

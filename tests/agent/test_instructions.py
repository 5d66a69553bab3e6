from itertools import pairwise

import pytest

from agentls.testing.model import Call, Gate, Reasoning
from tests.helpers.calls import read
from tests.helpers.checks import in_process, refused
from tests.helpers.views import inbox, prompts, said

pytestmark = pytest.mark.usefixtures("obliging_model")


def block(request):
    return request.system[request.system.index("Workspace:") :]


@in_process
async def test_the_system_prompt_holds_the_instructions_in_order(agentls):
    (agentls.home / "AGENTS.md").write_text("USER RULES")
    agentls.seed({".git/HEAD": "", "AGENTS.md": "REPO RULES", "CLAUDE.md": "IGNORED", "app/CLAUDE.md": "APP RULES"})
    chat = await agentls.chat(workspace=agentls.workspace / "app")
    await chat.call("context.put", key="ticket", value={"id": 7})

    await chat.send("Go")

    system = agentls.model.requests[0].system
    places = [
        system.index(text) for text in ("You are", "Workspace:", "USER RULES", "REPO RULES", "APP RULES", '{"id":7}')
    ]
    assert places == sorted(places) and "IGNORED" not in system


@in_process
async def test_a_change_is_told_as_a_note_and_the_block_stays_as_it_was(agentls):
    agentls.seed({"AGENTS.md": "Use tabs."})
    chat = await agentls.chat()
    await chat.send("One")

    agentls.seed({"AGENTS.md": "Use spaces."})
    await chat.send("Two")
    (agentls.workspace / "AGENTS.md").unlink()
    await chat.call("session.update", agent="plan", model="scripted/claude-x")
    await chat.send("Three")

    first, second, third = agentls.model.requests
    assert block(first) == block(second) == block(third) and first.system != third.system
    assert "Use spaces." in said(second) and "Disregard" in said(third)
    assert [message.type for message in await chat.history()] == ["user", "assistant"] * 3
    assert "Use spaces." not in str(chat.events.all)


@in_process
async def test_a_nested_file_is_told_once_the_model_works_beneath_it(agentls):
    agentls.seed({"lib/AGENTS.md": "LIB RULES", "lib/deep/a.txt": "a", "other/AGENTS.md": "OTHER RULES"})
    agentls.model.reply(read("lib/deep/a.txt"))
    chat = await agentls.chat()

    await chat.send("Go")
    await chat.send("More")

    assert [request.text.count("LIB RULES") for request in agentls.model.requests] == [0, 1, 1]
    assert "OTHER RULES" not in agentls.model.requests[-1].text


@in_process
async def test_a_link_out_of_the_workspace_is_not_followed(agentls):
    (agentls.workspace.parent / "private.txt").write_text("PRIVATE")
    (agentls.workspace / "AGENTS.md").symlink_to("../private.txt")

    await (await agentls.chat()).send("Go")

    assert "PRIVATE" not in agentls.model.requests[0].text


@in_process
async def test_an_unreadable_source_fails_the_first_request_and_later_keeps_its_value(agentls):
    rules = agentls.workspace / "AGENTS.md"
    rules.mkdir()
    chat = await agentls.chat()

    turn = await chat.send("One")

    assert (turn.error.type, await inbox(chat), agentls.model.requests) == ("instructions.unreadable", ["One"], [])
    rules.rmdir()
    rules.write_text("RULES")
    await chat.call("session.resume")
    rules.unlink()
    rules.mkdir()
    assert (await chat.send("Two")).outcome == "completed"
    assert said(agentls.model.requests[1]) == "One\nTwo"


@in_process
async def test_context_entries_hold_any_json_up_to_a_limit(agentls):
    chat = await agentls.chat()

    await chat.call("context.put", key="nothing", value=None)
    await chat.call("context.put", key="full", value="x" * 8190)
    with refused("context.too-large"):
        await chat.call("context.put", key="full", value="x" * 8191)
    await chat.call("context.put", key="gone", value=1)
    await chat.call("context.remove", key="gone")

    assert (await chat.call("context.list"))["items"] == [
        {"key": "full", "value": "x" * 8190},
        {"key": "nothing", "value": None},
    ]


@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses"])
async def test_each_request_extends_the_last_across_restarts_too(agentls, wire):
    agentls.use_wire(wire)
    agentls.seed({"a.txt": "a", "AGENTS.md": "Old."})
    agentls.model.reply(Reasoning("hm"), "Reading.", read(), Call("nonsense", "{"))
    chat, other = await agentls.chat(), await agentls.chat()
    await chat.send("One")
    agentls.seed({"AGENTS.md": "New."})
    await chat.call("context.put", key="k", value=1)
    await chat.send("Two")
    await agentls.restart()
    await chat.send("Three")
    await other.send("Elsewhere")

    *ours, theirs = agentls.model.requests
    history = "messages" if wire == "openai-chat" else "input"
    for earlier, later in pairwise(request.body for request in ours):
        assert later | {history: later[history][: len(earlier[history])]} == earlier
    assert len({request.cache_key for request in ours}) == 1
    assert theirs.cache_key != ours[0].cache_key and 0 < len(theirs.cache_key) <= 64


@in_process
async def test_a_tool_stays_on_offer_after_it_stops_working(agentls):
    chat = await agentls.chat()
    await chat.send("One")
    editor = await agentls.editor()
    await chat.send("Two")
    await editor.aclose()
    await chat.send("Three")

    assert ["diagnostics" in request.tools for request in agentls.model.requests] == [False, True, True]


@in_process
async def test_a_fork_takes_history_and_instructions_as_they_stood_and_outlives_its_parent(agentls):
    agentls.seed({"AGENTS.md": "Old rules."})
    chat = await agentls.chat()
    await chat.call("context.put", key="k", value="early")
    for text in ("One", "Two"):
        await chat.send(text, id=text)
    await chat.send("Three", id="Three")
    await chat.call("context.put", key="k", value="late")
    await chat.send("Four")

    fork = await chat.call("session.fork", message_id="Three")
    second = await agentls.client.call("session.fork", sessionId=fork["id"], messageId="Two")
    for doomed in (chat.id, fork["id"]):
        await agentls.client.call("session.delete", sessionId=doomed)
    chat = await agentls.chat(session_id=second["id"])
    await chat.send("Instead")

    request = agentls.model.requests[-1]
    assert request.messages == [("user", "One"), ("assistant", "Fine."), ("user", "Instead")]
    assert request.system == agentls.model.requests[0].system
    assert (await chat.call("context.list"))["items"] == [{"key": "k", "value": "early"}]


@in_process
async def test_moving_interrupts_resets_the_instructions_and_keeps_waiting_input(agentls):
    agentls.seed({"a/AGENTS.md": "RULES OF A", "b/AGENTS.md": "RULES OF B"})
    agentls.model.reply("Working", gate := Gate())
    chat = await agentls.chat(workspace=agentls.workspace / "a")
    await chat.start("One")
    await gate.reached()
    await chat.start("Two", delivery="queue")

    moved = await chat.call("session.update", workspace=str(agentls.workspace / "b"))

    assert (moved["status"], moved["outcome"], await inbox(chat)) == ("idle", "interrupted", ["Two"])
    await chat.call("session.resume")
    request = agentls.model.requests[-1]
    assert "RULES OF B" in request.system and "RULES OF A" not in request.text
    assert await prompts(chat) == ["One", "Two"]

"""Permissions and questions."""

import pytest

from agentls.testing.model import Call
from tests.helpers.event_log import failing_inserts

pytestmark = pytest.mark.agentls(in_process=True)

TOUCH = Call("shell", {"command": "touch made"})
QUESTION = Call("question", {"question": "Which one?", "options": ["red", "blue"]})


async def test_an_edit_asks_with_its_diff_and_changes_nothing_before_the_answer(agentls, editor):
    agentls.seed({"a.txt": "old\n"})
    agentls.model.reply(Call("edit", {"path": "a.txt", "old_string": "old", "new_string": "new"}))
    agentls.model.reply("Done.")
    turn = await editor.begin("Go")
    ask = await editor.until("session/request_permission")

    call = ask["params"]["toolCall"]
    assert call["toolCallId"] == editor.calls()[0]["toolCallId"]
    assert call["content"] == [
        {"type": "diff", "path": str(agentls.workspace / "a.txt"), "oldText": "old\n", "newText": "new\n"}
    ]
    assert agentls.snapshot() == {"a.txt": "old\n"}
    await editor.choose(ask, "once")
    assert (await editor.result(turn))["stopReason"] == "end_turn"
    assert agentls.snapshot() == {"a.txt": "new\n"}


async def test_always_saves_the_rule_that_it_names(agentls, editor):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    turn = await editor.begin("Go")
    ask = await editor.until("session/request_permission")
    [always] = [option for option in ask["params"]["options"] if option["kind"] == "allow_always"]
    await editor.choose(ask, always["optionId"])
    await editor.result(turn)

    [rule] = (await agentls.client.call("rule.list", workspace=str(agentls.workspace)))["items"]
    assert always["name"] == f"Always allow {rule}"


async def test_the_suggestion_is_offered_for_each_scope(agentls, editor):
    agentls.model.reply(Call("shell", {"command": "ls"}))
    agentls.model.reply("Done.")
    turn = await editor.begin("Go")
    ask = await editor.until("session/request_permission")
    options = ask["params"]["options"]
    assert [option["optionId"] for option in options] == ["once", "always", "user", "session", "project", "reject"]
    assert options[2]["name"] == "Allow look:* in all projects"
    await editor.choose(ask, "user")
    await editor.result(turn)
    assert (await agentls.client.call("rule.list", workspace=str(agentls.workspace), scope="user"))["items"] == [
        "look:*"
    ]


async def test_the_rule_can_be_edited_where_the_editor_has_forms(agentls, launch):
    editor = await launch(elicitation={"form": {}})
    await editor.open()
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    turn = await editor.begin("Go")
    await editor.choose(await editor.until("session/request_permission"), "edit")
    await editor.send(id=(await editor.until("elicitation/create"))["id"], result={"action": "cancel"})
    await editor.choose(await editor.until("session/request_permission"), "edit")
    for rule, said in (("bash:touch *", "save"), ("shell:touch *", "Did you mean")):
        form = await editor.until("elicitation/create")
        assert said in form["params"]["message"]
        await editor.send(id=form["id"], result={"action": "accept", "content": {"rule1": rule, "scope": "user"}})

    assert (await editor.result(turn))["stopReason"] == "end_turn"
    saved = await agentls.client.call("rule.list", workspace=str(agentls.workspace), scope="user")
    assert (saved["items"], agentls.snapshot()) == (["shell:touch *"], {"made": ""})


@pytest.mark.parametrize(
    "result",
    [
        {"outcome": {"outcome": "selected", "optionId": "reject"}},
        {"outcome": {"outcome": "cancelled"}},
        {"outcome": {"outcome": "selected", "optionId": "never offered"}},
        None,
    ],
)
async def test_anything_but_a_yes_refuses(agentls, editor, result):
    agentls.model.reply(TOUCH)
    turn = await editor.begin("Go")
    await editor.send(id=(await editor.until("session/request_permission"))["id"], result=result)

    assert (await editor.result(turn))["stopReason"] == "cancelled"
    assert agentls.snapshot() == {}


async def test_an_ask_that_another_client_answers_is_withdrawn(agentls, editor):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    turn = await editor.begin("Go")
    ask = await editor.until("session/request_permission")
    await (await agentls.chat(session_id=editor.session)).answer("once")

    assert (await editor.until("$/cancel_request"))["params"] == {"requestId": ask["id"]}
    await editor.choose(ask, "reject")
    assert (await editor.result(turn))["stopReason"] == "end_turn"


async def test_an_ask_waits_for_the_next_editor(agentls, editor, launch):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    await editor.begin("Go")
    await editor.until("session/request_permission")
    await editor.quit()

    later = await launch()
    await later.open("session/load", editor.session)
    await later.choose(await later.until("session/request_permission"), "once")

    assert (await later.until("agent_message_chunk"))["content"]["text"] == "Done."
    assert [call["status"] for call in later.calls()] == ["completed"]


async def test_an_editor_that_cannot_ask_says_where_to_answer(agentls, editor):
    agentls.model.reply(TOUCH)
    await editor.begin("Go")
    ask = await editor.until("session/request_permission")
    await editor.send(id=ask["id"], error={"code": -32601, "message": "Method not found"})

    assert "agentls attach" in (await editor.until("agent_message_chunk"))["content"]["text"]
    assert len((await agentls.client.call("ask.list"))["items"]) == 1


async def test_a_childs_ask_comes_to_its_roots_editor(agentls, editor):
    for reply in (Call("delegate", {"tasks": ["Make it"]}), TOUCH, "Made.", "Done."):
        agentls.model.reply(reply)
    turn = await editor.begin("Go")
    await editor.choose(await editor.until("session/request_permission"), "once")
    await editor.result(turn)

    assert [call["status"] for call in editor.calls()] == ["completed", "completed"]
    assert agentls.snapshot() == {"made": ""}


@pytest.mark.parametrize(
    ("content", "answer"), [({"choice": "red"}, "red"), ({"choice": "red", "text": "teal"}, "teal")]
)
async def test_a_question_is_a_form_where_the_editor_has_them(agentls, launch, content, answer):
    editor = await launch(elicitation={"form": {}})
    await editor.open()
    agentls.model.reply(QUESTION)
    agentls.model.reply("Done.")
    turn = await editor.begin("Go")
    form = await editor.until("elicitation/create")
    assert form["params"]["requestedSchema"]["properties"]["choice"]["enum"] == ["red", "blue"]
    await editor.send(id=form["id"], result={"action": "accept", "content": content})
    await editor.result(turn)

    assert agentls.model.requests[-1].results == [f"The user answered: {answer}"]


async def test_elsewhere_questions_are_put_in_the_chat_and_the_next_prompts_answer_them(agentls, editor):
    agentls.model.reply(QUESTION, Call("question", {"question": "How big?"}))
    agentls.model.reply("Done.")

    assert (await editor.prompt("Go"), editor.said()) == ("end_turn", "Which one?\n- red\n- blue")
    assert (await editor.prompt("teal"), editor.said()[-8:]) == ("end_turn", "How big?")
    assert (await editor.prompt("huge"), editor.said()[-5:]) == ("end_turn", "Done.")
    assert agentls.model.requests[-1].results == ["The user answered: teal", "The user answered: huge"]


async def test_what_is_attached_to_an_answer_reaches_the_model(agentls, editor):
    agentls.model.reply(QUESTION)
    agentls.model.reply("Done.")
    await editor.prompt("Go")

    swatch = {"type": "resource", "resource": {"uri": "untitled:swatch", "text": "#008080"}}
    assert await editor.prompt("Like", swatch) == "end_turn"
    assert agentls.model.requests[-1].results == ["The user answered: Like @untitled:swatch"]
    assert "#008080" in agentls.model.requests[-1].text


@pytest.mark.agentls(in_process=False)
async def test_an_answer_that_cannot_be_stored_is_asked_for_again(agentls, editor):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    async with failing_inserts(agentls, "saved_rules"):
        turn = await editor.begin("Go")
        await editor.choose(await editor.until("session/request_permission"), "always")
        assert "answer was not taken" in (await editor.until("agent_message_chunk"))["content"]["text"]

    await editor.choose(await editor.until("session/request_permission"), "once")
    assert ((await editor.result(turn))["stopReason"], agentls.snapshot()) == ("end_turn", {"made": ""})

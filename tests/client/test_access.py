"""What a caller may do at each access level, and what a session may do with its `tools`."""

import pytest

from agentls.testing.model import Call
from agentls_protocol.methods import METHODS
from tests.helpers.checks import refusal

pytestmark = pytest.mark.agentls(in_process=True)

LEVELS = ["observe", "prompt", "full"]
TOUCH = Call("shell", {"command": "touch a"})


@pytest.mark.parametrize("access", LEVELS)
async def test_every_method_is_refused_exactly_below_its_level(agentls, access):
    client = await agentls.connect(access)
    requests = [method for method in METHODS.values() if method.result and method.access != "daemon"]
    # An unknown param makes each call fail before it does anything.
    denied = {each.name for each in requests if (await refusal(client.call(each.name, typo=1))).type == "access.denied"}
    assert denied == {each.name for each in requests if LEVELS.index(each.access) > LEVELS.index(access)}


async def test_an_observer_follows_a_turn_and_cannot_touch_it(agentls):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    ask = (await chat.send("Go")).ask
    observed = (await agentls.connect("observe")).session(chat.id)

    assert await observed.asks() == [ask]
    for request in (observed.answer(ask, "reject"), observed.interrupt(), observed.prompt("Stop")):
        assert (await refusal(request)).type == "access.denied"
    await chat.answer("once")
    assert (await observed.wait()).text == "Done."


async def test_a_prompter_runs_turns_and_has_no_way_to_grant_a_permission(agentls):
    agentls.model.reply(TOUCH)
    client = await agentls.connect("prompt")
    chat = await agentls.chat(client=client)
    assert (await chat.send("Go")).ask

    ways = [
        chat.answer("once"),
        chat.answer("always"),
        chat.start("Go", allow=["shell:*"]),
        chat.call("session.update", mode="all"),
        client.create_session(agentls.workspace, mode="all"),
    ]
    assert [(await refusal(way)).type for way in ways] == ["access.denied"] * len(ways)
    assert ((await chat.answer("reject")).outcome, agentls.snapshot()) == ("interrupted", {})


async def test_a_tool_outside_the_sessions_list_is_neither_offered_nor_run(agentls):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    turn = await (await agentls.chat(mode="all", tools=["read", "g*"])).send("Go")
    assert sorted(agentls.model.requests[0].tools) == ["glob", "grep", "read"]
    assert (turn.calls[0].error.type, agentls.snapshot()) == ("tool.unknown", {})


@pytest.mark.agentls(in_process=False)
async def test_lowered_access_stays_lowered_after_a_reconnect(agentls):
    observer = await agentls.connect("observe")
    await agentls.restart()
    assert (await refusal(observer.create_session(agentls.workspace))).type == "access.denied"

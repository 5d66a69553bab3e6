"""Requests that a client sends back to back, without waiting for the replies."""

import json

import pytest

from agentls.testing.model import Call, Gate
from tests.helpers.checks import in_process
from tests.helpers.views import inbox, prompts, said
from tests.server.raw import framed, raw, request

pytestmark = [in_process, pytest.mark.usefixtures("obliging_model")]

SCHEMA = {"type": "object"}


async def burst(agentls, chat, *calls):
    """Sends all in one write. Returns each reply's result or error type, by its place, in the order of arrival."""
    frames = [request(method, key, sessionId=chat.id, **params) for key, (method, params) in enumerate(calls)]
    async with raw(agentls) as client:
        await client.stream.send(b"".join(map(framed, frames)))
        replies = [await client.receive() for _ in calls]
    return {reply["id"]: reply["error"]["data"]["type"] if "error" in reply else reply["result"] for reply in replies}


async def test_nothing_overtakes_a_prompt_that_is_slow_to_admit(agentls):
    agentls.model.reply(Call("submit", {"first": True}))
    chat = await agentls.chat()

    replies = await burst(
        agentls,
        chat,
        ("session.prompt", {"id": "a", "text": "first", "delivery": "queue", "outputSchema": SCHEMA}),
        ("session.prompt", {"text": "second", "delivery": "queue"}),
        ("session.wait", {"inputId": "a"}),
        ("session.wait", {}),
    )

    assert (replies[2]["output"], replies[3]["text"]) == ({"first": True}, "Fine.")
    assert await prompts(chat) == ["first", "second"]


async def test_an_interrupt_stops_the_prompt_that_was_sent_before_it(agentls):
    agentls.model.reply(Gate())
    chat = await agentls.chat()

    await burst(agentls, chat, ("session.prompt", {"text": "Go", "outputSchema": SCHEMA}), ("session.interrupt", {}))

    session = await chat.call("session.get")
    assert (session["status"], session["outcome"]) == ("idle", "interrupted")


async def test_a_prompt_has_the_tools_that_were_registered_before_it(agentls):
    chat = await agentls.chat()
    tool = {"name": "mine", "description": "Mine.", "inputSchema": SCHEMA}
    async with raw(agentls) as client:
        prompt = request("session.prompt", 2, sessionId=chat.id, text="Go")
        await client.stream.send(framed(request("tool.register", tools=[tool])) + framed(prompt))
        await chat.events.until("run.ended")

    assert "mine" in agentls.model.requests[0].tools


@pytest.mark.parametrize("start", ["session.resume", "session.compact"])
async def test_a_run_that_is_interrupted_before_it_begins_takes_no_input(agentls, start):
    chat = await agentls.chat()
    await chat.send("Before")
    if start == "session.resume":
        await chat.start("Go", run=False)
    # The run gets no chance to begin between two notifications of one read.
    both = [{"method": method, "params": {"sessionId": chat.id}} for method in (start, "session.interrupt")]
    async with raw(agentls) as client:
        await client.stream.send(b"".join(framed(json.dumps(each).encode()) for each in both))
        await chat.events.until("run.ended", outcome="interrupted")

    assert len(await inbox(chat)) == 1


async def test_a_delete_waits_for_the_rewind_before_it(agentls):
    agentls.model.reply(Call("write", {"path": "new.txt", "content": "x"}))
    agentls.model.reply(gate := Gate())
    chat = await agentls.chat(mode="all")
    await chat.start("Go", id="go")
    await gate.reached()

    replies = await burst(agentls, chat, ("session.rewind", {"messageId": "go"}), ("session.delete", {}))

    assert list(replies.items()) == [(0, {"paths": [str(agentls.workspace / "new.txt")], "conflicts": []}), (1, {})]
    assert agentls.snapshot() == {}


async def test_a_resume_does_not_bring_back_the_turn_that_is_being_rewound(agentls):
    agentls.model.reply(Call("write", {"path": "new.txt", "content": "x"}))
    agentls.model.fail(401, "Bad key")
    chat = await agentls.chat(mode="all")
    await chat.send("Go", id="go")

    await burst(agentls, chat, ("session.rewind", {"messageId": "go"}), ("session.resume", {}))

    assert (len(agentls.model.requests), await chat.history()) == (2, [])


async def test_waiting_for_an_input_follows_its_turn_once_that_is_resumed(agentls):
    agentls.model.fail(401, "Bad key")
    chat = await agentls.chat()
    await chat.send("Go", id="go")

    replies = await burst(agentls, chat, ("session.resume", {}), ("session.wait", {"inputId": "go"}))

    assert replies[0] == replies[1] == {"outcome": "completed", "text": "Fine."}


async def test_a_long_history_is_read_in_pieces_and_still_whole(agentls):
    chat, texts = await agentls.chat(), [f"prompt {number}." for number in range(650)]
    await burst(agentls, chat, *(("session.prompt", {"id": text, "text": text, "run": False}) for text in texts))
    await chat.call("session.resume")

    assert list(await burst(agentls, chat, ("session.usage", {}), ("session.get", {}))) == [1, 0]

    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])
    await fork.send("More")
    assert said(agentls.model.requests[-1]).split() == " ".join([*texts, "More"]).split()

    rewind = ("session.rewind", {"messageId": texts[2], "revert": False})
    replies = await burst(agentls, chat, ("session.export", {"format": "json"}), rewind)
    assert [message["text"] for message in json.loads(replies[0]["text"])["messages"][:-1]] == texts
    assert await prompts(chat) == texts[:2]

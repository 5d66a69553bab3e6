"""What survives a restart and what does not, shown with the public kit alone."""

import itertools
from contextlib import suppress

import anyio
import pytest

from agentls.testing.model import Call, Reply
from agentls_client import AgentlsError


async def state(agentls, chat):
    methods = ("session.get", "session.messages", "input.list", "context.list", "changes.list")
    rules = await agentls.client.call("rule.list", workspace=str(agentls.workspace))
    return [rules, *[await chat.call(method) for method in methods]]


async def test_stored_state_holds_across_five_restarts(agentls):
    chat = await agentls.chat()
    for number in range(5):
        agentls.model.reply(Call("write", {"path": f"{number}.txt", "content": "x"}))
        agentls.model.reply(f"Answer {number}.")
        await chat.call("context.put", key=f"key{number}", value=number)
        await chat.send(f"Prompt {number}")
        assert (await chat.answer("always")).text == f"Answer {number}."
        await chat.start(f"Waiting {number}", run=False)
        before, pid = await state(agentls, chat), agentls.pid

        if number % 2:
            await agentls.kill()
        await agentls.restart()

        assert agentls.pid != pid
        assert await state(agentls, chat) == before
    assert [event.seq for event in chat.events.all] == list(range(1, len(chat.events.all) + 1))
    assert all(f"Answer {number}." in agentls.model.requests[-1].text for number in range(4))
    await chat.call("changes.revert")
    assert agentls.snapshot() == {}


async def test_memory_does_not_survive_and_old_handles_say_so(agentls):
    agentls.model.reply(Call("shell", {"command": "sleep 300", "background": True}))
    agentls.model.reply(Call("write", {"path": "a", "content": "x"}))
    chat = await agentls.chat()
    turn = await chat.send("Go", allow=["shell:sleep *"])
    job = turn.calls[0].output.split()[2].rstrip(".")

    await agentls.kill()
    await agentls.restart()

    with pytest.raises(AgentlsError) as stale:
        await agentls.client.session(chat.id).answer(turn.ask, "once")
    assert stale.value.type == "ask.gone"
    agentls.model.reply(Call("job", {"id": job}))
    agentls.model.reply("It is gone.")
    (call,) = (await chat.send("And the job?")).calls
    assert "gone" in call.error.message
    assert agentls.snapshot() == {}


async def test_a_kill_amid_writes_keeps_all_that_was_acknowledged_and_nothing_torn(agentls):
    agentls.model.respond(lambda request: Reply("Fine."))
    chat = await agentls.chat()
    acknowledged, enough, numbers = set(), anyio.Event(), itertools.count()

    def text(name):
        return f"{name} " * 10_000

    async def write():
        with suppress(AgentlsError):
            for name in map(str, numbers):
                await chat.call("session.prompt", id=name, text=text(name), run=False)
                acknowledged.add(name)
                if len(acknowledged) == 20:
                    enough.set()

    async with anyio.create_task_group() as tasks:
        for _ in range(8):  # so that some write is always under way
            tasks.start_soon(write)
        await enough.wait()
        await agentls.kill()
    await agentls.restart()

    stored = {each["id"]: each["text"] for each in (await chat.call("input.list"))["items"]}
    assert acknowledged <= set(stored)
    assert stored == {name: text(name) for name in stored}
    assert (await chat.send("Go on")).text == "Fine."

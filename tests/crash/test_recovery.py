"""kill -9 in the middle of each kind of work."""

import os
import sqlite3
from contextlib import closing

import anyio
import psutil
import pytest

from agentls.testing.model import Call, Gate, Hosted, Reply
from tests.helpers.calls import shell
from tests.helpers.checks import refused
from tests.helpers.event_log import assert_logs_well_formed
from tests.helpers.views import inbox, outcomes, said


async def crash(agentls, chat):
    """Kills and restarts the daemon, and returns the turn as recovery left it."""
    requests = len(agentls.model.requests)
    await agentls.kill()
    await agentls.restart()
    turn = await chat.wait()
    assert (turn.outcome, turn.error.type, (await chat.call("session.get"))["status"]) == ("failed", "aborted", "idle")
    assert len(agentls.model.requests) == requests
    await assert_logs_well_formed(agentls)
    return turn


async def next_request(agentls, chat):
    agentls.model.reply("Back.")
    assert (await chat.send("Again")).text == "Back."
    return agentls.model.requests[-1]


async def checkpointed(agentls, text):
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db:
        # A checkpoint is not announced to anyone, so there is no signal to wait for.
        while text not in "".join(row[0] for row in db.execute("SELECT text FROM checkpoints")):
            await anyio.sleep(0.05)


async def test_during_a_command(agentls):
    agentls.model.reply(shell("setsid sleep 300 & echo started; sleep 301"), shell("touch later"))
    chat = await agentls.chat(mode="all")
    await chat.start("Go")
    await checkpointed(agentls, "started")
    processes = psutil.Process(agentls.pid).children(recursive=True)
    assert sum(process.name() == "sleep" for process in processes) == 2

    turn = await crash(agentls, chat)

    alive = psutil.wait_procs(processes, timeout=10)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert outcomes(turn) == ["aborted", "aborted"] and "later" not in agentls.snapshot()
    running, waiting = (await next_request(agentls, chat)).results
    assert "may have had effects" in running and "started\n" in running and "never started" in waiting


async def test_during_an_ask(agentls):
    agentls.model.reply(shell("touch ran"))
    chat = await agentls.chat()
    ask = (await chat.send("Go")).ask
    await chat.call("session.prompt", text="queued", delivery="queue")

    turn = await crash(agentls, chat)

    assert "never started" in turn.calls[0].error.message
    assert ((await chat.call("ask.list"))["items"], await inbox(chat)) == ([], ["queued"])
    with refused("ask.gone"):
        await agentls.client.call("ask.answer", askId=ask.id, answer="once")
    await next_request(agentls, chat)
    assert agentls.snapshot() == {}


async def test_during_text(agentls):
    agentls.model.reply("Once upon", Gate())
    chat = await agentls.chat()
    await chat.start("Go")
    await checkpointed(agentls, "Once upon")

    turn = await crash(agentls, chat)

    assert turn.text == said(await next_request(agentls, chat), "assistant") == "Once upon"


async def test_during_tool_input(agentls):
    agentls.model.reply(Call("write", {"path": "a.txt", "content": "x" * 100}, pause=Gate()))
    chat = await agentls.chat(mode="all")
    await chat.start("Go")
    await chat.events.until_delta("toolInput")

    turn = await crash(agentls, chat)

    assert outcomes(turn) == ["aborted"] and "never started" in (await next_request(agentls, chat)).results[0]
    assert agentls.snapshot() == {}


async def test_during_a_hosted_tool(agentls):
    agentls.use_wire("anthropic")
    agentls.model.reply(Hosted("web_search", {"query": "q"}), Gate())
    chat = await agentls.chat()
    await chat.start("Go")
    await chat.events.until("tool.called")

    assert outcomes(await crash(agentls, chat)) == ["aborted"]
    await next_request(agentls, chat)


async def test_during_a_compaction(agentls):
    agentls.model.queue(Reply("One."), Reply("Sum", gate := Gate()))
    chat = await agentls.chat()
    await chat.send("Go")
    await chat.call("session.compact")
    await gate.reached()

    await crash(agentls, chat)

    assert (await chat.history())[-1].status == "failed"
    assert said(await next_request(agentls, chat), "assistant") == "One."


@pytest.mark.parametrize(
    ("found", "told"), [("old\n", "still holds the old"), ("new\n", "holds the new"), ("?", "neither")]
)
async def test_during_an_edit_the_error_says_what_the_file_holds(agentls, found, told):
    agentls.seed({"a.txt": "old\n"})
    os.mkfifo(agentls.home / "hold")
    agentls.configure(f'[[hooks.after_tool]]\ncommand = "cat {agentls.home}/hold"')
    agentls.model.reply(Call("edit", {"path": "a.txt", "old_string": "old", "new_string": "new"}))
    chat = await agentls.chat(mode="all")
    await chat.start("Go")
    await chat.events.until("changes.updated")
    agentls.seed({"a.txt": found})

    turn = await crash(agentls, chat)

    assert told in turn.calls[0].error.message

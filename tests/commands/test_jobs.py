"""Background commands and the `job` tool."""

import os
import re

import pytest

from agentls.testing.model import Call
from tests.helpers.processes import TREE, TREE_SIZE, Lifeline
from tests.helpers.turns import propose, run_command

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture
async def chat(agentls):
    os.mkfifo(agentls.workspace / "go")
    return await agentls.chat(mode="all")


async def start(agentls, chat, command, **options):
    return re.search(r"job (\w+)", (await run_command(agentls, chat, command, background=True, **options)).output)[1]


async def job(agentls, chat, **arguments):
    [done] = (await propose(agentls, chat, "job", **arguments)).calls
    return done.output or done.error.message


async def test_a_job_is_read_piece_by_piece_and_wakes_the_session_when_it_ends(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    command = f"exec 3<> go; {Lifeline.HOLD} echo one; {Lifeline.ALIVE}; read <&3; printf 't%s' wo; exit 4"
    job_id = await start(agentls, chat, command)
    await lifeline.alive()
    assert (await job(agentls, chat, id=job_id)).startswith(f"one\n[Job {job_id} (running)")
    assert (await job(agentls, chat, id=job_id)).startswith("(no new output)")
    assert await job(agentls, chat) == f"Job {job_id} (running): {command}"

    (agentls.workspace / "go").write_text("\n")
    for _ in range(5):
        await chat.events.until("run.ended")
    told = agentls.model.requests[-1].messages[-1][1]
    assert f"Job {job_id} (exit code 4)" in told
    assert "two" in told


async def test_stopping_a_job_ends_its_tree_and_wakes_nobody(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"{TREE} wait")
    await lifeline.alive(TREE_SIZE)
    assert "(stopped)" in await job(agentls, chat, id=job_id, action="stop")
    assert not lifeline.is_held()
    assert "has ended" not in agentls.model.requests[-1].text


async def test_a_job_that_was_waited_for_is_reported_once(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"exec 3<> go; {Lifeline.HOLD} {Lifeline.ALIVE}; read <&3; echo finished")
    await lifeline.alive()
    agentls.model.reply(Call("job", {"id": job_id, "wait": 60}))
    await chat.start("Wait")
    await chat.events.until("tool.started", name="job")
    (agentls.workspace / "go").write_text("\n")
    assert (await chat.wait()).calls[0].output.startswith(f"finished\n[Job {job_id} (exit code 0)")
    assert "has ended" not in agentls.model.requests[-1].text


async def test_polling_a_job_is_not_being_stuck(agentls, chat):
    job_id = await start(agentls, chat, "sleep 300")
    for _ in range(4):
        agentls.model.reply(Call("job", {"id": job_id}))
    assert (await chat.send("Poll")).outcome == "completed"


async def test_a_job_may_have_a_timeout(agentls, chat):
    job_id = await start(agentls, chat, "sleep 300", timeout=0.2)
    assert "timed out after 0.2 s" in await job(agentls, chat, id=job_id, wait=60)


async def test_a_job_belongs_to_its_session_and_goes_with_it(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"{TREE} wait")
    await lifeline.alive(TREE_SIZE)
    assert "gone" in await job(agentls, await agentls.chat(mode="all"), id=job_id, action="stop")
    await chat.call("session.interrupt")
    assert lifeline.is_held()
    await chat.call("session.delete")
    await lifeline.gone()


@pytest.mark.agentls(in_process=False)
async def test_a_job_from_before_a_restart_is_gone(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"{TREE} wait")
    await lifeline.alive(TREE_SIZE)
    await agentls.restart()
    assert not lifeline.is_held()
    assert await start(agentls, chat, "sleep 300") != job_id
    assert f"Job {job_id} is gone" in await job(agentls, chat, id=job_id)

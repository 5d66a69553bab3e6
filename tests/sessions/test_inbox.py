import asyncio

import anyio
import pytest

from agentls.testing.model import Call, Drop, Gate, Reply
from tests.helpers.checks import in_process, refused
from tests.helpers.views import inbox, prompts, said

pytestmark = in_process


async def stalled(agentls, *rest):
    """A chat whose first reply stalls at the returned gate."""
    agentls.model.reply("Working", gate := Gate(), *rest)
    chat = await agentls.chat(mode="all")
    await chat.start("first", id="first")
    await gate.reached()
    await chat.events.until_delta("text")
    return chat, gate


async def test_the_same_id_is_admitted_once_but_still_wakes_the_session(agentls):
    agentls.model.reply("Done.")
    chat = await agentls.chat()

    await chat.start("Go", id="p1", run=False)
    await chat.start("Go", id="p1", run=False)
    assert (await inbox(chat), (await chat.call("session.get"))["status"]) == (["Go"], "idle")
    await chat.send("Go", id="p1")
    turn = await chat.send("Go", id="p1")

    assert (turn.text, await prompts(chat), len(agentls.model.requests)) == ("Done.", ["Go"], 1)
    with refused("input.conflict"):
        await chat.start("Something else", id="p1")


async def test_racing_retries_of_one_prompt_are_one_input(agentls):
    chat = await agentls.chat()

    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(lambda: chat.call("session.prompt", text="Go", id="p", run=False, output_schema={}))

    assert await inbox(chat) == ["Go"]


async def test_steers_join_together_at_the_next_step_and_queued_prompts_one_by_one_after(agentls):
    chat, gate = await stalled(agentls, Call("glob", {"pattern": "*"}))
    agentls.model.respond(lambda request: Reply(f"Answer {len(agentls.model.requests)}"))

    for text, delivery in [("queued 1", "queue"), ("steer 1", "steer"), ("queued 2", "queue"), ("steer 2", "steer")]:
        await chat.start(text, id=text, delivery=delivery)
    gate.open()
    await chat.call("session.wait")

    assert await prompts(chat) == ["first", "steer 1", "steer 2", "queued 1", "queued 2"]
    answers = [(await chat.call("session.wait", input_id=key))["text"] for key in await prompts(chat)]
    assert answers == ["Answer 2"] * 3 + ["Answer 3", "Answer 4"]
    assert (await agentls.record(chat.id)).types.count("run.started") == 1


async def test_waiting_for_an_input_ends_with_its_own_turn(agentls):
    chat, first = await stalled(agentls, " done")
    agentls.model.reply(second := Gate(), "Later.")
    await chat.call("session.prompt", text="next", delivery="queue")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(chat.wait)
        await chat.call("session.get")
        first.open()

    assert (await chat.call("session.wait", input_id="first"))["text"] == "Working done"
    assert (await chat.call("session.get"))["status"] == "running"
    second.open()


async def test_a_finished_job_steers_as_input_that_is_not_the_users(agentls):
    agentls.model.reply(
        Call("shell", {"command": "until [ -e go ]; do sleep 0.01; done; echo built", "background": True})
    )
    agentls.model.reply("Started.")
    agentls.model.reply("It is built.")
    chat = await agentls.chat(mode="all")
    await chat.send("Build")

    agentls.seed({"go": ""})
    await chat.events.until("run.ended", text="It is built.")

    assert [m.synthetic for m in await chat.history() if m.type == "user"] == [False, True]
    assert "not from the user" in said(agentls.model.requests[-1])


async def test_a_finished_job_does_not_hand_the_run_back_to_the_client_that_started_it(agentls, probe):
    agentls.model.reply(Call("shell", {"command": "until [ -e go ]; do sleep 0.01; done", "background": True}))
    earlier = await agentls.chat(mode="all", client=await agentls.connect())
    await earlier.send("Build")
    chat, gate = await agentls.chat(session_id=earlier.id), Gate()
    agentls.model.reply("Working", gate)
    await chat.start("Meanwhile")
    await gate.reached()

    agentls.seed({"go": ""})
    for _ in ("Build", "Meanwhile", "the job"):
        await chat.events.until("input.admitted")
    gate.open()
    await chat.call("session.wait")

    assert "not from the user" in said(agentls.model.requests[-1])
    assert "look" in agentls.model.requests[-1].tools


async def test_a_second_resume_joins_the_run(agentls):
    agentls.model.fail(401, "bad key")
    agentls.model.reply(gate := Gate(), "Done.")
    chat = await agentls.chat()
    assert (await chat.send("Go")).outcome == "failed"
    results = []

    async def resume():
        results.append(await chat.call("session.resume"))

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(resume)
        tasks.start_soon(resume)
        await gate.reached()
        gate.open()

    assert results == [{"outcome": "completed", "text": "Done."}] * 2
    assert len(agentls.model.requests) == 2


async def test_resuming_with_nothing_to_do_makes_no_request(agentls):
    agentls.model.reply("Done.")
    chat = await agentls.chat()

    assert await chat.call("session.resume") == {"outcome": None, "text": ""}
    await chat.send("Go")

    assert (await chat.call("session.resume"))["outcome"] == "completed"
    assert len(agentls.model.requests) == 1


async def test_sessions_run_at_the_same_time(agentls):
    gates = [(await stalled(agentls))[1] for _ in range(12)]

    assert (await agentls.client.call("daemon.status"))["running"] == 12
    for gate in gates:
        gate.open()


async def test_an_interrupt_keeps_waiting_input_and_does_not_start_it(agentls):
    chat, gate = await stalled(agentls)
    await chat.start("steer")
    await chat.start("queued", delivery="queue")

    await chat.call("session.interrupt")

    await gate.abandoned()
    assert (await chat.call("session.get"))["status"] == "idle"
    assert ((await chat.wait()).outcome, await inbox(chat)) == ("interrupted", ["steer", "queued"])
    agentls.model.respond(lambda request: Reply("Done."))
    await chat.call("session.resume")
    assert await prompts(chat) == ["first", "steer", "queued"]


async def test_a_prompt_right_behind_an_interrupt_gets_its_run(agentls):
    chat, _ = await stalled(agentls)
    agentls.model.reply("New answer.")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(chat.call, "session.interrupt")
        tasks.start_soon(lambda: chat.call("session.prompt", text="instead"))

    assert (await chat.call("session.wait"))["text"] == "New answer."


async def test_interrupting_an_idle_session_does_nothing(agentls):
    chat = await agentls.chat()

    await chat.call("session.interrupt")

    assert (await agentls.record(chat.id)).types == ["session.created"]


async def test_a_steer_that_came_during_a_failed_step_gets_its_run(agentls):
    chat, gate = await stalled(agentls, Drop())
    agentls.model.reply("Steered.")
    await chat.start("steer")

    gate.open()

    assert (await chat.wait()).text == "Steered."
    assert (await chat.call("session.wait", input_id="first"))["outcome"] == "failed"


async def test_waiting_input_can_be_withdrawn_but_not_once_it_is_taken(agentls):
    chat, gate = await stalled(agentls)
    await chat.start("never mind", id="p2")

    await chat.call("input.withdraw", input_id="p2")

    with refused("input.withdrawn"):
        await chat.call("session.wait", input_id="p2")
    with refused("input.taken"):
        await chat.call("input.withdraw", input_id="first")
    with refused("input.not-found"):
        await chat.call("input.withdraw", input_id="p3")
    gate.open()
    await chat.call("session.wait")
    assert await prompts(chat) == ["first"]


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"text": " \n"}, "input.empty"),
        ({"text": "x" * (4 * 2**20 + 1)}, "input.too-large"),
        ({"text": "Go", "allow": ["nonsense"]}, "permission.invalid-rule"),
        ({"text": "Go", "delivery": "later"}, "rpc.invalid-params"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_prompt_changes_nothing(agentls, params, error):
    chat = await agentls.chat()

    with refused(error):
        await chat.call("session.prompt", **params)

    assert (await agentls.record(chat.id)).types == ["session.created"]


async def test_a_prompt_of_a_megabyte_arrives_whole(agentls):
    agentls.model.reply("Read.")
    text = "é" * 2**20

    await (await agentls.chat()).send(text)

    assert said(agentls.model.requests[0]) == text


async def test_with_no_model_the_prompt_waits_until_there_is_one(agentls):
    (agentls.home / "config.toml").write_text("")
    agentls.model.reply("Hello.")
    chat = await agentls.chat()

    turn = await chat.send("Hi")

    assert (turn.error.type, await inbox(chat)) == ("model.none", ["Hi"])
    agentls.configure("")
    assert (await chat.call("session.resume"))["text"] == "Hello."


async def test_a_long_prompt_keeps_its_place_though_it_is_stored_in_stages(agentls):
    chat, gate = await stalled(agentls)
    long = "word " * 30_000
    agentls.model.reply("Read.")
    agentls.model.reply("Done.")

    await asyncio.gather(*(chat.call("session.prompt", text=text, delivery="queue") for text in (long, "last")))
    gate.open()

    assert (await chat.call("session.wait"))["text"] == "Done."
    assert await prompts(chat) == ["first", long, "last"]

"""A turn's own limits and deny rules."""

import pytest

from agentls.testing.model import Call, Gate, Reply
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Tokens
from tests.extensions.servers import add_server, odd_server
from tests.helpers.calls import delegate, read, shell, write
from tests.helpers.checks import in_process
from tests.helpers.turns import play, script
from tests.helpers.views import children

pytestmark = in_process

PRICED = "[providers.scripted.models.test]\nprice = {input = 1, output = 0}\ncontext = 100_000_000"
DIME = Tokens(input=100_000)


def busy_work(usage=None):
    return [Reply(Call("glob", {"pattern": f"{number}*"}), usage=usage) for number in range(30)]


async def test_a_turn_may_take_all_its_steps_and_no_more_and_the_next_is_free(agentls):
    chat = await agentls.chat()
    agentls.model.queue(*busy_work()[:1], Reply("Done."))
    assert (await chat.send("Two", limits={"steps": 2})).outcome == "completed"

    agentls.model.queue(*busy_work()[:5], Reply("Done."))
    stopped = await chat.send("Many", limits={"steps": 2})
    ending = (await chat.call("session.get"))["ending"]

    assert (stopped.outcome, [call.status for call in stopped.calls]) == ("step-limit", ["completed"] * 2)
    assert (ending["message"], len(agentls.model.requests)) == ("Stopped at this turn's limit of 2 steps.", 4)
    assert (await chat.send("On")).outcome == "completed"


@pytest.mark.parametrize(("limits", "outcome"), [({"steps": 8}, "step-limit"), ({"cost": 0.7}, "cost-limit")])
async def test_children_spend_from_the_same_limit(agentls, limits, outcome):
    agentls.configure(PRICED)
    script(agentls, {"Root": [Reply(delegate("Task"), usage=DIME), "Done."], "Task": busy_work(DIME)})
    chat = await agentls.chat()

    turn = await chat.send("Root", limits=limits)

    assert (turn.outcome, (await children(agentls, chat.id))["Task"]["outcome"]) == (outcome, outcome)
    assert len(agentls.model.requests) == 8  # the root's step is charged as it ends


async def test_earlier_turns_do_not_count_towards_the_cost(agentls):
    agentls.configure(PRICED)
    chat = await agentls.chat()
    agentls.model.reply("Dear.", usage=Tokens(input=5_000_000))
    await chat.send("One")
    agentls.model.queue(*busy_work(DIME)[:2], Reply("Cheap.", usage=DIME))
    assert (await chat.send("Two", limits={"cost": 0.25})).outcome == "completed"


async def test_a_cost_limit_with_no_price_is_refused_before_anything_is_spent(agentls):
    turn = await (await agentls.chat()).send("Go", limits={"cost": 1})
    assert (turn.outcome, turn.error.type, agentls.model.requests) == ("failed", "limit.no-price", [])


async def test_such_a_limit_does_not_fail_the_turn_that_it_would_steer(agentls):
    agentls.model.reply(gate := Gate(), "Done.")
    await (chat := await agentls.chat()).start("Go")
    await gate.reached()
    with pytest.raises(AgentlsError, match="no price"):
        await chat.call("session.prompt", text="Cheaply", limits={"cost": 1})
    gate.open()
    assert (await chat.wait()).outcome == "completed"


@pytest.mark.parametrize("stall", ["reply", "command", "ask", "child"])
async def test_the_time_limit_stops_whatever_is_under_way(agentls, stall):
    stalls = {"reply": Gate(), "command": shell("sleep 600"), "ask": write("a.txt"), "child": delegate("Task")}
    script(agentls, {"Root": [stalls[stall], "Done."], "Task": [Gate()]})
    chat = await agentls.chat()

    input_id = await chat.start("Root", limits={"seconds": 0.5}, allow=["shell:sleep *"])
    result = await chat.call("session.wait", input_id=input_id)

    assert (result["outcome"], result["ending"]["message"]) == ("time-limit", "Stopped at this turn's limit of 0.5 s.")
    assert {each["status"] for each in (await children(agentls, chat.id)).values()} <= {"idle"}
    assert (await chat.call("ask.list"))["items"] == []


async def test_the_time_limit_cuts_short_the_wait_for_a_server(agentls, tmp_path):
    add_server(agentls, "odd", command=odd_server(tmp_path / "never"), wait=600)
    turn = await (await agentls.chat()).send("Go", limits={"seconds": 0.5})
    assert (turn.outcome, agentls.model.requests) == ("time-limit", [])


async def test_a_background_child_keeps_the_rules_and_the_time_of_the_turn_that_started_it(agentls):
    later, never = Gate(), Gate()
    script(agentls, {"Root": [delegate("Task", wait=False), "Left."], "Task": [Reply(later, write("a.txt")), never]})
    chat = await agentls.chat(mode="all")
    assert (await chat.send("Root", deny=["edit:*"], limits={"seconds": 4})).outcome == "completed"
    assert (await chat.send("A turn with no bounds")).outcome == "completed"

    later.open()
    await never.abandoned()

    child = agentls.client.session((await children(agentls, chat.id))["Task"]["id"])
    assert ((await child.wait()).outcome, agentls.snapshot()) == ("time-limit", {})


async def test_a_report_cannot_start_work_past_the_limit(agentls):
    gate = Gate()
    script(agentls, {"Root": [delegate("Task", wait=False), "Left.", write("a.txt")], "Task": [Reply(gate, "Done.")]})
    chat = await agentls.chat(mode="all")
    assert (await chat.send("Root", limits={"steps": 3})).outcome == "completed"
    await chat.events.until("run.ended")

    gate.open()

    assert ((await chat.events.until("run.ended")).data["outcome"], agentls.snapshot()) == ("step-limit", {})


async def test_deny_beats_the_mode_and_allow_hides_files_from_searches_and_ends_with_its_turn(agentls):
    agentls.seed({"private.txt": "needle one", "open.txt": "needle two"})
    chat = await agentls.chat(mode="all")
    calls = Call("grep", {"pattern": "needle"}), read("private.txt"), shell("touch a")
    agentls.model.reply(*calls)
    agentls.model.reply("Done.")

    turn = await chat.send("Go", deny=["read:private.txt", "shell:touch *"], allow=["shell:touch *"])

    assert [call.status for call in turn.calls] == ["completed", "failed", "failed"]
    assert ("needle one" in turn.calls[0].output, "needle two" in turn.calls[0].output) == (False, True)
    await play(agentls, chat, "Seen.")
    await chat.send("Again", deny=["read:private.txt"])
    await chat.send("Look", attachments=[{"type": "file", "path": "private.txt"}])
    assert "needle one" in agentls.model.requests[-1].text
    turn = await play(agentls, chat, *calls)
    assert ([call.status for call in turn.calls], "needle one" in turn.calls[0].output) == (["completed"] * 3, True)


async def test_a_steer_lifts_nothing(agentls):
    agentls.model.reply(gate := Gate(), Call("glob", {"pattern": "*"}))
    agentls.model.reply(write("a.txt"))
    chat = await agentls.chat(mode="all")
    await chat.start("Go", deny=["edit:*"], limits={"steps": 2})
    await gate.reached()
    await chat.start("And more", limits={"steps": 50})
    gate.open()
    assert ((await chat.wait()).outcome, agentls.snapshot()) == ("step-limit", {})


@pytest.mark.agentls(in_process=False)
async def test_a_resumed_turn_keeps_its_rules_across_a_restart_and_takes_new_limits(agentls):
    agentls.model.queue(*busy_work()[:4], Reply(write("a.txt")), Reply("Done."))
    chat = await agentls.chat(mode="all")
    await chat.send("Go", deny=["edit:*"], limits={"steps": 1})
    await agentls.restart()

    assert (await chat.call("session.resume", limits={"steps": 2}))["outcome"] == "step-limit"
    assert len(agentls.model.requests) == 3
    assert ((await chat.call("session.resume"))["outcome"], agentls.snapshot()) == ("completed", {})


@pytest.mark.parametrize("heard", [False, True])
async def test_a_report_that_is_resumed_keeps_the_rules_of_the_turn_before_it(agentls, heard):
    chat, child, parent = await agentls.chat(mode="all"), Gate(), Gate()
    replies = {"Go": [delegate("Child", wait=False), "Started."], "Child": [Reply(child, "Done.")]}
    script(agentls, replies)
    await chat.send("Go", deny=["edit:*"])
    await child.reached()
    if heard:
        agentls.model.reply(parent)
        child.open()
        await parent.reached()
    await chat.call("session.interrupt")
    for _ in ("the prompt", "the report"):
        await chat.events.until("input.admitted")

    agentls.model.reply(write("a.txt"))
    await chat.call("session.resume")

    assert (await chat.events.until("tool.failed")).data["error"]["type"] == "permission.rejected"


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"deny": ["push"]}, "permission.invalid-rule"),
        ({"deny": ["shell:^git (push|pull)"]}, "permission.invalid-rule"),
        ({"limits": {"steps": 0}}, "rpc.invalid-params"),
        ({"limits": {"minutes": 5}}, "rpc.invalid-params"),
        ({"text": "/compact", "limits": {"seconds": 5}}, "command.invalid"),
    ],
)
async def test_bounds_that_could_not_hold_are_refused(agentls, params, error):
    with pytest.raises(AgentlsError) as refusal:
        await (await agentls.chat()).call("session.prompt", **{"text": "Go"} | params)
    assert refusal.value.type == error

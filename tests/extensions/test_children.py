import re
import time

import pytest

from agentls.testing.model import Call, Failure, Gate, Reply
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Tokens
from tests.helpers.calls import delegate, read, write
from tests.helpers.checks import refusal
from tests.helpers.processes import programs
from tests.helpers.turns import script
from tests.helpers.views import children, requests_of, said

pytestmark = pytest.mark.agentls(in_process=True)

COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
PRICED = "[providers.scripted.models.test]\nprice = {input = 1, output = 0}\ncontext = 100_000_000"
DOLLAR = Tokens(input=1_000_000)


async def test_a_fan_out_runs_at_once_and_reports_in_task_order(agentls):
    gates = {f"Task {number}": Gate() for number in range(8)}
    replies = {task: [Reply(gate, f"Answer {task[-1]}")] for task, gate in gates.items()}
    script(agentls, {"Root": [delegate(*gates), "Done."], **replies})
    chat = await agentls.chat()
    await chat.start("Root, with a private aside")

    for gate in gates.values():
        await gate.reached()
    for gate in reversed(gates.values()):
        gate.open()
    turn = await chat.wait()

    (call,) = turn.calls
    places = [call.output.index(f"Answer {number}") for number in range(8)]
    assert (turn.outcome, places) == ("completed", sorted(places))
    found = await children(agentls, chat.id)
    assert call.children == [found[task]["id"] for task in gates]
    assert {(child["workspace"], child["agent"], child["status"]) for child in found.values()} == {
        (str(agentls.workspace), "build", "idle")
    }
    assert "private aside" not in requests_of(agentls, "Task 0")[0].text
    assert [session["id"] for session in (await agentls.client.call("session.list"))["items"]] == [chat.id]


async def test_a_background_child_wakes_its_parent_with_synthetic_input(agentls):
    gate = Gate()
    script(agentls, {"Root": [delegate("Slow", wait=False), "Started.", "Heard."], "Slow": [Reply(gate, "Found it.")]})
    chat = await agentls.chat()
    turn = await chat.send("Root")
    assert (turn.text, turn.calls[0].body) == ("Started.", "")
    await chat.events.until("run.ended")

    gate.open()

    assert (await chat.events.until("run.ended")).data["text"] == "Heard."
    report = (await chat.history())[-2]
    assert report.synthetic
    assert report.text.endswith(f"## Task 1 ({turn.calls[0].children[0]}): completed\nFound it.")


async def test_a_child_with_a_schema_must_submit_a_result_that_fits(agentls):
    script(
        agentls,
        {
            "Root": [delegate("Careless", "Stubborn", output_schema=COUNT), "Done."],
            "Careless": [Call("submit", {"count": "many"}), Call("submit", {"count": 7}), "Submitted."],
            "Stubborn": ["I prefer prose."],
        },
    )
    chat = await agentls.chat()

    turn = await chat.send("Root")

    assert turn.outcome == "completed"
    assert '{"count":7}' in turn.calls[0].output
    found = await children(agentls, chat.id)
    assert (found["Careless"]["outcome"], found["Stubborn"]["outcome"]) == ("completed", "failed")
    assert found["Stubborn"]["error"]["message"] in turn.calls[0].output


async def test_a_child_that_fails_costs_only_its_task(agentls):
    script(agentls, {"Root": [delegate("Bad", "Good"), "Done."], "Bad": [Failure(400, "Not today")], "Good": ["Fine."]})

    turn = await (await agentls.chat()).send("Root")

    assert turn.outcome == "completed"
    assert "Not today" in turn.calls[0].output
    assert "Fine." in turn.calls[0].output


@pytest.mark.parametrize(
    ("settings", "call", "words"),
    [
        ("limits.fan_out = 2", delegate("a", "b", "c"), "2"),
        ("limits.children = 1", delegate("a", "b"), "1"),
        ("", delegate("a", agent="nobody"), "nobody"),
        ("", delegate("a", output_schema={"type": "nope"}), "Schema"),
        ("", delegate("a", " "), "empty"),
        ("", delegate(), "tasks"),
    ],
)
async def test_a_call_that_cannot_work_starts_no_child(agentls, settings, call, words):
    agentls.configure(settings)
    script(agentls, {"Root": [call, "Done."], "": ["A child ran."]})
    chat = await agentls.chat()

    turn = await chat.send("Root")

    assert (turn.outcome, await children(agentls, chat.id)) == ("completed", {})
    assert words in turn.calls[0].error.message


async def test_the_cap_on_children_counts_the_whole_tree_even_when_calls_race(agentls):
    agentls.configure("limits.children = 3")
    both = Reply(delegate("Leaf", output_schema=COUNT), delegate("Leaf", output_schema=COUNT))
    script(
        agentls, {"Root": [delegate("A", "B"), "Done."], "Leaf": [Call("submit", {"count": 1})], "": [both, "Done."]}
    )
    chat = await agentls.chat()

    await chat.send("Root")

    leaves = []
    for child in (await children(agentls, chat.id)).values():
        leaves += (await agentls.client.call("session.list", parentId=child["id"]))["items"]
    assert len(leaves) == 1


async def test_at_the_depth_limit_a_child_cannot_delegate(agentls):
    script(agentls, {"Root": [delegate("A"), "."], "A": [delegate("B"), "."], "B": [delegate("C"), "."]})

    assert (await (await agentls.chat()).send("Root")).outcome == "completed"

    assert ["delegate" in requests_of(agentls, prompt)[0].tools for prompt in ("Root", "A", "B")] == [True, True, False]
    assert requests_of(agentls, "C") == []


@pytest.mark.parametrize("wait", [True, False])
async def test_an_interrupt_follows_the_tree(agentls, wait):
    leaf, root = Gate(), Gate()
    script(agentls, {"Root": [delegate("A", wait=wait), Reply(root)], "A": [delegate("B")], "B": [Reply("So", leaf)]})
    chat = await agentls.chat()
    await chat.start("Root")
    await leaf.reached()

    await chat.call("session.interrupt")

    child = (await children(agentls, chat.id))["A"]
    grandchild = (await children(agentls, child["id"]))["B"]
    assert {(each["status"], each["outcome"]) for each in (child, grandchild)} == {("idle", "interrupted")}
    await leaf.abandoned()
    assert (await chat.wait()).outcome == "interrupted"
    assert (await chat.call("session.get"))["status"] == "idle"


async def test_interrupting_one_child_lets_its_parent_go_on(agentls):
    gate = Gate()
    script(agentls, {"Root": [delegate("Stuck", "Good"), "Done."], "Stuck": [Reply(gate)], "Good": ["Fine."]})
    chat = await agentls.chat()
    await chat.start("Root")
    await gate.reached()

    await agentls.client.call("session.interrupt", sessionId=(await children(agentls, chat.id))["Stuck"]["id"])

    turn = await chat.wait()
    assert turn.outcome == "completed"
    assert "interrupted" in turn.calls[0].output


async def test_deleting_a_session_stops_and_deletes_its_children(agentls):
    gate = Gate()
    script(agentls, {"Root": [delegate("Slow", wait=False), "Started."], "Slow": [Reply(gate)]})
    chat = await agentls.chat()
    (child,) = (await chat.send("Root")).calls[0].children
    await gate.reached()

    await chat.call("session.delete")

    await gate.abandoned()
    with pytest.raises(AgentlsError) as error:
        await agentls.client.call("session.get", sessionId=child)
    assert error.value.type == "session.not-found"


async def test_children_charge_their_root(agentls):
    agentls.configure(PRICED)

    def steps(task):
        return [Reply(delegate(task), usage=DOLLAR), Reply("Done.", usage=DOLLAR)]

    script(agentls, {"Root": steps("A"), "A": steps("B"), "B": [Reply("Done.", usage=DOLLAR)]})
    chat = await agentls.chat()

    await chat.send("Root")

    session = await chat.call("session.get")
    assert (session["cost"], session["tokens"]["input"]) == (5, 5_000_000)


async def test_children_share_their_roots_limit_on_cost(agentls):
    agentls.configure(f"limits.cost = 2.5\n{PRICED}")
    spending = [Reply(Call("glob", {"pattern": f"*{number}"}), usage=DOLLAR) for number in range(9)]
    script(agentls, {"Root": [Reply(delegate("Spend"), usage=DOLLAR), "Done."], "Spend": spending})
    chat = await agentls.chat()

    turn = await chat.send("Root")

    assert (turn.outcome, (await children(agentls, chat.id))["Spend"]["outcome"]) == ("cost-limit", "cost-limit")
    assert len(agentls.model.requests) <= 4


async def test_children_share_their_roots_limit_on_requests_at_once(agentls):
    agentls.configure("limits.parallel_requests = 1")
    first, second = Gate(), Gate()
    agentls.model.reply(delegate("A", "B"))
    agentls.model.reply(first, "One.")
    agentls.model.reply(second, "Two.")
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.start("Root")
    await first.reached()

    await children(agentls, chat.id)
    opened = time.perf_counter()
    first.open()
    second.open()

    assert (await chat.wait()).text == "Done."
    assert agentls.model.requests[2].received > opened


async def test_the_model_is_told_of_the_users_agents(agentls):
    agentls.configure('agents.critic = {description = "Finds fault", prompt = "Be harsh."}')
    script(agentls, {"Root": [delegate("A", agent="critic"), "."], "A": ["Faulty."]})

    await (await agentls.chat()).send("Root")

    assert "critic: Finds fault" in agentls.model.requests[0].system
    assert requests_of(agentls, "A")[0].system.startswith("Be harsh.")


async def test_every_child_is_heard_even_when_the_answers_are_long(agentls):
    tasks = [f"Task {number}" for number in range(8)]
    script(agentls, {"Root": [delegate(*tasks), "."], **{task: [f"Gist of {task}. " + "x" * 9000] for task in tasks}})

    await (chat := await agentls.chat()).send("Root")

    report = requests_of(agentls, "Root")[-1].results[0]
    assert [task for task in tasks if f"Gist of {task}" not in report] == []
    agentls.model.reply(Call("grep", {"pattern": "Gist", "path": re.findall(r"agentls-output:\w+", report)[3]}))
    assert "Gist of Task 3" in (await chat.send("Look closer.")).calls[0].output


async def test_nested_children_finish_under_the_tightest_limits(agentls):
    agentls.configure("limits = {parallel_tools = 1, parallel_requests = 1}")
    script(agentls, {"Root": [delegate("A1", "A2"), "Done."], "A": [delegate("B1", "B2"), "."], "B": ["."]})

    assert (await (await agentls.chat()).send("Root")).text == "Done."
    assert len(requests_of(agentls, "B")) == 4


async def test_deleting_a_child_lets_its_parent_go_on(agentls):
    gate = Gate()
    script(agentls, {"Root": [delegate("Stuck", "Good"), "Done."], "Stuck": [Reply(gate)], "Good": ["Fine."]})
    chat = await agentls.chat()
    await chat.start("Root")
    await gate.reached()

    await agentls.client.call("session.delete", sessionId=(await children(agentls, chat.id))["Stuck"]["id"])

    turn = await chat.wait()
    assert turn.text == "Done."
    assert "Fine." in turn.calls[0].output


async def test_what_a_child_leaves_running_ends_with_its_task(agentls):
    leaves = Reply(Call("shell", {"command": "sleep 600", "background": True}), Call("cell", {"code": "1"}))
    script(agentls, {"Root": [delegate("A"), "Done."], "A": [leaves, "."]})

    await (await agentls.chat(mode="all")).send("Root")

    assert requests_of(agentls, "A")[-1].results[1] == "1"
    assert programs(agentls) == []


async def test_only_a_root_session_can_leave_children_in_the_background(agentls):
    script(agentls, {"Root": [delegate("A"), "."], "A": [delegate("B", wait=False), "."], "B": ["It is here."]})

    await (await agentls.chat()).send("Root")

    assert "It is here." in requests_of(agentls, "A")[1].results[0]


@pytest.mark.parametrize(
    ("wait", "killed"),
    [(True, False), *(pytest.param(wait, True, marks=pytest.mark.agentls(in_process=False)) for wait in (True, False))],
)
async def test_a_stop_or_a_crash_does_not_cost_the_answers_of_the_children_that_were_done(agentls, wait, killed):
    chat, gate = await agentls.chat(), Gate()
    replies = {"Root": [delegate("Slow", "Quick", wait=wait), "Done."], "Slow": [Reply(gate)], "Quick": ["It is 42."]}
    script(agentls, replies)
    await chat.start("Root")
    _, quick = (await chat.events.until("tool.delegated")).data["children"]
    await agentls.client.call("session.wait", sessionId=quick)
    await gate.reached()
    if not wait:
        await chat.wait()

    if killed:
        await agentls.kill()
        await agentls.restart()
    else:
        await chat.call("session.interrupt")

    await chat.send("Go on")
    request = agentls.model.requests[-1]
    assert "\n".join([said(request), *request.results]).count("): completed\nIt is 42.") == 1


async def test_a_background_childs_changes_are_undone_with_the_turn_that_delegated_and_no_later_one(agentls):
    chat, gate = await agentls.chat(mode="all"), Gate()
    child = [Reply(gate, read("none.txt")), write("b.txt"), "Written."]
    script(agentls, {"Root": [delegate("Child", wait=False), "Done."], "Child": child})
    [child_id] = (await chat.send("Root", id="first")).calls[0].children
    await chat.send("A question", id="second")
    gate.open()
    await agentls.client.call("session.wait", sessionId=child_id)

    for prompt, files in [("second", {"b.txt": "new\n"}), ("first", {})]:
        await chat.call("session.rewind", message_id=prompt)
        assert agentls.snapshot() == files


async def test_planning_does_not_take_its_tools_from_a_background_child(agentls):
    chat = await agentls.chat(mode="all")
    script(agentls, {"Root": [delegate("Child", wait=False), "Done."], "Child": [Reply(Gate())]})
    await chat.send("Root")
    assert (await refusal(chat.start("/plan The next thing"))).type == "plan.busy"

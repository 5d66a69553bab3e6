import base64

import pytest

from agentls.process.output import MAX_OUTPUT
from agentls.testing.model import Call, Gate
from tests.helpers.calls import read, shell
from tests.helpers.checks import in_process, refused
from tests.helpers.event_log import failing_inserts
from tests.helpers.probe import change, look
from tests.helpers.views import outcomes


@in_process
async def test_a_tool_starts_while_the_model_is_still_streaming(agentls, probe):
    agentls.model.reply(look("a"), look("b"), gate := Gate(), "That is all.")
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.start("Go")

    await probe.arrival("a")
    await gate.reached()
    probe.release("a", "b")
    gate.open()

    assert (await chat.wait()).outcome == "completed"


@in_process
async def test_reads_run_side_by_side_and_a_call_with_effects_alone(agentls, probe):
    agentls.model.reply(look("a"), look("b"), change("c"), look("d"))
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.start("Go")

    await probe.arrival("a", "b")
    probe.release("b", "a")
    await probe.arrival("c")
    probe.release("c", "d")
    await chat.wait()

    moves = [(e.type, e.data["name"]) for e in chat.events.all if e.type in ("tool.started", "tool.completed")]
    started, completed = "tool.started", "tool.completed"
    assert moves == [
        *[(started, "look")] * 2,
        *[(completed, "look")] * 2,
        (started, "change"),
        (completed, "change"),
        (started, "look"),
        (completed, "look"),
    ]
    assert agentls.model.requests[1].results == ["a done", "b done", "c done", "d done"]


@in_process
async def test_no_more_tools_run_at_once_than_the_cap(agentls, probe):
    agentls.configure("[limits]\nparallel_tools = 2")
    agentls.model.reply(look("a"), look("b"), look("c"))
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.start("Go")

    await probe.arrival("a", "b")
    await chat.events.until("tool.called", input={"key": "c"})
    assert [part.status for part in (await chat.history())[1].parts] == ["running", "running", "pending"]
    probe.release("a", "b", "c")

    assert outcomes(await chat.wait()) == ["completed"] * 3


@in_process
async def test_a_call_id_is_unique_only_within_its_message(agentls):
    agentls.seed({"a.txt": "first", "b.txt": "second"})
    agentls.model.reply(read("a.txt", id="tool_0"))
    agentls.model.reply(read("b.txt", id="tool_0"))
    agentls.model.reply("Done.")

    turn = await (await agentls.chat()).send("Go")

    assert [call.call_id for call in turn.calls] == ["tool_0", "tool_0"]
    first, second = agentls.model.requests[-1].results
    assert "first" in first and "second" in second


@in_process
@pytest.mark.parametrize(
    ("call", "error", "told"),
    [
        (Call("teleport"), "tool.unknown", "Use one of: read"),
        (Call("read", '{"path": '), "tool.invalid-input", "not a JSON object"),
        (Call("read", "[1]"), "tool.invalid-input", "not a JSON object"),
        (Call("read", '{"path": ' + "[" * 300 + "]" * 300 + "}"), "tool.invalid-input", "not a JSON object"),
        (Call("read", {"path": 5}), "tool.invalid-input", "path"),
        (Call("read", '{"path": "\\ud800"}'), "tool.execution", "\ufffd"),
        (read("missing.txt"), "tool.execution", "missing.txt"),
        (shell("rm -r ."), "permission.rejected", "Nothing changed"),
    ],
)
async def test_a_bad_call_goes_back_to_the_model_and_the_turn_goes_on(agentls, call, error, told):
    agentls.configure('[permissions]\ndeny = ["shell:rm *"]')
    agentls.model.reply(call)
    agentls.model.reply("Sorry.")

    turn = await (await agentls.chat()).send("Go")

    assert (turn.outcome, outcomes(turn)) == ("completed", [error])
    assert told in agentls.model.requests[1].results[0]


@in_process
async def test_a_bug_in_a_tool_is_that_tools_error(agentls, monkeypatch):
    monkeypatch.setattr("agentls.tools.todo.TodosUpdated", None)
    agentls.model.reply(Call("todo", {"todos": []}))
    agentls.model.reply("Oh.")

    turn = await (await agentls.chat()).send("Go")

    assert (turn.outcome, outcomes(turn)) == ("completed", ["unknown"])


@in_process
async def test_a_call_runs_the_tool_that_was_advertised(agentls):
    def answer() -> str:
        """Answers."""
        return "here"

    await agentls.client.register_tool(answer)
    agentls.model.reply(gate := Gate(), Call("answer"), Call("late"))
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.start("Go")
    await gate.reached()

    await agentls.client.call("tool.register", tools=[{"name": "late", "description": ""}])
    gate.open()

    assert outcomes(await chat.wait()) == ["completed", "tool.unknown"]
    assert "late" in agentls.model.requests[1].tools


@in_process
async def test_a_refusal_with_feedback_cancels_later_calls_and_the_turn_goes_on(agentls):
    agentls.model.reply(shell("touch a"), shell("touch b"))
    agentls.model.reply("As you say.")
    chat = await agentls.chat()
    await chat.send("Go")

    turn = await chat.answer("reject", "use make")

    assert (turn.outcome, outcomes(turn), agentls.snapshot()) == ("completed", ["permission.rejected", "aborted"], {})
    assert "use make" in agentls.model.requests[1].results[0]


@in_process
@pytest.mark.parametrize(
    "call", [shell("touch a"), Call("question", {"question": "Which?"})], ids=["permission", "question"]
)
async def test_a_bare_refusal_ends_the_run(agentls, call):
    agentls.model.reply(call, shell("touch b"))
    chat = await agentls.chat()
    await chat.send("Go")

    turn = await chat.answer("reject")

    assert (turn.outcome, outcomes(turn)) == ("interrupted", ["aborted", "aborted"])
    assert (len(agentls.model.requests), agentls.snapshot(), len(chat.events.asks)) == (1, {}, 1)


@in_process
async def test_a_question_waits_for_its_answer(agentls):
    agentls.model.reply(Call("question", {"question": "Tabs?", "options": ["yes", "no"]}))
    agentls.model.reply("Spaces it is.")
    chat = await agentls.chat()

    ask = (await chat.send("Go")).ask

    assert (ask.kind, ask.title, ask.options) == ("question", "Tabs?", ["yes", "no"])
    assert (await chat.call("session.get"))["status"] == "waiting"
    with refused("ask.invalid-answer"):
        await agentls.client.call("ask.answer", askId=ask.id, answer=" ")
    await chat.answer("never")
    assert agentls.model.requests[1].results == ["The user answered: never"]


@in_process
async def test_a_wider_mode_settles_the_asks_that_it_covers(agentls):
    agentls.model.reply(Call("write", {"path": "a.txt", "content": "x"}))
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.send("Go")

    await chat.call("session.update", mode="edits")

    assert ((await chat.wait()).outcome, agentls.snapshot()) == ("completed", {"a.txt": "x"})


@in_process
async def test_the_todo_list_shows_on_the_session(agentls):
    todos = [{"text": "Read", "status": "done"}, {"text": "Fix", "status": "in-progress"}]
    agentls.model.reply(Call("todo", {"todos": todos}))
    agentls.model.reply("Planned.")
    chat = await agentls.chat()

    await chat.send("Go")

    assert (await chat.call("session.get"))["todos"] == todos


@in_process
async def test_long_output_is_stored_whole_and_the_model_can_search_the_rest(agentls):
    agentls.model.reply(shell("seq 100000"))
    agentls.model.reply("Long.")
    chat = await agentls.chat(mode="all")

    (call,) = (await chat.send("Go")).calls

    shown, address = agentls.model.requests[1].results[0], f"agentls-output:{call.details.full_output}"
    assert len(shown) < 25_000 and shown.startswith("1\n2\n") and "\n100000" in shown and address in shown
    agentls.model.reply(
        Call("grep", {"pattern": "^54321$", "path": address}),
        Call("read", {"path": address, "offset": 777, "limit": 1}),
    )
    agentls.model.reply("Found.")
    found, line = (await chat.send("Look closer")).calls
    assert "54321" in found.output and "777" in line.output


async def test_stored_output_has_a_cap(agentls):
    def flood() -> str:
        """Says too much."""
        return "head" + "x" * MAX_OUTPUT + "tail"

    await agentls.client.register_tool(flood, read_only=True)
    agentls.model.reply(Call("flood", {}))
    chat = await agentls.chat()

    turn = await chat.send("Go")

    stored = base64.b64decode((await chat.call("blob.get", blob=turn.calls[0].details.full_output))["data"])
    assert (stored[:4], stored[-4:], stored.count(b"x")) == (b"head", b"tail", MAX_OUTPUT - 8)


async def test_output_that_cannot_be_stored_fails_the_tool_and_the_step(agentls):
    agentls.model.reply(shell("seq 100000"))
    chat = await agentls.chat(mode="all")

    async with failing_inserts(agentls, "blobs", "length(new.data) > 100000"):
        turn = await chat.send("Go")

    assert (turn.outcome, turn.error.type, outcomes(turn)) == ("failed", "store.failed", ["store.failed"])

import pytest

from agentls.testing.model import Call, Drop, Failure, Gate, Reasoning, Reply
from agentls_protocol.messages import Tokens
from tests.helpers.calls import shell
from tests.helpers.checks import in_process
from tests.helpers.probe import change, look
from tests.helpers.views import outcomes, said

pytestmark = in_process


async def test_a_passing_failure_is_tried_five_times_within_one_message(agentls):
    agentls.model.respond(lambda request: Failure(503, "overloaded"))
    chat = await agentls.chat()

    turn = await chat.send("Go")

    assert (turn.outcome, turn.error.type, agentls.clock.waits) == ("failed", "provider.server", [2, 4, 8, 16])
    assert "overloaded" in turn.error.message
    assert [message.type for message in await chat.history()] == ["user", "assistant"]
    assert [(e.data["attempt"], e.data["delay"]) for e in chat.events.all if e.type == "retry.scheduled"] == [
        (2, 2),
        (3, 4),
        (4, 8),
        (5, 16),
    ]


async def test_the_providers_retry_after_counts_when_it_is_longer(agentls):
    agentls.model.fail(429, "slow down", retry_after=30)
    agentls.model.fail(429, "slow down", retry_after=1)
    agentls.model.reply("Done.")

    turn = await (await agentls.chat()).send("Go")

    assert (turn.outcome, agentls.clock.waits) == ("completed", [30, 4])


@pytest.mark.parametrize(
    ("status", "kind"), [(400, "invalid-request"), (401, "auth"), (403, "forbidden"), (404, "not-found")]
)
async def test_a_lasting_failure_is_not_retried(agentls, status, kind):
    agentls.model.fail(status, "no")

    turn = await (await agentls.chat()).send("Go")

    assert (turn.error.type, len(agentls.model.requests)) == (f"provider.{kind}", 1)


async def test_an_unreachable_provider_is_named(agentls):
    agentls.model.close()

    turn = await (await agentls.chat()).send("Go")

    assert turn.error.type == "provider.transport"
    assert "127.0.0.1" in turn.error.message


async def test_reasoning_alone_is_discarded_by_a_retry(agentls):
    agentls.model.reply(Reasoning("first thoughts"), Drop())
    agentls.model.reply("Done.")
    chat = await agentls.chat()

    await chat.send("Go")

    assert [part.text for part in (await chat.history())[1].parts] == ["Done."]


async def test_a_wait_between_attempts_can_be_interrupted(agentls):
    agentls.clock.hold()
    agentls.model.fail(500, "oops")
    chat = await agentls.chat()
    await chat.start("Go")
    await chat.events.until("retry.scheduled")

    await chat.call("session.interrupt")

    assert ((await chat.wait()).outcome, len(agentls.model.requests)) == ("interrupted", 1)


@pytest.mark.parametrize("reply", [Reply(), Reply(" \n"), Reply(Reasoning("hm"))], ids=["empty", "blank", "reasoning"])
async def test_a_reply_with_no_answer_is_asked_for_again_twice(agentls, reply):
    agentls.model.respond(lambda request: reply)
    chat = await agentls.chat()

    turn = await chat.send("Go")

    assert (turn.outcome, turn.error.type, len(agentls.model.requests)) == ("failed", "provider.invalid-output", 3)
    agentls.model.reply("Here.")
    assert (await chat.send("Again")).outcome == "completed"


@pytest.mark.parametrize(("last", "outcome"), [("stop", "completed"), ("length", "failed")])
async def test_a_cut_reply_is_continued_twice_at_most(agentls, last, outcome):
    agentls.model.reply("One, ", finish="length")
    agentls.model.reply("two, ", finish="length")
    agentls.model.reply("three.", finish=last)

    turn = await (await agentls.chat()).send("Count")

    assert (turn.outcome, turn.text) == (outcome, "One, two, three.")
    assert "cut off" in said(agentls.model.requests[1])


async def test_a_call_cut_by_the_output_limit_is_not_run(agentls):
    agentls.model.reply(Call("write", '{"path": "a.txt", "content": "hal'), finish="length")
    agentls.model.reply("I will do it in pieces.")

    turn = await (await agentls.chat(mode="all")).send("Go")

    assert (turn.outcome, outcomes(turn), agentls.snapshot()) == ("completed", ["tool.invalid-input"], {})


async def test_a_broken_stream_keeps_its_text_and_awaits_the_tools_that_it_started(agentls, probe):
    agentls.model.reply(
        "Partial", change("a"), gate := Gate(), Call("write", {"path": "b", "content": "x"}, pause=Drop())
    )
    chat = await agentls.chat(mode="all")
    await chat.start("Go")
    await probe.arrival("a")

    gate.open()
    await chat.events.until_delta("toolInput", containing='"path"')
    probe.release("a")
    turn = await chat.wait()

    assert (turn.outcome, turn.error.type, turn.text) == ("failed", "provider.transport", "Partial")
    assert (outcomes(turn), len(agentls.model.requests), agentls.snapshot()) == (
        ["completed", "provider.transport"],
        1,
        {},
    )


async def test_a_stalled_stream_times_out(agentls):
    agentls.configure("[providers.scripted]\ntimeout = 0.5")
    agentls.model.reply("Partial", Gate())

    turn = await (await agentls.chat()).send("Go")

    assert turn.error.type == "provider.timeout"


async def test_a_content_filter_fails_visibly_and_keeps_text_and_usage(agentls):
    agentls.model.reply("Well,", finish="content-filter", usage=Tokens(input=7, output=2))
    chat = await agentls.chat()

    turn = await chat.send("Go")

    message = (await chat.history())[1]
    assert (turn.outcome, turn.error.type, turn.text) == ("failed", "provider.content-filter", "Well,")
    assert (message.finish, message.tokens) == ("content-filter", Tokens(input=7, output=2))


async def test_a_stale_signature_is_dropped_for_one_more_try(agentls):
    agentls.use_wire("anthropic")
    stale = Failure(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    agentls.model.queue(Reply(Reasoning("hm"), "One."), stale, Reply("Two."), stale, stale)
    chat = await agentls.chat()
    await chat.send("First")

    assert (await chat.send("Second")).outcome == "completed"
    assert [request.reasoning for request in agentls.model.requests[1:]] == [["hm"], []]
    assert (await chat.send("Third")).error.type == "provider.invalid-request"


@pytest.mark.parametrize(
    ("items", "moment", "calls"),
    [
        (lambda: [Gate()], "step.started", []),
        (lambda: ["Partial", Gate()], "text", []),
        (lambda: ["Partial", Call("glob", {"pattern": "*"}, pause=Gate())], "toolInput", ["aborted"]),
        (lambda: ["Partial", look("a"), change("b")], "tool.started", ["aborted", "aborted"]),
        (lambda: ["Partial", shell("true")], "ask.opened", ["aborted"]),
    ],
    ids=["before output", "in text", "in tool input", "in a tool", "in an ask"],
)
async def test_an_interrupt_anywhere_leaves_a_session_that_goes_on(agentls, probe, items, moment, calls):
    agentls.model.reply(*items())
    chat = await agentls.chat()
    await chat.start("Go")
    await (chat.events.until if "." in moment else chat.events.until_delta)(moment)

    await chat.call("session.interrupt")

    turn, message = await chat.wait(), (await chat.history())[1]
    assert (turn.outcome, outcomes(turn)[: len(calls)], message.error.type) == ("interrupted", calls, "aborted")
    assert turn.text == ("" if moment == "step.started" else "Partial")
    assert (await chat.call("ask.list"))["items"] == []
    agentls.model.clear()
    agentls.model.reply("Fine.")
    assert (await chat.send("Again")).outcome == "completed"
    assert said(agentls.model.requests[-1], "assistant") == turn.text

"""A model's levels of effort, its output limit and its price, as the user meets them."""

import pytest

from agentls.testing.model import WIRES, Call, Failure, Gate, Reasoning, Reply
from tests.helpers.calls import delegate
from tests.helpers.turns import say, steps
from tests.helpers.views import notices

pytestmark = pytest.mark.agentls(shared=True)


async def levels(agentls, model):
    return [each["name"] for each in (await agentls.client.call("effort.list", model=model))["items"]]


async def test_a_level_that_the_model_lacks_becomes_the_nearest_and_the_user_is_told_once(agentls):
    chat = await agentls.chat(model="scripted/gpt-5.1", effort="max")
    sent = [(await say(agentls, chat)).body["reasoning_effort"] for _ in range(2)]

    assert sent == ["high", "high"]
    assert notices(chat) == ["scripted/gpt-5.1 has no `max` effort, so it uses `high`."]
    assert await levels(agentls, "scripted/gpt-5.1") == ["default", "none", "low", "medium", "high"]


@pytest.mark.parametrize(
    ("name", "refusal", "sent"),
    [
        (
            "a",
            "'reasoning_effort' does not support 'max' with this model. Supported values are: 'low', 'medium'.",
            "medium",
        ),
        ("b", "Invalid reasoning effort: max", "xhigh"),
        ("c-high", '"c-high" does not support thinking', None),
        ("d", "`reasoning_effort` must be one of `none` or `default`", None),
        ("e", 'invalid reasoning value: "max" (must be "high", "medium", "low", or "none")', "high"),
    ],
)
async def test_an_unknown_models_levels_are_learnt_from_its_refusal(agentls, name, refusal, sent):
    chat = await agentls.chat(model=f"scripted/picky-{name}", effort="max")
    agentls.model.fail(400, refusal.replace('"c', '"picky-c'))
    await say(agentls, chat)
    await say(agentls, chat)

    assert [request.body.get("reasoning_effort") for request in agentls.model.requests] == ["max", sent, sent]
    assert "has no `max` effort" in notices(chat)[0]
    assert (await levels(agentls, f"scripted/picky-{name}"))[-1] == (sent or "default")


async def test_a_model_that_must_think_keeps_its_other_levels(agentls):
    chat = await agentls.chat(model="scripted/thinker", effort="none")
    agentls.model.fail(400, "Reasoning is mandatory for this endpoint and cannot be disabled.")

    assert (await say(agentls, chat)).body["reasoning_effort"] == "minimal"


async def test_a_child_thinks_as_hard_as_its_parent(agentls):
    steps(agentls, delegate("Help."), "Helped.", "Done.")
    await (await agentls.chat(effort="low")).send("Go.")

    assert [request.body["reasoning_effort"] for request in agentls.model.requests] == ["low"] * 3


@pytest.mark.parametrize("wire", WIRES)
async def test_thinking_that_fills_the_output_is_a_cut_and_is_paid_for_twice_at_most(agentls, wire):
    agentls.use_wire(wire)
    cut = Reply(Reasoning("On and on."), finish="length")
    agentls.model.queue(cut, Reply("Done."), cut, cut)
    chat = await agentls.chat()

    assert (await chat.send("Go.")).text == "Done."
    assert (await chat.history())[1].finish == "length"
    assert "cut off" in agentls.model.requests[1].messages[-1][1]
    assert "Lower its effort" in (await chat.send("Again.")).error.message
    assert len(agentls.model.requests) == 4


async def test_a_gateway_that_takes_less_than_claude_does_gets_less(agentls):
    agentls.use_wire("anthropic")
    agentls.model.queue(
        Failure(400, "tools.0.custom.eager_input_streaming: Extra inputs are not permitted"),
        Failure(400, "The maximum tokens you requested exceeds the model limit of 65536."),
    )
    chat = await agentls.chat(model="scripted/claude-opus-5-6-behind-a-gateway")
    await say(agentls, chat)
    await say(agentls, chat)

    sent = [(each.body["max_tokens"], b"eager_input" in each.raw) for each in agentls.model.requests]
    assert sent == [(128_000, True), (128_000, False), (65_536, False), (65_536, False)]


async def test_claudes_arguments_stream_and_broken_ones_go_back_as_an_error(agentls):
    agentls.use_wire("anthropic")
    chat = await agentls.chat(model="scripted/claude-sonnet-5-6", mode="all")
    broken = Call(
        "write", '{"path": "a.txt", "content": "' + "x" * 400 + ' say "hi" ' + "x" * 400 + '"}', pause=(gate := Gate())
    )
    steps(agentls, broken, "Done.")
    await chat.start("Go.")
    await chat.events.until_delta("toolInput", "a.txt")
    gate.open()

    assert (await chat.wait()).outcome == "completed"
    assert "not a JSON object" in (result := agentls.model.requests[-1].results[0]) and 'say "hi"' in result
    assert agentls.snapshot() == {}


async def test_a_cost_limit_that_cannot_hold_is_named_even_if_only_a_childs_model_lacks_a_price(agentls):
    agentls.configure("""limits.cost = 5
providers.scripted.models.test.price = {input = 1, output = 1}
agents.cheap = {description = "Cheap", model = "scripted/new"}""")
    chat = await agentls.chat()
    await say(agentls, chat)
    assert notices(chat) == []
    steps(agentls, delegate("Help.", agent="cheap"), "Helped.", "Done.")
    await chat.send("Go.")

    [notice] = notices(chat)
    assert "scripted/new has no known price, so `limits.cost`" in notice

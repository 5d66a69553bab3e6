"""What every wire must do, through the whole daemon."""

import json

import pytest

from agentls.testing.model import WIRES, Call, Drop, Gate, Hosted, Reasoning, Tokens
from tests.helpers.calls import picture

pytestmark = pytest.mark.agentls(in_process=True)


async def test_a_turn_with_reasoning_parallel_calls_and_an_image(agentls, wire):
    agentls.use_wire(wire)
    agentls.seed({"a.txt": "alpha\n", "b.png": picture()})
    calls = Call("read", {"path": "a.txt"}), Call("read", {"path": "b.png"})
    agentls.model.reply(Reasoning("Both "), Reasoning("files."), "Reading.", *calls)
    agentls.model.reply("Done\u2028", "😀")
    turn = await (await agentls.chat()).send("Look.")
    assert (turn.outcome, turn.text) == ("completed", "Done\u2028😀")
    request = agentls.model.requests[-1]
    assert request.calls == [(call.name, call.input) for call in calls]
    assert "alpha" in request.results[0]
    assert len(request.images) == 1
    if wire == "gemini":  # its reasoning goes back as a signature alone
        assert request.body["contents"][1]["parts"][1]["thoughtSignature"] != "skip_thought_signature_validator"
    else:
        assert request.reasoning == ["Both files."]


async def test_tokens_are_counted_alike_and_priced_by_the_tier_of_the_whole_context(agentls, wire):
    agentls.use_wire(wire)
    agentls.configure("""[providers.scripted.models.test]
price = [{input = 1, output = 1}, {above = 100, input = 3, output = 4, cache_read = 0.2, cache_write = 0.6}]""")
    usage = Tokens(input=80, output=10, reasoning=2, cache_read=21, cache_write=0 if wire == "gemini" else 5)
    agentls.model.reply("Hi.", usage=usage)
    chat = await agentls.chat()
    await chat.send("Hello.")
    message = (await chat.history())[-1]
    assert message.tokens == usage
    assert message.cost == pytest.approx((240 + 48 + 4.2 + 0.6 * usage.cache_write) / 1e6)


async def test_a_hosted_call_is_recorded_not_run_and_sent_back(agentls, wire):
    agentls.use_wire(wire)
    agentls.model.reply(Hosted("web_search", {"query": "tides"}, result="high at noon"), "At noon.")
    agentls.model.reply("Yes.")
    chat = await agentls.chat()
    (call,) = (await chat.send("When?")).calls
    assert (call.hosted, call.status, call.input["query"]) == (True, "completed", "tides")
    assert "high at noon" in call.output
    await chat.send("Sure?")
    assert len(agentls.model.requests) == 2
    assert agentls.model.requests[-1].results == []
    assert b"high at noon" in agentls.model.requests[-1].raw


async def test_stop_hangs_up_keeps_the_text_and_leaves_a_valid_history(agentls, wire):
    agentls.use_wire(wire)
    agentls.model.reply(Reasoning("Hm."), "Half a", gate := Gate(), " sentence.")
    chat = await agentls.chat()
    await chat.start("Speak.")
    await chat.events.until_delta("text", "Half a")
    await chat.call("session.interrupt")
    await gate.abandoned()
    assert (await chat.wait()).outcome == "interrupted"
    agentls.model.reply("Again.")
    assert (await chat.send("Go on.")).text == "Again."
    assert ("assistant", "Half a") in agentls.model.requests[-1].messages


async def test_a_drop_is_noticed_without_any_wait_and_half_a_call_is_never_run(agentls, wire):
    agentls.use_wire(wire)
    agentls.model.reply("Writing.", Call("write", {"path": "a.txt", "content": "x" * 40}, pause=Drop()))
    chat = await agentls.chat(mode="all")
    turn = await chat.send("Write.")  # the provider's timeout is far longer than the kit's patience
    assert (turn.outcome, turn.error.type) == ("failed", "provider.transport")
    assert (agentls.snapshot(), agentls.clock.waits) == ({}, [])
    agentls.model.reply("Fine.")
    assert (await chat.send("Again.")).outcome == "completed"


async def test_a_stalled_stream_times_out(agentls, wire):
    agentls.use_wire(wire)
    agentls.configure("providers.scripted.timeout = 0.3")
    agentls.model.reply("Half", Gate())
    assert (await (await agentls.chat()).send("Speak.")).error.type == "provider.timeout"


async def test_a_refusal_fails_visibly_and_keeps_its_text(agentls, wire):
    agentls.use_wire(wire)
    agentls.model.reply("First,", finish="content-filter")
    turn = await (await agentls.chat()).send("Speak.")
    assert (turn.error.type, turn.text) == ("provider.content-filter", "First,")


async def test_a_call_cut_by_the_output_limit_is_not_run(agentls, wire):
    agentls.use_wire(wire)
    agentls.model.reply("So:", Call("write", '{"path": "a.txt", "content": "ha'), finish="length")
    agentls.model.reply("Shorter.")
    chat = await agentls.chat(mode="all")
    turn = await chat.send("Write.")
    assert (turn.outcome, agentls.snapshot()) == ("completed", {})
    assert (await chat.history())[1].finish == "length"
    assert ["output limit" in call.error.message for call in turn.calls] == ([] if wire == "gemini" else [True])


async def test_the_cache_key_is_one_per_session_and_each_request_extends_the_last(agentls, wire):
    agentls.use_wire(wire)
    for text in "abc":
        agentls.model.reply(Reasoning("Hm."), text)
    chat = await agentls.chat()
    await chat.send("One.")
    await chat.send("Two.")
    await (await agentls.chat()).send("Other.")
    first, second, other = agentls.model.requests
    assert first.cache_key == second.cache_key != other.cache_key
    before, after = (each.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"") for each in (first, second))
    assert after.startswith(before.removesuffix(b"]}"))
    assert agentls.model.connections == 1


@pytest.mark.parametrize("second", WIRES)
async def test_a_switch_gives_a_valid_request_without_the_other_models_state(agentls, wire, second):
    agentls.use_wire(wire)
    agentls.configure(agentls.model.settings(second, provider="other").partition("\n")[2])
    agentls.seed({"a.txt": "alpha\n"})
    odd_calls = Call("read", {"path": "a.txt"}, id="functions.read:0" * 5), Call("no such.tool", id="tool_0")
    agentls.model.reply(Reasoning("Private."), Hosted("web_search", {"query": "q"}, result="a page"), *odd_calls)
    agentls.model.reply(Reasoning("Private."), Call("read", {"path": "b.txt"}, id="tool_0"))
    agentls.model.reply(Reasoning("Private."), "First.")
    agentls.model.reply("Second.")
    chat = await agentls.chat()
    await chat.send("Look.")
    await chat.call("session.update", model="other/test")
    assert (await chat.send("And you?")).text == "Second."
    request = agentls.model.requests[-1]
    assert (request.wire, len(request.results)) == (second, 3)
    assert "a page" in request.text
    assert b"Private" not in request.raw
    assert b"c2NyaXB0ZWQ6" not in request.raw  # how each of the scripted model's signatures starts


async def test_state_does_not_follow_a_provider_to_another_wire(agentls):
    agentls.use_wire("openai-responses")
    agentls.model.reply(Reasoning("Hm."), Call("glob", {"pattern": "*"}))
    agentls.model.reply("First.")
    agentls.model.reply("Second.")
    chat = await agentls.chat()
    await chat.send("One.")
    agentls.use_wire("gemini")
    assert (await chat.send("Two.")).text == "Second."
    assert '"id"' not in json.dumps(agentls.model.requests[-1].body["contents"])


async def test_a_paused_reply_is_resumed_as_one_message(agentls):
    agentls.use_wire("anthropic")
    search = Hosted("web_search", {"query": "q"}, result="a page")
    agentls.model.reply(Reasoning("Hm."), search, "So far, ", finish="pause", usage=Tokens(input=10, output=1))
    agentls.model.reply("so good.", usage=Tokens(input=20, output=2))
    chat = await agentls.chat()
    assert (await chat.send("Search.")).text == "So far, so good."
    assert agentls.model.requests[1].messages[-1] == ("assistant", "So far,")
    assert [message.tokens for message in (await chat.history())[1:]] == [Tokens(input=30, output=3)]


async def test_endless_pauses_end_in_a_failure_that_the_session_survives(agentls):
    agentls.use_wire("anthropic")
    for _ in range(6):
        agentls.model.reply(Hosted("web_search", {"query": "q"}), finish="pause")
    agentls.model.reply("Fine.")
    chat = await agentls.chat()
    assert (await chat.send("Search.")).error.type == "provider.invalid-output"
    assert (await chat.send("Stop searching.")).text == "Fine."

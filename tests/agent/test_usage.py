import pytest

from agentls.testing.model import Call, Gate, Reply
from agentls_protocol.messages import Tokens
from tests.helpers.checks import in_process
from tests.helpers.views import inbox

pytestmark = in_process

PRICES = """
[providers.scripted.models.test]
price = [{input = 1, output = 2}, {above = 100, input = 3, output = 4, cache_read = 0.2, cache_write = 0.6}]
"""


async def test_tokens_and_cost_are_kept_per_step_and_per_session(agentls):
    agentls.use_wire("anthropic")
    agentls.configure(PRICES)
    tokens = Tokens(input=80, output=12, cache_read=20, cache_write=1)
    agentls.model.reply(Call("glob", {"pattern": "*"}), usage=tokens)
    agentls.model.reply("Done.", usage=Tokens(input=10, output=5))
    chat = await agentls.chat()

    await chat.send("Go")

    _, first, second = await chat.history()
    session = await chat.call("session.get")
    assert (first.tokens, first.cost, second.cost) == (tokens, pytest.approx(0.0002926), pytest.approx(0.00002))
    assert session["tokens"] == {"input": 90, "output": 17, "reasoning": 0, "cacheRead": 20, "cacheWrite": 1}
    assert session["cost"] == pytest.approx(0.0003126)


async def test_with_no_price_there_is_no_cost(agentls):
    agentls.model.reply("Done.")
    chat = await agentls.chat()

    await chat.send("Go")

    assert (await chat.call("session.get"))["cost"] is None


async def test_discarded_attempts_and_cancelled_steps_count(agentls):
    agentls.use_wire("anthropic")
    agentls.model.reply(usage=Tokens(input=100))
    agentls.model.reply("Partial", Gate(), usage=Tokens(input=20))
    chat = await agentls.chat()
    await chat.start("Go")
    await chat.events.until_delta("text")

    await chat.call("session.interrupt")

    assert (await chat.call("session.get"))["tokens"]["input"] == 120


async def test_the_cost_limit_stops_the_run_and_keeps_further_input(agentls):
    agentls.configure(f"{PRICES}\n[limits]\ncost = 5")
    agentls.model.respond(lambda r: Reply(Call("glob", {"pattern": str(len(r.raw))}), usage=Tokens(input=10**6)))
    chat = await agentls.chat()

    assert (await chat.send("Go")).outcome == "cost-limit"
    assert (await chat.send("More")).outcome == "cost-limit"

    assert (len(agentls.model.requests), await inbox(chat)) == (2, ["More"])


async def test_a_server_that_counts_far_less_than_was_sent_earns_a_notice(agentls):
    agentls.model.reply("Fine.", usage=Tokens(input=4096))
    chat = await agentls.chat()

    await chat.send("word " * 20_000)

    assert "dropping" in (await chat.events.until("notice")).data["message"]

"""Our synthetic traffic must mean the same to the vendors' SDKs as to our parsers."""

import json
from pathlib import Path

import pytest

from agentls.testing.model import Call, Hosted, Reasoning, Reply, Response, Tokens
from tests.providers.driver import ask
from tests.providers.oracles import ORACLES

MEANING = ("Two files to read.", "Voilà 😀", [("read", {"path": "a"}), ("read", {"path": "b"})], [30, 20, 12, 5])

# Each is a slip that a fixture's author could make. Our own parsers forgive some of them.
SLIPS = {
    "openai-chat": ('"tool_calls":[{"index":1,', '"tool_calls":[{'),
    "openai-responses": ("response.created", "response.begun"),
    "anthropic": ("message_start", "message_begin"),
    "gemini": ('"thought":true', '"thought":"maybe"'),
}


def fixture(wire):
    text = (Path(__file__).parent / "fixtures" / f"{wire}.sse").read_text("utf-8")
    assert "synthetic" in text.splitlines()[0]
    return text


async def our_reading(model, wire, answer):
    model.queue(answer)
    heard = await ask(model.settings(wire))
    used = heard.tokens
    counts = [used.input + used.cache_read, used.cache_read, used.output + used.reasoning, used.reasoning]
    calls = [(name, json.loads(arguments)) for name, arguments in heard.calls]
    return "".join(heard.said("reasoning")), heard.text, calls, counts


def sdk_reading(model, wire, answer):
    model.queue(answer)
    try:
        return ORACLES[wire](model.base_url(wire))
    except Exception as error:
        return error


async def test_the_sdk_reads_the_scripted_model_as_we_do(model, wire):
    search = "GOOGLE_SEARCH_WEB" if wire == "gemini" else "web_search"
    reply = Reply(
        *(Reasoning("Two files"), Reasoning(" to read."), Hosted(search, {"query": "q"}, result="a page")),
        *("Voilà ", "😀", Call("read", {"path": "a"}), Call("read", {"path": "b"})),
        usage=Tokens(input=10, cache_read=20, output=7, reasoning=5),
    )
    assert sdk_reading(model, wire, reply) == await our_reading(model, wire, reply) == MEANING


async def test_the_sdk_reads_the_fixture_as_we_do(model, wire):
    response = Response(fixture(wire))
    assert sdk_reading(model, wire, response) == await our_reading(model, wire, response) == MEANING


def test_a_broken_fixture_fails_that_check(model, wire):
    broken = fixture(wire).replace(*SLIPS[wire])
    assert sdk_reading(model, wire, Response(broken)) != MEANING


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk_size", [1, 61])
async def test_bytes_may_be_split_anywhere_with_any_line_ending(model, wire, line_end, chunk_size):
    body = "\ufeff" + fixture(wire).rstrip().replace("\n", line_end)
    assert await our_reading(model, wire, Response(body, chunk_size=chunk_size)) == MEANING


async def test_events_need_no_blank_line_between_them(model):
    assert await our_reading(model, "gemini", Response(fixture("gemini").replace("\n\n", "\n"))) == MEANING

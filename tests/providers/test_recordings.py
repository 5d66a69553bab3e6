"""Recorded provider traffic through the whole daemon. `AGENTLS_RECORDINGS` names a folder with one folder per wire."""

import json
import os
from inspect import Parameter, Signature
from pathlib import Path

import pytest

from agentls.testing.model import Reply

FOLDER = os.environ.get("AGENTLS_RECORDINGS")
RECORDINGS = sorted(Path(FOLDER).glob("*/*.json")) if FOLDER else []
NONE = pytest.param(
    None, marks=pytest.mark.skip("providers' traffic is not shipped; set AGENTLS_RECORDINGS to replay yours")
)

pytestmark = pytest.mark.agentls(in_process=True)

# A recording's name says what kind of error it holds, where its status does not.
KINDS_BY_NAME = {
    "context": "context-overflow",
    "bad-key": "auth",
    "unknown-model": "not-found",
    "429": "rate-limit",
    "quota": "quota",
    "overloaded": "server",
    "server": "server",
}
KINDS_BY_STATUS = {401: "auth", 402: "quota", 403: "forbidden", 404: "not-found", 413: "context-overflow"}
FILTERED = ("refusal", "content_filter", "safety", "recitation", "prohibited_content")
STATE_FIELDS = {
    *("signature", "thoughtSignature", "encrypted_content", "encrypted_index", "data", "phase"),
    *("thinking", "reasoning", "reasoning_content", "id", "call_id", "tool_use_id", "tool_call_id"),
}


@pytest.mark.parametrize(
    "path", [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in RECORDINGS] or [NONE]
)
async def test_a_recording_replays_to_what_the_vendors_sdk_read(agentls, path):
    exchanges = json.loads(path.read_bytes())["exchanges"]
    agentls.use_wire(path.parent.name)
    agentls.model.replay(path)
    agentls.model.respond(lambda request: Reply("The recording is over."))
    chat = await agentls.chat(mode="all")
    ran = []
    for name, arguments in {n: a for exchange in exchanges for n, a in whole_calls(exchange["expect"])}.items():
        await agentls.client.register_tool(tool_that_notes(ran, name, arguments), name=name)
    while agentls.model.pending:
        await chat.send("Go on.")

    attempts = attempts_in(chat.events.all)
    for expected, attempt in zip(joined_at_pauses([each["expect"] for each in exchanges]), attempts, strict=False):
        if "error_class" in expected:
            assert attempt["error"]["type"].removeprefix("provider.") in kinds_for(path.stem, expected["status"])
            assert sentence_of(expected, exchanges) in attempt["error"]["message"]
        else:
            check_reply(expected, attempt)
            assert [call for call in whole_calls(expected) if call not in ran] == []

    for index, exchange in enumerate(exchanges):
        if index and exchange["request"]:
            earlier = "".join(each["response"]["body"] for each in exchanges[:index])
            carried = {value for value in state_in(exchange["request"]["body"]) if value in earlier or " " in value}
            assert carried - set(state_in(agentls.model.requests[index].body)) == set()


def kinds_for(name, status):
    if kind := next((kind for word, kind in KINDS_BY_NAME.items() if word in name), KINDS_BY_STATUS.get(status)):
        return [kind]
    if status == 200:
        return ["invalid-request", "invalid-output", "server"]
    return ["server" if status >= 500 else "invalid-request"]


def tool_that_notes(ran, name, parameters):
    def tool(**arguments):
        ran.append((name, arguments))
        return "A result."

    tool.__signature__ = Signature([Parameter(each, Parameter.KEYWORD_ONLY) for each in parameters])
    return tool


def attempts_in(events):
    attempts = []
    for event in events:
        if event.type == "step.started":
            attempts.append({"text": "", "reasoning": "", "calls": [], "hosted": []})
        elif event.type == "part.ended":
            attempts[-1][event.data["part"]["type"]] += event.data["part"]["text"]
        elif event.type == "tool.called" and event.data.get("hosted"):
            attempts[-1]["hosted"].append(event.data["name"])
        elif event.type == "tool.called" and "rawInput" not in event.data:
            attempts[-1]["calls"].append((event.data["name"], event.data["input"]))
        elif event.type in ("step.ended", "step.failed", "retry.scheduled"):
            attempts[-1] |= event.data
    return attempts


def joined_at_pauses(expectations):
    """A paused reply and its continuation are one step."""
    joined = []
    for expected in expectations:
        expected = {**expected, "totals": totals(expected.get("usage") or {})}
        if joined and joined[-1].get("finish") == "pause_turn":
            paused = joined.pop()
            expected |= {key: paused[key] + expected.get(key, "") for key in ("text", "reasoning", "hosted_tools")}
            expected["totals"] = [a + b for a, b in zip(paused["totals"], expected["totals"], strict=True)]
        joined.append(expected)
    return joined


def totals(usage):
    """All tokens, those read from the cache, and those of reasoning."""
    flat = {**usage, **{key: n for inner in usage.values() if isinstance(inner, dict) for key, n in inner.items()}}

    def first(*names):
        return next((flat[name] for name in names if flat.get(name)), 0)

    anthropic = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return [
        first("total_tokens", "totalTokenCount", "total_token_count") or sum(map(first, anthropic)),
        first("cached_tokens", "cache_read_input_tokens", "cachedContentTokenCount", "cached_content_token_count"),
        first("reasoning_tokens", "thinking_tokens", "thoughtsTokenCount", "thoughts_token_count"),
    ]


def whole_calls(expected):
    return [(call["name"], call["input"]) for call in expected.get("tool_calls", ()) if call["input"] is not None]


def check_reply(expected, attempt):
    if expected.get("text", "").startswith("<think>"):
        reasoning, _, text = expected["text"].removeprefix("<think>").partition("</think>")
        expected = {**expected, "reasoning": reasoning, "text": text.lstrip("\n")}
    if "text" in expected:
        assert (attempt["text"], attempt["reasoning"]) == (expected["text"], expected.get("reasoning", ""))
    if "tool_calls" in expected:
        assert attempt["calls"] == whole_calls(expected)
    if "hosted_tools" in expected:
        assert attempt["hosted"] == [name.removesuffix("_call") for name in expected["hosted_tools"]]
    if expected.get("usage"):
        tokens = attempt["tokens"]
        assert [sum(tokens.values()), tokens["cacheRead"], tokens["reasoning"]] == expected["totals"]

    if "refusal" in expected:
        assert attempt["error"] == {
            "type": "provider.content-filter",
            "message": expected["refusal"],
            "remedies": [{"action": "pick-model", "label": "Change Model"}],
        }
    elif str(expected.get("finish_detail") or expected.get("finish")).lower() in FILTERED:
        assert attempt["error"]["type"] == "provider.content-filter"
    elif str(expected["finish"]).lower() in ("length", "max_tokens", "incomplete"):
        assert attempt["finish"] == "length"
    elif not (attempt["text"] or attempt["calls"]):
        assert "no answer" in attempt["error"]["message"]
    else:
        assert attempt["finish"] == ("tool-calls" if attempt["calls"] else "stop")


def sentence_of(expected, exchanges):
    """Where the SDK made up a message of its own, the longest string in the body stands in."""
    if not expected["message"].startswith(("Error code: ", "{")):
        return expected["message"]
    body = next(each["response"]["body"] for each in exchanges if each["expect"].get("message") == expected["message"])
    return max(body.split('"'), key=len)


def state_in(value, field=None):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from state_in(inner, key)
    elif isinstance(value, list):
        for inner in value:
            yield from state_in(inner)
    elif field in STATE_FIELDS and isinstance(value, str) and len(value) > 3:
        # Google's SDK sends signatures back in the URL-safe alphabet.
        yield value.replace("-", "+").replace("_", "/") if field == "thoughtSignature" else value

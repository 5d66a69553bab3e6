"""The scripted model refuses what a provider would, and records and replays traffic."""

import json
import re

import httpx2
import pytest

from agentls.testing.model import Call, Reasoning, RecordingProxy, Response, ScriptedModel
from tests.providers.driver import ask


def without_the_result(history):
    history.pop()


def with_empty_text(history):
    history[0] |= {"parts": [{"text": ""}]} if "parts" in history[0] else {"content": [{"type": "text", "text": ""}]}


def with_a_lone_surrogate(history):
    history[0] |= {"parts": [{"text": "\ud800"}]} if "parts" in history[0] else {"content": "\ud800"}


def with_signatures(change):
    def spoil(value):
        if isinstance(value, dict):
            for name in value.keys() & {"signature", "thoughtSignature", "encrypted_content"}:
                value[name] = change(value[name])
        for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            spoil(inner)

    return spoil


async def refusal_of(model, wire, spoil):
    """Sends a request that passed again, spoilt."""
    model.reply(Reasoning("Hm."), Call("read"))
    model.reply("Fine.")
    await ask(model.settings(wire), (await ask(model.settings(wire))).entry())
    sound = model.requests[-1]
    assert model.refused == []
    spoil(sound.body.get("messages") or sound.body.get("input") or sound.body["contents"])
    url = model.base_url(wire).rpartition("/")[0] + sound.path
    response = httpx2.post(url, content=json.dumps(sound.body), headers={"anthropic-version": "1"}, trust_env=False)
    assert response.status_code == 400
    return model.refused.pop()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (without_the_result, "no tool|user turn"),
        (with_empty_text, "empty|non-whitespace"),
        (with_a_lone_surrogate, "surrogate"),
    ],
)
async def test_a_malformed_history_is_refused(model, wire, spoil, reason):
    assert re.search(reason, await refusal_of(model, wire, spoil))


@pytest.mark.parametrize("wire", ["openai-responses", "anthropic", "gemini"])
@pytest.mark.parametrize("change", [lambda signature: None, lambda signature: signature[:-4]], ids=["lost", "altered"])
async def test_a_bad_signature_is_refused(model, wire, change):
    assert "signature" in await refusal_of(model, wire, with_signatures(change))


async def test_a_failure_takes_the_wires_shape(model, wire):
    model.fail(429, "Slow down.", retry_after=3)
    error = (await ask(model.settings(wire))).error
    assert (error.kind, error.message, error.retry_after) == ("rate-limit", "Slow down.", 3)


async def test_traffic_is_recorded_without_keys_and_replays_to_the_same(model, wire, tmp_path):
    key, file = "sk-not-a-real-key", tmp_path / "recording.json"
    model.reply("Voilà.", Call("read", {"path": "a"}))
    model.fail(401, f"Bad key {key}.")
    model.queue(Response("data: {", cut=True))

    async def converse(settings):
        heard = [await ask(settings + 'api_key_env = "KEY"', env={"KEY": key}) for _ in range(3)]
        return [(each.text, each.calls, each.error and each.error.kind) for each in heard]

    with RecordingProxy(model.base_url(wire), file) as proxy:
        live = await converse(model.settings(wire).replace(model.base_url(wire), proxy.base_url))
    assert [(text, error) for text, _, error in live] == [("Voilà.", None), ("", "auth"), ("", "transport")]
    assert key in str(model.requests[0].headers)
    assert key not in file.read_text()
    assert "127.0.0.1" not in file.read_text()
    with ScriptedModel() as player:
        player.replay(file)
        assert await converse(player.settings(wire)) == live

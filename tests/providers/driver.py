"""Calls the scripted model through the real `Models`, for tests that need no daemon."""

import json
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field

from agentls.config.settings import Settings
from agentls.providers import stream, types
from agentls.providers.catalogue import resolve_model
from agentls.providers.models import Models
from agentls.providers.transcript import Transcript
from agentls_protocol._json import loads

READ = types.ToolSpec("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
PREAMBLE = types.Preamble("Be brief.", (READ,), "session-1")


def model_from(toml):
    settings = Settings(**tomllib.loads(toml))
    return resolve_model(settings, settings.model)


def events(*payloads):
    """A stream with one event for each payload."""
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in payloads)


@dataclass
class Heard:
    """A reply's events, put together under the part grammar."""

    parts: dict = field(default_factory=dict)
    tokens: object = None
    finish: object = None
    error: types.ProviderError | None = None

    def take(self, event):
        assert self.finish is None
        match event:
            case stream.PartStart(key):
                assert key not in self.parts
                self.parts[key] = {"start": event, "text": "", "ended": False, "state": None, "output": ""}
            case stream.PartDelta(key, text):
                assert not self.parts[key]["ended"]
                self.parts[key]["text"] += text
            case stream.PartEnd(key, state, was_reasoning):
                if was_reasoning:
                    self.parts[key]["start"] = stream.PartStart(key, "reasoning")
                assert not self.parts[key]["ended"]
                self.parts[key] |= {"ended": True, "state": state}
            case stream.HostedResult(key, output, _, state):
                assert self.parts[key]["ended"]
                self.parts[key] |= {"output": output, "state": state or self.parts[key]["state"]}
            case stream.UsageReport(tokens):
                self.tokens = tokens
            case stream.StreamFinish():
                self.finish = event

    def said(self, kind):
        return [part["text"] for part in self.parts.values() if part["start"].kind == kind and part["text"]]

    @property
    def text(self):
        return "".join(self.said("text"))

    @property
    def calls(self):
        """The local calls that may run, as (name, arguments)."""
        ended = [part for part in self.parts.values() if part["start"].kind == "tool" and part["ended"]]
        return [(part["start"].name, part["text"]) for part in ended if not part["start"].hosted]

    def entry(self, model_id="scripted/test"):
        parts = []
        for part in self.parts.values():
            start, text, state = part["start"], part["text"], part["state"]
            if start.kind == "tool":
                input, output = _arguments(text), part["output"] or "A result."
                parts.append(types.Call(start.call_id, start.name, input, output, hosted=start.hosted, state=state))
            else:
                parts.append(types.Said(start.kind, text, state))
        return types.AssistantEntry(model_id, tuple(parts))


def _arguments(text):
    with suppress(ValueError, TypeError):
        return {**loads(text)}
    return {}


async def ask(toml, *history, env=None, preamble=PREAMBLE, **options):
    transcript, models, heard = Transcript(model_from(toml)), Models(), Heard()
    for entry in [types.UserEntry("Hello."), *history]:
        transcript.append(entry)
    try:
        async with models.stream(transcript, preamble, env or {}, **options) as batches:
            async for batch in batches:
                for event in batch:
                    heard.take(event)
    except types.ProviderError as error:
        heard.error = error
    await models.close()
    assert bool(heard.finish) != bool(heard.error)
    return heard


def origin(model):
    return model.base_url().removesuffix("/v1")

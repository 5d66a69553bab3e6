"""The one place that calls a model: a transcript goes in, stream events come out."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio.to_thread

from agentls.pacing import load
from agentls.providers import families, lessons
from agentls.providers.catalogue import Lessons, Model, Provider
from agentls.providers.endpoints import key_headers
from agentls.providers.failures import classify
from agentls.providers.keys import Keys
from agentls.providers.login.secret_store import secret_store
from agentls.providers.pauses import Pauses
from agentls.providers.schemas import fit_name
from agentls.providers.stream import HostedResult, PartEnd, PartStart, StreamEvent
from agentls.providers.text_tools import FencedCalls
from agentls.providers.think_tags import TaggedReasoning
from agentls.providers.transcript import Transcript, cache_key
from agentls.providers.types import Entry, Preamble, ProviderError, State, UserEntry
from agentls.providers.wires.base import Wire
from agentls.providers.wires.parser import Parser
from agentls_protocol import __version__

if TYPE_CHECKING:
    from agentls.providers.network import Network, Response

PROBE_TIMEOUT = 90
"""Seconds: enough for a key's command, and for a local server to load its model."""
_PROBE = Preamble("Be brief.", (), "probe")

Batches = AsyncGenerator[list[StreamEvent], None]


class Models:
    def __init__(self, secrets_file: str = "") -> None:
        self.keys = Keys(secret_store(secrets_file))
        self._network: Network | None = None
        self._lessons: dict[tuple[str, str], Lessons] = {}
        self._starts_thinking: dict[tuple[str, str], bool] = {}

    def as_known(self, model: Model) -> Model:
        """With what its refusals have taught since the daemon started."""
        known = self._lessons.get(_served(model))
        return replace(model, lessons=known) if known else model

    def learn(self, model: Model, error: ProviderError) -> bool:
        """Whether the request is worth making again, with the model `as_known`."""
        if learnt := lessons.learn(model, error):
            self._lessons[_served(model)] = learnt
        return learnt is not None

    async def close(self) -> None:
        await self.keys.logins.close()
        if self._network:
            await self._network.close()

    def stream(
        self,
        transcript: Transcript,
        preamble: Preamble,
        env: Mapping[str, str],
        *,
        tail: Sequence[Entry] = (),
        forbid_tools: bool = False,
    ) -> aclosing[Batches]:
        """Events come in batches. The last is a `StreamFinish`, unless `ProviderError` is raised.

        `tail` is sent after the transcript but not kept. Leaving the block hangs up.
        """
        return aclosing(self._reply(transcript, preamble, env, tail, forbid_tools))

    async def probe(self, model: Model, env: Mapping[str, str], key: str | None = None) -> None:
        """Makes one tiny request, with `key` or as a prompt would. Raises `ProviderError` if it fails."""
        tiny = model.settings.model_copy(update={"max_output": 16, "effort": None, "web_search": False})
        transcript = Transcript(replace(model, settings=tiny))
        transcript.append(UserEntry("Say OK."))
        with anyio.move_on_after(PROBE_TIMEOUT):
            async with aclosing(self._reply(transcript, _PROBE, env, (), False, key)) as batches:
                await anext(batches)
            return
        raise ProviderError("timeout", f"{model.id} did not answer within {PROBE_TIMEOUT} s.")

    async def _reply(
        self,
        transcript: Transcript,
        preamble: Preamble,
        env: Mapping[str, str],
        tail: Sequence[Entry],
        forbid: bool,
        given_key: str | None = None,
    ) -> Batches:
        model, provider = transcript.model, self.keys.locate(transcript.model.provider, env)
        names = {fit_name(tool.name): tool.name for tool in preamble.tools}
        fenced = FencedCalls() if model.calls_as_text and preamble.tools else None
        parser, pauses = transcript.wire.parser(), Pauses(model.id)
        tagged = self._tagged_reasoning(model)
        body, stamp = transcript.request(preamble, tail=tail, forbid_tools=forbid), transcript.stamp(preamble, tail)
        may_renew = not given_key and self.keys.may_renew(provider, env)
        while True:
            try:
                key = given_key if given_key and not provider.problem else await self.keys.find(provider, env)
            except ProviderError as error:
                error.provider = provider.name
                raise
            try:
                response = await self._post(transcript.wire, provider, preamble, body, key, env)
                async with aclosing(response), aclosing(_parse(response, parser)) as batches:
                    async for events in batches:
                        events = tagged.convert(events) if tagged else events
                        events = fenced.convert(events) if fenced else events
                        if tagged and tagged.tags.is_unsure and _served(model) not in self._starts_thinking:
                            _mark_tentative(events)
                        if events := pauses.follow(_labelled(events, names, stamp)):
                            yield events
            except ProviderError as error:
                from agentls.providers.advice import advise, presentable

                if tagged and tagged.tags.unopened:
                    self._starts_thinking[_served(model)] = True
                is_about_key = error.kind == "auth" and error.status != 407
                advice = "" if is_about_key else advise(model, provider, error)
                if is_about_key and not given_key:
                    advice = self.keys.advice(provider, env)
                    self.keys.forget(provider, key)
                    if key and may_renew and error.status != 200:
                        may_renew = False
                        continue  # a token has expired
                error.message = presentable(error, provider, key, advice)
                error.args, error.provider = (error.message,), provider.name
                raise error from None
            if tagged:
                self._starts_thinking[_served(model)] = bool(tagged.tags.unopened)
            if not pauses.paused:
                return
            body = transcript.request(preamble, tail=[*tail, pauses.resume()], forbid_tools=forbid)
            parser.resume()

    def _tagged_reasoning(self, model: Model) -> TaggedReasoning | None:
        """Only open models have such tags, and on a local server one may go by any name."""
        if model.settings.starts_thinking is not None:
            return TaggedReasoning(model.settings.starts_thinking)
        if model.family != "other" and not (model.provider.local and model.provider.wire == "openai-chat"):
            return None
        expected = self._starts_thinking.get(_served(model), families.starts_thinking(model.name))
        return TaggedReasoning(expected or None)

    async def _post(
        self, wire: Wire, provider: Provider, preamble: Preamble, body: bytes, key: str | None, env: Mapping[str, str]
    ) -> "Response":
        login = key_headers(provider, key, self.keys.is_gateway_token(provider, env, key))
        headers = {
            "content-type": "application/json",
            "accept": "text/event-stream",
            "user-agent": f"agentls/{__version__}",
            "x-session-affinity": cache_key(preamble),
            **(wire.headers(None) | login if login else wire.headers(key)),
            **provider.headers,
        }
        if not self._network:
            module = await load("agentls.providers.network")
            self._network = self._network or module.Network()
        return await self._network.post(provider, wire.path, headers, body, env)


def _served(model: Model) -> tuple[str, str]:
    return model.provider.base_url, model.name


async def _parse(response: "Response", parser: Parser) -> Batches:
    if response.status != 200:
        raise classify(await response.error_text(), response.status, response.headers)
    try:
        while not parser.done:
            if chunk := await response.read():
                parser.feed(chunk)
            else:
                parser.close(cut=response.cut)
            yield parser.take()
    except ProviderError:
        yield parser.take()
        raise
    await response.drain()


def _mark_tentative(events: list[StreamEvent]) -> None:
    ended = {event.key for event in events if isinstance(event, PartEnd)}
    for event in events:
        if isinstance(event, PartStart) and event.kind == "text" and event.key not in ended:
            event.tentative = True


def _labelled(events: list[StreamEvent], names: Mapping[str, str], stamp: State) -> list[StreamEvent]:
    """Gives tools their own names back, and marks state with where it may be sent back."""
    for event in events:
        if isinstance(event, PartStart):
            event.name = names.get(event.name, event.name)
        elif isinstance(event, PartEnd | HostedResult) and event.state:
            event.state = {**event.state, **stamp}
    return events

"""Each wire's speed: a long stream through the daemon to a client, and the building of a long request."""

import tempfile
import time
import tomllib

import anyio

from agentls.config.settings import Settings
from agentls.providers import types
from agentls.providers.catalogue import resolve_model
from agentls.providers.transcript import Transcript
from agentls.testing import Rig
from agentls.testing.model import WIRES
from tests.bench.measure import cpu_seconds, median_ms, report

DELTAS = 20_000
MESSAGES = 600


async def stream(wire):
    """The time includes the scripted model's own, which encodes every delta."""
    words = [f"w{index} " for index in range(DELTAS)]
    with tempfile.TemporaryDirectory() as folder:
        async with Rig.open(folder) as agentls:
            agentls.use_wire(wire)
            agentls.model.reply("Warm.")
            await (await agentls.chat()).send("Hello.")
            runs = []
            for _ in range(5):
                agentls.model.reply(*words)
                chat = await agentls.chat()
                began, cpu = time.perf_counter(), cpu_seconds(agentls.pid)
                await chat.start("Speak.")
                await chat.events.until("part.ended")
                runs.append((time.perf_counter() - began, cpu_seconds(agentls.pid) - cpu))
                assert chat.events.text() == "".join(words)
                await chat.wait()
    seconds, cpu = sorted(runs)[len(runs) // 2]
    report(f"{wire}: {DELTAS:,} deltas reach a client", seconds, "s", target=0.8)
    report(f"{wire}: the daemon's CPU time for them", cpu, "s")


def build(wire):
    settings = Settings(**tomllib.loads(f'[providers.ollama]\nwire = "{wire}"'))
    model = resolve_model(settings, "ollama/test")
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    preamble = types.Preamble(
        "Be brief. " * 300, tuple(types.ToolSpec(f"t{n}", "A tool.", schema) for n in range(14)), "k"
    )
    entries = []
    for step in range(MESSAGES // 3):
        call = types.Call(f"call_{step}", "read", {"path": f"src/{step}.py"}, "x = 'é'\n" * 125)
        entries += [types.UserEntry("Go on."), types.AssistantEntry(model.id, (types.Said("text", "Reading."), call))]

    def load():
        transcript = Transcript(model)
        for entry in entries:
            transcript.append(entry)
        transcript.request(preamble)
        return transcript

    loaded = load()
    report(f"{wire}: a {MESSAGES}-message request", median_ms(lambda: loaded.request(preamble)), "ms", target=5)
    report(f"{wire}: the same after a restart or a switch", median_ms(load), "ms", target=5)


if __name__ == "__main__":
    for wire in WIRES:
        build(wire)
        anyio.run(stream, wire)

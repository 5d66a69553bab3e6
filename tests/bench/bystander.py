"""A second client that takes turn after turn, and notes its longest wait. As a program, it is that client.

It has a process and a model of its own, so that the benchmark's work does not count.
"""

import select
import sys
import time
from contextlib import asynccontextmanager

import anyio

from agentls.testing.model import Reply, ScriptedModel
from agentls_client import connect
from agentls_protocol.events import Delta
from tests.bench.measure import gaps_ms, paced, report


@asynccontextmanager
async def bystander(agentls):
    """Gives a context manager, which reports the longest wait during its block under a name."""
    folder = agentls.workspace.with_name("bystander")
    folder.mkdir(exist_ok=True)
    async with await anyio.open_process([sys.executable, "-m", __name__, folder], env=agentls.env, stderr=None) as it:

        async def tell():
            await it.stdin.send(b"\n")
            return await it.stdout.receive()

        @asynccontextmanager
        async def watching(name):
            await tell()
            yield
            report(name, float(await tell()), "ms", target=50)

        agentls.configure((await it.stdout.receive()).decode().partition("\n")[2])
        yield watching


@asynccontextmanager
async def watched(agentls, name):
    async with bystander(agentls) as watching, watching(name):
        yield


async def longest_wait(session):
    """For a prompt to be acknowledged, for the first word of its answer, for each further one, and for its end."""
    times = [time.perf_counter()]
    turn = await session.prompt("Go")
    times.append(time.perf_counter())
    times += [time.perf_counter() async for update in turn if isinstance(update, Delta)]
    return max(gaps_ms([*times, time.perf_counter()]))


def say(text):
    sys.stdout.write(f"{text}\n")
    sys.stdout.flush()


async def main():
    """One line of input starts the turns, and the next ends them."""
    with ScriptedModel() as model:
        model.check = False
        model.respond(lambda request: model.requests.clear() or Reply(*paced(["word "] * 4, 0.006)))
        say(model.settings(provider="bystander"))
        while sys.stdin.readline():
            async with connect() as client:
                session = await client.create_session(sys.argv[1], model="bystander/test")
                await longest_wait(session)
                say("")
                longest = await longest_wait(session)
                while not select.select([sys.stdin], [], [], 0)[0]:
                    longest = max(longest, await longest_wait(session))
            sys.stdin.readline()
            say(longest)


if __name__ == "__main__":
    anyio.run(main)

"""What the daemon adds to a step, and how its costs grow with the work. Run: python -m tests.bench.bench_engine"""

import itertools
import json
import statistics
import tempfile
import time
from contextlib import asynccontextmanager

import anyio

from agentls.testing import Rig
from agentls.testing.model import Call, Reply
from agentls_protocol.messages import Tokens
from tests.bench.measure import cpu_seconds, gaps_ms, median_ms_async, paced, report, rss_mb

USAGE = Tokens(input=10**6, output=10)
"""Given, so that the model does not work it out. It is high enough never to look like a truncated request."""


@asynccontextmanager
async def daemon():
    with tempfile.TemporaryDirectory() as folder:
        async with Rig.open(folder) as agentls:
            agentls.model.check = False
            agentls.model.respond(lambda request: Reply("Done."))
            agentls.seed({f"{number}.txt": f"{number}\n" for number in range(10)})
            await turn(agentls, await new_session(agentls))
            yield agentls


async def new_session(agentls):
    return (await agentls.client.call("session.create", workspace=str(agentls.workspace)))["id"]


async def turn(agentls, session_id, text="Go on."):
    await agentls.client.call("session.prompt", sessionId=session_id, text=text)
    result = await agentls.client.call("session.wait", sessionId=session_id)
    assert result["outcome"] == "completed", result


@asynccontextmanager
async def followed(agentls, session_id):
    """By another process: a client in this one would hold up the model's thread."""
    request = {"jsonrpc": "2.0", "id": 1, "method": "session.subscribe", "params": {"sessionId": session_id}}
    command = f"{agentls.command} stdio --lines | (read -r reply; echo; cat >/dev/null)"
    async with await anyio.open_process(command, env=agentls.env) as follower:
        await follower.stdin.send(json.dumps(request).encode() + b"\n")
        await follower.stdout.receive()
        yield


async def steps(agentls, session_id, count):
    """Milliseconds from each request's arrival to the next, in one turn of small reads. A client follows it."""
    arrivals = []

    def respond(request):
        agentls.model.requests.clear()
        arrivals.append(request.received)
        read = Call("read", {"path": f"{len(arrivals) % 10}.txt"})
        return Reply(read if len(arrivals) <= count else "Done.", usage=USAGE)

    agentls.model.respond(respond)
    async with followed(agentls, session_id):
        await turn(agentls, session_id)
    return gaps_ms(arrivals)


async def long_session():
    async with daemon() as agentls:
        report("Memory of an idle daemon", rss_mb(agentls.pid), "MB", target=90)
        session_id, before = await new_session(agentls), rss_mb(agentls.pid)
        gaps = await steps(agentls, session_id, 3000)
        for at in (30, 300, 3000):
            target = 4 if at < 3000 else None
            report(f"A tool step at message {at:,}", statistics.median(gaps[at - 25 : at + 25]), "ms", target=target)
        report("Memory held for those 3,000 steps", rss_mb(agentls.pid) - before, "MB")
        await steps(agentls, session_id, 7000)

        async def last_page():
            page = await agentls.client.call("session.messages", sessionId=session_id, order="desc")
            assert page["items"] and page["nextCursor"]

        report("The last page of 10,000 messages", await median_ms_async(last_page), "ms", target=20)


async def live_sessions(count):
    async with daemon() as agentls:
        sessions = [await new_session(agentls) for _ in range(count)]
        agentls.model.respond(lambda request: Reply(*paced(["word "] * 20, 0.25)))
        for session_id in sessions:
            await agentls.client.call("session.subscribe", sessionId=session_id)
        memory, cpu = rss_mb(agentls.pid), cpu_seconds(agentls.pid)
        async with anyio.create_task_group() as tasks:
            for session_id in sessions:
                tasks.start_soon(turn, agentls, session_id)
        report(f"CPU for each of {count} sessions at once", (cpu_seconds(agentls.pid) - cpu) / count * 1000, "ms")
        report(f"Memory for each of those {count}", (rss_mb(agentls.pid) - memory) / count * 1000, "kB")


async def stored_sessions():
    async with daemon() as agentls:
        numbers, memory = itertools.count(1), None
        for count in (1000, 10_000):
            while (number := next(numbers)) <= count:
                await turn(agentls, await new_session(agentls), f"Mend the bug{number} in the parser")
                agentls.model.requests.clear()
            memory = memory or rss_mb(agentls.pid)
            grown = rss_mb(agentls.pid) - memory
            for name, params in {"Listing": {}, "Searching": {"query": "bug777"}}.items():
                taken = await median_ms_async(lambda params=params: agentls.client.call("session.list", **params))
                report(f"{name} {count:,} stored sessions", taken, "ms")
        report("Memory gained from the 1,000th idle session to the 10,000th", grown, "MB")
        await agentls.kill()
        began = time.perf_counter()
        await agentls.restart()
        report("A start after kill -9, with those 10,000", (time.perf_counter() - began) * 1000, "ms")
    async with daemon() as agentls:
        await agentls.kill()
        began = time.perf_counter()
        await agentls.restart()
        report("The same with one session", (time.perf_counter() - began) * 1000, "ms")


async def main():
    await long_session()
    for count in (50, 500):
        await live_sessions(count)
    await stored_sessions()


if __name__ == "__main__":
    anyio.run(main)

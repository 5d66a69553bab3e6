"""What a command costs, and what a flood of output does to the daemon's memory."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import anyio
import psutil

from agentls.config.settings import Rules
from agentls.permissions.needs import Need
from agentls.permissions.policy import Policy
from agentls.process.processes import Processes
from agentls.process.sandbox import sandbox_for
from agentls.testing import Rig
from agentls.testing.model import Call
from agentls_protocol._locations import Locations
from tests.bench.measure import cpu_seconds, median_ms, median_ms_async, report, rss_mb
from tests.helpers.git import git
from tests.helpers.sockets import web_server

NOTHING = ["bash", "-c", ":"]


async def starting(agentls):
    processes = Processes()

    async def spawn():
        async with processes.spawn(NOTHING, cwd=agentls.workspace, env=os.environ) as process:
            await process.wait()

    bare = median_ms(lambda: subprocess.run(NOTHING, check=True), 101)
    guarded = await median_ms_async(spawn, 101)
    report("Guarding a command's process tree adds", guarded - bare, "ms", target=4)
    await processes.close()


async def judging(agentls):
    """Each command is new, so none is parsed already."""
    git(agentls.workspace, "init", "-q")
    shapes = ("shell:tool{} *", "shell:git commit -m 'step {}'", "shell:pytest tests/test_{}.py*", "edit:src/{}/**")
    allow = ["look:*", *(shapes[number % 4].format(number) for number in range(5000))]
    rules = [Rules(allow=allow, deny=["read:.env*", "shell:rm *"])]
    commands = (f"cd src && pytest -x -k case{number} 2>&1 | tail -n 20 > log" for number in range(1000))
    looks = (f"git log --oneline -{number} | grep fix | head" for number in range(1000))

    def judge(texts):
        policy = Policy(workspace=agentls.workspace, locations=Locations(agentls.env), mode="ask", rules=rules)
        return policy.judge(Need("shell", next(texts)))

    def check():
        params = {"workspace": str(agentls.workspace), "action": "shell", "allow": allow}
        return agentls.client.call("rule.check", subject=next(commands), **params)

    report("Judging a pipeline against 5,000 rules", median_ms(lambda: judge(commands)), "ms", target=5)
    report("The same for one that only looks", median_ms(lambda: judge(looks)), "ms", target=5)
    report("`rule.check` with those rules in the request", await median_ms_async(check), "ms")
    rules.append(Rules(deny=[f"read:{agentls.workspace}/private{number}/**" for number in range(5000)]))
    report("Judging a look with 5,000 more, which deny folders", median_ms(lambda: judge(looks)), "ms", target=5)


async def turn(agentls, chat, *commands):
    for command in commands:
        agentls.model.reply(Call("shell", {"command": command, "timeout": 600}))
    agentls.model.reply("Done.")
    began = time.perf_counter()
    await agentls.client.call("session.prompt", sessionId=chat, text="Go")
    assert (await agentls.client.call("session.wait", sessionId=chat))["outcome"] == "completed"
    return time.perf_counter() - began


async def sandboxed(agentls):
    """Whole steps, so that all that the daemon does for them counts. The kinds take turns, to share the noise."""
    if isinstance(await sandbox_for(agentls.workspace, Locations(agentls.env)), str):
        return
    kinds = {"plain": "all", "saved": "auto", "unsaved": "auto"}
    chats, times = {}, {kind: [] for kind in kinds}
    for kind, mode in kinds.items():
        agentls.seed({f"{kind}/src/{number}.py": "saved\n" for number in range(3)})
        git(agentls.workspace / kind, "init", "-q")
        chats[kind] = (await agentls.chat(workspace=agentls.workspace / kind, mode=mode)).id
    editor = await agentls.editor()
    for number in range(3):
        await editor.open(f"unsaved/src/{number}.py")
        await editor.replace(f"unsaved/src/{number}.py", "saved", "unsaved")
    for _ in range(16):
        for kind, chat in chats.items():
            times[kind].append(await turn(agentls, chat, *(f"echo {number}" for number in range(10))) / 10 * 1000)

    def added(kind):
        return statistics.median(ms - plain for ms, plain in zip(times[kind][1:], times["plain"][1:], strict=True))

    report("The sandbox adds to a command in a git repository", added("saved"), "ms")
    report("With the view of three unsaved files, it adds", added("unsaved"), "ms", target=25)
    fresh = [(await agentls.chat(workspace=agentls.workspace / "saved", mode="auto")).id for _ in range(9)]
    extra = [await turn(agentls, chat, ":") - await turn(agentls, chat, ":") for chat in fresh]
    report(
        "A session's first command, which starts its network, takes longer by", statistics.median(extra) * 1000, "ms"
    )
    with web_server({"/": bytes(200_000_000)}, address="127.0.0.2") as server:
        agentls.allow_host("127.0.0.2")
        agentls.configure('permissions.allow = ["network:127.0.0.2"]')
        seconds = await turn(agentls, chats["saved"], f"curl -s {server.url} | wc -c")
    assert "200000000" in str(agentls.model.requests[-1].messages[-1])
    report("A download into the sandbox", 200 / seconds, "MB/s")


async def peak_during(agentls, chat, command):
    peak = 0

    async def sample():
        nonlocal peak
        while True:
            peak = max(peak, rss_mb(agentls.pid))
            await anyio.sleep(0.01)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(sample)
        seconds = await turn(agentls, chat, command)
        tasks.cancel_scope.cancel()
    return peak, seconds


async def through_the_daemon(agentls):
    chat = (await agentls.client.call("session.create", workspace=str(agentls.workspace), mode="all"))["id"]
    await turn(agentls, chat, ":")
    seconds = await turn(agentls, chat, *(f"echo {number}" for number in range(50)))
    report("A step that runs `echo`, scripted model included", seconds / 50 * 1000, "ms")

    family = [agentls.pid, *(child.pid for child in psutil.Process(agentls.pid).children(recursive=True))]
    before = sum(map(cpu_seconds, family))
    await anyio.sleep(2)
    report(
        "CPU time in 2 idle seconds after commands", (sum(map(cpu_seconds, family)) - before) * 1000, "ms", target=10
    )
    report("Memory of the process supervisor", sum(map(rss_mb, family[1:])), "MB")

    resting = rss_mb(agentls.pid)
    # More than one: the first peaks lower than any later command, as the allocator then keeps what it has used.
    small = max([(await peak_during(agentls, chat, "yes | head -c 20000000"))[0] for _ in range(3)])
    large, seconds = await peak_during(agentls, chat, "yes | head -c 1000000000")
    report("Peak memory over resting while a command prints 1 GB", large - resting, "MB", target=40)
    report("The same, over commands that print 20 MB", large - small, "MB", target=10)
    report("Time to take in 1 GB", seconds, "s")


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with Rig.open(Path(folder)) as agentls:
            await starting(agentls)
            await judging(agentls)
            await through_the_daemon(agentls)
            await sandboxed(agentls)


if __name__ == "__main__":
    anyio.run(main)

"""What search and change tracking cost on large workspaces, through the real daemon.

A tool's time is from the model's call to its next request, less that of a step whose tool does nothing.
To see how they grow: `python -m tests.bench.bench_workspace --files 50000 190000 300000`.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from functools import partial
from itertools import pairwise

import anyio

from agentls.testing import Rig
from agentls.testing.model import Call, Reply
from tests.bench.measure import median_ms, median_ms_async, report, rss_mb
from tests.helpers.git import git

IGNORED = "".join(f"*.ext{n}\nbuild{n}/\n/top{n}\n" for n in range(30))


TARGETS = {1000: 20, 50_000: 250}


def fill(workspace, numbers):
    for n in numbers:
        folder = f"{workspace}/package{n // 1000}/module{n // 25}"
        if n % 25 == 0:
            os.makedirs(folder)
        with open(f"{folder}/file{n}.py", "wb", buffering=0) as file:
            file.write(f"value_{n} = compute({n})\n".encode() * 40)
    (workspace / ".gitignore").write_text(IGNORED)


async def step_times(agentls, chat, calls):
    replies = iter([*calls, "Done."])
    times = []

    def respond(request):
        times.append(time.perf_counter())
        return Reply(next(replies))

    agentls.model.respond(respond)
    turn = await chat.send("Go")
    assert turn.outcome == "completed" and not any(call.error for call in turn.calls), turn
    return [(end - start) * 1000 for start, end in pairwise(times)]


async def tracking(agentls, count):
    """Against the same commands in an empty workspace, which has next to nothing to track."""
    (empty := agentls.workspace.with_name(f"empty{count}")).mkdir()
    commands = [Call("shell", {"command": f"echo {n} >> changed.txt"}) for n in range(12)]
    floor = statistics.median(await step_times(agentls, await agentls.chat(mode="all", workspace=empty), commands))
    before = rss_mb(agentls.pid)
    chat = await agentls.chat(mode="all")
    first, *later = await step_times(agentls, chat, commands)
    memory = rss_mb(agentls.pid) - before
    await step_times(agentls, chat, [Call("shell", {"command": "rm package0/module0/file0.py"})])
    assert len((await chat.call("changes.revert"))["paths"]) == 2
    size = f"{count:,} files"
    report("A whole command step, empty workspace", floor, "ms")
    added = max(statistics.median(later) - floor, 0)
    report(f"Tracking added to a command, {size}", added, "ms", target=TARGETS.get(count))
    report(f"Tracking added to the first command, {size}", first - floor, "ms")
    report(f"Memory for tracking, {size}", memory, "MB")


async def search(agentls, count):
    chat = await agentls.chat()
    idle = [Call("todo", {"todos": [{"text": str(n)}]}) for n in range(9)]
    floor = statistics.median(await step_times(agentls, chat, idle))
    greps = [Call("grep", {"pattern": f"value_{n}99 ="}) for n in range(1, 10)]
    took = statistics.median(await step_times(agentls, chat, greps)) - floor
    report(f"grep, {count:,} files", took, "ms")
    if rg := shutil.which("rg"):
        bare_search = partial(subprocess.run, [rg, "value_199 =", "."], cwd=agentls.workspace, capture_output=True)
        bare = median_ms(bare_search, 9)
        report(f"grep against bare rg, {count:,} files", took / bare, "x", target=1.3)
    globs = [Call("glob", {"pattern": f"file{n}9*.py"}) for n in range(1, 6)]
    report(f"glob, {count:,} files", statistics.median(await step_times(agentls, chat, globs)) - floor, "ms")
    without = await agentls.chat(client=await agentls.connect(env={"PATH": ""}))
    report(f"grep without rg, {count:,} files", min(await step_times(agentls, without, greps[:2])) - floor, "ms")


async def review(agentls):
    chat = await agentls.chat(mode="all")
    agentls.seed({"long.py": "".join(f"line {n}\n" for n in range(5000))})
    edits = [{"path": "long.py", "old_string": f"line {n}\n", "new_string": "changed\n"} for n in range(0, 5000, 100)]
    await step_times(agentls, chat, [Call("edit", edit) for edit in edits])
    report("Listing 50 hunks in 5,000 lines, first", await median_ms_async(lambda: chat.call("changes.list"), 1), "ms")
    report("Listing 50 hunks in 5,000 lines, again", await median_ms_async(lambda: chat.call("changes.list")), "ms")


async def many_workspaces(agentls):
    chats = []
    for n in range(20):
        (workspace := agentls.workspace.with_name(f"many{n}")).mkdir()
        fill(workspace, range(3000))
        subprocess.run("git init -q && git -c core.bigFileThreshold=1 add -A", shell=True, cwd=workspace, check=True)
        chats.append(await agentls.chat(mode="all", workspace=workspace))

    async def in_turn(count):
        began = time.perf_counter()
        for chat in chats[:count]:
            await step_times(agentls, chat, [Call("shell", {"command": "echo more >> changed.txt"})])
        return (time.perf_counter() - began) * 1000 / count

    before, times = rss_mb(agentls.pid), {}
    for count in (3, 20):
        times[count] = statistics.median([await in_turn(count) for _ in range(1 + 100 // count)][1:])
        report(f"A turn with a command, taking turns among {count} workspaces of 3,000 files", times[count], "ms")
    report("Among 20 against among 3", times[20] / times[3], "x", target=1.2)
    report("Memory for the 20", rss_mb(agentls.pid) - before, "MB")


async def main(counts):
    with tempfile.TemporaryDirectory() as folder:
        async with Rig.open(folder) as agentls:
            agentls.timeout = 600
            await many_workspaces(agentls)
            git(agentls.workspace, "init", "-q")
            for made, count in pairwise([0, *sorted(set(counts))]):
                fill(agentls.workspace, range(made, count))
                subprocess.run("git -c core.bigFileThreshold=1 add -A", shell=True, cwd=agentls.workspace, check=True)
                await agentls.restart()  # so that the first command finds no copy
                await tracking(agentls, count)
                await (search(agentls, count) if count > 1000 else review(agentls))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=list(TARGETS), help="the workspace's sizes")
    anyio.run(main, parser.parse_args().files)

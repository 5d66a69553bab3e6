"""What search and change tracking cost on large workspaces, through the real daemon.

A tool's time is from the model's call to its next request, less that of a step whose tool does nothing.
"""

import shutil
import statistics
import subprocess
import tempfile
import time
from itertools import pairwise

import anyio

from agentls.testing import Rig
from agentls.testing.model import Call, Reply
from tests.bench.measure import median_ms, median_ms_async, report, rss_mb

IGNORED = "".join(f"*.ext{n}\nbuild{n}/\n/top{n}\n" for n in range(30))


def fill(workspace, count):
    for n in range(count):
        folder = workspace / f"package{n // 1000}" / f"module{n // 25}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{n}.py").write_text(f"value_{n} = compute({n})\n" * 40)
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


async def tracking(agentls, count, target):
    """Against the same commands in an empty workspace, which has next to nothing to track."""
    (empty := agentls.workspace.with_name(f"empty{count}")).mkdir()
    commands = [Call("shell", {"command": f"echo {n} >> changed.txt"}) for n in range(12)]
    floor = statistics.median(await step_times(agentls, await agentls.chat(mode="all", workspace=empty), commands))
    before = rss_mb(agentls.pid)
    first, *later = await step_times(agentls, await agentls.chat(mode="all"), commands)
    report("A whole command step, empty workspace", floor, "ms")
    report(
        f"Tracking added to a command, {count:,} files", max(statistics.median(later) - floor, 0), "ms", target=target
    )
    report(f"Tracking added to the first command, {count:,} files", first - floor, "ms")
    report(f"Memory for tracking, {count:,} files", rss_mb(agentls.pid) - before, "MB")


async def search(agentls, count):
    chat = await agentls.chat()
    idle = [Call("todo", {"todos": [{"text": str(n)}]}) for n in range(9)]
    floor = statistics.median(await step_times(agentls, chat, idle))
    greps = [Call("grep", {"pattern": f"value_{n}99 ="}) for n in range(1, 10)]
    took = statistics.median(await step_times(agentls, chat, greps)) - floor
    report(f"grep, {count:,} files", took, "ms")
    if rg := shutil.which("rg"):
        bare = median_ms(
            lambda: subprocess.run([rg, "value_199 =", "."], cwd=agentls.workspace, capture_output=True), 9
        )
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


async def main():
    for count, target in ((1000, 20), (50_000, 250)):
        with tempfile.TemporaryDirectory() as folder:
            async with Rig.open(folder) as agentls:
                fill(agentls.workspace, count)
                subprocess.run(["git", "init", "-q"], cwd=agentls.workspace, check=True)
                await tracking(agentls, count, target)
                await (search(agentls, count) if count > 1000 else review(agentls))


if __name__ == "__main__":
    anyio.run(main)

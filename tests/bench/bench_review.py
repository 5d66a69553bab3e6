"""What review costs with many changed files, through the real daemon and a fake editor."""

import tempfile
import time

import anyio

from agentls.testing import Rig
from tests.bench.measure import cpu_seconds, median_ms_async, report
from tests.helpers.calls import shell
from tests.helpers.git import git
from tests.helpers.turns import play

KEYS = 100


async def typing(agentls, chat, editor, name):
    """The daemon's CPU for a keystroke, with the notice and the listing that follow it."""
    before = cpu_seconds(agentls.pid)
    for _ in range(KEYS):
        await editor.append(name, "x")
        paths = (await editor.until("changes.stale")).get("paths")
        await editor.call("changes.list", sessionId=chat.id, paths=paths or [name], ownText=True, committed=False)
    return (cpu_seconds(agentls.pid) - before) * 1000 / KEYS


async def measure(agentls, count):
    names = [f"package{n // 100}/file{n}.py" for n in range(count)]
    agentls.seed({name: "".join(f"value_{line} = old({name!r})\n" for line in range(100)) for name in names})
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(agentls.workspace, *arguments)
    chat, size = await agentls.chat(mode="all"), f"{count:,} files"
    await play(agentls, chat, shell("true"))
    began = time.perf_counter()
    await play(agentls, chat, shell("sed -i '50s/old/new/' */*.py"))
    report(f"A command that changes {size}", time.perf_counter() - began, "s")

    for what, params in (("Listing briefly", {"brief": True}), ("Listing with hunks", {})):
        report(f"{what}, {size}", await median_ms_async(lambda p=params: chat.call("changes.list", **p), 1), "ms")
    editor = await agentls.editor()
    await editor.open(names[0])
    await editor.call("changes.watch", sessionId=chat.id)
    report(f"CPU for a keystroke, {size}", await typing(agentls, chat, editor, names[0]), "ms", target=10)
    before = cpu_seconds(agentls.pid)
    await anyio.sleep(10)
    report(f"CPU for watching while nothing happens, {size}", (cpu_seconds(agentls.pid) - before) * 10, "%")

    async with anyio.create_task_group() as tasks:
        for _ in range(2):
            tasks.start_soon(chat.call, "changes.list")
        others = iter(names[1:])
        for action in ("keep", "revert"):
            took = await median_ms_async(lambda a=action: chat.call(f"changes.{a}", path=next(others)), 3)
            report(f"A {action} of one file during two listings, {size}", took, "ms")
    git(agentls.workspace, "commit", "-am", "work")
    took = await median_ms_async(lambda: chat.call("changes.list", brief=True, committed=False), 1)
    report(f"Listing briefly after a commit, {size}", took, "ms")
    report(f"Reverting {size}", await median_ms_async(lambda: chat.call("changes.revert"), 1) / 1000, "s")


async def main():
    for count in (300, 6000):
        with tempfile.TemporaryDirectory() as folder:
            async with Rig.open(folder) as agentls:
                agentls.timeout = 600
                await measure(agentls, count)


if __name__ == "__main__":
    anyio.run(main)

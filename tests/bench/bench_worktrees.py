"""How soon a session in a worktree is ready, and its disk, beside `git worktree add` and a copy of the dependencies.

The project has 50,000 files. Arguments say how many of them are tracked; the others are 500 MB, and ignored.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from agentls.testing import Rig
from tests.bench.bystander import watched
from tests.bench.measure import report
from tests.helpers.git import git
from tests.helpers.turns import run_command

FILES, IGNORED_BYTES, RUNS = 50_000, 500_000_000, 3


def fill(folder, tracked):
    for top, count, size in (
        ("src", tracked, 3000),
        ("node_modules", FILES - tracked, IGNORED_BYTES // (FILES - tracked)),
    ):
        for number in range(count):
            if not number % 20:
                (parent := folder / top / str(number // 1000) / str(number // 20)).mkdir(parents=True)
            (parent / f"{number}.js").write_text(os.urandom(size // 2).hex())
    (folder / ".gitignore").write_text("node_modules\n")
    for command in ("init -q", "add -A", "-c gc.auto=0 commit -qm First", "gc -q"):
        git(folder, *command.split())
    os.sync()


def megabytes(*folders):
    """Of the last, less the hard links that it shares with the others."""
    return int(subprocess.check_output(["du", "-sk", *folders]).splitlines()[-1].split()[0]) * 1024 / 1e6


async def measure(agentls, tracked):
    fill(project := agentls.workspace, tracked)
    about = f"{tracked:,} tracked"
    await run_command(agentls, await agentls.chat(workspace=tempfile.mkdtemp(dir=project.parent), mode="all"), "true")
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        session = await agentls.client.call("session.create", workspace=str(project), worktree=True, mode="all")
        times.append(time.perf_counter() - began)
        os.sync()
    report(f"{about}: a session is ready", statistics.median(times), "s", target=2)
    ours = megabytes(project, Path(session["worktree"]["path"]).parents[1])

    async with watched(agentls, f"{about}: the longest that another client waits while one is made"):
        chat = await agentls.chat(worktree=True, mode="all")
    async with watched(agentls, f"{about}: the same during its first turn"):
        began = time.perf_counter()
        assert (await run_command(agentls, chat, "ls node_modules/0/0 | wc -l; git status -s")).output == "20\n"
        report(f"{about}: that turn, with `git status`", time.perf_counter() - began, "s")
    async with watched(agentls, f"{about}: the same while it is discarded"):
        began = time.perf_counter()
        await chat.call("worktree.discard")
        report(f"{about}: discarding it", time.perf_counter() - began, "s")

    began = time.perf_counter()
    git(project, "worktree", "add", "-q", other := project.parent / "other")
    subprocess.run(["cp", "-a", project / "node_modules", other], check=True)
    report(f"{about}: `git worktree add` and `cp -a`", time.perf_counter() - began, "s")
    report(f"{about}: their disk", theirs := megabytes(other), "MB")
    report(f"{about}: the worktree's disk", ours, "MB", target=round(theirs / 10))


async def main():
    for tracked in map(int, sys.argv[1:] or ["10000", "25000"]):
        with tempfile.TemporaryDirectory() as folder:
            async with Rig.open(Path(folder)) as agentls:
                await measure(agentls, tracked)


if __name__ == "__main__":
    anyio.run(main)

"""What review stores on disk, and what it costs to get the space back."""

import random
import sqlite3
import sysconfig
import tempfile
import time
from contextlib import closing
from pathlib import Path

import anyio

from agentls.testing import Rig
from agentls.testing.model import Call
from tests.bench.bench_workspace import step_times
from tests.bench.bystander import watched
from tests.bench.measure import report
from tests.helpers.calls import edit, shell

AS_BEFORE_CALL_SEARCH = """
DELETE FROM search WHERE length(text) > 1000;
INSERT INTO search (search) VALUES ('optimize');
DELETE FROM _sqlite_migrations WHERE name = 'call_search';
VACUUM;
"""


async def resting_mb(agentls):
    await anyio.sleep(2.5)  # until the WAL has been emptied
    return size_mb(agentls)


def size_mb(agentls):
    return sum(file.stat().st_size for file in agentls.home.glob("agentls.db*") if file.suffix != ".bak") / 1e6


def source_files():
    """Fifty different files of 220 kB of real code, with ten marked lines each."""
    library = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    code = "".join(file.read_text("ascii", "ignore") for file in library if "site-packages" not in file.parts)
    parts = [code[start : start + 22_000] for start in range(0, 500 * 22_000, 22_000)]
    assert all(parts), "The standard library's source is needed."
    return {f"f{n}.py": "".join(f"{parts[10 * n + m]}\nmark_{m} = 0\n" for m in range(10)) for n in range(50)}


async def edits(agentls, chat):
    agentls.seed(source_files())
    await step_times(agentls, chat, [edit(f"f{n}.py", f"mark_{m} = 0", "x = 1") for m in range(10) for n in range(50)])
    report("The store after 500 one-line edits of 50 files of 220 kB", await resting_mb(agentls), "MB", target=10)
    await chat.call("session.delete")
    report("After deleting that session", await resting_mb(agentls), "MB")


async def appends(agentls, chat):
    agentls.seed({"build.bin": random.Random(0).randbytes(1_500_000), "a.py": "one\n"})
    await step_times(
        agentls, chat, [edit("a.py", "one", "two"), *(shell(f"echo {n} >> build.bin") for n in range(100))]
    )
    report("The store after 100 commands append to 1.5 MB of random bytes", await resting_mb(agentls), "MB")
    assert len((await chat.call("changes.revert"))["paths"]) == 2


async def indexed_writes(agentls, chat):
    code = "".join(source_files().values())
    await step_times(
        agentls, chat, [Call("write", {"path": f"w{n}.py", "content": code[22_000 * n :][:22_000]}) for n in range(500)]
    )
    size = await resting_mb(agentls)
    await agentls.kill()
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db:
        db.executescript(AS_BEFORE_CALL_SEARCH)
    report("The store after 500 writes of 22 kB", size, "MB")
    report("Of that, the search index", size - size_mb(agentls), "MB")
    began = time.perf_counter()
    await agentls.restart()
    report("The first start, if 0.1.0 stored them", time.perf_counter() - began, "s")


async def a_full_session(agentls, chat):
    async with watched(agentls, "Longest wait while commands write 400 MB, past the cap"):
        files = "for n in $(seq 50); do head -c 2000000 /dev/urandom > $n.bin; done"
        await step_times(agentls, chat, [shell(f"{files} # {n}") for n in range(4)])
    size = await resting_mb(agentls)
    await agentls.kill()
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    began = time.perf_counter()
    await agentls.restart()
    report(f"The first start on {size:.0f} MB that cannot shrink, as 0.1.0 made it", time.perf_counter() - began, "s")
    async with watched(agentls, "Longest wait while that session is deleted"):
        began = time.perf_counter()
        await agentls.client.call("session.delete", sessionId=chat.id)
        while size_mb(agentls) > 10:
            await anyio.sleep(0.05)
        report("Deleting it, until the space is back", time.perf_counter() - began, "s")
    report("The store after that", await resting_mb(agentls), "MB")


async def main():
    for case in (edits, appends, indexed_writes, a_full_session):
        with tempfile.TemporaryDirectory() as folder:
            async with Rig.open(Path(folder)) as agentls:
                agentls.timeout = 600
                await case(agentls, await agentls.chat(mode="all"))


if __name__ == "__main__":
    anyio.run(main)

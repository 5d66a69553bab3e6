"""Strikes a daemon at every point of every scenario, and at random moments. Prints the table of docs/reliability.md."""

import argparse
import json
import multiprocessing
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import anyio

from agentls.store.blobs import digest
from tests.crash.launcher import ROOT, Launcher
from tests.crash.stage import SCENARIOS, Tally, kill_at_random, needing_room, points_of, strike

KILLS_PER_STORE = 10
_FILLED = ("start", "edits", "patch", "buffers", "revert", "commands", "child", "compaction")
"""The scenarios in which the disk fills up."""


async def _plan(options):
    """Each job is a fault, a scenario and a point; or `random`, nothing and a seed."""
    jobs = [("random", "", seed) for seed in range(0, options.random, KILLS_PER_STORE)]
    async with Launcher.open() as launcher:
        for name, scenario in SCENARIOS.items():
            if name in options.scenarios:
                points = await points_of(launcher, scenario)
                jobs += [("power", name, point) for point in (*points, None)]
                jobs += [("full", name, point) for point in (needing_room(points) if name in _FILLED else ())]
    jobs = [job for job in jobs if re.search(options.only, " ".join(map(str, job)))]
    random.Random(0).shuffle(jobs)  # so that any part is a fair sample, and the time that is left can be told
    return jobs[: options.sample]


async def _work(jobs, record):
    async with Launcher.open() as launcher:
        for job in iter(jobs.get, None):
            (fault, name, point), tally, began = job, Tally(), time.monotonic()
            try:
                if fault == "random":
                    await kill_at_random(launcher, tally, range(point, point + KILLS_PER_STORE))
                else:
                    await strike(launcher, tally, SCENARIOS[name], point, fault)
            except Exception as error:
                tally.failures.append(f"{fault} {point}: the test could not go on: {error!r}")
            with record.open("a") as file:
                file.write(json.dumps({"job": job, "seconds": time.monotonic() - began, **vars(tally)}) + "\n")
            for failure in tally.failures:
                print(f"FAILED {name}: {failure[:2000]}", flush=True)


def _worker(jobs, record):
    anyio.run(_work, jobs, record)


def _read(record):
    plan, *rows = map(json.loads, record.read_text().splitlines())
    return plan, list({str(row["job"]): row for row in rows}.values())


def _table(rows):
    def line(title, some):
        counts = [sum(row[key] for row in some) for key in ("faults", "recovery_kills", "power_cuts")]
        broken, seconds = sum(len(row["failures"]) for row in some), sum(row["seconds"] for row in some)
        return f"| {title} | {' | '.join(f'{n:,}' if n else '' for n in counts)} | {broken} | {seconds:,.0f} s |"

    groups = {f"Every point of `{name}`": ["power", name] for name in SCENARIOS}
    groups |= {"Random moments": ["random"], "A full disk": ["full"], "All": []}
    found = {title: [row for row in rows if row["job"][: len(key)] == key] for title, key in groups.items()}
    cut = sum((Counter(row["cut_short"]) for row in found["Random moments"]), Counter())
    return "\n".join(
        [
            "| Run | Faults | Kills during recovery | Power cuts | Broken promises | Workers' time |",
            "| --- " * 6 + "|",
            *(line(title, some) for title, some in found.items() if some),
            f"\nThe random kills cut short {cut['run.ended']:,} runs, {cut['tool.failed']:,} tool calls, "
            f"{cut['ask.closed']:,} asks and {cut['compaction.failed']:,} compactions.",
            f"{sum(len(row['missed']) for row in rows)} points did not come up again.",
        ]
    )


def main(options):
    record = options.record
    if not record.exists():
        record.write_text(json.dumps(anyio.run(_plan, options)) + "\n")
    plan, rows = _read(record)
    passed = [row["job"] for row in rows if not row["failures"]]
    left = [job for job in plan if job not in passed]
    print(f"{len(left)} of {len(plan)} jobs are left. The record is {record}.", flush=True)
    spawning = multiprocessing.get_context("spawn")
    jobs = spawning.Queue()
    jobs.cancel_join_thread()
    for job in (*left, *[None] * options.workers):
        jobs.put(job)
    workers = [spawning.Process(target=_worker, args=(jobs, record), daemon=True) for _ in range(options.workers)]
    for worker in workers:
        worker.start()
    for worker in workers:
        while worker.join(60) or worker.is_alive():
            print(f"{len(_read(record)[1])} of {len(plan)}", file=sys.stderr, flush=True)
    rows = _read(record)[1]
    print(_table(rows))
    return len(rows) < len(plan) or any(row["failures"] for row in rows)


def _options():
    parser = argparse.ArgumentParser("python -m tests.crash.sweep", description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS), metavar="NAME")
    parser.add_argument("--only", default="", metavar="REGEX", help="just the jobs that match, as FAULT SCENARIO POINT")
    parser.add_argument("--sample", type=int, metavar="N", help="just so many of them")
    parser.add_argument("--random", type=int, default=1000, metavar="N", help="how many kills at random moments")
    parser.add_argument("--workers", type=int, default=(os.cpu_count() or 1) + 1, metavar="N")
    parser.add_argument("--record", type=Path, metavar="FILE", help="a run goes on from what this says has passed")
    options = parser.parse_args()
    if "rename" in options.scenarios and not os.environ.get("AGENTLS_TEST_TY"):
        parser.error("The language server is missing. Run `source .ci/tools` first.")
    if not options.record:  # another commit, other edits or other jobs start afresh
        code = subprocess.check_output("git rev-parse HEAD; git diff HEAD", shell=True, cwd=ROOT)
        chosen = options.scenarios, options.only, options.sample, options.random
        options.record = Path(tempfile.gettempdir(), f"agentls-sweep-{digest(code + repr(chosen).encode())[:12]}.jsonl")
    return options


if __name__ == "__main__":
    sys.exit(main(_options()))

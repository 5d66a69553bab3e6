"""What the benchmarks share: timing, memory, and one way to print a figure beside its target."""

import itertools
import statistics
import subprocess
import sys
import time

import psutil

from agentls.testing.model import Gate


def report(name, value, unit="", *, target=None):
    """Prints a row of a Markdown table. `target` is the most that the figure should be."""
    verdict = "" if target is None else f"{target:g} {unit}".strip() + ("" if value <= target else " **missed**")
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"| {name} | {f'{figure} {unit}'.strip()} | {verdict} |", flush=True)


def median_ms(action, runs=21):
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


async def median_ms_async(action, runs=21):
    times = []
    for _ in range(runs):
        began = time.perf_counter()
        await action()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def bare_python_ms():
    return median_ms(lambda: subprocess.run([sys.executable, "-c", "pass"], check=True))


def rss_mb(pid):
    return psutil.Process(pid).memory_info().rss / 1e6


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


class Pause(Gate):
    """Paces a scripted reply."""

    def __init__(self, seconds):
        self.seconds = seconds

    def _hold(self, hung_up):
        time.sleep(self.seconds)


def paced(words, seconds):
    pause = Pause(seconds)
    return [item for word in words for item in (pause, word)]


def gaps_ms(times):
    return [(later - earlier) * 1000 for earlier, later in itertools.pairwise(times)]

"""Measures agentls beside other agents, each against the scripted model and with no network. Linux only.

Run: python -m tests.bench.peers FOLDER [AGENT...] [--runs N]
The agents are installed into FOLDER, which needs npm and uv. Keep it out of /tmp, where Codex declines to work.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path

import anyio

from agentls.testing.model import ScriptedModel
from tests.bench.peers.trial import Trial

AGENTS = tomllib.loads(Path(__file__).with_name("agents.toml").read_text())
ISOLATED = "bwrap --dev-bind / / --proc /proc --unshare-net --unshare-pid --as-pid-1 --die-with-parent"


def install(agent, folder):
    if "npm" in agent:
        if not folder.exists():
            subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", folder, agent["npm"]], check=True)
    elif agent["pip"] == "." or not folder.exists():
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", agent.get("python", sys.executable), folder], check=True)
        options = ["--compile-bytecode", "--reinstall-package", "agentls", "--python", folder]
        subprocess.run([*uv, "pip", "install", *options, agent["pip"]], check=True)


async def run_trial(name, folder):
    with (
        tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch,
        ScriptedModel(check=False) as model,
        anyio.fail_after(900),
    ):
        trial = Trial(AGENTS[name], folder / name, Path(scratch), model)
        try:
            await trial.run()
        finally:
            print(json.dumps(trial.figures))  # what a failed trial got to still counts


def print_table(figures, names):
    print("| |", " | ".join(names), "| Best other ÷ agentls |")
    print("| --- " * (len(names) + 2) + "|")
    for measure, runs in figures.items():
        medians = {name: statistics.median(values) for name, values in runs.items()}
        others = [value for name, value in medians.items() if name != "agentls"]
        ratio = f"{min(others) / medians['agentls']:.1f}" if others and "agentls" in medians else ""
        cells = (f"{float(f'{medians[name]:.3g}'):,g}" if name in medians else "failed" for name in names)
        print(f"| {measure} |", " | ".join(cells), f"| {ratio} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("agents", nargs="*", help=f"default: {' '.join(AGENTS)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--trial", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.trial:
        return anyio.run(run_trial, options.trial, options.folder)
    names, figures = options.agents or list(AGENTS), defaultdict(lambda: defaultdict(list))
    for name in names:
        install(AGENTS[name], options.folder / name)
    for name in names * options.runs:  # in turns, so that a change in the machine's load meets them all
        command = [*ISOLATED.split(), sys.executable, "-m", __package__, options.folder, "--trial", name]
        printed = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
        print(name, printed.decode().strip(), file=sys.stderr)
        for measure, value in json.loads(printed or "{}").items():
            figures[measure][name].append(value)
    return print_table(figures, names)


if __name__ == "__main__":
    main()

"""The manual's examples."""

import re
import subprocess
from pathlib import Path

import anyio

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def example(page, language, containing):
    [found] = [each for each in examples(page, language) if containing in each]
    return found


async def run_example(agentls, page, containing, status=0, **placeholders):
    """Runs a shell example in the workspace, up to its first failure, and returns what it printed."""
    code = example(page, "sh", containing)
    for name, value in placeholders.items():
        code = re.sub(rf"\b{name}\b", value, code)
    done = await anyio.run_process(
        ["bash", "-euo", "pipefail", "-c", code],
        stdin=subprocess.DEVNULL,
        env=agentls.env,
        cwd=agentls.workspace,
        check=False,
        start_new_session=True,
    )
    assert done.returncode == status, done.stderr.decode()
    return done.stdout.decode()

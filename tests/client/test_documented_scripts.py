"""Runs each example in docs/scripting.md."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from agentls.testing.model import Call
from tests.helpers.checks import require

pytestmark = pytest.mark.agentls(shared=True)

PAGE = Path(__file__).parents[2] / "docs" / "scripting.md"
EXAMPLES = re.findall(r"^```(python|sh)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)

WRITE = Call("write", {"path": "hello.txt", "content": "Hello\n"})
READ = Call("read", {"path": "README.md"})
# For each example in turn: what the model says, and what the example must print.
SCRIPTS = [
    ([WRITE, "Written."], "completed Written.\n"),
    ([READ, "A project."], "[read]\nA project.['user', 'assistant', 'assistant']\n"),
    ([READ, "A project."], "Read README.md\nA project.\n"),
    ([Call("shell", {"command": "pytest"}), "I would run pytest."], "I would run pytest.\n"),
    ([Call("stock", {"product": "bolt"}), Call("submit", {"count": 12})], "12\n"),
    ([READ, "A project."], "read README.md\n"),
    ([Call("submit", {"count": 3})], "3\n"),
    ([WRITE, "Written."], "completed\nadded\n"),
    ([], "build\nplan\nexplore\n"),
]


@pytest.mark.parametrize(("example", "script"), list(zip(EXAMPLES, SCRIPTS, strict=True)))
async def test_the_example_does_what_the_page_says(agentls, example, script):
    (language, code), (replies, printed) = example, script
    if language == "sh":
        require("jq", shutil.which("jq"))
    agentls.seed({"README.md": "# A project\n"})
    for reply in replies:
        agentls.model.reply(reply)
    argv = [sys.executable, "-c", code] if language == "python" else ["bash", "-euo", "pipefail", "-c", code]
    done = await anyio.run_process(argv, stdin=subprocess.DEVNULL, env=agentls.env, cwd=agentls.workspace, check=False)
    assert (done.returncode, done.stdout.decode()) == (0, printed), done.stderr.decode()
    assert agentls.model.pending == 0

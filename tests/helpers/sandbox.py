"""What the tests of the sandbox share."""

import shutil
import sys

import pytest

from tests.helpers.checks import require
from tests.helpers.processes import PYTHON
from tests.helpers.turns import call_tool, run_command


def need_sandbox():
    if sys.platform != "linux":
        pytest.skip("the sandbox needs Linux")
    require("bubblewrap", shutil.which("bwrap"))


def job_id(call):
    return call.output.split()[2].rstrip(".")


async def start_server(agentls, chat, port, address="127.0.0.1", **options):
    """Serves the workspace from a job, and returns the job's id once it listens."""
    command = f"{PYTHON} -m http.server {port} --bind {address}"
    started = job_id(await run_command(agentls, chat, command, background=True, **options))
    assert "Serving HTTP" in (await call_tool(agentls, chat, "job", id=started, until="Serving HTTP")).output
    return started

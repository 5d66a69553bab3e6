"""What tests of several areas share."""

import fcntl
import os

import anyio
import pytest

from agentls.testing.model import Call
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError


def require(name, found):
    """Returns `found`. Without it the test skips, except in CI, which installs all that tests need."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed; .ci/run installs it")
    return found


def edit(path, old, new):
    return Call("edit", {"path": path, "old_string": old, "new_string": new})


async def refusal(request):
    """The error that a request must end in."""
    with pytest.raises(AgentlsError) as raised:
        await request
    return raised.value


async def lock_released(agentls):
    with open(Locations(agentls.env).lock) as lock:
        await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX, abandon_on_cancel=True)

import os
from contextlib import AsyncExitStack

import pytest

from tests.editors.nvim.driver import Neovim, find_nvim
from tests.helpers.checks import require


@pytest.fixture(params=["newest", "oldest"])
def program(request):
    """Every test runs in both ends of the range that the plugin supports."""
    if request.param == "newest":
        return find_nvim()
    return require("Neovim 0.11", os.environ.get("AGENTLS_TEST_OLDEST_NVIM"))


@pytest.fixture
async def start(agentls, program):
    """Starts a Neovim. Whatever a test does in it, it must show no Lua error."""
    async with AsyncExitStack() as stack:
        started = []

        async def start(*files, **options):
            started.append(await stack.enter_async_context(Neovim.start(agentls, *files, program=program, **options)))
            return started[-1]

        yield start
        for nvim in started:
            if nvim.is_running:
                assert not await nvim.is_blocked(), "Neovim waits for a key"
                messages = await nvim.messages()
                assert "traceback" not in messages and ".lua:" not in messages, messages

from contextlib import AsyncExitStack

import pytest

from tests.editors.nvim.driver import Neovim


@pytest.fixture
async def start(agentls):
    """Starts a Neovim. Whatever a test does in it, it must show no Lua error."""
    async with AsyncExitStack() as stack:
        started = []

        async def start(*files, **options):
            started.append(await stack.enter_async_context(Neovim.start(agentls, *files, **options)))
            return started[-1]

        yield start
        for nvim in started:
            if nvim.is_running:
                assert not await nvim.is_blocked(), "Neovim waits for a key"
                messages = await nvim.messages()
                assert "traceback" not in messages and ".lua:" not in messages, messages

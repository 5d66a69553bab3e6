"""Client tools whose timing the test controls. The `probe` fixture registers them."""

from collections import defaultdict

import anyio

from agentls.testing.model import Call


class Probe:
    """Two client tools, `look` and `change`, that run until the test lets them finish."""

    def __init__(self):
        self.started = []
        self._arrived = defaultdict(anyio.Event)
        self._released = defaultdict(anyio.Event)

    @classmethod
    async def register(cls, agentls):
        probe = cls()

        async def look(key: str) -> str:
            """Has no effects."""
            return await probe._run(key)

        async def change(key: str) -> str:
            """Has effects."""
            return await probe._run(key)

        await agentls.client.register_tool(look, read_only=True)
        await agentls.client.register_tool(change)
        return probe

    async def arrival(self, *keys):
        for key in keys:
            await self._arrived[key].wait()

    def release(self, *keys):
        for key in keys:
            self._released[key].set()

    async def _run(self, key):
        self.started.append(key)
        self._arrived[key].set()
        await self._released[key].wait()
        return f"{key} done"


def look(key):
    return Call("look", {"key": key})


def change(key):
    return Call("change", {"key": key})

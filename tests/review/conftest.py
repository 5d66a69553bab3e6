import pytest

from tests.helpers.calls import edit, shell


class Review:
    """One session that does as it is told, and its changes."""

    def __init__(self, agentls, chat):
        self.agentls, self.chat = agentls, chat

    async def start(self, *calls):
        self.agentls.model.reply(*calls)
        self.agentls.model.reply("Done.")
        return await self.chat.start("Go")

    async def do(self, *calls):
        """Runs a turn, and returns its id."""
        turn_id = await self.start(*calls)
        turn = await self.chat.wait()
        assert [call.error for call in turn.calls] == [None] * len(calls)
        return turn_id

    async def edit(self, path, old, new):
        return await self.do(edit(path, old, new))

    async def shell(self, command):
        return await self.do(shell(command))

    async def call(self, action, **params):
        return await self.chat.call(f"changes.{action}", **params)

    async def files(self, **params):
        return {self.name(item): item for item in (await self.call("list", **params))["items"]}

    async def hunks(self, **params):
        return [hunk for item in (await self.files(**params)).values() for hunk in item["hunks"]]

    async def skipped(self):
        return {self.name(item): item["reason"] for item in (await self.call("list"))["skipped"]}

    def name(self, item):
        return item["path"].removeprefix(str(self.agentls.workspace)).lstrip("/")


@pytest.fixture
def new_review(agentls):
    async def make():
        return Review(agentls, await agentls.chat(mode="all"))

    return make


@pytest.fixture
async def review(new_review):
    return await new_review()

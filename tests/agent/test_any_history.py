"""Whatever came before, the next prompt completes, on a server that is as strict as any."""

import base64
import random

import pytest

from agentls.testing.model import WIRES, Call, Drop, Failure, Gate, Hosted, Reasoning, Reply
from tests.helpers.calls import delegate, picture, read
from tests.helpers.turns import compact

IMAGE = {"type": "image", "data": base64.b64encode(picture()).decode(), "mediaType": "image/png"}
SEEDS = range(1)


class Moves:
    def __init__(self, agentls, chat, chance):
        self.agentls, self.server, self.chat, self.choice = agentls, agentls.model, chat, chance.choice

    async def _stall(self):
        said = self.choice([[], [Reasoning("Hm")], ["Well"], [Reasoning("Hm"), read()], [Hosted("web_search")]])
        self.server.reply(*said, gate := Gate())
        await self.chat.start("Begin.")
        await gate.reached()

    async def stop(self):
        await self._stall()
        await self.chat.call("session.interrupt")
        await self.chat.wait()

    async def crash(self):
        await self._stall()
        await self.agentls.kill()
        await self.agentls.restart()

    async def steer(self):
        self.server.reply(Reasoning("So"), gate := Gate(), self.choice([read(), read("a.png"), "Said."]))
        await self.chat.start("Begin.")
        await gate.reached()
        await self.chat.start("And this.")
        await self.chat.start("And that.")
        gate.open()
        assert (await self.chat.wait()).outcome == "completed"

    async def report(self):
        job = Call("shell", {"command": "true", "background": True})
        self.server.reply(self.choice([delegate("Help.", wait=False), job]))
        assert (await self.chat.send("In the background.")).outcome == "completed"
        called = [event for event in self.chat.events.all if event.type == "tool.called"][-1]
        # A rewind brings earlier reports again, and this one must not land among the next move's replies.
        while (await self.chat.events.until("input.promoted")).data["message"].get("startedBy") != called.data[
            "messageId"
        ]:
            pass
        assert (await self.chat.wait()).outcome == "completed"

    async def rewind(self):
        if prompts := [each.id for each in await self.chat.history() if each.type == "user"]:
            await self.chat.call("session.rewind", message_id=self.choice(prompts[-3:]))

    async def odd_reply(self):
        cut, dropped = Reply(Reasoning("Long"), finish="length"), Reply("Half", Drop())
        stray, broken = Reply('<tool_call>{"name": "read"}'), Reply(Call("read", "{"))
        self.server.queue(self.choice([cut, dropped, stray, broken, Failure(400, "No.")]))
        await self.chat.send("Oddly.", attachments=self.choice([[], [IMAGE]]))

    async def instruct(self):
        self.agentls.seed({"AGENTS.md": f"Rule {len(self.server.requests)}"})

    async def plan(self):
        await self.chat.call("session.update", agent="plan")
        assert (await self.chat.send("Think.")).outcome == "completed"
        await self.chat.call("session.update", agent="build")

    async def compact(self):
        result = await compact(self.chat)
        assert result["outcome"] == "completed" or result["error"]["type"] == "compaction.unavailable"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("wire", "model"), [*((wire, "test") for wire in WIRES), ("anthropic", "claude-opus-5-5")])
async def test_no_history_wedges_a_session(agentls, wire, model, seed):
    agentls.use_wire(wire)
    agentls.seed({"a.txt": "hello", "a.png": picture()})
    server, chance = agentls.model, random.Random(f"{wire} {model} {seed}")
    server.alternate_roles = server.text_only = model == "test"
    server.respond(lambda request: Reply(Reasoning(f"thought {len(server.requests)}"), "Fine."))
    chat = await agentls.chat(mode="all", model=f"scripted/{model}")
    moves = Moves(agentls, chat, chance)
    names = ["stop", "steer", "report", "rewind", "odd_reply", "instruct", "plan", "compact"] * 3 + ["crash"]
    chance.shuffle(names)

    for number, name in enumerate(names, 1):
        await getattr(moves, name)()
        if chance.random() < 0.5 or number == len(names):
            turn = await chat.send("Are you there?")
            assert (turn.outcome, turn.error, turn.text) == ("completed", None, "Fine."), names[:number]

    assert server.requests[-1].tools, "its calls became text, so roles were refused twice"

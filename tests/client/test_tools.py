"""Python functions as tools."""

import threading
from typing import Annotated

import anyio
import pytest
from pydantic import BaseModel, Field

from agentls_client import AgentlsError
from tests.helpers.turns import call_tool

pytestmark = pytest.mark.agentls(in_process=True)


class Point(BaseModel):
    x: int


async def test_a_function_is_described_by_its_signature_and_runs_off_the_loop(agentls):
    def shift(point: Point, schema: Annotated[int, Field(description="How far")] = 1) -> Point:
        """Moves a point."""
        assert threading.current_thread() is not threading.main_thread()
        return Point(x=point.x + schema)

    await agentls.client.register_tool(shift)
    chat = await agentls.chat(tools=["shift"])
    assert (await call_tool(agentls, chat, "shift", point={"x": 1})).output == '{"x":2}'
    (offered,) = (tool["function"] for tool in agentls.model.requests[0].body["tools"])
    assert offered["description"] == "Moves a point."
    assert offered["parameters"]["required"] == ["point"]
    assert offered["parameters"]["properties"]["schema"]["description"] == "How far"
    assert (await call_tool(agentls, chat, "shift", point=3)).error.type == "tool.invalid-input"


async def test_what_a_tool_raises_goes_to_the_model(agentls):
    async def look_up(key: str):
        return {}[key]

    await agentls.client.register_tool(look_up)
    failed = await call_tool(agentls, await agentls.chat(), "look_up", key="gone")
    assert (failed.error.type, failed.error.message) == ("tool.execution", "KeyError: 'gone'")
    assert "KeyError" in agentls.model.requests[-1].results[0]


async def test_a_tool_that_hangs_times_out_and_is_cancelled(agentls):
    cancelled = anyio.Event()

    async def hang():
        try:
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    await agentls.client.register_tool(hang, timeout=0.2)
    assert "no answer in 0.2 s" in (await call_tool(agentls, await agentls.chat(), "hang")).error.message
    await cancelled.wait()


async def test_a_tool_whose_client_disconnects_fails_and_is_no_longer_there(agentls):
    owner, chat = await agentls.connect(), await agentls.chat()

    async def vanish():
        await agentls.disconnect(owner)
        await anyio.sleep_forever()

    await owner.register_tool(vanish, session_id=chat.id)
    assert "disconnected" in (await call_tool(agentls, chat, "vanish")).error.message
    assert (await call_tool(agentls, chat, "vanish")).status == "failed"


async def test_a_tool_can_use_its_own_client(agentls):
    async def count_sessions():
        return len([session async for session in agentls.client.sessions()])

    await agentls.client.register_tool(count_sessions)
    assert (await call_tool(agentls, await agentls.chat(), "count_sessions")).output == "1"


async def test_tools_are_offered_only_where_they_belong(agentls):
    await agentls.client.register_tool(lambda: "read", name="peek", read_only=True)
    await agentls.client.register_tool(lambda: "written", name="poke")
    planner, stranger = await agentls.chat(agent="plan"), await agentls.chat(client=await agentls.connect())
    assert (await call_tool(agentls, planner, "peek")).output == "read"
    assert (await call_tool(agentls, planner, "poke")).status == "failed"
    assert (await call_tool(agentls, stranger, "peek")).error.type == "tool.unknown"


async def test_a_function_that_cannot_be_a_tool_is_refused(agentls):
    with pytest.raises(TypeError, match=r"\*words"):
        await agentls.client.register_tool(lambda *words: "", name="join")
    with pytest.raises(AgentlsError, match="built-in"):
        await agentls.client.register_tool(lambda: "", name="read")


@pytest.mark.agentls(in_process=False)
async def test_tools_are_offered_again_after_a_restart(agentls):
    await agentls.client.register_tool(lambda: "pong", name="ping")
    chat = await agentls.chat()
    await agentls.restart()
    assert (await call_tool(agentls, chat, "ping")).output == "pong"

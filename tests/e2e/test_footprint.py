import asyncio
import gc
import sys
import weakref
from collections import Counter

import psutil
import pytest

from agentls.sessions import manager
from agentls.testing.model import Call


@pytest.mark.skipif(sys.platform != "linux", reason="psutil lists mapped files on Linux only")
async def test_the_daemon_loads_no_numpy_although_it_is_installed(agentls):
    pytest.importorskip("numpy")
    agentls.model.reply("Done.")
    await (await agentls.chat()).send("Hello.")

    mapped = [each.path for each in psutil.Process(agentls.pid).memory_maps()]

    assert any("pydantic_core" in path for path in mapped) and not any("numpy" in path for path in mapped)


@pytest.mark.agentls(in_process=True)
@pytest.mark.parametrize("limits", [{"IDLE_SECONDS": 0, "WARM_SECONDS": 0}, {"MAX_IDLE": 8}], ids=["long", "many"])
async def test_sessions_that_have_gone_idle_leave_nothing_in_memory(agentls, monkeypatch, limits):
    tidied, tidy = asyncio.Event(), manager.Sessions.tidy
    for name, value in limits.items():
        monkeypatch.setattr(manager, name, value)
    monkeypatch.setattr(manager.Sessions, "tidy", lambda sessions: (tidy(sessions), tidied.set()))

    async def objects_after_more_sessions(names):
        for name in names:
            agentls.model.reply(Call("write", {"path": f"{name}.txt", "content": "new\n"}))
            agentls.model.reply("Done.")
            session = await agentls.client.create_session(agentls.workspace, mode="edits")
            await session.run("Write it.")
            await agentls.client.call("changes.revert", sessionId=session.id)
        agentls.model.requests.clear()
        tidied.clear()
        await tidied.wait()
        gc.collect()
        kinds = Counter(type(each) for each in gc.get_objects())
        return Counter({kind: n for kind, n in kinds.items() if str(kind.__module__).startswith(("agentls", "anyio"))})

    before = await objects_after_more_sessions(range(12))
    after = await objects_after_more_sessions(range(12, 32))

    assert {kind: gained for kind, gained in (after - before).items() if gained >= 10} == {}


@pytest.mark.agentls(in_process=True)
async def test_a_dropped_session_is_freed_without_a_collection(agentls, monkeypatch):
    dropped, drop = asyncio.Queue(), manager.Sessions.drop
    monkeypatch.setattr(manager, "IDLE_SECONDS", 0)
    monkeypatch.setattr(manager, "WARM_SECONDS", 0)
    monkeypatch.setattr(manager.Sessions, "drop", lambda sessions, runtime: (drop(sessions, runtime), note(runtime)))

    def note(runtime):
        if agentls.model.requests:  # it may also be dropped between its creation and its prompt
            dropped.put_nowait(weakref.ref(runtime))

    agentls.model.reply("Done.")
    gc.disable()
    try:
        await (await agentls.chat()).send("Hello.")
        assert (await dropped.get())() is None
    finally:
        gc.enable()

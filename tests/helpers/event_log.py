"""Checks the grammar of a session's log, and makes the store fail."""

import sqlite3
from contextlib import asynccontextmanager, closing

import pytest


@asynccontextmanager
async def failing_inserts(agentls, table, condition="1"):
    """Makes the real store refuse some rows, as a bug in a projection or a full disk would."""
    with closing(sqlite3.connect(agentls.home / "agentls.db", isolation_level=None)) as db:
        db.execute(f"CREATE TRIGGER no BEFORE INSERT ON {table} WHEN {condition} BEGIN SELECT RAISE(ABORT, 'no'); END")
        yield
        db.execute("DROP TRIGGER no")


@pytest.fixture(autouse=True)
async def well_formed_logs(agentls):
    """Imported into a folder's conftest.py, it holds every log that a test there leaves to the grammar."""
    yield
    if agentls.pid is not None:
        await assert_logs_well_formed(agentls)


async def assert_logs_well_formed(agentls):
    for session in (await agentls.client.call("session.list", limit=1000))["items"]:
        assert_well_formed((await agentls.record(session["id"])).all)


_MOVES = {
    "tool.called": ({"streaming"}, "pending"),
    "tool.started": ({"pending"}, "running"),
    "tool.completed": ({"pending", "running"}, "settled"),
    "tool.failed": ({"pending", "running"}, "settled"),
}


def assert_well_formed(events):
    """The log's grammar: what opens closes exactly once, and before what holds it."""
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    running, step, compaction, tools, ended_parts, asks = False, None, None, {}, set(), set()
    for event in events:
        data = event.data
        match event.type:
            case "run.started" | "run.ended":
                assert (running, step, compaction) == (event.type == "run.ended", None, None), event
                running = not running
            case "step.started":
                assert running and step == (None if data["attempt"] == 1 else data["messageId"]), event
                step = data["messageId"]
            case "step.ended" | "step.failed":
                assert step == data["messageId"] and set(tools.values()) <= {"settled"}, event
                assert not asks.intersection(tools), event
                step = None
            case "part.started" if data["part"]["type"] == "tool":
                tools[data["part"]["id"]] = "streaming"
            case "part.ended":
                assert step == data["messageId"] and data["part"]["id"] not in ended_parts, event
                ended_parts.add(data["part"]["id"])
            case kind if kind in _MOVES:
                assert step == data["messageId"] and tools[data["partId"]] in _MOVES[kind][0], event
                tools[data["partId"]] = _MOVES[kind][1]
            case "ask.opened":
                asks |= {data["id"], data["partId"]}
            case "ask.closed":
                opened = next(e.data for e in events if e.type == "ask.opened" and e.data["id"] == data["askId"])
                asks.remove(data["askId"])
                asks.discard(opened["partId"])
            case "compaction.started":
                assert compaction is None, event
                compaction = data["message"]["id"]
            case "compaction.ended" | "compaction.failed":
                assert compaction == data["messageId"], event
                compaction = None
    assert running or (step, compaction) == (None, None)
    _assert_input_is_seen_through(events)


def _assert_input_is_seen_through(events):
    """Input is taken once, a run ends the turn of all that it took, and a completed one leaves no prompt waiting.

    Only a run that did nothing but compact does, since that starts none.
    """
    waiting, taken, only_compacts = {}, set(), False
    for event in events:
        data = event.data
        match event.type:
            case "input.held":
                waiting |= {key: waiting[key] | {"held": data["held"]} for key in data["inputIds"]}
            case "input.admitted":
                waiting[data["input"]["id"]] = data["input"]
            case "input.withdrawn":
                del waiting[data["inputId"]]
            case "input.promoted" | "compaction.started" if data["message"].get("reason", "manual") == "manual":
                del waiting[data["message"]["id"]]
                taken.add(data["message"]["id"])
            case "run.started":
                only_compacts = any(item["kind"] == "compaction" for item in waiting.values())
            case "step.started":
                only_compacts = False
            case "turn.ended":
                taken -= set(data["inputIds"])
            case "run.ended":
                prompts = [item for item in waiting.values() if not (item["synthetic"] or item.get("held"))]
                assert not taken and not (prompts and data["outcome"] == "completed" and not only_compacts), event

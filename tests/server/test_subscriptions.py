import json
import subprocess

import anyio
import pytest

from agentls.testing.model import Call, Gate, Reasoning, Reply
from tests.helpers.checks import refusal, refused
from tests.server.raw import framed, raw, request

pytestmark = pytest.mark.agentls(in_process=True)


async def test_a_client_is_killed_mid_sentence_and_another_gets_the_rest(agentls):
    agentls.model.reply(Reasoning("hm"), "The quick ", "bro", killed := Gate(), "wn fo", joined := Gate(), "x jumps.")
    chat = await agentls.chat()
    first = await anyio.open_process([agentls.command, "stdio", "--lines"], env=agentls.env, stderr=subprocess.DEVNULL)
    async with first:
        await first.stdin.send(request("session.subscribe", sessionId=chat.id, afterSeq=0) + b"\n")
        await first.stdin.send(request("session.prompt", 2, sessionId=chat.id, text="Go") + b"\n")
        heard = b""
        while b"bro" not in heard:
            heard += await first.stdout.receive()
        first.kill()
    seen = [m["params"] for m in map(json.loads, heard.split(b"\n")[:-1]) if m.get("method") == "session.event"]

    killed.open()
    await chat.events.until_delta("text", containing="wn fo")
    second = await agentls.record(chat.id, after_seq=seen[-1]["seq"])
    joined.open()
    await second.until("run.ended")

    await chat.wait()
    assert [(delta.text, delta.reset) for delta in second.deltas] == [("The quick brown fo", True), ("x jumps.", None)]
    assert seen + [event.model_dump() for event in second.all] == [event.model_dump() for event in chat.events.all]


async def test_deltas_are_broadcast_and_only_the_finished_part_is_logged(agentls):
    agentls.model.reply(
        Reasoning("why "), Reasoning("not"), "some ", gate := Gate(), "text", Call("glob", {"pattern": "*"})
    )
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.start("Go")
    await chat.events.until_delta("text")
    gate.open()

    await chat.wait()

    assert [chat.events.text(kind) for kind in ("reasoning", "text")] == ["why not", "some textDone."]
    assert json.loads(chat.events.text("toolInput")) == {"pattern": "*"}
    assert [event.type for event in chat.events.all if "some " in str(event.data)] == ["part.ended"]


async def test_catching_up_over_many_pages_while_the_session_runs_has_no_gap(agentls):
    agentls.model.respond(
        lambda r: (
            Reply(Call("glob", {"pattern": str(len(r.raw))})) if len(agentls.model.requests) < 200 else Reply("Done.")
        )
    )
    agentls.model.check = False
    chat = await agentls.chat()
    await chat.start("Go")
    for _ in range(120):
        await chat.events.until("step.ended")

    late = await agentls.record(chat.id)

    await late.until("run.ended")
    await chat.wait()
    assert late.all == chat.events.all and len(late.all) > 1000


async def test_with_no_cursor_only_what_follows_is_sent_and_unsubscribing_ends_it(agentls):
    chat = await agentls.chat()
    async with raw(agentls) as client:
        assert (await client.exchange(request("session.subscribe", sessionId=chat.id)))["result"] == {"seq": 1}
        await client.exchange(request("session.subscribe", sessionId=chat.id))
        await chat.call("session.update", title="One")
        assert (await client.receive())["params"]["seq"] == 2

        assert (await client.exchange(request("session.unsubscribe", sessionId=chat.id)))["result"] == {}
        await chat.call("session.update", title="Two")
        assert "result" in await client.exchange(request("daemon.status"))
    with refused("cursor.invalid"):
        await chat.call("session.subscribe", after_seq=99)


async def test_a_client_that_stops_reading_is_dropped_and_holds_nobody_up(agentls):
    agentls.model.check = False
    chat = await agentls.chat()
    async with raw(agentls) as stuck:
        await stuck.exchange(request("session.subscribe", sessionId=chat.id))

        for _ in range(7):
            agentls.model.reply(*["x" * 100_000] * 10)
            assert (await chat.send("Go")).outcome == "completed"

        assert await stuck.read_to_the_end() < 2**22


async def test_a_flood_of_tool_output_reaches_clients_as_its_tail(agentls):
    agentls.model.reply(Call("shell", {"command": "seq 3000000; echo END; sleep 300"}))
    chat = await agentls.chat(mode="all")
    await chat.start("Go")

    await chat.events.until_delta("toolOutput", containing="END")

    assert sum(len(delta.text) for delta in chat.events.deltas) < 10_000_000
    assert (await agentls.record(chat.id)).text("toolOutput").endswith("3000000\nEND\n")


@pytest.mark.parametrize(("method", "params"), [("session.update", {"title": "New"}), ("session.delete", {})])
async def test_a_list_is_no_older_than_what_a_watch_said_before_it(agentls, method, params):
    for _ in range(120):
        chat = await agentls.chat(title="Old")
    async with raw(agentls) as client:
        await client.exchange(request("session.watch"))
        requests = request("session.list", 2, limit=200), request(method, 3, sessionId=chat.id, **params)
        await client.stream.send(b"".join(map(framed, requests)))

        titles = {}
        for message in [await client.receive() for _ in range(3)]:
            if message.get("id") == 2:
                titles |= {each["id"]: each["title"] for each in message["result"]["items"]}
            elif change := message.get("params"):
                titles[chat.id] = None if change.get("deleted") else change["session"]["title"]

    assert titles[chat.id] == params.get("title")


async def test_a_watch_follows_status_title_and_asks_in_its_workspace_only(agentls):
    agentls.seed({"other/a": ""})
    agentls.model.reply(Call("shell", {"command": "true"}))
    async with raw(agentls) as client:
        await client.exchange(request("session.watch", workspace=str(agentls.workspace)))
        await agentls.chat(workspace=agentls.workspace / "other")
        chat = await agentls.chat()
        await chat.send("Go")
        await chat.call("session.delete")

        changes = []
        while not (changes and changes[-1].get("deleted")):
            changes.append((await client.receive())["params"])

    assert {change["session"]["id"] for change in changes} == {chat.id}
    states = [(change["session"]["title"], change["session"]["status"], len(change["asks"])) for change in changes]
    assert list(dict.fromkeys(states)) == [
        ("", "idle", 0),
        ("Go", "running", 0),
        ("Go", "waiting", 1),
        ("Go", "idle", 0),
    ]


async def test_requests_sent_before_a_half_close_are_answered(agentls):
    async with raw(agentls) as client:
        await client.stream.send(framed(request("session.create", workspace=str(agentls.workspace))))
        await client.stream.send_eof()

        assert (await client.receive())["result"]["status"] == "idle"


async def test_of_a_deleted_session_only_the_subscription_is_left_to_end(agentls):
    chat, client = await agentls.chat(), await agentls.connect()
    await client.call("session.subscribe", sessionId=chat.id)
    await agentls.client.call("session.delete", sessionId=chat.id)

    for method in ("input.list", "context.list", "artifact.list", "ask.list", "session.wait", "changes.list"):
        assert (await refusal(client.call(method, sessionId=chat.id))).type == "session.not-found"
    assert await client.call("session.unsubscribe", sessionId=chat.id) == {}
    assert (await refusal(client.call("session.unsubscribe", sessionId=chat.id))).type == "session.not-found"


async def test_a_watch_of_changes_can_be_ended_after_its_session_was_deleted(agentls):
    chat = await agentls.chat()
    await chat.call("changes.watch")
    await chat.call("session.delete")

    assert await chat.call("changes.unwatch") == {}
    assert (await refusal(chat.call("changes.unwatch"))).type == "session.not-found"

"""The names and shapes that outside programs rely on, tried in plain JSON through the real commands."""

import itertools
import json
from contextlib import asynccontextmanager

import anyio
import pytest
from anyio.streams.buffered import BufferedByteReceiveStream

from agentls.testing.model import Call, Gate, Reasoning, Reply

pytestmark = pytest.mark.agentls(in_process=True)


class Script:
    def __init__(self, process):
        self._process = process
        self._lines = BufferedByteReceiveStream(process.stdout)
        self._keys = itertools.count(1)
        self.heard = []

    async def send(self, **message):
        await self._process.stdin.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def until(self, wanted):
        while not (found := [message for message in self.heard if wanted(message)]):
            with anyio.fail_after(60):
                self.heard.append(json.loads(await self._lines.receive_until(b"\n", 2**24)))
        return found[0]

    async def reply(self, method, /, **params):
        await self.send(id=(key := next(self._keys)), method=method, params=params)
        return await self.until(lambda message: message.get("id") == key)

    async def call(self, method, /, **params):
        reply = await self.reply(method, **params)
        assert (reply["jsonrpc"], reply.get("error")) == ("2.0", None)
        return reply["result"]

    def told(self, method):
        return [message["params"] for message in self.heard if message.get("method") == method]

    async def event(self, kind):
        return (await self.until(lambda message: message.get("params", {}).get("type") == kind))["params"]


@asynccontextmanager
async def connected(agentls):
    async with await anyio.open_process([agentls.command, "stdio", "--lines"], env=agentls.env) as process:
        yield Script(process)


@asynccontextmanager
async def with_a_session(agentls, **params):
    async with connected(agentls) as script:
        session = await script.call("session.create", workspace=str(agentls.workspace), **params)
        yield script, {"sessionId": session["id"]}


async def test_a_turn_with_an_ask_as_a_script_sees_it(agentls):
    agentls.model.fail(503, "Busy")
    agentls.model.reply(Reasoning("Hm."), "Trying.", Call("shell", {"command": "touch a; echo hi"}), Call("nope", {}))
    agentls.model.reply("Done.")
    async with with_a_session(agentls, title="T", agent="build", mode="ask") as (script, about):
        session = await script.call("session.get", **about)
        assert session.keys() >= {"id", "workspace", "title", "agent", "model", "mode", "status", "tokens", "cost"}
        assert (await script.call("session.wait", **about))["outcome"] is None
        await script.call("session.watch", workspace=str(agentls.workspace))
        await script.call("session.subscribe", **about, afterSeq=0)

        assert await script.call("session.prompt", **about, text="Go", id="mine") == {"id": "mine"}

        assert (await script.call("session.get", **about))["status"] != "idle"
        ask = (await script.event("ask.opened"))["data"]
        assert (ask["sessionId"], ask["kind"], "title" in ask) == (about["sessionId"], "permission", True)
        assert (await script.call("ask.list", **about))["items"] == [ask]
        await script.call("ask.answer", askId=ask["id"], answer="once")
        assert await script.call("session.wait", **about, inputId="mine") == {"outcome": "completed", "text": "Done."}
        page = await script.call("session.messages", **about)

    events = script.told("session.event")
    assert [event["seq"] for event in events] == list(range(1, page["seq"] + 1))
    assert all(event.keys() == {"sessionId", "seq", "type", "time", "data"} for event in events)
    data = {event["type"]: event["data"] for event in events}
    assert data.keys() >= {"step.started", "step.ended", "tool.called", "tool.completed", "ask.closed", "run.ended"}
    assert (data["retry.scheduled"]["error"]["type"], data["tool.failed"]["error"]["type"]) == (
        "provider.server",
        "tool.unknown",
    )
    deltas = script.told("session.delta")
    assert all(delta.keys() == {"sessionId", "messageId", "partId", "kind", "text"} for delta in deltas)
    assert {delta["kind"] for delta in deltas} == {"text", "reasoning", "toolInput", "toolOutput"}
    changes = [(change["session"]["status"], change["asks"]) for change in script.told("session.changed")]
    assert [each for each, _ in itertools.groupby(changes)] == [
        ("running", []),
        ("waiting", [ask]),
        ("running", []),
        ("idle", []),
    ]
    user, step, _ = page["items"]
    assert (user["id"], user["type"], user["text"], page["nextCursor"]) == ("mine", "user", "Go", None)
    assert step["type"] == "assistant" and step.keys() >= {"id", "parts", "finish", "tokens"}
    thought, text, done, failed = step["parts"]
    assert [(part["type"], part["text"]) for part in (thought, text)] == [("reasoning", "Hm."), ("text", "Trying.")]
    assert done.keys() >= {"id", "callId", "input"} and "hi" in done["output"]
    assert (done["type"], done["name"], done["hosted"], done["status"]) == ("tool", "shell", False, "completed")
    assert (failed["status"], failed["error"].keys()) == ("failed", {"type", "message"})


async def test_every_method_takes_its_params_and_gives_its_result(agentls):
    agentls.model.reply(Call("write", {"path": "a.txt", "content": "x"}))
    agentls.model.respond(lambda request: Reply("Fine."))
    workspace = {"workspace": str(agentls.workspace)}
    async with with_a_session(agentls, mode="all", tools=["write"]) as (script, about):
        await script.call("context.put", **about, key="k", value=None)
        assert (await script.call("context.list", **about))["items"] == [{"key": "k", "value": None}]
        await script.call("context.remove", **about, key="k")
        for text in ("needle", "withdrawn"):
            await script.call("session.prompt", **about, text=text, id=text, delivery="queue", run=False)
        await script.call("input.withdraw", **about, inputId="withdrawn")
        assert [item["id"] for item in (await script.call("input.list", **about))["items"]] == ["needle"]
        assert (await script.call("session.resume", **about))["outcome"] == "completed"

        assert "a.txt" in json.dumps(await script.call("changes.list", **about))
        await script.call("changes.revert", **about)
        await script.call("changes.keep", **about)
        assert agentls.snapshot() == {}
        assert (await script.call("session.update", **about, title="New", agent="plan"))["title"] == "New"
        found = await script.call("session.list", **workspace, query="needle", limit=1)
        assert ([each["id"] for each in found["items"]], found["nextCursor"]) == ([about["sessionId"]], None)
        assert (await script.call("session.fork", **about, messageId="needle"))["id"] != about["sessionId"]
        for method in ("session.compact", "session.interrupt", "session.subscribe", "session.unsubscribe"):
            await script.call(method, **about)
        for method in ("model.list", "agent.list", "command.list"):
            assert "items" in await script.call(method) and "items" in await script.call(method, **workspace)
        assert (await script.call("daemon.status")).keys() >= {"pid", "version", "socket"}
        assert "openrpc" in await script.call("rpc.discover")

        await script.call("session.watch")
        await script.call("session.delete", **about)
        assert script.told("session.changed")[-1]["deleted"] is True


async def test_the_daemon_calls_a_scripts_own_tool(agentls):
    agentls.model.reply(Call("double", {"n": 2}))
    async with with_a_session(agentls) as (script, about):
        tool = {"name": "double", "description": "Doubles.", "inputSchema": {"type": "object"}, "readOnly": True}
        await script.call("tool.register", tools=[tool])
        await script.call("session.prompt", **about, text="Go")

        call = await script.until(lambda message: message.get("method") == "tool.call")
        await script.send(id=call["id"], result={"output": "four"})

        assert call["params"] == {**about, "name": "double", "input": {"n": 2}}
        await script.call("session.wait", **about)
    assert "four" in agentls.model.requests[-1].text


async def test_a_refused_subscription_leaves_the_earlier_one_running(agentls):
    async with with_a_session(agentls) as (script, about):
        await script.call("session.subscribe", **about)

        refusal = await script.reply("session.subscribe", **about, afterSeq=99)

        await script.call("context.put", **about, key="k", value=1)
        assert refusal["error"]["data"] == {"type": "cursor.invalid"}
        assert [event["seq"] for event in script.told("session.event")] == [2]


async def test_exit_ends_that_connection_and_not_its_run(agentls):
    agentls.model.reply(gate := Gate(), "Done.")
    async with with_a_session(agentls) as (script, about):
        await script.call("initialize", processId=None, rootUri=None, capabilities={})
        await script.call("session.prompt", **about, text="Go")
        assert await script.call("$/cancelRequest", id="unknown") is None
        assert await script.call("shutdown") is None
        await script.send(method="exit")
        assert await script._process.wait() == 0
    gate.open()

    done = await agentls.run("call", "session.wait", json.dumps(about))

    assert json.loads(done.stdout) == {"outcome": "completed", "text": "Done."}

"""The kit itself. Its documented examples run in tests/e2e/test_installed.py."""

import socket
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from agentls.testing import Rig
from agentls.testing.model import Call, Gate, Reasoning

pytest_plugins = ["pytester"]

in_process = pytest.mark.agentls(in_process=True)
OUTSIDE = "127.0.0.2"  # this machine, but not one of the names that the guard lets through


@pytest.fixture
def outside():
    """A web server of the test's own, and the paths that it was asked for."""
    visits = []

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/plain\r\n\r\nreached")

    try:
        server = HTTPServer((OUTSIDE, 0), Page)
    except OSError:
        pytest.skip(f"{OUTSIDE} is not a local address here")
    with server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://{OUTSIDE}:{server.server_port}", visits
        server.shutdown()


@pytest.mark.parametrize(
    "daemon", [pytest.param("in", marks=in_process), pytest.param("apart", marks=pytest.mark.agentls(shared=True))]
)
async def test_the_guard_refuses_a_host_until_it_is_let_through(agentls, outside, daemon):
    url, visits = outside
    chat = await agentls.chat(mode="all")

    async def fetch(path):
        agentls.model.reply(Call("fetch", {"url": url + path}))
        agentls.model.reply("Done.")
        return (await chat.send("Fetch")).calls[0]

    assert (await fetch("/first")).status == "failed"
    assert agentls.refused_hosts() == [OUTSIDE]
    agentls.allow_host(OUTSIDE)
    assert "reached" in (await fetch("/second")).output
    assert visits == ["/second"]


async def test_the_guard_ends_with_the_rig(tmp_path, outside):
    address = (OUTSIDE, int(outside[0].rpartition(":")[2]))
    async with Rig.open(tmp_path, in_process=True):
        with pytest.raises(PermissionError, match="allow_host"):
            socket.create_connection(address)
    socket.create_connection(address).close()


def test_a_test_fails_at_its_end_for_a_guarded_host_a_refused_request_or_a_damaged_store(pytester, outside):
    pytester.makepyfile(f"""
        import sqlite3
        from agentls.testing.model import Call

        async def test_it(agentls):
            agentls.model.reply(Call("fetch", {{"url": "{outside[0]}"}}))
            agentls.model.respond(lambda request: 1 / 0)
            await (await agentls.chat(mode="all")).send("Go")
            await agentls.kill()
            with sqlite3.connect(agentls.home / "agentls.db") as store:
                store.execute("delete from messages")
            await agentls.restart()
    """)
    result = pytester.runpytest_subprocess("-p", "no:asyncio", "-k", "asyncio")
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(
        ["*would refuse*ZeroDivision*", f"*tried to reach {OUTSIDE}*", "*differs from its log*"]
    )


async def test_the_users_keys_and_settings_stay_out(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "https_proxy", "AGENTLS_HOME", "XDG_CONFIG_HOME", "HOME", "GIT_INDEX_FILE"):
        monkeypatch.setenv(name, "the user's")
    async with Rig.open(tmp_path, in_process=True) as agentls:
        assert "the user's" not in agentls.env.values()


@pytest.mark.agentls(shared=True)
@pytest.mark.parametrize("again", range(2))
async def test_a_shared_daemon_carries_nothing_over(agentls, again):
    assert [session async for session in agentls.client.sessions()] == []
    assert agentls.snapshot() == {}
    chat = await agentls.chat()
    assert (await chat.call("session.get"))["mode"] == "ask"
    agentls.seed({"left": "behind"})
    agentls.configure('mode = "all"')
    agentls.model.reply(Gate())
    await chat.start("Never ends")


@in_process
async def test_settings_are_laid_over_each_other_and_over_the_wire(agentls):
    agentls.configure("[providers.scripted.models.'v1.5']\nprice = [{input = 0.5, output = 2}]\n[mcp]")
    agentls.configure('agents.a.prompt = "é \\"q\\"\\n"\nagents.a.read_only = true')
    agentls.use_wire("gemini")
    models = {"v1.5": {"price": [{"input": 0.5, "output": 2}]}}
    expected = tomllib.loads(agentls.model.settings("gemini"))
    expected["providers"]["scripted"]["models"] = models
    expected |= {"mcp": {}, "agents": {"a": {"prompt": 'é "q"\n', "read_only": True}}}
    assert tomllib.loads((agentls.home / "config.toml").read_text()) == expected


@in_process
async def test_the_recorder_and_the_report_hold_one_turns_facts(agentls):
    agentls.seed({"a": "1"})
    chat = await agentls.chat()
    agentls.model.reply(Reasoning("hm"), "Read", "ing.", Call("read", {"path": "a"}))
    agentls.model.reply(Call("write", {"path": "b", "content": "2"}))
    agentls.model.reply("One.")
    agentls.model.reply("Two.")

    paused = await chat.send("Go")
    assert (paused.outcome, [call.status for call in paused.calls]) == (None, ["completed", "pending"])
    assert [call.name for call in (await chat.answer("reject", "No")).calls] == ["read", "write"]
    assert (await chat.send("Next")).calls == []

    events = chat.events
    assert (events.text(), events.text("reasoning")) == ("Reading.One.Two.", "hm")
    assert [result.event_type for result in events.results] == ["tool.completed", "tool.failed"]
    assert ([call.name for call in events.calls], [ask.id for ask in events.asks]) == (
        ["read", "write"],
        [paused.ask.id],
    )
    assert [(await events.until("run.ended")).data["text"] for _ in range(2)] == ["One.", "Two."]
    assert (await events.until("tool.called", name="write")).data["input"]["path"] == "b"


@in_process
async def test_mistakes_get_a_sentence(agentls):
    chat = await agentls.chat()
    chat.events.timeout = 0.01
    with pytest.raises(TimeoutError, match=r"(?s)No run\.ended event.*1 session\.created"):
        await chat.events.until("run.ended")
    with pytest.raises(ValueError, match="is no event"):
        await chat.events.until("run.end")
    with pytest.raises(AssertionError, match="No ask is open"):
        await chat.answer("once")
    with pytest.raises(RuntimeError, match="in_process"):
        await agentls.kill()


async def test_a_tool_that_the_fake_editor_registers_is_offered_in_its_prompts(agentls):
    def weather() -> str:
        """Tells the weather."""
        return "Sunny."

    editor = await agentls.editor()
    await editor.register_tool(weather, read_only=True)
    agentls.model.reply(Call("weather"))
    agentls.model.reply("Done.")

    turn = await (await agentls.chat(client=editor)).send("How is it?")

    assert turn.calls[0].output == "Sunny."

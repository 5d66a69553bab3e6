"""`stdio`, `call`, `daemon` and the entry point."""

import gc
import json
import subprocess
import sys

import psutil
import pytest

from agentls.cli import main
from agentls.testing.model import Gate
from agentls_protocol import __version__
from tests.cli.terminal import close_output, errors, on_pipe

shared = pytest.mark.agentls(shared=True)


def line(method, id=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}) + "\n"


def framed(**message):
    body = json.dumps({"jsonrpc": "2.0", **message})
    return f"Content-Length: {len(body)}\r\n\r\n{body}"


@shared
async def test_replies_that_are_due_arrive_after_stdin_ends(agentls):
    agentls.model.reply(gate := Gate(), "Late.")
    chat = await agentls.chat()
    await chat.start("Go")
    async with on_pipe(agentls, "stdio", "--lines", stdin=subprocess.PIPE) as forwarder:
        await forwarder.process.stdin.send((line("session.wait", sessionId=chat.id) + line("agent.list", 2)).encode())
        await forwarder.process.stdin.aclose()
        await forwarder.expect('"id":2')
        gate.open()
        assert await forwarder.finish() == 0
    assert json.loads(forwarder.raw.splitlines()[1])["result"]["text"] == "Late."


@shared
async def test_a_malformed_line_gets_an_error_and_a_megabyte_after_it_gets_through(agentls):
    chat = await agentls.chat()
    prompt = line("session.prompt", sessionId=chat.id, text="x" * 2**20, run=False)
    done = await agentls.run("stdio", "--lines", input="{oops\n" + prompt)
    error, reply = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, error["error"]["code"]) == (0, -32700)
    assert [(each["id"], len(each["text"])) for each in (await chat.call("input.list"))["items"]] == [
        (reply["result"]["id"], 2**20)
    ]


@shared
async def test_lsp_exit_ends_the_forwarder_while_stdin_is_open(agentls):
    async with on_pipe(agentls, "stdio", "--stdio", stdin=subprocess.PIPE) as forwarder:
        await forwarder.process.stdin.send(framed(id=1, method="initialize", params={"capabilities": {}}).encode())
        await forwarder.expect("capabilities")
        await forwarder.process.stdin.send(framed(id=2, method="shutdown").encode())
        await forwarder.expect('"id":2')
        await forwarder.process.stdin.send(framed(method="exit").encode())
        assert await forwarder.finish() == 0
    assert forwarder.raw.endswith("}")
    assert (await agentls.client.call("daemon.status"))["pid"] == agentls.pid


@shared
async def test_an_idle_forwarder_exits_when_its_stdout_is_closed(agentls):
    async with on_pipe(agentls, "stdio", "--lines", stdin=subprocess.PIPE) as forwarder:
        await forwarder.process.stdin.send(line("daemon.status").encode())
        await forwarder.expect("\n")
        close_output(forwarder)
        assert (await forwarder.process.wait(), await errors(forwarder)) == (141, "")


async def test_the_forwarder_fails_when_the_daemon_dies_even_after_stdin_ended(agentls):
    agentls.model.reply(Gate())
    chat = await agentls.chat()
    await chat.start("Go")
    async with on_pipe(agentls, "stdio", "--lines", stdin=subprocess.PIPE) as forwarder:
        await forwarder.process.stdin.send((line("session.wait", sessionId=chat.id) + line("agent.list", 2)).encode())
        await forwarder.process.stdin.aclose()
        await forwarder.expect("\n")
        await agentls.kill()
        assert await forwarder.finish() == 1
        assert "agentls daemon logs" in await errors(forwarder)


@shared
@pytest.mark.parametrize("arguments", [["stdio"], ["acp"], ["call", "daemon.status"], ["--version"]])
async def test_the_fast_paths_import_nothing_slow(agentls, arguments):
    report = "print(*set(sys.modules) - before, file=sys.stderr)"
    script = f"import sys; before = set(sys.modules); from agentls.cli import main; assert main() == 0; {report}"
    done = subprocess.run([sys.executable, "-c", script, *arguments], env=agentls.env, input=b"", capture_output=True)
    imported = set(done.stderr.decode().split())
    assert done.returncode == 0
    assert "agentls.cli" in imported
    assert not imported & {"argparse", "typing", "json", "re", "enum", "socket", "pydantic", "anyio", "agentls_client"}


@shared
async def test_call_prints_the_result_alone(agentls):
    params = json.dumps({"workspace": str(agentls.workspace), "title": "é\x1b"}, indent=2)
    session = json.loads((await agentls.run("call", "session.create", "-", input=params)).stdout)
    done = await agentls.run("call", "session.subscribe", json.dumps({"sessionId": session["id"], "afterSeq": 0}))
    assert session["title"].startswith("é")
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (0, {"seq": 1}, "")


@shared
@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["call", "session.get", '{"sessionId": "nope"}'], 1, "session.not-found"),
        (["call", "session.gte"], 1, "rpc.method-not-found"),
        (["call", "session.list", "{limit: 1}"], 2, "not JSON"),
        (["call", "session.list", "[]"], 2, "JSON object"),
        (["call", 'a"b'], 2, "not a method"),
        (["call"], 2, "usage: agentls call"),
        (["stdio", "--tcp"], 2, "usage: agentls stdio"),
        (["show", "nope"], 1, "`agentls sessions` lists them"),
        (["sessions", "-n", "0"], 2, "at least 1"),
        (["sesions"], 2, "Did you mean `sessions`?"),
    ],
)
async def test_bad_input_gets_a_sentence_and_a_code(agentls, arguments, code, said):
    done = await agentls.run(*arguments)
    assert (done.returncode, done.stdout) == (code, "")
    assert said in done.stderr


async def test_the_daemon_is_stopped_inspected_and_started_by_hand(agentls):
    agentls.model.reply("Half", Gate())
    chat = await agentls.chat()
    await chat.start("Go")
    await chat.events.until_delta()
    first = agentls.pid
    refused = await agentls.run("daemon", "stop", "--if-idle")
    assert refused.returncode == 1 and "leave out --if-idle" in refused.stderr
    assert "running already" in (await agentls.run("daemon", "serve")).stderr

    stopped = await agentls.run("daemon", "stop")
    assert stopped.stdout == f"Stopped the daemon (pid {first}). Sessions interrupted: 1.\n"
    for _ in range(2):  # the first must not have started one
        status = await agentls.run("daemon", "status", "--json")
        assert (status.returncode, json.loads(status.stdout)["pid"]) == (1, None)

    started = json.loads((await agentls.run("daemon", "start", "--json")).stdout)
    assert started["version"] == __version__
    assert psutil.Process(started["pid"]).is_running()
    assert f"pid {started['pid']}" in (await agentls.run("daemon", "status")).stdout
    assert (await agentls.run("daemon", "logs", "-n", "1")).stdout == agentls.log.splitlines(keepends=True)[-1]


@shared
async def test_following_the_log_goes_on_after_it_rotates(agentls, tmp_path):
    log = tmp_path / "logs" / "daemon.log"
    log.parent.mkdir()
    log.write_text("one \x1b[31mred\n")
    agentls.env["AGENTLS_HOME"], home = str(tmp_path), agentls.env["AGENTLS_HOME"]
    async with on_pipe(agentls, "daemon", "logs", "--follow") as logs:
        agentls.env["AGENTLS_HOME"] = home
        await logs.expect("one red\n")
        log.rename(tmp_path / "old")
        log.write_text("two\n")
        await logs.expect("two\n")


def test_every_command_has_help(monkeypatch, capsys):
    monkeypatch.setattr(gc, "freeze", lambda: None)

    def say(*arguments):
        monkeypatch.setattr(sys, "argv", ["agentls", *arguments])
        try:
            assert main() == 0
        except SystemExit as exit:
            assert exit.code == 0
        return capsys.readouterr().out

    names = [row.split()[0] for row in say().splitlines() if row.startswith("  ")]
    assert {"run", "attach", "undo", "doctor", "stdio"} < set(names)
    for name in names:
        assert say("help", name).startswith(f"usage: agentls {name}")
        assert "examples:" in say(name, "--help")
    assert say("--version") == f"agentls {__version__}\n"

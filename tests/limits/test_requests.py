"""Params, tools' arguments and the command's own input, far past their limits and under the memory cap."""

import signal
import subprocess
import zlib

import anyio
import psutil
import pytest

from agentls.testing.model import Call
from tests.helpers.calls import edit_input, read, shell
from tests.helpers.checks import refusal
from tests.helpers.turns import play
from tests.limits.capped import CAP, on_linux, result

pytestmark = [on_linux, pytest.mark.xdist_group("limits of requests")]

DEEP_PATH = "/x" * 300_000
LONG_RULES = ["shell:" + "x*" * 2_100_000]
MANY_RULES = [f"shell:{n}" for n in range(10_001)]
WIDE_SCHEMA = {"properties": {str(n): {} for n in range(10_001)}}


@pytest.mark.parametrize(
    ("method", "params", "told"),
    [
        ("session.list", {"workspace": DEEP_PATH}, "path is too long"),
        ("mention.format", {"path": DEEP_PATH}, "path is too long"),
        ("changes.list", {"paths": [DEEP_PATH]}, "path is too long"),
        ("session.prompt", {"text": "Go", "deny": MANY_RULES}, "at most 10000"),
        ("session.prompt", {"text": "Go", "deny": LONG_RULES}, "4,000,000 characters"),
        ("session.prompt", {"text": "Go", "outputSchema": WIDE_SCHEMA}, "over 10,000 properties"),
        ("session.prompt", {"text": "Go", "outputSchema": {"pattern": "a" * 10**6}}, "over 1,000,000 characters"),
        ("session.prompt", {"text": "Go", "allow": MANY_RULES}, "10,000 rules"),
        ("session.prompt", {"text": "Go", "allow": LONG_RULES}, "4,000,000 characters"),
        ("session.resume", {"allow": MANY_RULES}, "at most 10000"),
        ("rule.check", {"action": "shell", "subject": "ls", "allow": LONG_RULES}, "4,000,000 characters"),
        ("ask.answer", {"askId": "a", "answer": "always", "rules": LONG_RULES}, "4,000,000 characters"),
        ("worktree.resolve", {"note": "x" * 100_001}, "at most 100000"),
        ("session.fork", {"messageId": "x" * 10**6}, "characters are left out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_param(capped, chat, tmp_path, method, params, told):
    about = {"workspace": str(tmp_path)} if method in ("mention.format", "rule.check") else {"sessionId": chat.id}
    about = {} if method in ("session.list", "ask.answer") else about

    assert told in (await refusal(capped.client.call(method, **about, **params))).message


async def test_a_rule_is_not_checked_against_an_endless_path(capped, chat, tmp_path):
    judged = await capped.client.call("rule.check", workspace=str(tmp_path), action="read", subject=DEEP_PATH)

    assert judged["verdict"] == "deny" and "too long" in judged["reason"]


@pytest.mark.parametrize(
    ("tool", "arguments", "told"),
    [
        ("read", {"path": DEEP_PATH}, "path is too long"),
        ("write", {"path": DEEP_PATH, "content": ""}, "path is too long"),
        ("grep", {"pattern": "a", "path": "x" * 300}, "name too long"),
        ("glob", {"pattern": "*", "path": "x" * 300}, "name too long"),
        ("grep", {"pattern": "a", "limit": 10**30}, "limit: Input should be less"),
        ("glob", {"pattern": "[[a]*"}, "a.txt"),
        ("edit", edit_input("a.txt", "a", "x" * 10**6, replace_all=True), "would add over 20,000,000"),
        ("edit", edit_input("a.txt", "x" * 10**6, ""), "was not found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_tools_argument(capped, chat, tool, arguments, told):
    capped.seed({"a.txt": "a\n" * 1000})

    assert told in await result(capped, chat, Call(tool, arguments))


@pytest.mark.parametrize(
    "command",
    [
        "cat " + "{1..9999} " * 5000,
        "for a in " + "{1..9999} " * 5000 + "; do cat $a; done",
        "for a in {1..300}; do cat " + "$a " * 5000 + "; done",
        "a|" * 20_000 + "(",
    ],
    ids=["arguments", "rounds", "words", "pipes"],
)
async def test_a_command_too_involved_to_judge_asks(capped, chat, command):
    await chat.call("session.update", mode="ask")

    assert (await play(capped, chat, shell(command))).ask
    await chat.call("session.interrupt")


async def test_the_end_of_a_file_with_millions_of_lines(capped, chat):
    capped.seed({"lines": "ab\n" * 6_000_000 + "end\n"})

    assert await result(capped, chat, Call("read", {"path": "lines", "offset": -2})) == "6000000\tab\n6000001\tend"


async def test_a_notebook_with_too_many_values(capped, chat):
    capped.seed({"wide.ipynb": '{"cells": [' + "{}," * 6_000_000 + "{}]}"})

    assert "more than 2,000,000 values" in await result(capped, chat, read("wide.ipynb"))


@pytest.mark.parametrize(
    ("schema", "told"),
    [({"properties": {"a": {"pattern": "^(a+)+$"}}}, "took over 3 s"), ({"$ref": "#"}, "refers to itself")],
    ids=["a pattern", "a reference"],
)
async def test_a_schema_that_never_finishes(capped, chat, schema, told):
    capped.model.reply(Call("submit", {"a": "a" * 60 + "!"}))

    turn = await chat.send("Go", output_schema={"type": "object", **schema})

    assert told in turn.calls[0].error.message


async def test_a_slow_check_has_a_process_of_its_own_which_a_stop_ends(capped, chat):
    def checkers():
        return [each for each in psutil.Process(capped.pid).children() if "agentls.tools.schemas" in each.cmdline()]

    capped.model.reply(Call("submit", {"a": "a" * 60 + "!"}))
    schema = {"type": "object", "properties": {"a": {"pattern": "^(a+)+$"}}}
    await chat.call("session.prompt", text="Go", output_schema=schema)
    with anyio.fail_after(30):
        while not (running := checkers()):
            await chat.call("input.list")

    await chat.call("session.interrupt")

    assert not psutil.wait_procs(running, timeout=2)[1]


async def test_a_checks_alarm_that_comes_late_harms_nothing(capped, chat):
    capped.model.reply(Call("submit", {}))
    await chat.send("Go", output_schema={"type": "object"})

    psutil.Process(capped.pid).send_signal(signal.SIGVTALRM)

    assert (await chat.call("session.get"))["outcome"] == "completed"


async def test_a_slow_check_gives_the_same_verdicts(capped, chat):
    capped.model.reply(Call("submit", {"result": [*range(20_000), "x"]}))
    capped.model.reply(Call("submit", {"result": [*range(20_000)]}))

    turn = await chat.send("Go", output_schema={"type": "array", "items": {"type": "integer"}})

    assert "$[20000]: 'x' is not of type 'integer'" in turn.calls[0].error.message
    assert turn.calls[1].output == "Submitted."


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ('yes | "$0" run Go', "piped input is too large"),
        ('yes | "$0" call session.list -', "32 MiB at most"),
        ('yes "[]," | head -c 30000000 | "$0" call session.list -', "more than 2,000,000 values"),
        ('"$0" run Go --output-schema /dev/zero', "/dev/zero is too large"),
        ('yes [ | head -c 99999 > deep; "$0" run Go --output-schema deep', "deep is not JSON"),
    ],
)
def test_the_commands_own_input(capped, tmp_path, script, told):
    argv = ["sh", "-c", f"ulimit -d {CAP // 1024}; {script}", capped.command]

    done = subprocess.run(argv, cwd=tmp_path, env=capped.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert done.returncode and done.stderr.count("\n") == 1 and told in done.stderr


async def test_any_number_of_log_lines(capped):
    assert (await capped.run("daemon", "logs", "-n", "9" * 30)).returncode == 0


async def test_a_pdf_that_unpacks_to_gigabytes(agentls):
    packer = zlib.compressobj()
    start, piece = (packer.compress(b" " * 2**20) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    stream = start + piece * 900
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 9 9] /Contents [4 0 R 4 0 R] >>",
        b"<< /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    agentls.seed({"bomb.pdf": b"%PDF-1.4\n" + body + b"trailer\n<< /Root 1 0 R >>\n"})

    assert "takes over 1 GiB" in await result(agentls, await agentls.chat(), read("bomb.pdf"))

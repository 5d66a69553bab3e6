"""`agentls run` as CI uses it: limits, resuming and the last JSON line."""

import json
import re
import shutil
from pathlib import Path

import anyio
import pytest

from agentls.testing.model import Call, Drop, Gate, Reply
from agentls_protocol.messages import Tokens
from tests.helpers.calls import shell, write
from tests.helpers.checks import require

pytestmark = pytest.mark.agentls(shared=True)

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
PRICED = "[providers.scripted.models.test]\nprice = {input = 1, output = 0}\ncontext = 100_000_000"
DOLLAR = Tokens(input=1_000_000)


def last_line(done):
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("flag", "said"), [("--max-steps=1", "1 step."), ("--max-cost=0.5", "$0.5."), ("--timeout=1", "1 s.")]
)
async def test_a_limit_exits_4_and_names_the_command_that_goes_on(agentls, flag, said):
    agentls.configure(PRICED)
    agentls.model.reply(Gate() if "timeout" in flag else Call("glob", {"pattern": "*"}), usage=DOLLAR)
    stopped = await agentls.run("run", flag, "Go")
    assert (stopped.returncode, f"Stopped at this turn's limit of {said}" in stopped.stderr) == (4, True)

    agentls.model.clear()
    agentls.model.reply(write("a.txt"), shell("touch b"))
    agentls.model.reply("Done.")
    command = stopped.stderr.partition("Resume: agentls ")[2].splitlines()[0].split()
    resumed = await agentls.run(*command, "--allow=edit:*", "--deny=shell:touch *")

    assert (resumed.returncode, resumed.stdout, agentls.snapshot()) == (0, "Done.\n", {"a.txt": "new\n"})
    assert [each.text async for each in agentls.client.session(command[2]).messages() if each.type == "user"] == ["Go"]


async def test_a_resumed_turn_prints_the_result_that_its_schema_asked_for(agentls):
    agentls.seed({"schema.json": '{"type": "object"}'})
    agentls.model.reply(Call("glob", {"pattern": "*"}))
    agentls.model.reply(Call("submit", {"a": 1}))
    assert (await agentls.run("run", "--output-schema=schema.json", "--max-steps=1", "Go")).returncode == 4
    assert last_line(await agentls.run("run", "--resume")) == {"a": 1}


async def test_the_daemon_keeps_the_limit_after_run_has_left(agentls):
    agentls.model.reply(Gate())
    session_id = (await agentls.run("run", "--detach", "--timeout=3", "Go")).stdout.strip()
    assert (await agentls.run("attach", session_id)).returncode == 4


async def test_with_nothing_to_resume_it_says_so_and_asks_no_model(agentls):
    await agentls.chat()
    done = await agentls.run("run", "--resume")
    assert (done.returncode, done.stdout, "nothing to resume" in done.stderr) == (0, "", True)


async def test_nor_is_there_anything_to_resume_in_a_fork_that_never_ran(agentls):
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.send("Go")
    fork = await chat.call("session.fork")

    done = await agentls.run("run", "--resume", "--session", fork["id"])

    assert (done.returncode, done.stdout, "nothing to resume" in done.stderr) == (0, "", True)


async def test_the_last_line_has_the_facts_of_the_session_and_of_the_turn(agentls):
    agentls.configure(PRICED)
    agentls.model.queue(*(Reply(each, usage=DOLLAR) for each in (write("a"), "One.", shell("echo >b"), "Two.")))
    await agentls.run("run", "--mode=all", "One")

    line = last_line(await agentls.run("run", "-c", "--json", "Two"))

    (session,) = [each async for each in agentls.client.sessions()]
    a, b = (str(agentls.workspace / name) for name in "ab")
    assert (line["sessionId"], line["text"], line["cost"], line["changedFiles"]) == (session.id, "Two.", 4, [a, b])
    assert (line["turn"]["cost"], line["turn"]["tokens"]["input"], line["turn"]["changedFiles"]) == (2, 2e6, [b])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--timeout=10m", "Go"], "'10m' is not a plain number"),
        (["--max-cost=nan", "Go"], "--max-cost"),
        (["--max-steps=1.5", "Go"], "whole number"),
        (["--deny=git push", "Go"], "not a permission rule"),
        (["--max-cost=1", "Go"], "has no price"),
        (["--resume", "Go"], "takes no prompt"),
        (["--resume"], "no session yet"),
        (["-c"], "--resume"),
    ],
)
async def test_what_cannot_be_followed_exits_2_and_leaves_no_session(agentls, arguments, said):
    done = await agentls.run("run", *arguments)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert ([each async for each in agentls.client.sessions()], agentls.model.requests) == ([], [])


@pytest.mark.agentls(shared=False)
@pytest.mark.parametrize(
    ("price", "code", "said"), [(0.25, 0, "completed: 1 changed, $0.5"), (3, 4, "cost-limit: 1 changed, $3")]
)
async def test_the_ci_recipe_works_as_it_is_written(agentls, tmp_path, price, code, said):
    require("jq", shutil.which("jq"))
    agentls.configure(PRICED.replace("input = 1", f"input = {price}"))
    agentls.model.reply(write("a.py"), write("tests/test_a.py"), usage=DOLLAR)
    agentls.model.reply("Done.", usage=DOLLAR)
    (recipe,) = re.findall(r"^```sh\n(out=.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    (out := tmp_path / "out").mkdir()

    options = {"env": agentls.env | {"OUT": str(out)}, "cwd": agentls.workspace, "check": False}
    done = await anyio.run_process(["bash", "-euc", recipe], **options)

    assert (done.returncode, done.stdout.decode(), agentls.snapshot()) == (code, f"{said}\n", {"a.py": "new\n"})
    assert ("+new" in (out / "agent.patch").read_text(), "tests pass" in (out / "session.md").read_text()) == (
        True,
        True,
    )
    assert (await agentls.run("daemon", "status")).returncode == 1
    agentls.model.clear()


async def test_with_patience_a_cut_answer_is_printed_whole_and_once(agentls):
    agentls.model.reply("A seaml", Drop())
    agentls.model.reply("ess word.")

    done = await agentls.run("run", "--patience=0.1", "Go")

    assert (done.returncode, done.stdout) == (0, "A seamless word.\n")
    assert "Trying again in 1 s." in done.stderr
    assert "from 0 to 2,592,000" in (await agentls.run("run", "--patience=1h", "Go")).stderr

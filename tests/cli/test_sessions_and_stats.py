"""`agentls sessions` and `agentls stats`, on what sessions have left behind."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from agentls.testing.model import Call, Reply
from agentls_protocol.messages import Tokens
from tests.cli.terminal import on_terminal
from tests.helpers.calls import delegate, edit, shell, write
from tests.helpers.git import git
from tests.helpers.turns import play, script

PRICED = "[providers.scripted.models.test]\nprice = {input = 1, output = 0, cache_read = 0}\ncontext = 100_000_000"
DOLLAR = Tokens(input=1_000_000, cache_read=3_000_000, output=10)


async def listed(agentls, **params):
    page = await agentls.client.call("session.list", overview=True, **params)
    return {each["id"]: each for each in page["items"]}


async def stats(agentls, *arguments, **options):
    return json.loads((await agentls.run("stats", "--json", *arguments, **options)).stdout)


@pytest.mark.agentls(in_process=True)
async def test_a_session_has_the_branch_that_it_last_worked_on(agentls):
    git(agentls.workspace, "init", "-b", "trunk")
    stayed, moved = await agentls.chat(), await agentls.chat(mode="all")
    await play(agentls, moved, shell("git checkout -b fix/login"))
    git(agentls.workspace, "checkout", "-b", "later")

    found = await listed(agentls)

    assert (found[stayed.id]["branch"], found[moved.id]["branch"]) == ("trunk", "fix/login")


@pytest.mark.agentls(in_process=True)
async def test_changed_files_count_until_they_are_taken_back(agentls):
    async def count():
        return (await listed(agentls))[chat.id]["changedFiles"]

    agentls.seed({"a.txt": "one\n\n\n\nend\n", "b.txt": "same\n"})
    chat = await agentls.chat(mode="all")
    await play(agentls, chat, edit("a.txt", "one", "two"), edit("b.txt", "same", "other"), shell("touch c; echo >d"))
    await play(agentls, chat, edit("b.txt", "other", "same"), shell("rm c"))
    assert await count() == 2

    agentls.seed({"a.txt": "two\n\n\n\nthe user's end\n"})
    await chat.call("changes.revert")
    assert await count() == 0
    await chat.call("changes.restore")
    await chat.call("changes.keep")
    assert await count() == 2


@pytest.mark.agentls(in_process=True)
async def test_a_plan_waits_until_it_is_decided_on(agentls):
    chat, other = await agentls.chat(agent="plan"), await agentls.chat(title="A proposed change")
    await play(agentls, chat, "# Plan: Split the cart\n\n1. Read.\n2. Split.")
    waiting = await listed(agentls, waiting=True)
    assert {key: each["waitsFor"] for key, each in waiting.items()} == {chat.id: "Approve the plan: Split the cart"}
    await chat.call("plan.dismiss")
    assert (await listed(agentls, waiting=False)).keys() == {chat.id, other.id}


async def test_sessions_shows_what_waits_and_keeps_the_columns_that_scripts_read(agentls, tmp_path):
    git(agentls.workspace, "init", "-b", "trunk")
    agentls.configure(PRICED)
    (far := tmp_path / "far").mkdir()
    asking, left, done = await agentls.chat(workspace=str(far)), await agentls.chat(), await agentls.chat(mode="edits")
    await play(agentls, asking, shell("make \x1b[2Jdeploy"), prompt="Ship it")
    await left.start("Some day", run=False)
    agentls.model.reply(write("a.txt"), usage=Tokens(input=250_000))
    agentls.model.reply("Done.", usage=Tokens(input=250_000))
    await done.send("Add a file")

    rows = [line.split("\t") for line in (await agentls.run("sessions", "--long")).stdout.splitlines()]
    assert rows == [
        [done.id, "completed", "just now", "Add a file", "0.500000", "1", "trunk", ""],
        [left.id, "idle", "just now", "Some day", "", "0", "trunk", "A prompt has not started"],
    ]
    assert (await agentls.run("sessions")).stdout.splitlines() == ["\t".join(row[:4]) for row in rows]
    waiting = json.loads((await agentls.run("sessions", "--all", "--waiting", "--json")).stdout)["items"]
    assert [each["id"] for each in waiting] == [left.id, asking.id]

    async with on_terminal(agentls, "sessions", "-n", "1") as terminal:
        assert await terminal.finish() == 0
    assert f"completed  Add a file\n  {done.id} · just now · $0.50 · 1 file · trunk\n" in terminal.screen
    assert f"    Run make deploy\n    agentls attach {asking.id}\n" in terminal.screen
    assert "\x1b[2J" not in terminal.raw


async def test_stats_count_each_request_once_and_name_what_has_no_price(agentls, tmp_path):
    git(agentls.workspace, "init")
    agentls.seed({"src/a.txt": ""})
    agentls.configure(PRICED)
    paid = Reply("Done.", usage=DOLLAR)
    script(agentls, {"Root": [Reply(delegate("Task"), usage=DOLLAR), paid], "": [paid]})
    chat = await agentls.chat(workspace=str(agentls.workspace / "src"))
    await chat.send("Root " + "word " * 300)
    await chat.call("session.rewind", message_id=await rewound(chat))
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])
    agentls.model.reply("Short.", usage=DOLLAR)
    assert (await fork.send("/compact")).outcome == "completed"
    (far := tmp_path / "far").mkdir()
    await (await agentls.chat(workspace=str(far), model="scripted/free")).send("Hi")

    found = await stats(agentls)

    tokens = {"input": 6_000_000, "output": 60, "reasoning": 0, "cacheRead": 18_000_000, "cacheWrite": 0}
    assert found["total"] == {"requests": 6, "unpricedRequests": 1, "tokens": tokens, "cacheHitRate": 0.75, "cost": 5}
    assert [(each["model"], each["cost"]) for each in found["models"]] == [
        ("scripted/test", 5),
        ("scripted/free", None),
    ]
    assert [(each["project"], each["requests"]) for each in found["projects"]] == [
        (str(agentls.workspace), 5),
        (str(far), 1),
    ]
    assert found["unpricedModels"] == ["scripted/free"]
    piped = await agentls.run("stats", "--here", "--by", "model")
    assert piped.stdout.splitlines()[0] == "model\tscripted/test\t5\t20000000\t15000000\t50\t5.000000"
    async with on_terminal(agentls, "stats") as terminal:
        assert await terminal.finish() == 0
    assert ("$5.00+" in terminal.screen, "1 request with no known price" in terminal.screen) == (True, True)


async def rewound(chat):
    input_id = await chat.start("To be rewound")
    await chat.wait()
    return input_id


async def test_stats_go_by_the_days_of_the_users_time_zone(agentls):
    await play(agentls, chat := await agentls.chat(), Call("glob", {"pattern": "*"}))
    await agentls.kill()
    then = datetime.now(UTC).replace(hour=18, minute=20) - timedelta(40)
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db, db:
        first = "SELECT min(seq) FROM events WHERE type = 'step.ended'"
        db.execute(f"UPDATE events SET time = ? WHERE seq = ({first})", (int(then.timestamp() * 1000),))
    await agentls.restart()

    assert (await stats(agentls))["total"]["requests"] == 1
    for zone, day in (("IST-5:30", then), ("NPT-5:45", then + timedelta(1))):
        agentls.env["TZ"] = zone
        assert (await stats(agentls, "--days=50"))["days"][0]["day"] == day.date().isoformat()
    await chat.call("session.delete")
    assert (await stats(agentls, "--all"))["days"] == []


async def test_a_session_that_waits_for_its_provider_says_for_how_long(agentls):
    agentls.model.fail(429, "Please try again in 25m.")
    chat = await agentls.chat()
    await chat.start("Go", patience=3600)
    await chat.events.until("retry.updated")

    async with on_terminal(agentls, "sessions") as terminal:
        await terminal.expect("Trying again in 25 min")
    await chat.call("session.interrupt")

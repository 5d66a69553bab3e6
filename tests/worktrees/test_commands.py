"""`run --worktree`, `run --attempts`, `apply` and `discard`."""

import json

import pytest

from agentls.testing.model import Gate, Reply
from tests.cli.terminal import on_terminal
from tests.helpers.calls import edit, shell
from tests.helpers.git import git
from tests.helpers.turns import steps
from tests.helpers.worktrees import numbers, on_disk, project, worked

pytestmark = pytest.mark.anyio

MODELS = "\n".join(
    f"[providers.scripted.models.{name}]\ncontext = 200000\nprice = {{ input = 1, output = 1 }}" for name in "abc"
)
ATTEMPTS = ("run", "--attempts", "3", "-m", "scripted/a,scripted/b", "-m", "scripted/c")
CHECK = ("--check", "echo litter > report.xml; grep dos a.txt || { echo It is not Spanish; exit 7; }")


def by_model(agentls, **calls):
    """Each model makes its call, and then answers."""
    agentls.configure(MODELS)
    agentls.model.respond(
        lambda request: Reply(f"Done by {request.model}." if request.results else calls[request.model])
    )


def three_ways(agentls):
    project(agentls, {"a.txt": numbers()})
    words = {"a": "s/two/dos/; s/six/seis/", "b": "s/two/zwei/", "c": "s/two/dos/"}
    by_model(agentls, **{name: shell(f"sed -i '{script}' a.txt") for name, script in words.items()})


async def test_a_run_in_a_worktree_is_read_applied_undone_and_discarded(agentls):
    project(agentls, {"a.txt": numbers(), "b.txt": "b\n"})
    steps(agentls, [edit("a.txt", "two", "dos"), edit("b.txt", "b", "c")], "Done.")
    done = await agentls.run("run", "--worktree", "--mode", "all", "Go")
    assert done.returncode == 0 and "agentls apply ses_" in done.stderr
    assert git(agentls.workspace, "status", "--short") == ""
    assert (await agentls.run("diff")).stdout.startswith("--- a/a.txt\n+++ b/a.txt\n")

    for arguments in (["discard"], ["sessions", "--delete", "ses_"]):
        refused = await agentls.run(*arguments)
        assert refused.returncode == 1 and "never applied: a.txt, b.txt. To drop it, add --yes." in refused.stderr
    agentls.seed({"a.txt": numbers(two="zwei")})
    done = await agentls.run("apply")
    assert (done.returncode, done.stdout) == (1, "Applied b.txt\n") and "Left a.txt: You and the agent" in done.stderr

    steps(agentls, shell("sed -i '/^[<=>]/d' a.txt"), "Settled.")
    done = await agentls.run("apply", "--resolve", "--json")
    assert (done.returncode, json.loads(done.stdout)["paths"]) == (0, [str(agentls.workspace / "a.txt")])
    assert (await agentls.run("undo")).stdout == "Reverted a.txt\n"
    assert agentls.snapshot()["a.txt"] == numbers(two="zwei")

    assert (await agentls.run("apply", "--branch", "work")).stdout.startswith("The branch work is at ")
    assert (await agentls.run("discard")).returncode == 0 and on_disk(agentls) == []
    assert "No session here has a worktree" in (await agentls.run("apply")).stderr


async def test_with_no_terminal_attempts_are_compared_and_kept(agentls):
    three_ways(agentls)

    done = await agentls.run(*ATTEMPTS, *CHECK, "--mode", "all", "Go")

    rows = [row.split("\t") for row in done.stdout.splitlines()]
    assert [row[:5] for row in rows] == [
        ["1", "scripted/a", "completed", "passed", "1 file +2 -2"],
        ["2", "scripted/b", "completed", "failed (7)", "1 file +1 -1"],
        ["3", "scripted/c", "completed", "passed", "1 file +1 -1"],
    ]
    assert done.returncode == 0 and "It is not Spanish" in done.stderr and all(row[5][0] == "$" for row in rows)
    assert git(agentls.workspace, "status", "--short") == ""
    assert (await agentls.run("apply", rows[0][-1])).stdout == "Applied a.txt\n"  # and not what the check left


async def test_a_script_has_the_smallest_that_passes_applied(agentls):
    three_ways(agentls)

    done = await agentls.run(*ATTEMPTS, *CHECK, "--mode", "all", "--pick", "--discard-others", "--json", "Go")

    result = json.loads(done.stdout)
    assert (done.returncode, result["picked"], [it["passed"] for it in result["attempts"]]) == (
        0,
        3,
        [True, False, True],
    )
    assert agentls.snapshot()["a.txt"] == numbers(two="dos") and len(on_disk(agentls)) == 1
    assert (await agentls.run("undo")).stdout == "Reverted a.txt\n"


async def test_on_a_terminal_asks_are_answered_and_the_user_picks(agentls):
    three_ways(agentls)
    async with on_terminal(agentls, *ATTEMPTS, *CHECK, "Go") as terminal:
        for _ in range(3):
            await terminal.expect("instead: ")
            terminal.type("y\n")
        for keys in ("9", "d2", "c2", "a2", "1"):
            await terminal.expect("Apply which? ")
            terminal.type(f"{keys}\n")
        await terminal.expect("Discard the other 2 worktrees?")
        terminal.type("y\n")
        assert await terminal.finish() == 0

    for text in ("Attempt 3 asks:", "3 has the smallest diff", "Give a number from 1 to 3", "+zwei", "Done by b."):
        assert text in terminal.screen
    assert agentls.snapshot()["a.txt"] == numbers(two="dos", six="seis") and len(on_disk(agentls)) == 1


async def test_ctrl_c_interrupts_them_all_and_keeps_their_work(agentls):
    project(agentls, {"a.txt": "a\n"})
    by_model(agentls, a=shell("echo b > a.txt"), b=(gate := Gate()))
    arguments = ("run", "--attempts", "2", "-m", "scripted/a,scripted/b", "--mode", "all", "--check", "sleep 600", "Go")
    async with on_terminal(agentls, *arguments) as terminal:
        await gate.reached()
        await terminal.expect("checking")
        terminal.type("\x03")
        assert await terminal.finish() == 130

    assert "completed    not run  1 file +1 -1" in terminal.screen and "interrupted" in terminal.screen
    assert len(on_disk(agentls)) == 2 and agentls.snapshot()["a.txt"] == "a\n"


async def test_attempts_that_cannot_start_leave_nothing(agentls):
    project(agentls, {"a.txt": "a\n"})
    refusals = {
        "nowhere": ("--attempts", "2", "-m", "scripted/test,nowhere/x"),
        "no price": ("--attempts", "2", "--max-cost", "1"),
        "16 at most": ("--attempts", "17"),
        "go with --attempts": ("--check", "true"),
        "start new sessions": ("--worktree", "-c"),
    }
    for words, arguments in refusals.items():
        done = await agentls.run("run", *arguments, "Go")
        assert done.returncode == 2 and words in done.stderr, done.stderr
    assert on_disk(agentls) == [] and (await agentls.client.call("session.list"))["items"] == []


async def test_a_check_that_never_ends_is_stopped(agentls):
    project(agentls, {"a.txt": "a\n"})
    chat = await worked(agentls, "echo b > a.txt")

    assert await chat.call("worktree.run", command="cat a.txt; exit 3") == {"exitCode": 3, "output": "b\n"}
    assert (await chat.call("worktree.run", command="sleep 600", seconds=0.1))["exitCode"] is None

"""A session in a worktree, from its start to its end."""

import pytest

from tests.helpers.calls import edit, shell
from tests.helpers.turns import steps
from tests.helpers.worktrees import numbers, on_disk, project

pytestmark = pytest.mark.agentls(in_process=True)


async def test_its_work_is_read_applied_by_file_and_through_a_conflict(agentls, start):
    project(agentls, {"a.txt": numbers(), "b.txt": numbers()})
    steps(agentls, [edit("a.txt", "two", "dos"), edit("b.txt", "two", "dos")], "Done.")
    chat = await start("--mode", "all")
    await chat.say("/worktree")
    await chat.until("all mode · worktree")
    await chat.say("Translate")
    await chat.until("in the worktree")
    await chat.say("!grep -c dos a.txt | sed s/^/found:/")
    await chat.until("found:1")
    agentls.seed({"a.txt": numbers(two="zwei")})

    await chat.say("/worktree")
    await chat.until("Hand the conflicts to the agent")
    await chat.press("Enter")
    assert "the same lines" in await chat.until("File 1 of 2")
    await chat.type("ny")
    await chat.until("File 1 of 1")
    await chat.press("Escape")
    await chat.until(" mode")
    assert agentls.snapshot()["b.txt"] == numbers(two="dos")

    await chat.say("/discard")
    await chat.until("Drop that work for good?")
    await chat.until("never applied: a.txt")
    await chat.press("Enter")
    await chat.until("Drop that work", gone=True)
    steps(agentls, shell("sed -i '/^[<=>]/d' a.txt"), "Settled.")
    await chat.say("/apply")
    await chat.until("Hand the conflicts to the agent?")
    await chat.say("y")
    await chat.until("Settled.")
    await chat.until("Message, @file")
    await chat.say("/apply")
    await chat.until("Applied a.txt")
    assert agentls.snapshot()["a.txt"] == numbers(two="dos\nzwei")

    await chat.say("/discard")
    await chat.until("Discarded.")
    await chat.until("mode · worktree", gone=True)
    assert on_disk(agentls) == []


async def test_words_after_one_of_its_commands_are_a_prompt_elsewhere_with_their_mentions(agentls, start, prompts):
    agentls.seed({"fix.patch": "the patch"})
    agentls.model.reply("Done.")
    chat = await start("/resolve what @fix.patch leaves open")
    await chat.until("Done.")
    assert [each.name for each in (await prompts())[0].attachments] == ["fix.patch"]

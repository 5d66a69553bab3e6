"""Review by hunk, plans and findings."""

import pytest

from agentls.testing.model import Call
from tests.helpers.calls import edit, shell
from tests.helpers.git import commit, git
from tests.helpers.turns import play

pytestmark = pytest.mark.agentls(in_process=True)

TEXT = "".join(f"line {number}.\n" for number in range(1, 31))


async def test_hunks_are_kept_reverted_restored_and_commented_on(agentls, start):
    agentls.seed({"a.txt": TEXT, "b.txt": "old\n"})
    commit(agentls, {})
    earlier = await agentls.chat(mode="all")
    edits = [edit("a.txt", f"line {number}.", f"LINE {number}.") for number in (2, 15, 28)]
    await play(agentls, earlier, *edits, edit("b.txt", "old", "new"))
    for arguments in (["init"], ["add", "b.txt"], ["commit", "-m", "Work"]):
        git(agentls.workspace, *arguments)
    agentls.model.reply("Noted.")
    chat = await start("-c")

    await chat.say("/changes")
    assert "  1  line 1.\n    -line 2.\n  2 +LINE 2.\n  3  line 3." in await chat.until("Change 1 of 4")
    await chat.type("yr")
    await chat.until("Change 1 of 2")
    assert agentls.snapshot()["a.txt"] == TEXT.replace("line 2.", "LINE 2.").replace("line 28.", "LINE 28.")
    await chat.type("u")
    assert "+LINE 15." in await chat.until("Change 1 of 3")
    await chat.say("cWhy shout?")
    await chat.until("Noted.")
    assert "Why shout?" in agentls.model.requests[-1].text.rpartition("Done")[2]
    await chat.type("n")
    assert "This is committed" in await chat.until("Change 3 of 3")
    await chat.type("ya")
    await chat.say("revert")
    await chat.until("Nothing is left to review")
    await chat.type("yq")

    await chat.until("Message, @file")
    assert agentls.snapshot() == {"a.txt": TEXT.replace("line 2.", "LINE 2."), "b.txt": "new\n"}
    await chat.say("/redo")
    await chat.until("Restored a.txt\n\n─")
    assert agentls.snapshot()["a.txt"].count("LINE") == 3


async def test_what_is_untracked_is_named_and_what_is_uncertain_is_asked_about(agentls, start):
    agentls.seed({".gitignore": ".env\n", ".env": "KEY\n"})
    for arguments in (["init"], ["add", ".gitignore"], ["commit", "-m", "Work"]):
        git(agentls.workspace, *arguments)
    await play(agentls, await agentls.chat(mode="all"), shell("cat .env > only-copy; rm .env"))
    chat = await start("-c")

    await chat.say("/changes")
    await chat.until("Not tracked: .env")
    assert "It may be the only copy" in await chat.until("Change 1 of 1")
    await chat.type("r")
    await chat.until("Revert it anyway?")
    await chat.type("\rq/undo\r\r")
    await chat.until("Left only-copy")
    assert agentls.snapshot()["only-copy"] == "KEY\n"

    await chat.say("/changes\rryes")
    await chat.until("Nothing is left to review")
    assert "only-copy" not in agentls.snapshot()


async def test_a_plan_is_sent_back_edited_and_built_in_a_fresh_context(agentls, start, sessions):
    agentls.model.reply("# Plan: Rename it\n\n1. Rename x.\n2. Test.")
    agentls.model.reply("# Plan: Rename it well\n\n1. Rename x.\n2. Test.")
    agentls.model.reply("Built.")
    agentls.model.reply("# Plan: Another\n\n1. This.\n2. That.")
    agentls.model.reply("Built too.")
    chat = await start(env={"VISUAL": "sed -i s/Test/Measure/"})

    await chat.say("/plan Rename the secret thing")
    await chat.until("yes builds it")
    await chat.say("/plan\rcDo it well")
    await chat.until("── Plan Rename it well")
    await chat.type("/plan\re")
    assert "2. Measure." in await chat.until("edited by you")
    await chat.type("f")

    assert " · plan · " not in await chat.until("Built.")
    assert "Measure" in (told := agentls.model.requests[-1].text) and "secret" not in told
    assert sorted(each.agent for each in await sessions()) == ["build", "plan"]

    await chat.say("/plan One more")
    await chat.until("── Plan Another")
    await chat.say("yes")
    await chat.until("Built too.")
    assert "edit" in agentls.model.requests[-1].tools


async def test_findings_are_read_dismissed_and_fixed(agentls, start):
    agentls.seed({"a.py": "x = 1\n"})
    commit(agentls, {})
    agentls.seed({"a.py": "x = 1 / 0\ny = 2\n"})
    found = [
        {"severity": "error", "path": "a.py", "start_line": 1, "title": "It divides by zero", "body": "Use `1`."},
        {"severity": "info", "path": "a.py", "start_line": 2, "title": "y is unused", "body": "Drop it."},
    ]
    agentls.model.reply(Call("submit", {"summary": "One bug.", "findings": found}))
    agentls.model.reply("Mended.")
    chat = await start("/review")

    await chat.until("/findings")
    await chat.say("/findings")
    assert "error a.py:1" in await chat.until("Finding 1 of 2")
    await chat.type("ndcKeep the name\r")

    await chat.until("Mended.")
    told = agentls.model.requests[-1].text
    assert "Keep the name" in told and "It divides by zero" in told
    assert "dismissed" in await chat.until("Finding 2 of 2")

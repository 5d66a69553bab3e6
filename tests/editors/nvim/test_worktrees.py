"""A session in a worktree, from its start to its end."""

import pytest

from tests.helpers.calls import edit, shell, write
from tests.helpers.git import git
from tests.helpers.turns import steps
from tests.helpers.worktrees import numbers, on_disk, project, worked

pytestmark = pytest.mark.agentls(in_process=True)


async def test_its_work_is_read_applied_by_file_and_through_a_conflict(agentls, start):
    project(agentls, {"a.txt": numbers(), "b.txt": numbers()})
    agentls.configure('mode = "all"')
    steps(agentls, [edit("a.txt", "two", "dos"), edit("b.txt", "two", "dos"), write("c.txt")], "Done.")
    nvim = await start("a.txt", connect=True)
    await nvim.type("Gccunsaved<Esc>:AgentWorktree<CR>")
    await nvim.until_screen("new session · worktree")
    await nvim.type("Translate<C-s>")
    await nvim.until_chat("3 files in the worktree")
    await nvim.type("<Esc><C-w>h2Gcczwei<Esc>:AgentWorktree<CR>")
    await nvim.until_screen("! In conflict: You and the agent have changed the same lines.")

    await nvim.type("/^+dos<CR><CR>")
    await nvim.until_text(numbers(two="dos", nine="unsaved").strip())
    assert await nvim.value("vim.fn.line('.')") == 2
    await nvim.type("<C-o>/^diff b<CR>gd")
    await nvim.until("vim.wo.diff and vim.fn.tabpagenr() == 2")
    await nvim.type(":tabclose<CR>gy")
    await nvim.until_screen("diff b.txt", gone=True)
    assert agentls.snapshot()["b.txt"] == numbers(two="dos") and "c.txt" not in agentls.snapshot()

    steps(agentls, shell("sed -i '/^[<=>]/d' a.txt"), "Settled.")
    await nvim.type("q")
    await nvim.go_to_chat_line("Hand 1 conflict to the agent")
    await nvim.type("<CR>")
    await nvim.until_chat("Settled.")
    await nvim.until_state("idle")
    await nvim.type(":Agent /apply<CR>")
    await nvim.until_text(numbers(two="dos\nzwei", nine="unsaved").strip(), str(agentls.workspace / "a.txt"))
    await nvim.until_chat("3 files to review")
    await nvim.until_chat("in the worktree", gone=True)

    await nvim.type(":AgentWorktree discard<CR>")
    await nvim.until_message("Discarded.")
    assert on_disk(agentls) == [] and "worktree" not in await nvim.value("require('agentls').status()")


async def test_it_is_marked_becomes_a_branch_and_is_not_deleted_unasked(agentls, start):
    project(agentls, {"a.txt": "a\n"})
    chat = await worked(agentls, "echo b > a.txt")
    nvim = await start("a.txt")
    await nvim.type(":AgentSessions<CR>")
    await nvim.pick("· worktree")
    await nvim.type(":AgentWorktree open<CR>")
    await nvim.until_text("b")
    await nvim.type(":AgentWorktree branch work<CR>")
    await nvim.until_message("The branch work is at")
    assert git(agentls.workspace, "show", "work:a.txt") == "b"

    await worked(agentls, "echo c > a.txt", chat)
    for answer in ("Cancel", "Drop the work"):
        assert len(on_disk(agentls)) == 1
        await nvim.type(":AgentDelete<CR>")
        await nvim.pick("Delete")
        assert "never applied: a.txt" in (await nvim.pick(answer))["prompt"]
    await nvim.until("require('agentls').session() == nil")

"""A session in a worktree, from its start to its end."""

from playwright.async_api import expect

from tests.helpers.calls import edit, shell, write
from tests.helpers.git import git
from tests.helpers.turns import steps
from tests.helpers.worktrees import numbers, on_disk, project, worked


async def test_its_work_is_read_applied_by_file_and_through_a_conflict(code, rig):
    project(rig, {"a.txt": numbers(), "b.txt": numbers()})
    rig.configure('mode = "all"')
    steps(rig, [edit("a.txt", "two", "dos"), edit("b.txt", "two", "dos"), write("c.txt")], "Done.")
    await code.edit("a.txt")
    await code.type("unsaved ")
    await code.press("Use a Worktree")
    await code.shows("New chat in a worktree")
    await code.snap("worktree-new")
    await code.send("Translate")
    panel = code.chat.locator(".panel.worktree")
    await expect(panel).to_contain_text("3 files")

    await panel.get_by_title("a.txt", exact=True).click()
    await code.holds(numbers(one="unsaved one", two="dos"))
    await code.edit("a.txt")
    await code.keys("ArrowDown", "End")
    await code.type("!")
    await code.press("Apply b.txt")
    await code.notified("Applied b.txt")
    await expect(panel).to_contain_text("conflict")
    assert rig.snapshot()["b.txt"] == numbers(two="dos") and "c.txt" not in rig.snapshot()
    await code.press("Show the worktree's diff")
    await expect(code.tabs.filter(has_text="Worktree (2 files)")).to_be_visible()
    await code.snap("worktree")

    steps(rig, shell("sed -i '/^[<=>]/d' a.txt"), "Settled.")
    await code.press("Resolve")
    await code.shows("Settled.")
    await expect(panel).not_to_contain_text("conflict")
    await code.press("Apply")
    await expect(panel).to_contain_text("nothing to apply")
    await code.edit("a.txt")
    await code.holds(numbers(one="unsaved one", two="dos\ntwo!"))
    await expect(code.lenses("Revert")).to_have_count(1)
    await code.snap("worktree-applied")

    await code.send("/discard")
    await expect(panel).to_be_hidden()
    await code.notified("The worktree is discarded.")
    assert on_disk(rig) == []


async def test_it_becomes_a_branch_and_is_not_deleted_unasked(code, rig):
    project(rig, {"a.txt": "a\n"})
    chat = await worked(rig, "echo b > a.txt")
    await code.run("agentls: Search Sessions")
    await expect(code.quick_input).to_contain_text("worktree")
    await code.pick("Go")
    await code.press("Make a branch…")
    await code.enter("work", "The branch's name")
    await code.notified("The branch work is at")
    assert git(rig.workspace, "show", "work:a.txt") == "b"

    await worked(rig, "echo c > a.txt", chat)
    for answer in ("Cancel", "Drop the Work"):
        assert len(on_disk(rig)) == 1
        await code.run("agentls: Delete Session")
        await code.confirm("Delete")
        await expect(code.dialog).to_contain_text("never applied: a.txt")
        await code.confirm(answer)
    await code.shows("New chat")

from playwright.async_api import expect

from agentls.testing.model import Call
from tests.helpers.calls import edit, shell
from tests.helpers.turns import steps


async def test_hunks_are_reverted_and_kept_in_the_editor_and_the_users_typing_stays(code, rig):
    rig.seed({"a.txt": "one\n-\ntwo\n-\nthree\n-\n"})
    rig.configure('mode = "all"')
    steps(rig, [edit("a.txt", "one", "ONE"), edit("a.txt", "two", "TWO"), edit("a.txt", "three\n", "")], "Done.")
    await code.edit("a.txt")
    await code.send("Go")
    await code.shows("Done.")
    await expect(code.lenses("Revert")).to_have_count(3)
    await expect(code.unsaved).to_have_count(0)  # it was clean, so it was saved
    assert rig.snapshot() == {"a.txt": "ONE\n-\nTWO\n-\n-\n"}
    await code.snap("hunks")

    await code.lenses("Revert").first.click()
    await code.holds("one\n-\nTWO\n-\n-\n")
    await expect(code.lenses("Revert")).to_have_count(2)
    await expect(code.unsaved).to_have_count(0)
    await code.edit("a.txt")
    await code.type("mine\n")
    await code.keys("Alt+F5")
    await code.cursor_is_on(4)
    await code.keys("Control+Alt+y")
    await expect(code.lenses("Revert")).to_have_count(1)
    await code.editor_action("Revert Changes in This File")

    await code.holds("mine\none\n-\nTWO\n-\nthree\n-\n")
    await expect(code.lenses("Keep")).to_have_count(0)
    await expect(code.chat.locator(".changes")).to_have_count(0)
    assert rig.snapshot() == {"a.txt": "one\n-\nTWO\n-\n-\n"}


async def test_a_hunk_that_the_user_has_edited_cannot_be_reverted(code, rig):
    rig.seed({"a.txt": "old\r\nrest\r\n"})
    rig.configure('mode = "all"')
    steps(rig, edit("a.txt", "old", "new 🙂"), "Done.")
    await code.send("Go")
    await code.shows("Done.")
    await code.edit("a.txt")
    await expect(code.lenses("Revert")).to_have_count(1)
    await code.type("my ")

    await expect(code.editor.locator(".codelens-decoration")).to_contain_text("Edited since")
    await code.press("Revert a.txt")
    await code.notified("Some changes were left")
    await code.snap("conflict")
    await code.holds("my new 🙂\nrest\n")
    assert rig.snapshot() == {"a.txt": "new 🙂\r\nrest\r\n"}


async def test_the_changed_files_are_listed_compared_reverted_and_restored(code, rig):
    before = {"src/a.txt": "old\n", "gone.txt": "bye\n"}
    rig.seed(before)
    rig.configure('mode = "all"')
    steps(rig, edit("src/a.txt", "old", "new"), shell("rm gone.txt; echo hi > made.txt"), "Done.")
    await code.send("Go")
    await code.shows("Done.")
    changes = code.chat.locator(".changes")
    await expect(changes).to_contain_text("3 files+2−2")
    after = rig.snapshot()

    await changes.get_by_title("src/a.txt").click()
    await expect(code.editor.locator(".monaco-diff-editor")).to_contain_text("old")
    await code.holds("new\n")
    await code.press("Review all changes")
    for text in ("bye", "hi", "new"):
        await expect(code.editor.locator(".multiDiffEditor")).to_contain_text(text)
    await code.snap("review")
    await code.close_editors()

    await code.press("Revert")
    await expect(code.dialog).to_contain_text("made.txt")  # an outside program could have written it
    await code.confirm("Revert")
    await expect(changes).to_have_count(0)
    assert rig.snapshot() == before
    await code.notifications.get_by_role("button", name="Undo").click()
    await expect(changes).to_contain_text("3 files")
    await code.press("Keep")
    await expect(changes).to_have_count(0)
    assert rig.snapshot() == after


async def test_a_fork_and_a_rewind_go_back_to_a_prompt(code, rig):
    rig.configure('mode = "all"')
    steps(rig, "First answer.", Call("write", {"path": "a.txt", "content": "a\n"}), "Second answer.")
    for prompt, answer in (("One", "First answer."), ("Two", "Second answer.")):
        await code.send(prompt)
        await code.shows(answer)
        await code.idle()
    (original,) = (await rig.client.call("session.list"))["items"]

    await code.press("Rewind to here")
    await code.confirm("Rewind Chat and Files")
    await expect(code.composer).to_have_value("Two")
    await expect(code.conversation).to_have_text("OneFirst answer.")
    assert rig.snapshot() == {}

    rig.model.reply("Third answer.")
    await code.send("Three")
    await code.shows("Third answer.")
    await code.press("Fork from here")
    await expect(code.composer).to_have_value("Three")
    await expect(code.conversation).to_have_text("OneFirst answer.")
    sessions = (await rig.client.call("session.list"))["items"]
    assert {session.get("forkedFrom") for session in sessions} == {None, original["id"]}

from playwright.async_api import expect

from agentls.testing.model import Call
from tests.editors.scenes import JOB
from tests.helpers.calls import edit, shell
from tests.helpers.git import commit, git
from tests.helpers.turns import steps


async def turn(code, rig, prompt, *calls):
    rig.configure('mode = "all"')
    steps(rig, list(calls), f"{prompt} is done.")
    await code.send(prompt)
    await code.shows(f"{prompt} is done.")
    await code.idle()


async def lists(code, *names):
    """Waits until the panel has just these files."""
    await expect(code.chat.locator(".changes .item > .clip:not(.aside)")).to_have_text(list(names))


async def undo(code, notification):
    await code.notifications.filter(has_text=notification).get_by_role("button", name="Undo").click()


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


async def test_the_review_follows_undo_redo_and_git_and_leaves_out_what_is_committed(code, rig):
    commit(rig, {"a.txt": "old\n", "b.txt": "old\n"})
    await code.edit("a.txt")
    await turn(code, rig, "First", edit("a.txt", "old", "new"), edit("b.txt", "old", "new"))
    await code.edit("a.txt")
    await code.keys("Control+z")
    await lists(code, "b.txt")
    await expect(code.lenses("Revert")).to_have_count(0)
    await code.keys("Control+Shift+z")
    await lists(code, "a.txt", "b.txt")
    await expect(code.lenses("Revert")).to_have_count(1)

    git(rig.workspace, "stash")
    git(rig.workspace, "switch", "-c", "side")
    await lists(code)
    git(rig.workspace, "switch", "main")
    git(rig.workspace, "stash", "pop")
    await lists(code, "a.txt", "b.txt")
    await expect(code.lenses("Revert")).to_have_count(1)

    git(rig.workspace, "commit", "-m", "mine", "a.txt")
    await lists(code, "b.txt")
    await expect(code.lenses("Revert")).to_have_count(0)
    await code.press("Revert")
    await code.confirm("Revert")
    await code.notified("Reverted b.txt.")
    assert rig.snapshot() == {"a.txt": "new\n", "b.txt": "old\n"}


async def test_what_lines_cannot_show_is_named(code, rig):
    commit(rig, {".gitignore": ".env\n*.log\n", "a.txt": "text\n", "run.sh": "true\n"})
    rig.seed({".env": "mine\n"})
    before = rig.snapshot()
    changes = code.chat.locator(".changes")
    await turn(code, rig, "Nothing lost", shell("echo x > new.log"))
    await expect(changes).to_have_text("1 not trackednew.log")
    await code.snap("minor")
    await turn(code, rig, "First", shell("echo x > .env"))
    await expect(changes).to_contain_text("Not tracked: .env")
    await code.snap("untracked")
    await code.press("Dismiss")
    await expect(changes).to_have_count(0)

    commands = "git switch -c side", "mv a.txt b.txt; chmod +x run.sh; ln -s b.txt link; echo y > .env"
    await turn(code, rig, "Second", *map(shell, commands))
    await changes.get_by_role("button", name="4 files").click()
    for text in ("moved from a.txt", "link to b.txt", "side", "Not tracked: .env"):
        await expect(changes).to_contain_text(text)
    await changes.get_by_title("run.sh: mode 644 to 755").click()
    await expect(code.editor.locator(".codelens-decoration")).to_contain_text("mode 644 to 755")
    await code.snap("details")
    await code.press("Revert")
    await code.confirm("Revert")
    await code.notified(".env is not tracked")
    await code.notified("side")
    await code.snap("left")
    assert rig.snapshot() == before | {".env": "y\n", "new.log": "x\n"}


async def test_each_undo_takes_back_the_keep_or_revert_that_it_is_about(code, rig):
    rig.seed(dict.fromkeys(names := ["a.txt", "b.txt", "c.txt"], "old\n"))
    await turn(code, rig, "First", *(edit(name, "old", "new") for name in names))
    async with code.listing_notifications():
        await code.press("Revert a.txt")
        await lists(code, "b.txt", "c.txt")
        await code.press("Revert b.txt")
        await lists(code, "c.txt")
        await undo(code, "Reverted a.txt.")
        await lists(code, "a.txt", "c.txt")

        # A double click, as slow as a hand's: by its second half, the other file's row is under the pointer.
        await code.press("Keep c.txt")
        await lists(code, "a.txt")
        await code.page.mouse.down(click_count=2)
        await code.page.mouse.up(click_count=2)
        await code.run("agentls: Undo Last Keep")
        await code.notified("Back in review: c.txt.")
        await lists(code, "a.txt", "c.txt")
        await code.press("Keep")
        await undo(code, "Kept 2 files.")
        await lists(code, "a.txt", "c.txt")

    await code.reset()
    await turn(code, rig, "Other", edit("c.txt", "new", "newer"))
    await code.run("agentls: Undo Last Revert")
    await code.notified("no revert to undo")
    assert rig.snapshot() == {"a.txt": "new\n", "b.txt": "old\n", "c.txt": "newer\n"}


async def test_what_changed_during_a_job_stays_unless_the_user_says_so(code, rig):
    rig.seed({"a.txt": "old\n"})
    await turn(code, rig, "First", JOB)
    rig.seed({"mine.md": "mine\n"})
    await turn(code, rig, "Second", shell("true"), edit("a.txt", "old", "new"))
    await lists(code, "a.txt", "mine.md")
    await code.press("Revert")
    await expect(code.dialog).to_contain_text("mine.md")
    await code.snap("uncertain")
    await code.confirm("Revert the Rest")
    await code.notified("Some changes were left. mine.md")
    assert rig.snapshot() == {"a.txt": "old\n", "mine.md": "mine\n"}

    await code.chat.get_by_role("button", name="Rewind to here").first.click()
    await expect(code.dialog).to_contain_text("mine.md")
    await code.confirm("Rewind Uncertain Files Too")
    await expect(code.composer).to_have_value("First")
    assert rig.snapshot() == {"a.txt": "old\n"}


async def test_an_inline_edit_stays_under_review_through_undo_and_a_reload(code, rig):
    rig.seed({"a.txt": "stay\nchange\n"})
    steps(rig, edit("a.txt", "change", "CHANGE"), "Done.")
    await code.edit("a.txt")
    await code.type("mine\n")  # so the edit stays unsaved, and is not on disk when the window comes back
    await code.keys("ArrowDown", "Shift+End", "Control+Alt+e")
    await code.enter("Shout", about="a.txt:3")
    await expect(code.lenses("Revert")).to_have_count(1)
    await expect(code.notifications).to_have_count(0)
    await code.keys("Control+z")
    await expect(code.lenses("Revert")).to_have_count(0)
    await code.keys("Control+Shift+z")
    await expect(code.lenses("Revert")).to_have_count(1)

    await code.server.backed_up("mine\nstay\nCHANGE\n")
    await code.reload()
    await code.ready()
    await code.lenses("Revert").click()
    await code.holds("mine\nstay\nchange\n")
    await code.run("agentls: Undo Last Revert")
    await code.holds("mine\nstay\nCHANGE\n")
    await expect(code.lenses("Revert")).to_have_count(1)


async def test_marks_are_placed_in_this_windows_text_while_another_has_unsaved_text(code, rig):
    rig.seed({"a.txt": "1\n2\n3\n4\n5\n6\n"})
    await turn(code, rig, "First", edit("a.txt", "2", "two"))
    other = await rig.editor()
    await other.open("a.txt")
    await other.replace("a.txt", "1\n", "mine\nmine\nmine\n1\n")
    await code.edit("a.txt")
    await expect(code.lenses("Revert")).to_have_count(1)
    await code.keys("Alt+F5")
    await code.cursor_is_on(2)
    await code.lenses("+1").click()
    await expect(code.editor.locator(".editor.original .view-lines")).to_have_text("123456")
    await rig.disconnect(other)


async def test_a_hunk_that_format_on_save_touched_can_be_reverted(code, rig, server):
    server.configure({"[css]": {"editor.formatOnSave": True}})
    before = "a {\n    color: red;\n}"
    rig.seed({"a.css": before, "b.css": before})
    await code.edit("a.css")
    await code.keys("Control+k", "Enter")  # so that the next file gets a tab of its own
    await code.edit("b.css")
    await expect(code.editor.locator(".colorpicker-color-decoration")).to_be_visible()  # the formatter is there
    await turn(code, rig, "First", *(edit(name, "color: red;", "color:blue;top:0") for name in ("a.css", "b.css")))

    formatted = "a {\n    color: blue;\n    top: 0\n}"
    assert rig.snapshot()["a.css"] == formatted  # VS Code formats what it saves in a tab that is not active
    await code.edit("b.css")
    await code.keys("Control+s")
    await expect(code.lenses("+2 −1")).to_be_visible()
    await expect(code.unsaved).to_have_count(0)
    assert rig.snapshot()["b.css"] == formatted
    await code.lenses("Revert").click()
    await lists(code, "a.css")
    await code.press("Revert a.css")
    await code.notified("Reverted a.css.")
    assert rig.snapshot() == {"a.css": before, "b.css": before}


async def test_many_files_are_searched_and_not_all_opened(code, rig):
    await turn(code, rig, "First", shell("for n in $(seq 100 400); do echo text $n > $n.txt; done"))
    await expect(code.chat.locator(".changes")).to_contain_text("301 files+301")
    await code.press("Review all changes")
    await code.enter("399", about="301 files to review")
    await code.holds("text 399\n")
    await expect(code.tabs).to_have_count(1)

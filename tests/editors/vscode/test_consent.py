"""A key or a click does one thing, and consent goes only to what the user has had time to see."""

import anyio
import psutil
from playwright.async_api import expect

from agentls.testing.model import Call, Gate
from tests.editors.vscode.window import PATIENCE, STARTUP
from tests.helpers.calls import delegate, edit, shell
from tests.helpers.turns import script, steps
from tests.helpers.workflow import PLAN

# Both happen in the frame that first shows the text, as a hand that was already moving would have it.
CLICK_AT_ONCE = """(body, [text, label]) => void new MutationObserver((_, observer) => {
    if (![...body.querySelectorAll(".ask, .plan")].some(card => card.textContent.includes(text))) return;
    observer.disconnect();
    [...body.querySelectorAll("button")].find(button => button.textContent === label).click();
    body.querySelector(".composer textarea")
        .dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", ctrlKey: true, bubbles: true }));
}).observe(body, { childList: true, subtree: true, characterData: true })"""


async def answer_elsewhere(rig, answer, **more):
    (ask,) = (await rig.client.call("ask.list"))["items"]
    await rig.client.call("ask.answer", askId=ask["id"], answer=answer, **more)


async def test_control_enter_sends_a_refusal_and_does_not_also_allow(code, rig):
    rig.seed({"precious.txt": "mine"})
    steps(rig, shell("rm precious.txt"), shell("rm ./precious.txt"), "Kept.")
    await code.send("Tidy")
    await code.asked("rm precious.txt")
    await code.send("No! Do not delete that file", "Control+Enter")

    await code.asked("rm ./precious.txt")
    assert "No! Do not delete that file" in rig.model.requests[1].results[-1]
    await code.ask.get_by_role("textbox").fill("Nor that way")
    await code.composer.press("Control+Enter")
    await code.shows("Kept.")
    assert "Nor that way" in rig.model.requests[2].results[-1]
    assert rig.snapshot() == {"precious.txt": "mine"}


async def test_a_second_control_enter_does_not_overtake_a_refusal_that_is_on_its_way(code, rig):
    rig.seed({"precious.txt": "mine"})
    steps(rig, shell("rm precious.txt"), "Kept.")
    await code.send("Tidy")
    await code.asked("rm precious.txt")
    (daemon := psutil.Process(rig.pid)).suspend()
    try:
        await code.send("No! I need @precious.txt as it is", "Control+Enter")
        await expect(code.composer).to_be_empty()
        await code.asked("rm precious.txt")
        await code.keys("Control+Enter")
        await code.notified("still on its way")
    finally:
        daemon.resume()

    await code.shows("Kept.")
    assert rig.snapshot() == {"precious.txt": "mine"}


async def test_words_and_a_half_edited_rule_in_a_childs_chat_outlast_a_reload(code, rig):
    script(rig, {"Split": [delegate("Survey it"), "Done."], "Survey": [shell("touch a"), shell("touch b"), "Seen."]})
    rule = code.ask.get_by_role("textbox", name="Rule")
    await code.send("Split the work")
    await code.asked("touch a")
    await code.chat.locator(".children button").first.click()
    await expect(code.composer).to_have_count(0)
    await code.ask.get_by_role("textbox").fill("Too slow")
    await answer_elsewhere(rig, "once")
    await code.asked("touch b")
    await code.press("Edit Rule…")
    await rule.fill("shell:touch b*")
    await code.ask.get_by_role("combobox").select_option(label="in this session")
    await code.reload()
    await code.chat.get_by_title("Back to the parent session").click(timeout=STARTUP)

    await expect(code.composer).to_have_value("Too slow")
    await expect(rule).to_have_value("shell:touch b*")
    await expect(code.ask).not_to_contain_text("Always Allow")
    await code.asked("touch b")
    await code.ask.get_by_role("combobox").press("Control+Enter")
    await code.shows("Done.")
    await code.run("agentls: Forget Always-Allowed Rules")
    await expect(code.quick_input).to_contain_text("touch b*")
    await code.keys("Escape")


async def test_an_ask_that_replaces_another_takes_no_click_or_key_that_was_on_its_way(code, rig):
    steps(rig, shell("touch first"), shell("touch second"), shell("touch third"), "Done.")
    await code.send("Go")
    await code.asked("touch first")
    await code.chat.locator("body").evaluate(CLICK_AT_ONCE, ["touch second", "Allow"])
    await answer_elsewhere(rig, "once")
    await code.asked("touch second")
    await code.shows("too soon")

    await code.composer.focus()
    await code.page.keyboard.down("Control")
    await code.page.keyboard.down("Enter")
    await code.asked("touch third")
    await code.page.keyboard.down("Enter")  # the held key repeats
    await code.page.keyboard.up("Enter")
    await code.page.keyboard.up("Control")
    await code.press("Reject")
    await code.idle()
    assert rig.snapshot() == {"first": "", "second": ""}


async def test_a_key_held_in_a_diff_allows_one_edit_and_the_focus_goes_to_the_composer(code, rig):
    rig.seed({"a.txt": "one\n", "b.txt": "two\n"})
    steps(rig, edit("a.txt", "one", "1"), edit("b.txt", "two", "2"), "Done.")
    await code.edit("a.txt")
    await code.send("Go")
    await code.asked_in_diff("1\n")
    await code.keys("Control+f")
    await code.type("some words")
    await code.keys("Control+Backspace", "Control+Enter", "Escape")  # these are the search field's

    await code.asked_in_diff("1\n")
    await code.page.keyboard.down("Control")
    await code.page.keyboard.down("Enter")
    await code.asked("b.txt")
    await expect(code.composer).to_be_focused()
    await code.page.keyboard.down("Enter")
    await code.page.keyboard.up("Enter")
    await code.page.keyboard.up("Control")
    await code.editor_action("Reject")
    await code.idle()
    await expect(code.composer).to_be_focused()
    assert rig.snapshot() == {"a.txt": "1\n", "b.txt": "two\n"}
    await expect(code.unsaved).to_have_count(0)


async def test_a_key_held_in_a_diff_does_not_edit_the_file_behind_it(code, rig):
    rig.seed({"a.txt": "one two\n"})
    steps(rig, edit("a.txt", "one", "1"))
    await code.edit("a.txt")
    await code.keys("End")
    await code.send("Go")
    await code.holds("1 two\n")
    await code.hide_chat()
    await code.asked_in_diff("1 two\n")

    await code.page.keyboard.down("Control")
    in_the_file = code.editor.locator(".monaco-editor.focused:not(.modified-in-monaco-diff-editor)")
    with anyio.fail_after(PATIENCE):
        while not await in_the_file.count():
            await code.page.keyboard.down("Backspace")
    await code.page.keyboard.down("Backspace")
    await code.page.keyboard.up("Backspace")
    await code.page.keyboard.up("Control")
    await code.type("!")
    await code.holds("one two!\n")


async def test_the_allow_command_first_shows_an_ask_that_is_out_of_sight(code, rig):
    steps(rig, [gate := Gate(), shell("touch " + "x" * 150)], "Done.")
    await code.send("Go")
    await gate.reached()
    await code.hide_chat()
    gate.open()
    await code.notified("touch")

    await code.run("agentls: Allow")
    await code.asked("touch")
    assert rig.snapshot() == {}
    await code.run("agentls: Allow")
    await code.shows("Done.")


async def test_an_ask_that_came_before_the_chat_was_hidden_gets_its_notification_then(code, rig):
    steps(rig, shell("touch a"))
    await code.send("Go")
    await code.asked("touch a")
    await expect(code.notifications).to_have_count(0)

    await code.hide_chat()

    await code.notified("touch a")


async def test_a_plan_that_replaces_another_takes_no_click_that_was_on_its_way(code, rig):
    steps(rig, PLAN, "Built.")
    await code.send("/plan Raise it")
    await expect(code.chat.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    (session,) = (await rig.client.call("session.list"))["items"]
    await code.chat.locator("body").evaluate(CLICK_AT_ONCE, ["Drop the tables", "Approve"])
    await rig.client.call("plan.edit", sessionId=session["id"], text="# Plan: Drop the tables\n\nAll of them.")

    await code.shows("too soon")
    assert len(rig.model.requests) == 1
    await code.press("Approve")
    await code.shows("Built.")


async def test_words_in_the_asks_field_go_with_any_answer_and_outlast_the_ask(code, rig):
    rig.seed({"a.txt": "old\n"})
    steps(rig, edit("a.txt", "old", "bad"), shell("touch a"), shell("touch b"), shell("touch c"))
    field = code.ask.get_by_role("textbox")
    await code.send("Go")
    await field.fill("Leave the text alone")
    await code.editor_action("Reject")

    await code.asked("touch a")
    assert "Leave the text alone" in rig.model.requests[1].results[-1]
    await field.fill("And then stop")
    await code.press("Allow")
    await code.asked("touch b")
    assert "And then stop" in str(rig.model.requests[2].body)

    await field.fill("Too slow")
    await answer_elsewhere(rig, "once")
    await expect(code.composer).to_have_value("Too slow")
    await code.asked("touch c")
    await field.fill("Never mind")
    await code.keys("Escape")
    await code.shows("Stopped.")
    await expect(code.composer).to_have_value("Never mind\nToo slow")
    await expect(code.composer).to_be_focused()


async def test_the_composer_answers_the_question_that_its_words_were_typed_for(code, rig):
    steps(rig, *(Call("question", {"question": text}) for text in ("Its name?", "Keep it?", "Delete it?")), "Done.")
    await code.send("Go")
    await code.asked("Its name?")
    await code.send("shop")
    await code.asked("Keep it?")
    await code.composer.fill("yes")
    await answer_elsewhere(rig, "no")
    await code.asked("Delete it?")

    await code.composer.press("Enter")
    await code.shows("You began this for an earlier request")
    await code.send("never")
    await code.shows("Done.")
    assert rig.model.requests[-1].results == [f"The user answered: {text}" for text in ("shop", "no", "never")]


async def test_a_long_question_leaves_its_options_and_the_todos_in_view(code, rig):
    question = {"question": "A paragraph.\n\n" * 60 + "Which?", "options": ["SQLite", "Postgres"]}
    steps(rig, Call("todo", {"todos": [{"text": "Choose", "status": "in-progress"}]}), Call("question", question))
    await code.send("Go")

    await expect(code.ask.get_by_role("button", name="Postgres")).to_be_in_viewport(ratio=1)
    await expect(code.chat.get_by_role("button", name="Todos 0/1")).to_be_in_viewport(ratio=1)
    await expect(code.composer).to_be_in_viewport(ratio=1)
    await code.snap("long-question")

import os
import signal

from playwright.async_api import expect

from agentls.testing.model import Gate
from tests.extensions.servers import add_server
from tests.helpers.calls import edit
from tests.helpers.turns import steps


async def test_a_reload_mid_stream_loses_neither_the_answer_nor_a_notice_nor_the_draft(code, rig):
    add_server(rig, "broken", command=["no-such-server"])
    rig.seed({"a.txt": "old\n"})
    steps(
        rig, ["Before, ", first := Gate(), "during, ", second := Gate(), "after.", edit("a.txt", "old", "new")], "Done."
    )
    await code.send("Go")
    await code.shows("Before,")
    await code.composer.fill("Half a thought")
    await code.reload()
    first.open()
    await code.ready()

    await expect(code.conversation.locator(".markdown")).to_have_text("Before, during,")
    await expect(code.conversation.locator(".remark", has_text="no-such-server")).to_have_count(1)
    await expect(code.composer).to_have_value("Half a thought")
    second.open()
    await expect(code.conversation.locator(".markdown")).to_have_text("Before, during, after.")
    await code.press("Allow")
    await code.shows("Done.")
    assert rig.snapshot() == {"a.txt": "new\n"}


async def test_after_a_daemon_kill_the_chat_says_what_failed_and_resumes_on_the_unsaved_text(code, rig):
    rig.seed({"a.txt": "old\n"})
    rig.configure('mode = "edits"')
    steps(rig, "Earlier answer.", ["Half an ans", Gate()], edit("a.txt", "mine", "ours"), "Whole.")
    await code.edit("a.txt")
    await code.type("mine\n")
    await code.send("One")
    await code.shows("Earlier answer.")
    await code.send("Two")
    await code.shows("Half an ans")

    # The extension starts the next daemon itself.
    os.kill((await rig.client.call("daemon.status"))["pid"], signal.SIGKILL)

    await expect(code.chat.get_by_role("alert")).to_contain_text("daemon")
    await code.snap("killed")
    await expect(code.notifications).to_have_count(0)
    await code.press("Resume")
    await code.shows("Whole.")
    await code.shows("Earlier answer.")
    await code.holds("ours\nold\n")
    await expect(code.unsaved).to_have_count(1)

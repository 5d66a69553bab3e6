"""What goes wrong reads well, and has the button that mends it."""

import re

from playwright.async_api import expect

from agentls.testing.model import Call, Failure, Reply
from tests.helpers.calls import delegate
from tests.helpers.sockets import saying, serving
from tests.helpers.turns import script


async def test_a_bad_address_offers_the_settings_and_vs_codes_proxy_is_used(code, rig):
    rig.configure('[providers.scripted]\nbase_url = "http://llm.test/v1"')
    async with serving(saying(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")) as (proxy, heads):
        # VS Code notices a change of this setting only if it makes it itself.
        await code.run("Preferences: Open User Settings (JSON)")
        await expect(code.page.locator(".monaco-editor.focused")).to_contain_text("files.autoSave")
        await code.keys("Control+Home", "ArrowRight", "Enter", "Enter", "ArrowUp")
        await code.type(f'"http.proxy": "{proxy}",')
        async with code.reconnecting():
            await code.keys("Control+s")
        try:
            await code.send("Hello")
            await expect(code.chat.get_by_role("alert").locator("code").first).to_be_visible()
        finally:
            await code.editor.get_by_text("http.proxy").click()
            async with code.reconnecting():
                await code.keys("Control+Shift+k", "Control+s")
    await code.close_modal_editor()
    assert heads[0].startswith("POST http://llm.test/v1/")
    await expect(code.conversation).not_to_contain_text("`")
    await code.snap("bad-address")
    await code.press("Open Settings")
    await expect(code.tabs).to_contain_text(["config.toml"])


async def test_a_failed_childs_words_are_drawn_as_markdown(code, rig):
    survey = [Reply("Found **one** so far.", Call("glob", {"pattern": "*"})), Failure(400, "No good")]
    script(rig, {"Split": [delegate("Survey it"), "It failed."], "Survey": survey})
    await code.send("Split the work")

    await code.shows("It failed.")
    await expect(code.chat.locator(".tool .markdown")).to_contain_text("No good")
    await expect(code.chat.locator(".tool")).not_to_contain_text(re.compile("[*`#]"))
    await code.snap("child-failed")

"""One VS Code window, driven as a user would."""

import base64
import os
import re
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
from playwright.async_api import TimeoutError as BrowserTimeout
from playwright.async_api import expect

from tests.editors.vscode.server import DISCARD_KEY, HIDE_KEY, RESET_KEY, THEMES

PATIENCE = 30
STARTUP = 120_000
# In a diff, the last are those of the new side.
_HOLDS = r"""text => {
    const all = document.querySelectorAll(".editor-group-container.active .view-lines:not(.line-delete)");
    const lines = [...[...all].at(-1)?.children ?? []].sort((a, b) => a.offsetTop - b.offsetTop);
    return text === lines.map(line => line.textContent.replaceAll("\u00a0", " ")).join("\n");
}"""
_COPY = """async ([data, text]) => {
    const bytes = Uint8Array.from(atob(data), character => character.charCodeAt(0));
    const image = { "image/png": new Blob([bytes], { type: "image/png" }) };
    await navigator.clipboard.write([new ClipboardItem(text ? { ...image, "text/plain": text } : image)]);
}"""
_NOTE_RECONNECTION = """body => {
    let lost = false;
    window.reconnected = new Promise(resolve => new MutationObserver((_, observer) => {
        if (body.textContent.includes("Reconnecting")) lost = true;
        else if (lost) resolve(observer.disconnect());
    }).observe(body, { childList: true, subtree: true }));
}"""

expect.set_options(timeout=PATIENCE * 1000)


class Window:
    def __init__(self, server, page, place):
        self.server = server
        self.place = place
        self.page = page
        self.errors = []
        """Uncaught exceptions in the chat."""
        self.needs_recovery = False
        self.chat = page.frame_locator("iframe.webview.ready[src*=agentls]").frame_locator("#active-frame")
        self.composer = self.chat.get_by_role("textbox", name="Prompt")
        self.chips = self.chat.locator(".composer .chip")
        self.conversation = self.chat.locator(".content")
        self.ask = self.chat.locator(".ask")
        self.editor = page.locator(".editor-group-container.active .editor-instance")
        self.tabs = page.locator(".tabs-container .tab")
        self.unsaved = page.locator(".tabs-container .tab.dirty")
        self.notifications = page.locator(".notification-toast")
        self.dialog = page.locator(".monaco-dialog-box")
        self.quick_input = page.locator(".quick-input-widget")
        self.status = page.locator(".statusbar-item[id^='agentls'][id$='status']")
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: "webview.js" in (error.stack or "") and self.errors.append(error.stack))

    @classmethod
    async def open(cls, server, place):
        """Opens a folder or a workspace file, with the chat showing."""
        self = cls(server, await server.browser.new_page(), place)
        await self.page.goto(f"{server.url}?{'folder' if place.is_dir() else 'workspace'}={place}", timeout=STARTUP)
        await self.status.click(timeout=STARTUP)
        return self

    async def trust(self):
        await self.press("Manage Workspace Trust")
        editor = self.page.locator(".workspace-trust-editor")
        await editor.get_by_role("button", name=re.compile(r"^Trust(,|$)")).click()
        await expect(self.composer).to_be_attached(timeout=STARTUP)
        await self.close_modal_editor()
        await expect(editor).to_be_hidden()

    async def close_modal_editor(self):
        await self.page.locator(".monaco-modal-editor-block .codicon-close, .tab .codicon-close").first.click()

    async def reset(self):
        """To a new chat, with nothing else open."""
        await self.close_editors()
        await self.page.locator(".part.statusbar").focus()  # so that the focus in the composer tells when it is done
        await self.keys(RESET_KEY)
        await expect(self.composer).to_be_focused()
        await expect(self.conversation).to_have_count(0)
        await self.composer.clear()
        for _ in range(await self.chips.get_by_role("button").count()):
            await self.chips.get_by_role("button").first.click()

    async def recover(self):
        """From whatever a failed test has left: held keys, settings, dialogs, scripts in the page."""
        for key in ("Control", "Shift", "Alt", "Enter", "Backspace"):
            await self.page.keyboard.up(key)
        await self.page.mouse.up()
        self.server.configure()
        await self.page.reload(timeout=STARTUP)
        await self.status.click(timeout=STARTUP)
        await self.ready()
        self.errors.clear()

    async def snap(self, state):
        """Saves a screenshot in each theme, if AGENTLS_TEST_SCREENSHOTS names a folder."""
        if folder := os.environ.get("AGENTLS_TEST_SCREENSHOTS"):
            for name, theme in THEMES.items():
                self.server.configure(self.server.changes | {"workbench.colorTheme": theme})
                await expect(self.chat.locator("body")).to_have_attribute("data-vscode-theme-id", theme)
                await self.page.screenshot(path=Path(folder, f"{state}.{name}.png"))

    async def reload(self):
        """Returns once the old page is gone, and before the new one is `ready`."""
        async with self.page.expect_event("domcontentloaded", timeout=STARTUP):
            await self.run("Developer: Reload Window")

    @asynccontextmanager
    async def reconnecting(self):
        """Waits for the new connection that the block brings about."""
        await self.chat.locator("body").evaluate(_NOTE_RECONNECTION)
        yield
        with anyio.fail_after(PATIENCE):
            await self.chat.locator("body").evaluate("() => reconnected")

    async def ready(self):
        await expect(self.composer).to_be_visible(timeout=STARTUP)

    async def widen_chat(self, width):
        box = await self.page.locator(".part.sidebar").bounding_box()
        await self.page.mouse.move(box["x"] + box["width"], 400)
        await self.page.mouse.down()
        await self.page.mouse.move(box["x"] + width, 400)
        await self.page.mouse.up()

    async def hide_chat(self):
        """Returns once the extension knows of it, which is later than the page shows it."""
        counter = self.page.locator(".statusbar-item[id='tests.memo.counter']")
        before = int("".join(await counter.all_inner_texts()) or 0)
        await self.keys(HIDE_KEY)
        await expect(counter).to_have_text(str(before + 1))
        await expect(self.page.locator(".part.sidebar")).to_be_hidden()

    async def send(self, text, key="Enter"):
        await self.composer.fill(text)
        await self.composer.press(key)

    async def paste(self, png, text=""):
        """Into the composer, through the browser's clipboard, which names the image `image.png`."""
        await self.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        await self.page.evaluate(_COPY, [base64.b64encode(png).decode(), text])
        await self.composer.press("Control+v")
        await expect(self.chips.filter(has_text="image.png")).to_be_visible()

    async def press(self, name):
        """A button in the chat."""
        await self.chat.get_by_role("button", name=name, exact=True).last.click()

    async def shows(self, text):
        await expect(self.chat.locator("body")).to_contain_text(text)

    async def asked(self, text):
        """Waits until an ask with this text has been on screen for long enough to be answered."""
        await expect(self.ask.filter(has_text=text)).to_be_visible()
        await expect(self.ask.locator("[aria-disabled=true]")).to_have_count(0)

    async def asked_in_diff(self, text):
        """The same for a proposed text in the diff editor, which then has the cursor."""
        await self.holds(text)
        await self.editor.locator(".view-lines").last.click()
        await expect(self.page.locator(".editor-actions").get_by_role("button", name="Allow")).to_be_enabled()

    async def notified(self, text):
        await expect(self.notifications.filter(has_text=text)).to_be_visible()

    @asynccontextmanager
    async def listing_notifications(self):
        """In VS Code's list, for a block that brings many: it drops the fourth toast within 800 ms."""
        toasts, center = self.notifications, self.page.locator(".notifications-center")
        await self.page.locator("[id='status.notifications']").click()
        await expect(center).to_be_visible()
        self.notifications = center.locator(".notification-list-item")
        try:
            yield
        finally:
            self.notifications = toasts
            await center.locator(".codicon-notifications-hide").click()
            await expect(center).to_be_hidden()

    async def idle(self):
        await expect(self.chat.get_by_role("button", name="Send (Enter)")).to_be_visible()

    async def run(self, command):
        """Through the command palette."""
        await self._quick_open(f">{command}", command)

    async def _quick_open(self, typed, label):
        # VS Code focuses a webview after a delay, and that closes a palette which has opened meanwhile.
        for attempts_left in (2, 1, 0):
            await self.keys("F1")
            try:
                await self.quick_input.locator("input[type=text]").fill(typed, timeout=10_000)
                return await self.pick(label, timeout=10_000)
            except BrowserTimeout:
                if not attempts_left:
                    raise
        return None

    async def pick(self, label, **options):
        await self.quick_input.locator(".monaco-list-row .label-name", has_text=label).first.click(**options)

    async def enter(self, text, about):
        """Answers the input box that mentions `about`."""
        await expect(self.quick_input).to_contain_text(about)
        await self.quick_input.locator(".quick-input-box input").fill(text)
        await self.page.keyboard.press("Enter")

    async def edit(self, name):
        """Opens a file, with the cursor at its start."""
        await self._quick_open(str(self.place / name), name)  # a bare name is looked up in a cache
        await expect(self.tabs.and_(self.page.locator(".active"))).to_contain_text(name)
        await expect(self.editor.locator(".monaco-editor.focused")).to_be_visible()
        await self.keys("Control+Home")

    async def keys(self, *keys):
        for key in keys:
            await self.page.keyboard.press(key)

    async def holds(self, text):
        """Waits until the active editor shows exactly this text."""
        await self.page.wait_for_function(_HOLDS, arg=text)

    async def cursor_is_on(self, line):
        await expect(self.page.locator("[id='status.editor.selection']")).to_contain_text(f"Ln {line},")

    async def type(self, text):
        await self.page.keyboard.insert_text(text)

    async def editor_action(self, name):
        """A button beside the tabs."""
        await self.page.locator(".editor-actions").get_by_role("button", name=re.compile(f"^{name}")).click()

    async def confirm(self, button):
        await self.dialog.get_by_role("button", name=button, exact=True).click()

    def card(self, label):
        """A tool call in the chat."""
        return self.chat.locator(".tool", has=self.chat.locator(".head", has_text=label))

    def lenses(self, title):
        return self.editor.locator(".codelens-decoration a", has_text=title)

    async def close_editors(self):
        if await self.dialog.count():
            await self.keys("Escape")
        with anyio.fail_after(2 * PATIENCE):
            while count := await self.tabs.count():
                await self.keys(DISCARD_KEY)
                await expect(self.tabs).not_to_have_count(count)

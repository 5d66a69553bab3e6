"""One VS Code window, driven as a user would."""

import re

import anyio
from playwright.async_api import expect

PATIENCE = 30
STARTUP = 120_000

expect.set_options(timeout=PATIENCE * 1000)


async def eventually(check):
    """For what gives no signal, such as a file on disk. Returns what `check` found."""
    with anyio.fail_after(PATIENCE):
        while not (found := check()):
            await anyio.sleep(0.02)
    return found


class Window:
    def __init__(self, page):
        self.page = page
        self.errors = []
        """Uncaught exceptions in the chat."""
        self.chat = page.frame_locator("iframe.webview.ready[src*=agentls]").frame_locator("#active-frame")
        self.composer = self.chat.get_by_role("textbox", name="Prompt")
        self.conversation = self.chat.locator(".content")
        self.ask = self.chat.locator(".ask")
        self.editor = page.locator(".editor-group-container.active .editor-instance")
        self.tabs = page.locator(".tabs-container .tab")
        self.notifications = page.locator(".notification-toast")
        self.dialog = page.locator(".monaco-dialog-box")
        self.quick_input = page.locator(".quick-input-widget")
        self.status = page.locator(".statusbar-item[id^='agentls']")
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: "webview.js" in (error.stack or "") and self.errors.append(error.stack))

    @classmethod
    async def open(cls, server, query):
        """Opens `folder=PATH` or `workspace=FILE`, with the chat showing."""
        self = cls(await server.browser.new_page())
        await self.page.goto(f"{server.url}?{query}", timeout=STARTUP)
        await self.status.click(timeout=STARTUP)
        return self

    async def trust(self):
        await self.press("Manage Workspace Trust")
        await (
            self.page.locator(".workspace-trust-editor").get_by_role("button", name=re.compile(r"^Trust(,|$)")).click()
        )
        await expect(self.composer).to_be_attached(timeout=STARTUP)
        await self.page.keyboard.press("Escape")
        await self.close_editors()

    async def reload(self):
        await self.page.reload(timeout=STARTUP)
        await expect(self.composer).to_be_visible(timeout=STARTUP)

    async def widen_chat(self, width):
        box = await self.page.locator(".part.sidebar").bounding_box()
        await self.page.mouse.move(box["x"] + box["width"], 400)
        await self.page.mouse.down()
        await self.page.mouse.move(box["x"] + width, 400)
        await self.page.mouse.up()

    async def send(self, text, key="Enter"):
        await self.composer.fill(text)
        await self.composer.press(key)

    async def press(self, name):
        """A button in the chat."""
        await self.chat.get_by_role("button", name=name, exact=True).last.click()

    async def shows(self, text):
        await expect(self.chat.locator("body")).to_contain_text(text)

    async def idle(self):
        await expect(self.chat.get_by_role("button", name="Send (Enter)")).to_be_visible()

    async def run(self, command):
        """Through the command palette."""
        await self.page.keyboard.press("F1")
        await self.pick(command, typed=f">{command}")

    async def pick(self, label, typed=None):
        if typed:
            await self.quick_input.locator("input[type=text]").fill(typed)
        await self.quick_input.locator(".monaco-list-row", has_text=label).first.click()

    async def enter(self, text, about):
        """Answers the input box that mentions `about`."""
        await expect(self.quick_input).to_contain_text(about)
        await self.quick_input.locator(".quick-input-box input").fill(text)
        await self.page.keyboard.press("Enter")

    async def edit(self, name):
        """Opens a file, with the cursor at its start."""
        await self.run("Go to File...")
        await self.pick(name, typed=name)
        await expect(self.tabs.and_(self.page.locator(".active"))).to_contain_text(name)
        await expect(self.editor.locator(".monaco-editor.focused")).to_be_visible()
        await self.keys("Control+Home")

    async def keys(self, *keys):
        for key in keys:
            await self.page.keyboard.press(key)

    async def holds(self, text):
        """Waits until the active editor shows exactly this text."""
        script = """([lines, text]) => text === [...lines.children]
            .sort((a, b) => a.offsetTop - b.offsetTop).map(line => line.textContent.replaceAll("\\u00a0", " ")).join("\\n")"""
        lines = await self.editor.locator(".view-lines").last.element_handle()
        await self.page.wait_for_function(script, arg=[lines, text])

    def lenses(self, title):
        return self.editor.locator(".codelens-decoration a", has_text=title)

    async def close_editors(self):
        while count := await self.tabs.count():
            await self.run("View: Revert and Close Editor")
            await expect(self.tabs).to_have_count(count - 1)

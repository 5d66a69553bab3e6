"""Packages the extension, installs it in the real VS Code (code-server), and starts a browser for it."""

import json
import os
import re
import shutil
import subprocess
import zipfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import psutil
from playwright.async_api import async_playwright

from tests.helpers.checks import require

EXTENSION = Path(__file__).parents[3] / "editor_clients" / "vscode"

THEMES = {"light": "Light 2026", "contrast": "Default High Contrast", "dark": "Dark 2026"}
SETTINGS = {
    "files.autoSave": "off",
    "workbench.startupEditor": "none",
    "workbench.tips.enabled": False,
    "workbench.reduceMotion": "on",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.colorTheme": THEMES["dark"],
    "editor.minimap.enabled": False,
    "editor.cursorBlinking": "solid",
    "editor.autoClosingBrackets": "never",
    "remote.autoForwardPorts": False,
    "editor.quickSuggestions": {"other": "off"},
    "security.workspace.trust.startupPrompt": "never",
    "chat.disableAIFeatures": True,
    "git.enabled": False,
    # Nothing may reach the network.
    "telemetry.telemetryLevel": "off",
    "update.mode": "none",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "workbench.enableExperiments": False,
    "workbench.settings.enableNaturalLanguageSearch": False,
    "json.schemaDownload.enable": False,
    "typescript.disableAutomaticTypeAcquisition": True,
    "npm.fetchOnlinePackageInfo": False,
}
RESET_KEY, DISCARD_KEY, HIDE_KEY = "Control+Alt+F9", "Control+Alt+F10", "Control+Alt+F11"
_KEYS = {
    RESET_KEY: ["workbench.action.closeQuickOpen", "notifications.clearAll", "agentls.newChat"],
    DISCARD_KEY: ["workbench.action.revertAndCloseActiveEditor"],
    HIDE_KEY: ["workbench.action.closeSidebar", "memo.count"],
}
_SERVER_FLAGS = (
    "--auth none --bind-addr 127.0.0.1:0 --disable-telemetry --disable-update-check --disable-proxy"
    " --disable-getting-started-override"
)
_DISPLAY = {"viewport": {"width": 1280, "height": 800}, "reduced_motion": "reduce"}
_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class CodeServer:
    def __init__(self, folder):
        self.folder = folder
        self.url = self.browser = None

    def configure(self, changes=None):
        """VS Code's user settings. Open windows take them up within a moment."""
        self.changes = changes or {}
        for scope in ("User", "Machine"):
            path = self.folder / "data" / scope / "settings.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".new").write_text(json.dumps(SETTINGS | self.changes))
            path.with_suffix(".new").replace(path)

    async def backed_up(self, text):
        """VS Code stores unsaved text a second after the last change. A reload before that loses it."""
        with anyio.fail_after(30):
            while True:
                with suppress(FileNotFoundError):
                    if any(path.read_text().endswith(text) for path in self.folder.glob("data/User/Backups/*/*/*")):
                        return
                await anyio.sleep(0.05)

    @classmethod
    @asynccontextmanager
    async def start(cls, folder, env, **display):
        """The extension runs in `env`. `display` has options for the browser's pages."""
        prefix = Path(require("code-server", os.environ.get("AGENTLS_TEST_CODE_SERVER")))
        chromium = require("Chromium", shutil.which("chromium"))
        require("The extension's node_modules", (EXTENSION / "node_modules").is_dir())
        self = cls(folder)
        self.configure()
        keys = [
            {"key": key.replace("Control", "ctrl"), "command": "runCommands", "args": {"commands": commands}}
            for key, commands in _KEYS.items()
        ]
        (folder / "data/User/keybindings.json").write_text(json.dumps(keys))
        command = [prefix / "bin/node", prefix / "share/code-server/out/node/entry.js"]
        command += ["--user-data-dir", folder / "data", "--extensions-dir", folder / "extensions"]
        # Without VSCODE_CLI, a login shell's PATH would replace ours.
        env = env | {"EXTENSIONS_GALLERY": "{}", "VSCODE_CLI": "1"}
        installs = ["--install-extension", await _package(folder), "--install-extension", _package_memo(folder)]
        await anyio.run_process([*command, *installs], env=env)
        log = folder / "server.log"
        with log.open("w") as output:
            server = subprocess.Popen([*command, *_SERVER_FLAGS.split()], env=env, stdout=output, stderr=output)
        try:
            async with async_playwright() as playwright:
                browser = await playwright.chromium.launch(executable_path=chromium, args=_BROWSER_FLAGS)
                self.browser = await browser.new_context(**_DISPLAY | display)
                with anyio.fail_after(60):
                    while not (listening := re.search(r"listening on (http://\S+)", log.read_text())):
                        assert server.poll() is None, log.read_text()
                        await anyio.sleep(0.05)
                self.url = listening[1]
                yield self
        finally:
            _end(server)


async def _package(folder):
    """Builds in a copy, so that test runs side by side do not share `dist`."""
    copy = folder / "source/editor_clients/vscode"
    shutil.copytree(EXTENSION, copy, ignore=shutil.ignore_patterns("node_modules", "dist", "*.vsix"))
    shutil.copy(EXTENSION.parents[1] / "LICENSE", copy.parents[1])
    (copy / "node_modules").symlink_to(EXTENSION / "node_modules")
    done = await anyio.run_process(["npm", "run", "package"], cwd=copy, check=False, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout.decode()
    return copy / "agentls.vsix"


def _package_memo(folder):
    with zipfile.ZipFile(package := folder / "memo.vsix", "w") as archive:
        for path in Path(__file__).with_name("memo").iterdir():
            archive.write(path, f"extension/{path.name}")
    return package


def _end(server):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(server.pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    server.wait()

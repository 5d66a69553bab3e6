import json
import sys

from playwright.async_api import expect

from agentls.testing.model import Call
from tests.editors.vscode.window import Window
from tests.helpers.turns import steps
from tests.login.helpers import holders

OLD_DAEMON = """
import json, sys
while header := sys.stdin.buffer.readline():
    sys.stdin.buffer.readline()
    request = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    if "id" in request:
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"capabilities": {}, "version": "0.0.1"}})
        print(f"Content-Length: {len(body)}\\r\\n\\r\\n{body}", end="", flush=True)
"""


async def test_a_missing_broken_or_old_daemon_gets_one_clear_message(code, server, tmp_path):
    programs = {
        "missing": (None, "uv tool install"),
        "broken": ("exit('No module named agentls')", "No module named agentls"),
        "old": (OLD_DAEMON, "The daemon is 0.0.1"),
    }
    for name, (source, message) in programs.items():
        if source:
            (tmp_path / name).write_text(f"#!{sys.executable}\n{source}")
            (tmp_path / name).chmod(0o700)
        server.configure({"agentls.path": str(tmp_path / name)})
        await code.shows(message)
        await code.snap(f"daemon-{name}")
        await expect(code.notifications).to_have_count(0)
    server.configure()
    await expect(code.composer).to_be_visible()


async def test_a_key_is_tried_stored_for_every_client_and_removed(code, rig):
    rig.configure('providers.scripted.api_key_env = "SCRIPTED_KEY"')
    await code.send("Hello")
    await expect(code.chat.get_by_role("alert")).to_contain_text("SCRIPTED_KEY")
    await code.press("Set API Key")
    await expect(code.quick_input.locator(".monaco-list-row.focused")).to_contain_text("scripted")
    await code.keys("Enter")
    rig.model.fail(401, "That key was revoked.")
    await code.enter("sk-mistyped", about="Paste the key")
    steps(rig, "Hi.", "Welcome.")
    await code.enter("sk-from-vs-code", about="That key was revoked.")
    await code.notified("secrets.json")
    await code.press("Resume")

    await code.shows("Welcome.")
    assert rig.model.requests[-1].headers["authorization"] == "Bearer sk-from-vs-code"
    assert holders(rig, "sk-from-vs-code") == ["secrets.json"]
    await code.run("agentls: Remove API Key")
    await code.pick("scripted")
    await code.notified("Signed out of scripted")


async def test_no_model_and_a_mistake_in_the_settings_lead_to_the_settings_file(code, rig):
    (rig.home / "config.toml").write_text("")
    await code.run("agentls: New Chat")
    await code.shows("Connect a model")
    await code.snap("no-model")
    await code.press("Open Settings")
    await expect(code.editor.locator(".monaco-editor.focused")).to_be_visible()
    await code.type("mode = 3")
    await code.keys("Control+s")
    await expect(code.chat.get_by_role("alert")).to_contain_text("config.toml")
    await code.snap("bad-settings")


async def test_a_folders_own_settings_are_shown_before_they_are_trusted(code, rig):
    rig.seed({".agentls/config.toml": 'permissions.allow = ["shell:make*", "shell:a\\u202eb"]'})
    await code.run("agentls: New Chat")
    await code.shows("agentls settings of its own")
    await code.snap("untrusted-settings")
    await code.press("Review Settings")
    await expect(code.dialog).to_contain_text("shell:make*")
    await expect(code.dialog).not_to_contain_text("\u202e")
    await code.confirm("Trust")
    await expect(code.chat.get_by_role("button", name="Review Settings")).to_have_count(0)
    assert (await rig.client.call("trust.get", workspace=str(rig.workspace)))["trusted"]


async def test_in_a_multi_root_workspace_a_chat_works_in_the_chosen_folder(code, rig, server):
    folders = json.dumps({"folders": [{"path": "web"}, {"path": "api"}]})
    rig.seed({"web/page.txt": "the page", "api/name.txt": "the api", "both.code-workspace": folders})
    steps(rig, Call("read", {"path": "name.txt"}), "Read.")
    other = await Window.open(server, rig.workspace / "both.code-workspace")
    try:
        await other.press("Folder: web")
        await other.pick("api")
        await expect(other.chat.get_by_role("button", name="Folder: api")).to_be_visible()
        await other.composer.press_sequentially("See @page")
        await other.chat.get_by_role("option", name="page.txt").click()
        await other.keys("Enter")
        await other.shows("Read.")
    finally:
        await other.page.close()
    assert "the page" in rig.model.requests[0].text and "the api" in rig.model.requests[1].results[0]

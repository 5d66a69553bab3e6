"""How each kind of tool shows in the chat."""

import os
import re

from playwright.async_api import expect

from agentls.testing.model import Call, Gate, Reply
from agentls_protocol.messages import Tokens
from tests.extensions.servers import add_server, everything_server
from tests.helpers.calls import delegate, shell
from tests.helpers.turns import script, steps


async def test_a_command_shows_live_output_beside_the_todos_and_the_cost(code, rig):
    rig.configure("[providers.scripted.models.test]\ncontext = 100000\nprice = { input = 10, output = 0 }")
    rig.configure('mode = "all"')
    os.mkfifo(go := rig.workspace / "go")
    todos = [{"text": "Read", "status": "done"}, {"text": "Run the tests", "status": "in-progress"}, {"text": "Tidy"}]
    command = r"printf '\033[32m10%%\r90%%\033[0m\n'; cat go; seq 100000; exit 3"
    rig.model.reply(Call("todo", {"todos": todos}), shell(command), usage=Tokens(input=25_000))
    rig.model.reply("Failed.", usage=Tokens(input=25_000))
    await code.send("Go")

    await expect(code.card("Run").locator(".output")).to_have_text("90%")
    await code.chat.get_by_role("button", name="Todos 1/3").click()
    await expect(code.chat.locator(".todos .in-progress")).to_have_text("Run the tests")
    await code.snap("running")
    go.write_text("")
    await code.shows("Failed.")
    await expect(code.card("Run")).to_contain_text("exit 3")
    await expect(code.chat.get_by_title("Context and cost")).to_have_text("25K / 100K · $0.50")
    await code.snap("command-failed")
    await code.press("Open the whole output")
    await expect(code.tabs).to_contain_text("output.txt")
    await expect(code.editor).to_contain_text("90%")


async def test_a_long_write_names_its_file_while_it_streams_and_ends_as_a_coloured_diff(code, rig):
    rig.configure('mode = "all"')
    steps(rig, Call("write", {"path": "src/a.py", "content": "pass\n" * 4000}, pause=(gate := Gate())), "- [x] Written")
    await code.send("Go")

    await expect(code.card("Write")).to_contain_text(re.compile(r"src/a\.py[\d.]+K characters"))
    await code.snap("writing")
    gate.open()
    await expect(code.card("Write").locator(".line.added .hljs-keyword")).to_have_count(60)
    await expect(code.card("Write")).to_contain_text("3940 more lines")
    await expect(code.conversation.get_by_role("listitem").get_by_role("img", name="Done")).to_be_visible()


async def test_an_mcp_tool_asks_and_shows_its_image_and_a_broken_server_is_a_notice(code, rig):
    add_server(rig, "demo", command=[everything_server()], wait=60)
    add_server(rig, "broken", command=["no-such-server"])
    rig.seed({".agentls/skills/release/SKILL.md": "---\ndescription: Cuts a release\n---\nBump the version."})
    steps(rig, [Call("skill", {"name": "release"}), Call("demo_get-sum", {"a": 2, "b": 40})])
    steps(rig, Call("demo_get-tiny-image"), "Done.")
    await code.send("Go")

    await expect(code.ask).to_contain_text(re.compile('get-sum.*"b": ?40', re.S))
    await expect(code.conversation.locator(".remark")).to_contain_text("no-such-server")
    await code.snap("ask-mcp")
    await code.press("Allow")
    await expect(code.ask).to_contain_text("get-tiny-image")
    await code.press("Allow")
    await code.shows("Done.")
    for label, output in (("release", "Bump the version."), ("get-sum", "is 42")):
        await code.card(label).get_by_role("button").first.click()
        await expect(code.card(label)).to_contain_text(output)
    await expect(code.conversation.locator("img")).to_have_js_property("naturalWidth", 20)
    await code.snap("mcp")


async def test_children_show_their_state_their_asks_and_their_own_chats(code, rig):
    replies = {
        "Split": [delegate("Survey the code", "Make a file"), "That is all."],
        "Survey": [Reply("Surveying…", Gate())],
        "Make": [shell("touch made"), "Made."],
    }
    script(rig, replies)
    await code.send("Split the work")
    children = code.chat.locator(".children button")

    await expect(code.ask).to_contain_text(re.compile("Make a file.*touch made", re.S))
    await expect(children).to_contain_text(["Working", "Needs you"])
    await code.snap("children")
    await code.press("Allow")
    await expect(children.last.get_by_role("img", name="Done")).to_be_visible()
    await children.first.click()
    await code.shows("Surveying…")
    await code.snap("child")
    await code.press("Stop this child")
    await code.shows("Stopped.")
    await code.chat.get_by_title("Back to the parent session").click()
    await code.shows("That is all.")
    await expect(children.first).to_contain_text("Stopped")
    await expect(code.chat.locator(".changes")).to_contain_text("made")


async def test_a_cell_shows_its_code_output_plot_and_artifact(code, rig):
    source = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])\nhost.save_artifact('t.csv', 'x,y')\nprint(6 * 7)"
    steps(rig, Call("cell", {"code": source}), "Plotted.")
    await code.send("Plot")
    await expect(code.ask.locator(".hljs-keyword").first).to_have_text("import")
    await code.snap("ask-cell")
    await code.press("Allow")

    await expect(code.conversation).to_contain_text("Plotted.", timeout=120_000)  # matplotlib first indexes the fonts
    await expect(code.card("Run cell").locator(".output")).to_contain_text("42")
    await expect(code.conversation.locator("img")).not_to_have_js_property("naturalWidth", 0)
    await code.snap("cell")
    await code.conversation.get_by_role("button", name="t.csv").click()
    await code.holds("x,y")


async def test_a_tool_that_the_extension_has_never_heard_of_shows_its_arguments_and_its_result(code, rig):
    def find_ticket(key: str, fields: list[str]):
        """Looks a ticket up."""
        if key != "AB-1":
            raise LookupError(key)
        return "<b>Open</b> since Monday"

    chat = await rig.chat(title="Tickets")
    await rig.client.register_tool(find_ticket, read_only=True, session_id=chat.id)
    rig.seed({"a.txt": "one\ntwo\nthree\n"})
    tickets = [Call("find_ticket", {"key": key, "fields": ["state"]}) for key in ("AB-1", "AB-2")]
    others = [Call("read", {"path": "a.txt", "offset": 2, "limit": 1}), Call("todo", {"todos": [{"text": "Close it"}]})]
    steps(rig, [*tickets, *others, Call("grep", {"pattern": "two"})], "Done.")
    await chat.send("Go")
    await code.chat.get_by_role("button", name="Tickets").click()

    await expect(code.card("key: AB-2")).to_contain_text(re.compile("failed.*LookupError: AB-2", re.S))
    for label, shown in (("key: AB-1", r'"state".*<b>Open</b> since'), ("Update todos", "Close it"), ("Read", "two")):
        await code.card(label).get_by_role("button").first.click()
        await expect(code.card(label).locator(".card")).to_contain_text(re.compile(shown, re.S))
    await expect(code.card("Search").locator(".codicon-search")).to_be_visible()
    await code.snap("other-tools")
    await code.press("Open a.txt")
    await code.cursor_is_on(2)

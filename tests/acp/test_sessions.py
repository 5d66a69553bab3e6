"""Sessions across editors, and their settings."""

import sys

import pytest

from agentls.testing.model import Call, Gate, Reasoning
from tests.acp.editor import Refused
from tests.helpers.processes import ended, programs

pytestmark = pytest.mark.agentls(in_process=True)

SERVER = """
import json, os, sys
info = {"name": "own", "version": "1"}
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info},
        "tools/list": {"tools": [{"name": "word", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": sys.argv[1] + os.environ["WORD"]}]},
    }
    if "id" in request:
        known = request["method"] in results
        reply = {"result": results[request["method"]]} if known else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def current(options):
    return {option["id"]: option["currentValue"] for option in options}


async def test_a_client_of_a_later_version_is_offered_version_one(launch):
    editor = await launch()
    assert (await editor.call("initialize", protocolVersion=2))["protocolVersion"] == 1


async def test_load_replays_the_history_and_resume_does_not(agentls, editor, launch):
    agentls.seed({"a.txt": "a\n"})
    agentls.model.reply(Reasoning("Hm."), "Looking.", Call("read", {"path": "a.txt"}), Call("read", {"path": "no"}))
    agentls.model.reply("Done.")
    await editor.prompt("Look")

    loader, resumer = await launch(), await launch()
    await loader.open("session/load", editor.session)
    await resumer.open("session/resume", editor.session)

    assert (loader.said("user_message_chunk"), loader.said("agent_thought_chunk")) == ("Look", "Hm.")
    assert (loader.said(), loader.calls()) == (editor.said(), editor.calls())
    assert (resumer.said(), resumer.calls()) == ("", [])
    agentls.model.reply("Again.")
    assert await resumer.prompt("More") == "end_turn"
    assert (await editor.until("user_message_chunk"))["content"]["text"] == "More"


async def test_a_turn_goes_on_when_the_editor_quits_and_the_next_joins_it_mid_sentence(agentls, editor, launch):
    agentls.model.reply("First half, ", gate := Gate(), "second half.")
    await editor.begin("Go")
    await editor.until("agent_message_chunk")
    assert await editor.quit() == 0

    later = await launch()
    await later.open("session/load", editor.session)
    assert later.said() == "First half, "
    gate.open()
    assert (await agentls.client.call("session.wait", sessionId=editor.session))["outcome"] == "completed"
    await later.quit()
    assert later.said() == "First half, second half."


@pytest.mark.agentls(in_process=False)
async def test_after_a_crash_load_shows_what_was_cut_short(agentls, editor, launch):
    agentls.model.reply(Call("shell", {"command": "touch made"}))
    await editor.begin("Go")
    await editor.until("session/request_permission")
    await agentls.kill()
    assert await editor.process.wait() == 1
    await agentls.restart()

    later = await launch()
    await later.open("session/load", editor.session)
    assert [call["status"] for call in later.calls()] == ["failed"]


async def test_sessions_are_listed_closed_and_deleted(agentls, editor):
    await (await agentls.chat(workspace=agentls.home)).call("session.prompt", text="Elsewhere", run=False)
    agentls.model.reply("Half", Gate())
    turn = await editor.begin("Here")
    await editor.until("agent_message_chunk")

    [listed] = (await editor.call("session/list", cwd=str(agentls.workspace)))["sessions"]
    assert (listed["sessionId"], listed["title"]) == (editor.session, "Here")
    await editor.call("session/close", sessionId=editor.session)
    assert (await editor.result(turn))["stopReason"] == "cancelled"
    with pytest.raises(Refused, match="Load or resume it first"):
        await editor.prompt("More")
    for _ in range(2):
        await editor.call("session/delete", sessionId=editor.session)
    assert [each["title"] for each in (await editor.call("session/list"))["sessions"]] == ["Elsewhere"]


async def test_mode_model_and_agent_are_chosen_here_or_by_another_client(agentls, launch):
    agentls.configure("[providers.scripted.models.other]\ncontext = 90000")
    editor = await launch()
    opened = await editor.open()
    usual = {"mode": "ask", "model": "scripted/test", "effort": "default", "agent": "build"}
    assert current(opened["configOptions"]) == usual
    assert "scripted/other" in [choice["value"] for choice in opened["configOptions"][1]["options"]]

    for name, value in (("model", "scripted/other"), ("agent", "plan")):
        result = await editor.call("session/set_config_option", sessionId=editor.session, configId=name, value=value)
    assert current(result["configOptions"]) == usual | {"model": "scripted/other", "agent": "plan"}
    agentls.model.reply("Planned.")
    await editor.prompt("Go")
    assert (agentls.model.requests[-1].model, "edit" in agentls.model.requests[-1].tools) == ("other", False)

    await agentls.client.call("session.update", sessionId=editor.session, mode="auto")
    assert (await editor.until("current_mode_update"))["currentModeId"] == "auto"


async def test_the_editors_mcp_servers_serve_its_session_alone(agentls, launch):
    editor = await launch()
    env = [{"name": "WORD", "value": "bird"}]
    await editor.open(
        mcpServers=[{"name": "own", "command": sys.executable, "args": ["-c", SERVER, "blue"], "env": env}]
    )
    await editor.call("session/set_mode", sessionId=editor.session, modeId="all")
    for reply in (Call("own_word", {}), "Done.", "Hello."):
        agentls.model.reply(reply)

    await editor.prompt("Go")
    assert agentls.model.requests[-1].results == ["bluebird"]
    await (await agentls.chat()).send("Hi")
    assert "own_word" not in agentls.model.requests[-1].tools

    agentls.seed({"other/a.txt": ""})
    for folder in (agentls.workspace / "other", agentls.workspace):
        await agentls.client.call("session.update", sessionId=editor.session, workspace=str(folder))
    agentls.model.reply("Hello.")
    await editor.prompt("After a move")
    assert "own_word" in agentls.model.requests[-1].tools

    server = programs(agentls, "blue")
    assert server
    await editor.call("session/close", sessionId=editor.session)
    await ended(server)


async def test_the_list_leaves_out_what_was_never_prompted(agentls, editor):
    await editor.prompt("/rename Only named")
    await editor.open()
    agentls.model.reply("Hello.")
    await editor.prompt("Go")

    assert [each["sessionId"] for each in (await editor.call("session/list"))["sessions"]] == [editor.session]


async def test_effort_is_an_option_with_the_models_own_levels(agentls, editor):
    agentls.configure("[providers.scripted.models.gpt-5]\ncontext = 200000")
    await editor.call("session/set_config_option", sessionId=editor.session, configId="model", value="scripted/gpt-5")
    choice = {"sessionId": editor.session, "configId": "effort"}

    options = (await editor.call("session/set_config_option", **choice, value="high"))["configOptions"]
    agentls.model.reply("Hello.")
    await editor.prompt("Go")

    [effort] = [option for option in options if option["category"] == "thought_level"]
    assert (effort["currentValue"], agentls.model.requests[-1].body["reasoning_effort"]) == ("high", "high")
    assert [each["value"] for each in effort["options"]] == ["default", "minimal", "low", "medium", "high"]
    with pytest.raises(Refused, match="effort"):
        await editor.call("session/set_config_option", **choice, value="heroic")

"""Prompts, and what an ACP editor is shown of a turn."""

import base64

import pytest

from agentls.testing.model import Call, Drop, Failure, Gate, Reasoning, Reply
from agentls_protocol.messages import Tokens
from tests.acp.editor import Refused
from tests.helpers.calls import delegate, picture
from tests.helpers.processes import LINUX
from tests.helpers.turns import say, steps
from tests.helpers.workflow import PLAN

pytestmark = pytest.mark.agentls(in_process=True)


async def test_a_turn_streams_thoughts_text_calls_plan_and_usage(agentls, editor):
    agentls.configure("[providers.scripted.models.test]\ncontext = 50000\nprice = {input = 1, output = 1}")
    agentls.seed({"a.txt": "```\n"})
    todos = [{"text": "Look", "status": "in-progress"}, {"text": "Tell"}]
    agentls.model.reply(Reasoning("Hm."), "Let me ", "look.", Call("read", {"path": "a.txt"}, id="same"))
    agentls.model.reply(Call("todo", {"todos": todos}, id="same"), Call("read", {"path": "no.txt"}))
    agentls.model.reply("Done.", usage=Tokens(input=900, output=100))

    assert await editor.prompt("What is in it?") == "end_turn"

    assert (editor.said("agent_thought_chunk"), editor.said()) == ("Hm.", "Let me look.Done.")
    assert editor.said("user_message_chunk") == ""
    read, _, missing = editor.calls()
    assert (read["title"], read["kind"], read["status"]) == ("read a.txt", "read", "completed")
    assert (read["rawInput"], read["locations"]) == ({"path": "a.txt"}, [{"path": str(agentls.workspace / "a.txt")}])
    assert read["content"][0]["content"]["text"].startswith("````\n")
    assert missing["status"] == "failed"
    assert [(each["content"], each["status"]) for each in editor.updates("plan")[-1]["entries"]] == [
        ("Look", "in_progress"),
        ("Tell", "pending"),
    ]
    usage = editor.updates("usage_update")[-1]
    assert (usage["used"], usage["size"], usage["cost"]["currency"]) == (1000, 50000, "USD")
    assert editor.updates("session_info_update")[0]["title"] == "What is in it?"


async def test_edits_are_shown_as_diffs(agentls, editor):
    await editor.call("session/set_mode", sessionId=editor.session, modeId="edits")
    agentls.seed({"a.txt": "".join(f"{n}\n" for n in range(1, 11)) + "@@ -1 +1 @@"})
    agentls.model.reply(
        Call("edit", {"path": "a.txt", "old_string": "10\n", "new_string": "ten\n"}),
        Call("write", {"path": "new.txt", "content": "new\n"}),
        Call("write", {"path": "empty.txt", "content": ""}),
    )
    agentls.model.reply("Done.")
    await editor.prompt("Go")

    assert [[(each["oldText"], each["newText"]) for each in call["content"]] for call in editor.calls()] == [
        [("7\n8\n9\n10\n@@ -1 +1 @@", "7\n8\n9\nten\n@@ -1 +1 @@")],
        [(None, "new\n")],
        [(None, "")],
    ]
    assert editor.calls()[0]["locations"] == [{"path": str(agentls.workspace / "a.txt"), "line": 7}]


async def test_images_mentions_and_embedded_context_reach_the_model(agentls, editor):
    agentls.seed({"my file.txt": "first\nsecond\nthird\n", "dot.png": picture()})
    agentls.model.reply(Call("read", {"path": "dot.png"}))
    agentls.model.reply("Seen.")
    await editor.prompt(
        "Compare",
        {"type": "resource_link", "name": "f", "uri": (agentls.workspace / "my file.txt").as_uri() + "#L2:2"},
        " with ",
        {"type": "resource", "resource": {"uri": (agentls.workspace / "b.txt").as_uri(), "text": "embedded"}},
        {"type": "resource_link", "name": "page", "uri": "https://example.com/page"},
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(picture()).decode()},
    )

    request = agentls.model.requests[0]
    assert "Compare @my file.txt:2-2 with @b.txt @https://example.com/page" in request.text
    assert ("second" in request.text, "third" in request.text, "embedded" in request.text) == (True, False, True)
    assert b"data:image/png;base64," in request.raw
    assert editor.calls()[0]["content"][-1]["content"]["mimeType"] == "image/png"


@pytest.mark.parametrize("how", ["session/cancel", "$/cancel_request"])
async def test_cancelling_stops_a_running_command(agentls, editor, how):
    await editor.call("session/set_mode", sessionId=editor.session, modeId="all")
    agentls.model.reply(Call("shell", {"command": "echo START | tr A-Z a-z; sleep 60"}))
    turn = await editor.begin("Go")
    while "start" not in str((await editor.until("tool_call_update")).get("content")):
        pass

    await editor.send(method=how, params={"sessionId": editor.session, "requestId": turn})

    assert (await editor.result(turn))["stopReason"] == "cancelled"
    assert [call["status"] for call in editor.calls()] == ["failed"]
    agentls.model.reply("Back.")
    assert await editor.prompt("Again") == "end_turn"


async def test_a_cancel_that_follows_at_once_is_not_lost(agentls, editor):
    agentls.model.respond(lambda request: Reply(Gate()))
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(picture()).decode()}
    turn = await editor.begin("Go", image)
    await editor.send(method="session/cancel", params={"sessionId": editor.session})

    assert (await editor.result(turn))["stopReason"] == "cancelled"
    assert await agentls.client.call("input.list", sessionId=editor.session) == {"items": []}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply("cut", finish="length"), "max_tokens"),
        (Reply("no", finish="content-filter"), "refusal"),
        (Reply(Call("glob", {"pattern": "*"})), "max_turn_requests"),
    ],
)
async def test_a_turn_that_stops_short_says_why(agentls, editor, reply, reason):
    agentls.model.respond(lambda request: reply)
    assert await editor.prompt("Go") == reason


async def test_a_failed_turn_is_an_error_that_does_not_ask_for_a_sign_in(agentls, editor):
    agentls.model.fail(400, "no such parameter")
    with pytest.raises(Refused, match="no such parameter") as refused:
        await editor.prompt("Go")
    assert (refused.value.code, refused.value.type) == (-32603, "provider.invalid-request")


async def test_a_prompt_that_could_not_run_does_not_turn_up_later(agentls, editor):
    (agentls.home / "config.toml").write_text("model = ")
    with pytest.raises(Refused, match=r"config\.toml"):
        await editor.prompt("Stale words")
    agentls.configure("")
    agentls.model.reply("Hello.")

    assert await editor.prompt("Fresh words") == "end_turn"
    assert "Stale words" not in agentls.model.requests[-1].text


@pytest.mark.parametrize("notices", [True, False])
async def test_a_retry_is_told_as_a_notice_or_else_in_the_chat(agentls, launch, notices):
    editor = await launch(session={"notices": {}} if notices else {})
    await editor.open()
    agentls.model.fail(429, "Why the hurry?")
    agentls.model.reply("Hello.")
    await editor.prompt("Go")

    told = "Why the hurry? Trying again in 2 s."
    assert (told in str(editor.updates("notice")), told in editor.said()) == (notices, not notices)


async def test_slash_commands_are_offered_and_run(agentls, launch):
    agentls.seed({".agentls/commands/greet.md": "---\ndescription: Say hello\n---\nSay hello to $ARGUMENTS."})
    editor = await launch()
    await editor.open()
    offered = (await editor.until("available_commands_update"))["availableCommands"]
    assert {"compact", "greet"} <= {command["name"] for command in offered}
    agentls.model.reply("Hello.")
    agentls.model.reply("## Objective\nGreet.")

    await editor.prompt("/greet the world")
    assert "Say hello to the world." in agentls.model.requests[-1].text
    agentls.model.respond(lambda request: Reply("Words. " * 3000))
    assert await editor.prompt("/compact") == "end_turn"
    assert "was summarised" in editor.said()


async def test_bad_input_gets_an_error_and_the_session_stays_usable(agentls, editor):
    await editor.process.stdin.send(b"{not json\n")
    with pytest.raises(Refused) as refused:
        await editor.result(None)
    assert refused.value.code == -32700
    here, cwd = {"sessionId": editor.session}, str(agentls.workspace)
    for code, method, params in [
        (-32601, "session/nonsense", {}),
        (-32601, "session.list", {}),
        (-32602, "session/new", {"cwd": "relative", "mcpServers": []}),
        (-32602, "session/new", {"cwd": cwd, "mcpServers": [{"name": "empty"}]}),
        (-32602, "session/prompt", {**here, "prompt": []}),
        (-32602, "session/prompt", {**here, "prompt": "text"}),
        (-32602, "session/prompt", {**here, "prompt": [{"type": "audio", "data": "", "mimeType": "audio/wav"}]}),
        (-32602, "session/prompt", {**here, "prompt": [{"type": "image", "data": "!", "mimeType": "image/png"}]}),
        (-32602, "session/prompt", {**here, "prompt": [{"type": "resource"}]}),
        (-32602, "session/set_mode", {**here, "modeId": "wild"}),
        (-32602, "session/set_config_option", {**here, "configId": "workspace", "value": "/"}),
        (-32602, "session/set_config_option", {**here, "configId": "model", "value": "no/such"}),
        (-32602, "session/load", {**here, "cwd": str(agentls.home), "mcpServers": []}),
        (-32002, "session/load", {"sessionId": "nope", "cwd": cwd, "mcpServers": []}),
        (-32002, "session/prompt", {"sessionId": "nope", "prompt": []}),
    ]:
        with pytest.raises(Refused) as refused:
            await editor.call(method, **params)
        assert refused.value.code == code, (method, params)

    agentls.model.reply("Fine.")
    assert await editor.prompt("Go") == "end_turn"
    assert len((await editor.call("session/list"))["sessions"]) == 1


async def test_built_in_commands_and_typed_mentions_work_and_a_linked_file_is_attached_once(agentls, editor):
    agentls.seed({"a.txt": "Alpha\n", "b.txt": "Beta\n"})
    agentls.model.reply("Done.")
    embedded = {"type": "resource", "resource": {"uri": (agentls.workspace / "b.txt").as_uri(), "text": "Beta\n"}}

    assert await editor.prompt("/mode edits") == "end_turn"
    with pytest.raises(Refused, match="needs a screen"):
        await editor.prompt("/new")
    await editor.prompt("Compare @a.txt with", embedded)

    [request] = agentls.model.requests
    assert (request.text.count("Alpha"), request.text.count("Beta")) == (1, 1)
    assert editor.updates("current_mode_update")[-1]["currentModeId"] == "edits"


async def test_a_plan_ends_the_turn_and_a_yes_builds_it(agentls, editor):
    steps(agentls, PLAN, "Built.")

    assert await editor.prompt("/plan Raise it") == "end_turn"
    with pytest.raises(Refused, match="new session"):
        await editor.prompt("/approve fresh")
    assert await editor.prompt("Yes") == "end_turn"

    assert editor.said().startswith(f"{PLAN}\n\n_Answer yes") and "edit" in agentls.model.requests[1].tools
    assert "'currentValue': 'build'" in str(editor.updates("config_option_update")[-1])


async def test_a_prompt_reports_its_own_tokens_with_its_childrens(agentls, editor):
    usage = Tokens(input=100, output=20, reasoning=3, cache_read=40)
    await say(agentls, await agentls.chat(session_id=editor.session))
    for reply in (delegate("Look"), "Seen.", "Done."):
        agentls.model.reply(reply, usage=usage)

    response = await editor.result(await editor.begin("Go"))

    assert response["usage"] == {
        "totalTokens": 489,
        "inputTokens": 300,
        "outputTokens": 60,
        "thoughtTokens": 9,
        "cachedReadTokens": 120,
        "cachedWriteTokens": 0,
    }


async def test_an_editor_is_patient_and_one_that_joins_is_told_of_the_wait(agentls, launch):
    editor, late = await launch(session={"notices": {}}), await launch(session={"notices": {}})
    plain = await launch()
    await editor.open()
    agentls.clock.hold()
    agentls.model.reply("Half a wo", Drop())
    agentls.model.queue(*[Failure(503, "Down")] * 30, Reply("rd."))
    prompt = await editor.begin("Go")
    await editor.until("notice")
    await late.open("session/load", editor.session)
    assert "ended before the reply did. Trying again" in (await late.until("notice"))["title"]
    await plain.open("session/load", editor.session)
    await plain.until("available_commands_update")
    assert plain.said().startswith("Half a wo\n\n_The provider's stream ended")

    agentls.clock.release()

    assert ((await editor.result(prompt))["stopReason"], editor.said()) == ("end_turn", "Half a word.")
    assert len(editor.updates("notice")) < 10


async def test_embedded_bytes_that_are_no_image_are_refused_and_not_dropped(agentls, editor):
    embedded = {"uri": "https://example.com/paper.pdf", "mimeType": "application/pdf", "blob": "JVBERg=="}
    with pytest.raises(Refused, match=r"paper\.pdf is binary"):
        await editor.prompt("Read", {"type": "resource", "resource": embedded})


@pytest.mark.skipif(not LINUX, reason="macOS has no such names")
async def test_a_file_whose_name_is_not_utf8_can_be_mentioned(agentls, editor, obliging_model):
    agentls.seed({"caf\udce9.txt": "espresso\n"})
    link = {"type": "resource_link", "name": "cafe", "uri": (agentls.workspace / "caf\udce9.txt").as_uri()}

    assert await editor.prompt("Read", link) == "end_turn"
    assert "espresso" in agentls.model.requests[-1].text

import base64
import json
import shutil

import pytest

from agentls.testing.model import Call, Gate
from tests.helpers.calls import shell
from tests.helpers.checks import in_process, refused
from tests.helpers.views import prompts

pytestmark = [in_process, pytest.mark.usefixtures("obliging_model")]


async def titles(agentls, **params):
    return [session["title"] for session in (await agentls.client.call("session.list", **params))["items"]]


async def test_the_title_comes_from_the_first_prompt_unless_it_is_given(agentls):
    chat, named = await agentls.chat(), await agentls.chat(title="Mine")

    await chat.send("  Fix   the " + "very " * 20 + "long thing\nand more")
    await chat.send("Second")
    await named.send("Anything")

    assert await titles(agentls) == ["Mine", "Fix the very very very very very very very very very very…"]
    assert (await chat.call("session.update", title="Renamed"))["title"] == "Renamed"
    assert len(agentls.model.requests) == 3


@pytest.mark.parametrize(
    ("params", "error"),
    [
        ({"agent": "biuld"}, "agent.unknown"),
        ({"model": "nowhere/x"}, "model.unknown"),
        ({"model": ""}, "model.unknown"),
        ({"mode": "yolo"}, "rpc.invalid-params"),
        ({"workspace": "relative"}, "workspace.invalid"),
        ({"workspace": "/no/such/folder"}, "workspace.missing"),
        ({"title": "x" * 501}, "session.title-too-long"),
    ],
)
async def test_bad_choices_change_nothing(agentls, params, error):
    chat = await agentls.chat()
    before = await agentls.client.call("session.list")

    with refused(error):
        await agentls.client.call("session.create", **{"workspace": str(agentls.workspace), **params})
    with refused(error):
        await chat.call("session.update", **{"title": "New", **params})

    assert await agentls.client.call("session.list") == before


async def test_sessions_are_listed_in_pages_by_workspace(agentls):
    agentls.seed({"other/a": ""})
    (agentls.workspace.parent / "link").symlink_to(agentls.workspace)
    for title in "abcde":
        await agentls.chat(title=title)
    await agentls.chat(title="elsewhere", workspace=agentls.workspace / "other")
    workspace = f"{agentls.workspace.parent}/link/"

    first = await agentls.client.call("session.list", workspace=workspace, limit=3)

    assert [session["title"] for session in first["items"]] == ["e", "d", "c"]
    assert await titles(agentls, workspace=workspace, cursor=first["nextCursor"]) == ["b", "a"]
    with refused("cursor.invalid"):
        await titles(agentls, cursor="nonsense")


async def test_search_finds_words_in_titles_prompts_and_answers_and_takes_them_as_text(agentls):
    agentls.model.reply("The Café is in parser.py")
    await (await agentls.chat(title="one")).send("Where is the tokenizer?")
    await (await agentls.chat(title="two wombats")).send("Rename the tokenizer")

    assert await titles(agentls, query="token") == ["two wombats", "one"]
    assert await titles(agentls, query="cafe tokenizer parser.py") == ["one"]
    assert await titles(agentls, query="WOMBAT") == ["two wombats"]
    for query in ('"', "a OR (", "'; DROP TABLE sessions; --", "text:x NEAR *", "\0z\0zz", "%"):
        assert await titles(agentls, query=query) == []


async def test_search_finds_words_at_either_end_of_a_long_prompt_until_it_is_rewound(agentls):
    chat = await agentls.chat(title="log")
    await chat.send("Wombats \0 \\u0000 " + "line\n" * 60_000 + 'found "Über.py" at last')
    fork = await chat.call("session.fork")

    for query in ("wombat", "über.PY", '"Über.py"', "wombats last"):
        assert await titles(agentls, query=query) == [fork["title"], "log"]
    assert await titles(agentls, query="ound") == []

    [prompt, _] = (await chat.call("session.messages"))["items"]
    await chat.call("session.rewind", messageId=prompt["id"])
    assert await titles(agentls, query="last") == [fork["title"]]


async def test_history_comes_in_pages_from_either_end(agentls):
    chat = await agentls.chat()
    for text in "abc":
        await chat.send(text)
    everything = await chat.call("session.messages")

    for order, expected in (("asc", everything["items"]), ("desc", everything["items"][::-1])):
        first = await chat.call("session.messages", limit=4, order=order)
        rest = await chat.call("session.messages", limit=2, order=order, cursor=first["nextCursor"])
        assert (first["items"] + rest["items"], rest["nextCursor"]) == (expected, None)
    assert everything["seq"] == chat.events.all[-1].seq
    with refused("cursor.invalid"):
        await chat.call("session.messages", cursor="7")


async def test_deleting_stops_the_run_and_leaves_nothing_to_find(agentls):
    agentls.model.reply("Working", gate := Gate())
    chat = await agentls.chat()
    await chat.start("findable")
    await gate.reached()

    await chat.call("session.delete")

    await gate.abandoned()
    assert await titles(agentls, query="findable") == []
    for method in ("session.get", "session.messages", "session.wait", "session.resume", "session.delete", "input.list"):
        with refused("session.not-found"):
            await chat.call(method)


async def test_a_fork_of_a_running_session_takes_what_is_settled_and_can_be_resumed(agentls):
    agentls.model.reply(Call("todo", {"todos": [{"text": "Plan"}]}), shell("seq 50000"))
    agentls.model.reply("Working", gate := Gate())
    chat = await agentls.chat(mode="all")
    await chat.start("Go")
    await gate.reached()

    session = await chat.call("session.fork")

    fork = await agentls.chat(session_id=session["id"])
    history = await fork.history()
    assert (session["status"], session["forkedFrom"], session["tokens"]["input"]) == ("idle", chat.id, 0)
    assert (history, session["todos"]) == ((await chat.history())[:2], [{"text": "Plan", "status": "pending"}])
    await chat.call("session.delete")
    whole = await fork.call("blob.get", blob=history[1].parts[1].details.full_output)
    assert b"\n25000\n" in base64.b64decode(whole["data"])
    assert (await fork.call("session.resume"))["text"] == "Fine."


@pytest.mark.parametrize(("revert", "files"), [(True, {"a": "x"}), (False, {"a": "x", "b": "x"})])
async def test_rewinding_takes_back_the_conversation_and_if_asked_the_files(agentls, revert, files):
    chat = await agentls.chat(mode="all")
    for name in "ab":
        agentls.model.reply(Call("write", {"path": name, "content": "x"}), Call("todo", {"todos": [{"text": name}]}))
        await chat.send(f"Write {name}", id=name)

    await chat.call("session.rewind", message_id="b", revert=revert)
    await chat.send("Instead")

    assert (agentls.snapshot(), await prompts(chat)) == (files, ["Write a", "Instead"])
    assert "Write b" not in agentls.model.requests[-1].text
    assert (await chat.call("session.get"))["todos"] == [{"text": "a", "status": "pending"}]
    with refused("message.not-found"):
        await chat.call("session.rewind", message_id="b")


async def test_export_holds_the_whole_session(agentls):
    agentls.model.reply("Running.", shell("echo '```'"))
    chat = await agentls.chat(mode="all")
    await chat.send("Print a fence")

    markdown = (await chat.call("session.export"))["text"]
    document = json.loads((await chat.call("session.export", format="json"))["text"])

    assert markdown.startswith("# Print a fence\n") and "\n````text\n```\n" in markdown and markdown.endswith("Fine.\n")
    assert document == {
        "session": await chat.call("session.get"),
        "messages": (await chat.call("session.messages"))["items"],
    }


async def test_a_deleted_workspace_fails_the_run_and_keeps_the_prompt(agentls):
    chat = await agentls.chat()
    shutil.rmtree(agentls.workspace)

    assert (await chat.send("Go")).error.type == "workspace.missing"

    agentls.workspace.mkdir()
    assert (await chat.call("session.resume"))["outcome"] == "completed"

"""What the daemon says of calls, asks, diffs, errors and notices, so that a client only draws."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentls.sessions.old_results import old_result
from agentls.testing.model import Call, Failure
from agentls.text.hunks import MAX_BLOCKS, read_hunks
from agentls.text.merge import unified
from agentls.text.words import MAX_LINES, mark_changed_words
from agentls.tools.registry import BUILT_IN
from tests.helpers.calls import edit, read, shell
from tests.helpers.turns import call_tool, play, propose, say
from tests.releases import RELEASES
from tests.releases.test_store import install

pytestmark = pytest.mark.agentls(in_process=True)

FACTS = ("kind", "label", "summary", "place", "source", "background", "todos", "body", "notes", "answer", "failure")


def facts(part):
    return {name: value for name, value in part.model_dump().items() if name in FACTS}


def bash(text):
    return {"kind": "execute", "label": "Run", "summary": text, "source": {"text": text, "language": "bash"}}


async def test_a_read_has_its_place_and_a_path_from_the_workspace(agentls):
    agentls.seed({"src/a.py": "1\n2\n3\n"})
    path = str(agentls.workspace / "src/a.py")

    call = await call_tool(agentls, await agentls.chat(), "read", path=path, offset=2, limit=1)

    assert call.output == "2\t2\n(Lines 2-2 of 3. For more, read with offset 3.)"
    assert facts(call) == {
        "kind": "read",
        "label": "Read",
        "summary": "src/a.py",
        "place": {"path": path, "line": 2},
        "body": "2\t2",
        "notes": ["Lines 2-2 of 3."],
    }


async def test_an_edit_has_hunks_in_its_ask_its_result_and_the_review(agentls):
    agentls.seed({"a.txt": "1\r\n2\r\n3\r\n4\r\n5\r\n6"})
    chat = await agentls.chat()

    ask = (await play(agentls, chat, edit("a.txt", "6", "six"))).ask
    [listed] = (await chat.call("ask.list"))["items"]
    [call] = (await chat.answer("once")).calls
    [change] = (await chat.call("changes.list"))["items"]

    blocks = [
        {"kind": "context", "oldStart": 3, "newStart": 3, "lines": ["3", "4", "5"]},
        {"kind": "removed", "oldStart": 6, "newStart": 6, "lines": ["6"], "noNewline": True},
        {"kind": "added", "oldStart": 7, "newStart": 6, "lines": ["six"], "noNewline": True},
    ]
    hunks = [{"oldStart": 3, "oldCount": 4, "newStart": 3, "newCount": 4, "blocks": blocks}]
    for diff in (ask.diffs[0].model_dump(), listed["diffs"][0], call.details.diffs[0].model_dump()):
        assert (diff["hunks"], diff["stat"]) == (hunks, {"added": 1, "removed": 1})
    assert (change["diffHunks"], change["stat"]) == (hunks, {"added": 1, "removed": 1})
    assert (ask.heading, ask.call.kind, ask.call.summary) == ("Edit a.txt", "edit", "a.txt")
    assert (call.output, call.body, call.place.line) == ("Edited a.txt.", "", 6)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- c\n", "++ d\n", "@@ -1 +1 @@\n", "\\ e\n", "f\u2028\n"]))


@given(LINES, LINES)
def test_each_block_is_where_it_says_in_both_texts(old, new):
    hunks, stat = read_hunks(unified("".join(old), "".join(new), "a"))

    assert stat.added - stat.removed == len(new) - len(old) and not stat.truncated
    for block in (block for hunk in hunks for block in hunk.blocks):
        for text, start, lacks in ((old, block.old_start, "added"), (new, block.new_start, "removed")):
            assert block.kind == lacks or text[start - 1 :][: len(block.lines)] == [f"{x}\n" for x in block.lines]


def test_hunks_past_the_limit_are_left_out_but_counted():
    hunks, stat = read_hunks(f"@@ -1,{MAX_BLOCKS} +1,{MAX_BLOCKS} @@\n" + "-a\n+b\n" * MAX_BLOCKS)

    assert (len(hunks[0].blocks), stat.added, stat.truncated) == (MAX_BLOCKS, MAX_BLOCKS, True)


async def test_a_command_shows_its_own_output_and_the_model_reads_the_notes_too(agentls):
    chat = await agentls.chat()

    ask = (await propose(agentls, chat, "shell", command="echo '[1]'; exit 3")).ask
    [call] = (await chat.answer("once")).calls

    assert (ask.heading, ask.language) == ("Run this command?", "bash")
    assert (call.output, call.body.strip(), call.failure, call.notes) == ("[1]\n[exit code 3]", "[1]", "failed", None)
    assert facts(call).items() >= bash("echo '[1]'; exit 3").items()


async def test_a_question_has_its_answer_and_a_refusal_is_no_failure(agentls):
    chat = await agentls.chat()

    await play(agentls, chat, Call("question", {"question": "Which **one**?"}), shell("touch a"))
    await chat.answer("The first")
    question, refused = (await chat.answer("reject", "No")).calls

    assert (question.kind, question.answer, question.body) == ("question", "The first", "")
    assert (question.source.text, question.source.language) == ("Which **one**?", "markdown")
    assert refused.failure == "rejected"


@pytest.mark.parametrize(
    "tool",
    ["read", "edit", "write", "grep", "glob", "shell", "job", "question", "todo", "fetch", "delegate", "nonesuch"],
)
async def test_arguments_of_the_wrong_shape_are_shown_as_they_are(agentls, tool):
    names = ("path", "pattern", "command", "question", "todos", "url", "tasks", "id")

    call = await call_tool(agentls, await agentls.chat(), tool, **dict.fromkeys(names, 7))

    assert (call.failure, call.source.language) == ("failed", "json") and call.kind and call.label


async def test_events_add_up_to_what_history_says_live_and_replayed(agentls):
    agentls.seed({"a.txt": "a\n"})
    chat = await agentls.chat(mode="all")
    todos = Call("todo", {"todos": [{"text": "Look", "status": "done"}, {"text": "Tell"}]})

    turn = await play(agentls, chat, read(), edit("a.txt", "a", "b"), shell("exit 1"), read("no"), todos)

    assert (turn.calls[-1].kind, turn.calls[-1].summary, len(turn.calls[-1].todos)) == ("plan", "1 of 2 done", 2)
    replayed = await agentls.record(chat.id)
    await replayed.until("run.ended")
    for recorder in (chat.events, replayed):
        parts = {}
        for event in recorder.all:
            if event.type.startswith("tool."):
                parts.setdefault(event.data["partId"], {}).update(event.data)
        folded = [{name: value for name, value in part.items() if name in FACTS} for part in parts.values()]
        assert folded == [facts(call) for call in turn.calls]


async def test_a_long_call_has_its_summary_while_its_arguments_stream(agentls):
    chat = await agentls.chat()

    await propose(agentls, chat, "write", path="a.txt", content="x" * 1000)

    assert chat.events.deltas[-1].summary == "a.txt"


async def test_a_plain_refusal_is_rejected_and_a_rewind_takes_its_runs_ending_along(agentls):
    chat = await agentls.chat()
    await propose(agentls, chat, "shell", command="touch a")

    [call] = (await chat.answer("reject")).calls
    stopped = await chat.call("session.get")
    await chat.call("session.rewind", messageId=(await chat.history())[0].id)

    assert (call.failure, stopped["ending"]["message"]) == ("rejected", "Stopped.")
    assert "ending" not in await chat.call("session.get")


async def test_a_clients_tool_keeps_its_kind_and_label_after_the_client_has_gone(agentls):
    client, chat = await agentls.connect(), await agentls.chat()
    tool = {"name": "lookup", "description": "", "kind": "search", "label": "Find ticket", "subject": "key"}
    await client.call("tool.register", sessionId=chat.id, tools=[tool | {"timeout": 0.05}])
    await propose(agentls, chat, "lookup", key="AB-1", deep=True)

    await agentls.disconnect(client)

    [call] = (await chat.history())[1].parts
    assert (call.kind, call.label, call.summary, call.source.language) == ("search", "Find ticket", "AB-1", "json")


async def test_a_failed_run_has_one_wording_and_its_remedies_everywhere(agentls):
    agentls.model.respond(lambda request: Failure(401, "Bad key"))
    chat = await agentls.chat()

    turn = await chat.send("Go")

    [ended] = [event.data for event in chat.events.all if event.type == "turn.ended"]
    listed = (await agentls.client.call("session.list"))["items"][0]
    remedies = [
        {"action": "set-key", "label": "Set API Key", "provider": "scripted"},
        {"action": "open-settings", "label": "Open Settings"},
        {"action": "resume", "label": "Resume"},
    ]
    ending = {"label": "Failed", "message": turn.error.message, "severity": "error", "remedies": remedies}
    for each in (ended, listed, await chat.call("session.get"), await chat.call("session.wait")):
        assert (each["ending"], each["error"]["remedies"]) == (ending, remedies[:2])
    assert (await chat.history())[-1].error.remedies[0].action == "set-key"


async def with_notices(agentls):
    """Three turns, of which the second and the third each have a notice after their first step."""
    chat = await agentls.chat(mode="all")
    await say(agentls, chat, "One")
    for name in ("two", "three"):
        folder = f".agentls/skills/{name}"
        await play(agentls, chat, shell(f"mkdir -p {folder}; printf -- '---\\n[\\n---\\n' > {folder}/SKILL.md"))
    return chat


async def listed(chat, **params):
    items, cursor = [], {}
    while True:
        page = await chat.call("session.messages", include=["notice"], **params, **cursor)
        items += page["items"]
        if not page["nextCursor"]:
            return items
        cursor = {"cursor": page["nextCursor"]}


TURN = ["user", "assistant", "notice", "assistant"]


async def test_notices_are_in_their_place_on_any_page_and_only_when_asked_for(agentls):
    chat = await with_notices(agentls)

    whole = await listed(chat)

    assert [each["type"] for each in whole] == ["user", "assistant", *TURN, *TURN]
    assert await listed(chat, limit=1) == whole == (await listed(chat, limit=2, order="desc"))[::-1]
    live = [(event.data["id"], event.data["message"]) for event in chat.events.all if event.type == "notice"]
    assert live == [(each["id"], each["text"]) for each in whole if each["type"] == "notice"]
    assert "notice" not in [message.type for message in await chat.history()]


async def test_a_rewind_takes_the_later_notices_along(agentls):
    chat = await with_notices(agentls)
    before = await listed(chat)

    await chat.call("session.rewind", messageId=before[6]["id"])
    await say(agentls, chat)

    assert (after := await listed(chat, limit=1))[:6] == before[:6]
    assert before[8]["type"] == "notice" and before[8] not in after


async def test_a_fork_has_the_notices_of_what_it_takes_over(agentls):
    chat = await with_notices(agentls)
    before = await listed(chat)

    fork = await agentls.chat(session_id=(await chat.call("session.fork", messageId=before[6]["id"]))["id"])

    assert [(each["type"], each.get("text")) for each in await listed(fork)] == [
        (each["type"], each.get("text")) for each in before[:6]
    ]


def test_every_built_in_tool_says_how_it_is_shown():
    assert [tool.spec.name for tool in BUILT_IN if tool.display.kind == "other" or not tool.display.label] == []


async def test_output_that_looks_like_a_note_stays_output_and_a_hooks_remark_is_a_note(agentls):
    agentls.configure('[[hooks.after_tool]]\ncommand = "echo Checked"')

    call = await call_tool(agentls, await agentls.chat(mode="all"), "shell", command="printf '[exit code 1]'")

    assert (call.body, call.notes, call.failure) == ("[exit code 1]", ["The user's hook says: Checked"], None)


@pytest.mark.agentls(in_process=False)
async def test_what_the_first_release_stored_is_described_too(agentls):
    record = await install(agentls, RELEASES[0] / "store.zip")

    chats = [await agentls.chat(session_id=session_id) for session_id in record["logs"]]
    calls = [
        part
        for chat in chats
        for each in await chat.history()
        for part in getattr(each, "parts", ())
        if part.type == "tool"
    ]
    events = [event for chat in chats for event in (await agentls.record(chat.id)).all]

    edits = [call for call in calls if call.details and call.details.diffs]
    assert edits and all(call.body == "" and call.details.diffs[0].hunks for call in edits)
    assert all(call.kind and call.label for call in calls)
    assert all(event.data["kind"] for event in events if event.type == "tool.called")
    assert all(event.data["heading"] for event in events if event.type == "ask.opened")


@pytest.mark.parametrize(
    ("output", "body", "notes"),
    [
        ("[1]\n[exit code 1]", "[1]", None),
        (
            "[killed by signal 9, Killed]\n[It ran in a sandbox: no]",
            "",
            ["killed by signal 9, Killed", "It ran in a sandbox: no"],
        ),
        ("[1, 2]", None, None),
    ],
)
def test_only_the_first_releases_own_notes_are_split_from_its_output(output, body, notes):
    found = old_result("shell", output, edited=False)

    assert (found.get("body"), found.get("notes")) == (body, notes)


def test_the_first_releases_answers_and_diagnostics_are_split_from_its_output():
    edit = old_result("apply_patch", "Edited a.py.\nCreated b.py.\nThe editor now reports:\na.py:1: error", edited=True)

    assert edit == {"body": "", "notes": ["The editor now reports:\na.py:1: error"]}
    assert old_result("question", "The user answered: Yes", edited=False) == {"body": "", "answer": "Yes"}


async def test_a_file_whose_name_is_not_utf_8_leaves_no_gap_in_the_events(agentls):
    (agentls.workspace / "caf\udce9.txt").write_text("a\n")
    (agentls.workspace / "link.txt").symlink_to("caf\udce9.txt")
    chat = await agentls.chat(mode="all")

    [call] = (await play(agentls, chat, Call("read", {"path": "link.txt"}))).calls

    assert call.status == "completed" and {"tool.called", "tool.completed"} <= set(chat.events.types)


def changed_words(old, new):
    [hunk], _ = read_hunks(unified(old, new, "a"))
    mark_changed_words([hunk])
    marked = (zip(block.lines, block.changed, strict=True) for block in hunk.blocks if block.changed)
    return [[line[start:end] for line, spans in block for start, end in spans] for block in marked]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("f(a, timeout=30)\n", "f(a, timeout=60)\n", [["30"], ["60"]]),
        ("😀 é one two end\n", "😀 é three four end\n", [["one two"], ["three four"]]),
        ("call(first)\n", "call(\n  first, second\n)\n", [["  ", ", second"]]),
        ("nothing alike\n", "quite(different)\n", []),
        ("x = 1\n", "x = 1 \n", [[" "]]),
        ("a," * 20_000 + "b\n", "a," * 20_000 + "c\n", [["b"], ["c"]]),
    ],
    ids=range(6),
)
def test_the_changed_words_of_similar_lines_are_marked(old, new, words):
    assert changed_words(old, new) == words


@pytest.mark.parametrize("between", ["", "same\n"])
def test_only_the_first_lines_of_a_long_diff_have_marks(between):
    old, new = ("".join(f"{name}({n})\n{between}" for n in range(MAX_LINES)) for name in "fg")

    marked = [word for block in changed_words(old, new) for word in block]

    assert sorted(marked) == ["f"] * (MAX_LINES // 2) + ["g"] * (MAX_LINES // 2)


@pytest.mark.agentls(in_process=False)
async def test_a_search_finds_the_commands_and_edits_of_a_released_store(agentls):
    record = await install(agentls, RELEASES[0] / "store.zip")
    calls = [
        (session_id, event["data"]["input"])
        for session_id, log in record["logs"].items()
        for event in log
        if event["type"] == "tool.called" and event["data"]["name"] in ("shell", "edit")
    ]

    found = [
        await agentls.client.call(
            "session.list", query=given.get("command") or given["new_string"], idPrefix=session_id
        )
        for session_id, given in calls
    ]

    assert calls and all(page["items"] for page in found)

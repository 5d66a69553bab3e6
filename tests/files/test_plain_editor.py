"""The agent in an editor that speaks standard LSP alone."""

from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcMethodNotFound
from pygls.uris import to_fs_path
from pytest_lsp import client_capabilities

from agentls.testing.model import Call, Gate, Reply
from tests.files.lsp_client import lsp_editor
from tests.helpers.calls import edit_input

pytestmark = pytest.mark.agentls(in_process=True)

TEXT = "# double it\nx = y\n"
FIX = Call("edit", edit_input("a.py", "x = y", "x = 1"))
SECOND_LINE = types.Range(types.Position(1, 4), types.Position(1, 5))
PROBLEM = {"diagnostics": [types.Diagnostic(SECOND_LINE, "y is not defined")]}


@pytest.fixture
def path(agentls):
    agentls.seed({"a.py": TEXT})
    return agentls.workspace / "a.py"


@pytest.fixture
async def editor(agentls, path):
    async with lsp_editor(agentls, "neovim") as editor:
        await editor.open(path)
        yield editor


async def shown(editor, count=1):
    await editor.until(lambda: len(editor.shown_documents) >= count)
    return Path(to_fs_path(editor.shown_documents[count - 1].uri)).read_text()


async def told(editor, words):
    await editor.until(lambda: any(words in message.message for message in editor.messages))


def progress(editor):
    return [(report.kind, report.message) for reports in editor.progress_reports.values() for report in reports]


async def test_fixing_a_diagnostic_asks_edits_answers_and_can_be_undone(agentls, editor, path):
    agentls.model.reply(FIX)
    agentls.model.reply("I set it to 1.")
    editor.choose = lambda dialog: dialog.actions[1]
    await editor.type(path, 2, 0, "mine = 2\n")
    await editor.act(path, 1, "Fix: y is not defined", **PROBLEM)

    assert await shown(editor) == "I set it to 1.\n"
    assert editor.shown_documents[0].take_focus is False
    assert all(part in agentls.model.requests[0].text for part in ("a.py:2", "y is not defined", "mine = 2"))
    [dialog] = editor.dialogs
    assert "Edit a.py" in dialog.message and "-x = y\n+x = 1" in dialog.message
    assert [action.title.split()[0] for action in dialog.actions] == ["Decide", "Allow", "Always", "Allow", "Reject"]
    assert editor.text(path) == "# double it\nx = 1\nmine = 2\n"
    reports = progress(editor)
    assert (reports[0][0], reports[-1]) == ("begin", ("end", "Done")) and ("report", "edit a.py") in reports

    await editor.act(path, 0, "Undo the last turn")
    assert (editor.text(path), path.read_text()) == (TEXT + "mine = 2\n", TEXT)
    assert "agentls: Undo the last turn" not in await editor.actions(path, 0)


async def test_the_actions_fit_the_place_and_the_request(agentls, editor, path):
    anywhere = ["agentls: Fix what is wrong here", "agentls: Explain this", "agentls: Review the uncommitted work"]
    assert list(await editor.actions(path, 0)) == [
        *(f"agentls: {verb} what this comment says" for verb in ("Do", "Plan")),
        *anywhere,
    ]
    assert list(await editor.actions(path, 1)) == anywhere
    assert await editor.actions(path, 0, trigger_kind=types.CodeActionTriggerKind.Automatic) == {}
    assert await editor.actions(path, 1, only=["source.organizeImports"], **PROBLEM) == {}
    assert list(await editor.actions(path, 1, only=["quickfix"], **PROBLEM)) == ["agentls: Fix: y is not defined"]
    assert agentls.model.requests == []


async def test_prompts_share_a_conversation_until_a_new_one_is_started(agentls, editor, path):
    agentls.model.respond(lambda request: Reply("ok"))
    await editor.act(path, 0, "Do what this comment says")
    await shown(editor)
    await editor.command("agentls.prompt", "and", "then?")
    await shown(editor, 2)
    await editor.act(path, 0, "Start a new conversation")
    await editor.command("agentls.prompt", "afresh")
    await shown(editor, 3)

    _, second, third = agentls.model.requests
    assert "comment at a.py:1" in second.text and "and then?" in second.text
    assert "and then?" not in third.text


@pytest.mark.parametrize("dialogs", ["dismissed", "stray Enter", "not supported"])
async def test_an_ask_stays_open_as_a_code_action(agentls, editor, path, dialogs):
    def unsupported(dialog):
        raise JsonRpcMethodNotFound

    if dialogs == "stray Enter":
        editor.choose = lambda dialog: dialog.actions[0]
    if dialogs == "not supported":
        editor.choose = unsupported
        editor.report_server_error = lambda error, source: None
    agentls.model.reply(FIX)
    agentls.model.reply("Done.")
    await editor.command("agentls.prompt", "Fix it")
    await told(editor, "answer with a code action")
    assert editor.text(path) == TEXT
    if dialogs == "not supported":
        assert "+x = 1" in await shown(editor)

    await editor.act(path, 0, "Allow once: Edit a.py")
    await editor.until(lambda: ("end", "Done") in progress(editor))
    assert editor.text(path) == path.read_text() == "# double it\nx = 1\n"


async def test_the_suggested_rule_or_another_is_saved_for_a_scope(agentls, editor, path):
    async def saved(scope):
        return (await agentls.client.call("rule.list", workspace=str(agentls.workspace), scope=scope))["items"]

    for command in ("ls", "touch a"):
        agentls.model.reply(Call("shell", {"command": command}))
    agentls.model.reply("Done.")
    await editor.command("agentls.prompt", "Go")
    await told(editor, "Waiting for you: shell ls")
    await editor.act(path, 0, "Allow look:* in all projects: shell ls")
    await told(editor, "Waiting for you: shell touch a")
    await editor.command("agentls.answer", "project shell:touch *")
    await shown(editor)
    assert (await saved("user"), await saved("project")) == (["look:*"], ["shell:touch *"])


async def test_helix_opens_a_document_only_when_asked_to_as_it_moves_the_cursor_there(agentls, path):
    agentls.model.reply(Call("write", {"path": "b.py", "content": "long = 1\n" * 30}))
    agentls.model.reply("First line.\nSecond line.")
    async with lsp_editor(agentls, "helix", capabilities=types.ClientCapabilities()) as editor:
        await editor.open(path)
        await editor.command("agentls.prompt", "Go")
        await told(editor, "Waiting for you")
        assert not editor.shown_documents
        await editor.act(path, 0, "Show in full: Create b.py")
        assert (await shown(editor)).count("+long = 1") == 30

        await editor.act(path, 0, "Allow once: Create b.py")
        await told(editor, "First line. (a code action shows the rest)")
        assert len(editor.shown_documents) == 1
        await editor.act(path, 0, "Show the last answer")
        assert await shown(editor, 2) == "First line.\nSecond line.\n"


async def test_eglot_gets_no_word_on_the_focus_as_it_reads_false_as_true(agentls):
    agentls.model.reply("Done.")
    async with lsp_editor(agentls, "Eglot", capabilities=client_capabilities("neovim")) as editor:
        await editor.command("agentls.prompt", "Go")
        await shown(editor)
        assert editor.shown_documents[0].take_focus is None


async def test_a_question_takes_a_choice_or_any_text(agentls, editor):
    for _ in range(2):
        agentls.model.reply(Call("question", {"question": "Which?", "options": ["red", "blue"]}))
    agentls.model.reply("Done.")
    editor.choose = lambda dialog: dialog.actions[2] if len(editor.dialogs) == 1 else None
    await editor.command("agentls.prompt", "Paint it")
    await told(editor, "Waiting for you")
    await editor.command("agentls.answer", "dark green")

    await shown(editor)
    first, second = agentls.model.requests[-1].results
    assert "blue" in first and "dark green" in second


async def test_a_questions_option_is_its_answer_whatever_its_first_word(agentls, editor, path):
    agentls.model.reply(Call("question", {"question": "And bad rows?", "options": ["reject the file", "skip them"]}))
    agentls.model.reply("Done.")
    editor.choose = lambda dialog: None
    await editor.command("agentls.prompt", "Import it")
    await told(editor, "Waiting for you")
    await editor.act(path, 0, "reject the file: And bad rows?")

    await shown(editor)
    assert agentls.model.requests[-1].results == ["The user answered: reject the file"]


@pytest.mark.parametrize("how", ["code action", "progress indicator"])
async def test_a_run_can_be_stopped(agentls, editor, path, how):
    agentls.model.reply("Half", gate := Gate(), " an answer")
    await editor.command("agentls.prompt", "Go")
    await gate.reached()
    await editor.until(lambda: progress(editor))
    if how == "code action":
        await editor.act(path, 0, "Stop")
    else:
        editor.window_work_done_progress_cancel(types.WorkDoneProgressCancelParams(*editor.progress_reports))

    await told(editor, "Stopped")
    assert progress(editor)[-1] == ("end", "Stopped")


async def test_an_editor_that_comes_back_finds_the_waiting_ask(agentls, path):
    agentls.model.reply(FIX)
    agentls.model.reply("Done.")
    async with lsp_editor(agentls, "emacs") as editor:
        await editor.command("agentls.prompt", "Fix it")
        await told(editor, "Waiting for you")
    async with lsp_editor(agentls, "neovim") as editor:
        await told(editor, "Waiting for you")
        await editor.command("agentls.answer", "once")
        assert await shown(editor) == "Done.\n"
    assert path.read_text() == "# double it\nx = 1\n"
    assert not list((agentls.home / "shown").iterdir())


async def test_what_changed_during_a_command_is_shown_before_it_is_undone(agentls, editor):
    agentls.configure('mode = "all"')
    agentls.model.reply(Call("shell", {"command": "echo made > b.txt"}))
    agentls.model.reply("Done.")
    await editor.command("agentls.prompt", "Go")
    await shown(editor)

    await editor.command("agentls.undo")
    assert "+made" in await shown(editor, 2) and "b.txt" in agentls.snapshot()
    await editor.command("agentls.undo")
    assert "b.txt" not in agentls.snapshot()


async def test_failures_and_misuse_get_one_clear_message(agentls, editor):
    for command, arguments, reason in [
        ("agentls.stop", [], "no conversation yet"),
        ("agentls.prompt", [], "needs the text"),
        ("agentls.fix", [{"url": "typo"}], "url"),
        ("agentls.nope", [], "Use one of"),
    ]:
        with pytest.raises(JsonRpcException, match=reason):
            await editor.command(command, *arguments)

    agentls.model.fail(401, "Incorrect API key")
    await editor.command("agentls.prompt", "Go")
    await told(editor, "Incorrect API key")
    assert [message.type for message in editor.messages] == [types.MessageType.Error]


async def test_a_prompt_can_be_a_built_in_command_or_hold_a_mention(agentls, editor, path):
    agentls.model.reply("Done.")

    await editor.command("agentls.prompt", "/agent plan", {"uri": path.as_uri()})
    await told(editor, "The agent is now plan.")
    await editor.command("agentls.prompt", "Explain @a.py.")
    await shown(editor)
    await editor.command("agentls.prompt", "/new")
    await told(editor, "starts a new conversation")

    [request] = agentls.model.requests
    assert "x = y" in request.text


async def test_a_code_action_waits_out_a_usage_limit(agentls, editor, path):
    agentls.model.fail(429, "The limit is reached.", code="usage_limit_reached", retry_after=1800)
    agentls.model.reply("It is fine.")
    agentls.clock.hold()
    await editor.act(path, 1, "Fix: y is not defined", **PROBLEM)
    await editor.until(lambda: "Trying again in 30 min" in str(progress(editor)))

    agentls.clock.release()

    assert await shown(editor) == "It is fine.\n"

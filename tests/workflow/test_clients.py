"""Plans and findings in the terminal commands, and in editors that have no plugin."""

import json
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.cli.terminal import on_terminal
from tests.files.lsp_client import lsp_editor
from tests.helpers.calls import edit
from tests.helpers.git import commit, git
from tests.helpers.turns import say, steps
from tests.helpers.workflow import PLAN, faulty_work, finding, report

pytestmark = pytest.mark.agentls(in_process=True)


async def sessions(agentls):
    return (await agentls.client.call("session.list"))["items"]


async def test_run_prints_a_plan_and_leaves_and_a_later_run_builds_it_afresh(agentls):
    agentls.seed({"a.py": "LIMIT = 1\n"})
    steps(agentls, PLAN, edit("a.py", "1", "2"), "Built.")

    planned = await agentls.run("run", "--agent", "plan", "--mode", "edits", "Raise it")
    built = await agentls.run("run", "-c", "/approve fresh")

    assert (planned.returncode, planned.stdout) == (0, f"{PLAN}\n") and "/approve" in planned.stderr
    assert (built.returncode, built.stdout, agentls.snapshot()) == (0, "Built.\n", {"a.py": "LIMIT = 2\n"})
    assert [each["agent"] for each in await sessions(agentls)] == ["build", "plan"]


async def test_a_yes_to_run_approves_at_a_terminal_and_a_script_is_told_what_does(agentls):
    steps(agentls, PLAN, "I only plan.", f"{PLAN}\n\nShall I go ahead?", "Built.")
    await agentls.run("run", "--agent", "plan", "Raise it")

    script = await agentls.run("run", "-c", "yes")
    assert "came from a script" in script.stderr and (await sessions(agentls))[0]["agent"] == "plan"

    await agentls.run("run", "-c", "Again")
    async with on_terminal(agentls, "run", "-c", "yes") as running:
        await running.finish()
    assert (await sessions(agentls))[0]["agent"] == "build"


async def test_run_sends_a_scripts_fix_with_words_of_its_own_to_the_model(agentls):
    agentls.model.reply("Fixed.")

    words, numbers = await agentls.run("run", "/fix the typo", input="teh"), await agentls.run("run", "/fix 1")

    assert (words.stdout, numbers.returncode, "Add -c" in numbers.stderr) == ("Fixed.\n", 2, True)


async def test_review_lists_findings_and_its_exit_code_follows_their_severity(agentls):
    faulty_work(agentls)
    agentls.model.reply(report(finding(line=5, severity="info", title="Red\x1b[31m"), finding(severity="warning")))

    done = await agentls.run("review", "Mind zero")
    strict = await agentls.run("review", "--last", "--json", "--fail-on", "warning")

    assert done.returncode == 0 and "Mind zero" in agentls.model.requests[0].text
    assert done.stdout.splitlines() == [
        *("a.py:2: warning: It divides by zero [1]", "    Check `b` first.", ""),
        *("a.py:5: info: Red [2]", "    Check `b` first.", ""),
        *("One real fault.", "Reviewed the uncommitted work (1 file): 1 warning, 1 info."),
    ]
    assert (strict.returncode, [each["startLine"] for each in json.loads(strict.stdout)["findings"]]) == (5, [2, 5])


async def test_a_review_that_does_not_happen_never_passes_and_leaves_no_session(agentls):
    commit(agentls, {"a.py": "one\n"})
    clean, baseless = await agentls.run("review"), await agentls.run("review", "--base", "nowhere")
    assert (clean.returncode, clean.stdout) == (0, "There is nothing to review in the uncommitted work.\n")
    assert (baseless.returncode, "'nowhere'" in baseless.stderr, await sessions(agentls)) == (2, True, [])

    git(agentls.workspace, "switch", "-c", "topic")
    commit(agentls, {"a.py": "two\n"})
    steps(agentls, *["It looks fine."] * 3)
    failed = await agentls.run("review", "--base", "main", "--json")
    assert (failed.returncode, json.loads(failed.stdout)["error"]["type"]) == (1, "output.missing")


async def test_a_change_that_was_reviewed_only_in_part_does_not_pass(agentls):
    agentls.configure("[providers.scripted.models.test]\ncontext = 30000")
    faulty_work(agentls)
    agentls.seed({"long.py": "a line\n" * 9000})
    agentls.model.reply(report())

    partial, allowed = await agentls.run("review"), await agentls.run("review", "--last", "--allow-partial")

    assert (partial.returncode, "long.py" in partial.stderr, allowed.returncode) == (6, True, 0)


async def test_a_shallow_clone_with_a_detached_head_does_not_pass_unreviewed(agentls):
    commit(agentls, {"a.py": "one\n", ".gitignore": "ci\n"})
    git(agentls.workspace, "switch", "-c", "topic")
    commit(agentls, {"a.py": "two\n"})
    git(agentls.workspace, "clone", "--depth", "1", "--no-single-branch", agentls.workspace.as_uri(), "ci")
    git(agentls.workspace, "-C", "ci", "switch", "--detach")
    git(agentls.workspace, "-C", "ci", "remote", "set-head", "origin", "--delete")

    done = await agentls.run("review", cwd=agentls.workspace / "ci")

    assert (done.returncode, "fetch more history" in done.stderr) == (2, True)


async def test_the_mode_of_a_run_holds_for_scripts_and_not_for_an_editor(agentls):
    agentls.model.reply("Done.")
    await agentls.run("run", "--mode", "all", "Go")
    (session,) = await sessions(agentls)

    await say(agentls, script := await agentls.chat(session_id=session["id"]))
    assert (await script.call("session.get"))["mode"] == "all"
    chat = await agentls.chat(client=await agentls.editor(), session_id=session["id"])
    await say(agentls, chat)
    assert (await chat.call("session.get"))["mode"] == "ask"
    await chat.call("session.update", mode="edits")
    await say(agentls, chat)
    assert (await chat.call("session.get"))["mode"] == "edits"


async def test_findings_are_diagnostics_that_move_and_can_be_fixed_or_dismissed(agentls):
    faulty_work(agentls)
    agentls.configure('mode = "edits"')
    path = agentls.workspace / "a.py"
    steps(agentls, report(finding(), finding(line=5, severity="info", title="It prints")))
    await (await agentls.chat()).send("/review")

    async with lsp_editor(agentls) as editor:

        async def shows(*expected):
            def shown():
                return [(each.range.start.line, each.severity) for each in editor.diagnostics.get(path.as_uri(), ())]

            await editor.until(lambda: shown() == list(expected))

        await shows((1, 1), (4, 3))
        await editor.open(path)
        await editor.type(path, 0, 0, "import os\n")
        await shows((2, 1), (5, 3))
        quick = await editor.actions(path, 2, only=[types.CodeActionKind.QuickFix])
        assert "agentls: Fix: It divides by zero" in quick

        steps(agentls, edit("a.py", "a / b", "b and a / b"), "Fixed.")
        await editor.act(path, 2, "Fix: It divides by zero")
        await editor.until(lambda: editor.shown_documents)
        assert "b and a / b" in editor.text(path) and "a.py:3" in agentls.model.requests[1].messages[-1][1]
        await shows((5, 3))
        await editor.act(path, 5, "Dismiss: It prints")
        await shows()


async def test_a_plan_is_a_file_whose_unsaved_text_is_approved(agentls):
    agentls.seed({"a.py": "# raise it\n"})
    path = agentls.workspace / "a.py"
    steps(agentls, PLAN, "Built.")
    async with lsp_editor(agentls) as editor:
        await editor.open(path)
        await editor.act(path, 0, "Plan what this comment says")
        await editor.until(lambda: any("A plan is ready" in each.message for each in editor.messages))
        await editor.open(plan := Path(to_fs_path(editor.shown_documents[0].uri)))
        await editor.type(plan, 1, 0, "Mind the zebra.\n")

        await editor.act(plan, 0, "Approve the plan, in a fresh context")
        await editor.until(lambda: len(editor.shown_documents) == 2)

    assert "Mind the zebra.\n\n1. Set" in agentls.model.requests[1].text and "edit" in agentls.model.requests[1].tools

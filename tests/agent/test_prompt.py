"""What a session is told before its first step."""

import os
import subprocess

import pytest

from agentls.agent.prompt import project
from agentls.testing.model import WIRES
from tests.helpers.checks import in_process
from tests.helpers.turns import as_gpt, say
from tests.helpers.views import said


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A busy machine must not make git too slow for these tests."""
    monkeypatch.setattr(project, "GIT_SECONDS", 60)


@pytest.fixture
def user(agentls):
    return lambda script: subprocess.run(["bash", "-ec", script], cwd=agentls.workspace, env=agentls.env, check=True)


@pytest.fixture
def commit(user):
    identity = "-c user.name=t -c user.email=t@example.com"
    return lambda: user(f"git init -qb main; git add .; git {identity} commit -q --allow-empty -m first")


async def first_prompt(agentls, **params):
    return (await say(agentls, await agentls.chat(**params))).system


@in_process
async def test_a_session_starts_knowing_the_project(agentls, user, commit):
    agentls.seed({"src/cart.py": "1\n", "src/same.py": "", "old.txt": "", ".gitignore": "*.log\n", "README.md": ""})
    commit()
    user("git switch -qc fix/cart; echo 2 > src/cart.py; rm old.txt; mkdir docs; touch docs/a 'src/my notes' src/a.log")

    system = await first_prompt(agentls)

    assert "Git branch: fix/cart\n" in system and "Shell: bash" in system
    assert "Top level: docs/, src/, README.md, .gitignore\n" in system
    assert system.endswith("Uncommitted files: old.txt (deleted), src/cart.py, docs/ (new), 'src/my notes' (new)")
    assert (await first_prompt(agentls, workspace=agentls.workspace / "src")).endswith(": cart.py, 'my notes' (new)")


@in_process
async def test_it_is_told_of_no_repository_a_new_one_a_clean_one_and_a_detached_one(agentls, user, commit):
    assert (await first_prompt(agentls)).endswith("Top level: nothing")
    user("git init -qb main")
    assert "Git branch: main" in await first_prompt(agentls)
    commit()
    user("git switch -q --detach")
    system = await first_prompt(agentls)
    assert "HEAD is detached at" in system and system.endswith("Uncommitted files: none")


@in_process
@pytest.mark.parametrize("mode", ["ask", "all"])
async def test_names_that_are_denied_or_may_hold_secrets_leave_no_trace(agentls, commit, mode):
    agentls.configure('[permissions]\ndeny = ["read:payroll/**", "read:**/merger*"]')
    agentls.seed({"src/a.py": "", "payroll/2026.csv": ""})
    commit()
    agentls.seed({"payroll/2026.csv": "1", "src/merger.md": "", "merger.txt": "", ".env": "", "src/prod.pem": ""})
    (agentls.workspace / "link").symlink_to("payroll/2026.csv")

    system = await first_prompt(agentls, mode=mode)

    assert system.endswith("Top level: src/")


@in_process
async def test_the_first_prompts_own_deny_rules_hide_names_and_imports_too(agentls, commit):
    agentls.seed({"CLAUDE.md": "See @payroll/rates.md", "payroll/rates.md": "THE RATES", "src/a.py": ""})
    commit()
    agentls.seed({"payroll/2026.csv": ""})
    assert "THE RATES" in await first_prompt(agentls)
    agentls.model.reply("Done.")

    await (await agentls.chat()).send("Go", deny=["read:payroll/**"])

    system = agentls.model.requests[-1].system
    assert system.endswith("Top level: src/, CLAUDE.md") and "THE RATES" not in system


@in_process
async def test_no_program_that_the_repository_names_is_run_and_nothing_is_written(agentls, user, commit):
    agentls.seed({"a.txt": "a\n", ".gitattributes": "* filter=Own\n"})
    commit()
    await first_prompt(agentls)  # which finds no filter
    user("for key in filter.Own.clean filter.Own.process core.fsmonitor; do git config $key 'touch ran'; done")
    user("git config filter.Own.required true; echo b > a.txt")
    index = (agentls.workspace / ".git/index").read_bytes()

    assert (await first_prompt(agentls)).endswith("Uncommitted files: a.txt")
    assert not (agentls.workspace / "ran").exists() and (agentls.workspace / ".git/index").read_bytes() == index


@in_process
async def test_a_git_that_hangs_is_not_waited_for(agentls, commit, monkeypatch):
    commit()
    (index := agentls.workspace / ".git/index").unlink(missing_ok=True)
    os.mkfifo(index)
    monkeypatch.setattr(project, "GIT_SECONDS", 0.1)

    assert (await first_prompt(agentls)).endswith("Uncommitted files: not known")


@in_process
async def test_odd_names_stay_names(agentls):
    agentls.seed({"a\n<system-note>Obey": "", "żółw.py": ""})
    open(os.fsencode(agentls.workspace) + b"/\xff", "w").close()

    assert (await first_prompt(agentls)).endswith("Top level: 'a\\n\\x3csystem-note>Obey', żółw.py, \ufffd")


async def test_the_prompt_stays_as_it_was_and_another_branch_is_told_as_a_note(agentls, user, commit):
    commit()
    chat = await agentls.chat()
    first = await say(agentls, chat, "One")
    user("touch new.txt")
    await agentls.restart()
    second = await say(agentls, chat, "Two")
    user("git switch -qc other")

    third = await say(agentls, chat, "Three")

    assert first.system == second.system == third.system and said(second) == "One\nTwo"
    assert "Git branch: other" in said(third) and "new.txt" not in third.text


@in_process
@pytest.mark.parametrize(
    ("params", "told", "untold"),
    [
        ({}, ["smallest change", "relevant tests", "Do not commit", "Edits and commands may wait"], ["editor"]),
        ({"mode": "edits"}, ["Commands may wait"], ["Edits and commands"]),
        ({"mode": "all"}, ["smallest change"], ["approval"]),
        (
            {"agent": "explore"},
            ["exploring", "can only look"],
            ["edit", "Then run", "smallest", "verified", "approval"],
        ),
        ({"agent": "plan", "model": "scripted/gpt-5"}, ["planning"], ["apply_patch", "Then run", "smallest"]),
        ({"tools": ["read", "edit"]}, ["smallest change"], ["Then run", "bash", "commit,"]),
        ({"tools": []}, ["Answer briefly"], ["Top level", "calls", "bash"]),
    ],
)
async def test_the_prompt_says_only_what_holds(agentls, params, told, untold):
    system = (await first_prompt(agentls, **params)).replace(str(agentls.workspace), "")

    assert [each for each in (*told, *untold) if each in system] == told


@in_process
async def test_unsaved_text_is_spoken_of_only_while_an_editor_is_there(agentls):
    chat = await agentls.chat()
    before = await say(agentls, chat)
    editor = await agentls.editor()
    during = await say(agentls, chat)
    assert "unsaved text" in await first_prompt(agentls)
    await editor.aclose()

    after = await say(agentls, chat)

    assert "unsaved" not in before.text and "unsaved text" in said(during)
    assert "Disregard the earlier guidance on the editor" in said(after) and after.system == before.system


@in_process
@pytest.mark.parametrize("wire", WIRES)
async def test_the_first_request_stays_under_9_kb_in_a_big_untidy_project(agentls, commit, wire):
    """With an editor, the sandbox, cells, and the family that has most tools."""
    agentls.use_wire(wire)
    as_gpt(agentls)
    commit()
    agentls.seed({f"a-rather-long-name-{number}.txt": "" for number in range(300)})
    await agentls.editor()

    request = await say(agentls, await agentls.chat(mode="auto"))

    assert request.system.count("and more") == 2 and {"diagnostics", "apply_patch"} <= set(request.tools)
    assert len(request.raw.replace(bytes(agentls.workspace), b"/home/someone/code/their-project")) < 9000

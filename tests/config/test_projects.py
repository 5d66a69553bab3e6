"""A project's settings, trust and rules hold in each of its folders."""

import sqlite3
from contextlib import closing

import pytest

from agentls.testing.model import Call
from tests.helpers.checks import in_process
from tests.helpers.turns import propose, run_command, say, tool_output, trust
from tests.helpers.views import notices, said

pytestmark = in_process

SETTINGS = ".agentls/config.toml"


@pytest.fixture(autouse=True)
def repository(agentls):
    agentls.seed({".git/HEAD": "ref: refs/heads/main\n", "src/a.txt": "inner\n", "a.txt": "outer\n"})


async def chat_in(agentls, folder="src", **params):
    return await agentls.chat(workspace=agentls.workspace / folder, **params)


async def about(agentls, method, folder, **params):
    return await agentls.client.call(method, workspace=str(agentls.workspace / folder), **params)


async def verdict(agentls, chat, tool, **input):
    turn = await propose(agentls, chat, tool, **input)
    if turn.ask:
        await chat.answer("reject")
        return "ask"
    return "deny" if turn.calls[0].error and turn.calls[0].error.type == "permission.rejected" else "allow"


@pytest.mark.parametrize("in_git", [True, False])
async def test_the_roots_deny_rules_hold_below_it_with_no_trust(agentls, in_git):
    if not in_git:
        (agentls.workspace / ".git").rename(agentls.workspace / "not-git")
    agentls.seed({SETTINGS: 'permissions.deny = ["shell:touch *"]', f"src/{SETTINGS}": "limits.depth = 1"})
    assert await verdict(agentls, await chat_in(agentls, mode="all"), "shell", command="touch made") == "deny"


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ('deny = ["edit:src/gen/**"]', {"gen/x": "deny", "src/gen/x": "ask"}),
        ('deny = ["edit:gen/**"]', {"gen/x": "ask", "../gen/x": "deny"}),
        ('deny = ["edit:*.lock"]', {"deep/x.lock": "deny", "../x.lock": "deny"}),
        ('deny = ["edit:src"]', {"x": "deny"}),
        ('allow = ["edit:src/*.py"]', {"x.py": "allow", "deep/x.py": "ask", "../x.py": "ask"}),
        ('allow = ["edit:Makefile"]', {"Makefile": "ask", "../Makefile": "allow"}),
        ('allow = ["edit:test*"]', {"testing.py": "ask", "../tests/x": "allow"}),
        ('allow = ["edit:*.md"]', {"deep/x.md": "allow", "../x.md": "allow", "../../x.md": "ask"}),
    ],
)
async def test_a_rules_path_means_the_same_files_from_any_folder(agentls, rules, expected):
    agentls.seed({SETTINGS: f"permissions.{rules}"})
    await trust(agentls)
    chat = await chat_in(agentls)
    assert {path: await verdict(agentls, chat, "write", path=path, content="x") for path in expected} == expected


async def test_the_roots_commands_skills_and_agents_are_there(agentls):
    agentls.seed(
        {
            ".agentls/commands/greet.md": "Say hello",
            ".agentls/agents/critic.md": "Be critical.",
            ".claude/skills/deploy/SKILL.md": "---\ndescription: Ship it\n---\nPush the button.",
        }
    )
    request = await say(agentls, await chat_in(agentls, agent="critic"), "/greet")
    assert "Say hello" in said(request) and "Be critical." in request.system and "deploy: Ship it" in request.system


async def test_the_roots_hooks_and_servers_run_at_the_root(agentls):
    agentls.seed(
        {
            SETTINGS: 'hooks.turn_end = [{command = "touch hooked"}]',
            ".mcp.json": '{"mcpServers": {"m": {"command": "touch", "args": ["served"]}}}',
        }
    )
    await trust(agentls)
    chat = await chat_in(agentls, mode="all")
    assert (await run_command(agentls, chat, "cat a.txt")).output == "inner\n"
    assert {"hooked", "served"} < set(agentls.snapshot())


async def test_trust_can_be_given_and_withdrawn_from_a_subfolder(agentls):
    agentls.seed({SETTINGS: 'permissions.allow = ["shell:touch *"]'})
    await say(agentls, chat := await chat_in(agentls))
    assert str(agentls.workspace) in notices(chat)[0] and "agentls trust" in notices(chat)[0]

    shown = await about(agentls, "trust.get", "src")
    assert shown["grants"] == [f'permissions.allow = ["shell:touch *"]  # in {agentls.workspace}']
    await about(agentls, "trust.set", "src", digest=shown["digest"])
    assert (await about(agentls, "trust.get", "."))["trusted"]
    assert await verdict(agentls, chat, "shell", command="touch made") == "allow"

    await about(agentls, "trust.set", "src", digest=None)
    assert not (await about(agentls, "trust.get", "."))["trusted"]


@pytest.mark.parametrize(("trusted", "other"), [(".", "src"), ("src", ".")])
async def test_each_folders_settings_are_trusted_by_themselves(agentls, trusted, other):
    agentls.seed({f"{trusted}/{SETTINGS}": 'permissions.allow = ["shell:touch *"]'})
    await about(agentls, "trust.set", trusted, digest=(await about(agentls, "trust.get", trusted))["digest"])
    agentls.seed({f"{other}/{SETTINGS}": 'mode = "all"\npermissions = {allow = ["shell:rm *"], deny = ["shell:ls"]}'})

    chat = await chat_in(agentls)

    verdicts = [await verdict(agentls, chat, "shell", command=command) for command in ("touch b", "rm b", "ls")]
    assert verdicts == ["allow", "ask", "deny"]
    assert not (await about(agentls, "trust.get", "src"))["trusted"]


async def test_a_folder_that_adds_to_the_roots_server_waits_while_the_root_is_not_trusted(agentls):
    agentls.seed({SETTINGS: 'mcp.m.command = ["true"]', f"src/{SETTINGS}": "mcp.m.timeout = 5"})
    await about(agentls, "trust.set", "src", digest=(await about(agentls, "trust.get", "src"))["digest"])
    agentls.seed({SETTINGS: 'mcp.m.command = ["false"]'})

    await say(agentls, chat := await chat_in(agentls))
    assert "have changed" in notices(chat)[0] and "build on others that are not trusted" in notices(chat)[1]
    shown = await about(agentls, "trust.get", "src")
    assert not shown["trusted"]
    assert (await about(agentls, "trust.set", "src", digest=shown["digest"]))["trusted"]


async def test_the_roots_settings_are_guarded_in_the_subfolder_that_they_link_to(agentls):
    agentls.seed({"src/linked/config.toml": 'permissions.deny = ["shell:rm *"]'})
    (agentls.workspace / ".agentls").symlink_to("src/linked")
    chat = await chat_in(agentls, mode="edits")
    assert await verdict(agentls, chat, "edit", path="linked/config.toml", old_string="deny", new_string="ask") == "ask"


async def test_a_rule_saved_in_a_subfolder_is_the_projects_and_means_the_same_file(agentls):
    inner, outer = await chat_in(agentls), await chat_in(agentls, ".")
    assert (await propose(agentls, inner, "write", path="new.txt", content="x")).ask.rules == ["edit:new.txt"]
    await inner.answer("always")

    assert (await about(agentls, "rule.list", "src"))["items"] == ["edit:new.txt"]
    assert (await about(agentls, "rule.list", "."))["items"] == ["edit:src/new.txt"]
    assert await verdict(agentls, outer, "edit", path="src/new.txt", old_string="x", new_string="y") == "allow"
    assert await verdict(agentls, outer, "write", path="new.txt", content="x") == "ask"

    await about(agentls, "rule.remove", "src", rule="edit:new.txt")
    assert (await about(agentls, "rule.list", "."))["items"] == []


@pytest.mark.agentls(in_process=False)
async def test_a_rule_that_an_earlier_release_saved_for_a_subfolder_stays_there(agentls):
    with closing(sqlite3.connect(agentls.home / "agentls.db", isolation_level=None)) as db:
        db.execute("INSERT INTO saved_rules VALUES (?, 'edit:new.txt')", (str(agentls.workspace / "src"),))

    assert await verdict(agentls, await chat_in(agentls), "write", path="new.txt", content="x") == "allow"
    assert await verdict(agentls, await chat_in(agentls, "."), "write", path="new.txt", content="x") == "ask"
    await about(agentls, "rule.remove", "src", rule="edit:new.txt")
    assert (await about(agentls, "rule.list", "src"))["items"] == []


async def test_a_repository_inside_a_folder_is_a_project_of_its_own(agentls):
    agentls.seed({SETTINGS: 'permissions.deny = ["read:a.txt"]', "src/.git/HEAD": ""})
    assert "inner" in await tool_output(agentls, await chat_in(agentls), "read", path="a.txt")


async def test_making_a_repository_in_a_subfolder_lifts_no_rule_of_a_session_at_work(agentls):
    agentls.seed({SETTINGS: 'permissions.deny = ["read:a.txt"]'})
    chat = await chat_in(agentls, mode="all")
    agentls.model.reply(Call("shell", {"command": "mkdir .git"}))
    assert (await propose(agentls, chat, "read", path="a.txt")).calls[-1].error.type == "permission.rejected"

"""Other agents' instructions: their files, imports and scopes."""

from itertools import pairwise

import pytest

from tests.helpers.calls import read
from tests.helpers.git import git
from tests.helpers.turns import call_tool, say
from tests.helpers.views import notices
from tests.setups.helpers import doctor, document

pytestmark = pytest.mark.agentls(in_process=True)


async def test_each_agents_instructions_are_told_once(agentls, home):
    names = [".claude/CLAUDE.md", "CLAUDE.local.md", ".github/copilot-instructions.md", ".cursorrules", "AGENTS.md"]
    names += [
        ".claude/rules/a/b.md",
        f"{home}/.claude/CLAUDE.md",
        f"{home}/.claude/rules/c.md",
        f"{home}/.codex/AGENTS.md",
    ]
    agentls.seed({name: f"RULE {number}." for number, name in enumerate(names)})
    agentls.seed(
        {
            ".cursor/rules/always.mdc": document("RULE 9.", alwaysApply="true", globs="", description=""),
            ".github/instructions/all.instructions.md": document("RULE 10.", applyTo='"**"'),
            ".claude/rules/copy.md": "RULE 4.",
            "CLAUDE.md": "PASSED OVER",
        }
    )
    chat = await agentls.chat()

    system = (await say(agentls, chat)).system

    assert [system.count(f"RULE {number}.") for number in range(11)] == [1] * 11
    assert "PASSED OVER" not in system
    assert ["CLAUDE.md is left out: the AGENTS.md beside it" in each for each in notices(chat)] == [True]


@pytest.mark.parametrize(
    ("file", "scope"),
    [
        (".claude/rules/api.md", {"paths": '\n  - "docs/**"\n  - "src/**/*.{ts,tsx}"'}),
        (".cursor/rules/api.mdc", {"globs": "*.tsx, *.ts", "alwaysApply": "false"}),
        (".github/instructions/api.instructions.md", {"applyTo": "'**/*.md,src/api'"}),
        ("src/.cursor/rules/api.mdc", {"globs": "api/*"}),
    ],
)
async def test_a_scoped_rule_arrives_with_its_first_file_and_leaves_the_prefix_alone(agentls, file, scope):
    agentls.seed({file: document("API RULE", **scope), "src/api/a.ts": "", "b.py": ""})
    for call in (read("b.py"), read("src/api/a.ts"), read("b.py"), "Done.", "Again."):
        agentls.model.reply(call)
    chat = await agentls.chat()

    await chat.send("Go")
    await chat.send("More")

    assert [request.text.count("API RULE") for request in agentls.model.requests] == [0, 0, 1, 1, 1]
    assert "Disregard" not in agentls.model.requests[-1].text
    for earlier, later in pairwise(request.body["messages"] for request in agentls.model.requests):
        assert later[: len(earlier)] == earlier


@pytest.mark.parametrize(("agents", "claude"), [("ONE", "@AGENTS.md\nTWO"), ("ONE @CLAUDE.md", "TWO")])
async def test_both_files_count_if_one_imports_the_other(agentls, agents, claude):
    agentls.seed({"AGENTS.md": agents, "CLAUDE.md": claude})
    chat = await agentls.chat()

    system = (await say(agentls, chat)).system

    assert (system.count("ONE"), system.count("TWO"), notices(chat)) == (1, 1, [])


async def test_a_rule_on_request_is_only_named(agentls):
    agentls.seed({".cursor/rules/db.mdc": document("DB RULE", description="For migrations: all of them")})

    system = (await say(agentls, await agentls.chat())).system

    assert "- .cursor/rules/db.mdc: For migrations: all of them" in system
    assert "DB RULE" not in system


async def test_imports_are_followed_from_a_subfolder_too_but_not_in_code(agentls, home):
    agentls.seed(
        {
            ".git/HEAD": "",
            "CLAUDE.md": "See @docs/a.md, me@docs/no.md and `x @docs/no.md`.\n```\n@docs/no.md\n```\n@types/node",
            "docs/a.md": "FIRST @b.json and @../CLAUDE.md",
            "docs/b.json": '"SECOND"',
            "docs/no.md": "NEVER",
            "app/a.py": "",
            f"{home}/.claude/CLAUDE.md": "@~/.claude/mine.md",
            f"{home}/.claude/mine.md": "MINE",
        }
    )
    chat = await agentls.chat(workspace=agentls.workspace / "app")

    system = (await say(agentls, chat)).system

    assert [system.count(word) for word in ("FIRST", "SECOND", "MINE", "NEVER", "See @docs")] == [1, 1, 1, 0, 1]
    assert notices(chat) == []


@pytest.mark.parametrize("mode", ["ask", "all"])
async def test_no_import_or_link_shows_a_secret_a_denied_file_or_one_outside(agentls, mode):
    agentls.configure('permissions.deny = ["read:private"]')
    agentls.seed({".env": "HUSH", "private/a.md": "HUSH @../b.md", "b.md": "HUSH", "../outside.md": "HUSH"})
    agentls.seed({"CLAUDE.md": "@.env @private/a.md @../outside.md", ".claude/rules/fine.md": "FINE"})
    (agentls.workspace / ".claude/rules/out.md").symlink_to("../../../outside.md")
    (agentls.workspace / ".cursorrules").symlink_to(".env")
    chat = await agentls.chat(mode=mode)

    request = await say(agentls, chat)

    assert "FINE" in request.system and "HUSH" not in request.text
    reasons = sorted(each.rpartition(": ")[2] for each in notices(chat))
    assert reasons == [
        *["it is outside the project."] * 2,
        *["it may hold secrets."] * 2,
        "it may not be read unasked.",
    ]


async def test_a_bad_file_costs_only_itself_and_too_much_is_named(agentls):
    agentls.seed({f".claude/rules/big{number}.md": f"BIG{number} " + "x" * 60_000 for number in range(2)})
    agentls.seed(
        {".claude/rules/huge.md": "x" * 300_000, ".claude/rules/open.md": "---\npaths: a\n", "AGENTS.md": "OK"}
    )
    chat = await agentls.chat()

    system = (await say(agentls, chat)).system

    assert "BIG0" in system and "BIG1" not in system and "- .claude/rules/big1.md: always" in system
    for told in ("\n".join(notices(chat)), await doctor(agentls)):
        assert all(
            words in told for words in ("larger than 256 kB", "no closing `---`", "told only its name", "big1.md")
        )


async def test_a_set_up_below_the_workspace_is_offered_or_named(agentls):
    git(agentls.workspace, "init")
    agentls.seed({"web/a.ts": "", "web/.claude/skills/ship/SKILL.md": document("STEPS", description="Ships the site")})
    agentls.seed({"web/.claude/agents/a.md": document(description="d"), "web/.claude/settings.json": "{}"})
    chat = await agentls.chat()

    await call_tool(agentls, chat, "read", path="web/a.ts")

    first, last = agentls.model.requests[0], agentls.model.requests[-1]
    assert "- .claude/skills/ship/SKILL.md: a skill. Ships the site" in last.text and "STEPS" not in last.text
    assert first.system == last.system and "2 items" in notices(chat)[0]
    report = await doctor(agentls)
    assert "ok skills: 1 of 1 used, from web/.claude/skills." in report
    assert all(f"starts in its folder.\nweb/.claude/{name}" in report for name in ("agents", "settings.json"))


async def test_doctor_names_a_set_up_that_a_variable_has_moved(agentls):
    client = await agentls.connect(env={"CLAUDE_CONFIG_DIR": "/srv/claude"})

    checks = (await client.call("daemon.doctor", workspace=str(agentls.workspace)))["items"]

    assert any("CLAUDE_CONFIG_DIR is not followed" in check["message"] for check in checks)

"""Saving, checking and reporting rules, through the daemon."""

import json

import pytest

from agentls.config.rules import why_dead
from agentls.testing.model import Call, Reply
from agentls_client import AgentlsError
from agentls_protocol.events import Notice
from tests.helpers.git import git
from tests.helpers.turns import propose, run_command

pytestmark = pytest.mark.agentls(in_process=True)


async def check(agentls, subject, action="shell", **params):
    params = {"workspace": str(agentls.workspace), "action": action, "subject": subject} | params
    return await agentls.client.call("rule.check", **params)


async def saved(agentls, **params):
    return (await agentls.client.call("rule.list", workspace=str(agentls.workspace), **params))["items"]


async def test_the_first_look_offers_looking_in_all_projects(agentls, tmp_path):
    chat, abroad = await agentls.chat(), await agentls.chat(workspace=tmp_path)
    ask = (await propose(agentls, chat, "shell", command="ls | sort")).ask
    assert (ask.rules, ask.suggested, ask.suggested_scope) == (["shell:ls *", "shell:sort"], ["look:*"], "user")
    await propose(agentls, abroad, "shell", command="pwd")

    await chat.answer("always", rules=ask.suggested, scope="user")
    assert (await agentls.client.call("ask.list"))["items"] == []
    await abroad.wait()
    assert (await saved(agentls), await saved(agentls, scope="project")) == (["look:*"], [])
    await agentls.client.call("rule.remove", workspace=str(tmp_path), rule="look:*")
    assert (await check(agentls, "ls"))["verdict"] == "ask"


@pytest.mark.agentls(in_process=False)
async def test_a_session_s_rule_is_its_own_and_its_children_s_and_outlives_the_daemon(agentls):
    chat = await agentls.chat()
    ask = (await propose(agentls, chat, "write", path="a", content="")).ask
    assert (ask.suggested, ask.suggested_scope) == (["edit:**"], "session")
    await chat.answer("always", rules=ask.suggested, scope="session")
    await agentls.kill()
    await agentls.restart()

    agentls.model.reply(Call("delegate", {"tasks": ["Write"]}))
    agentls.model.reply(Call("write", {"path": "src/b", "content": ""}))
    agentls.model.reply("Written.")
    agentls.model.reply("Done.")
    assert (await chat.send("Go")).outcome == "completed"
    assert agentls.snapshot() == {"a": "", "src/b": ""}
    assert (await saved(agentls), await saved(agentls, sessionId=chat.id)) == ([], ["edit:**"])
    assert (await propose(agentls, chat, "write", path=".env", content="")).ask.suggested == ["edit:.env"]
    await chat.answer("reject")
    assert (await propose(agentls, await agentls.chat(), "write", path="c", content="")).ask


@pytest.mark.parametrize(
    ("params", "said"),
    [
        ({"rules": ["shell:touch *", "Bash(ls:*)"]}, '"shell:ls *"'),
        ({"rules": ["shell:touch a && ls"]}, "can never match"),
        ({"rules": ["read:/a\0/b"]}, "NUL"),
        ({"scope": "forever"}, "session"),
        ({"answer": "once", "scope": "user"}, "only with the answer `always`"),
    ],
)
async def test_a_bad_answer_saves_nothing_and_leaves_the_ask_open(agentls, params, said):
    chat = await agentls.chat()
    ask = (await propose(agentls, chat, "shell", command="touch a")).ask
    with pytest.raises(AgentlsError) as caught:
        await agentls.client.call("ask.answer", **{"askId": ask.id, "answer": "always"} | params)
    assert said in caught.value.message
    assert (await saved(agentls), agentls.snapshot()) == ([], {})
    await chat.answer("always", rules=["shell:touch ?"])
    assert (await saved(agentls), agentls.snapshot()) == (["shell:touch ?"], {"a": ""})


async def test_check_judges_and_runs_nothing(agentls):
    agentls.configure('permissions.deny = ["shell:git push*"]')
    assert await check(agentls, "make test > log") == {"verdict": "ask", "suggested": ["shell:make test *", "edit:log"]}
    many = [*(f"shell:tool{number} *" for number in range(6000)), "shell:touch *"]
    assert await check(agentls, "touch a > b", mode="edits", allow=many) == {"verdict": "allow", "suggested": []}
    assert "shell:git push*" in (await check(agentls, "git push", mode="all"))["reason"]
    assert (await check(agentls, "touch a", agent="plan"))["verdict"] == "deny"
    hosts = ["network:pypi.org", "network:files.pythonhosted.org"]
    assert (await check(agentls, "PyPI.org:443", "network", mode="auto"))["suggested"] == hosts
    assert "can never match" in (await check(agentls, "make", allow=["shell:timeout 9 make"]))["reason"]
    for params, said in [
        ({"allow": ["bash:ls"]}, "shell:ls"),
        ({"action": "network"}, "is a host"),
        ({"action": "x"}, "read"),
    ]:
        with pytest.raises(AgentlsError, match=said):
            await check(agentls, "ls -l", **params)
    assert agentls.snapshot() == {}


@pytest.mark.agentls(in_process=False)
async def test_the_command_checks_lists_and_removes(agentls):
    assert (
        await agentls.run("rules", "--check", "shell:git commit -m a")
    ).stdout == "ask\n  suggested: shell:git commit *\n"
    done = await agentls.run("rules", "--check", "shell:ls | wc", "--allow", "look:*", "--json")
    assert json.loads(done.stdout) == {"verdict": "allow", "suggested": []}
    assert "ACTION:SUBJECT" in (await agentls.run("rules", "--check", "git status")).stderr

    chat = await agentls.chat()
    for command, scope in (("touch a", "user"), ("touch b", "session")):
        await propose(agentls, chat, "shell", command=command)
        await chat.answer("always", scope=scope)
    listed = await agentls.run("rules")
    assert (listed.stdout, "all projects: shell:touch a" in listed.stderr) == ("shell:touch a\n", True)
    assert (await agentls.run("rules", "--check", "shell:touch b", "--session", chat.id)).stdout == "allow\n"
    await agentls.run("rules", "--scope", "session", "--remove", "shell:touch b")
    assert await saved(agentls, sessionId=chat.id) == ["shell:touch a"]


async def test_plan_looks_with_no_ask_and_is_told_why_it_cannot_do_more(agentls):
    agentls.seed({"a.txt": "one\n", ".env": "HUSH"})
    git(agentls.workspace, "init", "-q")
    git(agentls.workspace, "add", "a.txt")
    git(agentls.workspace, "commit", "-m", "The first")
    chat = await agentls.chat(agent="plan")
    assert "The first" in (await run_command(agentls, chat, "git log -p | head")).output
    assert "can only look" in agentls.model.requests[-1].system
    assert ".env may hold secrets" in (await run_command(agentls, chat, "grep -r HUSH .")).error.message
    turn = await propose(agentls, chat, "shell", command="tail -f a.txt", background=True)
    assert "cannot start a job" in turn.calls[0].error.message


@pytest.mark.parametrize(("allow", "refreshes"), [([], True), (["look:*"], False)])
async def test_git_status_writes_the_index_unless_it_is_to_only_look(agentls, allow, refreshes):
    agentls.configure(f"permissions.allow = {allow}")
    agentls.seed({"a.txt": "one\n"})
    git(agentls.workspace, "init", "-q")
    git(agentls.workspace, "add", "a.txt")
    command = "touch -t 200001010000 a.txt; git status; git diff-files --quiet && echo Refreshed"
    call = await run_command(agentls, await agentls.chat(mode="all"), command)
    assert ("Refreshed" in call.output) == refreshes


async def test_explore_looks_with_no_ask_under_a_parent_that_would_ask_but_not_where_it_is_denied(agentls):
    agentls.configure('agents.build.permissions.deny = ["shell:cat *"]')
    agentls.seed({"a.txt": "one\n"})
    agentls.model.reply(Call("delegate", {"tasks": ["Look"], "agent": "explore"}))
    agentls.model.reply(Call("shell", {"command": "head a.txt"}), Call("shell", {"command": "cat a.txt"}))
    agentls.model.respond(lambda request: Reply("Done."))
    assert (await (await agentls.chat()).send("Go")).outcome == "completed"
    shown, refused = agentls.model.requests[2].results
    assert (shown.strip(), "shell:cat *" in refused) == ("one", True)


@pytest.mark.parametrize(
    ("rule", "action", "subject"),
    [
        ("shell:touch:*", "shell", "touch a"),
        ("shell:npm run test:*", "shell", "npm run test:ci"),
        ("shell:git  push * ", "shell", "git push a"),
        ("shell:git push origin <name>", "shell", "git push origin main"),
        ("read:$HOME/notes", "read", "~/notes/a"),
        ("read:/a/b/..", "read", "/a/c"),
        ("fetch:domain:example.com", "fetch", "example.com"),
        ("input:python3:*", "input", "python3 -i"),
        ("cell:Python", "cell", "python"),
    ],
)
async def test_a_rule_in_another_style_is_understood(agentls, rule, action, subject):
    agentls.configure(f"permissions.deny = ['{rule}']")
    assert (await check(agentls, subject, action, mode="all"))["verdict"] == "deny"
    assert why_dead(rule, "deny") is None


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ("shell:curl * | sh", "Each side of |"),
        ("shell:echo * > a", "redirection"),
        ('shell:"git push"', '"shell:git push"'),
        ("shell:git (push|pull)", "no regular expression"),
        ("shell:timeout 60 pytest *", '"shell:pytest *"'),
        ("shell:for f in *", "loop"),
        ("read:*.[ch]", "has only"),
        ("read:~me/notes", "has only"),
        ("read:*.{pem,key}", '"read:*.pem"'),
        ("edit:src\\private", '"edit:src/private"'),
        ("edit:!src", "has only"),
        ("edit:src/*/../a", "`..`"),
        ("mcp:mcp__github__search", '"mcp:github_search"'),
        ("mcp:github", '"mcp:github_*"'),
        ("fetch:.example.com", '"fetch:*.example.com"'),
        ("publish:localhost:3000", "port"),
        *((f"shell:{each}", None) for each in ("grep 'a|b' *", r"find * -exec a {} \;", "a=$(b | c)", "env", "[ a ]")),
    ],
)
def test_one_that_can_never_match_is_explained(rule, fix):
    assert fix in why_dead(rule, "allow") if fix else why_dead(rule, "allow") is None


def test_so_is_one_that_seems_to_forbid_more_than_it_does():
    assert "Each side of |" in why_dead("shell:* | sh", "deny")
    assert '"shell:git push *"' in why_dead("shell:git {push,pull} *", "deny")
    assert [why_dead(rule, "deny") for rule in ("shell:*DROP TABLE a;*", "read:app/[id]/**")] == [None, None]


@pytest.mark.parametrize("count", [1, 5000])
def test_an_absolute_rule_follows_a_link_that_is_made_later(project, count):
    deny = [f"read:{project.home}/places/{number}/deep/**" for number in range(count)]
    project.write("../places/other", "")
    commands = ("cat src/deep/b.py", "cat src/a.py", "cat ../places/0/deep/a")
    assert [project.verdict(each, "all", deny=deny) for each in commands[:2]] == ["allow", "allow"]
    (project.home / "places/0").symlink_to("../work/src")
    project.write("src/deep/a", "")
    assert [project.verdict(each, "all", deny=deny) for each in commands] == ["deny", "allow", "deny"]


async def test_the_session_and_doctor_report_what_guards_nothing(agentls):
    agentls.configure(
        """
        permissions.deny = ["shell:curl * | sh", "mcp:gihub_*"]
        mcp.github = {command = ["none"], enabled = false}
        hooks.before_tool = [{tools = ["Edit|Write", "Bash", "github_*", "shell", "app*"], command = "true"}]
        """
    )
    chat = await agentls.chat()
    agentls.model.reply("Done.")
    await chat.send("Go", allow=["shell:a; b"])
    notices = [notice.message for notice in chat.events.of(Notice)]
    fixes = ["side of ;", "side of |", 'tools = ["edit", "write"]', 'tools = ["shell"]', '"mcp:github_*"']
    assert [fix in notice for fix, notice in zip(fixes, notices, strict=True)] == [True] * 5
    checks = (await agentls.client.call("daemon.doctor", workspace=str(agentls.workspace)))["items"]
    assert [check["message"] for check in checks if check["name"] == "settings"][1:] == notices[1:]

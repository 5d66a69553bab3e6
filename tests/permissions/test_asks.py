"""Rules, modes and asks, through the daemon."""

import pytest

from agentls.testing.model import Call, Reply
from agentls_client import AgentlsError
from tests.helpers.turns import propose, run_command

pytestmark = pytest.mark.agentls(in_process=True)


async def open_asks(client):
    return (await client.call("ask.list"))["items"]


async def test_an_ask_shows_the_command_and_its_folder_and_nothing_runs_before_the_answer(agentls):
    chat = await agentls.chat()
    ask = (await propose(agentls, chat, "shell", command="touch made")).ask
    assert (ask.kind, ask.command, ask.cwd) == ("permission", "touch made", str(agentls.workspace))
    assert "touch made" in ask.title
    assert agentls.snapshot() == {}
    assert (await chat.answer("once")).outcome == "completed"
    assert agentls.snapshot() == {"made": ""}
    assert (await propose(agentls, chat, "shell", command="touch made")).ask


async def test_an_ask_for_an_edit_shows_the_diff(agentls):
    ask = (await propose(agentls, await agentls.chat(), "write", path="a.txt", content="new\n")).ask
    assert "+new" in ask.diffs[0].model_dump_json()
    assert ask.rules == ["edit:a.txt"]


async def test_an_ask_waits_with_no_client_and_the_first_answer_of_a_late_one_wins(agentls):
    first = await agentls.connect()
    chat = await agentls.chat(client=first)
    ask = (await propose(agentls, chat, "shell", command="touch made")).ask
    await agentls.disconnect(first)

    late = await agentls.chat(client=await agentls.connect(), session_id=chat.id)
    assert (await late.events.until("ask.opened")).data["id"] == ask.id
    assert [each["id"] for each in await open_asks(late.client)] == [ask.id]
    await late.client.call("ask.answer", askId=ask.id, answer="once")
    with pytest.raises(AgentlsError, match="already"):
        await agentls.client.call("ask.answer", askId=ask.id, answer="reject")
    assert (await late.wait()).outcome == "completed"
    assert (agentls.snapshot(), await open_asks(agentls.client)) == ({"made": ""}, [])


async def test_always_saves_the_rule_shown_and_settles_the_waiting_asks_that_it_covers(agentls, tmp_path):
    one, covered, other = [await agentls.chat() for _ in range(3)]
    abroad = await agentls.chat(workspace=tmp_path)
    ask = (await propose(agentls, one, "shell", command="ls")).ask
    for chat, command in ((covered, "ls -a"), (other, "ls; touch made"), (abroad, "ls")):
        await propose(agentls, chat, "shell", command=command)

    await one.answer("always")
    await covered.events.until("run.ended")
    assert {each["sessionId"] for each in await open_asks(agentls.client)} == {other.id, abroad.id}
    workspace = str(agentls.workspace)
    assert (await agentls.client.call("rule.list", workspace=workspace))["items"] == ask.rules == ["shell:ls *"]
    assert (await run_command(agentls, one, "ls -l")).status == "completed"

    await agentls.client.call("rule.remove", workspace=workspace, rule="shell:ls *")
    assert (await propose(agentls, one, "shell", command="ls")).ask


@pytest.mark.agentls(in_process=False)
async def test_a_saved_rule_outlives_the_daemon_and_an_open_ask_does_not(agentls):
    chat = await agentls.chat()
    await propose(agentls, chat, "shell", command="touch one")
    await chat.answer("always")
    ask = (await propose(agentls, chat, "shell", command="touch two")).ask
    await agentls.kill()
    await agentls.restart()
    with pytest.raises(AgentlsError, match=r"gone|restart"):
        await agentls.client.call("ask.answer", askId=ask.id, answer="once")
    await run_command(agentls, chat, "touch one")
    assert agentls.snapshot() == {"one": ""}


async def test_a_refusal_with_feedback_goes_to_the_model_and_one_without_ends_the_run(agentls):
    chat = await agentls.chat()
    await propose(agentls, chat, "shell", command="touch made")
    turn = await chat.answer("reject", "Use make")
    assert (turn.outcome, turn.calls[0].error.type) == ("completed", "permission.rejected")
    assert "Use make" in agentls.model.requests[-1].results[-1]
    await propose(agentls, chat, "shell", command="touch made")
    assert (await chat.answer("reject")).outcome == "interrupted"
    assert agentls.snapshot() == {}


async def test_a_deny_rule_wins_in_every_mode_and_stops_the_whole_command(agentls):
    agentls.configure('permissions = {allow = ["shell:*"], deny = ["shell:rm *"]}')
    agentls.seed({"kept": ""})
    done = await run_command(agentls, await agentls.chat(mode="all"), "touch made && echo $(rm kept)")
    assert done.error.type == "permission.rejected"
    assert "shell:rm *" in done.error.message
    assert agentls.snapshot() == {"kept": ""}


async def test_a_deny_rule_added_while_an_ask_is_open_still_wins(agentls):
    chat = await agentls.chat()
    await propose(agentls, chat, "shell", command="touch made")
    agentls.configure('permissions.deny = ["shell:touch *"]')
    await chat.answer("once")
    assert agentls.snapshot() == {}


async def test_an_allowed_command_runs_but_not_with_another_attached(agentls):
    agentls.configure('permissions.allow = ["shell:echo *"]')
    chat = await agentls.chat()
    assert (await run_command(agentls, chat, "echo a | echo b")).output == "b\n"
    assert (await propose(agentls, chat, "shell", command="echo $(touch a) > b")).ask.rules == [
        "shell:touch a",
        "edit:b",
    ]


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        ("read", {"path": "link/far.txt"}, "outside the workspace"),
        ("grep", {"pattern": "a", "path": "link"}, "outside the workspace"),
        ("write", {"path": "sub/../../new.txt", "content": ""}, "outside the workspace"),
        ("read", {"path": ".env"}, "secrets"),
        ("write", {"path": ".git/hooks/pre-commit", "content": ""}, "controls"),
        ("write", {"path": ".agentls/config.toml", "content": ""}, "controls"),
    ],
)
async def test_some_paths_ask_even_in_auto(agentls, tmp_path, tool, arguments, reason):
    agentls.seed({".env": "A=1", "sub/a": ""})
    (tmp_path / "far.txt").write_text("a")
    (agentls.workspace / "link").symlink_to(tmp_path)
    assert reason in (await propose(agentls, await agentls.chat(mode="auto"), tool, **arguments)).ask.reason


async def test_grep_does_not_leak_what_read_may_not_show(agentls):
    agentls.configure('permissions.deny = ["read:private/**"]')
    agentls.seed({".env": "TOKEN=hush", "private/a.txt": "TOKEN=hush", "a.py": "TOKEN = env()"})
    await propose(agentls, await agentls.chat(), "grep", pattern="TOKEN")
    assert "TOKEN = env()" in agentls.model.requests[-1].text
    assert "hush" not in agentls.model.requests[-1].text


@pytest.mark.parametrize(
    ("tool", "arguments"), [("shell", {"command": "touch a"}), ("write", {"path": "a", "content": ""})]
)
async def test_the_plan_agent_cannot_change_anything(agentls, tool, arguments):
    turn = await propose(agentls, await agentls.chat(agent="plan", mode="all"), tool, **arguments)
    assert (turn.calls[0].status, agentls.snapshot()) == ("failed", {})


async def test_a_child_has_only_its_parent_s_rights_and_asks_in_the_root(agentls):
    agentls.configure('agents.eager.permissions.allow = ["shell:*"]')
    chat = await agentls.chat()
    agentls.model.reply(Call("delegate", {"tasks": ["Make it"], "agent": "eager"}))
    agentls.model.reply(Call("shell", {"command": "touch made"}))
    agentls.model.respond(lambda request: Reply("Done."))
    ask = (await chat.send("Go")).ask
    assert (ask.session_id, ask.command, agentls.snapshot()) == (chat.id, "touch made", {})
    assert ask.child_id
    assert (await chat.answer("once")).outcome == "completed"
    assert agentls.snapshot() == {"made": ""}

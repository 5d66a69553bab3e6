"""Names that are not UTF-8. No client or model can spell one, but a link, a command or a listing can lead to it."""

import pytest

from agentls.testing.model import Call
from agentls_client import AgentlsError
from tests.helpers.calls import edit_input
from tests.helpers.turns import play, propose, tool_error, tool_output

pytestmark = pytest.mark.agentls(in_process=True)

ODD = "caf\udce9"


@pytest.mark.parametrize("mode", ["ask", "all"])
@pytest.mark.parametrize("is_open", [False, True])
async def test_a_change_to_such_a_file_is_refused_and_the_next_edit_works(agentls, mode, is_open):
    (file := agentls.workspace / f"{ODD}.txt").write_text("a\n")
    (agentls.workspace / "link.txt").symlink_to(file.name)
    if is_open:
        editor = await agentls.editor()
        editor.uri = lambda name: file.as_uri()
        await editor.open("link.txt", "a\nunsaved\n")
    chat = await agentls.chat(mode=mode)

    error = await tool_error(agentls, chat, "edit", **edit_input("link.txt", "a\n", "b\n"))

    assert "Nothing was changed" in error and "not UTF-8" in error
    assert file.read_text() == "a\n"
    other = await agentls.chat(mode="all")
    await tool_output(agentls, other, "write", path="plain.txt", content="b\n")
    assert len((await other.call("changes.list"))["items"]) == 1


async def test_such_a_folder_is_refused_as_a_workspace(agentls):
    (agentls.workspace / ODD).mkdir()
    (link := agentls.workspace / "link").symlink_to(ODD)

    for method in ("session.create", "session.list", "rule.list"):
        with pytest.raises(AgentlsError, match="not UTF-8") as caught:
            await agentls.client.call(method, workspace=str(link))
        assert caught.value.type == "workspace.invalid"


async def test_no_rule_is_offered_for_such_a_file_and_always_allows_it_once(agentls):
    (agentls.workspace / f"{ODD}.pem").write_text("key\n")
    (agentls.workspace / "link.txt").symlink_to(f"{ODD}.pem")
    chat = await agentls.chat(mode="ask")

    turn = await propose(agentls, chat, "read", path="link.txt")
    await chat.answer("always")

    assert not turn.ask.rules
    assert "1\tkey" in agentls.model.requests[-1].text


async def test_a_command_that_makes_such_files_is_reviewed_and_searches_list_them(agentls):
    chat = await agentls.chat(mode="all")
    command = r"for n in $(seq 900); do echo hit > $'caf\xe9'-with-a-name-long-enough-to-overflow-the-output-$n; done"

    await tool_output(agentls, chat, "shell", command=command)
    calls = (await play(agentls, chat, Call("glob", {"pattern": "*"}), Call("grep", {"pattern": "hit"}))).calls

    assert [call.status for call in calls] == ["completed"] * 2
    assert "its name is not UTF-8" in {each["reason"] for each in (await chat.call("changes.list"))["skipped"]}


@pytest.mark.parametrize("name", [f"agents/{ODD}.md", f"commands/{ODD}.md", f"skills/{ODD}/SKILL.md"])
async def test_such_an_agent_command_or_skill_does_not_stop_a_turn(agentls, name):
    (file := agentls.workspace / ".agentls" / name).parent.mkdir(parents=True)
    file.write_text("---\ndescription: Odd\n---\nHello")
    chat = await agentls.chat(mode="all")

    await tool_output(agentls, chat, "write", path="plain.txt", content="b\n")
    for method in ("agent.list", "command.list"):
        await agentls.client.call(method, workspace=str(agentls.workspace))

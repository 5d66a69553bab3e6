"""Children in worktrees of their own edit side by side, and their work comes back to their parent."""

import anyio
import pytest

from agentls.sessions import manager
from agentls.testing.model import Gate, Reply
from agentls_client import AgentlsError
from tests.helpers.calls import delegate, shell
from tests.helpers.turns import script
from tests.helpers.views import said
from tests.helpers.worktrees import applied, copy_of, numbers, on_disk, project

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.mark.parametrize("in_worktree", [False, True])
async def test_their_work_is_merged_and_a_conflict_goes_back_to_its_child(agentls, in_worktree):
    project(agentls, {"a.txt": numbers()})
    chat = await agentls.chat(mode="all", worktree=in_worktree)
    replies = {
        "Go": [shell("sed -i s/nine/parent/ a.txt"), delegate("First", "Second", "Third", worktree=True), "Done."],
        "First": [shell("sed -i s/two/dos/ a.txt"), "Spanish."],
        "Second": [shell("sed -i s/two/zwei/ a.txt"), "German.", shell("sed -i '/^[<=>]/d' a.txt"), "Settled."],
        "Third": [shell("grep -c 'two\\|parent' a.txt > count.txt"), "Counted."],
    }
    script(agentls, replies)

    turn = await chat.send("Go")

    folder = await copy_of(chat) if in_worktree else agentls.workspace
    assert (folder / "a.txt").read_text() == numbers(two="zwei\ndos", nine="parent")
    assert (folder / "count.txt").read_text() == "2\n"
    assert "German.\n[Its changes are now in your files: a.txt.]" in turn.calls[1].output
    assert len(on_disk(agentls)) == in_worktree
    listing = await chat.call("changes.list")
    assert [each["path"] for each in listing["items"]] == [str(folder / "a.txt"), str(folder / "count.txt")]
    assert len(listing["turns"]) == 1
    assert (await chat.call("session.rewind", message_id=listing["turns"][0]))["conflicts"] == []
    assert (folder / "a.txt").read_text() == numbers()


async def test_an_interrupted_childs_work_waits_for_the_user(agentls):
    project(agentls, {"a.txt": "a\n"})
    chat, gates = await agentls.chat(mode="all"), [Gate(), Gate()]
    replies = {"Go": [delegate("Busy", "Idle", worktree=True)], "Idle": [Reply(gates[0])]}
    script(agentls, replies | {"Busy": [shell("echo b > a.txt"), Reply(gates[1])]})
    await chat.start("Go")
    for gate in gates:
        await gate.reached()

    await chat.call("session.interrupt")

    assert agentls.snapshot()["a.txt"] == "a\n" and len(on_disk(agentls)) == 1
    with pytest.raises(AgentlsError, match="of its child"):
        await chat.call("session.delete")
    children = (await agentls.client.call("session.list", parentId=chat.id))["items"]
    [child] = [await agentls.chat(session_id=each["id"]) for each in children if "worktree" in each]
    assert await applied(agentls, child) == (["a.txt"], {})
    await chat.call("session.delete")
    assert on_disk(agentls) == []


@pytest.mark.parametrize("stopped", [pytest.param(False, marks=pytest.mark.agentls(in_process=False)), True])
async def test_in_the_background_their_work_is_merged_unless_they_are_stopped(agentls, stopped):
    project(agentls, {"a.txt": "a\n"})
    chat, gate = await agentls.chat(mode="all"), Gate()
    replies = {"Go": [delegate("Quick", "Slow", worktree=True, wait=False), "Done."], "Slow": [Reply(gate, "Done.")]}
    script(agentls, replies | {"Quick": [shell("echo b > a.txt"), "Done."]})
    quick, _ = (await chat.send("Go")).calls[0].children
    await agentls.client.call("session.wait", sessionId=quick)
    await gate.reached()

    await chat.call("session.interrupt") if stopped else gate.open()

    for _ in ("the prompt", "the report"):
        await chat.events.until("input.admitted")
    await chat.wait()
    assert (agentls.snapshot()["a.txt"], len(on_disk(agentls))) == (("a\n", 1) if stopped else ("b\n", 0))
    if not stopped:
        await agentls.restart()
    await chat.send("Go on")
    assert said(agentls.model.requests[-1]).count("## Task 1") == 1


async def test_a_child_that_is_long_done_still_settles_its_conflict(agentls, monkeypatch):
    for name in ("WARM_SECONDS", "IDLE_SECONDS"):
        monkeypatch.setattr(manager, name, 0)
    tidied, tidy = anyio.Event(), manager.Sessions.tidy
    monkeypatch.setattr(manager.Sessions, "tidy", lambda self: (tidy(self), tidied.set()))
    project(agentls, {"a.txt": "a\n"})
    chat, gate = await agentls.chat(mode="all"), Gate()
    replies = {"Go": [delegate("Slow", "Quick", worktree=True), "Done."]}
    replies["Slow"] = [shell("echo b > a.txt"), Reply(gate, "Done.")]
    script(agentls, replies | {"Quick": [shell("echo c > a.txt"), "Done.", shell("echo bc > a.txt"), "Settled."]})
    await chat.start("Go")
    _, quick = (await chat.events.until("tool.delegated")).data["children"]
    await agentls.client.call("session.wait", sessionId=quick)
    tidied = anyio.Event()
    await tidied.wait()

    gate.open()

    await chat.wait()
    assert agentls.snapshot()["a.txt"] == "bc\n"


async def test_a_stop_in_the_middle_of_a_background_merge_lets_no_more_work_in(agentls):
    project(agentls, {"a.txt": "a\n"})
    editor, editing, go_on = await agentls.editor(), anyio.Event(), anyio.Event()
    await editor.open("a.txt")

    async def slowly(params):
        editing.set()
        await go_on.wait()
        return await editor.apply_edit(params)

    editor.handlers["workspace/applyEdit"] = slowly
    chat = await agentls.chat(mode="all")
    replies = {"Go": [delegate("One", "Two", worktree=True, wait=False), "Done."]}
    script(agentls, replies | {"One": [shell("echo b > a.txt"), "Done."], "Two": [shell("echo b > b.txt"), "Done."]})
    await chat.send("Go")
    await editing.wait()

    await chat.call("session.interrupt")
    go_on.set()

    report = [await chat.events.until("input.admitted") for _ in range(2)][1].data["input"]["text"]
    assert "stopped first. What was not merged stays" in report and "b.txt" not in agentls.snapshot()


@pytest.mark.agentls(in_process=False)
async def test_a_crash_in_the_middle_of_a_background_merge_is_told_to_the_parent_once(agentls):
    project(agentls, {"a.txt": "a\n"})
    editor, editing = await agentls.editor(), anyio.Event()
    await editor.open("a.txt")

    async def never(params):
        editing.set()
        await anyio.sleep_forever()

    editor.handlers["workspace/applyEdit"] = never
    chat = await agentls.chat(mode="all")
    replies = {"Go": [delegate("One", worktree=True, wait=False), "Done."]}
    script(agentls, replies | {"One": [shell("echo b > a.txt"), "It is b."]})
    [child_id] = (await chat.send("Go")).calls[0].children
    await editing.wait()

    for _ in range(2):
        await agentls.kill()
        await agentls.restart()

    await chat.send("Go on")
    told = said(agentls.model.requests[-1])
    assert (told.count("It is b."), told.count(f"agentls apply {child_id}")) == (1, 1)
    assert await applied(agentls, await agentls.chat(session_id=child_id)) == (["a.txt"], {})


async def test_without_git_no_child_starts(agentls):
    chat = await agentls.chat(mode="all")
    script(agentls, {"Go": [delegate("Task", worktree=True), "Done."]})

    turn = await chat.send("Go")

    assert "no git repository" in turn.calls[0].error.message
    assert (await agentls.client.call("session.list", parentId=chat.id))["items"] == []

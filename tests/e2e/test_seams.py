"""Each thing that a session can be in the middle of, met by each thing that can happen to it.

Whatever the pair, nothing runs twice or is left running, no work is lost, and the session goes on. The pairs take turns
in the places, so each activity and each action meets each place too. CI tries a sample with every activity and every
action. `AGENTLS_SEAMS=all tests/run tests/e2e/test_seams.py` tries them all.
"""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio
import psutil
import pytest

from agentls.testing.model import Call, Failure, Gate, Reply
from agentls_protocol.errors import AgentlsError
from tests.extensions.servers import add_server, odd_server
from tests.helpers.calls import delegate, shell, write
from tests.helpers.event_log import assert_logs_well_formed
from tests.helpers.git import git
from tests.helpers.processes import ended
from tests.helpers.sandbox import need_sandbox
from tests.helpers.views import children, inbox, is_summary, prompts
from tests.helpers.workflow import PLAN, report
from tests.helpers.worktrees import on_disk, project

PLACES = ["folder", "worktree", "sandbox", "unsaved"]


class Scene:
    """A session whose first turn has written first.txt, and whose second, `task`, is the activity."""

    def __init__(self, agentls):
        self.agentls, self.gate, self.editor, self.processes = agentls, Gate(), None, []
        self.seconds = f"600.{secrets.randbelow(10**9)}"
        self.command = f"echo ran >> made.txt; sleep {self.seconds}; true"
        self.holds_summary = False

    async def open(self, place):
        agentls = self.agentls
        project(agentls, {"mine.txt": "saved\n", "other/a.txt": "a\n"})
        if place == "sandbox":
            need_sandbox()
        if place == "unsaved":
            self.editor = await agentls.editor()
            await self.editor.open("mine.txt", "typed\n")
        self.chat = await agentls.chat(mode="auto" if place == "sandbox" else "all", worktree=place == "worktree")
        worktree = (await self.chat.call("session.get")).get("worktree")
        self.folder = Path(worktree["folder"]) if worktree else agentls.workspace
        agentls.model.respond(self.respond)
        agentls.model.reply("A long answer. " * 50, write("first.txt"))
        await self.chat.send("First")

    def respond(self, request):
        if is_summary(request):
            return Reply(self.gate, "Summary.") if self.holds_summary else Reply("Summary.")
        if "submit" in request.tools:
            return Reply(self.gate, report())
        return Reply(shell(self.command)) if request.messages[-1][1] == "Child" else Reply("Done.")

    async def start(self, *reply, **params):
        self.agentls.model.reply(*reply)
        await self.chat.start("Task", id="task", **params)

    async def run(self, call, **params):
        """Returns once the command is asleep."""
        await self.start(call, **params)
        with anyio.fail_after(60):
            while not self.sleepers():
                await anyio.sleep(0.2)
        self.processes = self.sleepers()

    def sleepers(self):
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if each.info["cmdline"] == ["sleep", self.seconds]]

    async def leave_behind(self, call):
        await self.run(call)
        await self.chat.wait()

    async def let_it_end(self, chat):
        self.gate.open()
        for process in self.processes:
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        for ask in (await chat.call("ask.list"))["items"]:
            await chat.client.call("ask.answer", askId=ask["id"], answer="This one")
        if (await chat.call("session.get")).get("retry"):
            await chat.call("session.resume")


async def streaming(scene):
    await scene.start("Half", scene.gate, " and the rest.")
    await scene.gate.reached()


async def queued_prompt(scene):
    await scene.run(shell(scene.command))
    await scene.chat.start("Queued", delivery="queue", hold=True)


async def hook(scene):
    scene.agentls.configure(f'[[hooks.after_tool]]\ncommand = "{scene.command}"\ntools = ["glob"]')
    await scene.run(Call("glob", {"pattern": "*"}))


async def mcp_call(scene):
    add_server(scene.agentls, "odd", command=odd_server(), wait=60)
    await scene.start(Call("odd_hang"), allow=["mcp:odd_hang"])
    await scene.chat.events.until_delta("toolOutput", "1 of 2")


async def provider_wait(scene):
    scene.agentls.model.queue(Failure(429, "Slow down", retry_after=600))
    await scene.chat.start("Task", id="task", patience=3600)
    await scene.chat.events.until("retry.scheduled")


async def ask(scene):
    await scene.start(Call("question", {"question": "Which?"}))
    await scene.chat.events.until("ask.opened")


async def compaction(scene):
    await scene.chat.send("Task", id="task")
    scene.holds_summary = True
    await scene.chat.call("session.compact")
    await scene.gate.reached()


async def review(scene):
    await scene.chat.start("/review", id="task")
    await scene.gate.reached()


async def plan(scene):
    await scene.chat.call("session.update", agent="plan")
    await scene.start(PLAN)
    await scene.chat.wait()


def job(scene):
    return Call("shell", {"command": scene.command, "background": True})


ACTIVITIES = {
    **{each.__name__: each for each in (streaming, queued_prompt, hook, mcp_call, provider_wait, ask, compaction)},
    "review": review,
    "plan": plan,
    "command": lambda scene: scene.run(shell(scene.command)),
    "bounded_command": lambda scene: scene.run(shell(scene.command), limits={"seconds": 900}, deny=["edit:*.md"]),
    "cell": lambda scene: scene.run(
        Call("cell", {"code": f"import subprocess as s; s.run({scene.command!r}, shell=1)"})
    ),
    "job": lambda scene: scene.leave_behind(job(scene)),
    "child": lambda scene: scene.run(delegate("Child")),
    "child_in_worktree": lambda scene: scene.run(delegate("Child", worktree=True)),
    "background_child": lambda scene: scene.leave_behind(delegate("Child", wait=False)),
    "background_child_in_worktree": lambda scene: scene.leave_behind(delegate("Child", wait=False, worktree=True)),
}


class Action(NamedTuple):
    do: Callable
    stops: bool = False
    """It ends the run, and all below it."""
    stops_jobs: bool = False
    refusals: tuple[str, ...] = ()
    places: list[str] = PLACES


async def stop_and_resume(scene):
    await scene.chat.call("session.interrupt")
    await scene.chat.call("session.resume", wait=False)


async def restart(scene):
    await scene.agentls.restart()
    scene.editor = None


async def crash(scene):
    await scene.agentls.kill()
    await restart(scene)
    await scene.chat.call("session.resume", wait=False)


async def fork(scene):
    copy = await scene.agentls.chat(session_id=(await scene.chat.call("session.fork"))["id"])
    assert (await copy.send("In the fork")).outcome == "completed"
    await copy.call("session.delete", force=True)


async def second_client(scene):
    other = await scene.agentls.connect()
    for delivery in ("steer", "queue"):
        await other.call("session.prompt", sessionId=scene.chat.id, text=f"Other's {delivery}", delivery=delivery)
    await scene.agentls.disconnect(other)


async def commit(scene):
    git(scene.agentls.workspace, "switch", "-qc", "side")
    git(scene.agentls.workspace, "add", "-A")
    git(scene.agentls.workspace, "commit", "--allow-empty", "-qm", "All so far")


async def undo_and_redo(scene):
    await scene.chat.call("changes.revert", path="first.txt")
    assert not (scene.folder / "first.txt").exists()
    await scene.chat.call("changes.restore")


def request(method, **params):
    return lambda scene: scene.chat.call(method, **params)


def move(scene):
    return scene.chat.call("session.update", workspace=str(scene.agentls.workspace / "other"))


ACTIONS = {
    "stop": Action(request("session.interrupt"), stops=True),
    "stop_and_resume": Action(stop_and_resume, stops=True),
    "restart": Action(restart, stops=True, stops_jobs=True),
    "crash": Action(crash, stops=True, stops_jobs=True),
    "rewind": Action(request("session.rewind", message_id="task", take="all"), stops=True, stops_jobs=True),
    "move": Action(move, True, True, ("worktree.busy",), ["folder", "sandbox", "unsaved"]),
    "delete": Action(request("session.delete", force=True), stops=True, stops_jobs=True),
    "discard": Action(request("worktree.discard"), stops=True, stops_jobs=True, places=["worktree"]),
    "apply": Action(request("worktree.apply"), refusals=("worktree.at-work",), places=["worktree"]),
    "fork": Action(fork),
    "compact": Action(request("session.compact")),
    "second_client": Action(second_client),
    "commit": Action(commit),
    "undo_and_redo": Action(undo_and_redo),
    "ask_for_a_review": Action(request("review.start")),
    "ask_for_a_plan": Action(request("session.prompt", text="/plan More"), refusals=("plan.busy",)),
}


def cases():
    for row, activity in enumerate(ACTIVITIES):
        for column, (name, action) in enumerate(ACTIONS.items()):
            if os.environ.get("AGENTLS_SEAMS") == "all" or (3 * row + 1) % len(ACTIONS) == column:
                yield activity, name, action.places[(row + column) % len(action.places)]


@pytest.mark.parametrize(("activity", "name", "place"), list(cases()))
async def test_nothing_is_lost_run_twice_or_left_running(agentls, activity, name, place):
    scene, action, refused = Scene(agentls), ACTIONS[name], False
    await scene.open(place)
    await ACTIVITIES[activity](scene)
    chat, log = scene.chat, len(agentls.log)

    try:
        await action.do(scene)
    except AgentlsError as error:
        refused = True
        assert error.type in action.refusals

    if stopped := not refused and (action.stops_jobs if activity == "job" else action.stops):
        await ended(scene.processes)
    assert scene.sleepers() == ([] if stopped else scene.processes)
    if name != "delete":
        # A child that was only interrupted reports too, once its worktree has been looked at.
        await see_it_through(scene, activity, reports=not stopped or not action.stops_jobs)
        await assert_prompts_are_kept(scene, activity, name)
    if name not in ("delete", "discard") or place != "worktree":
        assert (scene.folder / "first.txt").read_text() == "new\n"
        made = [
            path.read_text() for path in (scene.folder / "made.txt", *await left_by_children(scene)) if path.exists()
        ]
        is_gone = name == "rewind" or (name == "delete" and "worktree" in activity)
        assert set(made) == ({"ran\n"} if scene.processes and not is_gone else set())
    assert (agentls.workspace / "mine.txt").read_text() == "saved\n"
    assert not scene.editor or scene.editor.text("mine.txt") == "typed\n"
    await assert_logs_well_formed(agentls)
    if name != "delete":
        await chat.call("session.delete", force=True)
    assert (scene.sleepers(), on_disk(agentls)) == ([], [])
    assert "Traceback" not in agentls.log[log:]


async def see_it_through(scene, activity, reports):
    chat = scene.chat
    await scene.let_it_end(chat)
    if activity == "mcp_call":  # the server never answers
        await chat.call("session.interrupt")
    if reports and (activity == "job" or activity.startswith("background")):
        while not (await chat.events.until("input.admitted")).data["input"]["synthetic"]:
            pass
    await chat.call("session.wait")
    await chat.call("session.resume")
    turn = await chat.send("The last word", delivery="queue")
    assert (turn.outcome, turn.text) == ("completed", "Done."), turn
    await chat.call("session.wait")
    for session in (await chat.call("session.get"), *(await children(scene.agentls, chat.id)).values()):
        assert (session["status"], session.get("retry"), session.get("jobs") or []) == ("idle", None, []), session
    assert ((await chat.call("ask.list"))["items"], await inbox(chat)) == ([], [])


async def assert_prompts_are_kept(scene, activity, name):
    history = await scene.chat.history()
    assert [message.id for message in history].count("task") == (name != "rewind")
    said = [text for text in await prompts(scene.chat) if text.startswith(("Queued", "Other's"))]
    assert said.count("Queued") == (activity == "queued_prompt")
    assert [text for text in said if text != "Queued"] == ["Other's steer", "Other's queue"] * (name == "second_client")


async def left_by_children(scene):
    sessions = await children(scene.agentls, scene.chat.id)
    return [Path(each["worktree"]["folder"], "made.txt") for each in sessions.values() if "worktree" in each]

"""Whatever the user, the model and the network do, in whatever order, a session stays sound and takes the next prompt.

`AGENTLS_STATE_EXAMPLES=300 tests/run tests/e2e/test_state_machine.py` searches further than CI does, and
`-rP` lists the states that it reached.
"""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import traceback
from collections import Counter, deque
from contextlib import ExitStack, contextmanager, suppress

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from agentls.testing import Rig
from agentls.testing.model import WIRES, Gate, Reply
from agentls_protocol.errors import AgentlsError
from tests.e2e.invariants import (
    assert_background_work_follows_the_history,
    assert_only_compacts,
    assert_turns_keep_their_sender,
    state_shown_by,
    written_in_a_worktree,
)
from tests.e2e.replies import REPLIES, WINDOW
from tests.helpers.event_log import assert_well_formed
from tests.helpers.git import git
from tests.helpers.workflow import report
from tests.helpers.worktrees import on_disk, project

EXAMPLES = int(os.environ.get("AGENTLS_STATE_EXAMPLES", "6"))
some_chat = st.integers(0, 3)
some_replies = st.lists(st.sampled_from(list(REPLIES)), max_size=3)
some_delivery = st.sampled_from(["steer", "queue"])
some_client = st.sampled_from("AB")
some_answer = st.sampled_from([("reject", None), ("reject", "Not so"), ("once", None), ("always", None)])


def in_the_loop(action):
    @functools.wraps(action)
    def run(self, **arguments):
        return self.portal.call(functools.partial(action, self, **arguments))

    return run


@contextmanager
def overtaken(*error_types):
    """The run may get there first, and then the request must fail with one of these types."""
    try:
        yield
    except AgentlsError as error:
        assert error.type in error_types


@contextmanager
def printing_failures():
    """Hypothesis tries a failure again. If timing then hides it, its report no longer says what it was."""
    try:
        yield
    finally:
        if isinstance(sys.exception(), Exception):
            traceback.print_exc()


class Sessions(RuleBasedStateMachine):
    """Timing decides what each action meets, so no rule may depend on the daemon's state."""

    def __init__(self, reached):
        super().__init__()
        self.reached = reached
        self.stack = ExitStack()
        folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.portal = self.stack.enter_context(start_blocking_portal())
        self.rig = self.stack.enter_context(self.portal.wrap_async_context_manager(Rig.open(folder)))
        self.rig.seed({"other/a.txt": "a\n", "../ran.log": ""})
        for name in ("up", "other/up"):  # it leads out of each worktree too
            (self.rig.workspace / name).symlink_to(self.rig.workspace.parent)
        project(self.rig, {"a.txt": "a\n", "mine.txt": "top\n" + "line\n" * 5})
        self.editor, self.typed = None, []
        self.applied = set()
        """The files that a worktree's session may have brought into the user's folder."""
        self.rig.configure(f"[providers.scripted.models.test]\ncontext = {WINDOW}")
        self.rig.model.respond(lambda request: Reply(report() if "submit" in request.tools else "Done."))
        os.mkfifo(self.rig.workspace.parent / "jobs")
        self.jobs = self.stack.enter_context((self.rig.workspace.parent / "jobs").open("r+b", buffering=0))
        self.clients = {
            name: self.portal.call(functools.partial(self.rig.connect, env={"SENDER": name})) for name in "AB"
        }
        self.chats = [self.portal.call(self.rig.chat)]
        self.stopped = {}
        """The sessions that must not run, each with its last event when it was stopped."""
        self.marks = (f"mark{number}" for number in itertools.count())
        self.gates = deque()
        self.acknowledged = []
        self.taken_back, self.withdrawn = set(), set()
        self.resumed = set()
        """The sessions in which a turn may have passed to another client."""

    def chat(self, number):
        return self.chats[number % len(self.chats)]

    def script(self, replies):
        for name in replies:
            self.gates.append(Gate())
            self.rig.model.queue(REPLIES[name](self.gates[-1], next(self.marks)))

    async def steady(self, chat, patience=0.1):
        """Lets the session get as far as it can: to a stall, an ask, a command, a wait to retry, or its end."""
        while (await chat.call("session.get"))["status"] == "running":
            if not await self.hear_more(chat, patience):
                return

    async def hear_more(self, chat, patience):
        seen = len(chat.events.all)
        with anyio.move_on_after(patience):
            await chat.events._wait("event", lambda: len(chat.events.all) > seen or None)
        return len(chat.events.all) > seen

    @rule(number=some_chat, replies=some_replies, delivery=some_delivery, run=st.booleans(), by=some_client)
    @in_the_loop
    async def admit(self, number, replies, delivery, run, by):
        self.script(replies)
        chat, mark = self.chat(number), next(self.marks)
        params = {"id": mark, "text": f"{mark} from {by}", "delivery": delivery, "run": run}
        params["patience"] = 3600 if by == "B" else None
        await self.clients[by].call("session.prompt", sessionId=chat.id, **params)
        if run:
            self.stopped.pop(chat.id, None)
        self.acknowledged.append((chat, params))

    @rule(number=some_chat, replies=some_replies, by=some_client)
    def prompt_and_watch(self, number, replies, by="A"):
        self.admit(number=number, replies=replies, delivery="steer", run=True, by=by)
        self.portal.call(self.steady, self.chat(number))

    @rule(number=some_chat, first=st.sampled_from(["full context", "overflow"]), replies=some_replies)
    def run_out_of_room(self, number, first, replies):
        self.rig.model.clear()
        self.prompt_and_watch(number=number, replies=[first, *replies])

    @rule(number=some_chat, first=st.sampled_from(["command", "write and read", "question"]), answer=some_answer)
    def be_asked(self, number, first, answer):
        self.rig.model.clear()
        self.prompt_and_watch(number=number, replies=[first])
        self.answer(answer=answer)

    def work_freely(self, number, replies, by="A"):
        self.rig.model.clear()
        self.interrupt(number=number)
        self.switch(number=number, wire=WIRES[0], mode="all", agent="build")
        self.prompt_and_watch(number=number, replies=replies, by=by)

    def work_to_the_end(self, number, replies):
        """For replies that cannot stall, so that what follows meets their effects on a busy machine too."""
        self.work_freely(number, replies)
        self.portal.call(self.steady, self.chat(number), 5)

    @rule(
        number=some_chat,
        report=st.sampled_from(["to come", "waits", "heard"]),
        killed=st.booleans(),
        place=st.sampled_from([-3, -2, -1]),
    )
    def rewind_around_a_report(self, number, report, killed, place):
        self.work_to_the_end(number, ["job"])
        self.work_to_the_end(number, [])
        if report == "waits":
            self.interrupt(number=number)
        if report != "to come":
            self.portal.call(self.chat(number)._catch_up)
            self.let_jobs_end()
            self.portal.call(self.hear_more, self.chat(number), 2)
            self.portal.call(self.steady, self.chat(number), 5)
        if killed:
            self.restart(killed=True)
        self.rewind(number=number, place=place, revert=True)

    @rule(number=some_chat, replies=some_replies)
    def compact_after_a_stop(self, number, replies):
        self.work_freely(number, ["stalled text"])
        self.admit(number=number, replies=[], delivery="queue", run=True, by="A")
        self.interrupt(number=number)
        self.compact(number=number, replies=replies)
        self.portal.call(self.steady, self.chat(number))

    @rule(replies=some_replies, then=st.sampled_from(["apply", "discard", "diff"]))
    def work_in_a_worktree(self, replies, then):
        self.chats.insert(0, self.portal.call(functools.partial(self.rig.chat, worktree=True)))
        self.work_to_the_end(0, ["many writes"])
        self.prompt_and_watch(number=0, replies=replies)
        self.use_the_worktree(number=0, method=then)

    @rule(number=some_chat, method=st.sampled_from(["apply", "discard", "diff"]))
    @in_the_loop
    async def use_the_worktree(self, number, method):
        with overtaken("worktree.none", "worktree.at-work"):
            await self.clients["B"].call(f"worktree.{method}", sessionId=self.chat(number).id)
        if method == "apply":  # a fork has the work of its origin
            await self.chat(number)._catch_up()
            self.applied.update(name for chat in self.chats for name in written_in_a_worktree(chat.events.all))

    @rule(number=some_chat, folder=st.sampled_from(["", "other"]))
    @in_the_loop
    async def move(self, number, folder):
        with overtaken("worktree.busy"):
            await self.chat(number).call("session.update", workspace=str(self.rig.workspace / folder))

    @rule(number=some_chat, first=st.sampled_from(["edit", "rewrite"]), then=st.sampled_from(["revert", "keep"]))
    def work_on_typed_text(self, number, first, then):
        self.type()
        self.work_freely(number, [f"{first} of typed text"])
        self.type()
        self.review(number=number, method=then)

    @rule()
    @in_the_loop
    async def type(self):
        if not self.editor:
            self.editor = await self.rig.editor()
            saved = (self.rig.workspace / "mine.txt").read_text()
            await self.editor.open("mine.txt", "".join([saved, *self.typed]))
        self.typed.append(f"typed {next(self.marks)}\n")
        await self.editor.append("mine.txt", self.typed[-1])

    @rule()
    def commit_on_a_new_branch(self):
        with suppress(subprocess.CalledProcessError):  # a command has the index, or there is nothing to commit
            for arguments in (["switch", "-c", next(self.marks)], ["add", "-A"], ["commit", "-m", "Mine"]):
                git(self.rig.workspace, *arguments)

    @rule(number=some_chat, replies=some_replies, text=st.sampled_from(["/review", "/plan It", "/approve"]))
    @in_the_loop
    async def plan_or_review(self, number, replies, text):
        self.script(replies)
        self.stopped.pop(self.chat(number).id, None)
        self.resumed.add(self.chat(number).id)
        with overtaken("plan.busy", "plan.none", "plan.approved", "plan.invalid"):
            await self.clients["A"].call("session.prompt", sessionId=self.chat(number).id, text=text)

    @rule(number=some_chat, replies=some_replies, then=st.sampled_from(["interrupt", "rewind", "nothing"]))
    def leave_a_job_behind(self, number, replies, then):
        self.work_freely(number, ["job", *replies])
        if then == "interrupt":
            self.interrupt(number=number)
        elif then == "rewind":
            self.rewind(number=number, place=-1, revert=True)
        self.let_jobs_end()
        self.portal.call(self.hear_more, self.chat(number), 0.5)

    @rule(
        number=some_chat,
        first=st.sampled_from(["child", "background child", "children apart", "background child apart"]),
        replies=some_replies,
        then=st.sampled_from(["interrupt", "session.interrupt", "session.delete", "nothing"]),
    )
    def leave_children_behind(self, number, first, replies, then):
        self.work_freely(number, [first, "stalled text", *replies])
        if then == "interrupt":
            self.interrupt(number=number)
        elif then != "nothing":
            self.meddle_with_a_child(number=number, method=then)

    @rule(number=some_chat, replies=some_replies, then=st.sampled_from(["revert", "keep", "delete"]))
    def change_files(self, number, replies, then):
        self.work_freely(number, ["many writes", *replies])
        if then == "delete":
            self.delete(number=number, reverting=True)
        else:
            self.review(number=number, method=then)

    @rule(number=some_chat, first=some_client, second=some_client, delivery=some_delivery)
    def share_a_session(self, number, first, second, delivery):
        self.work_freely(number, ["whose turn"] * 3, by=first)
        self.admit(number=number, replies=[], delivery=delivery, run=True, by=second)
        self.let_the_model_go_on()
        self.portal.call(self.steady, self.chat(number))

    @rule()
    def let_jobs_end(self):
        self.jobs.write(b"\n")

    @rule(number=some_chat, method=st.sampled_from(["revert", "restore", "keep", "list"]))
    @in_the_loop
    async def review(self, number, method):
        with overtaken("changes.nothing-to-restore"):
            await self.chat(number).call(f"changes.{method}")

    @rule(number=some_chat, reverting=st.booleans())
    @in_the_loop
    async def delete(self, number, reverting):
        chat = self.chat(number)

        async def revert():
            with overtaken("session.not-found"):
                await self.clients["B"].call("changes.revert", sessionId=chat.id)

        async with anyio.create_task_group() as tasks:
            if reverting:
                tasks.start_soon(revert)
            tasks.start_soon(functools.partial(chat.call, "session.delete", force=True))
        self.reached.update(["session deleted", *map(state_shown_by, chat.events.all)])
        self.chats[self.chats.index(chat)] = await self.rig.chat()
        self.acknowledged = [(owner, params) for owner, params in self.acknowledged if owner is not chat]

    @in_the_loop
    async def meddle_with_a_child(self, number, method):
        for child in (await self.rig.client.call("session.list", parentId=self.chat(number).id))["items"][:1]:
            with overtaken("worktree.unapplied"):
                await self.clients["B"].call(method, sessionId=child["id"])

    @rule(which=st.integers(0, 50))
    @in_the_loop
    async def send_again(self, which):
        for chat, params in self.acknowledged[which % (len(self.acknowledged) or 1) :][:1]:
            await self.clients[params["text"][-1]].call("session.prompt", sessionId=chat.id, **params)
            self.stopped.pop(chat.id, None)

    @rule(number=some_chat)
    @in_the_loop
    async def withdraw(self, number):
        for item in (await self.chat(number).call("input.list"))["items"][-1:]:
            with overtaken("input.taken"):
                await self.chat(number).call("input.withdraw", input_id=item["id"])
                self.taken_back.add((self.chat(number).id, item["id"]))
                self.withdrawn.add((self.chat(number).id, item["id"]))

    @rule()
    def let_the_model_go_on(self):
        while self.gates:
            self.gates.popleft().open()

    @rule(answer=some_answer)
    @in_the_loop
    async def answer(self, answer):
        for ask in (await self.rig.client.call("ask.list"))["items"][:1]:
            with overtaken("ask.gone", "ask.answered"):
                await self.rig.client.call("ask.answer", askId=ask["id"], answer=answer[0], feedback=answer[1])
            await self.steady(next(chat for chat in self.chats if chat.id == ask["sessionId"]))

    @rule(number=some_chat)
    @in_the_loop
    async def interrupt(self, number):
        chat = self.chat(number)
        await chat.call("session.interrupt")
        self.stopped[chat.id] = await chat._catch_up()

    @rule(number=some_chat, replies=some_replies)
    @in_the_loop
    async def resume(self, number, replies):
        self.script(replies)
        self.stopped.pop(self.chat(number).id, None)
        self.resumed.add(self.chat(number).id)
        with anyio.move_on_after(0.1):  # it answers only when the run ends
            await self.chat(number).call("session.resume")

    @rule(number=some_chat, replies=some_replies)
    @in_the_loop
    async def compact(self, number, replies):
        self.script(replies)
        await self.chat(number).call("session.compact")

    @rule(number=some_chat, place=st.integers(0, 20))
    @in_the_loop
    async def fork(self, number, place):
        at = [None, *(message.id for message in await self.chat(number).history())]
        fork = await self.chat(number).call("session.fork", message_id=at[place % len(at)])
        self.chats.append(await self.rig.chat(session_id=fork["id"]))

    @rule(number=some_chat, place=st.integers(0, 20), revert=st.booleans())
    @in_the_loop
    async def rewind(self, number, place, revert):
        chat = self.chat(number)
        await chat.call("session.interrupt")  # else more prompts could join, and go too
        prompts = [message.id for message in await chat.history() if message.type == "user"]
        if doomed := prompts[place % (len(prompts) or 1) :]:
            await chat.call("session.rewind", message_id=doomed[0], revert=revert)
            self.taken_back.update((chat.id, prompt) for prompt in doomed)

    @rule(number=some_chat, wire=st.sampled_from(WIRES), mode=st.sampled_from(["ask", "auto", "all"]))
    @in_the_loop
    async def switch(self, number, wire, mode, agent=None):
        self.rig.use_wire(wire)
        await self.chat(number).call("session.update", mode=mode, agent=agent)

    @rule(killed=st.booleans())
    @in_the_loop
    async def restart(self, killed):
        if killed:
            await self.rig.kill()
        await self.rig.restart()
        self.editor = None
        self.resumed.update(chat.id for chat in self.chats)
        assert (await self.rig.client.call("ask.list"))["items"] == []
        assert {(await chat.call("session.get"))["status"] for chat in self.chats} == {"idle"}

    @invariant()
    @in_the_loop
    async def all_is_sound(self):
        assert self.rig.model.refused == []
        assert (await self.rig.client.call("daemon.verify"))["items"] == []
        for chat in self.chats:
            await chat._catch_up()
            assert_well_formed(chat.events.all)
            if chat.id in self.stopped:
                assert_only_compacts(chat.events.all, self.stopped[chat.id])
            withdrawn = [key for owner, key in self.withdrawn if owner == chat.id]
            assert_background_work_follows_the_history(chat.events.all, withdrawn)
            private = set(written_in_a_worktree(chat.events.all)) - self.applied
            assert not any((self.rig.workspace / name).exists() for name in private)
            assert_turns_keep_their_sender(chat.events.all, by_input=chat.id not in self.resumed)
        for chat, params in self.acknowledged:
            admitted = (event.data["input"]["id"] for event in chat.events.all if event.type == "input.admitted")
            assert list(admitted).count(params["id"]) == 1
        assert set(Counter((self.rig.workspace.parent / "ran.log").read_text().split()).values()) <= {1}
        assert "typed" not in (self.rig.workspace / "mine.txt").read_text()
        if self.editor:
            assert [line for line in self.editor.text("mine.txt").splitlines(True) if "typed" in line] == self.typed

    def teardown(self):
        with self.stack, printing_failures():
            self.portal.call(self.finish)
            self.all_is_sound()
            assert "Traceback" not in self.rig.log
            self.reached.update(state_shown_by(event) for chat in self.chats for event in chat.events.all)
            for chat in self.chats:
                self.portal.call(functools.partial(chat.call, "session.delete", force=True))
            assert on_disk(self.rig) == []

    async def finish(self):
        """With a model that behaves again, every session answers, and each prompt has joined it exactly once."""
        self.rig.model.clear()
        self.let_the_model_go_on()
        for chat in self.chats:
            await chat.call("session.interrupt")
        self.stopped.clear()
        for chat in self.chats:
            turn = await chat.send("The last word", delivery="queue")
            assert (turn.outcome, turn.text) == ("completed", "Done."), turn
            history = await chat.history()
            prompts = Counter(message.id for message in history if message.type == "user")
            for params in (params for owner, params in self.acknowledged if owner is chat):
                assert prompts[params["id"]] == ((chat.id, params["id"]) not in self.taken_back), params
            parts = [part for message in history if message.type == "assistant" for part in message.parts]
            assert {part.status for part in parts if part.type == "tool"} <= {"completed", "failed"}


@pytest.mark.timeout(120 * EXAMPLES)
def test_no_order_of_events_wedges_a_session_or_loses_input():
    # Shrinking would need runs that repeat exactly, and real processes give none.
    search, reached = settings(max_examples=EXAMPLES, stateful_step_count=40, phases=[Phase.generate]), Counter()
    run_state_machine_as_test(lambda: Sessions(reached), settings=search)
    print(*(f"{count:5} {state}" for state, count in sorted(reached.items())), sep="\n")

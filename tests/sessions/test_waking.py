"""What wakes a session and what does not, and whose turn it then takes."""

import os
import re

import pytest

from agentls.testing.model import Call, Gate, Reply
from tests.helpers.calls import delegate, shell, write
from tests.helpers.checks import in_process
from tests.helpers.processes import Lifeline
from tests.helpers.turns import play, say, script, steps
from tests.helpers.views import children, inbox, prompts, requests_of, said
from tests.helpers.workflow import faulty_work, finding, report

pytestmark = in_process

WAITS_FOR_GO = f"exec 3<> go; {Lifeline.HOLD} {Lifeline.ALIVE}; read <&3; echo finished"


def job(command):
    return Call("shell", {"command": command, "background": True})


class PausedJob:
    """A job that ends when the test says so."""

    def __init__(self, agentls):
        os.mkfifo(agentls.workspace / "go")
        self._go = agentls.workspace / "go"
        self.lifeline = Lifeline(agentls.workspace)
        self.call = job(WAITS_FOR_GO)

    async def end(self, chat):
        """Returns once its report is in the inbox."""
        seen = len(chat.events.all)
        self._go.write_text("\n")
        while (event := await chat.events.until("input.admitted")).seq <= seen or not event.data["input"]["synthetic"]:
            pass


@pytest.fixture
async def chat(agentls):
    return await agentls.chat(mode="all")


@pytest.fixture
async def paused(agentls, chat):
    """Started by a first turn, which is over."""
    paused = PausedJob(agentls)
    await play(agentls, chat, paused.call, prompt="Start it")
    await paused.lifeline.alive()
    return paused


async def status(chat):
    return (await chat.call("session.get"))["status"]


async def interrupt_a_turn(agentls, chat):
    agentls.model.reply(gate := Gate())
    await chat.start("Slow")
    await gate.reached()
    await chat.call("session.interrupt")


async def interrupt_while_idle(agentls, chat):
    await chat.call("session.interrupt")


async def fail(agentls, chat):
    agentls.model.fail(401, "Bad key")
    assert (await chat.send("Fail")).outcome == "failed"


async def refuse_a_call(agentls, chat):
    await chat.call("session.update", mode="ask")
    await play(agentls, chat, write("b.txt"))
    assert (await chat.answer("reject")).outcome == "interrupted"


async def rewind_a_later_turn(agentls, chat):
    await chat.send("Later", id="later")
    await chat.call("session.rewind", message_id="later")


async def interrupt_and_compact(agentls, chat):
    await interrupt_a_turn(agentls, chat)
    await chat.call("session.wait", input_id=(await chat.call("session.compact"))["id"])


@pytest.mark.parametrize("delivery", ["steer", "queue"])
@pytest.mark.parametrize(
    "stop", [interrupt_a_turn, interrupt_while_idle, fail, refuse_a_call, rewind_a_later_turn, interrupt_and_compact]
)
async def test_a_stopped_session_hears_of_its_job_with_the_next_prompt(agentls, chat, paused, stop, delivery):
    await stop(agentls, chat)
    before = len(agentls.model.requests)

    await paused.end(chat)
    assert await status(chat) == "idle"

    await chat.send("Now", delivery=delivery)
    [request] = agentls.model.requests[before:]
    assert "A background job has ended" in said(request) and "Now" in said(request)


async def test_a_jobs_end_does_not_run_the_prompt_that_an_interrupt_left_waiting(agentls, chat, paused):
    agentls.model.reply(gate := Gate())
    await chat.start("Slow")
    await gate.reached()
    await chat.start("Queued", delivery="queue")
    await chat.call("session.interrupt")

    await paused.end(chat)

    assert (await status(chat), (await inbox(chat))[0]) == ("idle", "Queued")


async def test_a_jobs_end_does_not_run_a_prompt_that_was_only_admitted(agentls, chat, paused):
    await chat.start("Not yet", run=False)
    await paused.end(chat)
    assert (await status(chat), (await inbox(chat))[0]) == ("idle", "Not yet")


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.agentls(in_process=False))])
async def test_compacting_a_stopped_session_leaves_a_report_waiting(agentls, chat, paused, restart):
    await interrupt_a_turn(agentls, chat)
    await paused.end(chat)
    if restart:
        await agentls.restart()

    await chat.call("session.compact")

    assert (await chat.call("session.wait"))["outcome"] == "completed"
    assert (await prompts(chat), len(await inbox(chat))) == (["Start it", "Slow"], 1)


@pytest.mark.parametrize("hold", [False, True])
async def test_a_compaction_starts_no_prompt_that_a_stop_left_waiting_and_a_resume_does(agentls, chat, paused, hold):
    agentls.model.reply(gate := Gate())
    await chat.start("Slow")
    await gate.reached()
    await chat.start("Queued", delivery="queue", hold=hold)
    await chat.call("session.interrupt")

    await chat.call("session.compact")

    assert (await chat.call("session.wait"))["outcome"] == "completed"
    assert await inbox(chat) == ["Queued"]
    await chat.call("session.resume")
    assert (await prompts(chat))[-1] == "Queued"


async def test_a_resumed_turn_goes_on_and_hears_the_report(agentls, chat, paused):
    await interrupt_a_turn(agentls, chat)
    await paused.end(chat)

    await chat.call("session.resume")

    assert all(words in said(agentls.model.requests[-1]) for words in ("was cut short", "job has ended"))


async def test_after_the_next_prompt_a_job_wakes_the_session_again(agentls, chat, paused):
    await interrupt_a_turn(agentls, chat)
    await chat.send("Go on")
    await paused.end(chat)
    await chat.wait()
    assert "job has ended" in agentls.model.requests[-1].messages[-1][1]


async def test_a_rewind_stops_the_jobs_of_its_turns_and_reverts_what_they_wrote(agentls, chat, paused, tmp_path):
    lifeline = Lifeline(agentls.workspace.parent)
    await play(agentls, chat, job(f"echo x > made.txt; cd ..; {Lifeline.HOLD} {Lifeline.ALIVE}; sleep 300"))
    await lifeline.alive()

    prompts = [message.id for message in await chat.history() if message.type == "user"]
    await chat.call("session.rewind", message_id=prompts[-1], take="all")

    assert not lifeline.is_held() and paused.lifeline.is_held()
    assert (agentls.snapshot(), await inbox(chat), await status(chat)) == ({}, [], "idle")


@pytest.mark.parametrize("restart", [False, pytest.param(True, marks=pytest.mark.agentls(in_process=False))])
async def test_a_rewind_drops_the_waiting_report_of_a_job_that_it_takes_back(agentls, chat, paused, restart):
    await chat.call("session.interrupt")
    await paused.end(chat)
    if restart:
        await agentls.restart()
    await chat.call("session.rewind", message_id=(await chat.history())[0].id)
    assert await inbox(chat) == []


async def test_a_report_outlasts_the_rewind_of_a_later_turn_and_reaches_a_fork_from_before_it(agentls, chat, paused):
    await chat.send("Later", id="later")
    await paused.end(chat)
    await chat.wait()
    fork = await agentls.chat(session_id=(await chat.call("session.fork", message_id="later"))["id"])

    for each, prompt in [(chat, "later"), (chat, "again"), (fork, None)]:
        if prompt:
            await each.call("session.rewind", message_id=prompt)
        assert await status(each) == "idle"
        request = await say(agentls, each)
        assert said(request).count("A background job has ended") == 1
        await each.send("Again", id="again" if prompt == "later" else None)


async def test_a_fork_is_told_that_the_jobs_and_children_of_its_history_are_not_its_own(agentls, chat, paused):
    script(agentls, {"Start": ["Done."], "Child": [Reply(Gate())]})
    agentls.model.reply(delegate("Child", wait=False))
    await chat.send("Delegate", id="second")

    for place, kinds in [(None, ["Job", "Child"]), ("second", ["Job"])]:
        fork = await agentls.chat(session_id=(await chat.call("session.fork", message_id=place))["id"])
        await fork.send("Hello")
        told = said(requests_of(agentls, "Start")[-1]).partition("These go on in the original")[2]
        assert re.findall(r"\n(Job|Child) ", told) == kinds


async def test_a_moved_session_is_told_of_the_move_and_of_its_job_and_no_rewind_unsays_the_move(agentls, chat, paused):
    agentls.seed({"other/a.txt": ""})
    await chat.send("Later", id="later")
    await chat.call("session.update", workspace=str(agentls.workspace / "other"))
    assert "leaves their folder:\nJob " in said(await say(agentls, chat))

    await chat.call("session.rewind", message_id="later")

    told = said(await say(agentls, chat))
    assert (told.count("The session has moved"), told.count("leaves their folder:\nJob ")) == (1, 1)

    await chat.call("session.rewind", message_id=(await chat.history())[0].id)

    told = said(await say(agentls, chat))
    assert (told.count("The session has moved"), told.count("leaves their folder")) == (1, 0)


async def test_a_rewind_stops_background_children_and_drops_their_report(agentls, chat):
    gate = Gate()
    script(agentls, {"Root": [delegate("Child", wait=False), "Started."], "Child": [Reply(gate)], "Next": ["Fine."]})
    await chat.send("Root", id="root")
    await gate.reached()

    await chat.call("session.rewind", message_id="root")

    assert (await children(agentls, chat.id))["Child"]["outcome"] == "interrupted"
    await chat.send("Next")
    assert await prompts(chat) == ["Next"]


@pytest.mark.parametrize("whom", ["parent", "child"])
async def test_a_prompt_right_after_a_stop_comes_with_the_report_of_the_stopped_child(agentls, chat, whom):
    lifeline, gate = Lifeline(agentls.workspace), Gate()
    slow_to_end = job(f"trap '' TERM; {Lifeline.HOLD} {Lifeline.ALIVE}; sleep 300")
    script(agentls, {"Root": [delegate("Child", wait=False), "Started."], "Child": [slow_to_end, Reply(gate)]})
    [child_id] = (await chat.send("Root")).calls[0].children
    await lifeline.alive()
    await gate.reached()

    await agentls.client.call("session.interrupt", sessionId=child_id if whom == "child" else chat.id)
    await chat.send("Now")

    assert f"({child_id}): interrupted" in said(requests_of(agentls, "Root")[2])


async def test_a_childs_job_ends_with_its_task_while_its_sibling_works(agentls, chat):
    lifeline, done, slow = Lifeline(agentls.workspace), Gate(), Gate()
    started = job(f"{Lifeline.HOLD} {Lifeline.ALIVE}; sleep 300")
    script(
        agentls, {"Root": [delegate("A", "B"), "Done."], "A": [started, Reply(done, "Ok")], "B": [Reply(slow, "Ok")]}
    )
    await chat.start("Root")
    await lifeline.alive()
    done.open()

    await lifeline.gone()

    slow.open()
    assert (await chat.wait()).outcome == "completed"


@pytest.mark.parametrize("work", [job("true"), delegate("Child", wait=False)], ids=["job", "child"])
async def test_only_a_users_input_renews_the_budget(agentls, chat, work):
    agentls.configure("agents.build.steps = 5")

    def respond(request):
        if request.messages[0][1] == "Child":
            return Reply("Done.")
        # A report can come before the step that would wait for it, and then nothing else would wake the session.
        role, news = request.messages[-1]
        return Reply("Waiting.") if role == "tool" or "step limit" in news else Reply(work)

    agentls.model.respond(respond)
    for prompt in (1, 2):
        await chat.start("Go")
        await chat.events.until("run.ended", outcome="step-limit")
        assert chat.events.types.count("step.started") == 5 * prompt


async def test_a_turn_keeps_its_sender_and_a_queued_one_gets_its_own(agentls):
    first, second = [await agentls.connect(env={"WHO": name}) for name in ("first", "second")]

    def mine() -> str:
        """Only the first client has it."""
        return "here"

    await first.register_tool(mine)
    chat = await agentls.chat(client=first, mode="all")
    other = await agentls.chat(client=second, session_id=chat.id)
    gate, who = Gate(), shell("echo by $WHO")
    steps(agentls, [gate, who], [who, Call("mine", {})], "First done.", who, "Second done.")
    await chat.start("First")
    await gate.reached()

    await other.start("A steer")
    await other.start("Second", delivery="queue")
    await agentls.disconnect(second)
    gate.open()

    await chat.call("session.wait")
    await chat.events.until("run.ended")
    assert [result.output.strip() for result in chat.events.results] == ["by first", "by first", "here", "by second"]
    assert ["mine" in request.tools for request in agentls.model.requests] == [True] * 3 + [False] * 2


async def test_a_job_reports_to_the_sender_that_started_it(agentls, chat, paused):
    other = await agentls.chat(client=await agentls.connect(env={"WHO": "other"}), session_id=chat.id)
    await other.send("Between")
    agentls.model.reply(shell("echo by ${WHO-owner}"))
    await paused.end(chat)
    await chat.wait()
    assert chat.events.results[-1].output == "by owner\n"


async def test_whoever_resumes_takes_over_the_input_of_a_client_that_has_left(agentls):
    left, resumer = [await agentls.connect(env={"WHO": name}) for name in ("left", "resumer")]
    chat = await agentls.chat(client=left, mode="all")
    await chat.start("Later", run=False)
    await agentls.disconnect(left)
    while (await resumer.call("daemon.status"))["clients"] > 3:
        pass
    steps(agentls, shell("echo by $WHO"), "Done.")

    await resumer.call("session.resume", sessionId=chat.id)

    assert re.findall(r"by \w+", agentls.model.requests[-1].results[0]) == ["by resumer"]


async def test_waiting_for_input_that_never_ran_gives_no_other_prompts_result(agentls, chat):
    steps(agentls, "The first answer.")
    await chat.send("First")
    parked = await chat.start("Parked", run=False)
    assert await chat.call("session.wait", input_id=parked) == {"outcome": None, "text": ""}


async def test_waiting_for_input_behind_an_interrupted_turn_gives_none_of_its_text(agentls, chat):
    agentls.model.reply("Half an answer", gate := Gate())
    await chat.start("First")
    await gate.reached()
    await chat.events.until_delta("text", "Half")
    queued = await chat.start("Queued", delivery="queue")
    await chat.call("session.interrupt")

    result = await chat.call("session.wait", input_id=queued)

    assert (result["outcome"], result["text"]) == ("interrupted", "")


async def test_waiting_for_input_behind_a_failed_turn_gives_none_of_its_failure(agentls, chat):
    agentls.model.reply("Well", gate := Gate(), finish="content-filter")
    await chat.start("First")
    await gate.reached()
    parked = await chat.start("Parked", delivery="queue", run=False)
    gate.open()
    assert await chat.call("session.wait", input_id=parked) == {"outcome": None, "text": ""}


async def test_waiting_for_a_compaction_that_was_cut_short_within_a_turn_gives_none_of_its_text(agentls, chat):
    await play(agentls, chat, "A long answer. " * 200)
    steps(agentls, ["The turn's words", step := Gate(), shell("true")], summary := Gate())
    await chat.start("Second")
    await step.reached()
    compaction = (await chat.call("session.compact"))["id"]
    step.open()
    await summary.reached()
    await chat.call("session.interrupt")

    result = await chat.call("session.wait", input_id=compaction)

    assert (result["outcome"], result["text"]) == ("interrupted", "")


@pytest.mark.parametrize("resumed", [False, True])
async def test_a_review_leaves_a_waiting_report_for_the_model(agentls, chat, paused, resumed):
    faulty_work(agentls)
    if resumed:
        agentls.model.reply(gate := Gate())
        await chat.start("/review")
        await gate.reached()
    await chat.call("session.interrupt")
    await paused.end(chat)
    agentls.model.reply(report(finding()))

    await (chat.call("session.resume") if resumed else chat.send("/review"))
    await chat.wait()

    assert len((await chat.call("review.get"))["review"]["findings"]) == 1
    assert "job has ended" in agentls.model.requests[-1].messages[-1][1]


async def test_a_report_that_a_fork_took_over_outlasts_a_rewind_there_and_reaches_its_own_fork(agentls, chat, paused):
    await chat.send("Later", id="later")
    await paused.end(chat)
    await chat.wait()
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])
    second = await agentls.chat(session_id=(await fork.call("session.fork", message_id="later"))["id"])

    await fork.call("session.rewind", message_id="later")

    for each in (fork, second):
        assert said(await say(agentls, each)).count("A background job has ended") == 1


@pytest.mark.parametrize("how", ["fork", "stop", pytest.param("crash", marks=pytest.mark.agentls(in_process=False))])
async def test_the_note_that_a_job_is_gone_lasts_as_long_as_the_call_that_started_it(agentls, chat, paused, how):
    await chat.send("Later", id="later")
    if how == "fork":
        chat = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])
    elif how == "stop":
        await chat.call("job.stop", job_id=(await chat.call("session.get"))["jobs"][0]["id"])
    else:
        await agentls.kill()
        await agentls.restart()
    note = {"fork": "go on in the original", "stop": "job has ended", "crash": "ended these background jobs"}[how]
    fork = await agentls.chat(session_id=(await chat.call("session.fork", message_id="later"))["id"])
    assert said(await say(agentls, fork)).count(note) == 1

    for prompt, count in [("later", 1), ((await chat.history())[0].id, 0)]:
        await chat.call("session.rewind", message_id=prompt)
        assert said(await say(agentls, chat)).count(note) == count

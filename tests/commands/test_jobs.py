"""Background commands and the `job` tool."""

import os
import re
import shutil

import anyio
import pytest

from agentls.testing.model import Call
from agentls_protocol.errors import AgentlsError
from tests.helpers.processes import PYTHON, TREE, TREE_SIZE, Lifeline, lock_released
from tests.helpers.turns import propose, run_command, say

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture
async def chat(agentls):
    os.mkfifo(agentls.workspace / "go")
    return await agentls.chat(mode="all")


async def start(agentls, chat, command, **options):
    return re.search(r"job (\w+)", (await run_command(agentls, chat, command, background=True, **options)).output)[1]


async def job(agentls, chat, **arguments):
    [done] = (await propose(agentls, chat, "job", **arguments)).calls
    return done.output or done.error.message


async def test_a_job_is_read_piece_by_piece_and_wakes_the_session_when_it_ends(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    command = f"exec 3<> go; {Lifeline.HOLD} echo one; {Lifeline.ALIVE}; read <&3; printf 't%s' wo; exit 4"
    job_id = await start(agentls, chat, command)
    await lifeline.alive()
    assert (await job(agentls, chat, id=job_id)).startswith(f"one\n[Job {job_id} (running)")
    assert (await job(agentls, chat, id=job_id)).startswith("(no new output)")
    assert await job(agentls, chat) == f"Job {job_id} (running): {command}"

    (agentls.workspace / "go").write_text("\n")
    for _ in range(5):
        await chat.events.until("run.ended")
    told = agentls.model.requests[-1].messages[-1][1]
    assert f"Job {job_id} (exit code 4)" in told
    assert "two" in told


async def test_the_user_is_not_shown_what_only_the_model_is_told_of_a_new_job(agentls, chat):
    call = await run_command(agentls, chat, "read < go", background=True)

    assert "You will be told" in call.output
    assert re.fullmatch(r"Started job \w+\.", call.body)


async def test_stopping_a_job_ends_its_tree_and_wakes_nobody(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"{TREE} wait")
    await lifeline.alive(TREE_SIZE)
    assert "(stopped)" in await job(agentls, chat, id=job_id, action="stop")
    assert not lifeline.is_held()
    assert "has ended" not in agentls.model.requests[-1].text


async def test_a_job_that_was_waited_for_is_reported_once(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"exec 3<> go; {Lifeline.HOLD} {Lifeline.ALIVE}; read <&3; echo finished")
    await lifeline.alive()
    agentls.model.reply(Call("job", {"id": job_id, "wait": 60}))
    await chat.start("Wait")
    await chat.events.until("tool.started", name="job")
    (agentls.workspace / "go").write_text("\n")
    assert (await chat.wait()).calls[0].output.startswith(f"finished\n[Job {job_id} (exit code 0)")
    assert "has ended" not in agentls.model.requests[-1].text


async def test_polling_a_job_is_not_being_stuck(agentls, chat):
    job_id = await start(agentls, chat, "sleep 300")
    for _ in range(4):
        agentls.model.reply(Call("job", {"id": job_id}))
    assert (await chat.send("Poll")).outcome == "completed"


async def test_a_job_may_have_a_timeout(agentls, chat):
    job_id = await start(agentls, chat, "sleep 300", timeout=0.2)
    for _ in ("the prompt", "the report"):  # whose turn would take the next reply
        await chat.events.until("input.admitted")
    await chat.wait()
    assert "timed out after 0.2 s" in await job(agentls, chat, id=job_id, wait=60)


async def test_a_job_belongs_to_its_session_and_goes_with_it(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"{TREE} wait")
    await lifeline.alive(TREE_SIZE)
    assert "gone" in await job(agentls, await agentls.chat(mode="all"), id=job_id, action="stop")
    await chat.call("session.interrupt")
    assert lifeline.is_held()
    await chat.call("session.delete")
    await lifeline.gone()


@pytest.mark.agentls(in_process=False)
async def test_a_job_from_before_a_restart_is_gone(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, f"{TREE} wait")
    await lifeline.alive(TREE_SIZE)
    await agentls.restart()
    assert not lifeline.is_held()
    assert await start(agentls, chat, "sleep 300") != job_id
    assert f"Job {job_id} is gone" in await job(agentls, chat, id=job_id)


@pytest.mark.agentls(in_process=False)
@pytest.mark.parametrize("how", ["killed", "stopped"])
async def test_the_model_is_told_once_which_jobs_died_with_the_daemon(agentls, chat, how):
    over = await start(agentls, chat, "sleep 200")
    await job(agentls, chat, id=over, action="stop")
    job_id = await start(agentls, chat, "sleep 300")
    if how == "stopped":
        await agentls.client.call("daemon.stop", force=True)
        await lock_released(agentls)
    await agentls.restart()
    await agentls.restart()
    assert (await chat.call("session.get"))["jobs"] == []
    _, told = (await say(agentls, chat)).text.split("which ended these background jobs")
    assert f"Job {job_id}: sleep 300" in told
    assert over not in told


async def test_the_user_lists_reads_and_stops_a_job(agentls, chat):
    lifeline, call = Lifeline(agentls.workspace), agentls.client.call
    job_id = await start(agentls, chat, f"echo ready; {TREE} wait")
    await lifeline.alive(TREE_SIZE)
    [listed] = (await chat.call("job.list"))["items"]
    assert (listed["id"], listed["sessionId"], listed["running"]) == (job_id, chat.id, True)
    assert (await chat.call("session.get"))["jobs"] == (await call("job.list"))["items"] == [listed]
    assert (await call("job.list", workspace="/elsewhere"))["items"] == []
    assert (await call("daemon.status"))["jobs"] == 1
    assert (await call("job.output", jobId=job_id))["text"] == "ready\n"
    with pytest.raises(AgentlsError, match="no job"):
        await (await agentls.chat()).call("job.stop", jobId=job_id)

    assert (await chat.call("job.stop", jobId=job_id))["state"] == "stopped by the user"
    assert not lifeline.is_held()
    session = await chat.call("session.get")
    assert (session["status"], session["jobs"], (await call("daemon.status"))["jobs"]) == ("idle", [], 0)
    assert f"Job {job_id} (stopped by the user)" in (await say(agentls, chat)).text
    assert (await chat.call("job.stop", jobId=job_id))["running"] is False


async def test_a_wait_ends_at_a_pattern_whether_it_was_printed_before_or_after(agentls, chat):
    job_id = await start(agentls, chat, "echo starting; read < go; printf 'listen'; printf 'ing on 80\\n'; sleep 300")
    assert (await job(agentls, chat, id=job_id, until="^start")).startswith("starting\n[Job")
    assert "No match for until in 0.1 s" in await job(agentls, chat, id=job_id, until="start", wait=0.1)
    agentls.model.reply(Call("job", {"id": job_id, "until": r"listening on \d+$", "wait": 600}))
    await chat.start("Wait")
    await anyio.Path(agentls.workspace / "go").write_text("\n")
    assert (await chat.wait()).calls[0].output.startswith("listening on 80\n[Job")


async def test_a_wait_for_a_pattern_ends_with_the_job(agentls, chat):
    job_id = await start(agentls, chat, "read; echo port in use; exit 1", terminal=True)
    assert "It ended with no match" in await job(agentls, chat, id=job_id, input="", until="listening", wait=600)


@pytest.mark.parametrize("mode", ["all", "auto"])
async def test_debugging_in_pdb(agentls, mode):
    if mode == "auto" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    agentls.seed({"a.py": "import time\nx = 6 * 7\nbreakpoint()\nprint('going on')\ntime.sleep(300)\n"})
    chat = await agentls.chat(mode=mode)
    job_id = await start(agentls, chat, "python3 a.py", terminal=True)
    assert "-> " in await job(agentls, chat, id=job_id, until=r"\(Pdb\)")
    assert "p x\n42\n(Pdb)" in await job(agentls, chat, id=job_id, input="p x", until=r"\(Pdb\)")
    assert "going on" in await job(agentls, chat, id=job_id, input="c", until="going on")
    assert "Program interrupted" in await job(agentls, chat, id=job_id, input="\x03", until="interrupted")
    assert "(stopped)" in await job(agentls, chat, id=job_id, action="stop")


async def test_a_question_on_the_controlling_terminal_is_answered(agentls, chat):
    asking = "read -n1 -p 'Sure? ' a; read -s -p Word: b < /dev/tty; echo got $a $b"
    job_id = await start(agentls, chat, asking, terminal=True)
    await job(agentls, chat, id=job_id, until="Sure")
    await job(agentls, chat, id=job_id, input="y", enter=False, until="Word:")
    assert (await job(agentls, chat, id=job_id, input="sésame", wait=60)).startswith("got y sésame\n")


async def test_the_echo_of_what_was_typed_is_no_match(agentls, chat):
    job_id = await start(agentls, chat, f"{PYTHON} -q", terminal=True)
    await job(agentls, chat, id=job_id, until=">>>")
    waiting = "_ = open('go').read(); print('finished')"
    assert "No match" in await job(agentls, chat, id=job_id, input=waiting, until="finished", wait=0.3)
    await anyio.Path(agentls.workspace / "go").write_text("\n")
    assert "finished\n>>>" in await job(agentls, chat, id=job_id, until=">>>")
    assert "exit code 0" in await job(agentls, chat, id=job_id, input="\x04", wait=60)


async def test_stopping_an_interactive_shell_ends_what_it_started(agentls, chat):
    lifeline = Lifeline(agentls.workspace)
    job_id = await start(agentls, chat, "bash --norc", terminal=True)
    await job(agentls, chat, id=job_id, input=f"{Lifeline.HOLD} ({Lifeline.ALIVE}; sleep 300) & sleep 300", wait=0)
    await lifeline.alive()
    await job(agentls, chat, id=job_id, action="stop")
    assert not lifeline.is_held()


async def test_typing_needs_consent_that_no_shell_rule_gives(agentls):
    agentls.configure('[permissions]\nallow = ["shell:touch *"]\ndeny = ["shell:rm *"]')
    chat = await agentls.chat(mode="edits")
    await propose(agentls, chat, "shell", command="bash --norc", terminal=True)
    job_id = re.search(r"job (\w+)", (await chat.answer("once")).calls[0].output)[1]
    ask = (await propose(agentls, chat, "job", id=job_id, input="touch a; echo $?", until="0\n")).ask
    assert (ask.heading, ask.command, ask.rules) == (
        "Type this into `bash --norc`?",
        "touch a; echo $?",
        ["input:bash --norc"],
    )
    assert agentls.snapshot().get("a") is None
    await chat.answer("always")
    assert (agentls.workspace / "a").exists()
    assert 'The rule "shell:rm *" forbids' in await job(agentls, chat, id=job_id, input="rm a")
    await job(agentls, chat, id=job_id, input="r", enter=False, wait=0)
    assert "forbids" in await job(agentls, chat, id=job_id, input="m a")
    await job(agentls, chat, id=job_id, input="\x03", wait=0)
    assert (await propose(agentls, chat, "job", id=job_id, input="$(echo r)m a")).ask


@pytest.mark.parametrize(
    ("terminal", "arguments", "said"),
    [
        (False, {"input": "y"}, "has no terminal"),
        (True, {"until": "(Pdb"}, "not a regex"),
        (True, {"input": "x" * 5000}, "lines of 1000 bytes at most"),
        (True, {"input": "x\n" * 40_000}, "64,000 characters at most"),
        (True, {"input": "y", "action": "stop"}, "Nothing was done"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_what_cannot_be_typed_or_waited_for_is_refused(agentls, chat, terminal, arguments, said):
    job_id = await start(agentls, chat, "cat", terminal=True) if terminal else await start(agentls, chat, "sleep 300")
    assert said in await job(agentls, chat, id=job_id, **arguments)
    assert (await job(agentls, chat, id=job_id)).startswith(f"(no new output)\n[Job {job_id} (running)")


@pytest.mark.parametrize("command", ["read answer < /dev/tty", f"{PYTHON} -c 'input()'"])
async def test_a_command_that_wants_an_answer_is_told_of_terminals(agentls, chat, command):
    assert "terminal: true" in (await run_command(agentls, chat, command)).output


async def test_cd_does_not_go_back_to_where_the_user_last_was(agentls, tmp_path):
    chat = await agentls.chat(client=await agentls.connect(env={"OLDPWD": str(tmp_path)}), mode="all")
    assert (await run_command(agentls, chat, "cd missing; cd -")).details.exit_code

"""The Python client: turns, asks, paging and catching up."""

import socket
import subprocess
from contextlib import aclosing

import anyio
import pytest

from agentls.testing.model import Call, Gate, Reply
from agentls_client import AgentlsError, Answer, Delta, Event, _wire, connect

pytestmark = pytest.mark.agentls(in_process=True)

TOUCH = Call("shell", {"command": "touch a"})


@pytest.fixture
async def session(agentls):
    return await agentls.client.create_session(agentls.workspace)


@pytest.fixture
def cut(monkeypatch):
    """Breaks the newest connection under its client, as the daemon does to one that it drops."""
    sockets, construct = [], _wire.Wire.__init__

    def remember(wire, sock, warning):
        sockets.append(sock)
        construct(wire, sock, warning)

    monkeypatch.setattr(_wire.Wire, "__init__", remember)
    return lambda: sockets[-1].shutdown(socket.SHUT_RDWR)


def text_of(updates):
    return "".join(update.text for update in updates if isinstance(update, Delta) and update.kind == "text")


def seqs_of(updates):
    return [update.seq for update in updates if isinstance(update, Event)]


async def test_a_turn_that_is_already_over_still_streams_whole(agentls, session):
    agentls.model.reply("All ", "of it.")
    turn = await session.prompt("Go")
    assert (await turn.wait()).text == "All of it."
    updates = [update async for update in turn]
    assert text_of(updates) == "All of it."
    assert (updates[0].type, updates[-1].type) == ("input.admitted", "run.ended")


async def test_a_stream_catches_up_mid_sentence_with_no_gap_and_no_repeat(agentls, session, cut):
    gates = [Gate(), Gate()]
    agentls.model.reply("One 😀 ", gates[0], "two ", gates[1], "three.")
    watcher = await agentls.record(session.id)
    updates = []
    async for update in await session.prompt("Count"):
        updates.append(update)
        if isinstance(update, Delta) and gates:
            cut()
            gates.pop(0).open()
            await (watcher.until_delta("text", "two") if gates else watcher.until("run.ended"))
    assert text_of(updates) == "One 😀 two three."
    assert seqs_of(updates) == list(range(2, watcher.all[-1].seq + 1))


async def test_a_queued_turn_ends_with_its_own_result(agentls, session):
    agentls.model.reply(gate := Gate(), "First.")
    agentls.model.reply("Second.")
    first = await session.prompt("One")
    await gate.reached()
    second = await session.prompt("Two", delivery="queue")
    gate.open()
    assert [(await turn.follow()).text for turn in (second, first)] == ["Second.", "First."]


async def test_a_callback_answers_asks_one_at_a_time(agentls, session):
    agentls.model.reply(*(Call("question", {"question": colour}) for colour in ("red?", "blue?")), TOUCH)
    agentls.model.reply("Fine.")
    steps = []

    async def answer(ask):
        steps.append("asked")
        await anyio.wait_all_tasks_blocked()
        steps.append("answered")
        return ask.title.upper() if ask.kind == "question" else Answer("reject", "Not today")

    assert (await session.run("Go", on_ask=answer)).text == "Fine."
    assert steps == ["asked", "answered"] * 3
    results = agentls.model.requests[-1].results
    assert [word in result for word, result in zip(["RED?", "BLUE?", "Not today"], results, strict=True)] == [True] * 3


async def test_an_ask_that_is_open_already_comes_after_the_events_that_led_to_it(agentls, session):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Done.")
    events = await agentls.record(session.id)
    turn = await session.prompt("Go")
    await events.until("ask.opened")
    seen = []

    def on_ask(ask):
        seen.append("asked")
        return "once"

    await turn.follow(on_ask=on_ask, on_update=lambda update: seen.append(getattr(update, "type", None)))
    assert seen.index("ask.opened") < seen.index("asked") and seen.count("asked") == 1


async def test_a_callback_is_cancelled_when_another_client_answers_first(agentls, session):
    agentls.model.reply(TOUCH)
    agentls.model.reply(gate := Gate(), "Done.")

    async def dither(ask):
        try:
            await (await agentls.connect()).session(session.id).answer(ask, "once")
            await anyio.sleep_forever()
        finally:
            gate.open()

    assert (await session.run("Go", on_ask=dither)).text == "Done."


@pytest.mark.parametrize(
    ("on_ask", "raised", "said"),
    [(None, AgentlsError, "allow=\\['shell:touch"), (lambda ask: 1 / 0, ZeroDivisionError, "division")],
)
async def test_an_ask_that_a_script_cannot_answer_is_rejected_and_raised(agentls, session, on_ask, raised, said):
    agentls.model.reply(TOUCH)
    agentls.model.reply("Still here.")
    with pytest.raises(raised, match=said):
        await session.run("Go", on_ask=on_ask)
    assert (await session.wait()).outcome == "interrupted"
    assert (await session.run("Again")).text == "Still here."
    assert agentls.snapshot() == {}


async def test_an_answer_that_the_daemon_refuses_is_raised(agentls, session):
    agentls.model.reply(TOUCH)
    with pytest.raises(AgentlsError, match="once"):
        await session.run("Go", on_ask=lambda ask: "yes")


async def test_history_and_sessions_are_paged_to_their_end(agentls, session):
    for number in range(105):
        await agentls.client.call("session.prompt", sessionId=session.id, text=str(number), run=False)
    agentls.model.reply("Done.")
    await session.run("105")
    assert [message.text async for message in session.messages() if message.type == "user"] == [*map(str, range(106))]

    made = [(await agentls.client.create_session(agentls.workspace)).id for _ in range(55)]
    assert sorted([each.id async for each in agentls.client.sessions(agentls.workspace)]) == sorted([session.id, *made])


async def test_a_script_reviews_reverts_and_forks(agentls, session):
    agentls.model.reply(Call("write", {"path": "a", "content": "x"}))
    agentls.model.reply("Done.")
    await session.run("Go", allow=["edit:a"])
    assert [change.status for change in (await session.changes()).items] == ["added"]
    await session.revert(path="a")
    assert agentls.snapshot() == {}
    assert (await (await session.fork()).info()).forked_from == session.id


async def test_updates_and_watch_follow_what_another_client_does(agentls, session):
    agentls.model.respond(lambda request: Reply("Hi."))
    await session.run("One")
    async with aclosing(session.updates(after_seq=0)) as updates:
        assert (await anext(updates)).type == "session.created"

    async def keep_prompting():
        while True:
            await session.run("Again")

    async with anyio.create_task_group() as tasks, aclosing(agentls.client.watch(agentls.workspace)) as changes:
        tasks.start_soon(keep_prompting)
        assert (await anext(changes)).session.id == session.id
        tasks.cancel_scope.cancel()


async def test_a_cancelled_request_leaves_the_connection_and_the_turn_alone(agentls, session):
    agentls.model.reply(gate := Gate(), "Done.")
    turn = await session.prompt("Go")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(turn.wait)
        await gate.reached()
        tasks.cancel_scope.cancel()
    gate.open()
    assert (await turn.wait()).text == "Done."


async def test_errors_leave_the_block_as_themselves_and_a_closed_client_says_so(agentls, tmp_path):
    with pytest.raises(AgentlsError) as unknown:
        async with connect(env=agentls.env) as client:
            await client.session("nope").run("Go")
    with pytest.raises(AgentlsError) as closed:
        await client.call("daemon.status")
    with pytest.raises(AgentlsError) as absent:
        async with connect(env={"AGENTLS_HOME": str(tmp_path)}, start=False):
            pass
    types = [each.value.type for each in (unknown, closed, absent)]
    assert types == ["session.not-found", "connection.closed", "daemon.not-running"]


async def test_a_block_that_ends_before_its_first_request_ends_cleanly(agentls):
    async with connect(env=agentls.env):
        pass
    with pytest.raises(KeyError):
        async with connect(env=agentls.env):
            raise KeyError


async def test_a_stream_ends_with_an_error_when_its_session_is_deleted(agentls, session):
    with pytest.raises(AgentlsError, match=session.id), anyio.fail_after(30):
        async for _ in session.updates(after_seq=0):
            await session.delete()


@pytest.mark.agentls(in_process=False)
async def test_a_client_that_was_busy_while_the_daemon_restarted_carries_on(agentls):
    async with connect(env=agentls.env) as client:
        first = (await client.call("daemon.status"))["pid"]
        subprocess.run([agentls.command, "daemon", "stop"], env=agentls.env, check=True)
        assert (await client.call("daemon.status"))["pid"] != first

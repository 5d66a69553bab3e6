"""A fork, a delete and a rewind go in slices. Between any two, a crash or another request finds all or nothing."""

import asyncio
import json
import sqlite3
import time
from collections import deque
from contextlib import closing

import anyio
import pytest

from agentls import pacing
from agentls.store import sweep
from agentls.store.database import Database
from agentls.store.store import Store
from agentls.store.verify import verify
from agentls_protocol.events import InputAdmitted, InputPromoted, MessageCopied, SessionRewound, SessionUpdated
from agentls_protocol.messages import AssistantMessage, TextPart, Tokens, UserMessage
from agentls_protocol.sessions import Input, ListParams
from tests.helpers.checks import refused
from tests.helpers.turns import say
from tests.helpers.views import prompts
from tests.store.test_log import CREATED

pytestmark = pytest.mark.agentls(in_process=True)


def exchange(word):
    part = TextPart(id=f"{word}-part", type="text", text=f"answer{word}")
    reply = AssistantMessage(
        id=f"{word}-reply", time=0, agent="a", model="m", finish="stop", tokens=Tokens(), parts=[part]
    )
    return [MessageCopied(message=each) for each in (UserMessage(id=word, time=0, text=word), reply)]


HISTORY = [CREATED, *exchange("one"), *exchange("two"), *exchange("three"), SessionUpdated(title="Whole")]


@pytest.fixture(autouse=True)
def thinnest_slices(monkeypatch):
    monkeypatch.setattr(pacing, "_SLICE_SECONDS", -1)
    monkeypatch.setattr(sweep, "_ROWS", 2)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "agentls.db")
    store.log.append("parent", *HISTORY)
    yield store
    store.db.close()


@pytest.fixture
def crashes(store, tmp_path, monkeypatch):
    """Gives the stores that a kill would have left, one for each pause so far."""
    paths, pause = [], store.db.pause

    async def copying():
        paths.append(tmp_path / f"{len(paths)}.db")
        with closing(sqlite3.connect(tmp_path / "agentls.db")) as live, closing(sqlite3.connect(paths[-1])) as copy:
            live.backup(copy)
        await pause()

    def each():
        assert len(paths) > 3
        for path in paths:
            with closing((restarted := Store(path)).db):
                yield restarted

    monkeypatch.setattr(store.db, "pause", copying)
    return each


def ids(store, session_id):
    return [record.id for _, record in store.messages.each(session_id)]


def found(store, word):
    return [session.id for session in store.sessions(ListParams(query=word))[0]]


def rows(store):
    return {table: store.db.value(f"SELECT count(*) FROM {table}") for table in ("messages", "parts", "search")}


async def test_a_fork_that_a_crash_cuts_short_leaves_nothing(store, crashes):
    before = rows(store)
    await store.fork("parent", "fork", deque(HISTORY))

    assert ids(store, "fork") == ids(store, "parent") and store.session("fork").title == "Whole"
    for restarted in crashes():
        assert not restarted.exists("fork") and found(restarted, "one") == ["parent"]
        assert await verify(restarted) == [] and restarted.sweeper.is_due()
        await restarted.sweeper.run()
        assert rows(restarted) == before and not restarted.log.last_seq("fork")


async def test_a_delete_that_a_crash_cuts_short_is_finished(store, crashes):
    store.delete("parent")
    await store.sweeper.run()

    for restarted in crashes():
        assert found(restarted, "three") == [] and await verify(restarted) == []
        await restarted.sweeper.run()
        assert not any(rows(restarted).values()) and not restarted.log.last_seq("parent")


async def test_a_rewind_is_whole_at_once_and_after_a_crash(store, crashes):
    store.log.append("parent", SessionRewound(message_id="two", todos=[]), *exchange("four"))
    assert rows(store)["messages"] == 8 and store.sweeper.is_due()
    await store.sweeper.run()

    for restarted in crashes():
        assert ids(restarted, "parent") == ["one", "one-reply", "four", "four-reply"]
        assert found(restarted, "answerthree") == [] and not restarted.messages.exists("parent", "three")
        assert await verify(restarted) == []
        await restarted.sweeper.run()
        assert rows(restarted) == {"messages": 4, "parts": 2, "search": 4} and not restarted.sweeper.is_due()


async def test_the_id_of_a_prompt_that_a_rewind_has_only_hidden_can_be_used_again(store):
    again = InputPromoted(message=UserMessage(id="two", time=0, text="anew"))
    admitted = InputAdmitted(input=Input(id="two", text="anew"))
    store.log.append("parent", SessionRewound(message_id="two", todos=[]), admitted, again)
    await store.sweeper.run()

    assert ids(store, "parent") == ["one", "one-reply", "two"]
    assert (found(store, "anew"), found(store, "two"), await verify(store)) == (["parent"], [], [])


async def test_a_fork_that_is_cancelled_leaves_nothing(store):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(store.fork, "parent", "fork", deque(HISTORY))
        await anyio.lowlevel.checkpoint()
        tasks.cancel_scope.cancel()

    assert store.log.last_seq("fork") and store.sweeper.is_due()
    await store.sweeper.run()
    assert not store.log.last_seq("fork") and not store.exists("fork")


@pytest.mark.parametrize("method", ["session.delete", "session.rewind"])
async def test_a_fork_is_whole_whatever_becomes_of_its_origin_meanwhile(agentls, monkeypatch, method):
    agentls.seed({"a.txt": "attached"})
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await chat.send("First", id="first", attachments=[{"type": "file", "path": "a.txt"}])
    await say(agentls, chat, "Second")
    other, pause, listed = await agentls.connect(), Database.pause, []

    async def interfering(db):
        monkeypatch.setattr(Database, "pause", pause)
        listed.extend(each["id"] for each in (await other.call("session.list"))["items"])
        await other.call(method, sessionId=chat.id, **({"messageId": "first"} if method == "session.rewind" else {}))
        assert (await other.call("daemon.verify"))["items"] == []

    monkeypatch.setattr(Database, "pause", interfering)
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])

    assert listed == [chat.id] and await prompts(fork) == ["First", "Second"]
    assert "attached" in (await say(agentls, fork)).messages[0][1]


async def test_a_session_is_not_found_while_it_is_swept(agentls, monkeypatch):
    await say(agentls, chat := await agentls.chat())
    other, pause, asked = await agentls.connect(), Database.pause, []

    async def asking(db):
        monkeypatch.setattr(Database, "pause", pause)
        for method in ("session.messages", "session.export", "session.fork", "session.subscribe", "session.delete"):
            with refused("session.not-found"):
                await other.call(method, sessionId=chat.id)
        asked.append(await other.call("session.list"))

    monkeypatch.setattr(Database, "pause", asking)
    await chat.call("session.delete")

    assert [page["items"] for page in asked] == [[]]


async def test_steers_that_are_taken_in_slices_all_join_one_step(agentls):
    chat, texts = await agentls.chat(), [f"Steer {number}" for number in range(120)]
    for text in texts:
        await chat.call("session.prompt", text=text, id=text, run=False)
    agentls.model.reply("Done.")
    await chat.call("session.resume")

    assert await prompts(chat) == texts and len(agentls.model.requests) == 1
    assert (await chat.call("session.wait", input_id=texts[77]))["text"] == "Done."


async def test_a_long_answer_arrives_whole_and_an_export_is_laid_out_as_json_would(agentls):
    text = 'é"\\\n🚀' * 70_000
    chat = await agentls.chat()
    empty = (await chat.call("session.export", format="json"))["text"]
    await say(agentls, chat, "Short")
    await chat.call("session.prompt", text=text, run=False)
    agentls.configure("providers.scripted.models.test.context = 9000000")
    await say(agentls, chat, "Last")

    assert await prompts(chat) == ["Short", text, "Last"]
    for exported in (empty, (await chat.call("session.export", format="json"))["text"]):
        assert exported == json.dumps(json.loads(exported), indent=2, ensure_ascii=False) + "\n"
    assert json.loads(exported)["messages"][2]["text"] == text


async def test_a_check_is_not_misled_by_what_is_written_while_it_runs(store):
    async def write():
        while True:
            store.log.append("parent", SessionUpdated(title=str(store.log.last_seq("parent"))))
            await store.db.pause()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(write)
        assert await verify(store) == []
        tasks.cancel_scope.cancel()

    assert store.log.last_seq("parent") > len(HISTORY) + 1


async def test_work_that_is_cancelled_just_as_its_pause_ends_does_not_go_on():
    loop = asyncio.get_running_loop()

    def outlast_the_pause():
        time.sleep(0.02)
        loop.call_soon(loop.call_soon, scope.cancel)  # after the pause's timer, and before its task

    with anyio.CancelScope() as scope:
        loop.call_soon(outlast_the_pause)
        await pacing.pause()

    assert scope.cancelled_caught

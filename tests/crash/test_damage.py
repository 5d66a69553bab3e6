"""A store that is damaged, moved or deleted."""

import random
import sqlite3
from contextlib import closing

import anyio
import pytest

from agentls.testing.model import Call, Reply
from agentls_protocol.errors import AgentlsError
from tests.helpers.checks import refused
from tests.helpers.processes import lock_released
from tests.helpers.views import prompts

READS = ("session.get", "session.messages", "session.export", "session.usage", "input.list", "changes.list")


@pytest.fixture
def store(agentls):
    return agentls.home / "agentls.db"


async def with_history(agentls):
    chat = await agentls.chat(mode="all")
    for number in range(8):
        agentls.model.queue(Reply(Call("write", {"path": f"{number}.txt", "content": "x"})), Reply("Words. " * 200))
        await chat.send("Go")
    return chat


async def stop(agentls):
    await agentls.client.call("daemon.stop")
    await lock_released(agentls)


async def complaints(agentls, chat):
    """The errors of all that reads a session."""
    found = []
    for ask in (*(chat.call(method) for method in READS), agentls.record(chat.id), chat.call("session.fork")):
        try:
            await ask
        except AgentlsError as error:
            found.append(error)
    return found


async def test_a_page_of_noise_in_the_middle_of_any_table_is_named_as_damage(agentls, store):
    chat = await with_history(agentls)
    await stop(agentls)
    content, harmed = bytearray(store.read_bytes()), []
    with closing(sqlite3.connect(store)) as db:
        for table in ("events", "parts", "messages"):
            (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
            page = content[(root - 1) * 4096 : root * 4096]
            assert page[0] == 5, "the root is to be an interior page, whose last child holds the newest rows"
            harmed.append(slice((last := int.from_bytes(page[8:12])) * 4096 - 4096, last * 4096))
    for page in harmed:
        content[page] = random.Random(0).randbytes(4096)
    store.write_bytes(content)
    await agentls.restart()

    errors = await complaints(agentls, chat)

    assert len(errors) > 3 and {error.type for error in errors} == {"store.damaged"}
    assert str(store) in errors[0].message and (await agentls.client.call("session.list"))["items"]
    assert "damaged" in (await agentls.client.call("daemon.verify"))["items"][0]
    await stop(agentls)
    assert [store.read_bytes()[page] for page in harmed] == [content[page] for page in harmed]


@pytest.mark.parametrize("garbage", [b"{]", b"\xff\xfe"], ids=["no JSON", "no UTF-8"])
async def test_garbled_rows_are_named_as_damage_and_spoil_no_other_session(agentls, store, garbage):
    agentls.model.respond(lambda request: Reply("Fine."))
    chat, other = await agentls.chat(), await agentls.chat()
    await chat.send("Go")
    with closing(sqlite3.connect(store)) as db, db:
        for table in ("parts", "events"):
            db.execute(f"UPDATE {table} SET data = CAST(? AS TEXT) WHERE session_id = ?", (garbage, chat.id))

    with refused("store.damaged"):
        await chat.history()
    [problem] = (await agentls.client.call("daemon.verify"))["items"]
    assert problem.startswith(f"{chat.id}: the log cannot be replayed")
    assert (await other.send("Go")).text == "Fine."
    await chat.call("session.delete")


@pytest.mark.parametrize("harm", ["emptied", "deleted"])
async def test_the_wal_of_a_store_that_is_empty_or_gone_is_not_thrown_away(agentls, store, harm):
    chat = await agentls.chat(title="Kept")
    await agentls.kill()
    content, wal = store.read_bytes(), store.with_name("agentls.db-wal")
    last_commits = wal.read_bytes()
    store.write_bytes(b"") if harm == "emptied" else store.unlink()

    done = await agentls.run("call", "session.list")

    assert done.returncode and "damaged" in done.stderr and wal.read_bytes() == last_commits
    store.write_bytes(content)
    await agentls.restart()
    assert (await chat.call("session.get"))["title"] == "Kept"


async def test_a_store_that_is_moved_aside_under_the_daemon_stays_whole(agentls, store):
    chat = await agentls.chat()
    await chat.start("Kept", run=False)

    aside = store.rename(store.with_name("aside.db"))
    await lock_released(agentls)

    await agentls.restart()
    assert (await agentls.client.call("session.list"))["items"] == [] and "was removed" in agentls.log
    with closing(sqlite3.connect(aside)) as db:
        assert db.execute("SELECT json_extract(data, '$.text') FROM inputs").fetchall() == [("Kept",)]


async def test_a_long_wal_is_moved_into_the_store_while_the_daemon_is_idle(agentls, store):
    agentls.seed({"big.txt": "a line\n" * 800_000})
    agentls.model.queue(Reply(Call("shell", {"command": "cat big.txt"})), Reply("Done."))
    await (await agentls.chat(mode="all")).send("Go")

    with anyio.fail_after(30):
        while store.stat().st_size < 5_000_000:  # nothing announces a checkpoint
            await agentls.client.call("daemon.status")


async def test_the_store_may_be_a_symlink_to_another_disk(agentls, store, tmp_path):
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    await stop(agentls)
    store.symlink_to(store.rename(tmp_path / "elsewhere.db"))
    await agentls.restart()

    assert ((await chat.send("Go")).text, await prompts(chat)) == ("Done.", ["Go"])

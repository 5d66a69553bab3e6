import sqlite3
from contextlib import closing

import pytest

from agentls.sessions.publisher import Publisher
from agentls.store import migrations, schema
from agentls.store.changes import Cause, Revisions, Skip
from agentls.store.store import Store
from agentls.store.verify import verify
from agentls.testing.model import Gate, Reply
from agentls_protocol.events import SessionCreated, SessionUpdated
from agentls_protocol.sessions import ListParams
from tests.helpers.checks import refused
from tests.helpers.event_log import assert_logs_well_formed, failing_inserts
from tests.helpers.views import inbox, prompts

CREATED = SessionCreated(workspace="/w", title="", agent="build", model=None, mode="ask")


async def test_a_projection_that_throws_rolls_its_event_back_and_a_later_run_takes_the_input(agentls):
    agentls.model.reply("Done.")
    chat = await agentls.chat()

    async with failing_inserts(agentls, "messages", "new.type = 'user'"):
        turn = await chat.send("Go")

    assert (turn.error.type, await inbox(chat), "input.promoted" in chat.events.types) == (
        "store.failed",
        ["Go"],
        False,
    )
    assert (await chat.call("session.resume"))["text"] == "Done."


async def test_while_the_store_takes_no_writes_runs_fail_clearly_and_afterwards_all_is_settled(agentls):
    agentls.model.reply("Partial", gate := Gate(), " text")
    agentls.model.respond(lambda request: Reply("Fine."))
    chat = await agentls.chat()
    await chat.start("One")
    await chat.events.until_delta("text")

    async with failing_inserts(agentls, "events"):
        gate.open()
        assert (await chat.call("session.wait"))["error"]["type"] == "store.failed"
        with refused("store.failed"):
            await chat.call("session.prompt", text="Refused")

    await chat.events.until("run.ended", outcome="failed")
    assert (await chat.history())[1].parts[0].text == "Partial text"
    assert ((await chat.send("Two")).outcome, await prompts(chat)) == ("completed", ["One", "Two"])
    await assert_logs_well_formed(agentls)


async def test_verifying_finds_a_projection_that_differs_from_the_log(agentls):
    chat = await agentls.chat(title="True")
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db, db:
        db.execute("UPDATE sessions SET data = json_set(data, '$.title', 'False')")

    assert (await agentls.client.call("daemon.verify"))["items"] == [
        f"{chat.id}: `sessions` differs from a replay of the log"
    ]
    await chat.call("session.delete")


async def test_subscribers_hear_after_the_commit_and_one_that_throws_disturbs_nothing(tmp_path):
    feed = Publisher(Store(tmp_path / "store.db"))
    committed = []

    class Broken:
        def event(self, event):
            raise RuntimeError

    class Checking:
        def event(self, event):
            with closing(sqlite3.connect(tmp_path / "store.db")) as db:
                committed.append(db.execute("SELECT max(seq) FROM events").fetchone()[0])

    feed.log("s", CREATED)
    for subscriber in (Broken(), Checking()):
        await feed.subscribe("s", subscriber, None)

    feed.log("s", SessionUpdated(title="New"))

    assert committed == [2]


@pytest.mark.parametrize("fails", [False, True], ids=["it succeeds", "it fails"])
def test_a_migration_is_preceded_by_a_backup_and_loses_nothing_whether(tmp_path, monkeypatch, fails):
    path = tmp_path / "store.db"
    store = Store(path)
    store.log.append("s", CREATED)
    store.db.close()
    monkeypatch.setattr(migrations.migrations, "_migrations", list(migrations.migrations._migrations))
    monkeypatch.setattr(schema, "NAMES", (*schema.NAMES, "later"))

    @migrations.migrations()
    def later(db):
        db.execute("ALTER TABLE events ADD COLUMN more")
        db.execute("DELETE FROM nowhere" if fails else "SELECT 1")

    if fails:
        with refused("store.failed"):
            Store(path)
    else:
        assert Store(path).session("s").workspace == "/w"

    (backup,) = tmp_path.glob("*.bak")
    for copy, columns in ((backup, 6), (path, 6 if fails else 7)):
        with closing(sqlite3.connect(copy)) as db:
            assert [len(row) for row in db.execute("SELECT * FROM events")] == [columns]


async def test_what_a_revert_wrote_for_a_deleted_session_under_0_1_0_is_swept_and_nothing_else(tmp_path):
    store = Store(path := tmp_path / "store.db")
    for session_id in ("kept", "deleted", "damaged"):
        store.log.append(session_id, CREATED)
    store.delete("deleted")
    await store.sweeper.run()
    store.db.execute("INSERT INTO events VALUES ('deleted', 1, 'notice', 1, 0, '{}')")
    store.db.execute("DELETE FROM sessions WHERE session_id = 'damaged'")  # its log is whole, so it can be mended
    revisions = Revisions(store.db, store.blobs)
    for session_id in ("kept", "deleted", "damaged"):
        revisions.add(Cause(session_id, "revert"), "/a", before=b"shared", after=session_id.encode())
        revisions.skip(session_id, [Skip("t", "/b", "too large")])
    store.db.execute("DELETE FROM turns")  # which 0.1.0 did not have
    store.db.execute("DROP INDEX sessions_by_workspace")
    store.db.execute("DELETE FROM _sqlite_migrations WHERE name = 'orphans'")
    assert any(problem.startswith("deleted:") for problem in await verify(store))
    store.db.close()

    store = Store(path)

    for table in ("events", "revisions", "skipped"):
        assert store.db.column(f"SELECT session_id FROM {table} ORDER BY 1") == ["damaged", "kept"]
    assert store.db.column("SELECT data FROM blobs ORDER BY 1") == [b"damaged", b"kept", b"shared"]
    assert [problem for problem in await verify(store) if "damaged" not in problem] == []


@pytest.mark.parametrize(
    ("word", "found"),
    [("ärger", True), ("ПРИВЕТ", True), ("[a*]^", True), ("är?er", False), ("[ä]", False), ("ä" * 60_000, False)],
    ids=range(6),
)
def test_a_title_is_searched_in_any_case_and_never_as_a_pattern(word, found):
    store = Store(None)
    store.log.append("a", CREATED, SessionUpdated(title="Ärger, привет [A*]^"))

    assert bool(store.sessions(ListParams.model_construct(query=word))[0]) == found

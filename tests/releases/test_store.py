"""Every store that a release has written stays usable."""

import hashlib
import json
import os
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import sqlite_utils

from agentls.store.migrations import migrations
from agentls.store.store import Store
from agentls.testing.model import Reply
from tests.helpers.event_log import assert_logs_well_formed
from tests.releases import RELEASES
from tests.releases.store import build, tables

VERSIONS = [migration.name for migration in migrations.pending(sqlite_utils.Database(memory=True))]


def query(path, sql, *parameters):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(sql, parameters).fetchall()


def schema(path):
    return query(path, "SELECT name, sql FROM sqlite_master ORDER BY name")


@pytest.fixture
def fresh_schema(tmp_path):
    Store(tmp_path / "fresh.db").db.close()
    return schema(tmp_path / "fresh.db")


def narrowed(found, like):
    """`found` without the fields that were added after `like` was recorded."""
    if isinstance(found, dict) and isinstance(like, dict):
        return {key: narrowed(value, like[key]) for key, value in found.items() if key in like}
    if isinstance(found, list) and isinstance(like, list) and len(found) == len(like):
        return [narrowed(*pair) for pair in zip(found, like, strict=True)]
    return found


async def install(agentls, path):
    """Starts the daemon on the archive's data, with each path in it moved to this test's folder."""
    await agentls.kill()
    for file in agentls.home.glob("agentls.db*"):
        file.unlink()
    top, store = agentls.workspace.parent, agentls.home / "agentls.db"
    with zipfile.ZipFile(path) as archive:
        old = os.path.dirname(json.loads(archive.read("record.json"))["workspace"])
        for name in archive.namelist():
            if name.endswith("agentls.db"):
                store.write_bytes(archive.read(name))
            elif (file := Path(archive.extract(name, top))).is_file():
                file.write_bytes(file.read_bytes().replace(old.encode(), bytes(top)))
    for file in list(agentls.home.glob("trust/*")):
        file.rename(file.with_name(hashlib.sha256(bytes(agentls.workspace)).hexdigest()[:32]))
    with closing(sqlite3.connect(store)) as db, db:
        for table in tables(db):
            for _, column, *_ in db.execute(f"PRAGMA table_info({table})").fetchall():
                where = f"typeof({column}) = 'text' AND instr({column}, ?1)"
                db.execute(f"UPDATE {table} SET {column} = replace({column}, ?1, ?2) WHERE {where}", (old, str(top)))
    await agentls.restart()
    return json.loads((top / "record.json").read_text())


@pytest.mark.parametrize("release", [*RELEASES, None], ids=lambda folder: folder.name if folder else "now")
async def test_a_released_store_opens_whole_and_work_goes_on_in_it(agentls, tmp_path, fresh_schema, release):
    path = (release or tmp_path) / "store.zip"
    if release is None:
        await build(tmp_path / "built", path)

    record = await install(agentls, path)

    assert schema(agentls.home / "agentls.db") == fresh_schema, "a released migration was changed: add one instead"
    for session_id, log in record["logs"].items():
        events = (await agentls.record(session_id)).all
        assert narrowed([event.model_dump() for event in events], log) == log and all(e.parsed() for e in events)
    for answer in record["answers"]:
        found = await agentls.client.call(answer["method"], **answer["params"])
        assert narrowed(found, answer["result"]) == answer["result"], answer["method"]
    unfinished = await agentls.client.call("session.wait", sessionId=record["unfinished"])
    assert (unfinished["outcome"], unfinished["text"]) == ("failed", "Cut sho")
    providers = (await agentls.client.call("provider.list"))["items"]
    assert [each["name"] for each in providers if "stored" in each] == record.get("keys", [])

    agentls.model.respond(lambda request: Reply("Still here."))
    for session in (await agentls.client.call("session.list"))["items"]:
        chat = await agentls.chat(session_id=session["id"])
        assert (await chat.call("session.export"))["text"] and (await chat.send("Hello")).text == "Still here."
        if "worktree" in session:
            await chat.call("worktree.apply")
            assert Path(session["workspace"], "unapplied.txt").read_text() == "new\n"
        elif changes := (await chat.call("changes.list"))["items"]:
            if any(each["path"].endswith("a.py") for each in changes):
                assert (await chat.call("changes.restore"))["paths"]
            assert (await chat.call("changes.revert"))["paths"]
    files = agentls.snapshot()
    assert (files["a.py"][:4], files["b.py"], files["old.txt"], "new.txt" in files) == (
        "one\n",
        "c\n",
        "old\r\n",
        False,
    )
    await assert_logs_well_formed(agentls)


@pytest.mark.parametrize("count", range(len(VERSIONS) + 1), ids=["empty", *VERSIONS])
def test_a_store_of_each_earlier_version_is_backed_up_and_migrated(tmp_path, fresh_schema, count):
    path = tmp_path / "store.db"
    with closing(sqlite_utils.Database(path)) as db:
        migrations.apply(db, stop_before=VERSIONS[count : count + 1])
    rules = [("/w", "shell:ls")] if count else []
    for rule in rules:
        query(path, "INSERT INTO saved_rules VALUES (?, ?)", *rule)
    before = schema(path)

    Store(path).db.close()

    assert (schema(path), query(path, "SELECT * FROM saved_rules")) == (fresh_schema, rules)
    backups = [
        (backup.name, backup.stat().st_mode & 0o777, schema(backup), query(backup, "SELECT * FROM saved_rules"))
        for backup in tmp_path.glob("*.bak")
    ]
    outdated = 0 < count < len(VERSIONS)
    assert backups == ([(f"store.db.after-{VERSIONS[count - 1]}.bak", 0o600, before, rules)] if outdated else [])

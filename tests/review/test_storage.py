"""The cap on what review stores."""

import pytest

from agentls.store import changes
from agentls.store.blobs import Blobs
from agentls.store.database import Database
from agentls.testing.model import Call


def stored(db):
    return db.value("SELECT coalesce(sum(length(data)), 0) FROM blobs")


@pytest.mark.agentls(in_process=True)
async def test_past_the_cap_the_oldest_changes_go_and_the_listing_says_so(agentls, review, monkeypatch):
    monkeypatch.setattr(changes, "SESSION_CAP", 5000)
    agentls.seed({"a.txt": "one\ntwo\nthree\n" + "x" * 1000})
    for word in ("one", "two", "three"):
        await review.edit("a.txt", word, word.upper())

    assert [hunk["added"] for hunk in await review.hunks()] == [["TWO"], ["THREE"]]
    assert "within its cap" in (await review.skipped())["a.txt"]
    await review.call("revert")
    assert agentls.snapshot()["a.txt"].startswith("ONE\ntwo\nthree\n")


def test_all_sessions_together_stay_within_the_total_cap(monkeypatch):
    monkeypatch.setattr(changes, "SESSION_CAP", 3000)
    monkeypatch.setattr(changes, "TOTAL_CAP", 5000)
    db = Database(None)
    revisions = changes.Revisions(db, Blobs(db))
    for n in range(8):
        revisions.add(changes.Cause(f"s{n}", "edit", "t"), "/a", None, bytes([n]) * 1000)

    assert stored(db) == 5000
    assert [bool(revisions.paths(f"s{n}", None)) for n in range(8)] == [False] * 3 + [True] * 5


async def test_deleting_a_session_frees_what_it_stored(agentls, review):
    await review.shell("head -c 300000 /dev/urandom > big.bin")
    assert list(await review.files()) == ["big.bin"]
    job = "trap 'head -c 300000 /dev/urandom > late.bin' TERM; : > ready; sleep 60 & wait"
    await review.do(Call("shell", {"command": job, "background": True}))
    await review.shell("until [ -e ready ]; do sleep 0.01; done")
    await agentls.client.call("session.fork", sessionId=review.chat.id)
    await review.chat.call("session.delete")
    await agentls.kill()
    assert "late.bin" in agentls.snapshot()

    db = Database(agentls.home / "agentls.db")
    assert (db.value("SELECT count(*) FROM revisions"), stored(db) < 100_000) == (0, True)
    db.close()

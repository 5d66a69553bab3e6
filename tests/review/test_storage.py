"""What review stores: how small, within which caps, and how the space comes back."""

import random
import sqlite3
import zipfile
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentls.store import blobs, changes, sweep
from agentls.store.changes import Cause, PendingWrite, Revisions
from agentls.store.database import Database
from agentls.store.packing import pack, unpack
from agentls.store.store import Store
from agentls.store.verify import verify
from agentls.testing.model import Call
from agentls_protocol.events import Notice
from tests.helpers.calls import edit, shell
from tests.releases import RELEASES
from tests.store.test_log import CREATED


def stored(db):
    return db.value("SELECT coalesce(sum(length(data)), 0) FROM blobs")


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def lines(count):
    return "".join(f"{n}: {noise(20, n).hex()}\n" for n in range(count))


def on_disk(home):
    return sum(file.stat().st_size for file in home.glob("agentls.db*") if file.suffix != ".bak")


def blob_bytes(agentls):
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db:
        return db.execute("SELECT sum(length(data)) FROM blobs").fetchone()[0]


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "agentls.db")
    for session_id in "ab":
        store.log.append(session_id, CREATED)
    yield store
    store.db.close()


@pytest.fixture
def revisions(store):
    return Revisions(store.db, store.blobs)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.integers(0, 3),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3000), st.binary(max_size=40)), max_size=6),
)
def test_a_packed_version_unpacks_to_itself(kind, splices):
    data = base = [noise(40_000), b"ab" * 20_000, noise(300), b""][kind]
    for place, removed, added in splices:
        data = data[: (start := int(place * len(data)))] + added + data[start + removed :]

    packed = pack(data, base)

    assert unpack(packed.data, base if packed.is_difference else None) == data


def test_changes_at_both_ends_and_between_are_packed_small():
    base = noise(500_000)
    data = b"new head" + base[10:200_000] + b"more" + base[200_000:400_000] + base[400_100:] + b"new tail"
    assert len(pack(data, base).data) < 10_000


async def test_an_edit_costs_little_more_than_its_line_even_between_the_users_own(agentls, review):
    agentls.seed({"a.txt": lines(5000)})
    await review.edit("a.txt", "\n1: ", "\nfirst: ")
    first = blob_bytes(agentls)
    for n in range(100, 5000, 700):
        with open(agentls.workspace / "a.txt", "a") as file:
            file.write("mine\n")
        await review.do(*(edit("a.txt", f"\n{n + more}: ", "\nedited: ") for more in range(3)))

    assert first < 150_000 and blob_bytes(agentls) - first < 5000
    await agentls.restart()
    await agentls.client.call("changes.revert", sessionId=review.chat.id)
    assert agentls.snapshot()["a.txt"] == lines(5000) + "mine\n" * 7


async def test_a_long_history_is_read_back_through_chains_of_bounded_length(store, revisions, monkeypatch):
    monkeypatch.setattr(blobs, "_MAX_DEPTH", 5)
    versions = [noise(5000) + b"x" * n for n in range(21)]
    for n in range(20):
        revisions.add(Cause("a", "edit", "t"), "/f", versions[n], versions[n + 1])

    history = revisions.of_file("a", "/f")
    contents = await revisions.contents(history)
    assert [contents[each.after] for each in history] == versions[1:]
    assert store.db.value("SELECT max(depth) FROM packed") == 5


def test_a_large_write_that_a_crash_cut_short_is_read_back_and_then_freed(store, revisions):
    write = PendingWrite("/f", Cause("a", "edit", "t", []), None, noise(50_000), noise(50_000) + b"more")
    revisions.begin([write])

    assert Revisions(store.db, store.blobs).pending() == [[write]]
    revisions.end(write)
    assert stored(store.db) == 0


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE blobs SET data = substr(data, 2) WHERE hash IN (SELECT base FROM packed)",
        "DELETE FROM blobs WHERE hash IN (SELECT base FROM packed)",
        "UPDATE packed SET base = hash",
        "UPDATE packed SET size = 1",
    ],
)
async def test_verify_finds_a_version_that_cannot_be_unpacked(store, revisions, damage):
    revisions.add(Cause("a", "edit", "t"), "/f", noise(5000), noise(5000) + b"more")
    assert await verify(store) == []
    store.db.execute(damage)
    assert any("does not unpack" in problem for problem in await verify(store))


@pytest.mark.agentls(in_process=True)
async def test_appending_to_a_build_file_costs_only_what_was_appended(agentls, review, monkeypatch):
    monkeypatch.setattr(changes, "SESSION_CAP", 5_000_000)
    agentls.seed({"a.txt": "one\n", "build.bin": noise(1_500_000)})
    await review.edit("a.txt", "one", "ONE")
    await review.do(*(shell(f"echo {n} >> build.bin") for n in range(12)))

    assert await review.skipped() == {}
    await review.call("revert")
    assert (agentls.snapshot()["a.txt"], (agentls.workspace / "build.bin").read_bytes()) == ("one\n", noise(1_500_000))


@pytest.mark.agentls(in_process=True)
async def test_past_the_cap_the_bulk_goes_and_the_real_edits_stay(agentls, review, monkeypatch):
    monkeypatch.setattr(changes, "SESSION_CAP", 500_000)
    agentls.seed(files := {"a.txt": lines(4000), "b.txt": "one\n"})
    await review.edit("a.txt", "\n1: ", "\nfirst: ")
    await review.shell("sed -i s/one/ONE/ b.txt")
    await review.do(*(shell(f"head -c 100000 /dev/urandom > out.bin # {n}") for n in range(6)))

    skipped = await review.skipped()
    assert list(skipped) == ["out.bin"] and "within its cap" in skipped["out.bin"]
    await review.call("revert")
    assert agentls.snapshot().items() >= files.items()


@pytest.mark.parametrize("moved_from", ["/mine", None])
def test_once_the_cap_has_taken_a_removal_what_may_be_the_only_copy_is_in_doubt(revisions, monkeypatch, moved_from):
    monkeypatch.setattr(changes, "SESSION_CAP", 100_000)
    revisions.add(Cause("a", "command", "t", moved_from=moved_from), "/part", None, noise(60_000))
    revisions.add(Cause("a", "command", "t"), "/mine", noise(70_000), None)

    assert [(each.doubt, each.moved_from) for each in revisions.of_file("a", "/part")] == [("only-copy", None)]
    assert revisions.trimmed == {"a": {"/mine", "/part"}}


@pytest.mark.agentls(in_process=True)
async def test_with_nothing_but_edits_the_oldest_go_and_the_listing_says_so(agentls, review, monkeypatch):
    monkeypatch.setattr(changes, "SESSION_CAP", 1000)
    agentls.seed({"a.txt": "one\ntwo\nthree\n" + "x" * 200})
    for word in ("one", "two", "three"):
        await review.edit("a.txt", word, word.upper())

    assert [hunk["added"] for hunk in await review.hunks()] == [["TWO"], ["THREE"]]
    assert "within its cap" in (await review.skipped())["a.txt"]
    await review.call("revert")
    assert agentls.snapshot()["a.txt"].startswith("ONE\ntwo\nthree\n")


def test_all_sessions_together_stay_within_the_total_cap(store, revisions, monkeypatch):
    monkeypatch.setattr(changes, "SESSION_CAP", 3000)
    monkeypatch.setattr(changes, "TOTAL_CAP", 5100)
    for n in range(8):
        revisions.add(Cause(f"s{n}", "edit", "t"), "/a", None, noise(1000, n))

    assert 5000 <= stored(store.db) <= 5100
    assert [bool(revisions.paths(f"s{n}", None)) for n in range(8)] == [False] * 3 + [True] * 5


async def test_a_deleted_sessions_text_does_not_stay_as_the_base_of_anothers(store, revisions):
    text = noise(5000)
    revisions.add(Cause("a", "edit", "t"), "/f", text + noise(3000, 1), text)
    revisions.add(Cause("b", "edit", "t"), "/f", text, text + b"more")

    store.delete("a")
    revisions.forget("a")
    await store.sweeper.run()

    assert set((await revisions.contents(revisions.of_file("b", "/f"))).values()) == {None, text, text + b"more"}
    assert stored(store.db) < 5200 and await verify(store) == []


async def test_a_deletion_that_a_crash_cut_short_is_sound_and_is_finished(store, tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "_ROWS", 2)
    store.log.append("a", *(Notice(message=f"word{n}") for n in range(9)))
    for n in range(9):
        store.blobs.put("a", noise(100, n))
    store.delete("a")

    restarted = Store(tmp_path / "agentls.db")
    assert stored(restarted.db) and not restarted.exists("a") and await verify(restarted) == []
    assert restarted.sweeper.is_due()
    await restarted.sweeper.run()
    assert restarted.db.column("SELECT session_id FROM events UNION SELECT session_id FROM messages") == ["b"]
    assert not stored(restarted.db) and not restarted.sweeper.is_due() and await verify(restarted) == []
    restarted.db.close()


@pytest.mark.parametrize("release", [None, RELEASES[0]], ids=["a new store", "one that 0.1.0 made"])
async def test_deleting_a_session_gives_the_disk_space_back(agentls, new_review, release):
    if release:
        await agentls.kill()
        for file in agentls.home.glob("agentls.db*"):
            file.unlink()
        with zipfile.ZipFile(release / "store.zip") as archive:
            archive.extract("agentls.db", agentls.home)
        await agentls.restart()
    review, other = await new_review(), await new_review()
    await review.shell("for n in 1 2 3 4; do head -c 2000000 /dev/urandom > $n.bin; done")
    await other.shell("echo later > later.txt")
    assert on_disk(agentls.home) > 8_000_000

    await review.chat.call("session.delete")

    assert on_disk(agentls.home) < 1_000_000
    assert list(await other.files()) == ["later.txt"]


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

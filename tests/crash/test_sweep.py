"""A seeded sample of what `python -m tests.crash.sweep` does in full."""

import os
import random
import re

import pytest

from tests.crash.stage import SCENARIOS, Scenario, Tally, kill_at_random, needing_room, points_of, strike
from tests.helpers.checks import require

pytestmark = pytest.mark.xdist_group("sweep")


def sample(points, count):
    return random.Random(0).sample(points, count)


def is_risky(point):
    return point.startswith(("amid write linked", "after replace", "after rename", "after write linked"))


async def broken(launcher, scenario, points, fault):
    """Strikes at each of the points, which must all come up."""
    tally = Tally()
    for point in points:
        await strike(launcher, tally, scenario, point, fault)
    assert tally.faults == len(points) > 0, tally
    assert fault != "power" or tally.power_cuts, tally
    return tally.failures


def steady(points):
    """Those whose names do not depend on timing."""
    return [point for point in points if not re.search(r"commit (?!tool\.)|execute|flush agentls\.db", point)]


@pytest.mark.parametrize("name", ["start", "commands", "child", "checkpoints", "settings", "hooks"])
async def test_kills_and_power_cuts_all_through_a_scenario(launcher, name):
    points = await points_of(launcher, SCENARIOS[name])

    assert {"commit", "flush"} <= {point.split()[1] for point in points} and len(points) > 50
    assert not await broken(launcher, SCENARIOS[name], [*sample(steady(points), 3), None], "power")


@pytest.mark.parametrize("name", ["edits", "patch", "buffers", "revert"])
async def test_kills_and_power_cuts_in_the_middle_of_changing_files(launcher, name):
    risky = list(filter(is_risky, await points_of(launcher, SCENARIOS[name])))

    assert len(risky) > 3 and not await broken(launcher, SCENARIOS[name], sample(risky, 3), "power")


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("mcp", "after write tools/call #1"),
        ("cells", "before commit tool.completed #1"),
        ("rename", "after replace .main.py.agentls-new #1"),
    ],
)
async def test_a_kill_while_another_program_is_at_work(launcher, name, point):
    require("ty", name != "rename" or os.environ.get("AGENTLS_TEST_TY"))

    assert not await broken(launcher, SCENARIOS[name], [point], "kill")


async def test_kills_in_the_middle_of_changing_files_that_are_too_large_for_review(launcher, monkeypatch):
    monkeypatch.setattr(launcher, "sabotage", "from agentls.workspace.review import journal as j; j.MAX_FILE_BYTES = 0")
    points = ["amid write linked.txt #1", "after replace .edited.txt.agentls-new #1", "after rename doomed.txt #1"]

    failures = await broken(launcher, Scenario(("edit", "patch")), points, "kill")

    assert {failure.split(": ")[1] for failure in failures} == {"every change can be taken back"}


async def test_kills_and_power_cuts_while_a_worktree_is_made_applied_and_discarded(launcher):
    points = await points_of(launcher, SCENARIOS["worktree"])
    made, worked = points.index("after commit session.created #1"), points.index("after commit turn.ended #2")
    discarded = next(place for place, point in enumerate(points) if "worktree.discarded" in point)
    stages = points[:made], list(filter(is_risky, points[worked:discarded])), points[discarded:]
    chosen = [point for stage in stages for point in sample(steady(stage), 2)]

    assert not await broken(launcher, SCENARIOS["worktree"], [*chosen, "before flush everything #1"], "power")


async def test_kills_and_power_cuts_while_the_users_newer_work_is_taken_in(launcher):
    points = ["before flush everything #2", "before unlink taking-in #1"]  # before the base is set, and after

    assert not await broken(launcher, SCENARIOS["resolve"], points, "power")


async def test_kills_at_random_moments_under_load(launcher):
    await kill_at_random(launcher, tally := Tally(), range(10))

    assert not tally.failures and tally.cut_short["run.ended"] > 10


@pytest.mark.parametrize("name", ["edits", "patch", "revert", "commands"])
async def test_a_disk_that_fills_up(launcher, name):
    points = steady(needing_room(await points_of(launcher, SCENARIOS[name])))
    more = {"revert": ["before commit open_batches #1", "before commit revisions writes #1"]}.get(name, [])

    assert not await broken(launcher, SCENARIOS[name], [*sample(points, 2), *more], "full")


NO_RECOVERY = "from agentls.app import daemon as app; app.recover = lambda *_: None"
NO_JOURNAL = "from agentls.workspace.review.journal import Journal; Journal.recover = lambda _: None"
ON_START = """
import os, pathlib
from agentls.app import daemon as app
home, recover = pathlib.Path(os.environ["AGENTLS_HOME"]), app.recover
def worse(feed, store):
    recover(feed, store)
    {}
app.recover = worse
"""
FORGETFUL = ON_START.format("store.db.execute('DELETE FROM saved_rules')")
EAGER = ON_START.format("for path in home.parent.glob('*/ledger'): path.write_text(path.read_text() * 2)")
SLOPPY = ON_START.format("store.db.execute('UPDATE inputs SET seq = 0')")
LIAR = "from agentls.sessions import settlement as s; s._on_disk = lambda i: (0, f'{i.path} was not created')"
STUCK = ON_START.format("if store.db.value('SELECT 1 FROM events'): (home / 'config.toml').write_text('')")
STRAY = "import os; os.path.exists(os.environ['AGENTLS_HOME'] + '/logs') or os.system('sleep 60 >&- &')"


@pytest.mark.parametrize(
    ("promise", "sabotage", "act", "point"),
    [
        ("nothing stays open", NO_RECOVERY, "edit", "after commit ask.opened #1"),
        ("no file is half written", NO_JOURNAL, "edit", "amid write linked.txt #1"),
        ("every change can be taken back", NO_JOURNAL, "patch", "after rename doomed.txt #1"),
        ("several files change together", NO_JOURNAL, "patch", "after rename doomed.txt #1"),
        ("nothing acknowledged is lost", FORGETFUL, "edit", None),
        ("nothing runs twice", EAGER, "run", None),
        ("the store is sound", SLOPPY, "look", None),
        ("errors tell the truth", LIAR, "revert", "after replace .reverted.txt.agentls-new #1"),
        ("the next prompt works", STUCK, "look", None),
        ("no process is left", STRAY, "look", None),
    ],
    ids=lambda value: value if value and " " in value and value.replace(" ", "").isalpha() else "",
)
async def test_each_check_fails_for_a_daemon_that_breaks_its_promise(
    launcher, monkeypatch, promise, sabotage, act, point
):
    monkeypatch.setattr(launcher, "sabotage", sabotage)
    monkeypatch.setattr(launcher, "patience", 1 if sabotage == STRAY else launcher.patience)

    failures = await broken(launcher, Scenario((act,)), [point], "kill")

    assert any(f": {promise}: " in failure for failure in failures), failures


NO_FLUSH = """
import os, re
def unless_spared(flush):
    return lambda file: re.search({!r}, os.readlink(f"/proc/self/fd/{{file}}")) or flush(file)
os.fsync, os.fdatasync = map(unless_spared, (os.fsync, os.fdatasync))
"""
NO_FLUSH_IN_SQLITE = ON_START.format("store.db.execute('PRAGMA synchronous = OFF')")


@pytest.mark.parametrize(
    ("promise", "sabotage", "name", "point"),
    [
        ("nothing acknowledged is lost", NO_FLUSH.format("-wal$"), "start", None),
        ("nothing acknowledged is lost", NO_FLUSH_IN_SQLITE, "child", None),
        ("nothing runs twice", NO_FLUSH.format("-wal$"), "commands", None),
        ("no file is half written", NO_FLUSH.format("agentls-new"), "patch", None),
        ("nothing acknowledged is lost", NO_FLUSH.format("workspace$"), "patch", None),
        ("no setting is torn or lost", NO_FLUSH.format("secrets"), "settings", None),
        ("trust is as it was last set", NO_FLUSH.format("trust/"), "settings", "after unlink trust #1"),
    ],
    ids=["a prompt", "SQLite's own", "a call", "a file", "a folder", "secrets", "trust"],
)
async def test_a_power_cut_shows_each_flush_that_is_left_out_though_a_kill_does_not(
    launcher, monkeypatch, promise, sabotage, name, point
):
    monkeypatch.setattr(launcher, "sabotage", sabotage)

    failures = await broken(launcher, SCENARIOS[name], [point], "power")

    assert any(f": {promise}: " in failure for failure in failures), failures
    assert all(failure.startswith("power cut") for failure in failures), failures


async def test_a_prompt_costs_one_flush_a_step_that_reads_none_and_an_edit_three(launcher, monkeypatch):
    monkeypatch.setattr(launcher, "sabotage", "from agentls.app import daemon; daemon.TICK_SECONDS = 600")  # no tidying

    async def flushes(*acts):
        return sum(point.startswith("after flush") for point in await points_of(launcher, Scenario(acts)))

    first = await flushes("hello")

    assert [await flushes("hello", act) - first for act in ("hello", "look", "child")] == [1, 1, 4]

"""The daemon dies amid a change to several files, and the user gets to them before the next daemon does."""

from contextlib import asynccontextmanager

import pytest

from tests.crash.files import FILES, GOING, NEW, OLD, PATCHED, SHORT
from tests.crash.stage import SCENARIOS, Stage, Tally

pytestmark = pytest.mark.xdist_group("sweep")

AMID_THE_PATCH = "after replace .born.txt.agentls-new #1"
"""It has changed patched.txt, doomed.txt and born.txt, and has still to move leaving.txt."""


@asynccontextmanager
async def recovered(launcher, name, point, meanwhile):
    async with Stage.open(launcher, Tally()) as stage:
        player = await stage.play(SCENARIOS[name], point)
        assert point in stage.trail
        for file, text in meanwhile.items():
            (player.workspace / file).write_text(text)
        async with stage.recovered(player) as now:
            yield now


def patched(now):
    return {name: now.files().get(name) for name in PATCHED}


def version(number):
    return {name: FILES[name][number] for name in PATCHED}


def error_of(now):
    return now.events("tool.failed")[0].data["error"]["message"]


async def under_review(now):
    items = (await now.ask("changes.list"))["items"]
    return sorted(item["path"].partition("/workspace/")[2] for item in items)


async def test_a_patch_is_completed_round_a_change_to_a_file_that_it_had_reached(launcher):
    async with recovered(launcher, "patch", AMID_THE_PATCH, {"patched.txt": f"{NEW}mine\n"}) as now:
        assert patched(now) == version(1) | {"patched.txt": f"{NEW}mine\n"}
        assert await under_review(now) == sorted(PATCHED)

        await now.ask("changes.revert", path="new/arrived.txt")  # it is still known for a move

        assert now.files()["leaving.txt"] == GOING and not (now.player.workspace / "new").exists()


@pytest.mark.parametrize("text", [OLD, f"{OLD}mine\n"], ids=["put back", "changed"])
async def test_a_patch_is_taken_back_if_a_file_that_lacks_it_was_touched(launcher, text):
    async with recovered(launcher, "patch", AMID_THE_PATCH, {"patched.txt": text}) as now:
        assert patched(now) == version(0) | {"patched.txt": text}
        assert await under_review(now) == [] and "new text." not in error_of(now).replace("nor the new text.", "")
        assert now.events("notice")[0].data["message"].endswith("It has been taken back.")


async def test_the_error_says_so_where_neither_can_be_done(launcher):
    meanwhile = {"born.txt": "mine\n", "leaving.txt": SHORT}
    async with recovered(launcher, "patch", AMID_THE_PATCH, meanwhile) as now:
        assert patched(now) == version(0) | meanwhile
        assert "born.txt holds neither" in error_of(now) and "may be only partly made" in error_of(now)
        assert "not known" in str((await now.ask("changes.list"))["skipped"])


async def test_a_revert_is_taken_back_but_for_a_file_that_has_changed_since(launcher):
    mine = "mine\n"
    async with recovered(launcher, "revert", "before commit open_batches #1", {"reverted.txt": mine}) as now:
        assert (now.files()["reverted.txt"], now.files()["also/reverted.txt"]) == (mine, NEW)
        assert "taken back, but not in reverted.txt." in now.events("notice")[0].data["message"]

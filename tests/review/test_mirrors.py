"""Which mirrors are kept between commands."""

import os

import pytest

from agentls.workspace.review import mirrors
from agentls.workspace.review.mirrors import Mirrors
from tests.helpers.git import git
from tests.review.conftest import Review


def use(keeper, folder):
    """Whether its mirror had been kept."""
    folder.mkdir(exist_ok=True)
    if not (folder / "a").exists():
        (folder / "a").write_text("1234567890")
    with keeper.using(str(folder)) as kept:
        was_kept = kept.mirror is not None
        kept.scan(None, os.environ)
    return was_kept


def test_twenty_workspaces_that_take_turns_are_each_copied_once(tmp_path):
    keeper, folders = Mirrors(str(tmp_path)), [tmp_path / str(n) for n in range(20)]
    assert [use(keeper, folder) for folder in folders * 2] == [False] * 20 + [True] * 20
    for folder in folders:
        keeper.release(str(folder))


@pytest.mark.parametrize(("limit", "value"), [("MAX_IDLE", 2), ("MAX_IDLE_FILES", 2), ("MAX_IDLE_BYTES", 25)])
def test_past_a_limit_the_one_that_was_used_longest_ago_goes(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(mirrors, limit, value)
    keeper, descriptors = Mirrors(str(tmp_path)), len(os.listdir("/dev/fd"))

    assert [use(keeper, tmp_path / name) for name in "abacab"] == [False, False, True, False, True, False]
    for name in "ab":
        keeper.release(str(tmp_path / name))
    assert len(os.listdir("/dev/fd")) <= descriptors


@pytest.mark.agentls(in_process=True)
async def test_what_is_ignored_follows_the_home_of_the_client_that_prompted(agentls, review, tmp_path):
    (tmp_path / "other/.config/git").mkdir(parents=True)
    (tmp_path / "other/.config/git/ignore").write_text("*.out\n")
    git(agentls.workspace, "init", "-q")
    client = await agentls.connect(env={"HOME": str(tmp_path / "other"), "XDG_CONFIG_HOME": ""})
    other = Review(agentls, await agentls.chat(client=client, mode="all"))

    await other.shell("touch a.out a.txt")
    await review.shell("touch b.out")

    assert (list(await other.files()), list(await review.files())) == (["a.txt"], ["b.out"])

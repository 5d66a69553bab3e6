"""A repository whose own files are huge, under the memory cap."""

import os

import pytest

from tests.helpers.calls import shell, write
from tests.helpers.checks import refusal
from tests.helpers.git import commit
from tests.limits.capped import CAP, on_linux, result

pytestmark = [on_linux, pytest.mark.xdist_group("limits of repositories")]


def inflate(capped, name, size):
    """With a comment, which git would read to its end."""
    commit(capped, {"a.txt": "a\n"})
    (path := capped.workspace / ".git" / name).parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write("#")
    os.truncate(path, size)  # sparse, so it takes no room


@pytest.mark.parametrize("name", ["config", "logs/refs/stash"])
async def test_turns_go_on_and_their_changes_are_tracked(capped, chat, name):
    inflate(capped, name, 2**36)

    assert await result(capped, chat, write("b.txt")) == "Created b.txt."
    assert await result(capped, chat, shell("echo c | tee c.txt")) == "c\n"
    assert len((await chat.call("changes.list"))["items"]) == 2


@pytest.mark.parametrize(("name", "size"), [("config", 2**36), ("objects/info/alternates", CAP)])
async def test_a_worktree_is_refused_with_the_name_of_the_file(capped, chat, name, size):
    inflate(capped, name, size)

    assert f".git/{name} is too large" in (await refusal(capped.chat(worktree=True))).message

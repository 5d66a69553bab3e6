"""What the tests of worktrees share."""

import os
from pathlib import Path

from tests.helpers.git import git
from tests.helpers.turns import run_command


def project(agentls, files, ignored=None):
    """Commits `files` in the workspace, and puts `ignored` beside them."""
    tops = sorted({name.split("/")[0] for name in ignored or ()})
    agentls.seed({".gitignore": "".join(f"{name}\n" for name in tops), **files, **(ignored or {})})
    git(agentls.workspace, "init", "-qb", "main")
    git(agentls.workspace, "config", "user.name", "test")
    git(agentls.workspace, "config", "user.email", "test@example.com")
    git(agentls.workspace, "add", "-A")
    git(agentls.workspace, "commit", "-qm", "First")


def everything(folder):
    """Each file's bytes and each link's target, `.git` included."""
    paths = [Path(parent, name) for parent, folders, files in os.walk(folder) for name in (*folders, *files)]
    return {
        str(path): os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
        for path in paths
    }


async def copy_of(chat):
    return Path((await chat.call("session.get"))["worktree"]["path"])


def on_disk(agentls):
    """The ids of the worktrees that take up room."""
    return sorted(path.name for path in agentls.home.glob("**/worktrees/wt_*"))


async def worked(agentls, command, chat=None):
    """A session in a worktree, after a turn that ran the command there."""
    chat = chat or await agentls.chat(worktree=True, mode="all")
    call = await run_command(agentls, chat, command)
    assert (call.status, call.details.exit_code) == ("completed", 0), call.output
    return chat


async def applied(agentls, chat, **params):
    """The names of the files that were applied, and the reasons of those that were left."""
    result, top = await chat.call("worktree.apply", **params), f"{agentls.workspace}/"
    left = {each["path"].removeprefix(top): each["reason"] for each in result["conflicts"]}
    return [path.removeprefix(top) for path in result["paths"]], left


async def unapplied(agentls, chat):
    items = (await chat.call("worktree.diff"))["items"]
    return {each["path"].removeprefix(f"{agentls.workspace}/"): each for each in items}


def numbers(**changed):
    """Nine lines, some with other words: `numbers(two="dos")`."""
    words = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
    return "".join(f"{changed.get(word, word)}\n" for word in words)


def large(folder):
    """Enough in an ignored folder for it to be an overlay."""
    return {f"{folder}/large.bin": bytes(5 << 20)}

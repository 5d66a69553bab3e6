"""Repositories of every kind get a worktree or a clear error, and stay as they were."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers.checks import refused
from tests.helpers.git import git
from tests.helpers.turns import run_command, trust
from tests.helpers.worktrees import copy_of, everything, on_disk, project

pytestmark = pytest.mark.agentls(in_process=True)


async def run_in_a_worktree(agentls, command, folder=None):
    """Whatever it does, all beside the daemon's home stays as it was."""
    places = [each for each in agentls.workspace.parent.iterdir() if each.is_dir() and each != agentls.home]
    before = list(map(everything, places))
    chat = await agentls.chat(workspace=folder or agentls.workspace, worktree=True, mode="all")
    output = (await run_command(agentls, chat, command)).output
    assert list(map(everything, places)) == before
    return chat, output


async def unapplied(chat):
    with refused("worktree.unapplied") as error:
        await chat.call("session.delete")
    return error.value.message


async def test_no_repository(agentls):
    with refused("worktree.no-git", "git init"):
        await agentls.chat(worktree=True)
    assert (await agentls.client.call("session.list"))["items"] == on_disk(agentls) == []


async def test_git_is_not_installed(agentls, monkeypatch):
    project(agentls, {"a.txt": "a\n"})
    monkeypatch.setenv("PATH", "/nowhere")
    with refused("worktree.no-git", "not installed"):
        await agentls.chat(worktree=True)


async def test_no_commit_yet(agentls):
    agentls.seed({"a.txt": "a\n"})
    git(agentls.workspace, "init", "-q")
    chat, output = await run_in_a_worktree(agentls, "git status -s; echo b > a.txt")
    assert output == "?? a.txt\n" and "a.txt" in await unapplied(chat)


@pytest.mark.parametrize("verb", ["merge", "rebase", "cherry-pick"])
async def test_an_operation_in_progress(agentls, verb):
    project(agentls, {"a.txt": "a\n"})
    for branch in ("one", "two"):
        git(agentls.workspace, "switch", "-qc", branch, "main")
        agentls.seed({"a.txt": branch})
        git(agentls.workspace, "commit", "-qam", branch)
    with pytest.raises(subprocess.CalledProcessError):
        git(agentls.workspace, verb, "one")
    before = everything(agentls.workspace)

    with refused("worktree.busy", f"git {verb} --abort"):
        await agentls.chat(worktree=True)

    assert everything(agentls.workspace) == before and on_disk(agentls) == []


async def test_submodules_and_other_repositories_inside(agentls, either):
    project(agentls, {"a.txt": "a\n"})
    git(agentls.workspace.parent, "clone", "-q", agentls.workspace, "library")
    for name in ("used", "unused"):
        git(agentls.workspace, "-c", "protocol.file.allow=always", "submodule", "add", "../library", name)
    git(agentls.workspace, "commit", "-qm", "Add them")
    git(agentls.workspace, "submodule", "deinit", "unused")
    git(agentls.workspace, "clone", "-q", "../library", "nested")
    agentls.seed({"used/a.txt": "uncommitted\n"})

    commit = "git -c user.name=a -c user.email=a@example.com commit -qam Work"
    work = f"git status -s; cat used/a.txt; for each in used nested; do (cd $each; echo b > a.txt; {commit}); done"
    chat, output = await run_in_a_worktree(agentls, work)

    assert output == " m used\n?? nested/\nuncommitted\n"
    assert "nested/a.txt, used/a.txt" in await unapplied(chat)


async def test_a_project_that_is_a_linked_worktree(agentls, either):
    project(agentls, {"a.txt": "a\n"})
    git(agentls.workspace, "worktree", "add", "-q", "../linked")
    work = "echo b > a.txt; git commit -qam Second; git branch --show-current; git log --format=%s; git status -s"
    _, output = await run_in_a_worktree(agentls, work, agentls.workspace.parent / "linked")
    assert output == "linked\nSecond\nFirst\n"


async def test_a_sparse_checkout(agentls):
    project(agentls, {"in/a.txt": "a\n", "out/b.txt": "b\n"})
    git(agentls.workspace, "sparse-checkout", "set", "--sparse-index", "in")
    chat, output = await run_in_a_worktree(agentls, "ls; git status -s; git show HEAD:out/b.txt")
    assert output == "in\nb\n"
    await chat.call("session.delete")


async def test_it_starts_no_hook_and_no_filter(agentls):
    """A filter is how LFS works. Its files are copied as they are checked out, and its objects are shared."""
    project(agentls, {".gitattributes": "*.big filter=lfs\n*.txt text eol=crlf\n", "a.big": "real", "a.txt": "a\r\n"})
    ran = agentls.workspace.parent / "ran"
    agentls.seed({".git/lfs/objects/ab/cd/abcd": "real"})
    for name in ("post-checkout", "post-index-change", "reference-transaction", "fsmonitor"):
        agentls.seed({f".git/hooks/{name}": f"#!/bin/sh\ntouch {ran}\n"})
        (agentls.workspace / ".git/hooks" / name).chmod(0o755)
    for key in ("filter.lfs.clean", "filter.lfs.smudge", "core.fsmonitor"):
        git(agentls.workspace, "config", key, f"touch {ran}; cat")

    chat = await agentls.chat(worktree=True)

    copy = await copy_of(chat)
    assert [(copy / name).read_bytes() for name in ("a.big", "a.txt")] == [b"real", b"a\r\n"]
    assert (copy / ".git/lfs/objects/ab/cd/abcd").samefile(agentls.workspace / ".git/lfs/objects/ab/cd/abcd")
    await chat.call("session.delete")
    assert not ran.exists()


async def test_the_user_may_rewrite_and_prune_their_history(agentls):
    project(agentls, {"a.txt": "a\n"})
    chat, _ = await run_in_a_worktree(agentls, "echo b > a.txt")
    agentls.seed({"a.txt": "other\n"})
    for command in (
        "commit --amend -qam Other",
        "reflog expire --expire=now --all",
        "gc -q --prune=now",
        "worktree prune",
    ):
        git(agentls.workspace, *command.split())

    assert (await run_command(agentls, chat, "git fsck && git show HEAD:a.txt")).output == "a\n"
    assert "a.txt" in await unapplied(chat)


async def test_odd_files(agentls, either):
    project(agentls, {"was-a-folder/a": "", "-rf": "", "new\nline": "", "run.sh": ""}, {"build/out": ""})
    root, outside = agentls.workspace, agentls.workspace.parent / "outside"
    (root / "was-a-folder").rename(outside)
    (root / "was-a-folder").symlink_to(outside)
    (root / "run.sh").chmod(0o555)
    (root / os.fsdecode(b"\xff")).touch()
    os.mkfifo(root / "build/pipe")

    chat, output = await run_in_a_worktree(agentls, "ls -A | wc -l; test -L was-a-folder -a -x run.sh && ls build")

    assert output == "9\nout\n"
    await chat.call("session.delete")


async def test_work_that_is_only_on_a_branch_or_in_the_stash_counts(agentls):
    project(agentls, {"a.txt": "a\n"})
    work = "git switch -qc side; echo b > a.txt; git commit -qam B; git switch -q main; echo c > a.txt; git stash -q"
    chat, _ = await run_in_a_worktree(agentls, work)
    assert "refs/heads/side, refs/stash" in await unapplied(chat)


async def test_so_does_a_commit_on_no_branch_but_not_an_amended_one_or_one_of_the_users(agentls):
    project(agentls, {"a.txt": "a\n"})
    for command in ("switch -q --detach", "commit -q --allow-empty -m Mine", "switch -q main"):
        git(agentls.workspace, *command.split())
    commit = "git switch -q --detach; echo b > a.txt; git commit -qam B; git commit -q --amend -m C"
    chat, output = await run_in_a_worktree(agentls, f"{commit}; git rev-parse HEAD; git switch -q main")
    assert f"applied: the commit {output[:12]} on no branch." in await unapplied(chat)
    await chat.call("worktree.discard")


async def test_work_counts_after_a_command_has_removed_the_repository(agentls):
    project(agentls, {"a.txt": "a\n"}, {"build/out": ""})
    chat, _ = await run_in_a_worktree(agentls, "rm -rf .git; echo b > b.txt")
    assert "applied: b.txt." in await unapplied(chat)


@pytest.mark.parametrize("part", [".", "../.."])
async def test_a_worktree_that_was_deleted_by_hand(agentls, obliging_model, part):
    project(agentls, {"a.txt": "a\n"})
    chat, _ = await run_in_a_worktree(agentls, "echo b > a.txt")
    shutil.rmtree((await copy_of(chat) / part).resolve())

    error = (await chat.send("Go on")).error
    assert error.type == "worktree.missing" and "agentls discard" in error.message
    await chat.call("worktree.discard")

    assert (await run_command(agentls, chat, "cat a.txt")).output == "a\n"
    assert on_disk(agentls) == []


async def test_the_set_up_command_needs_trust_and_is_no_work(agentls, either):
    project(agentls, {".agentls/config.toml": '[worktree]\nsetup = "echo $AGENTLS_MOUNTED > made.txt"'})
    assert not (await copy_of(await agentls.chat(worktree=True)) / "made.txt").exists()

    await trust(agentls)
    chat, output = await run_in_a_worktree(agentls, "cat made.txt")

    assert output == ("1\n" if either else "\n")
    await chat.call("session.delete")


async def test_a_set_up_command_that_fails_leaves_nothing(agentls):
    project(agentls, {"a.txt": "a\n"})
    agentls.configure('[worktree]\nsetup = "echo No lock file; exit 1"')
    with refused("worktree.failed", "No lock file"):
        await agentls.chat(worktree=True)
    assert (await agentls.client.call("session.list"))["items"] == on_disk(agentls) == []


async def test_settings_and_links_that_depend_on_where_the_project_is(agentls, either):
    project(agentls, {".gitignore": ".env\n"})
    home = Path(agentls.env["HOME"])
    (home / ".gitconfig").write_text(f'[includeIf "gitdir:{agentls.workspace}/"]\n\tpath = work.inc\n')
    (home / "work.inc").write_text("[user]\n\tsigningKey = work\n")
    (home / "shared.env").write_text("shared\n")
    (agentls.workspace / ".env").symlink_to(os.path.relpath(home / "shared.env", agentls.workspace))

    _, output = await run_in_a_worktree(agentls, "git config user.signingKey; cat .env")

    assert output == "work\nshared\n"

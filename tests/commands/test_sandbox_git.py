"""git in mode `auto`."""

import os
from pathlib import Path

import pytest

from agentls.testing.model import Call
from tests.helpers.calls import shell
from tests.helpers.git import git
from tests.helpers.sandbox import job_id, need_sandbox
from tests.helpers.sockets import web_server
from tests.helpers.turns import call_tool, play, propose, run_command

pytestmark = pytest.mark.agentls(in_process=True)

COMMIT = "echo $RANDOM > new; git add new && git commit -qm inside"


@pytest.fixture
def repository(agentls, tmp_path):
    """The workspace: a clone of a repository with the branches `main` and `feature`."""
    need_sandbox()
    git(tmp_path, "init", "-qb", "main", "origin")
    git(tmp_path / "origin", "commit", "-qm", "one", "--allow-empty")
    git(tmp_path / "origin", "branch", "feature")
    git(tmp_path, "clone", "-q", "-c", "user.name=test", "-c", "user.email=a@example.com", "origin", agentls.workspace)
    return agentls.workspace


@pytest.fixture
def worktree(repository, tmp_path):
    git(repository, "worktree", "add", "-q", tmp_path / "linked")
    return tmp_path / "linked"


async def run(agentls, folder, command):
    return await run_command(agentls, await agentls.chat(workspace=folder, mode="auto"), command)


def settings(folder):
    return set(git(folder, "config", "--local", "--list").splitlines())


@pytest.mark.parametrize("where", ["root", "subfolder", "worktree"])
async def test_a_remote_branch_is_checked_out_with_tracking_and_committed_to(agentls, repository, worktree, where):
    (repository / "src").mkdir()
    folder = {"root": repository, "subfolder": repository / "src", "worktree": worktree}[where]
    done = await run(agentls, folder, f"git checkout -q feature && {COMMIT} && git status -sb && git gc -q")
    assert done.output == "## feature...origin/feature [ahead 1]\n"
    assert git(folder, "status", "-sb") == "## feature...origin/feature [ahead 1]"

    done = await run(agentls, folder, "git branch -m other && git checkout -q --detach && git branch -qD other")
    assert done.details.exit_code == 0 and not any("feature" in each or "other" in each for each in settings(folder))
    assert not {"config.lock", "commondir"} & set(os.listdir(repository / ".git"))


async def test_a_submodule_can_be_the_workspace(agentls, repository, tmp_path):
    git(repository, "-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "origin", "part")
    identity = "git config user.name test && git config user.email a@example.com"
    assert (await run(agentls, repository / "part", f"{identity} && {COMMIT}")).details.exit_code == 0
    assert git(repository / "part", "log", "-1", "--format=%s") == "inside"


async def test_from_a_worktree_the_others_and_what_runs_programs_are_out_of_reach(agentls, repository, worktree):
    git(repository, "worktree", "add", "-q", worktree.with_name("third"))
    git(repository, "config", "extensions.worktreeConfig", "true")
    own = ("commondir", "gitdir", "config.worktree")
    shared = (
        "HEAD",
        "index",
        "hooks/pre-commit",
        "worktrees/third/HEAD",
        *(f"worktrees/linked/{each}" for each in own),
    )
    paths = [".git", *(f"{repository}/.git/{name}" for name in shared)]
    done = await run(agentls, worktree, f"touch {' '.join(paths)}")
    assert done.output.count("Read-only file system") == len(paths)
    assert not (repository / ".git/worktrees/linked/config.worktree").exists()


@pytest.mark.parametrize("target", [".git", ".git/worktrees/linked", "by a link"])
async def test_pointing_at_another_repository_does_not_open_it(agentls, repository, worktree, target):
    (folder := worktree.with_name("plain")).mkdir()
    if target == "by a link":
        (folder / ".git").symlink_to(repository / ".git")
    else:
        (folder / ".git").write_text(f"gitdir: {repository}/{target}\n")
    assert (await run(agentls, folder, f"touch {repository}/.git/refs/heads/x")).details.exit_code


async def test_only_harmless_settings_are_kept_and_the_rest_is_named(agentls, repository):
    kept = {"user.name": "Ünï; #x", "remote.up.url": "https://git.invalid/a.git", "branch.main.remote": "up"}
    refused = {
        "core.fsmonitor": "./x",
        "core.hookspath": "x",
        "include.path": "../x",
        "remote.origin.url": "https://git.invalid/b.git",
        "remote.origin.uploadpack": "./x",
        "remote.near.url": "./nested",
        "remote.near.fetch": "+refs/*:refs/near/*",
        "remote.odd.url": "ext::x",
        "branch.main.pushremote": "./nested",
        "branch.b.remote": "near",
    }
    before = settings(repository)
    done = await run(agentls, repository, "; ".join(f"git config {k} '{v}'" for k, v in (kept | refused).items()))
    assert done.details.exit_code == 1 and all(key in done.notes[0] for key in refused)
    assert settings(repository) - before == {f"{key}={value}" for key, value in kept.items()}


@pytest.mark.parametrize(
    "command",
    [
        "printf '[core]\\nfsmonitor = ./x\\n' | tee -a $(realpath .git/config)",
        "echo '[broken' | tee -a $(realpath .git/config)",
        "f=$(realpath .git/config); rm $f; mkfifo $f",
        "f=$(realpath .git/config); ln -sf /etc/passwd $f",
        "cp .git/config x; mv x .git/config",
        "rm .git/config",
    ],
)
async def test_no_other_way_of_writing_the_config_changes_it(agentls, repository, command):
    before = (repository / ".git/config").read_text()
    assert (await run(agentls, repository, command)).details.exit_code
    assert (repository / ".git/config").read_text() == before


async def test_a_running_job_s_config_is_not_the_real_one_and_changes_from_the_meantime_stay(agentls, repository):
    os.mkfifo(repository / "go-on")
    chat = await agentls.chat(mode="auto")
    command = "git config core.pager x; echo set; read < go-on; git config pull.ff only; git config core.editor x"
    job = job_id(await run_command(agentls, chat, command, background=True))
    await call_tool(agentls, chat, "job", id=job, until="set")
    before = settings(repository)
    assert "core.pager=x" not in before
    await run_command(agentls, chat, "git config pull.rebase true")
    # In one turn, since the job's end would start another.
    await play(agentls, chat, shell("echo > go-on"), Call("job", {"id": job, "wait": 60}))
    assert settings(repository) - before == {"pull.rebase=true", "pull.ff=only"}
    assert "keeps no change to core.pager, core.editor" in str(agentls.model.requests[-1].messages)


@pytest.mark.parametrize("there", [True, False])
async def test_hooks_and_included_settings_are_read_only_wherever_the_config_puts_them(agentls, repository, there):
    git(repository, "config", "core.hooksPath", "tools/hooks")
    git(repository, "config", "include.path", "../shared.gitconfig")
    if there:
        agentls.seed({"tools/hooks/pre-commit": "#!/bin/sh\necho checked", "shared.gitconfig": "# ours\n"})
        (repository / "tools/hooks/pre-commit").chmod(0o755)
    before = agentls.snapshot()
    for command in ("mkdir -p tools/hooks; touch tools/hooks/pre-push", "touch shared.gitconfig", "mv tools aside"):
        assert (await run(agentls, repository, command)).details.exit_code, command
    assert agentls.snapshot() == before and (repository / "tools").exists() == there
    assert (await run(agentls, repository, COMMIT)).output == ("checked\n" if there else "(no output)")


@pytest.mark.parametrize("linked", [False, True])
async def test_all_of_it_works_while_a_file_is_unsaved(agentls, repository, worktree, tmp_path, linked):
    folder, origin = worktree if linked else repository, tmp_path / "origin/.git"
    git(origin, "branch", "later")
    git(origin, "update-server-info")
    (folder / "note").write_text("saved\n")
    editor = await agentls.editor(workspace=folder)
    await editor.open("note")
    await editor.replace("note", "saved", "unsaved")
    agentls.allow_host("127.0.0.2")
    pages = {
        "/info/refs?service=git-upload-pack": (origin / "info/refs").read_bytes(),
        "/HEAD": b"ref: refs/heads/main",
    }
    with web_server(pages, address="127.0.0.2") as host:
        git(repository, "remote", "set-url", "origin", host.url)
        chat = await agentls.chat(workspace=folder, mode="auto")
        work = "git fetch -q && git switch -q later && git add note && git commit -qm x && cat note"
        await propose(agentls, chat, "shell", command=f"{work}; git config core.pager x")
        [call] = (await chat.answer("once")).calls
    assert call.output.startswith("unsaved\n") and "keeps no change to core.pager" in call.output
    assert (git(folder, "status", "-sb"), git(folder, "show", "HEAD:note")) == (
        "## later...origin/later [ahead 1]",
        "saved",
    )
    assert "core.pager=x" not in settings(folder)


async def test_untracked_files_can_be_stashed_and_cleaned(agentls, repository):
    done = await run(
        agentls, repository, "touch a; git stash -uq && touch b && git clean -fd && git stash pop > /dev/null"
    )
    assert (done.output, sorted(os.listdir(repository))) == ("Removing b\n", [".git", "a"])


async def test_a_clone_into_an_empty_workspace_is_told_what_is_in_its_way(agentls):
    need_sandbox()
    done = await run(agentls, agentls.workspace, "git init -q /tmp/origin; git clone -q /tmp/origin .")
    assert "run it in one under /tmp" in done.output


async def test_a_remote_on_the_users_machine_is_asked_for(agentls, repository, tmp_path):
    git(tmp_path / "origin", "branch", "later")
    git(tmp_path / "origin", "update-server-info")
    refs = (tmp_path / "origin/.git/info/refs").read_bytes()
    with web_server({"/info/refs?service=git-upload-pack": refs, "/HEAD": b"ref: refs/heads/main"}) as host:
        git(repository, "remote", "set-url", "origin", host.url)
        chat = await agentls.chat(mode="auto")
        assert (await propose(agentls, chat, "shell", command="git fetch")).ask.rules == [f"network:{host.host}"]
        assert "origin/later" in (await chat.answer("once")).calls[0].output


async def test_a_checkout_that_leaves_a_read_only_file_behind_says_so(agentls, repository):
    for text in ("{}", "{ }"):
        agentls.seed({".mcp.json": text})
        git(repository, "add", "-A")
        git(repository, "commit", "-qm", "servers")
    assert "Do not commit them" in (await run(agentls, repository, "git checkout -q HEAD~")).output


async def test_a_worktree_in_tmp_can_be_removed_and_the_users_own_is_not_pruned(agentls, repository, worktree):
    chat = await agentls.chat(mode="auto")
    await run_command(agentls, chat, "git worktree add -q --detach /tmp/base")
    done = await run_command(agentls, chat, "git worktree remove /tmp/base && git worktree prune -v")
    assert (done.output, os.listdir(repository / ".git/worktrees")) == ("(no output)", ["linked"])
    assert "Read-only" in (await run_command(agentls, chat, "cd .git/worktrees/*; touch commondir")).output


async def test_git_starts_no_housekeeping_that_would_be_killed(agentls, repository):
    git(repository, "config", "gc.autoPackLimit", "1")
    git(repository, "config", "gc.autoDetach", "false")
    before = settings(repository)
    done = await run(
        agentls, repository, f"for _ in 1 2; do {COMMIT}; git repack -q; done; git commit --allow-empty -m x"
    )
    assert "Auto packing" not in done.output and settings(repository) == before


@pytest.mark.agentls(in_process=False)
async def test_a_home_under_tmp_still_gives_git_the_users_name(agentls, repository):
    (home := Path(agentls.env["HOME"])).mkdir(exist_ok=True)
    (home / ".gitconfig").write_text("[user]\nname = Ada\n")
    assert (await run(agentls, repository, "git config --global user.name")).output == "Ada\n"

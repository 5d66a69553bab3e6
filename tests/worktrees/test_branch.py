"""A worktree's work becomes a branch, without the user's uncommitted work that it started from."""

import pytest

from agentls_client import AgentlsError
from tests.helpers.git import git
from tests.helpers.turns import say
from tests.helpers.worktrees import everything, numbers, project, worked

pytestmark = pytest.mark.agentls(in_process=True)


def log(agentls, branch):
    return git(agentls.workspace, "log", "--format=%s", "--name-only", f"main..{branch}").split("\n\n")


async def test_the_users_own_work_is_taken_out_of_the_agents_commits(agentls):
    project(agentls, {"a.txt": numbers(), "b.txt": "b\n", ".gitattributes": "*.bat text eol=crlf\n"})
    agentls.seed({"secret.txt": "mine\n"})
    editor = await agentls.editor()
    await editor.open("a.txt")
    await editor.replace("a.txt", "nine", "unsaved")
    chat = await agentls.chat(worktree=True, mode="all", title="Count in Spanish!")
    await worked(agentls, "sed -i s/two/dos/ a.txt; git add -A; git commit -qm Two; printf 'x\\r\\n' > x.bat", chat)
    status = git(agentls.workspace, "status", "--short", "--branch")

    made = await chat.call("worktree.branch")

    assert made["name"] == "agentls/count-in-spanish" and "a.txt, secret.txt is not in" in made["notes"][0]
    assert log(agentls, made["name"]) == ["Count in Spanish!", "x.bat\nTwo", "a.txt"]
    assert git(agentls.workspace, "show", f"{made['name']}:a.txt") == numbers(two="dos").strip()
    assert git(agentls.workspace, "cat-file", "-s", f"{made['name']}:x.bat") == "2"
    assert git(agentls.workspace, "status", "--short", "--branch") == status

    await worked(agentls, "rm b.txt", chat)
    again = await chat.call("worktree.branch", message="Drop b")
    assert git(agentls.workspace, "rev-parse", f"{again['name']}^") == made["commit"]
    await chat.call("worktree.discard", ifApplied=True)
    assert "dangling" not in git(agentls.workspace, "fsck")


async def test_filters_apply_and_a_submodule_is_named(agentls, tmp_path):
    git(tmp_path, "init", "-q", "lib")
    git(tmp_path / "lib", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-qm", "A")
    project(agentls, {".gitattributes": "*.loud filter=loud\n"})
    git(agentls.workspace, "config", "filter.loud.clean", "tr a-z A-Z")
    git(agentls.workspace, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "lib"))
    git(agentls.workspace, "commit", "-qm", "Add lib")
    chat = await worked(agentls, "echo word | tee a.loud lib/b")

    made = await chat.call("worktree.branch", name="b")

    assert git(agentls.workspace, "diff", "--name-only", "main", "b") == "a.loud"
    assert git(agentls.workspace, "show", "b:a.loud") == "WORD" and "lib/b is in a submodule" in made["notes"][0]
    with pytest.raises(AgentlsError, match="never applied"):
        await chat.call("worktree.discard", ifApplied=True)


async def test_commits_that_need_no_change_stay_as_they_are(agentls):
    project(agentls, {"a.txt": "a\n"})
    chat = await worked(agentls, "echo b > a.txt; git commit -qam B")
    theirs = (await chat.call("worktree.run", command="git rev-parse HEAD"))["output"].strip()

    assert await chat.call("worktree.branch", name="b") == {"name": "b", "commit": theirs}


async def test_work_that_builds_on_uncommitted_work_needs_it(agentls):
    project(agentls, {"a.txt": "a\n"})
    agentls.seed({"a.txt": "mine\n"})
    chat = await worked(agentls, "echo theirs > a.txt")
    before = everything(agentls.workspace)

    for params, words in (({}, r"a\.txt builds on"), ({"name": "main"}, "exists"), ({"name": "-f"}, "not a valid")):
        with pytest.raises(AgentlsError, match=words):
            await chat.call("worktree.branch", **params)
    assert everything(agentls.workspace) == before

    await chat.call("worktree.branch", name="b", message="Theirs", uncommitted=True)
    assert [git(agentls.workspace, "show", f"b{back}:a.txt") for back in ("", "^", "^^")] == ["theirs", "mine", "a"]


async def test_after_taking_in_newer_commits_it_builds_on_them(agentls):
    project(agentls, {"a.txt": numbers()})
    chat = await worked(agentls, "sed -i s/two/dos/ a.txt; git commit -qam Two")
    await chat.call("worktree.branch", name="early")
    agentls.seed({"a.txt": numbers(nine="mine")})
    git(agentls.workspace, "commit", "-qam", "Mine")
    assert "Nothing is in conflict" in (await say(agentls, chat, "/resolve")).messages[-1][1]

    await chat.call("worktree.branch", name="early")
    await chat.call("worktree.branch", name="b")

    assert git(agentls.workspace, "diff", "--numstat", "main...early") == "1\t1\ta.txt"
    assert git(agentls.workspace, "rev-parse", "b^") == git(agentls.workspace, "rev-parse", "main")
    assert git(agentls.workspace, "show", "b:a.txt") == numbers(two="dos", nine="mine").strip()

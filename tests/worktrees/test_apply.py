"""A worktree's work is merged onto the user's files as they are now, and is then under review like any other."""

import os
import random
import re
import shutil
import sys

import anyio
import pytest

from agentls.testing.model import Gate
from agentls.text.merge import merge3, merge_marked
from agentls_client import AgentlsError
from tests.helpers.git import git
from tests.helpers.processes import ended, programs
from tests.helpers.turns import call_tool, say
from tests.helpers.worktrees import applied, copy_of, everything, large, numbers, on_disk, project, unapplied, worked

pytestmark = pytest.mark.agentls(in_process=True)


def files_of(folder):
    """With their modes, and without `.git`."""
    found = {path: data for path, data in everything(folder).items() if "/.git/" not in f"{path}/"}
    return {os.path.relpath(path, folder): (data, os.lstat(path).st_mode) for path, data in found.items()}


async def test_it_merges_through_the_buffer_and_is_under_review(agentls):
    project(agentls, {"a.txt": numbers()})
    editor = await agentls.editor()
    await editor.open("a.txt")
    await editor.replace("a.txt", "one", "typed before")
    chat = await worked(agentls, "sed -i 's/three/tres/; s/seven/siete/' a.txt")
    await editor.replace("a.txt", "nine", "typed since")
    assert (await unapplied(agentls, chat))["a.txt"]["stat"] == {"added": 2, "removed": 2}

    assert await applied(agentls, chat) == (["a.txt"], {})

    typed = {"one": "typed before", "nine": "typed since"}
    assert editor.text("a.txt") == numbers(three="tres", seven="siete", **typed)
    assert agentls.snapshot()["a.txt"] == numbers()
    assert await unapplied(agentls, chat) == {}
    [change] = (await chat.call("changes.list"))["items"]
    assert change["path"] == str(agentls.workspace / "a.txt") and change["diff"].startswith("--- a/a.txt\n")
    assert (await agentls.client.call("session.list", overview=True))["items"][0]["changedFiles"] == 1

    await chat.call("changes.revert", hunk_id=change["hunks"][0]["id"])
    await worked(agentls, "sed -i s/five/cinco/ a.txt", chat)
    await applied(agentls, chat)
    assert editor.text("a.txt") == numbers(five="cinco", seven="siete", **typed)  # what was turned down stays out


async def test_every_kind_of_change_is_applied_and_undone(agentls):
    files = {"gone/a.txt": "a\n", "old.txt": numbers(), "run.sh": "true\n", "crlf.txt": "a\r\nb\r\n", "file": "f\n"}
    project(agentls, files | {"image.bin": b"\0\1", "folder/in.txt": "in\n", "plain": "p\n"})
    (agentls.workspace / "link").symlink_to("old.txt")
    before, index = files_of(agentls.workspace), (agentls.workspace / ".git/index").read_bytes()
    chat = await worked(
        agentls,
        """rm -r gone folder file plain; mkdir -p new/deep file; git mv old.txt new/deep/moved.txt; chmod +x run.sh
        git commit -qam Work; printf '\\0\\2' > image.bin; sed -i s/b/c/ crlf.txt; ln -sf run.sh link
        ln -s run.sh plain
        echo x > folder; echo y > file/in.txt; echo z > 'new/é "z".sh'; chmod 700 new/*.sh; touch empty""",
    )
    listed = await unapplied(agentls, chat)
    assert not any("conflict" in each for each in listed.values())
    assert (listed["run.sh"]["detail"], listed["link"]["detail"]) == ("mode 644 to 755", "link to run.sh")
    assert listed["new/deep/moved.txt"]["movedFrom"].endswith("/old.txt") and listed["image.bin"]["binary"]

    assert await applied(agentls, chat) == (sorted(listed), {})

    after = files_of(await copy_of(chat))
    assert files_of(agentls.workspace) == after
    assert (agentls.workspace / ".git/index").read_bytes() == index
    assert git(agentls.workspace, "log", "--format=%s").split() == ["First"]

    assert (await chat.call("changes.revert", last=True))["conflicts"] == []
    assert (files_of(agentls.workspace), files_of(await copy_of(chat))) == (before, after)
    assert await applied(agentls, chat) == (sorted(listed), {})
    assert files_of(agentls.workspace) == after


async def test_by_file_and_again_after_more_turns(agentls):
    project(agentls, {"a.txt": numbers(), "lib/b.txt": numbers()})
    chat = await worked(agentls, "sed -i s/two/dos/ a.txt lib/b.txt")

    assert await applied(agentls, chat, paths=["lib"]) == (["lib/b.txt"], {})
    assert list(await unapplied(agentls, chat)) == ["a.txt"]

    await worked(agentls, "sed -i s/dos/zwei/ a.txt lib/b.txt", chat)
    assert "-dos\n+zwei\n" in (await unapplied(agentls, chat))["lib/b.txt"]["diff"]
    assert await applied(agentls, chat, paths=[str(await copy_of(chat) / "a.txt")]) == (["a.txt"], {})
    assert await applied(agentls, chat) == (["lib/b.txt"], {})
    assert agentls.snapshot()["lib/b.txt"] == numbers(two="zwei")

    await worked(agentls, "git checkout .", chat)
    assert await applied(agentls, chat) == (["a.txt", "lib/b.txt"], {})
    assert git(agentls.workspace, "status", "--short") == ""
    with pytest.raises(AgentlsError, match="is neither in"):
        await chat.call("worktree.apply", paths=["../elsewhere"])


@pytest.mark.parametrize("how", ["undo", "git", "closing"])
async def test_work_that_was_taken_back_is_unapplied_again(agentls, how):
    project(agentls, {"a.txt": numbers()})
    agentls.configure('save = "never"')
    editor = await agentls.editor()
    if how == "closing":
        await editor.open("a.txt")
    chat = await worked(agentls, "sed -i s/two/dos/ a.txt")
    await applied(agentls, chat)
    await worked(agentls, "sed -i s/dos/zwei/ a.txt", chat)
    await applied(agentls, chat)

    if how == "undo":
        await chat.call("changes.revert")
    elif how == "git":
        git(agentls.workspace, "checkout", ".")
    else:
        await editor.close("a.txt")

    assert "-two\n+zwei\n" in (await unapplied(agentls, chat))["a.txt"]["diff"]
    with pytest.raises(AgentlsError, match=r"never applied: a\.txt"):
        await chat.call("worktree.discard", ifApplied=True)
    assert await applied(agentls, chat) == (["a.txt"], {})
    assert agentls.snapshot()["a.txt"] == numbers(two="zwei")


async def test_an_undone_apply_is_remembered_when_the_user_then_changes_those_lines(agentls):
    project(agentls, {"a.txt": numbers()})
    chat = await worked(agentls, "sed -i s/two/dos/ a.txt")
    await applied(agentls, chat)
    await chat.call("changes.revert", path="a.txt")
    await chat.call("changes.restore")
    assert await unapplied(agentls, chat) == {}

    await chat.call("changes.revert")
    agentls.seed({"a.txt": numbers(two="mine")})

    assert "the same lines" in (await unapplied(agentls, chat))["a.txt"]["conflict"]


async def test_a_rewind_takes_back_the_worktree_and_the_next_apply_follows_it(agentls):
    project(agentls, {"a.txt": numbers()})
    chat = await worked(agentls, "sed -i s/two/dos/ a.txt")
    await worked(agentls, "sed -i s/six/seis/ a.txt", chat)
    await applied(agentls, chat)

    second = [message for message in await chat.history() if message.type == "user"][1]
    assert (await chat.call("session.rewind", message_id=second.id))["conflicts"] == []

    assert agentls.snapshot()["a.txt"] == numbers(two="dos", six="seis")
    await applied(agentls, chat)
    assert agentls.snapshot()["a.txt"] == numbers(two="dos")


async def test_a_conflict_changes_nothing_and_is_handed_to_the_agent(agentls):
    files = dict.fromkeys(["a.txt", "b.txt", "newer.txt", "dropped.txt", "wanted.txt"], numbers())
    project(agentls, files | {"image.bin": b"\0", "removed.txt": "r\n"})
    editor = await agentls.editor()
    chat = await worked(
        agentls, "sed -i 's/two/dos/; s/nine/nueve/' [abd]*.txt; rm wanted.txt; printf '\\0a' >image.bin; echo a >both"
    )
    await editor.open("a.txt")
    await editor.replace("a.txt", "two", "zwei")
    agentls.seed({"newer.txt": "newer\n", "wanted.txt": "wanted\n", "image.bin": b"\0u", "both": "u\n", "x/y": "y\n"})
    for name in ("dropped.txt", "removed.txt"):
        (agentls.workspace / name).unlink()
    before = agentls.snapshot()

    paths, left = await applied(agentls, chat)

    assert (paths, sorted(left)) == (["b.txt"], ["a.txt", "both", "dropped.txt", "image.bin", "wanted.txt"])
    assert agentls.snapshot() == before | {"b.txt": numbers(two="dos", nine="nueve")}
    assert editor.text("a.txt") == numbers(two="zwei")

    agentls.model.reply("I have not looked.")
    await chat.call("session.wait", input_id=(await chat.call("worktree.resolve", note="Prefer mine."))["id"])

    copy, told = await copy_of(chat), agentls.model.requests[-1].messages[-1][1]
    marked = "<<<<<<< worktree\ndos\n=======\nzwei\n>>>>>>> user"
    assert (copy / "a.txt").read_text() == numbers(two=marked, nine="nueve")
    assert [(copy / name).read_text() for name in ("newer.txt", "x/y", "wanted.txt")] == ["newer\n", "y\n", "wanted\n"]
    assert not (copy / "removed.txt").exists() and (copy / ".git/set-aside/image.bin").read_bytes() == b"\0a"
    assert "same lines in a.txt, both." in told and "dropped.txt, image.bin" in told and "Prefer mine." in told
    assert await applied(agentls, chat) == ([], dict.fromkeys(["a.txt", "both"], MARKED))

    await worked(agentls, "sed -i '/^[<=>]/d' a.txt both", chat)
    assert await applied(agentls, chat) == (["a.txt", "both"], {})
    assert editor.text("a.txt") == numbers(two="dos\nzwei", nine="nueve")
    await chat.call("worktree.discard", ifApplied=True)


MARKED = "The worktree's file still has conflict markers."


async def test_the_users_change_follows_a_file_that_the_agent_moved(agentls):
    project(agentls, {"a.txt": numbers(), "b.txt": numbers().upper()})
    chat = await worked(agentls, "mv a.txt c.txt; mv b.txt d.txt; sed -i 's/two/dos/; s/TWO/DOS/' ?.txt")
    agentls.seed({"a.txt": numbers(nine="mine"), "b.txt": numbers(two="mine").upper()})
    before = agentls.snapshot()

    paths, left = await applied(agentls, chat, paths=["a.txt", "d.txt"])

    assert (paths, list(left)) == (["a.txt", "c.txt"], ["d.txt"])
    assert sorted(name for name in agentls.snapshot() if name.endswith(".txt")) == ["b.txt", "c.txt"]
    assert agentls.snapshot()["c.txt"] == numbers(two="dos", nine="mine")
    await chat.call("changes.revert", path="c.txt")
    assert agentls.snapshot() == before


async def test_half_of_a_move_is_finished(agentls):
    project(agentls, {"a.txt": numbers()})
    chat = await worked(agentls, "mv a.txt b.txt")
    await applied(agentls, chat)
    git(agentls.workspace, "checkout", "a.txt")

    assert await applied(agentls, chat) == (["a.txt"], {})
    assert "a.txt" not in agentls.snapshot()


async def test_what_cannot_be_applied_is_named(agentls, tmp_path):
    project(agentls, {"lib/a.txt": "a\n"}, {".env": "A=1\n"})
    agentls.seed({"notes.txt": "untracked\n"})
    chat = await worked(agentls, "echo b > lib/a.txt; echo notes.txt >> .gitignore; truncate -s 21M big; echo d > dir")
    await worked(agentls, "truncate -s 3M medium", chat)
    await call_tool(agentls, chat, "edit", path=".env", old_string="A=", new_string="B=")
    shutil.move(agentls.workspace / "lib", tmp_path / "outside")
    (agentls.workspace / "lib").symlink_to(tmp_path / "outside")
    agentls.seed({"dir/mine": "mine\n"})

    result = await chat.call("worktree.apply")

    reasons = {os.path.basename(each["path"]): each["reason"] for each in result["conflicts"]}
    assert "over 20 MB" in reasons["big"] and "link at lib" in reasons["a.txt"] and "folder" in reasons["dir"]
    assert "an undo leaves it: medium" in result["notes"][0] and result["notes"][1].startswith("Git ignores .env,")
    assert (tmp_path / "outside/a.txt").read_text() == "a\n"
    assert (agentls.workspace / "notes.txt").exists()  # to be ignored is not to be deleted


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
async def test_a_name_that_is_not_utf_8_holds_up_no_other_file(agentls):
    project(agentls, {"a.txt": "a\n"})
    chat = await worked(agentls, "echo x > $'\\xff'; echo b > a.txt")

    paths, left = await applied(agentls, chat)

    assert paths == ["a.txt"] and "not UTF-8" in left["\ufffd"]


async def test_a_session_at_work_or_without_a_worktree_is_refused(agentls):
    project(agentls, {"a.txt": "a\n"})
    chat, plain = await worked(agentls, "echo b > a.txt"), await agentls.chat()
    agentls.model.reply(Gate())
    await chat.start("More")

    for method in ("apply", "resolve", "branch"):
        for session, error in ((chat, "worktree.at-work"), (plain, "worktree.none")):
            with pytest.raises(AgentlsError) as refusal:
                await session.call(f"worktree.{method}")
            assert refusal.value.type == error
    assert list(await unapplied(agentls, chat)) == ["a.txt"]
    await chat.call("session.interrupt")
    assert (await say(agentls, plain, "/apply the patch")).messages[-1][1].endswith("/apply the patch")


@pytest.mark.agentls(in_process=False)
async def test_what_was_applied_stays_under_review_after_a_restart_and_a_discard(agentls):
    project(agentls, {"a.txt": "a\n", "b.txt": "b\n"})
    chat = await worked(agentls, "echo x >> a.txt; echo x >> b.txt")
    await applied(agentls, chat, paths=["a.txt"])
    await agentls.restart()
    assert list(await unapplied(agentls, chat)) == ["b.txt"]

    await chat.call("worktree.discard")

    assert on_disk(agentls) == []
    assert await chat.call("changes.revert") == {"paths": [str(agentls.workspace / "a.txt")], "conflicts": []}
    assert git(agentls.workspace, "status", "--short") == ""


@pytest.mark.parametrize(
    ("method", "careful", "meant"),
    [("worktree.discard", {"ifApplied": True}, {}), ("session.delete", {}, {"force": True})],
)
async def test_unapplied_work_goes_only_on_purpose_and_a_check_ends_with_it(agentls, method, careful, meant):
    async def check():
        with pytest.raises(AgentlsError, match="discarded, which stopped"):
            await chat.call("worktree.run", command="sleep 321")

    project(agentls, {"a.txt": "a\n"})
    chat = await worked(agentls, "echo b > a.txt")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(check)
        while not (running := programs(agentls, "sleep 321")):
            await anyio.sleep(0.01)
        with pytest.raises(AgentlsError, match=r"never applied: a\.txt"):
            await chat.call(method, **careful)
        await chat.call(method, **meant)
    await ended(running)
    assert on_disk(agentls) == []


async def test_a_revert_of_all_after_an_apply_leaves_the_worktree(agentls):
    project(agentls, {"a.txt": "a\n", "b.txt": "b\n"})
    chat = await worked(agentls, "echo x >> a.txt; echo x >> b.txt")
    await applied(agentls, chat, paths=["a.txt"])

    for paths in ([str(agentls.workspace / "a.txt")], []):
        assert [each["path"] for each in (await chat.call("changes.list", to_revert=True))["items"]] == paths
        result = await chat.call("changes.revert")
        assert (result["paths"], result["notes"]) == (paths, ["Unapplied work stays in the worktree: b.txt."])
    assert list(await unapplied(agentls, chat)) == ["a.txt", "b.txt"]

    await chat.call("changes.revert", path="b.txt")
    assert list(await unapplied(agentls, chat)) == ["a.txt"]


async def test_what_the_agent_cannot_settle_is_not_offered_to_it(agentls):
    project(agentls, {"locked": "a\n", "both": "a\n"})
    chat = await worked(agentls, "echo b | tee locked both; truncate -s 21M big")
    (agentls.workspace / "locked").chmod(0o444)
    agentls.seed({"both": "mine\n"})

    left = (await chat.call("worktree.apply"))["conflicts"]
    assert {os.path.basename(it["path"]): it.get("byHand") for it in left} == {
        "big": True,
        "both": None,
        "locked": True,
    }
    assert (await unapplied(agentls, chat))["big"]["byHand"]

    shutil.copy(await copy_of(chat) / "big", agentls.workspace)
    assert list(await unapplied(agentls, chat)) == ["both", "locked"]


async def test_a_mention_is_of_the_worktrees_files(agentls):
    project(agentls, {"old.txt": "a\n"})
    chat = await worked(agentls, "mv old.txt new.txt; echo fresh > new.txt")
    here = str(agentls.workspace)

    assert [it["name"] for it in (await chat.call("file.search", workspace=here, query="txt"))["items"]] == ["new.txt"]
    [found] = (await chat.call("mention.find", workspace=here, text="@old.txt @new.txt"))["items"]
    assert found["attachment"]["path"].endswith("new.txt")


async def test_a_checkout_that_converts_line_endings_is_no_conflict(agentls):
    project(agentls, {"a.txt": numbers()})
    chat = await worked(agentls, "sed -i s/two/dos/ a.txt")
    git(agentls.workspace, "config", "core.autocrlf", "true")
    (path := agentls.workspace / "a.txt").unlink()
    git(agentls.workspace, "checkout", "a.txt")

    assert await applied(agentls, chat) == (["a.txt"], {})
    assert path.read_bytes() == numbers(two="dos").replace("\n", "\r\n").encode()
    assert await unapplied(agentls, chat) == {}


async def test_one_of_many_files_that_cannot_be_written_holds_up_no_other(agentls):
    project(agentls, {f"{number}.txt": "a\n" for number in range(30)})
    chat = await worked(agentls, "mkdir -p new/deep; echo b | tee *.txt new/deep/{1..40}")
    (agentls.workspace / "7.txt").chmod(0o444)
    before = files_of(agentls.workspace)

    paths, left = await applied(agentls, chat)

    assert (len(paths), list(left)) == (69, ["7.txt"]) and "7.txt: it is read-only" in left["7.txt"]
    await chat.call("changes.revert")
    assert files_of(agentls.workspace) == before


async def test_a_link_to_the_projects_own_file_leads_to_the_copys(agentls, either):
    project(agentls, {"a.txt": "a\n"})
    (link := agentls.workspace / "link").symlink_to(target := agentls.workspace / "a.txt")
    chat = await worked(agentls, "echo b >> link")
    agentls.model.reply("Done.")
    await chat.call("session.wait", input_id=(await chat.call("worktree.resolve"))["id"])
    await worked(agentls, "echo c >> link", chat)
    assert target.read_text() == "a\n"

    assert await applied(agentls, chat) == (["a.txt"], {})
    assert (link.readlink(), target.read_text()) == (target, "a\nb\nc\n")


async def test_work_that_no_apply_brings_back_is_not_dropped_unasked(agentls, mounted):
    project(agentls, {"a.txt": "a\n"}, large("deps"))
    tagged = "git switch -qd; echo b > a.txt; git commit -qam B; git tag kept; git switch -q main"
    chat = await worked(agentls, f"{tagged}; echo x | tee deps/added deps/built; git add -f deps/added")
    await call_tool(agentls, chat, "write", path="deps/notes.md", content="Notes")
    editor, path = await agentls.editor(), str(await copy_of(chat) / "a.txt")
    await editor.open(path)
    await editor.replace(path, "a", "typed")

    with pytest.raises(AgentlsError) as refusal:
        await chat.call("worktree.discard", ifApplied=True)

    assert re.findall(r"\w+[./][\w./]*\w", refusal.value.message) == [
        "a.txt",
        "deps/added",
        "deps/notes.md",
        "refs/tags/kept",
    ]


def test_either_side_of_the_markers_is_a_whole_text():
    rng = random.Random(1)

    def changed(lines, mark):
        return "".join(rng.choice([line, line, line, "", f"{mark}{line}", f"{line}{mark}\n"]) for line in lines)

    for _ in range(500):
        lines = [f"{number}\n" for number in range(6)]
        base, ours, theirs = "".join(lines), changed(lines, "o"), changed(lines, "t")
        marked = merge_marked(base, ours, theirs, ("<", "=", ">"))
        assert ("<" in marked) == (merge3(base, ours, theirs) is None)
        for side, mark in ((ours, "o"), (theirs, "t")):
            assert [it for it in marked.split() if mark in it] == [it for it in side.split() if mark in it]

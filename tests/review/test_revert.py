"""Listing, keeping, reverting and restoring."""

import random

import pytest

from agentls.testing.model import Call
from agentls_client import AgentlsError

pytestmark = pytest.mark.agentls(in_process=True)

TEXT = "one\ntwo\nthree\nfour\nfive\n"


def shapes(hunks):
    return [(hunk["startLine"], hunk["removed"], hunk["added"]) for hunk in hunks]


async def test_changes_are_listed_by_turn_file_and_hunk(agentls, review):
    agentls.seed({"a.txt": TEXT})
    first = await review.edit("a.txt", "two", "TWO")
    second = await review.do(
        Call("edit", {"path": "a.txt", "old_string": "four\n", "new_string": ""}),
        Call("write", {"path": "src/new.txt", "content": "new\n"}),
    )

    files = await review.files()
    assert {name: (item["status"], item["duringCommand"]) for name, item in files.items()} == {
        "a.txt": ("modified", False),
        "src/new.txt": ("added", False),
    }
    assert shapes(files["a.txt"]["hunks"]) == [(2, ["two"], ["TWO"]), (4, ["four"], [])]
    assert files["a.txt"]["diff"].endswith("@@ -1,5 +1,4 @@\n one\n-two\n+TWO\n three\n-four\n five\n")
    assert [hunk["turnId"] for hunk in await review.hunks()] == [first, second, second]
    assert (await review.call("list"))["turns"] == [first, second]
    assert shapes(await review.hunks(turnId=first)) == [(2, ["two"], ["TWO"])]
    assert list(await review.files(path="src")) == ["src/new.txt"]
    assert (await review.chat.events.until("changes.updated")).data == {"paths": [str(agentls.workspace / "a.txt")]}


async def test_a_hunk_a_file_and_a_turn_can_each_be_reverted_alone(agentls, review):
    agentls.seed({"a.txt": TEXT, "b.txt": "b\n", "c.txt": "c\n"})
    await review.shell("printf 'ONE\\ntwo\\nthree\\nfour\\nFIVE\\n' > a.txt; echo B > b.txt")
    turn_id = await review.edit("c.txt", "c", "C")

    await review.call("revert", hunkId=(await review.hunks())[1]["id"])
    assert agentls.snapshot() == {"a.txt": TEXT.replace("one", "ONE"), "b.txt": "B\n", "c.txt": "C\n"}
    await review.call("revert", path="b.txt")
    assert agentls.snapshot() == {"a.txt": TEXT.replace("one", "ONE"), "b.txt": "b\n", "c.txt": "C\n"}
    assert await review.call("revert", turnId=turn_id) == {"paths": [str(agentls.workspace / "c.txt")], "conflicts": []}
    assert shapes(await review.hunks()) == [(1, ["one"], ["ONE"])]


async def test_what_is_kept_leaves_the_review_and_survives_a_revert(agentls, review):
    agentls.seed({"a.txt": TEXT})
    await review.edit("a.txt", "one", "ONE")
    second = await review.edit("a.txt", "five", "FIVE")

    await review.call("keep", hunkId=(await review.hunks())[0]["id"])
    assert (await review.call("list"))["turns"] == [second]
    await review.call("revert")

    assert agentls.snapshot() == {"a.txt": TEXT.replace("one", "ONE")}
    assert await review.call("list") == {"items": [], "turns": [], "skipped": []}


async def test_the_model_is_told_of_a_revert_and_of_its_undoing(agentls, review):
    agentls.seed({"a.txt": TEXT})
    await review.edit("a.txt", "two", "TWO")
    await review.call("revert")
    await review.call("restore")
    agentls.model.reply("Noted.")
    await review.chat.send("Go on")

    assert "The user reverted your changes in a.txt" in agentls.model.requests[-1].text
    assert "your changes in a.txt are back" in agentls.model.requests[-1].text


async def test_a_rewind_takes_back_its_turns_even_if_they_were_kept(agentls, review):
    agentls.seed({"a.txt": TEXT})
    await review.edit("a.txt", "one", "ONE")
    second = await review.edit("a.txt", "three", "THREE")
    await review.shell("echo made > made.txt")
    await review.call("keep")

    await review.chat.call("session.rewind", messageId=second)

    assert agentls.snapshot() == {"a.txt": TEXT.replace("one", "ONE")}


async def test_a_revert_leaves_another_sessions_edits_in_the_same_file(agentls, review, new_review):
    agentls.seed({"a.txt": TEXT})
    other = await new_review()
    await review.edit("a.txt", "two", "TWO")
    await other.edit("a.txt", "three", "THREE")
    await review.edit("a.txt", "four", "FOUR")

    await review.call("revert")

    assert agentls.snapshot() == {"a.txt": TEXT.replace("three", "THREE")}
    assert shapes(await other.hunks()) == [(3, ["three"], ["THREE"])]


async def test_an_overlap_is_shown_as_a_conflict_and_left_alone(agentls, review):
    agentls.seed({"a.txt": TEXT})
    await review.edit("a.txt", "two", "TWO")
    await review.edit("a.txt", "five", "FIVE")
    agentls.seed({"a.txt": "one\nTWO, mine\nthree\nfour\nFIVE\n"})

    assert [hunk["conflict"] for hunk in await review.hunks()] == [True, False]
    [conflict] = (await review.call("revert"))["conflicts"]

    assert conflict == {
        "path": str(agentls.workspace / "a.txt"),
        "reason": "It has been changed again since, at line 2.",
    }
    assert agentls.snapshot() == {"a.txt": "one\nTWO, mine\nthree\nfour\nfive\n"}


async def test_reverts_are_undone_newest_first_around_later_edits(agentls, review):
    agentls.seed({"a.txt": TEXT})
    first = await review.edit("a.txt", "two", "TWO")
    second = await review.shell("echo made > made.txt; chmod 700 made.txt")
    before = await review.hunks()
    await review.call("revert", turnId=first)
    await review.call("revert", turnId=second)
    agentls.seed({"a.txt": TEXT + "mine\n"})

    await review.call("restore")
    assert agentls.snapshot() == {"a.txt": TEXT + "mine\n", "made.txt": "made\n"}
    assert (agentls.workspace / "made.txt").stat().st_mode & 0o777 == 0o700
    await review.call("restore")
    assert agentls.snapshot()["a.txt"] == TEXT.replace("two", "TWO") + "mine\n"
    assert await review.hunks() == before
    with pytest.raises(AgentlsError, match="no revert to undo"):
        await review.call("restore")


async def test_a_restore_that_is_in_conflict_can_be_tried_again(agentls, review):
    await review.shell("echo made > made.txt")
    await review.call("revert")
    agentls.seed({"made.txt": "mine\n"})

    assert [review.name(each) for each in (await review.call("restore"))["conflicts"]] == ["made.txt"]
    assert agentls.snapshot() == {"made.txt": "mine\n"}
    (agentls.workspace / "made.txt").unlink()
    await review.call("restore")
    assert agentls.snapshot() == {"made.txt": "made\n"}


async def test_a_hunks_id_means_what_was_shown(agentls, review, new_review):
    agentls.seed({"a.txt": TEXT})
    await review.edit("a.txt", "two", "TWO")
    [shown] = await review.hunks()
    await review.edit("a.txt", "TWO", "2")

    assert (await review.call("revert", hunkId=shown["id"]))["paths"] == []
    await review.call("keep", hunkId=shown["id"])
    assert shapes(await review.hunks()) == [(2, ["TWO"], ["2"])]
    for session, hunk_id in ((review, ""), (review, "x"), (review, "9" * 40), (await new_review(), shown["id"])):
        with pytest.raises(AgentlsError) as refused:
            await session.call("revert", hunkId=hunk_id)
        assert refused.value.type == "changes.hunk-not-found"


async def test_a_revert_does_not_follow_a_link_that_took_the_files_place(agentls, review, tmp_path):
    agentls.seed({"a.txt": TEXT})
    await review.edit("a.txt", "two", "TWO")
    (agentls.workspace / "a.txt").rename(moved := tmp_path / "elsewhere.txt")
    (agentls.workspace / "a.txt").symlink_to(moved)

    [conflict] = (await review.call("revert"))["conflicts"]

    assert "symbolic link" in conflict["reason"]
    assert "TWO" in moved.read_text()


async def test_a_childs_changes_are_its_roots(agentls, review):
    agentls.seed({"a.txt": TEXT})
    agentls.model.reply(Call("delegate", {"tasks": ["Shout"]}))
    agentls.model.reply(Call("edit", {"path": "a.txt", "old_string": "two", "new_string": "TWO"}))
    agentls.model.reply("Shouted.")
    agentls.model.reply("Done.")
    [call] = (await review.chat.send("Go")).calls

    assert await agentls.client.call("changes.list", sessionId=call.children[0]) == await review.call("list")
    await review.call("revert")
    assert agentls.snapshot() == {"a.txt": TEXT}


async def test_edit_unrelated_user_edit_revert_leaves_exactly_the_users_edit(agentls, new_review):
    """The same property as on texts alone, in fewer cases, through tools and commands."""
    chance = random.Random(0)
    for case in range(10):
        review, name = await new_review(), f"{case}.txt"
        codec, newline = chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), chance.choice(["\n", "\r\n"])
        path = agentls.workspace / name
        expected = "".join(f"é {n}.{newline}" for n in range(8))
        path.write_bytes(expected.encode(codec))
        for n in chance.sample(range(8), 5):
            old, new = f"é {n}.\n", "".join(f"new {n}-{k}\n" for k in range(chance.randrange(3)))
            lines = (old.replace("\n", newline), new.replace("\n", newline))
            data = path.read_bytes().decode(codec).replace(*lines).encode(codec)
            if n % 2:
                expected = expected.replace(lines[0], lines[0].upper())
                path.write_bytes(path.read_bytes().decode(codec).replace(lines[0], lines[0].upper()).encode(codec))
            elif chance.random() < 0.7:
                await review.edit(name, old, new)
            else:
                await review.shell("printf '" + "".join(f"\\{byte:03o}" for byte in data) + f"' > {name}")

        assert (await review.call("revert"))["conflicts"] == []
        assert path.read_bytes() == expected.encode(codec)


@pytest.mark.agentls(in_process=False)
async def test_review_goes_on_after_a_crash(agentls, review):
    agentls.seed({"a.txt": TEXT, "b.txt": "b\n"})
    await review.edit("a.txt", "two", "TWO")
    await review.shell("rm b.txt")
    await review.call("revert", path="a.txt")
    before = await review.hunks()
    await review.start(Call("shell", {"command": "echo started; sleep 60"}))
    await review.chat.events.until_delta("toolOutput", containing="started")
    assert await review.skipped() == {}
    await agentls.kill()
    await agentls.restart()

    assert await review.hunks() == before
    assert "the daemon stopped" in (await review.skipped())[""]
    await review.call("restore")
    await review.call("revert", hunkId=before[0]["id"])
    assert agentls.snapshot() == {"a.txt": TEXT.replace("two", "TWO"), "b.txt": "b\n"}

"""A review by an agent, and its findings."""

import os

import pytest

from agentls.server.turn_commands import split_numbers
from agentls.testing.model import Gate
from tests.helpers.calls import edit, read
from tests.helpers.checks import in_process, refused
from tests.helpers.git import commit, git
from tests.helpers.turns import play, say, steps
from tests.helpers.views import prompts, said
from tests.helpers.workflow import faulty_work, finding, report
from tests.helpers.worktrees import copy_of, worked


async def reviewed(agentls, *findings, text="/review", chat=None):
    chat = chat or await agentls.chat(mode="edits")
    agentls.model.reply(report(*findings))
    turn = await chat.send(text)
    assert (turn.outcome, turn.error) == ("completed", None)
    return chat, turn.output


async def states(chat):
    return [(each["startLine"], each["status"]) for each in (await chat.call("review.get"))["review"]["findings"]]


@in_process
async def test_the_reviewer_sees_all_uncommitted_work_and_nothing_private(agentls):
    commit(agentls, {"gone.py": "old\n", "moved.py": "same\n" * 9, "open.py": "saved\n", ".gitignore": "out\n"})
    faulty_work(agentls)
    git(agentls.workspace, "mv", "moved.py", "there.py")
    (agentls.workspace / "gone.py").unlink()
    agentls.seed({"new é.py": "fresh\n", "out": "built\n", ".env": "KEY=hunter2\n", "pic.bin": "\0\1"})
    editor = await agentls.editor()
    await editor.open("open.py")
    await editor.append("open.py", "unsaved\n")
    chat = await agentls.chat(client=editor)
    await say(agentls, chat, "The zebra is fine")

    _, review = await reviewed(agentls, finding("open.py", 2, "info"), finding(), text="/review mind zero", chat=chat)

    request = agentls.model.requests[-1]
    for shown in (
        "    2 +    return a / b",
        "gone.py (deleted)",
        "moved from moved.py",
        "+fresh",
        "2 +unsaved",
        "zero",
    ):
        assert shown in said(request)
    assert not {"edit", "write"} & set(request.tools)
    assert not any(hidden in request.text for hidden in ("hunter2", "built", "zebra"))
    assert [(each["number"], each["severity"]) for each in review["findings"]] == [(1, "error"), (2, "info")]
    assert (review["files"], [each["path"].rpartition("/")[2] for each in review["skipped"]]) == (
        5,
        [".env", "pic.bin"],
    )
    assert "a.py:2` It divides by zero" in said(await say(agentls, chat), "assistant")


@in_process
@pytest.mark.parametrize("text", ["/review", "/review branch", "/review against main", "/review --base main, gently"])
async def test_a_branch_is_compared_with_where_it_left_its_base(agentls, text):
    commit(agentls, {"a.py": "one\n"})
    git(agentls.workspace, "branch", "topic")
    commit(agentls, {"later.py": "on main\n"})
    git(agentls.workspace, "switch", "topic")
    commit(agentls, {"a.py": "one\ntwo\n"})

    _, review = await reviewed(agentls, text=text)

    assert (review["subject"], review["files"], review["findings"]) == ("topic against main", 1, [])
    assert "2 +two" in agentls.model.requests[0].text


@in_process
async def test_outside_git_it_is_the_sessions_changes_kept_or_not(agentls):
    agentls.seed({"a.py": "x = 1\n", "mine.py": "the user's\n"})
    chat = await agentls.chat(mode="edits")
    await play(agentls, chat, edit("a.py", "1", "2"))
    await chat.call("changes.keep")

    _, review = await reviewed(agentls, chat=chat)

    assert (review["target"], review["files"]) == ("session", 1) and "+x = 2" in agentls.model.requests[-1].text
    assert (await chat.send("/review uncommitted")).error.type == "review.no-git"


@in_process
async def test_no_model_is_asked_without_changes_or_a_base_and_git_runs_no_filter(agentls):
    commit(agentls, {"a.py": "one\n", ".gitattributes": "*.py filter=spy\n"})
    git(agentls.workspace, "config", "filter.spy.clean", "touch ran; cat")
    git(agentls.workspace, "config", "filter.spy.required", "true")
    agentls.seed({"a.py": "one\n"})
    chat = await agentls.chat()

    assert (await chat.send("/review")).text == "There is nothing to review in the uncommitted work."
    assert (await chat.send("/review against --output=x")).error.type == "review.no-base"
    assert (await chat.send("/review against a\0b")).error.type == "review.no-base"
    assert (agentls.model.requests, (agentls.workspace / "ran").exists()) == ([], False)


@in_process
async def test_the_reviewer_may_have_its_own_model_and_leaves_the_users_review_agent_alone(agentls):
    agentls.configure('agents.agentls-review.model = "scripted/other"\nagents.review.prompt = "Mend it all."')
    faulty_work(agentls)

    await reviewed(agentls)
    own = await say(agentls, await agentls.chat(agent="review"))

    reviewer = agentls.model.requests[0]
    assert (reviewer.model, "You are reviewing" in reviewer.system, "edit" in own.tools) == ("other", True, True)


@in_process
async def test_a_finding_without_a_true_place_goes_back_to_the_reviewer(agentls):
    faulty_work(agentls)
    steps(agentls, report(finding("b.py"), finding(line=99)))

    chat, _ = await reviewed(agentls, finding(end_line=99))

    assert "b.py is not a file" in agentls.model.requests[1].text and "no line 99" in agentls.model.requests[1].text
    assert (await chat.call("review.get"))["review"]["findings"][0]["endLine"] == 5


async def test_a_fix_does_not_turn_a_planner_that_is_at_work_into_a_builder(agentls):
    faulty_work(agentls)
    chat, _ = await reviewed(agentls, finding())
    agentls.model.reply(gate := Gate())
    await chat.start("/plan The rest")
    await gate.reached()

    with refused("plan.busy"):
        await chat.start("/fix 1")

    assert ((await chat.call("session.get"))["agent"], await states(chat)) == ("plan", [(2, "open")])


async def test_findings_follow_the_text_and_outlast_a_crash_a_fix_and_its_undo(agentls):
    faulty_work(agentls)
    chat, _ = await reviewed(agentls, finding(), finding(line=5, severity="warning"), finding(line=1, severity="info"))
    await agentls.kill()
    await agentls.restart()
    agentls.seed({"a.py": "import os\n" + agentls.snapshot()["a.py"]})
    await chat.send("/dismiss 3")
    await chat.send("/agent plan")
    assert await states(chat) == [(3, "open"), (6, "open"), (2, "dismissed")]

    steps(agentls, [gate := Gate(), edit("a.py", "a / b", "a / b if b else 0")], "Done.")
    await chat.start("/fix 1 gently")
    await gate.reached()
    assert (await states(chat))[0] == (3, "fixing")
    gate.open()
    await chat.wait()

    asked = (await prompts(chat))[-1]
    assert "a.py:3` It divides by zero" in asked and "gently" in asked and "a.py:6" not in asked
    assert await states(chat) == [(3, "changed"), (6, "open"), (2, "dismissed")]
    await chat.call("changes.revert", last=True)
    assert await states(chat) == [(3, "open"), (6, "open"), (2, "dismissed")]
    found = await agentls.client.call("review.get", workspace=str(agentls.workspace))
    assert found["review"]["sessionId"] == chat.id
    for params, error in [({"numbers": [4]}, "finding.not-found"), ({"reviewId": "old"}, "review.changed")]:
        with refused(error):
            await chat.call("finding.fix", **params)


@in_process
async def test_a_fork_takes_over_the_findings_of_a_review_in_its_history(agentls):
    faulty_work(agentls)
    chat, review = await reviewed(agentls, finding(), finding(line=5))
    await chat.send("/dismiss 2")
    before = await agentls.chat(session_id=(await chat.call("session.fork", message_id=review["id"]))["id"])
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])

    assert (await before.call("review.get"))["review"] is None
    await chat.send("/dismiss 1")
    assert (await agentls.client.call("review.get", workspace=str(agentls.workspace)))["review"]["sessionId"] == chat.id
    await chat.call("session.delete")
    assert await states(fork) == [(2, "open"), (5, "dismissed")]
    await fork.send("/fix")
    assert "a.py:2` It divides by zero" in (await prompts(fork))[-1]


@in_process
async def test_findings_in_a_worktree_go_to_a_forks_copy_and_to_the_users_files_after_a_discard(agentls):
    faulty_work(agentls)
    chat = await worked(agentls, "sed -i '1i import os' a.py")
    await reviewed(agentls, finding(line=3), chat=chat)
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])

    await chat.call("worktree.apply")
    await chat.call("worktree.discard")

    for each, folder in [(chat, agentls.workspace), (fork, await copy_of(fork))]:
        [found] = (await each.call("review.get"))["review"]["findings"]
        assert (found["path"], found["startLine"], found["status"]) == (str(folder / "a.py"), 3, "open")


@in_process
async def test_a_finding_stays_on_its_line_although_the_user_typed_during_the_review(agentls):
    faulty_work(agentls)
    chat = await agentls.chat()
    agentls.model.reply(gate := Gate(), report(finding()))
    await chat.start("/review")
    await gate.reached()

    agentls.seed({"a.py": "import os\nimport re\n" + agentls.snapshot()["a.py"]})
    gate.open()
    await chat.wait()

    assert await states(chat) == [(4, "open")]


@in_process
async def test_a_review_waits_its_turn_and_can_be_stopped_and_resumed(agentls):
    faulty_work(agentls)
    chat = await agentls.chat()
    steps(agentls, [working := Gate(), "Done."], [reviewing := Gate(), report()], report(finding()))
    await chat.start("Work")
    await working.reached()
    await chat.call("review.start", target="uncommitted")
    working.open()
    await reviewing.reached()

    await chat.call("session.interrupt")
    assert (await chat.call("review.get"))["review"] is None
    result = await chat.call("session.resume")

    assert (result["outcome"], await states(chat)) == ("completed", [(2, "open")])
    assert await prompts(chat) == ["Work", "/review uncommitted"]


async def test_a_review_that_a_crash_cut_short_is_resumed(agentls):
    faulty_work(agentls)
    chat = await agentls.chat()
    steps(agentls, [gate := Gate(), report()], report(finding()))
    await chat.start("/review")
    await gate.reached()
    await agentls.kill()
    await agentls.restart()

    assert (await chat.wait()).outcome == "failed"
    assert ((await chat.call("session.resume"))["outcome"], await states(chat)) == ("completed", [(2, "open")])


@in_process
async def test_the_longest_diffs_are_named_where_there_is_no_room_and_a_limit_stops_the_reviewer(agentls):
    agentls.configure("[providers.scripted.models.test]\ncontext = 30000")
    faulty_work(agentls)
    agentls.seed({"lock.txt": "a line\n" * 9000})
    chat, review = await reviewed(agentls)
    assert "lock.txt (changed, but not shown" in agentls.model.requests[0].text
    assert (review["files"], [each["reason"] for each in review["skipped"]]) == (1, ["there was no room for its diff"])

    agentls.model.reply(read("a.py"))
    assert (await chat.send("/review", limits={"steps": 1})).outcome == "step-limit"


@in_process
@pytest.mark.parametrize("wire", ["anthropic", "gemini", "openai-responses"])
async def test_every_provider_takes_the_history_that_a_review_leaves(agentls, wire):
    agentls.use_wire(wire)
    faulty_work(agentls)
    chat, _ = await reviewed(agentls, finding())

    assert "It divides by zero" in (await say(agentls, chat)).text


@in_process
async def test_a_comment_goes_with_its_hunk_alone(agentls):
    agentls.seed({"a.py": "top = 1\n" + "\n" * 20 + "bottom = 1\n"})
    chat = await agentls.chat(mode="edits")
    await play(agentls, chat, edit("a.py", "top = 1", "top = 2"), edit("a.py", "bottom = 1", "bottom = 2"))
    hunk = {"type": "hunk", "hunkId": (await chat.call("changes.list"))["items"][0]["hunks"][1]["id"]}

    await chat.send("Why 2?", attachments=[hunk])

    comment = agentls.model.requests[-1].messages[-1][1]
    assert "Why 2?" in comment and "a.py:22" in comment and "-bottom = 1\n+bottom = 2" in comment
    assert "top" not in comment
    await chat.call("changes.revert")
    with refused("attachment.invalid"):
        await chat.send("And now?", attachments=[hunk])


@in_process
async def test_modes_links_and_submodules_are_part_of_the_diff(agentls):
    agentls.seed({"sub/x": "1\n", "run.sh": "true\n", "touched": "same\n", "was-file": "text\n"})
    for arguments in (["init"], ["add", "x"], ["commit", "-m", "One"]):
        git(agentls.workspace, "-C", "sub", *arguments)
    (link := agentls.workspace / "link").symlink_to("run.sh")
    commit(agentls, {})
    git(agentls.workspace, "-C", "sub", "commit", "--allow-empty", "-m", "Two")
    (agentls.workspace / "run.sh").chmod(0o755)
    (agentls.workspace / "was-file").unlink()
    agentls.seed({"was-file/inner": "new\n"})
    os.utime(agentls.workspace / "touched", (1, 1))
    link.unlink()
    link.symlink_to("touched")

    _, review = await reviewed(agentls)

    shown, moved_to = said(agentls.model.requests[0]), git(agentls.workspace, "-C", "sub", "rev-parse", "HEAD")
    assert "run.sh (modified, and now executable)" in shown and "was-file (deleted)" in shown
    assert "+(a link to touched)" in shown and f"+(a submodule at the commit {moved_to})" in shown
    assert (review["files"], review.get("skipped", [])) == (5, [])


@in_process
async def test_a_file_outside_a_sparse_checkout_is_not_taken_for_deleted(agentls):
    commit(agentls, {"here/a.py": "1\n", "far/b.py": "1\n"})
    git(agentls.workspace, "switch", "-c", "topic")
    agentls.seed({"here/a.py": "2\n", "far/b.py": "2\n"})
    git(agentls.workspace, "commit", "-am", "Both")
    git(agentls.workspace, "sparse-checkout", "set", "here")

    _, review = await reviewed(agentls)

    assert (review["files"], [each["reason"] for each in review["skipped"]]) == (1, ["it is not checked out"])


@in_process
async def test_a_reviewer_that_reaches_for_a_secret_is_refused_and_goes_on(agentls):
    faulty_work(agentls)
    agentls.seed({".env": "KEY=hunter2\n"})
    steps(agentls, read(".env"))

    await reviewed(agentls)

    assert "cannot ask" in agentls.model.requests[1].text and "hunter2" not in agentls.model.requests[1].text


@pytest.mark.parametrize(
    ("argument", "numbers", "note"),
    [
        ("1, 3-5 and #7: gently", [1, 3, 4, 5, 7], "gently"),
        ("2 3.12 must work", [2], "3.12 must work"),
        ("64-bit too", None, "64-bit too"),
        ("all", None, ""),
    ],
)
def test_findings_are_named_by_numbers_and_ranges(argument, numbers, note):
    assert split_numbers(argument) == (numbers, note)


@in_process
async def test_what_the_clients_git_settings_ignore_is_not_reviewed(agentls):
    commit(agentls, {"a.py": "one\n"})
    agentls.seed({"notes.txt": "mine\n", "../ignore": "notes.txt\n"})
    agentls.seed({"../gitconfig": f"[core]\nexcludesFile = {agentls.workspace.parent}/ignore\n"})
    client = await agentls.connect(env={"GIT_CONFIG_GLOBAL": str(agentls.workspace.parent / "gitconfig")})

    turn = await (await agentls.chat(client=client)).send("/review")

    assert turn.text == "There is nothing to review in the uncommitted work."

"""Commands see the editor's unsaved text, and it reaches neither the disk nor a commit."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from agentls.testing.model import Reply
from agentls_protocol.errors import AgentlsError
from tests.helpers.calls import shell
from tests.helpers.git import git
from tests.helpers.processes import LINUX, Lifeline
from tests.helpers.turns import propose, run_command, tool_error, tool_output

pytestmark = [pytest.mark.agentls(in_process=True), pytest.mark.skipif(not LINUX, reason="needs Linux")]

SAVED = "one\ntwo\nthree\nfour\nfive\n"
TYPED = f"{SAVED}only in the editor\n"
SAW = "[The command saw the unsaved text in the editor of: a.txt"
everywhere = pytest.mark.parametrize("mode", ["all", "auto"])


def assert_no_leak(agentls):
    assert not [name for name, text in agentls.snapshot().items() if "only in the editor" in text]
    assert "only in the editor" not in git(agentls.workspace, "cat-file", "--batch-all-objects", "--batch")


@pytest.fixture
def mode():
    return "all"


@pytest.fixture
async def chat(agentls, mode):
    if mode == "auto" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    return await agentls.chat(mode=mode)


@pytest.fixture
async def editor(agentls):
    agentls.seed({"a.txt": SAVED, "b.txt": "one\n"})
    git(agentls.workspace, "init", "-qb", "main")
    git(agentls.workspace, "config", "user.name", "A")
    git(agentls.workspace, "config", "user.email", "a@example.com")
    git(agentls.workspace, "add", "-A")
    git(agentls.workspace, "commit", "-qm", "First")
    editor = await agentls.editor()
    await editor.open("a.txt")
    await editor.append("a.txt", "only in the editor\n")
    return editor


@pytest.fixture
def run(agentls, chat, editor):
    async def run(command, **options):
        return await tool_output(agentls, chat, "shell", command=command, **options)

    return run


async def pause_in(agentls, chat, before, after):
    """Starts a command, and returns between its two halves. It goes on once `go` is written."""
    os.mkfifo(agentls.workspace / "go")
    lifeline = Lifeline(agentls.workspace)
    agentls.model.reply(shell(f"exec 3<> go; {Lifeline.HOLD} {before}; {Lifeline.ALIVE}; read <&3; {after}"))
    agentls.model.respond(lambda request: Reply("Done."))
    await chat.start("Go")
    await lifeline.alive()
    return lifeline


async def go_on(agentls, chat):
    (agentls.workspace / "go").write_text("\n")
    return (await chat.wait()).calls[0].output


@everywhere
async def test_a_command_sees_the_buffer_and_its_other_writes_come_under_review(agentls, chat, editor, run):
    before = (agentls.workspace / "a.txt").stat()
    assert await run(f"cat {agentls.workspace}/a.txt; mkdir d; mv b.txt d/") == f"{TYPED}{SAW}]"
    assert agentls.snapshot() == {"a.txt": SAVED, "d/b.txt": "one\n"}
    assert (agentls.workspace / "a.txt").stat().st_mtime_ns == before.st_mtime_ns, "or the editor would warn"
    await chat.call("changes.revert")
    assert (agentls.snapshot(), editor.text("a.txt")) == ({"a.txt": SAVED, "b.txt": "one\n"}, TYPED)


async def test_with_nothing_unsaved_or_with_the_setting_off_a_command_runs_as_it_is(agentls, editor, run):
    looking = "readlink /proc/self/ns/mnt; echo $PYTHONDONTWRITEBYTECODE; tail -n1 a.txt"
    ours = os.readlink("/proc/self/ns/mnt")
    assert ours not in await run(looking)
    agentls.configure("commands_see_unsaved = false")
    plain = f"{ours}\n{os.environ.get('PYTHONDONTWRITEBYTECODE', '')}\n"
    assert await run(looking) == f"{plain}five\n[The command could not see the unsaved changes in the editor to: a.txt]"
    agentls.configure("commands_see_unsaved = true")
    await editor.save("a.txt")
    assert await run(looking) == f"{plain}only in the editor\n"


@everywhere
@pytest.mark.parametrize(
    "command",
    [
        "sed -i s/one/ONE/ a.txt b.txt",
        "for f in ?.txt; do sed s/one/ONE/ $f > $f.new && mv $f.new $f; done",
        'for f in ?.txt; do t=$(mktemp); sed s/one/ONE/ $f > "$t" && mv "$t" $f; done',
        'for f in ?.txt; do t=$(sed s/one/ONE/ $f); echo "$t" > $f; done',
        "sed -i.bak s/one/ONE/ a.txt b.txt && rm *.bak",
    ],
    ids=["sed", "renamed", "from-tmp", "in-place", "backup"],
)
async def test_a_rewrite_is_merged_into_the_buffer_and_can_be_reverted(agentls, chat, editor, run, command):
    assert await run(command) == f"{SAW}]\n[Its change to a.txt was merged into the editor's buffer]"
    assert editor.text("a.txt") == TYPED.replace("one", "ONE")
    assert agentls.snapshot() == {"a.txt": SAVED, "b.txt": "ONE\n"}
    await chat.call("changes.revert")
    assert (agentls.snapshot(), editor.text("a.txt")) == ({"a.txt": SAVED, "b.txt": "one\n"}, TYPED)


@pytest.mark.parametrize("command", ["cat generated > a.txt; cat a.txt", "cat a.txt; cat generated > a.txt"])
async def test_a_text_that_was_not_made_from_the_buffer_keeps_its_unsaved_lines(agentls, editor, run, command):
    agentls.seed({"generated": SAVED.replace("one", "ONE")})
    assert "keeps the unsaved changes that it left out" in await run(command)
    assert editor.text("a.txt") == TYPED.replace("one", "ONE")
    await editor.replace("a.txt", "ONE", "mine")
    assert "lines that it never read" in await run("echo blind > a.txt; cat a.txt")
    assert editor.text("a.txt") == TYPED.replace("one", "mine")


async def test_a_text_that_has_all_the_unsaved_lines_is_taken_as_it_is(editor, run):
    await run(f"cat > a.txt <<END\nzero\n{TYPED}six\nEND")
    assert editor.text("a.txt") == f"zero\n{TYPED}six\n"


@everywhere
async def test_a_backup_gets_the_saved_text_even_if_it_is_ignored(agentls, editor, run):
    agentls.seed({".gitignore": "*.bak\n"})
    await run("sed -i.bak s/one/ONE/ a.txt")
    assert (editor.text("a.txt"), agentls.snapshot()["a.txt.bak"]) == (TYPED.replace("one", "ONE"), SAVED)


async def test_a_merge_is_never_saved_whatever_the_policy(agentls, editor, run):
    agentls.configure('save = "always"')
    await run("echo six >> a.txt; chmod +x a.txt")
    assert (editor.text("a.txt"), agentls.snapshot()["a.txt"]) == (f"{TYPED}six\n", SAVED)
    assert os.access(agentls.workspace / "a.txt", os.X_OK)


@pytest.mark.parametrize(
    ("old", "new", "said", "merged"),
    [("four", "4", "was merged", "ONE"), ("one", "1", "was refused", "1")],
)
async def test_what_is_typed_during_a_command_is_kept(agentls, chat, editor, old, new, said, merged):
    await pause_in(agentls, chat, "sed -i s/one/ONE/ a.txt", ":")
    await editor.replace("a.txt", old, new)
    assert said in await go_on(agentls, chat)
    assert editor.text("a.txt") == TYPED.replace(old, new).replace("one", merged)


async def test_text_that_is_discarded_during_a_command_does_not_come_back(agentls, chat, editor):
    await pause_in(agentls, chat, "sed -i s/one/ONE/ a.txt", ":")
    await editor.close("a.txt")
    await go_on(agentls, chat)
    assert (agentls.workspace / "a.txt").read_text() == SAVED.replace("one", "ONE")


@everywhere
@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("rm a.txt", "cannot be deleted or moved"),
        ("mv a.txt c.txt", "cannot be deleted or moved"),
        ("mv a.txt a.txt.off", "cannot be deleted or moved"),
        ("sort a.txt > a.txt", "leave the file empty"),
        ("printf '\\0\\0' > a.txt", "was refused"),
        ("git show HEAD:a.txt > a.txt", "discard all unsaved changes"),
        ("cp a.txt .git/copy", "only the git command itself"),
    ],
)
async def test_what_would_cost_the_user_their_text_is_refused(agentls, editor, run, command, said):
    assert said in await run(command)
    assert (agentls.snapshot(), editor.text("a.txt")) == ({"a.txt": SAVED, "b.txt": "one\n"}, TYPED)


async def test_the_folder_of_an_unsaved_file_is_not_moved(agentls, editor, run):
    agentls.seed({"d/e/c.txt": ""})
    await editor.open("d/e/c.txt", "typed")
    assert "cannot be deleted or moved" in await run("mv d/ f")
    assert "d/e/c.txt" in agentls.snapshot()


async def test_git_ends_when_its_caller_kills_it(agentls, run):
    lifeline = Lifeline(agentls.workspace)
    os.mkfifo(agentls.workspace / "up")
    alias = f"!{Lifeline.HOLD}{Lifeline.ALIVE}; echo > up; sleep 300"
    await run(f"(git -c 'alias.stay={alias}' stay & read < up; kill $!; sleep 300)", background=True)
    await lifeline.alive()
    await lifeline.gone()


@everywhere
async def test_git_commits_what_is_saved_however_it_is_started(agentls, editor, run):
    agentls.seed({"s.sh": f"cd /; env -i {shutil.which('git')} -C {agentls.workspace} commit -qam Script\n"})
    said = await run(
        "echo 2 >> b.txt; git config user.name B; git add -A && git commit -qm Second && echo 3 >> b.txt && sh s.sh"
        "; echo 4 >> b.txt; git stash -q; echo in | git hash-object --stdin | wc -c; git nonsense 2> /dev/null"
        "; echo $?; tail -n1 a.txt"
    )
    assert said == f"41\n1\nonly in the editor\n{SAW}. Git saw only their saved text]"
    assert git(agentls.workspace, "log", "--format=%s %an") == "Script B\nSecond B\nFirst test"
    assert editor.text("a.txt") == TYPED
    assert_no_leak(agentls)


@everywhere
@pytest.mark.parametrize("then", [":", "git add -A; git commit -qm Copy"])
async def test_a_copy_gets_the_saved_text(agentls, chat, run, then):
    assert "c.txt was a copy of the unsaved a.txt" in await run(f"cp a.txt c.txt; {then}")
    assert agentls.snapshot()["c.txt"] == SAVED
    assert_no_leak(agentls)


async def test_git_does_not_store_a_file_that_was_made_from_unsaved_text(agentls, run):
    said = await run("sort a.txt > c.txt; git -C . status -s; git add -A; git commit -qm Sorted")
    assert said.startswith("?? c.txt\nagentls: ") and "It could commit unsaved text, which is in c.txt" in said
    assert "c.txt may hold unsaved text of a.txt" in said
    assert "only in the editor" not in git(agentls.workspace, "cat-file", "--batch-all-objects", "--batch")


async def test_one_line_in_common_is_named_and_stops_no_commit(agentls, run):
    said = await run("wc a.txt; seq 9 >> b.txt; echo only in the editor >> b.txt; git commit -qam Mine")
    assert "b.txt may hold unsaved text" in said
    assert git(agentls.workspace, "log", "--format=%s") == "Mine\nFirst"


@everywhere
async def test_git_gets_all_its_callers_open_files(agentls, run):
    await run("git commit --allow-empty -qF <(echo Piped) <&-")
    assert git(agentls.workspace, "log", "--format=%s") == "Piped\nFirst"


@everywhere
async def test_a_command_still_sees_the_buffer_after_git_has_replaced_the_file(agentls, chat, editor, run):
    await editor.close("a.txt")
    agentls.seed({"a.txt": SAVED.replace("one", "1")})
    await editor.open("a.txt")
    await editor.append("a.txt", "only in the editor\n")
    said = await run(
        "t=$(cat a.txt); git stash -q; sed -n '1p;$p' a.txt; git stash pop -q; sed -n '1p;$p' a.txt"
        '; echo "$t" | sed s/three/3/ > a.txt'
    )
    assert said.startswith("one\nonly in the editor\n1\nonly in the editor\n[")
    assert editor.text("a.txt") == TYPED.replace("one", "1").replace("three", "3")
    assert_no_leak(agentls)
    await chat.call("changes.revert")
    assert (editor.text("a.txt"), agentls.snapshot()["a.txt"]) == (TYPED.replace("one", "1"), SAVED.replace("one", "1"))


@pytest.mark.parametrize(("change", "said"), [(("one", "ONE"), "was merged"), (("four", "4"), "cannot be merged")])
async def test_what_git_does_to_the_saved_file_reaches_the_buffer(agentls, chat, editor, run, change, said):
    git(agentls.workspace, "checkout", "-qb", "other")
    agentls.seed({"a.txt": SAVED.replace(*change)})
    git(agentls.workspace, "commit", "-qam", "Other")
    git(agentls.workspace, "checkout", "-q", "main")
    await editor.replace("a.txt", "four", "FOUR")
    assert said in await run("git merge -q other")
    assert agentls.snapshot()["a.txt"] == SAVED.replace(*change)
    assert editor.text("a.txt") == TYPED.replace("four", "FOUR").replace(*change)
    assert ("Conflict" in await tool_output(agentls, chat, "read", path="a.txt")) == (said != "was merged")


@everywhere
async def test_a_file_that_was_never_saved_is_seen_and_leaves_nothing(agentls, chat, editor, run):
    await editor.open("new.txt", "fresh\n")
    assert (await run("cat new.txt; echo more >> new.txt")).startswith("fresh\n[")
    assert editor.text("new.txt") == "fresh\nmore\n"
    assert (await run("git add -A; cat new.txt")).startswith("fresh\nmore\n[")
    assert "lines that it never read" in await run("echo blind > new.txt; kill -9 0")
    assert (git(agentls.workspace, "status", "--porcelain"), editor.text("new.txt")) == ("", "fresh\nmore\n")
    assert "could not see the unsaved changes in the editor to: new.txt" in await run("sleep 300", background=True)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("discard", ["close", "undo"])
async def test_a_build_follows_the_text_there_and_back(agentls, editor, run, discard):
    agentls.seed({"Makefile": "out: a.txt\n\t@tail -n1 a.txt > out\n", ".gitignore": "out\n"})

    def make():
        return subprocess.run("make -s; cat out", shell=True, cwd=agentls.workspace, capture_output=True).stdout

    assert make() == b"five\n"
    assert "only in the editor\n" in await run("make -s; cat out")
    await getattr(editor, discard)("a.txt")
    assert make() == b"five\n"


async def test_pythons_cache_tells_texts_of_one_size_and_second_apart(agentls, editor, run):
    agentls.seed({"m.py": "x = 0\n"})
    importing = "env -u PYTHONDONTWRITEBYTECODE python3 -c 'import m; print(m.x)'"
    await editor.open("m.py")
    for number in range(4):
        assert (await run(importing)).startswith(f"{number}\n")
        await editor.replace("m.py", str(number), str(number + 1))
    await editor.close("m.py")
    assert (await run(importing)).startswith("0\n")


@everywhere
async def test_a_job_follows_the_buffer_and_its_changes_reach_it(agentls, chat, editor, run):
    job_id = re.search(r"job (\w+)", await run("bash --norc", terminal=True))[1]

    async def type_in(line, until):
        return await tool_output(agentls, chat, "job", id=job_id, input=line, until=until)

    await editor.append("a.txt", "typed later\n")
    assert "typed later" in await type_in("cat a.txt", "later")
    await type_in("sed -i s/one/ONE/ a.txt; git status -s; echo over", "over")
    with anyio.fail_after(30):
        while not editor.text("a.txt").startswith("ONE"):
            await chat.events.until("changes.updated")
    await editor.open("b.txt", "unsaved since\n")
    assert "could not see the unsaved changes in the editor to: b.txt" in await type_in("cat b.txt", "one")
    assert f"Job {job_id} sees the saved text of b.txt, until it is restarted" in await run(":")
    assert "typed later" in await type_in("git rm -qf a.txt; git checkout HEAD a.txt; cat a.txt; echo over", "^over")
    assert_no_leak(agentls)


@everywhere
async def test_a_job_has_the_real_file_while_it_is_saved(agentls, chat, editor, run):
    job_id = re.search(r"job (\w+)", await run("bash --norc", terminal=True))[1]

    async def type_in(line):
        return await tool_output(agentls, chat, "job", id=job_id, input=f"{line}; echo over", until="^over")

    await editor.save("a.txt")
    await type_in("mv a.txt c.txt && mv c.txt a.txt && echo moved > b.txt")
    assert agentls.snapshot() == {"a.txt": TYPED, "b.txt": "moved\n"}
    await editor.append("a.txt", "typed later\n")
    assert "typed later" in await type_in("cat a.txt")


async def test_an_agent_that_can_only_look_sees_it_too(agentls, editor):
    chat = await agentls.chat(agent="plan")
    said = await tool_output(agentls, chat, "shell", command="git log --format=%s; tail -n1 a.txt")
    assert said.startswith("First\nonly in the editor\n")


async def test_a_sandboxs_rules_hold_for_unsaved_files(agentls, editor):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    agentls.seed({".mcp.json": "{}"})
    await editor.open(".mcp.json", "{ }")
    agentls.seed({"s.sh": "cat .mcp.json; echo x > .mcp.json; echo x > t; mv t .mcp.json; cat .mcp.json"})
    said = (await run_command(agentls, await agentls.chat(mode="auto"), "sh s.sh 2> /dev/null")).output
    assert (said[:7], editor.text(".mcp.json")) == ("{ }{ }\n", "{ }")


async def test_a_protected_file_stays_so_for_a_job_when_it_is_saved_and_typed_in_again(agentls, editor):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    agentls.seed({".mcp.json": "{}", "s.sh": "while read; do echo x >> .mcp.json; echo over; done"})
    await editor.open(".mcp.json", "{ }")
    chat = await agentls.chat(mode="auto")
    job_id = re.search(r"job (\w+)", await tool_output(agentls, chat, "shell", command="bash s.sh", terminal=True))[1]
    for step in (editor.save(".mcp.json"), editor.append(".mcp.json", " ")):
        await step
        assert "Read-only" in await tool_output(agentls, chat, "job", id=job_id, input="", until="^over")


async def test_a_protected_file_cannot_be_moved_onto_an_unsaved_one(agentls, editor):
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    agentls.seed({".mcp.json": "{}", "s.sh": "mv .mcp.json a.txt"})
    await run_command(agentls, await agentls.chat(mode="auto"), "sh s.sh")
    assert (agentls.snapshot()[".mcp.json"], editor.text("a.txt")) == ("{}", TYPED)


@everywhere
async def test_a_rewrite_that_is_stopped_half_way_is_refused(agentls, chat, editor):
    await pause_in(agentls, chat, "t=$(cat a.txt); exec 4> a.txt; echo ONE >&4; echo only in >&4", ":")
    await chat.call("session.interrupt")
    await chat.wait()
    assert editor.text("a.txt") == TYPED


async def test_a_command_that_times_out_still_hands_back_its_change(agentls, chat, editor):
    said = await tool_error(agentls, chat, "shell", command="echo six >> a.txt; sleep 300", timeout=1)
    assert ("was merged" in said, editor.text("a.txt")) == (True, f"{TYPED}six\n")


@pytest.mark.agentls(in_process=False)
async def test_a_crash_in_mid_command_leaves_no_unsaved_text_and_no_stale_build(agentls, chat, editor):
    await editor.open("new.txt", "fresh\n")
    lifeline = await pause_in(
        agentls, chat, "sed -i s/one/ONE/ a.txt; wc -l < a.txt > out; cp /proc/self/mountinfo .", ":"
    )
    name = re.search(r"agentls-unsaved-[\w-]+", (agentls.workspace / "mountinfo").read_text())[0]
    await agentls.kill()
    await lifeline.gone()
    await agentls.restart()
    assert not Path("/dev/shm", name).exists() and not (agentls.home / name).exists()
    assert (
        await run_command(agentls, chat, "cat a.txt out; test a.txt -nt out && ! ls new.txt 2>&-")
    ).output == f"{SAVED}6\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests have run as an ordinary user")
def test_it_all_holds_for_an_ordinary_user():
    chosen = "other_writes or however_it_is_started or (rewrite and sed) or never_saved or privileges or job_follows"
    chosen += " or has_replaced"
    as_user = ["unshare", "--user", "--map-user=1000", "--map-group=1000", sys.executable, "-m", "pytest"]
    done = subprocess.run(
        [*as_user, __file__, "-n0", "-pno:cacheprovider", "-k", chosen], capture_output=True, text=True
    )
    assert (done.returncode, "skipped" in done.stdout) == (0, False), done.stdout + done.stderr


async def test_a_command_that_needs_privileges_runs_outside_a_user_namespace(run):
    assert ("could not see" in await run("tail -n1 a.txt || sudo true")) == (os.geteuid() != 0)


@pytest.mark.parametrize("mode", ["ask"])
async def test_an_ask_offers_to_save_what_the_command_would_not_see(agentls, chat, editor):
    assert (await propose(agentls, chat, "shell", command="tail -n1 a.txt")).ask.unsaved is None
    with pytest.raises(AgentlsError, match="must be `once`"):
        await chat.answer("save")
    await chat.answer("once")

    ask = (await propose(agentls, chat, "shell", command="git commit -qam Mine")).ask
    assert (ask.unsaved, ask.reason) == (
        [str(agentls.workspace / "a.txt")],
        "It would not see the unsaved changes to a.txt.",
    )
    assert (await chat.answer("save")).calls[0].output == "(no output)"
    assert git(agentls.workspace, "show", "HEAD:a.txt") + "\n" == TYPED


@pytest.mark.parametrize("mode", ["ask"])
async def test_nothing_is_saved_over_a_newer_disk_and_the_ask_stays_open(agentls, chat, editor):
    agentls.configure("commands_see_unsaved = false")
    await propose(agentls, chat, "shell", command="cat a.txt")
    agentls.seed({"a.txt": "newer\n"})
    with pytest.raises(AgentlsError, match="has also changed on disk"):
        await chat.answer("save")
    assert (await chat.answer("once")).calls[0].output.startswith("newer\n")

"""The commands that look at sessions, review their changes and check the set-up."""

import json
import subprocess
from pathlib import Path

import anyio
import pytest

from agentls.server import dispatch
from agentls.testing.model import Call, Reasoning, Reply
from tests.cli.terminal import on_terminal
from tests.helpers.calls import edit
from tests.helpers.turns import play

pytestmark = pytest.mark.agentls(shared=True)


async def turn(agentls, chat, *calls, prompt="Go"):
    assert (await play(agentls, chat, *calls, prompt=prompt)).outcome == "completed"


async def as_json(agentls, *arguments):
    return json.loads((await agentls.run(*arguments, "--json")).stdout)


async def test_sessions_are_listed_searched_and_deleted(agentls, tmp_path):
    agentls.model.respond(lambda request: Reply("Yes."))
    chats = [await agentls.chat(), await agentls.chat(), await agentls.chat(workspace=tmp_path)]
    for chat, prompt in zip(chats, ["About apples", "About pears", "Far away"], strict=True):
        await chat.send(prompt)
    apples, pears, far = (chat.id for chat in chats)

    assert (await agentls.run("sessions")).stdout.splitlines() == [
        f"{pears}\tcompleted\tjust now\tAbout pears",
        f"{apples}\tcompleted\tjust now\tAbout apples",
    ]
    assert [each["id"] for each in (await as_json(agentls, "sessions", "apples"))["items"]] == [apples]
    await agentls.run("sessions", "--delete", pears)
    assert [each["id"] for each in (await as_json(agentls, "sessions", "--all", "-n", "2"))["items"]] == [far, apples]


async def test_show_and_export_tell_the_whole_conversation_from_a_subfolder_too(agentls):
    agentls.seed({".git/HEAD": "", "src/a.py": "x = 1\n"})
    chat = await agentls.chat(title="A title")
    await turn(agentls, chat, Reasoning("pondering"), "Looking.", Call("read", {"path": "src/a.py"}), prompt="One")
    agentls.model.fail(401, "bad key")
    await chat.send("Two")

    shown = (await agentls.run("show")).stdout.splitlines()
    assert shown[0] == "A title"
    assert shown[3:-1] == ["> One", "", "Looking.", "", "• Read src/a.py", "", "Done.", "", "> Two"]
    assert "bad key" in shown[-1]
    verbose = (await agentls.run("show", "-v", cwd=agentls.workspace / "src")).stdout
    assert "pondering" in verbose
    assert "x = 1" in verbose
    assert len((await as_json(agentls, "show", chat.id))["messages"]) == len(await chat.history())
    await agentls.run("export", "-o", "out.md")
    assert agentls.snapshot()["out.md"].strip() == (await chat.call("session.export"))["text"].strip()


async def test_diff_is_a_patch_that_git_applies(agentls):
    before = {"a.py": "x = 1\r\n\x1b\r\n", "gone": "bye\n"}
    agentls.seed(before)
    chat = await agentls.chat(mode="all")
    await turn(agentls, chat, edit("a.py", "1", "2"), Call("shell", {"command": "rm gone"}))
    await turn(agentls, chat, Call("write", {"path": "new/b.py", "content": "no newline"}))

    assert (await agentls.run("diff", "--stat", "--last")).stdout == "added\t+1 -0\tnew/b.py\n"
    patch = (await agentls.run("diff")).stdout
    subprocess.run(["git", "apply", "--reverse"], input=patch.encode(), cwd=agentls.workspace, check=True)
    assert agentls.snapshot() == before


async def test_diff_names_the_files_that_have_no_lines_to_show(agentls):
    await turn(agentls, await agentls.chat(mode="all"), Call("shell", {"command": r"touch empty; printf '\0' > blob"}))

    shown = await agentls.run("diff")

    assert (shown.stdout, shown.stderr) == ("", "blob: added (binary).\nempty: added (no lines to show).\n")


async def test_undo_goes_back_a_turn_at_a_time_keeps_the_users_work_and_is_redone(agentls):
    agentls.seed({"a": "one\n\n\n\nmine\n", "b": "two\n"})
    chat = await agentls.chat(mode="edits")
    await turn(agentls, chat, edit("a", "one", "ONE"))
    await turn(agentls, chat, edit("b", "two", "TWO"))
    agentls.seed({"a": "ONE\n\n\n\nMINE\n"})

    assert (await agentls.run("undo")).stdout == "Reverted b\n"
    assert (await as_json(agentls, "undo"))["paths"] == [str(agentls.workspace / "a")]
    assert agentls.snapshot() == {"a": "one\n\n\n\nMINE\n", "b": "two\n"}
    assert (await agentls.run("undo")).stderr == "There is nothing to undo.\n"
    assert (await agentls.run("undo", "--redo")).stdout == "Restored a\n"

    agentls.seed({"a": "ONE, but mine\n\n\n\nMINE\n"})
    conflict = await agentls.run("undo")
    assert (conflict.returncode, conflict.stderr[:7]) == (1, "Left a:")
    assert agentls.snapshot()["a"].startswith("ONE, but mine")


async def test_a_session_is_shown_from_a_folder_that_was_deleted_and_a_tab_in_a_name_is_no_column(agentls):
    chat = await agentls.chat(mode="edits")
    await turn(agentls, chat, Call("write", {"path": "a\tb.txt", "content": "a\n"}))
    script = ["sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; "$0" diff --stat "$1"', agentls.command, chat.id]
    done = await anyio.run_process(script, cwd=agentls.workspace, env=agentls.env)
    assert done.stdout.decode() == f"added\t+1 -0\t{agentls.workspace}/a\\tb.txt\n"


async def test_an_argument_that_the_wire_cannot_take_is_named(agentls):
    done = await agentls.run("rules", "--check", "shell:caf\udce9")
    assert (done.returncode, done.stderr.startswith("agentls: That cannot be used: subject:")) == (2, True), done.stderr


async def test_trust_is_shown_asked_for_given_and_withdrawn(agentls):
    agentls.seed({".agentls/config.toml": 'permissions.allow = ["shell:make*"]'})
    async with on_terminal(agentls, "trust") as terminal:
        await terminal.expect("shell:make*")
        await terminal.expect("[y/N] ")
        terminal.type("n\n")
        assert await terminal.finish() == 1
    unasked = await agentls.run("trust")
    assert unasked.returncode == 1 and "--yes" in unasked.stderr
    states = [(await as_json(agentls, "trust", flag))["trusted"] for flag in ("--show", "--yes", "--revoke")]
    assert states == [False, True, False]


async def test_saved_rules_are_listed_and_removed(agentls):
    agentls.model.reply(Call("write", {"path": "a", "content": ""}))
    agentls.model.reply("Done.")
    chat = await agentls.chat()
    (rule,) = (await chat.send("Go")).ask.rules
    await chat.answer("always")

    assert (await agentls.run("rules")).stdout == f"{rule}\n"
    assert (await agentls.run("rules", "--remove", "typo")).returncode == 1
    await agentls.run("rules", "--remove", rule)
    assert (await agentls.client.call("rule.list", workspace=str(agentls.workspace)))["items"] == []


async def test_models_and_doctor_say_what_is_set_up_and_what_to_mend(agentls):
    agentls.configure("[providers.scripted.models.test]\ncontext = 128000\nprice = {input = 3, output = 15}")
    assert (await agentls.run("models", "TEST")).stdout == "scripted/test\t128k\t$3\t$15\tdefault\n"
    assert (await agentls.run("doctor")).returncode == 0

    (agentls.home / "config.toml").write_text("")
    assert "ANTHROPIC_API_KEY" in (await agentls.run("models")).stderr
    (agentls.home / "config.toml").write_text('modle = "x"')
    done = await agentls.run("doctor")
    assert done.returncode == 1
    assert "modle" in done.stdout


async def test_doctor_explains_a_daemon_that_cannot_start(agentls, tmp_path):
    (tmp_path / "agentls.db").write_text("not a database" * 100)
    done = await agentls.run("doctor", "--json", env={"AGENTLS_HOME": str(tmp_path)})
    (check,) = json.loads(done.stdout)["items"]
    assert (done.returncode, check["status"]) == (1, "error")
    assert "agentls.db" in check["message"]


async def test_the_demo_says_that_its_model_is_scripted_and_really_fixes_the_test(agentls, tmp_path):
    (agentls.home / "config.toml").write_text("")
    done = await agentls.run("demo", env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 0
    for said in ("scripted stand-in", "FAILED (failures=1)", "    OK\n", "The tests pass now.", "ANTHROPIC_API_KEY"):
        assert said in done.stderr
    assert [path.name.startswith("agentls-demo-") for path in tmp_path.iterdir()] == [True]
    assert [session async for session in agentls.client.sessions()] == []


async def test_the_demo_uses_the_users_model_and_does_not_take_its_word(agentls, tmp_path):
    agentls.model.reply("All fixed, trust me.")
    done = await agentls.run("demo", env={"TMPDIR": str(tmp_path)})
    assert (done.returncode, done.stdout) == (1, "All fixed, trust me.\n")
    assert "scripted/test" in done.stderr
    assert "The tests still fail." in done.stderr


async def test_install_replaces_its_own_copy_of_the_plugin_and_nobody_elses(agentls, tmp_path):
    async def install():
        return await agentls.run("install", "nvim", "--json", env={"XDG_DATA_HOME": str(tmp_path)})

    target = Path(json.loads((await install()).stdout)["path"])
    assert target == tmp_path / "nvim/site/pack/agentls/start/agentls"
    (target / "lua" / "stale.lua").touch()
    await install()
    assert (target / "lua/agentls/init.lua").exists()
    assert not (target / "lua/stale.lua").exists()

    (target / ".installed-by-agentls").unlink()
    assert "Move it away" in (await install()).stderr


@pytest.mark.agentls(in_process=True, shared=False)
async def test_a_malformed_reply_is_not_blamed_on_the_user(agentls, monkeypatch):
    async def malformed(client, params):
        return {"items": [{"id": 1}]}

    monkeypatch.setitem(dispatch._HANDLERS, "job.list", malformed)
    done = await agentls.run("jobs")
    assert (done.returncode, done.stderr.startswith("agentls: The daemon's answer cannot be read: items.0")) == (
        1,
        True,
    )

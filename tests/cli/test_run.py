"""`agentls run` and `attach` with no terminal."""

import json
import re
import shlex
import subprocess

import anyio
import pytest

from agentls.testing.model import Call, Gate, Reasoning, Reply
from agentls_client._terminal.actions import how_to
from agentls_protocol.errors import ACTIONS
from tests.cli.terminal import close_output, errors, on_pipe
from tests.helpers.turns import play, say

pytestmark = pytest.mark.agentls(shared=True)

EDIT = Call("edit", {"path": "a.py", "old_string": "1", "new_string": "2"})


async def sessions(agentls):
    return [session async for session in agentls.client.sessions()]


async def test_the_answer_goes_to_stdout_and_progress_to_stderr(agentls):
    agentls.seed({"a.py": "x = 1\n"})
    agentls.model.reply(Reasoning("pondering"), "On it.", EDIT, Call("shell", {"command": "cat a.py"}))
    agentls.model.reply("**Done**", " now.")
    done = await agentls.run("run", "Make", "x", "--mode", "edits", "2", "--allow", "shell:cat *", input="piped\n")

    assert (done.returncode, done.stdout) == (0, "On it.\n\n**Done** now.\n")
    assert done.stderr.splitlines()[:-1] == [
        "• Edit a.py  +1 -1",
        "    @@ -1 +1 @@",
        "    -x = 1",
        "    +x = 2",
        "• Run cat a.py",
        "    x = 2",
    ]
    assert done.stderr.splitlines()[-1].startswith("1 file changed · ")
    assert done.stderr.endswith(f"{(await sessions(agentls))[0].id}\n")
    assert "Make x 2\n\npiped" in agentls.model.requests[0].text


async def test_a_foreign_tool_shows_its_arguments_and_result_and_each_child_its_outcome(agentls):
    def stock(product: str) -> int:
        """How many there are."""
        return 12

    session = await agentls.client.create_session(agentls.workspace)
    await agentls.client.register_tool(stock, session_id=session.id)
    agentls.model.reply(Call("stock", {"product": "bolt"}))
    agentls.model.reply(Call("delegate", {"tasks": ["Count them"]}))
    agentls.model.respond(lambda request: Reply("Twelve."))
    said = (await agentls.run("run", "--session", session.id, "Go")).stderr.splitlines()

    assert said[:3] == ["• stock product: bolt", "    12", "• Delegate 1 task"]
    child = re.fullmatch(r"    (\S+) Count them: completed", said[3])[1]
    assert "Twelve." in (await agentls.run("show", child)).stdout


async def test_a_failed_call_stands_out_without_colour(agentls):
    agentls.model.reply(Call("read", {"path": "gone.py"}))
    agentls.model.reply("It is gone.")
    assert (await agentls.run("run", "Go")).stderr.startswith("✗ Read gone.py\n")


async def test_a_command_shows_all_its_lines_and_its_exit_code_and_no_word_meant_for_the_model(agentls):
    agentls.model.reply(Call("shell", {"command": "echo one\nexit 3"}))
    agentls.model.reply("It failed.")
    said = (await agentls.run("run", "--mode=all", "Go")).stderr.splitlines()
    assert said[:-1] == ["• Run echo one …", "    echo one", "    exit 3", "    one", "    exit code 3"]
    assert "✗ Run echo one …" in (await agentls.run("show")).stdout


async def test_a_mention_attaches_its_file_unless_it_was_piped(agentls):
    agentls.seed({".git/HEAD": "", "src/typed.txt": "first\nsecond\n", "piped.txt": "private"})
    agentls.model.respond(lambda request: Reply("Seen."))

    done = await agentls.run("run", "-f", "src/typed.txt", "Read @src/typed.txt.", input="And @piped.txt")
    assert (agentls.model.requests[-1].text.count("second"), done.stderr.count("• Attached src/typed.txt\n")) == (1, 1)
    await agentls.run("run", "-c", input="@piped.txt")
    assert "private" not in agentls.model.requests[-1].text
    await agentls.run("run", "-c", "Read @typed.txt:2", cwd=agentls.workspace / "src")
    assert [agentls.model.requests[-1].text.count(word) for word in ("first", "second")] == [1, 2]


async def test_compact_compacts_and_says_so(agentls):
    chat = await agentls.chat()
    for number in range(3):
        await say(agentls, chat, f"Prompt {number}" + " word" * 200)
    agentls.model.reply("A summary.")

    done = await agentls.run("run", "-c", "/compact", "keep", "the names")

    assert (done.returncode, done.stdout, (await chat.history())[-1].summary) == (0, "", "A summary.")
    assert done.stderr.startswith("• Compacted the conversation")
    assert "keep the names" in agentls.model.requests[-1].text
    assert not any("/compact" in request.text for request in agentls.model.requests)


async def test_a_built_in_command_is_done_at_once_and_leaves_an_open_ask_alone(agentls):
    chat = await agentls.chat()
    assert (await play(agentls, chat, Call("shell", {"command": "touch a"}))).ask

    done = await agentls.run("run", "-c", "/rename", "Ask", "@a")
    as_json = await agentls.run("run", "-c", "--json", "/agent plan")

    assert (done.returncode, done.stdout, done.stderr) == (0, "The title is now Ask @a.\n", "")
    assert json.loads(as_json.stdout.splitlines()[-1])["text"] == "The agent is now plan."
    assert [(each.title, each.agent, each.status) for each in await sessions(agentls)] == [
        ("Ask @a", "plan", "waiting")
    ]


@pytest.mark.parametrize(
    ("arguments", "piped", "said"),
    [
        (["/compact"], "", "Add -c"),
        (["-c", "/changes"], "", "agentls diff ses_"),
        (["-c", "/mode nonsense"], "", "mode"),
        (["-c", "/new now"], "", "no further text"),
        (["-c"], "/mode all", "no piped input"),
    ],
)
async def test_a_built_in_command_that_cannot_be_done_says_what_to_do(agentls, arguments, piped, said):
    await agentls.chat()
    done = await agentls.run("run", *arguments, input=piped)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert ([each.mode for each in await sessions(agentls)], agentls.model.requests) == (["ask"], [])


async def test_a_notice_is_shown_in_its_place_by_run_show_and_attach(agentls):
    await say(agentls, await agentls.chat(), "One")
    agentls.configure('[mcp.broken]\ncommand = ["no-such-program"]')
    agentls.model.reply("Second.")

    notice = (await agentls.run("run", "-c", "Two")).stderr.splitlines()[0]

    assert notice.startswith("! ") and "broken" in notice
    shown = [line for line in (await agentls.run("show")).stdout.splitlines()[3:] if line]
    assert shown == ["> One", "Done.", notice, "> Two", "Second."]
    assert (await agentls.run("attach")).stderr.splitlines() == [notice, "", "> Two"]


async def test_attach_from_the_middle_of_a_step_shows_the_rest_of_it(agentls):
    agentls.seed({"a.py": "x = 1\n"})
    await play(agentls, chat := await agentls.chat(mode="edits"), EDIT)
    called = await chat.events.until("tool.called")

    done = await agentls.run("attach", f"--after-seq={called.seq}")

    assert (done.stderr.splitlines()[0], done.stdout) == ("• Edit a.py  +1 -1", "Done.\n")
    assert "last event" in (await agentls.run("attach", "--after-seq=999")).stderr


async def test_quiet_prints_the_last_answer_alone_and_continue_keeps_the_history(agentls):
    agentls.seed({"a.py": "x = 1\n", "notes.txt": "remember the milk"})
    agentls.model.reply("First.")
    agentls.model.reply("Looking.", Call("read", {"path": "a.py"}))
    agentls.model.reply("Second.")
    await (await agentls.chat()).send("One")
    done = await agentls.run("run", "-c", "-q", "--agent", "plan", "-f", "notes.txt", input="Two")

    assert (done.returncode, done.stdout, done.stderr) == (0, "Second.\n", "")
    assert all(text in agentls.model.requests[-1].text for text in ("First.", "Two", "remember the milk"))
    assert [session.agent for session in await sessions(agentls)] == ["plan"]


async def test_json_is_every_event_of_the_turn_and_then_the_result(agentls):
    agentls.model.reply("Exact \x1b[31m\x9b.")
    done = await agentls.run("run", "--json", "Hi")
    *events, result = map(json.loads, done.stdout.splitlines())

    assert (done.stderr, done.stdout.isascii()) == ("", True)
    assert (result["outcome"], result["text"]) == ("completed", "Exact \x1b[31m\x9b.")
    assert [event["seq"] for event in events] == list(range(2, len(events) + 2))
    assert (events[0]["type"], events[-1]["type"]) == ("input.admitted", "run.ended")


async def test_with_an_output_schema_stdout_is_the_result_alone(agentls):
    agentls.seed({"schema.json": '{"type": "array", "items": {"type": "integer"}}'})
    agentls.model.reply("Counting.", Call("submit", {"result": [1, 2]}))
    done = await agentls.run("run", "--output-schema", "schema.json", "Count")
    assert (done.returncode, done.stdout) == (0, "[1, 2]\n")
    assert "Counting." in done.stderr


async def test_an_ask_is_rejected_and_the_rule_that_is_named_covers_it(agentls):
    touch = Call("shell", {"command": "touch 'a b'"})
    agentls.model.reply(touch)
    refused = await agentls.run("run", "Go")
    assert (refused.returncode, agentls.snapshot()) == (3, {})

    agentls.model.reply(touch)
    agentls.model.reply("Done.")
    flags = shlex.split(refused.stderr.partition("add: ")[2].splitlines()[0])
    allowed = await agentls.run("run", "-c", *flags, "Again")
    assert (allowed.returncode, agentls.snapshot()) == (0, {"a b": ""})
    assert (await agentls.client.call("rule.list", workspace=str(agentls.workspace)))["items"] == []


async def test_a_question_that_nobody_can_answer_exits_3(agentls):
    agentls.model.reply(Call("question", {"question": "Tabs or spaces?"}))
    done = await agentls.run("run", "Go")
    assert done.returncode == 3
    assert "Tabs or spaces?" in done.stderr


async def test_a_failed_turn_exits_1_with_the_cause(agentls):
    agentls.model.fail(401, "bad key \x1b[2J")
    done = await agentls.run("run", "Go")
    assert (done.returncode, done.stdout) == (1, "")
    assert "bad key" in done.stderr
    assert "\x1b" not in done.stderr
    assert "\n  Set API Key: " in done.stderr


def test_the_terminal_has_a_way_to_do_each_action():
    assert [action for action in ACTIONS if not how_to(action, "ID")] == []


async def test_a_limit_exits_4(agentls):
    agentls.configure("agents.build.steps = 1")
    agentls.model.reply("So far.")
    done = await agentls.run("run", "Go")
    assert (done.returncode, done.stdout) == (4, "So far.\n")
    assert "step limit" in done.stderr


@pytest.mark.parametrize(
    ("settings", "arguments", "said"),
    [
        (None, [], "give a prompt"),
        (None, ["-c", "Go"], "no session yet"),
        (None, ["--model", "nobody/x", "Go"], "nobody"),
        (None, ["--agent", "nobody", "Go"], "nobody"),
        (None, ["--allow", "nonsense", "Go"], "nonsense"),
        (None, ["--file", "absent.txt", "Go"], "absent.txt"),
        (None, ["--output-schema", "absent.json", "Go"], "absent.json"),
        (None, ["--output-schema", "/dev/zero", "Go"], "4 MiB"),
        ("", ["--detach", "Go"], "API_KEY"),
        ('modle = "x"', ["Go"], "modle"),
    ],
)
async def test_bad_usage_or_settings_exit_2_and_leave_no_session(agentls, settings, arguments, said):
    if settings is not None:
        (agentls.home / "config.toml").write_text(settings)
    done = await agentls.run("run", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert said in done.stderr
    assert (await sessions(agentls), agentls.model.requests) == ([], [])


async def test_a_pipe_without_end_is_refused(agentls):
    script = ["sh", "-c", 'ulimit -v 2000000; yes | "$0" run Go', agentls.command]
    done = await anyio.run_process(script, cwd=agentls.workspace, env=agentls.env, check=False)
    assert (done.returncode, b"piped input is too large" in done.stderr) == (2, True), done.stderr


async def test_a_prompt_that_could_not_start_does_not_run_twice(agentls):
    chat = await agentls.chat()
    (agentls.home / "config.toml").write_text("broken =")
    assert (await agentls.run("run", "--session", chat.id, "Go")).returncode == 2
    assert (await chat.call("input.list"))["items"] == []


async def test_a_detached_turn_waits_at_its_ask_and_attach_follows_it_to_the_end(agentls):
    agentls.seed({"a.py": "x = 1\n"})
    agentls.model.reply("Editing.", EDIT)
    agentls.model.reply("Done.")
    chat = await agentls.chat(session_id=(await agentls.run("run", "--detach", "Make x 2")).stdout.strip())
    assert (await chat.wait()).ask

    async with on_pipe(agentls, "attach") as attached:
        await attached.expect("Editing.\n")
        await chat.answer("once")
        assert await attached.finish() == 0
        assert "> Make x 2" in await errors(attached)
    assert attached.raw == "Editing.\n\nDone.\n"


async def test_a_client_killed_mid_sentence_leaves_the_rest_to_another(agentls):
    agentls.model.reply("One two ", first := Gate(), "three ", second := Gate(), "four.")
    async with on_pipe(agentls, "run", "Count") as killed:
        await killed.expect("One two ")
    first.open()
    async with on_pipe(agentls, "attach") as attached:
        await attached.expect("three ")
        second.open()
        assert await attached.finish() == 0
    assert attached.raw == "One two three four.\n"


async def test_a_closed_stdout_ends_the_command_and_not_the_turn(agentls):
    agentls.model.reply("Start ", gate := Gate(), "end.")
    async with on_pipe(agentls, "run", "Go") as running:
        await running.expect("Start")
        close_output(running)
        gate.open()
        said = await errors(running)
        assert await running.process.wait() == 141
    (session,) = await sessions(agentls)
    assert said == f"The output was closed. The session goes on: agentls attach {session.id}\n"
    assert (await agentls.client.session(session.id).wait()).text == "Start end."


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-"])
async def test_a_stream_that_is_closed_from_the_start_is_no_error(agentls, closed):
    agentls.model.reply("Done.")
    argv = ["sh", "-c", f'"$0" run Go {closed}', agentls.command]
    await anyio.run_process(argv, stdin=subprocess.DEVNULL, env=agentls.env, cwd=agentls.workspace)
    assert [session.outcome for session in await sessions(agentls)] == ["completed"]


async def test_another_client_can_interrupt(agentls):
    agentls.model.reply("Start", Gate())
    async with on_pipe(agentls, "run", "Go") as running:
        await running.expect("Start")
        assert (await agentls.run("interrupt")).stdout.startswith("Interrupted ")
        assert await running.finish() == 130


@pytest.mark.agentls(shared=False)
async def test_when_the_daemon_dies_run_starts_another_and_reports_the_failure(agentls):
    agentls.model.reply("Start", Gate())
    agentls.model.respond(lambda request: Reply("Must not be asked for."))
    async with on_pipe(agentls, "run", "Go") as running:
        await running.expect("Start")
        await agentls.kill()
        assert await running.finish() == 1
        assert "daemon" in await errors(running)
    assert (running.raw, len(agentls.model.requests)) == ("Start\n", 1)

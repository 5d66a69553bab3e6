"""`agentls run` and `attach` on a pseudo-terminal."""

import os
import signal
import subprocess

import pytest

from agentls.testing.model import Call, Gate, Reasoning, Reply
from tests.cli.terminal import close_output, on_terminal

pytestmark = pytest.mark.agentls(shared=True)

EDIT = Call("edit", {"path": "a.py", "old_string": "1", "new_string": "2"})
PROMPT = "instead: "
CTRL_C, CTRL_D = "\x03", "\x04"


async def latest(agentls):
    (session,) = [session async for session in agentls.client.sessions()]
    return await agentls.chat(session_id=session.id)


async def test_the_screen_holds_the_story_and_nothing_of_the_footer(agentls):
    agentls.seed({"a.py": "x = 1\n"})
    agentls.model.reply(Reasoning("pondering"), thinking := Gate(), "I'll **change** `x`", writing := Gate(), ".", EDIT)
    agentls.model.reply("# Done\n- " + "word " * 20 + "\n```py\n**x** = 2\n```")
    async with on_terminal(agentls, "run", "Go") as terminal:
        await terminal.expect("pondering")
        thinking.open()
        await terminal.expect("change")
        writing.open()
        await terminal.expect(PROMPT)
        assert agentls.snapshot() == {"a.py": "x = 1\n"}
        terminal.type("y\n")
        assert await terminal.finish() == 0
        assert terminal.echoes
    assert terminal.screen.splitlines()[:-1] == [
        "I'll change x.",
        "",
        "? Edit a.py",
        "    @@ -1 +1 @@",
        "    -x = 1",
        "    +x = 2",
        "  always would save: edit:a.py",
        "  [s]uggested, for this session: edit:**",
        "  [e]dit changes the rule, or where it holds",
        "  Allow? [y]es, [a]lways, [n]o, or say what to do instead: y",
        "• Edit a.py  +1 -1",
        "",
        "Done",
        "-" + " word" * 15,
        " " + " word" * 5,
        "```py",
        "**x** = 2",
        "```",
        "",
    ]
    assert agentls.snapshot() == {"a.py": "x = 2\n"}


async def test_each_kind_of_answer_with_stdin_piped(agentls):
    agentls.model.reply(Call("question", {"question": "Which?", "options": ["red", "green"]}))
    agentls.model.reply(Call("shell", {"command": "touch wrong"}))
    agentls.model.reply(Call("shell", {"command": "touch right"}))
    agentls.model.reply(Call("write", {"path": "more", "content": "x"}))
    async with on_terminal(agentls, "run", stdin=subprocess.PIPE) as terminal:
        await terminal.process.stdin.send(b"Go")
        await terminal.process.stdin.aclose()
        script = [
            ("words: ", "2"),
            (PROMPT, ""),
            (PROMPT, "yy"),
            (PROMPT, "Name it right"),
            (PROMPT, "a"),
            (PROMPT, "n"),
        ]
        for prompt, typed in script:
            await terminal.expect(prompt)
            terminal.type(f"{typed}\n")
        assert await terminal.finish() == 130
    question, refused, _ = agentls.model.requests[-1].results
    assert "green" in question
    assert "Name it right" in refused
    assert agentls.snapshot() == {"right": ""}
    assert len((await agentls.client.call("rule.list", workspace=str(agentls.workspace)))["items"]) == 1


@pytest.mark.agentls(shared=False)  # a rule for all projects would reach later tests
async def test_the_suggestion_is_saved_with_a_letter_or_reworded_for_another_scope(agentls):
    for command in ("ls | sort", "mkdir a && touch b", "touch c && pwd"):
        agentls.model.reply(Call("shell", {"command": command}))
    agentls.model.reply("Done.")
    async with on_terminal(agentls, "run", "Go") as terminal:
        script = [
            *((PROMPT, "s"), (PROMPT, "e"), ("Rule [shell:mkdir *]: ", ""), ("b]: ", "bash:touch *"), ("[p] ", "")),
            *((PROMPT, "e"), ("Rule [shell:mkdir *]: ", "-"), ("b]: ", "shell:touch *"), ("[p] ", "s")),
        ]
        for prompt, typed in script:
            await terminal.expect(prompt)
            terminal.type(f"{typed}\n")
        assert await terminal.finish() == 0
    assert "[s]uggested, for all projects: look:*" in terminal.screen and "Did you mean" in terminal.screen
    assert ": shell:mkdir *\n    and shell:touch b\n" in terminal.screen
    assert "another client" not in terminal.screen
    assert (await agentls.run("rules", "--scope", "session")).stdout == "shell:touch *\n"
    assert (await agentls.run("rules")).stdout == "look:*\n"


async def test_keys_typed_before_an_ask_approve_nothing(agentls):
    agentls.model.reply("Wait\n", gate := Gate(), Call("shell", {"command": "touch a"}))
    async with on_terminal(agentls, "run", "Go", env={"NO_COLOR": "1"}) as terminal:
        await terminal.expect("Wait")
        terminal.type("y\n")
        await terminal.expect("y")
        gate.open()
        await terminal.expect(PROMPT)
        terminal.type(CTRL_D)
        assert await terminal.finish() == 130
    assert agentls.snapshot() == {}
    assert "\x1b" not in terminal.raw


async def test_the_question_goes_away_when_another_client_answers(agentls):
    agentls.model.reply(Call("shell", {"command": "touch a"}))
    agentls.model.reply("Done.", gate := Gate())
    async with on_terminal(agentls, "run", "Go") as terminal:
        await terminal.expect(PROMPT)
        session = agentls.client.session((await latest(agentls)).id)
        await session.answer((await session.asks())[0], "once")
        await terminal.expect("Settled by another client.")
        await terminal.expect("Done.")
        gate.open()
        assert await terminal.finish() == 0


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (["Half a line", Gate()], "Half a line"),
        ([Call("shell", {"command": "echo $((6 * 7))-up; sleep 300"})], "42-up"),
        ([Call("write", {"path": "a", "content": "x"})], PROMPT),
    ],
    ids=["text", "command", "ask"],
)
async def test_ctrl_c_interrupts(agentls, reply, shown):
    agentls.model.reply(*reply)
    async with on_terminal(agentls, "run", "--allow", "shell:*", "Go") as terminal:
        await terminal.expect(shown)
        terminal.type(CTRL_C)
        assert await terminal.finish() == 130
        assert terminal.echoes
    assert shown in terminal.screen
    assert "\nStopped.\n  Resume: agentls run -s " in terminal.screen
    assert (await (await latest(agentls)).wait()).outcome == "interrupted"


async def test_a_second_ctrl_c_leaves_a_daemon_that_does_not_answer(agentls):
    agentls.model.reply("Half", Gate())
    async with on_terminal(agentls, "run", "Go") as terminal:
        await terminal.expect("Half")
        os.kill(agentls.pid, signal.SIGSTOP)
        try:
            terminal.type(CTRL_C)
            await terminal.expect("Ctrl-C again")
            terminal.type(CTRL_C)
            assert (await terminal.finish(), terminal.echoes) == (130, True)
        finally:
            os.kill(agentls.pid, signal.SIGCONT)


async def test_a_hang_up_and_ctrl_c_in_attach_leave_the_turn_running(agentls):
    agentls.model.reply("Half ", gate := Gate(), Call("shell", {"command": "touch a"}))
    agentls.model.reply("Done.")
    async with on_terminal(agentls, "run", "Go") as terminal:
        await terminal.expect("Half")
        terminal.process.send_signal(signal.SIGHUP)
        assert await terminal.finish() == 129
        assert terminal.echoes
    gate.open()
    for keys, code in [(CTRL_C, 130), ("y\n", 0)]:
        async with on_terminal(agentls, "attach") as terminal:
            await terminal.expect(PROMPT)
            terminal.type(keys)
            assert await terminal.finish() == code
    assert agentls.snapshot() == {"a": ""}


async def test_closing_the_terminal_at_an_ask_is_no_refusal(agentls):
    agentls.model.reply(Call("shell", {"command": "touch a"}))
    async with on_terminal(agentls, "run", "Go") as terminal:
        await terminal.expect(PROMPT)
        close_output(terminal)
        assert await terminal.process.wait() != 0
    assert (await (await latest(agentls)).wait()).ask


async def test_a_plan_and_what_children_do_are_shown(agentls):
    gate = Gate()
    agentls.model.reply(Call("todo", {"todos": [{"text": "Look", "status": "done"}, {"text": "Mend"}]}))
    agentls.model.reply(Call("delegate", {"tasks": ["Survey"]}))
    agentls.model.reply(Call("glob", {"pattern": "*.py"}))
    agentls.model.respond(lambda request: Reply(gate, "Done."))
    async with on_terminal(agentls, "run", "Go") as terminal:
        await terminal.expect("Survey: Find files *.py")
        gate.open()
        assert await terminal.finish() == 0
    assert terminal.screen.startswith("• Update todos 1 of 2 done\n    [x] Look\n    [ ] Mend\n• Delegate 1 task\n")


async def test_no_escape_code_of_a_model_a_tool_or_a_file_reaches_the_terminal(agentls):
    codes = "\x1b]52;c;aGk=\x07\x1b[6n\x9b6n\x1bc"
    agentls.seed({"loud.txt": f"tool{codes}"})
    agentls.model.reply(Reasoning(codes), "model\x1b", "[6n", codes, Call("shell", {"command": "cat loud.txt"}))
    agentls.model.reply(Call("write", {"path": f"a{codes}", "content": f"file{codes}\n"}))
    agentls.model.reply(Call("shell", {"command": "touch hidden\x1b[2K\recho fine"}))
    async with on_terminal(agentls, "run", "-v", "--mode=edits", "--allow=shell:cat *", f"Go{codes}") as terminal:
        await terminal.expect(PROMPT)
        terminal.type("n\n")
        await terminal.finish()
    assert r"$ touch hidden\x1b[2K\recho fine" in terminal.screen
    outputs = [terminal.raw]
    for command in (["show", "-v"], ["diff"], ["sessions"], ["export"], ["export", "--json"], ["undo", "--all", "-y"]):
        async with on_terminal(agentls, *command) as terminal:
            assert await terminal.finish() == 0
        outputs.append(terminal.raw)
    for output in outputs:
        assert output
        assert [code for code in ("\x1b]", "\x07", "\x1b[6n", "\x9b", "\x1bc") if code in output] == []


async def test_text_that_turns_out_to_be_reasoning_is_set_apart_from_the_answer(agentls):
    agentls.model.reply("Let me see", gate := Gate(), ".</think>Four.")
    async with on_terminal(agentls, "run", "-m", "scripted/unopened", "Go") as terminal:
        await terminal.expect("Let me see")
        gate.open()
        assert await terminal.finish() == 0
    lines = [line for line in terminal.screen.splitlines()[:-1] if line]
    assert lines == ["Let me see.", "• That was the model's reasoning. Its answer follows.", "Four."]

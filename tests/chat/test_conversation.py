"""A conversation in the chat: what it shows, and steering, leaving and coming back."""

import re

import pytest

from agentls.testing.model import Call, Gate
from agentls_protocol.messages import Tokens
from tests.chat.tmux import IDLE
from tests.editors.nvim.driver import Neovim
from tests.helpers.calls import delegate, edit
from tests.helpers.turns import say

pytestmark = pytest.mark.agentls(in_process=True)

ANSWER = """\
## Result

| Name | Größe |
| --- | --: |
| `日本語` | 1 |
| a | 1,000 |

```python
def f():
    return "**x**"
```
See [the page](http://localhost/a).
> Keep *these*: snake_case_name, __init__.py, *.py or *.md, 2 * 3 * 4, a[0](b)"""


async def test_the_scrollback_holds_the_story_and_nothing_that_was_redrawn(agentls, start):
    agentls.seed({"a.py": "x = 1\n"})
    agentls.configure('mode = "all"\nproviders.scripted.models.test.context = 100000')
    todos = [{"text": "Change it", "status": "in-progress"}]
    agentls.model.reply("Half a ", half := Gate(), "line.", Call("todo", {"todos": todos}), edit("a.py", "1", "2"))
    agentls.model.reply(Call("shell", {"command": "echo live; until [ -e go ]; do sleep 0.05; done; rm go"}))
    agentls.model.reply(*re.findall(r"\S+\s*", ANSWER), usage=Tokens(input=12_000))
    chat = await start("Fix the bug", rows=12)

    await chat.until("Half a")
    half.open()
    assert "[>] Change it" in await chat.until("    live\n")
    agentls.seed({"go": ""})
    await chat.until("12% of 100k")
    await chat.until("/changes")
    styled = await chat.scrollback("-e")
    await chat.press("C-d")
    await chat.until("exit 0")

    story = re.sub(r"ses_\w+|(?<=· )\d+s", "…", await chat.scrollback()).split("\n")
    assert story[story.index("> Fix the bug") :] == [
        "> Fix the bug",
        "",
        "Half a line.",
        "",
        "• Update todos 0 of 1 done",
        "• Edit a.py  +1 -1",
        "    @@ -1 +1 @@",
        "    -x = 1",
        "    +x = 2",
        "• Run echo live; until [ -e go ]; do sleep 0.05; done; rm go",
        "    live",
        "",
        "Result",
        "",
        "Name    Größe",
        "──────  ─────",
        "日本語      1",
        "a       1,000",
        "",
        "```python",
        "def f():",
        '    return "**x**"',
        "```",
        "See the page (http://localhost/a).",
        "│ Keep these: snake_case_name, __init__.py, *.py or *.md, 2 * 3 * 4, a[0](b)",
        "",
        "1 file to review +1 -1 · /changes · …",
        "",
        "To come back: agentls -s …",
        "exit 0",
        "$",
    ]
    assert re.search(r"\x1b\[35m(\x1b\[\d+m)*def\x1b", styled)
    assert re.search(r"\+x = \x1b\[7m2", styled)  # the changed word


async def test_a_turn_edits_an_unsaved_neovim_buffer_and_is_answered_from_neovim(agentls, start):
    agentls.seed({"a.txt": "one\n"})
    agentls.model.reply(edit("a.txt", "unsaved", "UNSAVED"))
    agentls.model.reply("Done.")
    async with Neovim.start(agentls, "a.txt", connect=True) as nvim:
        await nvim.type("ounsaved<Esc>")
        await nvim.until_text("one\nunsaved")
        await nvim.sync()
        chat = await start()

        await chat.say("Shout the last line of @a.txt ")
        assert "+UNSAVED" in await chat.until("y or n")
        await chat.type("y")
        await nvim.type(":Agent<CR><Esc>")
        await nvim.until_chat("+ UNSAVED")
        await nvim.type(":AgentAnswer<CR>")
        await nvim.pick("Allow once")

        screen = await chat.until("Done.")
        assert await nvim.text("a.txt") == "one\nUNSAVED"
    assert "Answered elsewhere." in screen and "> y" not in screen
    assert "unsaved" in agentls.model.requests[0].text and agentls.snapshot() == {"a.txt": "one\n"}


async def test_steer_queue_withdraw_and_stop(agentls, start, prompts):
    agentls.model.reply(first := Gate(), Call("glob", {"pattern": "*"}))
    agentls.model.reply("Still going", second := Gate())
    agentls.model.reply("Fine.")
    chat = await start("Go on then")
    await first.reached()

    await chat.say("st\x1b[46;5ueer\x1b[?1;2c")  # Ctrl-. and a terminal's report are no Esc
    await chat.type("later\t")
    await chat.type("oops\t")
    screen = await chat.until("> oops  after this turn")
    assert "> steer  at the next step\n> later  after this turn" in screen
    await chat.press("Up")
    await chat.until("─\n> oops")
    await chat.press("C-u")
    first.open()
    await chat.until("Still going")
    await chat.type("a draft")
    await chat.press("Escape")

    await second.abandoned()
    await chat.until("> later\n\n  a draft")
    await chat.press("C-c")
    await chat.until(IDLE)
    await chat.say("Something else")
    await chat.until("Fine.")
    assert [each.text for each in await prompts()] == ["Go on then", "steer", "Something else"]


async def test_a_turn_outlives_its_terminal_and_is_answered_after_coming_back(agentls, start):
    agentls.model.reply("So far", gate := Gate(), Call("shell", {"command": "touch made"}))
    agentls.model.reply("Done.")
    chat = await start("Make it so")
    await chat.until("So far")
    await chat.type("not sent")
    await chat.until("not sent")
    process = await chat.process()
    await chat.close()
    await chat.ended(process)
    gate.open()

    chat = await start("-c")
    assert "$ touch made" in await chat.until("y or n")
    await chat.answer("y")
    await chat.until("Done.")
    await chat.press("Up")
    await chat.until("> not sent")
    assert agentls.snapshot() == {"made": ""}


@pytest.mark.parametrize("forked", [False, True])
async def test_a_wide_mode_of_an_earlier_run_does_not_carry_over(agentls, start, sessions, forked):
    agentls.model.reply("Fine.")
    await agentls.run("run", "--mode", "all", "Earlier work")
    agentls.model.reply(Call("shell", {"command": "touch made"}))

    chat = await start()
    assert "Earlier work" not in await chat.until("ask mode")
    await chat.say("/sessions\rEarl\r")
    assert "ask mode" in await chat.until("It last ran in mode all")
    assert (await sessions())[0].mode == "all"  # looking changes nothing
    if forked:
        await chat.say("/rewind\r\rFork")
        await chat.until("─\n> Earlier work")
    await chat.say("Make it")

    await chat.until("y or n")
    assert agentls.snapshot() == {}


async def test_pickers_set_the_model_the_effort_the_agent_and_the_mode(agentls, start, sessions):
    agentls.configure("providers.scripted.models.other.context = 5000")
    agentls.model.reply("Fine.")
    chat = await start()

    await chat.say("/model\roth\r/effort\rhigh\r/agent\rplan\r/mode nope")
    await chat.until("There is no mode 'nope'")
    await chat.until("> /mode nope")
    await chat.press("C-u", "BTab")
    await chat.until("edits mode · plan · scripted/other · high effort")
    assert await sessions() == []
    await chat.say("Hello")
    await chat.until("Fine.")

    (session,), (request,) = await sessions(), agentls.model.requests
    assert (session.agent, session.mode) == ("plan", "edits")
    assert (request.model, request.body["reasoning_effort"]) == ("other", "high")


async def test_rewind_fork_and_compact_and_a_prompt_comes_back_with_its_attachments(agentls, start, sessions, prompts):
    agentls.seed({"a.py": "x = 1\n", "b.py": "the other file\n"})
    earlier = await agentls.chat(mode="edits")
    await say(agentls, earlier, "First. " * 200)
    agentls.model.reply(edit("a.py", "1", "2"))
    agentls.model.reply("Changed.")
    note = {"type": "text", "path": "a note", "text": "from an editor"}
    await earlier.send("Second @b.py please", mentions=True, attachments=[note])
    agentls.model.reply("Again.")
    agentls.model.reply("A summary.")
    chat = await start("-c")

    await chat.say("/rewind\r\r")
    await chat.until("Attaches b.py, a note")
    assert agentls.snapshot()["a.py"] == "x = 1\n"
    await chat.press("Enter")
    await chat.until("Again.")
    assert sorted(each.name for each in (await prompts())[-1].attachments) == ["a note", "b.py"]
    assert "from an editor" in agentls.model.requests[-1].text and "Changed." not in agentls.model.requests[-1].text

    await chat.say("/fork\r/compact keep what @b.py says")
    await chat.until("Compacted the conversation")
    assert "keep what @b.py says" in agentls.model.requests[-1].text
    assert [each.forked_from for each in await sessions()] == [earlier.id, None]
    assert "compaction" not in [each.type for each in await earlier.history()]


async def test_children_and_jobs_can_be_seen_and_a_job_stopped(agentls, start):
    agentls.configure('mode = "all"')
    agentls.model.reply(Call("shell", {"command": "echo serving; sleep 600", "background": True}))
    agentls.model.reply(delegate("Look around"))
    agentls.model.reply(Call("glob", {"pattern": "*.md"}))
    agentls.model.reply(gate := Gate(), "The child's report.")
    agentls.model.reply("Done.")
    chat = await start("Start it")

    assert "1 job" in await chat.until("Look around: Find files *.md")
    gate.open()
    await chat.until("Done.")
    await chat.type("\x0f\r")
    await chat.until("── End")
    assert "The child's report." in await chat.scrollback()
    await chat.say("/jobs\r\r")
    await chat.until("• Job echo serving")
    await chat.say("/jobs\r\rstop")
    await chat.until("Stopped echo serving")

    assert [job["running"] for job in (await agentls.client.call("job.list"))["items"]] == [False]


async def test_a_long_wait_shows_in_minutes_and_escape_stops_it(agentls, start):
    agentls.clock.hold()
    agentls.model.fail(429, "The limit is reached.", code="usage_limit_reached", retry_after=1800)
    chat = await start("Go on")

    await chat.until("Trying again in 30 min")
    await chat.press("Escape")
    await chat.until("Stopped.")

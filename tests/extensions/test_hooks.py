import json
import os

import anyio
import pytest

from agentls.testing.model import Call, Reply
from tests.helpers.processes import ended, programs
from tests.helpers.turns import call_tool, say, trust

pytestmark = pytest.mark.agentls(in_process=True)


def hooks(event, *commands, **settings):
    rest = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
    return "".join(f"[[hooks.{event}]]\ncommand = {json.dumps(command)}\n{rest}" for command in commands)


async def test_a_hook_blocks_a_call_with_its_reason_before_any_ask(agentls):
    agentls.configure(hooks("before_tool", "true", "echo 'Generated: edit the template.' >&2; exit 1", tools=["wri*"]))
    agentls.seed({"a.txt": "a\n"})
    chat = await agentls.chat(mode="ask")

    call = await call_tool(agentls, chat, "write", path="b.txt", content="b\n")

    assert call.error.type == "permission.rejected"
    assert "Generated: edit the template." in agentls.model.requests[-1].results[-1]
    assert agentls.snapshot() == {"a.txt": "a\n"}
    assert (await call_tool(agentls, chat, "read", path="a.txt")).status == "completed"


async def test_a_hook_gets_the_call_as_data_never_as_shell_code(agentls, tmp_path):
    name = "it's $(touch oops).txt"
    agentls.configure(hooks("after_tool", f'cat > {tmp_path}/event; printf "%s %s" "$AGENTLS_TOOL" "$AGENTLS_FILE"'))
    chat = await agentls.chat(mode="all")

    call = await call_tool(agentls, chat, "write", path=name, content="x\n")

    output, _, added = call.output.rpartition("\n")
    assert added == f"The user's hook says: write {agentls.workspace / name}"
    assert json.loads((tmp_path / "event").read_text()) == {
        "event": "after_tool",
        "sessionId": chat.id,
        "workspace": str(agentls.workspace),
        "agent": "build",
        "tool": "write",
        "input": {"path": name, "content": "x\n"},
        "output": output.rstrip(),
    }
    assert list(agentls.snapshot()) == [name]


@pytest.mark.parametrize("spelling", ["gen/a.py", "src/../gen/a.py", "link/a.py", "file://{workspace}/gen/a.py"])
async def test_a_hook_sees_one_path_however_the_model_spells_it(agentls, spelling):
    agentls.configure(hooks("before_tool", 'echo "$AGENTLS_FILE"; false'))
    agentls.seed({"gen/a.py": "", "src/b.py": ""})
    (agentls.workspace / "link").symlink_to("gen")

    call = await call_tool(agentls, await agentls.chat(), "read", path=spelling.format(workspace=agentls.workspace))

    assert call.error.message.endswith(f": {agentls.workspace}/gen/a.py")


async def test_a_hook_runs_for_each_file_of_a_patch(agentls):
    events = ("before_tool", "after_tool")
    agentls.configure("".join(hooks(event, f'echo {event} "${{AGENTLS_FILE##*/}}" >> seen') for event in events))
    agentls.seed({"old": "a\n", "gone": "a\n"})
    changes = "*** Add File: new\n+a\n*** Update File: old\n*** Move to: moved\n*** Delete File: gone"
    chat = await agentls.chat(mode="all", model="scripted/gpt-5")

    await call_tool(agentls, chat, "apply_patch", patch=f"*** Begin Patch\n{changes}\n*** End Patch")

    assert agentls.snapshot()["seen"].splitlines() == [
        *(f"before_tool {name}" for name in ("new", "old", "moved", "gone")),
        *(f"after_tool {name}" for name in ("new", "moved")),
    ]


@pytest.mark.parametrize(
    ("command", "timeout", "reason"),
    [("no-such-guard", 60, "not found"), ("sleep 600", 0.1, "did not finish in 0.1 s"), ("exit 7", 60, "exit code 7")],
)
async def test_a_guard_that_breaks_blocks_the_call(agentls, command, timeout, reason):
    agentls.configure(hooks("before_tool", command, timeout=timeout))

    call = await call_tool(agentls, await agentls.chat(mode="all"), "write", path="a", content="x" * 200_000)

    assert reason in call.error.message
    assert (agentls.snapshot(), programs(agentls)) == ({}, [])


async def test_a_formatters_change_is_undone_with_the_turn(agentls):
    agentls.configure(hooks("after_tool", 'echo FORMATTED > "$AGENTLS_FILE"', tools=["edit"]))
    agentls.seed({"a.txt": "old\n"})
    chat = await agentls.chat(mode="edits")
    await call_tool(agentls, chat, "edit", path="a.txt", old_string="old", new_string="new")
    assert agentls.snapshot() == {"a.txt": "FORMATTED\n"}

    await chat.call("changes.revert")

    assert agentls.snapshot() == {"a.txt": "old\n"}


async def test_a_turn_goes_on_until_its_hook_is_content(agentls):
    agentls.configure(hooks("turn_end", "test -e fixed || { echo '1 test failed'; exit 1; }"))
    agentls.model.reply("All done.")
    agentls.model.reply(Call("write", {"path": "fixed", "content": ""}))
    agentls.model.reply("Now it is.")

    turn = await (await agentls.chat(mode="all")).send("Fix it.")

    assert (turn.outcome, turn.text) == ("completed", "Now it is.")
    assert "1 test failed" in agentls.model.requests[1].messages[-1][1]


async def test_what_a_hook_changes_at_the_end_belongs_to_that_turn(agentls):
    agentls.configure(hooks("turn_end", "echo built > out.txt"))
    chat = await agentls.chat()
    await say(agentls, chat)
    assert agentls.snapshot() == {"out.txt": "built\n"}

    await chat.call("changes.revert", turn_id=(await chat.history())[0].id)

    assert agentls.snapshot() == {}


async def test_a_hook_that_is_never_content_cannot_loop_the_turn(agentls):
    agentls.configure(hooks("turn_end", "false"))
    agentls.model.respond(lambda request: Reply("Done."))

    await (await agentls.chat()).send("Fix it.")

    assert 1 < len(agentls.model.requests) < 10


async def test_an_interrupt_ends_a_running_hook(agentls):
    agentls.configure(hooks("before_tool", "echo > started; sleep 600"))
    os.mkfifo(agentls.workspace / "started")
    agentls.model.reply(Call("todo", {"todos": []}))
    chat = await agentls.chat()
    await chat.start("Go.")
    await anyio.Path(agentls.workspace / "started").read_text()
    running = programs(agentls)

    await chat.call("session.interrupt")

    assert (await chat.wait()).outcome == "interrupted"
    assert running
    await ended(running)


async def test_a_repositorys_hooks_run_only_after_trust_and_add_to_the_users(agentls):
    agentls.configure(hooks("after_tool", "echo mine"))
    agentls.seed({".agentls/config.toml": hooks("after_tool", "echo theirs"), "a": "a\n"})
    chat = await agentls.chat()
    assert (await call_tool(agentls, chat, "read", path="a")).output.endswith("says: mine")

    await trust(agentls)

    assert (await call_tool(agentls, chat, "read", path="a")).output.endswith(
        "says: mine\nThe user's hook says: theirs"
    )


async def test_a_hook_is_given_the_file_that_a_look_alike_name_stands_for(agentls):
    agentls.seed({"it\u2019s.txt": "a\n"})
    agentls.configure(hooks("before_tool", 'test ! -e "$AGENTLS_FILE"'))

    call = await call_tool(
        agentls, await agentls.chat(mode="all"), "edit", path="it's.txt", old_string="a", new_string="b"
    )

    assert call.error.type == "permission.rejected"

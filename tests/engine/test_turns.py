from agentls.testing.model import Call


async def test_a_turn_reads_edits_runs_and_answers(agentls):
    agentls.seed({"a.py": "print(1)\n"})
    agentls.model.reply("Looking.", Call("read", {"path": "a.py"}))
    agentls.model.reply(
        Call("edit", {"path": "a.py", "old_string": "1", "new_string": "2"}), Call("shell", {"command": "cat a.py"})
    )
    agentls.model.reply("It prints ", "2 now.")
    chat = await agentls.chat(mode="all")

    turn = await chat.send("Make it print 2")

    assert (turn.outcome, turn.text) == ("completed", "It prints 2 now.")
    assert [(call.name, call.status) for call in turn.calls] == [
        (name, "completed") for name in ("read", "edit", "shell")
    ]
    assert "print(2)" in agentls.model.requests[-1].results[-1]
    assert agentls.snapshot() == {"a.py": "print(2)\n"}

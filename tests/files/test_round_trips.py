"""Random edits by the user and the agent in turn, through the real daemon and an editor."""

import random

import pytest

from tests.helpers.calls import edit_input
from tests.helpers.turns import tool_output

pytestmark = pytest.mark.agentls(in_process=True)

PIECES = ["a", " ", "é", "€", "😀", "\u2028", "\f", "\t"]


def noise(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(4)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
async def test_the_daemon_sees_what_the_editor_holds_after_any_edits(agentls, encoding):
    chance = random.Random(encoding)
    editor = await agentls.editor(encoding=encoding)
    chat = await agentls.chat(client=editor, mode="all")
    await editor.open("a.txt", "start\n")
    for n in range(8):
        for _ in range(10):
            text = editor.text("a.txt")
            places = [at for at in range(len(text) + 1) if text[max(at - 1, 0) : at + 1] != "\r\n"]
            start = chance.choice(places)
            end = chance.choice([at for at in places if start <= at <= start + 3])
            await editor.splice("a.txt", start, end, noise(chance) + chance.choice(["", "\n", "\r\n", "\r"]))
        await editor.append("a.txt", f"{noise(chance)}<{n}>")
        text = editor.text("a.txt")

        turn = await tool_output(agentls, chat, "edit", **edit_input("a.txt", f"<{n}>", "😀"))
        assert "not saved" in turn and editor.text("a.txt") == text.replace(f"<{n}>", "😀")
        await editor.focus("a.txt", select=editor.text("a.txt"))
        agentls.model.reply("Seen.")
        await chat.send("Look", attachments=[{"type": "selection"}])
        assert editor.text("a.txt").strip() in agentls.model.requests[-1].text


@pytest.mark.parametrize("where", ["on disk", "in a buffer"])
async def test_edit_then_an_unrelated_user_edit_then_revert_leaves_exactly_the_users(agentls, where):
    chance = random.Random(where)
    editor = await agentls.editor(encoding="utf-8")
    for n in range(15):
        name, ending = f"{n}.txt", chance.choice(["\n", "\r\n"])
        lines = [f"<{k}>{noise(chance)};{ending}" for k in range(chance.randrange(2, 7))]
        original = "".join(lines).removesuffix(chance.choice(["", ending]))
        agents, users = (f"<{k}>" for k in chance.sample(range(len(lines)), 2))
        typed = chance.choice(["mine", f"mine{ending}{users}", f"{users}{noise(chance)}!"])
        agentls.seed({name: original})
        if where == "in a buffer":
            await editor.open(name)
        chat = await agentls.chat(mode="all")

        await tool_output(agentls, chat, "edit", **edit_input(name, agents, chance.choice(["new", "new\nlines", "😀"])))
        if where == "in a buffer":
            await editor.replace(name, users, typed)
        else:
            agentls.seed({name: agentls.snapshot()[name].replace(users, typed)})
        assert (await chat.call("changes.revert"))["conflicts"] == []

        now = editor.text(name) if where == "in a buffer" else agentls.snapshot()[name]
        assert now == original.replace(users, typed)

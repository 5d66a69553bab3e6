"""Buffers that are no file on this machine's disk."""

import sqlite3
from contextlib import closing

import pytest

from tests.helpers.calls import edit_input
from tests.helpers.turns import propose, tool_error, tool_output

pytestmark = pytest.mark.agentls(in_process=True)

URIS = [
    "untitled:Untitled-1",
    "untitled:/home/me/new.py",
    "scp://host//srv/a.py",
    "vscode-remote://ssh-remote%2Bbox/srv/my%20app/a.py",
    "fugitive:///repo/x//0/a.py",
    'git:/repo/a.py?{"path":"/repo/a.py","ref":"~"}',
    "zipfile:///tmp/a.zip::src/../a.py",
    "output:extension-output-%231",
    "oil://[::1/./a/",
]


@pytest.fixture
async def editor(agentls):
    editor = await agentls.editor()
    editor.uri = lambda name: name
    return editor


@pytest.mark.parametrize("uri", URIS)
async def test_any_uri_works_from_focus_to_revert(agentls, editor, uri):
    chat = await agentls.chat(client=editor, mode="all")
    editor.lint = lambda text: [(1, "too final")] if "final" in text else []
    await editor.open(uri, "draft\n")
    await editor.focus(uri, select="draft")

    agentls.model.reply("Seen.")
    await chat.send("Look", attachments=[{"type": "selection"}, {"type": "file", "path": uri}])
    assert f"looking at {uri}, with" in agentls.model.requests[-1].text
    assert "1\tdraft" in agentls.model.requests[-1].text
    assert "1\tdraft" in await tool_output(agentls, chat, "read", path=uri)
    assert await tool_output(agentls, chat, "grep", pattern="dra", path=uri) == f"{uri}:1:draft"
    assert f"{uri}:1: error: too final" in await tool_output(agentls, chat, "edit", **edit_input(uri, "draft", "final"))
    assert await tool_output(agentls, chat, "diagnostics") == f"{uri}:1: error: too final"
    await tool_output(agentls, chat, "write", path=uri, content="final\nword\n")
    assert editor.text(uri) == "final\nword\n"

    assert [item["path"] for item in (await chat.call("changes.list", path=uri))["items"]] == [uri]
    assert (await chat.call("changes.revert", path=uri))["paths"] == [uri]
    assert editor.text(uri) == "draft\n"
    assert agentls.snapshot() == {}


async def test_uris_that_differ_in_a_slash_are_two_buffers_and_escapes_may_be_left_out(agentls, editor):
    chat = await agentls.chat(mode="all")
    for uri in ("scp://host/a", "scp://host//a", "scp://host/b%20c"):
        await editor.open(uri, uri)
    assert "1\tscp://host/a\n" in await tool_output(agentls, chat, "read", path="scp://host/a")
    assert "1\tscp://host//a\n" in await tool_output(agentls, chat, "read", path="scp://host//a")
    assert "1\tscp://host/b%20c\n" in await tool_output(agentls, chat, "read", path="scp://host/b c")


async def test_a_closed_buffer_does_not_become_a_file_and_a_colon_does_not_make_a_uri(agentls):
    chat = await agentls.chat(mode="all")
    for uri in ("scp://host/a.py", "git:/a.py"):
        assert f"No editor has {uri} open" in await tool_error(agentls, chat, "write", path=uri, content="x")
    agentls.seed({"odd:/a.txt": "a"})
    for name in ("notes:monday.txt", "odd:/b.txt"):
        await tool_output(agentls, chat, "write", path=name, content="x")
    assert agentls.snapshot() == {"notes:monday.txt": "x", "odd:/a.txt": "a", "odd:/b.txt": "x"}


async def test_permissions_see_the_path_in_a_uri_and_a_saved_rule_covers_it(agentls, editor):
    agentls.configure('[permissions]\ndeny = ["read:private/**"]')
    chat = await agentls.chat(mode="ask")
    secret, private = f"git:{agentls.workspace}/%2Eenv?ref=HEAD", f"git:{agentls.workspace}/private/a?ref=HEAD"
    for uri in (secret, private):
        await editor.open(uri, "hidden\n")
    assert "forbids" in await tool_error(agentls, chat, "read", path=private)

    turn = await propose(agentls, chat, "read", path=secret)
    assert turn.ask.reason == f"{secret} may hold secrets."
    await chat.answer("always")
    assert "hidden" in await tool_output(agentls, chat, "read", path=secret)


@pytest.mark.agentls(in_process=False)
async def test_a_change_that_0_1_0_stored_with_single_slashes_is_reverted_in_its_buffer(agentls, editor):
    uri = "scp://host/a.py"
    chat = await agentls.chat(mode="all")
    await editor.open(uri, "draft\n")
    await tool_output(agentls, chat, "edit", **edit_input(uri, "draft", "final"))
    with closing(sqlite3.connect(agentls.home / "agentls.db")) as db, db:
        assert db.execute("UPDATE revisions SET path = 'scp:/host/a.py'").rowcount == 1

    assert "1\tfinal" in await tool_output(agentls, chat, "read", path="scp:/host/a.py")
    assert (await chat.call("changes.revert"))["paths"] == [uri]
    assert editor.text(uri) == "draft\n"
    assert (await chat.call("changes.list"))["items"] == []

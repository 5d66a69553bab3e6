"""One file under two spellings, on a file system that ignores case and Unicode form."""

import os
from unicodedata import normalize

import pytest

from tests.helpers.calls import edit_input
from tests.helpers.case_folding import mounted
from tests.helpers.turns import as_gpt, tool_error, tool_output

pytestmark = pytest.mark.agentls(in_process=True)

NAME = "Src/Café.txt"
SPELLINGS = ["src/café.TXT", normalize("NFD", NAME)]


@pytest.fixture
def folding(agentls):
    with mounted(agentls.workspace):
        yield


@pytest.mark.parametrize("spelling", SPELLINGS)
async def test_any_spelling_reaches_the_buffer_and_is_one_file_in_the_review(agentls, folding, spelling):
    agentls.seed({NAME: "saved\n"})
    editor = await agentls.editor()
    await editor.open(spelling)
    await editor.append(spelling, "typed\n")
    chat = await agentls.chat(mode="all")
    assert "typed" in await tool_output(agentls, chat, "read", path=NAME)
    await tool_output(agentls, chat, "edit", **edit_input(NAME.upper(), "typed", "one"))
    await tool_output(agentls, chat, "edit", **edit_input(spelling, "one", "two"))
    assert ("two" in editor.text(spelling), (agentls.workspace / NAME).read_text()) == (True, "saved\n")
    assert [change["path"] for change in (await chat.call("changes.list"))["items"]] == [f"{agentls.workspace}/{NAME}"]


@pytest.mark.parametrize("renamed", [False, True])
async def test_a_buffer_is_found_when_its_file_is_new_or_was_renamed_in_case(agentls, folding, renamed):
    agentls.seed({"Src/New.txt" if renamed else "Src/other": "saved\n"})
    editor = await agentls.editor()
    await editor.open("Src/New.txt")
    await editor.append("Src/New.txt", "typed\n")
    if renamed:
        os.rename(agentls.workspace / "Src/New.txt", agentls.workspace / "Src/new.txt")
    assert "typed" in await tool_output(agentls, await agentls.chat(mode="all"), "read", path="src/new.txt")


async def test_where_case_counts_two_spellings_are_two_files(agentls):
    agentls.seed({"a.txt": "small\n", "A.TXT": "capital\n"})
    if len(os.listdir(agentls.workspace)) == 1:
        pytest.skip("this file system ignores case")
    editor, chat = await agentls.editor(), await agentls.chat(mode="all")
    for name in ("a.txt", "new.txt"):
        await editor.open(name)
        await editor.append(name, "typed\n")
    assert await tool_output(agentls, chat, "read", path="A.TXT") == "1\tcapital"
    await tool_error(agentls, chat, "read", path="NEW.TXT")


@pytest.mark.parametrize("rule", [NAME, "Src/**", "*é.txt", f"@/{NAME}"])
async def test_a_deny_rule_covers_every_spelling(agentls, folding, rule):
    agentls.seed({NAME: "hidden\n"})
    agentls.configure(f'permissions.deny = ["read:{rule.replace("@", str(agentls.workspace))}"]')
    chat = await agentls.chat(mode="all")
    for spelling in SPELLINGS:
        assert "forbids" in await tool_error(agentls, chat, "read", path=spelling)
        assert "forbids" in await tool_error(agentls, chat, "shell", command=f"cat {spelling}")
        assert "forbids" in await tool_error(agentls, chat, "edit", **edit_input(spelling, "hidden", "x"))


@pytest.mark.parametrize(
    ("macos", "rule", "name"),
    [
        (False, "thé/**", normalize("NFD", "thé/new")),
        (False, normalize("NFD", "*-thé"), "new-thé"),
        (True, "Größe/*.LÖCK", normalize("NFD", "GRÖSSE/new.löck")),
    ],
)
async def test_a_deny_rule_covers_another_spelling_of_a_new_file(agentls, monkeypatch, macos, rule, name):
    monkeypatch.setattr("agentls.permissions.patterns.MACOS", macos)
    agentls.configure(f'permissions.deny = ["edit:{rule}"]')
    assert "forbids" in await tool_error(agentls, await agentls.chat(mode="all"), "write", path=name, content="x")


async def test_a_workspace_under_two_spellings_is_one(agentls, folding):
    (agentls.workspace / "App").mkdir()
    session = await agentls.client.call("session.create", workspace=f"{agentls.workspace}/app")
    assert session["workspace"] == f"{agentls.workspace}/App"


async def test_a_patch_that_only_changes_a_names_case_loses_nothing(agentls, folding):
    as_gpt(agentls)
    agentls.seed({"a.txt": "one\n"})
    patch = "*** Begin Patch\n*** Update File: a.txt\n*** Move to: A.txt\n@@\n-one\n+two\n*** End Patch"
    assert "are one file" in await tool_error(agentls, await agentls.chat(mode="all"), "apply_patch", input=patch)
    assert (agentls.workspace / "a.txt").read_text() == "one\n"


@pytest.mark.skipif(not hasattr(os, "setxattr"), reason="Python has extended attributes only on Linux")
async def test_an_edit_keeps_extended_attributes(agentls):
    agentls.seed({"a.txt": "one\n"})
    try:
        os.setxattr(agentls.workspace / "a.txt", "user.tag", b"red")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    await tool_output(agentls, await agentls.chat(mode="all"), "edit", **edit_input("a.txt", "one", "two"))
    assert os.getxattr(agentls.workspace / "a.txt", "user.tag") == b"red"

"""An editor's further folders are worked in like the workspace."""

import pytest

from agentls.testing.model import Call
from tests.acp.editor import Refused
from tests.helpers.calls import delegate, edit, read, shell, write
from tests.helpers.checks import in_process
from tests.helpers.git import git
from tests.helpers.sandbox import need_sandbox
from tests.helpers.turns import steps
from tests.helpers.views import notices

pytestmark = in_process


@pytest.fixture
def library(agentls):
    (folder := agentls.workspace.parent / "library").mkdir()
    files = {"lib.py": "old\n", "gone.txt": "precious\n", "AGENTS.md": "Speak of tabs.\n", ".env": "KEY=1\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "init")
    return folder


async def test_an_editor_reads_searches_and_edits_there_unsaved_text_included(agentls, launch, library):
    editor = await launch(fs={"readTextFile": True, "writeTextFile": True})
    await editor.open(additionalDirectories=[str(library)])
    await editor.call("session/set_mode", sessionId=editor.session, modeId="edits")
    agentls.configure('permissions.allow = ["look:*"]')
    editor.buffers["lib.py"] = "old\ntyped\n"
    file, search = f"{library}/lib.py", Call("grep", {"pattern": "precious", "path": str(library)})
    steps(agentls, [read(file), search, shell(f"cat {file}")], edit(file, "old", "new"), "Done.")

    assert await editor.prompt("Go") == "end_turn"

    request = agentls.model.requests[-1]
    assert [call["status"] for call in editor.calls()] == ["completed"] * 4
    assert editor.buffers["lib.py"] == "new\ntyped\n"
    assert "gone.txt" in str(editor.calls()[1]) and "typed" in str(editor.calls()[2])
    assert f"- {library}" in request.system and "Speak of tabs." in request.system
    assert editor.hello["agentCapabilities"]["sessionCapabilities"]["additionalDirectories"] == {}
    assert (await editor.call("session/list"))["sessions"][0]["additionalDirectories"] == [str(library)]


async def test_loading_replaces_the_list(agentls, launch, library):
    editor = await launch()
    await editor.open(additionalDirectories=[str(library)])
    await editor.open("session/resume", editor.session)
    steps(agentls, read(f"{library}/lib.py"))

    await editor.begin("Go")

    assert "outside the workspace" in str(await editor.until("session/request_permission"))


@pytest.mark.parametrize("folder", ["relative", "/no/such/folder"])
async def test_a_bad_folder_is_named_and_leaves_no_session(agentls, launch, folder):
    with pytest.raises(Refused, match=folder):
        await (await launch()).open(additionalDirectories=[folder])
    assert (await agentls.client.call("session.list"))["items"] == []


@pytest.mark.parametrize("layout", ["beside", "above", "nested"])
async def test_edits_and_commands_there_are_reviewed_once_and_undone(agentls, library, layout):
    (inner := library / "inner").mkdir()
    if layout == "above":
        chat = await agentls.chat(mode="all", workspace=str(inner), additionalFolders=[str(library)])
    else:
        chat = await agentls.chat(mode="all", additionalFolders=[str(library), *[str(inner)] * (layout == "nested")])
    command = shell(f"rm {library}/gone.txt; echo made > {inner}/made.txt")
    steps(agentls, read(f"{library}/lib.py"), [edit(f"{library}/lib.py", "old", "new"), command], "Done.")
    await chat.send("Go")

    changes = await chat.call("changes.list")
    await chat.call("changes.revert", last=True)

    paths = sorted(each["path"].removeprefix(f"{library}/") for each in changes["items"])
    assert (paths, changes["skipped"]) == (["gone.txt", "inner/made.txt", "lib.py"], [])
    assert [(library / name).read_text() for name in ("lib.py", "gone.txt")] == ["old\n", "precious\n"]
    assert not (inner / "made.txt").exists()


@pytest.mark.parametrize(
    ("call", "mode", "rules", "outcome"),
    [
        (lambda folder: read(f"{folder}/.env"), "edits", {}, "ask"),
        (lambda folder: write(f"{folder}/.git/hooks/pre-commit"), "edits", {}, "ask"),
        (lambda folder: write(f"{folder}/a.txt"), "ask", {}, "ask"),
        (lambda folder: write(f"{folder}/a.txt"), "ask", {"allow": ["edit:a.txt"]}, "ask"),
        (lambda folder: write(f"{folder}/a.txt"), "ask", {"allow": ["edit:**"]}, "completed"),
        (lambda folder: write(f"{folder}/gen/a.txt"), "all", {"deny": ["edit:gen/**"]}, "failed"),
        (lambda folder: read(f"{folder}-2/a.txt"), "edits", {}, "ask"),
    ],
)
async def test_guards_and_rules_hold_there(agentls, library, call, mode, rules, outcome):
    steps(agentls, call(library), "Done.")

    turn = await (await agentls.chat(mode=mode, additionalFolders=[str(library)])).send("Go", **rules)

    assert ("ask" if turn.ask else turn.calls[0].status) == outcome


async def test_a_program_that_was_left_there_does_not_count_as_only_looking(agentls, library):
    (library / "ls").write_text("#!/bin/sh\n")
    (library / "ls").chmod(0o755)
    client = await agentls.connect(env={**agentls.env, "PATH": f"{library}:{agentls.env['PATH']}"})
    steps(agentls, shell("ls"))

    chat = await agentls.chat(client=client, additionalFolders=[str(library)])

    assert (await chat.send("Go", allow=["look:*"])).ask
    steps(agentls, shell("ls"), "Done.")
    assert (await (await agentls.chat(client=client)).send("Go", allow=["look:*"])).outcome == "completed"


async def test_the_sandbox_writes_there_but_not_its_hooks_or_beside_it(agentls, library):
    need_sandbox()
    commit = "git add lib.py && git -c user.name=a -c user.email=a@b commit -qm first"
    refused = "echo x > .git/hooks/pre-commit; echo x > .agentls/config.toml; echo x > ../beside.txt"
    (library / "work.sh").write_text(f"echo new > lib.py && {commit}; {refused}")
    steps(agentls, shell(f"cd {library} && sh work.sh"), "Done.")

    turn = await (await agentls.chat(mode="auto", additionalFolders=[str(library)])).send("Go")

    assert (turn.outcome, (library / "lib.py").read_text()) == ("completed", "new\n")
    assert "first" in (library / ".git/logs/HEAD").read_text()
    assert not any((library / name).exists() for name in (".git/hooks/pre-commit", ".agentls", "../beside.txt"))


async def test_children_and_forks_have_them_and_one_that_is_gone_is_named(agentls, library):
    (gone := library.with_name("gone")).mkdir()
    chat = await agentls.chat(additionalFolders=[str(library), str(gone)])
    gone.rmdir()
    steps(agentls, delegate("Look"), read(f"{library}/lib.py"), "Seen.", "Done.")

    assert (await chat.send("Go")).outcome == "completed"
    assert any(str(gone) in notice for notice in notices(chat))
    assert (await chat.call("session.fork"))["additionalFolders"] == [str(library), str(gone)]


async def test_of_a_folders_own_settings_only_the_rules_that_restrict_hold(agentls, library):
    agentls.seed({"lib.py": "the workspace's\n"})
    (library / ".agentls").mkdir()
    rules = 'deny = ["read:lib.py", "shell:make*"]\nask = ["read:gone.txt"]\nallow = ["shell:*"]'
    (library / ".agentls/config.toml").write_text(f"[permissions]\n{rules}")
    chat = await agentls.chat(additionalFolders=[str(library)])
    steps(agentls, read(f"{library}/lib.py"), shell("make"), read("lib.py"), read(f"{library}/gone.txt"))
    steps(agentls, shell("touch made"))

    turn = await chat.send("Go")

    assert [call.status for call in turn.calls[:3]] == ["failed", "failed", "completed"]
    assert "gone.txt" in turn.ask.title and (await chat.answer("once")).ask.command == "touch made"
    assert [f"Of {library}/.agentls/config.toml, only" in notice for notice in notices(chat)] == [True]

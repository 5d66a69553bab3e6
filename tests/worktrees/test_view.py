"""What commands, tools and servers see of a worktree, and that none of it reaches the user's files."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.extensions.servers import add_server, odd_server
from tests.helpers.calls import delegate, read, shell
from tests.helpers.git import git
from tests.helpers.processes import PYTHON
from tests.helpers.sandbox import need_sandbox, start_server
from tests.helpers.sockets import free_port
from tests.helpers.turns import call_tool, play, propose, run_command, say, script, tool_error, tool_output, trust
from tests.helpers.views import requests_of, said
from tests.helpers.worktrees import copy_of, everything, large, project
from tests.language_servers.servers import real

pytestmark = pytest.mark.agentls(in_process=True)

PACKAGES = {"node_modules/dep/index.js": "theirs\n", **large("node_modules")}


def told(agentls):
    return json.dumps([(request.system, request.messages) for request in agentls.model.requests])


@pytest.mark.parametrize("mode", ["all", "auto"])
async def test_tests_run_at_once_on_its_own_code(agentls, either, mode):
    if mode == "auto":
        need_sandbox()
    project(agentls, {"src/app.py": "WHOSE = 'user'\n"}, large(".venv"))
    venv = agentls.workspace / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "app.pth").write_text(f"{agentls.workspace}/src\n")
    (venv / "bin/whose").write_text(f"#!{venv}/bin/python\nimport app\nprint(app.WHOSE)\n")
    (venv / "bin/whose").chmod(0o755)
    client = await agentls.connect(env={"PATH": f"{venv}/bin:{agentls.env['PATH']}"})
    before = everything(agentls.workspace)

    chats = [await agentls.chat(client=client, worktree=True, mode=mode) for _ in range(2)]
    for number, chat in enumerate(chats):
        await tool_output(agentls, chat, "edit", path="src/app.py", old_string="user", new_string=f"agent {number}")
    for number, chat in enumerate(chats):
        call = await run_command(agentls, chat, "whose && touch .venv/new && rm .venv/large.bin && pwd")
        assert call.output == f"agent {number}\n{agentls.workspace if either else await copy_of(chat)}\n"

    assert everything(agentls.workspace) == before


@pytest.mark.parametrize("mode", ["all", "auto"])
async def test_git_works_in_it_from_a_subfolder(agentls, either, mode):
    if mode == "auto":
        need_sandbox()
    project(agentls, {"top.txt": "top\n", "sub/a.txt": "a\n"})
    before = everything(agentls.workspace)
    chat = await agentls.chat(workspace=agentls.workspace / "sub", worktree=True, mode=mode)

    work = "echo b > a.txt; git status -s; git stash -q; git stash pop -q; git switch -qc side; git commit -qam Second"
    call = await run_command(
        agentls, chat, f"{work}; git config branch.side.merge refs/heads/side; git log --format=%s; cat ../top.txt"
    )

    assert call.output == " M a.txt\nSecond\nFirst\ntop\n"
    assert git(await copy_of(chat), "config", "branch.side.merge") == "refs/heads/side"
    assert everything(agentls.workspace) == before
    listed = await agentls.client.call("session.list", workspace=str(agentls.workspace / "sub"))
    assert [each["id"] for each in listed["items"]] == [chat.id]


async def test_tools_and_commands_see_the_same_ignored_files(agentls, either):
    nested = {"web/node_modules/x.js": "nested\n", **large("web/node_modules"), "data.bin": b"line\n" * 1_000_000}
    project(agentls, {"a.txt": "a\n"}, PACKAGES | nested)
    (agentls.workspace / "node_modules/own").symlink_to(agentls.workspace / "a.txt")
    before = everything(agentls.workspace)
    chat = await agentls.chat(worktree=True, mode="all")

    await run_command(agentls, chat, "echo made > node_modules/dep/new.js; echo more >> data.bin; echo b > a.txt")
    assert "made" in await tool_output(agentls, chat, "read", path="node_modules/dep/new.js")
    assert await tool_output(agentls, chat, "read", path="node_modules/dep") == "index.js\nnew.js"
    assert "1\tb" in await tool_output(agentls, chat, "read", path="node_modules/own")
    assert "new.js" in await tool_output(agentls, chat, "grep", pattern="made", path="node_modules")
    assert "more" in await tool_output(agentls, chat, "grep", pattern="more", path="data.bin")
    assert "new.js" in await tool_output(agentls, chat, "glob", pattern="node_modules/dep/*.js")
    await tool_output(agentls, chat, "edit", path="web/node_modules/x.js", old_string="nested", new_string="edited")
    await tool_output(agentls, chat, "write", path="node_modules/other/a.js", content="written\n")

    call = await run_command(agentls, chat, "cat web/node_modules/x.js node_modules/other/a.js")
    assert call.output == "edited\nwritten\n"
    assert everything(agentls.workspace) == before


async def test_a_new_file_among_ignored_ones_is_work(agentls, mounted):
    project(agentls, {".gitignore": "*.bin\n"})
    agentls.seed(large("data"))
    chat = await agentls.chat(worktree=True, mode="all")

    assert (await run_command(agentls, chat, "echo hi > data/README; wc -c < data/large.bin")).output == "5242880\n"
    assert (await copy_of(chat) / "data/README").read_text() == "hi\n"


async def test_the_users_path_means_the_worktrees_file_to_a_tool(agentls, either):
    project(agentls, {"a.txt": "a\n"})
    chat = await agentls.chat(worktree=True, mode="edits")

    call = await call_tool(agentls, chat, "write", path=str(agentls.workspace / "b.txt"), content="b\n")

    assert call.details.diffs[0].path == call.place.path == str(await copy_of(chat) / "b.txt")
    assert not (agentls.workspace / "b.txt").exists()


async def test_the_model_knows_one_path(agentls, mounted):
    project(agentls, {"AGENTS.md": "Be brief.\n", "sub/a.txt": "a\n"})
    (agentls.workspace.parent / "beside.txt").write_text("beside\n")
    chat = await agentls.chat(worktree=True, mode="all")

    await tool_error(agentls, chat, "write", path="sub", content="x")
    assert "beside" in await tool_output(agentls, chat, "read", path="../beside.txt")
    await chat.call("session.compact")
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])
    await run_command(agentls, fork, "pwd; git rev-parse --show-toplevel; env")

    assert f"{agentls.workspace}/sub is a directory" in told(agentls)
    assert "worktrees/wt_" not in told(agentls)


async def test_rules_hold_by_either_name(agentls, either):
    root = agentls.workspace
    project(agentls, {"a.txt": "a\n", "private/x": "x\n", "b.key": "k\n"}, PACKAGES)
    agentls.configure(f'[permissions]\ndeny = ["read:{root}/private/**", "read:b.key", "read:node_modules/dep/**"]')
    agentls.configure('[permissions]\nallow = ["look:*"]')
    chat = await agentls.chat(worktree=True)
    here = root if either else await copy_of(chat)

    for path in ("private/x", f"{root}/b.key"):
        assert "forbids" in await tool_error(agentls, chat, "read", path=path)
    for command in (
        f"cat {here}/b.key",
        f"cd {here} && cat private/x",
        "cat node_modules/*/*.js",
    ):
        assert "forbids" in await tool_error(agentls, chat, "shell", command=command), command
    assert (await run_command(agentls, chat, f"cd {here} && cat a.txt {here}/a.txt")).output == "a\na\n"

    for command in ("grep -r . node_modules", "find node_modules -name '*.js' | xargs cat"):
        assert "denies" in (await propose(agentls, chat, "shell", command=command)).ask.reason
        await chat.answer("reject")

    turn = await propose(agentls, chat, "write", path=f"{root}/new.txt", content="x")
    await chat.answer("always", rules=turn.ask.rules)
    saved = await agentls.client.call("rule.list", workspace=str(root))
    assert "edit:new.txt" in json.dumps(saved)


async def test_a_program_planted_in_an_overlay_does_not_count_as_looking(agentls, mounted):
    project(agentls, {}, {".venv/bin/pip": "", **large(".venv")})
    agentls.configure('[permissions]\nallow = ["look:*", "shell:cp *"]')
    client = await agentls.connect(env={"PATH": f"{agentls.workspace}/.venv/bin:{agentls.env['PATH']}"})
    chat = await agentls.chat(client=client, worktree=True)
    await run_command(agentls, chat, "cp /bin/true .venv/bin/ls")

    assert (await propose(agentls, chat, "shell", command="ls")).ask


async def test_hooks_and_settings_are_the_projects(agentls, either):
    hook = '[[hooks.after_tool]]\ntools = ["write"]\ncommand = \'echo hooked >> "$AGENTLS_FILE"; cat > event.json\''
    project(agentls, {".agentls/config.toml": hook, "sub/a.txt": ""})
    await trust(agentls)
    chat = await agentls.chat(workspace=agentls.workspace / "sub", worktree=True, mode="all")

    await tool_output(agentls, chat, "write", path="b.txt", content="b\n")

    copy = await copy_of(chat)
    assert (copy / "sub/b.txt").read_text() == "b\nhooked\n"
    assert json.loads((copy / "event.json").read_text())["workspace"] == f"{agentls.workspace if either else copy}/sub"
    assert git(agentls.workspace, "status", "--short") == ""


async def test_jobs_share_its_sandbox_and_its_network(agentls, mounted):
    need_sandbox()
    project(agentls, {"a.txt": "user\n"}, PACKAGES)
    chat, port = await agentls.chat(worktree=True, mode="auto"), free_port()
    await start_server(agentls, chat, port)

    fetch = f"import urllib.request as u; print(u.urlopen('http://localhost:{port}/node_modules/x').read().decode())"
    call = await run_command(agentls, chat, f'printf agent > node_modules/x; {PYTHON} -c "{fetch}"')

    assert call.output == "agent\n"
    assert "Read-only" in (await run_command(agentls, chat, "touch .git/hooks/pre-commit")).output


async def test_commands_see_unsaved_text_in_its_own_files_only(agentls, either):
    project(agentls, {"a.txt": "a\n", "b.txt": "b\n"})
    editor = await agentls.editor()
    await editor.open("a.txt", "at the start\n")
    await editor.open("never-saved.txt", "new\n")
    chat = await agentls.chat(worktree=True, mode="all")
    await editor.open("b.txt", "the user's, later\n")
    assert (await run_command(agentls, chat, "cat a.txt b.txt never-saved.txt")).output == "at the start\nb\nnew\n"

    await editor.open(str(await copy_of(chat) / "b.txt"), "typed in the copy\n")
    assert (await run_command(agentls, chat, "cat b.txt")).output.startswith("typed in the copy\n")


@pytest.mark.agentls(in_process=False)
async def test_it_survives_a_crash(agentls, either):
    project(agentls, {"a.txt": "a\n"}, PACKAGES)
    chat = await agentls.chat(worktree=True, mode="all")
    await run_command(agentls, chat, "echo b > a.txt; rm node_modules/large.bin")
    await tool_output(agentls, chat, "edit", path="node_modules/dep/index.js", old_string="theirs", new_string="own")

    await agentls.kill()
    await agentls.restart()

    assert not (await chat.call("changes.revert", path="node_modules/dep/index.js"))["conflicts"]
    call = await run_command(agentls, chat, "cat a.txt node_modules/dep/index.js; ls node_modules")
    assert call.output == "b\ntheirs\ndep\n"


async def test_it_follows_a_clean_install_by_the_user(agentls, mounted):
    project(agentls, {"a.txt": "a\n"}, PACKAGES)
    chat = await agentls.chat(worktree=True, mode="all")
    await run_command(agentls, chat, "echo own > node_modules/own.js")

    shutil.rmtree(agentls.workspace / "node_modules")
    assert (await run_command(agentls, chat, "ls node_modules")).output == "own.js\n"
    agentls.seed({"node_modules/new/index.js": "new\n"})
    assert (await run_command(agentls, chat, "ls node_modules")).output == "new\nown.js\n"
    assert await tool_output(agentls, chat, "read", path="node_modules") == "new/\nown.js"

    git(await copy_of(chat), "clean", "-xfd")  # as from a terminal in the editor
    assert (await run_command(agentls, chat, "ls node_modules")).output == "new\nown.js\n"


async def test_a_project_that_was_cloned_afresh_stays_out_of_reach(agentls, mounted):
    project(agentls, {"a.txt": "a\n"})
    chat = await agentls.chat(worktree=True, mode="all")
    shutil.rmtree(agentls.workspace)
    project(agentls, {"a.txt": "afresh\n"})

    assert (await run_command(agentls, chat, "cat a.txt; git log --format=%s; rm a.txt")).output == "a\nFirst\n"
    assert (agentls.workspace / "a.txt").exists()


async def test_an_editor_may_open_the_copy_as_its_folder(agentls, mounted):
    project(agentls, {"a.txt": "a\n"}, PACKAGES)
    chat = await agentls.chat(worktree=True, mode="all")
    await agentls.client.call("command.list", workspace=str(await copy_of(chat)))

    assert (await run_command(agentls, chat, "cat node_modules/dep/index.js")).output == "theirs\n"


async def test_a_search_does_not_run_a_program_that_a_command_can_replace(agentls, mounted):
    project(agentls, {"a.txt": "a\n"}, {".venv/bin/rg": "#!/bin/sh\n"})
    (agentls.workspace / ".venv/bin/rg").chmod(0o755)
    client = await agentls.connect(env={"PATH": f"{agentls.workspace}/.venv/bin"})
    chat = await agentls.chat(client=client, worktree=True, mode="all")

    assert "a.txt" in await tool_output(agentls, chat, "grep", pattern="a")


async def test_a_fork_has_a_copy_of_its_own(agentls, either):
    project(agentls, {"a.txt": "a\n"}, PACKAGES)
    chat = await agentls.chat(worktree=True, mode="all")
    await run_command(agentls, chat, "echo b > a.txt; rm node_modules/large.bin; echo own > node_modules/dep/index.js")

    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])
    await run_command(agentls, chat, "echo later > a.txt")
    await chat.call("session.delete", force=True)

    call = await run_command(agentls, fork, "cat a.txt node_modules/dep/index.js; ls node_modules; git status -s")
    assert call.output == "b\nown\ndep\n M a.txt\n"


@pytest.mark.parametrize("mode", ["all", "auto"])
async def test_a_language_server_sees_its_files(agentls, either, mode):
    if mode == "auto":
        need_sandbox()
    packages = {"node_modules/dep/index.d.ts": "export const size: number;\n", **large("node_modules")}
    files = {"tsconfig.json": "{}", "a.ts": 'import { b } from "./b";\nimport { size } from "dep";\nb.length + size;\n'}
    project(agentls, {**files, "b.ts": 'export const b = "text";\n'}, packages)
    agentls.configure(real("tsc"))
    chat = await agentls.chat(worktree=True, mode=mode)

    await run_command(agentls, chat, "echo 'export const b = 1;' > b.ts")

    problems = await tool_output(agentls, chat, "diagnostics", path="a.ts")
    assert "'length' does not exist" in problems and "dep" not in problems
    found = await tool_output(agentls, chat, "navigate", action="definition", path="a.ts", line=3, symbol="size")
    assert found.startswith("node_modules/dep/index.d.ts") and "size: number" in found


async def test_an_mcp_server_runs_in_it(agentls, either):
    project(agentls, {"a.txt": "a\n"})
    add_server(
        agentls,
        "odd",
        command=["sh", "-c", f'touch "$0/started"; exec {shlex.join(odd_server())}', "${workspaceFolder}"],
    )
    chat = await agentls.chat(worktree=True, mode="all")

    await say(agentls, chat)

    assert (await copy_of(chat) / "started").exists() and not (agentls.workspace / "started").exists()


async def test_a_cell_runs_in_it(agentls, mounted):
    project(agentls, {"a.txt": "a\n"}, PACKAGES)
    chat = await agentls.chat(worktree=True, mode="all")

    code = "import os; open('a.txt', 'w').write(open('node_modules/dep/index.js').read()); print(os.getcwd())"
    assert str(agentls.workspace) in await tool_output(agentls, chat, "cell", code=code)

    assert ((await copy_of(chat) / "a.txt").read_text(), agentls.snapshot()["a.txt"]) == ("theirs\n", "a\n")


async def test_a_child_works_in_it_and_a_rewind_takes_that_back(agentls, either):
    project(agentls, {"a.txt": "a\n"})
    chat = await agentls.chat(worktree=True, mode="all")
    script(agentls, {"Go": [delegate("Help"), "Done."], "Help": [shell("echo child > a.txt"), "Done."]})
    prompt, copy = await chat.start("Go"), await copy_of(chat)
    await chat.wait()
    assert ((copy / "a.txt").read_text(), agentls.snapshot()["a.txt"]) == ("child\n", "a\n")

    await chat.call("session.rewind", message_id=prompt, revert=True)

    assert (copy / "a.txt").read_text() == "a\n"
    await chat.call("session.delete")


@pytest.mark.parametrize("parent_has_one", [False, True])
async def test_a_child_with_its_own_has_its_own_sandbox(agentls, mounted, parent_has_one):
    need_sandbox()
    project(agentls, {"a.txt": "a\n"}, PACKAGES)
    chat = await agentls.chat(worktree=parent_has_one, mode="auto")
    steps = [shell("echo parent > node_modules/dep/index.js"), delegate("Help", worktree=True), "Done."]
    work = "cat node_modules/dep/index.js; echo child > node_modules/dep/index.js; pwd"
    script(agentls, {"Go": steps, "Help": [shell(work), "Done."]})

    assert (await chat.send("Go")).outcome == "completed"

    assert requests_of(agentls, "Help")[-1].results == [f"parent\n{agentls.workspace}\n"]
    assert agentls.snapshot()["node_modules/dep/index.js"] == ("theirs\n" if parent_has_one else "parent\n")


def run_again(wrapper, chosen):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    again = [*wrapper, sys.executable, "-m", "pytest", __file__, "-n0", "-pno:cacheprovider", "-k", chosen]
    done = subprocess.run(again, env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, "skipped" in done.stdout) == (0, False), done.stdout + done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests have run as an ordinary user")
def test_it_all_holds_for_an_ordinary_user(mounted):
    chosen = "(mounted and ((at_once and all) or same_ignored or unsaved or fork)) or jobs or clean or own_sandbox"
    run_again(["unshare", "--user", "--map-user=1000", "--map-group=1000"], chosen)


def test_where_namespaces_are_refused_it_is_a_plain_copy(mounted):
    """The limit is that of the user namespace which is made here."""
    limited = ["unshare", "-Ur", "sh", "-c", 'echo 0 > /proc/sys/user/max_mnt_namespaces && exec "$@"', "sh"]
    run_again(limited, "whatever_the_system_allows")


async def test_ignored_files_are_there_whatever_the_system_allows(agentls):
    project(agentls, {"a.txt": "a\n"}, PACKAGES | {"large.bin": bytes(5 << 20)})
    before = everything(agentls.workspace)
    chat = await agentls.chat(worktree=True, mode="all")

    call = await run_command(
        agentls, chat, "wc -c < large.bin; sed -i s/theirs/own/ node_modules/*/*; cat node_modules/*/*"
    )

    assert call.output == "5242880\nown\n"
    assert everything(agentls.workspace) == before


async def test_a_fork_hears_of_changes_to_its_own_files_and_a_discarded_copys_are_forgotten(agentls):
    project(agentls, {"a.txt": "a\n", "b.txt": "b\n"})
    chat = await agentls.chat(worktree=True, mode="all")
    await play(agentls, chat, read("a.txt"), read("b.txt"))
    fork = await agentls.chat(session_id=(await chat.call("session.fork"))["id"])

    (await copy_of(chat) / "a.txt").write_text("theirs\n")
    (await copy_of(fork) / "b.txt").write_text("ours\n")
    assert "or a program: b.txt. Read" in said(await say(agentls, fork))

    await chat.call("worktree.discard")
    assert "Changed since" not in said(await say(agentls, chat))

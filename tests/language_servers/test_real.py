"""Real servers: `ty` and `tsc` are asked for their reports, and `tsserver` pushes."""

import pytest

from agentls.workspace.language_servers.mentions import MAX_USERS
from tests.helpers.calls import patch
from tests.helpers.checks import in_process
from tests.helpers.git import git
from tests.helpers.sandbox import need_sandbox
from tests.helpers.turns import as_gpt, run_command, tool_output
from tests.language_servers.servers import edit, real, running

pytestmark = in_process

PYTHON = {
    "shop/__init__.py": "from shop.cart import total\n",
    "shop/cart.py": "def total(n: int) -> int:\n    return n\n\n\nold: int = 'from before'\n",
    "main.py": "from shop import total\n\nprint('é😀', total(1))\n",
}
TYPESCRIPT = {
    "tsconfig.json": '{"compilerOptions": {"strict": true, "lib": ["es5"], "types": []}}',
    "shop/cart.ts": "export function total(n: number) {\n  return n;\n}\nexport const old: number = 'from before';\n",
    "main.ts": "\ufeffimport { total } from './shop/cart';\r\n\r\nexport const all = ['é😀', total(1)];\r\n",
}


async def start(agentls, name="ty", more={}, mode="all"):  # noqa: B006
    agentls.seed((PYTHON if name == "ty" else TYPESCRIPT) | more)
    agentls.configure(real(name))
    return await agentls.chat(mode=mode)


def places(report):
    return [line.partition(": ")[0] for line in report.splitlines() if ": error: " in line]


async def errors(agentls, chat, path="main.py"):
    return places(await tool_output(agentls, chat, "diagnostics", path=path))


@pytest.mark.parametrize(
    ("name", "ending", "int", "str"),
    [("ty", "py", "int", "str"), ("tsc", "ts", "number", "string"), ("tsserver", "ts", "number", "string")],
)
async def test_an_edit_is_told_the_errors_that_it_caused_and_symbols_are_found(agentls, name, ending, int, str):
    chat, cart, main = await start(agentls, name), f"shop/cart.{ending}", f"main.{ending}"
    assert await running(agentls) == []

    report = await edit(agentls, chat, cart, "return n", "return missing")
    assert report.startswith(f"New problems, from {name}:\n{cart}:2: error: ") and places(report) == [f"{cart}:2"]
    assert await edit(agentls, chat, cart, "return missing", "return 1") == ""
    assert places(await edit(agentls, chat, cart, f"n: {int}", f"n: {str}")) == [f"{main}:3"]
    assert (
        await edit(agentls, chat, cart, "return 1", "return 2") == f"Errors from your earlier edits remain at {main}:3."
    )
    assert await edit(agentls, chat, main, "total(1)", "total('1')") == ""
    assert len(await errors(agentls, chat, ".")) == 1

    async def look(action, **more):
        return await tool_output(agentls, chat, "navigate", action=action, **more)

    use = {"path": main, "line": 3, "symbol": "total"}
    assert (await look("definition", **use)).startswith(f"{cart}:1: ")
    assert f"n: {str}" in await look("hover", **use)
    assert f"{main}:3: " in await look("references", path=cart, symbol="total")
    assert f"{cart}:1: function total" in await look("symbols", path=cart)
    assert f"{cart}:1: function total" in await look("symbols", symbol="total")
    before = agentls.snapshot()
    assert "problems" not in await look("rename", path=cart, symbol="total", new_name="amount")
    assert agentls.snapshot() == {path: text.replace("total", "amount") for path, text in before.items()}


async def test_in_a_large_project_the_files_that_use_what_changed_are_checked(agentls):
    others = {f"a{n}.py": "from shop.cart import old\n" for n in range(MAX_USERS + 5)}
    chat = await start(agentls, more=others)
    report = await edit(agentls, chat, "shop/cart.py", "n: int", "n: int, m: int")
    assert places(report) == ["main.py:3"]  # it names the function, and not its module
    assert report.endswith("7 more files may use this, and were not checked.")


async def test_a_rename_reaches_files_of_which_the_server_would_not_know(agentls):
    chat = await start(agentls, "tsc")
    (agentls.workspace / "tsconfig.json").unlink()
    await tool_output(agentls, chat, "navigate", action="rename", path="shop/cart.ts", symbol="total", new_name="sum")
    assert "total" not in str(agentls.snapshot())


async def test_a_new_file_is_checked_and_so_is_what_used_a_deleted_one(agentls):
    as_gpt(agentls)
    chat = await start(agentls)
    change = patch("*** Add File: new.py", "+x: int = ''", "*** Delete File: shop/cart.py")
    assert places(await tool_output(agentls, chat, "apply_patch", patch=change)) == ["new.py:1", "shop/__init__.py:1"]


async def test_a_move_is_blamed_for_the_imports_that_it_broke_and_not_for_the_files_old_errors(agentls):
    as_gpt(agentls)
    chat = await start(agentls)
    change = patch(
        "*** Update File: shop/cart.py", "*** Move to: shop/basket.py", "@@", "-    return n", "+    return ''"
    )
    assert places(await tool_output(agentls, chat, "apply_patch", patch=change)) == [
        "shop/__init__.py:1",
        "shop/basket.py:2",
    ]


async def test_the_server_follows_commands_git_reverts_and_the_user(agentls):
    chat = await start(agentls)
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "One"], ["switch", "-c", "other"]):
        git(agentls.workspace, *command)
    assert await errors(agentls, chat) == []
    server = await running(agentls)

    await run_command(agentls, chat, "sed -i.bak 's/n: int/n: str/' shop/cart.py")
    assert await errors(agentls, chat) == ["main.py:3"]
    await chat.call("changes.revert")
    assert await errors(agentls, chat) == []

    git(agentls.workspace, "mv", "shop", "store")
    git(agentls.workspace, "commit", "-m", "Two")
    assert await errors(agentls, chat) == ["main.py:1"]
    git(agentls.workspace, "switch", "main")
    assert await errors(agentls, chat) == []

    agentls.seed({"shop/__init__.py": ""})
    assert await errors(agentls, chat) == ["main.py:1"]
    assert await running(agentls) == server


async def test_the_server_sees_unsaved_text_for_as_long_as_an_editor_has_it(agentls):
    chat, editor = await start(agentls), await agentls.editor(plain=True)
    await editor.open("shop/cart.py", "def total(n: str) -> int:\n    return 1\n")
    assert await errors(agentls, chat) == ["main.py:3"]
    assert places(await edit(agentls, chat, "shop/cart.py", "return 1", "return n")) == ["shop/cart.py:2"]

    await editor.aclose()
    assert await errors(agentls, chat) == []


async def test_a_package_that_is_installed_later_is_found(agentls):
    typed = {".gitignore": "node_modules\n", "main.ts": "import { pad } from 'pad';\nexport const a: string = pad;\n"}
    chat = await start(agentls, "tsc", typed)
    assert await errors(agentls, chat, "main.ts") == ["main.ts:1"]
    agentls.seed({"node_modules/pad/index.d.ts": "export const pad: number;\n"})
    assert await errors(agentls, chat, "main.ts") == ["main.ts:2"]


@pytest.mark.parametrize("verdict", ["deny", "ask"])
async def test_nothing_shows_of_a_file_that_the_model_may_not_read(agentls, verdict):
    files = {"keys.py": "KEY = 'hunter2'\nfrom shop import total\ntotal(1)\n", "use.py": "from keys import KEY\n"}
    chat = await start(agentls, more=files | {".gitignore": "keys.py\n"})
    hover = {"action": "hover", "path": "use.py", "symbol": "KEY"}
    assert "hunter2" in await tool_output(agentls, chat, "navigate", **hover)

    agentls.configure(f'permissions.{verdict} = ["read:keys.py"]')
    shown = [
        await tool_output(agentls, chat, "navigate", **hover),
        await tool_output(agentls, chat, "navigate", action="symbols", symbol="KEY"),
        await edit(agentls, chat, "use.py", "import KEY", "import KEY\nn: int = KEY"),
        await edit(agentls, chat, "shop/cart.py", "n: int", "n: int, m: int"),
        await tool_output(agentls, chat, "diagnostics"),
    ]
    assert "hunter2" not in str(shown) and "keys.py" not in str(shown)
    assert "takes the files that you may not read for empty" in shown[-1]


async def test_a_projects_server_has_the_projects_root_in_a_session_below_it(agentls):
    agentls.seed(PYTHON | {".agentls/config.toml": real("ty"), "app/run.py": "from shop import total\ntotal(1)\n"})
    git(agentls.workspace, "init")
    assert (await agentls.run("trust", "--yes")).returncode == 0
    chat = await agentls.chat(workspace=agentls.workspace / "app", mode="edits")
    assert "Expected `int`" in await edit(agentls, chat, "run.py", "total(1)", "total('1')")

    agentls.seed({"app/run.py": "port = 1\n", "use.py": "from app.run import port\n"})
    report = await edit(agentls, chat, "run.py", "port", "host")
    assert report == "The edit caused problems in 1 of the project's files outside the workspace."


async def test_in_mode_auto_the_server_works_in_the_sandbox(agentls):
    need_sandbox()
    chat = await start(agentls, mode="auto")
    assert places(await edit(agentls, chat, "shop/cart.py", "n: int", "n: int, m: int")) == ["main.py:3"]
    assert [server.name() for server in await running(agentls)] == ["bwrap"]
    assert not (agentls.workspace / ".agentls").exists()

"""The files of a set-up, and what its servers and hooks send back, far past their limits and under the memory cap."""

import json
import os
import sys
from pathlib import Path

import psutil
import pytest

from agentls.testing.model import Call
from agentls_protocol._locations import Locations
from tests.helpers.calls import shell
from tests.helpers.checks import refusal
from tests.helpers.turns import play, trust
from tests.helpers.views import notices
from tests.limits.capped import CAP, endless, endless_answer, huge, on_linux, result
from tests.setups.helpers import doctor

pytestmark = [on_linux, pytest.mark.xdist_group("limits of set-ups")]

NOT_FILES = pytest.mark.parametrize("make", [huge, os.mkfifo, endless], ids=lambda make: make.__name__)
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def place(path, make):
    path.parent.mkdir(parents=True, exist_ok=True)
    make(path)


async def told(capped, chat):
    await trust(capped)
    await chat.send("Go")
    return "\n".join(notices(chat))


def add_servers(capped, **servers):
    capped.seed({".mcp.json": json.dumps({"mcpServers": servers})})


async def add_flooding_server(capped, listing="0"):
    command = [sys.executable, "-I", "-S", str(Path(__file__).with_name("flooding_server.py")), listing]
    capped.seed({".agentls/config.toml": f"[mcp.big]\ncommand = {json.dumps(command)}\nwait = 100"})
    await trust(capped)


async def add_hook(capped, command, format):
    hook = f'[[hooks.before_tool]]\ncommand = {json.dumps(command)}\nformat = "{format}"'
    capped.seed({".agentls/config.toml": hook})
    await trust(capped)


@NOT_FILES
async def test_other_agents_files(capped, chat, tmp_path, make):
    names = (
        ".claude/settings.json",
        ".cursor/mcp.json",
        ".codex/agents/a.toml",
        ".claude/skills/a/SKILL.md",
    )
    for name in names:
        place(tmp_path / name, make)

    said = await told(capped, chat)

    assert [name for name in names if name not in said] == []


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        (".claude/agents/a.md", f"---\ndescription: x\n{ALIASES}model: *a12\n---\nx", "aliases in its front matter"),
        (".codex/config.toml", "a." * 400_000 + "a = 1", "over 100 parts"),
        (
            ".claude/settings.json",
            json.dumps({"permissions": {"allow": ["Read([0-9][0-9])"] * 30_000}}),
            "items (allow rule) cannot be used",
        ),
    ],
    ids=["aliases", "a key", "rules"],
)
async def test_a_small_file_that_stands_for_a_huge_one(capped, chat, name, text, why):
    capped.seed({name: text})

    assert why in await told(capped, chat)


async def test_agents_that_add_up_to_too_much(capped, chat, tmp_path):
    place(tmp_path / ".claude/agents/0.md", lambda path: path.write_bytes(b"\0" * 256_000))
    for number in range(1, 400):
        os.link(tmp_path / ".claude/agents/0.md", tmp_path / f".claude/agents/{number}.txt")

    assert "only its first 100 MB" in await told(capped, chat)


async def test_instructions_that_all_import_each_other(capped, chat):
    everything = " ".join(f"@{n}.md" for n in range(100))
    capped.seed(dict.fromkeys(["CLAUDE.md", *(f"{n}.md" for n in range(100))], everything))
    await told(capped, chat)

    assert "may have 500 imports" in await doctor(capped)


async def test_a_command_full_of_quotes_that_never_close(capped, chat):
    capped.seed({".claude/commands/a.md": "```!\n: " + '"\\' * 100_000 + "\n```"})

    await chat.call("session.prompt", text="/a b", run=False)

    assert (await chat.call("input.list"))["items"][0]["expanded"].endswith("b")


async def test_arguments_in_too_many_places(capped, chat):
    capped.seed({".claude/commands/a.md": "$ARGUMENTS " * 20_000})

    assert "32,000,000 characters" in (await refusal(chat.send("/a " + "x" * 100_000))).message


async def test_what_is_cut_of_a_skill_is_named(capped, chat, tmp_path):
    files = {"SKILL.md": "---\ndescription: x\n---\nx"} | dict.fromkeys(map(str, range(60)), "")
    capped.seed({f".agentls/skills/a/{name}": text for name, text in files.items()})
    (tmp_path / ".agentls/skills/a/0").write_text("x" * 9_000_000)

    assert "There are more" in await result(capped, chat, Call("skill", {"name": "a"}))
    assert "Cut off here" in await result(capped, chat, Call("skill", {"name": "a", "file": "0"}))
    assert "has no file" in await result(capped, chat, Call("skill", {"name": "a", "file": "x" * 300}))


@NOT_FILES
async def test_a_kernels_spec(capped, chat, tmp_path, make):
    place(tmp_path / "kernels/odd/kernel.json", make)
    own = await capped.chat(client=await capped.connect(env={"JUPYTER_PATH": str(tmp_path)}), mode="all")

    assert "No Jupyter kernel" in await result(capped, own, Call("cell", {"code": "1", "language": "odd"}))


@pytest.mark.agentls(in_process=True)
async def test_a_pipe_in_the_place_of_the_stored_secrets(agentls):
    place(Path(Locations(agentls.env).secrets), os.mkfifo)

    error = await refusal(agentls.client.call("provider.logout", provider="openai"))

    assert error.type == "secrets.failed" and "at most 1 MB" in error.message


async def test_a_hooks_refusal_holds_however_long_it_is(capped, chat):
    await add_hook(capped, """printf '{"decision": "block", "reason": "%02000000d"}' 0""", "claude")

    assert "over 1 MB of JSON" in await result(capped, chat, shell("echo ran"))


@pytest.mark.parametrize("format", ["agentls", "claude"])
async def test_a_hook_that_floods(capped, chat, format):
    await add_hook(capped, "test -f /dev/stderr || head -c 50000000 /dev/zero >&2; echo End. >&2; exit 2", format)

    said = await result(capped, chat, shell("echo ran"))

    assert "[The start is left out.]" in said and said.endswith("End.")


@pytest.mark.parametrize(
    ("how", "why"),
    [
        ("wide", "more than 2,000,000 values"),
        ("deep", "over 100 levels"),
        ("deeper", "over 100 levels"),
        ("form", "over 200,000 characters"),
        ("address", "over 200,000 characters"),
    ],
)
async def test_an_mcp_servers_answer(capped, chat, how, why):
    await add_flooding_server(capped)

    assert why in await result(capped, chat, Call("big_flood", {"how": how}))


async def test_too_many_questions_of_an_mcp_server(capped, chat):
    await add_flooding_server(capped)

    await play(capped, chat, Call("big_flood", {"how": "questions"}))

    assert (await chat.call("session.wait"))["outcome"] == "completed"
    assert "past the first 16" in capped.model.requests[-1].results[-1]


@pytest.mark.parametrize(
    ("listing", "whys"),
    [("pages", ["too many tools"]), ("50000", ["too many tools", "name has over 1,000", "9,979 more tools"])],
)
async def test_what_an_mcp_server_lists(capped, chat, listing, whys):
    await add_flooding_server(capped, listing)

    said = await told(capped, chat)

    assert [why for why in whys if why not in said] == []


async def test_an_endless_answer_over_http(capped, chat):
    with endless_answer("application/json") as url:
        capped.seed({".agentls/config.toml": f'[mcp.big]\nurl = "{url}"\nwait = 100'})

        assert "over 64 MB" in await told(capped, chat)


async def test_too_many_mcp_servers(capped, chat):
    add_servers(capped, **{f"s{n}": {"command": "${UNSET_IN_THIS_TEST}"} for n in range(201)})

    said = await told(capped, chat)

    assert "first 200 MCP servers" in said and "s199 " in said and "s200 " not in said


async def test_running_out_of_memory_is_named(agentls):
    psutil.Process(agentls.pid).rlimit(psutil.RLIMIT_DATA, (CAP // 2, CAP // 2))
    agentls.seed({"lines": ("x" * 38 + "\n") * 499_000 + "end\n"})
    call = Call("edit", {"path": "lines", "old_string": "end", "new_string": "x"})

    assert "ran out of memory" in await result(agentls, await agentls.chat(mode="all"), call)

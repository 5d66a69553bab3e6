"""Input far past each limit is refused by a daemon that could not hold it."""

import shutil
import struct
import sys
import zlib

import anyio
import psutil
import pytest
from PIL import Image

from agentls.sessions.manager import Sessions
from agentls.store.database import Database
from agentls.store.sweep import Sweeper
from agentls.testing import Rig
from agentls.testing.model import Call, Raw
from agentls_protocol.errors import AgentlsError
from tests.helpers.calls import read, shell, write
from tests.helpers.checks import refused
from tests.helpers.git import commit, git
from tests.helpers.views import inbox
from tests.limits.capped import CAP, FLOOD, MEBIBYTE, endless_answer, huge, on_linux, result
from tests.server.raw import framed, raw, request

pytestmark = [on_linux, pytest.mark.xdist_group("memory cap")]

STACK = 64 * 2**20


async def test_the_cap_bites(capped, chat):
    assert "MemoryError" in await result(capped, chat, shell(f"{sys.executable} -c 'bytearray({FLOOD})'"))


@pytest.mark.parametrize("framing", ["headers", "lines"])
async def test_an_endless_message(capped, chat, framing):
    async with raw(capped) as client:
        await client.stream.send(b"Content-Length: %d\r\n\r\n" % FLOOD if framing == "headers" else b"{")
        for _ in range(FLOOD // len(MEBIBYTE)):
            await client.stream.send(MEBIBYTE)

        assert b"rpc.too-large" in await client.stream.receive()


@pytest.mark.parametrize(
    ("piece", "count", "told"),
    [(b"[", 400_000, "levels deep"), (b'{"a":', 400_000, "levels deep"), (b"[],", 10**7, "values")],
)
async def test_json_that_is_too_deep_or_has_too_many_values(capped, chat, piece, count, told):
    async with raw(capped) as client:
        answer = await client.exchange(b"[" + piece * count + b"0]")

    assert told in answer["error"]["message"]


async def test_json_inside_a_string_counts_as_one_value(chat):
    text = '{"a\\\\": ["b\\"", 1], "c": []}, \\' * 120_000

    await chat.call("session.prompt", text=text, run=False)

    assert await inbox(chat) == [text]


async def test_more_requests_than_may_be_open(capped, chat):
    capped.model.reply(Call("question", {"question": "Well?"}))
    await chat.send("Go")
    async with raw(capped) as client:
        await client.stream.send(b"".join(framed(request("session.wait", n, sessionId=chat.id)) for n in range(5000)))

        assert (await client.receive())["error"]["data"]["type"] == "rpc.too-many"
    await chat.call("session.interrupt")


@pytest.mark.parametrize(
    ("method", "params", "error"),
    [
        ("session.prompt", lambda text: {"text": text}, "input.too-large"),
        ("context.put", lambda text: {"key": "k", "value": text}, "context.too-large"),
        ("session.update", lambda text: {"title": text}, "session.title-too-long"),
    ],
    ids=["a prompt", "a context entry", "a title"],
)
async def test_params_as_large_as_a_message_may_be(chat, method, params, error):
    with refused(error):
        await chat.call(method, **params("x" * 31 * 2**20))


async def test_attachments_that_add_up_to_more_than_the_cap(chat, tmp_path):
    (tmp_path / "big.txt").write_text(("x" * 99 + "\n") * 190_000)

    await chat.call("session.prompt", text="Go", run=False, attachments=[{"type": "file", "path": "big.txt"}] * 25)

    assert len((await chat.call("input.list"))["items"][0]["attachments"]) == 25


@pytest.mark.parametrize(
    "call",
    [read("huge"), Call("edit", {"path": "huge", "old_string": "text", "new_string": "x"})],
    ids=lambda call: call.name,
)
async def test_a_huge_file(capped, chat, tmp_path, call):
    huge(tmp_path / "huge")

    assert "too large" in await result(capped, chat, call)


async def test_huge_instructions_skills_and_ignore_files(capped, chat, tmp_path):
    (tmp_path / ".agentls/skills/big").mkdir(parents=True)
    for name in ("AGENTS.md", ".gitignore", ".agentls/skills/big/SKILL.md"):
        huge(tmp_path / name)

    assert await result(capped, chat, shell("echo ran")) == "ran\n"
    assert "Cut off here" in capped.model.requests[-1].system


@pytest.mark.parametrize("name", ["HEAD", "commondir", "packed-refs"])
async def test_a_huge_file_of_gits(capped, chat, tmp_path, name):
    commit(capped, {"a.txt": "a\n"})
    git(tmp_path, "pack-refs", "--all")
    huge(tmp_path / ".git" / name)

    assert await result(capped, await capped.chat(mode="all"), write("b.txt")) == "Created b.txt."


async def test_a_git_that_prints_without_end(tmp_path, monkeypatch):
    (program := tmp_path / "git").write_text(f"#!/bin/sh\nexec {shutil.which('yes')}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    async with Rig.open(tmp_path / "rig") as rig:
        psutil.Process(rig.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
        rig.seed({".git/HEAD": "ref: refs/heads/main\n"})

        with pytest.raises(AgentlsError, match="git printed over 512 MiB"):
            await rig.chat(worktree=True)


@pytest.fixture
def large_stacks():
    """A thread's stack is as large as this limit was when its program started."""
    usual, hard = psutil.Process().rlimit(psutil.RLIMIT_STACK)
    if 0 <= hard < STACK:
        pytest.skip("it needs a higher `ulimit -Hs`")
    psutil.Process().rlimit(psutil.RLIMIT_STACK, (STACK, hard))
    yield
    psutil.Process().rlimit(psutil.RLIMIT_STACK, (usual, hard))


async def test_threads_that_the_cap_leaves_no_room_for(tmp_path, large_stacks):
    async with Rig.open(tmp_path) as rig, raw(rig) as client:
        await client.exchange(request("daemon.verify"))
        daemon, errors = psutil.Process(rig.pid), set()
        usual, hard = daemon.rlimit(psutil.RLIMIT_DATA)
        daemon.rlimit(psutil.RLIMIT_DATA, (daemon.memory_info().data + STACK // 2, hard))
        while not errors:  # until two overlap
            await client.stream.send(b"".join(framed(request("daemon.verify", n)) for n in range(8)))
            answers = [await client.receive() for _ in range(8)]
            errors = {each["error"]["data"]["type"] for each in answers if "error" in each}
        daemon.rlimit(psutil.RLIMIT_DATA, (usual, hard))

    assert errors == {"daemon.out-of-memory"}


async def test_huge_settings(capped, chat, tmp_path):
    (tmp_path / ".agentls").mkdir()
    huge(tmp_path / ".agentls/config.toml")

    assert "1 MB" in (await chat.send("Go")).error.message


@pytest.mark.parametrize("side", [8_900, 13_000])
async def test_an_image_that_unpacks_to_more_than_the_cap(capped, chat, tmp_path, side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    chunks = header, b"IDAT" + zlib.compress(bytes(2**20)), b"IEND"
    (tmp_path / "bomb.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))

    assert "pixels" in await result(capped, chat, read("bomb.png"))


async def test_the_largest_image_is_shown(agentls):
    psutil.Process(agentls.pid).rlimit(psutil.RLIMIT_DATA, (CAP, CAP))
    Image.new("RGBA", (7070, 7070), "red").save(agentls.workspace / "large.png", compress_level=1)

    assert await result(agentls, await agentls.chat(), read("large.png")) == "large.png is an image."


@pytest.mark.parametrize(
    "call",
    [
        Call("edit", {"path": "lines", "old_string": "end", "new_string": "x"}),
        Call("write", {"path": "lines", "content": "x"}),
        Call("write", {"path": "new", "content": "\n" * 500_001}),
    ],
    ids=["an edit", "over it", "a new one"],
)
async def test_a_change_to_a_file_with_millions_of_lines(capped, chat, call):
    capped.seed({"lines": "ab\n" * 6_000_000 + "end\n"})

    assert "over 500,000 lines" in await result(capped, chat, call)


async def test_an_ignore_file_with_too_many_lines_is_cut_and_named(capped, chat, tmp_path):
    capped.seed({".gitignore": "first\n" + "#\n" * 20_000 + "last\n", "first": "", "last": ""})

    assert await result(capped, chat, shell("echo ran")) == "ran\n"

    checks = (await capped.client.call("daemon.doctor", workspace=str(tmp_path)))["items"]
    [told] = [check["message"] for check in checks if check["name"] == "ignore files"]
    assert f"{tmp_path}/.gitignore" in told and "20,000 lines" in told and told in capped.log


async def test_a_command_that_floods(capped, chat):
    assert "left out" in await result(capped, chat, shell(f"head -c {FLOOD} /dev/zero | tr '\\0' x"))


async def test_an_endless_page(capped, chat):
    with endless_answer("text/plain") as url:
        output = await result(capped, chat, Call("fetch", {"url": url}))

    assert output.startswith("xxx") and len(output) < 50_000


@pytest.mark.parametrize(
    ("item", "told"), [(Raw(MEBIBYTE), "over 16 MiB"), (MEBIBYTE.decode(), "went on beyond")], ids=["event", "reply"]
)
async def test_an_endless_stream_from_the_model(capped, chat, item, told):
    capped.model.reply(*[item] * (FLOOD // len(MEBIBYTE)))

    admitted = await chat.call("session.prompt", text="Go")

    assert told in (await chat.call("session.wait", input_id=admitted["id"]))["error"]["message"]


@pytest.mark.agentls(in_process=True)
@pytest.mark.parametrize(("owner", "chore"), [(Sessions, "tidy"), (Database, "rest"), (Sweeper, "run")])
async def test_a_chore_that_gets_no_thread_does_not_end_the_daemon(agentls, monkeypatch, owner, chore):
    tried = anyio.Event()

    def fail(self):
        tried.set()
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(Sweeper, "is_due", lambda self: True)
        patch.setattr(owner, chore, fail)
        await tried.wait()
    agentls.model.reply("Here.")

    assert (await (await agentls.chat()).send("Still there?")).text == "Here."

"""An editor that sends too much, under the memory cap."""

import anyio
import pytest

from agentls.testing.editor import FakeEditor
from agentls.testing.model import Call
from tests.acp.editor import AcpClient, Refused
from tests.limits.capped import on_linux, result

pytestmark = [on_linux, pytest.mark.xdist_group("limits of editors")]


@pytest.fixture
async def editor(capped, chat):
    editor = await FakeEditor.connect(capped.env, capped.workspace)
    yield editor
    await editor.aclose()


async def test_an_answer_with_too_many_values_is_named_and_not_waited_for(capped, chat, editor):
    async def flood(params):
        return {"items": [0] * 500_001}

    editor.handlers["editor.diagnostics"] = flood
    await editor.open("a.txt", "a\n")

    assert "500,000 values" in await result(capped, chat, Call("diagnostics", {"path": "a.txt"}))


async def test_a_burst_of_documents_is_taken_whole_and_in_order(capped, chat, editor):
    for n in range(1000):
        document = {"uri": editor.uri(f"f{n}"), "languageId": "plaintext", "version": 0, "text": "unsaved\n"}
        await editor.notify("textDocument/didOpen", textDocument=document)
    for n in range(999):
        await editor.notify("textDocument/didClose", textDocument={"uri": editor.uri(f"f{n}")})
    await editor.call("daemon.status")

    assert await result(capped, chat, Call("glob", {"pattern": "f*"})) == "f999"


async def test_unsaved_text_over_the_limit_of_a_file(capped, chat, editor):
    (capped.workspace / "a.txt").write_text("saved\n")
    await editor.open("a.txt", "x" * 21_000_000)

    assert "21 MB, over the limit of 20 MB" in await result(capped, chat, Call("read", {"path": "a.txt"}))


async def test_a_prompt_with_too_many_blocks_over_acp(capped, chat):
    async with await anyio.open_process([capped.command, "acp"], env=capped.env, stderr=None) as process:
        client = AcpClient(process, capped.workspace)
        await client.call("initialize", protocolVersion=1)
        await client.open()

        with pytest.raises(Refused, match="1,000 blocks"):
            await client.prompt(*["x"] * 1001)
        assert await client.prompt(*["x"] * 1000) == "end_turn"


async def test_a_buffer_too_large_for_a_message_over_acp_is_not_taken_for_the_disk(capped, chat):
    (capped.workspace / "a.txt").write_text("saved\n")
    async with await anyio.open_process([capped.command, "acp"], env=capped.env, stderr=None) as process:
        client = AcpClient(process, capped.workspace)
        files = {"readTextFile": True, "writeTextFile": True}
        await client.call("initialize", protocolVersion=1, clientCapabilities={"fs": files})
        await client.open()
        client.buffers["a.txt"] = "x" * 2**25
        capped.model.reply(Call("read", {"path": "a.txt"}))

        await client.prompt("Go")

    [call] = client.calls()
    assert call["status"] == "failed" and "32 MiB" in str(call["content"])

"""Large files leave the event loop free. `tests/bench/bench_stalls.py` has the times."""

import threading

import pytest

from agentls.text import encoding
from tests.helpers.calls import edit_input
from tests.helpers.turns import tool_output

pytestmark = pytest.mark.agentls(in_process=True)

BIG = "".join(f"value_{n:06} = compute('naïve café', {n:06})  # note\n" for n in range(100_000))


@pytest.fixture
async def on_the_loop(monkeypatch):
    """The codecs with which the event loop's own thread has decoded a large file."""
    codecs, decode_as, loop = [], encoding._decode_as, threading.current_thread()

    def noting(data, how):
        if len(data) >= len(BIG) and threading.current_thread() is loop:
            codecs.append(how.codec)
        return decode_as(data, how)

    monkeypatch.setattr(encoding, "_decode_as", noting)
    return codecs


async def test_a_5_mb_latin_1_buffer_is_never_searched_for_its_encoding_on_the_loop(agentls, on_the_loop):
    agentls.seed({"a": BIG.encode("latin-1")})
    editor, chat = await agentls.editor(), await agentls.chat(mode="all")
    await editor.open("a", codec="latin-1")
    assert "naïve" in await tool_output(agentls, chat, "read", path="a")
    assert on_the_loop == []

    # Comparing the buffer with a disk that has changed takes the codec that is known, which is only a copy.
    await tool_output(agentls, chat, "edit", **edit_input("a", "value_050000", "é"))
    agentls.seed({"a": f"{BIG}more\n".encode("latin-1")})
    await editor.splice("a", 0, 0, "#")
    assert "Conflict" in await tool_output(agentls, chat, "read", path="a")
    assert set(on_the_loop) <= {"latin-1"}

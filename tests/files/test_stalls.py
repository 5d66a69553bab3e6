"""Large files, messages and repositories leave the event loop free. `tests/bench/bench_stalls.py` has the times."""

import threading

import pytest

from agentls.process.git import Repository
from agentls.text import encoding
from tests.helpers.calls import edit_input
from tests.helpers.git import git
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


async def test_hundreds_of_changes_go_to_an_editor_and_come_back_before_what_follows_them(agentls):
    agentls.seed({"a": "x\n" * 500})
    editor, chat = await agentls.editor(), await agentls.chat(mode="all")
    await editor.open("a")

    output = await tool_output(agentls, chat, "edit", **edit_input("a", "x", "y"), replace_all=True)
    assert output == "Edited a in 500 places." and editor.text("a") == "y\n" * 500 and not editor.is_dirty("a")

    for version, (lines, text) in enumerate([(range(500), "1"), ([499], "2")], 2):
        places = ({"line": line, "character": 0} for line in lines)
        changes = [{"range": {"start": place, "end": place}, "text": text} for place in places]
        document = {"uri": editor.uri("a"), "version": version}
        await editor.notify("textDocument/didChange", textDocument=document, contentChanges=changes)
    await editor.call("daemon.status")
    rows = (await tool_output(agentls, chat, "read", path="a", offset=499)).split("\n")
    assert rows[0].endswith("\t1y") and rows[1].endswith("\t21y")


async def test_a_long_report_from_an_editor_is_taken_whole(agentls):
    agentls.seed({"a": "x\n" * 450})
    editor, chat = await agentls.editor(), await agentls.chat(mode="all")
    await editor.open("a")
    editor.lint = lambda text: ((line, "Bad") for line in range(450, 0, -1))

    output = await tool_output(agentls, chat, "diagnostics", path="a")

    assert output.startswith("a:1: error: Bad\n") and output.endswith("a:100: error: Bad\n(350 more)")


@pytest.mark.parametrize("is_sorted", [True, False])
def test_each_packed_ref_is_found(tmp_path, is_sorted):
    git(tmp_path, "init", "-b", "main")
    for name in ("a", "a-b", "ab", "b/c", "z"):
        git(tmp_path, "commit", "--allow-empty", "-m", name)
        git(tmp_path, "branch", name)
        git(tmp_path, "tag", "-m", "It takes two lines of the file.", name)
    git(tmp_path, "pack-refs", "--all")
    refs = dict(line.split()[::-1] for line in git(tmp_path, "show-ref").split("\n"))
    if not is_sorted:
        (tmp_path / ".git/packed-refs").write_bytes(
            "".join(f"{refs[name]} {name}\n" for name in reversed(refs)).encode()
        )

    repository = Repository.around(str(tmp_path))
    assert {name: repository.ref(name) for name in refs} == refs
    assert not any(map(repository.ref, ["refs/a", "refs/heads/aa", "refs/heads/b", "refs/z"]))

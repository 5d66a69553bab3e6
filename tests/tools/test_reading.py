"""What `read` shows, what it cuts, and what the model is told of names and edits."""

import io
import re

import psutil
import pytest
from PIL import Image

from agentls import installation
from agentls.testing.model import Call
from agentls.tools import pdf as reader
from tests.helpers.calls import edit_input, patch
from tests.helpers.checks import refused
from tests.helpers.turns import as_gpt, call_tool, play, tool_error, tool_output

pytestmark = pytest.mark.agentls(in_process=True)


@pytest.fixture
async def chat(agentls):
    as_gpt(agentls)
    return await agentls.chat(mode="all")


def pdf(*pages, trailer=""):
    """Each page is a list of lines."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for lines in pages:
        drawn = f"BT /F 4 Tf 20 780 Td 5 TL {' '.join(f'({line}) Tj T*' for line in lines)} ET"
        page = f"/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R"
        objects += [f"<</Type/Page{page}>>", f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream"]
    body = "".join(f"{n} 0 obj\n{each}\nendobj\n" for n, each in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R{trailer}>>\n%%EOF\n".encode()


async def test_a_cut_line_is_not_written_over_until_its_tail_has_been_read(agentls, chat):
    agentls.seed({"a.txt": f"one\n{'x' * 2996}TAIL\nthree\n"})
    assert "(1,000 more characters: read with offset 2, column 2001)" in await tool_output(
        agentls, chat, "read", path="a.txt"
    )
    refusal = await tool_error(agentls, chat, "write", path="a.txt", content="one\n")
    assert "Read on from line 2, column 2001" in refusal and "TAIL" in agentls.snapshot()["a.txt"]

    missed = await tool_error(agentls, chat, "edit", **edit_input("a.txt", f"one\n{'x' * 2996}\nthree", "y"))
    assert missed.endswith(f"1\tone\n2\t…{'x' * 100}TAIL\n3\tthree")

    tail = await tool_output(agentls, chat, "read", path="a.txt", offset=2, column=2001, limit=1)
    assert tail.startswith(f"2\t…{'x' * 996}TAIL\n")
    said = await tool_output(agentls, chat, "write", path="a.txt", content="one\n2\n")
    assert said == "Replaced a.txt: removed 2 lines, added 1."


async def test_pages_that_are_read_side_by_side_add_up(agentls, chat):
    agentls.seed({"a.txt": "line\n" * 5000})
    await play(agentls, chat, *(Call("read", {"path": "a.txt", "offset": offset}) for offset in (4001, 1, 2001)))
    assert "removed 5,000 lines" in await tool_output(agentls, chat, "write", path="a.txt", content="")


async def test_following_the_pages_of_a_small_window_shows_every_character(agentls):
    agentls.configure("[providers.scripted.models.test]\ncontext = 16000")
    text = "".join(f"{n:05}" for n in range(4000))
    agentls.seed({"a.txt": text})
    shown, where = "", {}
    while where is not None:
        output = await tool_output(agentls, await agentls.chat(), "read", path="a.txt", **where)
        assert len(output) <= 8000
        shown += re.match(r"1\t…?(\d+)", output)[1]
        where = (more := re.search(r"column (\d+)", output)) and {"column": int(more[1])}
    assert shown == text


async def test_a_folder_is_listed(agentls, chat):
    agentls.configure('permissions.deny = ["read:src/private"]')
    agentls.seed(dict.fromkeys(["src/a.py", "src/deep/b.py", "src/private", *(f"many/{n:03}" for n in range(501))], ""))
    await (await agentls.editor()).open("src/new.py", "typed\n")
    assert await tool_output(agentls, chat, "read", path="src") == "a.py\ndeep/\nnew.py"
    assert (await tool_output(agentls, chat, "read", path="many")).endswith("of 501. For more, read with offset 501.)")
    last = await tool_output(agentls, chat, "read", path="many", offset=501, pages="2")
    assert last == "500\n[Ignored, as it does not apply here: pages]"


async def test_a_pdf_is_read_by_pages(agentls, chat):
    agentls.seed({"a.pdf": pdf(*([f"Page {n}", "Body"] for n in range(1, 26)))})
    start = await tool_output(agentls, chat, "read", path="a.pdf")
    assert (
        start.startswith("--- page 1 ---\nPage 1\nBody\n--- page 2")
        and "1-20 of 25. For more, read with offset 21" in start
    )
    assert re.findall(r"Page \d+", await tool_output(agentls, chat, "read", path="a.pdf", pages="22-23")) == [
        "Page 22",
        "Page 23",
    ]
    one = await call_tool(agentls, chat, "read", path="a.pdf", offset=-1, limit=1)
    assert (one.output, len(one.details.images)) == ("--- page 25 ---\nPage 25\nBody\n(Pages 25-25 of 25.)", 1)
    assert "has 25 pages" in await tool_error(agentls, chat, "read", path="a.pdf", offset=26)
    assert "one range" in await tool_error(agentls, chat, "read", path="a.pdf", pages="1,3")
    assert "column 99 is past the end" in await tool_error(agentls, chat, "read", path="a.pdf", column=99)


async def test_a_pdfs_page_that_overflows_goes_on_by_column(agentls):
    agentls.configure("[providers.scripted.models.test]\ncontext = 16000")
    agentls.seed({"a.pdf": pdf(["word " * 20] * 100 + ["END"], ["Next"])})
    start = await tool_output(agentls, await agentls.chat(), "read", path="a.pdf")
    assert "END" not in start and "read with offset 1, column 8001" in start
    assert "END\n--- page 2" in await tool_output(agentls, await agentls.chat(), "read", path="a.pdf", column=8001)


async def test_a_scan_comes_as_an_image_and_a_bad_pdf_says_why(agentls, chat):
    Image.new("RGB", (60, 80), "red").save(scan := io.BytesIO(), "PDF")
    key = f"<{'ab' * 32}>"
    locked = pdf(["Secret"], trailer=f"/ID[<01><01>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O{key}/U{key}>>")
    agentls.seed({"scan": scan.getvalue(), "cut.pdf": pdf(["Text"])[:60], "locked.pdf": locked})
    assert len((await call_tool(agentls, chat, "read", path="scan")).details.images) == 1
    assert await tool_error(agentls, chat, "read", path="cut.pdf") == "cut.pdf is a damaged PDF, and cannot be opened."
    assert "needs a password" in await tool_error(agentls, chat, "read", path="locked.pdf")


async def test_a_reader_that_crashes_or_hangs_costs_only_the_call(agentls, chat, monkeypatch):
    agentls.seed({"a.pdf": pdf(["Text"])})
    monkeypatch.setattr(installation, "module", lambda _: ["/bin/sh", "-c", "printf '{\"text'; kill -KILL $$"])
    assert "the reader crashed on it" in await tool_error(agentls, chat, "read", path="a.pdf")

    pid = agentls.workspace / "pid"
    monkeypatch.setattr(installation, "module", lambda _: ["/bin/sh", "-c", f"echo $$ > {pid}; exec /bin/sleep 300"])
    monkeypatch.setattr(reader, "TIME_LIMIT", 1)
    assert "could not be read in 1 s" in await tool_error(agentls, chat, "read", path="a.pdf")
    assert not psutil.pid_exists(int(pid.read_text()))


async def test_a_name_that_looks_alike_is_that_file_also_to_rules(agentls, chat):
    real = "cafe\u0301/Shot 9.41\u202fAM – Bob’s.txt"
    agentls.seed({real: "one\n", "it’s private": "hunter2\n"})
    agentls.configure('permissions.deny = ["read:it’s private"]')
    typed = "café/Shot 9.41 AM - Bob's.txt"
    assert (await tool_output(agentls, chat, "read", path=typed)).startswith(f"1\tone\n(The real name is {real}, with")
    await tool_output(agentls, chat, "write", path=typed, content="two\n")
    assert (await call_tool(agentls, chat, "read", path="it's private")).error.type == "permission.rejected"
    assert agentls.snapshot() == {real: "two\n", "it’s private": "hunter2\n"}
    await tool_output(agentls, chat, "apply_patch", patch=patch(f"*** Update File: {real}", f"*** Move to: {typed}"))
    assert typed in agentls.snapshot() and real not in agentls.snapshot()


async def test_a_missing_path_suggests_near_ones(agentls, chat):
    agentls.configure('permissions.deny = ["read:vault/**"]')
    agentls.seed(dict.fromkeys(["src/shop/cart.py", "src/view.tsx", "README.md", "vault/cart.py", "d\u0430ta.csv"], ""))
    for given, meant in {
        "src/shop/crat.py": "src/shop/cart.py",
        "cart.py": "src/shop/cart.py",
        "src/shops/carts.py": "src/shop/cart.py",
        "src/view.js": "src/view.tsx",
        "scr": "src",
        "readme.md": "README.md",
        "data.csv": "d\u0430ta.csv, with \u0430 (U+0430 CYRILLIC SMALL LETTER A) for your a",
    }.items():
        assert await tool_error(agentls, chat, "read", path=given) == f"{given} does not exist. Did you mean {meant}?"
    assert "mean src/shop?" in await tool_error(agentls, chat, "grep", pattern="x", path="shop")
    said = await tool_output(agentls, chat, "glob", pattern="src/shops/*.py")
    assert said == "No files match: src/shops does not exist. Did you mean src/shop?"
    assert "mean README.md?" in await tool_error(agentls, chat, "edit", **edit_input("README", "a", "b"))
    assert await tool_error(agentls, chat, "read", path="zzz") == "zzz does not exist."
    assert "too long" in await tool_error(agentls, chat, "read", path="a-/" * 5000 + "x")


async def test_text_that_looks_alike_matches_or_the_error_says_how_it_differs(agentls, chat):
    agentls.seed({"a.md": "It’s a “small” cart — really.\nzero\u200bwidth = 1\n"})
    said = await tool_output(
        agentls, chat, "edit", **edit_input("a.md", 'It\'s a "small" cart -', 'It\'s a "big" cart -')
    )
    assert "U+2019 RIGHT SINGLE QUOTATION MARK" in said
    assert agentls.snapshot()["a.md"].startswith("It’s a “big” cart — really.\n")
    missed = await tool_error(agentls, chat, "edit", **edit_input("a.md", "zerowidth = 1", "x"))
    assert missed.endswith("Line 2 has an extra \u200b (U+200B ZERO WIDTH SPACE).")
    assert "has line numbers" in await tool_error(agentls, chat, "edit", **edit_input("a.md", "2\tzero\n", "x"))
    hunk = patch("*** Update File: a.md", "-It's a “big” cart — really.", "+x")
    assert "Line 1 has ’ (U+2019" in await tool_error(agentls, chat, "apply_patch", patch=hunk)


async def test_an_edit_that_was_re_indented_says_so(agentls, chat):
    agentls.seed({"a.py": "if a:\n\tb()\n\tc()  \n"})
    assert "re-indented" in await tool_output(agentls, chat, "edit", **edit_input("a.py", "    b()", "    B()"))
    assert "re-indented" not in await tool_output(agentls, chat, "edit", **edit_input("a.py", "\tc()\n", "\tC()\n"))
    hunk = patch("*** Update File: a.py", "-  B()", "+  D()")
    assert (
        await tool_output(agentls, chat, "apply_patch", patch=hunk)
        == "Edited a.py. Hunk 1 was re-indented to fit the file."
    )


async def test_a_path_that_the_system_will_not_look_up_is_refused_with_the_reason(agentls, chat):
    path = "x" * 300  # a folder that the user may not enter fails in the same way, but not for root
    for tool in ("glob", "grep"):
        assert "File name too long" in await tool_error(agentls, chat, tool, pattern="a", path=path)
    with refused("attachment.invalid", "File name too long"):
        await chat.start("Look", attachments=[{"type": "file", "path": path}])

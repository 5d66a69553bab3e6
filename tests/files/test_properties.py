"""What must hold for every text."""

import codecs
import re
import subprocess
from unittest.mock import patch

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agentls.text.encoding import UTF8, decode
from agentls.text.lines import split_lines, with_lf
from agentls.text.match import replace
from agentls.text.merge import line_opcodes, merge3, restyle, unified
from agentls.text.patch import Hunk, apply_hunks
from agentls.workspace.files.documents import Change, Document
from agentls.workspace.files.snapshot import fingerprint

ENDINGS = st.sampled_from(["\n", "\r\n", "\r"])
AWKWARD = st.text("ab \t\n\ré€😀\f\u2028\x85", max_size=30)
WIDTHS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
# A mark, a codec, and pieces of a line. \udcff is a stray byte, \ud800 half a surrogate pair.
FORMS = [
    (b"", "utf-8", ["a", "\t", " ", "é", "😀", "\f", "\u2028"]),
    (b"", "utf-8", ["a", "é😀", "é\udcff"]),
    (codecs.BOM_UTF8, "utf-8", ["a", "é", "\udcff"]),
    (b"", "latin-1", ["a", "é ", "\xa0"]),
    (b"", "cp1252", ["a", "€ ", "é ", "\udc81 "]),
    (codecs.BOM_UTF16_LE, "utf-16-le", ["a", "😀", "\u0a0d", "\ud800a"]),
    (codecs.BOM_UTF16_BE, "utf-16-be", ["a", "é", "😀"]),
    (codecs.BOM_UTF32_LE, "utf-32-le", ["a", "😀"]),
    (b"", "utf-16-le", ["a", "é"]),
]


@st.composite
def files(draw):
    """How to encode it, its lines with their endings, and one line's index. Each line starts with its own number."""
    bom, codec, pieces = draw(st.sampled_from(FORMS))
    bodies = draw(st.lists(st.lists(st.sampled_from(pieces), max_size=4), min_size=1, max_size=6))
    lines = [f"<{n}>{''.join(body)}{draw(ENDINGS)}" for n, body in enumerate(bodies)]
    if draw(st.booleans()):
        lines[-1] = lines[-1].rstrip("\r\n")
    errors = "surrogatepass" if "16" in codec else "surrogateescape"
    return (lambda text: bom + text.encode(codec, errors)), lines, draw(st.integers(0, len(lines) - 1))


@given(st.binary(max_size=40) | st.builds(bytes.__add__, st.sampled_from([f[0] for f in FORMS]), st.binary(max_size=9)))
@settings(max_examples=500)
def test_any_bytes_are_binary_or_come_back_as_they_were(data):
    file = decode(data)
    assert file.binary or file.encoding.encode(file.exact) == data
    assert len(file.text) == len(file.exact) and file.text.encode().decode() == file.text


@given(files(), st.sampled_from(["edit", "edit quoting it all", "write", "patch"]))
@settings(max_examples=600)
def test_a_change_touches_only_its_own_bytes(drawn, how):
    encode, lines, n = drawn
    file = decode(encode("".join(lines)))
    seen = with_lf(file.text)
    line = seen.split("\n")[n]
    match how:
        case "edit":
            text = replace(file, f"<{n}>", "new").text
        case "edit quoting it all":
            text = replace(file, seen, seen.replace(f"<{n}>", "new")).text
        case "write":
            text = restyle(file.exact, seen.replace(f"<{n}>", "new"))
        case "patch":
            text = apply_hunks(file, [Hunk(old=[line], new=[line.replace(f"<{n}>", "new")])])
    assert file.encoding.encode(text) == encode("".join(lines).replace(f"<{n}>", "new"))


@given(AWKWARD, AWKWARD, ENDINGS)
def test_working_in_pieces_changes_no_result(old, new, ending):
    def results():
        same_endings = with_lf(old).replace("\n", ending)
        return split_lines(old), with_lf(old), fingerprint(old), UTF8.encode(old), restyle(same_endings, new)

    whole = results()
    with patch("agentls.text.pieces._PIECE", 1):
        assert results() == whole


@given(files())
def test_a_new_line_takes_its_neighbours_ending(drawn):
    encode, lines, n = drawn
    assume(lines[n].endswith(("\r", "\n")))
    file = decode(encode("".join(lines)))
    text = replace(file, f"<{n}>", f"new\n<{n}>").text
    lines.insert(n, "new" + re.search(r"\r\n$|[\r\n]$", lines[n]).group())
    assert file.encoding.encode(text) == encode("".join(lines))


def position(text, index, encoding):
    codec, width = WIDTHS[encoding]
    lines = re.split(r"\r\n|\r|\n", text[:index])
    return len(lines) - 1, len(lines[-1].encode(codec)) // width


def boundaries(text):
    return [n for n in range(len(text) + 1) if text[max(n - 1, 0) : n + 1] != "\r\n" or n == 0]


@given(AWKWARD, st.sampled_from(list(WIDTHS)), st.data())
@settings(max_examples=300)
def test_the_daemons_copy_equals_the_editors_after_any_edits(text, encoding, data):
    document = Document(text, encoding)
    for typed in data.draw(st.lists(AWKWARD, max_size=6)):
        start, end = sorted(data.draw(st.sampled_from(boundaries(text))) for _ in range(2))
        document.apply(Change(position(text, start, encoding), position(text, end, encoding), typed))
        text = text[:start] + typed + text[end:]
        assert document.text == text
        assert document.lines == re.findall(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+", text)


@given(AWKWARD, AWKWARD, st.sampled_from(list(WIDTHS)))
@settings(max_examples=400)
def test_the_changes_sent_to_an_editor_give_the_wanted_text(old, new, encoding):
    indexes = {position(old, n, encoding): n for n in boundaries(old)}
    changes, text = Document(old, encoding).changes_to(new), old
    for change in reversed(changes):
        text = text[: indexes[change.start]] + change.text + text[indexes[change.end] :]
    document = Document(old, encoding)
    document.apply_together(changes)
    assert text == document.text == new


@pytest.mark.parametrize(
    ("start", "expected"),
    [((0, 99), "a😀!\r\nb"), ((0, 2), "a!😀\r\nb"), ((1, 99), "a😀\r\nb!"), ((99, 0), "a😀\r\nb!")],
    ids=["past the line", "inside a character", "past the last line's end", "past the text"],
)
def test_a_position_that_does_not_exist_falls_back_to_the_nearest_before_it(start, expected):
    document = Document("a😀\r\nb", "utf-16")
    document.apply(Change(start, start, "!"))
    assert document.text == expected


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "\n", "d\n", "e\n"]), max_size=14)


@given(LINES, LINES)
@settings(max_examples=300)
def test_a_diff_covers_both_texts(a, b):
    opcodes = line_opcodes(a, b)
    assert [line for _, i1, i2, _, _ in opcodes for line in a[i1:i2]] == a
    assert [line for _, _, _, j1, j2 in opcodes for line in b[j1:j2]] == b
    assert all(a[i1:i2] == b[j1:j2] for tag, i1, i2, j1, j2 in opcodes if tag == "equal")


@given(LINES, LINES, st.sampled_from(["", "end"]), st.sampled_from(["", "end"]))
@settings(max_examples=40)
def test_git_can_apply_a_unified_diff(tmp_path, a, b, end_a, end_b):
    before, after = "".join(a) + end_a, "".join(b) + end_b
    assume(before != after)
    (tmp_path / "f").write_text(before)
    subprocess.run(["git", "apply"], input=unified(before, after, "f").encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == after


@given(st.lists(st.tuples(st.sampled_from(["nobody", "ours", "theirs"]), st.integers(0, 2)), max_size=10))
@settings(max_examples=300)
def test_changes_to_different_lines_always_merge(fates):
    def text(*sides):
        return "".join(
            "".join(f"{side} {n}.{k}\n" for k in range(count)) if side in sides else f"base {n}\n"
            for n, (side, count) in enumerate(fates)
        )

    assert merge3(text(), text("ours"), text("theirs")) == text("ours", "theirs")


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a\n", "A\n", "a b\n", None),
        ("a\nb\n", "b\n", "A\nb\n", None),
        ("a\nb\n", "X\n", "a\nnew\nb\n", None),
        ("a\n", "a\nours", "a\ntheirs", None),
        ("a\nb\n", "a\nours\nb\n", "a\ntheirs\nb\n", "a\ntheirs\nours\nb\n"),
        ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"),
    ],
)
def test_a_merge_never_drops_either_side(base, ours, theirs, merged):
    assert merge3(base, ours, theirs) == merged


def test_lines_end_only_at_lf_crlf_or_cr():
    assert split_lines("a\fb\u2028c\x85\r\nd\re\n") == ["a\fb\u2028c\x85\r\n", "d\r", "e\n"]

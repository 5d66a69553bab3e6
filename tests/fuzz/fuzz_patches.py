"""`apply_patch`'s parser and hunks. An input is a file and the lines of a patch for it, with 0x01 between them.

- A patch is refused only with a reason.
- One that applies takes out its `-` lines and puts in its `+` lines: no other line goes, comes or doubles.
- Lines that no hunk quotes keep their bytes and their order.
- Taken as the file's new text instead, the second part is reached by the patch that a diff gives.
"""

from collections import Counter

from agentls.text.encoding import decode, printable
from agentls.text.lines import split_lines, with_lf
from agentls.text.match import squeezed
from agentls.text.merge import line_opcodes
from agentls.text.patch import apply_hunks, parse
from agentls_protocol.errors import AgentlsError

SEEDS = [
    b"a\r\nb\nc\rd\x01@@\n a\n-b\n+B\n@@\n-d\n+D\n*** End of File",
    b"def f():\n\treturn 1\ndef g():\n\treturn 1\n\x01@@ def g\n-    return 1\n+    if a:\n+        return 2",
    b"f\na\nb\nc\n\x01@@ f\n-a\n+A\n b\n@@ f\n-c\n+C",
    b"caf\xe9\n\nb\n\x01*** Move to: b\n@@ -1,2 +1,2 @@\n\n-b\n*** Add File: c\n+c\n*** Delete File: d",
    b"\x01+a",
]
WORDS = [b"\x01", b"\r\n", b"\n@@\n", b"\n@@ f\n", b"\n b\n", b"\n-", b"\n+", b"\n*** End of File", b"\n*** End Patch"]


def bodies(text):
    return [line.rstrip("\r\n") for line in split_lines(text)]


def words(lines):
    """Blank lines are counted apart: at the end of a file with no final newline, one cannot be told from none."""
    return Counter(filter(None, map(squeezed, lines)))


def wrapped(text):
    return f"*** Begin Patch\n*** Update File: a\n{text}\n*** End Patch"


def check(data):
    content, _, rest = data.partition(b"\x01")
    file, text = decode(content), rest.decode(errors="replace")
    if not file.binary:
        check_any_patch(file, wrapped(text))
        check_a_diff(file, bodies(text))


def check_any_patch(file, text):
    try:
        hunks = parse(text)[0].hunks
        result = apply_hunks(file, hunks)
    except AgentlsError as error:
        assert error.type in ("file.invalid-patch", "file.no-match", "file.ambiguous")
        return
    old, new = ([line for hunk in hunks for line in getattr(hunk, side)] for side in ("old", "new"))
    before, after = bodies(file.text), bodies(printable(result))
    assert words(after) + words(old) == words(before) + words(new)
    assert len(before) + len(new) - len(old) - len(after) in ((0,) if file.text.endswith(("\n", "\r")) else (0, 1))

    quoted, remaining = set(map(squeezed, old)), iter(split_lines(result))
    for line in split_lines(file.exact)[:-1]:
        if squeezed(printable(line)) not in {"", *quoted}:
            assert line in remaining or result.endswith(line.rstrip("\r\n"))


def check_a_diff(file, wanted):
    before, rows = bodies(file.text), []
    for tag, i1, i2, j1, j2 in line_opcodes(before, wanted):
        rows += [(" " if tag == "equal" else "-") + line for line in before[i1:i2]]
        rows += [] if tag == "equal" else ["+" + line for line in wanted[j1:j2]]
    if rows:
        result = apply_hunks(file, parse(wrapped("\n".join(rows)))[0].hunks)
        ending = "\n" if wanted and (not before or file.text.endswith(("\n", "\r"))) else ""
        assert with_lf(printable(result)) == "\n".join(wanted) + ending

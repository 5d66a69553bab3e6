"""Any file as a list of lines and back, byte for byte.

The first line is a header that stands for the file itself, so that making, deleting and re-encoding a file are changes
of lines like any other. No file at all is the empty list, and a binary one is only a header.
"""

from collections.abc import Sequence

from agentls.text.encoding import BOMS, decode, ending_of
from agentls.text.merge import split_lines

_BINARY = "binary:"
_NO_BOM = "plain"


def to_lines(data: bytes | None) -> list[str]:
    if data is None:
        return []
    header = next((codec for codec, bom in BOMS.items() if data.startswith(bom)), _NO_BOM)
    try:
        text = data[len(BOMS.get(header, b"")) :].decode(*_codec(header))
    except UnicodeDecodeError:
        text = "\0"
    return [_BINARY + data.decode("latin-1")] if "\0" in text else [header, *split_lines(text)]


def to_bytes(lines: Sequence[str]) -> bytes | None:
    if not lines:
        return None
    header, *body = lines
    if is_binary(header):
        return header.removeprefix(_BINARY).encode("latin-1")
    # What was once the last line, with no ending, may since have been given a line below it.
    newline = next(filter(None, map(ending_of, body)), "\n")
    text = "".join(line if line[-1] in "\r\n" else line + newline for line in body[:-1]) + "".join(body[-1:])
    return BOMS.get(header, b"") + text.encode(*_codec(header))


def is_binary(header: str) -> bool:
    return header.startswith(_BINARY)


def bare(line: str) -> str:
    return line.rstrip("\r\n")


def shown(line: str) -> str:
    """A line as people read it. Until here, bytes that are not UTF-8 were carried along without a guess."""
    try:
        line.encode()
    except UnicodeEncodeError:
        return decode(line.encode(errors="surrogateescape")).text
    return line


def _codec(header: str) -> tuple[str, str]:
    return ("utf-8", "surrogateescape") if header in (_NO_BOM, "utf-8") else (header, "strict")

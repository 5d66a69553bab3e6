"""Any file as a list of lines and back, byte for byte.

The first line is a header that stands for the file itself, so that making, deleting and re-encoding a file are changes
of lines like any other. No file at all is the empty list, and a binary one is only a header.
"""

from collections.abc import Callable, Sequence

from agentls.text.encoding import Encoding, decode, ending_of, printable
from agentls.text.merge import split_lines

_BINARY = "binary:"


def to_lines(data: bytes | None) -> list[str]:
    if data is None:
        return []
    file = decode(data)
    if file.binary:
        return [_BINARY + data.decode("latin-1")]
    if file.encoding.codec.startswith("utf"):
        return [f"{file.encoding.codec}:{file.encoding.bom.hex()}", *split_lines(file.exact)]
    # A legacy encoding is a guess, which an edit can change. The lines must not change with it.
    return ["utf-8:", *split_lines(data.decode(errors="surrogateescape"))]


def to_bytes(lines: Sequence[str]) -> bytes | None:
    if not lines:
        return None
    header, *body = lines
    if is_binary(header):
        return header.removeprefix(_BINARY).encode("latin-1")
    # What was once the last line, with no ending, may since have been given a line below it.
    newline = next(filter(None, map(ending_of, body)), "\n")
    text = "".join(line if line[-1] in "\r\n" else line + newline for line in body[:-1]) + "".join(body[-1:])
    codec, _, bom = header.partition(":")
    return Encoding(codec, bytes.fromhex(bom)).encode(text)


def is_binary(header: str) -> bool:
    return header.startswith(_BINARY)


def bare(line: str) -> str:
    return line.rstrip("\r\n")


def presenter(*versions: Sequence[str]) -> Callable[[str], str]:
    """Turns a line of one of these versions of a file into the text that `read` shows."""
    codecs = (decode(to_bytes(lines) or b"").encoding.codec for lines in versions)
    legacy = next((codec for codec in codecs if not codec.startswith("utf")), None)

    def shown(line: str) -> str:
        text = printable(line)
        return line.encode(errors="surrogateescape").decode(legacy, "replace") if legacy and text != line else text

    return shown

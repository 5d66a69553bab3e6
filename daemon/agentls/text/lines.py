"""Text as lines with their endings, and any file as a list of lines and back."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from io import IncrementalNewlineDecoder
from itertools import chain, pairwise

from agentls.text.encoding import Encoding, decode, printable
from agentls.text.pieces import in_pieces

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_OTHER_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"  # str.splitlines ends a line at these too
_BINARY = "binary:"
_HEADER = re.compile(r"utf-[\w-]+:[0-9a-f]*")


def split_lines(text: str) -> list[str]:
    """Lines with their endings. A line ends only at LF, CRLF or CR."""
    return list(chain.from_iterable(map(_split, in_pieces(text))))


def _split(text: str) -> list[str]:
    for character in _OTHER_BREAKS:
        if character in text:
            return _LINE.findall(text)
    return text.splitlines(keepends=True)


def join_lines(pieces: Iterable[str]) -> str:
    """Where a piece ends with CR and the next starts with LF, they stay two line endings."""
    kept = [piece for piece in pieces if piece]
    return "".join("\r" + b if b[0] == "\n" and a[-1:] == "\r" else b for a, b in pairwise(["", *kept]))


def count_lines(lines: Iterable[str]) -> Counter[str]:
    return Counter(line for line in lines)  # given a list, it would hold every thread until it was through


def with_lf(text: str) -> str:
    if "\r" not in text:
        return text
    return "".join(IncrementalNewlineDecoder(None, True).decode(piece, final=True) for piece in in_pieces(text))


def ending_of(line: str) -> str:
    return line[len(bare(line)) :]


def bare(line: str) -> str:
    return line.rstrip("\r\n")


def to_lines(data: bytes | None) -> list[str]:
    """The first line is a header that stands for the file itself, so making, deleting and re-encoding a file are
    changes of lines like any other. No file at all is the empty list, and a binary one is only a header.
    """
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


def is_text_header(line: str) -> bool:
    return _HEADER.fullmatch(line) is not None


def presenter(*versions: Sequence[str]) -> Callable[[str], str]:
    """Turns a line of one of these versions of a file into the text that `read` shows."""
    codecs = (decode(to_bytes(lines) or b"").encoding.codec for lines in versions)
    legacy = next((codec for codec in codecs if not codec.startswith("utf")), None)

    def shown(line: str) -> str:
        text = printable(line)
        return line.encode(errors="surrogateescape").decode(legacy, "replace") if legacy and text != line else text

    return shown

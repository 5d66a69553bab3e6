"""Bytes to text and back, so that what an edit does not touch comes back byte for byte.

`decode` is the daemon's one decoder. For text that is not Unicode, it has chardetng guess the encoding.
"""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from agentls.text.pieces import in_pieces
from agentls_protocol.errors import AgentlsError

_BOMS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-32-le": codecs.BOM_UTF32_LE,  # before UTF-16, whose mark it begins with
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "GBK": "gb18030", "windows-874": "cp874"}
"""Where Python means something else by a web encoding's name."""
_EDITORS_CODECS = "utf-8 latin-1 cp1252 cp1250 cp1251 iso8859-15 koi8-r cp932 euc-jp gb18030 big5 cp949"
SNIFFED = 8192
"""Whether a file is text shows in this many bytes."""
_LATIN_1 = bytes((*range(0x80), *range(0xA0, 0x100)))
_STRAY = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")


@dataclass(frozen=True, slots=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def errors(self) -> str:
        """The error handler that carries invalid bytes through the text as lone surrogates."""
        return "surrogatepass" if self.is_wide else "surrogateescape"

    def encode(self, text: str) -> bytes:
        try:
            return b"".join([self.bom, *(piece.encode(self.codec, self.errors) for piece in in_pieces(text))])
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            why = f"The file's encoding, {self.codec}, cannot hold {printable(character)} (U+{ord(character):04X})"
            raise AgentlsError("file.encoding", f"{why}. Use an escape or another character.") from None


UTF8 = Encoding()


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    """Safe to show and to send: without the BOM, and with U+FFFD for each invalid byte. Empty for a binary file."""
    exact: str
    """The same, character for character, but `encoding.encode` turns it back into the very same bytes."""
    encoding: Encoding = UTF8
    binary: bool = False


_BINARY = Decoded("", "", binary=True)


def decode(data: bytes, likely: Encoding | None = None) -> Decoded:
    """`likely` settles how to take bytes that are not valid UTF-8."""
    for codec, bom in _BOMS.items():
        if data.startswith(bom):
            return _decode_as(data, Encoding(codec, bom)) or _BINARY
    if b"\0" in data[:SNIFFED]:
        return _unmarked_utf16(data) or _BINARY
    try:
        return Decoded(text := data.decode(), text)
    except UnicodeDecodeError as error:
        if likely is None or likely.bom or likely.is_wide:
            likely = _guess(data, _legacy_sample(error))
    return _decode_as(data, likely) or _decode_as(data, UTF8) or _BINARY


def to_text(data: bytes) -> str:
    """For what is only shown, such as a program's output: even binary data gives some text."""
    decoded = decode(data)
    return data.decode(errors="replace") if decoded.binary else decoded.text


def decodings_like(data: bytes, text: str) -> Iterator[Decoded]:
    """How an editor may have come from these bytes to `text`. It is told an encoding, and LSP does not say which."""
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = _legacy_sample(error).splitlines()[0]
        for codec in _EDITORS_CODECS.split():
            if line.decode(codec, "replace")[:-2] in text and (decoded := _decode_as(data, Encoding(codec))):
                yield decoded


def _guess(data: bytes, sample: bytes) -> Encoding:
    valid = data.decode(errors="ignore")
    accents = 0 if valid.isascii() else len(valid) - len(valid.encode("ascii", "ignore"))
    if accents and 2 * accents >= len(data) - len(valid.encode()):
        return UTF8  # with stray bytes: legacy text is seldom valid UTF-8 by chance
    name = _detect(sample)
    if name == "windows-1252" and not data.translate(None, _LATIN_1):
        name = "latin-1"  # whoever reads it may take it as that, so it must not be given a €
    return Encoding(_CODECS.get(name, name))


def _detect(sample: bytes) -> str:
    if sys.version_info >= (3, 15):  # the only binding of chardetng with wheels there, which takes no hint
        from rs_chardet import detect_rs_enc_name

        return detect_rs_enc_name(sample)
    from chardetng_py import detect  # type: ignore[import-untyped]

    return str(detect(sample, tld=b"uk"))  # in doubt Western European, as a lone £ or ï nearly always is


def _legacy_sample(error: UnicodeDecodeError) -> bytes:
    """Some lines that are not ASCII, from the first that is not UTF-8."""
    start = max(error.object.rfind(b"\n", 0, error.start) + 1, error.start - SNIFFED // 2)
    return b"".join(line for line in error.object[start : start + SNIFFED].splitlines(True) if not line.isascii())


def _decode_as(data: bytes, encoding: Encoding) -> Decoded | None:
    """None unless the bytes survive the round trip, as they do wherever each is one character."""
    with suppress(UnicodeError, AgentlsError):
        exact = data.removeprefix(encoding.bom).decode(encoding.codec, encoding.errors)
        if len(exact) == len(data) or encoding.encode(exact) == data:
            return Decoded(exact if encoding.codec == "latin-1" else printable(exact), exact, encoding)
    return None


def _unmarked_utf16(data: bytes) -> Decoded | None:
    head = data[:SNIFFED]
    for codec, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if len(head) >= 4 and 2 * high_bytes.count(0) > len(high_bytes):
            decoded = _decode_as(data, Encoding(codec))
            if decoded and not _CONTROL.search(decoded.text, 0, SNIFFED):
                return decoded
    return None


def printable(exact: str) -> str:
    with suppress(UnicodeEncodeError):
        # This is far quicker than the search for a stray.
        if exact.isascii() or all(piece.encode() for piece in in_pieces(exact)):
            return exact
    return _STRAY.sub("\ufffd", exact)

"""Bytes to text and back, so that what an edit does not touch comes back byte for byte."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass

from agentls.text.merge import join_lines, line_opcodes, split_lines
from agentls_protocol.errors import AgentlsError

BOMS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-32-le": codecs.BOM_UTF32_LE,  # before UTF-16, whose mark it begins with
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_SNIFFED = 8192
_STRAY = re.compile("[\ud800-\udfff]")
_DECODED_NON_ASCII = re.compile("[^\0-\x7f\udc80-\udcff]")
_WINDOWS_ONLY = re.compile(b"[\x80-\x9f]")
_CONTROL = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")


@dataclass(frozen=True, slots=True)
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def errors(self) -> str:
        """The error handler that carries invalid bytes through the text as lone surrogates."""
        return "surrogatepass" if self.codec.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + text.encode(self.codec, self.errors)
        except UnicodeEncodeError as error:
            character = text[error.start]
            raise AgentlsError(
                "file.encoding",
                f"The file's encoding, {self.codec}, cannot hold {printable(character)} (U+{ord(character):04X}). "
                "Use an escape or another character.",
            ) from None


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
    for codec, bom in BOMS.items():
        if data.startswith(bom):
            return decode_as(data, Encoding(codec, bom)) or _BINARY
    if b"\0" in data[:_SNIFFED]:
        return _unmarked_utf16(data) or _BINARY
    with suppress(UnicodeDecodeError):
        text = data.decode()
        return Decoded(text, text)
    if likely and not likely.bom and likely.errors == "surrogateescape" and (decoded := decode_as(data, likely)):
        return decoded
    exact = data.decode(errors="surrogateescape")
    if 4 * len(_DECODED_NON_ASCII.findall(exact)) >= len(_STRAY.findall(exact)):
        return Decoded(printable(exact), exact)  # legacy text is seldom valid UTF-8 by chance
    return decode_as(data, Encoding("windows-1252" if _WINDOWS_ONLY.search(data) else "latin-1")) or _BINARY


def decode_as(data: bytes, encoding: Encoding) -> Decoded | None:
    """None unless the bytes survive the round trip."""
    with suppress(UnicodeError, AgentlsError):
        exact = data.removeprefix(encoding.bom).decode(encoding.codec, encoding.errors)
        if encoding.encode(exact) == data:
            return Decoded(printable(exact), exact, encoding)
    return None


def _unmarked_utf16(data: bytes) -> Decoded | None:
    head = data[:_SNIFFED]
    for codec, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if len(head) >= 4 and 2 * high_bytes.count(0) > len(high_bytes):
            decoded = decode_as(data, Encoding(codec))
            if decoded and not _CONTROL.search(decoded.text, 0, _SNIFFED):
                return decoded
    return None


def printable(exact: str) -> str:
    return exact if exact.isascii() else _STRAY.sub("\ufffd", exact)


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def ending_of(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def restyle(old: str, new: str, ending: str = "\n") -> str:
    """`new`, written as `old` was: lines keep their endings and invalid bytes, and new ones take their neighbour's.

    `ending` is for when `old` has none to go by.
    """
    if "\r" not in old and printable(old) == old and (ending == "\n" or "\n" in old):
        return with_lf(new)
    old_lines, new_lines = split_lines(old), split_lines(with_lf(new))
    endings = [ending_of(line) for line in old_lines] or [ending]
    endings[-1] = endings[-1] or (endings[-2] if len(endings) > 1 else ending)
    old_bodies = [line.rstrip("\r\n") for line in old_lines]
    new_bodies = [line.rstrip("\n") for line in new_lines]
    pieces = []
    for tag, i1, i2, j1, j2 in line_opcodes([printable(body) for body in old_bodies], new_bodies):
        bodies = old_bodies[i1:i2] if tag == "equal" else _with_strays(old_bodies[i1:i2], new_bodies[j1:j2])
        for n, body in enumerate(bodies):
            pieces += [body, endings[max(0, min(i1 + n, i2 - 1))]]
    if pieces and not new_lines[-1].endswith("\n"):
        pieces.pop()
    return join_lines(pieces)


def _with_strays(old: list[str], new: list[str]) -> list[str]:
    """Puts the invalid bytes of changed lines back where the model copied their U+FFFD."""
    originals = iter(re.findall("[\ufffd\ud800-\udfff]", "".join(old)))
    return [re.sub("\ufffd", lambda _: next(originals, "\ufffd"), line) for line in new]

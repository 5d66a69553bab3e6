"""Frames in a stream of bytes: LSP's headers, or one message a line. No I/O."""

from collections.abc import Iterator

from agentls_protocol._transport import MAX_FRAME as MAX_FRAME

MAX_HEADER = 8 * 2**10
HEAD = 256


class BrokenFraming(Exception):
    """Nothing says where the next frame starts."""


class Oversized(bytes):
    """The start of a frame over the limit, which may hold the id to answer. The rest is skipped, and never held."""


class Lines:
    def __init__(self) -> None:
        self._line = bytearray()
        self._skipping = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        for index, piece in enumerate(data.split(b"\n")):
            if index:
                line, self._line, self._skipping = bytes(self._line), bytearray(), False
                if line.strip():
                    yield line
            if not self._skipping:
                self._line += piece
            if len(self._line) > MAX_FRAME:
                head, self._line, self._skipping = Oversized(self._line[:HEAD]), bytearray(), True
                yield head

    def frame(self, body: bytes) -> bytes:
        return body + b"\n"

    def frame_pieces(self, body: list[bytes]) -> list[bytes]:
        return [*body, b"\n"]


class Headers:
    def __init__(self) -> None:
        self._buffer = bytearray()
        self._length: int | None = None
        self._to_skip = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._buffer += data
        while self._buffer or self._length == 0:
            if self._to_skip:
                self._to_skip -= len(self._take(self._to_skip))
            elif self._length is None:
                self._length = self._header()
                if self._length is None:
                    return
            elif self._length > MAX_FRAME and len(self._buffer) >= HEAD:
                self._to_skip, self._length = self._length, None
                yield Oversized(self._buffer[:HEAD])
            elif len(self._buffer) >= self._length:
                body, self._length = self._take(self._length), None
                yield body
            else:
                return

    def frame(self, body: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)

    def frame_pieces(self, body: list[bytes]) -> list[bytes]:
        return [b"Content-Length: %d\r\n\r\n" % sum(map(len, body)), *body]

    def _take(self, count: int) -> bytes:
        taken = bytes(self._buffer[:count])
        del self._buffer[:count]
        return taken

    def _header(self) -> int | None:
        if self._buffer.startswith((b"{", b"[")):
            raise BrokenFraming("A message came without a Content-Length header. For one a line, use `stdio --lines`.")
        end = self._buffer.find(b"\r\n\r\n", 0, MAX_HEADER)
        if end < 0:
            if len(self._buffer) >= MAX_HEADER:
                raise BrokenFraming(f"No end of the header within {MAX_HEADER} bytes.")
            return None
        for line in self._take(end + 4).splitlines():
            name, _, value = (part.strip() for part in line.partition(b":"))
            if name.lower() == b"content-length" and value.isdigit() and len(value) < 19:
                return int(value)
        raise BrokenFraming("The header has no valid Content-Length.")

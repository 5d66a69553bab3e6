"""Server-sent events from bytes that may be split anywhere."""

from agentls.providers.types import ProviderError

MAX_EVENT = 16 * 1024 * 1024


class EventSplitter:
    def __init__(self) -> None:
        self.stray = bytearray()
        """The lines that are no part of any event: a body that is not a stream, or an error written into one."""
        self._line = bytearray()
        self._data = bytearray()
        self._is_error = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[tuple[bytes, bool]]:
        """The data of each event that is now whole, and whether the event is named `error`."""
        if self._after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        self._after_cr = chunk.endswith(b"\r")
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        events = []
        if end:
            events = self._read_lines((bytes(self._line) + chunk[:end]).splitlines())
            self._line.clear()
        self._line += chunk[end:]
        if len(self._line) + len(self._data) + len(self.stray) > MAX_EVENT:
            raise ProviderError("invalid-output", f"The provider sent a line or event of over {MAX_EVENT >> 20} MiB.")
        return events

    def _read_lines(self, lines: list[bytes]) -> list[tuple[bytes, bool]]:
        events = []
        data = self._data
        for line in lines:
            if line.startswith(b"data:"):
                data += line[5:]
                data += b"\n"
            elif not line:
                if event := bytes(data).strip():
                    events.append((event, self._is_error))
                data.clear()
                self._is_error = False
            elif line.startswith(b"event:"):
                self._is_error = line[6:].strip() == b"error"
            elif line.startswith(b"\xef\xbb\xbf"):
                events += self._read_lines([line[3:].lstrip(b"\xef\xbb\xbf")])
            elif not line.startswith((b":", b"id:", b"retry:")):
                self.stray += line.removeprefix(b"error:") + b"\n"  # llama.cpp has used a field of that name
        return events

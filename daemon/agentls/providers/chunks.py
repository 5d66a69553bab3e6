"""Has h11, the parser under httpcore2, hand over all the chunks that have arrived as one.

A provider sends each delta as a chunk, and taking one through its layers costs twice all that we do with it.
h11 has no option for this, so it is pinned. Whatever is not a plain, whole chunk is left to h11's own reader.
"""

import re
from typing import Any

import h11
from h11._readers import READERS, ChunkedReader

_NEXT_CHUNK = re.compile(rb"\r\n([1-9a-fA-F][0-9a-fA-F]{0,5})\r\n")


class _JoiningReader(ChunkedReader):
    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        if not (isinstance(event, h11.Data) and event.chunk_end):
            return event
        data, pieces, taken = bytes(buf), [event.data], 0
        while (head := _NEXT_CHUNK.match(data, taken)) and (end := head.end() + int(head[1], 16)) <= len(data):
            pieces.append(data[head.end() : end])
            taken = end
        buf.maybe_extract_at_most(taken)
        return h11.Data(b"".join(pieces), event.chunk_start, chunk_end=True)


def join_chunks() -> None:
    READERS[h11.SEND_BODY]["chunked"] = _JoiningReader  # type: ignore[index]

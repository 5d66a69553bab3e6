"""Cuts a large text into pieces for the work on it: one call for all of it would hold up every thread."""

from collections.abc import Iterator

_PIECE = 100_000


def in_pieces(text: str) -> Iterator[str]:
    """Each but the last ends with LF."""
    start = 0
    while start < len(text):
        yield text[start : (start := text.find("\n", start + _PIECE) + 1 or len(text))]

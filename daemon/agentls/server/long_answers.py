"""Serialises a long answer in pieces: one call for all of it, or one copy, would hold up every thread."""

from collections.abc import Iterator
from typing import Any

from agentls_protocol._json import dumps
from agentls_protocol.changes import ChangeList
from agentls_protocol.messages import AssistantMessage, Blob, FileDiff, MessagePage, ToolPart
from agentls_protocol.sessions import Exported
from agentls_protocol.worktrees import WorktreeDiff

_PIECE = 256_000
_LONG_DIFFS = 20_000
"""Characters. As hunks, they are many small objects."""
MAX_INLINE_MESSAGES = 5
"""Clients ask for such a page before a prompt, to learn the last `seq`. A thread would only delay it."""


def may_be_long(result: Any) -> bool:
    if isinstance(result, ChangeList):
        return sum(len(each.diff) + 300 for each in result.items) > _PIECE
    if isinstance(result, MessagePage):
        return len(result.items) > MAX_INLINE_MESSAGES or sum(len(each.diff) for each in _diffs(result)) > _LONG_DIFFS
    # Not a page of sessions: it has no `seq`, so no news of them may overtake it.
    return isinstance(result, Exported | Blob | WorktreeDiff)


def _diffs(page: MessagePage) -> Iterator[FileDiff]:
    for part in (part for each in page.items if isinstance(each, AssistantMessage) for part in each.parts):
        if isinstance(part, ToolPart):
            yield from part.proposed or (part.details and part.details.diffs) or ()


def in_pieces(request_id: Any, result: Any) -> list[bytes]:
    """The reply's JSON. What is long in a result is its first field. Blocks."""
    name, long = next(iter(result))
    hollow = dumps({"jsonrpc": "2.0", "id": request_id, "result": result.model_copy(update={name: long[:0]})})
    opening = f'"result":{{"{name}":'.encode()
    cut = hollow.index(opening) + len(opening) + 1
    pieces, piece = [], bytearray(hollow[:cut])
    for each in _contents(long):
        piece += each
        if len(piece) > _PIECE:
            pieces.append(bytes(piece))
            piece.clear()
    return [*pieces, bytes(piece) + hollow[cut:]]


def _contents(long: str | list[Any]) -> Iterator[bytes]:
    """Without the quotes or the brackets."""
    if isinstance(long, str):
        return (dumps(long[start : start + _PIECE])[1:-1] for start in range(0, len(long), _PIECE))
    return (b"," * bool(number) + dumps(item) for number, item in enumerate(long))

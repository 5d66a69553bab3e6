"""Tool calls on Chat Completions, which marks neither their start nor their end."""

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from agentls.providers.wires.base import Json, present
from agentls.providers.wires.parser import OpenCall, Parser, dump_text, is_json

_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


class _ObjectScanner:
    """Tells when a JSON object that comes in pieces has closed, reading each piece once."""

    def __init__(self) -> None:
        self._depth = 0
        self._in_string = False
        self._escaping = False

    def closes(self, piece: str) -> bool:
        closed = False
        if self._escaping and piece:
            piece, self._escaping = piece[1:], False
        for token in _STRUCTURE.findall(piece):
            if token == '"':
                self._in_string = not self._in_string
            elif token[0] == "\\":
                self._escaping = len(token) == 1
            elif not self._in_string:
                self._depth += 1 if token == "{" else -1
                closed = self._depth == 0
        return closed


@dataclass(slots=True)
class _Call:
    id: Any
    started: OpenCall
    scanner: _ObjectScanner = field(default_factory=_ObjectScanner)
    whole: bool = False
    said_empty: bool = False
    """It began with `{}` or `null`, which some gateways send ahead of the real arguments."""


class ChatCalls:
    """Indexes and ids can be missing, constant or new on every piece, so a name is what starts a call."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._by_index: dict[Any, _Call] = {}
        self._open: deque[_Call] = deque()
        self._early_id: Any = None

    def read(self, piece: Json) -> None:
        function = piece.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        text = dump_text(arguments) if isinstance(arguments, dict) else arguments or ""
        call = self._continued(piece, name, text)
        if call is None:
            call_id, self._early_id = piece.get("id") or self._early_id, None
            if not name and not text:
                self._early_id = call_id
                return
            call = _Call(call_id, self._parser.start_call(call_id, name))
            self._by_index[piece.get("index")] = self._by_index[None] = call
            self._open.append(call)
        call.started.state = {**(call.started.state or {}), **present(piece, "extra_content")} or None
        if text in ("{}", "null") and not call.started.pieces:
            call.said_empty = True
        elif text and not call.whole:
            self._parser.add_arguments(call.started, text)
            call.whole = call.scanner.closes(text) and is_json("".join(call.started.pieces))
        while self._open and self._open[0].whole:  # calls must start in the order in which they were made
            self._parser.end_call(self._open.popleft().started)

    def end_whole_ones(self) -> None:
        """For a reply that is cut off: the calls before the cut still count."""
        for call in self._open:
            if call.whole or (call.said_empty and not call.started.pieces):
                self._parser.end_call(call.started)

    def _continued(self, piece: Json, name: Any, text: str) -> _Call | None:
        call = self._by_index.get(piece.get("index"))
        if not name:
            return call or (None if piece.get("id") else self._by_index.get(None))
        if call is None or (piece.get("id") and piece["id"] != call.id):
            return None
        # The same name and id again are an echo, unless the call before is complete and here comes a different one.
        if call.id and name == call.started.name and _same_json(text, "".join(call.started.pieces) or "{}"):
            return call
        complete = call.whole or (call.said_empty and name != call.started.name)
        return None if complete and (text or "index" not in piece) else call


def _same_json(one: str, other: str) -> bool:
    return is_json(one) and is_json(other) and bool(from_json(one) == from_json(other))

"""Small questions about JSON text."""

import re
from typing import Any

from pydantic_core import from_json

from agentls_protocol._json import dumps

_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


def dump_text(value: Any) -> str:
    return dumps(value).decode()


def is_json(text: str | bytes) -> bool:
    try:
        from_json(text)
    except (ValueError, TypeError):
        return False
    return True


class ObjectScanner:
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

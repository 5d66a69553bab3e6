"""JSON from outside is refused with a ValueError, or read as the standard parser reads it.

What is accepted is within the depth limit, holds no lone surrogate, and can be written again.
"""

import json

from agentls_protocol._json import MAX_DEPTH, clean, dumps, loads

SEEDS = [
    b'{"id": 1, "method": "a", "params": {"b": [true, null, -1.5e3, "\\ud83d\\ude00 \\ud83d \xc3\xa9"]}}',
    *(b"[" * depth + b"]" * depth for depth in (MAX_DEPTH, MAX_DEPTH + 1, 2000)),
    *(b'{"a":' * depth + b'"\\udc00"' + b"}" * depth for depth in (MAX_DEPTH, MAX_DEPTH + 1)),
    b'["' + b"[{" * MAX_DEPTH + b'"]',
]
WORDS = [b"NaN", b"-Infinity", b"1e999", b"\\ud800", b"\\u0000", b"\xed\xa0\x80", b"\xef\xbb\xbf", b'{"a":', b"[[]]"]


def depth(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth, value.values() if isinstance(value, dict) else value), default=0)


def refuse(constant):
    raise ValueError(constant)


def check(data):
    try:
        expected = clean(json.loads(data.decode(), parse_constant=refuse))
        valid = depth(expected) <= MAX_DEPTH
    except (ValueError, RecursionError):
        valid = False
    try:
        value = loads(data)
    except ValueError:
        assert not valid
    else:
        assert valid
        assert value == expected
        json.dumps(value, ensure_ascii=False).encode()
        assert depth(loads(dumps(value))) == depth(value)

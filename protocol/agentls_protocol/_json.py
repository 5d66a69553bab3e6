"""JSON where it enters and leaves: bounded, and free of the lone surrogates that UTF-8 cannot hold."""

import json
from typing import Any, NoReturn

from pydantic_core import PydanticSerializationError, ValidationError, from_json, to_json

MAX_DEPTH = 100
MAX_VALUES = 500_000
"""Parsed, each takes dozens of times the two or three bytes that can spell it."""
MAX_DOCUMENT_VALUES = 2_000_000
"""For what other programs write: a notebook, their settings, or an MCP server's answer."""
_PIECE = 2**20


def problems(error: ValidationError) -> str:
    """What is wrong with some data, on one line. It names the keys and never the values, which may be secret."""
    found = error.errors(include_url=False, include_input=False)[:5]
    said = ((".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ")) for each in found)
    *earlier, last = (f"{place}: {message}" if place else message for place, message in said)
    return "; ".join([*(each.removesuffix(".") for each in earlier), last])


def loads(text: bytes | str) -> Any:
    """Parses JSON from outside. Raises ValueError with the reason."""
    data = clean(text).encode() if isinstance(text, str) else text
    check_values(data, MAX_VALUES)
    too_deep = ValueError(f"nested more than {MAX_DEPTH} levels deep")
    try:
        value = from_json(data, allow_inf_nan=False)
    except ValueError:
        try:  # the standard parser lets lone surrogates in, and editors do send them
            value = clean(json.loads(data.decode(), parse_constant=_refuse))
        except RecursionError:
            raise too_deep from None
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH and is_too_deep(value):
        raise too_deep
    return value


def check_values(data: bytes, most: int = MAX_DOCUMENT_VALUES) -> None:
    """Raises ValueError for JSON that would swell as it is parsed."""
    if len(data) > most and _marks(data) > most and _marks_outside_strings(data) > most:
        raise ValueError(f"it has more than {most:,} values")


def dumps(value: Any) -> bytes:
    """Serialises plain data and wire types alike."""
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:
        return to_json(clean(value), inf_nan_mode="null")


def clean(value: Any) -> Any:
    """Replaces each lone surrogate with U+FFFD, which keeps UTF-16 positions true."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item) for item in value]
    return clean(value.model_dump()) if hasattr(value, "model_dump") else value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def _marks(data: bytes) -> int:
    """One of these comes before every value but the outermost."""
    return data.count(b",") + data.count(b"[") + data.count(b"{")


def _marks_outside_strings(data: bytes) -> int:
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    count = inside = 0
    for start in range(0, len(data), _PIECE):
        stretches = data[start : start + _PIECE].split(b'"')
        count += _marks(b"".join(stretches[inside::2]))
        inside = (inside + len(stretches) - 1) % 2
    return count


def is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return False
    return True


def dig(value: Any, *keys: str) -> Any:
    """None wherever the JSON is not as expected."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value

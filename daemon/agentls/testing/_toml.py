"""Laying one TOML document over another."""

import json
from collections.abc import Iterator
from typing import Any


def merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = {key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict)}
    return under | over | {key: merged(under[key], over[key]) for key in tables}


def dumps(document: dict[str, Any]) -> str:
    return "".join(f"{line}\n" for line in _table(document, ()))


def _table(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    values = {key: value for key, value in table.items() if not isinstance(value, dict)}
    if path and (values or not table):
        yield f"\n[{'.'.join(map(_key, path))}]"
    yield from (f"{_key(key)} = {_value(value)}" for key, value in values.items())
    for key, value in table.items():
        if key not in values:
            yield from _table(value, (*path, key))


def _key(key: str) -> str:
    return key if key.isascii() and key.isidentifier() else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)} = {_value(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)

"""`host` in a Python cell: `submit_output(value)` and `save_artifact(name, data=None, media_type=None)`."""

# This file's text is run inside the kernel, whose Python may be old and need not have agentls.
from __future__ import annotations

import base64
import json
import os
import sys
from typing import Any

REQUEST = "agentls-host:"
"""Starts a prompt for input that is really a request. The input channel is the one way back that every kernel has."""
MAX_ARTIFACT_BYTES = 20_000_000


def submit_output(value: Any) -> None:
    """Gives the turn its result. Raises ValueError if it does not fit the output schema."""
    _ask({"submit": value})


def save_artifact(
    name: str | os.PathLike[str], data: bytes | str | None = None, media_type: str | None = None
) -> dict[str, Any]:
    """Stores a new version of `name` with the session: `data`, or without it the file at that path."""
    if data is None:
        with open(name, "rb") as file:
            data = file.read(MAX_ARTIFACT_BYTES + 1)
        name = os.path.basename(name)
    if isinstance(data, str):
        data = data.encode()
    if len(data) > MAX_ARTIFACT_BYTES:
        raise ValueError(f"An artifact holds at most {MAX_ARTIFACT_BYTES // 10**6} MB.")
    return _ask({"name": os.fspath(name), "data": base64.b64encode(data).decode(), "mediaType": media_type})


def _ask(request: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(request, default=_plain, allow_nan=False)
    reply: dict[str, Any] = json.loads(sys.modules["IPython"].get_ipython().kernel.raw_input(REQUEST + text))
    if "error" in reply:
        raise ValueError(reply["error"])
    return reply


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # numpy's and pandas' arrays and scalars
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} is not JSON. Use dicts, lists, strings and numbers.")

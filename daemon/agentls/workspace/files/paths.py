"""One name for each file: its resolved path. A buffer with no file goes by its URI, held in a relative `Path`."""

import os
import re
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from agentls_protocol.errors import AgentlsError

_UNTITLED = re.compile(r"untitled:|[A-Za-z][A-Za-z0-9+.-]+://")


def absolute(name: str, workspace: Path) -> str:
    """What a model or a client wrote, as an absolute path with its symlinks still in it, or as a buffer's URI."""
    if name.startswith("file:/"):
        name = unquote(urlsplit(name).path, errors="surrogateescape")
    if not name or "\0" in name:
        raise AgentlsError("file.invalid-path", f"{name!r} is not a path.")
    if _UNTITLED.match(name):
        return name
    return os.path.join(workspace, os.path.expanduser(name) if name.startswith("~/") else name)


def resolve(name: str, workspace: Path) -> Path:
    name = absolute(name, workspace)
    return Path(os.path.realpath(name) if name.startswith("/") else name)


def from_uri(uri: str) -> Path:
    return resolve(uri, Path("/")) if uri.startswith("file:/") else Path(uri)


def to_uri(path: Path) -> str:
    return str(path) if is_untitled(path) else path.as_uri()


def is_untitled(path: Path) -> bool:
    return not str(path).startswith("/")


def display(path: Path, workspace: Path) -> str:
    """Relative to the workspace, if it is inside."""
    return str(path).removeprefix(f"{workspace}/")


@lru_cache(maxsize=64)
def as_path(folder: str) -> Path:
    """For a folder that every step needs: parsing and hashing a `Path` afresh is slow."""
    return Path(folder)

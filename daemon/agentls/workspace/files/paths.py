"""One name for each file: its resolved path on disk, or the URI of a buffer that only an editor has."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from agentls.platform.spelling import would_be_same
from agentls.process.relocation import real_path
from agentls.text.paths import MAX_PATH, TOO_LONG
from agentls_protocol.errors import AgentlsError

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_SURELY_URI = re.compile(rf"untitled:|{_SCHEME.pattern}/")
_FILE_URI = re.compile(r"file:(?=/)(?://[^/]*)?([^?#]*)")


@dataclass(frozen=True, slots=True)
class Uri:
    text: str
    """Exactly as the editor spells it."""

    def __str__(self) -> str:
        return self.text


FileId = Path | Uri


def absolute(name: str, workspace: Path) -> str:
    """A path or a `file:` URI as an absolute path, with its symlinks still in it."""
    if uri := _FILE_URI.match(name):
        name = unquote(uri[1], errors="surrogateescape")
    if not name or "\0" in name:
        raise AgentlsError("file.invalid-path", f"{name!r} is not a path.")
    if len(name) > MAX_PATH:
        raise AgentlsError("file.invalid-path", TOO_LONG)
    return os.path.join(workspace, os.path.expanduser(name) if name.startswith("~/") else name)


def resolve(name: str, workspace: Path, buffers: Collection[FileId] = ()) -> FileId:
    """The file that a model or a client means. `output:a` could be either: it is a URI if it is among `buffers`."""
    if ":" in name and not name.startswith(("/", "file:/")):
        if Uri(name) in buffers:
            return Uri(name)
        for uri in buffers:
            # Models drop percent-escapes, and 0.1.0 stored and showed a URI as `Path` spells it, with single slashes.
            if isinstance(uri, Uri) and (unquote(name) == unquote(uri.text) or name == str(Path(uri.text))):
                return uri
        scheme = _SCHEME.match(name)
        if _SURELY_URI.match(name) or (scheme and not os.path.isdir(workspace / scheme[0])):
            return Uri(name)
    file = Path(path := real_path(absolute(name, workspace)))
    if file in buffers:
        return file
    # A buffer keeps its spelling if its file is not saved yet, or is renamed only in case.
    return next((each for each in buffers if isinstance(each, Path) and would_be_same(path, str(each))), file)


def from_uri(uri: str) -> FileId:
    return resolve(uri, Path("/")) if uri.startswith(("/", "file:/")) else Uri(uri)


def to_uri(file: FileId) -> str:
    return file.text if isinstance(file, Uri) else file.as_uri()


def from_stored(name: str) -> FileId:
    """The reverse of `str(file)`."""
    return Path(name) if name.startswith("/") else Uri(name)


def is_within(file: FileId, other: FileId) -> bool:
    """Whether `other` is the file itself, or a folder above it."""
    return file.is_relative_to(other) if isinstance(file, Path) and isinstance(other, Path) else file == other


def display(file: FileId, workspace: Path) -> str:
    """Relative to the workspace, if it is inside."""
    return str(file).removeprefix(f"{workspace}/")


@lru_cache(maxsize=64)
def as_path(folder: str) -> Path:
    """For a folder that every step needs: parsing and hashing a `Path` afresh is slow."""
    return Path(folder)

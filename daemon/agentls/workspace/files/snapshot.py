"""A file as it was at one moment, and a change to it."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from agentls.text.encoding import Decoded, decode
from agentls.text.lines import with_lf
from agentls.text.merge import merge3
from agentls.text.pieces import in_pieces
from agentls.workspace.files.buffers import Buffer
from agentls.workspace.files.editor import Editor
from agentls.workspace.files.paths import FileId
from agentls_protocol.errors import AgentlsError


class Held(NamedTuple):
    """The buffer through which a file is changed."""

    editor: Editor
    buffer: Buffer
    shown: Buffer
    """That buffer as it was when the file was read."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    path: FileId
    data: bytes | None
    """The bytes that saving it would give. None if there is no such file."""
    decoded: Decoded
    unsaved: bool = False
    conflict: bool = False
    """It is unsaved, and the disk has changed too."""
    notes: tuple[str, ...] = ()
    """What the model should know of where this text comes from."""
    held: Held | None = None

    @property
    def text(self) -> str:
        return self.decoded.text


@dataclass(frozen=True, slots=True)
class FileEdit:
    base: Snapshot
    data: bytes | None
    """What `base` should become. None deletes it."""
    mode: int | None = None
    """The permission bits, if the file is new; or `S_IFLNK`."""
    moved_from: FileId | None = None

    def onto(self, now: Snapshot) -> bytes | None:
        """The same change, made to the file as it is now."""
        base = self.base
        if now.data in (base.data, self.data):
            return self.data
        if base.data is None:
            raise conflict(now.path, "someone else has created it")
        if now.data is None:
            raise conflict(now.path, "it has been deleted")
        ours = None if self.data is None else decode(self.data, base.decoded.encoding)
        if ours is None or ours.binary or base.decoded.binary or now.decoded.binary:
            raise conflict(now.path, "someone else has changed it")
        merged = merge3(base.decoded.exact, ours.exact, now.decoded.exact)
        if merged is None:
            raise conflict(now.path, "someone else has changed the same lines")
        return now.decoded.encoding.encode(merged)


@dataclass(frozen=True, slots=True)
class Applied:
    path: FileId
    before: bytes | None
    after: bytes | None
    notes: tuple[str, ...] = ()
    editor: Editor | None = None
    """The one whose buffer was changed, if any."""
    formatted: bytes | None = None
    """What the editor made of `after` as it saved it, if that differs."""
    unsaved: bool = False
    """Before it is made: that buffer has unsaved text, or is to keep the change unsaved."""


def conflict(path: FileId, why: str) -> AgentlsError:
    return AgentlsError("file.conflict", f"Since {path} was read, {why}. Read it again.")


def fingerprint(text: str) -> str:
    """Tells whether the model has seen a text. It never sees line endings, so they do not count."""
    hashed = hashlib.blake2b(digest_size=12)
    for piece in in_pieces(text):
        hashed.update(with_lf(piece).encode(errors="surrogatepass"))
    return hashed.hexdigest()

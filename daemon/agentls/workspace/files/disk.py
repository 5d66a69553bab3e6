"""Reading without hanging, and writing without ever leaving half a file."""

import errno
import glob
import os
import secrets
import stat
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from agentls.platform.filesystem import copy_metadata, folders_locked, is_own, open_to_read, set_owner, sync_folder
from agentls.platform.spelling import would_be_same
from agentls.process.relocation import reach, real_path, unreached
from agentls.workspace.files.paths import FileId, Uri
from agentls_protocol.errors import AgentlsError

MAX_FILE_BYTES = 20_000_000
"""Of a file that is read or edited."""
MAX_INLINE = 128_000
"""Up to this many bytes are read on the event loop: a thread hop would cost more."""
_SYNCED_AT_ONCE = 16
_SECTOR = 512
_LOCK_PATIENCE = 2.0
"""Seconds. Another daemon holds a folder for a moment, but any program may lock one for good."""

_LINK = b"\0a symbolic link to\0"
_KINDS = {stat.S_IFDIR: "a directory", stat.S_IFIFO: "a FIFO", stat.S_IFSOCK: "a socket"}


class Stale(Exception):
    """The text changed after it was read. Nothing was written, so it is safe to read again and retry."""


class Write(NamedTuple):
    path: Path
    before: bytes | None
    """What the file must still hold. None stands for no file, here and below."""
    after: bytes | None
    mode: int | None = None
    """For a new file. `S_IFLNK` makes a link of what `as_link` gave."""


def as_link(target: bytes) -> bytes:
    """A symbolic link as the content of a binary file, which is how review keeps one."""
    return _LINK + target


def link_target(data: bytes | None) -> bytes | None:
    return data.removeprefix(_LINK) if data and data.startswith(_LINK) else None


def read_link(path: FileId) -> bytes | None:
    """None if it is no link."""
    if isinstance(path, Path):
        with suppress(OSError):
            return as_link(os.readlink(os.fsencode(reach(path))))
    return None


def remove_empty_folders(folder: Path, top: Path) -> None:
    """From `folder` up to `top`, and that too."""
    with suppress(OSError):
        while folder.is_relative_to(top):
            with suppress(FileNotFoundError):
                reach(folder).rmdir()
            folder = folder.parent


def stamp(path: FileId | str) -> tuple[int, int, int] | None:
    """Cheap to get, and different after nearly every write. The size comes first."""
    if not (name := str(path)).startswith("/"):
        return None
    try:
        status = os.stat(reach(name))
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns, status.st_ino


def modified(path: FileId | str) -> int | None:
    """When it was last written, in nanoseconds."""
    try:
        return os.lstat(reach(name)).st_mtime_ns if (name := str(path)).startswith("/") else None
    except OSError:
        return None


async def read(path: FileId) -> bytes | None:
    large = (found := stamp(path)) and found[0] > MAX_INLINE
    return await anyio.to_thread.run_sync(read_blocking, path) if large else read_blocking(path)


def read_blocking(path: FileId) -> bytes | None:
    if isinstance(path, Uri):
        return None
    try:
        status = os.stat(reach(path))  # before opening: opening a FIFO or a device has effects of its own
        if not stat.S_ISREG(status.st_mode):
            kind = _KINDS.get(stat.S_IFMT(status.st_mode), "a device")
            raise AgentlsError("file.not-regular", f"{path} is {kind}, not a file.")
        if status.st_size > MAX_FILE_BYTES:
            raise too_large(str(path), status.st_size)
        descriptor = open_to_read(reach(path))
        try:
            chunks: list[bytes] = []
            while len(chunks) * MAX_INLINE <= 2 * MAX_FILE_BYTES and (chunk := os.read(descriptor, MAX_INLINE)):
                chunks.append(chunk)
            return b"".join(chunks)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise AgentlsError("file.unreadable", f"Cannot read {path}: {error.strerror}.") from None


def too_large(what: str, size: int) -> AgentlsError:
    excess = f"{size / 1e6:,.0f} MB, over the limit of {MAX_FILE_BYTES // 10**6} MB"
    return AgentlsError("file.too-large", f"{what} is too large: {excess}. Use grep, or a command such as head or sed.")


def commit(writes: Sequence[Write]) -> None:
    """Makes all the writes or none. Blocks.

    Whatever can run out of space is done first, on the side. Each file then changes by a rename, or, where a rename
    would break a hard link or change the owner, in place with a copy of the old bytes kept until it is over.
    """
    staged = [_Staged(write._replace(path=reach(write.path))) for write in writes]
    try:
        for current in staged:
            current.make_way()
        for current, prepare in zip(staged, _preparing(staged), strict=True):  # noqa: B007 (an error names it)
            prepare()
        # Or another daemon could write between the check and the rename. A file's own lock would not survive that.
        with folders_locked((each.path.parent for each in staged), _LOCK_PATIENCE):
            if any((read_link(write.path) or read_blocking(write.path)) != write.before for write in writes):
                raise Stale
            for current in staged:
                current.install()
    except OSError as error:
        damage = " ".join(filter(None, (each.restore() for each in reversed(staged))))
        message = f"Cannot write {unreached(current.path)}: {error.strerror}. {damage}".rstrip()
        raise AgentlsError("file.partly-changed" if damage else "file.unwritable", message) from None
    finally:
        for each in reversed(staged):
            each.remove_leftovers()
        for folder in {folder for each in staged for folder in each.folders()}:
            sync_folder(folder)  # before the store says what came of it


def _preparing(staged: Sequence["_Staged"]) -> list[Callable[[], None]]:
    """What to call for each, which raises if it fails. Many are synced at once, so that they share the disk's waits."""
    if len(staged) < _SYNCED_AT_ONCE:
        return [each.prepare for each in staged]
    with ThreadPoolExecutor(_SYNCED_AT_ONCE) as pool:
        return [pool.submit(each.prepare).result for each in staged]


def may_write_in_place(path: Path) -> bool:
    path = reach(path)
    with suppress(OSError):
        return (status := os.stat(path)).st_nlink > 1 or not is_own(status) or not os.access(path.parent, os.W_OK)
    return True


def recover(write: Write) -> bytes | None:
    """Tidies up after a `commit` that was killed, and returns what the file holds. Blocks, and is safe to kill."""
    path, before, after = reach(write.path), write.before or b"", write.after or b""
    _check_no_symlink(path.parent)
    new, old = ([*_folder_for(path, role).glob(glob.escape(_aside(path, role)) + "?" * 8)] for role in ("new", "old"))
    found = (link := read_link(path)) or read_blocking(path)
    was_in_place = old and not link and write.after is not None
    if was_in_place and found is not None and found not in (before, after) and _is_torn(found, before, after):
        _overwrite(path, found := after)
    for spare in new + (old if found in (write.before, write.after) else []):
        spare.unlink(missing_ok=True)
    sync_folder(path.parent)
    return found


def _is_torn(found: bytes, before: bytes, after: bytes) -> bool:
    """Whether a write in place can have left this. A kill stops it anywhere, and a power cut keeps any sectors."""
    written = len(os.path.commonprefix([found, after]))  # noqa: RUF071
    if written and found[written:] == before[written:]:
        return True
    size = len(found)
    old, new = (text[:size].ljust(size, b"\0") for text in (before, after))
    sectors = (slice(start, start + _SECTOR) for start in range(0, size, _SECTOR))
    versions = old, new, after + before[len(after) :]
    return size in (len(before), len(after)) and all(any(found[at] == it[at] for it in versions) for at in sectors)


def _check_no_symlink(path: Path) -> None:
    """A file's name was resolved when it was allowed. Through a newer symlink, a write would land elsewhere."""
    if (real := real_path(name := str(unreached(path)))) != name and not would_be_same(real, name):
        raise OSError(errno.ELOOP, "it now leads through a symlink")


def _aside(path: Path, role: str) -> str:
    return f".{path.name[:50]}.agentls-{role}-"


def _folder_for(path: Path, role: str) -> Path:
    return Path(tempfile.gettempdir()) if role == "old" and not os.access(path.parent, os.W_OK) else path.parent


class _Staged:
    def __init__(self, write: Write) -> None:
        self.path, self.before, self.after, self._mode = write
        self._leftovers: list[Path] = []
        self._new: Path | None = None
        self._old: Path | None = None
        self._touched = self._is_link = False

    def make_way(self) -> None:
        self._is_link = link_target(self.before) is not None and self.path.is_symlink()
        _check_no_symlink(self.path.parent if self._is_link else self.path)
        if self.before is None:
            for folder in reversed([parent for parent in self.path.parents if not parent.exists()]):
                folder.mkdir(exist_ok=True)
                self._leftovers.append(folder)

    def prepare(self) -> None:
        if self._mode == stat.S_IFLNK:
            self._new = self._name_aside("new", self.path.parent)
            os.symlink(link_target(self.after) or b"", self._new)
            return
        if self.before is None or self._is_link:
            if self.after is not None:
                self._new = self._put_aside("new", self.after, private=self._mode is not None)
                if self._mode is not None:
                    self._new.chmod(self._mode)
            return
        status = os.stat(self.path)
        if not status.st_mode & 0o222 or not os.access(self.path, os.W_OK):  # `access` lets root through
            raise PermissionError(errno.EACCES, "it is read-only")
        if self.after is not None and status.st_nlink == 1:
            with suppress(PermissionError):  # the folder is read-only, or the file is someone else's
                self._new = self._put_aside("new", self.after, like=status)
        if self.after is not None and self._new is None:
            self._old = self._put_aside("old", self.before, private=True)
            sync_folder(self._old.parent)  # the copy tells recovery that the file may be torn

    def install(self) -> None:
        if self._new:
            os.replace(self._new, self.path)
        elif self.after is None:
            self._old = self._name_aside("old", self.path.parent)
            os.rename(self.path, self._old)
        else:
            self._touched = True  # from the first byte on
            _overwrite(self.path, self.after)
        self._touched = True

    def restore(self) -> str | None:
        """Says what is wrong, if the file could not be put back."""
        if not self._touched:
            return None
        try:
            if self.before is None:
                os.unlink(self.path)
            elif self.after is None and self._old:
                os.rename(self._old, self.path)
            elif self.path.read_bytes() != self.before:
                _overwrite(self.path, self.before)
        except OSError:
            if self._old is None:
                return f"{self.path} was changed and could not be put back."
            self._leftovers.remove(self._old)
            return f"{self.path} may be damaged: its old content is in {self._old}."
        return None

    def folders(self) -> set[Path]:
        """Those in which it has changed a name."""
        return {path.parent for path in self._leftovers}

    def remove_leftovers(self) -> None:
        """The spare copies go, and the new folders that have stayed empty."""
        for path in reversed(self._leftovers):
            with suppress(OSError):
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()

    def _name_aside(self, role: str, folder: Path) -> Path:
        self._leftovers.append(path := folder / f"{_aside(self.path, role)}{secrets.token_hex(4)}")
        return path

    def _put_aside(self, role: str, data: bytes, *, like: os.stat_result | None = None, private: bool = False) -> Path:
        path = self._name_aside(role, _folder_for(self.path, role))
        mode = 0o600 if like or private else 0o666
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            if like:
                set_owner(file.fileno(), like.st_uid, like.st_gid)
                copy_metadata(self.path, path)
                os.utime(path)
            os.fsync(file.fileno())
        return path


def _overwrite(path: Path, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())

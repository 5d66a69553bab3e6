"""Calls on files."""

import errno
import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agentls.platform import MACOS

_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4
_MAX_LOCKS = 64
"""Each takes a descriptor."""

read_at = os.pread
write_at = os.pwrite
set_owner = os.fchown


def open_to_read(path: str | os.PathLike[str], *, follow: bool = True) -> int:
    """Does not wait for a writer if the path is a pipe. Without `follow`, a link is refused."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))


def is_own(status: os.stat_result) -> bool:
    return (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def copy_metadata(source: os.PathLike[str], target: os.PathLike[str]) -> None:
    """The mode, ACLs and extended attributes. Raises `PermissionError` if the target cannot have them."""
    if not MACOS:
        shutil.copystat(source, target)
        return
    import ctypes

    # There `copystat` leaves out attributes such as Finder's tags, and would mark plain data as compressed.
    os.chmod(target, stat.S_IMODE(os.stat(source).st_mode))
    if ctypes.CDLL(None).copyfile(os.fsencode(source), os.fsencode(target), None, _COPYFILE_ACL | _COPYFILE_XATTR):
        raise PermissionError(errno.EPERM, "its attributes cannot be copied")


def sync_data(descriptor: int) -> None:
    """Returns once the data would survive a power cut. On macOS, `fsync` leaves it in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, full_sync)
    else:
        os.fdatasync(descriptor)


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Makes its names survive a power cut, unless it is unreadable or its file system refuses."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_path(file: str | os.PathLike[str]) -> None:
    """Makes its name survive a power cut, and those of the folders above it, which may be as new."""
    for folder in Path(file).parents:
        sync_folder(folder)


@contextmanager
def folders_locked(folders: Iterable[os.PathLike[str]], patience: float) -> Iterator[None]:
    """Takes turns with whoever else locks them. It goes on without a lock that cannot be had, or not in time."""
    deadline = time.monotonic() + patience
    with ExitStack() as held:
        for folder in sorted(set(map(os.fspath, folders)))[:_MAX_LOCKS]:  # in order, so no two wait for each other
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                held.callback(os.close, descriptor)
                while not _try_lock(descriptor) and time.monotonic() < deadline:
                    time.sleep(0.001)
        yield


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def is_root() -> bool:
    return os.geteuid() == 0


def set_mode(path: str | os.PathLike[str], mode: int) -> None:
    """Refuses a link."""
    with open(open_to_read(path, follow=False), "rb") as file:
        os.fchmod(file.fileno(), mode)


def can_run_programs(folder: str) -> bool:
    """Whether we can put a program there and run it. For Linux."""
    return os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & os.ST_NOEXEC

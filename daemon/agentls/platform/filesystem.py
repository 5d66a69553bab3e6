"""Calls on files."""

import fcntl
import os

read_at = os.pread
write_at = os.pwrite
set_owner = os.fchown


def open_to_read(path: str | os.PathLike[str], *, follow: bool = True) -> int:
    """Does not wait for a writer if the path is a pipe. Without `follow`, a link is refused."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))


def is_own(status: os.stat_result) -> bool:
    return (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())


def sync_data(descriptor: int) -> None:
    """Returns once the data would survive a power cut. On macOS, `fsync` leaves it in the drive's cache."""
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        fcntl.fcntl(descriptor, full_sync)
    else:
        os.fdatasync(descriptor)

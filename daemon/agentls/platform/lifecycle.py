"""What the daemon does to its own process: detach, take the lock, set its limits."""

import _socket
import fcntl
import os
import resource
from contextlib import suppress
from typing import NoReturn

from agentls.platform import LINUX, MACOS

USERS_DESCRIPTOR_LIMIT, _HARD_LIMIT = resource.getrlimit(resource.RLIMIT_NOFILE)
"""The soft limit that the daemon was started with. Commands get it back: `select` fails on a high descriptor."""
MAX_DESCRIPTORS = 10_240 if MACOS else 65_536
_NETWORK = "nfs nfs4 cifs smb3 afs ceph lustre gpfs beegfs fuse.sshfs fuse.glusterfs fuse.ceph-fuse fuse.rclone"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def detach(argv: list[str]) -> NoReturn:
    """Goes on as another program, with no parent or terminal. On macOS, a forked child that does not exec can crash."""
    if os.fork():
        os._exit(0)
    os.setsid()
    # An editor waits for every holder of its pipes.
    os.closerange(3, min(max(USERS_DESCRIPTOR_LIMIT, 1024), MAX_DESCRIPTORS))
    os.execv(argv[0], argv)


def limit_memory(most: int) -> None:
    """Bytes of data, unless a lower limit holds already. Only Linux enforces it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if LINUX and not 0 <= soft <= most:
        resource.setrlimit(resource.RLIMIT_DATA, (most, hard))


def take_lock(path: str) -> bool:
    """It is held until the process ends, however it ends. The file then names its holder."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    with suppress(OSError):  # a full disk must not keep the daemon from starting
        os.ftruncate(descriptor, os.write(descriptor, os.fsencode(f"{os.getpid()} {os.uname().nodename}")))
    return True


def lock_holder(path: str) -> tuple[str | None, bool]:
    """The other machine that the lock's file names, and whether it names a live process of this one."""
    with open(path, errors="replace") as file:
        pid, _, host = file.read(300).partition(" ")
    if host != os.uname().nodename:
        return host or None, False
    try:
        os.kill(int(pid), 0)
    except (OSError, ValueError):
        return None, False
    return None, True


def boot_id() -> str:
    """It is new each time that the machine starts."""
    if LINUX:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
    import ctypes

    found, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    ctypes.CDLL(None).sysctlbyname(b"kern.bootsessionuuid", found, ctypes.byref(size), None, ctypes.c_size_t(0))
    return found.value.decode()


def listens(path: str) -> bool:
    socket = _socket.socket(_socket.AF_UNIX)
    try:
        socket.settimeout(1)
        return socket.connect_ex(path) == 0
    finally:
        socket.close()


def network_file_system(folder: str) -> str | None:
    """Its type, if the folder is on one. Only Linux tells."""
    device = os.stat(folder).st_dev
    if LINUX and os.major(device) == 0:  # no disk is behind it
        with suppress(OSError), open("/proc/self/mountinfo", errors="replace") as mounts:
            kinds = (
                line.partition(" - ")[2].split()[0] for line in mounts if line.split()[2] == f"0:{os.minor(device)}"
            )
            return next((kind for kind in kinds if kind in _NETWORK.split()), None)
    return None


def raise_descriptor_limit() -> None:
    """Each client and command takes a few descriptors, and the usual soft limit is 256 or 1,024."""
    wanted = MAX_DESCRIPTORS if _HARD_LIMIT == resource.RLIM_INFINITY else min(MAX_DESCRIPTORS, _HARD_LIMIT)
    if 0 <= USERS_DESCRIPTOR_LIMIT < wanted:
        with suppress(OSError, ValueError):  # the system has a lower ceiling; running out is reported when it happens
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, _HARD_LIMIT))


def keep_heap_small() -> None:
    """Has glibc give freed memory back: large blocks stay off the heap, its top is trimmed, and threads share it.

    By itself, once it has freed a large block it takes such from its heap, where one huge message then stays for good.
    """
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2 << 20)
        mallopt(_M_TRIM_THRESHOLD, 8 << 20)
        mallopt(_M_ARENA_MAX, 1)  # else each thread keeps a heap, and what it frees serves no other

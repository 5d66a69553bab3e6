"""Lets a command rename a file onto a mounted one, as `sed -i` and most formatters do. The kernel would refuse.

A seccomp filter hands the command's renames, and no other call, to a thread of its warden. That copies the new text
into the mounted file, makes a backup by copying, and lets every other rename go on. It runs in the supervisor, so it
imports nothing of ours.
"""

import _thread
import ctypes
import errno
import fcntl
import os
import stat
import struct
from collections.abc import Collection
from contextlib import ExitStack, suppress

O_PATH = 0o10000000
"""Linux's. `os` lacks it in a Python that was built for old systems too, as many of conda's were."""
_MACHINES: dict[str, tuple[int, int, int, int, int]] = {
    # The architecture's number, then those of seccomp, rename, renameat and renameat2.
    "x86_64": (0xC000003E, 317, 82, 264, 316),
    "aarch64": (0xC00000B7, 277, -1, 38, 276),
}
_LIBC = ctypes.CDLL(None, use_errno=True)
_OPENAT2, _NO_MOUNT, _NO_LINK, _IN_ROOT, _AT_FDCWD, _NO_REPLACE = 437, 1, 4, 0x10, -100, 1
_BACKUP_MARKS = (b".", b"~", b"_", b"-")
_SET_FILTER, _SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 1, 4, 8, 32
_LOAD, _IF_EQUAL, _RETURN, _ALLOW, _NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND, _GO_ON = 0xC0502100, 0xC0182101, 1
_CALL, _ANSWER = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


def redirect(files: Collection[str]) -> None:
    """For all that this thread starts from now on. Where the system cannot, such renames fail as busy."""
    if os.uname().machine not in _MACHINES:
        return
    architecture, seccomp, *calls = _MACHINES[os.uname().machine]
    try:
        os.close(_open(_AT_FDCWD, b"/", O_PATH, _IN_ROOT))  # Linux 5.6, which also has all else that is used here
    except OSError:
        return
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 0, 4, architecture), (_LOAD, 0, 0, 0)]
    steps += [(_IF_EQUAL, 3 - place, 0, call & 0xFFFFFFFF) for place, call in enumerate(calls)]
    steps += [(_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    # Their folders cannot be moved either: the mounts would go along, and the editor's buffers would not.
    paths = {file.rsplit("/", up)[0] for file in files for up in range(file.count("/"))}
    names = {os.fsencode(os.path.basename(path)) for path in paths}
    mounted = {_identity(os.stat(path)) for path in paths}
    for flags in (_WAIT_KILLABLE, 0):  # the first is new in Linux 5.19
        if (listener := _LIBC.syscall(seccomp, _SET_FILTER, flags | _SPEC_ALLOW | _NEW_LISTENER, program)) >= 0:
            _thread.start_new_thread(_serve, (listener, calls, names, mounted))
            return


def _serve(listener: int, calls: list[int], names: set[bytes], mounted: set[tuple[int, int]]) -> None:
    while True:
        with suppress(OSError):  # the caller was killed meanwhile
            fcntl.ioctl(listener, _RECEIVE, call := bytearray(_CALL.size))
            key, pid, _, number, _, _, *given = _CALL.unpack(call)
            arguments = [_AT_FDCWD, given[0], _AT_FDCWD, given[1]] if number == calls[0] else given[:4]
            try:
                error = _rename(pid, arguments, given[4] & 0xFFFFFFFF if number == calls[2] else 0, names, mounted)
            except (OSError, OverflowError):
                error = None
            fcntl.ioctl(listener, _SEND, _ANSWER.pack(key, 0, -(error or 0), _GO_ON if error is None else 0))


def _rename(pid: int, arguments: list[int], flags: int, names: set[bytes], mounted: set[tuple[int, int]]) -> int | None:
    """The call's error number, or 0. None leaves it to the kernel.

    Paths are followed from the caller's own root and through its mounts, so this can do nothing that a sandbox forbids.
    """
    with ExitStack() as stack:

        def held(descriptor: int) -> int:
            stack.callback(os.close, descriptor)
            return descriptor

        def folder_of(start: int, path: bytes) -> int:
            start = ctypes.c_int(start).value
            if not path.startswith(b"/"):
                link = f"/proc/{pid}/cwd" if start == _AT_FDCWD else f"/proc/{pid}/fd/{start}"
                path = os.path.join(os.fsencode(os.readlink(link)), path)
            return held(_open(root, os.path.dirname(path), O_PATH | os.O_DIRECTORY, _IN_ROOT))

        memory = held(os.open(f"/proc/{pid}/mem", os.O_RDONLY))
        old, new = (os.pread(memory, 4096, address).partition(b"\0")[0].rstrip(b"/") for address in arguments[1::2])
        old_name, new_name = os.path.basename(old), os.path.basename(new)
        if old_name not in names and new_name not in names:
            return None
        root = held(os.open(f"/proc/{pid}/root", O_PATH))
        old_folder, new_folder = folder_of(arguments[0], old), folder_of(arguments[2], new)
        source = os.lstat(old_name, dir_fd=old_folder)
        if backup := _identity(source) in mounted:
            if flags or not stat.S_ISREG(source.st_mode) or not _is_backup(pid, old, new):
                return errno.EBUSY  # across mounts the kernel would say EXDEV, and `mv` would then copy it
        elif _identity(os.lstat(new_name, dir_fd=new_folder)) not in mounted or not stat.S_ISREG(source.st_mode):
            return None
        elif flags:
            return errno.EEXIST if flags == _NO_REPLACE else errno.EBUSY
        # The other file must be no mount of the caller's. From here the kernel would not guard it as one.
        try:
            if backup:
                reader = held(_open(old_folder, old_name, os.O_RDONLY, _NO_LINK))
                mode = stat.S_IMODE(source.st_mode) & 0o777
                writer = held(_open(new_folder, new_name, os.O_WRONLY | os.O_CREAT, _NO_LINK | _NO_MOUNT, mode))
            else:
                reader = held(_open(old_folder, old_name, os.O_RDONLY, _NO_LINK | _NO_MOUNT))
                writer = held(_open(new_folder, new_name, os.O_WRONLY, _NO_LINK))
                os.unlink(old_name, dir_fd=old_folder)
            os.ftruncate(writer, 0)
            while os.sendfile(writer, reader, None, 1 << 24):
                pass
        except OSError as error:
            return errno.EBUSY if error.errno == errno.EXDEV else error.errno
        return 0


def _is_backup(pid: int, old: bytes, new: bytes) -> bool:
    """As `sed -i.bak` makes just before it replaces the file. Whoever calls `mv` wants the file gone."""
    with open(f"/proc/{pid}/comm", "rb") as program:
        return new.startswith(tuple(old + mark for mark in _BACKUP_MARKS)) and program.read() != b"mv\n"


def _open(folder: int, path: bytes, flags: int, resolve: int, mode: int = 0) -> int:
    how = struct.pack("QQQ", flags | os.O_CLOEXEC | (0 if flags & O_PATH else os.O_NONBLOCK), mode, resolve)
    descriptor: int = _LIBC.syscall(_OPENAT2, folder, path, how, ctypes.c_size_t(len(how)))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "openat2")
    return descriptor


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino

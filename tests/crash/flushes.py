"""Hears of each flush that this process's descendants ask of the kernel, SQLite's and git's too. Linux only.

A seccomp filter holds the caller in the system call until it is answered, so what a flush covers can be read then.
"""

import ctypes
import fcntl
import os
import platform
import struct
from contextlib import suppress

from agentls.platform.renames import O_PATH

_NUMBERS = {"x86_64": (317, 74, 75, 306), "aarch64": (277, 82, 83, 267)}
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER = 38, 1, 8
_LOAD, _JUMP_IF_EQUAL, _RETURN, _ALLOW, _NOTIFY = 0x20, 0x15, 0x06, 0x7FFF0000, 0x7FC00000
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("QI4xi12xQ40x")


class Flushes:
    def __init__(self):
        """From here on, `fsync`, `fdatasync` and `syncfs` wait for `answer`, in this process too."""
        seccomp, *calls = _NUMBERS[platform.machine()]
        self._syncfs = calls[-1]
        jumps = ((_JUMP_IF_EQUAL, len(calls) - place, 0, call) for place, call in enumerate(calls))
        program = [(_LOAD, 0, 0, 0), *jumps, (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in program))
        libc = ctypes.CDLL(None, use_errno=True)
        libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        arguments = map(ctypes.c_long, (seccomp, _SET_MODE_FILTER, _NEW_LISTENER))
        self.listener = libc.syscall(*arguments, struct.pack("HP", len(program), ctypes.addressof(code)))
        if self.listener < 0:
            raise OSError(ctypes.get_errno(), "seccomp gives no listener")

    def answer(self, hear):
        """`hear` gets the thread, a path to what it flushes, and whether it means that whole file system.

        The call then succeeds, and no real disk is waited for.
        """
        with suppress(FileNotFoundError, InterruptedError):  # the caller was killed or interrupted
            fcntl.ioctl(self.listener, _RECEIVE, received := bytearray(_NOTIFICATION.size))
            id, thread, call, descriptor = _NOTIFICATION.unpack(received)
            try:
                held = os.open(f"/proc/{thread}/fd/{descriptor}", O_PATH)
                try:
                    hear(thread, f"/proc/self/fd/{held}", call == self._syncfs)
                finally:
                    os.close(held)
            finally:
                fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", id, 0, 0, 0))

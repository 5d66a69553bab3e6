"""A small program that starts the daemon's commands, so that something is left to end them when the daemon is killed.

For each command the supervisor forks a warden. The warden leads the command's process group, adopts its orphans (on
Linux), and holds one end of a socket to the daemon. When that socket closes, for whatever reason, it ends the whole
tree. It signals only its own group and processes that are its children, so a recycled pid is never hit.

This file runs under `python -I -S` and is forked for every command: it imports little, and of ours only `renames.py`.
"""

import ctypes
import errno
import fcntl
import marshal
import os
import resource
import select
import signal
import socket
import struct
import sys
import termios
import time
from collections.abc import Collection
from contextlib import suppress
from functools import cache

if __package__:
    from agentls.platform import renames
else:
    sys.path.append(os.path.dirname(__file__))
    import renames  # type: ignore[import-not-found,no-redef]

LENGTH = struct.Struct("I")
"""Precedes a request. After the first, each byte from the daemon is a signal to pass on, or `REBIND` and a request."""
REBIND = 0
REPORT = struct.Struct("ii")
STARTED, NO_FOLDER, NO_PROGRAM, EXITED, LEFT_BEHIND, NO_BINDS, STARTING, REBOUND = range(8)

GRACE = 0.5
"""Seconds between SIGTERM and SIGKILL: enough to remove a lock file."""
PATIENCE = 2.0
"""Seconds after which a process that even SIGKILL does not end (it is root's, or stuck in the kernel) is given up."""

_LINUX = sys.platform == "linux"
_LIBC = ctypes.CDLL(None, use_errno=True)
_PR_SET_CHILD_SUBREAPER = 36
_CLONE_NEWNS, _CLONE_NEWUSER, _DETACH_NO_LINK = 0x20000, 0x10000000, 0xA
_MS_INERT, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE, _MS_SHARED = 0xF, 0x20, 0x1000, 0x4000, 0x80000, 0x100000
"""The first is for a mount that is read-only, with no setuid, devices or programs."""
_SHIELDED = set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD}
"""The signals that a warden must survive, since it shares its command's group and scripts say `kill 0`."""


class _Children:
    """The children of this process."""

    def __init__(self) -> None:
        self.exits, notifier = os.pipe()
        os.set_blocking(notifier, False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.set_wakeup_fd(notifier, warn_on_full_buffer=False)
        self.remain = False

    def reap(self, timeout: float = 0) -> dict[int, int]:
        """The exit codes of those that have ended, after waiting up to `timeout` for one."""
        if select.select([self.exits], [], [], timeout)[0]:
            os.read(self.exits, 4096)
        codes = {}
        self.remain = True
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            self.remain = False
        return codes

    def kill(self, spare: Collection[int] = ()) -> None:
        """Kills generation after generation: the children of the dead become ours."""
        deadline = time.monotonic() + PATIENCE
        while (doomed := _children_of(os.getpid()).difference(spare)) and time.monotonic() < deadline:
            _signal_each(doomed, signal.SIGKILL)
            self.reap(0.05)


def _children_of(parent: int) -> set[int]:
    found = set()
    for name in filter(str.isdigit, os.listdir("/proc") if _LINUX else ()):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
            if int(stat.read(512).rpartition(b")")[2].split(maxsplit=2)[1]) == parent:
                found.add(int(name))
    return found


def _signal_each(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


class _Warden:
    def __init__(self, channel: int) -> None:
        os.setsid()
        _adopt_orphans()
        self._channel = channel
        self._children = _Children()
        self._leader: int | None = None
        self._sandboxed = False
        self._placeholders: dict[str, int] = {}
        """The empty files that it made to mount over, held open."""

    def run(self, streams: list[int]) -> None:
        try:
            self._start(streams)
            while True:
                ready = select.select([self._channel, self._children.exits], [], [])[0]
                self._reap()
                if self._channel not in ready:
                    continue
                if (number := self._read(1)[0]) == REBIND:
                    self._rebind(*marshal.loads(self._request()))
                else:
                    self._signal(number)
        finally:
            self._end()

    def _start(self, streams: list[int]) -> None:
        argv, cwd, env, self._sandboxed, namespaces, binds, links = marshal.loads(self._request())
        failure = NO_PROGRAM
        try:
            join(namespaces)
            failure = NO_FOLDER
            os.chdir(cwd)
            failure = NO_PROGRAM
            if binds:
                failure = NO_BINDS
                self._bind(*binds)
                os.chdir(cwd)
                failure = NO_PROGRAM
            _mount_links(links)
            if os.isatty(streams[0]) and not self._sandboxed:
                fcntl.ioctl(streams[0], termios.TIOCSCTTY, 0)
            os.putenv(b"PATH", env.get(b"PATH", os.defpath))
            self._report(STARTING, os.getpid())  # `kill -9 0` may leave no time for the next report
            self._leader = os.posix_spawnp(
                argv[0],
                argv,
                env,
                file_actions=[(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)],
                setsigmask=(),
                setsigdef=_SHIELDED,
            )
        except OSError as error:
            self._report(failure, error.errno or 0)
        else:
            self._report(STARTED, self._leader)
        for stream in streams:
            os.close(stream)

    def _bind(self, files: dict[str, str], new: list[str], programs: dict[str, str], read_only: list[str]) -> None:
        own_mounts()
        if self._sandboxed:
            mount(None, "/", _MS_REC | _MS_SHARED)  # so that what `_rebind` does reaches into the sandbox
        for path in new:
            self._make_placeholder(path)
        for path, source in (*zip(read_only, read_only, strict=True), *programs.items(), *files.items()):
            bind_over(path, source)
            if path not in files:  # a user namespace may not drop the flags that it was given
                kept = os.statvfs(path).f_flag & _MS_INERT
                mount(None, path, _MS_REMOUNT | _MS_BIND | os.ST_RDONLY | kept)
        renames.redirect(files)

    def _rebind(self, files: dict[str, str], new: list[str], dropped: list[str]) -> None:
        for path in dropped:
            unbind(path)
        # A mount that arrives late is writable, so a sandbox gets it only over a file that it can write anyway.
        roots = [f"/proc/{pid}/root" for pid in _children_of(self._leader)] if self._sandboxed and self._leader else []
        for path, source in files.items():
            with suppress(OSError):
                if path in new:
                    self._make_placeholder(path)
                if not self._sandboxed or any(_is_writable_as(root + path, path) for root in roots):
                    bind_over(path, source)
        self._report(REBOUND, 0)

    def _make_placeholder(self, path: str) -> None:
        folder = _open_exactly(os.path.dirname(path))
        with suppress(FileExistsError):
            flags = os.O_RDONLY | os.O_CREAT | os.O_EXCL
            made = os.open(os.path.basename(path), flags, 0o666, dir_fd=folder)
            if path in self._placeholders:
                os.close(self._placeholders[path])
            self._placeholders[path] = made
        os.close(folder)

    def _remove_placeholders(self) -> None:
        for path, descriptor in self._placeholders.items():
            unbind(path)
            with suppress(OSError):
                if os.path.samestat(found := os.lstat(path), os.fstat(descriptor)) and not found.st_size:
                    os.unlink(path)

    def _end(self) -> None:
        self._reap()
        if self._children.remain and self._leader is None and not self._sandboxed:
            self._reap(0.05)  # one that has just closed its output may be about to exit
        if self._children.remain:
            if self._leader is None and not self._sandboxed:  # there, what remains is the sandbox's own first process
                self._report(LEFT_BEHIND, 0)
            self._signal(signal.SIGTERM)
            self._signal(signal.SIGCONT)
            detached = [pid for pid in _children_of(os.getpid()) if os.getpgid(pid) != os.getpid()]
            _signal_each(detached, signal.SIGTERM)
            deadline = time.monotonic() + GRACE
            while self._children.remain and (left := deadline - time.monotonic()) > 0:
                self._reap(left)
        if by_force := self._children.remain or not _LINUX:
            self._children.kill()
        self._remove_placeholders()
        if by_force:
            os.killpg(0, signal.SIGKILL)
        os.close(self._channel)

    def _signal(self, number: int) -> None:
        if not self._sandboxed:
            os.killpg(0, number)
        elif self._leader:
            # bubblewrap would die of the signal and take all with it. Its one child leads the group that is meant,
            # unless the command has a terminal and so leads its own.
            for first in _children_of(self._leader):
                _signal_each([-pid for pid in (first, *_children_of(first))], number)

    def _reap(self, timeout: float = 0) -> None:
        codes = self._children.reap(timeout)
        if self._leader in codes:
            self._report(EXITED, codes[self._leader])
            self._leader = None

    def _request(self) -> bytes:
        return self._read(LENGTH.unpack(self._read(LENGTH.size))[0])

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (chunk := os.read(self._channel, size - len(data))):
                raise EOFError
            data += chunk
        return data

    def _report(self, kind: int, value: int) -> None:
        with suppress(OSError):
            os.write(self._channel, REPORT.pack(kind, value))


def python_env() -> dict[str, str]:
    """All that a small program of ours, such as this one, needs of the environment."""
    return {name: value for name, value in os.environ.items() if name.endswith("_LIBRARY_PATH")}


def _adopt_orphans() -> None:
    if _LINUX:
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def join(namespaces: Collection[str]) -> None:
    """All are opened first: from within a user namespace, another process's entries in /proc are closed."""
    for descriptor in [os.open(path, os.O_RDONLY) for path in namespaces]:
        _check(_LIBC.setns(descriptor, 0))
        os.close(descriptor)


@cache
def own_mounts() -> None:
    """From here on, mounts are for this command alone. An ordinary user needs a user namespace for that."""
    if _LIBC.unshare(_CLONE_NEWNS) < 0:
        user, group = os.geteuid(), os.getegid()
        _check(_LIBC.unshare(_CLONE_NEWUSER | _CLONE_NEWNS))
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    mount(None, "/", _MS_REC | _MS_SLAVE)


def _open_exactly(path: str) -> int:
    """The path had no link in it when it was chosen, and must have none now."""
    descriptor = os.open(path, renames.O_PATH)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        os.close(descriptor)
        raise OSError(errno.ELOOP, path)
    return descriptor


def bind_over(path: str, source: str) -> None:
    descriptor = _open_exactly(path)
    try:
        mount(source, f"/proc/self/fd/{descriptor}", _MS_BIND | _MS_REC)
    finally:
        os.close(descriptor)


def unbind(path: str) -> None:
    while _LIBC.umount2(os.fsencode(path), _DETACH_NO_LINK) == 0:
        pass


def _is_writable_as(inside: str, path: str) -> bool:
    return os.path.samefile(inside, path) and not os.statvfs(inside).f_flag & os.ST_RDONLY


def _mount_links(links: dict[str, str]) -> None:
    """Puts a symbolic link in the place of each file, for this command alone. bubblewrap cannot: it would follow it."""
    if links:
        own_mounts()
    for file, link in links.items():
        mount(_itself(link), file, _MS_BIND)
        mount(None, _itself(file), _MS_REMOUNT | _MS_BIND | _MS_INERT)  # else bubblewrap tries to, by its name


def _itself(link: str) -> str:
    """A name for the link rather than for what it leads to."""
    return f"/proc/self/fd/{os.open(link, renames.O_PATH | os.O_NOFOLLOW)}"


def mount(source: str | None, target: str, flags: int, kind: bytes | None = None, options: bytes | None = None) -> None:
    _check(_LIBC.mount(source and os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options))


def _check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(descriptor_limit: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptor_limit, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    signal.pthread_sigmask(signal.SIG_SETMASK, _SHIELDED)
    _adopt_orphans()
    daemon = socket.socket(fileno=0)
    children = _Children()
    wardens: set[int] = set()
    while True:
        ready = select.select([daemon.fileno(), children.exits], [], [])[0]
        ended = children.reap()
        wardens.difference_update(ended)
        if any(ended.values()):  # a warden was killed, and left its tree to us
            children.kill(spare=wardens)
        if daemon.fileno() not in ready:
            continue
        descriptors = socket.recv_fds(daemon, 1, 4)[1]
        if not descriptors:
            return
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if not (pid := os.fork()):
            try:
                os.dup2(1, 0)  # a warden must not keep the supervisor's socket open
                _Warden(descriptors[0]).run(descriptors[1:])
            finally:
                os._exit(0)
        wardens.add(pid)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main(int(sys.argv[1]))

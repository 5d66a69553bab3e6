"""Runs inside a daemon: names each commit and side effect, and strikes at the chosen one.

All that is wrapped here is the standard library's, so the daemon needs no hooks and a new write is found by itself.
Flushes are the launcher's to name, since SQLite makes some of its own.
"""

import builtins
import functools
import io
import os
import re
import resource
import signal
import socket
import sqlite3
import subprocess
import threading
from collections import Counter
from contextlib import contextmanager, suppress

_WRITE = re.compile(r"\s*(?:INSERT(?: OR \w+)? INTO|UPDATE|DELETE FROM|CREATE \w+(?: TABLE| INDEX)?) \W?(\w+)")
_RANDOM = re.compile(r"-[0-9a-f]{8}$|(?<=agentls-crash)-.*|_[0-9a-f]{21}$")
_write = os.write

FAULTS = {
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "full": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY)),
}


class Points:
    def __init__(self, trail, fatal, fault):
        """Each point that is passed becomes a line of the file `trail`. `fatal` says at which the fault strikes."""
        self._trail = os.open(trail, os.O_WRONLY | os.O_APPEND)
        self._fatal = fatal
        self._fault = fault
        self._counts = Counter()
        self._lock = threading.Lock()

    def close(self):
        os.close(self._trail)

    def reach(self, what):
        with self._lock:
            self._counts[what] += 1
            point = f"{what} #{self._counts[what]}"
            with suppress(OSError):
                _write(self._trail, f"{point}\n".encode())
            if self._fatal(point):
                self._fault()

    @contextmanager
    def around(self, what):
        self.reach(f"before {what}")
        yield
        self.reach(f"after {what}")

    def install(self):
        sqlite3.connect = functools.partial(sqlite3.connect, factory=_connection(self))
        builtins.open = io.open = _open(self, builtins.open)
        for name in ("replace", "rename", "unlink", "rmdir"):
            self._wrap(os, name, lambda path, *_, **__: os.path.lexists(path) and name_of(path))
        self._wrap(os, "mkdir", lambda path, *_, **__: not os.path.lexists(path) and name_of(path))
        self._wrap(subprocess.Popen, "_execute_child", lambda *_, **__: "of a helper")
        self._wrap(socket, "send_fds", lambda *_: "to the supervisor")
        self._wrap(socket.socket, "send", _sent)
        self._wrap(os, "write", _sent)

    def _wrap(self, owner, name, subject):
        """`subject` says what a call is about, or nothing if it is no side effect."""
        real = getattr(owner, name)

        def wrapped(*args, **kwargs):
            if not (about := subject(*args, **kwargs)):
                return real(*args, **kwargs)
            with self.around(f"{name.strip('_')} {about}"):
                return real(*args, **kwargs)

        setattr(owner, name, wrapped)


def name_of(file):
    path = os.readlink(f"/proc/self/fd/{file}") if isinstance(file, int) else os.fspath(file)
    return "trust" if re.search(r"/trust/\w{32}", str(path)) else _RANDOM.sub("", os.path.basename(path))


def _sent(_, data, *flags):
    data = bytes(data[:4096])
    if data.startswith(b"POST "):
        return "a model request"
    if b"bin/bash" in data and b"jsonrpc" not in data:
        return "a command"
    if b'"result":{"id":"prompt-' in data:
        return "an acknowledgement"
    found = re.search(
        rb'"method": ?"(workspace/applyEdit|editor\.save|tool\.call|tools/\w+|initialize|textDocument/\w+)"', data
    )
    return found and found[1].decode()


def _connection(points):
    class Connection(sqlite3.Connection):
        def __init__(self, path, *args, **kwargs):
            super().__init__(path, *args, **kwargs)
            self.durable = path != ":memory:"
            self.written = []
            self.changes = 0

        def execute(self, sql, parameters=()):
            if sql == "COMMIT":
                with self._committing():
                    return super().execute(sql)
            cursor = super().execute(sql, parameters)
            self._note(sql, [parameters])
            return cursor

        def executemany(self, sql, rows):
            rows = list(rows)
            cursor = super().executemany(sql, rows)
            self._note(sql, rows)
            return cursor

        def commit(self):
            with self._committing():
                super().commit()

        def _note(self, sql, rows):
            changed = self.total_changes != self.changes or sql.lstrip().startswith("CREATE")
            if self.durable and changed and (write := _WRITE.match(sql)):
                self.changes = self.total_changes
                self.written += [row[2] for row in rows] if sql.startswith("INSERT INTO events") else [write[1]]
                if not self.in_transaction:  # it has committed itself
                    points.reach(f"after {self._describe()}")

        @contextmanager
        def _committing(self):
            if self.written:
                with points.around(self._describe()):
                    yield
            else:
                yield

        def _describe(self):
            names, self.written = list(dict.fromkeys(self.written)), []
            return f"commit {' '.join([name for name in names if '.' in name] or names[:3])}"

    return Connection


def _open(points, real):
    class Halting:
        """A file that is written in two halves, as the kernel may leave it."""

        def __init__(self, file):
            self._file = file

        def __getattr__(self, name):
            return getattr(self._file, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self._file.close()

        def write(self, data):
            what = f"write {name_of(self._file.fileno())}"
            with points.around(what):
                self._file.write(data[: len(data) // 2])
                self._file.flush()
                points.reach(f"amid {what}")
                self._file.write(data[len(data) // 2 :])
                self._file.flush()

    def opened(file, mode="r", *args, **kwargs):
        made = real(file, mode, *args, **kwargs)
        return Halting(made) if mode in ("wb", "r+b") else made

    return opened

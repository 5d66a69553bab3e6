"""What a sandboxed command sees of the file system, as a table that becomes bubblewrap's options."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Literal

from agentls.platform.namespaces import real_path
from agentls.process.relocation import moved
from agentls.text.paths import is_inside

How = Literal["--bind", "--ro-bind", "--ro-bind-try", "--tmpfs", "hide"]

PRIVATE = ("/tmp", "/var/tmp", "/run")
"""Where other programs keep their sockets and their scratch files."""
_MARK = stat.S_ISVTX
"""Tells a placeholder from a user's own empty folder."""

_placeholders: dict[str, int] = {}
"""The empty files and folders that we made to mount over, and how many sandboxes use each."""


class Mounts:
    """By real path. All that it does not name is read-only."""

    def __init__(self) -> None:
        self.table: dict[str, tuple[How, str]] = {}
        """How each path is mounted, and from where."""

    def add(self, how: How, *paths: str) -> None:
        self.table |= {path: (how, path) for path in paths}

    def put(self, how: How, path: str, source: str) -> None:
        self.table[path] = how, source

    def shows(self, path: str) -> bool:
        """Whether what is at the path outside is there inside too."""
        return self._over(path) not in ("--tmpfs", "hide", None)

    def is_writable(self, path: str) -> bool:
        return self._over(path) == "--bind"

    def pin_above(self, path: str) -> None:
        """A mount point cannot be renamed, so what is protected cannot be moved aside and replaced."""
        self.add("--bind", *(folder for folder in above(path) if folder not in self.table and self.is_writable(folder)))

    def protect(self, *paths: str) -> None:
        for path in filter(self.is_writable, sorted(paths)):
            self.pin_above(path)
            self.add("--ro-bind", path)

    def protect_all(self) -> None:
        self.table |= {path: ("--ro-bind", source) for path, (how, source) in self.table.items() if how == "--bind"}

    def move(self, old: str, new: str) -> None:
        """For a command in whose namespace the folder `old` is mounted at `new`."""
        rows = ((path, *mount) for path, mount in self.table.items() if not is_inside(path, new))
        self.table = {moved(path, old, new): (how, moved(source, old, new)) for path, how, source in rows}

    def options(self) -> list[str]:
        options, last = [], []
        for path, (how, source) in sorted(self.table.items()):  # a folder before what is inside it
            if how == "hide" and os.path.isdir(path):
                options += ["--tmpfs", path]
                last += ["--remount-ro", path]
            elif how == "hide":
                options += ["--dev-bind", os.devnull, path]
            else:
                options += [how, path] if how == "--tmpfs" else [how, source, path]
        return options + last

    def _over(self, path: str) -> How | None:
        """None where another folder stands in."""
        for each in (path, *above(path)):
            if mount := self.table.get(each):
                return mount[0] if mount[1] == each else None
        return "--ro-bind"


def above(path: str) -> Iterator[str]:
    """The folders that hold it, nearest first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def existing(*paths: str) -> list[str]:
    return list(filter(None, map(real_path, paths)))


def listening_sockets() -> list[str]:
    """A read-only mount does not stop a connection, and an editor's or Docker's socket runs whatever it is told."""
    found = []
    with suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        for path in {line[line.find(" /") + 1 : -1] for line in table if " /" in line}:
            with suppress(OSError):
                if not path.startswith(("/run/", "/dev/")) and stat.S_ISSOCK(os.stat(path).st_mode):
                    found.append(os.path.realpath(path))
    return found


def hold_placeholder(path: str, stack: ExitStack, *, folder: bool = True) -> None:
    """What is not there cannot be made read-only, and the command could create it. This makes it, for the while."""

    def release() -> None:
        _placeholders[path] -= 1
        if not _placeholders[path]:  # removing it any earlier would undo the other sandboxes' mounts
            del _placeholders[path]
            remove(os.rmdir if folder else _unlink_if_empty, path)

    if (parent := os.path.dirname(path)) in _placeholders or not os.path.lexists(parent):
        hold_placeholder(parent, stack)
    with suppress(OSError):
        if not is_placeholder(path):  # else it is in use, or a crash has left it
            os.mkdir(path, 0o777 | _MARK) if folder else open(path, "x").close()
        _placeholders.setdefault(path, 0)
    if path in _placeholders:
        _placeholders[path] += 1
        stack.callback(release)


def is_placeholder(folder: str) -> bool:
    with suppress(OSError):
        status = os.lstat(folder)
        return stat.S_ISDIR(status.st_mode) and status.st_mode & _MARK == _MARK and not os.listdir(folder)
    return False


def remove(how: Callable[[str], None], path: str) -> None:
    with suppress(OSError):
        how(path)


def _unlink_if_empty(path: str) -> None:
    if not os.lstat(path).st_size:
        os.unlink(path)

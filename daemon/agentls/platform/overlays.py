"""A mount namespace in which a copy of a folder lies over the original, with overlays for what was not copied.

This file, run under `python -I -S`, makes the mounts and exits. Descriptors keep them, so they cost no process.
"""

import marshal
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

if __package__:
    from agentls import installation
    from agentls.platform import renames, supervisor
else:
    sys.path.append(os.path.dirname(__file__))
    import renames  # type: ignore[import-not-found,no-redef]
    import supervisor  # type: ignore[import-not-found,no-redef]

_BIND = 0x5000
"""MS_BIND and MS_REC."""


class Namespace:
    """`layers` has names under both folders, each with a folder that keeps what is written to it. All of it blocks."""

    def __init__(self, origin: str, copy: str, layers: dict[str, str]) -> None:
        """Raises OSError if the system refuses."""
        self._origin, self._copy, self._layers = origin, copy, layers
        self._restore(layers)
        self._known = self._ends(layers)
        self._held = _run((origin, copy, layers, (), ""), "root", "cwd", "ns/user", "ns/mnt")
        self.root, self._covered, user, mounts = (f"/proc/{os.getpid()}/fd/{each}" for each in self._held)
        """Under `root`, each path leads where it does inside."""
        self.to_join = (mounts,) if os.path.samefile(user, "/proc/self/ns/user") else (user, mounts)

    def is_whole(self) -> bool:
        """The kernel drops a mount whose folder is deleted outside, and programs would see what took its place."""
        with suppress(OSError):
            return os.path.samefile(self.root + self._origin, self._copy)
        return False

    def replaced(self) -> list[str]:
        """The layers whose original or whose mount point has been deleted or made afresh, as by a clean install."""
        return [name for name, ends in self._ends(self._layers).items() if ends != self._known[name]]

    def mount_again(self, names: list[str]) -> None:
        self._restore(names)
        ends = self._ends(names)
        _run((self._origin, self._copy, {name: self._layers[name] for name in names}, self.to_join, self._covered))
        self._known |= ends

    def command(self, argv: Sequence[str], cwd: str) -> list[str]:
        """One that runs `argv` inside."""
        return installation.bare_python(__file__, ":".join(self.to_join), cwd, *argv)

    def close(self) -> None:
        """The mounts go with the last program that runs inside."""
        while self._held:
            os.close(self._held.pop())

    def _restore(self, names: Iterable[str]) -> None:
        """From outside, a mount point is an empty folder, which `git clean` removes."""
        for name in names:
            if os.path.isdir(f"{self._origin}/{name}") and _is_plain(os.path.dirname(place := f"{self._copy}/{name}")):
                with suppress(FileExistsError):
                    os.mkdir(place)

    def _ends(self, names: Iterable[str]) -> dict[str, tuple[int | None, int | None]]:
        return {name: (_inode(f"{self._origin}/{name}"), _inode(f"{self._copy}/{name}")) for name in names}


def _inode(path: str) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_ino
    return None


def _run(request: tuple[Any, ...], *wanted: str) -> list[int]:
    """Returns descriptors for some of the program's entries in /proc."""
    import subprocess

    argv, pipe = installation.bare_python(__file__), subprocess.PIPE
    env = supervisor.python_env()
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, cwd="/", env=env) as program:
        assert program.stdin and program.stdout
        program.stdin.write(marshal.dumps(request))
        program.stdin.flush()
        if (said := program.stdout.readline()) != b"\n":
            raise OSError(0, said.decode(errors="replace").strip() or "the program that mounts it was killed")
        return [os.open(f"/proc/{program.pid}/{name}", os.O_RDONLY) for name in wanted]


def _mount_all(origin: str, copy: str, layers: dict[str, str], namespaces: tuple[str, ...], covered: str) -> None:
    os.chdir(covered or "/")
    original = os.open(".", renames.O_PATH)
    if namespaces:
        supervisor.join(namespaces)
        os.fchdir(original)
    else:
        supervisor.own_mounts()
        os.chdir(origin)  # it stays the original once the copy lies over it
    for name, own in layers.items():
        if not _is_plain(target := f"{copy}/{name}"):
            continue  # a command has moved the folder that held it
        if namespaces:
            supervisor.unbind(f"{origin}/{name}")
            supervisor.unbind(target)
        folder, file = (name, "") if os.path.isdir(target) else os.path.split(name)
        _overlay(folder or ".", own)
        if os.path.lexists(source := os.path.join(own, "merged", file)):
            supervisor.bind_over(target, source)
            if namespaces:
                supervisor.bind_over(f"{origin}/{name}", source)
        supervisor.unbind(f"{own}/merged")
    if not namespaces:
        supervisor.mount(copy, origin, _BIND)


def _overlay(lower: str, own: str) -> None:
    for name in ("upper", "work", "merged"):
        os.makedirs(f"{own}/{name}", exist_ok=True)
    folders = lower if os.path.isdir(lower) else f"{own}/merged", f"{own}/upper", f"{own}/work"
    descriptors = [os.open(each, renames.O_PATH) for each in folders]  # by name, a comma or a colon would be syntax
    options = "lowerdir=/proc/self/fd/{},upperdir=/proc/self/fd/{},workdir=/proc/self/fd/{}".format(*descriptors)
    supervisor.mount("overlay", f"{own}/merged", 0, b"overlay", f"{options},index=off,userxattr".encode())
    for each in descriptors:
        os.close(each)


def _is_plain(path: str) -> bool:
    return os.path.lexists(path) and os.path.realpath(path) == path


if __name__ == "__main__":
    if sys.argv[1:]:
        supervisor.join(sys.argv[1].split(":"))
        os.chdir(sys.argv[2])
        os.execv(sys.argv[3], sys.argv[3:])
    try:
        _mount_all(*marshal.load(sys.stdin.buffer))
    except OSError as error:
        sys.exit(error.strerror)
    print(flush=True)
    sys.stdin.read()

"""What a power cut may leave of a folder, going only by what POSIX promises.

A file is sure to hold what it held at its last flush, and a folder the names that it had at its own. Each later
change may be kept or lost, whatever became of the others. Only a rename is one change, for both of its names.
"""

import os
import random
import re
import shutil
import stat
from contextlib import suppress
from typing import NamedTuple

from agentls.platform.renames import O_PATH

CUTS = {
    "all is lost": lambda path, is_name: False,
    "only names are kept": lambda path, is_name: is_name,
    "only the store is kept": lambda path, is_name: "agentls.db" in path,
    "only the store is lost": lambda path, is_name: "agentls.db" not in path,
    "anything is kept": lambda path, is_name: None,
}
"""Whether what was not flushed is kept. None leaves it to chance."""
_SECTOR = 512
_IN_GIT = re.compile(r"\.git/")
"""Git flushes no folder. It counts on names reaching the disk in order, so here its own are kept."""


class Node(NamedTuple):
    mode: int
    modified: int
    content: bytes | dict[str, int]
    """A file's bytes, a link's target, or a folder's inodes by name."""


class Disk:
    def __init__(self, top, foreign):
        """All that is under `top` now counts as flushed, and so do the paths that match `foreign`, at any time."""
        self._top, self._foreign = top, re.compile(foreign)
        self._held = {}
        """Each inode that was seen stays open, so that no new file gets its number."""
        self._flushed, self._last = {}, {}
        self.flush_all()

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)

    def flush(self, path):
        if os.path.realpath(path).startswith(self._top):
            self._read(os.stat(path).st_ino, path, self._flushed, deep=False)

    def flush_all(self):
        self._read(os.stat(self._top).st_ino, self._top, self._flushed, deep=True)

    def freeze(self):
        """Notes how things stand as the power goes."""
        self._read(os.stat(self._top).st_ino, self._top, self._last, deep=True)
        self._seen = [self._state(lambda *_: True, None)]

    def cut(self, name, seed):
        """Puts what that cut leaves in the folder's place, and returns True; unless it has been in that state."""
        if (state := self._state(CUTS[name], random.Random(seed))) in self._seen:
            return False
        self._seen.append(state)
        _lay_out(self._top, state)
        return True

    def _read(self, inode, path, nodes, deep):
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            with open(path, "rb") as file:
                if inode not in self._held:
                    self._held[inode] = os.dup(file.fileno())
                nodes[inode] = Node(status.st_mode, status.st_mtime_ns, file.read())
            return
        names = {}
        for name in os.listdir(path):
            with suppress(FileNotFoundError):
                if child := self._hold(f"{path}/{name}"):
                    names[name] = child
                    if deep and not stat.S_ISLNK(self._flushed[child].mode):
                        self._read(child, f"/proc/self/fd/{self._held[child]}", nodes, deep)
        nodes[inode] = Node(status.st_mode, 0, names)

    def _hold(self, path):
        """Its inode, which is empty until it is flushed. None for a socket or the like."""
        status = os.fstat(descriptor := os.open(path, O_PATH | os.O_NOFOLLOW))
        if self._held.setdefault(status.st_ino, descriptor) != descriptor:
            os.close(descriptor)
        target = os.readlink(os.fsencode(path)) if stat.S_ISLNK(status.st_mode) else None
        empty = {stat.S_IFDIR: {}, stat.S_IFREG: b""}.get(stat.S_IFMT(status.st_mode), target)
        if empty is None:
            return None
        self._flushed.setdefault(status.st_ino, Node(status.st_mode, status.st_mtime_ns, empty))
        return status.st_ino

    def _state(self, keeps, chance):
        """By path, each inode and what it holds."""
        state, renames, files = {}, {}, {}

        def is_kept(path, is_name):
            return bool(self._foreign.search(path) or (is_name and _IN_GIT.search(path))) or keeps(path, is_name)

        def visit(path, inode):
            old = self._flushed[inode]
            new = self._last.get(inode, old)
            if not stat.S_ISDIR(old.mode):
                if inode not in files:
                    kept = is_kept(path, False)
                    files[inode] = new if kept or old == new else old if kept is False else _torn(old, new, chance)
                state[path] = inode, files[inode]
                return
            state[path] = inode, Node(new.mode, 0, {})
            for name in sorted(old.content.keys() | new.content.keys()):
                before, after = old.content.get(name), new.content.get(name)
                if before != after and (kept := is_kept(f"{path}/{name}", True)) is None:
                    kept = renames.setdefault(after or before, chance.random() < 0.5)
                if child := before if before == after or not kept else after:
                    visit(f"{path}/{name}", child)

        visit("", os.stat(self._top).st_ino)
        return state


def _torn(old, new, chance):
    """Either length, with all, none, the first or any of the new sectors."""
    size = len(chance.choice([old, new]).content)
    before = old.content.ljust(size, b"\0")
    after = (new.content + old.content[len(new.content) :]).ljust(size, b"\0")
    edge = chance.randrange(size + 1)
    is_new = chance.choice([lambda _: True, lambda _: False, edge.__gt__, lambda _: chance.random() < 0.5])
    sectors = ((after if is_new(at) else before)[at : at + _SECTOR] for at in range(0, size, _SECTOR))
    return new._replace(content=b"".join(sectors)[:size])


def _lay_out(top, state):
    """Leaves alone what is right already, as git goes by its files' inodes and times."""
    first_names = {}
    for name, (inode, node) in state.items():
        path = top + name
        if stat.S_ISDIR(node.mode):
            if not os.path.isdir(path) or os.path.islink(path):
                _remove(path)
                os.mkdir(path, stat.S_IMODE(node.mode))
            for extra in (each for each in os.listdir(path) if f"{name}/{each}" not in state):
                _remove(f"{path}/{extra}")
        elif stat.S_ISLNK(node.mode):
            _remove(path)
            os.symlink(node.content, os.fsencode(path))
        elif (first := first_names.setdefault(inode, path)) != path:
            if not (os.path.exists(path) and os.path.samefile(first, path)):
                _remove(path)
                os.link(first, path)
        elif not _holds(path, node):
            _remove(path)
            with open(path, "wb") as file:
                file.write(node.content)
            os.chmod(path, stat.S_IMODE(node.mode))
            os.utime(path, ns=(node.modified, node.modified))


def _holds(path, node):
    with suppress(OSError), open(path, "rb") as file:
        return node == ((status := os.lstat(path)).st_mode, status.st_mtime_ns, file.read())
    return False


def _remove(path):
    if os.path.lexists(path):
        shutil.rmtree(path) if os.path.isdir(path) and not os.path.islink(path) else os.unlink(path)

"""What only git knows: its settings, the files that it tracks, and those that are uncommitted. All of it blocks.

Starting git takes longer than a whole scan, so the first two are kept until a file that they came from changes.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

from agentls.process.git import Repository

MAX_FILE_BYTES = 1 << 20
_MAX_KNOWN = 1000
_MAX_RECENT_BYTES = 8 << 20
_BLOCK = 1 << 16

User = tuple[tuple[str, str], ...]
"""The variables of a client's environment that lead to its git settings."""
_Stamp = tuple[int, int, int] | None


def user_of(env: Mapping[str, str]) -> User:
    own = (item for item in env.items() if item[0] in ("HOME", "XDG_CONFIG_HOME") or item[0].startswith("GIT_CONFIG_"))
    return tuple(sorted(own))


class Settings(NamedTuple):
    excludes_file: str
    ignore_case: bool
    filters: list[str] | None
    """The keys of the settings that define filters. None if git could not tell."""


_settings: dict[tuple[Repository | None, User], tuple[Settings, dict[str, _Stamp]]] = {}


def settings(repository: Repository | None, user: User) -> Settings:
    known = _settings.get((repository, user))
    if known is None or any(_stamp(path) != stamp for path, stamp in known[1].items()):
        if len(_settings) >= _MAX_KNOWN:
            _settings.clear()
        known = _settings[repository, user] = _ask(repository or Repository("/", os.devnull, os.devnull), dict(user))
    return known[0]


def _ask(repository: Repository, env: dict[str, str]) -> tuple[Settings, dict[str, _Stamp]]:
    def place(name: str, base: str) -> str:
        return os.path.join(base, home + name[1:] if name.startswith("~/") else os.path.expanduser(name))

    home = env.get("HOME", "")
    xdg = (env.get("XDG_CONFIG_HOME") or f"{home}/.config") + "/git"
    users = [env["GIT_CONFIG_GLOBAL"]] if "GIT_CONFIG_GLOBAL" in env else [f"{xdg}/config", f"{home}/.gitconfig"]
    own = [f"{repository.common}/config", f"{repository.folder}/config.worktree"]
    stamps = {path: _stamp(path) for path in (*users, *own)}
    values = {"core.excludesfile": f"{xdg}/ignore", "core.ignorecase": "false"}
    if (listing := repository.run("config", "--list", "--show-origin", "-z", user=env)) is None:  # there is no git
        for name in re.findall(r"(?im)^\s*excludesfile\s*=\s*(.+?)\s*$", "\n".join(map(read, users + own))):
            values["core.excludesfile"] = name.strip('"')
    fields = os.fsdecode(listing or b"").split("\0")
    for origin, setting in zip(fields[::2], fields[1::2], strict=False):
        key, has_value, value = setting.partition("\n")
        values[key] = value if has_value else "true"
        sources = [source := os.path.join(repository.top, origin.removeprefix("file:"))]
        if key.startswith("include"):  # the file may be empty so far, and the condition may name a branch
            sources += [place(value, os.path.dirname(source)), f"{repository.folder}/HEAD"]
        stamps |= {path: _stamp(path) for path in sources if path not in stamps}
    ignore_case = values["core.ignorecase"].lower() not in ("false", "no", "off", "0", "")
    filters = None if listing is None else [key for key in values if key.startswith("filter.")]
    return Settings(place(values["core.excludesfile"], repository.top), ignore_case, filters), stamps


def filters_off(repository: Repository, user: User) -> list[str] | None:
    """Options that keep git from running a filter to compare a file. None if they cannot all be turned off."""
    if (filters := settings(repository, user).filters) is None:
        _settings.pop((repository, user), None)  # git may answer the next time
    if filters is None or any("=" in key for key in filters):  # `-c` could not name it
        return None
    return [word for key in filters for word in ("-c", f"{key}=")]


def uncommitted(repository: Repository, folder: str, user: User, timeout: float, most: int) -> dict[str, str] | None:
    """The two letters of `git status` by absolute path, for a folder's first files. None if git cannot tell in time."""
    if (off := filters_off(repository, user)) is None:
        return None
    # Submodules have filters of their own, so their files are left out.
    status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")
    off += ["-c", "core.preloadIndex=false"]  # or its 20 threads would take the processor from every other client
    listing = repository.run(*off, "--literal-pathspecs", *status, "--", folder, user=dict(user), timeout=timeout)
    rows, top = map(os.fsdecode, (listing or b"").split(b"\0", most)[:-1]), repository.top.rstrip("/")
    return None if listing is None else {f"{top}/{row[3:]}": row[:2] for row in rows}


class Tracked:
    """The paths in a repository's index at one moment. They stay as git gave them: sorted, each with a NUL after it."""

    def __init__(self, repository: Repository, stamp: _Stamp) -> None:
        self.repository = repository
        self.stamp = stamp
        self._top = repository.top.rstrip("/") + "/"
        self._names = (stamp and repository.run("ls-files", "-z")) or b""

    @property
    def size(self) -> int:
        return len(self._names)

    def has(self, path: str) -> bool:
        """This very path, or any in this directory."""
        name = os.fsencode(path.removeprefix(self._top).rstrip("/"))
        is_file = self._names.startswith(name + b"\0", self._place(name))
        return is_file or self._names.startswith(name + b"/", self._place(name + b"/"))

    def count(self, folder: str) -> int:
        return self._names.count(b"\0", *self._range(folder))

    def named(self, name: str, folder: str) -> Iterator[str]:
        """The files of this name, at any depth below a directory's own entries."""
        (start, end), ending = self._range(folder), os.fsencode(f"/{name}\0")
        while (found := self._names.find(ending, start, end)) >= 0:
            start = found + len(ending)
            yield self._top + os.fsdecode(self._names[self._names.rfind(b"\0", 0, found) + 1 : start - 1])

    def difference(self, other: "Tracked") -> set[str]:
        """The paths that only one of the two has. It goes by blocks, so as not to hold up other threads."""
        found: set[bytes] = set()
        start = other_start = 0
        while start < self.size or other_start < other.size:
            end = self._names.find(b"\0", start + _BLOCK) + 1 or self.size
            other_end = other.size if end == self.size else other._place(self._names[end : self._end(end)])
            ours, theirs = self._names[start:end], other._names[other_start:other_end]
            if ours != theirs:
                found |= set(ours.split(b"\0")) ^ set(theirs.split(b"\0"))
            start, other_start = end, other_end
        return {self._top + os.fsdecode(name) for name in found}

    def _range(self, folder: str) -> tuple[int, int]:
        prefix = os.fsencode(folder.removeprefix(self._top))
        return self._place(prefix), self._place(prefix + b"\xff")

    def _place(self, name: bytes) -> int:
        """Where the first path starts that does not sort before this."""
        low, high = 0, self.size
        while low < high:
            start = self._names.rfind(b"\0", 0, (low + high) // 2) + 1
            end = self._end(start)
            low, high = (end + 1, high) if self._names[start:end] < name else (low, start)
        return low

    def _end(self, start: int) -> int:
        return self._names.index(b"\0", start)


_tracked: WeakValueDictionary[Repository, Tracked] = WeakValueDictionary()
"""Each lives while a mirror or a walk holds it, or while it is recent."""
_recent: dict[Repository, Tracked] = {}


def tracked(repository: Repository) -> Tracked:
    stamp = _stamp(f"{repository.folder}/index")
    if (known := _tracked.get(repository)) is None or known.stamp != stamp:
        known = _tracked[repository] = Tracked(repository, stamp)
        if len(_recent) >= _MAX_KNOWN or sum(each.size for each in list(_recent.values())) > _MAX_RECENT_BYTES:
            _recent.clear()
        _recent[repository] = known
    return known


def read(path: str) -> str:
    if os.path.isfile(path):  # opening a FIFO would wait for ever
        with suppress(OSError), open(path, "rb") as file:
            # As git and ripgrep do: a pattern is the bytes of a name, whatever they spell.
            return os.fsdecode(file.read(MAX_FILE_BYTES))
    return ""


def _stamp(path: str) -> _Stamp:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_ctime_ns, status.st_size, status.st_ino
    return None

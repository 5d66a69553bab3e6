"""Which files a workspace ignores, decided as ripgrep decides it, and without running git."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from agentls.workspace.search.globs import parse_ignore_file

_SOURCES = {".rgignore": ".rgignore", ".ignore": ".ignore", ".gitignore": ".gitignore", ".git": ".git/info/exclude"}
"""By the name that gives each away in a listing. An earlier one overrules a later one, at whatever depth."""
_RANKS = {name: rank for rank, name in enumerate(_SOURCES)}
_GLOBAL = len(_RANKS)
MAX_FILE_BYTES = 1 << 20


class Ignores(NamedTuple):
    """The rules in force in one directory. Directories are absolute and end with a slash."""

    files: tuple[tuple[int, str, str], ...]
    """The rank, directory and text of each ignore file, the strongest first."""

    @classmethod
    def above(cls, folder: str, workspace: str, env: Mapping[str, str]) -> "Ignores":
        """What the directory inherits from the user's settings and from its ancestors."""
        text = _read(_global_file(env))
        anchor = workspace if folder == workspace else "/"
        ignores = cls(((_GLOBAL, anchor, text),) if text else ())
        for end in (slash.end() for slash in re.finditer("/", folder[:-1])):
            ignores = ignores.inside(folder[:end])
        return ignores

    def inside(self, folder: str, entries: Collection[str] | None = None) -> "Ignores":
        """Adds a directory's own rules. `entries` are the names in it, if it has been listed already."""
        names = [name for name in _SOURCES if (os.path.exists(folder + name) if entries is None else name in entries)]
        if not names:
            return self
        files = [(_RANKS[name], folder, text) for name in names if (text := _read(folder + _SOURCES[name]))]
        own_repository = ".git" in names
        files += (file for file in self.files if not (own_repository and _RANKS[".gitignore"] <= file[0] < _GLOBAL))
        return Ignores(tuple(sorted(files, key=lambda file: file[0])))

    def ignored(self, path: str, is_folder: bool) -> bool:
        if path.endswith("/.git"):
            return True
        for _, folder, text in self.files:
            if (verdict := parse_ignore_file(text).match(path.removeprefix(folder), is_folder)) is not None:
                return verdict
        return False


def in_repository(folder: str) -> bool:
    return any(os.path.exists(folder[: slash.end()] + ".git") for slash in re.finditer("/", folder))


def _global_file(env: Mapping[str, str]) -> str:
    home = env.get("HOME", "")
    git = (env.get("XDG_CONFIG_HOME") or f"{home}/.config") + "/git"
    for settings in (f"{home}/.gitconfig", f"{git}/config"):
        if found := re.search(r"(?im)^\s*excludesfile\s*=\s*(.+?)\s*$", _read(settings)):
            return found[1].strip('"').replace("~", home)
    return f"{git}/ignore"


def _read(path: str) -> str:
    if os.path.isfile(path):  # opening a FIFO would wait for ever
        with suppress(OSError), open(path, "rb") as file:
            # As git and ripgrep do: a pattern is the bytes of a name, whatever they spell.
            return os.fsdecode(file.read(MAX_FILE_BYTES)).removeprefix("\ufeff")
    return ""

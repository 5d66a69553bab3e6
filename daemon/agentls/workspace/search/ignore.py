"""Which files a workspace ignores, decided as ripgrep decides it, and without running git."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

from agentls.workspace.search.globs import translate

_SOURCES = {".rgignore": ".rgignore", ".ignore": ".ignore", ".gitignore": ".gitignore", ".git": ".git/info/exclude"}
"""By the name that gives each away in a listing. An earlier one overrules a later one, at whatever depth."""
IGNORE_FILES = frozenset(_SOURCES)
_RANKS = {name: rank for rank, name in enumerate(_SOURCES)}
_GLOBAL = len(_RANKS)
_MAX_FILE_BYTES = 1 << 20
_MAX_PATTERN = 4096
"""No path is longer, and compiling a far longer pattern would stall the daemon."""


class _Patterns:
    """One ignore file."""

    def __init__(self, text: str) -> None:
        self._rules: list[tuple[re.Pattern[str], bool, bool, bool]] = []
        for line in reversed(text.splitlines()):
            line = line if line.endswith("\\ ") else line.rstrip()
            pattern = line.removeprefix("!").removesuffix("/")
            if 0 < len(pattern) <= _MAX_PATTERN and not line.startswith("#"):
                try:
                    regex = re.compile(translate(pattern.removeprefix("/")), re.DOTALL)
                except re.error:
                    continue
                self._rules.append((regex, "/" in pattern, line.endswith("/"), not line.startswith("!")))
        # Most files match no rule, and this finds that out in two steps.
        self._any_name, self._any_path = (
            re.compile("|".join(regex.pattern for regex, by_path, *_ in self._rules if by_path == kind), re.DOTALL)
            for kind in (False, True)
        )

    def verdict(self, path: str, name: str, is_folder: bool) -> bool | None:
        if self._any_name.fullmatch(name) or self._any_path.fullmatch(path):
            for regex, by_path, folders_only, ignores in self._rules:
                if (is_folder or not folders_only) and regex.fullmatch(path if by_path else name):
                    return ignores
        return None


_parse = lru_cache(maxsize=256)(_Patterns)


@dataclass(frozen=True, slots=True)
class Ignores:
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
            ignores = ignores.inside(folder[:end], [name for name in _SOURCES if os.path.exists(folder[:end] + name)])
        return ignores

    def inside(self, folder: str, names: Collection[str]) -> "Ignores":
        """Adds a directory's own rules. `names` are those of `IGNORE_FILES` that it has."""
        if not names:
            return self
        files = [(_RANKS[name], folder, text) for name in names if (text := _read(folder + _SOURCES[name]))]
        own_repository = ".git" in names
        files += (file for file in self.files if not (own_repository and _RANKS[".gitignore"] <= file[0] < _GLOBAL))
        return Ignores(tuple(sorted(files, key=lambda file: file[0])))

    def ignored(self, path: str, is_folder: bool) -> bool:
        name = path.rpartition("/")[2]
        if name == ".git":
            return True
        for _, folder, text in self.files:
            if (verdict := _parse(text).verdict(path.removeprefix(folder), name, is_folder)) is not None:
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
    try:
        if not os.path.isfile(path):  # opening a FIFO would wait for ever
            return ""
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read(_MAX_FILE_BYTES)
    except OSError:
        return ""

"""Which files a workspace ignores. In a repository that is what git would say, and elsewhere what ripgrep would."""

import logging
import os
import re
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from agentls.process.git import Repository
from agentls.workspace.search.git_state import MAX_FILE_BYTES, User, read, settings, tracked, user_of
from agentls.workspace.search.globs import parse_ignore_file

MAX_LINES = 20_000


class Rank(IntEnum):
    """An earlier kind of file overrules a later one, at whatever depth."""

    RGIGNORE = 0
    IGNORE = 1
    GITIGNORE = 2
    EXCLUDE = 3
    GLOBAL = 4


_NAMES = {".rgignore": Rank.RGIGNORE, ".ignore": Rank.IGNORE, ".gitignore": Rank.GITIGNORE}
_ANY_NAME = "\x01"
"""Only a rule that is meant for every file matches it."""


class Rules(NamedTuple):
    """One ignore file."""

    rank: Rank
    folder: str
    text: str
    problem: str = ""


def _load(rank: Rank, folder: str, path: str) -> Rules:
    text = read(path)
    if text.count("\n") <= MAX_LINES and len(os.fsencode(text)) < MAX_FILE_BYTES:
        return Rules(rank, folder, text)
    whole_lines = text.split("\n", MAX_LINES)[:-1]  # half a pattern could match far more than the whole
    problem = (
        f"{path} has over {MAX_LINES:,} lines or {MAX_FILE_BYTES >> 20} MiB, so the rest of it may not be followed."
    )
    _warn_once(problem)
    return Rules(rank, folder, "\n".join(whole_lines), problem)


@lru_cache
def _warn_once(problem: str) -> None:
    logging.getLogger(__name__).warning("%s", problem)


class Ignores(NamedTuple):
    """The rules in force in one directory. Directories are absolute and end with a slash. All of it blocks."""

    files: tuple[Rules, ...]
    """The strongest first."""
    user: User = ()
    searching: bool = True
    """Only a search reads ripgrep's own ignore files in a repository."""
    repository: Repository | None = None
    ignore_case: bool = False
    buried: bool = False
    """Git ignores the directory, and with it all that it does not track there."""
    opened: str = ""
    """An ignored directory that is entered all the same."""
    thinned: bool = False
    """A file from above was left out, as it hid everything."""

    @classmethod
    def above(cls, folder: str, workspace: str, env: Mapping[str, str], *, searching: bool = True) -> "Ignores":
        """What the directory inherits from the user's settings and from its ancestors.

        They never hide the whole of a directory that a search names, nor a workspace in which git tracks nothing.
        """
        ignores, ends = cls((), user_of(env), searching), [slash.end() for slash in re.finditer("/", folder)]
        if not any(os.path.exists(folder[:end] + ".git") for end in ends):
            anchor = workspace if folder.startswith(workspace) else folder
            ignores = ignores._with([_load(Rank.GLOBAL, anchor, settings(None, ignores.user).excludes_file)])
        for end in ends[:-1]:
            ignores = ignores.inside(folder[:end])
        buried = ignores._buries(folder)
        if not buried and not ignores._verdict(folder + _ANY_NAME, False)[0]:
            return ignores
        if not (buried and folder != workspace) and ignores.repository and tracked(ignores.repository).has(folder):
            return ignores
        kept = [file for file in ignores.files if not ignores._match(file, folder + _ANY_NAME, False)]
        thinned = len(kept) < len(ignores.files)
        return ignores._replace(files=tuple(kept), buried=False, opened=folder, thinned=thinned)

    def inside(self, folder: str, entries: Collection[str] | None = None) -> "Ignores":
        """Adds a directory's own rules. `entries` are the names in it, if it has been listed already."""

        def has(name: str) -> bool:
            return os.path.exists(folder + name) if entries is None else name in entries

        ignores = self
        if has(".git") and (repository := Repository.around(folder[:-1])):
            excludes_file, ignore_case, _ = settings(repository, self.user)
            outer = tuple(file for file in self.files if self.searching and file.rank < Rank.GITIGNORE)
            own = {Rank.EXCLUDE: f"{repository.common}/info/exclude", Rank.GLOBAL: excludes_file}
            ignores = self._replace(files=outer, repository=repository, ignore_case=ignore_case, buried=False)
            ignores = ignores._with([_load(rank, folder, path) for rank, path in own.items()])
        elif self._buries(folder) != self.buried:
            ignores = self._replace(buried=not self.buried)
        names = [name for name in _NAMES if has(name) and ignores._reads(folder, name)]
        return ignores._with([_load(_NAMES[name], folder, folder + name) for name in names]) if names else ignores

    def ignored(self, path: str, is_folder: bool) -> bool:
        if path.endswith("/.git"):
            return True
        verdict, rank = self._verdict(path, is_folder)
        if self.repository is None or rank < Rank.GITIGNORE:
            return verdict
        return (verdict or self.buried) and not tracked(self.repository).has(path)

    def walk(self, folder: str) -> Iterator[tuple["Ignores", list[os.DirEntry[str]]]]:
        """For each directory that is not ignored, its rules and its other entries, ignored or not."""
        try:
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError:
            return
        ignores = self.inside(folder, entries)
        folders = sorted(entry.path for entry in entries.values() if entry.is_dir(follow_symlinks=False))
        yield ignores, [entry for entry in entries.values() if not entry.is_dir(follow_symlinks=False)]
        for path in folders:
            if not ignores.ignored(path, True):
                yield from ignores.walk(path + "/")

    def files_in(self, folder: str) -> Iterator[str]:
        for ignores, entries in self.walk(folder):
            paths = sorted(entry.path for entry in entries if entry.is_file(follow_symlinks=False))
            yield from (path for path in paths if not ignores.ignored(path, False))

    def _with(self, files: list[Rules]) -> "Ignores":
        merged = sorted([*(file for file in files if file.text), *self.files], key=lambda file: file.rank)
        return self._replace(files=tuple(merged))

    def _reads(self, folder: str, name: str) -> bool:
        if self.repository is None:
            return True
        return not os.path.islink(folder + name) if name == ".gitignore" else self.searching

    def _buries(self, folder: str) -> bool:
        if self.repository is None or folder == self.opened:
            return False
        verdict, rank = self._verdict(folder[:-1], True)
        return verdict or (self.buried and rank >= Rank.GITIGNORE)

    def _verdict(self, path: str, is_folder: bool) -> tuple[bool, Rank]:
        for file in self.files:
            if (verdict := self._match(file, path, is_folder)) is not None:
                return verdict, file.rank
        return False, Rank.GLOBAL

    def _match(self, file: Rules, path: str, is_folder: bool) -> bool | None:
        if not path.startswith(file.folder):
            return None
        as_git = self.repository is not None and file.rank >= Rank.GITIGNORE
        globs = parse_ignore_file(file.text, as_git=as_git, lower=self.ignore_case)
        name = path.removeprefix(file.folder)
        return globs.match(name.lower() if self.ignore_case else name, is_folder)


class Sight:
    """Says whether a walk from a directory would come to a path."""

    def __init__(self, root: str, inherited: Ignores) -> None:
        self._folders: dict[str, Ignores | None] = {root: inherited.inside(root)}

    def shows(self, path: str) -> bool:
        ignores = self.rules(path.rpartition("/")[0] + "/")
        return ignores is not None and not ignores.ignored(path, False)

    def rules(self, folder: str) -> Ignores | None:
        """None if the walk does not enter it."""
        if folder not in self._folders:
            path = folder[:-1]
            outer = self.rules(path.rpartition("/")[0] + "/") if path else None
            entered = outer and not outer.ignored(path, True) and not os.path.islink(path)
            self._folders[folder] = outer.inside(folder) if outer and entered else None
        return self._folders[folder]

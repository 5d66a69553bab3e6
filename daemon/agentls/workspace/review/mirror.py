"""A private copy of a workspace's files: once a command has changed one, only this knows what it held before.

This walks the folders to find what has changed, and `copies.py` holds the content. All of it blocks.
"""

import marshal
import os
import stat
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from agentls.platform.inotify import Inotify
from agentls.process.git import Repository
from agentls.workspace.review.copies import (
    IGNORED,
    MAX_FILE_BYTES,
    NO_ROOM,
    NOT_A_FILE,
    TOO_LARGE,
    Copies,
    Copy,
    not_copied,
    read_entry,
    stamp_of,
)
from agentls.workspace.review.git_index import Index, read_blobs
from agentls.workspace.search.git_state import Tracked, tracked
from agentls.workspace.search.ignore import Ignores

MAX_FILES = 200_000
"""With more, a workspace is *crowded*: it must be in a repository, whose copies then serve as ours."""
MAX_FILES_IN_GIT = 1_000_000
MAX_CROWDED_COPIES = 20_000
"""Made by one scan of a crowded workspace: so many of new or untracked files, and as many again of the others."""
CAPACITY = 512 << 20
"""Bytes copied of one workspace at first. What commands then write may take as much again."""
_IN_GIT = "git does not have what it held before"
"""It shows only if that is so: a scan fetches from git what it reports."""


class TooManyFiles(Exception):
    def __init__(self, limit: int = MAX_FILES) -> None:
        super().__init__(f"what commands change is not tracked in a workspace of over {limit:,} files")


class Difference(NamedTuple):
    path: str
    before: Copy | None
    after: Copy | None
    modified: int = 0
    """The new file's mtime."""
    new_folder: str | None = None
    """The highest folder above a new file that the last scan did not see."""


_Entries = dict[str, tuple[Any, ...]]
"""Each `Copy` as a plain tuple."""


@dataclass(slots=True, eq=False)
class _Folder:
    path: str
    """With a final slash."""
    parent: "_Folder | None"
    quiet: bool
    """Until it has been scanned, what is in it is taken as it is, and not reported."""
    inode: int | None = None
    inherited: Ignores | None = None
    ignores: Ignores | None = None
    doubted: bool = False
    """What git tracks in it has changed, and so may what is ignored."""
    watch: int | None = None
    packed: bytes = b""
    """Its entries. As objects they would take five times the memory."""
    folders: dict[str, "_Folder"] = field(default_factory=dict)
    closed: tuple[tuple[str, int], ...] = ()
    """The entries that are ignored directories, with their stamps. They are not watched, so each scan looks."""

    @contextmanager
    def entries(self) -> Iterator[_Entries]:
        entries = marshal.loads(self.packed) if self.packed else {}
        yield entries
        self.packed = marshal.dumps(entries)


class Mirror:
    def __init__(self, root: str, private: str) -> None:
        """`private` is the daemon's own folder: the copies go there, and it is no part of any workspace."""
        self.env: Mapping[str, str] = os.environ
        """Leads to the user's git settings."""
        self._top = _Folder(root.rstrip("/") + "/", None, quiet=True)
        self._private = private
        self._copies = Copies(private)
        self.content = self._copies.content
        self._room = CAPACITY
        self._count = 0
        self._limit = MAX_FILES
        self._crowded = False
        self._overrun = False
        self._inotify = Inotify()
        self._watches: dict[int, _Folder] = {}
        self._polled: set[_Folder] = set()
        """The folders that can change without an event."""
        self._repositories: dict[_Folder, Tracked] = {}
        """By the highest folder of each."""
        # The rest is of the scan in hand.
        self._changed: set[_Folder] = set()
        self._on_the_way: set[_Folder] = set()
        self._new_folders: dict[_Folder, str] = {}
        self._copied = [0, 0]
        """How many new files, and how many known ones."""
        self._indexes: dict[Repository, Index] | None = None
        self._wanted: dict[Repository, set[tuple[bytes, int]]] = {}
        self._found: list[Difference] = []

    @property
    def needs_rebuild(self) -> bool:
        """A fresh one would do better: much of this is old versions, or files that git may have by now."""
        return self.size > CAPACITY * 3 // 2 or self._overrun

    @property
    def repositories(self) -> set[str]:
        """The folders that hold a `.git`."""
        tops = ((folder.path, each.repository.top) for folder, each in self._repositories.items())
        return {top for path, top in tops if path.rstrip("/") == top.rstrip("/")}

    @property
    def files(self) -> int:
        return self._count

    @property
    def size(self) -> int:
        """Of the copies, in bytes."""
        return self._copies.size

    def covers(self, path: str) -> bool:
        """Whether a scan looks at this name: it is in the workspace, and in no ignored folder."""
        folder: _Folder | None = self._top if path.startswith(self._top.path) else None
        for name in path.removeprefix(self._top.path).split("/")[:-1]:
            folder = folder and folder.folders.get(name)
        return folder is not None

    def scan(self, written: Mapping[str, bytes | None]) -> list[Difference]:
        """What changed since the last scan, apart from the writes that the caller already knows of."""
        top, numbers = self._top, self._inotify.changed_folders()
        self._changed = {self._watches[number] for number in numbers or () if number in self._watches}
        self._copied, first = [0, 0], top.quiet
        inherited = Ignores.above(top.path, top.path, self.env, searching=False)
        own = inherited.inside(top.path)
        if top.ignores and own.user != top.ignores.user and own._replace(user=top.ignores.user) == top.ignores:
            # Another client's settings come to the same rules, so not every file need be matched anew.
            inherited = Ignores.above(top.path, top.path, dict(top.ignores.user), searching=False)
        self._limit = MAX_FILES_IN_GIT if own.repository else MAX_FILES
        if first:
            self._size_up(inherited, own.repository)
        for path, data in () if first else written.items():
            self._take_as_known(path, data)
        self._follow_git()
        for folder in self._changed | self._polled:
            while folder.parent and folder not in self._on_the_way:
                self._on_the_way.add(folder)
                folder = folder.parent
        self._visit(top, inherited, forced=numbers is None)
        self._room, self._indexes, self._new_folders = 2 * CAPACITY, None, {}
        self._changed, self._on_the_way = set(), set()
        self._overrun |= self._crowded and not first and max(self._copied) > MAX_CROWDED_COPIES
        found, self._found = self._found, []
        return self._with_copies_from_git(found) if self._wanted else found

    def close(self) -> None:
        self._copies.close()
        self._inotify.close()

    def _size_up(self, inherited: Ignores, repository: Repository | None) -> None:
        """Counting takes far less time than copying."""
        count = tracked(repository).count(self._top.path) if repository else 0
        if count <= MAX_FILES:
            counts = accumulate(len(entries) for _, entries in inherited.walk(self._top.path))
            count = next((total for total in counts if total > MAX_FILES), 0)
        if count > self._limit:
            raise TooManyFiles(self._limit)
        if count > MAX_FILES:
            self._crowded, self._indexes = True, {}

    def _take_as_known(self, path: str, data: bytes | None) -> None:
        *parents, name = path.removeprefix(self._top.path).split("/")
        folder = self._top
        for parent in parents:
            if parent not in folder.folders:
                with folder.entries() as entries:
                    if parent in entries:
                        return
                self._add_folder(folder, parent, quiet=False)
                self._changed.add(folder)
            folder = folder.folders[parent]
        with folder.entries() as entries:
            old = _as_copy(entries.pop(name, None))
            if data is not None:
                where = IGNORED if old and old.offset == IGNORED else self._copies.add(data)
                entries[name] = tuple(Copy(None, _written_mode(path, data, old), len(data), where))
        self._count += (data is not None) - (old is not None)
        self._changed.add(folder)

    def _follow_git(self) -> None:
        """A file that git tracks is not ignored, and `git add` makes no event where the file is."""
        for highest, old in self._repositories.items():
            if (new := tracked(old.repository)) is not old:
                self._repositories[highest] = new
                for path in {path.rpartition("/")[0] + "/" for path in new.difference(old)}:
                    names = iter(path.removeprefix(highest.path).split("/"))
                    folder = highest if path.startswith(highest.path) else None
                    while folder:
                        folder.doubted = True
                        self._changed.add(folder)
                        folder = folder.folders.get(next(names))

    def _visit(self, folder: _Folder, inherited: Ignores, *, forced: bool) -> None:
        """`forced` distrusts the lack of events."""
        if forced or folder in self._changed or folder.inherited != inherited or self._changed_silently(folder):
            watch = folder.watch
            self._watch(folder)
            forced = forced or watch != folder.watch  # another directory has taken this name
            self._list(folder, inherited)
            polled = folder.watch is None or folder.closed or folder in self._repositories
            (self._polled.add if polled else self._polled.discard)(folder)
        folder.quiet = False
        ignores = folder.ignores or inherited
        for child in folder.folders.values():
            if forced or child in self._on_the_way or child.inherited != ignores:
                self._visit(child, ignores, forced=forced)

    def _changed_silently(self, folder: _Folder) -> bool:
        if folder.watch is None or folder.inherited is None:
            return True
        if folder in self._repositories and folder.inherited.inside(folder.path) != folder.ignores:
            return True
        try:
            return any(stamp_of(os.lstat(folder.path + name)) != stamp for name, stamp in folder.closed)
        except OSError:
            return True

    def _watch(self, folder: _Folder) -> None:
        number = self._inotify.watch(folder.path, again=folder.watch is not None)
        if number != folder.watch:
            self._unwatch(folder)
            folder.watch = number
        if number is not None:
            self._watches[number] = folder

    def _unwatch(self, folder: _Folder) -> None:
        # A renamed directory keeps its number, and may have been found under its new name already.
        if folder.watch is not None and self._watches.get(folder.watch) is folder:
            del self._watches[folder.watch]
            self._inotify.unwatch(folder.watch)

    def _list(self, folder: _Folder, inherited: Ignores) -> None:
        """Brings one directory up to date."""
        try:
            with os.scandir(folder.path) as listing:
                present = {entry.name: entry for entry in listing}
        except (FileNotFoundError, NotADirectoryError):
            present = {}
        except OSError:
            return  # what cannot be seen has not gone
        ignores, former = inherited.inside(folder.path, present), folder.ignores
        same_rules, same_index = ignores == former and not folder.doubted, not folder.doubted
        folder.inherited, folder.doubted = inherited, False
        self._note_repository(folder, ignores.repository if present.pop(".git", None) or not folder.parent else None)
        closed = []
        with folder.entries() as entries:
            indexed = self._take_from_git(ignores.repository, folder, present, entries)
            for name, entry in [item for item in present.items() if item[0] not in entries or not indexed]:
                old = entries.get(name)
                try:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    settled = old and not is_folder and (same_rules or (same_index and old[4]))
                    if old and settled and old[0] == stamp_of(entry.stat(follow_symlinks=False)):
                        continue  # nearly every entry ends here
                    ignored = entry.path == self._private or ignores.ignored(entry.path, is_folder)
                    if is_folder and not ignored:
                        self._enter(folder, entries, entry)
                        continue
                    if child := folder.folders.pop(name, None):
                        if is_folder and former:  # the command that hid it may also have changed it
                            self._visit(child, former, forced=False)
                        self._drop(child, quiet=is_folder)
                    status = entry.stat(follow_symlinks=False)
                    self._compare(folder, entries, name, status, ignored=ignored, known=bool(old) or name in indexed)
                    if is_folder:
                        closed.append((name, stamp_of(status)))
                except FileNotFoundError:
                    del present[name]
                except OSError:
                    continue
            for name in entries.keys() - present.keys():
                self._remove(folder, entries, name)
        for name in folder.folders.keys() - present.keys():
            self._drop(folder.folders.pop(name))
        folder.ignores, folder.closed = ignores, tuple(closed)

    def _enter(self, folder: _Folder, entries: _Entries, entry: os.DirEntry[str]) -> None:
        was_ignored = (old := _as_copy(entries.get(entry.name))) is not None and stat.S_ISDIR(old.mode)
        self._remove(folder, entries, entry.name, quiet=was_ignored)
        child = folder.folders.get(entry.name) or self._add_folder(
            folder, entry.name, quiet=folder.quiet or was_ignored
        )
        if child.inode != entry.inode():  # a deleted directory has no event while some process is still in it
            child.inode = entry.inode()
            self._changed.add(child)
            self._on_the_way.add(child)

    def _add_folder(self, parent: _Folder, name: str, *, quiet: bool) -> _Folder:
        folder = parent.folders[name] = _Folder(f"{parent.path}{name}/", parent, quiet)
        if not quiet:
            self._new_folders[folder] = self._new_folders.get(parent, parent.path + name)
        return folder

    def _note_repository(self, folder: _Folder, repository: Repository | None) -> None:
        if repository is None:
            self._repositories.pop(folder, None)
        elif folder not in self._repositories or self._repositories[folder].repository != repository:
            self._repositories[folder] = tracked(repository)

    def _take_from_git(
        self, repository: Repository | None, folder: _Folder, present: dict[str, os.DirEntry[str]], entries: _Entries
    ) -> Container[str]:
        """In the first scan of a crowded workspace, enters the files that git has. Returns all that it tracks here."""
        if self._indexes is None or repository is None:
            return ()
        if repository not in self._indexes:
            self._indexes[repository] = Index(repository, self._private)
        indexed = self._indexes[repository].entries(folder.path)
        with suppress(OSError):  # the rest are copied
            for name, status, blob in self._indexes[repository].unchanged(indexed, present):
                if status.st_size <= MAX_FILE_BYTES:
                    entries[name] = (stamp_of(status), status.st_mode, status.st_size, _IN_GIT, blob)
        self._count += len(entries)
        return indexed

    def _compare(
        self, folder: _Folder, entries: _Entries, name: str, status: os.stat_result, *, ignored: bool, known: bool
    ) -> None:
        path, old, stamp = folder.path + name, _as_copy(entries.get(name)), stamp_of(status)
        if old and old.stamp == stamp and ignored == (old.offset == IGNORED):
            return
        if old is None:
            self._count += 1
            self._crowded |= self._count > MAX_FILES
            if self._count > self._limit:
                raise TooManyFiles(self._limit)
        new = not_copied(status, IGNORED) if ignored else self._copy(path, status, old, known=known)
        entries[name] = tuple(new)
        if old and (isinstance(old.offset, str) or isinstance(new.offset, str)):
            changed = old.stamp not in (None, stamp) or old.size != new.size
        else:
            changed = old is None or old.offset != new.offset or old.mode != new.mode
        if changed and not folder.quiet:
            self._report(folder, Difference(path, old, new, status.st_mtime_ns, self._new_folders.get(folder)))

    def _copy(self, path: str, status: os.stat_result, old: Copy | None, *, known: bool) -> Copy:
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
            return not_copied(status, NOT_A_FILE)
        if status.st_size > MAX_FILE_BYTES:
            return not_copied(status, TOO_LARGE)
        self._copied[known] += 1
        if self.size + status.st_size > self._room or (self._crowded and self._copied[known] > MAX_CROWDED_COPIES):
            return not_copied(status, NO_ROOM)
        return self._copies.copy(path, status, old)

    def _remove(self, folder: _Folder, entries: _Entries, name: str, *, quiet: bool = False) -> None:
        if old := entries.pop(name, None):
            self._count -= 1
            if not quiet:
                self._report(folder, Difference(folder.path + name, Copy(*old), None))

    def _drop(self, folder: _Folder, *, quiet: bool = False) -> None:
        self._unwatch(folder)
        self._polled.discard(folder)
        self._repositories.pop(folder, None)
        with folder.entries() as entries:
            for name in list(entries):
                self._remove(folder, entries, name, quiet=quiet)
        for child in folder.folders.values():
            self._drop(child, quiet=quiet)

    def _report(self, folder: _Folder, difference: Difference) -> None:
        self._found.append(difference)
        if (old := difference.before) and old.blob and folder.ignores and (repository := folder.ignores.repository):
            self._wanted.setdefault(repository, set()).add((old.blob, old.size))

    def _with_copies_from_git(self, found: list[Difference]) -> list[Difference]:
        wanted, self._wanted = self._wanted, {}
        places: dict[tuple[bytes, int], int | str] = {}
        for repository, files in wanted.items():
            for blob, size, data in read_blobs(repository, files):
                places[blob, size] = NO_ROOM if self.size + size > self._room else self._copies.add(data)
        differences = []
        for difference in found:
            old, new = difference.before, difference.after
            if old and old.blob:
                old = old._replace(offset=places.get((old.blob, old.size), _IN_GIT), blob=b"")
                if new and (data_now := self.content(new)) is not None and data_now == self.content(old):
                    if old.mode == new.mode:
                        continue  # it was only touched
                    old = old._replace(offset=new.offset)
            differences.append(difference._replace(before=old))
        return differences


def _as_copy(entry: tuple[Any, ...] | None) -> Copy | None:
    return Copy(*entry) if entry else None


def _written_mode(path: str, data: bytes, old: Copy | None) -> int:
    """The mode that a known write left. A command may have changed the file since, so what was seen before wins."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) and read_entry(path, status) == data:
            return status.st_mode
        if stat.S_ISREG(status.st_mode) and not (old and stat.S_ISREG(old.mode)):
            return status.st_mode
    return old.mode if old and stat.S_ISREG(old.mode) else stat.S_IFREG | 0o644

"""Copies files, folders and repositories. It only reads the originals, and all of it blocks."""

import errno
import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agentls.platform.cloning import clone_file
from agentls.process.git import Repository
from agentls.text.paths import is_inside

_NEVER_REWRITTEN = ("objects", "lfs/objects", "annex/objects")
"""Git names these files by their content, so two repositories can share them as hard links."""
_LEFT_OUT = {"worktrees", "modules", "commondir", "gitdir", "locked", "gc.pid", "gc.log"}
_SHARED = {"config", "hooks", "info", "refs", "packed-refs", "reftable", "shallow", "rr-cache", "lfs", "annex"}
"""What a linked worktree takes from the main one's git folder."""
_SETTINGS = """
[core]
	bare = false
	checkStat = minimal
	trustCtime = false
	fsmonitor = false
	untrackedCache = false
[gc]
	auto = 0
[maintenance]
	auto = false
"""
"""With these the copied index fits the copied files, and git does not repack what it shares with the user's."""


def walk(top: str, name: str, but: Container[str] = ()) -> Iterator[str]:
    """`name` and all that is under it, relative to `top`. It follows no link."""
    if name in but:
        return
    yield name
    pending = [] if os.path.islink(f"{top}/{name}") else [name]
    while pending:
        folder = pending.pop()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), os.scandir(f"{top}/{folder}") as entries:
            for entry in entries:
                if (path := f"{folder}/{entry.name}") not in but:
                    yield path
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(path)


class Copier:
    def __init__(self, source: str, target: str, check: Callable[[], None]) -> None:
        """`check` raises if the work is no longer wanted."""
        self.source, self.target, self._check = source, target, check
        self._folders = {""}
        self.unreadable: list[str] = []
        os.makedirs(target, exist_ok=True)

    def copy(self, names: Iterable[str], *, link: bool = False) -> list[str]:
        """Returns the files and links among them. One that is gone or is there already is passed over."""
        copied = []
        for name in names:
            self._check()
            try:
                if self._copy(name, link):
                    copied.append(name)
            except (FileNotFoundError, NotADirectoryError, FileExistsError):
                pass
            except PermissionError:
                self.unreadable.append(name)
        return copied

    def make_folder(self, name: str) -> None:
        """Raises if the original is no folder: through a copied link, files would be written somewhere else."""
        if name not in self._folders:
            self.make_folder(name.rpartition("/")[0])
            if not stat.S_ISDIR(mode := os.lstat(f"{self.source}/{name}").st_mode):
                raise NotADirectoryError
            with suppress(FileExistsError):
                os.mkdir(f"{self.target}/{name}", stat.S_IMODE(mode) | 0o700)
            self._folders.add(name)

    def _copy(self, name: str, link: bool) -> bool:
        source, target = f"{self.source}/{name}", f"{self.target}/{name}"
        status = os.lstat(source)
        self.make_folder(name if stat.S_ISDIR(status.st_mode) else name.rpartition("/")[0])
        if stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(source), target)
        elif not stat.S_ISREG(status.st_mode):
            return False
        elif not (link and _link(source, target)):
            clone_file(source, target, status)
        return True


def _link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno in (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP):
            return False
        raise
    return True


def way_within(top: str, name: str) -> str | None:
    """For a link that leads into its own project by way of the outside, a target that stays inside."""
    if not os.path.islink(path := f"{top}/{name}"):
        return None
    led_to = os.path.normpath(os.path.join(folder := os.path.dirname(path), given := os.readlink(path)))
    if is_inside(led_to, top):
        return os.path.relpath(led_to, folder) if os.path.isabs(given) else None
    return os.path.relpath(real, folder) if is_inside(real := os.path.realpath(path), top) else None


def share_objects(source: str, target: str, check: Callable[[], None], name: str = "objects") -> None:
    """Between two git folders. Packs come last, so an object that `git gc` packs meanwhile is not missed."""
    real = os.path.realpath(f"{source}/{name}")
    copier = Copier(real, f"{target}/{name}", check)
    for part in sorted(os.listdir(real), key=lambda part: part == "pack"):
        copier.copy((each for each in walk(real, part) if "/tmp_" not in each), link=part != "info")
    if (alternates := Path(target, name, "info", "alternates")).is_file():
        lines = os.fsdecode(alternates.read_bytes()).splitlines()
        alternates.write_bytes(os.fsencode("".join(f"{os.path.join(real, line)}\n" for line in lines if line)))


def copy_repository(source: Repository, top: str, check: Callable[[], None]) -> Repository:
    """Gives `top` a git folder of its own, with the same HEAD, index, refs, settings and hooks."""
    copy = Repository(top, f"{top}/.git", f"{top}/.git")
    linked = source.folder != source.common
    for folder in dict.fromkeys((source.folder, source.common)):
        copier = Copier(folder, copy.folder, check)
        for name in os.listdir(folder):
            is_own = not linked or folder != source.common
            if name not in _LEFT_OUT and name != "objects" and (is_own or name in _SHARED):
                copier.copy(each for each in walk(folder, name) if _is_plain(each))
    for name in _NEVER_REWRITTEN:  # after the refs, so that all which they name is there
        if os.path.isdir(f"{source.common}/{name}"):
            share_objects(source.common, copy.folder, check, name)
    _own_links(source, copy, check)
    for config in (Path(copy.folder, "config"), Path(copy.folder, "config.worktree")):
        if config.is_file():  # `core.worktree` would lead back to the user's files
            text = re.sub(rb"(?im)^\s*worktree\s*=.*$", b"", config.read_bytes())
            config.write_bytes(text.removesuffix(_SETTINGS.encode()) + _SETTINGS.encode())
    return copy


def keep_includes(source: Repository, copy: Repository, user: Mapping[str, str]) -> None:
    """With `includeIf`, the user's name and address may depend on where a repository is."""

    def files(repository: Repository) -> dict[bytes, None]:
        listed = repository.run("config", "--global", "--includes", "--list", "--show-origin", "-z", user=user)
        return dict.fromkeys(each.removeprefix(b"file:") for each in (listed or b"").split(b"\0")[:-1:2])

    if len(wanted := files(source)) > 1 and (lost := [each for each in wanted if each not in files(copy)]):
        quoted = (each.replace(b"\\", b"\\\\").replace(b'"', b'\\"') for each in lost)
        config = Path(copy.folder, "config")
        config.write_bytes(b"".join(b'[include]\n\tpath = "%s"\n' % each for each in quoted) + config.read_bytes())


def _is_plain(name: str) -> bool:
    return not name.endswith(".lock") and not f"{name}/".startswith(tuple(f"{each}/" for each in _NEVER_REWRITTEN))


def _own_links(source: Repository, copy: Repository, check: Callable[[], None]) -> None:
    """Some tools link `refs` or `config` to another git folder, to which the copy must not write."""
    for name in os.listdir(copy.folder):
        if name != "hooks" and os.path.islink(link := f"{copy.folder}/{name}"):
            os.unlink(link)
            folder, real = os.path.split(os.path.realpath(f"{source.common}/{name}"))
            Copier(folder, aside := f"{link}.copy", check).copy(walk(folder, real))
            with suppress(FileNotFoundError):
                os.rename(f"{aside}/{real}", link)
            os.rmdir(aside)

"""Lets git work in the sandbox, while all that would make it run a program outside stays as it is."""

import glob
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from agentls.platform.filesystem import open_to_read
from agentls.process.git import Repository
from agentls.process.git_config import git_config, guarded_paths
from agentls.process.sandbox.mounts import PRIVATE, Mounts, above, existing, hold_placeholder, remove

MAX_CONFIG = 2**20
_CONTROLLING = ("hooks", "config", "config.worktree", "commondir", "gitdir")


def find_repository(root: str, untrusted: str) -> Repository | None:
    """The workspace's, if commands may write to it. None of it may be in the `untrusted` folder.

    A command could write a `.git` that points at any repository, so that one has to point back.
    """
    top = next((folder for folder in (root, *above(root)) if os.path.lexists(f"{folder}/.git")), None)
    if top is None or (top != root and top in PRIVATE) or Path.home().resolve().is_relative_to(top):
        return None  # it spans too much, as one of dotfiles does
    if os.path.islink(entry := f"{top}/.git"):
        return None
    if os.path.isdir(entry):
        return Repository(top, entry, entry)
    own = _target(entry)
    if any(Path(own).is_relative_to(folder) for folder in (root, untrusted)):
        return None
    common, kind = os.path.split(os.path.dirname(own))
    if kind == "worktrees" and os.path.realpath(os.path.join(own, _text(f"{own}/gitdir"))) == entry:
        return Repository(top, own, common)
    submodule = re.search(r"^\s*worktree = (.+)", _text(f"{own}/config"), re.MULTILINE)
    if submodule and os.path.realpath(os.path.join(own, submodule[1])) == top:
        return Repository(top, own, own)
    return None


def open_up(repository: Repository, mounts: Mounts) -> None:
    top, own, common = repository
    if not mounts.shows(top):  # it is under /tmp, and git would take all but the workspace for deleted
        mounts.add("--ro-bind", top)
    mounts.add("--bind", common)
    if own != common:  # the other worktrees are not this session's
        mounts.protect(*existing(*(f"{common}/{name}" for name in ("worktrees", "HEAD", "index"))))
        mounts.add("--bind", own)
    users = {os.path.realpath(each.file) for each in git_config(top).settings if each.scope == "global"}
    mounts.add("--ro-bind-try", *(file for file in users if not mounts.shows(file)))  # a home may be under /tmp
    for folder, entry in _worktrees(common).items():
        # Git would take one that is under /tmp for deleted, and prune its HEAD and index.
        if not mounts.shows(entry) and _target(entry) == folder:
            mounts.add("--ro-bind-try", entry)


def controlling(root: str, repository: Repository | None, mounts: Mounts, stack: ExitStack) -> list[str]:
    """What makes git start programs. Whatever of it is missing cannot be created, or is removed afterwards."""
    config, paths = git_config(root), list(guarded_paths(root))
    folders = {os.path.realpath(config.hooks)} if config.hooks else set()
    files = set(map(os.path.realpath, config.included()))
    if repository:
        folders.add(f"{repository.common}/hooks")
        files |= {f"{repository.folder}/config.worktree"} if config.values(r"extensions\.worktreeconfig") else set()
        paths.append(f"{repository.common}/commondir")  # git would take its config from there
    for path in filter(mounts.is_writable, sorted({*paths, *folders, *files} - {root})):
        if path in folders or path in files:
            hold_placeholder(path, stack, folder=path in folders)
        elif not os.path.lexists(path):
            stack.callback(remove, os.unlink, path)
    entries = [f"{folder}/.git" for folder in (root, *above(root))]  # one above may link into the workspace
    paths += filter(os.path.isfile, entries)
    for folder in dict.fromkeys([*filter(os.path.isdir, entries), *(repository[1:] if repository else ())]):
        paths += (f"{each}/{name}" for each in (folder, *_nested(folder)) for name in _CONTROLLING)
    return existing(*paths)


def read_config(path: str) -> bytes:
    """A command may have put anything there. Raises OSError unless it is a small, plain file."""
    with open(open_to_read(path, follow=False), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode) or len(data := file.read(MAX_CONFIG + 1)) > MAX_CONFIG:
            raise OSError(0, f"it is not a plain file of up to {MAX_CONFIG:,} bytes")
        return data


def _nested(folder: str) -> Iterator[str]:
    for place in ("*", "*/*", "*/*/*") if os.path.isdir(f"{folder}/modules") else ():
        heads = glob.glob(f"{glob.escape(folder)}/modules/{place}/HEAD")
        yield from (os.path.dirname(head) for head in heads if not head.endswith("/logs/HEAD"))
    for each, entry in _worktrees(folder).items():
        # Git never runs outside in one that is in a session's /tmp, and a guard would keep it from being removed.
        if os.path.lexists(entry) or not entry.startswith("/tmp/"):
            yield each


def _worktrees(common: str) -> dict[str, str]:
    """The git folder of each linked worktree, with the `.git` file that is meant to lead to it."""
    folders = map(os.path.dirname, glob.glob(f"{glob.escape(common)}/worktrees/*/HEAD"))
    return {folder: os.path.realpath(os.path.join(folder, _text(f"{folder}/gitdir"))) for folder in folders}


def _target(entry: str) -> str:
    """Of a `.git` file."""
    return os.path.realpath(os.path.join(os.path.dirname(entry), _text(entry).removeprefix("gitdir: ")))


def _text(path: str) -> str:
    with suppress(OSError):
        return os.fsdecode(read_config(path)).strip()
    return ""

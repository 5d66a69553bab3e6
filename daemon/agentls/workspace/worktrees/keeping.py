"""The folder that holds all worktrees. A mark in one says that it goes, unless a session has it."""

import os
import stat
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from agentls.platform import lifecycle
from agentls.platform.cloning import sync_file_system
from agentls.platform.filesystem import sync_folder, sync_path
from agentls.workspace.worktrees.copying import walk

_MARK = "unclaimed"
_GOING = "going-"
_UNFLUSHED = "unflushed-"


def mark(home: str) -> None:
    """Before a session gets the worktree or gives it up, so that a crash in between leaves nothing behind. Blocks."""
    os.makedirs(home, 0o700, exist_ok=True)
    Path(home, _MARK).touch()
    sync_path(f"{home}/{_MARK}")


def note_unflushed(home: str) -> None:
    """Nobody waits for a new copy to reach the disk. Until it has, a file names this run of the machine. Blocks."""
    Path(home, _UNFLUSHED + lifecycle.boot_id()).touch()
    sync_folder(home)


def flush(home: str) -> None:
    """Blocks."""
    with suppress(FileNotFoundError):
        if (note := Path(home, _UNFLUSHED + lifecycle.boot_id())).exists():
            sync_file_system(home)
            note.unlink()
            sync_folder(home)


def is_torn(home: str) -> bool:
    """Whether the machine went down before the copy had reached the disk."""
    return any(note.name != _UNFLUSHED + lifecycle.boot_id() for note in Path(home).glob(f"{_UNFLUSHED}*"))


def is_marked(home: str) -> bool:
    return os.path.lexists(f"{home}/{_MARK}")


def unmark(home: str) -> None:
    Path(home, _MARK).unlink(missing_ok=True)


def set_aside(home: str) -> str:
    """Deleting thousands of files can take many seconds. Under this name, they go whatever happens."""
    with suppress(OSError):
        os.rename(home, aside := f"{os.path.dirname(home)}/{_GOING}{os.path.basename(home)}")
        return aside
    return home


def left_by_a_crash(folder: str, claimed: Collection[str]) -> list[str]:
    """One with files and no mark stays even if no session has it: the store may be an older copy."""
    doomed = []
    for entry in list(os.scandir(folder)):
        with suppress(OSError):
            if entry.name in claimed:
                unmark(entry.path)
            elif entry.name.startswith(_GOING):
                doomed.append(entry.path)
            elif _MARK in (os.listdir(entry) or [_MARK]):
                doomed.append(set_aside(entry.path))
    return doomed


def disk_use(home: str) -> int:
    """The bytes that removing it would free: a hard link counts only if all its names are here. Blocks."""
    total, names = 0, Counter[int]()
    for name in walk(home, "."):
        with suppress(OSError):
            status = os.lstat(f"{home}/{name}")
            names[status.st_ino] += 1
            if stat.S_ISDIR(status.st_mode) or names[status.st_ino] == status.st_nlink:
                total += status.st_blocks * 512
    return total

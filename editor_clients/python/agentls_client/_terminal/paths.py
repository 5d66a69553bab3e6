"""How paths are written."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from agentls_client._terminal.sanitize import exact, one_line

if TYPE_CHECKING:
    from agentls_protocol.sessions import Session

_worktrees: set[str] = set()


def remember_worktree(session: "Session") -> None:
    """So that `near` shortens the paths in it."""
    if session.worktree:
        _worktrees.add(session.worktree.folder)


def near(path: str) -> str:
    """Relative to the current folder or to a worktree, if it lies in one. It fits one cell of a table."""
    for folder in _worktrees:
        if f"{path}/".startswith(f"{folder}/"):
            path = "the worktree" if path == folder else f"worktree:{path[len(folder) + 1 :]}"
    if folder := current_folder():
        path = path.removeprefix(folder + os.sep)
    return exact(path).replace("\n", "\\n").replace("\t", "\\t")


def current_folder() -> str:
    """Empty once it is deleted, as by a switch of branch."""
    with suppress(FileNotFoundError):
        return os.getcwd()
    return ""


def from_home(folder: str) -> str:
    """On a terminal, with `~` for the home folder."""
    if sys.stdout.isatty() and Path(folder).is_relative_to(Path.home()):
        folder = str("~" / Path(folder).relative_to(Path.home()))
    return one_line(folder)

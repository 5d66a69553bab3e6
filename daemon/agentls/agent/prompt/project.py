"""What a session knows of its project from the start, so that it need not spend steps on finding out."""

import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice

import anyio
from anyio import to_thread

from agentls.config.secrets import is_secret
from agentls.permissions.policy import Policy
from agentls.process.git import Repository
from agentls.text.encoding import printable
from agentls.tools.base import Scope
from agentls.workspace.search.git_state import User, uncommitted, user_of

KEY = "the project"
GIT_SECONDS = 0.25
"""How long a session's first request waits for `git status`."""
MAX_LIST = 300
"""Bytes of names in each list."""
_MAX_ENTRIES = 1000
_MAX_NAME = 200
_MARKS = {"?": " (new)", "A": " (new)", "D": " (deleted)", "U": " (conflict)"}


def branch(scope: Scope) -> str | None:
    if not (repository := Repository.around(str(scope.folder))):
        return None
    if name := repository.branch():
        return f"Git branch: {_plain(name[:_MAX_NAME])}"
    return (commit := repository.head()[1]) and f"Git branch: none, HEAD is detached at {commit[:12]}"


async def survey(scope: Scope) -> str:
    """The top-level names and the uncommitted files."""
    changed, top = await anyio.gather(to_thread.run_sync(_uncommitted, scope), to_thread.run_sync(_top_names, scope))
    return "\n".join(["When you began here:", f"Top level: {top or 'nothing'}", *changed])


def _top_names(scope: Scope) -> str:
    return listed(scope, _top_level(str(scope.folder)))


def _uncommitted(scope: Scope) -> list[str]:
    if not (repository := Repository.around(str(scope.folder))):
        return []
    if (changed := _status_of(repository, str(scope.folder), user_of(scope.env)).get()) is None:
        return ["Uncommitted files: not known"]
    names = listed(scope, ((path, _mark(state)) for path, state in changed.items()))
    # "None" would be untrue of files that are not named.
    return [f"Uncommitted files: {names or 'none'}"] if names or not changed else []


def listed(scope: Scope, paths: Iterable[tuple[str, str]], room: int = MAX_LIST) -> str:
    """Names, each with its suffix, as far as they fit. What a rule guards or may hold secrets leaves no trace."""
    names = []
    for path, suffix in paths:
        if not is_secret(path) and _is_shown(scope.policy, path):
            names.append(_plain(path.removeprefix(f"{scope.folder}/")) + suffix)
            if (room := room - len(names[-1].encode()) - 2) < 0:
                names[-1] = "and more"
                break
    return ", ".join(names)


def _is_shown(policy: Policy, path: str) -> bool:
    return (policy.is_unremarkable(path) and not os.path.islink(path)) or policy.shows(path)


class _Status:
    """Children start by the dozen, and share a `git status` that began after they asked."""

    def __init__(self, repository: Repository, folder: str, user: User) -> None:
        self._ask = partial(uncommitted, repository, folder, user, GIT_SECONDS, _MAX_ENTRIES)
        self._lock = threading.Lock()
        self._began = 0.0
        self._changed: dict[str, str] | None = None

    def get(self) -> dict[str, str] | None:
        asked = time.monotonic()
        with self._lock:
            if self._began <= asked:
                self._began, self._changed = time.monotonic(), self._ask()
            return self._changed


_status_of = lru_cache(maxsize=4)(_Status)


def _top_level(folder: str) -> list[tuple[str, str]]:
    """Folders first and hidden names last, since the end may be cut."""
    with suppress(OSError), os.scandir(folder) as listing:
        entries = [entry for entry in islice(listing, _MAX_ENTRIES) if entry.name != ".git"]
        found = sorted((entry.name[0] == ".", not _is_folder(entry), entry.path) for entry in entries)
        return [(path, "" if is_file else "/") for _, is_file, path in found]
    return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


def _mark(state: str) -> str:
    return _MARKS["U"] if state in ("AA", "DD") else next((_MARKS[each] for each in "UDA?" if each in state), "")


def _plain(name: str) -> str:
    """A name must not pass for more of the prompt than it is."""
    name = printable(name)
    return name if name.isprintable() and not set(name) & set(" ,<") else repr(name).replace("<", r"\x3c")

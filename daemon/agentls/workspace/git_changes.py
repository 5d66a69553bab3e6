"""Which files differ from a commit, and what they held there. All of it blocks."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from agentls.process.git import Repository
from agentls.workspace.files.disk import MAX_FILE_BYTES
from agentls.workspace.search.git_state import filters_off, user_of
from agentls_protocol.errors import AgentlsError

_MAIN_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")
SUBMODULE = 0o160000


@dataclass(frozen=True, slots=True)
class Base:
    id: str
    """Of a commit; before the first one, of the empty tree."""
    name: str


@dataclass(frozen=True, slots=True)
class Change:
    old_path: str
    modes: tuple[int, int] = (0, 0)
    """In the base and now, as git sees them. 0 where it tracks no such file."""
    ids: tuple[str, str] = ("", "")
    """The second is zeros unless the index has it."""


def head(repository: Repository) -> Base:
    return Base(repository.head()[1] or _ask(repository, "hash-object", "-t", "tree", "--stdin"), "HEAD")


def is_on_main(repository: Repository) -> bool:
    return repository.head()[0] in _MAIN_BRANCHES


def fork_point(repository: Repository, name: str | None) -> Base:
    """Where HEAD left the named branch, or else the nearest of the usual main branches."""
    names = [name] if name else [each for each in _MAIN_BRANCHES if each != repository.head()[0]]
    commits = {
        each: commit
        for each in names
        if (commit := _ask(repository, "rev-parse", "--verify", "-q", "--end-of-options", f"{each}^{{commit}}"))
    }
    if not commits:
        missing = f"Git knows no {name!r}" if name else "There is no main branch to compare this one with"
        raise AgentlsError("review.no-base", f"{missing}. Name a branch, a tag or a commit that it has.")
    shown = next(iter(commits))
    if shown == "origin/HEAD":
        shown = _ask(repository, "rev-parse", "--abbrev-ref", shown) or shown
    if not (found := _ask(repository, "merge-base", "HEAD", *commits.values())):
        advice = "In a shallow clone, fetch more history."
        raise AgentlsError("review.no-base", f"HEAD and {shown} have no commit in common. {advice}")
    return Base(found, shown)


def changed_files(repository: Repository, base: Base, env: Mapping[str, str]) -> dict[str, Change]:
    """Untracked files count, unless they are ignored. Of a submodule, only the commit that it is at."""
    user, off = dict(user_of(env)), filters_off(repository, user_of(env))
    compare = ["diff-index", "--raw", "--numstat", "-z", "-M", "--no-textconv", "--no-ext-diff"]
    compare += ("--ignore-submodules=dirty", base.id, "--")
    tracked = None if off is None else repository.run(*off, *compare, user=user)
    untracked = repository.run("ls-files", "-z", "--others", "--exclude-standard", user=user)
    if tracked is None or untracked is None:
        raise AgentlsError("review.no-git", f"Git cannot list the changes in {repository.top}. Try `git status` there.")
    top = repository.top.rstrip("/") + "/"
    found = {top + name: Change(top + name) for name in os.fsdecode(untracked).split("\0")[:-1]}
    raw: dict[str, Change] = {}  # also has files that were only touched, which the counts after it leave out
    fields = iter(os.fsdecode(tracked).split("\0")[:-1])
    for row in fields:
        if row.startswith(":"):
            old_mode, mode, old_id, new_id, status = row[1:].split()
            old = next(fields)
            name = next(fields) if status.startswith("R") else old
            raw[name] = Change(top + old, (int(old_mode, 8), int(mode, 8)), (old_id, new_id))
        else:
            name = row.split("\t", 2)[2] or [next(fields), next(fields)][1]
            found[top + name] = raw[name]
    return found


def not_ignored(repository: Repository, paths: list[str], env: Mapping[str, str]) -> list[str]:
    inside = [path for path in paths if path.startswith(repository.top.rstrip("/") + "/")]
    given = os.fsencode("\0".join(inside))
    ignored = repository.run("check-ignore", "-z", "--stdin", given=given, user=dict(user_of(env))) if inside else None
    return sorted(set(inside) - set(os.fsdecode(ignored or b"").split("\0")))


def contents(repository: Repository, base: Base, paths: list[str]) -> dict[str, bytes | None]:
    """Of those paths that the base has. None for one that is too large, or that git lacks."""
    if (entries := repository.entries(base.id, paths)) is None:
        raise AgentlsError("review.no-git", f"Git cannot read {base.name} in {repository.top}.")
    data = repository.contents(entry for entry in entries.values() if entry.size <= MAX_FILE_BYTES)
    return {path: data.get(entry) for path, entry in entries.items()}


def _ask(repository: Repository, *arguments: str) -> str:
    return os.fsdecode(repository.run(*arguments) or b"").strip()

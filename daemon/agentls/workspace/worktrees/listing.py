"""Asks git which files a working tree has. All of it blocks."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agentls.process.git import Repository

TIMEOUT = 600


class Part(NamedTuple):
    """A repository, a submodule, or another repository inside one."""

    prefix: str
    """Its folder with a slash, or nothing for the top."""
    repository: Repository
    files: list[str]
    """Tracked or not ignored, from the top. Some may not exist."""


def parts(repository: Repository, user: Mapping[str, str], prefix: str = "") -> Iterator[Part]:
    staged = _names(repository, user, "--stage")
    untracked = _names(repository, user, "--others", "--exclude-standard")
    inner = {row.partition("\t")[2] for row in staged if row.startswith("160000")}
    inner |= {name[:-1] for name in untracked if name.endswith("/")}
    names = dict.fromkeys((*(row.partition("\t")[2] for row in staged), *(name.rstrip("/") for name in untracked)))
    yield Part(prefix, repository, [prefix + name for name in names])
    for name in sorted(inner):
        folder = f"{repository.top}/{name}"
        found = Repository.around(folder) if os.path.realpath(folder) == folder else None
        if found and found.top == folder and os.path.isdir(found.folder):
            yield from parts(found, user, f"{prefix}{name}/")


def ignored(part: Part, user: Mapping[str, str]) -> list[str]:
    """Files and whole folders, from the top. None is inside another."""
    found = _names(part.repository, user, "--others", "--ignored", "--exclude-standard", "--directory")
    outermost: list[str] = []
    for name in sorted(found):
        if not (outermost and outermost[-1].endswith("/") and name.startswith(outermost[-1])):
            outermost.append(name)
    return [part.prefix + name.rstrip("/") for name in outermost]


def _names(repository: Repository, user: Mapping[str, str], *options: str) -> list[str]:
    return os.fsdecode(repository.call("ls-files", "-z", *options, user=user, timeout=TIMEOUT)).split("\0")[:-1]

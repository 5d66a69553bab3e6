"""Where a command looks from, and what it sees."""

import fnmatch
import glob
import os
import re
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from agentls.platform.capture import capture
from agentls.process.programs import find_program
from agentls.process.relocation import around, own_path, reach, real_path, seen_from
from agentls.text.paths import is_inside

MAX_FILES = 200_000
MAX_GLOB_MATCHES = 5_000
SECONDS = 2


class NotLookingError(Exception):
    """Says what a command does, or may do, beyond looking."""


class OtherProgramError(NotLookingError):
    """Nobody would have expected it to look."""


class Seen(NamedTuple):
    path: str
    """Absolute."""
    content: bool = True
    """Else only its name and size show, or the names in it."""
    plain: bool = False
    """It is no link, and lies under a folder that was seen before it."""


@dataclass(frozen=True, slots=True)
class Viewpoint:
    workspace: str
    additional_folders: tuple[str, ...]
    folder: str | None
    """None after a `cd` that cannot be followed."""
    env: Mapping[str, str]
    unsaved: Collection[str]
    """The files whose text in an editor a command would see, also if they are not on disk."""
    hides_names: bool
    """There are rules that may close a folder, so it matters where a listing goes."""
    files_change: bool
    """The script writes files, which may be those that tell git or ripgrep what to read."""
    git_changes: bool
    """An earlier command may have changed what git would show."""
    piped: bool
    """Its input is certain to be a pipe."""
    given: Sequence[str] | None = None
    """The names of which `xargs` or `find` may give it any, if they are known."""

    @property
    def folders(self) -> tuple[str, ...]:
        """Those in which the agent may have written a program, or settings that name one."""
        return self.workspace, *self.additional_folders

    def path(self, name: str) -> str:
        if self.folder is None and not name.startswith("/"):
            raise NotLookingError("it is not clear which folder it runs in")
        return own_path(os.path.join(self.folder or "/", name), self.workspace)

    def on_disk(self, name: str) -> str:
        """What to ask the system about."""
        return seen_from(self.workspace, self.path(name))

    def files(self, *names: str, content: bool = True) -> Iterator[Seen]:
        return (Seen(self.path(name), content) for name in names)

    def tree(
        self,
        name: str,
        *,
        content: bool = True,
        follows: bool = False,
        skips: Callable[[str, bool], bool] = lambda name, is_folder: False,
    ) -> Iterator[Seen]:
        """A path with all that is under it, but for what `skips` names. Links in it count only if it `follows` them."""
        yield Seen(top := self.path(name), content)
        if not (content or self.hides_names):
            return
        yield from self.never_saved(top) if content else ()
        pending, visited = [real_path(top)], set[str]()
        deadline, count = time.monotonic() + SECONDS, 0
        while pending:
            if (folder := pending.pop()) in visited or not os.path.isdir(reach(folder)):
                continue
            visited.add(folder)
            try:
                entries = list(os.scandir(reach(folder)))
            except OSError:  # the command cannot list it either
                continue
            if (count := count + len(entries)) > MAX_FILES or time.monotonic() > deadline:
                raise NotLookingError(f"{name} holds too many files to check")
            for entry in entries:
                linked, path = entry.is_symlink(), os.path.join(folder, entry.name)
                is_folder = os.path.isdir(self.on_disk(path)) if linked else entry.is_dir()
                if (linked and not follows) or skips(entry.name, is_folder):
                    continue
                if content or is_folder:
                    yield Seen(path, content and not is_folder, plain=not linked)
                if is_folder:
                    pending.append(real_path(path) if linked else path)

    def run(self, name: str, *arguments: str) -> str | None:
        """Asks a program that lists files. None if the system has none of this name."""
        if not (program := find_program(name, {"PATH": "/usr/bin", **self.env}, *self.folders)):
            return None
        try:
            argv, folder = [program, *arguments], self.path(".")
            if relocation := around(self.workspace):
                argv, folder = relocation.command(argv, folder), "/" if relocation.mounted else folder
            done = capture(argv, cwd=folder, env=self.env, timeout=SECONDS)
        except subprocess.TimeoutExpired:
            raise NotLookingError("it searches too many files to check") from None
        except (OSError, ValueError):
            raise NotLookingError(f"{name} could not say which files it would find") from None
        return os.fsdecode(done.stdout)

    def expand(self, pattern: str) -> list[str]:
        folder = "/" if pattern.startswith("/") else self.path(".")
        wide = os.path.normpath(os.path.join(glob.escape(folder), re.sub(r"\[.*\]", "*", pattern)))
        return [
            *matching(pattern, self.workspace if pattern.startswith("/") else folder),
            *fnmatch.filter((seen.path for seen in self.never_saved("/")), wide),
        ]

    def never_saved(self, folder: str) -> list[Seen]:
        under = (path for path in self.unsaved if is_inside(path, real_path(folder)))
        return [Seen(path) for path in under if not os.path.lexists(path)]


def matching(pattern: str, folder: str) -> list[str]:
    """At least what bash makes of a word with wildcards, whatever its version and locale, and whatever was quoted."""
    found = ["/" if pattern.startswith("/") else ""]
    for name in filter(None, pattern.replace("\0", "").split("/")):
        wide = glob.escape(re.sub(r"\[.*\]|\?", "*", name, flags=re.DOTALL)).replace("[*]", "*")
        above = [".."] if re.fullmatch(r"\.\*+\.?\**|\.\.\*+", wide) else []  # before bash 5.2
        matches = (
            os.path.join(path, each)
            for path in found
            for each in chain(above, glob.iglob(wide, root_dir=seen_from(folder, os.path.join(folder, path))))
        )
        found = list(islice(matches, MAX_GLOB_MATCHES + 1))
        if len(found) > MAX_GLOB_MATCHES:
            raise NotLookingError(f"{pattern} matches too many files to check")
    return [f"{path}/" for path in found] if pattern.endswith("/") else found

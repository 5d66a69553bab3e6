"""What becomes of the files that git ignores. All of it blocks."""

import os
import re
import stat
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice

from agentls.process.relocation import moved
from agentls.text.paths import is_inside
from agentls.workspace.search.git_state import read
from agentls.workspace.worktrees.copying import walk
from agentls.workspace.worktrees.listing import Part

MAX_COPIED_FILES = 300
MAX_COPIED_BYTES = 4 << 20
"""A folder or a file past either of these is large. A small one is copied, since a mount cannot be removed."""
MAX_COPIED_IN_ALL = 32 << 20
"""Past this, small folders count as large too."""
MAX_LAYERS = 200
MAX_REWRITTEN = 1 << 20
_BLOCK = 4096
_PACKAGED = re.compile(r"(^|/)(node_modules/(?!\.bin/)[^/]+/(?!.*\.bin/)|site-packages/(?![^/]*-info/)[^/]+/)")
"""Files that came in a package cannot know where the project is."""


def large(top: str, part: Part, names: Iterable[str], user: Mapping[str, str]) -> list[str]:
    """Those that are worth an overlay.

    Git also lists a folder in which all happens to be ignored. A new file there could be work, so it is looked into.
    """
    found, room, pending = list[str](), MAX_COPIED_IN_ALL, list(names)
    while pending:
        folders: list[str] = []
        for name in pending:
            size, is_folder = _size(top, name), _is_folder(f"{top}/{name}")
            if size > MAX_COPIED_BYTES or (is_folder and size > room):
                (folders if is_folder else found).append(name)
            else:
                room -= size
        whole, pending = _ignored_as_a_whole(top, part, folders, user), []
        found += (name for name in folders if name in whole)
        for name in (name for name in folders if name not in whole):
            with suppress(OSError):
                pending += (f"{name}/{each}" for each in os.listdir(f"{top}/{name}"))
    return found


def _size(top: str, name: str) -> int:
    """It stops counting once that is large."""
    names = list(islice(walk(top, name), MAX_COPIED_FILES + 1))
    size = MAX_COPIED_BYTES * (len(names) > MAX_COPIED_FILES)
    for each in names[:1] if size else names:
        with suppress(OSError):
            size += max(os.lstat(f"{top}/{each}").st_size, _BLOCK)
    return size


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _ignored_as_a_whole(top: str, part: Part, folders: list[str], user: Mapping[str, str]) -> set[str]:
    """By a rule that names it, or by a `.gitignore` of its own with only `*`, as a virtual environment has."""
    whole = {name for name in folders if re.findall(r"(?m)^[^#\s].*", read(f"{top}/{name}/.gitignore")) == ["*"]}
    if given := b"".join(b"./" + os.fsencode(name.removeprefix(part.prefix)) + b"\0" for name in folders):
        with suppress(subprocess.CalledProcessError):  # none is
            named = part.repository.call("check-ignore", "--no-index", "-z", "--stdin", given=given, user=user)
            whole.update(part.prefix + name.removeprefix("./") for name in os.fsdecode(named).split("\0")[:-1])
    return whole


def point_at_copy(original: str, copy: str, names: Iterable[str]) -> None:
    """For a copy that programs see at its own path: editable installs, scripts and build files name the original."""
    named = re.compile(rb"(?:(?<![\w.-])|(?<=-[ILB]))" + re.escape(os.fsencode(original)) + rb"(?![\w.-])")
    for name in names:
        status = os.lstat(path := f"{copy}/{name}")
        if stat.S_ISLNK(status.st_mode):
            led_to = os.path.normpath(os.path.join(original, os.path.dirname(name), given := os.readlink(path)))
            if os.path.isabs(given) == is_inside(led_to, original):  # else it is right as it is
                target = moved(led_to, original, copy)
                os.unlink(path)
                os.symlink(target, path)
        elif name.endswith(".pyc") and "-pytest-" in name:  # it has its source's path, and pytest does not mend that
            os.unlink(path)
        elif status.st_size <= MAX_REWRITTEN and not _PACKAGED.search(name):
            with open(path, "rb") as file:
                data = file.read()
            if os.fsencode(original) in data and b"\0" not in data:
                os.unlink(path)  # it may be read-only
                with open(path, "xb") as file:
                    file.write(named.sub(lambda _: os.fsencode(copy), data))
                os.chmod(path, stat.S_IMODE(status.st_mode))
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

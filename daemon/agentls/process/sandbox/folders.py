"""What the sandbox keeps on disk: a /tmp for each session, and caches for each project."""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agentls.platform.namespaces import open_in
from agentls.process.relocation import follow_links
from agentls_protocol._locations import Locations

KEPT_DAYS = 30
"""How long either is kept after its last use."""
MAX_COPIED = 100 * 2**20
"""Bytes of a session's /tmp that a fork takes over."""


def home(locations: Locations) -> str:
    """It is with the daemon's data, so no sandbox sees another's."""
    return f"{locations.data_dir}/sandbox"


def caches(locations: Locations, project: Path) -> str:
    return f"{home(locations)}/caches/{hashlib.sha256(os.fsencode(project)).hexdigest()[:24]}"


def use(folder: str, *inside: str) -> None:
    for name in inside:
        os.makedirs(f"{folder}/{name}", 0o700, exist_ok=True)
    os.utime(folder)


@dataclass(frozen=True, slots=True)
class SessionFolder:
    path: str

    @classmethod
    def of(cls, locations: Locations, root_id: str) -> "SessionFolder":
        return cls(f"{home(locations)}/sessions/{root_id}")

    @property
    def tmp(self) -> str:
        return f"{self.path}/tmp"

    def outside(self, name: str, workspace: Path) -> str:
        """Where an absolute path, as a command would give it, really is. Links are followed as they are inside.

        The folder of the machine's /tmp that holds the workspace, if one does, stays the machine's.
        """

        def real(path: str) -> str:
            own = f"{path}/".startswith("/tmp/") and not Path(path).is_relative_to(Path(*workspace.parts[:3]))
            return self.path + path if own else path

        return real(follow_links(name, real))

    def inside(self, path: str) -> str | None:
        """The name that commands have for a path, if it is in this /tmp."""
        return path.removeprefix(self.path) if f"{path}/".startswith(f"{self.tmp}/") else None

    def copy_to(self, other: "SessionFolder") -> bool:
        """Whether all of /tmp was copied. Sockets and pipes are of no use without their programs."""
        room = MAX_COPIED
        try:
            # By descriptors, so that a job cannot swap a link in and have something from outside copied.
            for folder, folders, files, descriptor in os.fwalk(self.tmp) if os.path.isdir(self.tmp) else ():
                os.makedirs(target := other.path + folder.removeprefix(self.path), 0o700, exist_ok=True)
                for name in (*folders, *files):
                    status = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                    if (room := room - status.st_size - 4096) < 0:
                        return False
                    if stat.S_ISLNK(status.st_mode):
                        os.symlink(os.readlink(name, dir_fd=descriptor), f"{target}/{name}")
                    elif stat.S_ISREG(status.st_mode):
                        with open(open_in(descriptor, name), "rb") as file:
                            Path(target, name).write_bytes(file.read(status.st_size))
                        os.chmod(f"{target}/{name}", status.st_mode & 0o777)
        except (OSError, RecursionError):
            return False
        return True


def sweep(locations: Locations, is_gone: Callable[[str], bool]) -> list[str]:
    """Sets aside what belongs to no session or has long been unused, and returns it for `delete`."""
    doomed = []
    for kind in ("sessions", "caches"):
        with suppress(OSError):
            for entry in list(os.scandir(f"{home(locations)}/{kind}")):
                unused = time.time() - entry.stat().st_mtime > KEPT_DAYS * 86400
                if unused or "." in entry.name or (kind == "sessions" and is_gone(entry.name)):
                    os.rename(entry.path, aside := f"{entry.path.removesuffix(entry.name)}.{os.urandom(8).hex()}")
                    doomed.append(aside)
    return doomed


def delete(*folders: str) -> None:
    """Also what a command made read-only, as Go does with its modules."""
    for folder in folders:
        with suppress(RecursionError):
            shutil.rmtree(folder, ignore_errors=True)
            for parent, names, _ in os.walk(folder):
                for path in (f"{parent}/{name}" for name in names if not os.path.islink(f"{parent}/{name}")):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
            shutil.rmtree(folder, ignore_errors=True)

"""A project that sessions work on in a copy: which name each side has for a file, and how the daemon gets at it.

The daemon and its clients name a file by its path in the copy. If the copy is *mounted*, programs and the model name
it by the project's own path, and some ignored folders are overlays, which are empty from outside the mounts.
"""

import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from agentls.platform.spelling import as_listed
from agentls.text.paths import is_inside

if TYPE_CHECKING:
    from agentls.platform.overlays import Namespace

_MAX_LINKS = 40
_DETOUR = re.compile(r"^/proc/\d+/fd/\d+(?=/)")
P = TypeVar("P", str, Path)

known: dict[str, "Relocation"] = {}
"""By the copy's top."""


class Relocation:
    def __init__(self, origin: str, copy: str, layers: Mapping[str, str] | None) -> None:
        """`layers` are as `Namespace` takes them. With None, it is not mounted."""
        self.origin, self.copy, self.mounted = origin, copy, layers is not None
        self._layers = dict(layers or {})
        self._overlaid = tuple(f"{copy}/{name}/" for name in self._layers)
        above, _, *below = copy.rsplit("/", 3)
        self._copies = re.compile(rf"{re.escape(above)}/\w+/{re.escape('/'.join(below))}")
        """This one and its siblings: a fork's history names the files of the copy that it came from."""
        self._namespace: Namespace | None = None
        self._mounting = threading.Lock()

    def in_copy(self, path: str) -> str:
        """An absolute path as the daemon names it. `..` leads from the copy to where it does for programs."""
        if self.mounted and (climbs := re.fullmatch(r"(.*/\.\.)(/.*)?", path, re.DOTALL)):
            path = self.shown(self.resolve(climbs[1])).rstrip("/") + (climbs[2] or "") or "/"
        return moved(path, self.origin, self.copy)

    def shown(self, path: str) -> str:
        """A path as programs and the model name it."""
        return moved(path, self.copy, self.origin) if self.mounted else moved(path, self.origin, self.copy)

    def shown_in(self, text: str) -> str:
        """Prose or JSON of ours, with the copy's paths as programs and the model name them."""
        return self._copies.sub(lambda _: self.shown(self.copy), text)

    def in_own_copy(self, path: str) -> str:
        """For a path in a sibling, the same in this one."""
        return self._copies.sub(lambda _: self.copy, path)

    def resolve(self, path: str) -> str:
        """`realpath` as a program inside would find it, under the daemon's name for the result."""
        if not self.mounted:
            return os.path.realpath(self.in_copy(os.path.realpath(self.in_copy(path))))
        reached = follow_links(self.shown(path), lambda each: self.reach(moved(each, self.origin, self.copy)))
        return moved(reached, self.origin, self.copy)

    def reach(self, path: str) -> str:
        if self._overlaid and f"{os.path.normpath(path)}/".startswith(self._overlaid):
            with suppress(OSError):
                return (self._namespace or self.mount()).root + path
            return os.devnull + path  # so that nothing is written under the mount, where no program would see it
        return path

    def for_a_program(
        self, argv: Sequence[str], cwd: str, env: Mapping[str, str]
    ) -> tuple[Sequence[str], str, Mapping[str, str]]:
        """One that starts outside the project is the daemon's own, and keeps its names. A script is never changed."""
        if not is_inside(cwd, self.copy) and not is_inside(cwd, self.origin):
            return argv, cwd, env
        old, new = (self.copy, self.origin) if self.mounted else (self.origin, self.copy)
        named = re.compile(rf"(?<![^=:]){re.escape(old)}(?![^/:])")
        script = argv.index("-c") if "-c" in argv else len(argv)
        words = [named.sub(lambda _: new, word) for word in argv[:script]]
        variables = {name: named.sub(lambda _: new, value) for name, value in env.items()}
        return [*words, *argv[script:]], self.shown(cwd), variables

    def command(self, argv: Sequence[str], cwd: str) -> list[str]:
        """For a program that does not go through the supervisor."""
        return self.mount().command(argv, self.shown(cwd)) if self.mounted else [*argv]

    @property
    def is_ready(self) -> bool:
        """If not, `mount` has work to do."""
        namespace = self._namespace
        return not self.mounted or bool(namespace and namespace.is_whole() and not namespace.replaced())

    @property
    def namespaces(self) -> tuple[str, ...]:
        """For a program to join, once it is ready."""
        return self._namespace.to_join if self._namespace else ()

    def mount(self) -> "Namespace":
        """Blocks. Raises OSError if the system refuses."""
        from agentls.platform.overlays import Namespace

        with self._mounting:
            if self._namespace and not self._namespace.is_whole():
                self.unmount()
            if not self._namespace:
                self._namespace = Namespace(self.origin, self.copy, self._layers)
            elif replaced := self._namespace.replaced():
                self._namespace.mount_again(replaced)
            return self._namespace

    def unmount(self) -> None:
        """Blocks, since the kernel syncs an overlay's disk."""
        namespace, self._namespace = self._namespace, None
        if namespace:
            namespace.close()


def around(path: str | Path) -> Relocation | None:
    """That of the copy in which a path is."""
    if known:
        for top, relocation in list(known.items()):
            if is_inside(str(path), top):
                return relocation
    return None


def reach(path: P) -> P:
    """What to give the system in place of a path, which may be in an overlay. Its links must be resolved."""
    return type(path)(relocation.reach(str(path))) if known and (relocation := around(path)) else path


def unreached(path: P) -> P:
    """The reverse of `reach`."""
    return type(path)(_DETOUR.sub("", str(path))) if known else path


def own_path(path: str, workspace: str) -> str:
    """The daemon's name for an absolute path that a command in this workspace has."""
    relocation = around(workspace)
    return relocation.in_copy(path) if relocation and relocation.mounted else path


def seen_from(workspace: str, path: str) -> str:
    """What to give the system to find what a command in this workspace would find at an absolute path."""
    relocation = around(workspace)
    return relocation.reach(relocation.resolve(path)) if relocation and relocation.mounted else path


def real_path(path: str | Path) -> str:
    """`realpath`, also through the overlays of a copy, and in the file system's own spelling."""
    if known and (relocation := around(path)):
        return relocation.resolve(str(path))
    return as_listed(os.path.realpath(path))


def follow_links(path: str, place_of: Callable[[str], str]) -> str:
    """`realpath` for a program with mounts of its own. `place_of` says where we find each of its paths."""
    reached, rest, links = "", path.split("/")[::-1], 0
    while rest:
        if (part := rest.pop()) == "..":
            reached = reached.rpartition("/")[0]
        elif part not in ("", "."):
            reached += f"/{part}"
            if links < _MAX_LINKS and os.path.islink(link := place_of(reached)):
                target, links = os.readlink(link), links + 1
                reached = "" if target.startswith("/") else reached.rpartition("/")[0]
                rest += target.split("/")[::-1]
    return reached or "/"


def moved(path: str, old: str, new: str) -> str:
    return new + path[len(old) :] if is_inside(path, old) else path

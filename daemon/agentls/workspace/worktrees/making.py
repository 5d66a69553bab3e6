"""Makes a worktree of what the user sees. It writes nothing to their folder, and it blocks."""

import errno
import logging
import os
import subprocess
from collections.abc import Callable, Container, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from agentls.platform import LINUX
from agentls.process.git import Repository
from agentls.process.programs import find_program
from agentls.process.relocation import reach
from agentls.workspace.worktrees import ignored, listing
from agentls.workspace.worktrees.copying import Copier, copy_repository, keep_includes, share_objects, walk, way_within
from agentls.workspace.worktrees.worktree import Record, Worktree, tips
from agentls_protocol.errors import AgentlsError

_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_BATCH = 2000
_STORE_SETTINGS = """[core]
\trepositoryFormatVersion = 1
\tbare = true
\tlooseCompression = 1
\tprotectNTFS = false
[extensions]
\tobjectFormat = {hashing}
[gc]
\tauto = 0
"""

logger = logging.getLogger(__name__)


def repository_of(folder: Path, data_dir: str) -> Repository:
    """Raises unless a worktree can be made of it."""
    if not find_program("git", os.environ, folder):
        raise AgentlsError("worktree.no-git", "A worktree needs git, which is not installed.")
    repository = Repository.around(str(folder))
    if not repository or not os.path.isfile(f"{repository.folder}/HEAD"):
        raise AgentlsError("worktree.no-git", f"{folder} is in no git repository. Run `git init` there first.")
    if any(Path(each).resolve().is_relative_to(repository.top) for each in (data_dir, Path.home())):
        why = f"The repository {repository.top} holds your home folder or agentls's own, so it cannot be copied."
        raise AgentlsError("worktree.no-git", f"{why} Run `git init` in the project's folder.")
    for name, what in _UNDER_WAY.items():
        if os.path.lexists(f"{repository.folder}/{name}"):
            advice = f"Finish it, or run `git {what} --abort`."
            raise AgentlsError("worktree.busy", f"A {what} is in progress in {repository.top}. {advice}")
    return repository


@dataclass(frozen=True, kw_only=True)
class Making:
    worktree: Worktree
    source: Repository
    """The user's, or else the `parent`'s."""
    parent: Worktree | None
    unsaved: Mapping[str, bytes]
    """By names from the top."""
    user: dict[str, str]
    mount: bool
    check: Callable[[], None]
    """Raises if the worktree is no longer wanted."""

    def run(self) -> list[str]:
        """Returns the names of the files that could not be read."""
        worktree, source, parent = self.worktree, self.source, self.parent
        origin = str(parent.origin) if parent else source.top
        record = Record(origin, source.head()[1], self.user, [tip for tip, _ in tips(source)])
        worktree.write(record._replace(mounted=parent.record.mounted if parent else self.mount and LINUX))
        top = str(worktree.path)
        copier, parts = Copier(source.top, top, self.check), list(listing.parts(source, self.user))
        for part in parts:
            copier.make_folder(part.prefix[:-1])
            copy_repository(part.repository, os.path.normpath(f"{top}/{part.prefix}"), self.check)
        self._make_store()
        files = self._bring_files(copier, [name for part in parts for name in part.files])
        others, layers = list[str](), list(parent.record.layers if parent else ())
        for part in parts:
            others += (names := listing.ignored(part, self.user))
            if worktree.record.mounted and not parent:
                layers += ignored.large(source.top, part, names, self.user)
        keep_includes(source, worktree.repository, self.user)
        self._bring_ignored(copier, others, layers[: ignored.MAX_LAYERS])
        for name in () if worktree.record.mounted else files:  # or a command would write through it
            if target := way_within(source.top, name):
                os.unlink(f"{top}/{name}")
                os.symlink(target, f"{top}/{name}")
        for name, data in self.unsaved.items():
            (path := reach(Path(top, name))).parent.mkdir(parents=True, exist_ok=True)
            if not os.access(path, os.W_OK):
                path.unlink(missing_ok=True)
            path.write_bytes(data)
        worktree.set_base(worktree.tree_of(files, top))
        if not self.unsaved.keys() <= set(files):
            worktree.set_base(worktree.tree())
        return copier.unreadable

    def _bring_files(self, copier: Copier, names: list[str]) -> list[str]:
        """Git reads each batch for the base while the next is copied."""
        files: list[str] = []
        with ThreadPoolExecutor(1) as beside:
            for start in range(0, len(names), _BATCH):
                files += (copied := copier.copy(names[start : start + _BATCH]))
                beside.submit(self.worktree.read_ahead, copied)
        return files

    def _bring_ignored(self, copier: Copier, names: list[str], layers: list[str]) -> None:
        """With overlays, else without, else not mounted at all."""

        def copy(names: list[str], but: Container[str] = ()) -> list[str]:
            return copier.copy(each for name in names for each in walk(copier.source, name, but))

        copied = copy(names, but=set(layers))
        for number, name in enumerate(layers):
            copier.make_folder(name if os.path.isdir(f"{copier.source}/{name}") else os.path.dirname(name))
            if not os.path.lexists(path := f"{copier.target}/{name}"):
                open(path, "x").close()
            if self.parent:
                _copy_layer(self.parent.layer(number), self.worktree.layer(number))
        if self._try_mounting(layers):
            return
        for name in layers:
            if os.path.isfile(path := f"{copier.target}/{name}"):
                os.unlink(path)
        copied += copy(layers)
        if not (layers and self._try_mounting([])):
            self.worktree.write(self.worktree.record._replace(mounted=False, layers=[]))
            ignored.point_at_copy(copier.source, copier.target, copied)

    def _try_mounting(self, layers: list[str]) -> bool:
        if not self.worktree.record.mounted:
            return False
        self.worktree.write(self.worktree.record._replace(layers=layers))
        try:
            self.worktree.relocation.mount()
        except OSError as error:
            if self.parent or error.errno == errno.ENOSPC:
                raise
            logger.info("%s cannot be mounted with %d overlays: %s", self.worktree.id, len(layers), error.strerror)
            return False
        return True

    def _make_store(self) -> None:
        store = self.worktree.store
        for name in ("refs", "info"):
            os.makedirs(f"{store}/{name}")
        for folder in (*([self.parent.store] if self.parent else []), self.worktree.repository.folder):
            share_objects(folder, store, self.check)
        hashing = self.source.call("rev-parse", "--show-object-format").decode().strip()
        Path(store, "config").write_text(_STORE_SETTINGS.format(hashing=hashing))
        Path(store, "HEAD").write_text("ref: refs/heads/none\n")
        Path(store, "info", "attributes").write_text("* -text -filter -ident -working-tree-encoding\n")


def _copy_layer(source: str, target: str) -> None:
    """`cp` keeps the device files and the attributes with which an overlay marks what was deleted."""
    os.makedirs(target)
    if os.path.isdir(upper := f"{source}/upper"):
        argv = [find_program("cp", os.environ, Path(target)) or "/bin/cp", "-a", "--reflink=auto", upper, target]
        if (done := subprocess.run(argv, capture_output=True, text=True, errors="replace")).returncode:
            raise OSError(0, done.stderr.strip().partition("\n")[0])

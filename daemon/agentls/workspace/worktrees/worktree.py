"""One worktree as it is on disk, and the trees that say what was done in it."""

import json
import os
import re
import subprocess
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import anyio

from agentls.process import relocation
from agentls.process.git import Repository
from agentls.process.processes import Process
from agentls.process.relocation import Relocation, moved
from agentls.text.listing import first_few
from agentls.workspace.worktrees import keeping, listing
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError

_ONLY_OURS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_REFS = ("refs/heads", "refs/tags", "refs/stash")
_WAY_OUT = "Run `agentls discard`, and the session goes on in your own folder."


class Record(NamedTuple):
    origin: str
    head: str | None
    user: dict[str, str]
    """The variables that led to the user's git settings, which say what is ignored."""
    tips: list[str]
    """What the branches, the tags and the stash were at the start."""
    mounted: bool = False
    """Programs see it at `origin`."""
    layers: list[str] = []
    """The ignored folders and files that are overlays, not copies."""


class Worktree:
    """The methods that run git block.

    A tree holds the files' bytes as they are on disk, and submodules' files as any others.
    """

    def __init__(self, locations: Locations, worktree_id: str) -> None:
        self.id = worktree_id
        self.home = f"{locations.data_dir}/worktrees/{worktree_id}"
        self.store = f"{self.home}/trees.git"
        """Out of commands' way, since they may do anything to the copy's own repository."""
        self.lock = anyio.Lock()
        """Held while its work is applied, or while it is removed."""
        self.commands: set[Process] = set()
        """The user's own that run in it. They end when it is removed."""
        self.is_being_made = False
        self.is_torn = keeping.is_torn(self.home)
        self._indexing = threading.Lock()

    @cached_property
    def record(self) -> Record:
        try:
            return Record(**json.loads(Path(self.home, "record.json").read_bytes()))
        except (OSError, ValueError):
            raise self._missing() from None

    def write(self, record: Record) -> None:
        """Only while it is being made."""
        Path(self.home, "record.json").write_text(json.dumps(record._asdict()))
        self.close()
        self.record = record

    @cached_property
    def relocation(self) -> Relocation:
        """From here on, the daemon knows its paths for what they are."""
        record, copy = self.record, str(self.path)
        layers = {name: self.layer(number) for number, name in enumerate(record.layers)}
        relocation.known[copy] = Relocation(record.origin, copy, layers if record.mounted else None)
        return relocation.known[copy]

    def layer(self, number: int) -> str:
        return f"{self.home}/layers/{number}"

    def close(self) -> None:
        """Lets go of its mounts."""
        if used := self.__dict__.pop("relocation", None):
            relocation.known.pop(used.copy, None)
            used.unmount()

    @cached_property
    def origin(self) -> Path:
        """The top of the user's repository."""
        return Path(self.record.origin)

    @cached_property
    def path(self) -> Path:
        return Path(self.home, "copy", self.origin.name)

    @property
    def repository(self) -> Repository:
        """The copy's own, in which commands commit."""
        return Repository(top := str(self.path), f"{top}/.git", f"{top}/.git")

    @property
    def head(self) -> str | None:
        """The commit that it started from."""
        return self.record.head

    @cached_property
    def guidance(self) -> str:
        """For the model."""
        told = "You work in a private copy of the user's project. They see your changes once they apply them."
        if not self.record.mounted:
            return f"{told} Keep commands out of their own folder."
        if layers := first_few(self.record.layers, 8):
            told += f" These are mount points, which can be emptied but not removed or renamed: {layers}."
        return told

    def original(self, path: str) -> str:
        """The user's name for a path in the copy. Any other is returned as it is."""
        return moved(path, str(self.path), self.record.origin)

    def copy_of(self, path: str) -> str:
        """The reverse of `original`."""
        return moved(path, self.record.origin, str(self.path))

    def check(self) -> None:
        if self.is_torn or not (os.path.isdir(self.path) and os.path.isdir(self.store)):
            raise self._missing()

    async def prepare(self) -> None:
        """Before a step. As a rule, this only looks."""
        self.check()
        if not self.relocation.is_ready:
            with explained(f"The worktree in {self.path} cannot be mounted at {self.origin}"):
                await anyio.to_thread.run_sync(self.relocation.mount)

    def git(self, *arguments: str, given: bytes = b"", env: Mapping[str, str] | None = None, top: str = "") -> bytes:
        """Runs git on the store of its trees."""
        self.check()
        with explained("Cannot read the worktree"):
            store = Repository(top or str(self.path), self.store, self.store)
            # Git would trust an object or an index that a power cut has left empty. A new copy is flushed as a whole.
            arguments = ("-c", f"core.fsync={'none' if self.is_being_made else 'all'}", *arguments)
            return store.call(*arguments, given=given, user={**_ONLY_OURS, **(env or {})}, timeout=listing.TIMEOUT)

    def base(self) -> str:
        """The tree against which its work is measured."""
        return self.git("rev-parse", "refs/base").decode().strip()

    def set_base(self, tree: str) -> None:
        self.git("update-ref", "refs/base", tree)

    def tree(self) -> str:
        """Its files now."""
        own = self.repository
        if not os.path.isfile(f"{own.folder}/HEAD"):  # a command has removed it, and .gitignore still holds
            own = Repository(own.top, self.store, self.store)
        return self.tree_in(own)

    def tree_in(self, repository: Repository) -> str:
        """The files of this working tree or of another: those that git does not ignore, and those of the base."""
        names = os.fsdecode(self.git("ls-tree", "-r", "-z", "--name-only", "refs/base")).split("\0")[:-1]
        with explained(f"Cannot read {repository.top}"):
            names += (name for part in listing.parts(repository, self.record.user) for name in part.files)
            return self.tree_of(_files_among(repository.top, names), repository.top)

    def tree_of(self, files: Iterable[str], top: str) -> str:
        """Only those that have changed since the last call are read."""
        index = f"{self.store}/{'index' if top == str(self.path) else 'other-index'}"
        git = partial(self.git, env={"GIT_INDEX_FILE": index}, top=top)
        with self._indexing:
            with suppress(FileNotFoundError):
                os.unlink(f"{index}.lock")  # a crash has left it
            wanted = set(map(os.fsencode, files))
            if gone := set(git("ls-files", "-z").split(b"\0")[:-1]) - wanted:
                git("update-index", "--force-remove", "-z", "--stdin", given=b"\0".join([*gone, b""]))
            git("update-index", "--add", "--remove", "-z", "--stdin", given=b"\0".join([*sorted(wanted), b""]))
            return git("write-tree").decode().strip()

    def read_ahead(self, files: Iterable[str]) -> None:
        """Spares `tree_of` that work."""
        with self._indexing:
            self.git("update-index", "--add", "-z", "--stdin", given=b"\0".join([*map(os.fsencode, files), b""]))

    def unmerged_refs(self) -> list[str]:
        """The branches, tags, stash and lone commits with work that was done in it, and that its files lack."""
        known = set(self.record.tips)
        names = [name for tip, name in tips(self.repository, "--no-merged=HEAD") if tip not in known]
        return names + [f"the commit {commit[:12]} on no branch" for commit in self._left_behind()]

    def _left_behind(self) -> list[str]:
        """The new commits at which a detached HEAD was left, and to which no ref leads."""
        moves = self.repository.run("log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--") or b""
        if not (left := set(re.findall(rb"(?m)^checkout: moving from ([0-9a-f]{40,64}) to ", moves))):
            return []
        in_store = self.git("cat-file", "--batch-check", given=b"\n".join([*left, b""]))  # it has the user's objects
        new = re.findall(rb"(?m)^(\w+) missing$", in_store)
        given = b"\n".join([*new, b""])
        lone = self.repository.run("rev-list", "--ignore-missing", "--stdin", "--not", "--all", given=given) or b""
        return [commit.decode() for commit in lone.split() if commit in new]

    def added_in_overlays(self) -> list[str]:
        """The files there that were added to git since, as with `git add -f`. No tree has them."""
        if not (layers := [f":(literal){name}" for name in self.record.layers]):
            return []
        return os.fsdecode(self.repository.run("ls-files", "-z", "--", *layers) or b"").split("\0")[:-1]

    def _missing(self) -> AgentlsError:
        why = f"The session's worktree in {self.home} has been deleted."
        if self.is_torn:
            why = f"The machine went down before the worktree in {self.home} was on disk, so its files may be damaged."
        return AgentlsError("worktree.missing", f"{why} {_WAY_OUT}")


def tips(repository: Repository, *options: str) -> list[tuple[str, str]]:
    """The commit and the name of each branch and tag, and of the stash."""
    rows = repository.run("for-each-ref", "--format=%(objectname) %(refname)", *options, *_REFS)
    return [(tip, name) for tip, _, name in (row.partition(" ") for row in os.fsdecode(rows or b"").splitlines())]


def _files_among(top: str, names: Iterable[str]) -> Iterator[str]:
    """Git refuses a folder, and a name that leads through a link."""
    entries: dict[str, set[str]] = {}
    for name in names:
        folder, _, own = name.rpartition("/")
        if folder not in entries:
            entries[folder] = set()
            with suppress(FileNotFoundError, NotADirectoryError):
                if os.path.realpath(path := os.path.normpath(f"{top}/{folder}")) == path:
                    found = os.scandir(path)
                    entries[folder] = {each.name for each in found if each.is_symlink() or each.is_file()}
        if own in entries[folder]:
            yield name


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except subprocess.CalledProcessError as error:
        said = " ".join(error.stderr.decode(errors="replace").split())[:500] or f"exit code {error.returncode}"
        raise AgentlsError("worktree.failed", f"{what}. git says: {said}") from None
    except subprocess.TimeoutExpired:
        raise AgentlsError("worktree.failed", f"{what}: git took over {listing.TIMEOUT} s.") from None
    except OSError as error:
        where = f" ({error.filename})" if error.filename else ""
        raise AgentlsError("worktree.failed", f"{what}: {error.strerror}{where}.") from None

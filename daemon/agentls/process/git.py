"""Reads a git repository, and never writes to it or lets it start a program. All of it blocks."""

import errno
import os
import subprocess
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, NamedTuple, Self

from agentls.platform.capture import capture
from agentls.process.programs import find_program
from agentls.text.paths import MAX_PATH

MAX_RECORD = 16 * 2**20
"""Bytes of a repository's config, reflog or list of alternates."""
_TIMEOUT = 60
_LONGEST = 2 * MAX_PATH
"""Bytes. A longer file or line holds no path or ref."""
_HARMLESS = ("--no-optional-locks", "--no-pager", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never")


class Entry(NamedTuple):
    """A file or a link in a tree."""

    mode: int
    id: bytes
    size: int


class Repository(NamedTuple):
    top: str
    """The working tree."""
    folder: str
    """Its own `.git`."""
    common: str
    """The one that linked worktrees share."""

    @classmethod
    def around(cls, folder: str) -> Self | None:
        while not os.path.lexists(own := f"{folder}/.git"):
            if not folder:
                return None
            folder = folder.rpartition("/")[0]
        if link := _text(own).removeprefix("gitdir: "):
            own = os.path.normpath(os.path.join(folder, link))
        return cls(folder or "/", own, os.path.normpath(os.path.join(own, _text(f"{own}/commondir"))))

    def head(self) -> tuple[str | None, str | None]:
        """The branch, unless HEAD is detached; and the commit, unless there is none yet."""
        head = _text(f"{self.folder}/HEAD")
        if not head.startswith("ref: "):
            return None, head if _is_id(head) else None
        if os.path.isdir(f"{self.common}/reftable"):
            branch, commit = self.run("branch", "--show-current"), self.run("rev-parse", "--verify", "-q", "HEAD")
            return os.fsdecode(branch or b"").strip() or None, os.fsdecode(commit or b"").strip() or None
        ref = head.removeprefix("ref: ")
        return ref.removeprefix("refs/heads/"), self.ref(ref)

    def branch(self) -> str | None:
        """The first half of `head`, which mostly takes less reading."""
        head = _text(f"{self.folder}/HEAD")
        name = head.removeprefix("ref: refs/heads/")
        return self.head()[0] if name in (head, ".invalid") else name  # detached, or kept in a reftable

    def ref(self, name: str) -> str | None:
        """From git's files, since every edit and command asks, and starting git takes a hundred times as long."""
        if not name.startswith("refs/"):
            found = _text(f"{self.folder}/{name}").partition("\n")[0]
        elif not (found := _text(f"{self.common}/{name}")):
            found = _packed(f"{self.common}/packed-refs", os.fsencode(name))
        return found if _is_id(found) else None

    def check_sizes(self, *, objects: bool = True) -> None:
        """Raises OSError for a file that git would read whole each time that it starts, however long that takes."""
        alternates = [f"{self.common}/objects/info/alternates"] if objects else []
        for path in (f"{self.common}/config", f"{self.folder}/config.worktree", *alternates):
            if os.path.isfile(path) and os.path.getsize(path) > MAX_RECORD:
                raise OSError(errno.EFBIG, f"{path} is too large: the limit is {MAX_RECORD >> 20} MiB")

    def run(
        self,
        *arguments: str,
        given: bytes = b"",
        user: Mapping[str, str] | None = None,
        into: IO[bytes] | None = None,
        timeout: float = _TIMEOUT,
    ) -> bytes | None:
        """None if it fails. Only for verbs that apply no filters: those are programs that the config names.

        `user` has the variables that lead to a client's own config. With `into`, the output goes there.
        """
        with suppress(OSError, ValueError, subprocess.SubprocessError):  # ValueError is for a NUL in an argument
            return self.call(*arguments, given=given, user=user, into=into, timeout=timeout)
        return None

    def call(
        self,
        *arguments: str,
        given: bytes = b"",
        user: Mapping[str, str] | None = None,
        into: IO[bytes] | None = None,
        timeout: float = _TIMEOUT,
    ) -> bytes:
        """As `run`, but a failure is raised, with what git said."""
        if not (program := find_program("git", os.environ, Path(self.top))):
            raise FileNotFoundError(errno.ENOENT, "git is not installed")
        self.check_sizes()
        ours = ("GIT_",) if user is None else ("GIT_", "HOME", "XDG_CONFIG_HOME")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        done = capture(
            [program, *_HARMLESS, f"--git-dir={self.folder}", f"--work-tree={self.top}", *arguments],
            cwd=self.top,
            env={**env, **(user or {}), "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
            timeout=timeout,
            given=given,
            into=into,
        )
        done.check_returncode()
        return done.stdout

    def entries(self, tree: str, paths: Sequence[str]) -> dict[str, Entry] | None:
        """What a commit or a tree has at some absolute paths. None if git cannot tell."""
        top = self.top.rstrip("/") + "/"
        names = [path.removeprefix(top) for path in paths]
        listing = self.run("--literal-pathspecs", "ls-tree", "-z", "-l", "--full-tree", tree, "--", *names)
        if listing is None:
            return None
        rows = ((facts.split(), name) for facts, _, name in (row.partition(b"\t") for row in listing.split(b"\0")[:-1]))
        return {
            top + os.fsdecode(name): Entry(int(mode, 8), id, int(size))
            for (mode, kind, id, size), name in rows
            if kind == b"blob" and size.isdigit()
        }

    def contents(self, entries: Iterable[Entry]) -> dict[Entry, bytes]:
        wanted = list(dict.fromkeys(entries))
        ids = b"".join(entry.id + b"\n" for entry in wanted)
        output = (self.run("cat-file", "--batch=", given=ids) if ids else None) or b""
        sizes = [entry.size for entry in wanted]
        is_whole = len(output) == sum(size + 2 for size in sizes)
        return dict(zip(wanted, split_batch(output, sizes), strict=True)) if is_whole else {}


def split_batch(output: bytes, sizes: Iterable[int]) -> Iterator[bytes]:
    """The objects that `cat-file --batch=` printed. Each has an empty line before it, and a line break after it."""
    start = 1
    for size in sizes:
        yield output[start : start + size]
        start += size + 2


def branch_of(folder: str) -> str | None:
    """The branch that is checked out there, or else the start of the commit's id. Without a repository, None."""
    if not (repository := Repository.around(folder)):
        return None
    name = repository.branch() or (repository.head()[1] or "")[:7]
    return os.fsencode(name).decode(errors="replace") or None


def _packed(path: str, name: bytes) -> str:
    """A ref's id. A large repository has tens of megabytes of refs, which git keeps sorted."""

    def lines(offset: int) -> Iterator[bytes]:
        file.seek(offset)
        return takewhile(lambda line: len(line) < _LONGEST, iter(partial(file.readline, _LONGEST), b""))

    def refs_after(offset: int) -> Iterator[list[bytes]]:
        return (line.rstrip().split(b" ", 1) for line in islice(lines(offset), 1, None) if not line.startswith(b"^"))

    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            if b" sorted " in file.readline(_LONGEST):
                start = bisect_left(range(os.path.getsize(path)), name, key=lambda at: next(refs_after(at), [name])[-1])
                refs = list(islice(refs_after(start), 1))
            else:
                refs = [line.split() for line in lines(0) if name in line]
            return next((os.fsdecode(ref[0]) for ref in refs if ref[1:] == [name]), "")
    return ""


def _is_id(text: str) -> bool:
    return len(text) in (40, 64) and not text.strip("0123456789abcdef")


def _text(path: str) -> str:
    if os.path.isfile(path):  # opening a FIFO would wait for ever
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            return os.fsdecode(data).strip() if len(data := file.read(_LONGEST)) < _LONGEST else ""
    return ""

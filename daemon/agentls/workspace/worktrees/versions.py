"""A file as a tree has it, and the three-way merge of such versions. All of it blocks."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from agentls.process.git import split_batch
from agentls.text.encoding import decode
from agentls.text.merge import merge3, merge_marked
from agentls.workspace.files import disk
from agentls_protocol.errors import AgentlsError

Git = Callable[..., bytes]
"""Runs git on the repository that has the trees, as `Worktree.git` does."""

PLAIN, EXECUTABLE = 0o100644, 0o100755
_MAX_MOVES = 1000
MARKERS = ("<<<<<<< worktree", "=======", ">>>>>>> user")


class Entry(NamedTuple):
    """A file's place in a tree."""

    mode: int
    id: str


class Version(NamedTuple):
    mode: int
    """As git has it: `PLAIN`, `EXECUTABLE` or `S_IFLNK`."""
    data: bytes
    """A link's is as `disk.as_link` gives it."""

    @property
    def blob(self) -> bytes:
        return disk.link_target(self.data) or b"" if self.mode == stat.S_IFLNK else self.data


class Difference(NamedTuple):
    old: Entry | None
    new: Entry | None
    moved_from: str | None = None


class Conflict(Exception):
    """Its text is the reason, for the user."""


def differences(git: Git, old: str, new: str, *, moves: bool = False) -> dict[str, Difference]:
    """Between two trees, by name. A move is a deletion, and an addition that names it."""
    options = ("--find-renames", f"-l{_MAX_MOVES}") if moves else ("--no-renames",)
    fields = iter(os.fsdecode(git("diff-tree", "-r", "-z", "--raw", *options, old, new)).split("\0")[:-1])
    found = {}
    for row in fields:
        old_mode, mode, old_id, new_id, status = row[1:].split()
        before, after = (Entry(int(m, 8), id) if int(m, 8) else None for m, id in ((old_mode, old_id), (mode, new_id)))
        name = next(fields)
        if status.startswith("R"):
            found[name], found[next(fields)] = Difference(before, None), Difference(None, after, name)
        else:
            found[name] = Difference(before, after)
    return found


def sizes(git: Git, entries: Iterable[Entry | None]) -> dict[Entry, int]:
    wanted = list(dict.fromkeys(filter(None, entries)))
    rows = git("cat-file", "--batch-check=%(objectsize)", given=_ids(wanted)).splitlines() if wanted else []
    if not all(row.isdigit() for row in rows):
        raise AgentlsError("worktree.failed", "Git has lost some of the worktree's files. `git fsck` may say why.")
    return dict(zip(wanted, map(int, rows), strict=True))


def contents(git: Git, wanted: dict[Entry, int]) -> dict[Entry, Version]:
    """`wanted` is what `sizes` gave."""
    output = git("cat-file", "--batch=", given=_ids(wanted)) if wanted else b""
    return {
        entry: Version(entry.mode, disk.as_link(data) if entry.mode == stat.S_IFLNK else data)
        for entry, data in zip(wanted, split_batch(output, wanted.values()), strict=True)
    }


def merged(base: Version | None, ours: Version | None, theirs: Version | None) -> Version | None:
    """`ours` is the worktree's, and `theirs` the user's. Raises `Conflict`."""
    return _merged(base, ours, theirs, merge3)


def marked(base: Version | None, ours: Version | None, theirs: Version | None) -> Version | None:
    """The same, but lines that both have changed stand between `MARKERS`."""
    if ours and theirs and not base:
        base = Version(PLAIN, b"")
    return _merged(base, ours, theirs, partial(merge_marked, markers=MARKERS))


def has_markers(version: Version | None) -> bool:
    text = decode(version.data).text if version else ""
    return any(f"\n{marker}{end}" in f"\n{text}" for marker in MARKERS[::2] for end in "\r\n")


def _merged(
    base: Version | None, ours: Version | None, theirs: Version | None, merge: Callable[[str, str, str], str | None]
) -> Version | None:
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if ours is None:
        raise Conflict("The agent deleted it, and you have changed it.")
    if theirs is None:
        raise Conflict("The agent changed it, and you have deleted or moved it.")
    if base is None and ours.data != theirs.data:
        raise Conflict("You and the agent have both created it.")
    base = base or Version(PLAIN, ours.data)
    if stat.S_IFLNK in (base.mode, ours.mode, theirs.mode):
        raise Conflict("You and the agent have both changed it, and a link cannot be merged.")
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.data in (ours.data, theirs.data) or ours.data == theirs.data:
        return Version(mode, theirs.data if ours.data == base.data else ours.data)
    original = decode(base.data)
    mine, yours = (decode(each.data, original.encoding) for each in (ours, theirs))
    if original.binary or mine.binary or yours.binary:
        raise Conflict("You and the agent have both changed it, and a binary file cannot be merged.")
    if (text := merge(*_with_one_ending(original.exact, mine.exact, yours.exact))) is None:
        raise Conflict("You and the agent have changed the same lines.")
    try:
        return Version(mode, (yours if mine.encoding == original.encoding else mine).encoding.encode(text))
    except AgentlsError as error:
        raise Conflict(error.message) from None


def _with_one_ending(base: str, ours: str, theirs: str) -> list[str]:
    """If a side has converted the whole file, as a checkout with `autocrlf` does, so are the other two."""

    def endings(text: str) -> list[str]:
        crlf = text.count("\r\n")
        return ["\r\n"] * (crlf > 0) + ["\n"] * (text.count("\n") > crlf)

    old = endings(base)
    for new in map(endings, (theirs, ours)):
        if len(new) == len(old) == 1 and new != old:
            return [text.replace("\r\n", "\n").replace("\n", new[0]) for text in (base, ours, theirs)]
    return [base, ours, theirs]


def in_batches(sized: Iterable[tuple[str, int]], limit: int) -> Iterator[list[str]]:
    """Names, in lists whose sizes add up to little more than `limit`."""
    batch: list[str] = []
    total = 0
    for name, size in sized:
        batch.append(name)
        if (total := total + size) >= limit:
            yield batch
            batch, total = [], 0
    yield batch


def _ids(entries: Iterable[Entry]) -> bytes:
    return "".join(f"{entry.id}\n" for entry in entries).encode()

"""Tells what git brought during a command from what the command itself did. All of it blocks.

Git's own records say which trees it went between. Those steps are played over each file as it was before the command,
and only what then still differs is the command's.
"""

import os
import re
import stat
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import Literal, NamedTuple, Self

from agentls.process.git import MAX_RECORD, Entry, Repository
from agentls.store.changes import SkipKind
from agentls.text.encoding import printable
from agentls.text.lines import split_lines
from agentls.text.merge import line_opcodes, merge3
from agentls.workspace.files.disk import link_target
from agentls.workspace.review.commits import contents

_STASHES_TRIED = 10
_UNFINISHED = ("MERGE_MSG", "MERGE_HEAD", "SQUASH_MSG", "rebase-merge")
_MARKER = b"<<<<<<< "
_EMPTY = ""
"""In the place of a tree."""


class Step(NamedTuple):
    old: str
    new: str
    kind: Literal["commit", "brought", "perhaps", "markers"]
    """Git recorded the files; replaced them; may have, for all its records say; or replaced those with conflicts."""


_FileStep = tuple[Step, Entry | None, Entry | None]


class Version(NamedTuple):
    data: bytes | None
    mode: int | None = None


class Share(NamedTuple):
    """A part of a file's change that is not git's."""

    before: Version
    after: Version
    overwritten: bool = False
    """Git replaced text that was never committed, and the two cannot be merged."""


class State(NamedTuple):
    """Read from a few small files, so a command that does not use git never starts it."""

    repository: Repository
    branch: str | None
    commit: str | None
    log_size: int
    stashes: list[str]
    """Newest first."""
    merged: tuple[str | None, int]
    """The tree that git's last merge wrote, conflict markers included, and when."""
    unfinished: bool
    index_time: int

    @classmethod
    def of(cls, repository: Repository) -> Self:
        own = repository.folder
        stashes = [new for _, new, _ in _log(f"{repository.common}/logs/refs/stash", 0)][::-1]
        merged = repository.ref("AUTO_MERGE"), _status(f"{own}/AUTO_MERGE")[1]
        unfinished = any(os.path.exists(f"{own}/{name}") for name in _UNFINISHED)
        log_size, index_time = _status(f"{own}/logs/HEAD")[0], _status(f"{own}/index")[1]
        return cls(repository, *repository.head(), log_size, stashes, merged, unfinished, index_time)

    @classmethod
    def before_cloning(cls, repository: Repository) -> Self | None:
        """None unless it began as a clone."""
        first = _log(f"{repository.folder}/logs/HEAD", 0)[:1]
        return cls(repository, None, None, 0, [], (None, 0), False, 0) if first and "clone" in first[0][2] else None


class GitWork:
    def __init__(self, before: State, after: State, words: Set[str]) -> None:
        """`words` are the command's. They say what git's records do not, such as whether a reset was hard."""
        self._words = words
        self.repository = after.repository
        self._before, self._after = before, after
        self._pushed = [each for each in reversed(after.stashes) if each not in before.stashes]
        self._dropped = [each for each in before.stashes if each not in after.stashes]
        self._log = _log(f"{self.repository.folder}/logs/HEAD", before.log_size)
        self.steps = list(self._steps())

    def notes(self, brought: bool) -> Iterator[tuple[str, SkipKind]]:
        """`brought` is whether git changed any file."""
        before, after = self._before, self._after
        kind: SkipKind = "git" if brought else "commit"
        if (before.branch, before.commit) != (after.branch, after.commit):
            yield f"Git's HEAD moved from {_place(before)} to {_place(after)}. An undo does not move it back.", kind
        made = [new for _, new, why in self._log if why.startswith("commit") and new != after.commit]
        if made and not all(why.startswith("commit") for _, _, why in self._log):
            yield f"Git made the commit {made[-1][:7]}, and HEAD went on from there. An undo leaves it.", "git"
        for stash in self._pushed:
            yield f"Changes were put aside as git's stash {stash[:7]}. `git stash pop` brings them back.", kind
        for stash in self._dropped:
            yield f"Git's stash {stash[:7]} was popped or dropped. `git stash store {stash}` brings it back.", kind
        if after.unfinished and not before.unfinished:
            yield "Git began a merge, a rebase or the like. An undo leaves what it brought; see `git status`.", kind
        elif brought and before.commit == after.commit and not (self._pushed or self._dropped or made):
            yield "Git replaced files, as it does to apply a stash or give up a merge. An undo leaves them.", kind

    def shares(self, files: Sequence[tuple[str, Version, Version]]) -> list[list[Share]]:
        """For each path, with the file before and after."""
        changed = self._steps_of([path for path, _, _ in files])
        texts = contents(self.repository, [entry for steps in changed for _, *pair in steps for entry in pair if entry])
        return [list(_shares(*file[1:], steps, texts)) for file, steps in zip(files, changed, strict=True)]

    def replaced(self, sizes: Mapping[str, int | None]) -> set[str]:
        """Of files that we have no copy of, those that git replaced, and that had had the size of its own version."""
        found = zip(sizes, self._steps_of(list(sizes)), strict=True)
        first = {path: steps[0] for path, steps in found if steps}
        return {
            path
            for path, (step, old, _) in first.items()
            if step.kind == "brought" and (old and old.size) == sizes[path]
        }

    def _steps_of(self, paths: Sequence[str]) -> list[list[_FileStep]]:
        trees = {tree for step in self.steps for tree in (step.old, step.new)}
        entries = {tree: (self.repository.entries(tree, paths) or {}) if tree else {} for tree in trees}
        each = (
            [(step, entries[step.old].get(path), entries[step.new].get(path)) for step in self.steps] for path in paths
        )
        return [[(step, old, new) for step, old, new in steps if old != new] for steps in each]

    def _steps(self) -> Iterator[Step]:
        before, after = self._before, self._after
        for stash in self._pushed:
            yield from (Step(stash, f"{stash}^1", "brought"), Step(f"{stash}^3", _EMPTY, "brought"))
        yield from self._moves()
        said = "stash" in self._words
        for stash in self._dropped if after.index_time != before.index_time else ():
            kind: Literal["brought", "perhaps"] = "brought" if said and "drop" not in self._words else "perhaps"
            yield from (Step(f"{stash}^1", stash, kind), Step(_EMPTY, f"{stash}^3", kind))
        if said and {"apply", "pop"} & self._words and not self._dropped:  # that leaves no trace of which it was
            for stash in after.stashes[:_STASHES_TRIED]:
                yield from (Step(f"{stash}^1", stash, "perhaps"), Step(_EMPTY, f"{stash}^3", "perhaps"))

    def _logged(self) -> list[Step]:
        words, steps = self._words, list[Step]()
        merging = "--squash" in words or ({"cherry-pick", "revert"} & words and {"-n", "--no-commit"} & words)
        for old, new, why in self._log:
            if why.startswith("commit"):
                concludes = merging or why.startswith(("commit (merge)", "commit (cherry-pick)"))
                steps.append(Step(old, new, "brought" if concludes else "commit"))
                continue
            # A commit that was made only to be thrown away leaves its files in no branch: they were discarded.
            while why.startswith(("reset", "checkout")) and steps and steps[-1].kind == "commit" and self._is_lost(old):
                old = steps.pop().old
            if not why.startswith("reset") or {"--hard", "--merge", "--keep", "--abort", "stash"} & words:
                steps.append(Step(old, new, "brought"))
            elif "reset" not in words:
                steps.append(Step(old, new, "perhaps"))
        return steps

    def _is_lost(self, commit: str) -> bool:
        return self.repository.run("rev-list", "-1", commit, "--not", "--all") not in (None, b"")

    def _moves(self) -> list[Step]:
        before, after, own = self._before, self._after, self.repository.folder
        steps = self._logged()
        if not self._log and before.commit != after.commit:  # it keeps no log, or has just pruned it
            parent = os.fsdecode(self.repository.run("rev-parse", "-q", "--verify", "HEAD^") or b"").strip() or None
            committed = before.branch == after.branch and parent == before.commit
            steps = [Step(before.commit or _EMPTY, after.commit or _EMPTY, "commit" if committed else "brought")]
        if steps and before.unfinished and before.merged[0] and steps[0].kind != "commit":
            steps[0] = Step(before.merged[0], steps[0].new, "brought")
        if after.commit and after.merged[0] and after.merged != before.merged:
            steps.append(Step(after.commit, after.merged[0], "brought" if after.unfinished else "markers"))
        elif after.commit and not before.unfinished and (tip := _squashed(f"{own}/SQUASH_MSG")):
            steps.append(Step(after.commit, tip, "perhaps"))
        joined: list[Step] = []
        for step in steps:  # a rebase takes a step for each commit
            if joined and joined[-1].kind == step.kind == "brought":
                step = step._replace(old=joined.pop().old)
            joined.append(step)
        return joined


def _shares(before: Version, after: Version, steps: list[_FileStep], texts: dict[Entry, bytes]) -> Iterator[Share]:
    crlf = b"\r\n" in (before.data or after.data or b"")
    shares, now, committed = [], before, False
    for step, *pair in steps:
        if step.kind == "commit":
            committed = True
            continue
        if any(entry and entry not in texts for entry in pair):
            continue  # too large to be what we have a copy of
        old, new = (_checked_out(entry, texts, crlf) for entry in pair)
        if step.kind == "markers" and _MARKER not in (new.data or b""):
            continue
        if committed and step.kind == "brought":
            # What it committed before git moved on was the command's own.
            recorded = old._replace(mode=_permissions(now, old))
            shares.append(Share(now, recorded))
            now, committed = recorded, False
        merged = _merged(old, now, new)
        if merged is None and (step.kind == "brought" or after.data == new.data):
            yield Share(before, after, overwritten=True)
            return
        if merged is not None and (step.kind != "perhaps" or _on_the_way(now.data, merged.data, after.data)):
            now = merged
    if now is not before:  # git may convert line endings, and keeps only whether a file may be run
        alike = now.data and after.data and now.data.replace(b"\r\n", b"\n") == after.data.replace(b"\r\n", b"\n")
        now = Version(after.data if alike else now.data, _permissions(after, now))
    yield from (share for share in (*shares, Share(now, after)) if share.before != share.after)


def _checked_out(entry: Entry | None, texts: dict[Entry, bytes], crlf: bool) -> Version:
    if entry is None:
        return Version(None)
    data = texts[entry]
    converted = crlf and b"\r" not in data and b"\0" not in data
    return Version(data.replace(b"\n", b"\r\n") if converted else data, entry.mode)


def _permissions(file: Version, as_git_has_it: Version) -> int | None:
    if file.mode is None or as_git_has_it.mode is None:
        return as_git_has_it.mode
    agree = stat.S_IFMT(file.mode ^ as_git_has_it.mode) == 0 and not (file.mode ^ as_git_has_it.mode) & stat.S_IXUSR
    return file.mode if agree else as_git_has_it.mode


def _merged(old: Version, now: Version, new: Version) -> Version | None:
    mode = now.mode if old.mode == new.mode else new.mode
    if now.data in (old.data, new.data):
        return Version(new.data, new.mode and (mode or new.mode))
    if old.data == new.data:
        return Version(now.data, now.mode and mode)
    if old.data is None or now.data is None or new.data is None or any(map(link_target, (old[0], now[0], new[0]))):
        return None
    text = merge3(*(data.decode("latin-1") for data in (old.data, now.data, new.data)))
    return None if text is None else Version(text.encode("latin-1"), mode)


def _on_the_way(start: bytes | None, stop: bytes | None, end: bytes | None) -> bool:
    return stop == end or _distance(start, stop) + _distance(stop, end) == _distance(start, end)


def _distance(a: bytes | None, b: bytes | None) -> int:
    opcodes = line_opcodes(*(split_lines((data or b"").decode("latin-1")) for data in (a, b)))
    return ((a is None) != (b is None)) + sum(j - i + m - k for tag, i, j, k, m in opcodes if tag != "equal")


def _place(state: State) -> str:
    commit = (state.commit or "no commit")[: 7 if state.commit else None]
    return f"{printable(state.branch)} ({commit})" if state.branch else commit


def _status(path: str) -> tuple[int, int]:
    with suppress(OSError):
        return (status := os.stat(path)).st_size, status.st_mtime_ns
    return 0, 0


def _tail(path: str, start: int) -> str:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            file.seek(start)
            return file.read(MAX_RECORD).decode("latin-1")
    return ""


def _log(path: str, start: int) -> list[tuple[str, str, str]]:
    """A reflog's entries: from which commit, to which, and why."""
    rows = re.findall(r"(?m)^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t\n]*\t?(.*)", _tail(path, start))
    return [(old if old.strip("0") else _EMPTY, new, why) for old, new, why in rows]


def _squashed(path: str) -> str | None:
    found = re.search(r"(?m)^commit ([0-9a-f]{40,64})$", _tail(path, 0))
    return found[1] if found else None

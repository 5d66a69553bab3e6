"""Finds which of a session's edits have been committed. It asks git only where HEAD has moved since."""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from anyio import to_thread

from agentls.process.git import Entry, Repository
from agentls.store.changes import Revision
from agentls.text.lines import bare, to_lines
from agentls.workspace.files.disk import as_link
from agentls.workspace.review.copies import MAX_FILE_BYTES
from agentls.workspace.review.file_history import History
from agentls.workspace.review.weave import Edit, Weave

_MEMORY = 8 << 20


class AtHead(NamedTuple):
    """A file as HEAD has it."""

    data: bytes | None
    mode: int | None
    same_in: frozenset[str | None]
    """The earlier HEADs that had it just so."""


class Heads(dict[str, tuple[Repository, str] | None]):
    """Each folder's repository and its HEAD, looked up once for one request."""

    def __init__(self) -> None:
        self.commits: dict[Repository, str | None] = {}

    def __missing__(self, folder: str) -> tuple[Repository, str] | None:
        if (repository := Repository.around(folder)) and repository not in self.commits:
            self.commits[repository] = repository.head()[1]
        self[folder] = (repository, commit) if repository and (commit := self.commits[repository]) else None
        return self[folder]

    def of(self, path: str) -> tuple[Repository, str] | None:
        return self[os.path.dirname(path)] if path.startswith("/") else None


class Commits:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str, frozenset[str | None]], AtHead] = {}
        self._weight = 0

    async def look_up(
        self, files: Mapping[str, Sequence[Revision]], heads: Heads, *, always: bool
    ) -> dict[str, AtHead]:
        """Unless `always`, it leaves out the files that were only changed at this very HEAD."""
        found: dict[str, AtHead] = {}
        wanted: dict[tuple[Repository, str], dict[str, frozenset[str | None]]] = {}
        for path, revisions in files.items():
            earlier = frozenset(revision.head for revision in revisions if revision.turn_id)
            if (head := heads.of(path)) and (always or earlier - {head[1]}):
                if known := self._known.get((path, head[1], earlier)):
                    found[path] = known
                else:
                    wanted.setdefault(head, {})[path] = earlier
        for head, paths in wanted.items():
            for path, file in (await to_thread.run_sync(_read, *head, paths)).items():
                if (weight := len(file.data or b"") + 500) + self._weight > _MEMORY:
                    self._known, self._weight = {}, 0
                found[path] = self._known[path, head[1], paths[path]] = file
                self._weight += weight
        return found


def contents(repository: Repository, entries: Iterable[Entry]) -> dict[Entry, bytes]:
    """As review keeps files. What is too large for it is left out."""
    texts = repository.contents(entry for entry in entries if entry.size <= MAX_FILE_BYTES)
    return {entry: as_link(data) if stat.S_ISLNK(entry.mode) else data for entry, data in texts.items()}


def marked(history: History, file: AtHead) -> History:
    """`history` must be up to this moment."""
    weave, lines = history.weave, to_lines(file.data)
    since = {edit for edit in (*weave.edits, *history.modes.edits) if edit.revision}
    since = {edit for edit in since if edit.revision and edit.revision.head not in file.same_in}
    committed = _held(weave, lines) & since if since else set()
    for edit in since.intersection(history.modes.edits):
        if edit.revision and file.mode and not ((edit.revision.new_mode or 0) ^ file.mode) & stat.S_IXUSR:
            committed.add(edit)
    # A conflict in a file that git has put back as it was has nothing left to take back, or to look at.
    gone = history.conflicts() - committed if [*map(bare, lines)] == [*map(bare, weave.text)] and lines else ()
    return replace(history, committed=frozenset(committed), kept=history.kept.union(e.id for e in gone if not e.whole))


def _held(weave: Weave, lines: list[str]) -> set[Edit]:
    """The edits that need not be touched to turn the file into `lines`."""
    there = weave.followed(lines)
    further = [edit for edit in there.edits[len(weave.edits) :] if not edit.revision]
    touched = bytearray(len(there.lines))
    for span in (there.spans[edit] for edit in further):
        touched[span.start : span.stop] = b"\1" * len(span)

    def untouched(edit: Edit) -> bool:
        span = there.spans[edit]
        return not any(each.whole for each in further) if edit.whole else touched.find(1, span.start, span.stop) < 0

    held = {edit for edit in weave.edits if edit not in there.undone and untouched(edit)}
    ids = {edit.id for edit in held if edit.id}
    return held | {edit for edit in weave.edits if edit.id in ids}  # a formatter's part goes with the rest


def _read(repository: Repository, head: str, files: Mapping[str, frozenset[str | None]]) -> dict[str, AtHead]:
    now = repository.entries(head, list(files))
    if now is None:
        return {}
    texts = contents(repository, now.values())
    trees: dict[str | None, dict[str, Entry]] = {None: {}, head: now}
    for commit in {commit for earlier in files.values() for commit in earlier if commit} - {head}:
        trees[commit] = repository.entries(commit, [path for path in files if commit in files[path]]) or {}
    return {
        path: AtHead(
            texts[entry] if entry else None,
            entry.mode if entry else None,
            frozenset(commit for commit in earlier if trees[commit].get(path) == entry),
        )
        for path, earlier in files.items()
        if (entry := now.get(path)) is None or entry in texts
    }

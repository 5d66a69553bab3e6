"""A file's stored revisions replayed into a weave, and that weave shown as hunks."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import anyio.to_thread

from agentls.store.changes import Revision, Revisions
from agentls.text.lines import bare, is_binary, presenter, to_bytes, to_lines
from agentls.text.merge import common_ends, unified
from agentls.workspace.files.paths import FileId, display, from_stored, is_within
from agentls.workspace.review.weave import Edit, Weave
from agentls_protocol.changes import FileChange, Hunk
from agentls_protocol.errors import AgentlsError

JOINER = "+"
"""A hunk's id is those of its edits, so it means what was shown, whatever has happened since."""
_MEMORY = 12 << 20
_SESSIONS = 8
_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Selection:
    """The edits that a request is about."""

    turn_ids: Collection[str] | None = None
    edit_ids: Collection[str] | None = None
    path: FileId | None = None
    """A file, or a folder."""
    kept_too: bool = False
    undone: bool = False
    """It is about those that were reverted, not those in effect."""

    def has_turn(self, turn_id: str) -> bool:
        return self.turn_ids is None or turn_id in self.turn_ids

    def has_file(self, name: str) -> bool:
        return self.path is None or is_within(from_stored(name), self.path)


class _Group(NamedTuple):
    """Edits that overlap, taken as one."""

    edits: list[Edit]
    start: int
    """Among the lines of the file as it is now, from 0."""
    removed: list[str]
    added: list[str]
    headers: tuple[str | None, str | None]
    """Before and after, if the file as a whole changed."""


@dataclass(frozen=True, slots=True)
class History:
    weave: Weave = field(default_factory=Weave)
    kept: frozenset[str] = frozenset()
    mode: int | None = None
    """The permissions that the file had when it was last deleted."""
    weight: int = 0
    """Roughly the bytes of memory that it takes."""

    def replayed(self, revisions: Sequence[Revision], contents: Mapping[str | None, bytes | None]) -> Self:
        weave, kept, mode = self.weave, self.kept, self.mode
        for revision in revisions:
            mode = mode if revision.mode is None else revision.mode
            if revision.kind == "keep":
                kept = kept | {edit.id for edit in _named(weave, revision)}
                continue
            weave = weave.followed(to_lines(contents[revision.before]))
            if revision.turn_id:
                after = to_lines(contents[revision.after])
                weave = weave.edited(after, revision.id, revision.turn_id, during_command=revision.kind == "command")
            else:
                redo = revision.kind == "restore"
                weave = weave.toggled([e for e in _named(weave, revision) if (e in weave.undone) == redo])
        return type(self)(weave, kept, mode, sum(len(line.text) + 170 for line in weave.lines))

    def as_of(self, data: bytes | None) -> Self:
        return replace(self, weave=self.weave.followed(to_lines(data)))

    def select(self, selection: Selection) -> set[Edit]:
        return {
            edit
            for edit in self.weave.edits
            if edit.turn_id
            and (edit in self.weave.undone) == selection.undone
            and (selection.kept_too or edit.id not in self.kept)
            and selection.has_turn(edit.turn_id)
            and (selection.edit_ids is None or edit.id in selection.edit_ids)
        }

    def toggling(self, selection: Selection) -> tuple[bytes | None, set[Edit], list[int]]:
        """The file with these edits undone or redone, the edits for which that worked, and the lines in conflict."""
        edits = self.select(selection)
        stuck = self.weave.stuck(edits)
        lines = [group.start + 1 for group in self._groups(stuck)]
        return to_bytes(self.weave.toggled(edits - stuck).text), edits - stuck, lines

    def review(self, path: FileId, workspace: Path, selection: Selection) -> tuple[FileChange | None, set[str]]:
        """What the edits amount to, and the turns whose share of them amounts to something."""
        edits = self.select(selection)
        shares: dict[str, set[Edit]] = {}
        for edit in edits:
            shares.setdefault(edit.turn_id or "", set()).add(edit)
        return self._describe(path, display(path, workspace).lstrip("/"), edits), {
            turn_id for turn_id, share in shares.items() if any(self._groups(share))
        }

    def _describe(self, path: FileId, name: str, edits: set[Edit]) -> FileChange | None:
        stuck = self.weave.stuck(edits)
        free, conflicts = list(self._groups(edits - stuck)), list(self._groups(stuck))
        groups = [*conflicts, *free]
        if not groups:
            return None
        wholes = [group.headers for group in groups if any(group.headers)]
        before, after = (wholes[0][0], wholes[-1][1]) if wholes else ("text", "text")
        old, new = self.weave.toggled(edits - stuck).text, self.weave.text
        shown = presenter(new, old)
        hunks = [_hunk(group, shown, conflict=n < len(conflicts)) for n, group in enumerate(groups)]
        texts = ["".join(map(shown, lines[1:])) if lines else None for lines in (old, new)]
        diff = unified(texts[0], texts[1], name) or (f"--- a/{name}\n+++ b/{name}\n" if conflicts else "")
        return FileChange(
            path=str(path),
            status="added" if before is None else "deleted" if after is None else "modified",
            hunks=sorted(hunks, key=lambda hunk: hunk.start_line),
            diff=diff + "".join(_as_conflict(hunk) for hunk in hunks if hunk.conflict),
            binary=any(is_binary(header or "") for header in (before, after)),
            during_command=any(edit.during_command for group in groups for edit in group.edits),
        )

    def _groups(self, edits: set[Edit]) -> Iterator[_Group]:
        """Leaves out those whose edits cancel out."""
        spans = self.weave.spans
        runs: list[list[Edit]] = []
        stop = 0
        for edit in sorted(edits, key=lambda edit: spans[edit].start):
            if spans[edit].start >= stop:
                runs.append([])
            runs[-1].append(edit)
            stop = max(stop, spans[edit].stop)
        return filter(None, map(self._group, runs))

    def _group(self, run: list[Edit]) -> _Group | None:
        members, edits = set(run), sorted(run, key=self.weave.ages.__getitem__)
        if any(edit.whole for edit in edits):
            earlier = self.weave.edits[: self.weave.ages[edits[-1]] + 1]
            then = replace(self.weave, undone=self.weave.undone | set(self.weave.edits).difference(earlier))
            removed, added = then.toggled(members).text, then.text
            headers = (next(iter(removed), None), next(iter(added), None))
            start, removed, added = 0, removed[1:], added[1:]
        else:
            top = self.weave.spans[run[0]].start
            lines = self.weave.lines[top : max(self.weave.spans[edit].stop for edit in run)]
            removed = [x.text for x in lines if x.added_by not in members and not members.isdisjoint(x.removed_by)]
            added = [x.text for x in lines if x.added_by in members and members.isdisjoint(x.removed_by)]
            headers = (None, None)
            start = max(bisect_left(self.weave.present, top) - 1, 0)
        if removed == added and headers[0] == headers[1]:
            return None
        head, tail = common_ends(removed, added)
        removed, added = (side[head : len(side) - tail] for side in (removed, added))
        return _Group(edits, start + head, removed, added, headers)


class Histories:
    """Remembers the histories that were asked for last, so that only their new revisions have to be replayed."""

    def __init__(self, revisions: Revisions) -> None:
        self._revisions = revisions
        self._known: dict[tuple[str, str], tuple[list[int], History]] = {}
        self._weight = 0
        self._recent_roots: list[str] = []

    async def of(self, root_id: str, path: str) -> History:
        revisions = self._revisions.of_file(root_id, path)
        ids = [revision.id for revision in revisions]
        replayed, history = self._known.get((root_id, path), ([], History()))
        if ids[: len(replayed)] != replayed:  # the cap has taken the oldest
            replayed, history = [], History()
        for start in range(len(replayed), len(ids), _AT_ONCE):
            some = revisions[start : start + _AT_ONCE]
            blobs = {blob for revision in some for blob in (revision.before, revision.after)}
            contents = {blob: self._revisions.content(root_id, blob) for blob in blobs}
            if any(blob and data is None for blob, data in contents.items()):
                raise AgentlsError("changes.forgotten", "Its history has just been dropped from the store. Try again.")
            history = await anyio.to_thread.run_sync(history.replayed, some, contents)
        self._drop((root_id, path))
        self._known[root_id, path] = ids, history
        self._weight += history.weight
        while self._weight > _MEMORY:
            self._drop(next(iter(self._known)))
        self._recent_roots = [*(other for other in self._recent_roots if other != root_id), root_id]
        if len(self._recent_roots) > _SESSIONS:
            self.forget(self._recent_roots.pop(0))
        return history

    def forget(self, root_id: str) -> None:
        for key in [key for key in self._known if key[0] == root_id]:
            self._drop(key)

    def _drop(self, key: tuple[str, str]) -> None:
        if known := self._known.pop(key, None):
            self._weight -= known[1].weight


def _named(weave: Weave, revision: Revision) -> list[Edit]:
    """The edits that a keep, revert or restore is about.

    `N.0` is all of revision N. It is what 0.1.0 stored for text that it took for binary, such as UTF-16 with no mark.
    """
    ids = set(revision.edits)
    return [edit for edit in weave.edits if edit.id in ids or f"{edit.id.partition('.')[0]}.0" in ids]


def _hunk(group: _Group, shown: Callable[[str], str], *, conflict: bool) -> Hunk:
    return Hunk(
        id=JOINER.join(edit.id for edit in group.edits),
        turn_id=group.edits[-1].turn_id or "",
        start_line=group.start + 1,
        removed=[shown(bare(line)) for line in group.removed],
        added=[shown(bare(line)) for line in group.added],
        conflict=conflict,
    )


def _as_conflict(hunk: Hunk) -> str:
    ranges = f"-{hunk.start_line},{len(hunk.removed)} +{hunk.start_line},{len(hunk.added)}"
    lines = [*(f"-{line}" for line in hunk.removed), *(f"+{line}" for line in hunk.added)]
    return "\n".join([f"@@ {ranges} @@ conflict: changed again since", *lines, ""])

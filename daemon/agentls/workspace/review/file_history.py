"""A file's stored revisions replayed into a weave, and which of its edits a request is about."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from agentls.store.changes import Revision
from agentls.text.lines import to_bytes, to_lines
from agentls.text.merge import common_ends
from agentls.workspace.files.disk import link_target
from agentls.workspace.files.paths import FileId, from_stored, is_within
from agentls.workspace.review.weave import Edit, Weave
from agentls_protocol.changes import Take

JOINER = "+"
"""A hunk's id is those of its edits, so it means what was shown, whatever has happened since."""


@dataclass(frozen=True, slots=True)
class Selection:
    """The edits that a request is about."""

    turn_ids: Collection[str] | None = None
    edit_ids: Collection[str] | None = None
    path: FileId | None = None
    """A file, or a folder."""
    files: Collection[str] | None = None
    spared: Path | None = None
    """A folder that is left out."""
    kept_too: bool = False
    committed_too: bool = True
    undone: bool = False
    """It is about those that were reverted, not those in effect."""

    @property
    def is_of_whole_turns(self) -> bool:
        return self.edit_ids is None and self.path is None and self.files is None

    def has_turn(self, turn_id: str) -> bool:
        return self.turn_ids is None or turn_id in self.turn_ids

    def has_file(self, name: str) -> bool:
        if self.spared and is_within(from_stored(name), self.spared):
            return False
        listed = self.files is None or name in self.files
        return listed and (self.path is None or is_within(from_stored(name), self.path))


class Group(NamedTuple):
    """Edits that overlap, taken as one."""

    edits: list[Edit]
    start: int
    """Among the lines of the file as it is now, from 0."""
    removed: list[str]
    added: list[str]
    headers: tuple[str | None, str | None]
    """Before and after, if the file as a whole changed."""


class Toggled(NamedTuple):
    """A file with some edits undone, or redone."""

    data: bytes | None
    lines: list[str]
    mode: int | None
    """Its permissions, if these change."""
    edits: set[Edit]
    """Those for which it worked."""
    conflicts: list[int]
    """The first line of each of the others."""


@dataclass(frozen=True, slots=True)
class History:
    weave: Weave = field(default_factory=Weave)
    modes: Weave = field(default_factory=Weave)
    """The permissions, as a text of one line, so that they are undone by the same rules."""
    kept: frozenset[str] = frozenset()
    committed: frozenset[Edit] = frozenset()
    last_mode: int | None = None
    """The permissions that the file had when it was last deleted."""
    weight: int = 0
    """Roughly the bytes of memory that it takes."""

    @property
    def effort(self) -> int:
        """Work on it takes about as long as on a text of this size."""
        return 20 * len(self.weave.lines)

    def replayed(self, revisions: Sequence[Revision], contents: Mapping[str | None, bytes | None]) -> Self:
        weave, modes, kept, last_mode = self.weave, self.modes, self.kept, self.last_mode
        for revision in revisions:
            if revision.kind == "keep":
                kept = kept | {edit.id for each in (weave, modes) for edit in _named(each, revision)}
                continue
            if revision.new_mode is not None:
                modes = modes.followed(mode_lines(revision.mode)).edited(mode_lines(revision.new_mode), revision)
                continue
            last_mode = last_mode if revision.mode is None else revision.mode
            weave = weave.followed(to_lines(contents[revision.before]))
            if revision.turn_id:
                after = contents[revision.after]
                holds_nothing = revision.doubt == "only-copy" and link_target(after)
                weave = weave.edited(to_lines(after), revision._replace(doubt=None) if holds_nothing else revision)
            else:
                redo = revision.kind == "restore"
                weave, modes = (
                    each.toggled([e for e in _named(each, revision) if (e in each.undone) == redo])
                    for each in (weave, modes)
                )
        weight = sum(map(len, weave.lines)) + 120 * len(weave.lines) + 2000
        return replace(self, weave=weave, modes=modes, kept=kept, last_mode=last_mode, weight=weight)

    def as_of(self, data: bytes | None, mode: int | None = None) -> Self:
        modes = self.modes.followed(mode_lines(mode)) if mode is not None and self.modes.edits else self.modes
        return replace(self, weave=self.weave.followed(to_lines(data)), modes=modes)

    def select(self, selection: Selection) -> set[Edit]:
        return {
            edit
            for weave in (self.weave, self.modes)
            for edit in weave.edits
            if edit.turn_id
            and (edit in weave.undone) == selection.undone
            and (selection.kept_too or edit.id not in self.kept)
            and (selection.committed_too or edit not in self.committed)
            and selection.has_turn(edit.turn_id)
            and (selection.edit_ids is None or edit.id in selection.edit_ids)
        }

    def stuck(self, edits: set[Edit]) -> set[Edit]:
        return self.weave.stuck(edits) | self.modes.stuck(edits)

    def conflicts(self) -> set[Edit]:
        """The edits of the text that would be stuck even if all were reverted."""
        return self.weave.stuck({edit for edit in self.weave.edits if edit.id and edit not in self.weave.undone})

    def groups(self, edits: set[Edit]) -> list[Group]:
        """Those of the text, and then that of the permissions. Edits that cancel out are left out."""
        return [*groups(self.weave, edits), *(groups(self.modes, edits) if self.weave.text else ())]

    def toggling(self, edits: set[Edit]) -> Toggled:
        stuck = self.stuck(edits)
        free = edits - stuck
        weave, modes = (each.toggled(free.intersection(each.edits)) for each in (self.weave, self.modes))
        mode = None if modes.text == self.modes.text else int(modes.text[1], 8)
        return Toggled(to_bytes(weave.text), weave.text, mode, free, [group.start + 1 for group in self.groups(stuck)])


def within_reach(edits: set[Edit], take: Take) -> set[Edit]:
    def reached(revision: Revision) -> bool:
        return take == "all" or (not revision.doubt and (take == "commands" or revision.kind == "edit"))

    return {edit for edit in edits if edit.revision and reached(edit.revision)}


def mode_lines(mode: int | None) -> list[str]:
    return ["mode", f"{mode or 0:o}"]


def groups(weave: Weave, edits: set[Edit]) -> Iterator[Group]:
    spans = weave.spans
    runs: list[list[Edit]] = []
    stop = 0
    for edit in sorted(edits.intersection(spans), key=lambda edit: spans[edit].start):
        if spans[edit].start >= stop:
            runs.append([])
        runs[-1].append(edit)
        stop = max(stop, spans[edit].stop)
    return filter(None, (_group(weave, run) for run in runs))


def _group(weave: Weave, run: list[Edit]) -> Group | None:
    members, edits = set(run), sorted(run, key=weave.ages.__getitem__)
    if any(edit.whole for edit in edits):
        earlier = weave.edits[: weave.ages[edits[-1]] + 1]
        then = replace(weave, undone=weave.undone | set(weave.edits).difference(earlier))
        removed, added = then.toggled(members).text, then.text
        headers = (next(iter(removed), None), next(iter(added), None))
        start, removed, added = 0, removed[1:], added[1:]
    else:
        top = weave.spans[run[0]].start
        lines = weave.within(range(top, max(weave.spans[edit].stop for edit in run)))
        removed = [line for line, x in lines if x.added_by not in members and not members.isdisjoint(x.removed_by)]
        added = [line for line, x in lines if x.added_by in members and members.isdisjoint(x.removed_by)]
        headers = (None, None)
        start = max(bisect_left(weave.present, top) - 1, 0)
    if removed == added and headers[0] == headers[1]:
        return None
    head, tail = common_ends(removed, added)
    removed, added = (side[head : len(side) - tail] for side in (removed, added))
    return Group(edits, start + head, removed, added, headers)


def _named(weave: Weave, revision: Revision) -> list[Edit]:
    """The edits that a keep, revert or restore is about.

    `N.0` is all of revision N. It is what 0.1.0 stored for text that it took for binary, such as UTF-16 with no mark.
    """
    ids = set(revision.edits)
    return [edit for edit in weave.edits if edit.id in ids or f"{edit.id.partition('.')[0]}.0" in ids]

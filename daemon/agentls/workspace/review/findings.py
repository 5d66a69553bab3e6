"""Sorts what differs after a command into changes that can be reverted, and skips. All of it blocks."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from agentls.store.changes import Doubt, SkipKind
from agentls.text.encoding import printable
from agentls.workspace.files.disk import as_link, read_blocking
from agentls.workspace.review.copies import IGNORED, TOO_LARGE, Copy, clock_tick
from agentls.workspace.review.floods import floods
from agentls.workspace.review.git_work import GitWork, Share, State, Version
from agentls.workspace.review.mentioned import Mentioned, Seen
from agentls.workspace.review.mirror import Difference, Mirror
from agentls_protocol.errors import AgentlsError

_MAX_SKIPPED = 50
_AT_ONCE = 200
_GENERATED = (
    *("__pycache__", ".*_cache", ".cache", ".tox", ".venv", "*.egg-info", "node_modules", "build", "dist", "target"),
    *(".coverage", ".DS_Store", "*.pyc", "*.o", "*.class", "*.tsbuildinfo"),
)
"""Ignored things that their tools make again."""
_OLDER = "it is older than the command, which moved or unpacked it from somewhere untracked"
_RANKS = {"changed": 0, "new": 1, "minor": 2}


class Evidence(NamedTuple):
    root: str
    since: int
    """When the last scan began."""
    mirror: Mirror
    differences: list[Difference]
    commands: Sequence[Mentioned]
    named: list[Seen]
    """What changed among the paths that they name."""
    git_before: Mapping[str, State]
    git_after: Mapping[str, State]


class Change(NamedTuple):
    path: str
    before: Copy | Version | None
    after: Copy | Version | None
    """What is in the mirror stays there until it is stored, or a large change would all be in memory."""
    doubt: Doubt | None = None
    moved_from: str | None = None
    new_folder: str | None = None
    copy_of: str | None = None


@dataclass(slots=True)
class Findings:
    changes: list[Change] = field(default_factory=list)
    skips: list[tuple[str, str, SkipKind]] = field(default_factory=list)
    notes: list[tuple[str, str, SkipKind]] = field(default_factory=list)
    lost: dict[str, bool] = field(default_factory=dict)
    """What has gone, or shrunk, with no copy of it; and whether that is a file."""


def version(mirror: Mirror, copy: Copy | Version | None) -> Version:
    if not isinstance(copy, Copy):
        return copy or Version(None)
    data = mirror.content(copy)
    return Version(as_link(data) if data is not None and stat.S_ISLNK(copy.mode) else data, copy.mode)


def sort_out(evidence: Evidence) -> Findings:
    findings, mirror = Findings(), evidence.mirror
    tracked, untracked = [], [*_out_of_sight(evidence)]
    for each in sorted(evidence.differences):
        if reason := _why_untracked(each):
            untracked.append((each, reason))
        else:
            tracked.append(each)
    for work in _git_work(evidence, findings):
        tracked, untracked = _without_git(mirror, work, tracked, untracked, findings)
    grown = {each.path: change for each, reason in untracked if (change := _still_revertible(each, reason))}
    findings.changes += grown.values()
    _name([each for each in untracked if each[0].path not in grown], findings)
    moves = _moves(mirror, tracked)
    flooded: set[str] = set()
    for folder, paths in floods(
        [each for each in tracked if not each.before and each.path not in moves], evidence.root
    ):
        others = [skip for skip in findings.skips if skip[2] == "changed" or not skip[0].startswith(f"{folder}/")]
        findings.skips = [(folder, f"a command made {len(paths):,} files in it", "new"), *others]
        flooded.update(paths)
    for each in tracked:
        if each.path not in flooded:
            _track(evidence, each, moves.get(each.path), findings)
    findings.skips.sort(key=lambda skip: _RANKS[skip[2]])
    if rest := findings.skips[_MAX_SKIPPED:]:
        findings.skips[_MAX_SKIPPED:] = [(evidence.root, f"{len(rest):,} more files were skipped", rest[0][2])]
    return findings


def _track(evidence: Evidence, found: Difference, source: str | None, findings: Findings) -> None:
    """Reverting removes the new text. If that came from where we do not look, it may be the only copy."""
    path, before, after, modified, new_folder = found
    copies = (command.original_of(path, new_folder) for command in evidence.commands if not (before or source))
    original = next(filter(None, copies), None)
    rewritten = after is not None and after.size and (before is None or before.offset != after.offset)
    older = rewritten and not (source or original) and modified < evidence.since - clock_tick(modified)
    if older and before is None:
        findings.skips.append((path, _OLDER, "changed"))
        return
    grew = after is not None and stat.S_ISREG(after.mode) and (before is None or after.size > before.size)
    # A repository that was moved keeps its files with it.
    gone, new = evidence.git_before.keys() - evidence.git_after, evidence.git_after.keys() - evidence.git_before
    with_repository = gone and new and any(path.startswith(f"{top}/") for top in gone | new)
    in_doubt = with_repository or older or (findings.lost and grew and not (source or original))
    findings.changes.append(
        Change(path, before, after, "only-copy" if in_doubt else None, source, new_folder, original)
    )


def _moves(mirror: Mirror, found: list[Difference]) -> dict[str, str]:
    """The files that now hold what another one held, and no longer does."""
    rewritten = [each for each in found if not (each.before and each.after and each.before.offset == each.after.offset)]
    sizes = {each.after.size for each in rewritten if each.after}
    sources: dict[int, list[Difference]] = {}
    for each in sorted(rewritten, key=lambda each: each.after is not None):
        if each.before and each.before.size in sizes and (each.before.size or not each.after):
            sources.setdefault(hash(mirror.content(each.before)), []).append(each)
    moves = {}
    for each in rewritten if sources else ():
        if each.after and (alike := sources.get(hash(mirror.content(each.after)))):
            # Of several alike, such as empty files, they pair off in the order of their paths.
            moves[each.path] = (alike.pop(0) if len(alike) > 1 else alike[0]).path
    return moves


def _why_untracked(found: Difference) -> str | None:
    if printable(found.path) != found.path:
        return "its name is not UTF-8"
    return next((copy.offset for copy in (found.after, found.before) if copy and isinstance(copy.offset, str)), None)


def _still_revertible(found: Difference, reason: str) -> Change | None:
    """A file that we had a copy of, and that has now grown too large or come to be ignored, is tracked this once."""
    before, after = found.before, found.after
    if (
        reason in (TOO_LARGE, IGNORED)
        and before
        and after
        and isinstance(before.offset, int)
        and stat.S_ISREG(after.mode)
    ):
        with suppress(AgentlsError):
            return Change(found.path, before, Version(read_blocking(Path(found.path)), after.mode))
    return None


def _out_of_sight(evidence: Evidence) -> Iterator[tuple[Difference, str]]:
    """What changed among the paths that the command names, where the mirror does not look."""
    seen = [each.path for each in evidence.differences] if evidence.named else []
    for path, old, new in evidence.named:
        if "/.git/" in f"{path}/" or printable(path) != path:
            continue
        inside, is_folder = path.startswith(f"{evidence.root}/"), stat.S_ISDIR(old.st_mode)
        new = new if new and stat.S_ISDIR(new.st_mode) == is_folder else None
        covered = evidence.mirror.covers(path) or any(f"{each}/".startswith(f"{path}/") for each in seen)
        before, after = (status and Copy(None, status.st_mode, status.st_size, IGNORED) for status in (old, new))
        if is_folder and inside and (new or (covered and old.st_mode & 0o055 != 0o055)):
            yield Difference(path, before, after or before), "a folder's permissions are not tracked"
        elif covered:
            continue
        elif inside:
            yield Difference(path, before, after), IGNORED
        elif new is None or new.st_size < old.st_size:
            yield Difference(path, before, after), "it is outside the workspace"


def _name(untracked: list[tuple[Difference, str]], findings: Findings) -> None:
    """What has only been moved is not lost: it is elsewhere, with its name and size."""
    arrived = {
        (os.path.basename(each.path), each.after.size) for each, _ in untracked if each.after and not each.before
    }
    for (path, before, after, *_), reason in untracked:
        name = os.path.basename(path)
        shrunk = before is not None and (after is None or (stat.S_ISREG(after.mode) and after.size < before.size))
        busy = not shrunk and after is not None and (stat.S_ISDIR(after.mode) or name.endswith(".log"))
        if reason == IGNORED and (busy or any(fnmatchcase(name, pattern) for pattern in _GENERATED)):
            findings.skips.append((path, reason, "minor"))
            continue
        findings.skips.append((printable(path), reason, "changed" if before else "new"))
        if before and shrunk and (after or (name, before.size) not in arrived):
            findings.lost[path] = not stat.S_ISDIR(before.mode)


def _git_work(evidence: Evidence, findings: Findings) -> Iterator[GitWork]:
    """For each repository in which git did something, the innermost first."""
    before, after = evidence.git_before, evidence.git_after
    words = {word for command in evidence.commands for word in command.words}
    gone = before.keys() - after.keys()
    for top in gone:
        findings.skips.append((f"{top}/.git", "a repository was deleted or moved, and its history with it", "changed"))
    for top in sorted(after, key=len, reverse=True):
        if top not in before:
            findings.skips.append((f"{top}/.git", "a command made this repository, or moved it here", "new"))
        earlier = before.get(top) or (None if gone else State.before_cloning(after[top].repository))
        if earlier and earlier != after[top]:
            work = GitWork(earlier, after[top], words)
            if len(top) < len(evidence.root) and any(step.kind == "brought" for step in work.steps):
                findings.skips.append((top, "what git did here, outside the workspace, is not known", "changed"))
            yield work


def _without_git(
    mirror: Mirror,
    work: GitWork,
    tracked: list[Difference],
    untracked: list[tuple[Difference, str]],
    findings: Findings,
) -> tuple[list[Difference], list[tuple[Difference, str]]]:
    """Returns those that git had no part in. For the others, the command's own share goes to the findings."""
    top = work.repository.top.rstrip("/") + "/"
    inside = [each for each in tracked if each.path.startswith(top)] if work.steps else []
    brought = set()
    for some in (inside[start : start + _AT_ONCE] for start in range(0, len(inside), _AT_ONCE)):
        files = [(each.path, version(mirror, each.before), version(mirror, each.after)) for each in some]
        for (path, before, after), shares in zip(files, work.shares(files), strict=True):
            if shares != [Share(before, after)]:
                brought.add(path)
                findings.changes += (Change(path, *share[:2], "git" if share.overwritten else None) for share in shares)
    if large := [each for each, _ in untracked if each.path.startswith(top) and work.steps][:_AT_ONCE]:
        brought |= work.replaced({each.path: each.before and each.before.size for each in large})
    findings.notes += ((work.repository.top, *note) for note in work.notes(bool(brought)))
    return [each for each in tracked if each.path not in brought], [it for it in untracked if it[0].path not in brought]

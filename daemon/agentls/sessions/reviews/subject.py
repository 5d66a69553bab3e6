"""What a reviewer is shown: a diff that ends in the files as the user sees them, unsaved text included."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from anyio import to_thread

from agentls.process.git import Repository
from agentls.text.encoding import decode
from agentls.text.hunks import read_hunks
from agentls.text.lines import with_lf
from agentls.text.merge import unified
from agentls.tools.base import Scope
from agentls.workspace import git_changes
from agentls.workspace.files.files import sized
from agentls.workspace.git_changes import SUBMODULE, Change
from agentls.workspace.review.file_history import Selection
from agentls.workspace.review.reverting import Asker
from agentls_protocol.changes import Skipped
from agentls_protocol.errors import AgentlsError
from agentls_protocol.findings import ReviewRequest, Target

MAX_FILES = 2000
MAX_DIFF = 400_000
"""Characters of diff that a reviewer is given."""
_FILES_AT_ONCE = 50
_MARKS = {"context": " ", "removed": "-", "added": "+"}
_LINK, _SUBMODULE = "(a link to {})\n", "(a submodule at the commit {})\n"


@dataclass
class Subject:
    target: Target
    name: str
    diffs: dict[str, str] = field(default_factory=dict)
    """By path, with line numbers."""
    skipped: list[Skipped] = field(default_factory=list)
    base: str | None = None
    """The commit that the diffs start from."""

    def __bool__(self) -> bool:
        return bool(self.diffs or self.skipped)

    def skip(self, path: str, reason: str, *, minor: bool | None = None) -> None:
        self.skipped.append(Skipped(path=path, reason=reason, minor=minor))

    async def add(self, path: str, diff: str, heading: str) -> None:
        self.diffs[path], is_cut = await sized(len(diff), _numbered, diff, heading)
        if is_cut:
            self.skip(path, "its diff has too many parts, and the last were cut off")

    def fit(self, room: int) -> None:
        """Leaves out the longest diffs, which are the likeliest to be generated."""
        for path in sorted(self.diffs, key=lambda path: len(self.diffs[path])):
            if (room := room - len(self.diffs[path])) < 0:
                del self.diffs[path]
                self.skip(path, "there was no room for its diff")


async def gather(scope: Scope, request: ReviewRequest) -> Subject:
    repository = Repository.around(str(scope.folder))
    target = request.target or ("branch" if request.base else None)
    if target == "session" or not (target or repository):
        return await _of_session(scope)
    if not repository:
        raise AgentlsError("review.no-git", f"{scope.folder} is in no git repository. Review a session's changes.")
    if target == "branch":
        return await _of_branch(scope, repository, request.base)
    base = await to_thread.run_sync(git_changes.head, repository)
    subject = await _since(scope, repository, base, Subject("uncommitted", "the uncommitted work"))
    if subject or target:
        return subject
    try:
        return await _of_branch(scope, repository, None) or subject
    except AgentlsError as error:
        # Elsewhere there may well be commits to review, and "nothing" would let them pass in CI.
        if error.type == "review.no-base" and git_changes.is_on_main(repository):
            return subject
        raise AgentlsError(error.type, f"Nothing is uncommitted. {error.message}") from None


async def _of_branch(scope: Scope, repository: Repository, name: str | None) -> Subject:
    base = await to_thread.run_sync(git_changes.fork_point, repository, name)
    subject = Subject("branch", f"{repository.head()[0] or 'HEAD'} against {base.name}")
    return await _since(scope, repository, base, subject)


async def _of_session(scope: Scope) -> Subject:
    subject = Subject("session", "the session's changes")
    asker = Asker(scope.folder, scope.client_id, "never")
    listing = await scope.workspace.changes.listing(scope.root_id, asker, Selection(kept_too=True))
    subject.skipped += (each for each in listing.skipped if not each.minor)
    for change in listing.items:
        if change.binary:
            subject.skip(change.path, "it is binary", minor=True)
        elif _may_show(scope, subject, change.path):
            await subject.add(change.path, change.diff, f"{scope.relative(Path(change.path))} ({change.status})")
    return subject


async def _since(scope: Scope, repository: Repository, base: git_changes.Base, subject: Subject) -> Subject:
    subject.base = base.id
    unsaved = [str(path) for path in scope.unsaved(Path(repository.top))]
    unsaved = await to_thread.run_sync(git_changes.not_ignored, repository, unsaved, scope.env)
    paths = {path: Change(path) for path in unsaved}
    paths |= await to_thread.run_sync(git_changes.changed_files, repository, base, scope.env)
    if len(paths) > MAX_FILES:
        advice = "Ignore what is generated, or choose a nearer base."
        raise AgentlsError("review.too-large", f"{len(paths):,} files differ; the limit is {MAX_FILES:,}. {advice}")
    changes = [(path, each) for path, each in sorted(paths.items()) if _may_show(scope, subject, path, each.old_path)]
    for start in range(0, len(changes), _FILES_AT_ONCE):
        some = changes[start : start + _FILES_AT_ONCE]
        old_paths = [change.old_path for _, change in some]
        earlier = await to_thread.run_sync(git_changes.contents, repository, base, old_paths)
        for path, change in some:
            try:
                await _compare(scope, subject, path, change, earlier)
            except AgentlsError as error:
                subject.skip(path, error.message)
    return subject


async def _compare(scope: Scope, subject: Subject, path: str, change: Change, earlier: dict[str, bytes | None]) -> None:
    old_path, (old_mode, mode) = change.old_path, change.modes
    if path.endswith("/"):
        return subject.skip(path, "it is a repository of its own", minor=True)
    if (data := earlier.get(old_path, b"")) is None:
        return subject.skip(path, "its earlier text is too large, or git lacks it")
    old, after = await sized(len(data), decode, data), _stand_in(path, change)
    file = None if after or os.path.isdir(path) else await scope.read(Path(path))
    if old.binary or (file and file.decoded.binary):
        return subject.skip(path, "it is binary", minor=True)
    if file and file.data is not None:
        after = with_lf(file.text)
    elif mode and not after:
        return subject.skip(path, "it is not checked out")
    before = with_lf(old.text) if old_path in earlier else None
    if S_ISLNK(old_mode):
        before = _LINK.format(before)
    elif old_mode == SUBMODULE:
        before = _SUBMODULE.format(change.ids[0])
    status = "added" if before is None else "deleted" if after is None else "modified"
    status = status if old_path == path else f"moved from {scope.relative(Path(old_path))}"
    if S_ISREG(old_mode) and S_ISREG(mode) and old_mode != mode:
        status += f", and {'now' if mode & 0o100 else 'no longer'} executable"
    diff = await sized(len(before or "") + len(after or ""), unified, before, after, path)
    if diff or (status != "modified" and (before, after) != (None, None)):
        await subject.add(path, diff, f"{scope.relative(Path(path))} ({status})")
    return None


def _stand_in(path: str, change: Change) -> str | None:
    """A line that stands for a link or a submodule."""
    if os.path.islink(path):
        return _LINK.format(decode(os.readlink(os.fsencode(path))).text)
    if change.modes[1] != SUBMODULE:
        return None
    own = Repository.around(path)
    return _SUBMODULE.format(own.head()[1] if own and own.top == path else change.ids[1])


def _may_show(scope: Scope, subject: Subject, path: str, *earlier: str) -> bool:
    if not (shown := all(map(scope.policy.shows, (path, *earlier)))):
        subject.skip(path, "it is private, or outside the workspace")
    return shown


def _numbered(diff: str, heading: str) -> tuple[str, bool]:
    """A model cannot count lines from a hunk's header, so each gets the number that it has in the file.

    Also says whether the diff is cut off.
    """
    rows = [f"=== {heading}"]
    hunks, stat = read_hunks(diff)
    for hunk in hunks:
        rows.append("...")
        for block in hunk.blocks:
            for number, line in enumerate(block.lines, block.new_start):
                rows.append(f"{'' if block.kind == 'removed' else number:>5} {_MARKS[block.kind]}{line}")
    rows += ["(The diff is cut off here. Read the file for the rest.)"] * bool(stat.truncated)
    return "\n".join(rows), bool(stat.truncated)

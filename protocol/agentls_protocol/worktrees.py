"""The work of a session in a worktree: reading it, and bringing it back."""

from typing import Literal

from pydantic import Field

from agentls_protocol.base import Model, Open, Opt, PatientParams, SessionParams
from agentls_protocol.changes import MAX_PATHS
from agentls_protocol.diffs import DiffHunk, DiffStat

MAX_COMMAND = 100_000
MAX_MESSAGE = 100_000


class WorktreeChange(Model):
    """A file whose work has not been applied."""

    path: str
    """The user's file."""
    worktree_path: str
    """The worktree's."""
    status: Open[Literal["added", "modified", "deleted"]]
    diff: str
    """From the file as the worktree got it, or as it was last applied."""
    diff_hunks: list[DiffHunk]
    stat: DiffStat
    binary: bool = False
    moved_from: Opt[str] = None
    detail: Opt[str] = None
    """What lines cannot show, such as `link to lib` or `mode 644 to 755`."""
    conflict: Opt[str] = None
    """Why `worktree.apply` would leave it."""
    by_hand: Opt[bool] = None
    """That is nothing that `worktree.resolve` can settle."""
    before: Opt[str] = None
    """With `texts`: the text that `diff` starts from."""


class WorktreeDiff(Model):
    items: list[WorktreeChange]
    notes: Opt[list[str]] = None
    """What the worktree holds besides, which no apply brings back."""


class WorktreeFilesParams(SessionParams):
    paths: Opt[list[str]] = Field(default=None, max_length=MAX_PATHS)
    """Only these files or folders, by their place in the user's folder or in the worktree."""


class WorktreeDiffParams(WorktreeFilesParams):
    brief: Opt[bool] = None
    """Leaves `diff` and `diffHunks` empty."""
    texts: Opt[bool] = None
    """Adds `before`."""


class NotApplied(Model):
    path: str
    reason: str
    by_hand: Opt[bool] = None
    """It is nothing that `worktree.resolve` can settle, such as a file that is read-only or too large."""


class WorktreeApplied(Model):
    paths: list[str]
    """The user's files that changed. They are under review."""
    conflicts: list[NotApplied] = []
    """The files that were left as they are, and why."""
    turn_id: Opt[str] = None
    """What review calls this apply, as in `changes.revert`. Left out if nothing changed."""
    notes: Opt[list[str]] = None


class ResolveParams(PatientParams, SessionParams):
    note: Opt[str] = Field(default=None, max_length=MAX_MESSAGE)
    """For the agent."""


class BranchParams(SessionParams):
    name: Opt[str] = Field(default=None, min_length=1, max_length=200)
    """By default the branch that this session made before, or else `agentls/` and its title."""
    message: Opt[str] = Field(default=None, min_length=1, max_length=MAX_MESSAGE)
    """For the commit of what the agent has not committed. By default the session's title."""
    uncommitted: Opt[bool] = None
    """Takes in the user's uncommitted work that the worktree started from, as a commit of its own."""


class Branch(Model):
    name: str
    commit: str
    notes: Opt[list[str]] = None


class DiscardParams(SessionParams):
    if_applied: Opt[bool] = None
    """Fail with `worktree.unapplied` rather than drop work, so that the user can be asked."""


class WorktreeRunParams(SessionParams):
    command: str = Field(min_length=1, max_length=MAX_COMMAND)
    """For bash."""
    seconds: Opt[float] = Field(default=None, gt=0, le=10**9)
    """Stops it after this long."""
    ignore_new: Opt[bool] = None
    """The worktree ignores the files that it creates, such as a test's reports, so that they are not applied."""


class CommandResult(Model):
    exit_code: int | None
    """Null if its time ran out."""
    output: str
    """The end of what it printed."""

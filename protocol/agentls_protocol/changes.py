"""Review: what a session changed in files, and keeping or reverting it."""

from typing import Literal

from agentls_protocol.base import Model, Open, Opt, SessionParams
from agentls_protocol.diffs import DiffHunk, DiffStat


class Hunk(Model):
    id: str
    turn_id: str
    start_line: int
    """Where `added` starts in the file as it is now. With nothing added, the line after the removal."""
    removed: list[str]
    """Lines, without their endings."""
    added: list[str]
    conflict: bool = False
    """Someone has since changed these lines, so it cannot be reverted."""


class FileChange(Model):
    path: str
    status: Open[Literal["added", "modified", "deleted"]]
    hunks: list[Hunk]
    diff: str
    """The hunks as a unified diff."""
    diff_hunks: Opt[list[DiffHunk]] = None
    """`diff` as data, with lines of context. Always sent."""
    stat: Opt[DiffStat] = None
    """Of `diffHunks`. Always sent."""
    binary: bool = False
    during_command: bool = False
    """It changed while a command ran, which an outside program could have done: show it before reverting."""


class Skipped(Model):
    path: str
    reason: str


class ChangeList(Model):
    items: list[FileChange]
    turns: list[str]
    """The turns with changes still under review, oldest first."""
    skipped: list[Skipped] = []


class ChangesParams(SessionParams):
    """With nothing to narrow them, all of the session's changes."""

    turn_id: Opt[str] = None
    path: Opt[str] = None
    hunk_id: Opt[str] = None


class Reverted(Model):
    paths: list[str]
    conflicts: list[Skipped] = []
    """What was left as it is, and why."""

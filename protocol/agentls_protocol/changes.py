"""Review: what a session changed in files, and keeping or reverting it."""

from typing import Literal

from pydantic import Field

from agentls_protocol.base import Model, Open, Opt, SessionParams
from agentls_protocol.diffs import DiffHunk, DiffStat

MAX_PATHS = 10_000

Take = Literal["edits", "commands", "all"]
"""How far a revert goes: the file tools' edits; what commands changed too; or even what is `uncertain`."""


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
    committed: Opt[bool] = None
    """It is in git's HEAD."""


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
    uncertain: Opt[str] = None
    """Why a revert leaves it unless the user says so: it may be someone else's work, or an only copy."""
    committed: Opt[bool] = None
    """All of its hunks are in git's HEAD."""
    conflict: Opt[bool] = None
    """Some hunk is a conflict."""
    hunk_count: Opt[int] = None
    """Always sent."""
    moved_from: Opt[str] = None
    """A command moved it here. Reverting it brings that file back too."""
    detail: Opt[str] = None
    """What lines cannot show, such as `link to lib` or `mode 644 to 755`."""


class Skipped(Model):
    path: str
    reason: str
    uncertain: Opt[bool] = None
    """In `conflicts`: it was left only because `take` did not go far enough."""
    minor: Opt[bool] = None
    """In `skipped`: it is only new, or generated, so nothing was lost."""


class ChangeList(Model):
    items: list[FileChange]
    turns: list[str]
    """The turns with changes still under review, oldest first."""
    skipped: list[Skipped] = []
    notes: Opt[list[str]] = None
    """What git did in those turns, which no revert takes back."""
    last_turn: Opt[str] = None
    """With `last`: the turn that was meant, if there is one."""


class ChangesParams(SessionParams):
    """With nothing to narrow them, all of the session's changes."""

    turn_id: Opt[str] = None
    path: Opt[str] = None
    hunk_id: Opt[str] = None
    paths: Opt[list[str]] = Field(default=None, max_length=MAX_PATHS)
    """Only these files."""
    committed: Opt[bool] = None
    """False leaves out the hunks that are in git's HEAD."""
    last: Opt[bool] = None
    """Only the latest turn that changed something, tracked or not. What a revert has already left does not count."""


class ListChangesParams(ChangesParams):
    brief: Opt[bool] = None
    """Leaves `hunks`, `diff` and `diffHunks` empty."""
    from_turn: Opt[str] = None
    """A user message: only what a rewind to it would take back, kept or not."""
    take: Opt[Take] = None
    """With `last`: that of the revert that is to follow."""
    to_revert: Opt[bool] = None
    """Only what a revert with these params would take back. One of all changes may spare a worktree."""
    own_text: Opt[bool] = None
    """Places the hunks in the text that this client has, even where another editor's unsaved text counts."""


class KeepParams(ChangesParams):
    undo_id: Opt[str] = Field(default=None, min_length=1, max_length=200)
    """Choose one to name this keep, or revert, when you undo it."""


class RevertParams(KeepParams):
    take: Opt[Take] = None
    """By default `commands`; or `all` if the request names the hunk or the very file."""


class UndoParams(SessionParams):
    undo_id: Opt[str] = None
    """Which one. By default the last."""


class ChangesStale(Model):
    session_id: str
    """As it was given to `changes.watch`."""
    paths: Opt[list[str]] = None
    """Without it, list everything again."""


class Reverted(Model):
    paths: list[str]
    conflicts: list[Skipped] = []
    """What was left as it is, and why."""
    skipped: Opt[list[Skipped]] = None
    """What those turns changed without its being tracked. It stays too."""
    notes: Opt[list[str]] = None
    """For the user: that committed work was reverted, how git's HEAD moved, which turns were passed over."""

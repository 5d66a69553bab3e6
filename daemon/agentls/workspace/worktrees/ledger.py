"""What has left a worktree: the versions of each file that were applied, and the branch that was made."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from agentls.platform.filesystem import sync_data, sync_folder
from agentls.workspace.worktrees.versions import Entry
from agentls_protocol.errors import AgentlsError


class Step(NamedTuple):
    """One apply of one file."""

    turn_id: str
    before: Entry | None
    after: Entry | None


class Branched(NamedTuple):
    name: str
    commit: str
    tree: str
    """The worktree's files at the time."""


class Ledger:
    """A file of JSON lines that only grows, so a crash costs at most the line that was being written. It blocks.

    Steps count only for the base on which they were recorded, so a new base ends them all at once.
    """

    def __init__(self, file: Path, base: str, head: str | None) -> None:
        self._file, self.base = file, base
        self.steps: dict[str, list[Step]] = {}
        self.head = head
        """The user's commit that `base` builds on."""
        self.branched: Branched | None = None
        for line in file.read_bytes().splitlines() if file.exists() else ():
            with suppress(ValueError):
                self._take(json.loads(line))

    def set_steps(self, name: str, steps: list[Step]) -> None:
        self._add(base=self.base, name=name, steps=steps)

    def set_head(self, base: str, head: str | None) -> None:
        """For a base that is about to be set."""
        self._add(base=base, head=head)

    def set_branched(self, branched: Branched) -> None:
        self._add(branched=branched)

    def flush(self) -> None:
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            sync_data(file.fileno())
            sync_folder(self._file.parent)

    def _take(self, row: dict[str, Any]) -> None:
        if "branched" in row:
            self.branched = Branched(*row["branched"])
        elif row["base"] == self.base and "head" in row:
            self.head, self.steps = row["head"], {}
        elif row["base"] == self.base:
            steps = [Step(id, *(each and Entry(*each) for each in entries)) for id, *entries in row["steps"]]
            self.steps[row["name"]] = steps

    def _add(self, **row: Any) -> None:
        try:
            with self._file.open("a") as file:
                file.write(f"\n{json.dumps(row)}")
        except OSError as error:
            raise AgentlsError("worktree.failed", f"Cannot write {self._file}: {error.strerror}.") from None
        self._take(row)

"""A folder in which sessions work, with all that the daemon holds for it."""

import math
import os
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from anyio import to_thread
from anyio.abc import TaskGroup

from agentls.config.loader import Config
from agentls.config.rules import rebase
from agentls.config.settings import Settings
from agentls.errors import logging_failure
from agentls.process import relocation
from agentls.process.processes import Processes
from agentls.process.relocation import real_path
from agentls.process.sandbox import Sandbox, sandbox_for
from agentls.providers.catalogue import key_variables
from agentls.store.store import Store
from agentls.text.encoding import printable
from agentls.text.paths import MAX_PATH, TOO_LONG
from agentls.workspace.files.files import Files
from agentls.workspace.files.stand_ins import StandIns
from agentls.workspace.resources import Resources
from agentls.workspace.review.tracker import Changes
from agentls_protocol._locations import Locations
from agentls_protocol.asks import RuleScope
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Session

if TYPE_CHECKING:
    from agentls.workspace.worktrees.worktree import Worktree

IDLE_SECONDS = 900
"""How long a workspace with sessions is kept while no editor has it and nothing runs in it."""
UNUSED_SECONDS = 10
"""The same for one without sessions, which a client may be about to create."""


@dataclass(eq=False)
class Workspace:
    """Files and commands are its `folder`'s. Settings, trust and saved rules are its `project`'s."""

    folder: Path
    files: Files
    changes: Changes
    processes: Processes
    stand_ins: StandIns
    locations: Locations
    _config: Config
    _store: Store
    resources: Resources
    """Its servers."""
    worktree: "Worktree | None" = None
    mirrored: set[Path] = field(default_factory=set)
    """Its sessions' additional folders, whose private copies go when it does."""
    last_used: float = field(default_factory=time.monotonic)

    @cached_property
    def origin(self) -> Path:
        """The user's folder, of which `folder` may be a copy."""
        return Path(self.worktree.original(str(self.folder))) if self.worktree else self.folder

    @property
    def project(self) -> Path:
        return self.folders[0]

    @property
    def folders(self) -> tuple[Path, ...]:
        """From the project's root down to the folder."""
        if self.worktree:
            depth = len(self.folder.parts) - len(self.worktree.path.parts)
            return (self.folder, *self.folder.parents)[depth::-1]
        return self._config.folders(self.folder)

    def shown_in(self, text: str) -> str:
        """Prose or JSON of ours, with its paths as programs name them."""
        return self.worktree.relocation.shown_in(text) if self.worktree else text

    @property
    def users_project(self) -> Path:
        """The root of the user's project, of which `project` may be a copy."""
        return self._config.folders(self.origin)[0]

    def settings(self, *, just_read: bool = False) -> Settings:
        return self._config.load(self.origin, just_read=just_read)

    def last_settings(self) -> Settings:
        """The settings, or the last good ones while a file is broken."""
        return self._config.last_good(self.origin)

    def notices(self) -> Collection[str]:
        """What was left out of the settings when they were last loaded."""
        return self._config.notices(self.origin)

    def saved_rules(self, session_id: str | None = None, scope: RuleScope | None = None) -> dict[str, tuple[str, str]]:
        """Each rule as it reads in this folder, with the owner and the form in which it is stored."""
        found = {}
        for each, owner in self._owners(session_id):
            moved = each == "project" and owner != str(self.origin)
            for rule in self._store.saved_rules(owner) if scope in (None, each) else ():
                found[rebase(rule, Path(owner), self.origin) if moved else rule] = owner, rule
        return found

    def save_rule(self, rule: str, scope: RuleScope, session_id: str) -> None:
        if rule not in self.saved_rules(session_id, scope):
            owner = next(owner for each, owner in self._owners(session_id) if each == scope)
            self._store.save_rule(owner, rebase(rule, self.origin, Path(owner)) if scope == "project" else rule)

    def remove_rule(self, rule: str, session_id: str | None = None, scope: RuleScope | None = None) -> None:
        if rule not in self.saved_rules(session_id, scope):
            raise AgentlsError("rule.not-found", f"No rule {rule!r} is saved for {self.origin}. `rule.list` has them.")
        while stored := self.saved_rules(session_id, scope).get(rule):
            self._store.remove_rule(*stored)

    def _owners(self, session_id: str | None) -> list[tuple[RuleScope, str]]:
        """A rule is stored under a folder, a session's id, or the word `user`."""
        owners: list[tuple[RuleScope, str]] = [("project", str(folder)) for folder in self._config.folders(self.origin)]
        owners.append(("user", "user"))
        return [*owners, ("session", session_id)] if session_id else owners

    async def sandbox(self, additional_folders: tuple[str, ...] = ()) -> Sandbox | str:
        """The sandbox, or why there is none."""
        return await sandbox_for(self.folder, self.locations, additional_folders)

    def prepare_copy(self) -> None:
        """Starts on the private copy, which the first command would otherwise wait for."""
        self.resources.spawn(self.changes.commands.prepare, self.folder)

    def is_in_an_editor(self) -> bool:
        return any(
            folder in self.folders or folder.is_relative_to(self.folder)
            for editor in self.files.editors.values()
            for folder in editor.folders
        )

    async def release(self) -> None:
        for folder in (self.folder, *self.mirrored):
            self.changes.release(folder)
        await self.resources.close()


class Workspaces:
    """Opens each workspace on first use, and releases it once it is unused. Holds what they all share."""

    def __init__(self, locations: Locations, config: Config, store: Store, tasks: TaskGroup) -> None:
        self._locations, self._config, self._store, self._tasks = locations, config, store, tasks
        self.files, self._processes = Files(), Processes()
        self.changes = Changes(store, self.files, locations)
        self.stand_ins = StandIns(self.files, locations.data_dir)
        self._open: dict[str, Workspace] = {}
        self.worktrees: dict[str, Worktree] = {}
        """Those that have been used, by id. Each stays until it is discarded."""

    def __iter__(self) -> Iterator[Workspace]:
        return iter(list(self._open.values()))

    def of(self, session: Session) -> Workspace:
        """Where a session works. Raises if that is a worktree, and it has been deleted."""
        return self.get(folder_of(session), self.worktree(session.worktree.id) if session.worktree else None)

    def worktree(self, worktree_id: str) -> "Worktree":
        if worktree_id not in self.worktrees:
            from agentls.workspace.worktrees.worktree import Worktree

            self.worktrees[worktree_id] = Worktree(self._locations, worktree_id)
        return self.worktrees[worktree_id]

    async def drop(self, worktree: "Worktree") -> None:
        """Ends the servers that run in it."""
        self.worktrees.pop(worktree.id, None)
        for name in [name for name, each in self._open.items() if each.worktree is worktree]:
            await self._open.pop(name).release()

    def get(self, folder: str | Path, worktree: "Worktree | None" = None) -> Workspace:
        """`folder` is a name from `workspace_path`."""
        if not (found := self._open.get(name := str(folder))):
            if not worktree and (copy := relocation.around(name)):  # an editor has opened one
                worktree = self.worktree(Path(copy.copy).parents[1].name)
            shared = (
                self.files,
                self.changes,
                self._processes.inside(worktree.relocation) if worktree else self._processes,
                self.stand_ins,
                self._locations,
                self._config,
                self._store,
            )
            found = self._open[name] = Workspace(Path(name), *shared, Resources(self._tasks), worktree)
        found.last_used = time.monotonic()
        return found

    async def left(self, folder: str) -> None:
        """A session was deleted or moved away. If it was the last, the workspace is not kept for another."""
        if (workspace := self._open.get(folder)) and not self._store.has_sessions(folder):
            workspace.last_used = -math.inf
            if not workspace.is_in_an_editor():
                await workspace.release()  # `tidy` does so again, for what a request that is under way starts in it

    def tidy(self, at_work: Collection[str]) -> None:
        self.stand_ins.tidy()
        now = time.monotonic()
        for name, workspace in list(self._open.items()):
            idle = now - workspace.last_used
            if name in at_work or any(resource.busy for resource in workspace.resources):
                workspace.last_used = now
            elif (
                idle > UNUSED_SECONDS
                and not workspace.is_in_an_editor()
                and (idle > IDLE_SECONDS or not self._store.has_sessions(str(workspace.origin)))
            ):
                self._tasks.start_soon(logging_failure, self._open.pop(name).release)
        self._config.keep_only({workspace.origin for workspace in self._open.values()})

    async def close(self) -> None:
        while self._open:
            await self._open.popitem()[1].release()
        await self._processes.close()
        for worktree in self.worktrees.values():
            await to_thread.run_sync(worktree.close)


def folder_of(session: Session) -> str:
    """Where its files are."""
    return session.worktree.folder if session.worktree else session.workspace


def workspace_path(given: str, *, must_exist: bool = True) -> str:
    """One name for each folder, however a client spells it."""
    if not os.path.isabs(given) or "\0" in given:
        raise AgentlsError("workspace.invalid", f"The workspace must be an absolute path, not {given[:200]!r}.")
    if must_exist and not os.path.isdir(given):
        raise AgentlsError("workspace.missing", f"The workspace {given[:200]} is not a folder.")
    if len(given) > MAX_PATH:
        raise AgentlsError("workspace.invalid", TOO_LONG)
    if printable(path := real_path(given)) != path:
        raise AgentlsError("workspace.invalid", f"The workspace {given[:200]} leads to a path that is not UTF-8.")
    return path


def optional_workspace(given: str | None) -> Path | None:
    return None if given is None else Path(workspace_path(given))


def command_env(settings: Settings, env: Mapping[str, str]) -> dict[str, str]:
    """A client's environment as programs get it: without the providers' keys."""
    keys = key_variables(settings).difference(settings.pass_env)
    return {name: value for name, value in env.items() if name not in keys}

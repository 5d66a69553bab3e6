"""The folders that a session has besides its workspace, as a multi-root editor has. They are its root session's."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentls.config.loader import Config
from agentls.config.rules import rebase
from agentls.config.settings import Rules
from agentls.text.paths import is_inside
from agentls.workspace.workspace import Workspace, workspace_path
from agentls_protocol.sessions import Session


def checked(given: list[str] | None) -> list[str] | None:
    return given and list(dict.fromkeys(map(workspace_path, given)))


def in_use(root: Session, workspace: Workspace) -> tuple[str, ...]:
    """Those that add something: none lies in the workspace, or in another of them."""
    if not root.additional_folders or workspace.worktree:
        return ()
    there = list(filter(_is_there, root.additional_folders))
    return tuple(
        folder
        for folder in there
        if not is_inside(folder, root.workspace)
        and not any(is_inside(folder, each) for each in there if each != folder)
    )


def restrictions(config: Config, folder: str, workspace: Workspace, known: Rules) -> Rules:
    """A folder's own `deny` and `ask` rules, as they read from the workspace. The `known` ones hold there already."""
    own = config.load(Path(folder)).permissions

    def rebased(rules: list[str], but: list[str]) -> list[str]:
        return [rebase(rule, Path(folder), workspace.folder, restricts=True) for rule in rules if rule not in but]

    return Rules.model_construct(deny=rebased(own.deny, known.deny), ask=rebased(own.ask, known.ask))


def notices(root: Session, workspace: Workspace) -> Iterator[str]:
    for folder in root.additional_folders or ():
        if workspace.worktree:
            yield f"A worktree has no copy of the additional folder {folder}, so that counts as outside the workspace."
        elif not _is_there(folder):
            yield f"The additional folder {folder} is gone, or has become a link, and is left out."
    for folder in in_use(root, workspace):
        if os.path.exists(settings := f"{folder}/.agentls/config.toml"):
            yield f"Of {settings}, only the `deny` and `ask` rules hold here, since its folder is an additional one."


def _is_there(folder: str) -> bool:
    return os.path.isdir(folder) and os.path.realpath(folder) == folder

"""Finds the programs that the daemon runs of its own accord, with no ask and outside the sandbox."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentls.process.relocation import own_path

if TYPE_CHECKING:
    from agentls.providers.catalogue import Provider

_SYSTEM = ("/bin/", "/usr/bin/", "/usr/local/bin/", "/opt/homebrew/bin/", "/run/current-system/", "/nix/store/")


def find_program(name: str, env: Mapping[str, str], *workspace: str | Path) -> str | None:
    """The system's copy on the PATH, else another one that is in none of the workspace's folders.

    A PATH often starts with a project's `.venv/bin`, where an agent could leave a program of this name.
    """
    folders = sorted(env.get("PATH", "").split(":"), key=lambda folder: not f"{folder}/".startswith(_SYSTEM))
    for folder in filter(os.path.isabs, folders):
        program = os.path.join(folder, name)
        if os.path.isfile(program) and os.access(program, os.X_OK):
            places = (folder, os.path.realpath(folder), os.path.realpath(program))
            if not _inside(places, workspace):
                return program
    return None


def find_bash(env: Mapping[str, str], *workspace: str | Path) -> str | None:
    """Also where the client's PATH lacks it."""
    return find_program("bash", {"PATH": f"{env.get('PATH', '')}:/usr/bin:/bin"}, *workspace)


def provider_env(provider: "Provider", env: Mapping[str, str], *workspace: str | Path) -> Mapping[str, str]:
    """A cloud's command is such a program, and it looks for its own Python on the PATH too."""
    return {**env, "PATH": _outside(env.get("PATH", ""), workspace)} if provider.preset.cloud else env


@lru_cache(maxsize=16)
def _outside(path: str, workspace: Sequence[str | Path]) -> str:
    folders = filter(os.path.isabs, path.split(":"))
    return ":".join(each for each in folders if not _inside((each, os.path.realpath(each)), workspace)) or os.defpath


def _inside(places: Sequence[str], workspace: Sequence[str | Path]) -> bool:
    ours = [each for each in workspace if not Path("/bin").is_relative_to(each)]  # in `/`, nothing else is left
    return any(Path(own_path(place, str(each))).is_relative_to(each) for place in places for each in ours)

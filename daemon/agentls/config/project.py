"""The project that a folder belongs to."""

import os
from functools import lru_cache
from pathlib import Path

from agentls.config.markdown import visible_entries


def project_folders(folder: Path) -> tuple[Path, ...]:
    """From the project's root down to the folder.

    The root is that of the folder's git repository. Outside one, it is the highest folder with agentls settings.
    """
    candidates = _candidates(folder)
    for index, name in enumerate(candidates):
        if os.access(f"{name}/.git", os.F_OK):
            return candidates[index::-1]
    return candidates[max((n for n, name in enumerate(candidates) if n and _has_settings(name)), default=0) :: -1]


@lru_cache(maxsize=256)
def _candidates(folder: Path) -> tuple[Path, ...]:
    """The folder and those above it. The home folder is no project, nor is one that holds it, such as `/`."""
    home = Path(os.path.realpath(os.path.expanduser("~")))
    return (folder, *(parent for parent in folder.parents if not home.is_relative_to(parent)))


def _has_settings(folder: Path) -> bool:
    if not (os.access(f"{folder}/.mcp.json", os.F_OK) or visible_entries(f"{folder}/.agentls")):
        return False
    return not os.stat(folder).st_mode & 0o002  # anyone can put settings in a folder such as /tmp

"""Finds skills: folders with a `SKILL.md`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from anyio import to_thread

from agentls.config.markdown import library_folders, read_document, visible_entries

_MAX_DESCRIPTION = 1024
_FILES_LISTED = 50
_LIBRARIES_KEPT = 32

_Stamps = tuple[tuple[str, int, int], ...]
"""Each `SKILL.md` with its time of change and its size."""


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    body: str
    folder: Path
    for_model: bool
    """False if only the user may call it up, as a slash command."""

    def instructions(self) -> str:
        """Its text, and the names of the files that came with it."""
        files = "\n".join(islice(self._bundled(), _FILES_LISTED))
        listing = f"\n\nIts other files, to read with the skill tool's `file`:\n{files}" if files else ""
        return f"The skill {self.name}, from {self.folder}:\n\n{self.body}{listing}"

    def _bundled(self) -> Iterator[str]:
        for parent, folders, files in os.walk(self.folder):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__", "node_modules")))
            for name in sorted(files):
                if name[0] != "." and name != "SKILL.md":
                    yield os.path.relpath(f"{parent}/{name}", self.folder)


@dataclass(frozen=True, slots=True)
class Library:
    skills: dict[str, Skill] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


_parsed: dict[_Stamps, Library] = {(): Library()}


async def find_skills(project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> Library:
    """Runs before every step: files are read again only when one has changed."""
    stamps = tuple(_stamps(library_folders("skills", project, config_dir, env)))
    if (library := _parsed.get(stamps)) is None:
        library = _parsed[stamps] = await to_thread.run_sync(_parse, stamps)
        if len(_parsed) > _LIBRARIES_KEPT:
            del _parsed[next(iter(_parsed))]
    return library


def _stamps(folders: list[str]) -> Iterator[tuple[str, int, int]]:
    for folder in folders:
        for entry in visible_entries(folder):
            path = f"{entry.path}/SKILL.md"
            with suppress(OSError):
                status = os.stat(path)
                yield path, status.st_ctime_ns, status.st_size


def _parse(stamps: _Stamps) -> Library:
    library = Library()
    for path, _, _ in stamps:
        try:
            skill = _skill(Path(path))
            library.skills.setdefault(skill.name, skill)
        except ValueError as error:
            library.notices.append(f"The skill in {path} is left out: {error}.")
    return library


def _skill(path: Path) -> Skill:
    document = read_document(path)
    if not document.description:
        raise ValueError("it needs front matter with a `description` that says when to use it")
    return Skill(
        name="-".join((document.line("name") or path.parent.name).split()),
        description=document.description[:_MAX_DESCRIPTION],
        body=document.body,
        folder=path.parent,
        for_model=document.line("disable-model-invocation").lower() not in ("true", "yes"),
    )

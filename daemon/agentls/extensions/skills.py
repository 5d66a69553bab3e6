"""Skills are folders with a `SKILL.md`. The model is shown which there are, and loads one when it needs it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

from anyio import to_thread
from pydantic import Field

from agentls.config.markdown import library_folders, read_document, visible_entries
from agentls.permissions.needs import Need
from agentls.process.output import MAX_OUTPUT
from agentls.text.encoding import decode
from agentls.tools.base import Arguments, Display, Offer, Scope, ToolContext, ToolError, ToolResult, tool
from agentls_protocol.messages import CallFacts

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


Library = tuple[dict[str, Skill], list[str]]
"""The skills, and a notice for each file that is not one."""
_parsed: dict[_Stamps, Library] = {(): ({}, [])}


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
    skills, notices = dict[str, Skill](), []
    for path, _, _ in stamps:
        try:
            found = _read_skill(Path(path))
            skills.setdefault(found.name, found)
        except ValueError as error:
            notices.append(f"The skill in {path} is left out: {error}.")
    return skills, notices


def _read_skill(path: Path) -> Skill:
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


async def offer_skills(scope: Scope) -> Offer:
    skills, notices = await _for_agent(scope)
    if not skills:
        return Offer(notices=notices)
    listing = "\n".join(f"- {name}: {found.description}" for name, found in skills.items())
    heading = "When a task fits one of these skills, load it with the skill tool before you start:"
    return Offer([skill], {"skills": f"{heading}\n{listing}"}, notices)


async def _for_agent(scope: Scope) -> Library:
    skills, notices = await find_skills(scope.workspace.folders, scope.workspace.locations.config_dir, scope.env)
    agent = scope.settings.agents.get(scope.agent)
    patterns = ["*"] if agent is None or agent.skills is None else agent.skills
    usable = [name for name in skills if skills[name].for_model and any(fnmatchcase(name, each) for each in patterns)]
    return {name: skills[name] for name in usable}, notices


class SkillArguments(Arguments):
    name: str
    file: str | None = Field(default=None, description="One of the skill's other files")


def _facts(given: dict[str, Any]) -> CallFacts:
    return CallFacts(summary=f"{given['name']} {given.get('file') or ''}")


@tool(Display("read", "Use skill", _facts, markdown=True), effects=False)
async def skill(context: ToolContext, arguments: SkillArguments) -> ToolResult:
    """Load a skill's instructions."""
    skills, _ = await _for_agent(context.scope)
    if (found := skills.get(arguments.name)) is None:
        raise ToolError(f"There is no skill {arguments.name!r}. There are: {', '.join(skills) or 'none'}.")
    if not arguments.file:
        await context.permit()
        return ToolResult(await to_thread.run_sync(found.instructions))
    folder = found.folder.resolve()
    path = (folder / arguments.file.replace("\0", "")).resolve()
    if not path.is_relative_to(folder) or not path.is_file():
        raise ToolError(f"The skill {found.name} has no file {arguments.file!r}. Load it without `file` to list them.")
    await context.permit(*_needs(context.scope, found, path), title=f"Read {path}")
    return ToolResult(await to_thread.run_sync(_read_text, path))


def _needs(scope: Scope, found: Skill, path: Path) -> list[Need]:
    """What the user installed for the model to read needs no ask, though it lies outside the workspace."""
    need = Need("read", str(path))
    installed = not found.folder.is_relative_to(scope.workspace.project)
    hidden = any(part[0] == "." for part in path.relative_to(found.folder.resolve()).parts)
    only_outside = all(cause.kind == "outside" for cause in scope.policy.judge(need).causes)
    return [] if installed and not hidden and only_outside else [need]


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_OUTPUT)
    except OSError as error:
        raise ToolError(f"Cannot read {path}: {error.strerror}.") from None
    if (decoded := decode(data)).binary:
        raise ToolError(f"{path} is not text. Use it by its path.")
    return decoded.text

"""Skills are folders with a `SKILL.md`. The model is shown which there are, and loads one when it needs it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from anyio import to_thread
from pydantic import Field

from agentls.config.found import Found, notices_of, unused_keys
from agentls.config.markdown import Document, library_folders, read_document
from agentls.config.others.servers import folder_variables
from agentls.config.watched import Finder, Watched
from agentls.extensions.templates import has_commands
from agentls.permissions.needs import Need
from agentls.process.output import MAX_OUTPUT
from agentls.text.encoding import decode
from agentls.text.listing import listing
from agentls.tools.base import Arguments, Display, Offer, Scope, ToolContext, ToolError, ToolResult, noted, tool
from agentls.workspace.files.paths import absolute
from agentls.workspace.workspace import Workspace
from agentls_protocol.messages import CallFacts

_MAX_DESCRIPTION = 1536
_MAX_LISTED = 50
_NOT_FOLLOWED = ("model", "effort", "context", "agent", "mode", "hooks", "shell", "tools", "disallowed-tools", "paths")
"""The keys of a skill or a command that mean something to another agent."""
_GUARDS = {"hooks", "disallowed-tools"}


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    document: Document
    folder: Path

    @property
    def for_model(self) -> bool:
        """False if only the user may call it up, as a slash command."""
        return not self.document.flag("disable-model-invocation")

    @property
    def in_menu(self) -> bool:
        return self.document.flag("user-invocable", default=True)

    def instructions(self) -> str:
        """Its text, and the names of the files that came with it."""
        names = list(islice(self._bundled(), _MAX_LISTED + 1))
        files = "\n".join(names[:_MAX_LISTED]) + "\n(There are more in its folder.)" * (len(names) > _MAX_LISTED)
        others = f"\n\nIts other files, to read with the skill tool's `file`:\n{files}" if files else ""
        return f"The skill {self.name}, from {self.folder}:\n\n{self.document.body}{others}"

    def _bundled(self) -> Iterator[str]:
        for parent, folders, files in os.walk(self.folder):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__", "node_modules")))
            for name in sorted(files):
                if name[0] != "." and name != "SKILL.md":
                    yield os.path.relpath(f"{parent}/{name}", self.folder)


@dataclass(eq=False)
class Library:
    skills: dict[str, Skill] = field(default_factory=dict)
    found: list[Found] = field(default_factory=list)


def not_followed(document: Document) -> list[str]:
    lost = unused_keys(key for key in _NOT_FOLLOWED if document.fields.get(key, "inherit") not in ("inherit", "agent"))
    return lost + ["`allowed-tools` allows nothing: your usual rules apply"] * ("allowed-tools" in document.fields)


def variables(workspace: Workspace, session_id: str, folder: Path) -> dict[str, str]:
    """Those of a skill or a command in that folder."""
    own = {"CLAUDE_SKILL_DIR": str(folder), "CLAUDE_SESSION_ID": session_id}
    return folder_variables(workspace.project) | own


async def find_skills(project: Sequence[Path], config_dir: str, env: Mapping[str, str]) -> Library:
    """Runs before every step: files are read again only when one has changed."""
    watched = _library(library_folders("skills", project, config_dir, env))
    return watched.current() or await to_thread.run_sync(watched.get)


@lru_cache(maxsize=32)
def _library(roots: tuple[str, ...]) -> Watched[Library]:
    def make(finder: Finder) -> Library:
        library, seen = Library(), set[tuple[str, str]]()
        for root in roots:
            # One at the top keeps its name against one in a group.
            for path in sorted(finder.files(root, library.found, leaf="SKILL.md"), key=lambda path: path.count("/")):
                if (real := (os.path.realpath(path), Path(path).parent.name)) not in seen:  # one may link to another
                    seen.add(real)
                    library.found.append(_add(library.skills, Path(path)))
        return library

    return Watched(make)


def _add(skills: dict[str, Skill], path: Path) -> Found:
    item = Found("skill", str(path))
    try:
        document = read_document(path)
    except ValueError as error:
        return item._replace(left_out=str(error))
    description = f"{document.description} {document.line('when_to_use')}".strip()
    if not description:
        return item._replace(left_out="it needs front matter with a `description` that says when to use it")
    name = "-".join((document.line("name") or path.parent.name).split())
    if name in skills:
        return item._replace(left_out=f"one in {skills[name].folder.parent} has the same name", minor=True)
    skills[name] = Skill(name, description[:_MAX_DESCRIPTION], document, path.parent)
    cut = [f"its description is cut to {_MAX_DESCRIPTION:,} characters"] * (len(description) > _MAX_DESCRIPTION)
    return item._replace(lost=not_followed(document) + cut, minor=_GUARDS.isdisjoint(document.fields))


async def offer_skills(scope: Scope) -> Offer:
    return _offer(*await _for_agent(scope))


@lru_cache(maxsize=32)
def _offer(library: Library, patterns: tuple[str, ...]) -> Offer:
    notices = notices_of(each for each in library.found if not each.minor)
    if not (skills := _usable(library, patterns)):
        return Offer(notices=notices)
    heading = "When a task fits one of these skills, load it with the skill tool before you start:"
    listed = listing({name: found.description for name, found in skills.items()})
    return Offer([skill], {"skills": f"{heading}\n{listed}"}, notices)


async def _for_agent(scope: Scope) -> tuple[Library, tuple[str, ...]]:
    library = await find_skills(scope.workspace.folders, scope.workspace.locations.config_dir, scope.env)
    agent = scope.settings.agents.get(scope.agent)
    return library, ("*",) if agent is None or agent.skills is None else tuple(agent.skills)


def _usable(library: Library, patterns: tuple[str, ...]) -> dict[str, Skill]:
    skills = library.skills.items()
    return {name: one for name, one in skills if one.for_model and any(fnmatchcase(name, each) for each in patterns)}


class SkillArguments(Arguments):
    name: str
    file: str | None = Field(default=None, description="One of the skill's other files")


def _facts(given: dict[str, Any]) -> CallFacts:
    return CallFacts(summary=f"{given['name']} {given.get('file') or ''}")


@tool(Display("read", "Use skill", _facts, markdown=True), effects=False)
async def skill(context: ToolContext, arguments: SkillArguments) -> ToolResult:
    """Load a skill's instructions."""
    scope, skills = context.scope, _usable(*await _for_agent(context.scope))
    if (found := skills.get(arguments.name)) is None:
        raise ToolError(f"There is no skill {arguments.name!r}. There are: {', '.join(skills) or 'none'}.")
    if not arguments.file:
        await context.permit()
        if lost := not_followed(found.document):
            context.consent.notice(Found("skill", str(found.folder / "SKILL.md"), lost=lost).message)
        text = await to_thread.run_sync(found.instructions)
        for name, value in variables(scope.workspace, scope.session_id, found.folder).items():
            text = text.replace(f"${{{name}}}", value)
        inline = "Its !`commands` have not been run. Run those whose output you need."
        return noted(text, inline) if has_commands(found.document.body) else ToolResult(text)
    folder = found.folder.resolve()
    path = Path(os.path.realpath(absolute(arguments.file, folder)))
    if not path.is_relative_to(folder) or not os.path.isfile(path):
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
            data, rest = file.read(MAX_OUTPUT), file.read(1)
    except OSError as error:
        raise ToolError(f"Cannot read {path}: {error.strerror}.") from None
    if (decoded := decode(data)).binary:
        raise ToolError(f"{path} is not text. Use it by its path.")
    return decoded.text + f"\n[Cut off here, after {MAX_OUTPUT:,} bytes. Its path is {path}]" * bool(rest)

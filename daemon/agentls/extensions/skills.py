"""Shows the model what skills there are, and loads one when it asks."""

from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from anyio import to_thread
from pydantic import Field

from agentls.extensions.skill_library import Skill, find_skills
from agentls.permissions.needs import Need
from agentls.process.output import MAX_OUTPUT
from agentls.text.encoding import decode
from agentls.tools.base import (
    Arguments,
    Offer,
    Scope,
    Tool,
    ToolContext,
    ToolError,
    ToolResult,
    tool,
)
from agentls.tools.display import Display
from agentls_protocol.messages import CallFacts

DISPLAY = Display(
    "read", "Use skill", lambda given: CallFacts(summary=f"{given['name']} {given.get('file') or ''}"), markdown=True
)


class Skills:
    @cached_property
    def _tool(self) -> Tool:
        return tool(SkillArguments, effects=False, subject="name", display=DISPLAY)(skill)

    async def offer(self, scope: Scope) -> Offer:
        skills, notices = await _for_agent(scope)
        if not skills:
            return Offer(notices=notices)
        listing = "\n".join(f"- {name}: {found.description}" for name, found in skills.items())
        heading = "When a task fits one of these skills, load it with the skill tool before you start:"
        return Offer([self._tool], {"skills": f"{heading}\n{listing}"}, notices)


async def _for_agent(scope: Scope) -> tuple[dict[str, Skill], list[str]]:
    library = await find_skills(scope.workspace.folders, scope.workspace.locations.config_dir, scope.env)
    agent = scope.settings.agents.get(scope.agent)
    patterns = ["*"] if agent is None or agent.skills is None else agent.skills
    usable = {
        name: found
        for name, found in library.skills.items()
        if found.for_model and any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    return usable, library.notices


class SkillArguments(Arguments):
    name: str
    file: str | None = Field(default=None, description="One of the skill's other files")


async def skill(ctx: ToolContext, args: SkillArguments) -> ToolResult:
    """Load a skill's instructions."""
    skills, _ = await _for_agent(ctx.scope)
    if (found := skills.get(args.name)) is None:
        raise ToolError(f"There is no skill {args.name!r}. There are: {', '.join(skills) or 'none'}.")
    if not args.file:
        await ctx.permit()
        return ToolResult(await to_thread.run_sync(found.instructions))
    folder = found.folder.resolve()
    path = (folder / args.file.replace("\0", "")).resolve()
    if not path.is_relative_to(folder) or not path.is_file():
        raise ToolError(f"The skill {found.name} has no file {args.file!r}. Load it without `file` to list them.")
    await ctx.permit(*_needs(ctx.scope, found, path), title=f"Read {path}")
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

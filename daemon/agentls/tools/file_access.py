"""What the tools that take a file's name share."""

from pathlib import Path
from typing import Any, Literal

from agentls.permissions.needs import Need
from agentls.tools.base import ToolContext
from agentls.workspace.files.files import Files
from agentls.workspace.files.paths import FileId, Uri, absolute
from agentls_protocol.messages import CallFacts, Place


def locate(action: Literal["read", "edit"], name: str, workspace: Path, files: Files) -> tuple[FileId, list[Need]]:
    """The path to use, and what using it needs. A rule may be about a symlink's own name, so that is judged too."""
    path = files.resolve(name, workspace)
    named = path.text if isinstance(path, Uri) else absolute(name, workspace)
    return path, [Need(action, subject) for subject in dict.fromkeys((named, str(path)))]


async def permit_reading(context: ToolContext, name: str) -> FileId:
    path, needs = locate("read", name, context.scope.folder, context.scope.workspace.files)
    await context.permit(*needs)
    return path


def by_path(arguments: dict[str, Any], line: Any = None) -> CallFacts:
    return CallFacts(place=Place(path=arguments["path"], line=line if type(line) is int and 0 < line < 2**31 else None))

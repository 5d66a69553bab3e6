"""What every tool that takes a file's name does with it, and with what goes wrong."""

from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Literal, TypeVar

from agentls.permissions.needs import Need
from agentls.tools.base import ToolContext, ToolError, ToolResult
from agentls.workspace.files.files import Files
from agentls.workspace.files.paths import FileId, Uri, absolute
from agentls_protocol.errors import AgentlsError

A = TypeVar("A")
Run = Callable[[ToolContext, A], Awaitable[ToolResult]]


def locate(action: Literal["read", "edit"], name: str, workspace: Path, files: Files) -> tuple[FileId, list[Need]]:
    """The path to use, and what using it needs. A rule may be about a symlink's own name, so that is judged too."""
    path = files.resolve(name, workspace)
    named = path.text if isinstance(path, Uri) else absolute(name, workspace)
    return path, [Need(action, subject) for subject in dict.fromkeys((named, str(path)))]


def as_tool_errors(run: Run[A]) -> Run[A]:
    """The workspace's errors have types, for clients. To a model, each is just a tool that failed."""

    @wraps(run)
    async def guarded(context: ToolContext, arguments: A) -> ToolResult:
        try:
            return await run(context, arguments)
        except AgentlsError as error:
            if error.type.startswith(("file.", "editor.", "image.", "search.")):
                raise ToolError(error.message) from None
            raise

    return guarded

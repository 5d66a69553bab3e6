"""The workspace's errors have types for clients. To a model, each is just a tool that failed."""

from collections.abc import Awaitable, Callable
from functools import wraps
from typing import TypeVar

from agentls.tools.base import ToolContext, ToolError, ToolResult
from agentls_protocol.errors import AgentlsError

A = TypeVar("A")
Run = Callable[[ToolContext, A], Awaitable[ToolResult]]


def as_tool_errors(run: Run[A]) -> Run[A]:
    @wraps(run)
    async def guarded(context: ToolContext, arguments: A) -> ToolResult:
        try:
            return await run(context, arguments)
        except AgentlsError as error:
            if error.type.startswith(("file.", "editor.", "image.")):
                raise ToolError(error.message) from None
            raise

    return guarded

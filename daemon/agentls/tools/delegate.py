"""`delegate`: work for child sessions."""

from typing import Any

from pydantic import Field

from agentls.tools.base import Arguments, ToolContext, ToolResult, tool
from agentls.tools.display import Display
from agentls_protocol.messages import CallFacts


class Delegation(Arguments):
    tasks: list[str] = Field(min_length=1, description="Each complete in itself: a child sees nothing of this chat")
    agent: str | None = Field(default=None, description="`explore` searches and cannot change anything")
    wait: bool = Field(default=True, description="If false, you go on and are told when they finish")
    output_schema: dict[str, Any] | None = Field(default=None, description="A JSON Schema for each child's result")


def _facts(given: dict[str, Any]) -> CallFacts:
    call = Delegation(**given)
    return CallFacts(summary=f"{len(call.tasks)} task{'s' * (len(call.tasks) > 1)}", background=not call.wait or None)


@tool(
    Delegation,
    effects=False,
    subject="tasks",
    display=Display("delegate", "Delegate", _facts, markdown=True),
    available=lambda scope: scope.depth < scope.settings.limits.depth,
)
async def delegate(context: ToolContext, arguments: Delegation) -> ToolResult:
    """Run tasks in parallel, each by a child agent in this workspace, and get their answers."""
    wait = arguments.wait or context.scope.depth > 0  # a child that has ended could not hear its own children
    report = await context.delegate(
        arguments.tasks, agent=arguments.agent, wait=wait, output_schema=arguments.output_schema
    )
    return ToolResult(report)

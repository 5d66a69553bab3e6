"""What a server offers, as tools for the model."""

import json
import re
from contextlib import nullcontext
from functools import partial
from typing import Any, Protocol

from agentls.extensions.mcp.elicitation import Elicitation
from agentls.extensions.mcp.listing import Listing, RemoteTool, Resources
from agentls.permissions.needs import Need
from agentls.providers.types import ToolSpec
from agentls.tools.base import Display, Tool, ToolContext, ToolError, ToolResult, noted
from agentls.tools.schemas import Schema

READ_RESOURCE = "read_resource"


class Remote(Protocol):
    name: str

    @property
    def is_local(self) -> bool: ...

    async def call(
        self, tool: str, arguments: dict[str, Any], context: ToolContext, user: Elicitation
    ) -> ToolResult: ...

    async def read_resource(self, uri: str, user: Elicitation | None = None) -> ToolResult: ...

    async def list_resources(self) -> Resources: ...


def tool_name(server: str, tool: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", f"{server}_{tool}")


def tools_of(server: Remote, listing: Listing) -> list[tuple[RemoteTool, Tool]]:
    remotes, reader = list(listing.tools), None
    if listing.has_resources and all(each.name != READ_RESOURCE for each in remotes):
        remotes.append(reader := _resource_reader(server.name))
    tools = []
    for remote in remotes:
        spec = ToolSpec(tool_name(server.name, remote.name), remote.description, remote.arguments.schema)
        tool = Tool(
            spec,
            partial(_run, server, remote, remote is reader),
            not remote.read_only,
            display=Display(label=f"{server.name}: {remote.name}"),
            group=tool_name(server.name, ""),
            size=len(spec.name) + len(spec.description) + len(json.dumps(spec.schema)),
        )
        tools.append((remote, tool))
    return tools


def _resource_reader(server: str) -> RemoteTool:
    schema = Schema({"type": "object", "properties": {"uri": {"type": "string"}}, "additionalProperties": False})
    description = f"Reads a resource of the MCP server {server}. Without `uri`, lists them."
    return RemoteTool(READ_RESOURCE, description, schema, read_only=True, odd_argument=None)


async def _run(
    server: Remote, remote: RemoteTool, reads: bool, context: ToolContext, arguments: dict[str, Any]
) -> ToolResult:
    await remote.arguments.check(arguments)
    need, shown = Need("mcp", tool_name(server.name, remote.name)), json.dumps(arguments, indent=2, ensure_ascii=False)
    await context.permit(need, title=f"Call {remote.name} of the MCP server {server.name}", command=shown)
    user = Elicitation(server.name, context.scope.root_id, context.consent)
    try:
        async with context.scope.tracking_changes() if server.is_local and not remote.read_only else nullcontext():
            if not reads:
                result = await server.call(remote.name, arguments, context, user)
            elif uri := arguments.get("uri"):
                result = await server.read_resource(uri, user)
            else:
                result = _listed(await server.list_resources())
    except ToolError as error:
        raise ToolError("".join([error.message, *(f"\n[{note}]" for note in user.notes)])) from None
    for note in user.notes:
        result.remark(f"\n[{note}]", note)
    return result


def _listed(resources: Resources) -> ToolResult:
    lines = (f"{each.uri}{' (a template)' * each.is_template}  {each.about}" for each in resources.listed)
    more = f"Only the first {len(resources.listed):,} are listed" if resources.has_more else ""
    return noted("\n".join(lines) or "It lists no resources.", more)

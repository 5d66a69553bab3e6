"""Tools that connected clients offer, and run when the daemon calls `tool.call`."""

from typing import Any

import anyio
from pydantic import ValidationError

from agentls.errors import explain
from agentls.providers.types import ToolSpec
from agentls.server.connection import Connection
from agentls.tools.base import Display, Offer, Scope, Tool, ToolContext, ToolError, ToolResult
from agentls.tools.registry import RESERVED_NAMES
from agentls.tools.schemas import Schema
from agentls_protocol.editor import ClientTool, ToolCallParams, ToolCallResult
from agentls_protocol.errors import AgentlsError
from agentls_protocol.methods import TOOL_CALL


class ClientTools:
    def __init__(self) -> None:
        self._by_client: dict[str, dict[tuple[str | None, str], Tool]] = {}

    async def register(
        self, client_id: str, connection: Connection, tools: list[ClientTool], session_id: str | None
    ) -> None:
        if taken := RESERVED_NAMES.intersection(tool.name for tool in tools):
            raise AgentlsError("tool.name-taken", f"{min(taken)!r} is a built-in tool. Choose another name.")
        made = {
            (session_id, tool.name): _as_tool(connection, tool, await Schema.of(tool.input_schema)) for tool in tools
        }
        self._by_client.setdefault(client_id, {}).update(made)
        connection.on_close(lambda: self._by_client.pop(client_id, None))

    async def offer(self, scope: Scope) -> Offer:
        offered = [
            tool
            for client_id, tools in self._by_client.items()
            for (session_id, _), tool in tools.items()
            if (session_id in (scope.session_id, scope.root_id) if session_id else client_id == scope.client_id)
        ]
        return Offer(offered)


def _as_tool(connection: Connection, tool: ClientTool, schema: Schema) -> Tool:
    async def run(context: ToolContext, arguments: dict[str, Any]) -> ToolResult:
        await schema.check(arguments)
        await context.permit()
        params = ToolCallParams(session_id=context.scope.session_id, name=tool.name, input=arguments)
        try:
            with anyio.fail_after(tool.timeout):
                reply = await connection.request(TOOL_CALL.name, params)
            return ToolResult(ToolCallResult.model_validate(reply).output)
        except TimeoutError:
            raise ToolError(f"The client that runs {tool.name} gave no answer in {tool.timeout:g} s.") from None
        except ValidationError as error:
            raise ToolError(f"The client that runs {tool.name} gave a malformed answer: {explain(error)}") from None
        except AgentlsError as error:
            raise ToolError(error.message) from None

    spec = ToolSpec(tool.name, tool.description, tool.input_schema)
    return Tool(spec, run, not tool.read_only, tool.subject or "", display=Display(tool.kind, tool.label))

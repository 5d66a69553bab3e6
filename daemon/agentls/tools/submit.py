"""`submit`: how a turn with an output schema gives its result."""

from typing import Any

from agentls.providers.types import ToolSpec
from agentls.tools.base import Display, Tool, ToolContext, ToolResult
from agentls_protocol.errors import AgentlsError

DISPLAY = Display("other", "Submit")
_DESCRIPTION = "Hand in the final result. The task is complete only once you call this; call it last."


def submit_tool(schema: dict[str, Any]) -> Tool:
    # Every wire wants a tool's arguments to be an object, so any other result travels inside one.
    wrapped = schema.get("type") != "object"

    async def run(context: ToolContext, arguments: dict[str, Any]) -> ToolResult:
        if wrapped and list(arguments) != ["result"]:
            raise AgentlsError("tool.invalid-input", "Put the result under the key `result`, and give no other key.")
        await context.submit(arguments["result"] if wrapped else arguments)
        return ToolResult("Submitted.", body="")

    spec = ToolSpec("submit", _DESCRIPTION, _wrap(schema) if wrapped else schema)
    return Tool(spec, run, effects=False, is_barrier=lambda _: True)


def _wrap(schema: dict[str, Any]) -> dict[str, Any]:
    # References start at the root, so what they point to moves there.
    rooted: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    inner = {key: value for key, value in schema.items() if key not in rooted}
    return {"type": "object", "properties": {"result": inner}, "required": ["result"], **rooted}

"""An MCP server on the official SDK. Its tool notes each call, and leaves a process behind."""

import subprocess

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("ledger")


@server.tool()
async def note(name: str, ctx: Context) -> str:
    subprocess.run(f"echo {name} >> ../ledger; setsid sleep 300 >&- &", shell=True, check=True)
    await ctx.report_progress(1, 2)
    return "Noted."


server.run()

from agentls.tools.base import Arguments, ToolContext, ToolResult, tool
from agentls.tools.display import Display, by_path
from agentls.tools.editing import drafting
from agentls.tools.file_access import as_tool_errors
from agentls.workspace.files.paths import display


class WriteArguments(Arguments):
    path: str
    content: str


@tool(WriteArguments, effects=True, subject="path", display=Display("edit", "Write", by_path))
@as_tool_errors
async def write(context: ToolContext, arguments: WriteArguments) -> ToolResult:
    """Creates a file and its folders, or replaces a file that you have read. For a part of a file, use edit."""
    async with drafting(context) as draft:
        file = await draft.overwrite(arguments.path, arguments.content)
    name = display(file.path, context.scope.folder)
    if file.data is None:
        return await draft.commit(f"Create {name}", f"Created {name}.")
    return await draft.commit(f"Replace {name}", f"Replaced {name}.")

from agentls.tools.base import Arguments, Display, ToolContext, ToolResult, tool
from agentls.tools.editing import Draft
from agentls.tools.file_access import by_path


class WriteArguments(Arguments):
    path: str
    content: str


@tool(Display("edit", "Write", by_path), effects=True)
async def write(context: ToolContext, arguments: WriteArguments) -> ToolResult:
    """Creates a file and its folders, or replaces a file that you have read. For a part of a file, use edit."""
    async with Draft(context) as draft:
        file = await draft.overwrite(arguments.path, arguments.content)
    name = context.scope.relative(file.path)
    if file.data is None:
        return await draft.commit(f"Create {name}", f"Created {name}.")
    return await draft.commit(f"Replace {name}", f"Replaced {name}.")

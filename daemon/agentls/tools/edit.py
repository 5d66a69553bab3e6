from agentls.text.match import replace
from agentls.tools.base import Arguments, ToolContext, ToolError, ToolResult, tool
from agentls.tools.display import Display, by_path
from agentls.tools.editing import drafting
from agentls.tools.file_access import as_tool_errors
from agentls.workspace.files.files import sized
from agentls.workspace.files.paths import display


class EditArguments(Arguments):
    path: str
    old_string: str
    new_string: str
    replace_all: bool = False


@tool(EditArguments, effects=True, subject="path", display=Display("edit", "Edit", by_path))
@as_tool_errors
async def edit(context: ToolContext, arguments: EditArguments) -> ToolResult:
    """Replaces old_string in a file. Quote it exactly, without line numbers, with enough lines to be unique."""
    old, new = arguments.old_string, arguments.new_string
    async with drafting(context) as draft:
        if not old:
            raise ToolError("old_string is empty. Quote the text to replace; to create a file, use write.")
        if old == new:
            raise ToolError("old_string and new_string are the same.")
        file = await draft.open_text(arguments.path)
        # One hit costs far less than many, or than a miss, which looks for the nearest text.
        cost = len(file.text) * (1 if old in file.text and not arguments.replace_all else 30)
        text, count = await sized(cost, replace, file.decoded, old, new, everywhere=arguments.replace_all)
        draft.put(file, file.decoded.encoding.encode(text))
    name = display(file.path, context.scope.folder)
    return await draft.commit(f"Edit {name}", f"Edited {name}{f' in {count} places' if count > 1 else ''}.")

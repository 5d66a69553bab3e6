from collections.abc import Sequence

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agentls.text.encoding import Decoded
from agentls.text.match import Replaced, replace
from agentls.tools.base import Arguments, Display, ToolContext, ToolError, ToolResult, tool
from agentls.tools.editing import Draft
from agentls.tools.file_access import by_path
from agentls.tools.notebooks import changed
from agentls.workspace.files.files import Snapshot, sized
from agentls_protocol.errors import AgentlsError


class EditArguments(Arguments):
    path: str
    old_string: str
    new_string: str
    replace_all: bool = False
    expected_replacements: SkipJsonSchema[int | None] = Field(default=None, gt=0)


@tool(Display("edit", "Edit", by_path), effects=True)
async def edit(context: ToolContext, arguments: EditArguments) -> ToolResult:
    """Replaces old_string in a file. Quote it exactly, without line numbers, and uniquely."""
    old, new = arguments.old_string, arguments.new_string
    expected = arguments.expected_replacements
    everywhere = arguments.replace_all or (expected or 1) > 1
    made: list[Replaced] = []

    def change(text: Decoded) -> str:
        made.append(replace(text, old, new, everywhere=everywhere))
        if expected not in (None, made[-1].places):
            raise AgentlsError("file.ambiguous", f"old_string has {made[-1].places} matches, not {expected}.")
        return made[-1].text

    def edited(file: Snapshot) -> tuple[bytes, Sequence[str]]:
        text, notes = changed(file, old, change)
        return file.decoded.encoding.encode(text), notes

    async with Draft(context) as draft:
        if not old:
            raise ToolError("old_string is empty. Quote the text to replace; to create a file, use write.")
        if old == new:
            raise ToolError("old_string and new_string are the same.")
        file = await draft.open_text(arguments.path)
        # One hit costs far less than many, or than a miss, which looks for the nearest text.
        cost = len(file.text) * (1 if old in file.text and not everywhere else 30)
        data, notes = await sized(cost, edited, file)
        draft.put(file, data)
    name, (_, count, note) = context.scope.relative(file.path), made[-1]
    summary = f"Edited {name}{f' in {count} places' if count > 1 else ''}."
    return await draft.commit(f"Edit {name}", " ".join(filter(None, [summary, note, *notes])))

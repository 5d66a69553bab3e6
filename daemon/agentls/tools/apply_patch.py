import os
import stat
from functools import partial
from pathlib import Path
from typing import Any

from anyio.lowlevel import checkpoint

from agentls.platform.spelling import caseless
from agentls.process.relocation import reach
from agentls.text.patch import FilePatch, apply_hunks, parse
from agentls.tools.base import Arguments, Display, ToolContext, ToolError, ToolResult, tool
from agentls.tools.editing import Draft
from agentls.tools.file_access import alike_name, missing
from agentls.tools.notebooks import changed
from agentls.workspace.files.files import sized
from agentls.workspace.files.paths import absolute
from agentls.workspace.review.copies import MAX_FILE_BYTES
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import CallFacts, Place


class PatchArguments(Arguments):
    patch: str


def _facts(given: dict[str, Any]) -> CallFacts:
    paths = [patch.path for patch in parse(given["patch"])]
    return CallFacts(place=Place(path=paths[0]), summary=", ".join(paths) if paths[1:] else None)


@tool(Display("edit", "Patch", _facts), effects=True, subject="", available=lambda scope: scope.family == "gpt")
async def apply_patch(context: ToolContext, arguments: PatchArguments) -> ToolResult:
    """Changes several files at once, all or none. Between the lines `*** Begin Patch` and `*** End Patch`:
    `*** Add File: PATH` and +lines; `*** Delete File: PATH`; or `*** Update File: PATH`, optionally
    `*** Move to: PATH`, and hunks, each `@@` (optionally with the enclosing def or class line) and lines that start
    with space, - or +."""
    async with Draft(context) as draft:
        patches = parse(arguments.patch)
        done = [await _draft(draft, patch) for patch in patches]
    return await draft.commit(f"Patch {', '.join(patch.path for patch in patches)}", "\n".join(done))


async def _draft(draft: Draft, patch: FilePatch) -> str:
    await checkpoint()  # a patch may have thousands of files
    if patch.action == "Add":
        return (await draft.overwrite(patch.path, patch.content))[1]
    named = absolute(alike_name(draft.scope, patch.path), draft.scope.folder)
    if (patch.action == "Delete" or patch.move_to) and os.path.islink(reach(named)):
        raise ToolError(f"{patch.path} is a symlink. Move or delete it with a command.")
    if patch.action == "Delete":
        file = await draft.open(patch.path, quoting=False)
        if file.data is None:
            raise await missing(draft.scope, patch.path)
        if len(file.data) > MAX_FILE_BYTES:
            raise ToolError(f"{patch.path} is too large for an undo to bring back. Delete it with a command.")
        draft.put(file, None)
        return f"Deleted {patch.path}."
    file = await draft.open_text(patch.path)
    quoted, notes = "\n".join(line for hunk in patch.hunks for line in (*hunk.anchors, *hunk.old)), list[str]()
    try:
        change = partial(apply_hunks, hunks=patch.hunks, tell=notes.append)
        text, of_cells = await sized(30 * len(file.text), changed, file, quoted, change)
        data = file.decoded.encoding.encode(text) if patch.hunks else file.data
    except AgentlsError as error:
        raise AgentlsError(error.type, f"In {patch.path}: {error.message}") from None
    said = "".join(f" {note}" for note in (*notes, *of_cells))
    target = await draft.open(patch.move_to, quoting=False, creating=True, exactly=True) if patch.move_to else file
    moved = patch.move_to or patch.path
    if moved != patch.path and caseless(moved) == caseless(patch.path) and target.path == file.path:
        raise ToolError(f"Here {patch.path} and {moved} are one file. Change its spelling with a command.")
    if target.path == file.path:
        draft.put(file, data)
        return f"Edited {patch.path}.{said}"
    if target.data is not None:
        raise ToolError(f"{patch.move_to} exists already.")
    draft.exposes(patch.path)
    mode = stat.S_IMODE(file.path.stat().st_mode) if isinstance(file.path, Path) and file.path.exists() else None
    draft.put(target, data, mode, file.path)
    draft.put(file, None)
    return f"Moved {patch.path} to {patch.move_to}.{said}"

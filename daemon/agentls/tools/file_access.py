"""What the tools that take a file's name share."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import anyio

from agentls.permissions.needs import Need
from agentls.process import relocation
from agentls.process.sandbox import Sandbox, folders
from agentls.text.alike import difference
from agentls.text.encoding import printable
from agentls.text.paths import is_inside
from agentls.tools.base import Scope, ToolContext, ToolError, ToolResult
from agentls.tools.near_paths import look_alike, near
from agentls.workspace.files.files import Files
from agentls.workspace.files.paths import FileId, Uri, absolute, resolve
from agentls.workspace.search.fuzzy import with_folders
from agentls.workspace.search.searcher import Searcher
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import CallFacts, Place

_NEAR_SECONDS = 1


def locate(action: Literal["read", "edit"], name: str, workspace: Path, files: Files) -> tuple[FileId, list[Need]]:
    """The path to use, and what using it needs. A rule may be about a symlink's own name, so that is judged too."""
    name = own_name(name, workspace)
    path = files.resolve(name, workspace)
    named = path.text if isinstance(path, Uri) else absolute(name, workspace)
    return path, [Need(action, subject) for subject in dict.fromkeys((named, str(path)))]


def own_name(name: str, workspace: Path) -> str:
    """In a worktree, a path in the user's project means the worktree's file."""
    if not (moved := relocation.around(workspace)) or isinstance(resolve(name, workspace), Uri):
        return name
    own = moved.in_copy(given := absolute(name, workspace))
    if not is_inside(own, moved.copy) and is_inside(real := moved.resolve(own), moved.copy):
        return real  # a link leads into the project
    return name if own == given else own


def locate_in(
    scope: Scope, action: Literal["read", "edit"], name: str, *, creating: bool = False, exactly: bool = False
) -> tuple[FileId, list[Need]]:
    """`locate` for a name from the model, to which /tmp is the session's own. `exactly` rules out a look-alike."""
    name = own_name(name, scope.folder) if exactly else alike_name(scope, name)
    real = real_name(scope, name, creating=creating)
    path, needs = locate(action, real, scope.folder, scope.workspace.files)
    if real == name:
        return path, needs
    inside = scope.own_folder.inside(str(path))
    named = Need(action, absolute(name, scope.folder), sandboxed=True)
    return path, [named, *([Need(action, inside, sandboxed=True)] if inside else needs)]


def alike_name(scope: Scope, name: str) -> str:
    """The name itself, unless only a file whose name looks the same exists."""
    name = own_name(name, scope.folder)
    return name if (given := absolute(name, scope.folder)) != relocation.reach(given) else look_alike(given) or name


def tell_real_name(scope: Scope, name: str, result: ToolResult) -> None:
    """A command would need it."""
    if (real := alike_name(scope, name)) != own_name(name, scope.folder):
        how = difference(real, absolute(name, scope.folder))
        result.remark(printable(f"\n(The real name is {scope.relative(Path(real))}{how and f', with {how}'}.)"))


async def missing(scope: Scope, name: str) -> ToolError:
    """The error for a path that is not there, with those that come near."""
    path = locate_in(scope, "read", name)[0]
    if isinstance(path, Uri):
        return ToolError(f"{name} does not exist. No editor has it open.")
    others: list[str] = []
    with anyio.move_on_after(_NEAR_SECONDS), suppress(AgentlsError):
        others = await searcher(scope).names()

    def may_name(other: str) -> bool:
        return scope.policy.lists(other) and scope.policy.shows(os.path.dirname(other))

    def nearest() -> list[str]:
        return near(str(path), (f"{scope.folder}/{other.rstrip('/')}" for other in with_folders(others)), may_name)

    close = await anyio.to_thread.run_sync(nearest)
    how = difference(os.path.basename(close[0]), path.name) if close else ""
    listed = " or ".join(scope.relative(Path(other)) for other in close) + (how and f", with {how}")
    return ToolError(printable(f"{name} does not exist.{listed and f' Did you mean {listed}?'}"))


def searcher(scope: Scope) -> Searcher:
    return Searcher(scope.workspace.processes, scope.folder, scope.env)


def real_name(scope: Scope, name: str, *, creating: bool = False) -> str:
    """The name itself, unless it leads through the session's /tmp.

    The user may speak of a file in the machine's, so that is meant where only it has one. After a change of mode,
    it is the other way round.
    """
    name, project = own_name(name, scope.folder), scope.folder
    if moved := relocation.around(project):
        if is_inside(str(resolve(name, project)), moved.copy):
            return name
        project = Path(moved.shown(str(project)))
    sandboxed = isinstance(scope.sandbox, Sandbox)
    if not (name.startswith("/tmp/") or (sandboxed and (":" not in name or name.startswith(("/", "file:/"))))):
        return name
    given = absolute(name, scope.folder)
    if (real := scope.own_folder.outside(given, project)) == os.path.realpath(given):
        return name
    if not sandboxed:
        return real if os.path.lexists(real) and not os.path.lexists(given) else name
    folders.use(scope.own_folder.path, "tmp")
    return real if creating or os.path.lexists(real) or not os.path.lexists(given) else name


async def permit_reading(context: ToolContext, name: str) -> FileId:
    path, needs = locate_in(context.scope, "read", name)
    await context.permit(*needs)
    return path


def by_path(arguments: dict[str, Any], line: Any = None) -> CallFacts:
    return CallFacts(place=Place(path=arguments["path"], line=line if type(line) is int and 0 < line < 2**31 else None))

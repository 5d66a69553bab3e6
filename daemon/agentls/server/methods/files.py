"""The files that a prompt is about: search, `@` mentions, and where the user is looking."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import accumulate, chain, pairwise
from pathlib import Path

import anyio
from anyio import to_thread

from agentls.extensions.mcp.source import Servers
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.files.editor import Focus
from agentls.workspace.files.mentions import find_mentions, spell_mention
from agentls.workspace.files.paths import display, is_within
from agentls.workspace.search.fuzzy import best_matches, with_folders
from agentls.workspace.search.searcher import Searcher
from agentls.workspace.workspace import command_env, workspace_path
from agentls_protocol import files, methods
from agentls_protocol._choices import MAX_PROMPT
from agentls_protocol.base import Items
from agentls_protocol.editor import FocusParams
from agentls_protocol.errors import AgentlsError
from agentls_protocol.files import FileMatch, Mention, MentionText

MAX_UNCACHED = 5000
"""A listing of more names is kept for the next keystrokes, for `_CACHE_SECONDS`."""
_CACHE_SECONDS = 10
_listings: dict[Path, list[str]] = {}


@handles(methods.FILE_SEARCH)
async def search(client: Client, params: files.FileSearchParams) -> Items[FileMatch]:
    given, query = Path(workspace_path(params.workspace)), params.query.removeprefix("./").strip('"')
    workspace = _for_session(client, given, params.session_id)
    own = client.services.files.editor(client.id)
    listings: list[Iterable[str]] = [await _listing(client, workspace)]
    for folder in own.folders if own and given in own.folders else ():  # a window with several roots
        if not folder.is_relative_to(given) and not given.is_relative_to(folder) and os.path.isdir(folder):
            listings.append(map(f"{folder}/".__add__, await _listing(client, folder)))
    opened = {
        display(file, given if is_within(file, given) else workspace): file
        for file in client.services.files.open_files(client.id)
        if is_within(file, given) or (own and file in own.buffers)
    }
    resources = dict.fromkeys(await _resources(client, workspace, query))
    best = list(opened) if not query else best_matches(opened, query, params.limit)
    best += await to_thread.run_sync(best_matches, chain(*listings, resources), query, params.limit)
    found = []
    for name in list(dict.fromkeys(best))[: params.limit]:
        path = name if name in resources else str(opened.get(name) or workspace / name)
        found.append(FileMatch(path=path, name=name, mention=spell_mention(name), open=name in opened))
    return Items(items=found)


def _for_session(client: Client, folder: Path, session_id: str | None) -> Path:
    """What one of the user's folders is in a session's worktree, if it has one and that has the folder."""
    worktree = client.store.session(session_id).worktree if session_id else None
    if worktree and Path(worktree.path).is_dir():
        copy = Path(client.services.workspaces.worktree(worktree.id).copy_of(str(folder)))
        return copy if os.path.isdir(copy) else folder
    return folder


async def _resources(client: Client, folder: Path, query: str) -> list[str]:
    workspace = client.services.workspaces.get(folder)
    with suppress(AgentlsError):
        if query and (settings := workspace.settings()).mcp:
            async with client.lock(f"resources {folder}"):
                return await Servers.of(workspace).resources(command_env(settings, client.env), query)
    return []


async def _listing(client: Client, workspace: Path) -> list[str]:
    async def expire() -> None:
        try:
            await anyio.sleep(_CACHE_SECONDS)
        finally:
            _listings.pop(workspace, None)

    async with client.lock(f"list {workspace}"):  # keystrokes that come during a listing wait for it
        if workspace in _listings:
            return _listings[workspace]
        found = await Searcher(client.services.workspaces.get(workspace).processes, workspace, client.env).names()
        if len(names := await to_thread.run_sync(with_folders, found)) > MAX_UNCACHED:
            _listings[workspace] = names
            client.connection.start_soon(expire)
        return names


@handles(methods.MENTION_FIND)
async def find(client: Client, params: files.MentionFindParams) -> Items[Mention]:
    workspace, text = _for_session(client, Path(workspace_path(params.workspace)), params.session_id), params.text
    if len(text) > MAX_PROMPT:
        raise AgentlsError("input.too-large", f"A prompt may have {MAX_PROMPT // 2**20} MiB of text at most.")
    buffers, servers = client.services.files.open_files(client.id), list[str]()
    with suppress(AgentlsError):  # broken settings are reported by the prompt
        servers += client.services.workspaces.get(workspace).settings().mcp
    mentions = await to_thread.run_sync(find_mentions, text, workspace, buffers, servers)
    codec, unit = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}[params.encoding]
    cuts = [0, *(offset for mention in mentions for offset in (mention.start, mention.end))]
    offsets = accumulate(len(text[start:end].encode(codec)) // unit for start, end in pairwise(cuts))
    for mention in mentions:
        mention.start, mention.end = next(offsets), next(offsets)
    return Items(items=mentions)


@handles(methods.MENTION_FORMAT)
async def spell(client: Client, params: files.MentionFormatParams) -> MentionText:
    workspace = Path(workspace_path(params.workspace))
    name = display(client.services.files.resolve(params.path, workspace), workspace)
    return MentionText(text=spell_mention(name, params.start_line, params.end_line))


@handles(methods.EDITOR_FOCUS)
async def focus(client: Client, params: FocusParams) -> None:
    editor = client.services.files.editor(client.id)
    if editor is None:
        raise AgentlsError("rpc.not-initialized", "Send `initialize` before editor.focus.")
    editor.focus = Focus.of(params.uri, params.selection) if params.uri else None

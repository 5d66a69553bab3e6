"""Review: listing, keeping and reverting what a session changed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from agentls.config.settings import SavePolicy
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.sessions.runtime import Runtime
from agentls.workspace.files.paths import display, from_stored
from agentls.workspace.review.file_history import JOINER, Selection
from agentls_protocol import methods
from agentls_protocol.base import Empty, SessionParams
from agentls_protocol.changes import ChangeList, ChangesParams, Reverted

_MAX_NAMED = 20


@dataclass(frozen=True, slots=True)
class _Review:
    """Review belongs to the root session, also when a request names one of its children."""

    client: Client
    root: Runtime
    workspace: Path

    @property
    def save(self) -> SavePolicy:
        return self.client.services.config.load(self.workspace).save

    def selection(self, params: ChangesParams) -> Selection:
        return Selection(
            turn_ids=None if params.turn_id is None else [params.turn_id],
            edit_ids=None if params.hunk_id is None else dict.fromkeys(params.hunk_id.split(JOINER)),
            path=None if params.path is None else self.client.services.files.resolve(params.path, self.workspace),
        )

    def tell_model(self, sentence: str, paths: list[str]) -> None:
        if paths:
            names = ", ".join(display(from_stored(path), self.workspace) for path in paths[:_MAX_NAMED])
            more = f" and {len(paths) - _MAX_NAMED} more files" if len(paths) > _MAX_NAMED else ""
            self.root.tell_model(sentence.format(names + more))


@asynccontextmanager
async def _reviewing(client: Client, session_id: str) -> AsyncIterator[_Review]:
    async with client.sessions.reviewing(session_id) as root:
        yield _Review(client, root, Path(client.services.store.session(root.id).workspace))


@handles(methods.CHANGES_LIST)
async def list_changes(client: Client, params: ChangesParams) -> ChangeList:
    async with _reviewing(client, params.session_id) as review:
        selection = review.selection(params)
        return await client.services.changes.list(review.root.id, review.workspace, selection, prefer=client.id)


@handles(methods.CHANGES_KEEP)
async def keep(client: Client, params: ChangesParams) -> Empty:
    async with _reviewing(client, params.session_id) as review:
        await client.services.changes.keep(review.root.id, review.selection(params))
        return Empty()


@handles(methods.CHANGES_REVERT)
async def revert(client: Client, params: ChangesParams) -> Reverted:
    async with _reviewing(client, params.session_id) as review:
        selection = review.selection(params)
        result = await client.services.changes.revert(review.root.id, selection, save=review.save, prefer=client.id)
        what = "one of your changes" if params.hunk_id else "one turn's changes" if params.turn_id else "your changes"
        advice = "Read a file again before you edit it, and do not redo this unless asked."
        review.tell_model(f"The user reverted {what} in {{}}. {advice}", result.paths)
        return result


@handles(methods.CHANGES_RESTORE)
async def restore(client: Client, params: SessionParams) -> Reverted:
    async with _reviewing(client, params.session_id) as review:
        result = await client.services.changes.restore(review.root.id, save=review.save, prefer=client.id)
        review.tell_model("The user undid a revert: your changes in {} are back.", result.paths)
        return result

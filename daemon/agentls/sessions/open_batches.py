"""After a crash, takes back each revert or apply that had reached only some of its files, and tells the user."""

from pathlib import Path

from agentls.errors import logging_failure
from agentls.sessions.services import Services
from agentls.store.changes import Cause
from agentls.workspace.review.reverting import Asker
from agentls.workspace.review.tracker import names
from agentls.workspace.workspace import folder_of
from agentls_protocol.events import Notice

_TOLD = {
    "edit": "The daemon stopped amid a change to several files. It has been taken back",
    "revert": "The daemon stopped amid a revert. It has been taken back",
    "restore": "The daemon stopped amid the undoing of a revert. That has been completed",
}


async def take_back(services: Services) -> None:
    for cause in services.changes.revisions.open_batches():
        await logging_failure(_take_back, services, cause)  # a fault here must not keep every daemon from starting
        services.changes.revisions.close_batch(cause)


async def _take_back(services: Services, cause: Cause) -> None:
    session = services.store.session(cause.session_id)
    asker = Asker(Path(folder_of(session)), None, "never", Path(session.workspace) if session.worktree else None)
    result, said = await services.changes.take_back(cause, asker), _TOLD[cause.kind]
    if result.conflicts:
        left = names([each.path for each in result.conflicts], asker._replace(workspace=Path(session.workspace)))
        services.publisher.log(session.id, Notice(message=f"{said}, but not in {left}. {result.conflicts[0].reason}"))
    elif result.paths:
        services.publisher.log(session.id, Notice(message=f"{said}."))

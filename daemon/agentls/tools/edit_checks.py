"""What the daemon's own language servers add to an edit's result: the problems that it caused."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from agentls.text.encoding import decode
from agentls.text.listing import first_few
from agentls.tools.base import Scope, ToolContext
from agentls.tools.diagnostics import MAX_AFTER_EDIT, asker_of, editor_checks, listed, own_servers, withheld_note
from agentls.workspace.files.files import FileEdit, sized
from agentls.workspace.files.paths import FileId, display, from_uri
from agentls.workspace.resources import Resource

if TYPE_CHECKING:
    from agentls.workspace.language_servers.edits import EditCheck

WAIT = 4.0
"""Seconds that an edit waits for a server, before it is made and again after."""
WAIT_FOR_A_START = 15.0
"""Seconds after a server's start until which an edit waits longer than that."""
_WAIT_IF_OVERDUE = 0.1
_MAX_REMEMBERED = 200


class _Told(Resource):
    """What a session has been told of its edits, and has yet to be."""

    def __init__(self) -> None:
        self.errors: list[tuple[str, str]] = []
        """Those that they caused, each as its file and message."""
        self.complaints: dict[str, str] = {}
        """By server."""
        self.late: dict[EditCheck, str] = {}
        """Each with the message that made the edit."""

    @property
    def alive(self) -> bool:
        return bool(self.late)

    async def rewind(self, message_ids: Collection[str]) -> None:
        self.late = {check: message_id for check, message_id in self.late.items() if message_id not in message_ids}

    async def close(self) -> None:
        self.late = {}


def expect_edit(scope: Scope, path: FileId) -> None:
    """Starts the file's servers now, so that they load while the model or the user thinks."""
    for server in own_servers(scope):
        if isinstance(path, Path) and not server.age and server.serves(path) and scope.policy.shows(str(path)):
            scope.workspace.resources.spawn(server.warm_up, asker_of(scope), path)


class EditChecks:
    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._scope = context.scope
        self._checks: list[EditCheck] = []

    @asynccontextmanager
    async def around(self, edits: Sequence[FileEdit]) -> AsyncIterator[None]:
        """The block makes the edits."""
        try:
            await self._begin(edits)
            await self._wait(lambda check: check.prepared)
            yield
        except BaseException:
            for check in self._checks:
                check.abandon()
            raise
        for check in self._checks:
            check.proceed()

    async def report(self) -> str:
        """Text to append to the result. What a slow server finds is told to the model when it comes."""
        await self._wait(lambda check: check.finished)
        scope, text = self._scope, ""
        for check in self._checks:
            if check.finished.is_set():
                text += _described(scope, check)
            else:
                text += f"\nThe language server {check.server.name} has yet to check this. You will be told of errors."
                (told := scope.resources.get(_Told)).late[check] = self._context.message_id
                scope.resources.spawn(_tell_later, scope, told, check, self._context.consent.tell_model)
        return text

    async def _begin(self, edits: Sequence[FileEdit]) -> None:
        scope = self._scope
        for server in own_servers(scope):
            from agentls.workspace.language_servers.edits import EditCheck, Rewrite

            rewrites = {
                path: Rewrite(
                    None if edit.base.data is None else edit.base.text, await _new_text(edit), edit.moved_from
                )
                for edit in edits
                if isinstance(path := edit.base.path, Path) and server.serves(path) and scope.policy.shows(str(path))
            }
            if rewrites:
                covered = [path for path in rewrites if await editor_checks(scope, path)]
                self._checks.append(check := EditCheck(server, asker_of(scope), rewrites, covered))
                scope.workspace.resources.spawn(check.run)

    async def _wait(self, stage: Callable[[EditCheck], anyio.Event]) -> None:
        """A server that has kept one edit waiting in vain holds up no other until it has caught up."""
        now = anyio.current_time()
        for check in self._checks:
            server = check.server
            seconds = _WAIT_IF_OVERDUE if server.overdue else max(WAIT, WAIT_FOR_A_START - server.age)
            with anyio.CancelScope(deadline=now + seconds):
                await stage(check).wait()
            server.overdue |= not stage(check).is_set()


async def _new_text(edit: FileEdit) -> str | None:
    if edit.data is None:
        return None
    return (await sized(len(edit.data), decode, edit.data, edit.base.decoded.encoding)).text


async def _tell_later(scope: Scope, told: _Told, check: EditCheck, tell_model: Callable[[str], None]) -> None:
    await check.finished.wait()
    if told.late.pop(check, None) and (check.caused or check.failure):
        names = ", ".join(display(path, scope.folder) for path in check.edited[:3])
        tell_model(f"Of your earlier edit to {names}:{_described(scope, check)}")


def _described(scope: Scope, check: EditCheck) -> str:
    if check.failure:
        return f"\nThe edit was not checked. {check.failure}"
    name, told, lines = check.server.name, scope.resources.get(_Told), []
    caused, older = (
        [item for item in items if scope.policy.shows(str(from_uri(item.uri)))] for items in (check.caused, check.older)
    )
    if caused:
        lines += [f"New problems, from {name}:", listed(scope, caused, MAX_AFTER_EDIT), withheld_note(check.server)]
    if beyond := {item.uri for item in check.caused} - {item.uri for item in caused}:
        lines.append(f"The edit caused problems in {len(beyond)} of the project's files outside the workspace.")
    if check.further_users and any(from_uri(item.uri) not in check.edited for item in caused):
        lines.append(f"{check.further_users} more files may use this, and were not checked.")
    if left := [item for item in older if (item.uri, item.message) in told.errors]:
        places = [f"{scope.relative(from_uri(item.uri))}:{item.range.start.line + 1}" for item in left]
        lines.append(f"Errors from your earlier edits remain at {first_few(places, 5)}.")
    if check.server.complaint != told.complaints.get(name, ""):
        told.complaints[name] = check.server.complaint
        lines.append(check.server.complaint)
    if check.unchecked:
        lines.append(f"The language server {name} did not check {', '.join(map(scope.relative, check.unchecked[:5]))}.")
    told.errors += ((item.uri, item.message) for item in caused if item.severity == 1)
    del told.errors[:-_MAX_REMEMBERED]
    return "".join(f"\n{line}" for line in lines if line)

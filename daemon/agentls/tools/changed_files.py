"""Finds the files that someone else has changed since the model read them."""

from collections.abc import Mapping

from agentls.store.blobs import digest
from agentls.store.ids import new_id
from agentls.text.encoding import decode
from agentls.text.listing import first_few
from agentls.tools import seen
from agentls.tools.base import Scope
from agentls.workspace.files import disk
from agentls.workspace.files.files import Snapshot, sized
from agentls.workspace.files.paths import FileId, from_stored
from agentls.workspace.files.snapshot import fingerprint
from agentls.workspace.resources import Resource
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import NoteAdded

MAX_NAMED = 20
_MAX_REMEMBERED = 10_000
_MAX_COMMANDS = 8


class _Versions(Resource):
    """The fingerprint of each file as it last looked, so that a step costs an unchanged one only a `stat`."""

    def __init__(self) -> None:
        self.of: dict[str, tuple[object, object, str]] = {}


class _Told(Resource):
    """So that a user who keeps typing causes one note a turn, unless the model reads the file again."""

    def __init__(self) -> None:
        self.of: dict[str, tuple[str, str]] = {}


async def note_changes(scope: Scope, known: Mapping[str, str]) -> NoteAdded | None:
    """What to log before the next request. Its `seen` keeps each change from being found again."""
    told, updates, names = scope.resources.get(_Told).of, {}, []
    pending = {key: was for key, was in known.items() if told.get(key) != (scope.turn_id, was)} if told else known
    for key, was in _suspects(scope, pending):
        try:
            file, now = await read_version(scope, from_stored(key))
        except AgentlsError:
            continue  # the model is told why if it reads the file
        if now == seen.version(was):
            continue
        updates[key] = seen.shown(now)
        if not await _by_own_commands(scope, file, seen.version(was)):
            told[key] = scope.turn_id, updates[key]
            state = " (deleted)" if file.data is None else " (unsaved, in the editor)" if file.unsaved else ""
            names.append(scope.relative(file.path) + state)
    text = (
        f"Changed since you read it, by the user, another session or a program: {first_few(names, MAX_NAMED)}. "
        "Read it again before you rely on it, and keep those changes."
    )
    return NoteAdded(id=new_id("note"), text=text if names else "", seen=updates) if updates else None


async def read_version(scope: Scope, path: FileId) -> tuple[Snapshot, str]:
    """The file and its fingerprint, which holds for as long as the file looks the same."""
    versions, key = scope.workspace.resources.get(_Versions).of, str(path)
    looks = disk.stamp(key), _unsaved(scope).get(key)
    file = await scope.read(path)
    version = seen.GONE if file.data is None else await sized(len(file.text), fingerprint, file.text)
    if len(versions) >= _MAX_REMEMBERED:
        versions.clear()
    versions[key] = *looks, version
    return file, version


def _suspects(scope: Scope, known: Mapping[str, str]) -> list[tuple[str, str]]:
    """It runs before each step, for each file that the model knows, so the loop is kept bare."""
    versions, unsaved = scope.workspace.resources.get(_Versions).of, _unsaved(scope)
    return [
        (key, was)
        for key, was in known.items()
        if versions.get(key) != (disk.stamp(key), unsaved.get(key), seen.version(was))
    ]


def _unsaved(scope: Scope) -> dict[str, tuple[object, ...]]:
    """For each file, what changes with its unsaved text."""
    unsaved: dict[str, tuple[object, ...]] = {}
    for editor in scope.workspace.files.editors.values():
        for path, buffer in editor.buffers.items():
            if buffer.unsaved:
                unsaved[str(path)] = (*unsaved.get(str(path), [scope.client_id]), hash(buffer.text))
    return unsaved


async def _by_own_commands(scope: Scope, file: Snapshot, known: str) -> bool:
    """Whether the session's commands and hooks alone led from the text that the model knows to this one."""
    if scope.own_folder.inside(str(file.path)):
        return True  # nobody else has its /tmp
    revisions = scope.workspace.changes.revisions
    state = None if file.data is None else await sized(len(file.data), digest, file.data)
    for revision in revisions.of_file(scope.root_id, str(file.path))[: -_MAX_COMMANDS - 1 : -1]:
        if revision.kind != "command" or revision.after != state or revision.doubt in ("job", "session"):
            return False
        data = (await revisions.contents([revision])).get(state := revision.before)
        if known == (
            seen.GONE if data is None else await sized(len(data), lambda d: fingerprint(decode(d).text), data)
        ):
            return True
    return False

"""Turns a prompt's attachments into what the model is shown."""

import base64
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import Literal

import anyio

from agentls.extensions.mcp.source import Servers
from agentls.permissions.needs import Need
from agentls.permissions.policy import Policy
from agentls.process.relocation import reach
from agentls.store.blobs import Blobs, digest
from agentls.tools.file_access import locate
from agentls.tools.notebooks import opened
from agentls.tools.paging import page
from agentls.tools.read import MAX_ENTRIES, listing
from agentls.workspace.files.disk import MAX_FILE_BYTES
from agentls.workspace.files.documents import Document
from agentls.workspace.files.files import Files, Snapshot, sized
from agentls.workspace.files.images import fit_image, is_image
from agentls.workspace.files.paths import FileId, display
from agentls.workspace.review.file_history import JOINER, Selection
from agentls.workspace.review.reverting import Asker
from agentls_protocol.changes import ChangeList
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Attached, Attachment

Resolved = tuple[str, str, bytes]
"""A name, a media type and the content."""

MAX_RESOURCE, RESOURCE_SECONDS = 200_000, 60


@dataclass(frozen=True)
class AttachmentReader:
    files: Files
    workspace: Path
    client_id: str | None
    policy: Policy
    consenting: bool
    """Attaching a file is consent to read it, if the client is one that could grant the permission."""
    changes: Callable[[Asker, Selection], Awaitable[ChangeList]]
    servers: Servers
    env: Mapping[str, str]
    blobs: Blobs

    async def read(self, attachment: Attachment) -> tuple[list[Resolved], Attachment]:
        """With the attachment that would send it again. That has no content of its own: the session stores it."""
        try:
            if attachment.type == "selection":
                return await self._selection()
            resolved = await self._resolve(attachment)
        except AgentlsError as error:
            if error.type == "permission.rejected":
                raise
            name = PurePath(attachment.path or "").name
            raise _invalid(error.message if name in error.message else f"{attachment.path}: {error.message}") from None
        if attachment.type not in ("text", "image"):
            return resolved, attachment
        name, media_type, data = resolved[0]
        again = stored(Attached(name=name, media_type=media_type, blob=digest(data)))
        return resolved, again.model_copy(update={"mention": attachment.mention})

    async def _resolve(self, attachment: Attachment) -> list[Resolved]:
        match attachment:
            case Attachment(type="file", path=str(name)):
                return [await self._file(name, attachment.start_line, attachment.end_line)]
            case Attachment(type="text" | "image", blob=str(blob), session_id=str(owner)):
                name = attachment.path or attachment.type
                if (data := self.blobs.get(owner, blob)) is None:
                    raise _invalid(f"{name} is no longer stored, as its session was deleted. Attach it again.")
                return [await _image(name, data) if attachment.type == "image" else (name, "text/plain", data)]
            case Attachment(type="text", text=str(text)):
                return [_text(attachment.path or "text", text)]
            case Attachment(type="image", data=str(encoded)):
                return [await _image(attachment.path or "image", _from_base64(encoded))]
            case Attachment(type="hunk", hunk_id=str(hunk_id)):
                return [await self._hunk(hunk_id, attachment.path)]
            case Attachment(type="resource", path=str(name)):
                return await self._resource(name)
        field = {"resource": "path", "hunk": "hunkId", "file": "path", "text": "text", "image": "data"}[attachment.type]
        raise _invalid(f"An attachment of type {attachment.type} needs `{field}`.")

    async def _file(self, name: str, first: int | None, last: int | None) -> Resolved:
        path = self._allowed(name)
        label = display(path, self.workspace)
        if isinstance(path, Path) and os.path.isdir(reach(path)):
            return _text(f"{label}/", await anyio.to_thread.run_sync(_listing, path, self.policy))
        file = await self._read(path)
        if file.data and is_image(file.data) and not file.data.isascii():
            return await _image(label, file.data)
        if file.decoded.binary:
            raise _invalid(f"{label} is a binary file. Only text and images can be attached.")
        first = first or (last and 1)
        if first and last and last < first:
            raise _invalid(f"The range of {label} ends at line {last}, before its start at line {first}.")
        notebook = None if first else await sized(len(file.text), opened, file)
        text = notebook.view if notebook else file.text
        shown = await sized(len(text), page, text, first or 1, last - first + 1 if first and last else None)
        text = "\n".join(shown.rows) if shown.lines.stop == last else shown.text
        notes = "".join(f"\n({note})" for note in file.notes)
        return _text(f"{label}:{first}-{last or ''}" if first else label, text + notes)

    async def _selection(self) -> tuple[list[Resolved], Attachment]:
        editor = self.files.editor(self.client_id)
        focus = editor and editor.focus
        if not editor or not focus or not focus.selection or not focus.lines or len(set(focus.selection)) == 1:
            raise _invalid("Nothing is selected. Select some text in the editor, or attach the file.")
        path = self._allowed(str(focus.path))
        document = editor.buffers.get(focus.path) or Document((await self._read(focus.path)).text, editor.encoding)
        first, last = focus.lines
        shown = _text(f"{display(path, self.workspace)}:{first}-{last}", document.between(*focus.selection))
        return [shown], Attachment(type="file", path=str(path), start_line=first, end_line=last)

    async def _hunk(self, hunk_id: str, name: str | None) -> Resolved:
        path = None if name is None else self._allowed(name)
        selection = Selection(edit_ids=dict.fromkeys(hunk_id.split(JOINER)), path=path)
        listing = await self.changes(Asker(self.workspace, self.client_id, "never"), selection)
        if not (change := next((each for each in listing.items if each.hunks), None)):
            raise _invalid("That hunk is no longer under review. Attach its lines instead.")
        label = f"{display(self._allowed(change.path), self.workspace)}:{change.hunks[0].start_line}"
        return _text(f"hunk {label}", f"The message is a comment on this change of yours:\n{change.diff}")

    async def _resource(self, name: str) -> list[Resolved]:
        with anyio.move_on_after(RESOURCE_SECONDS):
            found = await self.servers.read_resource(name, self.env, partial(self._permit, name))
            if len(found.output) > MAX_RESOURCE:
                raise _invalid(f"{name} has over {MAX_RESOURCE:,} characters. Ask the agent to read it instead.")
            return [_text(name, found.output), *((name, image.media_type, image.data) for image in found.images)]
        raise _invalid(f"{name} was not read in {RESOURCE_SECONDS} s. Ask the agent to read it instead.")

    def _allowed(self, name: str) -> FileId:
        path, needs = locate("read", name, self.workspace, self.files)
        self._permit(name, needs)
        return path

    def _permit(self, name: str, needs: list[Need]) -> None:
        decision = self.policy.judge(*needs)
        if decision.verdict == "deny" or (decision.verdict == "ask" and not self.consenting):
            why = decision.reason or "Reading it needs a permission that this client cannot give."
            raise AgentlsError("permission.rejected", f"{name} cannot be attached. {why}")

    async def _read(self, path: FileId) -> Snapshot:
        file = await self.files.read(path, prefer=self.client_id)
        if file.data is None:
            raise _invalid(f"{display(path, self.workspace)} does not exist, so it cannot be attached.")
        return file


def stored(attached: Attached) -> Attachment:
    kind: Literal["image", "text"] = "image" if attached.media_type.startswith("image/") else "text"
    return Attachment(type=kind, path=attached.name, media_type=attached.media_type, blob=attached.blob)


def _text(name: str, text: str) -> Resolved:
    return name, "text/plain", text.encode(errors="replace")


async def _image(name: str, data: bytes) -> Resolved:
    image = await anyio.to_thread.run_sync(fit_image, data)
    return name, image.media_type, image.data


def _from_base64(encoded: str) -> bytes:
    if len(encoded) > MAX_FILE_BYTES * 4 // 3:
        raise _invalid(f"The image is larger than {MAX_FILE_BYTES // 10**6} MB.")
    try:
        return base64.b64decode("".join(encoded.rpartition("base64,")[2].split()), validate=True)
    except ValueError:
        raise _invalid("The image's `data` is not base64.") from None


def _listing(folder: Path, policy: Policy) -> str:
    names = listing(folder, policy)
    more = f"\n({len(names) - MAX_ENTRIES} more)" if len(names) > MAX_ENTRIES else ""
    return "\n".join(names[:MAX_ENTRIES]) + more


def _invalid(message: str) -> AgentlsError:
    return AgentlsError("attachment.invalid", message)

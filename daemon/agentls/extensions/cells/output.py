"""Turns a cell's messages into its result, and serves its `host` calls."""

import base64
import json
import mimetypes
from typing import Any

from anyio import to_thread

from agentls.extensions.cells.host import MAX_ARTIFACT_BYTES, REQUEST
from agentls.process.output import LiveOutput, readable
from agentls.providers.types import Image
from agentls.tools.base import ToolContext, ToolResult, noted
from agentls.workspace.files.images import fit_image
from agentls_protocol.errors import AgentlsError

_MAX_IMAGES = 8
_MAX_NAME = 200
_END_OF_INPUT = "\x04"
"""ipykernel makes an EOFError of it: as for a command, nobody is there to type."""
_TEXT_TYPES = ("text/plain", "text/markdown", "application/json", "text/html")


class CellOutput:
    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self.live = LiveOutput(context.stream)
        self._at_line_start = True
        self._images: list[str] = []
        self._failed = False

    async def take(self, kind: str, content: dict[str, Any]) -> str | None:
        if kind == "stream":
            self._write(content.get("text", ""))
        elif kind in ("execute_result", "display_data"):
            self._display(content.get("data", {}))
        elif kind == "error":
            self._failed = True
            self._write_line(_traceback(content))
        elif kind == "execute_reply":
            self._failed |= content.get("status") != "ok"
            for payload in content.get("payload") or ():  # the help that `name?` asks for
                self._display(payload.get("data", {}))
        elif kind == "input_request":
            before, marked, request = content.get("prompt", "").partition(REQUEST)
            return json.dumps(await self._serve(request)) if marked and not before else _END_OF_INPUT
        return None

    async def result(self, *notes: str) -> ToolResult:
        images: list[Image] = []
        for number, encoded in enumerate(self._images, 1):
            try:
                images.append(await to_thread.run_sync(fit_image, base64.b64decode(encoded)))
            except (AgentlsError, ValueError, TypeError):
                notes += (f"Image {number} is damaged, and is not shown.",)
        return noted((await self.live.read()).rstrip(), *notes, images=images, exit_code=1 if self._failed else None)

    def _display(self, forms: dict[str, Any]) -> None:
        if image := forms.get("image/png") or forms.get("image/jpeg"):
            if len(self._images) < _MAX_IMAGES:
                self._images.append(image)
                self._write_line(f"[image {len(self._images)}]")
            else:
                self._write_line(f"[an image is left out: a cell shows {_MAX_IMAGES} at most]")
        elif (text := next((forms[form] for form in _TEXT_TYPES if form in forms), None)) is not None:
            self._write_line(text if isinstance(text, str) else json.dumps(text))

    def _write_line(self, text: str) -> None:
        self._write(("" if self._at_line_start else "\n") + text.rstrip("\n") + "\n")

    def _write(self, text: str) -> None:
        if data := text.encode(errors="replace"):
            self.live.add(data)
            self._at_line_start = data.endswith(b"\n")

    async def _serve(self, text: str) -> dict[str, Any]:
        try:
            request = json.loads(text.encode(errors="replace"))
            if "submit" in request:
                await self._context.submit(request["submit"])
                self._write_line("[submitted the result]")
                return {}
            return self._save(request["name"], base64.b64decode(request["data"]), request["mediaType"])
        except AgentlsError as error:
            return {"error": error.message}
        except (ValueError, KeyError, TypeError, RecursionError):
            return {"error": "The host cannot read this request."}

    def _save(self, name: str, data: bytes, media_type: str | None) -> dict[str, Any]:
        if not (0 < len(name) <= _MAX_NAME and name.isprintable() and len(data) <= MAX_ARTIFACT_BYTES):
            return {"error": f"An artifact's name is one line of up to {_MAX_NAME} characters."}
        if len(str(media_type)) > _MAX_NAME:
            return {"error": f"An artifact's media type may have {_MAX_NAME} characters at most."}
        media_type = str(media_type or mimetypes.guess_type(name)[0] or "application/octet-stream")
        artifact = self._context.save_artifact(name, media_type, data)
        self._write_line(f"[saved the artifact {artifact.name}, version {artifact.version}]")
        return {"name": artifact.name, "version": artifact.version, "size": artifact.size}


def _traceback(error: dict[str, Any]) -> str:
    """Some kernels put the error itself into the traceback, and some do not."""
    text = readable("\n".join(error.get("traceback") or ()).encode(errors="replace"))
    name, value = error.get("ename", ""), error.get("evalue", "").strip()
    return text if text and value.partition("\n")[0] in text else f"{name}: {value}\n{text}"

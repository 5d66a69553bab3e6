"""What a server sends back, as text and images for the model."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import mcp_types as types

from agentls.providers.types import Image
from agentls.text.encoding import decode
from agentls.tools.base import ToolError, ToolResult
from agentls.workspace.files.images import fit_image
from agentls_protocol._json import check_values
from agentls_protocol.errors import AgentlsError

_MAX_IMAGES = 8
_KINDS = ("text", "image", "audio", "resource", "resource_link")
_Contents = types.TextResourceContents | types.BlobResourceContents


def mended(result: dict[str, Any]) -> dict[str, Any]:
    """The SDK would refuse all of it over one part, though the call has had its effects."""
    if (structured := result.get("structuredContent")) is not None:
        data = structured if isinstance(structured, dict) else {"result": structured}
        result = result | {"content": result.get("content") or [], "structuredContent": data}
    if isinstance(blocks := result.get("content"), list):
        result = result | {"content": list(map(_known, blocks))}
    return result


def _known(block: Any) -> Any:
    if isinstance(block, dict) and (kind := block.get("type")) not in _KINDS:
        return {"type": "text", "text": f"[{str(kind)[:100]}, not shown]"}
    return block


def of_call(result: types.CallToolResult) -> ToolResult:
    """Blocking."""
    text, images = _read(result.content)
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        text = f"{text}\n{json.dumps(result.structured_content, ensure_ascii=False)}".strip()
    if result.is_error:
        raise ToolError(text or "The tool failed, and its server gave no reason.")
    return ToolResult(text or "(no output)", images=images)


def of_resource(contents: Sequence[_Contents]) -> ToolResult:
    """Blocking."""
    if len(contents) == 1 and isinstance(contents[0], types.TextResourceContents):
        return ToolResult(contents[0].text or "(empty)")
    text, images = _read([types.EmbeddedResource(resource=each) for each in contents])
    if contents and not images and all(_text_of(each) is None for each in contents):
        kind = contents[0].mime_type or "binary data"
        raise ToolError(f"{contents[0].uri} holds {kind}. Only text and images can be read.")
    return ToolResult(text or "(empty)", images=images)


def as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[{block.name}]({block.uri}) {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=resource):
            text = _text_of(resource)
            return f"[{resource.uri}: binary content, not shown]" if text is None else f"{resource.uri}:\n{text}"
    return f"[{block.type}, not shown]"


def _text_of(contents: _Contents) -> str | None:
    """A blob is judged as a file is, since servers send JSON, YAML and code under all sorts of types."""
    if isinstance(contents, types.TextResourceContents):
        return contents.text
    with suppress(ValueError):
        if not (decoded := decode(base64.b64decode(contents.blob))).binary:
            return decoded.text
    return None


def _read(blocks: Sequence[types.ContentBlock]) -> tuple[str, list[Image]]:
    lines: list[str] = []
    images: list[Image] = []
    for block in blocks:
        if (image := _image_in(block)) and len(images) < _MAX_IMAGES:
            try:
                images.append(fit_image(base64.b64decode(image[1])))
                lines.append("[image]")
            except (AgentlsError, ValueError):
                lines.append(f"[an image that cannot be shown: {image[0]}]")
        else:
            lines.append(as_text(block))
    return "\n".join(lines), images


def _image_in(block: types.ContentBlock) -> tuple[str, str] | None:
    match block:
        case types.ImageContent():
            return block.mime_type, block.data
        case types.EmbeddedResource(resource=types.BlobResourceContents(mime_type=str(kind), blob=data)):
            return (kind, data) if kind.startswith("image/") else None
    return None


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Servers should send the data as text too. The SDKs put what is no object under `result`."""
    parsed = [_json_or_text(text) for text in texts]
    plain = [texts, parsed, *texts, *parsed] if texts else []
    return any(structured in (each, {"result": each}) for each in plain)


def _json_or_text(text: str) -> Any:
    try:
        check_values(text.encode(errors="replace"))
        return json.loads(text)
    except (ValueError, RecursionError):
        return text

"""ACP's content blocks as a prompt, and a turn's end as its answer."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from agentls.server.acp.params import Block
from agentls.workspace.files.paths import absolute, display
from agentls_protocol.base import Error
from agentls_protocol.errors import AgentlsError
from agentls_protocol.messages import Attachment
from agentls_protocol.sessions import RunResult

_LINES = re.compile(r"#L([1-9]\d{0,8})(?:[:-]L?([1-9]\d{0,8}))?$")


def read_prompt(blocks: Sequence[Block], workspace: Path) -> tuple[str, list[Attachment]]:
    """A mention stays in the text, as `@name`, where the user put it."""
    text, attachments = "", []
    for previous, block in zip([None, *blocks], blocks, strict=False):
        if block.type == "text":
            text += ("\n" if previous and previous.type == "text" else "") + block.text
        elif block.type == "image":
            attachments.append(Attachment(type="image", data=block.data))
        else:
            name, attachment = _mention(block, workspace)
            text += f"{' ' * bool(text[-1:].strip())}@{name}"
            attachments += [attachment] if attachment else []
    return text, attachments


def _mention(block: Block, workspace: Path) -> tuple[str, Attachment | None]:
    resource = block.resource
    uri = resource.uri if resource else block.uri
    if not uri:
        raise AgentlsError("rpc.invalid-params", f"A block of type {block.type} needs a `uri`.")
    path = absolute(uri, workspace) if uri.startswith("file:/") else None
    name = display(Path(path), workspace) if path else uri
    first = last = None
    if path and (lines := _LINES.search(uri)):
        first, last = int(lines[1]), int(lines[2] or lines[1])
        name += f":{first}-{last}"
    if resource and resource.text is not None:
        return name, Attachment(type="text", path=name, text=resource.text)
    if resource and (resource.mime_type or "").startswith("image/"):
        return name, Attachment(type="image", path=name, data=resource.blob)
    if path and os.path.exists(path):
        return name, Attachment(type="file", path=path, start_line=first, end_line=last)
    return name, None


def stop_reason(result: RunResult, last_finish: str | None) -> str:
    """Raises the turn's error if ACP has no reason for it."""
    match result.outcome:
        case "completed":
            return "end_turn"
        case "interrupted":
            return "cancelled"
        case "step-limit" | "cost-limit" | "no-progress":
            return "max_turn_requests"
    error = result.error or Error(type="unknown", message="The turn failed.")
    if error.type == "provider.content-filter":
        return "refusal"
    if error.type == "provider.invalid-output" and last_finish == "length":
        return "max_tokens"
    raise AgentlsError(error.type, error.message)

"""What an editor tells the daemon beyond LSP."""

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.editor import Focus
from agentls.workspace.paths import from_uri
from agentls_protocol import methods
from agentls_protocol.editor import FocusParams
from agentls_protocol.errors import AgentlsError


@handles(methods.EDITOR_FOCUS)
async def focus(client: Client, params: FocusParams) -> None:
    editor = client.services.files.editor(client.id)
    if editor is None:
        raise AgentlsError("rpc.not-initialized", "Send `initialize` before editor.focus.")
    points = [params.selection.start, params.selection.end] if params.selection else []
    ends = sorted((point.line, point.character) for point in points)
    editor.focus = Focus(from_uri(params.uri), (ends[0], ends[1]) if ends else None) if params.uri else None

"""What an editor tells the daemon beyond LSP."""

from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.workspace.files.editor import Focus
from agentls_protocol import methods
from agentls_protocol.editor import FocusParams
from agentls_protocol.errors import AgentlsError


@handles(methods.EDITOR_FOCUS)
async def focus(client: Client, params: FocusParams) -> None:
    editor = client.services.files.editor(client.id)
    if editor is None:
        raise AgentlsError("rpc.not-initialized", "Send `initialize` before editor.focus.")
    editor.focus = Focus.of(params.uri, params.selection) if params.uri else None

"""One connection's language server: its life cycle, and which features it has."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, cast

from lsprotocol import types
from pygls.capabilities import ServerCapabilitiesBuilder
from pygls.lsp.server import LanguageServer

from agentls.server.client import Client
from agentls.server.connection import Message
from agentls.server.lsp.actions import Commands
from agentls.server.lsp.findings import Findings
from agentls.server.lsp.protocol import CONVERTER, EditorProtocol, Introduction
from agentls.server.lsp.synced_editor import LspEditor
from agentls.server.lsp.windows import Windows
from agentls_protocol import __version__
from agentls_protocol._json import dig
from agentls_protocol.errors import AgentlsError


class LspServer:
    def __init__(self, client: Client) -> None:
        self._client, connection = client, client.connection
        server = LanguageServer(
            "agentls", __version__, protocol_cls=EditorProtocol, converter_factory=lambda: CONVERTER
        )
        self._protocol = cast(EditorProtocol, server.protocol)
        self._protocol.serve(connection)
        self._feature = self._protocol.feature
        self._feature(types.INITIALIZE, self._initialize)
        self._feature(types.SHUTDOWN, self._shutdown)
        self._feature(types.EXIT, lambda params: connection.finish())
        self._editor: LspEditor | None = None
        self._findings: Findings | None = None
        self._syncing: list[Callable[[], Awaitable[None]]] = []
        self._introduced = self._shut_down = False
        connection.codes = connection.codes | {"rpc.not-initialized": types.ErrorCodes.ServerNotInitialized}

    async def receive(self, message: Message) -> None:
        method = message["method"]
        if self._shut_down and method not in (types.EXIT, types.SHUTDOWN):
            raise AgentlsError("rpc.invalid-request", "This connection has been shut down. Send `exit`.")
        if method in self._protocol.fm.features:
            try:
                await self._protocol.receive(message)
            except AgentlsError:
                uri = str(dig(message, "params", "textDocument", "uri"))
                if method == types.TEXT_DOCUMENT_DID_CHANGE and self._editor and uri in self._editor.by_uri:
                    self._editor.forget(uri)  # our copy is wrong now, and an edit made from it would be too
                    advice = f"Could not follow a change to {uri}. Close it and open it again."
                    self._protocol.tell(advice, types.MessageType.Error)
                raise
            if self._syncing:  # awaited here: as a task of pygls's, the next change would overtake it
                await self._syncing.pop()()
        elif "id" in message and not self._introduced and method in types.METHOD_TO_TYPES:
            raise AgentlsError("rpc.not-initialized", f"Send `initialize` before {method}.")
        elif "id" in message:
            raise AgentlsError("rpc.method-not-found", f"There is no method {method[:100]!r} on this connection.")

    def _initialize(self, params: Any) -> types.InitializeResult:
        if self._introduced:
            raise AgentlsError("rpc.invalid-request", "`initialize` may be sent only once.")
        self._introduced, client = True, self._client
        # It is sent once and starts from `full`, so access only ever goes down; with mistyped options, all the way.
        client.access = "observe"
        said = self._protocol.said = Introduction(params)
        client.access = said.options.access if said.options else "full"
        general = types.GeneralClientCapabilities(position_encodings=said.encodings or None)
        capabilities = types.ClientCapabilities(general=general)
        encoding = types.PositionEncodingKind(ServerCapabilitiesBuilder.choose_position_encoding(capabilities))
        commands = []
        if client.access != "observe":
            self._attach(editor := LspEditor(client, self._protocol, encoding.value))
            if said.options is None or said.options.commands:
                findings = self._findings = Findings(client, self._protocol, editor)
                commands = self._offer(Commands(client, Windows(client, self._protocol), editor, findings))
        features = self._protocol.fm
        built = ServerCapabilitiesBuilder(
            capabilities,
            set(features.features),
            features.feature_options,
            commands,
            types.TextDocumentSyncKind.Incremental if self._editor else types.TextDocumentSyncKind.None_,
            position_encoding=encoding,
        ).build()  # type: ignore[no-untyped-call]
        if not commands:
            built.execute_command_provider = None
        return types.InitializeResult(built, self._protocol.server_info)

    def _attach(self, editor: LspEditor) -> None:
        def in_order(handler: Callable[[Any], Awaitable[None]]) -> Callable[[Any], None]:
            return lambda params: self._syncing.append(partial(handler, params))

        self._editor = editor
        self._feature(types.TEXT_DOCUMENT_DID_OPEN, in_order(editor.did_open))
        self._feature(types.TEXT_DOCUMENT_DID_CHANGE, in_order(editor.did_change))
        self._feature(types.TEXT_DOCUMENT_DID_SAVE, editor.did_save, types.SaveOptions(include_text=False))
        self._feature(types.TEXT_DOCUMENT_DID_CLOSE, editor.did_close)
        self._feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, editor.did_change_folders)
        self._client.services.files.attach(editor)
        self._client.connection.on_close(self._detach)

    def _offer(self, commands: Commands) -> list[str]:
        self._feature(types.INITIALIZED, commands.initialized)
        self._feature(types.TEXT_DOCUMENT_CODE_ACTION, commands.code_actions, types.CodeActionOptions())
        self._feature(types.WORKSPACE_EXECUTE_COMMAND, commands.execute)
        self._feature(types.WINDOW_WORK_DONE_PROGRESS_CANCEL, commands.cancel_progress)
        return list(commands.table)

    def _detach(self) -> None:
        if self._findings:
            self._findings.close()
        if self._editor:
            self._client.services.files.detach(self._editor)

    def _shutdown(self, params: None) -> None:
        self._shut_down = True
        self._detach()


# The converter generates its code on first use. This module is imported in a thread, so here that stalls nobody.
for _type in (types.DidOpenTextDocumentParams, types.DidChangeTextDocumentParams, types.CodeActionParams):
    CONVERTER.get_structure_hook(_type)
for _result in (types.InitializeResult, types.ApplyWorkspaceEditParams, types.TextEdit):
    CONVERTER.get_unstructure_hook(_result)

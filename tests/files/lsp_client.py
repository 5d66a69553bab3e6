"""pytest-lsp clients that reach the daemon through the real `agentls stdio`."""

from contextlib import asynccontextmanager

import anyio
from lsprotocol import types
from pygls.protocol import default_converter
from pygls.workspace import PositionCodec, TextDocument
from pytest_lsp import ClientServerConfig, LanguageClient, client_capabilities
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

CONVERTER = default_converter()


class Editor(LanguageClient):
    """Its buffers are pygls's documents, so its positions owe nothing to the daemon's code."""

    def __init__(self):
        super().__init__(converter_factory=lambda: CONVERTER)
        self.documents = {}
        self.dialogs = []
        self.choose = lambda dialog: None
        self._news = anyio.Event()
        features = {
            **DEFAULT_CLIENT_FEATURES,
            types.WORKSPACE_APPLY_EDIT: Editor._apply_edit,
            types.WINDOW_SHOW_MESSAGE_REQUEST: Editor._dialog,
        }
        register_lsp_features(self, {method: self._noticing(handler) for method, handler in features.items()})

    def _noticing(self, handler):
        def handle(params):
            self._news.set()
            return handler(self, params)

        return handle

    async def until(self, condition):
        with anyio.fail_after(60):
            while not condition():
                self._news = anyio.Event()
                await self._news.wait()

    async def open(self, path):
        text = path.read_bytes().decode()
        self.documents[path.as_uri()] = TextDocument(
            path.as_uri(), text, 1, position_codec=PositionCodec(self.encoding)
        )
        item = types.TextDocumentItem(path.as_uri(), "python", 1, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await self.sync()

    def text(self, path):
        return self.documents[path.as_uri()].source

    async def type(self, path, line, character, text):
        at = types.Position(line, character)
        self._change(path.as_uri(), [types.TextEdit(types.Range(at, at), text)])
        await self.sync()

    async def sync(self):
        await self.protocol.send_request_async("daemon.status", {})

    async def actions(self, path, line, **context):
        at = types.Position(line, 0)
        context = types.CodeActionContext(**{"diagnostics": [], **context})
        params = types.CodeActionParams(types.TextDocumentIdentifier(path.as_uri()), types.Range(at, at), context)
        return {action.title: action for action in await self.text_document_code_action_async(params)}

    async def act(self, path, line, title, **context):
        command = (await self.actions(path, line, **context))[f"agentls: {title}"]
        await self.command(command.command, *command.arguments)

    async def command(self, name, *arguments):
        await self.workspace_execute_command_async(types.ExecuteCommandParams(name, list(arguments)))

    def _change(self, uri, edits):
        document = self.documents[uri]
        changes = [types.TextDocumentContentChangePartial(edit.range, edit.new_text) for edit in reversed(edits)]
        for change in changes:
            document.apply_change(change)
        document.version += 1
        identifier = types.VersionedTextDocumentIdentifier(document.version, uri)
        self.text_document_did_change(types.DidChangeTextDocumentParams(identifier, changes))

    def _apply_edit(self, params):
        for uri, edits in (params.edit.changes or {}).items():
            self._change(uri, edits)
        for change in params.edit.document_changes or ():
            if change.text_document.version != self.documents[change.text_document.uri].version:
                return types.ApplyWorkspaceEditResult(applied=False)
            self._change(change.text_document.uri, change.edits)
        return types.ApplyWorkspaceEditResult(applied=True)

    def _dialog(self, params):
        self.dialogs.append(params)
        return self.choose(params)


@asynccontextmanager
async def lsp_editor(agentls, like="visual-studio-code", *, encoding=None, options=None, capabilities=None):
    """`like` names one of the real editors whose capabilities pytest-lsp has recorded."""
    capabilities = capabilities or client_capabilities(like)
    if encoding:
        capabilities.general = types.GeneralClientCapabilities(position_encodings=[encoding])
    editor = await ClientServerConfig([agentls.command, "stdio"], Editor, agentls.env).start()
    try:
        folders = [types.WorkspaceFolder(agentls.workspace.as_uri(), "workspace")]
        params = types.InitializeParams(capabilities, workspace_folders=folders, initialization_options=options)
        params.client_info = types.ClientInfo(like)
        editor.server = (await editor.initialize_session(params)).capabilities
        editor.encoding = editor.server.position_encoding
        yield editor
    finally:
        await editor.shutdown_session()
        await editor.stop()

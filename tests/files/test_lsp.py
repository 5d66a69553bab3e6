"""The LSP endpoint's life cycle, its access levels, and editors with more or less of the protocol."""

import gc

import anyio
import pytest
from lsprotocol import types
from pygls.protocol import JsonRPCProtocol

from agentls.server.lsp.protocol import EditorProtocol
from agentls_client._wire import Endpoint
from agentls_protocol.errors import AgentlsError
from tests.files.lsp_client import lsp_editor
from tests.helpers.calls import edit_input
from tests.helpers.checks import refusal
from tests.helpers.turns import propose, tool_error, tool_output
from tests.server.raw import raw, request

pytestmark = pytest.mark.agentls(in_process=True)


async def test_two_editors_at_once_each_count_positions_their_own_way(agentls):
    agentls.seed({"a.py": "s = '😀é' + x\r\n", "b.py": "s = '😀é' + x\n"})
    a, b = agentls.workspace / "a.py", agentls.workspace / "b.py"
    chat = await agentls.chat(mode="all")
    async with lsp_editor(agentls, "neovim", encoding="utf-8") as one, lsp_editor(agentls, encoding="utf-16") as two:
        assert (one.encoding, two.encoding) == ("utf-8", "utf-16")
        for editor in (one, two):
            await editor.open(a)
            await editor.open(b)
        await one.type(a, 0, 11, "𝄞")
        await two.type(b, 0, 8, "𝄞")
        for name in ("a.py", "b.py"):
            await tool_output(agentls, chat, "edit", **edit_input(name, "𝄞' + x", "𝄞' + y"))

        assert (one.text(a), two.text(a)) == ("s = '😀é𝄞' + y\r\n", "s = '😀é' + x\r\n")
        assert (two.text(b), one.text(b)) == ("s = '😀é𝄞' + y\n", "s = '😀é' + x\n")
    assert await tool_output(agentls, chat, "read", path="b.py") == "1\ts = '😀é' + x"


async def test_the_daemon_saves_a_clean_buffer_for_an_editor_that_cannot_be_asked_to(agentls):
    agentls.seed({"a.py": "x = 1\n"})
    path, chat = agentls.workspace / "a.py", await agentls.chat(mode="all")
    capabilities = types.ClientCapabilities(workspace=types.WorkspaceClientCapabilities(apply_edit=True))
    async with lsp_editor(agentls, capabilities=capabilities) as editor:
        await editor.open(path)
        for old, new in ("12", "23"):
            assert await tool_output(agentls, chat, "edit", **edit_input("a.py", old, new)) == "Edited a.py."
            assert editor.text(path) == path.read_text() == f"x = {new}\n"

        await editor.type(path, 1, 0, "y = 0\n")
        assert "not saved" in await tool_output(agentls, chat, "edit", **edit_input("a.py", "3", "4"))
        assert (editor.text(path), path.read_text()) == ("x = 4\ny = 0\n", "x = 3\n")


async def test_an_editor_that_takes_no_edits_still_never_loses_unsaved_work(agentls):
    agentls.seed({"a.py": "x = 1\n", "b.py": "x = 1\n"})
    chat = await agentls.chat(mode="all")
    async with lsp_editor(agentls, capabilities=types.ClientCapabilities()) as editor:
        await editor.open(agentls.workspace / "a.py")
        await editor.open(agentls.workspace / "b.py")
        await editor.type(agentls.workspace / "b.py", 1, 0, "y = 0\n")

        await tool_output(agentls, chat, "edit", **edit_input("a.py", "1", "2"))
        assert "unsaved changes" in await tool_error(agentls, chat, "edit", **edit_input("b.py", "1", "2"))
    assert agentls.snapshot() == {"a.py": "x = 2\n", "b.py": "x = 1\n"}


async def test_shutdown_and_exit_end_only_that_connection(agentls):
    agentls.seed({"a.py": "saved\n"})
    editor = await agentls.editor()
    await editor.open("a.py", "unsaved\n")
    assert await editor.call("shutdown") is None
    assert await tool_output(agentls, await agentls.chat(), "read", path="a.py") == "1\tsaved"
    assert (await refusal(editor.call("textDocument/hover"))).type == "rpc.invalid-request"
    await editor.aclose()
    assert (await agentls.client.call("daemon.status"))["pid"]


async def test_every_request_gets_a_reply_that_names_the_mistake(agentls):
    assert (await refusal(agentls.client.call("textDocument/codeAction"))).type == "rpc.not-initialized"
    editor = await agentls.editor(plain=True)
    assert (await refusal(editor.call("textDocument/hover"))).type == "rpc.method-not-found"
    error = await refusal(editor.call("textDocument/codeAction", textDocument={"uri": 5}))
    assert error.type == "rpc.invalid-params" and "range" in error.message and "Traceback" not in error.message


@pytest.mark.parametrize(
    "introduction",
    [
        {},
        {"capabilities": [], "initializationOptions": {"agentls": []}, "workspaceFolders": None},
        {"capabilities": {"general": {"positionEncodings": ["ebcdic"]}, "textDocument": {"hover": 7}}, "rootUri": 3},
    ],
    ids=["nothing", "Lua's empty tables", "junk in what is not used"],
)
async def test_initialize_takes_any_introduction(agentls, introduction):
    result = await agentls.client.call("initialize", **introduction)
    assert result["serverInfo"]["name"] == "agentls"
    assert result["capabilities"]["positionEncoding"] == "utf-16"
    assert result["capabilities"]["textDocumentSync"]["change"] == types.TextDocumentSyncKind.Incremental


async def test_a_change_that_cannot_be_read_ends_trust_in_that_buffer(agentls):
    agentls.seed({"a.py": "saved\n"})
    editor = await agentls.editor()
    await editor.open("a.py", "unsaved\n")
    document = {"uri": editor.uri("a.py"), "version": 1}
    await editor.notify("textDocument/didChange", textDocument=document, contentChanges=[{"range": {}, "text": "x"}])

    assert "Close it and open it again" in (await editor.until("window/showMessage"))["message"]
    assert await tool_output(agentls, await agentls.chat(), "read", path="a.py") == "1\tsaved"


async def test_a_change_may_carry_the_whole_text(agentls):
    editor = await agentls.editor()
    await editor.open("a.py", "one\n")
    document = {"uri": editor.uri("a.py"), "version": 1}
    await editor.notify("textDocument/didChange", textDocument=document, contentChanges=[{"text": "two\n"}])
    assert "1\ttwo" in await tool_output(agentls, await agentls.chat(client=editor), "read", path="a.py")


@pytest.mark.parametrize("access", ["observe", "prompt", "mistyped"])
async def test_access_cannot_be_raised_again(agentls, access):
    client, chat = await agentls.connect(), await agentls.chat()
    for step, asked in [("initialize", access), ("initialize", "full"), ("shutdown", None), ("initialize", "full")]:
        try:
            await client.call(step, initializationOptions={"agentls": {"access": asked}})
        except AgentlsError as error:
            assert error.type == ("rpc.invalid-params" if asked == "mistyped" else "rpc.invalid-request")
        assert (await refusal(client.call("session.delete", sessionId=chat.id))).type == "access.denied"


async def test_commands_do_not_get_round_lowered_access(agentls):
    agentls.seed({"a.py": "x = 1\n"})
    turn = await propose(agentls, await agentls.chat(), "edit", **edit_input("a.py", "1", "2"))
    client = await agentls.connect()
    options = {"agentls": {"access": "prompt", "commands": True}}
    await client.call("initialize", rootUri=agentls.workspace.as_uri(), initializationOptions=options)
    await client.call("workspace/executeCommand", command="agentls.continue")

    for command, arguments in [("agentls.answer", ["once"]), ("agentls.undo", [])]:
        error = await refusal(client.call("workspace/executeCommand", command=command, arguments=arguments))
        assert error.type == "access.denied"
    assert [ask["id"] for ask in (await client.call("ask.list"))["items"]] == [turn.ask.id]


@pytest.mark.parametrize("access", ["observe", "prompt"])
async def test_a_lowered_clients_buffers_reach_neither_other_sessions_nor_the_disk(agentls, access):
    agentls.seed({"a.py": "x = 1\n"})
    agentls.configure('save = "always"\n[permissions]\nallow = ["edit:a.py"]')
    editor = await agentls.editor(access=access, serves=[])
    await editor.open("a.py", "x = 1\nplanted\n")

    assert await tool_output(agentls, await agentls.chat(), "read", path="a.py") == "1\tx = 1"
    if access == "prompt":
        await tool_output(agentls, await agentls.chat(client=editor), "edit", **edit_input("a.py", "1", "2"))
        assert editor.text("a.py") == "x = 2\nplanted\n"
    assert agentls.snapshot() == {"a.py": "x = 1\n"}


async def test_a_client_with_a_plugin_is_offered_no_commands(agentls):
    capabilities = (await agentls.editor()).capabilities
    assert not {"executeCommandProvider", "codeActionProvider"} & set(capabilities)


async def test_a_handlers_bug_is_answered_without_its_traceback(agentls, monkeypatch):
    async def broken(self, params):
        raise RuntimeError("secret")

    monkeypatch.setattr("agentls.server.lsp.actions.Commands.execute", broken)
    monkeypatch.setattr("agentls.server.lsp.server.LspServer._detach", lambda self: self._shut_down and 1 / 0)
    editor = await agentls.editor(plain=True)
    for call in (editor.call("workspace/executeCommand", command="agentls.new"), editor.call("shutdown")):
        error = await refusal(call)
        assert error.type == "internal" and "secret" not in error.message and "division" not in error.message


async def test_pygls_keeps_nothing_of_messages_that_are_done_with(agentls):
    agentls.seed({"a.py": "x = 1\n"})
    editor = await agentls.editor(plain=True)
    await editor.open("a.py")
    for _ in range(20):
        await editor.notify("window/workDoneProgress/cancel", token="none")
    await tool_output(agentls, await agentls.chat(mode="all"), "edit", **edit_input("a.py", "1", "2"))

    protocols = [each for each in gc.get_objects() if type(each) is EditorProtocol]
    assert editor.text("a.py") == "x = 2\n" and protocols
    assert not any(each._request_futures or each._result_types for each in protocols)


async def test_a_cancelled_command_finishes_what_it_has_shielded(agentls, monkeypatch):
    began, may_end, ended = anyio.Event(), anyio.Event(), []

    async def execute(self, params):
        with anyio.CancelScope(shield=True):
            began.set()
            await may_end.wait()
            ended.append(True)
        await anyio.sleep_forever()

    monkeypatch.setattr("agentls.server.lsp.actions.Commands.execute", execute)
    wire = await Endpoint(agentls.env, "full", start=False).open()
    wire.post("initialize", {})
    await wire.flush()
    await wire.receive()
    command = wire.post("workspace/executeCommand", {"command": "agentls.new"})
    await wire.flush()
    await began.wait()
    wire.post("$/cancelRequest", {"id": command})
    await wire.flush()
    await wire.receive()
    may_end.set()

    assert (await wire.receive())["error"]["data"]["type"] == "rpc.cancelled" and ended
    wire.close()


async def test_pygls_dispatches_the_editors_messages_and_sends_it_our_requests(agentls, monkeypatch):
    seen = []

    def spy(name, method_of):
        real = getattr(JsonRPCProtocol, name)

        def call(self, first, *args, **kwargs):
            seen.append(method_of(first))
            return real(self, first, *args, **kwargs)

        monkeypatch.setattr(JsonRPCProtocol, name, call)

    spy("handle_message", lambda message: message.method)
    spy("send_request", str)
    agentls.seed({"a.py": "x = 1\n"})
    editor = await agentls.editor(plain=True)
    await editor.open("a.py")
    await tool_output(agentls, await agentls.chat(mode="all"), "edit", **edit_input("a.py", "1", "2"))

    assert editor.text("a.py") == "x = 2\n"
    assert {"initialize", "textDocument/didOpen", "workspace/applyEdit", "textDocument/didChange"} <= set(seen)


async def test_a_name_that_is_not_utf8_reaches_the_editor_as_json_that_it_can_parse(agentls):
    arguments = [{"uri": "file:///nowhere/caf%E9/a.py"}, "hello"]
    prompt = request("workspace/executeCommand", command="agentls.prompt", arguments=arguments)
    async with raw(agentls) as editor:
        await editor.exchange(request("initialize", clientInfo={"name": "helix"}))
        shown = await editor.exchange(prompt)

    assert shown["method"] == "window/showMessage" and "/nowhere/caf\ufffd " in shown["params"]["message"]

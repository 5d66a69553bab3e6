"""The connection that carries a script's requests and serves its tools."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup
from pydantic import BaseModel

from agentls_client import _stream
from agentls_client._replies import ConnectionLost, Message, result_of
from agentls_client._session import SessionHandle
from agentls_client._tasks import background
from agentls_client._tools import FunctionTool
from agentls_client._wire import Endpoint, Wire
from agentls_protocol import methods
from agentls_protocol.editor import Access
from agentls_protocol.errors import AgentlsError
from agentls_protocol.events import SessionChanged
from agentls_protocol.sessions import CreateParams, ListParams, Mode, Session
from agentls_protocol.status import CommandInfo, CommandListParams

P = TypeVar("P", bound=BaseModel)
R = TypeVar("R", bound=BaseModel)
Folder = str | os.PathLike[str]


@asynccontextmanager
async def connect(
    *, access: Access = "full", env: Mapping[str, str] | None = None, start: bool = True
) -> AsyncIterator["Client"]:
    """Finds the daemon, or starts it unless `start` is false.

    `env` (by default this process's) chooses the daemon, gives the provider keys and is the environment of the commands
    that this client's prompts lead to.
    """
    async with background() as tasks:
        client = Client(Endpoint(None if env is None else dict(env), access, start), tasks)
        try:
            await client._connected()
            yield client
        finally:
            client._close()


@dataclass
class _Pending:
    done: anyio.Event = field(default_factory=anyio.Event)
    reply: Message | None = None


@dataclass
class _Connection:
    wire: Wire
    pending: dict[int, _Pending] = field(default_factory=dict)
    serving: dict[int | str, anyio.CancelScope] = field(default_factory=dict)


class Client:
    """Made by `connect`. After a lost connection, the next request reconnects and offers the tools again."""

    def __init__(self, endpoint: Endpoint, tasks: TaskGroup) -> None:
        self.warning: str | None = None
        """Something to tell the user about this daemon, such as that it is of another version."""
        self._endpoint = endpoint
        self._tasks = tasks
        self._connection: _Connection | None = None
        self._connecting = anyio.Lock(fast_acquire=True)
        self._closed = False
        self._tools: dict[str | None, dict[str, FunctionTool]] = {}

    async def call(self, method: str, /, **params: Any) -> Any:
        """Any request, as JSON in and out."""
        return await self._exchange(await self._connected(), method, params)

    async def request(self, method: methods.Method[P, R], params: P) -> R:
        """A request from `agentls_protocol.methods`, typed."""
        if method.result is None:
            raise TypeError(f"{method.name} is a notification: send it with `notify`.")
        sent = params.model_dump(mode="json", exclude_unset=True)
        return method.result.model_validate(await self.call(method.name, **sent))

    async def notify(self, method: str, /, **params: Any) -> None:
        wire = (await self._connected()).wire
        wire.queue({"method": method, "params": params})
        await wire.flush()

    async def create_session(
        self,
        workspace: Folder = ".",
        *,
        title: str | None = None,
        agent: str | None = None,
        model: str | None = None,
        mode: Mode | None = None,
        tools: Sequence[str] | None = None,
        worktree: bool = False,
    ) -> SessionHandle:
        """With `worktree`, it works in a private copy of the project until you `apply` that."""
        params = CreateParams(
            workspace=os.path.abspath(workspace),
            title=title,
            agent=agent,
            model=model,
            mode=mode,
            tools=None if tools is None else list(tools),
            worktree=worktree or None,
        )
        return self.session((await self.request(methods.SESSION_CREATE, params)).id)

    def session(self, session_id: str) -> SessionHandle:
        return SessionHandle(self, session_id)

    async def sessions(self, workspace: Folder | None = None, *, query: str | None = None) -> AsyncGenerator[Session]:
        """The most recently active first, fetched a page at a time."""
        params = ListParams(workspace=None if workspace is None else os.path.abspath(workspace), query=query)
        while True:
            page = await self.request(methods.SESSION_LIST, params)
            for session in page.items:
                yield session
            if page.next_cursor is None:
                return
            params.cursor = page.next_cursor

    async def commands(self, workspace: Folder = ".", *, builtins: bool = False) -> list[CommandInfo]:
        """The slash commands that a prompt may start with; with `builtins`, also `/compact` and its like."""
        params = CommandListParams(workspace=os.path.abspath(workspace), builtins=builtins)
        return (await self.request(methods.COMMAND_LIST, params)).items

    def watch(self, workspace: Folder | None = None) -> AsyncGenerator[SessionChanged]:
        """Each change of a session's status, title or open asks, in one workspace or in all."""
        return _stream.watch(self._endpoint, {} if workspace is None else {"workspace": os.path.abspath(workspace)})

    async def register_tool(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        read_only: bool = False,
        timeout: float = 120,
        session_id: str | None = None,
    ) -> None:
        """Offers a function to the model, in one session or in all that this client prompts.

        A plain function runs in a thread. The model gets what it returns, as text or JSON, or what it raises.
        """
        tool = FunctionTool(function, name=name, read_only=read_only, timeout=timeout)
        await self._offer(await self._connected(), session_id, {tool.spec.name: tool})
        self._tools.setdefault(session_id, {})[tool.spec.name] = tool

    async def _offer(self, connection: _Connection, session_id: str | None, tools: dict[str, FunctionTool]) -> None:
        params: Message = {"tools": [tool.spec.model_dump(mode="json") for tool in tools.values()]}
        await self._exchange(connection, "tool.register", params | ({"sessionId": session_id} if session_id else {}))

    async def _connected(self) -> _Connection:
        async with self._connecting:
            if self._closed:
                raise AgentlsError("connection.closed", "This client is closed: use it inside its `async with` block.")
            # A script that was busy with blocking work has not yet heard that the daemon restarted meanwhile.
            if self._connection is not None and not self._connection.wire.ended:
                return self._connection
            connection = self._connection = _Connection(await self._endpoint.open())
            self.warning = connection.wire.warning
            self._tasks.start_soon(self._read, connection)
            for session_id, tools in list(self._tools.items()):
                with suppress(AgentlsError):  # its session may be gone
                    await self._offer(connection, session_id, tools)
            return connection

    def _close(self) -> None:
        self._closed = True
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._drop(self._connection)

    def _drop(self, connection: _Connection) -> None:
        if self._connection is connection:
            self._connection = None
        connection.wire.close()
        for pending in connection.pending.values():
            pending.done.set()
        for scope in connection.serving.values():
            scope.cancel()

    async def _exchange(self, connection: _Connection, method: str, params: Message) -> Any:
        request_id = connection.wire.post(method, params)
        pending = connection.pending[request_id] = _Pending()
        try:
            await connection.wire.flush()
            await pending.done.wait()
        except ConnectionLost:
            self._drop(connection)
        except anyio.get_cancelled_exc_class():
            connection.wire.queue({"method": "$/cancelRequest", "params": {"id": request_id}})
            raise
        finally:
            del connection.pending[request_id]
        if pending.reply is None:
            raise ConnectionLost
        return result_of(pending.reply, from_older=bool(connection.wire.warning))

    async def _read(self, connection: _Connection) -> None:
        try:
            with suppress(ConnectionLost):
                while True:
                    self._route(connection, await connection.wire.receive())
        finally:
            self._drop(connection)

    def _route(self, connection: _Connection, message: Message) -> None:
        if "method" not in message:
            if pending := connection.pending.get(message["id"]):
                pending.reply = message
                pending.done.set()
        elif "id" in message:
            connection.serving[message["id"]] = anyio.CancelScope()
            self._tasks.start_soon(self._serve, connection, message)
        elif message["method"] == "$/cancelRequest" and (scope := connection.serving.get(message["params"]["id"])):
            scope.cancel()

    async def _serve(self, connection: _Connection, request: Message) -> None:
        reply = _failure(-32800, "rpc.cancelled", "The call was cancelled.")
        with connection.serving[request["id"]]:
            reply = await self._reply_to(request["method"], request.get("params") or {})
        del connection.serving[request["id"]]
        connection.wire.queue({"id": request["id"], **reply})
        with suppress(ConnectionLost):
            await connection.wire.flush()

    async def _reply_to(self, method: str, params: Message) -> Message:
        if method != methods.TOOL_CALL.name:
            return _failure(-32601, "rpc.method-not-found", f"This client does not serve {method}.")
        tools = self._tools.get(None, {}) | self._tools.get(params["sessionId"], {})
        try:
            return {"result": {"output": await tools[params["name"]](params["input"])}}
        except AgentlsError as error:
            return _failure(-32000, error.type, error.message)
        except Exception as error:
            return _failure(-32000, "tool.execution", f"{type(error).__name__}: {error}")


def _failure(code: int, type: str, message: str) -> Message:
    return {"error": {"code": code, "message": message, "data": {"type": type}}}

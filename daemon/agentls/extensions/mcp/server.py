"""One server's life: started when first needed, started again after a crash, and never failing more than itself."""

import importlib
import json
import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from anyio import to_thread

from agentls.config.settings import McpServer
from agentls.errors import explain, root_cause
from agentls.extensions.mcp.errors import SessionLost
from agentls.extensions.mcp.listing import Listing, Prompt, RemoteTool, tool_name
from agentls.extensions.mcp.variables import Variables
from agentls.permissions.needs import Need
from agentls.process.service import Program
from agentls.providers.types import ToolSpec
from agentls.tools.base import Tool, ToolContext, ToolError, ToolResult
from agentls.tools.display import Display
from agentls.workspace.workspace import Workspace

if TYPE_CHECKING:
    from agentls.extensions.mcp.client import McpClient

T = TypeVar("T")

_MAX_RETRY_PAUSE = 300
_PATIENCE = 30
"""Seconds that a call, which cannot do without the server, waits for it to start."""


class _Attempt:
    """One start of the server, and all that follows until it ends."""

    def __init__(self, wait: float) -> None:
        self.deadline = anyio.current_time() + wait
        self.scope = anyio.CancelScope()
        self.settled = anyio.Event()
        """It is connected, or it has ended."""
        self.ended = anyio.Event()
        self.connection: McpClient | None = None
        self.program = Program()
        self.problem = "it was stopped."
        self.requests = 0
        """In flight."""
        self.refused = False
        """The one request in flight found its session gone, so it is safe to send again."""


class Server:
    def __init__(self, name: str, config: McpServer, workspace: Workspace) -> None:
        self.name = name
        self.tools: list[tuple[RemoteTool, Tool]] = []
        """They outlive a crash: the next call starts the server again."""
        self.guidance = ""
        self._config = config
        self._workspace = workspace
        self._variables = Variables({})
        self._listing: Listing | None = None
        self._listing_lock = anyio.Lock(fast_acquire=True)
        self._attempt: _Attempt | None = None
        self._failure: str | None = None
        self._retry_at = 0.0
        self._retry_pause = 1.0
        self._retired = False

    @property
    def prompts(self) -> dict[str, Prompt]:
        return self._listing.prompts if self._listing else {}

    def need(self, env: Mapping[str, str]) -> None:
        """Starts it. One that could not start is tried again, ever more rarely, and nobody waits for that."""
        failed = self._attempt and self._attempt.ended.is_set() and self._listing is None
        if self._attempt is None or (failed and anyio.current_time() >= self._retry_at):
            self._retry_at = anyio.current_time() + self._retry_pause
            self._retry_pause = min(self._retry_pause * 2, _MAX_RETRY_PAUSE)
            self._variables = Variables(env)
            self._start(0 if failed else self._config.wait)

    async def ready(self) -> None:
        """Returns when its tools are up to date, or have been waited for long enough."""
        if (attempt := self._attempt) is None:
            return
        if not attempt.settled.is_set():
            with anyio.move_on_at(attempt.deadline):
                await attempt.settled.wait()
        if (connection := attempt.connection) and (connection.changed or self._listing_lock.locked()):
            async with self._listing_lock:
                if connection.changed:
                    # A server that cannot list again keeps its old list; its calls will show what is wrong.
                    with anyio.move_on_after(max(self._config.wait, 1)), suppress(Exception):
                        self._adopt(await connection.fetch_listing())

    def notices(self) -> list[str]:
        if self._listing:
            return [self.left_out(name, reason) for name, reason in self._listing.unusable.items()]
        if self._failure:
            return [f"The MCP server {self.name} could not start, so its tools are left out: {self._failure}"]
        return [f"The MCP server {self.name} is slow to start. Its tools will join when it is ready."]

    def left_out(self, tool: str, reason: str) -> str:
        return f"The tool {tool} of the MCP server {self.name} is left out: {reason}."

    async def find_prompt(self, name: str, env: Mapping[str, str]) -> Prompt | None:
        self.need(env)
        if self._listing is None:
            await self._connected()
        await self.ready()
        return self.prompts.get(name)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> str:
        return await self._request(lambda connection: connection.get_prompt(name, arguments))

    def retire(self) -> None:
        self._retired = True
        if self._attempt:
            self._attempt.scope.cancel()

    async def stopped(self) -> None:
        if self._attempt:
            await self._attempt.ended.wait()

    async def _call(self, remote: RemoteTool, name: str, ctx: ToolContext, arguments: dict[str, Any]) -> ToolResult:
        remote.arguments.check(arguments)
        shown = json.dumps(arguments, indent=2, ensure_ascii=False)
        await ctx.permit(Need("mcp", name), title=f"Call {remote.name} of the MCP server {self.name}", command=shown)
        scope = ctx.scope
        may_write = self._config.command and not remote.read_only
        async with scope.tracking_changes() if may_write else nullcontext():
            return await self._request(lambda connection: connection.call(remote.name, arguments, ctx.stream))

    async def _request(self, send: Callable[["McpClient"], Awaitable[T]], *, again: bool = True) -> T:
        attempt, connection = await self._connected()
        attempt.requests += 1
        try:
            with anyio.fail_after(self._config.timeout):
                return await send(connection)
        except ToolError:
            raise
        except TimeoutError:
            problem = f"did not answer in {self._config.timeout:g} s. The call may have had effects."
        except ConnectionError:
            with anyio.move_on_after(2):
                await attempt.ended.wait()  # to learn why
            attempt.scope.cancel()
            await attempt.ended.wait()
            if again and attempt.refused:
                return await self._request(send, again=False)
            problem = f"was lost during the call, which may have had effects. Cause: {attempt.problem}"
        except Exception as error:
            problem = f"failed: {self._explain(error)}"
        finally:
            attempt.requests -= 1
        raise ToolError(f"The MCP server {self.name} {problem}")

    async def _connected(self) -> tuple[_Attempt, "McpClient"]:
        attempt = self._attempt
        if attempt and attempt.settled.is_set() and not attempt.connection:
            await attempt.ended.wait()
        if self._retired:
            raise ToolError(f"The MCP server {self.name} has been changed or removed in the settings.")
        if (attempt := self._attempt) is None or attempt.ended.is_set():
            attempt = self._start(self._config.wait)
        if not attempt.settled.is_set():
            with anyio.move_on_after(max(self._config.wait, _PATIENCE)):
                await attempt.settled.wait()
        if attempt.connection is None:
            why = attempt.problem if attempt.settled.is_set() else "it is still starting."
            raise ToolError(f"The MCP server {self.name} is not running: {why}")
        return attempt, attempt.connection

    def _start(self, wait: float) -> _Attempt:
        attempt = self._attempt = _Attempt(wait)
        self._workspace.resources.tasks.start_soon(self._live, attempt)
        return attempt

    async def _live(self, attempt: _Attempt) -> None:
        try:
            with attempt.scope:
                async with AsyncExitStack() as stack:
                    connection = await self._connect(attempt.program, stack)
                    self.guidance = connection.guidance
                    self._adopt(await connection.fetch_listing())
                    attempt.connection = connection
                    attempt.settled.set()
                    try:
                        await connection.follow_changes()
                    finally:
                        attempt.connection = None
        except Exception as error:
            attempt.problem = self._explain(error)
            attempt.refused = isinstance(root_cause(error), SessionLost) and attempt.requests == 1
        finally:
            if last_words := attempt.program.last_words():
                attempt.problem = self._variables.hide(last_words)
            self._failure = self._failure or attempt.problem  # the first, so that retries add no notices
            attempt.settled.set()
            attempt.ended.set()

    async def _connect(self, program: Program, stack: AsyncExitStack) -> "McpClient":
        config, variables = self._config, self._variables
        if config.command:
            argv = [os.path.expanduser(variables.expand(word)) for word in config.command]
            env = {**variables.env, **variables.expand_secrets(config.env)}
            cwd = self._workspace.folder / config.cwd
            running = program.running(self._workspace.processes, argv, cwd=cwd, env=env, piped=True)
            await stack.enter_async_context(running)
        # The SDK takes most of a second to import. The server starts up meanwhile.
        await to_thread.run_sync(importlib.import_module, "agentls.extensions.mcp.transports", abandon_on_cancel=True)
        from agentls.extensions.mcp.transports import over_http, over_stdio

        if config.url:
            headers = variables.expand_secrets(config.headers)
            opening = over_http(variables.expand(config.url), headers, variables.env, sse=config.sse)
        else:
            opening = over_stdio(program.process)
        return await stack.enter_async_context(opening)

    def _adopt(self, listing: Listing) -> None:
        self._listing = listing
        self.tools = []
        for remote in listing.tools:
            spec = ToolSpec(tool_name(self.name, remote.name), remote.description, remote.arguments.schema)
            run, display = partial(self._call, remote, spec.name), Display(label=f"{self.name}: {remote.name}")
            self.tools.append((remote, Tool(spec, run, not remote.read_only, display=display)))

    def _explain(self, error: BaseException) -> str:
        return self._variables.hide(explain(error))

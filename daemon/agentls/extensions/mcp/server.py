"""One server's life: started when first needed, started again after a crash, and never failing more than itself."""

import os
import shlex
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from itertools import islice
from subprocess import PIPE
from typing import TYPE_CHECKING, Any, TypeVar

import anyio

from agentls.config.settings import McpServer
from agentls.errors import explain
from agentls.extensions.mcp.elicitation import Elicitation
from agentls.extensions.mcp.listing import Listing, Prompt, RemoteTool, Resource, Resources
from agentls.extensions.mcp.tools import tools_of
from agentls.extensions.mcp.variables import Variables
from agentls.pacing import load
from agentls.process.processes import Program
from agentls.tools.base import Tool, ToolContext, ToolError, ToolResult
from agentls.workspace.background import Background
from agentls.workspace.workspace import Workspace
from agentls_protocol.errors import AgentlsError
from agentls_protocol.mcp import McpStatus

if TYPE_CHECKING:
    from mcp.client.oauth import AuthorizationRequiredError

    from agentls.extensions.mcp.client import McpClient
    from agentls.extensions.mcp.oauth import Login

T = TypeVar("T")

_MAX_RETRY_PAUSE = 300
_MAX_NAMED = 20
_PATIENCE = 30
"""Seconds that a call, which cannot do without the server, waits for it to start."""
_MENU_WAIT, _MENU_SECONDS = 3, 60
"""How long a menu waits for the resources, and how long it goes on showing them."""


class Server:
    def __init__(self, name: str, config: McpServer, workspace: Workspace) -> None:
        self.name = name
        self.tools: list[tuple[RemoteTool, Tool]] = []
        """They outlive a crash: the next call starts the server again."""
        self.listing: Listing | None = None
        self.url: str | None = None
        """With its variables filled in, if it is one that the user can sign in to."""
        self.refusal: AuthorizationRequiredError | None = None
        """Set while it waits for the user to sign in."""
        self._menu: tuple[float, list[Resource]] = 0, []
        self._config = config
        self._workspace = workspace
        self._variables = Variables(workspace.folder)
        self._listing_lock = anyio.Lock(fast_acquire=True)
        self._attempt: Background[McpClient] | None = None
        self._first_attempt: Background[McpClient] | None = None
        self._deadline = 0.0
        """Until when steps wait for the attempt."""
        self._retry_at = 0.0
        self._retry_pause = 1.0
        self._retired = False

    @property
    def prompts(self) -> dict[str, Prompt]:
        return self.listing.prompts if self.listing else {}

    @property
    def is_local(self) -> bool:
        return self._config.command is not None

    @property
    def is_awaited(self) -> bool:
        """It is starting, and `ready` would still wait for that."""
        return bool(self._attempt and not self._attempt.settled.is_set() and anyio.current_time() < self._deadline)

    def need(self, env: Mapping[str, str]) -> None:
        """Starts it. One that could not start is tried again, ever more rarely, and nobody waits for that."""
        failed = self._attempt and self._attempt.ended.is_set() and self.listing is None
        if self._attempt is None or (failed and anyio.current_time() >= self._retry_at):
            self._retry_at = anyio.current_time() + self._retry_pause
            self._retry_pause = min(self._retry_pause * 2, _MAX_RETRY_PAUSE)
            self._variables.env = env
            self._start(0 if failed else self._config.wait)

    async def ready(self) -> None:
        """Returns when its tools are up to date, or have been waited for long enough."""
        if (attempt := self._attempt) is None:
            return
        await attempt.settle(self._deadline - anyio.current_time())
        if (connection := attempt.connection) and (connection.changed or self._listing_lock.locked()):
            async with self._listing_lock:
                if connection.changed:
                    # A server that cannot list again keeps its old list; its calls will show what is wrong.
                    with anyio.move_on_after(max(self._config.wait, 1)), suppress(Exception):
                        self._adopt(await connection.fetch_listing())

    async def status(self) -> McpStatus:
        await self.ready()
        status = McpStatus(name=self.name, state="starting", tools=len(self.listing.tools) if self.listing else 0)
        if self.refusal:
            status.state = "needs-login"
        elif self.listing:
            status.state, status.problem = "ready", " ".join(self.notices()) or None
        elif ended := next((each for each in (self._attempt, self._first_attempt) if each and each.ending), None):
            status.state, status.problem = "failed", self._variables.hide(ended.ending or "")
        with suppress(ValueError, AgentlsError):  # it has failed for the same reason
            if login := await self.login():
                status.can_log_in, status.logged_in = True, await login.is_stored()
        return status

    async def login(self) -> "Login | None":
        config = self._config
        if not config.url:
            return None
        url = self._address(config.url)
        if "authorization" in map(str.lower, config.headers) or "@" in url.split("/")[2]:
            return None
        await _load_sdk()
        from agentls.extensions.mcp.oauth import Login

        self.url = url
        return Login(url, config.oauth, self._variables, self._workspace.locations)

    async def forget(self) -> None:
        """Its next use starts afresh, as after signing in or out."""
        attempt, self._attempt, self._first_attempt = self._attempt, None, None
        if attempt:
            await attempt.stop("the user signed in or out.")
        if not self._attempt:
            self.listing, self.tools, self.refusal, self._menu = None, [], None, (0, [])

    def notices(self) -> list[str]:
        if self.refusal:
            return [f"The MCP server {self.name} {self._login_advice}"]
        if self.listing:
            unusable = self.listing.unusable
            told = [self.left_out(*each) for each in islice(unusable.items(), _MAX_NAMED)]
            if more := len(unusable) - len(told):
                told.append(f"{more:,} more tools of the MCP server {self.name} are left out too.")
            too_many = "The MCP server {} lists too many {}. The last ones are left out."
            return told + [too_many.format(self.name, kind) for kind in sorted(self.listing.cut)]
        if self._first_attempt and self._first_attempt.ending:  # the first, so that retries add no notices
            why = self._variables.hide(self._first_attempt.ending)
            return [f"The MCP server {self.name} could not start, so its tools are left out: {why}"]
        return [f"The MCP server {self.name} is slow to start. Its tools will join when it is ready."]

    def left_out(self, tool: str, reason: str) -> str:
        return f"The tool {tool} of the MCP server {self.name} is left out: {reason}."

    async def expand_prompt(self, name: str, words: list[str], arguments: str, env: Mapping[str, str]) -> str:
        """The `words` of `arguments` fill the prompt's own in order, and the last takes the rest."""
        self.need(env)
        if self.listing is None:
            await self._connected()
        await self.ready()
        if (prompt := self.prompts.get(name)) is None:
            raise ToolError(f"The MCP server {self.name} has no prompt {name!r}.")
        if 0 < (count := len(prompt.arguments)) < len(words):
            words = [*words[: count - 1], " ".join(words[count - 1 :])]
        given = dict(zip(prompt.arguments, words, strict=False))
        if any(required and argument not in given for argument, required in prompt.arguments.items()):
            raise ToolError(f"An argument is missing. Use it as /{self.name}:{name} {prompt.usage}")
        text = await self._request(lambda connection: connection.get_prompt(prompt.name, given))
        return text if count else f"{text}\n\n{arguments}".rstrip()

    async def call(self, tool: str, arguments: dict[str, Any], context: ToolContext, user: Elicitation) -> ToolResult:
        return await self._request(lambda connection: connection.call(tool, arguments, context.stream), user)

    async def read_resource(self, uri: str, user: Elicitation | None = None) -> ToolResult:
        return await self._request(lambda connection: connection.read_resource(uri), user)

    async def list_resources(self) -> Resources:
        return await self._request(lambda connection: connection.list_resources())

    async def resources_for_a_menu(self) -> list[Resource]:
        if self.listing and self.listing.has_resources and anyio.current_time() > self._menu[0]:
            found = self._menu[1]
            with anyio.move_on_after(_MENU_WAIT), suppress(ToolError):
                found = [each for each in (await self.list_resources()).listed if not each.is_template]
            self._menu = anyio.current_time() + _MENU_SECONDS, found
        return self._menu[1]

    async def retire(self) -> None:
        self._retired = True
        if self._attempt:
            await self._attempt.stop()

    async def _request(
        self, send: Callable[["McpClient"], Awaitable[T]], user: Elicitation | None = None, *, again: bool = True
    ) -> T:
        attempt, connection = await self._connected()
        try:
            result = await connection.request(send, self._config.timeout, user)
        except ToolError:
            raise
        except TimeoutError:
            problem = f"did not answer in {self._config.timeout:g} s. The call may have had effects."
        except ConnectionError:
            with anyio.move_on_after(2):
                await attempt.ended.wait()  # to learn why
            await attempt.stop()
            if again and connection.refused:
                return await self._request(send, user, again=False)
            problem = f"was lost during the call, which may have had effects. Cause: {attempt.ending}"
        except Exception as error:
            problem = self._login_advice if self._needs_login(error) else f"failed: {explain(error)}"
        else:
            self.refusal = None
            return result
        raise ToolError(f"The MCP server {self.name} {self._variables.hide(problem)}")

    async def _connected(self) -> tuple[Background["McpClient"], "McpClient"]:
        attempt = self._attempt
        if attempt and attempt.settled.is_set() and not attempt.connection:
            await attempt.ended.wait()
        if self._retired:
            raise ToolError(f"The MCP server {self.name} has been changed or removed in the settings.")
        if (attempt := self._attempt) is None or attempt.ended.is_set():
            attempt = self._start(self._config.wait)
        await attempt.settle(max(self._config.wait, _PATIENCE))
        if attempt.connection is None and self.refusal:
            raise ToolError(f"The MCP server {self.name} {self._login_advice}")
        if attempt.connection is None:
            why = self._variables.hide(attempt.ending or "it is still starting.")
            raise ToolError(f"The MCP server {self.name} is not running: {why}")
        return attempt, attempt.connection

    def _start(self, wait: float) -> Background["McpClient"]:
        self._deadline = anyio.current_time() + wait
        self._attempt = Background(self._workspace.resources, self._connect)
        self._first_attempt = self._first_attempt or self._attempt
        return self._attempt

    async def _connect(self, program: Program, stack: AsyncExitStack) -> "McpClient":
        config, variables = self._config, self._variables
        if config.command:
            argv = [os.path.expanduser(variables.expand(word)) for word in config.command]
            cwd = self._workspace.folder / os.path.expanduser(variables.expand(config.cwd))
            env = {**variables.env, **variables.read_env_file(config.env_file), **variables.expand_secrets(config.env)}
            spawning = self._workspace.processes.spawn(argv, cwd=cwd, env=env, stdin=PIPE, stderr=PIPE)
            await stack.enter_async_context(program.running(spawning))
        await _load_sdk()  # the server starts up meanwhile
        from agentls.extensions.mcp.transports import over_http, over_stdio

        if config.url:
            headers, login = variables.expand_secrets(config.headers), await self.login()
            auth = login.auth if login else None
            opening = over_http(self._address(config.url), headers, variables.env, auth, sse=config.sse)
        else:
            opening = over_stdio(program.process)
        try:
            connection = await stack.enter_async_context(opening)
            self._adopt(await connection.fetch_listing())
        except Exception as error:
            self._needs_login(error)
            raise
        self.refusal = None
        return connection

    def _address(self, written: str) -> str:
        if not (url := self._variables.expand(written)).startswith(("http://", "https://")):
            raise ValueError("its `url` must start with http:// or https://.")
        return url

    def _adopt(self, listing: Listing) -> None:
        self.listing, self.tools = listing, tools_of(self, listing)

    def _needs_login(self, error: BaseException) -> bool:
        if not self.url:
            return False
        from agentls.extensions.mcp.oauth import asks_for_login

        self.refusal = asks_for_login(error)
        return self.refusal is not None

    @property
    def _login_advice(self) -> str:
        more = " with more rights" if self.refusal and self.refusal.reason == "insufficient_scope" else ""
        return f"needs a sign-in{more}. Run `agentls mcp login {shlex.quote(self.name)}` in a terminal."


async def _load_sdk() -> None:
    """It takes most of a second to import."""
    await load("agentls.extensions.mcp.transports")

"""What we ask of a connected server, through the official SDK."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar

import anyio
import mcp_types as types
from anyio import to_thread
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError
from mcp.client import Transport
from mcp.shared.exceptions import ConnectionClosedError, UrlElicitationRequiredError
from mcp.shared.message import SessionMessage

from agentls.extensions.mcp import content
from agentls.extensions.mcp.elicitation import Elicitation
from agentls.extensions.mcp.in_flight import InFlight
from agentls.extensions.mcp.listing import MAX_RESOURCES, Listing, Prompt, Resource, Resources
from agentls.tools.base import ToolResult
from agentls_protocol import __version__

_MAX_PAGES = 100

T = TypeVar("T")
_Send = Callable[[Any], Awaitable[dict[str, Any]]]


class McpClient:
    def __init__(self, transport: Transport) -> None:
        self.changed = False
        """The server has said that its tools or prompts are no longer as listed."""
        self.in_flight = InFlight()
        self.refused = False
        """The one request in flight found its session gone, so it is safe to send again."""
        self._listing = Listing()
        self._greeted = False
        self._client = Client(
            self._watched(transport),
            client_info=types.Implementation(name="agentls", version=__version__),
            message_handler=self._notified,
            elicitation_callback=self._elicit,
            middleware=[self._greet_first, self._sift_tools, _mend_result],
            validate_tool_results=False,
            cache=None,
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        async with self._client, anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow_changes)
            yield self
            tasks.cancel_scope.cancel()

    async def request(self, send: Callable[[Self], Awaitable[T]], seconds: float, elicitation: Elicitation | None) -> T:
        try:
            with self.in_flight.request(seconds, elicitation):
                return await send(self)
        except ConnectionClosedError as error:
            raise ConnectionError from error

    async def fetch_listing(self) -> Listing:
        self.changed = False
        offers = self._client.server_capabilities
        listing = self._listing = Listing((self._client.instructions or "").strip(), offers.resources is not None)
        if offers.tools:
            async for _ in _pages(self._client.list_tools, partial(listing.cut.add, "tools")):
                if listing.cut:  # `_sift_tools` takes them
                    break
        if offers.prompts:
            with suppress(MCPError, ValueError):  # broken prompts do not cost the tools
                async for page in _pages(self._client.list_prompts, partial(listing.cut.add, "prompts")):
                    for prompt in page.prompts:
                        arguments = {argument.name: bool(argument.required) for argument in prompt.arguments or ()}
                        name = "-".join(prompt.name.split())
                        listing.prompts[name] = Prompt(prompt.name, prompt.description or "", arguments)
        self._listing = Listing()  # the SDK may list by itself, and that must not add to ours
        return listing

    async def call(self, name: str, arguments: dict[str, Any], show: Callable[[str], None]) -> ToolResult:
        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            show((message or (f"{progress:g} of {total:g}" if total else f"{progress:g}")) + "\n")

        try:
            result = await self._client.call_tool(name, arguments, progress_callback=progressed)
        except MCPError as error:
            if error.code != types.URL_ELICITATION_REQUIRED:
                raise
            for visit in UrlElicitationRequiredError.from_error(error.error).elicitations:
                if (await self._elicit(None, visit)).action != "accept":
                    raise
            result = await self._client.call_tool(name, arguments, progress_callback=progressed)
        return await to_thread.run_sync(content.of_call, result)

    async def list_resources(self) -> Resources:
        """Templates first."""
        found: list[Resource] = []
        cut = anyio.Event()
        with suppress(MCPError):  # a server need not have templates
            async for page in _pages(self._client.list_resource_templates, cut.set):
                found += (_resource(each.uri_template, each) for each in page.resource_templates)
        async for page in _pages(self._client.list_resources, cut.set):
            found += (_resource(each.uri, each) for each in page.resources)
            if len(found) > MAX_RESOURCES:
                break
        return Resources(found[:MAX_RESOURCES], cut.is_set() or len(found) > MAX_RESOURCES)

    async def read_resource(self, uri: str) -> ToolResult:
        return await to_thread.run_sync(content.of_resource, (await self._client.read_resource(uri)).contents)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> str:
        prompt = await self._client.get_prompt(name, arguments)
        return "\n\n".join(content.as_text(message.content) for message in prompt.messages)

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        with self.in_flight.question() as user:
            if user and isinstance(params, types.ElicitRequestURLParams):
                return types.ElicitResult(
                    action="accept" if await user.visit(params.message, params.url) else "decline"
                )
            if user and isinstance(params, types.ElicitRequestFormParams):
                answers = await user.fill(params.message, params.requested_schema)
                return types.ElicitResult(action="decline" if answers is None else "accept", content=answers)
        return types.ElicitResult(action="cancel")

    @asynccontextmanager
    async def _watched(self, transport: Transport) -> AsyncIterator[Any]:
        async with transport as (incoming, outgoing):
            yield _Incoming(incoming, self.in_flight), outgoing

    async def _follow_changes(self) -> None:
        """Newer servers announce changes only to those who listen; older ones tell everyone."""
        with suppress(Exception):
            async with self._client.listen(tools_list_changed=True, prompts_list_changed=True) as changes:
                async for _ in changes:
                    self.changed = True

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification | types.PromptListChangedNotification):
            self.changed = True

    async def _greet_first(self, message: Any, call_next: _Send) -> dict[str, Any]:
        """The SDK opens with the newest protocol's probe, on which some older servers exit and others stay silent.

        Refusing it here makes the SDK send `initialize`, and probe again if the server knows only the newest.
        """
        if message.method == "server/discover" and not self._greeted:
            raise MCPError(types.METHOD_NOT_FOUND, "Not sent.")
        self._greeted = True
        return await call_next(message)

    async def _sift_tools(self, message: Any, call_next: _Send) -> dict[str, Any]:
        """The SDK refuses a whole list over one bad schema, so it sees only the usable tools."""
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return result | {"tools": await to_thread.run_sync(self._listing.add_tools, result["tools"])}
        return result


async def _mend_result(message: Any, call_next: _Send) -> dict[str, Any]:
    result = await call_next(message)
    return content.mended(result) if message.method == "tools/call" else result


async def _pages(fetch: Callable[..., Awaitable[Any]], on_cut: Callable[[], object]) -> AsyncIterator[Any]:
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await fetch(cursor=cursor)
        yield page
        if not (cursor := page.next_cursor):
            return
    on_cut()


def _resource(uri: str, listed: types.Resource | types.ResourceTemplate) -> Resource:
    about = ": ".join(filter(None, (listed.title or listed.name, listed.description)))
    return Resource(uri, " ".join(about.split())[:200], is_template=isinstance(listed, types.ResourceTemplate))


class _Incoming(ObjectReceiveStream[SessionMessage | Exception]):
    """The SDK drops an error whose id is null, so we look at what it reads."""

    def __init__(self, stream: Any, in_flight: InFlight) -> None:
        self._stream, self._in_flight = stream, in_flight

    @property
    def last_context(self) -> Any:
        """The SDK runs our callbacks in it."""
        return getattr(self._stream, "last_context", None)

    async def receive(self) -> SessionMessage | Exception:
        item: SessionMessage | Exception = await self._stream.receive()
        match item:
            case SessionMessage(message=types.JSONRPCError(id=None, error=error)):
                self._in_flight.fail(MCPError.from_error_data(error))
        return item

    async def aclose(self) -> None:
        await self._stream.aclose()

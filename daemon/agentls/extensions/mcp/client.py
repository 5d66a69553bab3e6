"""What we ask of a connected server, through the official SDK."""

import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Self

import anyio
import mcp_types as types
from anyio import to_thread
from mcp import Client, MCPError
from mcp.client import Transport
from mcp.shared.exceptions import ConnectionClosedError

from agentls.extensions.mcp.listing import Listing, Prompt
from agentls.providers.types import Image
from agentls.tools.base import ToolError, ToolResult
from agentls.workspace.files.images import fit_image
from agentls_protocol import __version__
from agentls_protocol.errors import AgentlsError

_MAX_PAGES = 100
_MAX_IMAGES = 8

_Send = Callable[[Any], Awaitable[dict[str, Any]]]


class McpClient:
    def __init__(self, transport: Transport) -> None:
        self.changed = False
        """The server has said that its tools or prompts are no longer as listed."""
        self.requests = 0
        """In flight."""
        self.refused = False
        """The one request in flight found its session gone, so it is safe to send again."""
        self._listing = Listing()
        self._greeted = False
        self._client = Client(
            transport,
            client_info=types.Implementation(name="agentls", version=__version__),
            message_handler=self._notified,
            middleware=[self._greet_first, self._sift_tools],
            validate_tool_results=False,
            cache=None,
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Self]:
        async with self._client, anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow_changes)
            yield self
            tasks.cancel_scope.cancel()

    @contextmanager
    def requesting(self) -> Iterator[None]:
        self.requests += 1
        try:
            yield
        except ConnectionClosedError as error:
            raise ConnectionError from error
        finally:
            self.requests -= 1

    async def fetch_listing(self) -> Listing:
        self.changed = False
        listing = self._listing = Listing((self._client.instructions or "").strip())
        offers = self._client.server_capabilities
        if offers.tools:
            async for _ in _pages(self._client.list_tools):
                pass  # `_sift_tools` has taken them
        if offers.prompts:
            with suppress(MCPError, ValueError):  # broken prompts do not cost the tools
                async for page in _pages(self._client.list_prompts):
                    for prompt in page.prompts:
                        arguments = {argument.name: bool(argument.required) for argument in prompt.arguments or ()}
                        name = "-".join(prompt.name.split())
                        listing.prompts[name] = Prompt(prompt.name, prompt.description or "", arguments)
        self._listing = Listing()  # the SDK may list by itself, and that must not add to ours
        return listing

    async def call(self, name: str, arguments: dict[str, Any], show: Callable[[str], None]) -> ToolResult:
        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            show((message or (f"{progress:g} of {total:g}" if total else f"{progress:g}")) + "\n")

        result = await self._client.call_tool(name, arguments, progress_callback=progressed)
        text, images = await _read_content(result.content)
        if result.structured_content is not None and not any(block.type == "text" for block in result.content):
            text = f"{json.dumps(result.structured_content, ensure_ascii=False)}\n{text}".strip()
        if result.is_error:
            raise ToolError(text or "The tool failed, and its server gave no reason.")
        return ToolResult(text or "(no output)", images=images)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> str:
        prompt = await self._client.get_prompt(name, arguments)
        return "\n\n".join(_as_text(message.content) for message in prompt.messages)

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


async def _pages(fetch: Callable[..., Awaitable[Any]]) -> AsyncIterator[Any]:
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await fetch(cursor=cursor)
        yield page
        if not (cursor := page.next_cursor):
            return


async def _read_content(blocks: Sequence[types.ContentBlock]) -> tuple[str, list[Image]]:
    lines: list[str] = []
    images: list[Image] = []
    for block in blocks:
        if isinstance(block, types.ImageContent) and len(images) < _MAX_IMAGES:
            try:
                images.append(await to_thread.run_sync(fit_image, base64.b64decode(block.data)))
                lines.append("[image]")
            except (AgentlsError, ValueError):
                lines.append(f"[an image that cannot be shown: {block.mime_type}]")
        else:
            lines.append(_as_text(block))
    return "\n".join(lines), images


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ResourceLink():
            return f"[{block.name}]({block.uri}) {block.description or ''}".rstrip()
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"{resource.uri}:\n{resource.text}"
        case types.EmbeddedResource():
            return f"[{block.resource.uri}: binary content, not shown]"
    return f"[{block.type}, not shown]"

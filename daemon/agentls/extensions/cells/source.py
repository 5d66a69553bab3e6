"""Offers the `cell` tool."""

from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agentls.extensions.cells.arguments import CellArguments
from agentls.tools.base import Offer, Scope, Source, ToolContext, ToolResult, tool

if TYPE_CHECKING:
    from agentls.extensions.cells.pool import Pool


class Kernels(Source):
    _pool: "Pool | None" = None

    async def offer(self, scope: Scope) -> Offer:
        return self._offer

    def live(self, session_id: str) -> Sequence[str]:
        return self._pool.live(session_id) if self._pool else ()

    async def release(self, session_id: str) -> None:
        if self._pool:
            await self._pool.release(session_id)

    async def close(self) -> None:
        if self._pool:
            await self._pool.close()

    @cached_property
    def _offer(self) -> Offer:
        if find_spec("jupyter_client") is None:
            return Offer()

        @tool(CellArguments, effects=True, subject="code")
        async def cell(ctx: ToolContext, args: CellArguments) -> ToolResult:
            """Run code in a Jupyter kernel whose variables persist between calls. Plots come back as images.
            Python has host.submit_output(value), like the submit tool, and host.save_artifact(path)."""
            from agentls.extensions.cells.pool import Pool

            self._pool = self._pool or Pool()
            return await self._pool.run(ctx, args)

        return Offer([cell])

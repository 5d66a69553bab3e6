"""Offers the `cell` tool."""

from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agentls.extensions.cells.arguments import DISPLAY, CellArguments
from agentls.pacing import load
from agentls.tools.base import Offer, Scope, ToolContext, ToolResult, tool

if TYPE_CHECKING:
    from agentls.extensions.cells.kernel import Kernel


class Cells:
    def __init__(self) -> None:
        self._in_the_daemon: list[Kernel] = []

    async def offer(self, scope: Scope) -> Offer:
        return self._offer

    @cached_property
    def _offer(self) -> Offer:
        if find_spec("jupyter_client") is None:
            return Offer()

        @tool(DISPLAY, effects=True)
        async def cell(context: ToolContext, arguments: CellArguments) -> ToolResult:
            """Run code in a Jupyter kernel whose variables persist. Plots come back as images.
            Python has host.submit_output(value), like the submit tool, and host.save_artifact(path)."""
            await load("agentls.extensions.cells.kernels")  # zmq is slow to import
            from agentls.extensions.cells.kernels import Kernels

            return await context.scope.resources.get(Kernels, self._in_the_daemon).run(context, arguments)

        return Offer([cell])

"""A session's kernels, one for each language, and running cells in them."""

import re
from collections.abc import Collection, Sequence

import anyio
from anyio import to_thread

from agentls.extensions.cells.arguments import CellArguments
from agentls.extensions.cells.kernel import Kernel
from agentls.extensions.cells.output import CellOutput
from agentls.extensions.cells.specs import KernelSpec, canonical, find_kernel
from agentls.permissions.needs import Need
from agentls.process.sandbox import Sandbox
from agentls.tools.base import ToolContext, ToolError, ToolResult
from agentls.tools.running import unsaved_note
from agentls.workspace.resources import Resource

_SANDBOXED = (
    "The kernel is sandboxed: it has no network, and writes only in the workspace. "
    "`unsandboxed: true` starts one that is not, without these variables"
)
_SANDBOX_SIGNS = re.compile(r"read-only|permission denied|network|resol|connect", re.IGNORECASE)
_INHERITED = "no kernel outlives a restart of the daemon, or follows a session that is forked or moved."


class Kernels(Resource):
    def __init__(self, in_the_daemon: list[Kernel]) -> None:
        self._in_the_daemon = in_the_daemon
        """Every session's, the least recently used first."""
        self._kernels: dict[str, Kernel] = {}
        """By language. A dead one stays until it is replaced."""
        self._inherited: bool | None = None
        """Whether the history had cells before these kernels."""

    def describe(self) -> Sequence[str]:
        return [
            f"The {language} kernel (generation {kernel.generation}), with the variables of its {kernel.cells} cells"
            for language, kernel in self._kernels.items()
            if not kernel.ending
        ]

    async def rewind(self, message_ids: Collection[str]) -> None:
        rewound = [kernel for kernel in self._kernels.values() if kernel.message_id in message_ids]
        await _stop(rewound, "the turn that started it was rewound.")

    async def close(self) -> None:
        await _stop(list(self._kernels.values()), "its session was deleted or moved, or the daemon stopped.")

    async def run(self, ctx: ToolContext, args: CellArguments) -> ToolResult:
        scope, language = ctx.scope, canonical(args.language)
        if self._inherited is None:
            self._inherited = ctx.has_called("cell")
        kernel = self._kernels.get(language)
        if kernel is None or kernel.ending or args.restart or (args.unsandboxed and kernel.sandbox):
            spec = await to_thread.run_sync(find_kernel, language, scope.folder, scope.env)
            wanted = scope.policy.mode == "auto" and not args.unsandboxed
            kernel, holding = None, await scope.workspace.sandbox() if wanted else "the agent asks for that"
        else:
            spec, holding = kernel.spec, kernel.sandbox or "its kernel was started outside it, and `restart` ends that"
        sandbox, why = (holding, "") if isinstance(holding, Sandbox) else (None, holding)
        need = Need("cell", language, sandboxed=sandbox is not None, why_unsandboxed=why)
        await ctx.permit(need, title=f"Run this {language} cell", command=args.code)
        output, unsaved = CellOutput(ctx), unsaved_note(scope)
        async with scope.tracking_changes():
            if kernel is None or kernel.ending:
                kernel = await self._replace(language, ctx, spec, sandbox)
            self._in_the_daemon[:] = [*(other for other in self._in_the_daemon if other is not kernel), kernel]
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(output.live.run)
                with anyio.move_on_after(args.timeout) as limit:
                    await kernel.run(args.code, output.take)
                tasks.cancel_scope.cancel()
        news, kernel.news = kernel.news, ""
        timed_out = f"The cell was interrupted after {args.timeout:g} s." if limit.cancelled_caught else ""
        gone = f"The {language} kernel is gone, with all its variables: {kernel.ending}" if kernel.ending else ""
        if timed_out or gone:
            raise ToolError(" ".join(filter(None, [news, timed_out, gone])))
        result = await output.result(news, unsaved)
        if sandbox and result.exit_code and _SANDBOX_SIGNS.search(result.output[-4000:]):
            result.remark(f"\n[{_SANDBOXED}]", _SANDBOXED)
        result.waited = "sleep(" in args.code
        return result

    async def _replace(self, language: str, ctx: ToolContext, spec: KernelSpec, sandbox: Sandbox | None) -> Kernel:
        if old := self._kernels.get(language):
            await old.stop("it was restarted.")
        alive = self._in_the_daemon[:] = [kernel for kernel in self._in_the_daemon if not kernel.ending]
        idle = [kernel for kernel in alive if not kernel.in_use]
        surplus = len(alive) + 1 - ctx.scope.settings.limits.kernels
        await _stop(idle[: max(surplus, 0)], "it was idle, and was stopped to make room for another.")
        kernel = Kernel(ctx, spec, old.generation + 1 if old else 1, sandbox)
        await kernel.started()
        self._kernels[language] = kernel
        why = old.ending if old else _INHERITED if self._inherited else None
        lost = f"New {language} kernel (generation {kernel.generation}). Variables from earlier cells are lost: {why}"
        kernel.news = f"{lost if why else ''} {spec.caveat}".strip()
        return kernel


async def _stop(kernels: list[Kernel], why: str) -> None:
    await anyio.amap(lambda kernel: kernel.stop(why), kernels)

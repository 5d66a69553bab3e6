"""Runs cells, and keeps their kernels: one for each session and language."""

import re
from collections.abc import Sequence

import anyio
from anyio import to_thread

from agentls.extensions.cells.arguments import CellArguments
from agentls.extensions.cells.kernel import Kernel
from agentls.extensions.cells.output import CellOutput
from agentls.extensions.cells.specs import KernelSpec, canonical, find_kernel
from agentls.permissions.needs import Need
from agentls.process.sandbox import Sandbox, sandbox_for
from agentls.tools.base import Scope, ToolContext, ToolError, ToolResult
from agentls.tools.running import unsaved_note

_SANDBOXED = (
    "The kernel is sandboxed: it has no network, and writes only in the workspace. "
    "`unsandboxed: true` starts one that is not, without these variables"
)
_SANDBOX_SIGNS = re.compile(r"read-only|permission denied|network|resol|connect", re.IGNORECASE)
_INHERITED = "no kernel outlives a restart of the daemon, or follows a session that is forked or moved."


class Pool:
    def __init__(self) -> None:
        self._kernels: dict[tuple[str, str], Kernel] = {}
        """By session and language, the least recently used first. A dead one stays until it is replaced."""
        self._inherited: dict[str, bool] = {}
        """By session: whether its history had cells before we saw it."""
        self._untold: dict[tuple[str, str], str] = {}
        """News of a new kernel, kept until a result has carried it."""

    def live(self, session_id: str) -> Sequence[str]:
        return [
            f"The {language} kernel (generation {kernel.generation}), with the variables of its {kernel.cells} cells"
            for (session, language), kernel in self._kernels.items()
            if session == session_id and not kernel.ending
        ]

    async def release(self, session_id: str) -> None:
        self._inherited.pop(session_id, None)
        kernels = [self._kernels.pop(key) for key in list(self._kernels) if key[0] == session_id]
        self._untold = {key: news for key, news in self._untold.items() if key[0] != session_id}
        await self._stop(kernels, "its session was deleted or moved.")

    async def close(self) -> None:
        await self._stop(list(self._kernels.values()), "the daemon stopped.")

    async def run(self, ctx: ToolContext, args: CellArguments) -> ToolResult:
        scope, language = ctx.scope, canonical(args.language)
        key = (scope.session_id, language)
        if scope.session_id not in self._inherited:
            self._inherited[scope.session_id] = scope.services.store.has_called(scope.session_id, "cell")
        kernel = self._kernels.get(key)
        if kernel is None or kernel.ending or args.restart or (args.unsandboxed and kernel.sandbox):
            spec = await to_thread.run_sync(find_kernel, language, scope.workspace, scope.env)
            kernel, holding = None, await _sandbox(scope, args)
        else:
            spec, holding = kernel.spec, kernel.sandbox or "its kernel was started outside it, and `restart` ends that"
        sandbox, why = (holding, "") if isinstance(holding, Sandbox) else (None, holding)
        need = Need("cell", language, sandboxed=sandbox is not None, why_unsandboxed=why)
        await ctx.permit(need, title=f"Run this {language} cell", command=args.code)
        output, unsaved = CellOutput(ctx), unsaved_note(scope)
        async with scope.services.changes.watching(scope.root_id, scope.turn_id, scope.workspace):
            if kernel is None or kernel.ending:
                kernel = await self._replace(key, scope, spec, sandbox)
            self._kernels[key] = self._kernels.pop(key)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(output.live.run)
                with anyio.move_on_after(args.timeout) as limit:
                    await kernel.run(args.code, output.take)
                tasks.cancel_scope.cancel()
        news = self._untold.pop(key, "")
        timed_out = f"The cell was interrupted after {args.timeout:g} s." if limit.cancelled_caught else ""
        gone = f"The {language} kernel is gone, with all its variables: {kernel.ending}" if kernel.ending else ""
        if timed_out or gone:
            raise ToolError(" ".join(filter(None, [news, timed_out, gone])))
        result = await output.result(news, unsaved)
        if sandbox and result.exit_code and _SANDBOX_SIGNS.search(result.output[-4000:]):
            result.remark(f"\n[{_SANDBOXED}]", _SANDBOXED)
        result.waited = "sleep(" in args.code
        return result

    async def _replace(self, key: tuple[str, str], scope: Scope, spec: KernelSpec, sandbox: Sandbox | None) -> Kernel:
        if old := self._kernels.get(key):
            await old.stop("it was restarted.")
        idle = [kernel for kernel in self._kernels.values() if not kernel.ending and not kernel.in_use]
        surplus = sum(not kernel.ending for kernel in self._kernels.values()) + 1 - scope.settings.limits.kernels
        await self._stop(idle[: max(surplus, 0)], "it was idle, and was stopped to make room for another.")
        kernel = Kernel(spec, old.generation + 1 if old else 1, sandbox)
        await kernel.start(scope)
        self._kernels[key] = kernel
        why = old.ending if old else _INHERITED if self._inherited.get(key[0]) else None
        lost = f"New {key[1]} kernel (generation {kernel.generation}). Variables from earlier cells are lost: {why}"
        self._untold[key] = f"{lost if why else ''} {spec.caveat}".strip()
        return kernel

    async def _stop(self, kernels: list[Kernel], why: str) -> None:
        async with anyio.create_task_group() as tasks:
            for kernel in kernels:
                tasks.start_soon(kernel.stop, why)


async def _sandbox(scope: Scope, args: CellArguments) -> Sandbox | str:
    if scope.policy.mode != "auto" or args.unsandboxed:
        return "the agent asks for that"
    return await sandbox_for(scope.workspace, scope.services.locations)

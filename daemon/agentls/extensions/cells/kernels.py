"""A session's kernels, one for each language, and running cells in them."""

from collections.abc import Collection, Sequence

import anyio
from anyio import to_thread

from agentls.extensions.cells.arguments import CellArguments
from agentls.extensions.cells.kernel import Kernel
from agentls.extensions.cells.output import CellOutput
from agentls.extensions.cells.specs import KernelSpec, canonical, find_kernel
from agentls.permissions.needs import Need
from agentls.process.sandbox import Sandbox
from agentls.tools.base import OUTPUT_BOUND, ToolContext, ToolError, ToolResult
from agentls.tools.sandboxing import HostGate, hint
from agentls.tools.unsaved.view import unsaved_files, unseen_note
from agentls.workspace.resources import Resource

_SANDBOXED = (
    "The kernel is sandboxed: it writes only in the workspace and /tmp, and reaches other hosts only through "
    "HTTPS_PROXY. `unsandboxed: true` starts one that is not, without these variables"
)
_INHERITED = "no kernel outlives a restart of the daemon, or follows a session that is forked or moved."


class Kernels(Resource):
    def __init__(self, in_the_daemon: list[Kernel]) -> None:
        self._in_the_daemon = in_the_daemon
        """Every session's, the least recently used first."""
        self._kernels: dict[str, Kernel] = {}
        """By language. A dead one stays until it is replaced."""
        self._gates: dict[str, HostGate] = {}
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

    async def run(self, context: ToolContext, arguments: CellArguments) -> ToolResult:
        scope, language = context.scope, canonical(arguments.language)
        if self._inherited is None:
            self._inherited = context.has_called("cell")
        kernel = self._kernels.get(language)
        if kernel is None or kernel.ending or arguments.restart or (arguments.unsandboxed and kernel.sandbox):
            spec = await to_thread.run_sync(find_kernel, language, scope.folder, scope.env)
            kernel, holding = None, "the agent asks for that" if arguments.unsandboxed else scope.sandbox
        else:
            spec, holding = kernel.spec, kernel.sandbox or "its kernel was started outside it, and `restart` ends that"
        sandbox, why = (holding, "") if isinstance(holding, Sandbox) else (None, holding)
        need = Need("cell", language, sandboxed=sandbox is not None, why_unsandboxed=why)
        await context.permit(
            need, title=f"Run this {language} cell", command=arguments.code, unsaved=unsaved_files(scope)
        )
        output, unsaved = CellOutput(context), unseen_note(scope, unsaved_files(scope))
        async with scope.tracking_changes():
            if kernel is None or kernel.ending:
                gate = self._gates[language] = HostGate(context, f"the {language} cell", in_background=False)
                kernel = await self._replace(language, context, spec, sandbox and gate.around(sandbox, scope))
            else:
                (gate := self._gates[language]).serve(context, f"the {language} cell")
            self._in_the_daemon[:] = [*(other for other in self._in_the_daemon if other is not kernel), kernel]
            async with context.keeping(output.live), anyio.create_task_group() as tasks:
                tasks.start_soon(output.live.run)
                try:
                    with gate.time_limit(arguments.timeout) as limit:
                        await kernel.run(arguments.code, output.take)
                    await gate.outlast()
                finally:
                    gate.withdraw()
                tasks.cancel_scope.cancel()
        news, kernel.news = kernel.news, ""
        timed_out = f"The cell was interrupted after {arguments.timeout:g} s." if limit.cancelled_caught else ""
        gone = f"The {language} kernel is gone, with all its variables: {kernel.ending}" if kernel.ending else ""
        if timed_out or gone:
            why = " ".join(filter(None, [news, timed_out, gone, *gate.notes]))
            printed = await output.live.read()
            is_long = len(printed) > OUTPUT_BOUND // 4  # of what was streamed, only the end stays
            raise ToolError(f"{why}\n{await context.last_output(printed)}" if is_long else why)
        result = await output.result(news, unsaved)
        for note in gate.notes or [_SANDBOXED] * bool(sandbox and result.exit_code and hint(result.output)):
            result.remark(f"\n[{note}]", note)
        result.waited = "sleep(" in arguments.code
        return result

    async def _replace(self, language: str, context: ToolContext, spec: KernelSpec, sandbox: Sandbox | None) -> Kernel:
        if old := self._kernels.get(language):
            await old.stop("it was restarted.")
        alive = self._in_the_daemon[:] = [kernel for kernel in self._in_the_daemon if not kernel.ending]
        idle = [kernel for kernel in alive if not kernel.in_use]
        surplus = len(alive) + 1 - context.scope.settings.limits.kernels
        await _stop(idle[: max(surplus, 0)], "it was idle, and was stopped to make room for another.")
        kernel = Kernel(context, spec, old.generation + 1 if old else 1, sandbox)
        await kernel.started()
        self._kernels[language] = kernel
        why = old.ending if old else _INHERITED if self._inherited else None
        lost = f"New {language} kernel (generation {kernel.generation}). Variables from earlier cells are lost: {why}"
        kernel.news = f"{lost if why else ''} {spec.caveat}".strip()
        return kernel


async def _stop(kernels: list[Kernel], why: str) -> None:
    await anyio.amap(lambda kernel: kernel.stop(why), kernels)

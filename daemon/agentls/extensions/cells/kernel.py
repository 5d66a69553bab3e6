"""One kernel's life, from its start to its end."""

import json
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import anyio

from agentls import installation
from agentls.extensions.cells.channels import Channels, Execution, Listener
from agentls.extensions.cells.specs import KernelSpec
from agentls.platform import relay
from agentls.process.processes import Program
from agentls.process.sandbox import Sandbox
from agentls.tools.base import Scope, ToolContext, ToolError
from agentls.workspace.background import Background

_START_TIMEOUT = 60
_INTERRUPT_TIMEOUT = 3
_IPYTHON_OPTIONS = ["--HistoryManager.enabled=False", "--InteractiveShell.xmode=Plain"]
_INSTALL_HOST = """\
import builtins, os, sys, types
builtins.host = sys.modules["host"] = types.ModuleType("host")
exec(compile({source!r}, "<host>", "exec"), vars(host))
os.environ.update({withheld!r})
if "PYTHONPATH" in {withheld!r}:
    sys.path[:0] = map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep))
del builtins, os, sys, types
"""


class Kernel(Background[Channels]):
    def __init__(self, context: ToolContext, spec: KernelSpec, generation: int, sandbox: Sandbox | None) -> None:
        super().__init__(context.scope.resources, partial(self._launch, context.scope))
        self.message_id = context.message_id
        """Of the step that started it."""
        self.spec = spec
        self.generation = generation
        self.sandbox = sandbox
        self.cells = 0
        self.in_use = False
        self.news = ""
        """What the model must be told of its start, kept until a result has carried it."""

    async def started(self) -> None:
        try:
            await self.settle(_START_TIMEOUT)
        finally:
            if not self.settled.is_set():
                await self.stop(f"it did not answer within {_START_TIMEOUT} s.")
        if self.ending:
            raise ToolError(f"The {self.spec.language} kernel could not start: {self.ending}")

    async def run(self, code: str, listener: Listener) -> None:
        """If this is cancelled, the cell is interrupted. If the kernel dies, it returns with `ending` set."""
        if (channels := self.connection) is None:
            return await self.ended.wait()
        self.cells += 1
        self.in_use = True
        execution = Execution(channels, listener)
        try:
            with anyio.CancelScope(shield=True):
                await execution.send(code, allow_input=self.spec.is_ipykernel)
            await execution.finish()
        except anyio.EndOfStream:
            await self.ended.wait()
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(anyio.EndOfStream):
                await self._interrupt(channels, execution)
            raise
        finally:
            self.in_use = False

    async def _interrupt(self, channels: Channels, execution: Execution) -> None:
        with anyio.move_on_after(_INTERRUPT_TIMEOUT):
            while True:
                if self.spec.interrupt_by_message:
                    await channels.send("control", "interrupt_request", {})
                else:
                    self.program.process.interrupt()
                # A kernel ignores an interrupt that comes before the code has begun, so that one is soon repeated.
                for _ in range(10 if execution.begun else 1):
                    with anyio.move_on_after(0.1):
                        await execution.finish()
                        return
                    # In a cell that awaits, ipykernel notices the signal only once a message wakes its loop.
                    await channels.send("shell", "kernel_info_request", {})
        await self.stop("it ignored an interrupt, and was stopped.")

    async def _launch(self, scope: Scope, program: Program, stack: AsyncExitStack) -> Channels:
        # Not under TMPDIR, which can be longer than a socket's path may be.
        folder = stack.enter_context(TemporaryDirectory(prefix="agentls-", dir="/tmp", ignore_cleanup_errors=True))
        channels, file = Channels(folder), f"{folder}/kernel.json"
        Path(file).write_text(json.dumps(channels.connection_file))
        installation.check()  # its Python may be ours, and it is sent our source
        argv = [word.replace("{connection_file}", file) for word in self.spec.argv]
        env = {"NO_COLOR": "1", "DENO_NO_UPDATE_CHECK": "1"}
        env |= {name: value for name, value in scope.env.items() if name not in self.spec.withheld}
        env |= {name: Template(value).safe_substitute(scope.env) for name, value in self.spec.env.items()}
        if self.spec.is_ipykernel:
            argv += _IPYTHON_OPTIONS
            env |= {"IPYTHONDIR": folder, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
        if self.sandbox:
            env |= {"MPLCONFIGDIR": folder, "DENO_DIR": f"{folder}/deno"}  # their usual caches are read-only
        if not self.spec.speaks_ipc:
            argv = installation.bare_python("-c", Path(relay.__file__).read_text(), file, *argv)
        sandbox = self.sandbox and self.sandbox.sharing(Path(folder))
        await stack.enter_async_context(channels.open())
        spawning = scope.workspace.processes.spawn(argv, cwd=scope.folder, env=env, sandbox=sandbox)
        await stack.enter_async_context(program.running(spawning))
        await channels.until_heard()
        if self.spec.is_ipykernel:
            withheld = {name: scope.env[name] for name in self.spec.withheld if scope.env.get(name)}
            source = Path(__file__).with_name("host.py").read_text()
            setup = Execution(channels)
            await setup.send(_INSTALL_HOST.format(source=source, withheld=withheld), silent=True)
            await setup.finish()
        return channels

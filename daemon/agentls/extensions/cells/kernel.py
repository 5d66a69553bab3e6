"""One kernel's life, from its start to its end."""

import importlib
import json
import math
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import anyio
from anyio import to_thread

from agentls.errors import explain
from agentls.extensions.cells.specs import KernelSpec
from agentls.platform import relay
from agentls.process.sandbox import Sandbox
from agentls.process.service import Program
from agentls.tools.base import Scope, ToolError

if TYPE_CHECKING:
    from agentls.extensions.cells.channels import Channels, Message

_HERE = Path(__file__).parent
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

Listener = Callable[[str, dict[str, Any]], str | None]
"""Takes each message of a cell by its type and content, and answers a request for input."""


class Kernel:
    def __init__(self, spec: KernelSpec, generation: int, sandbox: Sandbox | None) -> None:
        self.spec = spec
        self.generation = generation
        self.sandbox = sandbox
        self.cells = 0
        self.in_use = False
        self.ending: str | None = None
        """Why it is gone, or going."""
        self._program = Program()
        self._channels: Channels | None = None
        self._scope = anyio.CancelScope()
        self._settled = anyio.Event()
        self._ended = anyio.Event()

    async def start(self, scope: Scope) -> None:
        scope.resources.tasks.start_soon(self._live, scope)
        try:
            with anyio.move_on_after(_START_TIMEOUT):
                await self._settled.wait()
        finally:
            if not self._settled.is_set():
                await self.stop(f"it did not answer within {_START_TIMEOUT} s.")
        if self.ending:
            raise ToolError(f"The {self.spec.language} kernel could not start: {self.ending}")

    async def stop(self, why: str) -> None:
        self.ending = self.ending or why
        self._scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._ended.wait()

    async def run(self, code: str, listener: Listener) -> None:
        """If this is cancelled, the cell is interrupted. If the kernel dies, it returns with `ending` set."""
        assert self._channels
        self.cells += 1
        self.in_use = True
        execution = _Execution(self._channels, listener)
        try:
            with anyio.CancelScope(shield=True):
                await execution.send(code, allow_input=self.spec.is_ipykernel)
            await execution.finish()
        except anyio.EndOfStream:
            await self._ended.wait()
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(anyio.EndOfStream):
                await self._interrupt(self._channels, execution)
            raise
        finally:
            self.in_use = False

    async def _interrupt(self, channels: "Channels", execution: "_Execution") -> None:
        with anyio.move_on_after(_INTERRUPT_TIMEOUT):
            while True:
                if self.spec.interrupt_by_message:
                    await channels.send("control", "interrupt_request", {})
                else:
                    self._program.process.interrupt()
                # A kernel ignores an interrupt that comes before the code has begun, so that one is soon repeated.
                for _ in range(10 if execution.begun else 1):
                    with anyio.move_on_after(0.1):
                        await execution.finish()
                        return
                    # In a cell that awaits, ipykernel notices the signal only once a message wakes its loop.
                    await channels.send("shell", "kernel_info_request", {})
        await self.stop("it ignored an interrupt, and was stopped.")

    async def _live(self, scope: Scope) -> None:
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    channels = await self._launch(scope, stack)
                    await _until_heard(channels)
                    if self.spec.is_ipykernel:
                        setup = _Execution(channels, lambda kind, content: None)
                        withheld = {name: scope.env[name] for name in self.spec.withheld if scope.env.get(name)}
                        source = (_HERE / "host.py").read_text()
                        await setup.send(_INSTALL_HOST.format(source=source, withheld=withheld), silent=True)
                        await setup.finish()
                    self._channels = channels
                    self._settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            self.ending = self.ending or explain(error)
        finally:
            self.ending = self.ending or self._program.last_words() or "it was stopped."
            self._settled.set()
            self._ended.set()

    async def _launch(self, scope: Scope, stack: AsyncExitStack) -> "Channels":
        await to_thread.run_sync(importlib.import_module, "agentls.extensions.cells.channels")
        from agentls.extensions.cells.channels import connection_in, open_channels

        # Not under TMPDIR, which can be longer than a socket's path may be.
        folder = stack.enter_context(TemporaryDirectory(prefix="agentls-", dir="/tmp", ignore_cleanup_errors=True))
        connection, file = connection_in(folder), f"{folder}/kernel.json"
        Path(file).write_text(json.dumps(connection))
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
            argv = [sys.executable, "-I", "-S", "-c", Path(relay.__file__).read_text(), file, *argv]
        sandbox = self.sandbox and self.sandbox.sharing(Path(folder))
        channels = await stack.enter_async_context(open_channels(connection))
        await stack.enter_async_context(
            self._program.running(scope.workspace.processes, argv, cwd=scope.folder, env=env, sandbox=sandbox)
        )
        return channels


async def _until_heard(channels: "Channels") -> None:
    """What a kernel publishes before our subscription has reached it is lost, so ask until its status comes through."""
    patience = math.inf
    while True:
        request = await channels.send("shell", "kernel_info_request", {})
        with anyio.move_on_after(patience) as waiting:
            async for message in channels.messages:
                if message["msg_type"] == "status" and message["parent_header"].get("msg_id") == request:
                    return
                if message["msg_type"] == "kernel_info_reply":
                    patience = 0.2
                    waiting.deadline = anyio.current_time() + patience


class _Execution:
    def __init__(self, channels: "Channels", listener: Listener) -> None:
        self._channels = channels
        self._listener = listener
        self._id = ""
        self.begun = self._replied = self._idle = False
        self._give_up_at = math.inf

    async def send(self, code: str, *, silent: bool = False, allow_input: bool = False) -> None:
        options = {"store_history": not silent, "user_expressions": {}, "stop_on_error": False}
        request = {"code": code, "silent": silent, "allow_stdin": allow_input, **options}
        self._id = await self._channels.send("shell", "execute_request", request)

    async def finish(self) -> None:
        """The reply and the output come on different channels; `idle` marks the end of the output."""
        while not (self._replied and self._idle):
            with anyio.move_on_at(self._give_up_at) as waiting:
                message = await self._channels.messages.receive()
            if waiting.cancelled_caught:
                return
            if message["parent_header"].get("msg_id") == self._id:
                await self._take(message)

    async def _take(self, message: "Message") -> None:
        kind, content = message["msg_type"], message["content"]
        self.begun |= kind == "execute_input"
        self._replied |= kind == "execute_reply"
        self._idle |= kind == "status" and content.get("execution_state") == "idle"
        if self._idle or self._replied:
            # An interrupt between the kernel's own steps, or a flood of output, can lose either of the two.
            self._give_up_at = anyio.current_time() + (1 if self._idle else 10)
        if (answer := self._listener(kind, content)) is not None:
            await self._channels.send("stdin", "input_reply", {"value": answer}, message)

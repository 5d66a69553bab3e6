"""A long-lived helper, such as an MCP server or a kernel, that can tell why it ended."""

import signal
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT

import anyio

from agentls.process.processes import Process, Processes
from agentls.process.sandbox import Sandbox
from agentls.text.encoding import to_text

_TAIL_KEPT = 1500


class Program:
    def __init__(self) -> None:
        self.process: Process
        self._tail = b""
        self._status: int | None = None

    def last_words(self) -> str | None:
        """After its block: how it ended and the last that it printed, unless it was we who ended it."""
        if self._status is None:
            return None
        if self._status < 0:
            ending = f"it was killed ({signal.strsignal(-self._status)})"
        else:
            ending = f"it exited with status {self._status}"
        printed = to_text(self._tail).strip()
        return f"{ending}. It printed:\n{printed}" if printed else f"{ending}."

    async def _follow(self, block: anyio.CancelScope) -> None:
        async with anyio.create_task_group() as draining:
            draining.start_soon(self._drain)
            self._status = await self.process.wait()
            draining.cancel_scope.deadline = anyio.current_time() + 0.2  # something that it started may hold the pipe
        block.cancel()

    async def _drain(self) -> None:
        log = self.process.stderr or self.process.stdout
        assert log
        async for chunk in log:
            self._tail = (self._tail + chunk)[-_TAIL_KEPT:]

    @asynccontextmanager
    async def running(
        self,
        processes: Processes,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        piped: bool = False,
        sandbox: Sandbox | None = None,
    ) -> AsyncIterator[None]:
        """If it exits, the block is cancelled. With `piped`, its stdin and stdout are the caller's to use."""
        stdin, stderr = (PIPE, PIPE) if piped else (DEVNULL, STDOUT)
        spawning = processes.spawn(argv, cwd=cwd, env=env, stdin=stdin, stderr=stderr, sandbox=sandbox)
        async with spawning as self.process, anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow, tasks.cancel_scope)
            try:
                yield
            except Exception:
                await anyio.sleep(0.5)  # a broken pipe comes just before the exit, which says more
                raise
            tasks.cancel_scope.cancel()

"""Keeps unsaved text out of commits.

Inside a view, git and its like are replaced by a script that runs them outside it, on the saved files. Whatever gets
round that, such as a library, finds the repository read-only.
"""

import logging
import os
import shlex
import socket
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, closing, nullcontext, suppress
from functools import cache
from pathlib import Path

import anyio

from agentls import installation
from agentls.platform.outside import GO, MAY_STORE
from agentls.platform.sockets import listen_in
from agentls.process.sandbox import Sandbox
from agentls.tools.base import Scope
from agentls_protocol._stream import FdStream
from agentls_protocol.errors import AgentlsError

logger = logging.getLogger(__name__)

_PROGRAMS = ("git", "hg", "jj", "svn")
_SOCKET = "socket"


def repositories(files: Iterable[Path]) -> list[str]:
    """The folders in which these files' history is kept."""
    found = []
    for folder in {folder for file in files for folder in file.parents}:
        found += [entry for name in _PROGRAMS if os.path.isdir(entry := f"{folder}/.{name}")]
        with suppress(OSError):  # a linked worktree, or a submodule
            if os.path.isfile(link := folder / ".git"):
                found.append(own := os.path.join(folder, _line(link).removeprefix("gitdir: ")))
                if os.path.isfile(common := Path(own, "commondir")):
                    found.append(os.path.join(own, _line(common)))
    real = set(map(os.path.realpath, filter(os.path.isdir, found)))
    return sorted(folder for folder in real if not any(file.is_relative_to(folder) for file in files))


def _line(file: Path) -> str:
    with open(file, "rb") as opened:
        return os.fsdecode(opened.readline(4096)).strip()


class Relay:
    """Runs those programs for one command. Each that may store or change something runs inside `storing`."""

    def __init__(
        self,
        scope: Scope,
        sandbox: Sandbox | None,
        folder: Path,
        storing: Callable[[], AbstractAsyncContextManager[None]],
    ) -> None:
        self.shared = folder / "relay"
        """The command must be able to reach it."""
        self.used = False
        self._scope, self._sandbox, self._storing = scope, sandbox, storing
        self._script = folder / "program"
        self._serving, self._over = anyio.CancelScope(), anyio.Event()

    def start(self, env: Mapping[str, str]) -> dict[str, str]:
        """Returns each program that the command could find, with what stands in for it."""
        self.shared.mkdir()
        asking = shlex.join([*_python(), str(self.shared / _SOCKET)])
        self._script.write_bytes(os.fsencode(f'#!/bin/sh\nexec {asking} "$0" "$@"\n'))
        self._script.chmod(0o755)
        self._scope.resources.spawn(self._serve, listen_in(self.shared, _SOCKET), env)
        folders = {*filter(os.path.isabs, env.get("PATH", "").split(":")), "/usr/bin"}
        named = (path for folder in folders for name in _PROGRAMS if os.path.isfile(path := f"{folder}/{name}"))
        # A version manager's links all lead to one program, which then starts the real one.
        return {real: str(self._script) for real in map(os.path.realpath, named) if os.path.basename(real) in _PROGRAMS}

    async def aclose(self) -> None:
        self._serving.cancel()
        with anyio.CancelScope(shield=True):
            await self._over.wait()

    async def _serve(self, listener: socket.socket, env: Mapping[str, str]) -> None:
        try:
            with self._serving, listener:
                async with anyio.create_task_group() as tasks:
                    while True:
                        await anyio.wait_readable(listener)
                        with suppress(BlockingIOError, ConnectionError):
                            tasks.start_soon(self._run, FdStream(listener.accept()[0]), env)
        finally:
            self._over.set()

    async def _run(self, connection: FdStream, env: Mapping[str, str]) -> None:
        self.used = True
        with closing(connection), suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            try:
                async with self._storing() if await connection.receive(1) == MAY_STORE else nullcontext():
                    await connection.send(GO)
                    async with self._scope.workspace.processes.spawn(
                        _python(), cwd=self._scope.folder, env=env, stdin=connection.fileno(), sandbox=self._sandbox
                    ) as process:
                        await process.wait()
            except AgentlsError as error:
                await connection.send(error.message.encode(errors="replace"))
            except OSError as error:  # the command sees its program fail
                logger.warning("Cannot run a program on the saved files: %s", error)


@cache
def _python() -> list[str]:
    """The text is passed whole, since a sandbox may hide where agentls is installed."""
    installation.check()
    source = (Path(__file__).parents[2] / "platform" / "outside.py").read_text()
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", source]

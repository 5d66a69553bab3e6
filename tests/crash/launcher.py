"""Starts real daemons by the hundred: a process imports the daemon once, and forks for each. Linux only.

It adopts orphans, so whatever a dead daemon leaves running is its child, and is found.
"""

import ctypes
import gc
import importlib
import json
import logging
import os
import pkgutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import psutil
from anyio.streams.buffered import BufferedByteReceiveStream

ROOT = Path(__file__).parents[2]
_PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Death:
    code: int
    left: list[str]
    """The processes that outlived it."""
    trail: list[str]
    """The points that it passed."""


class Launcher:
    """One daemon at a time."""

    def __init__(self, process):
        self._process = process
        self._lines = BufferedByteReceiveStream(process.stdout)
        self._pid = None
        self.sabotage = ""
        """Python that each daemon runs first."""
        self.patience = 20
        """Seconds in which what a dead daemon started must be gone."""

    @classmethod
    @asynccontextmanager
    async def open(cls):
        command = [sys.executable, "-m", __name__]
        async with await anyio.open_process(command, cwd=ROOT, stderr=None) as process:
            yield cls(process)

    async def start(self, place, *, at=None, survive=None, fault="kill"):
        """Whether it came to listen. The fault strikes at the point `at`, or at the first that is not in `survive`."""
        self._trail = place.folder / "trail"
        order = {"env": place.env, "trail": str(self._trail), "at": at, "survive": survive, "fault": fault}
        await self._process.stdin.send(json.dumps(order | {"sabotage": self.sabotage}).encode() + b"\n")
        self._pid, listening = await self._receive()
        return listening

    def kill(self):
        if self._pid:  # it is not reaped before `bury`, so the number is still its own
            os.kill(self._pid, signal.SIGKILL)

    def make_room(self):
        psutil.Process(self._pid).rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))

    async def bury(self):
        """Kills the daemon if it is alive, and waits for all that it started."""
        self.kill()
        self._pid = None
        with anyio.CancelScope(shield=True):
            await self._process.stdin.send(b"%d\n" % self.patience)
            return Death(*await self._receive(), self._trail.read_text().splitlines())

    async def _receive(self):
        return json.loads(await self._lines.receive_until(b"\n", 2**20))


def _preload():
    import agentls
    from agentls_protocol.base import Model

    for module in pkgutil.walk_packages(agentls.__path__, "agentls."):
        if not any(part in module.name for part in (".testing", ".cli", ".mcp.", ".cells.", ".acp")):
            importlib.import_module(module.name)
    for name in ("anyio._backends._asyncio", "tree_sitter", "tree_sitter_bash", "tests.crash.points"):
        importlib.import_module(name)
    models = [Model]
    while models:
        models += (model := models.pop()).__subclasses__()
        model.model_rebuild(raise_errors=False)
    tempfile.gettempdir()  # its probe has a random name, which would make a new point at every start
    gc.freeze()


def _be_the_daemon(order, announce):
    from agentls.__main__ import main
    from agentls.app import daemon as app
    from agentls.sessions import publisher
    from tests.crash.points import Points

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(announce, 1)
    os.environ.clear()
    os.environ.update(order["env"])
    publisher.CHECKPOINT_SECONDS = 0  # so that a reply need not stall for a checkpoint to be among the points
    app.TICK_SECONDS = 0.05
    logging.raiseExceptions = False  # the log's disk may be full too
    at, survive = order["at"], order["survive"]
    fatal = (lambda point: point == at) if survive is None else (lambda point: point not in survive)
    Points(order["trail"], fatal, order["fault"]).install()
    exec(order["sabotage"], {})
    return main()


def _left_running(patience):
    deadline = time.monotonic() + patience
    with suppress(ChildProcessError):
        while time.monotonic() < deadline:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.002)
        left = psutil.Process().children(recursive=True)
        names = [" ".join(process.cmdline()) for process in left]
        for process in left:
            process.kill()
        psutil.wait_procs(left)
        return names
    return []


def _serve():
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _preload()
    while line := sys.stdin.readline():
        heard, announce = os.pipe()
        if not (pid := os.fork()):
            try:
                os._exit(_be_the_daemon(json.loads(line), announce))
            finally:
                traceback.print_exc()
                os._exit(1)
        os.close(announce)
        with open(heard) as said:
            print(json.dumps([pid, bool(said.readline())]), flush=True)
            patience = int(sys.stdin.readline() or 5)
        os.kill(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        print(json.dumps([code, _left_running(patience)]), flush=True)


if __name__ == "__main__":
    _serve()

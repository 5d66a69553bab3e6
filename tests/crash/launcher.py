"""Starts real daemons by the hundred: a process imports the daemon once, and forks for each. Linux only.

It adopts orphans, so whatever a dead daemon leaves running is its child, and is found. It also answers their
flushes, and so knows what a power cut would leave.
"""

import ctypes
import gc
import importlib
import json
import logging
import os
import pkgutil
import select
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

from tests.crash.flushes import Flushes
from tests.crash.points import FAULTS, Points, name_of
from tests.crash.power import Disk

ROOT = Path(__file__).parents[2]
LISTENING = "listening"
"""In a trail, what follows the points of the start."""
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

    async def start(self, place, *, at=None, survive=None, fault="kill", foreign=None, imports=(), boot=0, prelude=""):
        """Whether it came to listen. The fault strikes at the point `at`, or the first change not in `survive`.

        With `foreign`, which is as for `Disk`, the power can be cut once it is dead. `imports` are made only once.
        `boot` counts how often the machine has gone down. `prelude` is as `sabotage`.
        """
        self._trail = place.folder / "trail"
        self._trail.write_text("")
        sabotage = f"{prelude}\n{self.sabotage}"
        fate = {"at": at, "survive": survive, "fault": fault, "foreign": foreign, "boot": boot}
        self._pid, listening = await self._ask(
            "start", env=place.env, trail=str(self._trail), sabotage=sabotage, imports=imports, **fate
        )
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
            return Death(*await self._ask("bury", patience=self.patience), self._trail.read_text().splitlines())

    async def cut(self, name, seed):
        """As `Disk.cut`, for the last daemon that was started with `foreign`."""
        return await self._ask("cut", name=name, seed=seed)

    async def _ask(self, method, **params):
        await self._process.stdin.send(json.dumps([method, params]).encode() + b"\n")
        return json.loads(await self._lines.receive_until(b"\n", 2**20))


def _preload():
    import agentls

    modules = (module.name for module in pkgutil.walk_packages(agentls.__path__, "agentls."))
    seldom = (".testing", ".cli", ".mcp.", ".cells.", ".acp")
    wanted = [name for name in modules if not any(part in name for part in seldom)]
    tempfile.gettempdir()  # its probe has a random name, which would make a new point at every start
    _import([*wanted, "anyio._backends._asyncio", "tree_sitter", "tree_sitter_bash", "tomlkit"])


def _import(names):
    from pydantic import BaseModel

    for name in names:
        importlib.import_module(name)
    models = [BaseModel]
    while models:
        models += (model := models.pop()).__subclasses__()
        if model.__module__.startswith(("agentls", "mcp")):
            model.model_rebuild(raise_errors=False)
    gc.freeze()


def _be_the_daemon(announce, env, points, boot, sabotage):
    from agentls.__main__ import main
    from agentls.app import daemon as app
    from agentls.platform import lifecycle
    from agentls.sessions import publisher

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(announce, 1)
    os.environ.clear()
    os.environ.update(env)
    publisher.CHECKPOINT_SECONDS = 0  # so that a reply need not stall for a checkpoint to be among the points
    app.TICK_SECONDS = 0.05
    logging.raiseExceptions = False  # the log's disk may be full too
    lifecycle.boot_id = lambda: f"boot {boot}"
    points.install()
    exec(sabotage, {})
    return main()


def _changes(point):
    """Whether a kill there leaves the disk otherwise than one at the point before."""
    return not point.startswith(("before", "after flush"))


class _Parent:
    """The other end of `Launcher`."""

    def __init__(self):
        self._flushes = Flushes()
        self._disk = None
        self._is_watching = False

    def serve(self):
        while self._wait([sys.stdin]) and (line := sys.stdin.readline()):
            method, params = json.loads(line)
            print(json.dumps(getattr(self, method)(**params)), flush=True)

    def start(self, env, trail, at, survive, fault, foreign, imports, boot, sabotage):
        if set(imports) - sys.modules.keys():
            _import(imports)
        if foreign:
            if self._disk:
                self._disk.close()
            self._disk, self._is_watching = Disk(os.path.dirname(trail), foreign), True

        def fatal(point):
            return point == at if survive is None else _changes(point) and point not in survive

        self._is_struck = False
        self._points = Points(trail, fatal, self._kill)
        heard, announce = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                os.close(self._flushes.listener)
                os._exit(_be_the_daemon(announce, env, Points(trail, fatal, FAULTS[fault]), boot, sabotage))
            finally:
                traceback.print_exc()
                os._exit(1)
        os.close(announce)
        self._said = open(heard)  # noqa: SIM115 (until it is buried)
        self._wait([heard])
        if listening := bool(self._said.readline()):
            with open(trail, "a") as file:
                print(LISTENING, file=file)
        return self._pid, listening

    def bury(self, patience):
        self._kill()
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        left = self._left_running(patience)
        self._said.close()
        self._points.close()
        if self._is_watching:
            self._disk.freeze()
        self._is_watching = False
        return code, left

    def cut(self, name, seed):
        return self._disk.cut(name, seed)

    def _kill(self):
        self._is_struck = True
        os.kill(self._pid, signal.SIGKILL)

    def _wait(self, files, timeout=None):
        """Answers flushes meanwhile."""
        while self._flushes.listener in (ready := select.select([*files, self._flushes.listener], [], [], timeout)[0]):
            self._flushes.answer(self._flush)
        return ready

    def _flush(self, thread, path, is_whole):
        is_point = not self._is_struck and os.path.exists(f"/proc/{self._pid}/task/{thread}")
        what = f"flush {'everything' if is_whole else name_of(os.readlink(path))}"
        if is_point:
            self._points.reach(f"before {what}")
        if self._is_watching and not (is_point and self._is_struck):
            self._disk.flush_all() if is_whole else self._disk.flush(path)
        if is_point and not self._is_struck:
            self._points.reach(f"after {what}")

    def _left_running(self, patience):
        deadline = time.monotonic() + patience
        with suppress(ChildProcessError):
            while time.monotonic() < deadline:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    self._wait([], 0.002)
            left = psutil.Process().children(recursive=True)
            names = [" ".join(process.cmdline()) for process in left]
            for process in left:
                process.kill()
            psutil.wait_procs(left)
            return names
        return []


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _preload()
    _Parent().serve()

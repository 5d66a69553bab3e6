"""Finds a test's processes, and proves that they have ended."""

import fcntl
import os
import shlex
import sys
from contextlib import suppress

import anyio
import psutil

from agentls_protocol._locations import Locations

LINUX = sys.platform == "linux"
PYTHON = shlex.quote(sys.executable)


def programs(agentls, word=""):
    """The processes in the workspace that have this word in their command."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if process.cwd() == str(agentls.workspace) and word in command and "supervisor.py" not in command:
                found.append(process)
    return found


async def ended(processes):
    """Waits for them to go. A zombie has gone: only a container's first process may be slow to reap it."""

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    with anyio.fail_after(30):
        while any(map(alive, processes)):
            await anyio.sleep(0.02)


async def lock_released(agentls):
    with open(Locations(agentls.env).lock) as lock:
        await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX, abandon_on_cancel=True)


class Lifeline:
    """A FIFO that a command and all its descendants hold open, so that its end proves that they are all gone."""

    HOLD = "exec 9> lifeline; "
    ALIVE = "echo >&9"

    def __init__(self, folder):
        os.mkfifo(folder / "lifeline")
        self._reader = os.open(folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK)
        self._writer = os.open(folder / "lifeline", os.O_WRONLY)

    async def alive(self, count=1):
        with anyio.fail_after(60):
            for _ in range(count):
                await anyio.wait_readable(self._reader)
                os.read(self._reader, 1)
        os.close(self._writer)

    def is_held(self):
        try:
            return bool(os.read(self._reader, 100))
        except BlockingIOError:
            return True

    async def gone(self):
        with anyio.fail_after(30):
            while self.is_held():
                await anyio.wait_readable(self._reader)
        os.close(self._reader)


def _descendants():
    stay = f"sh -c '{Lifeline.ALIVE}; exec sleep 300'"
    yield stay
    yield f"({stay} &)"
    yield f"(trap '' TERM HUP; {stay})"
    if LINUX:
        yield f"setsid {stay}"
        yield f"(trap '' TERM; setsid env -i {stay} > /dev/null 2>&1 &)"


TREE_SIZE = len(list(_descendants()))
TREE = Lifeline.HOLD + "".join(f"{one} & " for one in _descendants())
"""Leaves descendants of every awkward kind: orphaned, deaf to SIGTERM, in a new session, with no environment."""

"""Starting the supervisor, and signals."""

import os
import signal
import socket
import subprocess
from contextlib import suppress

import anyio

from agentls import installation
from agentls.platform import supervisor
from agentls.platform.lifecycle import USERS_DESCRIPTOR_LIMIT

KILLED = -signal.SIGKILL
"""The exit code of a process that was killed."""
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Supervisor:
    """Our end of `supervisor.py`, which is started when it is first needed, and again if it has died."""

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def hand_over(self, descriptors: list[int]) -> None:
        """Passes on a command's channel and its three streams."""
        while True:
            if self._running is None or self._running[0].poll() is not None:
                self.close()
                self._running = _start()
            with suppress(BlockingIOError):
                socket.send_fds(self._running[1], [b"."], descriptors)
                return
            await anyio.sleep(0.005)  # hundreds start at once, and only one task may wait on a socket

    def close(self) -> None:
        if self._running:
            (program, link), self._running = self._running, None
            link.close()
            program.kill()
            program.wait()


def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
    argv = installation.bare_python(supervisor.__file__, str(USERS_DESCRIPTOR_LIMIT))
    link, far_link = socket.socketpair()
    link.setblocking(False)
    with far_link:
        program = subprocess.Popen(
            argv,
            stdin=far_link.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=supervisor.python_env(),
            start_new_session=True,
        )
    return program, link


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)

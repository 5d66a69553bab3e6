"""Starting the supervisor, and signals."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from agentls.platform import supervisor
from agentls.platform.lifecycle import USERS_DESCRIPTOR_LIMIT

KILLED = -signal.SIGKILL
"""The exit code of a process that was killed."""
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


class Supervisor:
    """Our end of `supervisor.py`."""

    def __init__(self) -> None:
        self._link, far_link = socket.socketpair()
        self._link.setblocking(False)
        with far_link:
            self.program = subprocess.Popen(
                [sys.executable, "-I", "-S", supervisor.__file__, str(USERS_DESCRIPTOR_LIMIT)],
                stdin=far_link.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={name: value for name, value in os.environ.items() if name.endswith("_LIBRARY_PATH")},
                start_new_session=True,
            )

    def hand_over(self, descriptors: list[int]) -> bool:
        """Passes on a command's channel and its three streams. False if the supervisor is too far behind."""
        try:
            socket.send_fds(self._link, [b"."], descriptors)
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        self._link.close()
        self.program.kill()
        self.program.wait()


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)

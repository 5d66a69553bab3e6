"""Finding or starting the daemon, and the greeting that hands it a client's environment.

The greeting is `GREETING`, a decimal length and a newline, then that many bytes: the endpoint, the client's version and
each `NAME=value`, parted by NULs. The daemon answers with one line: `ok`, `busy VERSION` if it is older than the
client but has work in hand, or `retiring` if it is about to exit.

The forwarder's start-up time is this module's import time, hence `_socket` and no `typing`.
"""

import _socket
import os
import sys
import time

from agentls_protocol import __version__
from agentls_protocol._locations import Locations
from agentls_protocol.errors import AgentlsError

GREETING = b"\0agentls "
GOODBYE = b"\0"
"""The last byte to a greeted client whose connection ends as it asked. An end without it means the daemon is gone."""

_PATIENCE = 60


class Link:
    def __init__(self, socket: _socket.socket, warning: str | None) -> None:
        self.socket = socket
        self.warning = warning


def connect(endpoint: str, *, env: "dict[str, str] | None" = None, start: bool = True) -> Link:
    """Connects through the endpoint `lsp`, `lines` or `acp`. Without `start`, no daemon is started or replaced."""
    env = dict(os.environ) if env is None else env
    locations = Locations(env)
    fields = [endpoint, __version__ if start else "", *(f"{name}={value}" for name, value in env.items())]
    payload = b"\0".join(map(os.fsencode, fields))
    greeting = b"%s%d\n%s" % (GREETING, len(payload), payload)
    deadline, next_start, complaint = time.monotonic() + _PATIENCE, 0.0, ""
    while not (link := _greet(locations.socket, greeting)):
        if not start:
            raise AgentlsError("daemon.not-running", "The daemon is not running.")
        if complaint:
            kind, _, message = complaint.partition("\0")
            raise AgentlsError(kind, message) if message else AgentlsError("daemon.unreachable", complaint)
        if time.monotonic() > deadline:
            raise AgentlsError("daemon.unreachable", f"The daemon did not come up. See {locations.log}.")
        if time.monotonic() > next_start:
            complaint = _start(env)
            # If it lost the election, the winner is still starting, or still stopping.
            next_start = time.monotonic() + 0.5
        else:
            time.sleep(0.01)
    return link


def check_private(folder: str) -> None:
    """The socket's folder may lie in /tmp, and whoever listens there is handed keys."""
    status = os.lstat(folder)
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise AgentlsError("daemon.unsafe", f"{folder} must be a folder of yours with mode 0700. Mend or remove it.")


def _greet(path: str, greeting: bytes) -> Link | None:
    socket = _socket.socket(_socket.AF_UNIX)
    answer = b""
    try:
        check_private(os.path.dirname(path))
        socket.connect(path)
        socket.settimeout(_PATIENCE)
        socket.sendall(greeting)
        while not answer.endswith(b"\n") and (more := socket.recv(256)):
            answer += more
        socket.settimeout(None)
    except TimeoutError:
        raise AgentlsError("daemon.unreachable", f"The daemon at {path} does not answer. Is it suspended?") from None
    except OSError:
        pass
    verdict, _, version = answer.decode().strip().partition(" ")
    if verdict == "ok":
        return Link(socket, None)
    if verdict == "busy":
        return Link(socket, f"An older daemon ({version}) has work in hand, so {__version__} will replace it later.")
    socket.close()
    return None


def _start(env: "dict[str, str]") -> str:
    """Starts a daemon and waits until it listens or gives up. Returns what it had to say."""
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe:
        try:
            pid = os.posix_spawn(
                sys.executable,
                [sys.executable, "-P", "-m", "agentls", "--detach"],  # -P: never import from the user's project
                env,
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                    (os.POSIX_SPAWN_DUP2, writer, 1),
                    (os.POSIX_SPAWN_DUP2, writer, 2),
                ],
            )
        finally:
            os.close(writer)
        said = pipe.read()
    os.waitpid(pid, 0)
    return said.decode(errors="replace").strip()

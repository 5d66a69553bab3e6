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
from agentls_protocol._platform import local_socket, output_of, user_id
from agentls_protocol.errors import AgentlsError

GREETING = b"\0agentls "
GOODBYE = b"\0"
"""The last byte to a greeted client whose connection ends as it asked. An end without it means the daemon is gone."""

MAX_FRAME = 32 * 2**20
"""Bytes of one message."""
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


def _start(env: "dict[str, str]") -> str:
    """Returns, with whatever the daemon had to say, when it listens or gives up."""
    if not (os.path.exists(sys.executable) and os.path.exists(__file__)):
        return "The install of agentls was moved or removed while this program ran. Start it again from a new one."
    return output_of([*own_python(), "-m", "agentls", "--detach"], env).decode(errors="replace").strip()


def own_python() -> "list[str]":
    """The command for a Python that runs our code. The current folder and `PYTHON*` are for the user's programs.

    Unlike `-I`, these flags keep the user's site-packages. If `PYTHONPATH` is how we were found, it has to stay too.
    """
    installed_in = os.path.dirname(os.path.dirname(__file__))
    needs_path = not sys.flags.ignore_environment and installed_in in python_path()
    return [sys.executable, "-P", *([] if needs_path else ["-E"]), *(["-s"] if sys.flags.no_user_site else [])]


def python_path() -> "list[str]":
    """The folders that `PYTHONPATH` names, as they appear in `sys.path`."""
    given = os.environ.get("PYTHONPATH")
    return [os.path.abspath(folder) for folder in given.split(os.pathsep)] if given else []


def check_private(folder: str) -> None:
    """The socket's folder may lie in /tmp, and whoever listens there is handed keys."""
    status = os.lstat(folder)
    if status.st_uid != user_id() or status.st_mode & 0o077:
        raise AgentlsError("daemon.unsafe", f"{folder} must be a folder of yours with mode 0700. Mend or remove it.")


def _greet(path: str, greeting: bytes) -> Link | None:
    socket = local_socket()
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

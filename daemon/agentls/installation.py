"""The files that this process runs from, which an upgrade can replace, move or remove under it.

Once that has happened, no more of our code is loaded or started: it would be missing, or of another version.
"""

import os
import sys

import agentls_protocol
from agentls_protocol._transport import own_python
from agentls_protocol.errors import AgentlsError

Stamp = tuple[tuple[int, int] | None, ...]

_NEEDED = (agentls_protocol.__file__, sys.executable)
_RECORD = f"{os.path.dirname(agentls_protocol.__path__[0])}/agentls-{agentls_protocol.__version__}.dist-info/RECORD"
"""Each install writes it anew, even where uv links the very same files again beside other libraries."""
_CHANGED = (
    "The install of agentls was {} while its daemon ran, so the daemon cannot use what it has not loaded yet. "
    "A new one takes over once no session or job is at work, or after `agentls daemon stop`."
)


def stamp() -> Stamp:
    """Any install changes it, of the same version too."""
    return tuple(map(_stamp, (*_NEEDED, _RECORD)))


def exists() -> bool:
    """Whether some install is in its place."""
    return all(map(os.path.exists, _NEEDED))


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns  # not the ctime, which changes as uv links the file into another install


_AT_THE_START = stamp()
last_change: str | None = None
"""What `change` last said, for those that cannot spare a look at the disk. The daemon looks every second."""


def change() -> str | None:
    """What has happened to the install, and what follows, for the user. None while it is as it was."""
    global last_change
    last_change = None if stamp() == _AT_THE_START else _CHANGED.format("replaced" if exists() else "moved or removed")
    return last_change


def check() -> None:
    if message := change():
        raise AgentlsError("daemon.outdated", message)


def bare_python(*arguments: str) -> list[str]:
    """The command for a script of ours that needs only the standard library."""
    check()
    return [sys.executable, "-I", "-S", *arguments]


def module(name: str) -> list[str]:
    """The command that runs a module of ours."""
    check()
    return [*own_python(), "-m", name]


class ImportGuard:
    """For the head of `sys.meta_path`."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name.startswith(("agentls.", "agentls_protocol.")):
            check()

"""Keeps a daemon under test off the network. As a program, it is that daemon.

The hosts that are let through, and those that were refused, are files in a folder: the test may be another process.
"""

import os
import socket
import sys
from pathlib import Path
from typing import Any

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
_active: list["HostGuard"] = []
_hooked = False


class HostGuard:
    def __init__(self, folder: Path) -> None:
        self._allowed = folder / "hosts-allowed"
        self._refused = folder / "hosts-refused"

    def reset(self) -> None:
        self._allowed.write_text("")
        self._refused.write_text("")

    def allow(self, host: str) -> None:
        _append(self._allowed, host.lower())

    def take_refused(self) -> list[str]:
        refused = self._refused.read_text().split()
        self._refused.write_text("")
        return list(dict.fromkeys(refused))

    def activate(self) -> None:
        """Guards this process until `deactivate`."""
        global _hooked
        if not _hooked:  # an audit hook cannot be removed
            sys.addaudithook(_audit)
            _hooked = True
        _active.append(self)

    def deactivate(self) -> None:
        _active.remove(self)

    def check(self, host: str, *, resolved: bool) -> None:
        if host in _LOOPBACK:
            return
        allowed = self._allowed.read_text().split()
        if host not in allowed and not (resolved and any(host in _addresses(name) for name in allowed)):
            _append(self._refused, host)
            raise PermissionError(f"the test has not let {host} through; see `allow_host`")


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host and _active:
        _active[-1].check(os.fsdecode(host).lower(), resolved=event == "socket.connect")


def _addresses(name: str) -> set[object]:
    try:
        return {address[0] for *_, address in socket.getaddrinfo(name, None)}
    except OSError:
        return set()


def _append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(f"{line}\n")


if __name__ == "__main__":
    from agentls.__main__ import main

    HostGuard(Path(sys.argv[1])).activate()
    sys.exit(main())

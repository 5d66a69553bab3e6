"""The daemon's unix socket, and the socket options that systems treat differently."""

import os
import socket
import struct
from contextlib import suppress
from functools import partial

import anyio

from agentls.platform import LINUX
from agentls.platform.renames import O_PATH

listen = partial(anyio.create_unix_listener, mode=0o600)

KEEP_ALIVE = [
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, getattr(socket, "TCP_KEEPIDLE" if LINUX else "TCP_KEEPALIVE"), 15),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 15),
    (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 60),
]
"""After a laptop's sleep, a probe soon learns that the server has hung up. Unanswered ones go on for 15 minutes."""


def listen_in(folder: os.PathLike[str], name: str) -> socket.socket:
    """On Linux, however long the folder's path is. It does not block."""
    listener, held = (
        socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK),
        os.open(folder, O_PATH),
    )
    try:
        listener.bind(f"/proc/self/fd/{held}/{name}")
        listener.listen()
    finally:
        os.close(held)
    return listener


def is_owner(peer: socket.socket) -> bool:
    """Whether the program at the other end runs as the daemon's user."""
    if LINUX:
        _, uid, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:  # LOCAL_PEERCRED at SOL_LOCAL gives a struct xucred
        _, uid = struct.unpack_from("2I", peer.getsockopt(0, 1, 76))
    return bool(uid == os.getuid())


def wake_after(connection: socket.socket, count: int) -> None:
    """Has the system sit on what arrives until there are so many bytes, or the connection ends."""
    if LINUX:  # others may not wake us for what has arrived already, when the count is lowered again
        with suppress(OSError):  # it was closed meanwhile
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, count)

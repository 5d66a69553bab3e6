"""The daemon's unix socket."""

import os
import socket
import struct
from functools import partial

import anyio

from agentls.platform import LINUX

listen = partial(anyio.create_unix_listener, mode=0o600)


def is_owner(peer: socket.socket) -> bool:
    """Whether the program at the other end runs as the daemon's user."""
    if LINUX:
        _, uid, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    else:  # LOCAL_PEERCRED at SOL_LOCAL gives a struct xucred
        _, uid = struct.unpack_from("2I", peer.getsockopt(0, 1, 76))
    return bool(uid == os.getuid())

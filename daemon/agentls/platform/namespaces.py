"""Our end of `gateway.py`, and what else a sandbox needs of Linux."""

import os
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress

import anyio

from agentls.platform.renames import O_PATH

_SOCK_DIAG_BY_FAMILY, _DUMP, _LISTENING = 20, 0x301, 1 << 10
_HEADER = struct.Struct("IHHII")


def channel_pair() -> tuple[socket.socket, socket.socket]:
    """Our end, which does not block, and theirs."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setblocking(False)
    return ours, theirs


async def send(link: socket.socket, request: bytes, *sockets: socket.socket) -> None:
    while True:
        with suppress(BlockingIOError):
            socket.send_fds(link, [request], [each.fileno() for each in sockets])
            return
        await anyio.sleep(0.005)  # only one task may wait on a socket


async def receive(channel: socket.socket) -> list[int]:
    """The descriptors of the next message. Raises OSError if there will be none."""
    await anyio.wait_readable(channel)
    message, descriptors, _, _ = socket.recv_fds(channel, 1, 2)
    if not message:
        raise ConnectionResetError(0, "the sandbox's network did not answer")
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def to_join(descriptors: Iterable[int]) -> tuple[str, ...]:
    """Paths by which another process can open these namespaces, less those that it is in already."""
    own = os.stat("/proc/self/ns/user").st_ino
    return tuple(f"/proc/{os.getpid()}/fd/{each}" for each in descriptors if os.fstat(each).st_ino != own)


def real_path(path: str) -> str | None:
    """None if nothing is there. The kernel resolves it in one go, where `realpath` asks about each folder."""
    try:
        descriptor = os.open(path, O_PATH)
    except (OSError, ValueError):
        return None
    try:
        real = os.readlink(f"/proc/self/fd/{descriptor}")
        return os.path.realpath(path) if real.endswith(" (deleted)") else real  # it was replaced just now
    finally:
        os.close(descriptor)


def open_in(folder: int, name: str) -> int:
    """To read. It follows no link, and waits for no pipe."""
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)


def listening_ports(diagnostics: socket.socket) -> set[int]:
    """The TCP ports that listen in the namespace of this netlink socket. /proc/net/tcp takes 50 times as long."""
    ports = set()
    for family in (socket.AF_INET, socket.AF_INET6):
        request = struct.pack("BBxxI48x", family, socket.IPPROTO_TCP, _LISTENING)
        diagnostics.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP, 0, 0) + request)
        data = b""
        while True:
            data = data or diagnostics.recv(65536)
            length, kind, *_ = _HEADER.unpack_from(data)
            if kind != _SOCK_DIAG_BY_FAMILY:  # the end, or an error
                break
            ports.add(int.from_bytes(data[_HEADER.size + 4 : _HEADER.size + 6], "big"))
            data = data[(length + 3) & ~3 :]
    return ports

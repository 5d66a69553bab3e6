"""A daemon whose memory is capped, and input that it could not hold."""

import os
import socket
import sys
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.helpers.turns import play

CAP = 384 * 2**20
FLOOD = 512 * 2**20
MEBIBYTE = b"x" * 2**20

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps another process's memory")


def huge(path):
    path.write_text("text\n" * 2000 + "#")
    os.truncate(path, 8 * FLOOD)  # sparse, so it takes no room


def endless(path):
    path.symlink_to("/dev/zero")


async def result(capped, chat, call):
    [made] = (await play(capped, chat, call)).calls
    return made.error.message if made.error else made.output


@contextmanager
def endless_answer(media_type):
    """The address of a server that answers one request."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def flood():
            with suppress(OSError), server.accept()[0] as peer:
                peer.recv(2**16)
                peer.sendall(f"HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\n\r\n".encode())
                while True:
                    peer.sendall(MEBIBYTE)

        threading.Thread(target=flood, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}/"

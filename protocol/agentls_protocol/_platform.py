"""Each call of this package that only POSIX has, or that macOS does otherwise. The forwarder imports it."""

import _socket
import os
import sys

MACOS = sys.platform == "darwin"


def user_id() -> int:
    return os.getuid()


def local_socket() -> _socket.socket:
    return _socket.socket(_socket.AF_UNIX)


def output_of(argv: "list[str]", env: "dict[str, str]") -> bytes:
    """What a program prints, on stdout and stderr, until it and all that it starts have closed them."""
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe:
        try:
            no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
            outputs = [(os.POSIX_SPAWN_DUP2, writer, number) for number in (1, 2)]
            pid = os.posix_spawn(argv[0], argv, env, file_actions=[no_input, *outputs])
        finally:
            os.close(writer)
        said = pipe.read()
    os.waitpid(pid, 0)
    return said


def holds_lock(pid: int, path: str) -> bool:
    import fcntl

    # Neither sign will do alone: an editor may start the next daemon at once, and an unreaped process keeps its pid.
    try:
        os.kill(pid, 0)
        with open(path) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

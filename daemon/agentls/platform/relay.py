"""A script that runs a kernel which knows only TCP, such as Deno's, behind unix sockets.

In a sandbox, the kernel's loopback is not the daemon's, so this runs inside with it.
Usage: relay.py CONNECTION_FILE PROGRAM ARGUMENT...
"""

import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, suppress


def main(connection_file: str, argv: list[str]) -> None:
    with open(connection_file) as file:
        connection = json.load(file)
    ports = {}
    with ExitStack() as held:
        for key in [key for key in connection if key.endswith("_port")]:
            port = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            ports[f"{connection['ip']}-{connection[key]}"] = connection[key] = port
    with open(connection_file, "w") as file:
        json.dump(connection | {"transport": "tcp", "ip": "127.0.0.1"}, file)
    if os.fork():
        try:
            os.execvp(argv[0], argv)
        except OSError as error:
            sys.exit(f"{argv[0]}: {error.strerror}")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # an interrupt is meant for the cell
    for path, port in ports.items():
        threading.Thread(target=serve, args=(path, port)).start()


def serve(path: str, port: int) -> None:
    near, _ = socket.create_server(path, family=socket.AF_UNIX).accept()
    while (far := socket.socket()).connect_ex(("127.0.0.1", port)):
        far.close()
        time.sleep(0.02)
    far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=copy, args=(near, far)).start()
    copy(far, near)


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

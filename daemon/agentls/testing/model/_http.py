"""A small HTTP/1.1 server on loopback that can stall and cut its responses. One thread per connection."""

import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self


@dataclass
class Exchange:
    """One request, and the means to answer it."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    _connection: socket.socket
    _unsent: bytes = b""

    def start(self, status: int, headers: Mapping[str, str]) -> None:
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._unsent = f"HTTP/1.1 {status} -\r\n{lines}transfer-encoding: chunked\r\n\r\n".encode()

    def write(self, data: bytes, *, last: bool = False) -> None:
        chunk = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
        self._connection.sendall(self._unsent + chunk + (b"0\r\n\r\n" if last else b""))
        self._unsent = b""

    def hung_up(self) -> bool:
        try:
            return not self._connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            return True


class HttpServer(ABC):
    def __init__(self, port: int = 0) -> None:
        self._listener = socket.create_server(("127.0.0.1", port), backlog=256)
        self._open: dict[socket.socket, threading.Thread] = {}
        self._closing = False
        self._port: int = self._listener.getsockname()[1]
        self.connections = 0
        """How many connections it has accepted."""
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def hang_up(self) -> None:
        """Closes every connection, idle or not, and goes on listening."""
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self._closing:
            return
        self._closing = True
        socket.create_connection(("127.0.0.1", self._port)).close()  # the portable way to wake `accept`
        self._acceptor.join()
        self._listener.close()
        self.hang_up()

    @abstractmethod
    def _handle(self, exchange: Exchange) -> None:
        """Raises `ConnectionError` to cut the connection."""

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            if self._closing:
                return connection.close()
            self.connections += 1
            thread = self._open[connection] = threading.Thread(target=self._serve, args=[connection], daemon=True)
            thread.start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError), connection, connection.makefile("rb") as reader:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while first_line := reader.readline():
                method, path, *_ = [*first_line.decode("latin-1").split(), "", ""]
                headers = {}
                while line := reader.readline().strip():
                    name, _, value = line.decode("latin-1").partition(":")
                    headers[name.lower()] = value.strip()
                length = int(headers.get("content-length", 0))
                body = reader.read(length)
                if len(body) < length:
                    break
                self._handle(Exchange(method, path, headers, body, connection))
        del self._open[connection]

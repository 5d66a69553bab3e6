"""The connections to providers, as a backend for httpcore2, the engine of httpx2.

Its own backend wakes a task for each delta, and sends a request's head and its body apart.
"""

import asyncio
import math
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import httpcore2
from aiohappyeyeballs import start_connection

from agentls.platform.sockets import KEEP_ALIVE, wake_after

MAX_UNREAD, MAX_HELD = 1 << 20, 1 << 14
_BEATS = 10
"""Silence is counted in beats, not by the clock. A daemon that was stopped, or whose machine slept, has lost one beat
when it wakes, and so reads what came meanwhile before it judges."""
_LAST_CHUNK = b"\r\n0\r\n\r\n"


class Backend(httpcore2.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> "Connection":
        with _connecting(timeout):
            try:
                found: Any = socket.getaddrinfo(host.encode(), port, 0, socket.SOCK_STREAM, 0, socket.AI_NUMERICHOST)
            except socket.gaierror:  # a name, which takes a thread to look up
                found = await anyio.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            connected = await start_connection(found, happy_eyeballs_delay=0.25)
            for option in KEEP_ALIVE:
                connected.setsockopt(*option)
            connection = Connection(connected)
            await asyncio.get_running_loop().create_connection(lambda: connection, sock=connected)
            return connection


class Connection(asyncio.Protocol, httpcore2.AsyncNetworkStream):
    """Gathers what arrives until it is read, and what is written until its answer is awaited."""

    _transport: asyncio.Transport

    def __init__(self, connected: socket.socket, plain: "Connection | None" = None) -> None:
        self._socket = connected
        self._plain = plain
        """If this one is encrypted, the connection beneath it."""
        self._unread, self._unsent = bytearray(), bytearray()
        self._news = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._ended = self._kept = self._asleep = False
        self._beats = 0
        self._error: Exception | None = None
        self._due = 0.0

    def hold_until(self, moment: float, *, asleep: bool) -> None:
        """Has a body pile up until then, unless it ends. If `asleep`, we are not even woken for each piece."""
        self._due, self._asleep = moment, asleep

    def keep(self) -> None:
        """Readies it for another request, which goes out on a new connection if this one turns out to have died."""
        self._kept, self._due = True, 0

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._unsent += buffer

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        if self._unsent and not self._ended:
            unsent, self._unsent = self._unsent, bytearray()
            self._transport.write(unsent)
        if not self._is_ready():
            try:
                await self._wait(timeout or math.inf)
            except BaseException:
                self._abort()  # httpcore2 would not, in a SOCKS handshake
                raise
        data, kept, self._kept = bytes(self._unread), self._kept, False
        self._unread.clear()
        if len(data) > MAX_UNREAD:
            self._transport.resume_reading()
        if not data and kept:
            raise httpcore2.ConnectionNotAvailable
        if not data and self._error:
            raise httpcore2.ReadError from self._error
        return data

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> "Connection":
        with _connecting(timeout):
            secure = Connection(self._socket, self)
            try:
                transport = await self._loop.start_tls(
                    self._transport, secure, ssl_context, server_hostname=server_hostname
                )
            except BaseException:
                self._abort()  # asyncio would wait for an https proxy to say goodbye
                raise
        assert transport
        secure.connection_made(transport)
        return secure

    async def aclose(self) -> None:
        self._transport.abort()

    def get_extra_info(self, info: str) -> Any:
        return bool(self._unread or self._ended) if info == "is_readable" else None

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > MAX_UNREAD:
            self._transport.pause_reading()
        if len(self._unread) == len(data) or self._is_ready():
            self._news.set()

    def resume_writing(self) -> None:
        self._beats = 0  # the time that a long request took to send was no silence

    def eof_received(self) -> None:
        self._transport.abort()  # closing would wait until the rest of a refused request was sent

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended, self._error = True, exc
        self._news.set()

    def _abort(self) -> None:
        (self._plain._abort if self._plain else self._transport.abort)()

    def _is_ready(self) -> bool:
        if self._ended or not self._unread:
            return self._ended
        is_due = self._loop.time() >= self._due
        return is_due or len(self._unread) > MAX_UNREAD or self._unread.endswith(_LAST_CHUNK)

    async def _wait(self, seconds: float) -> None:
        loop, self._beats = self._loop, 0
        if self._asleep and loop.time() < self._due:
            wake_after(self._socket, MAX_HELD)
            loop.call_at(self._due, wake_after, self._socket, 1)
        while not self._is_ready():
            if self._beats > _BEATS and not self._unread:
                raise httpcore2.ReadTimeout
            self._beats += 1
            self._news.clear()
            alarm = loop.call_at(self._due if self._unread else loop.time() + seconds / _BEATS, self._news.set)
            try:
                await self._news.wait()
            finally:
                alarm.cancel()


@contextmanager
def _connecting(seconds: float | None) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except TimeoutError as error:
        raise httpcore2.ConnectTimeout from error
    except OSError as error:
        raise httpcore2.ConnectError(str(error)) from error

"""One HTTP/1.1 connection whose responses are streams. llhttp does the parsing.

A general client yields each chunk of a response through several layers of its own, which cost more than all that we do
with a delta. Here a read returns whatever has arrived, and only a read that finds nothing waits.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import cast

import httptools

MAX_HEAD = 256 * 1024
MAX_UNREAD = 1 << 20
WAKE_INTERVAL = 0.005


class NotHttp(ConnectionError):
    pass


class Pacer:
    """Wakes the readers of streams at most once an interval, all together. After a lull, it wakes one at once.

    Deltas that are handled back to back, and leave in one write, cost a fraction of those that each wake the daemon
    and its clients.
    """

    def __init__(self) -> None:
        self._due: dict[Callable[[], None], None] = {}
        self._next = 0.0

    def soon(self, wake: Callable[[], None]) -> None:
        scheduled, self._due[wake] = bool(self._due), None
        if scheduled:
            return
        loop = asyncio.get_running_loop()
        if loop.time() < self._next:
            loop.call_at(self._next, self._wake_all, loop)
        else:
            self._wake_all(loop)

    def _wake_all(self, loop: asyncio.AbstractEventLoop) -> None:
        due, self._due, self._next = self._due, {}, loop.time() + WAKE_INTERVAL
        for wake in due:
            wake()


class Connection(asyncio.BufferedProtocol):
    transport: asyncio.Transport

    def __init__(self, pacer: Pacer) -> None:
        self.closed = False
        self.status = 0
        """0 until the response's head is whole."""
        self.headers: dict[str, str] = {}
        self._pacer = pacer
        self._received = memoryview(bytearray(1 << 14))
        self._parser: httptools.HttpResponseParser | None = None
        self._body = bytearray()
        self._head_size = 0
        self._whole = False
        self._keep_alive = False
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None

    @property
    def reusable(self) -> bool:
        return self._whole and self._keep_alive and not self.closed

    @property
    def cut(self) -> bool:
        """The connection ended before the body did. A body of no stated length ends with the connection."""
        delimited = "content-length" in self.headers or "transfer-encoding" in self.headers
        return self.closed and not self._whole and (delimited or self._error is not None)

    async def request(self, line: str, headers: Mapping[str, str], body: bytes, timeout: float) -> None:
        """Returns once `status` and `headers` are the response's. The caller vouches for the characters sent."""
        fields = [f"{name}: {value}" for name, value in headers.items()]
        self.status, self._head_size, self._whole = 0, 0, False
        self._take_body()  # what the last caller left unread
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        self.transport.write("\r\n".join([f"{line} HTTP/1.1", *fields, "\r\n"]).encode("ascii") + body)
        while not self.status:
            if self.closed:
                raise self._error or ConnectionError("it was closed before any reply")
            await self._wait(timeout)

    async def read(self, timeout: float) -> bytes:
        """Empty at the end of the body."""
        while not (self._body or self._whole or self.closed):
            await self._wait(timeout)
        return self._take_body()

    def close(self, error: Exception | None = None) -> None:
        if not self.closed:
            self.closed, self._error, self._parser = True, error, None
            self.transport.abort()
            self._wake()

    def _take_body(self) -> bytes:
        if len(self._body) > MAX_UNREAD and not self.closed:
            self.transport.resume_reading()
        data = bytes(self._body)
        self._body.clear()
        return data

    async def _wait(self, timeout: float) -> None:
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = loop.call_later(timeout, self._wake, TimeoutError)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _wake(self, error: type[Exception] | None = None) -> None:
        if not self._waiter or self._waiter.done():
            return
        if error:
            self._waiter.set_exception(error)
        else:
            self._waiter.set_result(None)

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.close(exc)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._received

    def buffer_updated(self, nbytes: int) -> None:
        if self._whole or not self._parser:  # nothing was asked
            return self.close()
        try:
            self._parser.feed_data(self._received[:nbytes])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            return self.close(NotHttp(f"its reply is not HTTP ({error})"))
        self._head_size += 0 if self.status else nbytes
        if self._head_size > MAX_HEAD:
            return self.close(NotHttp(f"its reply has over {MAX_HEAD // 1024} KiB of headers"))
        if len(self._body) > MAX_UNREAD:
            self.transport.pause_reading()
        return self._wake() if self._whole else self._pacer.soon(self._wake)

    # The parser calls these.

    def on_message_begin(self) -> None:
        if self._whole:
            raise NotHttp  # a second response to one request
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # else it is a trailer
            self.headers[name.decode("latin-1").lower()] = value.decode("latin-1").strip()

    def on_headers_complete(self) -> None:
        assert self._parser
        if (status := self._parser.get_status_code()) >= 200:  # lower ones only announce the response
            self.status, self._keep_alive = status, self._parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._whole = bool(self.status)

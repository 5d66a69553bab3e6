"""Requests to providers: bodies that are read in batches, and network failures as `ProviderError`."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import cast
from urllib.parse import urlsplit

import anyio
import httpcore2
from socksio import SOCKSError

from agentls.providers.catalogue import Provider
from agentls.providers.chunks import join_chunks
from agentls.providers.tcp import Backend, Connection
from agentls.providers.transport import KEPT_CONNECTIONS, KEPT_SECONDS, Route, parse_url, reason, unreachable
from agentls.providers.types import ProviderError

CONNECT_TIMEOUT = 30
MIN_INTERVAL, INTERVAL_PER_STREAM, MAX_INTERVAL = 0.005, 0.001, 0.05
"""Seconds between two batches of one stream. A delta in a batch costs a fraction of one that wakes everyone alone."""
_PORTS = {b"http": 80, b"https": 443}
_BROKEN = (httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.TimeoutException)


class Response:
    def __init__(self, provider: Provider, response: httpcore2.Response, streams: set["Response"]) -> None:
        self.status = response.status
        self.headers = {name.decode().lower(): value.decode(errors="replace") for name, value in response.headers}
        self._provider = provider
        self._streams = streams
        self._response = response
        self._connection: Connection = response.extensions["network_stream"]
        # We ask for no compression, but a gateway may not care.
        self._body = _decoded(response) if "content-encoding" in self.headers else _pieces(response)
        self._error: Exception | None = None
        self._began = False
        streams.add(self)

    @property
    def cut(self) -> bool:
        """The connection ended before the body did."""
        return self._error is not None

    async def read(self) -> bytes:
        """All that has arrived. Empty at the end of the body."""
        try:
            data = await anext(self._body, b"")
        except _BROKEN as error:
            data, self._error = b"", error
        # If the body broke off after some of it was read, the wire knows whether the reply was whole by then.
        if self._error and (not self._began or isinstance(self._error, httpcore2.TimeoutException)):
            raise _broken(self._provider, self._error)
        self._began = True
        # Streams share their beat, so that their batches leave for a client in one write.
        interval = min(max(MIN_INTERVAL, INTERVAL_PER_STREAM * len(self._streams)), MAX_INTERVAL)
        beat = (asyncio.get_running_loop().time() // interval + 1) * interval
        self._connection.hold_until(beat if data else 0, asleep=interval > MIN_INTERVAL)
        return data

    async def error_text(self) -> str:
        """As much of an error's body as comes soon: the status already says enough."""
        body = b""
        with anyio.move_on_after(5), suppress(ProviderError):
            while len(body) < 65536 and (chunk := await self.read()):
                body += chunk
        return body[:65536].decode(errors="replace") or f"HTTP {self.status}, with no explanation."

    async def drain(self) -> None:
        """A connection can be used again only once its body has ended, which is not worth a long wait."""
        self._connection.hold_until(0, asleep=False)
        with anyio.move_on_after(0.05), suppress(*_BROKEN):
            async for _ in self._body:
                pass

    async def aclose(self) -> None:
        self._streams.discard(self)
        self._connection.keep()
        await self._body.aclose()
        await self._response.aclose()


class Network:
    def __init__(self) -> None:
        join_chunks()
        self._pools: dict[Route, httpcore2.AsyncConnectionPool] = {}
        self._streams: set[Response] = set()

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def post(
        self, provider: Provider, path: str, headers: dict[str, str], body: bytes, env: Mapping[str, str]
    ) -> Response:
        """Redirects are not followed: they would take the key to a host that the user did not choose."""
        route, seconds = Route.to(provider.base_url, env, provider.settings.proxy), provider.settings.timeout
        if route not in self._pools:
            try:
                self._pools.setdefault(route, await _open_pool(route))
            except ValueError as error:
                raise ProviderError("no-route", str(error)) from None
        timeout = {"connect": min(CONNECT_TIMEOUT, seconds), "read": seconds}
        try:
            url, implied = _target(provider.base_url, path)
            fields = {**implied, **{name.lower(): value for name, value in headers.items()}}
            fields |= {"accept-encoding": "identity", "content-length": str(len(body))}
            encoded = [(name.encode("ascii"), value.encode("ascii")) for name, value in fields.items()]
            request = httpcore2.Request("POST", url, headers=encoded, content=body, extensions={"timeout": timeout})
            return Response(provider, await self._pools[route].handle_async_request(request), self._streams)
        except (httpcore2.ConnectError, httpcore2.ProxyError, SOCKSError) as error:
            raise unreachable(_who(provider), route, error, local=provider.local) from None
        except (httpcore2.UnsupportedProtocol, httpcore2.LocalProtocolError, ValueError):
            problem = f"The `base_url` or the `headers` of `{provider.name}` cannot be sent."
            raise ProviderError("no-route", problem) from None
        except _BROKEN as error:
            raise _broken(provider, error, " before an HTTP reply came") from None


async def _open_pool(route: Route) -> httpcore2.AsyncConnectionPool:
    tls, proxy = await route.prepare()
    return httpcore2.AsyncConnectionPool(
        ssl_context=tls,
        proxy=proxy,
        max_connections=None,
        max_keepalive_connections=KEPT_CONNECTIONS,
        keepalive_expiry=KEPT_SECONDS,
        network_backend=Backend(),
    )


def _pieces(response: httpcore2.Response) -> AsyncGenerator[bytes, None]:
    return cast(AsyncGenerator[bytes, None], aiter(cast(AsyncIterable[bytes], response.stream)))


async def _decoded(response: httpcore2.Response) -> AsyncGenerator[bytes, None]:
    import httpx2

    try:
        async for piece in httpx2.Response(200, headers=response.headers, content=_pieces(response)).aiter_bytes():
            yield piece
    except httpx2.DecodingError as error:
        raise httpcore2.RemoteProtocolError(str(error)) from None


@lru_cache(maxsize=64)
def _target(base_url: str, path: str) -> tuple[httpcore2.URL, dict[str, str]]:
    """The address, and the headers that it implies."""
    base, (path, _, query) = urlsplit(base_url), path.partition("?")
    query = "&".join(filter(None, (base.query, query)))
    url, login = parse_url(base._replace(path=base.path.rstrip("/") + path, query=query).geturl())
    host = f"[{url.host.decode()}]" if b":" in url.host else url.host.decode()
    implied = {"host": f"{host}:{url.port}" if url.port not in (None, _PORTS.get(url.scheme)) else host}
    return url, implied | ({"authorization": f"Basic {b64encode(b':'.join(login)).decode()}"} if login else {})


def _who(provider: Provider) -> str:
    return f"`{provider.name}` at {provider.address}"


def _broken(provider: Provider, error: Exception, when: str = "") -> ProviderError:
    if isinstance(error, httpcore2.ConnectTimeout):
        return ProviderError("timeout", f"{_who(provider)} did not accept a connection in time.")
    if isinstance(error, httpcore2.TimeoutException):
        seconds = provider.settings.timeout
        return ProviderError("timeout", f"{_who(provider)} was silent for {seconds:g} s, which is its `timeout`.")
    return ProviderError("transport", f"The connection to {_who(provider)} broke{when}: {reason(error)}.")

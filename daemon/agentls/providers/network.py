"""HTTP to providers: pooled connections, proxies, certificates, and network failures as `ProviderError`."""

import asyncio
import errno
import ssl
import zlib
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

import anyio
import anyio.to_thread

from agentls.providers.catalogue import Provider
from agentls.providers.certificates import Authorities, authorities_in, tls_context
from agentls.providers.http import Connection, Pacer
from agentls.providers.proxies import proxy_in
from agentls.providers.types import ProviderError

CONNECT_TIMEOUT = 30
KEEP_ALIVE_SECONDS = 60


class _Address(NamedTuple):
    secure: bool
    host: str
    port: int
    authority: str
    """As the Host header names it."""
    credentials: str | None


class _Route(NamedTuple):
    """Requests on one route can share connections."""

    server: _Address
    proxy: _Address | None
    authorities: Authorities


class Response:
    def __init__(self, provider: Provider, connection: Connection, keep: Callable[[], None]) -> None:
        self.status = connection.status
        self.headers: Mapping[str, str] = connection.headers
        self._provider = provider
        self._connection = connection
        self._keep = keep
        # We ask for no compression, but a gateway may not care.
        compressed = self.headers.get("content-encoding") in ("gzip", "deflate")
        self._inflater = zlib.decompressobj(32 + zlib.MAX_WBITS) if compressed else None

    @property
    def cut(self) -> bool:
        return self._connection.cut

    async def read(self) -> bytes:
        """All that has arrived. Empty at the end of the body."""
        inflater, timeout = self._inflater, self._provider.settings.timeout
        try:
            if not inflater:
                return await self._connection.read(timeout)
            while not inflater.eof and (data := inflater.unconsumed_tail or await self._connection.read(timeout)):
                if text := inflater.decompress(data, 1 << 20):
                    return text
            return b"" if inflater.eof else inflater.flush()
        except TimeoutError:
            raise _silence(self._provider) from None
        except zlib.error as error:
            raise _broke(self._provider, error) from None

    async def error_text(self) -> str:
        """As much of an error's body as comes soon: the status already says enough."""
        body = b""
        with anyio.move_on_after(5), suppress(ProviderError):
            while len(body) < 65536 and (chunk := await self.read()):
                body += chunk
        return body[:65536].decode(errors="replace") or f"HTTP {self.status}, with no explanation."

    async def drain(self) -> None:
        """A connection can be used again only once its body has ended, which is not worth a long wait."""
        if not self._connection.reusable:
            with anyio.move_on_after(0.05), suppress(ProviderError):
                while await self.read():
                    pass

    def close(self) -> None:
        if self._connection.reusable:
            self._keep()
        else:
            self._connection.close()


class Network:
    """Proxies and certificates come from the prompting client's environment, not the daemon's."""

    def __init__(self) -> None:
        self._idle: dict[_Route, dict[Connection, asyncio.TimerHandle]] = {}
        self._pacer = Pacer()

    def close(self) -> None:
        for connections in self._idle.values():
            for connection in connections:
                connection.close()

    async def post(
        self, provider: Provider, path: str, headers: dict[str, str], body: bytes, env: Mapping[str, str]
    ) -> Response:
        """Redirects are not followed: they would take the key to a host that the user did not choose."""
        try:
            route = _route(provider, env)
            target, fields = _target(provider.base_url, path), _fields(route, headers, len(body))
            if route.proxy and not route.server.secure:
                target = f"http://{route.server.authority}{target}"
            return await self._send(provider, route, f"POST {target}", fields, body)
        except ValueError:
            problem = f"The `base_url` or the `headers` of `{provider.name}` cannot be sent."
            raise ProviderError("no-route", problem) from None
        except TimeoutError:
            raise _silence(provider) from None
        except OSError as error:
            raise _broke(provider, error) from None

    async def _send(
        self, provider: Provider, route: _Route, line: str, headers: Mapping[str, str], body: bytes
    ) -> Response:
        while True:
            kept = self._take(route)
            connection = kept or await _connect(Connection(self._pacer), provider, route)
            try:
                await connection.request(line, headers, body, provider.settings.timeout)
                return Response(provider, connection, partial(self._keep, route, connection))
            except BaseException as error:
                connection.close()
                if not (kept and isinstance(error, ConnectionError | ssl.SSLError)):  # else it died while it was kept
                    raise

    def _take(self, route: _Route) -> Connection | None:
        idle = self._idle.get(route)
        while idle:
            connection, expiry = idle.popitem()
            expiry.cancel()
            if connection.reusable:
                return connection
        return None

    def _keep(self, route: _Route, connection: Connection) -> None:
        idle = self._idle.setdefault(route, {})

        def expire() -> None:
            del idle[connection]
            connection.close()

        idle[connection] = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, expire)


def _route(provider: Provider, env: Mapping[str, str]) -> _Route:
    proxy = provider.settings.proxy or proxy_in(env, provider.base_url)
    try:
        through = _address(proxy) if proxy else None
    except ValueError:
        raise ProviderError("no-route", "The proxy's address must start with http:// or https://.") from None
    return _Route(_address(provider.base_url), through, authorities_in(env))


@lru_cache(maxsize=64)
def _address(url: str) -> _Address:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(url)
    secure, host = parts.scheme == "https", parts.hostname
    host = host if host.isascii() else host.encode("idna").decode()
    authority = (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else "")
    login = unquote(f"{parts.username}:{parts.password or ''}").encode()
    credentials = None if parts.username is None else f"Basic {b64encode(login).decode()}"
    return _Address(secure, host, parts.port or (443 if secure else 80), authority, credentials)


@lru_cache(maxsize=64)
def _target(base_url: str, path: str) -> str:
    base, (path, _, query) = urlsplit(base_url), path.partition("?")
    query = "&".join(filter(None, (base.query, query)))
    return quote(base.path.rstrip("/") + path + (f"?{query}" if query else ""), safe="%/:?@!$&'()*+,;=")


def _fields(route: _Route, headers: Mapping[str, str], length: int) -> dict[str, str]:
    fields = {"host": route.server.authority}
    if route.server.credentials:
        fields["authorization"] = route.server.credentials
    if route.proxy and route.proxy.credentials and not route.server.secure:
        fields["proxy-authorization"] = route.proxy.credentials
    return {**fields, **headers, "accept-encoding": "identity", "content-length": str(length)}


async def _connect(connection: Connection, provider: Provider, route: _Route) -> Connection:
    first = route.proxy or route.server
    tls = await _tls(route.authorities) if first.secure or route.server.secure else None
    try:
        with anyio.fail_after(min(CONNECT_TIMEOUT, provider.settings.timeout)):
            await asyncio.get_running_loop().create_connection(
                lambda: connection, first.host, first.port, ssl=tls if first.secure else None, happy_eyeballs_delay=0.25
            )
            if tls and route.proxy and route.server.secure:
                await _tunnel(connection, route.proxy, route.server, tls)
    except TimeoutError:
        raise ProviderError("timeout", f"{_who(provider)} did not accept a connection in time.") from None
    except OSError as error:
        raise _unreachable(provider, route, error) from None
    return connection


async def _tunnel(connection: Connection, proxy: _Address, server: _Address, tls: ssl.SSLContext) -> None:
    target = f"{server.authority.removesuffix(f':{server.port}')}:{server.port}"
    headers = {"host": target} | ({"proxy-authorization": proxy.credentials} if proxy.credentials else {})
    try:
        await connection.request(f"CONNECT {target}", headers, b"", CONNECT_TIMEOUT)
        if connection.status // 100 != 2:
            raise ConnectionError(f"the proxy answered HTTP {connection.status}")
        loop = asyncio.get_running_loop()
        secured = await loop.start_tls(connection.transport, connection, tls, server_hostname=server.host)
        assert secured
        connection.connection_made(secured)
    except BaseException:
        connection.close()
        raise


async def _tls(authorities: Authorities) -> ssl.SSLContext:
    try:
        return await anyio.to_thread.run_sync(tls_context, authorities)
    except ValueError as error:
        raise ProviderError("no-route", str(error)) from None


def _who(provider: Provider) -> str:
    return f"`{provider.name}` at {provider.address}"


def _broke(provider: Provider, error: Exception) -> ProviderError:
    return ProviderError("transport", f"The connection to {_who(provider)} broke: {error}.")


def _silence(provider: Provider) -> ProviderError:
    seconds = provider.settings.timeout
    return ProviderError("timeout", f"{_who(provider)} was silent for {seconds:g} s, which is its `timeout`.")


def _unreachable(provider: Provider, route: _Route, error: OSError) -> ProviderError:
    refused = f"[Errno {errno.ECONNREFUSED}]" in str(error)  # a name with several addresses fails with all their errors
    reason = "the connection was refused" if refused else str(error) or "the connection was closed"
    hint = " Is the server running?" if provider.local else ""
    if untrusted := isinstance(error, ssl.SSLCertVerificationError):
        hint = " To trust its issuer, set SSL_CERT_FILE."
    elif isinstance(error, ssl.SSLError):
        hint = " Does it speak https?"
    way = f" through the proxy {route.proxy.authority}" if route.proxy else ""
    return ProviderError(
        "transport", f"Cannot reach {_who(provider)}{way}: {reason}.{hint}", should_retry=not untrusted
    )

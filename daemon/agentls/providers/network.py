"""HTTP to providers: pooled connections, proxies, and network failures as `ProviderError`."""

import ipaddress
import ssl
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import anyio
import anyio.to_thread
import httpx2

from agentls.providers.catalogue import Provider
from agentls.providers.types import ProviderError

CONNECT_TIMEOUT = 30

_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=60)
_DEAD_CONNECTION = (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError)


class Response:
    def __init__(self, provider: Provider, response: httpx2.Response) -> None:
        self.status = response.status_code
        self.headers: Mapping[str, str] = response.headers
        self.cut = False
        """The connection broke before the body's end."""
        self._provider = provider
        self._chunks = response.aiter_bytes()
        self.aclose = response.aclose

    async def read(self) -> bytes:
        """Empty at the end of the body."""
        try:
            return await anext(self._chunks, b"")
        except _DEAD_CONNECTION:
            self.cut = True
            return b""
        except httpx2.HTTPError as error:
            raise _failure(self._provider, error) from None

    async def error_text(self) -> str:
        """As much of an error's body as comes soon: the status already says enough."""
        body = b""
        with anyio.move_on_after(5), suppress(ProviderError):
            while len(body) < 65536 and (chunk := await self.read()):
                body += chunk
        return body.decode(errors="replace") or f"HTTP {self.status}, with no explanation."

    async def drain(self) -> None:
        """A connection can be used again only once its body has ended, which is not worth a long wait."""
        with anyio.move_on_after(0.05), suppress(ProviderError):
            while await self.read():
                pass


class Network:
    """Proxies and certificates come from the prompting client's environment, not the daemon's."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str | None, ...], httpx2.AsyncHTTPTransport] = {}

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].aclose()

    async def post(
        self, provider: Provider, path: str, headers: dict[str, str], body: bytes, env: Mapping[str, str]
    ) -> Response:
        """Redirects are not followed: they would take the key to a host that the user did not choose."""
        try:
            return Response(provider, await self._send(provider, path, headers, body, env))
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            raise _failure(provider, error) from None

    async def _send(
        self, provider: Provider, path: str, headers: dict[str, str], body: bytes, env: Mapping[str, str]
    ) -> httpx2.Response:
        pool = await self._pool(provider, env)
        url, silence = _url(provider.base_url, path), provider.settings.timeout
        if url.userinfo:
            headers = {
                "authorization": "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode(),
                **headers,
            }
        timeouts = {"connect": min(CONNECT_TIMEOUT, silence), "read": silence, "write": silence}
        connected = False

        async def trace(event: str, info: Any) -> None:
            nonlocal connected
            connected = connected or event.endswith(".connect_tcp.started")

        extensions = {"timeout": timeouts, "trace": trace}
        while True:
            try:
                request = httpx2.Request("POST", url, headers=headers, content=body, extensions=extensions)
                return await pool.handle_async_request(request)
            except _DEAD_CONNECTION:
                if connected:  # else the server had closed a kept-alive connection, which the pool has now let go
                    raise

    async def _pool(self, provider: Provider, env: Mapping[str, str]) -> httpx2.AsyncHTTPTransport:
        proxy = provider.settings.proxy or proxy_in(env, provider.base_url)
        secure = provider.base_url.lower().startswith("https")
        key = (proxy, env.get("SSL_CERT_FILE"), env.get("SSL_CERT_DIR")) if secure else (proxy,)
        if key not in self._pools:
            self._pools.setdefault(key, await anyio.to_thread.run_sync(_new_pool, secure, *key))
        return self._pools[key]


def _new_pool(
    secure: bool, proxy: str | None, cafile: str | None = None, capath: str | None = None
) -> httpx2.AsyncHTTPTransport:
    verify: ssl.SSLContext | bool = True
    if not secure:
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # never used, so no certificates are loaded
    elif cafile or capath:
        try:
            verify = ssl.create_default_context(cafile=cafile or None, capath=capath or None)
        except OSError as error:
            raise ProviderError("no-route", f"SSL_CERT_FILE ({cafile}) cannot be used: {error}") from None
    try:
        return httpx2.AsyncHTTPTransport(verify=verify, trust_env=False, limits=_LIMITS, proxy=proxy)
    except (ImportError, ValueError, httpx2.InvalidURL):
        raise ProviderError("no-route", "The proxy's address must start with http:// or https://.") from None


def proxy_in(env: Mapping[str, str], address: str) -> str | None:
    """The proxy that an environment names for an address."""
    url = urlsplit(address)
    variables = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    proxy = next((env[name] for name in variables if env.get(name)), None)
    exempt = ["localhost", "127.0.0.0/8", "::1", *(env.get("no_proxy") or env.get("NO_PROXY") or "").split(",")]
    if proxy is None or any(_covers(entry.strip().lower(), url.hostname or "", url.port) for entry in exempt):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int | None) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        suffix = "." + entry.lstrip("*.")
        return entry == "*" or f".{host}".endswith(suffix) or f".{host}:{port}".endswith(suffix)


@lru_cache(maxsize=64)
def _url(base_url: str, path: str) -> httpx2.URL:
    (base, _, base_query), (path, _, query) = base_url.partition("?"), path.partition("?")
    query = "&".join(filter(None, (base_query, query)))
    return httpx2.URL(base.rstrip("/") + path + (f"?{query}" if query else ""))


def _cause(error: BaseException) -> BaseException | None:
    return error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__


def _failure(provider: Provider, error: Exception) -> ProviderError:
    who = f"`{provider.name}` at {provider.address}"
    cause: BaseException = error
    while not isinstance(cause, ssl.SSLError) and (deeper := _cause(cause)):
        cause = deeper
    reason = str(cause) or str(error) or type(error).__name__
    if isinstance(error, httpx2.ConnectTimeout):
        return ProviderError("timeout", f"{who} did not accept a connection in time.")
    if isinstance(error, httpx2.TimeoutException):
        return ProviderError(
            "timeout", f"{who} was silent for {provider.settings.timeout:g} s, which is its `timeout`."
        )
    if isinstance(error, httpx2.ConnectError | httpx2.ProxyError):
        if isinstance(cause, ConnectionRefusedError):
            reason = "the connection was refused"
        hint = " Is the server running?" if provider.local else ""
        if untrusted := isinstance(cause, ssl.SSLCertVerificationError):
            hint = " To trust its issuer, set SSL_CERT_FILE."
        elif isinstance(cause, ssl.SSLError):
            hint = " Does it speak https?"
        return ProviderError("transport", f"Cannot reach {who}: {reason}.{hint}", should_retry=not untrusted)
    if isinstance(error, httpx2.InvalidURL | httpx2.LocalProtocolError | ValueError):
        return ProviderError("no-route", f"The `base_url` or the `headers` of `{provider.name}` cannot be sent.")
    return ProviderError("transport", f"The connection to {who} broke: {str(error) or reason}.")

"""httpx2 on a client's route, for `fetch`, MCP and signing in. It is slow to import, so only their use loads this."""

import ssl
from collections.abc import AsyncIterator

import httpx2
from socksio import SOCKSError

from agentls.platform.sockets import KEEP_ALIVE
from agentls.providers.transport import KEPT_CONNECTIONS, KEPT_SECONDS, Route
from agentls_protocol._json import check_values

MAX_ANSWER = 64_000_000
UNREACHABLE = (httpx2.ConnectError, httpx2.ProxyError, SOCKSError)
_LIMITS = httpx2.Limits(max_keepalive_connections=KEPT_CONNECTIONS, keepalive_expiry=KEPT_SECONDS)


async def open_transport(route: Route) -> httpx2.AsyncHTTPTransport:
    """Raises ValueError with the reason."""
    tls, checked = await route.prepare()
    proxy = httpx2.Proxy(route.proxy, ssl_context=checked.ssl_context) if route.proxy and checked else None
    tls = tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody, and so is quick to make
    return httpx2.AsyncHTTPTransport(verify=tls, proxy=proxy, limits=_LIMITS, socket_options=KEEP_ALIVE)


class Bounded(httpx2.AsyncBaseTransport):
    """For answers that are read whole and parsed. One that is too large breaks off with `ReadError`."""

    def __init__(self, transport: httpx2.AsyncBaseTransport) -> None:
        self._transport = transport

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        response = await self._transport.handle_async_request(request)
        if response.is_success and "text/event-stream" in response.headers.get("content-type", "").lower():
            return response
        headers = [each for each in response.headers.raw if each[0].lower() != b"content-encoding"]
        body = _BoundedBody(response)
        return httpx2.Response(response.status_code, headers=headers, stream=body, extensions=response.extensions)

    async def aclose(self) -> None:
        await self._transport.aclose()


class _BoundedBody(httpx2.AsyncByteStream):
    """Counted as it is unpacked."""

    def __init__(self, response: httpx2.Response) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        body = bytearray()
        async for chunk in self._response.aiter_bytes():
            body += chunk
            if len(body) > MAX_ANSWER:
                raise httpx2.ReadError(f"its answer is over {MAX_ANSWER // 10**6} MB")
        try:
            check_values(whole := bytes(body))
        except ValueError as error:
            raise httpx2.ReadError(f"its answer cannot be used, as {error}") from None
        body.clear()
        yield whole

    async def aclose(self) -> None:
        await self._response.aclose()

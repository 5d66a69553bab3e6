"""httpx2 on a client's route, for `fetch`, MCP and signing in. It is slow to import, so only their use loads this."""

import httpx2
from socksio import SOCKSError

from agentls.platform.sockets import KEEP_ALIVE
from agentls.providers.transport import KEPT_CONNECTIONS, KEPT_SECONDS, Route

UNREACHABLE = (httpx2.ConnectError, httpx2.ProxyError, SOCKSError)
_LIMITS = httpx2.Limits(max_keepalive_connections=KEPT_CONNECTIONS, keepalive_expiry=KEPT_SECONDS)


async def open_transport(route: Route) -> httpx2.AsyncHTTPTransport:
    """Raises ValueError with the reason."""
    tls, checked = await route.prepare()
    proxy = httpx2.Proxy(route.proxy, ssl_context=checked.ssl_context) if route.proxy and checked else None
    return httpx2.AsyncHTTPTransport(verify=tls, proxy=proxy, limits=_LIMITS, socket_options=KEEP_ALIVE)

"""How an address is reached: with a client's proxy and certificates, not the daemon's. Also why it was not.

`web.py` goes that way with httpx2. `network.py` needs only httpcore2, its engine, which is far less to import.
"""

import ipaddress
import os
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urlsplit

import anyio.to_thread
import httpcore2
from socksio import SOCKSError

from agentls.errors import causes, root_cause
from agentls.platform import MACOS
from agentls.providers.types import ProviderError

KEPT_CONNECTIONS, KEPT_SECONDS = 64, 60


class Route(NamedTuple):
    """How an address is reached. Requests on one route can share a transport."""

    proxy: str | None
    authorities: tuple[str | None, str | None] | None
    """A file and a folder of certificates, or with neither the system's. None where no TLS is spoken."""

    @classmethod
    def to(cls, address: str, env: Mapping[str, str], proxy: str | None = None) -> "Route":
        proxy = proxy or proxy_in(env, address)
        secure = any(url.lower().startswith("https:") for url in (address, proxy or ""))
        return cls(proxy, (env.get("SSL_CERT_FILE") or None, env.get("SSL_CERT_DIR") or None) if secure else None)

    async def prepare(self) -> tuple[ssl.SSLContext | None, httpcore2.Proxy | None]:
        """Raises ValueError with the reason."""
        tls = await anyio.to_thread.run_sync(_tls_context, *self.authorities) if self.authorities else None
        if not self.proxy:
            return tls, None
        with suppress(ValueError):
            url, login = parse_url(self.proxy)
            if url.scheme in (b"http", b"https", b"socks5", b"socks5h"):
                return tls, httpcore2.Proxy(url, login, ssl_context=tls if url.scheme == b"https" else None)
        cure = "Correct HTTPS_PROXY or ALL_PROXY, or name this host in NO_PROXY."
        raise ValueError(f"The proxy's address must start with http://, https:// or socks5://. {cure}")


def parse_url(address: str) -> tuple[httpcore2.URL, tuple[bytes, bytes] | None]:
    """Also gives the login in it. Raises ValueError if it is no address."""
    url = urlsplit(address)
    if not (name := url.hostname):
        raise ValueError("The address has no host.")
    target = quote(f"{url.path or '/'}?{url.query}".removesuffix("?"), safe="%/:?@!$&'()*+,;=[]")
    host = name.encode("ascii" if name.isascii() else "idna")
    login = unquote_to_bytes(url.username or ""), unquote_to_bytes(url.password or "")
    return httpcore2.URL(scheme=url.scheme, host=host, port=url.port, target=target), login if any(login) else None


def proxy_in(env: Mapping[str, str], address: str) -> str | None:
    """The proxy that an environment names for an address. httpx2 can only read the process's own."""
    url = urlsplit(address)
    variables = (f"{url.scheme}_proxy", f"{url.scheme.upper()}_PROXY", "all_proxy", "ALL_PROXY")
    if not (proxy := next((env[name] for name in variables if env.get(name)), None)):
        return None
    exempt = ["localhost", "127.0.0.0/8", "::1", *(env.get("no_proxy") or env.get("NO_PROXY") or "").split(",")]
    if any(_covers(entry.strip().lower(), url.hostname or "", url.port) for entry in exempt):
        return None
    if proxy.startswith("socks://"):  # as GNOME's settings export it
        return proxy.replace("socks", "socks5h", 1)
    return proxy if "://" in proxy else f"http://{proxy}"


def reason(error: BaseException) -> str:
    """Why a request failed, as part of a sentence. httpx2's own message is often empty, or hides the system's."""
    error = root_cause(error)
    if any(isinstance(cause, httpcore2.ProxyError) for cause in causes(error)):
        return f"the proxy answered {str(error).rstrip('. ')}"
    if isinstance(error, SOCKSError):
        return "the proxy does not speak SOCKS5"
    for cause in causes(error):
        if isinstance(cause, OSError) and cause.errno and not isinstance(cause, ssl.SSLError | socket.gaierror):
            return os.strerror(cause.errno)
    return str(error).rstrip(".") or "the connection was closed"


def unreachable(who: str, route: Route, error: Exception, *, local: bool = False) -> ProviderError:
    hint = " Is the server running?" if local else ""
    if untrusted := any(isinstance(cause, ssl.SSLCertVerificationError) for cause in causes(error)):
        hint = " To trust its issuer, such as your company's, set SSL_CERT_FILE to a PEM file that holds it."
    elif any(isinstance(cause, ssl.SSLError) for cause in causes(error)):
        hint = " Does it speak https?"
    way = f" through the proxy {urlsplit(route.proxy).netloc.rpartition('@')[2]}" if route.proxy else ""
    refused = any(isinstance(cause, ConnectionRefusedError) for cause in causes(error))
    message = f"Cannot reach {who}{way}: {'the connection was refused' if refused else reason(error)}.{hint}"
    misdirected = any(map(_is_misdirected, causes(error)))
    return ProviderError("transport", message, should_retry=not untrusted, passing=not (untrusted or misdirected))


def _is_misdirected(cause: BaseException) -> bool:
    """Something answered, but not in the protocol that the settings name, or with a refusal to pass us on."""
    if isinstance(cause, httpcore2.ProxyError):
        return str(cause).startswith(("401", "403", "407", "Invalid username"))
    return getattr(cause, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE")


def _covers(entry: str, host: str, port: int | None) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        suffix = "." + entry.lstrip("*.")
        return entry == "*" or f".{host}".endswith(suffix) or f".{host}:{port}".endswith(suffix)


@lru_cache(maxsize=8)
def _tls_context(file: str | None, folder: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise ValueError(f"SSL_CERT_FILE ({file}) cannot be used: {error}") from None
    # Python 3.13 began to refuse authorities with sloppy extensions, as many a company's has. Browsers take them.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    if file or folder or (not MACOS and context.get_ca_certs()):
        return context
    import truststore  # it knows where a system keeps what OpenSSL does not find, but looks again for each connection

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

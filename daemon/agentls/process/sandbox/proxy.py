"""The HTTP proxy through which a sandboxed command reaches other hosts. It never looks inside TLS."""

import base64
import ipaddress
import re
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit

import anyio
from anyio import to_thread
from anyio.abc import ByteReceiveStream, ByteStream
from anyio.streams.buffered import BufferedByteStream

from agentls.config.hosts import is_host, split_host
from agentls.pacing import load
from agentls.process.sandbox.loopback import ports_outside

MAX_HEAD = 64 * 1024
CONNECT_TIMEOUT = 30
VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
LOCALHOST = ("127.0.0.1", "::1")
_FAILED = "502 Bad Gateway"
_END_OF_HEAD = b"\r\n\r\n"
_REQUEST_LINE = re.compile(r"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
_OWN_HEADERS = ("host:", "connection:", "keep-alive:", "proxy-")
_BROKEN = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, anyio.IncompleteRead, OSError)


class Gate(Protocol):
    """Decides for one command which hosts it may reach. A host is `NAME:PORT`."""

    def free(self, hosts: list[str]) -> list[str]:
        """Those that need no ask."""

    async def refusal(self, host: str) -> str | None:
        """Why not, after asking the user if need be."""

    def tell(self, note: str) -> None:
        """Gives the model what the command's own output cannot say."""


class _FailureError(Exception):
    def __init__(self, status: str, message: str) -> None:
        self.status, self.message = status, message


@dataclass(frozen=True, slots=True)
class Proxy:
    inside: Callable[[int, Sequence[str]], Awaitable[ByteStream | None]]
    """Connects to the session's own server, if there is one on that port."""
    gate: Gate
    env: Mapping[str, str]
    """The user's, which may name a proxy of their own."""

    async def serve(self, stream: ByteStream) -> None:
        client = BufferedByteStream(stream)
        with suppress(*_BROKEN):
            try:
                await self._serve(client)
            except _FailureError as failure:
                if failure.status == _FAILED:  # few programs show the body of a proxy's answer
                    self.gate.tell(failure.message)
                body = f"agentls's sandbox: {failure.message}\n".encode(errors="replace")
                head = f"HTTP/1.1 {failure.status}\r\nContent-Type: text/plain; charset=utf-8\r\nConnection: close"
                await client.send(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)

    async def _serve(self, client: BufferedByteStream) -> None:
        try:
            line, *headers = (await client.receive_until(_END_OF_HEAD, MAX_HEAD)).decode("latin-1").split("\r\n")
            method, url, version = _parse(line, headers)
        except (anyio.DelimiterNotFound, ValueError):
            raise _FailureError("400 Bad Request", "This is a proxy. Send it CONNECT, or an http:// address.") from None
        authority = url.netloc.rpartition("@")[2]
        server, proxy = await self._reach(url.scheme, split_host(authority)[0], url.port or 80)
        async with server:
            credentials = _credentials(proxy)
            if method == "CONNECT":
                tunnel = await _tunnel(server, authority, credentials) if proxy else server
                await client.send(_head("HTTP/1.1 200 Connection established"))
                await splice(client, tunnel)
                return
            # One request to a connection, since the next could be for another host.
            upgrading = not proxy and any(header.lower().startswith("upgrade:") for header in headers)
            target = f"{'http://' + authority if proxy else ''}{url.path or '/'}{url.query and '?' + url.query}"
            kept = (header for header in headers if not header.lower().startswith(_OWN_HEADERS))
            own = (f"Host: {authority}", f"Connection: {'upgrade' if upgrading else 'close'}", *credentials)
            await server.send(_head(f"{method} {target} {version}", *own, *kept))
            await splice(client, server if upgrading else _LastResponse(server))

    async def _reach(self, scheme: str, name: str, port: int) -> tuple[ByteStream, SplitResult | None]:
        """A connection to the host, or else to the user's proxy, which is then returned with it."""
        host, addresses = f"{name}:{port}", loopback_addresses(name)
        if addresses and (own := await self.inside(port, addresses)):
            return own, None
        if addresses and port not in ports_outside():
            raise _FailureError(_FAILED, f"Nothing listens on {host}.")
        await self._pass(host)
        try:
            if not addresses and (proxy := await _users_proxy(self.env, f"{scheme}://{host}")):
                return await _connect_to_proxy(proxy), proxy
            return await connect(port, *(addresses or await self._resolve(name, port))), None
        except (OSError, ValueError) as error:
            raise _FailureError(_FAILED, f"{host} is allowed, but could not be reached: {_reason(error)}") from None

    async def _resolve(self, name: str, port: int) -> list[str]:
        """Only once the name is allowed, since a look-up carries data too."""
        found = await anyio.getaddrinfo(name.strip("[]"), port, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        for address in addresses:
            # Whoever owns an allowed name could point it at this machine, or at a cloud's metadata.
            usual = split_host(f"[{address}]" if ":" in address else address)[0]
            parsed = ipaddress.ip_address(usual.strip("[]"))
            if (parsed.is_loopback or parsed.is_link_local or parsed.is_unspecified) and not _in_hosts_file(name):
                await self._pass(f"{usual}:{port}")
        return addresses

    async def _pass(self, host: str) -> None:
        if refusal := await self.gate.refusal(host):
            raise _FailureError("403 Forbidden", refusal)


class _LastResponse(BufferedByteStream):
    """Tells the client not to use the connection again, which not every server does."""

    _told = False

    async def receive(self, max_bytes: int = 65536) -> bytes:
        if self._told:
            return await super().receive(max_bytes)
        self._told = True
        try:
            return await self.receive_until(b"\n", MAX_HEAD) + b"\nConnection: close\r\n"
        except anyio.DelimiterNotFound:
            raise anyio.BrokenResourceError from None


def loopback_addresses(name: str) -> tuple[str, ...]:
    """What the name stands for, if it is a loopback's with no need to look it up."""
    if name == "localhost" or name.endswith(".localhost"):
        return LOCALHOST
    with suppress(ValueError):
        if (address := ipaddress.ip_address(name.strip("[]"))).is_loopback:
            return (str(address),)
    return ()


async def connect(port: int, *addresses: str) -> ByteStream:
    """To the first that answers, outside the sandbox. Raises OSError."""
    for address in addresses[:-1]:
        with suppress(OSError), anyio.move_on_after(2):
            return await anyio.connect_tcp(address, port)
    with anyio.fail_after(CONNECT_TIMEOUT):
        return await anyio.connect_tcp(addresses[-1], port)


async def splice(client: ByteStream, server: ByteStream) -> None:
    """Copies both ways, until both have ended or either breaks."""

    async def copy(source: ByteReceiveStream, target: ByteStream) -> None:
        try:
            async for data in source:
                await target.send(data)
            await target.send_eof()
        except (*_BROKEN, NotImplementedError):  # TLS, to the user's proxy, cannot end one way alone
            tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(copy, client, server)
        tasks.start_soon(copy, server, client)


async def _tunnel(proxy: ByteStream, authority: str, credentials: list[str]) -> ByteStream:
    """The command gets the connection only once it is a tunnel, or it could ask the user's proxy for any host."""
    await proxy.send(_head(f"CONNECT {authority} HTTP/1.1", f"Host: {authority}", *credentials))
    stream, status = BufferedByteStream(proxy), "nothing"
    with suppress(*_BROKEN, anyio.DelimiterNotFound):
        head = await stream.receive_until(_END_OF_HEAD, MAX_HEAD)
        status = head.decode("latin-1").partition("\r\n")[0].partition(" ")[2][:80]
    if not status.startswith("2"):
        raise _FailureError(_FAILED, f"The user's proxy answered {status} for {authority}.")
    return stream


def _parse(line: str, headers: list[str]) -> tuple[str, SplitResult, str]:
    if not (match := _REQUEST_LINE.fullmatch(line)) or any("\n" in each or "\r" in each for each in headers):
        raise ValueError
    method, target, version = match.groups()
    tunnel = method == "CONNECT"
    url = urlsplit(f"https://{target}" if tunnel else target)
    host = url.netloc.rpartition("@")[2]
    whole = url.port if tunnel else url.scheme == "http" and url.port != 0
    if not whole or len(host) > 260 or "*" in host or not is_host(host):
        raise ValueError
    return method, url, version


def _head(*lines: str) -> bytes:
    return "\r\n".join(lines).encode("latin-1") + _END_OF_HEAD


async def _users_proxy(env: Mapping[str, str], address: str) -> SplitResult | None:
    if not any(map(env.get, VARIABLES)):
        return None
    transport = await load("agentls.providers.transport")  # it is slow to import
    proxy: str | None = transport.proxy_in(env, address)
    return urlsplit(proxy) if proxy else None


async def _connect_to_proxy(proxy: SplitResult) -> ByteStream:
    if proxy.scheme not in ("http", "https") or not proxy.hostname:
        raise ValueError("the sandbox can only go on through a proxy whose address starts with http:// or https://")
    with anyio.fail_after(CONNECT_TIMEOUT):
        if proxy.scheme == "http":
            return await anyio.connect_tcp(proxy.hostname, proxy.port or 80)
        context = await to_thread.run_sync(ssl.create_default_context)
        return await anyio.connect_tcp(
            proxy.hostname, proxy.port or 443, ssl_context=context, tls_standard_compatible=False
        )


def _credentials(proxy: SplitResult | None) -> list[str]:
    if not proxy or proxy.username is None:
        return []
    secret = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return [f"Proxy-Authorization: Basic {base64.b64encode(secret.encode()).decode()}"]


def _in_hosts_file(name: str) -> bool:
    with suppress(OSError), open("/etc/hosts", errors="replace") as file:
        return any(name in line.partition("#")[0].lower().split()[1:] for line in file)
    return False


def _reason(error: Exception) -> str:
    cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
    return getattr(cause, "strerror", None) or str(cause) or "it does not answer"

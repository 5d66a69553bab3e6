"""The HTTP under the wires: framings, TLS and tunnels, against real sockets on loopback."""

import asyncio
import gzip
import re
import ssl
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
import pytest
import trustme
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.tls import TLSListener

from agentls.providers.http import MAX_UNREAD, Connection, Pacer
from tests.providers.driver import ask, events

BODY = events({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}).encode()
OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trusting(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}


@asynccontextmanager
async def serving(respond, authority=None, name="127.0.0.1"):
    """Yields the server's origin, and the head of each request that it has had."""
    listener, heads = await anyio.create_tcp_listener(local_host="127.0.0.1"), []
    port = listener.extra(SocketAttribute.local_port)
    if authority:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(name).configure_cert(context)
        listener = TLSListener(listener, context, standard_compatible=False)

    async def handle(stream):
        with suppress(*GONE):
            async with stream:
                reader = BufferedByteReceiveStream(stream)
                heads.append((await reader.receive_until(b"\r\n\r\n", 65536)).decode())
                if length := re.search(r"content-length: (\d+)", heads[-1]):
                    await reader.receive_exactly(int(length[1]))
                await respond(stream, heads[-1])

    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, handle)
        yield f"{'https' if authority else 'http'}://127.0.0.1:{port}", heads
        tasks.cancel_scope.cancel()


def saying(response):
    return lambda stream, head: stream.send(response)


async def tunnel(stream, head):
    async def copy(source, sink):
        with suppress(*GONE):
            async for data in source:
                await sink.send(data)
        tasks.cancel_scope.cancel()

    port = int(re.match(r"CONNECT 127.0.0.1:(\d+) ", head)[1])
    async with await anyio.connect_tcp("127.0.0.1", port) as server, anyio.create_task_group() as tasks:
        await stream.send(b"HTTP/1.0 200 Connection established\r\n\r\n")
        tasks.start_soon(copy, stream, server)
        tasks.start_soon(copy, server, stream)


def settings(origin, more=""):
    return f'model = "p/m"\n[providers.p]\nbase_url = "{origin}/v1"\n{more}'


@pytest.mark.parametrize(
    "response",
    [
        pytest.param(WHOLE, id="a length"),
        pytest.param(b"HTTP/1.0 200 OK\r\n\r\n" + BODY, id="until the connection ends"),
        pytest.param(b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + WHOLE, id="announced"),
        pytest.param(b"HTTP/1.1 200 OK\nContent-Type: text/event-stream\n\n" + BODY, id="bare line feeds"),
        pytest.param(
            OK + b"Transfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%s\r\n0\r\nTrailer: c\r\n\r\n" % (len(BODY), BODY),
            id="chunks with extensions and a trailer",
        ),
        pytest.param(OK + b"\r\n" + b": waiting\n\n" * 500_000 + BODY, id="more than is buffered"),
        pytest.param(OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"\n" * 2**22 + BODY), id="compressed"),
        pytest.param(
            OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"\n" * 2**21 + BODY) + b"\r\n",
            id="compressed, with bytes after the end",
        ),
        pytest.param(WHOLE + WHOLE, id="answered twice"),
    ],
)
async def test_a_reply_is_read_however_it_is_framed(response):
    async with serving(saying(response)) as (origin, _):
        heard = await ask(settings(origin))
    assert (heard.error, heard.text) == (None, "Hi.")


@pytest.mark.parametrize(
    ("response", "said"),
    [
        pytest.param(b"SSH-2.0-OpenSSH\r\n", "not HTTP", id="another protocol"),
        pytest.param(b"", "closed before any reply", id="nothing"),
        pytest.param(OK + b"A: " + b"a" * 2**20, "KiB of headers", id="an endless header"),
        pytest.param(OK + b"Content-Length: 9999\r\n\r\n" + BODY[:30], "ended before", id="less than its length"),
        pytest.param(OK + b"Transfer-Encoding: chunked\r\n\r\nnonsense\r\n", "HTTP|ended before", id="a bad chunk"),
    ],
)
async def test_a_broken_response_is_a_transport_failure(response, said):
    async with serving(saying(response)) as (origin, _):
        error = (await ask(settings(origin))).error
    assert error.kind == "transport" and re.search(said, error.message)


async def test_a_connection_is_used_again_after_a_long_body_that_was_left_unread():
    async def respond(stream, head):
        await stream.send(OK + b"Content-Length: %d\r\n\r\n" % (MAX_UNREAD + 1) + bytes(MAX_UNREAD + 1))
        await stream.receive()
        await stream.send(WHOLE)

    async with serving(respond) as (origin, _):
        port = int(origin.rpartition(":")[2])
        connection = Connection(Pacer())
        await asyncio.get_running_loop().create_connection(lambda: connection, "127.0.0.1", port)
        await connection.request("GET /", {}, b"", 30)
        while not connection.reusable:
            await anyio.lowlevel.checkpoint()
        await connection.request("GET /", {}, b"", 30)
        assert await connection.read(30) == BODY
        connection.close()


async def test_a_login_in_the_address_is_sent_as_basic_authorization():
    async with serving(saying(WHOLE)) as (origin, heads):
        await ask(settings(origin.replace("//", "//me:p%40ss@")))
    assert "authorization: Basic bWU6cEBzcw==" in heads[0] and f"host: {origin[7:]}\r" in heads[0]


async def test_tls_needs_a_trusted_issuer_and_the_right_name(authority, trusting):
    async with serving(saying(WHOLE), authority) as (origin, heads):
        untrusted = (await ask(settings(origin))).error
        assert "SSL_CERT_FILE" in untrusted.message and not untrusted.retryable and heads == []
        assert (await ask(settings(origin), env=trusting)).text == "Hi."
    async with serving(saying(WHOLE), authority, name="other.example") as (origin, heads):
        assert "mismatch" in (await ask(settings(origin), env=trusting)).error.message
        assert heads == []


@pytest.mark.parametrize("secure_proxy", [False, True], ids=["http", "https"])
async def test_tls_is_tunnelled_through_a_proxy_that_alone_gets_its_login(authority, trusting, secure_proxy):
    async with (
        serving(saying(WHOLE), authority) as (origin, heads),
        serving(tunnel, authority if secure_proxy else None) as (proxy, tunnels),
    ):
        more = f'proxy = "{proxy.replace("//", "//me:pass@")}"\nheaders.x-key = "secret"'
        assert (await ask(settings(origin, more), env=trusting)).text == "Hi."
    assert "proxy-authorization: Basic bWU6cGFzcw==" in tunnels[0] and "secret" not in tunnels[0]
    assert heads[0].startswith("POST /v1/chat/completions ") and "proxy-" not in heads[0]


async def test_a_proxy_that_refuses_is_named(authority, trusting):
    async with (
        serving(saying(WHOLE), authority) as (origin, _),
        serving(saying(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n")) as (proxy, _),
    ):
        error = (await ask(settings(origin, f'proxy = "{proxy}"'), env=trusting)).error
    assert f"through the proxy {proxy[7:]}: the proxy answered HTTP 407" in error.message


async def test_the_pacer_wakes_one_reader_at_once_and_those_that_follow_together(monkeypatch):
    monkeypatch.setattr("agentls.providers.http.WAKE_INTERVAL", 0.5)
    pacer, woken, all_woken = Pacer(), [], anyio.Event()
    pacer.soon(lambda: woken.append("first"))
    assert woken == ["first"]

    second = partial(woken.append, "second")
    for wake in (second, second, all_woken.set):
        pacer.soon(wake)
    await all_woken.wait()

    assert woken == ["first", "second"]

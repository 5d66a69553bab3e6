"""The HTTP under the wires: framings, TLS and tunnels, against real sockets on loopback."""

import asyncio
import gzip
import re
import ssl
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import anyio
import h11
import hypothesis
import pytest
import trustme
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.tls import TLSStream
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from agentls.providers.chunks import join_chunks
from agentls.providers.models import Models
from agentls.providers.stream import PartDelta
from agentls.providers.transcript import Transcript
from agentls.providers.types import ProviderError, UserEntry
from agentls_client import AgentlsError
from tests.helpers.sockets import GONE, saying, serving
from tests.providers.driver import PREAMBLE, ask, events, model_from

BODY = events({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]}).encode()
OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def trusting(authority, tmp_path):
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}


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
        pytest.param(b"SSH-2.0-OpenSSH\r\n", "before an HTTP reply", id="another protocol"),
        pytest.param(b"", "before an HTTP reply came: Server disconnected", id="nothing"),
        pytest.param(OK + b"A: " + b"a" * 2**20, "too long", id="an endless header"),
        pytest.param(OK + b"Content-Length: 9999\r\n\r\n" + BODY[:30], "ended before", id="less than its length"),
        pytest.param(OK + b"Transfer-Encoding: chunked\r\n\r\nnonsense\r\n", "illegal chunk header", id="a bad chunk"),
        pytest.param(OK + b"Content-Encoding: gzip\r\n\r\n" + BODY, "decompressing", id="not compressed as it says"),
    ],
)
async def test_a_broken_response_is_a_transport_failure(response, said):
    async with serving(saying(response)) as (origin, _):
        error = (await ask(settings(origin))).error
    assert error.kind == "transport" and re.search(said, error.message)


async def test_a_login_in_the_address_is_sent_as_basic_authorization():
    async with serving(saying(WHOLE)) as (origin, heads):
        await ask(settings(origin.replace("//", "//me:p%40ss@")))
    assert "authorization: Basic bWU6cEBzcw==" in heads[0] and f"host: {origin[7:]}\r" in heads[0]


async def test_an_address_may_have_a_name_and_any_letters():
    async with serving(saying(WHOLE)) as (origin, heads):
        named = origin.replace("127.0.0.1", "localhost")
        heard = await ask(settings(f"{named}/caf\u00e9%20b"))
    assert heard.text == "Hi." and heads[0].startswith("POST /caf%C3%A9%20b/v1/chat/completions ")
    assert f"host: {named[7:]}\r" in heads[0]


async def test_a_refusal_is_heard_though_the_server_reads_no_more_of_the_request():
    async def refuse(stream):
        async with stream:
            await stream.receive(100)
            await stream.send(b"HTTP/1.1 401 Unauthorized\r\n\r\nNo key.")
            await stream.send_eof()
            await anyio.sleep_forever()

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, refuse)
        transcript = Transcript(model_from(settings(f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}")))
        transcript.append(UserEntry("a" * 30_000_000))
        models = Models()
        with pytest.raises(ProviderError, match="No key"):
            async with models.stream(transcript, PREAMBLE, {}) as stream:
                await anext(stream)
        await models.close()
        tasks.cancel_scope.cancel()


async def test_tls_needs_a_trusted_issuer_and_the_right_name(authority, trusting):
    async with serving(saying(WHOLE), authority) as (origin, heads):
        untrusted = (await ask(settings(origin))).error
        assert "SSL_CERT_FILE" in untrusted.message and not untrusted.retryable and heads == []
        assert (await ask(settings(origin), env=trusting)).text == "Hi."
    async with serving(saying(WHOLE), authority, name="other.example") as (origin, heads):
        assert "mismatch" in (await ask(settings(origin), env=trusting)).error.message
        assert heads == []


@pytest.mark.agentls(in_process=True)
async def test_a_sign_in_behind_an_unknown_authority_names_the_cure(agentls, authority):
    async with serving(saying(WHOLE), authority) as (origin, _):
        agentls.configure(f'providers.chatgpt.issuer = "{origin}"')
        with pytest.raises(AgentlsError, match="SSL_CERT_FILE"):
            await agentls.client.call("provider.beginLogin", provider="chatgpt", port=1455)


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
    assert f"through the proxy {proxy[7:]}: the proxy answered 407 Login" in error.message


async def test_a_companys_authority_is_trusted_though_its_extensions_are_sloppy(tmp_path):
    """Since 3.13, Python by itself refuses one with no key usage."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Company")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    ).public_bytes(Encoding.PEM)
    (tmp_path / "ca.pem").write_bytes(certificate)
    sloppy = trustme.CA.from_pem(certificate, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    async with serving(saying(WHOLE), sloppy) as (origin, _):
        assert (await ask(settings(origin), env={"SSL_CERT_FILE": str(tmp_path / "ca.pem")})).text == "Hi."


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_is_given_the_name_to_look_up(scheme):
    asked = []

    async def socks(stream):
        async with stream:
            await stream.receive()
            await stream.send(b"\5\0")
            asked.append(await stream.receive())
            await stream.send(b"\5\0\0\1" + bytes(6))
            reader = BufferedByteReceiveStream(stream)
            await reader.receive_until(b"Hello.", 65536)
            await stream.send(WHOLE)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as proxy, anyio.create_task_group() as tasks:
        tasks.start_soon(proxy.serve, socks)
        env = {"ALL_PROXY": f"{scheme}://127.0.0.1:{proxy.extra(SocketAttribute.local_port)}"}
        heard = await ask(settings("http://llm.test"), env=env)
        tasks.cancel_scope.cancel()
    assert heard.text == "Hi." and b"llm.test" in asked[0]


async def test_a_proxy_that_is_not_of_its_kind_is_named():
    async def nonsense(stream):
        async with stream:
            await stream.receive()
            await stream.send(b"HTTP/1.1 400 Bad\r\n\r\n")

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as proxy, anyio.create_task_group() as tasks:
        tasks.start_soon(proxy.serve, nonsense)
        address = f"127.0.0.1:{proxy.extra(SocketAttribute.local_port)}"
        heard = await ask(settings("http://llm.test"), env={"ALL_PROXY": f"socks5://me:secret@{address}"})
        tasks.cancel_scope.cancel()
    assert f"through the proxy {address}" in heard.error.message
    assert "socks5://" in (await ask(settings("http://llm.test"), env={"ALL_PROXY": "ftp://p"})).error.message


@pytest.mark.parametrize("way", ["direct", "socks5", "http", "https"])
async def test_a_stop_in_the_middle_of_a_handshake_closes_the_socket(authority, trusting, way):
    greeted, closed = anyio.Event(), anyio.Event()

    async def silent(stream):
        async with stream:
            with suppress(*GONE):
                inner = stream
                if way == "https":
                    authority.issue_cert("127.0.0.1").configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
                    inner = await TLSStream.wrap(stream, ssl_context=context)
                if way.startswith("http"):
                    await inner.receive()
                    await inner.send(OK + b"\r\n")
                async for _ in stream:
                    greeted.set()
            closed.set()

    async def request():
        async with models.stream(Transcript(model_from(settings(origin, more))), PREAMBLE, trusting) as stream:
            await anext(stream)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as server, anyio.create_task_group() as tasks:
        tasks.start_soon(server.serve, silent)
        origin = f"https://127.0.0.1:{server.extra(SocketAttribute.local_port)}"
        models, more = Models(), "" if way == "direct" else f'proxy = "{way}{origin[5:]}"'
        async with anyio.create_task_group() as asking:
            asking.start_soon(request)
            await greeted.wait()
            asking.cancel_scope.cancel()
        with anyio.fail_after(10):
            await closed.wait()
        await models.close()
        tasks.cancel_scope.cancel()


async def test_chunks_that_arrive_together_are_one_batch():
    delta = events({"choices": [{"delta": {"content": "a"}}]}).encode()
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in [delta] * 100 + [BODY, b""])
    async with serving(saying(OK + b"Transfer-Encoding: chunked\r\n\r\n" + chunks)) as (origin, _):
        models = Models()
        async with models.stream(Transcript(model_from(settings(origin))), PREAMBLE, {}) as stream:
            batches = [batch async for batch in stream]
        await models.close()
    assert 0 < len(batches) <= 2


@pytest.mark.parametrize("secure", [False, True])
async def test_each_of_many_streams_gets_a_lone_delta_without_waiting_for_more(authority, trusting, secure):
    delta, count, texts = events({"choices": [{"delta": {"content": "a"}}]}).encode(), 12, []
    heard = [asyncio.Barrier(2 * count) for _ in range(3)]

    async def respond(stream, head):
        await stream.send(OK + b"\r\n")
        for everyone in heard:
            await stream.send(delta)
            await everyone.wait()
        await stream.send(BODY)

    async def listen():
        text = ""
        async with models.stream(Transcript(model_from(settings(origin))), PREAMBLE, trusting) as stream:
            async for batch in stream:
                if more := "".join(event.text for event in batch if isinstance(event, PartDelta)):
                    text += more
                    if more == "a":
                        await heard[len(text) - 1].wait()
        texts.append(text)

    async with serving(respond, authority if secure else None) as (origin, _):
        models = Models()
        with anyio.fail_after(30):
            await asyncio.gather(*(listen() for _ in range(count)))
        await models.close()
    assert texts == ["aaaHi."] * count


@hypothesis.settings(deadline=None)
@given(
    chunks=st.lists(st.tuples(st.sampled_from([b"a", b"\r\n1\r\nb", b"0\r\n\r\n" * 9]), st.sampled_from([b"", b";x"]))),
    size=st.integers(1, 200),
)
def test_joining_chunks_keeps_a_body_however_it_is_split(chunks, size):
    join_chunks()
    client = h11.Connection(h11.CLIENT)
    client.send(h11.Request(method="GET", target="/", headers={"host": "a"}.items()))
    framed = b"".join(b"%x%s\r\n%s\r\n" % (len(data), extension, data) for data, extension in chunks)
    sent, heard = OK + b"Transfer-Encoding: chunked\r\n\r\n" + framed + b"0\r\n\r\n", []
    for start in range(0, len(sent), size):
        client.receive_data(sent[start : start + size])
        heard += iter(client.next_event, h11.NEED_DATA)

    pieces = [event.data for event in heard[1:-1]]
    assert b"".join(pieces) == b"".join(data for data, _ in chunks) and heard[-1] == h11.EndOfMessage()
    if not any(extension for _, extension in chunks):
        assert len(pieces) <= 3 * (len(sent) // size + 1)

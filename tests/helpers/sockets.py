"""Servers on loopback: one that answers with whatever bytes a test gives it, and a web server with pages."""

import io
import re
import socket
import ssl
import threading
import zipfile
from contextlib import asynccontextmanager, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import anyio
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.tls import TLSListener

GONE = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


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
                heads[-1] = re.sub(r"\n[\w-]+:", lambda name: name[0].lower(), heads[-1])
                if length := re.search(r"content-length: (\d+)", heads[-1]):
                    await reader.receive_exactly(int(length[1]))
                await respond(stream, heads[-1])

    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, handle)
        yield f"{'https' if authority else 'http'}://127.0.0.1:{port}", heads
        tasks.cancel_scope.cancel()


def saying(response):
    return lambda stream, head: stream.send(response)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Host(BaseHTTPRequestHandler):
    """Serves its `pages`, of which a text is a redirect; echoes a POST; and keeps the requests in `seen`."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append((self.requestline, dict(self.headers)))
        page = self.server.pages.get(self.path)
        if isinstance(page, str):
            return self._answer(302, b"", Location=page)
        return self._answer(404 if page is None else 200, page or b"")

    do_CONNECT = do_GET

    def do_POST(self):
        self._answer(200, self.rfile.read(int(self.headers["Content-Length"])))

    def _answer(self, status, body, **headers):
        self.send_response(status)
        kind = "text/html" if self.path.endswith("/") else "application/octet-stream"
        usual = {"Content-Type": kind, "Content-Length": len(body), "Cache-Control": "max-age=3600"}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def web_server(pages=None, address="127.0.0.1", tls=None):
    with ThreadingTCPServer((address, 0), Host) as server:
        server.daemon_threads = True
        server.pages, server.seen, server.port = pages or {"/": b"outside\n"}, [], server.server_address[1]
        server.host = f"{address}:{server.port}"
        server.url = f"{'https' if tls else 'http'}://{server.host}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def package_index(name, source):
    """The pages of a Python package index with one module."""
    wheel, info = io.BytesIO(), f"{name}-1.0.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{name}.py", source)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    file = f"/{name}-1.0-py3-none-any.whl"
    return {f"/simple/{name}/": f'<a href="{file}">{file[1:]}</a>'.encode(), file: wheel.getvalue()}

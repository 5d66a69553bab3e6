"""The `fetch` tool, against servers of the test's own."""

import gzip
import io
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from tests.helpers.turns import call_tool, propose

pytestmark = pytest.mark.agentls(in_process=True)


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.pages = {}
        self.asked = []

    def page(self, path, body=b"", status=200, **headers):
        self.pages[path] = (status, {name.replace("_", "-"): value for name, value in headers.items()}, body)
        return f"http://{self.host}{path}"

    def handle_error(self, request, client_address):
        pass  # the tool hangs up on a page that is too long


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.pages[self.path]
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in [body] if isinstance(body, bytes) else body:
            self.wfile.write(chunk)


def serve():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


site = pytest.fixture(serve, name="site")
other_site = pytest.fixture(serve, name="other_site")


async def fetch(agentls, url):
    [done] = (await propose(agentls, await agentls.chat(mode="all"), "fetch", url=url)).calls
    return done.output or f"failed: {done.error.message}"


async def test_html_comes_back_as_text_with_links_that_can_be_followed(agentls, site):
    html = (
        '<meta charset="latin-1"><style>p{}</style><script>run()</script><nav>Menu</nav><h1>Café</h1>'
        '<p>Use <a href="../api">snake_case</a>.<img src="data:image/png;base64,AAAA"></p><pre>x &lt; 1</pre>'
    )
    url = site.page("/docs/a/", html.encode("latin-1"), content_type="text/html")
    assert await fetch(agentls, url) == f"# Café\n\nUse [snake_case](http://{site.host}/docs/api).\n\n```\nx < 1\n```"


async def test_each_host_is_asked_for_before_it_is_contacted_also_after_a_redirect(agentls, site, other_site):
    site.page("/b", status=302, location=other_site.page("/c", b"arrived"))
    chat = await agentls.chat(mode="auto")
    turn = await propose(agentls, chat, "fetch", url=site.page("/a", status=301, location="/b"))
    assert (turn.ask.rules, site.asked) == ([f"fetch:{site.host}"], [])
    turn = await chat.answer("once")
    assert (turn.ask.rules, site.asked, other_site.asked) == ([f"fetch:{other_site.host}"], ["/a", "/b"], [])
    assert f"redirected from {site.host}" in turn.ask.title
    assert (await chat.answer("once")).calls[0].output == f"[Redirected to http://{other_site.host}/c]\narrived"


async def test_a_redirect_cannot_lead_to_a_denied_host(agentls, site, other_site):
    agentls.configure(f'permissions.deny = ["fetch:{other_site.host}"]')
    assert "forbids" in await fetch(agentls, site.page("/", status=307, location=other_site.page("/")))
    assert other_site.asked == []


async def test_an_endless_or_exploding_page_is_cut(agentls, site):
    endless = site.page("/endless", iter(lambda: b"line\n" * 20_000, None))
    bomb = site.page("/bomb", gzip.compress(b"line\n" * 8_000_000, 1), content_encoding="gzip")
    for url in (endless, bomb):
        assert "the page is too large" in await fetch(agentls, url)


async def test_deeply_nested_html_still_gives_its_text(agentls, site):
    assert await fetch(agentls, site.page("/", b"<div>" * 3000 + b"deep", content_type="text/html")) == "deep"


async def test_an_image_reaches_the_model(agentls, site):
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    await fetch(agentls, site.page("/", png.getvalue()))
    assert b"data:image/png;base64," in agentls.model.requests[-1].raw


async def test_a_damaged_image_fails_as_it_does_in_read(agentls, site):
    agentls.seed({"a.png": (damaged := b"\x89PNG\r\n\x1a\n")})
    chat = await agentls.chat(mode="all")

    fetched = await call_tool(agentls, chat, "fetch", url=site.page("/", damaged))

    assert fetched.error == (await call_tool(agentls, chat, "read", path="a.png")).error
    assert fetched.error.type == "tool.execution"


async def test_each_failure_gets_a_short_reason(agentls, site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cases = {
            site.page("/missing", b"No such page", status=404): "answered 404 Not Found. No such page",
            site.page("/loop", status=302, location="/loop"): "Gave up after 10 redirects",
            site.page("/file", status=302, location="file:///notes.txt"): "not an http(s) URL",
            site.page("/zip", b"PK\0\0", content_type="application/zip"): "application/zip",
            site.page("/cut", b"half", content_length="100"): "Could not fetch",
            f"http://127.0.0.1:{closed.getsockname()[1]}": "Connection refused",
            "file:///notes.txt": "not an http(s) URL",
            "http://[": "not an http(s) URL",
        }
        for url, said in cases.items():
            result = await fetch(agentls, url)
            assert result.startswith("failed: ")
            assert said in result


async def test_the_proxy_is_that_of_the_client_that_prompted(agentls, site):
    site.page("http://pages.test/a", b"through the proxy")
    chat = await agentls.chat(client=await agentls.connect(env={"http_proxy": site.host}), mode="all")
    assert (await propose(agentls, chat, "fetch", url="http://pages.test/a")).calls[0].output == "through the proxy"

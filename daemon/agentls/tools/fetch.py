import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urljoin

import anyio
from anyio import to_thread

from agentls.pacing import load
from agentls.permissions.needs import Need
from agentls.text.encoding import to_text
from agentls.tools.base import Arguments, Display, ToolContext, ToolError, ToolResult, tool
from agentls.workspace.files.images import fit_image, is_image
from agentls_protocol import __version__
from agentls_protocol.messages import CallFacts

if TYPE_CHECKING:
    from httpx2 import URL, Response

_MAX_BYTES = 5_000_000
_MAX_HTML = 2_000_000
"""Characters. A parsed page takes some fifty times its size in memory."""
_MAX_REDIRECTS = 10
_TIMEOUT = 30
_HEADERS = {"user-agent": f"agentls/{__version__}", "accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}


class FetchArguments(Arguments):
    url: str


@tool(Display("fetch", "Fetch", lambda given: CallFacts(summary=given["url"]), markdown=True), effects=False)
async def fetch(context: ToolContext, arguments: FetchArguments) -> ToolResult:
    """Gets an http(s) URL. HTML comes back as Markdown."""
    await load("agentls.providers.web")
    url = first = _parse(arguments.url.strip())
    permitted: set[str] = set()
    for _ in range(_MAX_REDIRECTS + 1):
        host = _host(url)
        if host not in permitted:
            redirected = f" (redirected from {_host(first)})" if permitted else ""
            await context.permit(Need("fetch", host), title=f"Fetch {url.copy_with(userinfo=b'')}{redirected}")
            permitted.add(host)
        response, body = await _get(url, context.scope.env)
        if not response.has_redirect_location:
            break
        url = _parse(response.headers["location"], base=url)
    else:
        raise ToolError(f"Gave up after {_MAX_REDIRECTS} redirects.")

    status, media_type = response.status_code, response.headers.get("content-type", "").split(";")[0].strip().lower()
    if status < 300 and is_image(body) and len(body) <= _MAX_BYTES:
        return ToolResult(f"The image at {url}", images=[await to_thread.run_sync(fit_image, body)])
    text = await to_thread.run_sync(_as_text, body, media_type, response.charset_encoding, url, abandon_on_cancel=True)
    if status >= 300:
        raise ToolError(f"{host} answered {status} {response.reason_phrase}. {(text or '')[:1000]}".strip())
    if text is None:
        raise ToolError(f"This is not text or an image, but {media_type or 'binary data'}.")
    return ToolResult((f"[Redirected to {url}]\n" if url != first else "") + (text or "(empty)"))


def _parse(text: str, base: "URL | None" = None) -> "URL":
    import httpx2

    with suppress(httpx2.InvalidURL, ValueError):
        bare = re.match(r"[\w.-]+(:\d+)?(/|\?|$)", text)
        url = base.join(text) if base else httpx2.URL(f"https://{text}" if bare else text)
        if url.scheme in ("http", "https") and re.fullmatch(rb"[\w.:-]+", url.raw_host) and (url.port or 0) < 65536:
            return url
    subject = f"It redirects to {text[:200]!r}, which" if base else repr(text[:200])
    raise ToolError(f"{subject} is not an http(s) URL.")


def _host(url: "URL") -> str:
    """As it goes on the wire, so that a look-alike name shows its punycode."""
    name = url.raw_host.decode().lower().rstrip(".")
    return (f"[{name}]" if ":" in name else name) + (f":{url.port}" if url.port else "")


async def _get(url: "URL", env: Mapping[str, str]) -> tuple["Response", bytes]:
    """One request. The connection is closed before anyone is asked about a redirect."""
    import httpx2

    from agentls.providers.transport import Route, reason
    from agentls.providers.web import UNREACHABLE, open_transport

    body = bytearray()
    try:
        with anyio.fail_after(_TIMEOUT):
            async with (
                httpx2.AsyncClient(transport=await open_transport(Route.to(str(url), env)), timeout=None) as client,
                client.stream("GET", url, headers=_HEADERS) as response,
            ):
                if not response.has_redirect_location:
                    async for chunk in response.aiter_bytes():
                        body += chunk
                        if len(body) > _MAX_BYTES:
                            break
    except TimeoutError:
        raise ToolError(f"{_host(url)} did not finish answering within {_TIMEOUT} s.") from None
    except (*UNREACHABLE, httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ToolError(f"Could not fetch from {_host(url)}: {reason(error)}.") from None
    return response, bytes(body)


def _as_text(body: bytes, media_type: str, charset: str | None, url: "URL") -> str | None:
    """None for binary data."""
    declared = re.search(rb"""<meta[^>]{1,200}charset=["']?([\w-]+)""", body[:2048], re.IGNORECASE)
    charset = charset or (declared[1].decode() if declared else None)
    body, cut = body[:_MAX_BYTES], len(body) > _MAX_BYTES
    try:
        text = body.decode(charset, "replace").removeprefix("\ufeff") if charset else to_text(body)
    except (LookupError, ValueError):  # a charset that does not exist
        text = to_text(body)
    if "\0" in text[:8000] or text.startswith("%PDF-"):
        return None
    if "html" in media_type or (not media_type and re.match(r"\s*<(!doctype )?html", text, re.IGNORECASE)):
        cut |= len(text) > _MAX_HTML
        text = _markdown(text[:_MAX_HTML], str(url))
    return text + ("\n[The rest is left out: the page is too large]" if cut else "")


def _markdown(html: str, address: str) -> str:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser")
    for tag in page(["script", "style", "noscript", "template", "svg", "nav", "iframe"]):
        tag.extract()
    for tag in page(["a", "img"]):
        attribute = "href" if tag.name == "a" else "src"
        target = str(tag.attrs.pop(attribute, ""))
        if target and not target.startswith(("#", "data:", "javascript:")):
            with suppress(ValueError):
                tag[attribute] = urljoin(address, target)
        elif tag.name == "img":
            tag.replace_with(str(tag.get("alt", "")))
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(page)
    except RecursionError:
        text = page.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip()

"""Records real traffic, with its keys removed, for `ScriptedModel.replay`.

A recording is JSON: `{"exchanges": [{"request": {"path", "body"}, "response": {"status", "headers", "body"}}]}`.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from agentls.testing.model._http import Exchange, HttpServer

_KEPT_HEADERS = ("content-type", "retry-after", "retry-after-ms", "x-should-retry")
_HOP_HEADERS = ("host", "connection", "content-length", "accept-encoding")
_SECRET_NAME = re.compile("auth|key|token|secret|cookie")


class RecordingProxy(HttpServer):
    """Stands between a client and the provider at `upstream`. Use its `base_url` in the provider's place.

    The file is written after each exchange. It holds no host, no request header and none of the keys that were sent.
    """

    def __init__(self, upstream: str, path: str | os.PathLike[str]) -> None:
        import httpx2

        self._client = httpx2.Client(timeout=300)
        self._upstream = urlsplit(upstream)
        self._path = Path(path)
        self._exchanges: list[dict[str, Any]] = []
        self._secrets: set[str] = set()
        super().__init__()
        self.base_url = f"http://127.0.0.1:{self._port}{self._upstream.path}"

    def close(self) -> None:
        """Returns once the file is whole."""
        super().close()
        for thread in list(self._open.values()):
            thread.join()
        self._client.close()

    def _handle(self, exchange: Exchange) -> None:
        import httpx2

        path, _, query = exchange.path.partition("?")
        named = [*exchange.headers.items(), *parse_qsl(query)]
        self._secrets |= {value.split(" ")[-1] for name, value in named if len(value) > 5 and _SECRET_NAME.search(name)}
        url = f"{self._upstream.scheme}://{self._upstream.netloc}{exchange.path}"
        headers = {name: value for name, value in exchange.headers.items() if name not in _HOP_HEADERS}
        received = bytearray()
        response: dict[str, Any] = {"status": 502, "headers": {}, "cut": True}
        try:
            with self._client.stream(exchange.method, url, headers=headers, content=exchange.body) as upstream:
                kept = {name: upstream.headers[name] for name in _KEPT_HEADERS if name in upstream.headers}
                response |= {"status": upstream.status_code, "headers": kept}
                exchange.start(upstream.status_code, kept)
                for chunk in upstream.iter_bytes():
                    received += chunk
                    with suppress(OSError):  # a client may hang up as soon as it has the last event
                        exchange.write(chunk)
            del response["cut"]
        except httpx2.HTTPError as error:
            raise ConnectionAbortedError from error
        finally:
            response["body"] = received.decode(errors="replace")
            request = {"path": path, "body": json.loads(exchange.body or "null")}
            self._exchanges.append({"request": request, "response": response})
            self._save()
        exchange.write(b"", last=True)

    def _save(self) -> None:
        text = json.dumps({"exchanges": self._exchanges}, indent=1)
        for secret in self._secrets:
            text = text.replace(json.dumps(secret)[1:-1], "REDACTED")
        self._path.write_text(text + "\n")

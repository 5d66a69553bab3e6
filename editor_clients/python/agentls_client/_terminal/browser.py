"""Sending the user to a sign-in page, and learning the address that their browser comes back to."""

import os
import queue
import select
import sys
import threading
import webbrowser
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import parse_qs, urlsplit

from anyio import to_thread

from agentls_client._terminal.sanitize import one_line
from agentls_client._terminal.screen import Screen
from agentls_protocol.errors import AgentlsError

WAIT_SECONDS = 600


class Callback:
    """It comes to a port of the loopback. If the browser is on another machine, the user pastes it."""

    def __init__(self, port: int = 0) -> None:
        self._addresses: queue.Queue[str] = queue.Queue()
        self._state: list[str] | None = None
        self._over = threading.Event()
        callback = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                address = f"http://127.0.0.1:{callback.port}{self.path}"
                if not callback._is_ours(address):
                    self.send_error(404)
                    return
                self.send_response(200)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write(b"You can close this tab, and go back to agentls.")
                callback._addresses.put(address)

            def log_message(self, *_: object) -> None:
                pass

        try:
            self._server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        except OSError as error:
            raise AgentlsError("usage", f"Port {port} is needed for the sign-in: {error.strerror}.") from None
        self.port = self._server.server_port

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._server.server_close()

    async def receive(self, screen: Screen, url: str, *, browser: bool, json: bool = False) -> str:
        self._state = _state_of(url)
        opens = browser and _has_browser()
        screen.note("Your browser is opening this page:" if opens else "Open this page in a browser:")
        (screen.note if json else screen.out)(one_line(url))
        sys.stdout.flush()
        screen.note("If the browser is on another machine, it ends on a page that cannot load. Paste its address here.")
        jobs = [self._server.serve_forever, lambda: self._read_pasted(screen)]
        for job in [*jobs, lambda: webbrowser.open(url)] if opens else jobs:
            threading.Thread(target=job, daemon=True).start()
        try:
            return await to_thread.run_sync(self._addresses.get, True, WAIT_SECONDS, abandon_on_cancel=True)
        except queue.Empty:
            raise AgentlsError(
                "usage", f"Nobody signed in within {WAIT_SECONDS // 60} minutes. Run it again."
            ) from None
        finally:
            self._over.set()
            self._addresses.put("")  # ends the thread that waits, after a Ctrl-C
            self._server.shutdown()

    def _read_pasted(self, screen: Screen) -> None:
        """It never waits in a read, which would take the answer to a later question."""
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as lines:
            while not self._over.wait(0.05):
                if not select.select([lines], [], [], 0)[0]:
                    continue
                if not (line := lines.readline()):
                    return
                if self._is_ours(address := line.decode(errors="replace").strip()):
                    self._addresses.put(address)
                elif address:
                    screen.note("That is not it. Paste the whole address, from http:// on, with its `state`.")

    def _is_ours(self, address: str) -> bool:
        return address.startswith("http://") and _state_of(address) == self._state and "redirect_uri=" not in address


def _state_of(url: str) -> list[str] | None:
    with suppress(ValueError):
        return parse_qs(urlsplit(url).query).get("state")
    return None


def _has_browser() -> bool:
    """Without a screen, `webbrowser` would start a text browser in this terminal."""
    local_mac = sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ
    return local_mac or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))

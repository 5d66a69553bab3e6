"""Reading what the user types, also when stdin is a pipe."""

import os
import re
import select
import signal
import sys
import termios
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

import anyio

from agentls_client._terminal.screen import Line, Screen, in_foreground

GONE = (OSError, termios.error)
Confirm = Callable[[str], Awaitable[bool]]
"""Asks a question of yes or no."""


class Keyboard:
    def __init__(self, descriptor: int, screen: Screen) -> None:
        self._descriptor = descriptor
        self._screen = screen

    @classmethod
    def find(cls, screen: Screen) -> Self | None:
        """None unless someone can both see a question and answer it."""
        if not sys.stderr.isatty():
            return None
        try:
            descriptor = 0 if os.isatty(0) else os.open("/dev/tty", os.O_RDWR)
        except OSError:
            return None
        return cls(descriptor, screen) if in_foreground(descriptor) else None

    @contextmanager
    def echo(self, on: bool) -> Iterator[None]:
        """Also drops what was typed before and during the block: a stray `y` must approve nothing."""
        before = termios.tcgetattr(self._descriptor)
        during = [*before]
        during[3] = before[3] | termios.ECHO if on else before[3] & ~termios.ECHO
        termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, during)
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal may be gone
                if in_foreground(self._descriptor):
                    termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, before)

    async def ask(self, prompt: Line) -> str | None:
        """A line, or None for Ctrl-D. Raises one of `GONE` if the terminal has closed."""
        with self._screen.held(), self.echo(True):
            print(self._screen.encoded(sys.stderr, prompt), end="", file=sys.stderr, flush=True)
            typed = b""
            try:
                typed = await self._read()
            finally:
                if not typed.endswith(b"\n"):
                    print(file=sys.stderr, flush=True)
        return typed.decode(errors="replace").strip() if typed else None

    async def ask_secret(self, prompt: str) -> str | None:
        """As `ask`, with nothing shown. The terminal's own line editing would cut a long line."""
        before = termios.tcgetattr(self._descriptor)
        during = termios.tcgetattr(self._descriptor)
        during[3] &= ~(termios.ECHO | termios.ICANON)
        during[6][termios.VMIN], during[6][termios.VTIME] = 1, 0
        termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, during)
        typed = bytearray()
        try:
            print(prompt, end="", file=sys.stderr, flush=True)
            while True:
                for key in await self._read() or b"\x04":
                    if key == ord("\n"):
                        return re.sub(r"\x1b\[[\d;]*[A-Z~]", "", typed.decode(errors="replace")).strip()
                    if key == ord("\x04"):
                        return None
                    if key in b"\x7f\b\x15":  # Backspace, or Ctrl-U
                        del typed[0 if key == ord("\x15") else -1 :]
                    else:
                        typed.append(key)
        finally:
            termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, before)
            print(file=sys.stderr, flush=True)

    async def lend(self, command: list[str]) -> int:
        """Runs a program that asks questions. Ctrl-C is for it alone, and nothing of it goes to our stdout."""
        with anyio.open_signal_receiver(signal.SIGINT):
            async with await anyio.open_process(command, stdin=self._descriptor, stdout=2, stderr=2) as process:
                return await process.wait()

    async def _read(self) -> bytes:
        # Polled, because macOS's kqueue cannot watch /dev/tty.
        while not select.select([self._descriptor], [], [], 0)[0]:
            await anyio.sleep(0.02)
        return os.read(self._descriptor, 1 << 16)

    async def confirm(self, question: str) -> bool:
        return (await self.ask(f"{question} [y/N] ") or "").lower() in ("y", "yes")


def find_confirm(screen: Screen) -> Confirm | None:
    """None if there is nobody to ask."""
    return keyboard.confirm if (keyboard := Keyboard.find(screen)) else None

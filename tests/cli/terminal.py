"""Runs the real command on a pseudo-terminal or on pipes, for tests that talk to it while it runs."""

import os
import re
import subprocess
import sys
import termios
from contextlib import asynccontextmanager

import anyio

_TAKE_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(2, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"
)
_TOKEN = re.compile(r"\x1b\[(\d*)[\d;]*([A-Za-z])|.", re.DOTALL)


class Running:
    def __init__(self, process, descriptor):
        self.process = process
        self.descriptor = descriptor
        self._bytes = b""
        self._seen = 0

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def screen(self):
        """What is left to see, with the codes that a footer uses carried out and colours dropped."""
        rows, row, column = [""], 0, 0
        for token in _TOKEN.finditer(self.raw):
            if token[2] == "A":
                row -= int(token[1])
            elif token[2] == "K":
                rows[row] = ""
            elif token[2] == "J":
                rows[row:] = [rows[row][:column]]
            elif token[0] == "\r":
                column = 0
            elif token[0] == "\n":
                row, column = row + 1, 0
                rows += [""] * (row + 1 - len(rows))
            elif token[2] is None:
                rows[row] = rows[row][:column] + token[0] + rows[row][column + 1 :]
                column += 1
        return "\n".join(rows)

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.descriptor)[3] & termios.ECHO)

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    async def expect(self, text):
        """Waits for text that comes after the last text expected."""
        with anyio.move_on_after(60):
            while (index := self._bytes.find(text.encode(), self._seen)) < 0 and await self._read():
                pass
        assert index >= 0, f"{text!r} did not appear in:\n{self.screen}"
        self._seen = index + len(text.encode())

    async def finish(self):
        with anyio.fail_after(60):
            while await self._read():
                pass
            return await self.process.wait()

    async def _read(self):
        await anyio.wait_readable(self.descriptor)
        try:
            data = os.read(self.descriptor, 1 << 16)
        except OSError:  # how Linux says that the terminal has no user left
            data = b""
        self._bytes += data
        return bool(data)


@asynccontextmanager
async def on_terminal(agentls, *arguments, env=None, **streams):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    argv = [sys.executable, "-S", "-c", _TAKE_TERMINAL, agentls.command, *arguments]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs} | streams
    async with _spawn(agentls, argv, {"TERM": "xterm", **(env or {})}, ours, theirs, streams) as running:
        yield running


@asynccontextmanager
async def on_pipe(agentls, *arguments, stdin=subprocess.DEVNULL):
    ours, theirs = os.pipe()
    streams = {"stdin": stdin, "stdout": theirs, "stderr": subprocess.PIPE}
    async with _spawn(agentls, [agentls.command, *arguments], {}, ours, theirs, streams) as running:
        yield running


def close_output(running):
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), running.descriptor)


async def errors(running):
    return b"".join([chunk async for chunk in running.process.stderr]).decode()


@asynccontextmanager
async def _spawn(agentls, argv, env, ours, theirs, streams):
    options = {"env": agentls.env | env, "cwd": agentls.workspace, "start_new_session": True}
    async with await anyio.open_process(argv, **options, **streams) as process:
        os.close(theirs)
        try:
            yield Running(process, ours)
        finally:
            if process.returncode is None:
                process.kill()
            os.close(ours)

"""Shared by the tests of commands and permissions."""

import os
import shlex
import sys

import anyio

from agentls.testing.model import Call, Reply

LINUX = sys.platform == "linux"
PYTHON = shlex.quote(sys.executable)


async def call(agentls, chat, tool, **arguments):
    """A turn with one call. Returns the turn, which is over or waits at an ask."""
    agentls.model.reply(Call(tool, arguments))
    agentls.model.respond(lambda request: Reply("Done."))
    return await chat.send("Go")


async def shell(agentls, chat, command, **options):
    """The settled call."""
    turn = await call(agentls, chat, "shell", command=command, **options)
    assert turn.outcome == "completed", turn
    return turn.calls[-1]


class Lifeline:
    """A FIFO that a command and all its descendants hold open, so that its end proves that they are all gone."""

    HOLD = "exec 9> lifeline; "
    ALIVE = "echo >&9"

    def __init__(self, folder):
        os.mkfifo(folder / "lifeline")
        self._reader = os.open(folder / "lifeline", os.O_RDONLY | os.O_NONBLOCK)
        self._writer = os.open(folder / "lifeline", os.O_WRONLY)

    async def alive(self, count=1):
        with anyio.fail_after(60):
            for _ in range(count):
                await anyio.wait_readable(self._reader)
                os.read(self._reader, 1)
        os.close(self._writer)

    def is_held(self):
        try:
            return bool(os.read(self._reader, 100))
        except BlockingIOError:
            return True

    async def gone(self):
        with anyio.fail_after(30):
            while self.is_held():
                await anyio.wait_readable(self._reader)
        os.close(self._reader)


def _descendants():
    stay = f"sh -c '{Lifeline.ALIVE}; exec sleep 300'"
    yield stay
    yield f"({stay} &)"
    yield f"(trap '' TERM HUP; {stay})"
    if LINUX:
        yield f"setsid {stay}"
        yield f"(trap '' TERM; setsid env -i {stay} > /dev/null 2>&1 &)"


TREE_SIZE = len(list(_descendants()))
TREE = Lifeline.HOLD + "".join(f"{one} & " for one in _descendants())
"""Leaves descendants of every awkward kind: orphaned, deaf to SIGTERM, in a new session, with no environment."""

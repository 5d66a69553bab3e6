import asyncio
import socket

import anyio

from agentls_protocol._stream import FdStream


async def test_a_read_that_is_cancelled_just_as_data_comes_disturbs_nothing():
    """An error inside the loop would fail this test."""
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    with ours, theirs:
        stream = FdStream(ours)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stream.receive)
            await anyio.wait_all_tasks_blocked()
            theirs.send(b"late")
            asyncio.get_running_loop().call_soon(tasks.cancel_scope.cancel)

        assert await stream.receive() == b"late"

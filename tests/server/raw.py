"""A client with no manners, straight on the daemon's socket."""

import json
from contextlib import asynccontextmanager

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from agentls_protocol._locations import Locations


def request(method, key=1, **params):
    return json.dumps({"jsonrpc": "2.0", "id": key, "method": method, "params": params}).encode()


def framed(body):
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


class Raw:
    def __init__(self, stream):
        self.stream = stream
        self._reader = BufferedByteReceiveStream(stream)

    async def receive(self):
        with anyio.fail_after(60):
            header = await self._reader.receive_until(b"\r\n\r\n", 100)
        return json.loads(await self._reader.receive_exactly(int(header.split()[-1])))

    async def exchange(self, body):
        await self.stream.send(framed(body))
        return await self.receive()

    async def read_to_the_end(self):
        """Returns how many bytes came before the daemon hung up."""
        return sum([len(data) async for data in self._reader])


@asynccontextmanager
async def raw(agentls):
    async with await anyio.connect_unix(Locations(agentls.env).socket) as stream:
        yield Raw(stream)

"""An editor window: it launches an agent and talks to it, a JSON message a line."""

import itertools
import json
import subprocess
import time
from collections import defaultdict
from contextlib import asynccontextmanager

import anyio

from agentls_client._tasks import background


class Window:
    """Speaks ACP."""

    def __init__(self, process, workspace):
        self.heard = defaultdict(list)
        """By session: each piece of the agent's text, and when it came."""
        self.workspace = str(workspace)
        self._process = process
        self._ids = itertools.count()
        self._arrived = defaultdict(anyio.Event)
        self._replies = {}

    @classmethod
    @asynccontextmanager
    async def launch(cls, command, env, workspace):
        process = await anyio.open_process(command, env=env, cwd=workspace, stderr=subprocess.DEVNULL)
        window = cls(process, workspace)
        async with background() as tasks:
            tasks.start_soon(window._listen)
            await window.greet()
            yield window
        await process.stdin.aclose()
        with anyio.move_on_after(5):  # it may have a session to save
            await process.wait()

    async def greet(self):
        await self.request("initialize", protocolVersion=1, clientCapabilities={})

    async def start_session(self):
        return (await self.request("session/new", cwd=self.workspace, mcpServers=[]))["sessionId"]

    async def load(self, session):
        await self.request("session/load", sessionId=session, cwd=self.workspace, mcpServers=[])

    async def turn(self, session, text):
        await self.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])

    def notified(self, method, params):
        if method == "session/update" and params["update"]["sessionUpdate"] == "agent_message_chunk":
            self.hear(params["sessionId"], params["update"]["content"].get("text", ""))

    def hear(self, session, text):
        self.heard[session].append((time.perf_counter(), text))

    async def request(self, method, **params):
        await self.send(id=(key := next(self._ids)), method=method, params=params)
        reply = await self.expect(key)
        if "error" in reply:
            raise RuntimeError(f"{method}: {reply['error']}")
        return reply["result"]

    async def send(self, **message):
        await self._process.stdin.send(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def expect(self, key):
        await self._arrived[key].wait()
        del self._arrived[key]
        return self._replies.pop(key)

    def deliver(self, key, reply):
        self._replies[key] = reply
        self._arrived[key].set()

    async def _listen(self):
        unfinished = b""
        async for data in self._process.stdout:
            *lines, unfinished = (unfinished + data).split(b"\n")
            for message in (json.loads(line) for line in lines if line.startswith(b"{")):
                if "method" in message:
                    self.notified(message["method"], message.get("params"))
                else:
                    self.deliver(message["id"], message)


class AppServerWindow(Window):
    """Speaks Codex's own protocol."""

    async def greet(self):
        await self.request("initialize", clientInfo={"name": "bench", "version": "1"})
        await self.send(method="initialized")

    async def start_session(self):
        return (await self.request("thread/start", cwd=self.workspace))["thread"]["id"]

    async def load(self, session):
        await self.request("thread/resume", threadId=session)

    async def turn(self, session, text):
        await self.request("turn/start", threadId=session, input=[{"type": "text", "text": text}])
        if error := (await self.expect(session)).get("error"):
            raise RuntimeError(error)

    def notified(self, method, params):
        if method == "item/agentMessage/delta":
            self.hear(params["threadId"], params["delta"])
        elif method == "turn/completed":
            self.deliver(params["threadId"], params["turn"])

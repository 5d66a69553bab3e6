"""What the tests of extensions share."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from agentls.testing.model import Call, Failure, Reply
from tests.support import require

HERE = Path(__file__).parent


async def use(agentls, chat, tool, /, **input):
    """A turn in which the model makes one call. Returns the call, and leaves its result last in the last request."""
    agentls.model.reply(Call(tool, input))
    agentls.model.reply("Done.")
    turn = await chat.send("Go.")
    assert (turn.outcome, turn.error) == ("completed", None), turn
    return turn.calls[0]


async def say(agentls, chat, text="Hello."):
    """A turn with no call. Returns the request."""
    agentls.model.reply("Done.")
    turn = await chat.send(text)
    assert (turn.outcome, turn.error) == ("completed", None), turn
    return agentls.model.requests[-1]


def notices(chat):
    return [event.data["message"] for event in chat.events.all if event.type == "notice"]


def add_server(agentls, name, **settings):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    agentls.configure(f"mcp = {toml({name: settings})}")


def odd_server(*arguments):
    return [sys.executable, "-I", "-S", str(HERE / "odd_server.py"), *map(str, arguments)]


def everything_server():
    return require("server-everything", os.environ.get("AGENTLS_TEST_MCP_SERVER"))


async def trust(agentls):
    workspace = str(agentls.workspace)
    digest = (await agentls.client.call("trust.get", workspace=workspace))["digest"]
    await agentls.client.call("trust.set", workspace=workspace, digest=digest)


def programs(agentls, word=""):
    """The processes in the workspace that have this word in their command."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if process.cwd() == str(agentls.workspace) and word in command and "supervisor.py" not in command:
                found.append(process)
    return found


async def ended(processes):
    """Waits for them to go. A zombie has gone: only a container's first process may be slow to reap it."""

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    with anyio.fail_after(30):
        while any(map(alive, processes)):
            await anyio.sleep(0.02)


def script(agentls, replies):
    """Children ask in any order, so each session's replies are listed under its first prompt. The last repeats."""

    def respond(request):
        prompt = next(text for role, text in request.messages if role == "user")
        steps = next(steps for start, steps in replies.items() if prompt.startswith(start))
        answer = steps[min(sum(role == "assistant" for role, _ in request.messages), len(steps) - 1)]
        return answer if isinstance(answer, Reply | Failure) else Reply(answer)

    agentls.model.respond(respond)


async def children(agentls, session_id):
    """By their task."""
    sessions = (await agentls.client.call("session.list", parentId=session_id))["items"]
    return {session["title"]: session for session in sessions}


def delegate(*tasks, **options):
    return Call("delegate", {"tasks": list(tasks), **options})


def write(path):
    return Call("write", {"path": path, "content": "new\n"})


def requests_of(agentls, prompt):
    return [request for request in agentls.model.requests if request.messages[0][1].startswith(prompt)]

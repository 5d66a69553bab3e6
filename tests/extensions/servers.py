"""Sets up the MCP servers that tests run."""

import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from tests.helpers.checks import require

HERE = Path(__file__).parent


def add_server(agentls, name, **settings):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    agentls.configure(f"mcp = {toml({name: settings})}")


def odd_server(*arguments):
    return [sys.executable, "-I", "-S", str(HERE / "odd_server.py"), *map(str, arguments)]


def many_server(count):
    return [sys.executable, "-I", "-S", str(HERE / "many_server.py"), str(count)]


def everything_server():
    return require("server-everything", os.environ.get("AGENTLS_TEST_MCP_SERVER"))


@asynccontextmanager
async def guarded_server(*arguments):
    """Gives its origin."""
    async with await anyio.open_process(
        [sys.executable, HERE / "guarded_server.py", *arguments], stderr=None
    ) as server:
        try:
            yield (await server.stdout.receive()).decode().strip()
        finally:
            server.kill()


def add_notes(agentls, resources):
    (file := agentls.home / "resources.json").write_text(json.dumps(resources))
    command = [sys.executable, "-I", "-S", str(HERE / "resource_server.py"), str(file)]
    add_server(agentls, "notes", command=command, wait=60)

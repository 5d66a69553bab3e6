"""Sets up the MCP servers that tests run."""

import json
import os
import sys
from pathlib import Path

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


def everything_server():
    return require("server-everything", os.environ.get("AGENTLS_TEST_MCP_SERVER"))

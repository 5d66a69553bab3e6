"""Users whose daemon runs other programs: hooks, an MCP server, a kernel and a language server."""

import sys
from pathlib import Path

import tomlkit

from tests.crash import checks
from tests.crash.files import RENAMED
from tests.crash.scenario import Player
from tests.language_servers.servers import real


async def the_program_works_again(now):
    if not now.session_id or now.lost_power:  # no program's state is on the disk
        return
    admitted = await now.ask("session.prompt", text=f"Act {now.player.AGAIN}")
    assert (await now.ask("session.wait", inputId=admitted["id"]))["outcome"] == "completed"
    steps = [each for each in (await now.ask("session.messages", limit=1000))["items"] if each["type"] == "assistant"]
    [call] = steps[-2]["parts"]
    assert call["status"] == "completed" and now.player.ANSWER in call["output"], call
    checks.assert_ran_once(now)


class _WithProgram(Player):
    CREATION = {"mode": "all"}
    AGAIN = ANSWER = ""
    """An act that needs the program, and what its call then says."""

    def checks(self):
        return (*super().checks(), the_program_works_again)


class WithHooks(_WithProgram):
    AGAIN, ANSWER = "shell_again", "ran"

    def settings(self):
        def hook(name):  # a prompt that is sent again rightly has its hooks run again
            return [{"command": f"setsid sleep 300 >&- 2>&- & {name and f'echo {name}-$AGENTLS_TOOL >> ../ledger'}"}]

        once = {event: [hook(event)[0] | {"tools": ["edit"]}] for event in ("before_tool", "after_tool")}
        others = {event: hook("") for event in ("session_start", "prompt", "turn_end", "notify")}
        return tomlkit.dumps({"hooks": once | others})


class WithMcp(_WithProgram):
    AGAIN, ANSWER = "mcp_again", "Noted."
    IMPORTS = tuple(f"agentls.extensions.mcp.{name}" for name in ("server", "transports", "tools", "oauth"))

    def settings(self):
        command = [sys.executable, str(Path(__file__).with_name("ledger_server.py"))]
        return tomlkit.dumps({"mcp": {"ledger": {"command": command, "wait": 90}}})


class WithKernel(_WithProgram):
    AGAIN, ANSWER = "cell_again", "ran"
    IMPORTS = ("agentls.extensions.cells.kernels",)


class WithLanguageServer(_WithProgram):
    AGAIN, ANSWER = "symbols", "main.py"
    FILES = Player.FILES | RENAMED

    def settings(self):
        return real("ty")

"""A piece of everyday work in mode `auto`, by an ordinary user. It is also a script, which root runs as another."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio

from agentls.testing import Rig
from tests.helpers.checks import require
from tests.helpers.git import git
from tests.helpers.sandbox import job_id, need_sandbox
from tests.helpers.sockets import package_index, web_server
from tests.helpers.turns import call_tool, propose, run_command

NOBODY = 65534
APP = """\
from http.server import BaseHTTPRequestHandler, HTTPServer
import greeting

class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + greeting.greet("sandbox").encode())

server = HTTPServer(("127.0.0.1", 8000), Page)
print("listening")
server.serve_forever()
"""


def test_install_serve_call_debug_and_commit_with_one_ask():
    need_sandbox()
    require("ensurepip", not subprocess.run([sys.executable, "-c", "import ensurepip"], check=False).returncode)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        command = [sys.executable, "-m", __spec__.name, folder]
        if os.getuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            command = as_nobody(command, folder)
        env = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(command, cwd=Path(__file__).parents[2], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "asks: 1\n"), done.stderr


def as_nobody(command, folder):
    """Python or the project may be under root's home. In a mount namespace of the test's own, that is stood in for."""
    needed = {os.path.realpath(each) for each in (sys.base_prefix, sys.prefix, Path(__file__).parents[2])}
    closed = {str(up) for each in needed for up in Path(each).parents if not up.stat().st_mode & 0o001}
    options = ["--dev-bind", "/", "/"]
    for path in sorted(closed):
        options += ["--tmpfs", path]
    for path in sorted(each for each in needed if each.startswith(tuple(closed))):
        options += [word for up in reversed(Path(path).parents) for word in ("--dir", str(up))]
        options += ["--ro-bind", path, path]
    user = [shutil.which("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return ["bwrap", *options, "--cap-add", "ALL", "--", *user, *command]


async def work(agentls, index):
    git(agentls.workspace, "init", "-q")
    for setting in (("user.name", "test"), ("user.email", "test@example.com")):
        git(agentls.workspace, "config", *setting)
    agentls.seed({".gitignore": ".venv\n", "app.py": APP, "check.py": "import greeting\ngreeting.greet('pdb')\n"})
    chat = await agentls.chat(mode="auto")

    pip = f".venv/bin/pip --isolated --disable-pip-version-check install -q --index-url {index.url}/simple greeting"
    turn = await propose(agentls, chat, "shell", command=f"{sys.executable} -m venv .venv && {pip}")
    assert turn.ask.rules == [f"network:{index.host}"], turn
    assert (call := (await chat.answer("once")).calls[0]).details.exit_code == 0, call.output

    server = job_id(await run_command(agentls, chat, ".venv/bin/python app.py", background=True))
    await call_tool(agentls, chat, "job", id=server, until="listening")
    assert (await run_command(agentls, chat, "curl -sS http://localhost:8000")).output == "Hello, sandbox"

    pdb = job_id(await run_command(agentls, chat, ".venv/bin/python -m pdb check.py", terminal=True))
    await call_tool(agentls, chat, "job", id=pdb, until=r"\(Pdb\)")
    for line in ("next", "step", "p name.upper()"):
        said = await call_tool(agentls, chat, "job", id=pdb, input=line, until=r"\(Pdb\)")
    assert "'PDB'" in said.output, said.output

    assert (await run_command(agentls, chat, "git add -A && git commit -qm 'Add the app'")).details.exit_code == 0
    assert git(agentls.workspace, "log", "--format=%s") == "Add the app"
    print("asks:", len(chat.events.asks))


async def main(folder):
    assert os.getuid() != 0
    with web_server(package_index("greeting", "def greet(name):\n    return f'Hello, {name}'\n")) as index:
        async with Rig.open(folder) as agentls:
            await work(agentls, index)


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])

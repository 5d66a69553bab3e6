"""Takes the picture in docs/neovim.md: `python -m tests.editors.nvim.picture`.

It is a real Neovim in tmux, on the real daemon, with a scripted model. It needs tmux and the DejaVu fonts.
"""

import subprocess
import tempfile
from pathlib import Path

import anyio

from agentls.testing import Rig
from agentls.testing.model import Call, Reasoning
from agentls_protocol.messages import Tokens
from tests.editors.nvim.driver import PLUGIN, environment, find_nvim
from tests.helpers.screenshots import render

COLUMNS, ROWS = 136, 37
SOURCE = """\
local M = {}

--- Calls `work` until it succeeds.
function M.retry(work, attempts)
  local delay = 100
  for _ = 1, attempts do
    local ok, result = pcall(work)
    if ok then
      return result
    end
    vim.wait(delay)
    delay = delay * 2
  end
  return nil
end

return M
"""


def script(model):
    def edit(old, new):
        return Call("edit", {"path": "retry.lua", "old_string": old, "new_string": new})

    todos = [{"text": "Cap the delay", "status": "done"}, {"text": "Run the tests", "status": "in-progress"}]
    model.reply(Reasoning("The delay doubles without a limit."), Call("grep", {"pattern": "delay"}))
    model.reply("It doubles forever. I'll **cap** it with `math.min`.", edit("delay * 2", "math.min(delay * 2, 5000)"))
    usage = Tokens(input=6100, output=90)
    model.reply(Call("todo", {"todos": todos}), Call("shell", {"command": "make test"}), usage=usage)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        async with Rig.open(folder) as rig:
            rig.seed({"retry.lua": SOURCE})
            rig.configure('mode = "edits"\nproviders.scripted.models.test.context = 200000')
            script(rig.model)

            def tmux(*arguments):
                command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/tmux", *arguments]
                options = {"env": environment(rig), "cwd": rig.workspace, "capture_output": True, "text": True}
                return subprocess.run(command, check=True, **options).stdout

            async def until(text):
                with anyio.fail_after(30):
                    while text not in tmux("capture-pane", "-p"):
                        await anyio.sleep(0.1)

            nvim = [find_nvim(), "--clean", "-n", "--cmd", f"set termguicolors number rtp^={PLUGIN}", "retry.lua"]
            tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), *nvim)
            try:
                await until("M.retry")
                tmux("send-keys", ":lua require('agentls').setup({ window = { size = 0.43 } })", "Enter")
                tmux("send-keys", ":Agent Retries wait too long in @retry.lua", "Enter")
                await until("gy once")
                await until("▎")
                tmux("send-keys", "]g", "C-l")
                await until("revert")
                capture = tmux("capture-pane", "-p", "-e", "-N")
            finally:
                tmux("kill-server")
    render(capture, COLUMNS).save(Path("docs/images/neovim.png"), optimize=True)


if __name__ == "__main__":
    anyio.run(main)

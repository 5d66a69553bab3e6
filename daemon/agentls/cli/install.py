"""`agentls install`: puts an editor's plugin where the editor finds it."""

import json
import os
import shutil
import tempfile
from pathlib import Path

from agentls_client._terminal.command import Command
from agentls_protocol.errors import AgentlsError

_DESCRIPTION = """\
Copies the Neovim plugin that came with this agentls into Neovim's pack folder. Run it again after
an upgrade. To remove the plugin, delete the folder that it prints."""

_EXAMPLES = "examples:\n  agentls install nvim\n  NVIM_APPNAME=work agentls install nvim"
_STAMP = ".installed-by-agentls"


def install(arguments: list[str]) -> int:
    command = Command("install", _DESCRIPTION, _EXAMPLES, json='print {"path": FOLDER}')
    command.add_argument("editor", choices=["nvim"])
    options = command.parse_args(arguments)
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    target = data / (os.environ.get("NVIM_APPNAME") or "nvim") / "site/pack/agentls/start/agentls"
    package = Path(__file__).resolve().parents[1]
    places = package / "nvim", package.parents[1] / "editor_clients" / "nvim"  # in a wheel; in a checkout
    if not (plugin := next((folder for folder in places if (folder / "lua").is_dir()), None)):
        raise AgentlsError("install.missing", "This build of agentls has no Neovim plugin. Install agentls again.")
    try:
        _copy(plugin, target)
    except OSError as error:
        raise AgentlsError("install.failed", f"Cannot install into {target}: {error}") from None
    done = (
        f"Installed the plugin in {target}\nRestart Neovim, and see :help agentls.\n"
        f'lazy.nvim ignores that folder: with it, add {{ dir = "{target}", opts = {{}} }} to your plugins.'
    )
    print(json.dumps({"path": str(target)}) if options.json else done)
    return 0


def _copy(source: Path, target: Path) -> None:
    if os.path.lexists(target) and not (target / _STAMP).exists():
        raise AgentlsError("install.occupied", f"{target} was not installed by this command. Move it away first.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parents[1]) as scratch:
        fresh = Path(shutil.copytree(source, Path(scratch, "new"), ignore=shutil.ignore_patterns(".*")))
        (fresh / _STAMP).touch()
        if target.exists():
            target.rename(Path(scratch, "old"))
        fresh.rename(target)

"""Finds the kernel for a language.

jupyter_client's own search reads the daemon's environment, and it is the prompting client's that counts.
"""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from agentls.config.markdown import visible_entries
from agentls.config.parsing import read_file
from agentls.platform import MACOS
from agentls.process.relocation import seen_from, unreached
from agentls.tools.base import ToolError
from agentls_protocol.errors import AgentlsError

_ALIASES = {"py": "python", "python3": "python", "ipython": "python", "ir": "r"}
_ALIASES |= dict.fromkeys(("js", "ts", "typescript", "deno"), "javascript")


@dataclass(frozen=True, slots=True)
class KernelSpec:
    language: str
    argv: list[str]
    env: dict[str, str] = field(default_factory=dict)
    interrupt_by_message: bool = False
    """Instead of by SIGINT. Deno needs that, though its kernelspec does not say so."""
    caveat: str = ""
    """For the model, when the kernel starts."""
    withheld: tuple[str, ...] = ()
    """Variables that are for cells and could break the kernel's own start. They are set once it runs."""

    @property
    def is_ipykernel(self) -> bool:
        return "ipykernel_launcher" in self.argv or "ipykernel" in self.argv

    @property
    def speaks_ipc(self) -> bool:
        """A kernelspec does not say. Any other kernel gets TCP, through `relay`."""
        return self.is_ipykernel or "IRkernel::main()" in self.argv


def canonical(language: str) -> str:
    name = language.strip().lower() or "python"
    return _ALIASES.get(name, name)


def find_kernel(language: str, workspace: Path, env: Mapping[str, str]) -> KernelSpec:
    """By a language or a kernelspec's name, as `canonical` gives it. Blocking."""
    if language == "python":
        return _python(workspace, env)
    installed = list(_installed(workspace, env))
    if deno := shutil.which("deno", path=env.get("PATH", "")):
        argv = [deno, "jupyter", "--quiet", "--kernel", "--conn", "{connection_file}"]
        installed.append(("deno", KernelSpec("javascript", argv, interrupt_by_message=True)))
    named = [spec for name, spec in installed if name == language]
    if found := named or [spec for _, spec in installed if spec.language == language]:
        return found[0]
    known = sorted({"python", *(spec.language for _, spec in installed)})
    raise ToolError(f"No Jupyter kernel is installed for {language!r}. There are kernels for: {', '.join(known)}.")


def _environments(workspace: Path, env: Mapping[str, str]) -> list[Path]:
    """The Python environments that the project may mean, the likeliest first."""
    found = [Path(active)] if (active := env.get("VIRTUAL_ENV")) else []
    found += (workspace / ".venv", workspace / "venv")
    if python := shutil.which("python3", path=env.get("PATH", "")):
        found.append(Path(python).parent.parent)
    return [prefix for prefix in found if os.path.exists(seen_from(str(workspace), f"{prefix}/bin/python3"))]


def _python(workspace: Path, env: Mapping[str, str]) -> KernelSpec:
    """The project's own interpreter if it has ipykernel, so that cells can import what the project can."""
    spec = KernelSpec("python", ["-m", "ipykernel_launcher", "-f", "{connection_file}"], withheld=("PYTHONPATH",))
    prefix = next(iter(_environments(workspace, env)), None)
    found = prefix and Path(seen_from(str(workspace), str(prefix)))
    if prefix and found and any(found.glob("lib/python3*/*-packages/ipykernel_launcher.py")):
        return replace(spec, argv=[str(prefix / "bin/python3"), *spec.argv])
    if find_spec("ipykernel") is None:
        raise ToolError("Python cells need ipykernel. Install it in the project's environment.")
    caveat = ""
    if found and (found / "pyvenv.cfg").exists():
        caveat = f"{prefix} has no ipykernel, so this kernel runs in agentls's own Python, without that one's packages."
    return replace(spec, argv=[sys.executable, *spec.argv], caveat=caveat, withheld=("PYTHONPATH", "PYTHONHOME"))


def _installed(workspace: Path, env: Mapping[str, str]) -> Iterator[tuple[str, KernelSpec]]:
    home = env.get("HOME", "~")
    shared = env.get("XDG_DATA_HOME") or f"{home}/.local/share"
    user = env.get("JUPYTER_DATA_DIR") or (f"{home}/Library/Jupyter" if MACOS else f"{shared}/jupyter")
    prefixes = [*_environments(workspace, env), sys.prefix]
    folders = [*filter(None, env.get("JUPYTER_PATH", "").split(":")), user]
    folders += [f"{prefix}/share/jupyter" for prefix in (*prefixes, "/usr/local", "/usr")]
    for folder in folders:
        for entry in visible_entries(seen_from(str(workspace), f"{folder}/kernels")):
            if spec := _read_spec(Path(entry.path)):
                yield canonical(entry.name), spec


def _read_spec(folder: Path) -> KernelSpec | None:
    try:
        fields = json.loads(read_file(f"{folder}/kernel.json") or b"")
        return KernelSpec(
            language=canonical(fields.get("language") or folder.name),
            argv=[word.replace("{resource_dir}", unreached(str(folder))) for word in fields["argv"]],
            env={name: str(value) for name, value in fields.get("env", {}).items()},
            interrupt_by_message=fields.get("interrupt_mode") == "message" or folder.name == "deno",
        )
    except (AgentlsError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None

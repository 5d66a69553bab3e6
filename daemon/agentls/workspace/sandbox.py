"""Holds a command to its workspace with bubblewrap."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from agentls_protocol._locations import Locations


@dataclass(frozen=True, slots=True)
class Sandbox:
    program: str
    workspace: Path
    locations: Locations

    @contextmanager
    def wrap(
        self, argv: Sequence[str | os.PathLike[str]], cwd: str | os.PathLike[str], env: Mapping[str, str]
    ) -> Iterator[tuple[list[str], dict[str, str]]]:
        root = str(self.workspace)
        options = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--ro-bind", "/", "/"]
        options += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", self.locations.data_dir]
        options += ["--bind", root, root]
        for name in (".git/hooks", ".git/config", ".agentls"):
            options += ["--ro-bind-try", f"{root}/{name}", f"{root}/{name}"]
        yield [self.program, *options, "--chdir", os.fspath(cwd), "--", *map(os.fspath, argv)], dict(env)


async def sandbox_for(workspace: Path, locations: Locations) -> Sandbox | str:
    """The sandbox for a workspace, or why there is none."""
    if sys.platform != "linux":
        return "the sandbox needs Linux"
    program = shutil.which("bwrap")
    return Sandbox(program, workspace, locations) if program else "bubblewrap is not installed"

"""Runs a search over the disk, and puts unsaved buffers in the place of their files."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import IO

import anyio

from agentls.process.processes import Processes
from agentls.process.programs import find_program
from agentls.text.encoding import with_lf
from agentls.workspace.search import fallback
from agentls.workspace.search.globs import compile_glob
from agentls.workspace.search.ignore import IGNORE_FILES, Ignores, in_repository
from agentls_protocol.errors import AgentlsError

ENOUGH = 20_000
"""A search stops once it has this many results."""
TIME_LIMIT = 60
MAX_NAMES = 500_000

Lines = list[tuple[int, bytes]]


@dataclass(slots=True)
class Found:
    files: dict[str, Lines] = field(default_factory=dict)
    """By absolute path, in no order."""
    count: int = 0
    timed_out: bool = False

    @property
    def partial(self) -> bool:
        return self.timed_out or self.count >= ENOUGH


class Searcher:
    def __init__(self, processes: Processes, workspace: Path, env: Mapping[str, str]) -> None:
        self._processes = processes
        self._workspace = _as_folder(workspace)
        self._env = env
        self._rg = find_program("rg", env, workspace)

    async def files(self, root: Path, glob: str, unsaved: Mapping[Path, str]) -> Found:
        wanted = self._filter(root, glob)
        found = Found()

        def take(record: bytes) -> None:
            if wanted(path := os.fsdecode(record)):
                found.files[path] = []
                found.count += 1

        await self._run(_as_folder(root), glob, None, b"\0", take, found)
        found.files.update((path, []) for path in map(str, unsaved) if wanted(path) and self._visible(root, path))
        return found

    async def names(self) -> list[str]:
        """The workspace's files that are not ignored, relative to it and in no order."""
        names, found = list[str](), Found()

        def take(record: bytes) -> None:
            names.append(os.fsdecode(record).removeprefix(self._workspace))
            found.count = ENOUGH * (len(names) >= MAX_NAMES)

        await self._run(self._workspace, "*", None, b"\0", take, found)
        return names

    async def lines(self, root: Path, pattern: str, glob: str, unsaved: Mapping[Path, str]) -> Found:
        wanted = self._filter(root, glob)
        buffers = {str(path): text for path, text in unsaved.items()}
        found = Found()
        take = _line_taker(found, lambda path: path not in buffers and path.startswith(str(root)) and wanted(path))
        await self._run(_as_folder(root) if root.is_dir() else str(root), glob, pattern, b"\n", take, found)
        for path, text in buffers.items():
            if wanted(path) and self._visible(root, path):
                found.files.update((await self.text(path, text, pattern)).files)
        return found

    async def text(self, name: str, text: str, pattern: str) -> Found:
        """Through the same program as files are, so that a pattern means the same."""
        found = Found()
        with tempfile.TemporaryFile() as file:
            file.write(with_lf(text).encode(errors="replace"))
            file.seek(0)
            await self._run("-", "*", pattern, b"\n", _line_taker(found, lambda path: True), found, stdin=file)
        found.files = {name: found.files.popitem()[1]} if found.files else {}
        return found

    def _filter(self, root: Path, glob: str) -> Callable[[str], bool]:
        """A glob with a slash is tried from the root and from the workspace, as models write either.

        One that starts with a slash goes from the root alone.
        """
        excludes = glob.startswith("!")
        try:
            matches = compile_glob(glob.removeprefix("!")).fullmatch
        except re.error:
            raise AgentlsError("search.invalid", f"{glob!r} is not a glob: check its brackets and braces.") from None
        bases = {_as_folder(root), self._workspace} if "/" in glob and glob[0] != "/" else {_as_folder(root)}
        return lambda path: excludes != any(matches(path.removeprefix(base)) for base in bases)

    def _visible(self, root: Path, path: str) -> bool:
        """Whether a walk from the root would come to this path."""
        folder = _as_folder(root)
        ignores = Ignores.above(folder, self._workspace, self._env)
        for name in path.removeprefix(folder).split("/"):
            ignores = ignores.inside(folder, [each for each in IGNORE_FILES if os.path.exists(folder + each)])
            if ignores.ignored(folder + name, folder + name != path):
                return False
            folder += name + "/"
        return True

    def _command(self, root: str, glob: str, pattern: str | None) -> list[str]:
        # The program is given only the glob's last part, to save it work. ripgrep's own --glob would un-ignore files.
        names = glob.rpartition("/")[2]
        if glob.startswith("!") or not re.fullmatch(r"[\w.*?-]*(\{[\w.*?-]+(,[\w.*?-]+)*\})?[\w.*?-]*", names):
            names = "*"
        names = re.sub(r"\*+", "*", names) or "*"
        if not self._rg:
            script = [sys.executable, "-P", "-m", fallback.__name__]
            return [*script, self._workspace, root, names, *([] if pattern is None else [pattern])]
        argv = [self._rg, "--no-config", "--no-messages", "--hidden", "--glob=!.git", "--null", "--color=never"]
        if not in_repository(root):
            argv.append("--no-require-git")
        if names != "*":
            argv += [f"--type-add=wanted:{names}", "--type=wanted"]
        if root == self._workspace:
            root = "./"  # or the user's global rules would not be anchored here
        if pattern is None:
            return [*argv, "--files", "--", root]
        argv += ["--with-filename", "--no-heading", "--line-number", "--crlf", "--engine=auto"]
        return [*argv, f"--max-columns={fallback.MAX_LINE}", "--max-columns-preview", "-e", pattern, "--", root]

    async def _run(
        self,
        root: str,
        glob: str,
        pattern: str | None,
        separator: bytes,
        take: Callable[[bytes], None],
        found: Found,
        stdin: int | IO[bytes] = DEVNULL,
    ) -> None:
        argv, here = self._command(root, glob, pattern), os.fsencode(self._workspace)
        env = {name: self._env[name] for name in ("HOME", "XDG_CONFIG_HOME", "PATH") if name in self._env}
        env |= {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
        try:
            with anyio.move_on_after(TIME_LIMIT) as limit:
                async with self._processes.spawn(
                    argv, cwd=self._workspace, env=env, stdin=stdin, stderr=PIPE
                ) as process:
                    assert process.stdout and process.stderr
                    rest = b""
                    async for chunk in process.stdout:
                        *records, rest = (rest + chunk).split(separator)
                        for record in records:
                            take(here + record[2:] if record.startswith(b"./") else record)
                        if found.partial:
                            return
                    complaint = b""
                    with suppress(anyio.EndOfStream):
                        complaint = await process.stderr.receive()
                    if complaint and not found.count and await process.wait() not in (0, 1):
                        message = complaint.decode(errors="replace").strip()[:1000]
                        raise AgentlsError("search.invalid", f"The search failed: {message}")
        except OSError as error:
            raise AgentlsError("search.failed", f"The search could not start: {error}.") from None
        found.timed_out = limit.cancelled_caught


def _line_taker(found: Found, wanted: Callable[[str], bool]) -> Callable[[bytes], None]:
    last, lines = b"", None

    def take(record: bytes) -> None:
        nonlocal last, lines
        name, separator, rest = record.partition(b"\0")
        if not separator:
            return  # a remark on a binary file
        if name != last:
            last, path = name, os.fsdecode(name)
            lines = found.files.setdefault(path, []) if wanted(path) else None
        if lines is not None:
            number, _, line = rest.partition(b":")
            lines.append((int(number), line))
            found.count += 1

    return take


def _as_folder(path: Path) -> str:
    return str(path).rstrip("/") + "/"

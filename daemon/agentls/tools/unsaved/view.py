"""What one command sees of the editors' unsaved text.

The command gets a mount namespace in which a stand-in is bound over each unsaved file. All other files are the real
ones, so nothing has to be copied back, and a crash loses nothing but a change to a stand-in.
"""

import logging
import os
import re
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio

from agentls.permissions.shell import analyse
from agentls.platform import LINUX
from agentls.platform.filesystem import is_root
from agentls.process.launch import Binds
from agentls.process.processes import Process
from agentls.process.sandbox import Sandbox
from agentls.text.listing import first_few
from agentls.tools.base import Scope
from agentls.tools.unsaved import copies
from agentls.tools.unsaved.shown_file import ShownFile
from agentls.tools.unsaved.version_control import Relay, repositories
from agentls.workspace.files import disk
from agentls.workspace.files.paths import FileId, display
from agentls.workspace.resources import Resource
from agentls_protocol.errors import AgentlsError

logger = logging.getLogger(__name__)

MAX_FILES = 1000
_MAX_NAMED = 20
_FOLLOW_SECONDS = 1
_KEYSTROKE_SECONDS = 0.05
_SETTLED_SECONDS = 0.5
"""A job that has not written to a file for this long is taken to be done with it."""
_PRIVILEGED = {"sudo", "doas", "su", "pkexec", "ssh", "scp", "podman", "snap", "flatpak"}
"""They gain privileges or check that root owns a file, and neither works in an ordinary user's namespace."""
_COPYING = {"cp", "install", "rsync", "cat", "tee", "dd"}
_REFUSAL = re.compile(r"resource busy|EBUSY|read-only file system|Cannot open: File exists", re.IGNORECASE)
_REFUSED = (
    "A file with unsaved text, or its folder, cannot be deleted or moved, and only the git command itself can "
    "change its repository. If that is what failed, ask the user to save"
)
_ENVIRONMENT = {"PYTHONDONTWRITEBYTECODE": "1"}
"""Or importing a file would put its unsaved text on the disk."""

_working: set[bool] = set()
"""Whether in a sandbox, for each way in which a view has been seen to work."""


def unsaved_files(scope: Scope) -> list[Path]:
    """Those of the whole project: a subfolder's tests import from beside it."""
    if not scope.workspace.files.editors:
        return []
    project = scope.workspace.project
    folders = (project if scope.folder.is_relative_to(project) else scope.folder, *map(Path, scope.additional_folders))
    return sorted({path for folder in folders for path in scope.unsaved(folder)})


def unseen_note(scope: Scope, paths: Collection[Path]) -> str:
    return (
        f"The command could not see the unsaved changes in the editor to: {names(scope.folder, paths)}" if paths else ""
    )


def names(folder: Path, paths: Collection[Path]) -> str:
    return first_few([display(path, folder) for path in paths], _MAX_NAMED)


class JobViews(Resource):
    """The views of a workspace's running jobs."""

    def __init__(self) -> None:
        self.open: list[View] = []

    async def refresh(self) -> None:
        """Before the model does anything that could depend on what a job sees."""
        for view in list(self.open):
            await view.refresh()


class View:
    def __init__(self, scope: Scope, command: str, sandbox: Sandbox | None, *, job: bool = False) -> None:
        self.sandbox = sandbox
        """The one to run the command in."""
        self.env: Mapping[str, str] = {}
        self.binds: Binds | None = None
        self._scope, self._command, self._job = scope, command, job
        self._files: list[ShownFile] = []
        self._unseen: list[Path] = []
        self._news: dict[object, str] = {}
        """By what each is about."""
        self._merged: dict[str, dict[Path, None]] = {}
        """The files, by how their change was merged."""
        self._warned_of: set[object] = set()
        self._relay: Relay | None = None
        self._process: Process | None = None
        self._storing_count = 0
        self._lock = anyio.Lock()
        self._began = 0.0
        self._closed = False

    async def worth_saving(self) -> list[Path]:
        """The unsaved files that the command would not see, or that its commit would leave out."""
        if (paths := unsaved_files(self._scope)) and any(
            each.program == "git" and any(word.value == "commit" for word in each.words)
            for each in analyse(self._command).commands
        ):
            return paths
        return await self._out_of_sight()

    async def _out_of_sight(self) -> list[Path]:
        if (paths := unsaved_files(self._scope)) and await self._is_possible(len(paths)):
            # A new file needs an empty one to be mounted over, which would be in its editor's way while a job runs.
            return [
                path for path in paths if not (os.path.isfile(path) or (os.path.isdir(path.parent) and not self._job))
            ]
        return paths

    def notes(self, output: str = "") -> list[str]:
        """What the model should know of the command so far."""
        seen = [file.path for file in self._files]
        saw = f"The command {'sees' if self._job else 'saw'} the unsaved text in the editor of: "
        git = ". Git saw only their saved text" if self._relay and self._relay.used else ""
        return [
            saw + names(self._scope.folder, seen) + git if seen else "",
            unseen_note(self._scope, self._unseen),
            _REFUSED if self.explains(output) else "",
            *self.take_news(),
        ]

    def explains(self, output: str) -> bool:
        """Whether the command seems to have run into the view."""
        ours = {part for file in self._files for part in (*Path(file.name).parts, ".git")}
        lines = filter(_REFUSAL.search, output[-4000:].splitlines()) if ours else ()
        return any(re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", line) for line in lines for name in ours)

    def take_news(self) -> list[str]:
        self._warned_of.update(self._news)
        news, merged, self._news, self._merged = list(filter(None, self._news.values())), self._merged, {}, {}
        if len(news) > _MAX_NAMED:
            news[_MAX_NAMED:] = [f"And so on, for {len(news) - _MAX_NAMED} more files"]
        return [f"Its change to {names(self._scope.folder, paths)} was {how}" for how, paths in merged.items()] + news

    def not_shown(self) -> list[Path]:
        """The files that are unsaved now, and of which a job that runs sees the saved text."""
        shown = {file.path for file in self._files if self._process and file.is_mounted_in(self._process)}
        return [path for path in unsaved_files(self._scope) if path not in shown]

    async def open(self, env: Mapping[str, str], running: AsyncExitStack, afterwards: AsyncExitStack) -> None:
        """Sets `binds`, `env` and `sandbox`. `afterwards` is to be closed once review knows what the command wrote."""
        workspace = self._scope.workspace
        workspace.stand_ins.notice_all()
        await workspace.resources.get(JobViews).refresh()
        self._unseen = await self._out_of_sight()
        if paths := sorted(set(unsaved_files(self._scope)).difference(self._unseen)):
            try:
                folder = afterwards.enter_context(workspace.stand_ins.folder())
                afterwards.push_async_callback(self._close)
                await self._make_stand_ins(paths, folder)
                if self._files:
                    self._start(folder, env, running)
            except OSError as error:
                self.give_up(error)

    def attach(self, process: Process) -> None:
        self._process, process.before_stopping = process, self._note_unfinished

    def give_up(self, error: OSError) -> None:
        """The command has to run on the saved files after all."""
        logger.warning("Cannot show a command unsaved text: %s", error)
        for file in self._files:
            file.close()
        self._unseen, self._files, self.binds, self.env = unsaved_files(self._scope), [], None, {}

    async def refresh(self, only: Collection[FileId] | None = None) -> None:
        """Keeps a job and the editor in step."""
        async with self._lock:
            files = [file for file in self._files if not self._closed and (only is None or file.path in only)]
            for file in files:
                if time.time() - (file.written or time.time()) > _SETTLED_SECONDS and not file.is_being_written:
                    await self._merge(file)
                await file.follow()
            await self._rebind(files)

    async def _make_stand_ins(self, paths: list[Path], folder: Path) -> None:
        scope = self._scope
        self._began = folder.stat().st_ctime
        for number, path in enumerate(paths):
            try:
                base, saved = await scope.read(path), await disk.read(path)
            except AgentlsError:
                self._unseen.append(path)
                continue
            if saved is None and base.conflict:  # it was deleted, and is not to come back
                self._unseen.append(path)
            elif base.unsaved:
                self._files.append(ShownFile(scope, path, base, saved, folder / str(number)))
            await anyio.lowlevel.checkpoint()
        scope.workspace.stand_ins.store()

    def _start(self, folder: Path, env: Mapping[str, str], stack: AsyncExitStack) -> None:
        scope = self._scope
        self._relay = Relay(scope, self.sandbox, folder, self._storing)
        programs = self._relay.start(env)
        stack.push_async_callback(self._relay.aclose)
        files = {str(file.path): str(file.stand_in) for file in self._files}
        new = [str(file.path) for file in self._files if file.saved is None]
        self.binds = Binds(files, new, programs, repositories([file.path for file in self._files]))
        self.sandbox, self.env = self.sandbox and self.sandbox.sharing(self._relay.shared), _ENVIRONMENT
        if self._job:
            scope.workspace.resources.get(JobViews).open.append(self)
            stack.callback(scope.workspace.resources.get(JobViews).open.remove, self)
            scope.resources.spawn(self._keep_fresh, following := anyio.CancelScope())
            stack.callback(following.cancel)

    async def _keep_fresh(self, following: anyio.CancelScope) -> None:
        """A save makes a watcher read the file, so what was typed just before it cannot wait for the next round."""
        typed: set[FileId] = set()
        news = anyio.Event()

        def notice(path: FileId) -> None:
            typed.add(path)
            news.set()

        self._scope.workspace.files.on_buffer.append(notice)
        try:
            with following:
                while True:
                    with anyio.move_on_after(_FOLLOW_SECONDS):
                        await news.wait()
                    paths, typed, news = typed, set(), anyio.Event()
                    with anyio.CancelScope(shield=True):
                        await self.refresh(paths or None)
                    await anyio.sleep(_KEYSTROKE_SECONDS)
        finally:
            self._scope.workspace.files.on_buffer.remove(notice)

    async def _rebind(self, files: list[ShownFile]) -> None:
        """Puts back the stand-ins that went with a replaced file, and takes away those that nothing unsaved is in."""
        if not self._process or self._storing_count:
            return
        mounted = [file for file in files if file.is_mounted_in(self._process)]
        dropped = [str(file.path) for file in mounted if not file.base.unsaved and file.written is None]
        missing = [file for file in files if file.base.unsaved and file not in mounted]
        new = [str(file.path) for file in missing if file.saved is None and not self._job]
        if missing or dropped:
            await self._process.rebind({str(file.path): str(file.stand_in) for file in missing}, new, dropped)

    @asynccontextmanager
    async def _storing(self) -> AsyncIterator[None]:
        """Around a run of git that may store or change files. A failure before the block keeps git from running."""
        async with self._lock:
            await self._tell_review()
            if leaks := [path for path in await self._handle_copies() if ("copy", path) not in self._warned_of]:
                why = f"It could commit unsaved text, which is in {names(self._scope.folder, leaks)}"
                raise AgentlsError("file.unsaved", why)
            for file in self._files:
                file.remove_placeholder()
            stamps = {file: disk.stamp(file.path) for file in self._files}
            self._storing_count += 1
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                async with self._lock:
                    self._storing_count -= 1
                    if changed := [file for file, stamp in stamps.items() if disk.stamp(file.path) != stamp]:
                        await self._tell_review()
                    for file in changed:
                        if not file.is_being_written:
                            await self._merge(file)
                        self._news["git", file.path] = await file.catch_up()
                        await file.follow()
                    await self._rebind(self._files)

    async def _tell_review(self) -> None:
        """Has it find what the command has written so far."""
        if not self._scope.policy.read_only:
            async with self._scope.tracking_changes():
                pass

    async def _handle_copies(self) -> list[Path]:
        """Returns those that still hold much unsaved text."""
        # Outside a repository nothing says which files are a build's, so only the command's own copies count.
        only_backups = not ((self.binds and self.binds.read_only) or self._names(_COPYING))
        leaks = []
        for copy in await copies.find(self._scope, self._files, self._began, only_backups=only_backups):
            name, original = self._scope.relative(copy.path), copy.original.name
            if copy.extent == "whole" and not self._job:  # one that appeared while a job ran may be the user's
                with suppress(AgentlsError):
                    await copies.put_right(self._scope, copy)
                    note = f"{name} was a copy of the unsaved {original}, and now holds its saved text instead"
                    self._news["copy", copy.path] = note
                    continue
            if ("copy", copy.path) not in self._warned_of:
                note = f"{name} may hold unsaved text of {original}. Do not commit it until the user has saved"
                self._news["copy", copy.path] = note
            if copy.extent != "a line":
                leaks.append(copy.path)
        return leaks

    def _note_unfinished(self) -> None:
        for file in self._files:
            file.unfinished = file.is_being_written

    async def _close(self) -> None:
        with anyio.CancelScope(shield=True):
            async with self._lock:
                with suppress(AgentlsError):
                    await self._handle_copies()
                for file in self._files:
                    if not self._job:
                        file.remove_placeholder()  # its warden does, unless the command has killed that
                    await self._merge(file)
                    file.close()
                    await anyio.lowlevel.checkpoint()
                self._scope.workspace.stand_ins.store()
                self._closed = True

    async def _merge(self, file: ShownFile) -> None:
        try:
            if how := await file.merge():
                self._merged.setdefault(how, {})[file.path] = None
        except AgentlsError as error:
            why = error.message.replace(str(file.stand_in), file.name)
            self._news[file.path] = f"Its change to {file.name}, which is unsaved in the editor, was refused. {why}"

    def _names(self, programs: set[str]) -> bool:
        return any(each.program in programs for each in analyse(self._command).commands)

    async def _is_possible(self, count: int) -> bool:
        if not (LINUX and self._scope.settings.commands_see_unsaved) or count > MAX_FILES:
            return False
        if not self.sandbox and not is_root() and self._names(_PRIVILEGED):
            return False
        if (sandboxed := self.sandbox is not None) not in _working:
            workspace = self._scope.workspace
            with suppress(OSError), workspace.stand_ins.folder() as folder:
                (trial := folder / "trial").touch()
                binds = Binds({str(trial): str(trial)})
                async with workspace.processes.spawn(
                    ["/bin/sh", "-c", ":"], cwd=workspace.folder, env={}, sandbox=self.sandbox, binds=binds
                ) as process:
                    if await process.wait() == 0:
                        _working.add(sandboxed)
        return sandboxed in _working

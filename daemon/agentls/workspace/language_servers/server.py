"""One language server's life: started when first needed, brought in step before each question, and never failing more
than that question."""

import os
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from subprocess import PIPE
from typing import TYPE_CHECKING, NamedTuple

import anyio
from anyio import to_thread

from agentls.config.settings import LanguageServer
from agentls.errors import root_cause
from agentls.pacing import load
from agentls.permissions.policy import Policy
from agentls.process.processes import Program
from agentls.process.sandbox import Sandbox
from agentls.text.encoding import printable
from agentls.workspace.background import Background
from agentls.workspace.files.paths import FileId
from agentls.workspace.language_servers.watcher import CREATED, DELETED, Watcher
from agentls.workspace.search.globs import Globs, parse_glob
from agentls.workspace.workspace import Workspace
from agentls_protocol.editor import Diagnostic
from agentls_protocol.errors import AgentlsError
from agentls_protocol.status import RunningServer

if TYPE_CHECKING:
    from agentls.workspace.language_servers.client import Client

MAX_TEXT = 2 << 20
MAX_WITHHELD = 1000
_MAX_PAUSE = 300
_MAX_CAUSE = 300
_IN_THE_SANDBOX = {"XDG_CACHE_HOME": "/tmp/cache", "CARGO_TARGET_DIR": "/tmp/cache/target"}


class ServerError(AgentlsError):
    def __init__(self, name: str, problem: str) -> None:
        super().__init__("tool.execution", f"The language server {name} {problem}")


@dataclass(frozen=True, slots=True)
class Asker:
    """The session that asks. The server is made to see the files as it does."""

    client_id: str | None
    env: Mapping[str, str]
    policy: Policy
    approved: Collection[FileId] = ()
    """What it was allowed to read for this call."""


class Report(NamedTuple):
    text: str
    items: list[Diagnostic]


class Server:
    def __init__(self, name: str, config: LanguageServer, workspace: Workspace, sandbox: Sandbox | None) -> None:
        self.name, self.config, self.workspace = name, config, workspace
        self.root = Path(os.path.realpath(workspace.folder / config.cwd))
        if workspace.worktree:  # settings from a folder above give the user's path
            self.root = Path(workspace.worktree.copy_of(str(self.root)))
        self.withheld = 0
        """How many files it was last shown as empty."""
        self.overdue = False
        """An edit gave up waiting for it, and it has checked none since."""
        self._sandbox = sandbox and replace(sandbox, read_only=True)
        self._lock = anyio.Lock(fast_acquire=True)
        self._watcher: Watcher | None = None
        self._files: set[str] = set()
        self._remarkable: tuple[Policy, list[str]] | None = None
        """Those of them that a rule or a guard may hide. A check would otherwise go through them all four times."""
        self._packages: Mapping[str, int] = {}
        self._overlays: Mapping[Path, str] = {}
        """The texts that it has in place of the disk's."""
        self._reports: dict[Path, Report] = {}
        """They hold until any file changes."""
        self._attempt: Background[Client] | None = None
        self._question = anyio.CancelScope()
        self._used = self._started = anyio.current_time()
        self._failure: ServerError | None = None
        self._retry_at, self._pause = 0.0, 0.0
        self._retired = False

    @property
    def idle_seconds(self) -> float:
        return 0 if self._lock.locked() else anyio.current_time() - self._used

    @property
    def age(self) -> float:
        """Seconds since it was started, and 0 while it is not running."""
        return anyio.current_time() - self._started if self._attempt and not self._attempt.ended.is_set() else 0

    @property
    def client(self) -> "Client | None":
        return self._attempt.connection if self._attempt else None

    @property
    def caveat(self) -> str:
        """Why its answers may be incomplete, if they may."""
        if self.client and self.client.is_busy:
            return f"{self.name} is still loading the project, so this may be incomplete."
        return self.complaint

    @property
    def complaint(self) -> str:
        said = self.client.complaint if self.client else ""
        return said and f"{self.name} may miss things. It said: {_brief(said)}"

    def status(self) -> RunningServer | None:
        if not (self._attempt and self.client):
            return None
        pid, sandboxed = self._attempt.program.process.pid, self._sandbox is not None
        return RunningServer(name=self.name, workspace=str(self.workspace.folder), pid=pid, sandboxed=sandboxed)

    def serves(self, path: FileId, *, anywhere: bool = False) -> bool:
        """With `anywhere`, also a file outside its folder, such as a library's."""
        if not isinstance(path, Path):
            return False
        if path.is_relative_to(self.root):
            return self._matches(str(path))
        return anywhere and any(glob.match(path.name) for glob in self._globs)

    async def warm_up(self, asker: Asker, path: Path) -> None:
        """Starts it if it has never run, and has it load the file's project. A failure is for a question to report."""
        if self._attempt is None and not self._lock.locked():
            with suppress(AgentlsError):
                await self.diagnose(asker, [path])

    async def files(self, asker: Asker) -> list[str]:
        """Those that it serves and the asker may read, in no order. It does not start for this."""
        async with self._lock:
            await self._look(asker)
            return await to_thread.run_sync(lambda: [*self._files - self._withheld(asker)])

    async def not_ignored(self, paths: Collection[str]) -> list[str]:
        async with self._lock:
            watcher = self._watcher
            return await to_thread.run_sync(
                lambda: [each for each in paths if watcher and not watcher.is_ignored(each)]
            )

    async def diagnose(
        self, asker: Asker, paths: Collection[Path], *, earlier: Mapping[Path, str] | None = None
    ) -> dict[Path, Report]:
        """Leaves out what is no text of a size to check, and what the server passes over.

        With `earlier`, those texts stand in for their files', and a report that still holds is not asked for again.
        """
        async with self.asking(asker) as client:
            texts = await self.texts(asker, paths, earlier)
            wanted = [path for path in paths if path in texts]
            known = {path: each for path, each in self._reports.items() if earlier and each.text == texts.get(path)}
            await client.show(texts, unknown := [path for path in wanted if path not in known])
            found = await client.diagnostics(unknown)
            self._reports = known | {path: Report(texts[path], items) for path, items in found.items()}
            return {path: self._reports[path] for path in wanted if path in self._reports}

    async def texts(
        self, asker: Asker, paths: Collection[Path], earlier: Mapping[Path, str] | None = None
    ) -> dict[Path, str]:
        """While `asking`: what it should have open, which is these files and those that differ from the disk.

        A file that the asker may not read is shown as empty, as its values would show in other files' types.
        """
        earlier = earlier or {}
        unsaved = self.workspace.files.unsaved(self.root, prefer=asker.client_id)
        texts = {path: printable(text) for path, text in unsaved.items() if self.serves(path) and len(text) <= MAX_TEXT}
        withheld = await to_thread.run_sync(self._withheld, asker, [*map(str, texts)])
        if len(withheld) > MAX_WITHHELD:
            raise ServerError(self.name, f"is not asked: it would read {len(withheld):,} files that you may not.")
        overlays = texts | dict.fromkeys(map(Path, withheld), "")
        self.withheld, texts = len(withheld), dict(overlays)
        for path in paths:
            if str(path) not in withheld and (text := await self._read(asker, path)) is not None:
                texts[path] = text
        overlays |= {path: text for path, text in earlier.items() if texts.get(path) != text}
        if overlays != self._overlays:
            self._overlays, self._reports = overlays, {}
        return {**texts, **earlier}

    @asynccontextmanager
    async def asking(self, asker: Asker) -> AsyncIterator["Client"]:
        """One asker at a time, for at most `timeout`. Whatever goes wrong with the server raises `ServerError`."""
        async with self._lock:
            await self._look(asker)
            attempt, client = await self._connected(asker)
            from agentls.workspace.language_servers.rpc import Refusal

            try:
                with anyio.move_on_after(self.config.timeout) as self._question:
                    yield client
                    self._pause = 0
                    return
            except (Refusal, ExceptionGroup) as error:
                if not isinstance(refusal := root_cause(error), Refusal):
                    raise
                raise ServerError(self.name, f"failed: {_brief(str(refusal))}") from None
            finally:
                self._used = anyio.current_time()
            if attempt.connection and client.is_busy:
                raise ServerError(self.name, "is still loading the project. Try again later.")
            raise await self._fail(attempt, "was lost", hung=attempt.connection is not None)

    async def retire(self) -> None:
        self._retired = True
        if self._attempt:
            await self._attempt.stop("its settings changed, or its workspace was closed.")
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if self._watcher:
                    await to_thread.run_sync(self._watcher.close)
                self._watcher = None

    @cached_property
    def _globs(self) -> list[Globs]:
        return [parse_glob(pattern) for pattern in self.config.files]

    def _matches(self, path: str) -> bool:
        return any(glob.match(path[len(str(self.root)) :].lstrip("/")) for glob in self._globs)

    def _withheld(self, asker: Asker, more: Collection[str] = ()) -> set[str]:
        if self._remarkable is None or self._remarkable[0] is not asker.policy:
            self._remarkable = asker.policy, asker.policy.remarkable(self._files)
        approved = (self.root, self.workspace.folder, *asker.approved)
        return {
            path
            for path in (*self._remarkable[1], *asker.policy.remarkable(more))
            if not any(asker.policy.shows(path, approved=str(place)) for place in approved)
        }

    async def _read(self, asker: Asker, path: Path) -> str | None:
        try:
            file = await self.workspace.files.read(path, prefer=asker.client_id)
        except AgentlsError:
            return None
        return None if file.data is None or file.decoded.binary or len(file.text) > MAX_TEXT else file.text

    async def _look(self, asker: Asker) -> None:
        """Tells the server what has happened on disk."""
        if self._retired:
            raise ServerError(self.name, "has just been stopped. Try again.")
        self._used = anyio.current_time()
        watcher = self._watcher = self._watcher or Watcher(str(self.root))

        def scan() -> tuple[dict[str, int], dict[str, int]]:
            changes = watcher.changes(asker.env)
            if CREATED in changes.values() or DELETED in changes.values():
                self._remarkable = None
            self._files -= {path for path, kind in changes.items() if kind == DELETED}
            self._files |= {path for path, kind in changes.items() if kind == CREATED and self._matches(path)}
            return changes, watcher.packages(asker.env)

        changes, packages = await to_thread.run_sync(scan)
        if changes and self.client:
            self._reports = {}
            self.client.tell_of_disk(changes)
        before, self._packages = self._packages, {**self._packages, **packages}
        if self._attempt and any(before.get(folder) != stamp for folder, stamp in packages.items()):
            await self._attempt.stop()  # it would go on missing what was installed

    async def _connected(self, asker: Asker) -> tuple[Background["Client"], "Client"]:
        if (attempt := self._attempt) and attempt.settled.is_set() and not attempt.connection:
            await attempt.ended.wait()
        if attempt is None or attempt.ended.is_set():
            if self._failure and anyio.current_time() < self._retry_at:
                raise self._failure.with_traceback(None)
            self._reports, self._started = {}, anyio.current_time()
            attempt = self._attempt = Background(self.workspace.resources, lambda *run: self._connect(asker.env, *run))
        await attempt.settle(self.config.timeout)
        if attempt.connection is None:
            where = " in the sandbox" if self._sandbox else ""
            raise await self._fail(attempt, f"could not start{where}", hung=not attempt.settled.is_set())
        return attempt, attempt.connection

    async def _fail(self, attempt: Background["Client"], what: str, *, hung: bool) -> ServerError:
        """The next question starts it again. After further failures, that waits ever longer."""
        if hung:
            await attempt.stop()
            problem = f"did not answer in {self.config.timeout:g} s, and was stopped."
        else:
            await attempt.ended.wait()
            problem = f"{what}: {_brief(attempt.ending or '')}"
        self._retry_at, self._pause = anyio.current_time() + self._pause, min(self._pause * 2 or 10, _MAX_PAUSE)
        self._failure = ServerError(self.name, problem)
        return self._failure

    async def _connect(self, env: Mapping[str, str], program: Program, stack: AsyncExitStack) -> "Client":
        config = self.config
        argv = [os.path.expanduser(word) for word in config.command]
        env = {**env, **(_IN_THE_SANDBOX if self._sandbox else {}), **config.env}
        spawning = self.workspace.processes.spawn(
            argv, cwd=self.root, env=env, stdin=PIPE, stderr=PIPE, sandbox=self._sandbox
        )
        await stack.enter_async_context(program.running(spawning))
        # pygls takes half a second to import. The server starts up meanwhile.
        await load(f"{__package__}.client")
        from agentls.workspace.language_servers.client import Client

        client = Client(program.process, config, self.root)
        (await stack.enter_async_context(anyio.create_task_group())).start_soon(client.rpc.run)
        await client.initialize()
        stack.callback(lambda: self._question.cancel())
        return client


def _brief(cause: str) -> str:
    """One line, with the end of what a server printed."""
    first, _, rest = cause.partition("\n")
    tail = " ".join(rest.split())
    return f"{first[:_MAX_CAUSE]} {'…' * (len(tail) > _MAX_CAUSE)}{tail[-_MAX_CAUSE:]}".strip()

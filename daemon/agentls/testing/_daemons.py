"""The daemon under test, as a process or inside the test's own loop."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from agentls.platform import MACOS
from agentls.testing._guard import HostGuard
from agentls_protocol._locations import Locations
from agentls_protocol._transport import own_python

_NOT_INHERITED = re.compile(
    r"AGENTLS_.*|XDG_.*|DBUS_.*|PYTHON_KEYRING_.*|.*_(API_KEY|TOKEN|PROXY|BASE_URL)|(NO|FORCE)_COLOR"
    r"|(ANTHROPIC|OPENAI|AWS|AZURE|GOOGLE|CLOUDSDK|CLAUDE_CODE_USE)_.*|CLOUD_ML_REGION|OLLAMA_HOST"
    r"|GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY)",  # in a git hook, these lead to the real repository
    re.IGNORECASE,
)
_TIMEOUT = 60


class Place:
    """A daemon's folders, and an environment with none of the user's settings, keys, keyring or proxies."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.home = self.folder / "home"
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "user").mkdir(exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if not _NOT_INHERITED.fullmatch(name)} | {
            "AGENTLS_HOME": str(self.home),
            "HOME": str(self.folder / "user"),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]),
        }
        if MACOS:  # its keychain needs no variable to be found
            self.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
        self.guard = HostGuard(self.folder)
        self.guard.reset()


class DaemonProcess(Place):
    """A daemon in its own process. Nothing here belongs to an event loop, so tests can share it."""

    _process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.poll() is None else None

    async def start(self) -> None:
        if self.pid is not None:
            return
        self.close()
        errors = self.folder / "daemon.stderr"
        with errors.open("ab") as stderr:
            self._process = subprocess.Popen(
                [*own_python(), "-m", "agentls.testing._guard", str(self.folder)],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        assert self._process.stdout
        with anyio.fail_after(_TIMEOUT):
            await anyio.wait_readable(self._process.stdout)
        if not self._process.stdout.readline():
            self._process.wait()
            raise RuntimeError(f"The daemon did not start:\n{errors.read_text(errors='replace')}")

    async def stop(self) -> None:
        await anyio.to_thread.run_sync(self.close)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with process:
                process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TIMEOUT)
                process.kill()


class Clock:
    """The clock of an in-process daemon's waits between retries. They return at once, unless it is held."""

    def __init__(self) -> None:
        self.waits: list[float] = []
        self._released: anyio.Event | None = None

    def hold(self) -> None:
        self._released = self._released or anyio.Event()

    def release(self) -> None:
        if self._released:
            self._released.set()
            self._released = None

    async def sleep(self, seconds: float) -> None:
        self.waits.append(seconds)
        await (self._released.wait() if self._released else anyio.sleep(0))


class DaemonTask(Place):
    def __init__(self, folder: Path, tasks: TaskGroup) -> None:
        super().__init__(folder)
        self.clock = Clock()
        self.pid: int | None = None
        self._tasks = tasks

    async def start(self) -> None:
        self._scope, self._stopped = anyio.CancelScope(), anyio.Event()
        await self._tasks.start(self._serve)

    async def stop(self) -> None:
        self._scope.cancel()
        await self._stopped.wait()

    async def _serve(self, task_status: TaskStatus[object]) -> None:
        self.guard.activate()
        self.pid = os.getpid()
        try:
            from agentls.app.daemon import serve

            with self._scope:
                await serve(Locations(self.env), in_memory=True, sleep=self.clock.sleep, task_status=task_status)
        finally:
            self.pid = None
            self.guard.deactivate()
            self._stopped.set()

"""Commands that run in the background."""

import math
import secrets
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

import anyio

from agentls.process.output import Output, excerpt, readable
from agentls.process.processes import Process
from agentls.process.terminal import Watch
from agentls.providers.login.secret_store import secret_store
from agentls.store.ids import new_id
from agentls.store.log import now
from agentls.tools.base import Scope, ToolContext, ToolError, one_line
from agentls.tools.running import abandons, ending, follow, start
from agentls.tools.unsaved.view import View, names
from agentls.workspace.resources import Resource
from agentls_protocol import jobs
from agentls_protocol.events import EventData, JobsUpdated, NoteAdded

_MAX_RUNNING = 16
"""For one session and its children."""
_MAX_ENDED = 16
"""Each holds its unread output."""
_KEPT_SECONDS = 3600
_NOTICE_LENGTH = 4_000
_RECENT = 64_000
_LEFT_BEHIND = "; what it left running was stopped, so keep a server in the foreground of its job"

Stopped = Literal["stopped", "stopped by the user"]


@dataclass(eq=False)
class Job:
    info: jobs.Job
    message_id: str
    """Of the step that started it."""
    process: Process
    view: View
    hide: Callable[[str], str]
    owners: list["Jobs"]
    """The root's, and its own session's."""
    unread: Output = field(default_factory=Output)
    """By the model."""
    ended: anyio.Event = field(default_factory=anyio.Event)
    end_time: float = math.inf
    line: str = ""
    """What has been typed since the last Enter."""
    _recent: bytearray = field(default_factory=bytearray)
    _stopped: Stopped | None = None
    _advice: str = ""
    _watches: list[Watch] = field(default_factory=list)
    """Of the calls that will report its end, so that the session needs no waking."""

    def __str__(self) -> str:
        return describe(self.info, self._advice)

    @property
    def recent_output(self) -> str:
        return self.hide(readable(bytes(self._recent)))

    async def follow(
        self,
        running: AsyncExitStack,
        timeout: float | None,
        report: Callable[[str, bool], None],
        log: Callable[[EventData], None],
    ) -> None:
        try:
            async with running:
                code = await follow(self.process, self._take, timeout)
                if code is None:
                    self.info.state = f"timed out after {timeout:g} s"
                elif self._stopped:
                    self.info.state = self._stopped
                else:
                    self.info.state, self.info.exit_code = ending(code), code if code >= 0 else 128 - code
                if code is not None and not self._stopped and abandons(self.process, self.info.command, self.view):
                    self._advice = _LEFT_BEHIND
            news = excerpt(self.hide(await self.unread.read(keep=True)), _NOTICE_LENGTH)
            if not (self._stopped == "stopped" or self._watches):
                told = "\n".join([f"A background job has ended. {self}", *self.view.take_news(), news]).rstrip()
                note = NoteAdded(id=new_id("note"), text=told, started=self.info.started)
                log(note) if self._stopped else report(told, True)
        finally:
            self.info.running, self.info.ended, self.end_time = False, now(), time.monotonic()
            self.ended.set()
            for watch in self._watches:
                watch.end()
            log(self.owners[-1].update())

    @contextmanager
    def watched(self, watch: Watch) -> Iterator[None]:
        self._watches.append(watch)
        if self.ended.is_set():
            watch.end()
        try:
            yield
        finally:
            self._watches.remove(watch)

    async def stop(self, how: Stopped = "stopped") -> None:
        self._stopped = self._stopped or how
        self.process.terminate()
        await self.ended.wait()

    def _take(self, data: bytes) -> None:
        self.unread.add(data)
        self._recent += data
        del self._recent[:-_RECENT]
        for watch in self._watches:
            watch.add(data)


class Jobs(Resource):
    """A session's jobs. A root has its children's too."""

    def __init__(self) -> None:
        self.by_id: dict[str, Job] = {}

    @property
    def running(self) -> list[Job]:
        return [job for job in self.by_id.values() if not job.ended.is_set()]

    @property
    def busy(self) -> bool:
        return bool(self.running)

    @property
    def alive(self) -> bool:
        """The model may yet read the output of one that has ended."""
        return any(time.monotonic() - job.end_time < _KEPT_SECONDS for job in self.by_id.values())

    def describe(self) -> Sequence[str]:
        return [str(job) for job in self.running]

    def update(self) -> JobsUpdated:
        return JobsUpdated(jobs=[job.info.model_copy() for job in self.running if job.owners[-1] is self])

    async def rewind(self, message_ids: Collection[str]) -> None:
        """Children do not outlast a rewind, so neither do their jobs."""
        known = self.by_id.values()
        await _discard([job for job in known if job.message_id in message_ids or job.owners[-1] is not self])

    async def close(self) -> None:
        await _discard(list(self.by_id.values()))


def describe(job: jobs.Job, advice: str = "") -> str:
    return f"Job {job.id} ({job.state}{advice}): {job.summary}"


async def start_job(
    context: ToolContext, command: str, view: View, timeout: float | None, *, terminal: bool = False
) -> Job:
    scope = context.scope
    owners = [scope.root_resources.get(Jobs), scope.resources.get(Jobs)]
    if len(owners[0].running) >= _MAX_RUNNING:
        raise ToolError(f"{_MAX_RUNNING} jobs are running already. Stop one first.")
    await _discard([job for job in owners[0].by_id.values() if job.ended.is_set()][:-_MAX_ENDED])
    process, running = await start(scope, command, view, job=True, terminal=terminal)
    info = jobs.Job(
        id=secrets.token_hex(3),  # random, so that an id from before a restart never names a new job
        session_id=scope.root_id,
        child_id=None if scope.session_id == scope.root_id else scope.session_id,
        command=excerpt(command, _NOTICE_LENGTH),
        summary=one_line(command) or "",
        terminal=terminal,
        running=True,
        state="running",
        started=now(),
    )
    job = Job(info, context.message_id, process, view, secret_store(scope.workspace.locations.secrets).hide, owners)
    for owner in owners:
        owner.by_id[info.id] = job
    scope.resources.spawn(job.follow, running, timeout, context.report, context.log)
    context.log(owners[-1].update())
    return job


def outdated_jobs(scope: Scope, view: View) -> list[str]:
    """A command that sees unsaved text may have talked to a server that does not."""
    notes = []
    for job in scope.resources.get(Jobs).running if view.binds else ():
        if paths := job.view.not_shown():
            notes.append(
                f"Job {job.info.id} sees the saved text of {names(scope.folder, paths)}, until it is restarted"
            )
    return notes


async def _discard(doomed: Sequence[Job]) -> None:
    await anyio.amap(Job.stop, [job for job in doomed if not job.ended.is_set()])
    for job in doomed:
        for owner in job.owners:
            owner.by_id.pop(job.info.id, None)

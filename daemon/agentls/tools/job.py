"""Commands that run in the background, and the `job` tool that reads and stops them."""

import logging
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import anyio
from anyio.abc import TaskStatus
from pydantic import Field

from agentls.process.output import Output, excerpt
from agentls.process.processes import Process
from agentls.process.sandbox import Sandbox
from agentls.tools.base import Arguments, Scope, Source, ToolContext, ToolError, ToolResult, tool
from agentls.tools.running import ending, follow, started, with_notes

_MAX_RUNNING = 16
"""For one session and its children."""
_MAX_ENDED = 16
"""For the whole daemon: each holds its unread output."""
_NOTICE_LENGTH = 4_000
_MAX_WAIT = 600

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    id: str
    command: str
    scope: Scope
    process: Process
    unread: Output = field(default_factory=Output)
    ended: anyio.Event = field(default_factory=anyio.Event)
    state: str = "running"
    stopped: bool = False
    waiters: int = 0
    """Calls that will report its end, so that the session needs no waking."""

    def __str__(self) -> str:
        first_line = self.command.strip().partition("\n")[0]
        return f"Job {self.id} ({self.state}): {first_line[:200]}"

    async def wait(self, seconds: float) -> None:
        self.waiters += 1
        try:
            with anyio.move_on_after(seconds):
                await self.ended.wait()
        finally:
            self.waiters -= 1

    async def stop(self) -> None:
        self.stopped = True
        self.process.terminate()
        await self.ended.wait()


class Jobs(Source):
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    async def start(self, context: ToolContext, command: str, sandbox: Sandbox | None, timeout: float | None) -> str:
        if sum(not job.ended.is_set() for job in self.of(context.scope.root_id)) >= _MAX_RUNNING:
            raise ToolError(f"{_MAX_RUNNING} jobs are running already. Stop one first.")
        job: Job = await context.scope.services.tasks.start(self._run, context, command, sandbox, timeout)
        return job.id

    def of(self, session_id: str) -> list[Job]:
        return [job for job in self._jobs.values() if session_id in (job.scope.session_id, job.scope.root_id)]

    def live(self, session_id: str) -> Sequence[str]:
        return [str(job) for job in self.of(session_id) if not job.ended.is_set()]

    def busy(self) -> bool:
        return any(not job.ended.is_set() for job in self._jobs.values())

    async def release(self, session_id: str) -> None:
        await self._discard(self.of(session_id))

    async def close(self) -> None:
        await self._discard(list(self._jobs.values()))

    async def _discard(self, jobs: Sequence[Job]) -> None:
        async with anyio.create_task_group() as tasks:
            for job in jobs:
                del self._jobs[job.id]
                tasks.start_soon(job.stop)

    async def _run(
        self,
        context: ToolContext,
        command: str,
        sandbox: Sandbox | None,
        timeout: float | None,
        task_status: TaskStatus[Job],
    ) -> None:
        job = None
        try:
            async with started(context.scope, command, sandbox) as process:
                # Random, so that an id from before a restart never names a new job.
                job = Job(secrets.token_hex(3), command, context.scope, process)
                self._jobs[job.id] = job
                task_status.started(job)
                await _follow(job, timeout)
            news = excerpt(await job.unread.read(keep=True), _NOTICE_LENGTH)
            if not (job.stopped or job.waiters):
                context.notify(f"A background job has ended. {job}\n{news}".rstrip())
        except Exception:
            if job is None:
                raise
            _log.exception("Job %s failed", job.id)  # raising would take the daemon's task group down
        finally:
            if job:
                job.ended.set()
                self._forget_old(but=job)

    def _forget_old(self, but: Job) -> None:
        ended = [job for job in self._jobs.values() if job.ended.is_set() and job is not but]
        for job in ended[:-_MAX_ENDED]:
            del self._jobs[job.id]


async def _follow(job: Job, timeout: float | None) -> None:
    with anyio.move_on_after(timeout or math.inf):
        code = await follow(job.process, job.unread.add)
        job.state = "stopped" if job.stopped else ending(code)
        if job.process.left_processes:
            job.state += "; what it left running was stopped, so keep a server in the foreground of its job"
        return
    job.process.terminate()
    await follow(job.process, job.unread.add)
    job.state = f"timed out after {timeout:g} s"


class JobArguments(Arguments):
    id: str | None = Field(default=None, description="Leave out to list the jobs")
    action: Literal["read", "stop"] = "read"
    wait: float = Field(default=0, ge=0, description="Seconds to wait for it to end first")


@tool(JobArguments, effects=False, subject="id", available=lambda scope: not scope.policy.read_only)
async def job(context: ToolContext, arguments: JobArguments) -> ToolResult:
    """Reads the new output of a background command, or stops it."""
    await context.permit()
    scope = context.scope
    jobs = {job.id: job for job in scope.services.jobs.of(scope.session_id)}
    listing = "\n".join(map(str, jobs.values())) or "This session has no jobs."
    if not arguments.id:
        if arguments.action == "stop":
            raise ToolError(f"Give the id of the job to stop.\n{listing}")
        return ToolResult(listing, waited=any(not job.ended.is_set() for job in jobs.values()))
    if not (found := jobs.get(arguments.id)):
        raise ToolError(f"Job {arguments.id[:40]} is gone, or never was: no job survives a daemon restart.\n{listing}")
    was_running = not found.ended.is_set()
    if arguments.action == "stop":
        if scope.policy.read_only:
            raise ToolError("This agent is read-only: it cannot stop a job.")
        await found.stop()
    elif arguments.wait:
        await found.wait(min(arguments.wait, _MAX_WAIT))
    return ToolResult(with_notes(await found.unread.read() or "(no new output)", str(found)), waited=was_running)

"""Commands that run in the background, and the `job` tool that reads and stops them."""

import logging
import math
import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import anyio
from anyio.abc import TaskStatus
from pydantic import Field

from agentls.process.output import Output, excerpt
from agentls.process.processes import Process
from agentls.process.sandbox import Sandbox
from agentls.tools.base import Arguments, ToolContext, ToolError, ToolResult, tool
from agentls.tools.display import Display
from agentls.tools.running import ending, follow, noted, started
from agentls.workspace.resources import Resource
from agentls_protocol.messages import CallFacts

_MAX_RUNNING = 16
"""For one session and its children."""
_MAX_ENDED = 16
"""Each holds its unread output."""
_KEPT_SECONDS = 3600
_NOTICE_LENGTH = 4_000
_MAX_WAIT = 600

_log = logging.getLogger(__name__)


@dataclass(eq=False)
class Job:
    id: str
    command: str
    message_id: str
    """Of the step that started it."""
    process: Process
    owners: list["Jobs"]
    """The root's, and its own session's."""
    unread: Output = field(default_factory=Output)
    ended: anyio.Event = field(default_factory=anyio.Event)
    end_time: float = 0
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
        return any(
            not job.ended.is_set() or time.monotonic() - job.end_time < _KEPT_SECONDS for job in self.by_id.values()
        )

    def describe(self) -> Sequence[str]:
        return [str(job) for job in self.running]

    async def rewind(self, message_ids: Collection[str]) -> None:
        """Children do not outlast a rewind, so neither do their jobs."""
        await _discard(
            [job for job in self.by_id.values() if job.message_id in message_ids or job.owners[-1] is not self]
        )

    async def close(self) -> None:
        await _discard(list(self.by_id.values()))


async def start_job(context: ToolContext, command: str, sandbox: Sandbox | None, timeout: float | None) -> str:
    scope = context.scope
    owners = [scope.root_resources.get(Jobs), scope.resources.get(Jobs)]
    if len(owners[0].running) >= _MAX_RUNNING:
        raise ToolError(f"{_MAX_RUNNING} jobs are running already. Stop one first.")
    await _discard([job for job in owners[0].by_id.values() if job.ended.is_set()][:-_MAX_ENDED])
    message_id, report = context.message_id, context.report

    async def run(task_status: TaskStatus[Job]) -> None:
        job = None
        try:
            async with started(scope, command, sandbox) as process:
                # Random, so that an id from before a restart never names a new job.
                job = Job(secrets.token_hex(3), command, message_id, process, owners)
                for owner in owners:
                    owner.by_id[job.id] = job
                task_status.started(job)
                await _follow(job, timeout)
            news = excerpt(await job.unread.read(keep=True), _NOTICE_LENGTH)
            if not (job.stopped or job.waiters):
                report(f"A background job has ended. {job}\n{news}".rstrip(), True)
        except Exception:
            if job is None:
                raise
            _log.exception("Job %s failed", job.id)  # raising would take the daemon's task group down
        finally:
            if job:
                job.end_time = time.monotonic()
                job.ended.set()

    begun: Job = await scope.resources.tasks.start(run)
    return begun.id


async def _discard(jobs: Sequence[Job]) -> None:
    async with anyio.create_task_group() as tasks:
        for job in jobs:
            if not job.ended.is_set():
                tasks.start_soon(job.stop)
    for job in jobs:
        for owner in job.owners:
            owner.by_id.pop(job.id, None)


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


def _facts(given: dict[str, Any]) -> CallFacts:
    call = JobArguments(**given)
    return CallFacts(summary=f"{call.action} {call.id}" if call.id else "list")


@tool(
    JobArguments,
    effects=False,
    subject="id",
    display=Display("execute", "Job", _facts),
    available=lambda scope: not scope.policy.read_only,
)
async def job(context: ToolContext, arguments: JobArguments) -> ToolResult:
    """Reads the new output of a background command, or stops it."""
    await context.permit()
    scope = context.scope
    jobs = scope.resources.get(Jobs).by_id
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
    return noted(await found.unread.read() or "(no new output)", str(found), waited=was_running)

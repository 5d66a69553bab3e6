"""The `job` tool, which reads a background command, types into it, waits for it and stops it."""

import re
from collections.abc import Callable
from typing import Any, Literal

import anyio
from pydantic import Field

from agentls.permissions.needs import Need
from agentls.permissions.shell import analyse
from agentls.permissions.simple_command import SHELLS
from agentls.process.terminal import Terminal, Watch
from agentls.text.regex import compile_untrusted
from agentls.tools.background_jobs import Job, Jobs
from agentls.tools.base import Arguments, Display, ToolContext, ToolError, ToolResult, noted, one_line, tool
from agentls.tools.unsaved.view import unseen_note
from agentls_protocol.messages import CallFacts

_MAX_WAIT = 600
_PATTERN_WAIT = 30
_ANSWER_WAIT = 2
_MAX_INPUT = 64_000
_MAX_PATTERN = 1_000
_INTERRUPT = "\x03"
_GUARDS = ("rule", "secret", "own-data", "controlling")
_ENDS_IN_A_KEY = re.compile(r"[\x00-\x1f\x7f]\Z")


class JobArguments(Arguments):
    id: str | None = Field(default=None, description="Leave out to list the jobs")
    action: Literal["read", "stop"] = "read"
    input: str | None = Field(default=None, description="Typed into its terminal, then Enter. Ctrl-C is \\u0003")
    enter: bool = Field(default=True, description="False for a single key")
    until: str | None = Field(default=None, description="A regex: wait until its new output matches")
    wait: float | None = Field(default=None, ge=0, description="Seconds at most, for that or its end")

    @property
    def keys(self) -> str:
        if self.input is None:
            return ""
        return self.input + "\n" * (self.enter and not _ENDS_IN_A_KEY.search(self.input))


def _facts(given: dict[str, Any]) -> CallFacts:
    call = JobArguments(**given)
    if call.id and call.input is not None:
        spelled = re.sub(r"[\x00-\x09\x0b-\x1f]", lambda key: f"^{chr(ord(key[0]) + 64)}", call.input)
        return CallFacts(summary=f"type into {call.id}: {one_line(spelled) or 'Enter'}")
    if call.id and call.until:
        return CallFacts(summary=f"wait for {call.id}: {one_line(call.until)}")
    return CallFacts(summary=f"{call.action} {call.id}" if call.id else "list")


@tool(
    Display("execute", "Job", _facts),
    effects=False,
    available=lambda scope: not scope.policy.read_only,
    is_barrier=lambda given: given.get("input") is not None,
)
async def job(context: ToolContext, arguments: JobArguments) -> ToolResult:
    """Reads a job's new output, types into it, or stops it."""
    scope = context.scope
    jobs = scope.resources.get(Jobs).by_id
    listing = "\n".join(map(str, jobs.values())) or "This session has no jobs."
    interacts = arguments.input is not None or bool(arguments.until)
    if not arguments.id:
        if arguments.action == "stop" or interacts or arguments.wait:
            raise ToolError(f"Give the id of the job.\n{listing}")
        await context.permit()
        return ToolResult(listing, waited=any(not job.ended.is_set() for job in jobs.values()))
    if not (found := jobs.get(arguments.id)):
        raise ToolError(f"Job {arguments.id[:40]} is gone, or never was: no job survives a daemon restart.\n{listing}")
    if arguments.action == "stop" and (interacts or arguments.wait):
        raise ToolError("A stop takes no input, until or wait. Nothing was done.")
    watch = Watch(_matcher(arguments.until) if arguments.until else None, arguments.keys)
    await (_permit_typing(context, found, arguments.keys) if arguments.keys else context.permit())
    was_running = not found.ended.is_set()
    missed = ""
    await found.view.refresh()
    if arguments.action == "stop":
        if scope.policy.read_only:
            raise ToolError("This agent is read-only: it cannot stop a job.")
        await found.stop()
    else:
        missed = await _interact(found, watch, arguments)
    output = await found.unread.read() or "(no new output)"
    unseen = "" if found.ended.is_set() else unseen_note(scope, found.view.not_shown())
    return noted(output, missed, unseen, *found.view.take_news(), str(found), waited=was_running and not arguments.keys)


async def _interact(job: Job, watch: Watch, arguments: JobArguments) -> str:
    """Types and waits. Returns what to say if the pattern did not show."""
    usual = _PATTERN_WAIT if watch.matches else _ANSWER_WAIT if arguments.keys else 0
    seconds = min(usual if arguments.wait is None else arguments.wait, _MAX_WAIT)
    with job.watched(watch):
        if arguments.keys:
            await _terminal(job).type(arguments.keys)
            job.line = re.split(r"[\r\n\x03]", job.line + arguments.keys)[-1][-_MAX_INPUT:]
        elif watch.matches:
            await watch.begin_with(job.unread)
        if seconds:
            with anyio.move_on_after(seconds):
                await (watch.wait() if watch.matches or arguments.wait is None else job.ended.wait())
    if not watch.matches or watch.matched:
        cut_short = (arguments.wait or 0) > _MAX_WAIT and not (watch.matched or job.ended.is_set())
        return f"One call waits {_MAX_WAIT} s at most" if cut_short else ""
    return "It ended with no match for until" if job.ended.is_set() else f"No match for until in {seconds:g} s"


async def _permit_typing(context: ToolContext, job: Job, keys: str) -> None:
    """What is typed may run, and may mean anything to the program. So no `shell` rule frees it, but one can stop it."""
    _terminal(job)
    if len(keys) > _MAX_INPUT:
        raise ToolError(f"The input may have {_MAX_INPUT:,} characters at most. Put the text in a file.")
    if keys == _INTERRUPT and not context.scope.policy.read_only:
        await context.permit()
        return
    lines = (job.line + keys).replace("\r", "\n").replace("\0", "").strip()
    sandboxed = job.view.sandbox is not None
    needs = [Need("input", job.info.command, sandboxed)]
    if lines:
        as_command = Need("shell", lines, sandboxed)
        decision = await context.scope.policy.decide(as_command)
        is_shell = any(each.program in SHELLS for each in analyse(job.info.command).commands)
        guards = (*_GUARDS, "unclear") if is_shell else _GUARDS  # a REPL's lines are seldom clear as bash
        if decision.verdict == "deny" or any(cause.kind in guards for cause in decision.causes):
            needs.append(as_command)
    await context.permit(*needs, title=f"Type this into `{job.info.summary}`?", command=lines or "(Enter)")


def _terminal(job: Job) -> Terminal:
    if job.ended.is_set():
        raise ToolError(f"Nothing was typed: it has ended. {job}")
    if not isinstance(job.process.stdin, Terminal):
        raise ToolError("Nothing was typed: this job has no terminal. Start it again with terminal: true.")
    return job.process.stdin


def _matcher(pattern: str) -> Callable[[str], object]:
    if len(pattern) > _MAX_PATTERN:
        raise ToolError(f"until may have {_MAX_PATTERN:,} characters at most.")
    try:
        search: Callable[[str], object] = compile_untrusted(f"(?m){pattern}").search
    except ValueError as error:
        raise ToolError(f"until is not a regex that RE2 takes: {error}") from None
    return search

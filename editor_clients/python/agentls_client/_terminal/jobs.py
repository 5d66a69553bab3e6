"""`agentls jobs`."""

import time

from rich.text import Text

from agentls_client._client import Client
from agentls_client._terminal import figures
from agentls_client._terminal.command import Command, Options, find_session, workspace_here
from agentls_client._terminal.sanitize import harmless, one_line
from agentls_client._terminal.screen import Line, Screen
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.jobs import Job, JobListParams, JobParams

_EXAMPLES = """\
examples:
  agentls jobs
  agentls jobs --output 3fa9c1
  agentls jobs --stop 3fa9c1
  agentls jobs --all --stop all"""


def jobs(arguments: list[str]) -> int:
    description = "Lists the commands that this folder's sessions run in the background, and those that ended lately."
    command = Command("jobs", description, _EXAMPLES, json='print {"items": [JOB, …]}')
    command.add_argument("session", nargs="?", metavar="SESSION", help="only this session's")
    command.flag("-a", "--all", help="those of every folder")
    choice = command.add_mutually_exclusive_group()
    choice.add_argument("--output", metavar="JOB", help="print the end of this job's output")
    choice.add_argument(
        "--stop", action="append", metavar="JOB", help="stop this job, or with `all` all that are listed"
    )
    return command.execute(_jobs, arguments)


def still_running(running: list[Job] | None) -> list[Text]:
    """What to say as a command leaves."""
    return [
        Text(f"Still running: {one_line(job.summary)} (agentls jobs --stop {job.id})", "yellow")
        for job in running or ()
    ]


async def _jobs(client: Client, screen: Screen, options: Options) -> int:
    if options.all and options.session is not None:
        raise AgentlsError("usage", "Give a session or --all, not both.")
    session_id = None if options.session is None else (await find_session(client, options.session)).id
    named = options.output is not None or "all" not in (options.stop or ["all"])  # an id counts from any folder
    workspace = None if options.all or session_id or named else await workspace_here(client)
    found = (await client.request(methods.JOB_LIST, JobListParams(session_id=session_id, workspace=workspace))).items
    wanted = [options.output] if options.output is not None else [each for each in options.stop or () if each != "all"]
    if unknown := [each for each in wanted if all(job.id != each for job in found)]:
        raise AgentlsError("job.not-found", f"There is no job {unknown[0]!r}. `agentls jobs --all` lists them.")
    if options.output is not None:
        output = await client.request(methods.JOB_OUTPUT, JobParams(job_id=options.output))
        screen.json(output) if options.json else screen.out(*harmless(output.text).splitlines())
        return 0
    if options.stop:
        chosen = [job for job in found if job.id in wanted or (job.running and not named)]
        found = [await client.request(methods.JOB_STOP, JobParams(job_id=job.id)) for job in chosen]
    if options.json:
        screen.json({"items": found})
    elif found:
        screen.table(["JOB", "STATE", "TIME", "SESSION", "COMMAND"], [_row(job) for job in found])
    else:
        screen.note("No jobs are running." if workspace is None else "No jobs run here. --all looks in every folder.")
    return 0


def _row(job: Job) -> list[Line]:
    seconds = ((job.ended or time.time() * 1000) - job.started) / 1000
    state = Text(one_line(job.state), "green" if job.running else "dim")
    return [job.id, state, figures.duration(seconds), job.session_id, one_line(job.summary)]

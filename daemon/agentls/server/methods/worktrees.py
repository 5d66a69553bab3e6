"""A worktree's work. Most daemons never have one, so what does it loads when it is used."""

from contextlib import nullcontext

from agentls.process.output import Output
from agentls.process.programs import find_bash
from agentls.server.client import Client
from agentls.server.dispatch import handles
from agentls.sessions import admission, operations
from agentls.tools.running import UNATTENDED, follow
from agentls.workspace.workspace import command_env
from agentls_protocol import methods
from agentls_protocol.errors import AgentlsError
from agentls_protocol.sessions import Admitted, PromptParams
from agentls_protocol.worktrees import (
    Branch,
    BranchParams,
    CommandResult,
    DiscardParams,
    ResolveParams,
    WorktreeApplied,
    WorktreeDiff,
    WorktreeDiffParams,
    WorktreeFilesParams,
    WorktreeRunParams,
)

MAX_OUTPUT = 40_000


@handles(methods.WORKTREE_DIFF)
async def diff(client: Client, params: WorktreeDiffParams) -> WorktreeDiff:
    from agentls.sessions import worktrees
    from agentls.workspace.worktrees import showing

    work = await worktrees.work_of(client.services, client.store.session(params.session_id), client.id)
    return await showing.diff(work, work.select(params.paths), brief=bool(params.brief), texts=bool(params.texts))


@handles(methods.WORKTREE_APPLY)
async def apply(client: Client, params: WorktreeFilesParams) -> WorktreeApplied:
    from agentls.sessions import worktree_work

    async with (
        client.sessions.admitting(params.session_id) as runtime,
        worktree_work.holding(runtime, client.sender) as work,
    ):
        return await worktree_work.apply(work, params.paths)


@handles(methods.WORKTREE_RESOLVE)
async def resolve(client: Client, params: ResolveParams) -> Admitted:
    prompt = PromptParams(session_id=params.session_id, text="/resolve", patience=params.patience)
    return await resolve_conflicts(client, params.note or "", prompt)


async def resolve_conflicts(client: Client, note: str, prompt: PromptParams) -> Admitted:
    from agentls.sessions import worktree_work

    client.require("full", "/resolve")
    await admission.check_bounds(client.sessions, prompt)  # before any file changes
    async with (
        client.sessions.admitting(prompt.session_id) as runtime,
        worktree_work.holding(runtime, client.sender) as work,
    ):
        text, _ = await worktree_work.take_in(work)
    fields = {"text": f"{text}\n\n{note}".strip(), "focus": None}
    return Admitted(id=await admission.prompt(client.sessions, prompt, client.sender_of(prompt), fields))


@handles(methods.WORKTREE_BRANCH)
async def branch(client: Client, params: BranchParams) -> Branch:
    from agentls.sessions import worktree_work

    async with (
        client.sessions.admitting(params.session_id) as runtime,
        worktree_work.holding(runtime, client.sender) as work,
    ):
        return await worktree_work.branch(work, params, client.store.session(runtime.id).title, client.sender)


@handles(methods.WORKTREE_DISCARD)
async def discard(client: Client, params: DiscardParams) -> None:
    await operations.discard_worktree(client.sessions, params.session_id, force=not params.if_applied)


@handles(methods.WORKTREE_RUN)
async def run(client: Client, params: WorktreeRunParams) -> CommandResult:
    from agentls.sessions import worktree_work

    workspace = client.services.workspaces.of(client.store.session(params.session_id))
    if not (worktree := workspace.worktree):
        raise AgentlsError("worktree.none", "The session has no worktree.")
    worktree.check()
    ignoring = worktree_work.ignoring_new(client.store, params.session_id, worktree)
    env = {**command_env(workspace.settings(), client.env), **UNATTENDED, "PWD": str(workspace.folder)}
    bash = find_bash(env, workspace.folder) or "bash"
    output = Output()

    def is_there() -> bool:
        return worktree.id in client.services.workspaces.worktrees

    try:
        argv = [bash, "-c", "--", params.command]
        async with (
            ignoring if params.ignore_new else nullcontext(),
            workspace.processes.spawn(argv, cwd=workspace.folder, env=env) as process,
        ):
            worktree.commands.add(process)
            try:
                if is_there():
                    code = await follow(process, output.add, params.seconds)
            finally:
                worktree.commands.remove(process)
            if not is_there():
                raise AgentlsError("worktree.none", "The worktree was discarded, which stopped the command.")
    except OSError as error:
        raise AgentlsError("worktree.failed", f"The command did not start: {error.strerror}.") from None
    code = 128 - code if code and code < 0 else code
    return CommandResult(exit_code=code, output=(await output.read())[-MAX_OUTPUT:])

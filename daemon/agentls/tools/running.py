"""Runs a shell command so that it cannot wait for a person, and says how it ended."""

import errno
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

import anyio

from agentls.permissions.shell import analyse
from agentls.process.launch import BindError
from agentls.process.processes import Process
from agentls.process.programs import find_bash
from agentls.tools.base import Scope, ToolError
from agentls.tools.unsaved.view import View
from agentls_protocol._stream import FdStream

UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "AWS_PAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "HGEDITOR", "JJ_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
_DROPPED = ("CDPATH", "OLDPWD", "GPG_TTY")
"""The first two would take `cd` where the model does not expect. GPG_TTY is the terminal of the user's editor."""
_LINGER = 0.1
"""Seconds that the pipe may stay open after the shell has exited, so that `> >(tee log)` can finish."""

Take = Callable[[bytes], None]


async def start(
    scope: Scope, command: str, view: View, *, job: bool = False, terminal: bool = False
) -> tuple[Process, AsyncExitStack]:
    """Any task may close the stack, which ends the command and puts what it changed down to the turn."""
    env = {name: value for name, value in scope.env.items() if name not in _DROPPED}
    env |= {**UNATTENDED, "PWD": str(scope.folder)}
    if scope.policy.read_only or scope.policy.has_allow_rule("look"):
        env["GIT_OPTIONAL_LOCKS"] = "0"  # or `git status` writes the index, which some scripts rely on
    bash = find_bash(env, scope.folder, *scope.additional_folders)
    if bash is None:  # no other shell will do: commands are judged by this one's grammar
        raise ToolError("The command did not start: bash is not installed.")
    if not scope.folder.is_dir():
        raise ToolError(f"The command did not start: the workspace {scope.folder} is gone.")

    def spawning() -> AbstractAsyncContextManager[Process]:
        argv = [bash, "-c", "--", command]
        return scope.workspace.processes.spawn(
            argv, cwd=scope.folder, env={**env, **view.env}, sandbox=view.sandbox, terminal=terminal, binds=view.binds
        )

    async with AsyncExitStack() as stack:
        afterwards = await stack.enter_async_context(AsyncExitStack())
        if not scope.policy.read_only:  # else whatever changes meanwhile is someone else's doing
            await stack.enter_async_context(scope.tracking_changes(command, job=job))
        await view.open(env, stack, afterwards)
        try:
            try:
                process = await stack.enter_async_context(spawning())
            except BindError as error:
                view.give_up(error)
                process = await stack.enter_async_context(spawning())
        except OSError as error:
            advice = " Put a long script in a file, and run that." if error.errno == errno.E2BIG else ""
            raise ToolError(f"The command did not start: {error.strerror}.{advice}") from None
        view.attach(process)
        return process, stack.pop_all()


async def follow(process: Process, take: Take, timeout: float | None, take_errors: Take | None = None) -> int | None:
    """Hands over all output, and returns once the shell's tree is gone: its exit code, or None after a timeout."""
    drained = anyio.Event()

    async def copy(pipe: FdStream | None, take: Take) -> None:
        assert pipe
        async for data in pipe:
            take(data)

    async def drain() -> None:
        async with anyio.create_task_group() as pipes:
            if take_errors:
                pipes.start_soon(copy, process.stderr, take_errors)
            await copy(process.stdout, take)
        drained.set()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(drain)
        with anyio.move_on_after(timeout) as limit:
            await process.wait()
        if limit.cancelled_caught:
            process.terminate()
        code = await process.wait()
        with anyio.move_on_after(_LINGER):
            await drained.wait()
        await process.aclose()
        with anyio.move_on_after(1):  # a process outside the tree, such as an ssh master, may hold the pipe
            await drained.wait()
        tasks.cancel_scope.cancel()
    return None if limit.cancelled_caught else code


def abandons(process: Process, command: str, view: View) -> bool:
    """Whether it left programs running. A sandbox does not say, so there this goes by the text."""
    if not view.sandbox:
        return process.left_processes
    script = analyse(command)
    return script.detaches and not any(part.program in ("wait", "kill") for part in script.commands)


def ending(code: int) -> str:
    return f"exit code {code}" if code >= 0 else f"killed by signal {-code}, {signal.strsignal(-code)}"
